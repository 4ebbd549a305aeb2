import random

import numpy as np
import pandas as pd
import pytest
from scipy.stats import skew
from sklearn.linear_model import LinearRegression

from deliverycli.data.folds import hold_out, make_folds
from deliverycli.data.rows import Rows
from deliverycli.errors import CandidateError, DataError, ProtocolError
from deliverycli.models.encoding import EncodedFrame, learn_encoding
from deliverycli.models.fit import families, fit_all, fit_predictor
from deliverycli.models.held_out import held_out_predictions
from deliverycli.models.kinds import KINDS, Kind, PendingFit, Predictor
from deliverycli.models.runtime.workers import local_workers
from deliverycli.models.select import in_folds, on_validation_rows, rank_candidates
from deliverycli.models.target import suits_log
from deliverycli.models.training import TrainingSet
from deliverycli.models.trials import fit_trials
from deliverycli.protocol.load import protocol_from
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.study import Study
from tests.harness import FUZZ_SCALE

COLUMNS = {"x": {}, "zone": {"type": "category"}, "y": {"role": "target"}}


def protocol(*candidates, columns=COLUMNS, **selection):
    values = {"version": 1, "name": "t", "columns": columns, "data": {"path": "rows.csv"}}
    return protocol_from(values | {"candidates": list(candidates), "selection": selection})


def rows(units=None, **columns):
    frame = pd.DataFrame(
        {name: pd.Categorical(v) if name == "zone" else np.array(v, float) for name, v in columns.items()}
    )
    return Rows(frame, np.arange(len(frame)) if units is None else np.array(units))


def random_rows(count, seed):
    generator = np.random.default_rng(seed)
    x, zone = generator.uniform(0, 9, count), generator.choice(list("abc"), count)
    y = 5 + x + 3 * (zone == "a") + generator.normal(size=count)
    return rows(x=np.where(generator.random(count) < 0.1, np.nan, x), zone=zone, y=y)


def fitted(candidate, train, **options):
    study = protocol(candidate, **options)
    return fit_predictor(study, study.candidates[0], train, 1)


def ranking(study, folds):
    with local_workers(2) as workers:
        trials = fit_trials(study, study.candidates, folds, enumerate(folds.fitted), workers, 2, int)
        return rank_candidates(study, folds, trials, lambda name, predicted: None)


def test_gaps_are_filled_from_training_rows_and_indicators_come_last():
    train = rows(x=[1, 2, 9, np.nan], full=[1, 1, 4, 8], empty=[np.nan] * 4).frame
    later = rows(x=[100, np.nan], full=[np.nan, 100], empty=[7, np.nan]).frame
    matrix = EncodedFrame(later).matrix(learn_encoding(train, ["x", "full", "empty"]))
    assert matrix.tolist() == [[100, 2.5, 7, 0, 0], [2, 100, 0, 1, 1]]


def test_levels_go_by_frequency_and_an_unseen_one_comes_last():
    encoding = learn_encoding(rows(zone=["van", "bike", "van", None]).frame, ["zone"])
    new = EncodedFrame(rows(zone=["drone", None, "van", "bike"]).frame)
    assert new.matrix(encoding).ravel().tolist() == [3, 1, 0, 2]


def test_a_date_becomes_the_parts_that_vary():
    frame = pd.DataFrame({"day": pd.to_datetime(["1970-01-02", "1970-01-05"]).astype("datetime64[us]")})
    encoding = learn_encoding(frame, ["day"])
    assert [entry.part for entry in encoding.inputs] == ["elapsed", "day", "weekday"]
    assert EncodedFrame(frame).matrix(encoding).tolist() == [[1, 2, 4], [4, 5, 0]]


def test_a_median_by_columns_falls_back_on_the_overall_one():
    train = rows(x=[1, 1, 1, 2, 2], zone=list("aabaa"), y=[10, 20, 50, 1, 3])
    model = fitted({"model": "median", "by": ["x", "zone"]}, train)
    assert model.predict(rows(x=[1, 1, 2, 2, 9], zone=list("ababa")).frame, 1).tolist() == [15, 50, 2, 10, 10]


def test_a_formula_fills_gaps_only_where_they_stop_it():
    train, later = rows(x=[1, 2, 9], zone=list("aaa"), y=[4, 5, 6]), rows(x=[4, np.nan, 0]).frame
    assert fitted({"model": "formula", "formula": "8 / x"}, train).predict(later, 1).tolist() == [2, 4, 5]
    assert fitted({"model": "formula", "formula": "fill(x, 7)"}, train).predict(later, 1).tolist() == [
        4,
        7,
        0,
    ]


