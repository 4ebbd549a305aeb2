"""`blend` and `auto`: what goes into them, and that their scores and bytes can be relied on."""

import json
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__

import deliverycli
from deliverycli.data.rows import Rows
from deliverycli.models.blend.weights import Budget, _folds
from deliverycli.models.fit import fit_predictor
from deliverycli.models.kinds import Predictor
from deliverycli.protocol.load import protocol_from
from tests.harness import Project, run_process

QUICK = {"model": "auto", "effort": "quick"}


def fitted(frame, *candidates, units=None, roles=None, **sections):
    """The last of the candidates."""
    columns = {name: {"role": ({"y": "target"} | (roles or {})).get(name, "feature")} for name in frame}
    values = {"version": 1, "name": "t", "columns": columns, "data": {"path": "rows.csv"}}
    protocol = protocol_from(values | {"candidates": list(candidates)} | sections)
    rows = Rows(frame.astype(float), np.arange(len(frame)) if units is None else units)
    return fit_predictor(protocol, protocol.candidates[-1], rows, 2)


def shares(predictor):
    return {part.name: part.share for part in predictor.model.shares}


def formulas(*names):
    return [
        *({"name": n, "model": "formula", "formula": n} for n in names),
        {"model": "blend", "of": list(names)},
    ]


def normal(rows, names, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, len(names))), columns=list(names))


def test_planted_weights_are_found_and_a_useless_part_is_left_out():
    frame = normal(500, "abc").eval("y = 0.75 * a + 0.25 * b")
    blend = fitted(frame, *formulas("c", "b", "a"))
    assert shares(blend) == {"a": 0.75, "b": 0.25}
    stored = Predictor.from_bytes(bytes(blend.to_bytes()), blend.description, None)
    assert stored.predict(frame, 1) == pytest.approx(frame["y"])


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ({"selection": {"metric": "rmse"}}, 2.5),
        ({"selection": {"metric": "mae"}}, 0),
        ({"objective": {"quantile": 0.9}}, 10),
        ({"objective": "mean", "selection": {"metric": "mae"}}, 2.5),
        ({"selection": {"metric": "poisson_deviance"}}, 2.5),
    ],
)
def test_the_weights_suit_the_metric(sections, expected):
    frame = pd.DataFrame({"low": 0, "high": 10, "y": [0, 0, 0, 10] * 100})
    blend = fitted(frame, *formulas("low", "high"), **sections)
    assert blend.predict(frame.astype(float), 1)[0] == pytest.approx(expected, abs=0.3)


def test_the_weights_follow_the_rows_weights():
    frame = pd.DataFrame({"low": 0, "high": 10, "y": [0, 0, 0, 10] * 100}).eval("w = 1 + y")
    assert shares(fitted(frame, *formulas("low", "high"), roles={"w": "weight"})) == {"high": 1}


def claims(rows, seed):
    """Amounts that are mostly 0 and sometimes huge, and their true means."""
    generator, frame = np.random.default_rng(seed), normal(rows, "ab", seed)
    frame["years"] = generator.uniform(0.1, 3, rows)
    rates = np.exp(frame["a"] / 2 - 1)
    sizes = generator.lognormal(-0.5, 1, rows)
    return frame.assign(y=generator.poisson(rates * frame["years"]) * sizes), rates * frame["years"]


@pytest.mark.parametrize("metric", ["mae", "tweedie_deviance"])
def test_autos_totals_add_up_for_any_exposure(metric):
    (frame, means), (new, truth) = claims(1200, 0), claims(2000, 1)
    sections = {"objective": "mean", "selection": {"metric": metric}}
    auto = fitted(frame, QUICK, roles={"years": "exposure"}, **sections)
    predicted = auto.predict(new, 1)
    assert predicted.sum() / truth.sum() == pytest.approx(frame["y"].sum() / means.sum(), abs=0.05)
    assert auto.predict(new.eval("years = 1000 * years"), 1) == pytest.approx(1000 * predicted)
    assert metric == "mae" or predicted.min() > 0


def test_a_formula_in_a_blend_gives_amounts_under_an_exposure():
    frame = normal(200, "e").assign(years=50.0, a=np.arange(200.0, 400)).eval("b = a + 2").eval("y = a + 1")
    blend = fitted(frame, *formulas("a", "b"), roles={"years": "exposure"})
    assert blend.predict(frame, 1) == pytest.approx(frame["y"])


