import json

import numpy as np
import pandas as pd
import pytest

import deliverycli
from deliverycli.evaluation.intervals import conformal
from deliverycli.evaluation.intervals.scale import input_multipliers
from deliverycli.evaluation.records import Factor, Intervals


def no_inputs(predicted):
    return pd.DataFrame(index=range(len(predicted)))


def calibrate(observed, predicted, level=0.9, inputs=None, units=None, weights=None, **more):
    held = conformal.HeldOut(
        predicted - observed,
        predicted,
        no_inputs(predicted) if inputs is None else inputs,
        np.arange(len(predicted)) if units is None else units,
        np.ones(len(predicted)) if weights is None else weights,
        **more,
    )
    return conformal.calibrate(held, level)


def bounds(found, predicted):
    return conformal.bounds(found, predicted, no_inputs(predicted))


def measure(found, observed, predicted):
    return conformal.measure_coverage(found, observed, predicted, no_inputs(predicted))


def prices(rows, seed):
    generator = np.random.default_rng(seed)
    predicted = generator.lognormal(0, 0.6, rows)
    return predicted * generator.lognormal(0, 0.2, rows), predicted


def test_the_width_is_the_conformal_rank_of_the_errors():
    found = calibrate(np.arange(1.0, 20), np.zeros(19), 0.9)
    assert np.concatenate(bounds(found, np.array([100.0]))).tolist() == [82, 118]


def test_too_few_rows_give_no_interval_and_say_so():
    observed, predicted = prices(9, 0)
    assert np.isfinite(bounds(calibrate(observed, predicted, 0.9), predicted)).all()
    too_few = calibrate(observed[:8], predicted[:8], 0.9)
    coverage, detail = measure(too_few, observed, predicted)
    assert np.isnan(bounds(too_few, predicted)).all()
    assert coverage is None
    assert detail.undefined == "they need 9 held-out rows to calibrate on, and had 8"


def test_every_fifth_is_covered_when_the_noise_grows_with_the_prediction():
    coverage, detail = measure(calibrate(*prices(4000, 1), 0.9), *prices(20_000, 2))
    assert 0.88 <= coverage <= 0.92
    assert [band.n for band in detail.fifths] == [4000] * 5
    assert all(0.86 <= band.coverage <= 0.94 for band in detail.fifths)


def test_learning_the_widths_from_few_rows_does_not_flatter():
    fresh = prices(2000, 999)
    assert np.mean([measure(calibrate(*prices(80, seed), 0.9), *fresh)[0] for seed in range(150)]) >= 0.89


def test_the_width_goes_on_growing_past_the_calibrated_predictions():
    low, high = bounds(calibrate(*prices(2000, 1), 0.9), np.array([10.0, 20.0]))
    assert (high - low)[1] / (high - low)[0] == pytest.approx(2, rel=0.1)


def test_perfect_predictions_give_no_width():
    values = np.arange(200.0)
    assert np.array_equal(bounds(calibrate(values, values, 0.9), values), [values, values])


def test_a_factor_is_looked_up_by_band_level_and_gap():
    frame = pd.DataFrame({"x": [1.0, 1.5, 9, np.nan], "kind": pd.Categorical(["b", "new", None, "a"])})
    of_number = Factor(column="x", edges=(1, 2), values=(2, 3, 5, 7))
    of_level = Factor(column="kind", levels=("a", "b"), values=(1, 10, 100, 1000))
    assert input_multipliers((of_number, of_level), frame).tolist() == [20, 300, 5000, 7]


def useless(rows, seed):
    return pd.DataFrame(np.random.default_rng(seed).random((rows, 50))).add_prefix("x")


def interval_score(found, observed, predicted, inputs):
    low, high = conformal.bounds(found, predicted, inputs)
    return np.mean(high - low + 20 * np.maximum(np.maximum(low - observed, observed - high), 0))


def test_useless_inputs_cost_next_to_nothing():
    held, new = prices(600, 1), (*prices(20_000, 2), useless(20_000, 4))
    with_them, without = (calibrate(*held, inputs=inputs) for inputs in (useless(600, 3), None))
    assert interval_score(with_them, *new) < 1.02 * interval_score(without, *new)


def test_the_width_grows_with_the_distance_from_the_usual_rows():
    def draw(rows, seed):
        generator = np.random.default_rng(seed)
        inputs = pd.DataFrame(generator.normal(size=(rows, 6))).add_prefix("x")
        predicted, noise = inputs.sum(axis=1).to_numpy(), (inputs**2).mean(axis=1).to_numpy()
        return predicted + generator.normal(0, noise), predicted, inputs, noise

    observed, predicted, inputs, _ = draw(300, 0)
    found = calibrate(observed, predicted, inputs=inputs)
    *new, noise = draw(20_000, 1)
    # Under normal errors the best score is 4.13 standard deviations, and one width for all rows gets 5.2.
    assert interval_score(found, *new) < 4.6 * noise.mean()
    far = pd.DataFrame([[0.0] * 6, [np.nan] * 6, [5, -5] * 3, [1e308, -1e308] * 3], columns=inputs.columns)
    low, high = conformal.bounds(found, np.zeros(4), far)
    usual, unknown, unusual, wild = high - low
    assert max(usual, unknown) < unusual / 5 < wild < np.inf


