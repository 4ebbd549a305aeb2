"""Deviance, totals and time of the Poisson, gamma and Tweedie losses, beside LightGBM and glum.

Usage: python -m benchmarks.totals DATA_FOLDER [--seed 1] [--kinds boosting ridge network auto]

Each of the car claims is tested once, in five splits, and a simulation on new rows. Deviances are shares of
the training mean's. Totals are shares of the true one, or for the cars of the observed one. "stopped" is
LightGBM with a rate of 0.05 and as many trees as help a tenth of the training rows.
"""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import mean_tweedie_deviance

from deliverycli.data.rows import Rows
from deliverycli.models.fit import fit_predictor
from deliverycli.protocol.load import protocol_from

SPLITS = 5
POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
ROLES = {"y": {"role": "target"}, "exposure": {"role": "exposure"}}


class Case(NamedTuple):
    name: str
    loss: str
    train: pd.DataFrame
    test: pd.DataFrame
    total: float


def cars(folder: Path, seed: int) -> Iterator[Case]:
    table = pd.read_csv(folder / "datacar.csv.gz")
    inputs = table[["veh_value", "veh_age", "agecat", "exposure"]].astype(float)
    inputs = inputs.join(table[["veh_body", "gender", "area"]].astype("category"))
    parts = np.random.default_rng(seed).permutation(len(table)) % SPLITS
    for target, loss in {"numclaims": "poisson", "claimcst0": "tweedie"}.items():
        frame = inputs.assign(y=table[target].astype(float))
        for part in range(SPLITS):
            train, test = (frame[rows].reset_index(drop=True) for rows in (parts != part, parts == part))
            yield Case(target, loss, train, test, test["y"].sum())


def simulated(loss: str, rows: int, seed: int) -> Case:
    """A slope, a bend, a step, an interaction and 20 levels on the log, among five useless columns."""
    generator, size = np.random.default_rng([seed, rows]), rows + 50_000
    x, level = generator.random((10, size)), generator.integers(20, size=size)
    score = (
        x[0] + 3 * (x[1] - 0.5) ** 2 + 0.5 * (x[2] > 0.7) + x[3] * x[4] + generator.normal(0, 0.3, 20)[level]
    )
    exposure = np.ones(size) if loss == "gamma" else generator.uniform(0.1, 1, size)
    means = 0.1 * exposure * np.exp(score)
    if loss == "gamma":
        y = generator.gamma(1.5, means / 1.5)
    elif loss == "poisson":
        y = generator.poisson(means).astype(float)
    else:
        y = generator.gamma(generator.poisson(0.4 * np.sqrt(means)), np.sqrt(means) / 0.4)
    frame = (
        pd.DataFrame(x.T)
        .add_prefix("x")
        .assign(level=pd.Categorical(level.astype(str)), exposure=exposure, y=y)
    )
    return Case(
        f"{loss} {rows:,}", loss, frame[:rows], frame[rows:].reset_index(drop=True), means[rows:].sum()
    )


def ours(kind: str, case: Case) -> np.ndarray:
    levels = {name: {"type": "category"} for name in case.train.select_dtypes("category")}
    protocol = protocol_from(
        {
            "version": 1,
            "name": "totals",
            "columns": {name: {} for name in case.train} | levels | ROLES,
            "data": {"path": "unread.csv"},
            "objective": "mean",
            "selection": {"metric": f"{case.loss}_deviance"},
            "candidates": [{"model": kind} | ({} if kind in ("mean", "auto") else {"loss": case.loss})],
        }
    )
    rows = Rows(case.train, np.arange(len(case.train)))
    return fit_predictor(protocol, protocol.candidates[0], rows, jobs=1).predict(case.test, jobs=1)


def peer(name: str, case: Case) -> np.ndarray:
    inputs, weights = case.train.drop(columns=list(ROLES)), case.train["exposure"]
    rates, new = case.train["y"] / weights, case.test[inputs.columns]
    if name == "glum":
        import glum

        family = glum.TweedieDistribution(POWERS[case.loss])
        model = glum.GeneralizedLinearRegressor(family=family, link="log", alpha=0, drop_first=True)
        return model.fit(inputs, rates, weights).predict(new) * case.test["exposure"]
    options, trees = {"objective": case.loss, "num_threads": 1, "verbose": -1}, 100
    if name == "stopped":
        options["learning_rate"], is_watched = 0.05, np.arange(len(rates)) % 10 == 0
        fitted = lightgbm.Dataset(inputs[~is_watched], rates[~is_watched], weight=weights[~is_watched])
        watched = fitted.create_valid(inputs[is_watched], rates[is_watched], weights[is_watched])
        stop = lightgbm.early_stopping(50, verbose=False)
        trees = lightgbm.train(options, fitted, 2000, [watched], callbacks=[stop]).best_iteration
    model = lightgbm.train(options, lightgbm.Dataset(inputs, rates, weight=weights), trees)
    return model.predict(new, num_threads=1) * case.test["exposure"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1, help="0 was used in tuning")
    peers = ["lightgbm", "stopped", *(["glum"] if find_spec("glum") else [])]
    parser.add_argument("--kinds", nargs="+", default=[*peers, "ridge", "boosting"])
    given = parser.parse_args()
    contestants = {name: partial(peer if name in peers else ours, name) for name in ("mean", *given.kinds)}
    simulations = (simulated(loss, rows, given.seed) for loss in POWERS for rows in (5_000, 100_000))
    for contestant in contestants.values():
        contestant(simulated("gamma", 500, 0))  # so that no loading is timed
    found = []
    for case in (*cars(given.folder, given.seed), *simulations):
        for name, contestant in contestants.items():
            started = time.process_time()
            predicted = contestant(case)
            seconds = time.process_time() - started
            deviance = mean_tweedie_deviance(case.test["y"], predicted, power=POWERS[case.loss])
            found.append((case.name, name, deviance, predicted.sum(), case.total, seconds))
    columns = ["table", "model", "deviance", "predicted", "total", "seconds"]
    means = pd.DataFrame(found, columns=columns).pivot_table(index="table", columns="model", sort=False)
    for title, table in {
        "Deviance": means["deviance"].div(means["deviance"]["mean"], axis=0),
        "Total": means["predicted"] / means["total"],
        "CPU seconds": means["seconds"],
    }.items():
        print(f"{title}\n{table.round(4).to_string()}\n")


if __name__ == "__main__":
    main()
