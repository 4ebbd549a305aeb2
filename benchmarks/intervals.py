"""The 90% prediction intervals of whole studies: beside MAPIE's, ahead in time, and on new groups.

    pip install mapie
    python -m benchmarks.intervals DATA_FOLDER {tables,time,groups} [--half tuning] [--auto] [--keep FOLDER]

Each study chooses between ridge and boosting, and refits the winner. The interval score is the mean width,
plus 20 times the mean distance by which observations fall outside. MAPIE's conformalised quantile regression
fits default LightGBM on three quarters of the same development rows, and calibrates on the rest.
"""

import argparse
import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.measure import print_table
from benchmarks.tables import HELD_OUT, TABLES, TUNING, Split
from benchmarks.traps import PROTOCOL, command

LEVEL = 0.9
CANDIDATES = [{"model": "ridge", "penalty": [1, 0.01, 0.0001]}, {"model": "boosting"}]
FOLDED_ROWS = 400  # below this many development rows, as in a draft, selection is by folds
ORIGINS = (0.4, 0.5, 0.625, 0.8, 1)  # shares of a dated file; the last fifth of each is its test
SPLITS, GROUP_SEEDS = 5, 8  # a few misses decide the score of one split
DATED = {  # the half, the target, and how the rows are put in order
    "hour.csv": (TUNING, "cnt", lambda rows: rows["dteday"]),
    "kc_house_data.csv": (TUNING, "price", lambda rows: rows["date"]),
    "flights.xlsx": (TUNING, "Price", lambda rows: pd.to_datetime(rows["Date_of_Journey"], dayfirst=True)),
    "AirQualityUCI.xlsx": (HELD_OUT, "CO(GT)", lambda rows: rows["Date"]),
    "taxis.csv": (HELD_OUT, "fare", lambda rows: rows["pickup"]),
}
GROUPED = {  # the half, the target, the group, and the columns that are no inputs
    "guns.csv": (TUNING, "violent", "state", ["Unnamed: 0"]),
    "bigmart.csv": (TUNING, "Item_Outlet_Sales", "Item_Identifier", []),
    "parkinsons_updrs.data": (HELD_OUT, "total_UPDRS", "subject#", ["motor_UPDRS"]),
}


