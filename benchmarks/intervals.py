"""The 90% prediction intervals of whole studies: beside MAPIE's, in levels, in time, and on new groups.

    pip install mapie
    python -m benchmarks.intervals DATA_FOLDER PART [--half tuning] [--auto] [--keep FOLDER]

A study in time is the draft without `auto`. Any other chooses between ridge and boosting, and refits.
The interval score is the mean width,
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

import deliverycli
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
PANELS = {  # the half, the target, the time, the series, the horizon and the season
    "rossmann.csv.gz": (TUNING, "sales", "date", ["store"], ["1d", "28d"], "7d"),
    "m4_hourly.csv.gz": (HELD_OUT, "value", "at", ["series"], ["1h", "48h"], "24h"),
    "avocado.csv.gz": (HELD_OUT, "AveragePrice", "Date", ["region", "type"], ["1w", "13w"], "1w"),
}
QUESTIONS = ("derived_from_target", "hidden_groups", "hidden_time_order", "near_copies", "close_neighbours")
NOISY_ROWS = 4000  # of which a quarter are held out, and so about 50 of the noisy level


def tested(folder: Path, prepare: Callable[[], dict]) -> dict:
    """The test's result. `prepare` writes the files, and gives the protocol. A kept study is frozen anew."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder), tempfile.TemporaryDirectory() as home:
        os.environ["DELIVERYCLI_HOME"] = home
        if not PROTOCOL.exists():
            protocol = {"candidates": CANDIDATES} | prepare() | {"version": 1, "name": "study", "test": {}}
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
        "audit": {"accept": dict.fromkeys(QUESTIONS, "The inputs and the split are the benchmark's own.")},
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
            command("init", "rows.csv", "--target", target, "--assume", "careful", "--output", "draft.yaml")
            draft = yaml.safe_load(Path("draft.yaml").read_text("utf-8"))
            quick = [candidate for candidate in draft["candidates"] if candidate["model"] != "auto"]
            return draft | {"task": {}, "candidates": quick}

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


def in_levels(data: Path, half: str, keep: Path) -> None:
    def line(times: float) -> list[str]:
        found = []
        for seed in range(100, 100 + GROUP_SEEDS):
            random, count = np.random.default_rng(seed), NOISY_ROWS + 40_000
            rows = pd.DataFrame(random.random((count, 5))).add_prefix("x")
            rows["site"] = random.choice(list("abcdef"), count, p=[0.05, *[0.19] * 5])
            noise = random.normal(size=count) * np.where(rows["site"] == "a", times, 1)
            rows["y"] = 10 * rows["x0"] * rows["x1"] + 5 * rows["x2"] + noise
            split = Split("noisy", seed, rows[:NOISY_ROWS], rows[NOISY_ROWS:], "y")
            observed, (low, high) = split.test["y"], our_ends(split, keep / f"noisy-{times}-{seed}")
            covered = (low <= observed) & (observed <= high)
            found.append(
                [
                    covered.mean(),
                    covered[split.test["site"] == "a"].mean(),
                    interval_score(observed, low, high),
                ]
            )
        whole, noisy, score = np.transpose(found)
        return [
            f"{times}",
            *(f"{one:.1%}" for one in (whole.mean(), noisy.mean(), noisy.min())),
            f"{score.mean():.3f}",
        ]

    names = ["Times the noise", "Covered", "In the level", "At worst", "Interval score"]
    print_table("A noisy level of 5% of the rows", names, map(line, (2, 3, 6)))


def by_step(data: Path, half: str, keep: Path) -> None:
    def line(
        name: str, target: str, time: str, series: list[str], horizon: list[str], season: str
    ) -> list[str]:
        def prepare() -> dict:
            formulas = {
                "step": "ahead()",
                "usual": f'last_season({target}, "{season}")',
                "latest": f"(last({target}) - usual) / size",
                "lately": f'(rolling_mean({target}, "{horizon[1]}") - usual) / size',
                "size": f'rolling_mean(abs({target} - last({target})), "{horizon[1]}")',
            }
            columns = {one: {"role": "ignore", "type": "category"} for one in series}
            columns |= {time: {"role": "time"}, target: {"role": "target"}}
            return {
                "columns": columns | {one: {"formula": text} for one, text in formulas.items()},
                "data": {"path": str(data / name), "series": series, "horizon": horizon},
                "candidates": [{"model": "boosting", "offset": "usual", "scale": "size", "trees": 100}],
            }

        tested(folder := keep / name, prepare)
        rows = pd.read_parquet(folder / "runs/study/test/rows.parquet")
        ends = deliverycli.load(folder / "runs/study").outputs(rows, 1)
        covered = (ends["low"] <= rows[target]) & (rows[target] <= ends["high"])
        by_steps, by_size = (
            covered.groupby(rows["(ahead)"]).mean(),
            covered.groupby(pd.qcut(rows["size"], 5)).mean(),
        )
        shares = covered.mean(), *by_steps.iloc[[0, -1]], *by_size.iloc[[0, -1]]
        return [name, *(f"{share:.1%}" for share in shares)]

    lines = (line(name, *rest) for name, (its_half, *rest) in PANELS.items() if its_half == half)
    print_table("Steps ahead", ["File", "Covered", "First step", "Last", "Smallest fifth", "Largest"], lines)


def main() -> None:
    parts = {"tables": tables, "time": over_time, "groups": in_groups, "levels": in_levels, "steps": by_step}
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
