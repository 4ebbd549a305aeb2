import numpy as np
import pandas as pd
import pytest

from deliverycli.evaluation.range import learn_range, out_of_range
from deliverycli.evaluation.records import Range
from deliverycli.protocol.columns import Column


def reasons(training, later, declared=None):
    training = pd.DataFrame(training)
    stored = learn_range(training, list(training), declared or {}).to_json()
    return out_of_range(Range.model_validate_json(stored), pd.DataFrame(later)).tolist()


def test_the_training_extremes_are_in_range_and_anything_past_them_is_not():
    assert reasons({"km": [1.0, 4.0]}, {"km": [0.999, 1, 4, 4.001]}) == [
        "km is below its training minimum of 1",
        "",
        "",
        "km is above its training maximum of 4",
    ]


def test_a_level_counts_as_seen_only_if_a_fitted_row_has_it():
    training = {"by": pd.Categorical(["van", "bike"], ["bike", "drone", "van"])}
    later = {"by": pd.Categorical(["van", "drone"])}
    assert reasons(training, later) == ["", "by has a level that training never had: drone"]


def test_gaps_are_out_of_range_only_where_training_had_none():
    training = {"full": [1.0, 2.0], "holed": [1.0, np.nan], "empty": [np.nan, np.nan]}
    later = {"full": [1, np.nan], "holed": [np.nan, 1], "empty": [np.nan, 3]}
    assert reasons(training, later) == [
        "",
        "full is missing, which it never was in training; empty has a value, which it never had in training",
    ]


def test_a_date_is_spelled_as_one():
    days = pd.to_datetime(["2024-01-01", "2024-03-01", "2024-03-02"]).as_unit("us")
    assert reasons({"on": days[:2]}, {"on": days[1:]}) == [
        "",
        "on is above its training maximum of 2024-03-01",
    ]


def test_a_declared_range_is_checked_even_for_a_column_that_is_no_input():
    declared = {"km": Column(range=(0, 10)), "kg": Column(range=(0, None)), "absent": Column(range=(0, 1))}
    assert reasons({"km": [1.0, 4.0]}, {"km": [11.0, 2.0], "kg": [5.0, -1.0]}, declared) == [
        "km is above its declared maximum of 10",
        "kg is below its declared minimum of 0",
    ]


def population(rows, seed, columns=6):
    """Unrelated x, y, flag and kind, among columns that are strongly correlated with each other."""
    generator = np.random.default_rng(seed)
    related = generator.normal(size=(rows, 1)) + 0.5 * generator.normal(size=(rows, columns))
    return (
        pd.DataFrame(related)
        .add_prefix("c")
        .assign(
            x=generator.random(rows),
            y=generator.random(rows),
            flag=generator.integers(0, 2, rows) * 1.0,
            kind=pd.Categorical(generator.choice(list("abcd"), rows)),
        )
    )


@pytest.mark.parametrize(
    ("hole", "rows"),
    [
        ("flag == 1 and x > 0.55", 200),
        ("flag == 1 and kind == 'b'", 600),
        ("kind == 'c' and 0.2 < y < 0.7", 1000),
        ("x > 0.63 and y > 0.58", 1000),
        ("0.31 < x < 0.68 and 0.35 < y < 0.73", 2000),
        ("x + y > 1.35", 20_000),
    ],
)
def test_a_planted_hole_is_flagged_and_little_else(hole, rows):
    fresh = population(4000, seed=2)
    found = pd.Series(reasons(population(rows, seed=1).query(f"not ({hole})"), fresh))
    inside = fresh.eval(hole)
    assert (found[inside] != "").mean() >= 0.9
    assert found[~inside].str.startswith("no training row had").mean() <= 0.02


@pytest.mark.parametrize("rows", [40, 300, 3000])
def test_many_correlated_columns_raise_few_false_alarms(rows):
    found = pd.Series(reasons(population(rows, 3, columns=40), population(4000, 4, columns=40)))
    assert found.str.startswith("no training row had").mean() <= 0.02


def test_a_combination_is_named_by_its_two_sides():
    training = pd.DataFrame({"busy": [0.0, 1.0] * 100, "km": np.arange(200) // 20 + 1.0})
    later = {"busy": [1.0, 1.0, 0.0], "km": [5.0, 8.0, 8.0]}
    assert reasons(training.query("not (busy == 1 and km > 5)"), later) == [
        "",
        "no training row had busy = 1 with km above 5",
        "",
    ]
