"""Unedited drafts against the naive rules, statsforecast's AutoETS, and mlforecast with LightGBM.

    python -m benchmarks.forecasts DATA_FOLDER [--peers PYTHON] [--only NAME...] [--auto] [--keep FOLDER]

Each study is drafted with `--horizon`, and loses its `auto` candidate unless `--auto` is given. The peers,
which `forecast_peers.py` runs in a Python of their own, learn from the same rows and forecast the same test
rows from the same origins. LightGBM gets the file's other numbers too, and is fitted to levels and changes.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml

from benchmarks.accuracy import command
from deliverycli.protocol.load import load_protocol

PEERS = Path(__file__).with_name("forecast_peers.py")


class Case(NamedTuple):
    frequency: str  # as pandas spells it
    season: int
    steps: int
    target: str = "y"
    file: str | None = None  # in the data folder; the others are written here


CASES = {
    "m4-hourly": Case("h", 24, 48, "value", "m4_hourly.csv.gz"),
    "rossmann": Case("D", 7, 28, "sales", "rossmann.csv.gz"),
    "avocado": Case("W", 52, 13, "AveragePrice", "avocado.csv.gz"),
    "yields": Case("YS", 1, 3, "yield", "yield_df.csv.gz"),
    "beijing": Case("h", 24, 24, "pm", "beijing_pm25.csv.gz"),
    "stores": Case("W-MON", 52, 13, "sales"),
    **dict.fromkeys(("chicago", "stocks", "petrol"), Case("W", 52, 13)),
    **dict.fromkeys(("texas-sales", "texas-listings", "departures", "roads"), Case("MS", 12, 12)),
    "prisons": Case("QS-MAR", 4, 4),
    # No default was tuned on those from here on.
    **dict.fromkeys(("tourism", "m1", "employment", "commodities", "rates"), Case("MS", 12, 12)),
    **dict.fromkeys(("airline", "avocado-volume"), Case("W", 52, 13)),
}


def stores(seed: int = 0, count: int = 60, weeks: int = 208) -> pd.DataFrame:
    """Weekly sales with a level that wanders, a season, promotions and a few closed weeks."""
    random = np.random.default_rng(seed)
    shape, week = (weeks, count), np.arange(weeks)[:, None]
    promoted = random.random(shape) < 0.15
    season = random.uniform(0.1, 0.4, count) * np.sin(2 * np.pi * week / 52 + random.normal(0, 0.5, count))
    level = random.normal(6, 0.6, count) + np.cumsum(random.normal(0, 0.03, shape), axis=0)
    sales = np.exp(level + season + 0.3 * promoted + random.normal(0, 0.08, shape))
    index = [pd.date_range("2020-01-06", periods=weeks, freq="7D"), [f"S{n:02}" for n in range(count)]]
    frame = pd.MultiIndex.from_product(index, names=["week", "store"]).to_frame(index=False)
    frame = frame.assign(promotion=promoted.ravel().astype(int), sales=sales.ravel().round(2))
    return frame.sample(frac=0.98, random_state=seed)


def study(file: Path, case: Case, folder: Path, has_auto: bool) -> pd.DataFrame:
    """Runs the draft, and returns its rows as the peers take them, with our forecasts of the test rows."""
    path, runs = folder / "study.yaml", folder / "runs"
    os.environ["DELIVERYCLI_HOME"] = str(folder / "home")
    answers = ("--horizon", case.steps, "--assume", "careful")
    command("init", file, "--target", case.target, *answers, "--output", path)
    values = yaml.safe_load(path.read_text("utf-8"))
    values["candidates"] = [each for each in values["candidates"] if has_auto or each["model"] != "auto"]
    path.write_text(yaml.safe_dump(values, sort_keys=False), "utf-8")
    for step in ("split", "audit", "select", "freeze", "test"):
        command(step, path, "--runs", runs, "--jobs", 1)

    protocol, files = load_protocol(path), ("data/train", "data/validation", "test/rows")
    *earlier, test = (pd.read_parquet(runs / "study" / f"{name}.parquet") for name in files)
    test["ours"] = pd.read_csv(runs / "study" / "test" / "predictions.csv").prediction.to_numpy()
    rows = pd.concat([*earlier, test], ignore_index=True)
    read = [name for name in protocol.features if not protocol.columns[name].formula]
    inputs = rows[read].select_dtypes("number").add_prefix("x_")
    names = rows[list(protocol.series)].astype(str).sum(axis=1).astype(str)
    found = inputs.assign(unique_id=names, ds=rows[protocol.time], y=rows[protocol.target], ours=rows.ours)
    return found.groupby(["unique_id", "ds"]).mean()


def peers(python: str, rows: pd.DataFrame, case: Case, folder: Path) -> pd.DataFrame:
    """The peers' forecasts. They need every time of every series, so gaps take the value before."""
    times = rows.index.get_level_values("ds")
    start = times[rows.ours.notna()].min()
    origins = -(-len(pd.date_range(start, times.max(), freq=case.frequency)) // case.steps)
    end = pd.date_range(start, periods=origins * case.steps, freq=case.frequency)[-1]
    grid = [rows.index.unique("unique_id"), pd.date_range(times.min(), end, freq=case.frequency, name="ds")]
    full = rows.drop(columns="ours").reindex(pd.MultiIndex.from_product(grid)).groupby("unique_id").ffill()
    full = full.dropna(subset="y").fillna(0).reset_index()
    is_long = (full.ds < start).groupby(full.unique_id).transform("sum") > case.steps
    full[is_long].to_parquet(file := folder / "rows.parquet")
    settings = map(str, (case.frequency, case.season, case.steps, origins))
    subprocess.run([python, "-W", "ignore", PEERS, "forecast", file, *settings], check=True)
    return pd.read_parquet(folder / "peers.parquet")


def scores(rows: pd.DataFrame, theirs: pd.DataFrame | None) -> pd.DataFrame:
    """Each method's errors on the test rows that all forecast. MASE is scaled by the change in one step."""
    changes = rows.y[rows.ours.isna()].groupby("unique_id").diff().abs().groupby("unique_id").mean()
    forecasts = rows[["ours"]] if theirs is None else rows[["ours"]].join(theirs.set_index(rows.index.names))
    forecasts = forecasts.dropna()
    observed = rows.y[forecasts.index]
    misses = forecasts.sub(observed, axis=0).abs()
    return pd.DataFrame(
        {
            "MASE": misses.div(changes[changes > 0], axis=0, level="unique_id").mean(),
            "MAE": misses.mean(),
            "sMAPE": (200 * misses / forecasts.abs().add(observed.abs(), axis=0)).mean(),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--auto", action="store_true")
    parser.add_argument("--keep", type=Path, help="keeps the peers' forecasts, and uses those that it holds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        kept = options.keep or Path(scratch)
        kept.mkdir(exist_ok=True)
        stores().to_csv(kept / "stores.csv", index=False)
        fruit = pd.read_csv(options.data / CASES["avocado"].file).rename(columns={"TotalVolume": "y"})
        fruit[["Date", "region", "type", "y"]].to_csv(kept / "avocado-volume.csv", index=False)
        if options.peers and not (kept / "chicago.csv").exists():
            subprocess.run([options.peers, PEERS, "panels", kept], check=True)
        for name in options.only:
            case, started = CASES[name], time.process_time()
            if not (file := options.data / case.file if case.file else kept / f"{name}.csv").exists():
                continue
            rows = study(file, case, Path(scratch, name), options.auto)
            seconds, theirs = time.process_time() - started, kept / f"{name}.parquet"
            if options.peers and not theirs.exists():
                peers(options.peers, rows, case, Path(scratch, name)).to_parquet(theirs)
            board = json.loads(Path(scratch, name, "runs/study/select/result.json").read_text("utf-8"))
            name += f", by {board['selected']}"
            table = scores(rows, pd.read_parquet(theirs) if theirs.exists() else None)
            print(f"{name}, in {seconds:.0f} CPU seconds", table.T.round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
