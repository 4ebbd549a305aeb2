import math

import numpy as np
import pandas as pd
import pytest

from deliverycli.errors import DataError
from deliverycli.expressions.evaluate import evaluate, matches
from deliverycli.expressions.functions import IMPLEMENTATIONS
from deliverycli.expressions.spans import LOOK_BACKS
from deliverycli.expressions.syntax import parse
from deliverycli.expressions.types import FUNCTIONS

MISSING = None


def moments(*texts):
    return pd.to_datetime(list(texts)).astype("datetime64[us]")


ROWS = pd.DataFrame(
    {
        "a": [2.0, 0.0, np.nan],
        "b": [3.0, 1.0, 5.0],
        "µ g": [1.0, 2.0, 3.0],
        "µ": [7.0, 8.0, 9.0],
        "zone": pd.Categorical(["98178", "North", None]),
        "start": moments("2024-02-29 23:30", "2021-01-03 06:00", None),
        "end": moments("2024-03-01 00:15", "2021-01-05 06:00", "2020-01-01 00:00"),
    }
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(a > 1) + (b > 1)", [2, 0, MISSING]),
        ("-b ** 2 + 7 // 2 - b % 2", [-7, 1, -23]),
        ("b / a", [1.5, MISSING, MISSING]),
        ("a ** 0", [1, 1, MISSING]),
        ("log(a)", [math.log(2), MISSING, MISSING]),
        ("9 ** 9 ** 9 ** 9", [MISSING] * 3),
        ('col("µ g") + µ', [8, 10, 12]),
        ("0 < a <= 2", [1, 0, MISSING]),
        ("a > 1 or b > 4", [1, 0, 1]),
        ("a > 1 and b < 4", [1, 0, 0]),
        ("not a > 1", [0, 1, MISSING]),
        ("missing(a) == true", [0, 0, 1]),
        ("missing(zone) or missing(start)", [0, 0, 1]),
        ("fill(a, -1)", [2, 0, -1]),
        ("min(a, b, 1) + max(b, 4)", [5, 4, MISSING]),
        ("clip(b, 2, 4) + round(b / 3, 1)", [4, 2.3, 5.7]),
        ("b if a > 1 else -b", [3, -1, MISSING]),
        ("'big' if b > 2 else zone", ["big", "North", "big"]),
        ("zone == 98178", [1, 0, MISSING]),
        ("zone not in ['North', 'South']", [1, 0, MISSING]),
        ("b in [1, 5]", [0, 1, 1]),
        ("contains(lower(zone), 'nor')", [0, 1, MISSING]),
        ("left(zone, 2)", ["98", "No", MISSING]),
        ("left(zone, -b)", ["98", "Nort", MISSING]),
        ("right(zone, b)", ["178", "h", MISSING]),
        ("right(zone, -2)", ["178", "rth", MISSING]),
        ("number(concat('Week 7 of', zone), 1)", [7, 7, MISSING]),
        ("number(zone, 2)", [MISSING] * 3),
        ("before(zone, '8')", ["9817", "North", MISSING]),
        ("concat(zone, b)", ["98178 3", "North 1", MISSING]),
        ("minutes(end - start)", [45, 2880, MISSING]),
        ("start >= '2024-02-29'", [1, 0, MISSING]),
        ("weekday(start) * 100 + week(start)", [309, 653, MISSING]),
        ("hour(start) + minute(start) / 60 + dayofyear(start)", [83.5, 9, MISSING]),
        ("hours(combine(end, start) - end)", [23.25, 0, MISSING]),
        ("hours(date(end) + start - end)", [23.25, 0, MISSING]),
        ("hour(combine(end, b))", [3, 1, 5]),
        ("day(make_date(2023, 2, 27 + b))", [MISSING, 28, MISSING]),
        ("haversine(0, 0, 0, 90 * a)", [math.pi * 6371.0088, 0, MISSING]),
    ],
)
def test_hand_worked_values(text, expected):
    found = [MISSING if pd.isna(value) else value for value in evaluate(text, ROWS)]
    assert found == pytest.approx(expected)


def test_a_missing_value_is_in_neither_a_slice_nor_its_opposite():
    assert (matches("a > 1", ROWS) | matches("not a > 1", ROWS)).tolist() == [True, True, False]


def test_a_type_that_only_the_file_shows_is_checked_too():
    with pytest.raises(DataError, match="zone is text"):
        evaluate("zone * 2", ROWS)


@pytest.mark.parametrize(
    "text",
    ["__import__('os').getcwd()", "a[0]", "lambda: 1", "[x for x in a]", "f'{a}'", "a & b", "(a := 1)", "1j"],
)
def test_the_rest_of_python_is_refused(text):
    with pytest.raises(ValueError, match=r"outside the expression language|listed function|no number"):
        parse(text)


def test_every_listed_function_is_implemented():
    assert FUNCTIONS.keys() == {*IMPLEMENTATIONS, *LOOK_BACKS}
