import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from deliverycli.data.rows import Rows
from deliverycli.evaluation.evaluate import Predictions, evaluate
from deliverycli.evaluation.range import learn_range
from deliverycli.evaluation.records import Evaluation, Intervals
from deliverycli.evaluation.requirements import requirable_values
from deliverycli.models.scoring import Predicted, load_predicted
from deliverycli.protocol.metrics import requirable
from deliverycli.protocol.schema import Protocol

X = np.arange(1.0, 41)
OBSERVED = 2 * X
PREDICTED = OBSERVED - np.where(X > 30, 5, 1)  # fitted on x up to 30


def evaluated(metric="mae", rows=40, units=None, role="ignore", jobs=1, rivals=None, **plan):
    protocol = Protocol(
        version=1,
        name="study",
        columns={"x": {}, "y": {"role": "target"}, "extra": {"role": role}},
        data={"path": "rows.csv"},
        candidates=[{"name": "median", "model": "median"}],
        selection={"metric": metric},
        test={"slices": {"far": "x > 35", "none": "x < 0"}, "bootstrap": {"resamples": 200}, **plan},
    )
    frame = pd.DataFrame({"x": X, "y": OBSERVED, "extra": X // 10})
    chosen = Rows(frame, np.arange(40) if units is None else units).take(slice(rows))
    intervals = Intervals(level=0.9, rows=30, predictions=(1,), half_widths=(1,))
    fitted_range = learn_range(frame[:30], ["x"], {})
    predictions = Predictions(chosen, PREDICTED[:rows], {**(rivals or {}), "baseline": np.full(rows, 41.0)})
    return evaluate(protocol, predictions, intervals, fitted_range, jobs)


def test_a_case_worked_by_hand():
    result = evaluated()
    assert (result.model.mae, result.baseline.mae, result.improvement.estimate) == (2, 20, 18)
    assert (result.too_low, result.too_high, result.coverage) == (40, 0, 0.75)
    assert (result.out_of_range, result.inside_range.mae, result.outside_range.mae) == (10, 1, 5)
    assert result.range_reasons == {"x is above its training maximum of 30": 10}
    far = result.slices["far"]
    assert (far.n, far.signed_mean_error, far.baseline.mae, result.slices["none"].mae) == (5, -5, 35, None)


def test_the_improvement_is_resampled_in_pairs():
    gains = np.abs(41 - OBSERVED) - np.abs(PREDICTED - OBSERVED)
    means = gains[np.random.default_rng(0).integers(0, 40, (200, 40))].mean(axis=1)
    improvement = evaluated().improvement
    assert [improvement.low, improvement.high] == pytest.approx(np.quantile(means, [0.025, 0.975]))


def test_each_rival_is_scored_on_the_same_draws_and_moves_no_other_figure():
    rivals = {"vendor": OBSERVED + X / 10, "twin": PREDICTED, "broken": np.full(40, np.nan)}
    gains = X / 10 - np.abs(PREDICTED - OBSERVED)
    means = gains[np.random.default_rng(0).integers(0, 40, (200, 40))].mean(axis=1)

    result, alone = evaluated(rivals=rivals), evaluated()

    vendor, twin, broken = (result.compare[name].improvement for name in rivals)
    assert [result.compare["vendor"].model.mae, vendor.estimate] == pytest.approx([2.05, 0.05])
    assert [vendor.low, vendor.high] == pytest.approx(np.quantile(means, [0.025, 0.975]))
    assert (twin.estimate, twin.low, twin.high) == (0, 0, 0)
    assert broken.undefined.startswith("the rival broken has no score")
    assert result.slices["far"].compare["vendor"].mae == pytest.approx(3.8)
    for field in ("model", "baseline", "score", "improvement", "bootstrap"):
        assert getattr(result, field) == getattr(alone, field)
    assert (list(result.compare), alone.compare) == (list(rivals), {})


def test_rivals_are_stored_by_name_whatever_they_are_called():
    rows = Rows(pd.DataFrame({"y": OBSERVED}), np.arange(40))
    rivals = {"baseline": X, "predicted": X + 1, "rival:a/b": X + 2}
    files = {}
    protocol = SimpleNamespace(target="y", id=None, quantiles=(), series=())
    protocol.with_role = protocol.sources_of = lambda _: []
    Predicted(rows, PREDICTED, rivals).write(protocol, SimpleNamespace(write=files.__setitem__))

    loaded = load_predicted(SimpleNamespace(parsed=lambda step, name, parse: parse(files[name])))

    np.testing.assert_equal([loaded.predicted, loaded.rivals], [PREDICTED, rivals])
    assert pd.read_csv(io.BytesIO(files["predictions.csv"]))["rival:predicted"].tolist() == list(X + 1)


def test_a_better_model_improves_on_a_metric_where_higher_is_better():
    assert evaluated("r2").improvement.low > 0.9


@pytest.mark.parametrize(
    ("role", "expected"), [("ignore", ("row", 8)), ("group", ("group", 8)), ("time", ("time block", 5))]
)
def test_resampling_follows_the_split(role, expected):
    plan = evaluated(role=role, units=np.arange(40) // 5).bootstrap
    assert (plan.by, plan.units) == expected


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"role": "group", "units": np.zeros(40, int)}, "there is only one group to resample"),
        ({"metric": "spearman"}, "the baseline has no score, as every prediction is the same"),
        ({"metric": "r2", "rows": 2}, "the metric is undefined in"),
    ],
)
def test_an_interval_that_cannot_be_had_says_why(arguments, reason):
    improvement = evaluated(**arguments).improvement
    assert improvement.low is improvement.high is None
    assert improvement.undefined.startswith(reason)


@pytest.mark.parametrize(
    ("condition", "passed"),
    [
        ("mae <= 2", True),
        ("mae < 2", False),
        ("improvement_low > 0 and mae_high < baseline.mae / 2", True),
        ("slices.far.mae < 2 * mae", False),
        ("coverage > 0.7 and out_of_range / n <= 0.25", True),
        ("slices.none.mae < 99", False),
        ("not slices.none.mae > 99", False),
    ],
)
def test_requirements(condition, passed):
    assert [one.passed for one in evaluated(require=[condition]).requirements] == [passed]


def test_every_name_that_a_protocol_may_require_has_a_value():
    assert set(requirable_values(evaluated(totals_by=["extra"]))) == {
        name
        for name in requirable("mae", ["far", "none"])
        if not name.endswith("mase")  # needs a horizon
    }


def test_the_record_is_the_same_at_any_jobs_and_survives_storing():
    stored = evaluated(require=["mae < 3"], jobs=4).to_json()
    assert Evaluation.model_validate_json(stored) == evaluated(require=["mae < 3"])
    assert b'"gates"' in stored