def test_a_part_that_only_remembers_groups_loses_when_they_are_declared():
    groups, effects = np.repeat(np.arange(60), 8), normal(60, "abcde").to_numpy()
    frame = pd.DataFrame(effects[groups, :4], columns=list("abcd")).assign(y=effects[groups, 4], zero=0)
    parts = [
        {"name": "forest", "model": "forest", "trees": 10},
        {"name": "zero", "model": "formula", "formula": "zero"},
    ]
    blend = {"model": "blend", "of": ["forest", "zero"]}
    assert shares(fitted(frame, *parts, blend))["forest"] > 0.9
    assert shares(fitted(frame, *parts, blend, units=groups))["zero"] > 0.6


def test_a_part_that_cannot_follow_a_trend_loses_when_time_is_declared():
    frame = normal(400, "e").assign(t=np.arange(400), x=np.arange(400))
    frame = frame.assign(y=frame["t"] + 8 * np.sin(frame["t"] / 10) + frame.pop("e"))
    parts = [
        {"model": "forest", "trees": 10},
        {"model": "ridge"},
        {"model": "blend", "of": ["forest", "ridge"]},
    ]
    assert shares(fitted(frame, *parts))["forest"] > 0.8
    assert shares(fitted(frame, *parts, roles={"t": "time"}))["ridge"] > 0.8


