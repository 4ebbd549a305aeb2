import numpy as np
import pandas as pd
import pytest

from deliverycli.evaluation.explain import permutation_importance


def test_losses_match_the_planted_ones():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"idle": generator.normal(size=3000), "x": generator.normal(size=3000)})
    frame["kind"] = pd.Categorical(generator.choice(["a", "b"], 3000))

    def predict(rows):
        return 3 * rows["x"] + 2 * (rows["kind"] == "a")

    found = permutation_importance(predict, frame, list(frame), np.asarray(predict(frame)), "rmse")

    assert [item.column for item in found] == ["x", "kind", "idle"]
    assert [item.loss for item in found] == pytest.approx([3 * 2**0.5, 2**0.5, 0], rel=0.06)


def test_a_wide_and_long_table_asks_for_few_predictions():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(10_000, 80))).add_prefix("x")
    asked = []

    def predict(rows):
        asked.append(len(rows))
        return rows["x7"]

    found = permutation_importance(predict, frame, list(frame), frame["x7"].to_numpy(), "r2")

    assert (found[0].column, len(found)) == ("x7", 80)
    assert found[0].loss > 1
    assert sum(asked) < 21_000


def test_the_few_columns_that_count_are_found_among_many():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 900))).add_prefix("x")

    def predict(rows):
        return 3 * rows["x17"] + 2 * rows["x400"] - rows["x899"]

    found = permutation_importance(predict, frame, list(frame), np.asarray(predict(frame)), "mae")
    assert [importance.column for importance in found if importance.loss] == ["x17", "x400", "x899"]