def tested(folder: Path, prepare: Callable[[], dict]) -> dict:
    """The test's result. `prepare` writes the files, and gives the protocol. A kept study is frozen anew."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder), tempfile.TemporaryDirectory() as home:
        os.environ["DELIVERYCLI_HOME"] = home
        if not PROTOCOL.exists():
            protocol = prepare() | {"version": 1, "name": "study", "candidates": CANDIDATES, "test": {}}
            PROTOCOL.write_text(yaml.safe_dump(protocol, sort_keys=False), "utf-8")
        for step in ("freeze", "test"):
            shutil.rmtree(Path("runs", "study", step), ignore_errors=True)
        for step in ("split", "audit", "select", "freeze"):
            command(step, PROTOCOL, "--jobs", 1)
        return command("test", PROTOCOL, "--jobs", 1)["test"]


def declared(rows: pd.DataFrame, roles: dict[str, str], folded: bool, **data: object) -> dict:
    rows.to_csv("rows.csv", index=False)
    types = dict.fromkeys(rows.select_dtypes(exclude="number"), "category")
    return {
        "columns": {name: {"role": roles.get(name, "feature"), "type": types.get(name)} for name in rows},
        "data": {"path": "rows.csv", **data},
        "audit": {"accept": {"derived_from_target": "The inputs are the benchmark's own choice."}},
        "selection": {"refit": True, "folds": 5 if folded else None},
    }


def interval_score(observed: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    outside = np.maximum(low - observed, 0) + np.maximum(observed - high, 0)
    return float(np.mean(high - low + 2 / (1 - LEVEL) * outside))


def our_ends(split: Split, folder: Path) -> np.ndarray:
    def prepare() -> dict:
        split.test.to_csv("test.csv", index=False)
        data = {"test_path": "test.csv", "sizes": {"train": 0.75, "validation": 0.25}}
        return declared(split.train, {split.target: "target"}, len(split.train) < FOLDED_ROWS, **data)

    tested(folder, prepare)
    with contextlib.chdir(folder):
        command("predict", PROTOCOL, "test.csv", "--output", "ends.csv", "--jobs", 1)
        return pd.read_csv("ends.csv")[["low", "high"]].to_numpy().T


def mapie_ends(split: Split) -> np.ndarray:
    from lightgbm import LGBMRegressor
    from mapie.regression import ConformalizedQuantileRegressor

    rows = pd.concat([split.train, split.test], ignore_index=True)
    observed, inputs = rows.pop(split.target), rows.set_axis(range(rows.shape[1]), axis=1).add_prefix("x")
    inputs = inputs.astype(dict.fromkeys(inputs.select_dtypes(exclude="number"), "category"))
    fitted, known = len(split.train) * 3 // 4, len(split.train)
    models = [
        LGBMRegressor(objective="quantile", alpha=share, n_jobs=1, verbose=-1).fit(
            inputs[:fitted], observed[:fitted]
        )
        for share in ((1 - LEVEL) / 2, (1 + LEVEL) / 2, 0.5)
    ]
    peer = ConformalizedQuantileRegressor(models, confidence_level=LEVEL, prefit=True)
    peer.conformalize(inputs[fitted:known], observed[fitted:known])
    # With one correction for both ends, since small tables have too few rows for two.
    return peer.predict_interval(inputs[known:], symmetric_correction=True)[1][:, :, 0].T


def tables(data: Path, half: str, keep: Path) -> None:
    def lines() -> Iterator[list[str]]:
        found = []
        for table in (table for table in TABLES if table.half == half):
            splits = table.splits(data, SPLITS)
            observed = np.concatenate([split.test[split.target] for split in splits])
            ours = np.hstack([our_ends(split, keep / f"{table.name}-{split.number}") for split in splits])
            both = ours, np.hstack([mapie_ends(split) for split in splits])
            covered = [np.mean((low <= observed) & (observed <= high)) for low, high in both]
            found.append([np.divide(*(interval_score(observed, *ends) for ends in both)), *covered])
            yield [table.name, *(f"{share:.1%}" for share in found[-1])]
        yield ["Mean", *(f"{share:.1%}" for share in np.mean(found, axis=0))]

    print_table("Tables", ["Table", "Interval score, of MAPIE's", "Covered", "MAPIE covered"], lines())


def coverage_line(name: str, results: list[dict]) -> list[str]:
    covered = [result["coverage"] for result in results]
    return [name, f"{np.mean(covered):.1%}", f"{min(covered):.1%}", " ".join(f"{one:.0%}" for one in covered)]


def over_time(data: Path, half: str, keep: Path) -> None:
    def line(name: str, target: str, order: Callable[[pd.DataFrame], pd.Series]) -> list[str]:
        if name.endswith("xlsx"):
            rows = max(pd.read_excel(data / name, None, engine="calamine").values(), key=len)
        else:
            rows = pd.read_csv(data / name)
        rows = rows.iloc[np.argsort(order(rows), kind="stable")]

        def drafted(share: float) -> dict:
            rows[: round(share * len(rows))].to_csv("rows.csv", index=False)
            command("init", "rows.csv", "--target", target, "--output", "draft.yaml")
            return yaml.safe_load(Path("draft.yaml").read_text("utf-8")) | {"task": {}}

        return coverage_line(
            name, [tested(keep / f"{name}-{share}", partial(drafted, share)) for share in ORIGINS]
        )

    lines = (line(name, *rest) for name, (its_half, *rest) in DATED.items() if its_half == half)
    print_table("Rolling origins", ["File", "Covered", "Worst", "Each"], lines)


def in_groups(data: Path, half: str, keep: Path) -> None:
    def line(name: str, target: str, group: str, unused: list[str]) -> list[str]:
        rows, roles = pd.read_csv(data / name).drop(columns=unused), {target: "target", group: "group"}
        study = partial(declared, rows, roles, rows[group].nunique() < FOLDED_ROWS)
        return coverage_line(
            name, [tested(keep / f"{name}-{seed}", partial(study, seed=seed)) for seed in range(GROUP_SEEDS)]
        )

    lines = (line(name, *rest) for name, (its_half, *rest) in GROUPED.items() if its_half == half)
    print_table("New groups", ["File", "Covered", "Worst", "Each"], lines)


def main() -> None:
    parts = {"tables": tables, "time": over_time, "groups": in_groups}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds the real files")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--half", choices=(TUNING, HELD_OUT), default=HELD_OUT)
    parser.add_argument("--keep", type=Path, help="where the studies stay, so that a second run fits less")
    parser.add_argument("--auto", action="store_true", help="let `model: auto`, at quick effort, compete too")
    options = parser.parse_args()
    if options.auto:
        CANDIDATES.append({"model": "auto", "effort": "quick"})
    with tempfile.TemporaryDirectory() as scratch:
        parts[options.part](options.folder.resolve(), options.half, (options.keep or Path(scratch)).resolve())


if __name__ == "__main__":
    main()
