"""Whole commands, timed as processes, beside what a user would otherwise run.

python -m benchmarks.commands [studies] [grid] [startup] [steps] [later] [scale] [wide] [service]
                              [first] [edits] [sources] [series] [cluster]

`sources` also times PostgreSQL if BENCH_DATABASE is the address of a database in which it may make a table.
It then needs SQLAlchemy and psycopg2, for pandas.
"""

import compileall
import json
import os
import shutil
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pyrage
import yaml

import deliverycli
from benchmarks.datasets import simulated
from benchmarks.measure import Finished, duration, measure_command, print_table
from deliverycli.files.location import Query

JOBS = os.cpu_count() or 1
DELIVERYCLI = [sys.executable, "-m", "deliverycli"]
PENALTIES = [1, 0.01]
FORESTS = {"trees": [100], "max_depth": [6, 12], "min_leaf": 5}
GRID = {"trees": [25, 50, 100], "max_depth": [4, 8, 12, 16], "min_leaf": 5}

Table = Iterator[list[str]]


class Workbench:
    """A folder with a simulated CSV file, its protocol and a ledger of its own."""

    def __init__(
        self, root: Path, rows: int, columns: int, forests: dict = FORESTS, ridges: bool = True
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=root))
        self.label = f"{rows:,} × {columns}"
        names = self.write("rows.csv", rows, columns)
        forest = forests | {"features_per_split": -(-columns // 2)}
        self.settings = {"forest": forest, "penalties": PENALTIES * ridges, "jobs": JOBS}
        others = [{"model": "median"}, {"model": "ridge", "penalty": PENALTIES}]
        self.protocol = {
            "version": 1,
            "name": "bench",
            "columns": {name: {} for name in names} | {"y": {"role": "target"}},
            "data": {"path": "rows.csv"},
            "candidates": [*others * ridges, {"model": "forest", **forest}],
        }
        self.read_from("rows.csv")

    def write(self, name: str, rows: int, columns: int, seed: int = 0) -> list[str]:
        """Returns the features' names."""
        data = simulated(rows, columns, seed=seed)
        table = {f"x{column}": data.matrix[:, column].round(6) for column in range(columns)}
        pyarrow.csv.write_csv(pa.table(table | {"y": data.target.round(6)}), self.folder / name)
        return list(table)

    def read_from(self, name: str) -> None:
        values = self.protocol | {"data": {"path": name}}
        (self.folder / "study.yaml").write_text(yaml.safe_dump(values, sort_keys=False))

    def reset(self, *names: str) -> None:
        for name in names or ("runs", "ledger"):
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def undo(self, step: str) -> None:
        self.reset(f"runs/bench/{step}", "runs/bench/cache")

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | {"DELIVERYCLI_HOME": str(self.folder / "ledger")}

    def time(
        self, command: list[str], before: Callable[[], None] = lambda: None, **environment: str
    ) -> Finished:
        """The quickest of up to five runs; no more are started once ten seconds are spent."""
        runs, started = [], time.perf_counter()
        environment = self.environment | environment
        while len(runs) < 5 and time.perf_counter() - started < 10:
            before()
            runs.append(measure_command(command, cwd=self.folder, env=environment))
        return min(runs, key=lambda run: run.seconds)

    def ours(
        self, command: str, *options: str, before: Callable[[], None] = lambda: None, **environment: str
    ) -> Finished:
        return self.time([*DELIVERYCLI, *command.split(), "study.yaml", *options], before, **environment)

    def whole_study(self, **environment: str) -> Finished:
        return self.ours("run", "--final", "--json", before=self.reset, **environment)

    def script(self, final: bool) -> Finished:
        script = Path(__file__).with_name("bare_script.py")
        settings = json.dumps(self.settings | {"final": final})
        return self.time([sys.executable, str(script), "rows.csv", settings], MPLBACKEND="agg")


def _beside(label: str, ours: Finished, our_error: float, peer: Finished) -> list[str]:
    errors = f"{our_error:.3f} / {json.loads(peer.output)['mae']:.3f}"
    return [label, str(ours), str(peer), errors, f"{peer.seconds / ours.seconds:.1f}×"]


def studies(root: Path) -> Table:
    """`run --final` as a whole process"""
    yield ["Rows × columns", "deliverycli", "Bare script", "Test MAE, ours / theirs", "Speed-up"]
    for rows, columns in [(320, 10), (40_000, 25), (200_000, 60), (1_000_000, 10)]:
        bench = Workbench(root, rows, columns)
        ours = bench.whole_study()
        yield _beside(bench.label, ours, json.loads(ours.output)["test"]["model"]["mae"], bench.script(True))


def grid(root: Path) -> Table:
    """`select` over a grid of 12 forests"""
    yield ["Rows × columns", "deliverycli", "Bare loop", "Best MAE, ours / theirs", "Speed-up"]
    for rows, columns in [(20_000, 20), (200_000, 10)]:
        bench = Workbench(root, rows, columns, GRID, ridges=False)
        bench.ours("run")
        ours = bench.ours("select", "--json", before=partial(bench.undo, "select"))
        best = min(candidate["score"] for candidate in json.loads(ours.output)["selection"]["candidates"])
        yield _beside(bench.label, ours, best, bench.script(False))


def startup(root: Path) -> Table:
    """Starting up, on a finished study of 320 rows"""
    yield ["Command", "Time"]
    bench = Workbench(root, 320, 10)
    warm, cache = bench.whole_study(), bench.folder / "compiled"
    yield [
        '`python -c "import pandas"`',
        f"{bench.time([sys.executable, '-c', 'import pandas']).seconds:.2f} s",
    ]
    yield ["`--help`", f"{bench.time([*DELIVERYCLI, '--help']).seconds:.2f} s"]
    for command in ("status", "select", "test", "verify"):
        yield [f"`{command}`", f"{bench.ours(command).seconds:.2f} s"]
    cold = bench.ours(
        "run", "--final", before=lambda: bench.reset("runs", "ledger", cache.name), NUMBA_CACHE_DIR=str(cache)
    )
    yield ["Compiling, in the first run after install", f"{cold.seconds - warm.seconds:.1f} s"]


def steps(root: Path) -> Table:
    """Each command as its own process, at 1,000,000 × 10"""
    yield ["Command", "Time and peak memory"]
    bench = Workbench(root, 1_000_000, 10)
    draft = bench.folder / "rows.yaml"
    init = bench.time(
        [*DELIVERYCLI, "init", "rows.csv", "--target", "y"], lambda: draft.unlink(missing_ok=True)
    )
    yield ["`init`", str(init)]
    table = pyarrow.csv.read_csv(bench.folder / "rows.csv")
    pyarrow.parquet.write_table(table, bench.folder / "rows.parquet")
    with pa.output_stream(bench.folder / "rows.csv.gz") as packed:
        pyarrow.csv.write_csv(table, packed)
    pd.DataFrame(table.slice(0, 50_000).to_pydict()).to_excel(bench.folder / "rows.xlsx", index=False)
    for name, label in [
        ("xlsx", "xlsx (50,000 rows)"),
        ("parquet", "Parquet"),
        ("csv.gz", "gzip"),
        ("csv", "CSV"),
    ]:
        bench.read_from(f"rows.{name}")
        yield [f"`split`, from {label}", str(bench.ours("split", before=bench.reset))]
    for step in ("audit", "select", "freeze", "test", "report"):
        yield [f"`{step}`", str(bench.ours(step, before=partial(bench.undo, step)))]
    yield ["`verify`", str(bench.ours("verify"))]
    yield ["`verify --replay`", str(bench.ours("verify", "--replay"))]


def _later_commands(bench: Workbench, rows: int) -> Iterator[tuple[str, Finished]]:
    bench.whole_study()
    bench.write("new.csv", rows, 10, seed=1)
    bench.write("few.csv", 1_000, 10, seed=2)
    key = str(pyrage.x25519.Identity.generate().to_public())
    yield "`predict`, as many new rows", bench.ours("predict", "new.csv", "--output", "out.csv")
    yield "`predict --explain`, 1,000 rows", bench.ours("predict", "few.csv", "--explain")
    yield "`monitor`, as many new rows", bench.ours("monitor", "new.csv")
    onnx = bench.folder / "model.onnx"
    yield "`export --onnx`", bench.ours("export", "--onnx", onnx.name, before=lambda: onnx.unlink(True))
    yield "`refit`", bench.ours("refit", before=partial(bench.undo, "refit"))
    anew = partial(bench.reset, "runs", "ledger", "handover")
    yield "`seal`", bench.ours("seal", "--to", key, "--output", "handover", before=anew)


def later(root: Path) -> Table:
    """The commands beside a study of 10 columns, each as its own process"""
    yield ["Command", "320 rows", "1,000,000 rows"]
    small, large = (dict(_later_commands(Workbench(root, rows, 10), rows)) for rows in (320, 1_000_000))
    for command in small:
        yield [command, str(small[command]), str(large[command])]


def scale(root: Path) -> Table:
    """Growth with the number of rows"""
    yield ["Rows × columns", "`run --final`", "`predict` on the same file"]
    for rows in (1_000_000, 10_000_000):
        bench = Workbench(root, rows, 10)
        yield [
            bench.label,
            str(bench.whole_study()),
            str(bench.ours("predict", "rows.csv", "--output", "out.csv")),
        ]


def wide(root: Path) -> Table:
    """Growth with the number of columns, on 1,000 rows"""
    yield ["Columns", "`run --final` with one ridge"]
    for columns in (250, 500, 1_000, 3_000):
        bench = Workbench(root, 1_000, columns)
        bench.protocol["candidates"] = [{"model": "ridge"}]
        bench.read_from("rows.csv")
        yield [f"{columns:,}", str(bench.whole_study())]


def _with_every_type(frame: pd.DataFrame) -> pd.DataFrame:
    """Three of the numbers become categories and one a date, as text. Two get gaps, also in the first row."""
    mixed = frame.assign(
        x3="region " + pd.qcut(frame["x3"], 8, labels=False).astype(str),
        x4="store " + pd.qcut(frame["x4"], 200, labels=False).astype(str),
        x8="kind " + pd.qcut(frame["x8"], 3, labels=False).astype(str),
        x9=pd.to_datetime(19_000 + pd.qcut(frame["x9"], 700, labels=False), unit="D").astype(str),
    )
    mixed.loc[::10, ["x5", "x8"]] = None
    return mixed


def _date_parts(frame: pd.DataFrame) -> np.ndarray:
    dates = pd.DatetimeIndex(frame.iloc[:, 0])
    return np.column_stack([dates.asi8, dates.month, dates.day, dates.day_of_week])


def _pipeline(frame: pd.DataFrame, types: dict[str, str]) -> Any:
    import lightgbm
    from sklearn import compose, impute, pipeline, preprocessing

    inputs = frame.drop(columns="y")
    encoders = {
        None: impute.SimpleImputer(strategy="median"),
        "category": preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        "datetime": preprocessing.FunctionTransformer(_date_parts),
    }
    columns = {kind: [name for name in inputs if types.get(name) == kind] for kind in encoders}
    encoded = compose.make_column_transformer(
        *((encoders[k], names) for k, names in columns.items() if names)
    )
    return pipeline.make_pipeline(encoded, lightgbm.LGBMRegressor(verbose=-1, n_jobs=1)).fit(
        inputs, frame["y"]
    )


def _quickest(work: Callable[[], object], repeats: int = 100) -> float:
    return min(timeit.repeat(work, timer=time.process_time, repeat=5, number=repeats)) / repeats


def _served(root: Path, label: str, types: dict[str, str]) -> Table:
    bench = Workbench(root, 20_000, 10)
    frame = pd.read_csv(bench.folder / "rows.csv")
    frame = _with_every_type(frame) if types else frame
    frame.to_csv(bench.folder / "rows.csv", index=False)
    bench.protocol["columns"] |= {name: {"type": kind} for name, kind in types.items()}
    bench.protocol["candidates"] = [{"model": "boosting", "trees": 100}]
    bench.read_from("rows.csv")
    bench.ours("run")
    ours, peer = deliverycli.load(bench.folder / "runs" / "bench"), _pipeline(frame, types)
    inputs = frame.drop(columns="y")
    row, (record,) = inputs[:1], inputs[:1].to_dict("records")
    theirs = _quickest(lambda: peer.predict(row))  # It takes no dict, and is not charged for making a frame.
    for form, given in [("frame", row), ("dict", record)]:
        own = _quickest(lambda given=given: ours.predict(given))
        yield [f"{label}, as a {form}", duration(own), duration(theirs), f"{theirs / own:.1f}×"]
    explained = _quickest(lambda: ours.predict(inputs[:1_000], 1, explain=True), 1)
    yield [f"{label}, `explain=True` on 1,000 rows", duration(explained), "", ""]


def service(root: Path) -> Table:
    """One raw row through `load(...).predict` and 100 boosted trees, in CPU time"""
    yield ["10 inputs", "deliverycli", "A scikit-learn pipeline with LightGBM", "Speed-up"]
    yield from _served(root, "Numbers", {})
    yield from _served(root, "Every type", dict.fromkeys(["x3", "x4", "x8"], "category") | {"x9": "datetime"})


def _init(bench: Workbench, *flags: str) -> Finished:
    draft = bench.folder / "study.yaml"
    command = [*DELIVERYCLI, "init", "rows.csv", "--target", "y", "--output", draft.name, "--json", *flags]
    return bench.time(command, lambda: draft.unlink(missing_ok=True))


def first(root: Path) -> Table:
    """All of `init`, which bounds the wait for its first question"""
    yield ["Rows × columns", "Time and peak memory"]
    for rows in (100_000, 1_000_000):
        bench = Workbench(root, rows, 10)
        yield [bench.label, str(_init(bench))]


def _once(bench: Workbench, *arguments: str) -> Finished:
    return measure_command([*DELIVERYCLI, *arguments], cwd=bench.folder, env=bench.environment)


def edits(root: Path) -> Table:
    """`run` on the draft for 20,000 × 20, and after each edit"""
    yield ["Edit", "Time and peak memory"]
    _init(bench := Workbench(root, 20_000, 20))
    draft = bench.folder / "study.yaml"
    for label, old, new in [
        ("None: the first run", "", ""),
        ("One more ridge penalty", "penalty: [1,", "penalty: [3, 1,"),
        ("A unit for the target", "role: target", "role: target, unit: km"),
    ]:
        draft.write_text(draft.read_text("utf-8").replace(old, new), "utf-8")
        yield [label, str(_once(bench, "run", draft.name))]
    yield ["`history`", str(bench.ours("history"))]


def sources(root: Path) -> Table:
    """Reading 10 columns"""
    yield ["Source", "Time"]
    bench = Workbench(root, 10_000_000, 10)
    table = pyarrow.csv.read_csv(bench.folder / "rows.csv")
    pyarrow.parquet.write_table(table, bench.folder / "rows.parquet")
    (bench.folder / "parts").mkdir()
    for start in range(0, len(table), 100_000):
        pyarrow.parquet.write_table(table.slice(start, 100_000), bench.folder / "parts" / f"{start}.parquet")
    for name, label in [("rows.parquet", "one Parquet file"), ("parts", "100 of them")]:
        bench.read_from(name)
        yield [f"`split` of 10,000,000 rows from {label}", str(bench.ours("split", before=bench.reset))]
    if address := os.environ.get("BENCH_DATABASE"):
        from adbc_driver_postgresql import dbapi

        with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("deliverycli_bench", table.slice(0, 1_000_000), "replace")
        query, driven = "select * from deliverycli_bench", address.replace("://", "+psycopg2://", 1)
        for label, read in [
            ("1,000,000 rows from PostgreSQL, put in order", lambda: Query(address, query, root, True).table),
            ("The same by `pandas.read_sql`", lambda: pd.read_sql(query, driven)),
        ]:
            yield [label, duration(min(timeit.repeat(read, repeat=2, number=1)))]


def series(root: Path) -> Table:
    """The draft for 28 days ahead, of series of 100 days"""
    yield ["Series", "`init`", "`run --final`", "`forecast`"]
    for count in (2_500, 10_000):
        bench, random = Workbench(root, 1, 1), np.random.default_rng(0)
        days = pd.date_range("2024-01-01", periods=100)
        week = np.outer(np.sin(np.arange(100) * 2 * np.pi / 7), random.uniform(0, 0.4, count))
        level = random.normal(4, 1, count) + random.normal(0, 0.02, week.shape).cumsum(axis=0)
        rows = pd.MultiIndex.from_product([days, range(count)], names=["day", "item"]).to_frame()
        rows["y"] = np.exp(level + week + random.normal(0, 0.1, week.shape)).ravel().round(2)
        rows.to_csv(bench.folder / "rows.csv", index=False)
        drafted = _init(bench, "--series", "item", "--horizon", "28d")
        study = _once(bench, "run", "study.yaml", "--final")
        ahead = _once(bench, "forecast", "study.yaml", "rows.csv", "--output", "next.csv")
        yield [f"{count:,}", str(drafted), str(study), str(ahead)]


def cluster(root: Path) -> Table:
    """`select` on the draft for 20,000 × 20, with Dask workers of one thread on this machine"""
    from distributed import LocalCluster

    yield ["Workers", "Time"]
    _init(bench := Workbench(root, 20_000, 20))
    for step in ("split", "audit"):
        _once(bench, step, "study.yaml")
    for count in (1, 2):
        with LocalCluster(n_workers=count, threads_per_worker=1, dashboard_address=None) as local:
            bench.reset("runs/study/select", "runs/study/cache")
            run = _once(bench, "select", "study.yaml", "--scheduler", local.scheduler_address)
            yield [str(count), duration(run.seconds)]


PARTS = {
    part.__name__: part
    for part in (
        *(studies, grid, startup, steps, later, scale, wide, service),
        *(first, edits, sources, series, cluster),
    )
}


def main(names: list[str]) -> None:
    # As pip does for an installed package, and has done for the peers.
    compileall.compile_dir(Path(deliverycli.__file__).parent, quiet=1)
    for part in (PARTS[name] for name in names or PARTS):
        with tempfile.TemporaryDirectory() as root:
            rows = part(Path(root))
            print_table(part.__doc__, next(rows), rows)


if __name__ == "__main__":
    main(sys.argv[1:])
