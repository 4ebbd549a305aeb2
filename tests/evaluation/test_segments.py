import re

import numpy as np
import pandas as pd
import pytest

from deliverycli.data.rows import Rows
from deliverycli.evaluation.segments import partition, weak_segments
from deliverycli.expressions.evaluate import matches

DAYS = pd.date_range("2020-01-01", periods=300, unit="us")


@pytest.mark.parametrize(
    ("kind", "seen", "later"),
    [
        ("number", np.random.default_rng(0).lognormal(size=300), [-5.0, 1e9, np.nan]),
        ("number", np.append(np.zeros(280), np.arange(20.0)), [-1.0, 99.0]),
        ("number", np.linspace(-1e307, 1e307, 50), [0.0]),
        ("number", [1.0, 2.0, 2.5], [7.0, np.nan]),
        ("number", [np.nan, np.nan], [1.0]),
        ("boolean", [0.0, 1.0], [np.nan]),
        ("category", ["it's", 'a "b"', "x\ny", "\\", "z" * 500], ["new", None]),
        ("category", [f"level {n}" for n in range(150)], ["new"]),
        ("datetime", DAYS, [DAYS[-1] + pd.Timedelta("900D"), pd.NaT]),
    ],
)
def test_every_row_is_in_one_slice(kind, seen, later):
    values = pd.Series([*seen, *later], dtype="category" if kind == "category" else None)
    slices = partition("odd name", values[: len(seen)], kind)
    frame = pd.DataFrame({"odd name": values})

    assert set(np.sum([matches(one.condition, frame) for one in slices], axis=0)) == {1}
    assert len({one.name for one in slices}) == len(slices)


def search(seed, scale):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame({name: generator.random(2000) for name in "abcdef"})
    frame["shop"] = pd.Categorical(generator.choice(["big", "small", "tiny"], 2000, p=[0.9, 0.095, 0.005]))
    errors = np.abs(generator.normal(size=2000)) * scale(frame)
    kinds = dict.fromkeys("abcdef", "number") | {"shop": "category"}
    return [one.name for one in weak_segments(Rows(frame, np.arange(2000)), kinds, errors, None)]


def test_a_segment_is_ranked_by_its_mean_error_and_needs_enough_rows():
    found = search(0, lambda frame: frame.shop.map({"big": 1, "small": 3, "tiny": 6}).to_numpy(float))
    assert found[0] == "shop = small"
    assert not {"shop = big", "shop = tiny"} & {*found}


def test_a_corner_of_two_columns_is_found():
    found = search(0, lambda frame: np.where((frame.a > 0.75) & (frame.b <= 0.5), 4, 1))
    assert re.fullmatch(r"a over 0\.7\d and b (over [\d.]+ )?up to 0\.[45]\d?", found[0])


def test_even_errors_have_no_weak_segment():
    assert [seed for seed in range(10) if search(seed, lambda frame: 1)] == []