def test_an_unusual_row_is_not_narrowed_for_it():
    generator = np.random.default_rng(0)
    inputs = pd.DataFrame({"x": generator.normal(size=2000)})
    observed = inputs.x + generator.normal(0, 1 / (1 + inputs.x**2))
    found = calibrate(observed.to_numpy(), inputs.x.to_numpy(), inputs=inputs)
    low, high = conformal.bounds(found, np.zeros(2), pd.DataFrame({"x": [3.0, 300]}))
    assert np.ptp(high - low) == 0


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_measure_changes_no_width(unit):
    (observed, predicted), inputs = prices(300, 0), useless(300, 0)
    inputs = inputs.assign(near=predicted, same=1.0, empty=np.nan, kind=pd.Categorical(["a"] * 300))
    plain, scaled = (
        np.divide(
            conformal.bounds(calibrate(observed * by, predicted * by, inputs=inputs), predicted * by, inputs),
            by,
        )
        for by in (1, unit)
    )
    assert scaled == pytest.approx(plain)


def test_skewed_errors_move_the_interval_to_their_side():
    observed = np.random.default_rng(0).exponential(size=20_000)
    low, high = bounds(calibrate(observed, np.full(len(observed), np.log(2))), np.log([2.0]))
    assert (low[0], high[0]) == pytest.approx((-np.log(0.95), -np.log(0.05)), abs=0.05)


def test_heavy_rows_decide_the_width():
    generator, is_heavy = np.random.default_rng(0), np.arange(8000) % 2 == 0
    observed = generator.normal(0, np.where(is_heavy, 1, 10))
    found = calibrate(observed, np.zeros(8000), weights=np.where(is_heavy, 1e4, 1))
    assert bounds(found, np.zeros(1))[1] == pytest.approx(1.645, rel=0.05)


def test_few_groups_are_allowed_for():
    generator, units = np.random.default_rng(0), np.arange(200) // 20
    fresh = generator.normal(size=4000), np.zeros(4000)
    samples = [
        0.95 * generator.normal(size=10)[units] + 0.31 * generator.normal(size=200) for _ in range(150)
    ]
    by_row, by_group = (
        np.mean([measure(calibrate(one, np.zeros(200), units=how), *fresh)[0] for one in samples])
        for how in (None, units)
    )
    assert by_row < 0.86
    assert 0.88 <= by_group <= 0.94


def covered(draw, rows, **more):
    """Fresh inputs, and whether each row is covered by intervals that are calibrated on other rows."""
    observed, predicted, inputs = draw(np.random.default_rng(0), rows + 20_000)
    if "floor" in more:
        more["on_floor"] = observed[:rows] == more["floor"]
    found = calibrate(observed[:rows], predicted[:rows], inputs=inputs[:rows], **more)
    low, high = conformal.bounds(found, predicted, inputs)
    return inputs[rows:], pd.Series((low <= observed) & (observed <= high))[rows:]


@pytest.mark.parametrize("as_kind", [pd.Categorical, np.float64], ids=["level", "flag"])
def test_a_small_noisy_level_is_covered(as_kind):
    def draw(generator, rows):
        is_noisy, inputs = generator.random(rows) < 0.05, useless(rows, 1).iloc[:, :6]
        inputs = inputs.assign(site=as_kind(is_noisy.astype(int).astype(str)))
        return generator.normal(0, np.where(is_noisy, 4, 1)), np.zeros(rows), inputs

    inputs, is_covered = covered(draw, 1000)
    assert is_covered.groupby(inputs.site, observed=True).mean().between(0.85, 0.96).all()


@pytest.mark.parametrize("shape", [None, 2], ids=["counts", "amounts"])
def test_a_target_that_is_often_zero_is_covered_at_every_size(shape):
    def draw(generator, rows):
        inputs = pd.DataFrame({"exposure": generator.random(rows), "rate": generator.lognormal(0, 1, rows)})
        claims = generator.poisson(mean := inputs.prod(axis=1).to_numpy())
        return generator.gamma(claims * shape, 1 / shape) if shape else claims * 1.0, mean, inputs

    inputs, is_covered = covered(draw, 3000, sizes=("exposure",), floor=0)
    assert is_covered.groupby(pd.qcut(inputs.prod(axis=1), 10, labels=False)).mean().min() >= 0.85
    assert is_covered.mean() < 0.965


def test_every_step_is_covered_in_series_of_every_size():
    def draw(generator, rows):
        inputs = pd.DataFrame({"ahead": np.arange(rows) % 12 + 1.0, "scale": generator.lognormal(0, 2, rows)})
        return generator.normal(0, inputs.scale * inputs.ahead**0.5), np.zeros(rows), inputs

    inputs, is_covered = covered(draw, 6000, sizes=("ahead", "scale"))
    for cells in (inputs.ahead, pd.qcut(inputs.scale, 5, labels=False)):
        assert is_covered.groupby(cells).mean().between(0.87, 0.93).all()


