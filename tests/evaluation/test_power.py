"""What the test is likely to show, against the normal theory of a mean."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from deliverycli.data.rows import Rows
from deliverycli.evaluation.confidence.power import PowerAnalysis, SplitSize
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.protocol.load import protocol_from
from tests.ledger.world import freeze, new_study

ROWS = 800
RNG = np.random.default_rng(0)
OURS, THEIRS = RNG.uniform(0, 2, ROWS), RNG.uniform(0, 2.1, ROWS)


def outlook(require=(), size=(200, 200), copies=1, role=None, contenders=(), **test):
    units = np.repeat(np.arange(ROWS), copies)
    protocol = protocol_from(
        {
            "version": 1,
            "name": "s",
            "columns": {"y": {"role": "target"}, "x": {"role": role or "feature"}},
            "data": {"path": "rows.csv"},
            "candidates": [{"name": "m", "model": "median"}],
            "test": {"require": list(require), **test},
        }
    )
    rows = Rows(pd.DataFrame({"y": 0.0, "x": units.astype(float)}), units)
    predictions = Predictions(rows, OURS[units], {"baseline": THEIRS[units]})
    return PowerAnalysis(protocol, predictions, SplitSize(*size), contenders).outlook("m")


def test_the_widths_and_the_detectable_improvement_are_those_of_a_mean():
    found, paired = outlook(), (THEIRS - OURS).std() / 200**0.5

    assert found.width == pytest.approx(2 * 1.96 * OURS.std() / 200**0.5, rel=0.1)
    assert found.improvement_width == pytest.approx(2 * 1.96 * paired, rel=0.1)
    assert found.detectable == pytest.approx((1.96 + 0.84) * paired, rel=0.1)


def test_groups_count_and_their_rows_do_not():
    assert outlook(size=(1000, 200), copies=5, role="group").width == pytest.approx(outlook().width, rel=0.05)


def test_a_chance_allows_for_the_held_out_rows_and_the_test_rows():
    margin, spread = 0.03, OURS.std() * (1 / 200 + 1 / ROWS) ** 0.5
    limit, paired = OURS.mean() + margin, THEIRS - OURS
    lines = [f"mae <= {limit}", "improvement_low > 0", "n >= 201", "slices.low.n > 10", "out_of_range < 1"]

    close, beats, size, part, unknown = outlook(lines, slices={"low": "x < 400"}).requirements

    assert close.chance == pytest.approx(norm.cdf(margin / spread), abs=0.05)
    assert 200 + close.more_rows == pytest.approx((norm.ppf(0.9) * OURS.std() / margin) ** 2, rel=0.25)
    lead = paired.mean() / paired.std() - 1.96 / 200**0.5
    assert beats.chance == pytest.approx(norm.cdf(lead / (1 / 200 + 1 / ROWS) ** 0.5), abs=0.05)
    assert (size.chance, part.chance, unknown.chance) == (0, 1, None)


def test_a_winner_among_equals_is_expected_to_do_worse():
    equals = [np.random.default_rng(seed).permutation(OURS) for seed in range(8)]
    line = [f"mae <= {OURS.mean()}"]

    assert outlook(line).requirements[0].chance == pytest.approx(0.5, abs=0.06)
    assert outlook(line, contenders=equals).requirements[0].chance < 0.35


def test_freeze_reports_it_and_gives_no_chance_against_an_outsider(tmp_path):
    require = ["improvement_low > 0", "compare.live.improvement > 0", "coverage > 0.5", "r2 > 0.99"]
    test = {"compare": [{"name": "live", "frozen": "previous"}], "require": require}
    study = freeze(new_study(tmp_path, test=test, selection={"folds": 3}))

    plan = study.ok("freeze")["plan"]

    assert [line["chance"] for line in plan["requirements"]] == pytest.approx([1, None, 1, 0], abs=0.01)
    assert "likely to show an improvement" in " ".join(study.cli("freeze").stdout.split())
    low, high = (study.cli("test", "--json").json["test"]["improvement"][end] for end in ("low", "high"))
    assert plan["improvement_width"] == pytest.approx(high - low, rel=0.4)