@pytest.mark.parametrize("time", [None, "t"])
@pytest.mark.parametrize("count", [100, 150_000])
def test_no_fold_learns_from_the_units_or_the_times_that_it_holds_out(count, time):
    units = np.random.default_rng(0).integers(0, count // 3, count)
    rows = Rows(pd.DataFrame({"t": units * 1.0}), units)
    folds = list(
        _folds(
            rows,
            SimpleNamespace(time=time, horizon=None, new_groups=False, known_at=None, origin=None),
            Budget(1000, 10, 150),
        )
    )
    assert len(folds) == (2 if count > 100 else 5 if time else 10)
    for fitted_rows, held in folds:
        assert not set(units[fitted_rows]) & set(units[held])
        assert not time or units[fitted_rows].max() < units[held].min()


def test_auto_beats_boosting_on_a_smooth_table_and_does_not_run_away():
    frame, new = (normal(rows, "abc", rows).eval("y = sin(a + b) + c") for rows in (400, 1000))
    auto, boosting = fitted(frame, QUICK), fitted(frame, {"model": "boosting"})
    errors = [np.abs(model.predict(new, 1) - new["y"]).mean() for model in (auto, boosting)]
    assert errors[0] < errors[1] / 3
    straight = fitted(frame.eval("y = c"), QUICK)
    assert np.abs(straight.predict(new * 1e200, 1)).max() <= 3 * frame["c"].abs().max()


def test_a_few_mistyped_targets_do_not_sway_auto():
    frame, new = (normal(rows, "ab", rows).eval("y = 2 * a + sin(2 * b)") for rows in (400, 1000))
    frame.loc[:2, "y"] = [1e5, 1e5, -1e3]
    assert np.abs(fitted(frame, QUICK).predict(new, 1) - new["y"]).mean() < 0.1


def test_under_mape_a_blend_aims_below_the_median():
    """For a lognormal error, the best factor is exp(-variance)."""
    frame = normal(4000, "ae").eval("m = exp(a)").eval("y = m * exp(e)").eval("n = m")
    blend = fitted(frame, *formulas("m", "n"), selection={"metric": "mape"})
    assert blend.predict(frame, 1) == pytest.approx(frame["m"] / np.e, rel=0.1)


def test_a_part_with_an_offset_follows_it_out_of_the_fitted_range():
    frame = normal(200, "ab").eval("y = a + b")
    parts = [{"name": name, "model": "ridge", "offset": "b", "penalty": 1e-9} for name in "pq"]
    blend = fitted(frame, *parts, {"model": "blend", "of": ["p", "q"]})
    assert blend.predict(pd.DataFrame({"a": [1.0], "b": [500.0]}), 1) == pytest.approx([501])


def test_a_wild_input_does_not_overflow_a_part_on_the_log():
    frame = normal(200, "a").eval("y = exp(a)")
    parts = [{"model": "ridge", "transform": "log"}, {"model": "median"}]
    blend = fitted(frame, *parts, {"model": "blend", "of": ["ridge", "median"]})
    assert blend.predict(pd.DataFrame({"a": [9999.0]}), 1) == pytest.approx([2 * frame["y"].max()], rel=0.01)


def test_a_declared_range_lets_a_blend_go_below_zero():
    frame = pd.DataFrame({"a": np.arange(1.0, 100)}).eval("b = a").eval("y = a")
    columns = {"a": {}, "b": {}, "y": {"role": "target", "range": [-50, None]}}
    assert fitted(frame, *formulas("a", "b"), columns=columns).predict(-frame[:1], 1) == pytest.approx([-1])


def test_heavy_rows_move_the_kernel_model_as_they_move_a_mean():
    frame = normal(600, "ae").assign(w=[20, 1, 1] * 200)
    frame["y"] = frame["a"] + np.where(frame["w"] > 1, 5 + 2 * frame["e"], 0.3 * frame.pop("e"))
    new = normal(300, "a", 1)
    predicted = fitted(frame, {"model": "kernel"}, roles={"w": "weight"}).predict(new, 1)
    assert np.mean(predicted - new["a"]) == pytest.approx(5 * 20 / 22, abs=0.4)


def test_auto_meets_a_quantile_whose_margin_follows_an_input():
    frame, new = (
        normal(rows, "abe", rows).eval("y = a + exp(b / 2) * e").drop(columns="e") for rows in (1500, 4000)
    )
    met = new["y"] <= fitted(frame, QUICK, objective={"quantile": 0.9}).predict(new, 1)
    assert met.groupby(new["b"] > 0).mean().tolist() == pytest.approx([0.9, 0.9], abs=0.04)


@pytest.mark.parametrize("rows", [1, 2, 3, 7])
@pytest.mark.parametrize("roles", [{}, {"b": "time"}])
def test_auto_fits_a_handful_of_rows(rows, roles):
    frame = normal(rows, "aby").assign(constant=1.0)
    predicted = fitted(frame, QUICK, roles=roles).predict(normal(20, "ab").assign(constant=2.0), 1)
    assert np.abs(predicted - frame["y"].mean()).max() <= 2 * np.ptp(frame["y"]) + 1e-12


def study_of(project, candidates, rows=150):
    frame = normal(rows, "abe").eval("y = exp(a + sin(2 * b) + e / 9)").drop(columns="e").round(4)
    frame.assign(zone=["north", "south", "east"] * (rows // 3)).to_csv(project.root / "rows.csv", index=False)
    columns = {
        "a": {},
        "b": {},
        "c": {"formula": "exp(a / 3)"},
        "zone": {"type": "category"},
        "y": {"role": "target"},
    }
    return project.write(columns=columns, data={"path": "rows.csv"}, candidates=candidates)


def test_every_view_says_what_the_blend_is_made_of_and_jobs_change_no_byte(project, tmp_path_factory):
    study_of(project, [QUICK])
    other = Project(shutil.copytree(project.root, tmp_path_factory.mktemp("other") / "copy"))
    shown = project.cli("run", "--jobs", 1).stdout
    other.ok("run", "--jobs", 3)

    parts = json.loads((project.folder / "report" / "report.json").read_text())["selection"]["candidates"][0][
        "parts"
    ]
    assert sum(part["share"] for part in parts) == pytest.approx(1, abs=1e-3)
    sentence = f"auto is {parts[0]['share']:.0%} {parts[0]['name']}"
    assert sentence in shown and sentence in (project.folder / "report" / "report.html").read_text("utf-8")
    assert len({(side.folder / "freeze" / "model.npz").read_bytes() for side in (project, other)}) == 1


def test_the_rows_that_score_auto_have_no_say_in_it(project):
    frame, models = normal(200, "aby"), set()
    frame[:120].to_csv(project.root / "train.csv", index=False)
    frame[160:].to_csv(project.root / "test.csv", index=False)
    data = {"path": "train.csv", "validation_path": "validation.csv", "test_path": "test.csv"}
    project.write(columns={"a": {}, "b": {}, "y": {"role": "target"}}, data=data, candidates=[QUICK])
    for sign in (1, -1):
        frame[120:160].eval(f"y = {sign} * y").to_csv(project.root / "validation.csv", index=False)
        for step in ("split", "audit", "select"):
            project.ok(step)
        models.add((project.folder / "select" / "model.npz").read_bytes())
    assert len(models) == 1


@pytest.mark.thorough
def test_another_cpu_arrives_at_the_recorded_result(project, tmp_path_factory):
    """Every kernel is compiled again, for a CPU without wide vectors or fused multiply-adds."""
    study_of(project, [{"model": "auto"}], rows=900)
    other = Project(shutil.copytree(project.root, tmp_path_factory.mktemp("other") / "copy"))
    project.ok("run", "--final")
    plain = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("numba")),
        "OPENBLAS_CORETYPE": "Nehalem",
        "NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__),
    }
    for arguments in (project.arguments("verify", "--replay"), other.arguments("run", "--final")):
        result = run_process(*arguments, env=plain)
        assert result.exit_code == 0, result.stdout + result.stderr
    ours, theirs = (np.load(side.folder / "freeze" / "model.npz") for side in (project, other))
    networks = [name for name in ours if ours[name].dtype == np.float32]
    assert networks and all(np.array_equal(ours[name], theirs[name]) for name in networks)


def test_an_estimator_in_a_blend_is_hashed_with_it(project):
    code = "class Own:\n    def fit(self, X, y):\n        self.mean = float(y.mean())\n"
    code += "    def predict(self, X):\n        return self.mean + X[:, 0]\n"
    (project.root / "own.py").write_text(code)
    own = {"name": "own", "model": "estimator", "class": "own.Own"}
    study_of(project, [{"model": "median"}, own, {"model": "blend", "of": ["median", "own"]}])
    project.write(selection={"within": 1e9, "ties": "later", "refit": True}).ok("run")
    assert "own.py" in json.loads((project.folder / "freeze" / "manifest.json").read_text())["sources"]


@pytest.mark.parametrize(
    ("blend", "problem"),
    [
        ({"of": ["ridge", "forest"]}, "no candidate above this blend is named 'forest'"),
        ({"of": ["ridge", "blend"]}, "no candidate above this blend is named 'blend'"),
        ({"of": ["ridge", "ridge"]}, "'ridge' is named twice"),
        ({"of": ["ridge", "median"], "transform": "log"}, "has its own transform"),
    ],
)
def test_a_blend_that_cannot_be_made_is_refused(project, blend, problem):
    study_of(
        project, [{"model": "median"}, {"model": "ridge"}, {"model": "blend"} | blend, {"model": "forest"}]
    )
    result = project.cli("run")
    assert result.exit_code == 2 and problem in " ".join(result.stderr.split())


def test_on_a_wide_table_auto_keeps_the_columns_that_tell_and_is_not_fooled_by_the_rest():
    def table(rows, seed):
        frame = normal(rows, [f"x{number}" for number in range(600)], seed)
        return frame.assign(y=frame["x7"] + frame["x500"] ** 2)

    auto, new = fitted(table(300, 0), QUICK), table(500, 1)
    for part in auto.model.parts:
        used = set(part.encoding.sources)
        assert {"x7", "x500"} <= used
        assert len(used) == (600 if part.candidate.model == "ridge" else 100)
    assert np.abs(auto.predict(new, 1) - new["y"]).mean() < 0.3


def test_parts_with_equal_encodings_load_and_share_one(project):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame(generator.random((400, 3)), columns=["a", "b", "y"])
    rows["y"] = 2 * rows.a + 2 * (rows.b > 0.5) + generator.normal(0, 0.05, 400)
    rows.to_csv(project.root / "rows.csv", index=False)
    parts = [
        {"name": "line", "model": "ridge"},
        {"name": "steps", "model": "forest", "max_depth": 2, "features_per_split": 2},
    ]
    project.write(
        columns={"a": {}, "b": {}, "y": {"role": "target"}},
        data={"path": "rows.csv"},
        candidates=[*parts, {"name": "both", "model": "blend", "of": ["line", "steps"]}],
    )
    assert project.freeze()["selection"]["selected"] == "both"
    first, second = deliverycli.load(project.folder / "freeze").model.model.parts
    assert first.encoding is second.encoding
