"""How often confidence intervals hold, and how often the range check is right, for docs/methods.md.

Usage: python benchmarks/calibration.py [FOLDER OF REAL FILES]
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from deliverycli.evaluation.confidence.bootstrap import estimate, spreads, time_blocks
from deliverycli.evaluation.confidence.widening import latest_score, widened
from deliverycli.evaluation.loss import PLAIN
from deliverycli.evaluation.metrics import gain, score
from deliverycli.evaluation.range import learn_range, out_of_range
from deliverycli.evaluation.records import Resampling
from deliverycli.protocol.schema import Bootstrap

TRIALS = 1000
HOLES = {
    "a flag with a span": lambda rows: (rows.flag == 1) & (rows.x > 0.55),
    "two levels": lambda rows: (rows.kind == "a") & (rows.flag == 0),
    "a corner": lambda rows: (rows.x > 0.63) & (rows.y > 0.58),
    "a box inside": lambda rows: rows.x.between(0.31, 0.68) & rows.y.between(0.35, 0.73),
    "a diagonal cut": lambda rows: rows.x + rows.y > 1.35,
    "a disc": lambda rows: np.hypot(rows.x - 0.5, rows.y - 0.5) < 0.25,
}
NOISES = {  # each multiplies the prediction
    "normal": lambda rows: generator.normal(1, 0.3, rows),
    "80% zeros": lambda rows: (generator.random(rows) < 0.2) * generator.lognormal(1, 1, rows),
    "95% zeros": lambda rows: (generator.random(rows) < 0.05) * generator.gamma(1.5, 13, rows),
    "lognormal 1": lambda rows: generator.lognormal(0, 1, rows),
    "lognormal 1.5": lambda rows: generator.lognormal(0, 1.5, rows),
    "Pareto 2.5": lambda rows: 1.5 * generator.pareto(2.5, rows),
    "Student 3": lambda rows: 1 + 0.5 * generator.standard_t(3, rows),
}
REAL = {  # the columns that are no inputs, and a hole to plant
    "kc_house_data.csv": (["id", "date", "price"], "yr_built < 1950 and lat < 47.5"),
    "AmesHousing.csv": (["Order", "PID", "SalePrice"], "`Mo Sold` > 6 and `Year Built` < 1960"),
    "hour.csv": (["instant", "dteday", "casual", "registered", "cnt"], "hr > 17 and hum > 0.7"),
    "taxis.csv": (["pickup", "dropoff"], "payment == 'cash' and distance > 2"),
}

generator, hole_generator = np.random.default_rng(0), np.random.default_rng(1)


def estimates(metric, observed, predictions, units, by="row"):
    """The first predictions' score, and their improvement over the others."""
    how = Resampling(level=0.95, resamples=500, by=by, units=len(np.unique(units)))
    found = spreads(metric, observed, predictions, units, Bootstrap(resamples=how.resamples))
    values = figures(metric, observed, predictions)
    return [estimate(value, None, spread, how) for value, spread in zip(values, found, strict=True)]


def figures(metric, observed, predictions):
    own, *rivals = (score(metric, observed, predicted) for predicted in predictions)
    return [own, *(gain(metric, own, rival) for rival in rivals)]


def covers(make, size, by):
    """As the test does it, with the outlook from as many held-out rows again."""

    def interval(errors, units):
        units = np.arange(len(errors)) if by == "row" else units
        return estimates("mae", np.zeros(len(errors)), [errors], units, by)[0]

    errors, units = make(size)
    found = interval(errors, units)
    if by != "row":
        held_out = interval(*make(size))
        latest = latest_score("mae", 0 * errors, errors, units, PLAIN) if by == "time block" else None
        how = Resampling(level=0.95, resamples=0, by=by, units=len(set(units)))
        found = widened("mae", found, how, held_out.high - held_out.low, latest)
    return found.low <= np.sqrt(2 / np.pi) <= found.high


def independent(rows):
    return np.abs(generator.normal(size=rows)), np.arange(rows)


