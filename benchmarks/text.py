"""Held-out error on tables with text, beside skrub's `tabular_pipeline`, which must be installed.

python -m benchmarks.text DATA_FOLDER [--tables NAME ...] [--without-skrub]

All get the same columns and the same splits, though a draft keeps its time column out of the inputs.
The text's settings were tuned on cardekho, except that the bound on wild targets followed a run on quikr.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy import SEALED_ROWS, command, drafted, write
from benchmarks.measure import print_table
from benchmarks.tables import HELD_OUT, TUNING, Split, Table
from deliverycli.data.rows import Rows
from deliverycli.models.fit import fit_predictor
from deliverycli.protocol.load import protocol_from

TEXTS = ("name", "Route", "Dep_Time", "Arrival_Time", "Duration")  # those that skrub takes for text
SPLITS = 5


def _with_numbers(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    digits = {name: frame[name].str.replace(",", "").str.extract(r"^([\d.]+)\b")[0] for name in names}
    return frame.assign(**{name: text.astype(float) for name, text in digits.items()})


def cardekho(folder: Path) -> pd.DataFrame:
    return _with_numbers(pd.read_csv(folder / "cardekho.csv"), ["mileage", "engine", "max_power"])


def quikr(folder: Path) -> pd.DataFrame:
    frame = pd.read_csv(folder / "quikr.csv").rename(columns=str.strip).apply(lambda text: text.str.strip())
    return _with_numbers(frame, ["year", "Price", "kms_driven"]).dropna(subset="Price")


def flights(folder: Path) -> pd.DataFrame:
    frame = pd.read_excel(folder / "flights.xlsx", sheet_name="Sheet1", engine="calamine")
    return frame.assign(Date_of_Journey=pd.to_datetime(frame["Date_of_Journey"], dayfirst=True))


class InTime(Table):
    """Each split tests the days that follow its training rows, as the draft for these rows expects."""

    def splits(self, folder: Path, fewest: int = 1) -> list[Split]:
        rows = self.read(folder).drop_duplicates()
        tenths = pd.qcut(rows["Date_of_Journey"].rank(method="dense"), 10, labels=False, duplicates="drop")
        tested = range(tenths.max() + 1)[-fewest:]
        return [Split(self.name, at, rows[tenths < at], rows[tenths == at], self.target) for at in tested]


TABLES = (
    Table("cardekho", TUNING, "selling_price", cardekho),
    Table("quikr", HELD_OUT, "Price", quikr),
    Table("flights", HELD_OUT, "Price", flights),
    InTime("later flights", HELD_OUT, "Price", flights),
)


def ours(split: Split, text_type: str, **settings: str) -> np.ndarray:
    words = list(split.train.select_dtypes(exclude=["number", "datetime"]))
    columns = {name: {} for name in split.train} | {split.target: {"role": "target"}}
    columns |= {name: {"type": text_type if name in TEXTS else "category"} for name in words}
    candidates = [{"model": "boosting", **settings}]
    sections = {"columns": columns, "data": {"path": "rows.csv"}, "candidates": candidates}
    protocol = protocol_from({"version": 1, "name": split.table, **sections})
    types = dict.fromkeys(words, "category") | dict.fromkeys(split.train.select_dtypes("number"), float)
    train, test = (rows.astype(types).reset_index(drop=True) for rows in (split.train, split.test))
    fitted = fit_predictor(protocol, protocol.candidates[0], Rows(train, np.arange(len(train))), jobs=1)
    return fitted.predict(test, jobs=1)


def draft(split: Split) -> np.ndarray:
    """What `init` drafts, less `auto`, and with the least test that it can have."""
    with drafted(split.train, split.target) as protocol:
        protocol["data"]["sizes"] = {"validation": 0.25, "test": SEALED_ROWS}
        protocol["candidates"] = [one for one in protocol["candidates"] if one["model"] != "auto"]
        protocol["audit"] = {"accept": {"hidden_time_order": "Every contestant gets these random splits."}}
        write(protocol)
        split.test.drop(columns=split.target).to_csv("new.csv", index=False)
        command("run", "study.yaml", "--jobs", 1)
        command("predict", "study.yaml", "new.csv", "--output", "predicted.csv", "--jobs", 1)
        return pd.read_csv("predicted.csv")["prediction"].to_numpy()


def skrub(split: Split) -> np.ndarray:
    from skrub import tabular_pipeline

    pipeline = tabular_pipeline("regressor")
    pipeline[-1].set_params(random_state=0)
    pipeline[0].set_params(high_cardinality__random_state=0)
    pipeline.fit(split.train.drop(columns=split.target), split.train[split.target])
    return pipeline.predict(split.test.drop(columns=split.target))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", default=[table.name for table in TABLES])
    parser.add_argument("--without-skrub", action="store_true")
    arguments = parser.parse_args()
    contestants = {f"boosting, {kind}": partial(ours, text_type=kind) for kind in ("text", "category")}
    contestants["the draft without auto"] = draft
    if not arguments.without_skrub:
        contestants["skrub"] = skrub
    lines = []
    for table in (table for table in TABLES if table.name in arguments.tables):
        splits = table.splits(arguments.folder, SPLITS)
        for name, predict in contestants.items():
            started = time.process_time()
            errors = [predict(split) - split.test[split.target].to_numpy() for split in splits]
            seconds = (time.process_time() - started) / len(splits)
            mae, rmse = np.mean([(np.abs(e).mean(), np.sqrt(np.mean(e**2))) for e in errors], axis=0)
            lines.append([table.name, table.half, name, f"{mae:,.0f}", f"{rmse:,.0f}", f"{seconds:.1f}"])
    print_table(f"Means over {SPLITS} splits", ["Table", "Use", "Model", "MAE", "RMSE", "CPU seconds"], lines)


if __name__ == "__main__":
    main()