def test_a_log_target_is_predicted_in_its_own_unit_and_must_be_positive():
    train, candidate = rows(x=[0, 1, 2], zone=list("aaa"), y=[1, 10, 100]), {"model": "ridge", "penalty": 0}
    model = fitted(candidate | {"transform": "log"}, train)
    assert model.predict(rows(x=[3], zone=["a"]).frame, 1) == pytest.approx([1000])
    with pytest.raises(CandidateError, match=r"'ridge' has transform: log.*2 fitted rows"):
        fitted(candidate | {"transform": "log"}, rows(x=[0, 1], zone=list("aa"), y=[0, -1]))


def test_shared_fits_give_the_bytes_of_separate_ones():
    study = protocol(
        {"model": "ridge", "penalty": [0, 1]},
        {"model": "forest", "trees": [3, 8], "max_depth": [2, None], "min_leaf": [1, 4]},
    )
    train = random_rows(200, 1)
    assert [len(family) for family in families(study.candidates)] == [2, 4, 4]
    with local_workers(2) as workers:
        fits = list(fit_all([TrainingSet(study, train, workers)], study.candidates, lambda amount: None))
    assert len(fits) == 10
    for fit in fits:
        assert fit.predictor.to_bytes() == fit_predictor(study, fit.predictor.candidate, train, 1).to_bytes()


def constants(*values):
    return [{"name": f"c{n}", "model": "formula", "formula": str(v)} for n, v in enumerate(values)]


@pytest.mark.parametrize(
    ("rule", "selected"),
    [
        ({}, "c2"),
        ({"ties": "later"}, "c3"),
        ({"within": 0.49}, "c2"),
        ({"within": 0.5}, "c1"),
        ({"within": "standard_error"}, "c1"),
        ({"metric": "r2", "ties": "later"}, "c3"),
    ],
)
def test_ties_and_tolerances(rule, selected):
    # The four MAEs are 11, 1.75, 1.25 and 1.25.
    held = rows(x=[0] * 4, zone=list("aaaa"), y=[10, 10, 10, 14])
    study = protocol(*constants(0, 11.5, 10.5, 10.5), **rule)
    assert ranking(study, on_validation_rows(held, held)).selected == selected


@pytest.mark.parametrize(
    ("rule", "within", "selected"), [(50, 2, "blend"), (50, 0.1, "ridge"), (10.2, 2, "ridge")]
)
def test_a_tie_goes_to_a_blend_that_beats_the_simple_rules(rule, within, selected):
    # The ridge is exact, and a blend of the two flat ones is 1 out.
    known = rows(x=[9, 11] * 20, zone=list("a" * 40), y=[9, 11] * 20)
    held = rows(x=[11] * 4, zone=list("aaaa"), y=[11] * 4)
    poor = [{"name": name, "model": "ridge", "penalty": 1e9 + len(name)} for name in ("a", "bb")]
    models = [*poor, {"model": "blend", "of": ["a", "bb"]}, {"model": "ridge", "penalty": 0}]
    study = protocol(*constants(rule), *models, ties="blend", within=within)
    assert ranking(study, on_validation_rows(known, held)).selected == selected


def test_an_undefined_score_cannot_win():
    folds = on_validation_rows(random_rows(50, 1), random_rows(30, 2))
    found = ranking(protocol({"model": "median"}, {"model": "ridge"}, metric="spearman"), folds)
    assert (found.selected, found.ranked[0].score) == ("ridge", None)
    assert found.ranked[0].undefined
    with pytest.raises(ProtocolError, match="no candidate can be ranked"):
        ranking(protocol({"model": "median"}, metric="spearman"), folds)


def test_each_fold_learns_its_own_preprocessing():
    development, errors = random_rows(90, 3), []
    x, y = development.frame["x"], development.frame["y"]
    for fit, held in make_folds(development, None, 3):
        matrix = np.column_stack([x.fillna(x[fit].median()), x.isna()])
        errors += [*abs(LinearRegression().fit(matrix[fit], y[fit]).predict(matrix[held]) - y[held])]
    study = protocol({"model": "ridge", "penalty": 0}, columns={"x": {}, "y": {"role": "target"}}, folds=3)
    assert ranking(study, in_folds(development, None, 3)).ranked[0].score == pytest.approx(np.mean(errors))


@pytest.mark.parametrize("sizes", [[5] * 6, [100, 1, 1], [1, 1, 50, 1, 50]])
def test_no_group_is_in_two_folds_and_no_fold_is_empty(sizes):
    drivers = np.repeat(np.arange(len(sizes)), sizes)
    folds = make_folds(rows(drivers, x=drivers), None, 3)
    assert np.sum([held for _, held in folds], axis=0).tolist() == [1] * len(drivers)
    for fit, held in folds:
        assert held.any()
        assert set(drivers[fit]).isdisjoint(drivers[held])