def grouped(groups):
    units = np.repeat(np.arange(groups), 20)
    return np.abs(0.8 * generator.normal(size=groups)[units] + 0.6 * generator.normal(size=len(units))), units


def drifting(memory):
    noise = generator.normal(size=4000)
    kernel = memory ** np.arange(1001)
    errors = np.abs(np.convolve(noise, kernel / np.linalg.norm(kernel), "valid"))
    return errors, time_blocks(pd.Series(np.arange(len(errors))), errors)


def confidence_intervals():
    print("Coverage of the 95% interval of MAE: ours, then by row")
    for make, by, sizes in [
        (independent, "row", [10, 30, 80, 1000]),
        (grouped, "group", [3, 10, 30]),
        (drifting, "time block", [0, 0.9, 0.99]),
    ]:
        for size in sizes:
            ours = np.mean([covers(make, size, by) for _ in range(TRIALS)])
            by_row = np.mean([covers(make, size, "row") for _ in range(200)])
            print(f"  {make.__name__} {size}: {ours:.1%}, {by_row:.0%}", flush=True)


def heavy_tails():
    print("300 rows, score then improvement: held / called unsteady / missed and not called so")

    def draw(noise, rows):
        predicted = generator.lognormal(0, 0.5, rows)
        return predicted * noise(rows), [predicted, np.full(rows, 0.7)]

    for (name, noise), metric in product(NOISES.items(), ("mae", "rmse", "r2")):
        truths = figures(metric, *draw(noise, 10**7))
        trials = [estimates(metric, *draw(noise, 300), np.arange(300)) for _ in range(TRIALS)]
        trials = [two for two in trials if two[0].low is not None]  # R² has none if a resample is all zeros
        held = np.array([[e.low <= t <= e.high for e, t in zip(two, truths, strict=True)] for two in trials])
        unsteady = np.array([[any(one.unsteady for one in two)] * 2 for two in trials])
        shares = np.mean([held, unsteady, ~held & ~unsteady], axis=1).T
        print(f"  {name}, {metric}:", *("{:.1%} / {:.0%} / {:.1%}  ".format(*one) for one in shares))


def simulated_rows(count):
    x, y, z = hole_generator.random((3, count))
    kind = pd.Categorical(hole_generator.choice(list("abcd"), count))
    flag = (hole_generator.random(count) < 0.4) * 1.0
    return pd.DataFrame({"x": x, "y": y, "z": z, "flag": flag, "kind": kind})


def flagged_shares(training, fresh, is_in_hole):
    """Of rows in the hole, the share flagged; of the others, the share flagged for a combination."""
    fitted = learn_range(training[~is_in_hole(training)], list(training), {})
    reasons, inside = pd.Series(out_of_range(fitted, fresh)), is_in_hole(fresh).to_numpy()
    return (reasons[inside] != "").mean(), reasons[~inside].str.startswith("no training row").mean()


def planted_holes():
    print("Planted holes: flagged inside / flagged for a combination outside")
    for name, hole in HOLES.items():
        shares = [
            np.mean([flagged_shares(simulated_rows(rows), simulated_rows(5000), hole) for _ in range(20)], 0)
            for rows in (200, 400, 1000, 10_000)
        ]
        print(f"  {name}:", "   ".join(f"{hit:.0%} / {false:.1%}" for hit, false in shares))


def real_holes(folder):
    for name, (unused, hole) in REAL.items():
        rows = pd.read_csv(folder / name).drop(columns=unused)
        rows = rows.astype({column: "category" for column in rows if rows[column].dtype.kind not in "fi"})
        shuffles = [rows.sample(frac=1, random_state=seed) for seed in range(5)]
        cut = len(rows) * 6 // 10
        shares = [
            flagged_shares(one[:cut], one[cut:], lambda part, hole=hole: part.eval(hole)) for one in shuffles
        ]
        print("  {}: {:.0%} / {:.1%}".format(name, *np.mean(shares, axis=0)))


if __name__ == "__main__":
    confidence_intervals()
    heavy_tails()
    planted_holes()
    if len(sys.argv) > 1:
        real_holes(Path(sys.argv[1]))
