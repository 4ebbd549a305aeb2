import numpy as np
import pandas as pd
import pytest

from deliverycli.evaluation.confidence.bootstrap import estimate, spreads
from deliverycli.evaluation.confidence.tails import jackknife_influence
from deliverycli.evaluation.metrics import score
from deliverycli.evaluation.records import Resampling
from deliverycli.protocol.schema import Bootstrap

ROWS = 300
HOW = Resampling(level=0.95, resamples=200, by="row", units=ROWS)


def estimates(name, observed, predictions, widen=True):
    """Only their intervals are of use."""
    found = spreads(name, observed, predictions, np.arange(ROWS), Bootstrap(resamples=200), widen)
    return [estimate(0.0, None, spread, HOW) for spread in found]


@pytest.mark.parametrize("name", ["mae", "rmse", "r2", "mape"])
def test_an_effect_is_what_leaving_the_unit_out_changes(name):
    observed, predicted = np.random.default_rng(0).lognormal(size=(2, 30))
    units = np.sqrt(np.arange(30)).astype(int)
    without = [score(name, observed[units != unit], predicted[units != unit]) for unit in range(6)]
    expected = score(name, observed, predicted) - np.array(without)
    assert jackknife_influence(name, observed, [predicted], units)[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda generator: generator.lognormal(0, 2, ROWS), np.exp(2)),
        (
            lambda generator: (generator.random(ROWS) < 0.05) * generator.lognormal(0, 1, ROWS),
            0.05 * np.e**0.5,
        ),
    ],
)
def test_heavy_tails_are_covered_only_with_the_allowance(draw, mean):
    generator = np.random.default_rng(0)
    samples = [draw(generator) for _ in range(200)]

    def coverage(widen):
        found = [estimates("mae", observed, [np.zeros(ROWS)], widen)[0] for observed in samples]
        return np.mean([one.low <= mean <= one.high for one in found])

    assert coverage(False) < 0.92 <= coverage(True)


def test_light_tails_keep_the_percentile_interval():
    observed, *predictions = np.random.default_rng(0).normal(size=(3, ROWS))
    assert estimates("mae", observed, predictions) == estimates("mae", observed, predictions, widen=False)


def test_only_rare_large_losses_unsettle_an_improvement():
    observed, steady, erratic = np.zeros(ROWS), *np.random.default_rng(0).normal(size=(2, ROWS))
    erratic[:2] = 200, 90
    assert [one.unsteady for one in estimates("mae", observed, [erratic, steady])] == [True, True]
    assert [one.unsteady for one in estimates("mae", observed, [steady, erratic])] == [False, False]


def test_the_claim_says_when_the_metric_is_unsteady(project):
    generator = np.random.default_rng(0)
    x = generator.uniform(1, 2, 1500)
    rows = pd.DataFrame({"x": x, "y": x * generator.lognormal(0, 2, len(x))})
    rows.to_csv(project.root / "rows.csv", index=False)
    project.write(
        columns={"x": {}, "y": {"role": "target"}},
        data={"path": "rows.csv"},
        candidates=[{"model": "ridge", "penalty": 0.1}],
        selection={"metric": "rmse"},
        test={"require": ["rmse_high < 1e9"]},
    )
    result = project.cli("run", "--final", "--json")
    assert result.exit_code == 1
    assert result.json["test"]["score"]["unsteady"]
    assert "RMSE is too unsteady on these rows" in result.json["claim"]