def test_an_interval_holds_the_quantiles_inside_it():
    plain = Intervals(level=0.9, rows=99, predictions=(0,), half_widths=(2,), inside=(1, 2))
    low, high = bounds(plain, np.array([[0.0, -3, 0, 9], [0, -1, 0, 1]]))
    assert (low.tolist(), high.tolist()) == ([-3, -2], [2, 2])


def test_only_a_floor_holds_under_a_negative_prediction():
    plain, predicted = Intervals(level=0.9, rows=99, predictions=(0,), half_widths=(2,)), np.array([-3.0, 1])
    assert np.array_equal(bounds(plain.model_copy(update={"floor": 0}), predicted), [[0, 0], [0, 3]])
    assert np.array_equal(
        bounds(plain.model_copy(update={"never_negative": True}), predicted), [[-3, 0], [-1, 3]]
    )


def frozen(project, rows, columns, candidate=None, **selection):
    rows.to_csv(project.root / "rows.csv", index=False)
    project.write(
        columns={"x": {}, "y": {"role": "target"}} | columns,
        data={"path": "rows.csv"},
        candidates=[candidate or {"model": "ridge", "penalty": 0}],
        selection=selection,
    )
    for step in ("split", "audit", "select", "freeze"):
        project.ok(step)
    return deliverycli.load(project.folder / "freeze")


def test_the_width_follows_an_input_that_the_prediction_does_not(project):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({"x": generator.random(4000), "road": generator.choice(["calm", "busy"], 4000)})
    rows["y"] = rows.x + generator.normal(0, np.where(rows.road == "busy", 4, 1))
    model = frozen(project, rows, {"road": {"type": "category"}})
    ends = model.predict(pd.DataFrame({"x": [0.5, 0.5], "road": ["calm", "busy"]}))
    assert (ends.high - ends.low).tolist() == pytest.approx([3.29, 4 * 3.29], rel=0.25)


def test_a_new_level_gets_the_width_that_the_scope_states(project):
    generator, site = np.random.default_rng(0), np.arange(1200) % 40
    rows = pd.DataFrame({"x": generator.random(1200), "site": [f"s{one}" for one in site]})
    rows["y"] = rows.x + generator.normal(0, 3, 40)[site] + generator.normal(size=1200)
    rows.to_csv(project.root / "rows.csv", index=False)
    project.write(
        columns={"x": {}, "site": {"type": "category"}, "y": {"role": "target"}},
        data={"path": "rows.csv"},
        candidates=[{"model": "ridge", "penalty": 0.0001}],
        answers={"recur": ["site"]},
    ).ok("run")

    ends = deliverycli.load(project.folder).predict({"x": [0.5] * 41, "site": [*rows.site[:40], "new"]})
    scope = json.loads((project.folder / "report" / "report.json").read_text("utf-8"))["scope"]
    (stated,) = (use["factor"] for use in scope if use["kind"] == "group")
    widths = (ends.high - ends.low).to_numpy()
    assert widths[-1] / widths[:-1].mean() == pytest.approx(stated, rel=0.1)
    assert widths[-1] == pytest.approx(3.29 * 10**0.5, rel=0.25)


@pytest.mark.parametrize(("least", "stops_at_zero"), [(0, True), (-1, False)])
def test_a_count_gets_no_negative_end(project, least, stops_at_zero):
    generator = np.random.default_rng(0)
    x = generator.uniform(0, 3, 80)
    model = frozen(project, pd.DataFrame({"x": x, "y": generator.poisson(x) + least}), {})
    ends = model.predict(pd.DataFrame({"x": [-20, 0.1]}))
    assert (ends[["low", "high"]].min(axis=None) == 0) == stops_at_zero


@pytest.mark.parametrize(("drift", "least", "most"), [(0, 0.9, 1.1), (1, 1.5, 3)])
def test_the_width_grows_ahead_of_the_fit_as_the_errors_did(project, drift, least, most):
    generator, day = np.random.default_rng(0), np.arange(3000)
    rows = pd.DataFrame({"day": day, "x": generator.random(3000)})
    # Each window of 600 days starts with small errors.
    rows["y"] = rows.x + generator.normal(0, np.sqrt(1 + drift * (day % 600) / 150))
    columns = {"day": {"role": "time"}, "odd": {"formula": "day % 2"}}
    model = frozen(project, rows, columns, folds=3, refit=True)
    ends = model.predict(pd.DataFrame({"day": [2400, 3000], "x": [0.5, 0.5]}))
    near, far = ends.high - ends.low
    assert least <= far / near <= most


def test_a_refit_narrows_the_intervals_of_a_model_that_is_still_learning(project):
    x = np.random.default_rng(0).uniform(0, 30, 400)
    rows = pd.DataFrame({"x": x, "y": np.sin(x)})
    forest = {"model": "forest", "min_leaf": 1, "trees": 20}
    before, after = (frozen(project, rows, {}, forest, refit=refit).intervals for refit in (False, True))
    assert 0.75**0.5 <= after.half_widths[0] / before.half_widths[0] < 0.97