def test_folds_and_early_stopping_look_forward_in_time():
    times = np.random.default_rng(0).integers(0, 20, 200)
    development = rows(t=times)
    stopping = hold_out(development, "t", 10)
    for fit, held in [*make_folds(development, "t", 4), (~stopping, stopping)]:
        assert times[fit].max() < times[held].min()


def test_too_few_groups_for_the_folds():
    with pytest.raises(DataError, match="2 independent units"):
        make_folds(rows([0, 0, 1], x=[1, 2, 3]), None, 3)


@pytest.mark.parametrize(
    "candidate",
    [{"model": "median", "by": "zone"}, {"model": "ridge"}, {"model": "forest", "trees": 2}],
    ids=lambda candidate: candidate["model"],
)
def test_a_damaged_model_file_is_refused_or_still_predicts(candidate):
    train, chance, refused = random_rows(40, 4), random.Random(3), 0
    model = fitted(candidate, train)
    content = bytes(model.to_bytes())
    reloaded = Predictor.from_bytes(content, model.description, None)
    assert reloaded.predict(train.frame, 1).tolist() == model.predict(train.frame, 1).tolist()
    for _ in range(150 * FUZZ_SCALE):
        if chance.random() < 0.5:
            at = chance.randrange(len(content))
            damaged = (
                content[:at] + chance.randbytes(chance.randint(0, 3)) + content[at + chance.randint(1, 3) :]
            )
        else:
            arrays = unpack(content)
            name = chance.choice(list(arrays))
            array = arrays[name]
            arrays[name] = chance.choice(
                [array[1:], array[::-1], array * 0, array + 99, array[None], array.astype("U9")]
            )
            damaged = bytes(pack(arrays))
        try:
            opened = Predictor.from_bytes(damaged, model.description, None)
        except ValueError:
            refused += 1
        else:
            assert len(opened.predict(train.frame, 1)) == len(train)
    assert refused > 50


def test_rows_of_one_unit_cannot_be_held_out():
    assert not hold_out(rows([0, 0, 0], x=[1, 2, 3]), None, 4).any()
    assert hold_out(rows(x=range(100)), None, 4).sum() == 25


class MeanOfParts(Kind):
    """A kind whose model is a list of predictors."""

    def __init__(self, parts):
        self.parts = parts

    def fit(self, training, family):
        return PendingFit([training.workers.submit(lambda: self.parts)])

    def predict(self, predictor, rows, jobs):
        return np.mean([part.predict_encoded(rows, jobs) for part in predictor.model], axis=0)

    def save(self, model):
        return model[0].to_namespace("0") | model[1].to_namespace("1")

    def load(self, arrays, description, base):
        return [Predictor.from_namespace(arrays, name, base) for name in "01"]


def test_a_model_can_hold_models_that_hold_models(monkeypatch):
    train = random_rows(60, 5)
    line, by_zone = (
        fitted({"model": "ridge", "transform": "log"}, train),
        fitted({"model": "median", "by": "zone"}, train),
    )
    monkeypatch.setitem(KINDS, "forest", MeanOfParts([line, by_zone]))
    monkeypatch.setitem(KINDS, "boosting", MeanOfParts([fitted({"model": "forest"}, train), line]))
    outer = fitted({"model": "boosting"}, train)

    loaded = Predictor.from_bytes(bytes(outer.to_bytes()), outer.description, None)

    expected = 0.75 * line.predict(train.frame, 1) + 0.25 * by_zone.predict(train.frame, 1)
    assert loaded.predict(train.frame, 1) == pytest.approx(expected)


@pytest.mark.parametrize("selection", [{}, {"folds": 3}])
def test_every_candidates_held_out_predictions_are_kept(project, selection):
    candidates = [*constants(7.25), {"model": "median", "by": "busy"}, {"model": "ridge", "penalty": [0, 9]}]
    project.example("delivery").write(candidates=candidates, test={}, selection=selection)
    ranked = project.ok("run")["selection"]["candidates"]
    study = Study.open(project.protocol, project.root / "runs")

    assert held_out_predictions(study, "c0")[1] == pytest.approx(7.25, abs=1e-5)
    for candidate in ranked:
        observed, predicted = held_out_predictions(study, candidate["name"])
        assert np.abs(predicted - observed).mean() == pytest.approx(candidate["score"], rel=1e-7)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_the_log_suits_a_positive_target_with_a_skewness_over_one(unit):
    targets = [np.random.default_rng(0).gamma(shape, size=500) for shape in (1, 2, 3, 5, 8)]
    expected = [skew(target) > 1 for target in targets]
    assert [suits_log(unit * target) for target in targets] == expected
    assert set(expected) == {True, False}
    assert not suits_log(np.append(targets[0], 0))
    assert not suits_log(np.full(7, 0.1))
