"""Pinball loss and `met` of each kind under an objective, beside LightGBM's quantile objective.

Usage: python -m benchmarks.quantiles DATA_FOLDER [--half "held out"] [--quantile 0.9] [--kinds boosting ...]
                                      [--also 0.1 0.5] [--tables wine ...]

Every row is tested once, in five splits. Losses are shares of that of LightGBM with its defaults. The kind
"stopped" is LightGBM with a rate of 0.05 and as many trees as help a tenth of the training rows. With
`--also`, our models predict those quantiles too, and the first is scored.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import mean_pinball_loss

from benchmarks.tables import FRESH, HELD_OUT, TABLES, TUNING, Split
from deliverycli.data.rows import Rows
from deliverycli.models.encoding import EncodedFrame
from deliverycli.models.fit import fit_predictor
from deliverycli.protocol.load import protocol_from

SPLITS = 5


def typed(split: Split) -> tuple[pd.DataFrame, pd.DataFrame]:
    both = pd.concat([split.train, split.test], ignore_index=True)
    both = both.astype({name: float if both[name].dtype.kind in "fib" else "category" for name in both})
    return both[: len(split.train)], both[len(split.train) :].reset_index(drop=True)


def ours(kind: str, also: list[float], split: Split, quantile: float) -> np.ndarray:
    train, test = typed(split)
    columns = {name: {} if train[name].dtype == float else {"type": "category"} for name in train}
    protocol = protocol_from(
        {
            "version": 1,
            "name": "quantiles",
            "columns": columns | {split.target: {"role": "target"}},
            "data": {"path": "unread.csv"},
            "objective": {"quantile": sorted([quantile, *also]) if also else quantile},
            "candidates": [{"model": kind}],
        }
    )
    rows = Rows(train, np.arange(len(train)))
    outputs = fit_predictor(protocol, protocol.candidates[0], rows, jobs=1).outputs(EncodedFrame(test), 1)
    return outputs[:, 1 + protocol.quantiles.index(quantile)] if also else outputs


def peer(stops: bool, split: Split, quantile: float) -> np.ndarray:
    train, test = typed(split)
    inputs, target = train.drop(columns=split.target), train[split.target]
    options = {"objective": "quantile", "alpha": quantile, "num_threads": 1, "verbose": -1}
    trees = 100
    if stops:
        options["learning_rate"], tenth = 0.05, len(train) // 10
        fitted = lightgbm.Dataset(inputs[tenth:], target[tenth:])
        watched = fitted.create_valid(inputs[:tenth], target[:tenth])
        stop = lightgbm.early_stopping(50, verbose=False)
        trees = lightgbm.train(options, fitted, 2000, [watched], callbacks=[stop]).best_iteration
    model = lightgbm.train(options, lightgbm.Dataset(inputs, target), trees)
    return np.asarray(model.predict(test[inputs.columns], num_threads=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=[TUNING, HELD_OUT, FRESH], default=HELD_OUT)
    parser.add_argument("--quantile", type=float, default=0.9)
    parser.add_argument("--kinds", nargs="+", default=["stopped", "boosting", "forest", "ridge"])
    parser.add_argument("--also", type=float, nargs="+", default=[])
    parser.add_argument("--tables", nargs="+", default=[table.name for table in TABLES])
    given = parser.parse_args()
    peers = {"lightgbm": partial(peer, False), "stopped": partial(peer, True)}
    contestants = {
        name: peers.get(name, partial(ours, name, given.also)) for name in ("lightgbm", *given.kinds)
    }
    tables = [table for table in TABLES if table.half == given.half and table.name in given.tables]
    found, rows = [], {}
    for split in (split for table in tables for split in table.splits(given.folder, SPLITS)):
        observed, rows[split.table] = split.test[split.target], len(split.train) + len(split.test)
        for name, contestant in contestants.items():
            started = time.process_time()
            predicted = contestant(split, given.quantile)
            loss = mean_pinball_loss(observed, predicted, alpha=given.quantile)
            met, seconds = (observed <= predicted).mean(), time.process_time() - started
            found.append({"table": split.table, "model": name, "loss": loss, "met": met, "seconds": seconds})
    scores = pd.DataFrame(found).pivot_table(index="table", columns="model", sort=False)
    shares = scores["loss"].div(scores["loss"]["lightgbm"], axis=0)
    shares.loc["geometric mean"] = np.exp(np.log(shares).mean())
    scores.loc["mean"] = scores.mean()
    chance = np.sqrt(given.quantile * (1 - given.quantile) / pd.Series(rows))
    for title, table in {
        "Pinball loss": shares,
        "Met": scores["met"].assign(standard_error=chance),
        "CPU seconds": scores["seconds"],
    }.items():
        print(f"{title}\n{table.round(3).to_string()}\n")


if __name__ == "__main__":
    main()
