"""Unedited drafts on three series, against LightGBM on the same columns with the lags built by hand.

    python -m benchmarks.forecasts DATA_FOLDER [--auto quick] [--speed]

The drafts' `auto` candidate is left out unless `--auto` gives its effort. Both sides are scored on the same
test rows. LightGBM is fitted for the squared and for the absolute error, stops early on the validation rows,
and is then fitted again with them; the validation rows choose between the two.
"""

import argparse
import os
import re
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import yaml

from benchmarks.accuracy import command
from deliverycli.data.history import History
from deliverycli.protocol.columns import Timeline
from deliverycli.protocol.load import load_protocol

CALL = re.compile(r'(lag|rolling_mean)\(.*, "(\w+)"\)')


def stores(seed: int = 0, count: int = 60, weeks: int = 208) -> pd.DataFrame:
    """Weekly sales with a level that is_autocorrelated, a season, promotions and a few closed weeks."""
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


def by_hand(rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """The draft's features, with each lag and window made again by pandas."""
    protocol = load_protocol(folder / "study.yaml")
    step = rows[protocol.time].drop_duplicates().sort_values().diff().min()
    series = rows[list(protocol.series)].astype(str).sum(axis=1)
    wide = rows.pivot_table(protocol.target, protocol.time, series).asfreq(step)
    places = wide.index.get_indexer(rows[protocol.time]), wide.columns.get_indexer(series)
    features = rows[protocol.features].copy()
    for name in protocol.features:
        if call := CALL.fullmatch(protocol.columns[name].formula or ""):
            steps, ahead = (pd.Timedelta(span.upper()) // step for span in (call[2], protocol.horizon))
            made = wide.shift(steps) if call[1] == "lag" else wide.shift(ahead).rolling(steps, 1).mean()
            np.testing.assert_allclose(features[name], made.to_numpy()[places])
            features[name] = made.to_numpy()[places]
        elif not pd.api.types.is_numeric_dtype(features[name]):
            features[name] = features[name].astype("category")
    return features.set_axis(range(features.shape[1]), axis=1)


def lightgbm_errors(features: pd.DataFrame, target: pd.Series, split: pd.Series) -> list[tuple[float, float]]:
    """The validation and test MAE of each objective."""
    train, validation, test = (split == name for name in ("train", "validation", "test"))
    errors = []
    for objective in ("l2", "l1"):
        model = lightgbm.LGBMRegressor(
            objective=objective, n_estimators=2000, learning_rate=0.05, n_jobs=1, verbose=-1
        )
        stop = [lightgbm.early_stopping(50, verbose=False)]
        model.fit(
            features[train],
            target[train],
            eval_X=features[validation],
            eval_y=target[validation],
            callbacks=stop,
        )
        held_out = np.abs(model.predict(features[validation]) - target[validation]).mean()
        model.set_params(n_estimators=model.best_iteration_).fit(features[~test], target[~test])
        errors.append((held_out, np.abs(model.predict(features[test]) - target[test]).mean()))
    return errors


def compare(file: Path, target: str, folder: Path, effort: str | None) -> str:
    protocol, runs = folder / "study.yaml", folder / "runs"
    os.environ["DELIVERYCLI_HOME"] = str(folder / "home")
    command("init", file, "--target", target, "--output", protocol)
    values = yaml.safe_load(protocol.read_text("utf-8"))
    values["candidates"] = [each for each in values["candidates"] if each["model"] != "auto"]
    values["candidates"] += [{"name": "auto", "model": "auto", "effort": effort}] if effort else []
    protocol.write_text(yaml.safe_dump(values, sort_keys=False), "utf-8")
    command("run", protocol, "--final", "--runs", runs, "--jobs", 1)

    files = {"train": "data/train", "validation": "data/validation", "test": "test/rows"}
    parts = {name: pd.read_parquet(runs / "study" / f"{path}.parquet") for name, path in files.items()}
    rows = pd.concat(parts, names=["split", None]).reset_index("split").reset_index(drop=True)
    peer = lightgbm_errors(by_hand(rows, folder), rows[target], rows.split)
    scored = pd.read_csv(runs / "study" / "test" / "predictions.csv")
    ours, baseline = ((scored[name] - scored.observed).abs().mean() for name in ("prediction", "baseline"))
    each = " and ".join(f"{test:.4g}" for _, test in peer)
    return f"{file.stem}: MAE {ours:.4g}, LightGBM {min(peer)[1]:.4g} (of {each}), baseline {baseline:.4g}"


def speed(series: int = 10_000, days: int = 100) -> str:
    index = pd.MultiIndex.from_product([pd.date_range("2024-01-01", periods=days, unit="us"), range(series)])
    frame = index.to_frame(index=False, name=["day", "store"]).astype({"store": float})
    frame, values = frame.sample(frac=1, random_state=0), np.random.default_rng(0).random(len(frame))
    started = time.process_time()
    history = History(frame, Timeline(time="day", series=("store",), horizon="1d"))
    for function in ("lag", "rolling_mean", "rolling_min", "rolling_max", "rolling_std"):
        history.look_back(function, values, "28d")
    return f"a lag and four windows of {len(frame):,} rows: {time.process_time() - started:.1f} CPU seconds"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--auto")
    parser.add_argument("--speed", action="store_true")
    options = parser.parse_args()
    if options.speed:
        print(speed(days=100), speed(days=400), sep="\n")
        return
    with tempfile.TemporaryDirectory() as scratch:
        stores().to_csv(panel := Path(scratch) / "stores.csv", index=False)
        files = {
            options.data / "hour.csv": "cnt",
            options.data / "AirQualityUCI.csv": "CO(GT)",
            panel: "sales",
        }
        lines = [
            compare(file, target, Path(scratch) / file.stem, options.auto) for file, target in files.items()
        ]
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
