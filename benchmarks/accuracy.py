"""The error and CPU time of the study that `init` drafts, beside the peers' recorded scores.

    python -m benchmarks.accuracy DATA_FOLDER [--effort EFFORT] [--peer PEER] [--half HALF] [--metric METRIC]
    python -m benchmarks.accuracy --rows 1000000

Each split's training rows go through `init` and `run`, and the frozen model then predicts its test rows. So
that it learns from the rows that the peers had, the draft's own sealed test is cut to the least that it can
be. Questions get their plain answers.
With `--effort`, `auto` at that effort is the only model; with `--effort none`, the draft does without it.
The seconds are those of `run` and `predict`. Like the peers', they are on one thread and leave out imports.
"""

import argparse
import contextlib
import io
import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml
from threadpoolctl import threadpool_limits

from benchmarks.datasets import simulated
from benchmarks.measure import measure_command, print_table
from benchmarks.peers import PEERS, SCORES
from benchmarks.tables import FRESH, HELD_OUT, TABLES, TUNING, Split
from deliverycli.cli.app import execute

SEALED_ROWS = 2
ANSWERS = ("--objective", "median", "--time", "none")  # since the test rows are drawn at random


def command(*arguments: object) -> str:
    output = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        code = execute(list(map(str, arguments)))
    if code:
        raise SystemExit(f"{arguments} failed:\n{output.buffer.getvalue().decode()}")
    return output.buffer.getvalue().decode()


@contextlib.contextmanager
def drafted(rows: pd.DataFrame, target: str) -> Iterator[dict]:
    """In a new folder with its own ledger, the draft's values. They are for `write`, once changed."""
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["DELIVERYCLI_HOME"] = str(Path(folder, "home"))
        rows.to_csv("study.csv", index=False)
        init = ["init", "study.csv", "--target", target, "--output", "study.yaml", "--json", *ANSWERS]
        while waiting := [one for one in _document(command(*init))["questions"] if one["open"]]:
            init += [word for question in waiting for word in question["plain"]]
        yield yaml.safe_load(Path("study.yaml").read_text("utf-8"))


def _document(printed: str) -> dict:
    return json.loads(printed[printed.index("{") :])


def write(protocol: dict) -> None:
    Path("study.yaml").write_text(yaml.safe_dump(protocol, sort_keys=False), "utf-8")


def scores(split: Split, effort: str | None, metric: str | None) -> dict[str, object]:
    with drafted(split.train, split.target) as protocol:
        protocol["data"]["sizes"] = {"validation": 0.25, "test": SEALED_ROWS}
        protocol["selection"] |= {"metric": metric} if metric else {}
        if effort == "none":
            protocol["candidates"] = [one for one in protocol["candidates"] if one["model"] != "auto"]
        elif effort:
            baseline = [one for one in protocol["candidates"] if one["name"] == protocol["test"]["baseline"]]
            protocol["candidates"] = [*baseline, {"model": "auto", "effort": effort}]
        write(protocol)
        split.test.drop(columns=split.target).to_csv("new.csv", index=False)
        started = time.process_time()
        command("run", "study.yaml", "--jobs", 1)
        command("predict", "study.yaml", "new.csv", "--output", "predicted.csv", "--jobs", 1)
        seconds = time.process_time() - started
        residuals = (
            pd.read_csv("predicted.csv")["prediction"].to_numpy() - split.test[split.target].to_numpy()
        )
        board = json.loads(next(Path("runs").glob("*/select/result.json")).read_text("utf-8"))
    return {
        "rmse": np.sqrt(np.square(residuals).mean()),
        "mae": np.abs(residuals).mean(),
        "cpu_seconds": seconds,
        "selected": board["selected"],
    }


def comparison(half: str, arguments: argparse.Namespace) -> Iterator[list[object]]:
    """A table with several splits counts once, by its mean errors and seconds."""
    recorded = pd.read_csv(SCORES).query("peer == @arguments.peer").set_index("digest")
    figures, ratios, seconds = ["rmse", "mae", "cpu_seconds"], [], np.zeros(2)
    for table in (table for table in TABLES if table.half == half):
        splits = [split for split in table.splits(arguments.folder) if split.digest() in recorded.index]
        if not splits:
            continue
        runs = pd.DataFrame([scores(split, arguments.effort, arguments.metric) for split in splits])
        ours, theirs = (
            runs[figures].mean(),
            recorded.loc[[split.digest() for split in splits], figures].mean(),
        )
        ratios.append((ours / theirs)[:2].to_numpy())
        seconds += (times := [ours["cpu_seconds"], theirs["cpu_seconds"]])
        yield [table.name, *_changes(ratios[-1]), *_rounded(times), ", ".join(runs["selected"].unique())]
    if ratios:
        yield [
            "Lower on",
            *(f"{wins} of {len(ratios)}" for wins in np.less(ratios, 1).sum(axis=0)),
            "",
            "",
            "",
        ]
        yield ["Median, and total", *_changes(np.median(ratios, axis=0)), *_rounded(seconds), ""]


def _changes(ratios: np.ndarray) -> list[str]:
    return [f"{ratio - 1:+.1%}" for ratio in ratios]


def _rounded(seconds: list[float] | np.ndarray) -> list[str]:
    return [f"{value:.1f}" for value in seconds]


def large_study(rows: int) -> Iterator[list[object]]:
    """The unedited draft as a process on every core, and its leaderboard."""
    data = simulated(rows, 10)
    with drafted(pd.DataFrame(data.matrix).add_prefix("x").assign(y=data.target).round(5), "y"):
        before = os.times()
        run = measure_command([sys.executable, "-m", "deliverycli", "run", "study.yaml", "--final"])
        yield ["`run --final`", f"{run}, {sum(os.times()[2:4]) - sum(before[2:4]):.0f} CPU seconds"]
        board = json.loads(next(Path("runs").glob("*/select/result.json")).read_text("utf-8"))
        yield from (
            [f"Validation MAE of {one['name']}", f"{one['score']:.4f}"] for one in board["candidates"]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "folder", type=Path, nargs="?", help="holds the files that benchmarks/tables.py names"
    )
    parser.add_argument("--effort", choices=["none", "quick", "normal", "thorough"])
    parser.add_argument("--peer", choices=PEERS, default="autogluon")
    parser.add_argument("--half", choices=[TUNING, HELD_OUT, FRESH])
    parser.add_argument("--metric", help="in place of the draft's")
    parser.add_argument("--rows", type=int, help="run one simulated study of this size")
    arguments = parser.parse_args()
    if arguments.rows:
        print_table(f"{arguments.rows:,} rows", ["What", "Measured"], large_study(arguments.rows))
    if arguments.folder:
        arguments.folder = arguments.folder.resolve()
        with threadpool_limits(1):
            scores(TABLES[0].splits(arguments.folder)[0], "quick", None)  # Imports and compiles.
            for half in [arguments.half] if arguments.half else [TUNING, HELD_OUT, FRESH]:
                header = ["Table", "RMSE", "MAE", "Our seconds", "Theirs", "Selected"]
                print_table(
                    f"Against {arguments.peer}: the {half} tables", header, comparison(half, arguments)
                )


if __name__ == "__main__":
    main()
