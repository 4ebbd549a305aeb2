"""Shapley effects, and the study from Python."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest

import deliverycli
from deliverycli.errors import CheckFailed, SealError
from deliverycli.evaluation.explain import shapley_effects
from tests.ledger.world import freeze, new_study, orders, ridge


def by_every_order(predict, row, background):
    """Shapley's own definition."""
    effects = dict.fromkeys(background, 0.0)
    orders = list(itertools.permutations(background))
    for order in orders:
        trial = background.copy()
        for name in order:
            before = predict(trial).mean()
            trial[name] = row[name]
            effects[name] += (predict(trial).mean() - before) / len(orders)
    return list(effects.values())


def numbers(rows, names, seed):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, len(names))), columns=list(names))


@pytest.mark.parametrize("names", ["a", "abcd"])
def test_few_inputs_get_their_exact_effects(names):
    def predict(frame):
        return (frame.prod(axis=1) + frame.max(axis=1)).to_numpy()

    rows, background = numbers(2, names, 0), numbers(5, names, 1)
    expected = [by_every_order(predict, row, background) for _, row in rows.iterrows()]
    assert shapley_effects(predict, rows, background)[1] == pytest.approx(np.array(expected))


def test_many_inputs_are_exact_in_pairs_and_near_beyond():
    rows, background = numbers(50, "abcdefgh", 0), numbers(32, "abcdefgh", 1)

    def pairs(frame):
        return (frame.a * frame.b + 3 * frame.c).to_numpy()

    def triple(frame):
        return (frame.a * frame.b * frame.c + frame.a).to_numpy()

    for predict, tolerance in ((pairs, 1e-9), (triple, 0.15)):
        found = shapley_effects(predict, rows, background)[1]
        exact = shapley_effects(predict, rows, background[list("abc")])[1]
        assert np.std(found[:, :3] - exact) <= tolerance * np.std(exact)
        assert found[:, 3:] == pytest.approx(0)


@pytest.mark.parametrize(
    "candidate",
    [
        {"model": "median"},
        {"model": "median", "by": "zone"},
        {"model": "formula", "formula": "20 + 2 * distance"},
        {"model": "forest", "trees": 5},
        {"model": "boosting", "trees": 20, "transform": "log"},
        {"model": "estimator", "class": "sklearn.neighbors.KNeighborsRegressor"},
    ],
    ids=lambda candidate: candidate["model"],
)
def test_effects_sum_to_the_prediction(tmp_path, candidate):
    study = freeze(new_study(tmp_path, candidates=[candidate]))
    orders(1, 20).assign(zone=["west", None, *["north"] * 18]).to_csv(tmp_path / "new.csv", index=False)
    found = pd.read_csv(io.StringIO(study.cli("predict", tmp_path / "new.csv", "--explain").stdout))
    assert (found.base + found.filter(like="effect:").sum(axis=1)).tolist() == pytest.approx(
        found.prediction.tolist()
    )


def test_a_lines_effects_are_its_slopes_from_the_training_mean(tmp_path):
    frame = orders().assign(minutes=lambda f: 20 + 2 * f.distance - 3 * f.weight)
    study = freeze(new_study(tmp_path, frame, penalty=0, audit={"accept": {"target_leak": "It is exact"}}))
    train = pd.read_parquet(study.folder / "data" / "train.parquet")
    row = {"distance": 9, "weight": 1, "stops": 2, "zone": "north"}
    found = deliverycli.load(study.folder / "freeze").predict(row, explain=True).iloc[0]
    expected = [2 * (9 - train.distance.mean()), -3 * (1 - train.weight.mean()), 0, 0]
    assert found.filter(like="effect:").tolist() == pytest.approx(expected, abs=1e-6)
    assert list(found.filter(like="effect:").index) == [f"effect:{name}" for name in row]


def test_a_loaded_model_takes_frames_and_dicts(tmp_path):
    model, rows = deliverycli.load(freeze(new_study(tmp_path)).folder), orders(1, 3)
    expected = model.predict(rows)
    assert model.predict(rows.to_dict("records")).equals(expected)
    assert model.predict(rows.to_dict("list")).equals(expected)
    assert model.predict(rows.to_dict("records")[0]).equals(expected[:1])
    assert repr(model) == "<frozen model ridge: predicts minutes from distance, weight, stops and zone>"


def test_the_validation_predictions_are_a_table(tmp_path):
    study = freeze(new_study(tmp_path))
    table = pd.read_csv(study.folder / "select" / "predictions.csv")
    assert list(table) == ["order", "observed", "prediction", "residual"]
    assert table.observed.tolist() == pytest.approx(orders().minutes[table.order].tolist())
    assert table.residual.abs().mean() == pytest.approx(
        study.ok("select")["selection"]["candidates"][1]["score"]
    )


def test_run_from_python_keeps_the_guards_and_prints_nothing(tmp_path, capsys, with_charts):
    study, runs = new_study(tmp_path), tmp_path / "runs"
    assert deliverycli.run(study.protocol, runs=runs).test is None
    report = deliverycli.run(study.protocol, final=True, runs=runs)
    assert (report.test.n, report.test.standing) == (60, "confirmatory")
    assert "&lt;svg" in report._repr_html_()
    assert capsys.readouterr().out == ""

    with pytest.raises(SealError, match="spent"):
        deliverycli.run(study.write(candidates=ridge(1)).protocol, final=True, runs=runs)
    with pytest.raises(CheckFailed) as failed:
        deliverycli.run(
            study.write(test={"require": ["mae < 0.1"]}).protocol, True, runs=runs, exploratory=True
        )
    assert failed.value.report.test.standing == "exploratory"
