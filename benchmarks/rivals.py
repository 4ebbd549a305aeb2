"""Whether rivals' intervals hold all at once, and whether freeze's outlook comes true, for docs/methods.md.

Usage: python benchmarks/rivals.py
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from deliverycli.data.rows import Rows
from deliverycli.evaluation.confidence.bootstrap import estimate, spreads
from deliverycli.evaluation.confidence.power import PowerAnalysis, SplitSize
from deliverycli.evaluation.evaluate import Predictions, confidence_levels, resampling_units
from deliverycli.evaluation.records import BASELINE, Resampling
from deliverycli.protocol.load import protocol_from

TRIALS, HELD_OUT, TEST, CANDIDATES = 400, 300, 450, 6
GROUP, CARRY, SKEW = 10, 0.8, 0.7  # rows in a group; of an error to the next row; of the errors' log size
DESIGNS = {"rows": "feature", "skewed": "feature", "groups": "group", "time": "time"}

generator = np.random.default_rng(1)


def errors(design, models, rows):
    """As (models, rows), each with a mean size of 1. Models share half of their variance."""
    noise = generator.normal(size=(models + 1, rows + 100))
    if design == "time":
        noise = lfilter([(1 - CARRY**2) ** 0.5], [1, -CARRY], noise)
    noise = noise[:, -rows:]
    if design == "groups":
        noise = (noise + generator.normal(size=(models + 1, rows // GROUP)).repeat(GROUP, axis=1)) / 2**0.5
    size = generator.lognormal(-(SKEW**2) / 2, SKEW, rows) if design == "skewed" else 1
    return size * (noise[0] + noise[1:]) * np.pi**0.5 / 2


def rows_of(design, rows):
    units = np.arange(rows) // (GROUP if design == "groups" else 1)
    return Rows(pd.DataFrame({"y": 0.0, "x": units.astype(float)}), units)


def protocol_of(design, **test):
    columns = {"y": {"role": "target"}, "x": {"role": DESIGNS[design]}}
    candidates = [{"name": "m", "model": "median"}]
    values = {"version": 1, "name": "s", "columns": columns, "data": {"path": "rows.csv"}}
    return protocol_from(values | {"candidates": candidates, "test": test})


def tested(protocol, rows, ours, rivals):
    """The model's MAE and its improvement over each rival, with the test's intervals."""
    by, units = resampling_units(protocol, rows, ours)
    plan, levels = protocol.test.bootstrap, confidence_levels(protocol, rivals)
    found = spreads("mae", np.zeros(len(ours)), [ours, *rivals.values()], units, plan)
    mae = np.abs(ours).mean()
    values = [mae, *(np.abs(theirs).mean() - mae for theirs in rivals.values())]
    return [
        estimate(value, None, spread, Resampling(level=level, resamples=0, by=by, units=len(set(units))))
        for value, spread, level in zip(values, found, [plan.level, *levels.values()], strict=True)
    ]


def joint_coverage(design, count):
    """Every rival is as good as the model."""
    names = [f"r{place}" for place in range(count)]
    protocol = protocol_of(design, compare=[{"name": name, "candidate": "m"} for name in names])
    rows, held = rows_of(design, TEST), 0
    for _ in range(TRIALS):
        ours, *theirs = errors(design, count + 1, TEST)
        gains = tested(protocol, rows, ours, dict(zip(names, theirs, strict=True)))[1:]
        held += all(gain.low <= 0 <= gain.high for gain in gains)
    return held / TRIALS


def trial(design):
    """The best of some nearly equal candidates is frozen, and then tested on new rows."""
    sizes = np.append(generator.uniform(1, 1.05, CANDIDATES), generator.uniform(1, 1.5))
    *candidates, baseline = sizes[:, None] * errors(design, CANDIDATES + 1, HELD_OUT)
    winner = int(np.abs(candidates).mean(axis=1).argmin())
    ours, limit, rows = candidates.pop(winner), generator.uniform(0.8, 1.25), rows_of(design, TEST)
    protocol = protocol_of(design, require=[f"mae <= {limit}", "improvement_low > 0"])
    held_out = Predictions(rows_of(design, HELD_OUT), ours, {BASELINE: baseline})
    outlook = PowerAnalysis(protocol, held_out, SplitSize(TEST, rows.units[-1] + 1), candidates).outlook("m")

    ours, theirs = errors(design, 2, TEST)
    rivals = {BASELINE: sizes[-1] * theirs, "just worse": (sizes[winner] + outlook.detectable) * theirs}
    mae, gain, least = tested(protocol, rows, sizes[winner] * ours, rivals)
    passed = [mae.estimate <= limit, gain.low > 0 and not gain.unsteady]
    lines = [(line.chance, one) for line, one in zip(outlook.requirements, passed, strict=True)]
    return outlook.width / (mae.high - mae.low), least.low > 0, lines


def main():
    for design in DESIGNS:
        held = ", ".join(f"{joint_coverage(design, count):.1%} of {count}" for count in (3, 10))
        widths, shown, lines = zip(*(trial(design) for _ in range(TRIALS)), strict=True)
        print(f"{design}: all intervals held for {held} rivals")
        print(
            f"  width said / found {np.median(widths):.2f}; the detectable was shown in {np.mean(shown):.0%}"
        )
        table = pd.DataFrame([line for pair in lines for line in pair], columns=["said", "passed"]).dropna()
        for _, part in table.groupby(pd.cut(table.said, [-1, 0.1, 0.5, 0.9, 1]), observed=True):
            print(
                f"  said {part.said.mean():.0%}, passed {part.passed.mean():.0%} of {len(part)}", flush=True
            )


if __name__ == "__main__":
    main()
