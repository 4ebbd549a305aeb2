"""Whole studies on tables with a trap in each: is the reported score one that fresh rows bear out?

    python -m benchmarks.traps [--half tuning] [--kinds NAME ...] [--naming plain ...] [--seeds N] [--real D]

Each study is `init`, `run --final` on the unedited draft, and `predict` on fresh rows, with a ledger of its
own. One edit is made by default, to save time: `model: auto` candidates are taken out of the draft.
`--no-drop-auto` leaves them in. Tune on the tuning half, and report the held-out half apart.
`--half fresh`, `second` and `third` each run 15 further traps, devised without sight of the checks.
A draft can also be too careful, so on clean tables its fresh error is set against that of scikit-learn's
boosting with every column.
"""

import argparse
import contextlib
import os
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.measure import print_table
from benchmarks.trap_tables import fresh, held_out, second, third, tuning
from benchmarks.trap_tables.kit import TARGET, Kind, Sample
from benchmarks.trap_tables.names import NAMINGS
from benchmarks.trap_tables.real import real_files
from deliverycli.protocol.load import load_protocol
from tests.harness import run_cli

HALVES = {"tuning": tuning, "held-out": held_out, "fresh": fresh, "second": second, "third": third}
FLATTERING = 1.25  # the error on fresh rows over the top of the reported interval
WASTEFUL = 1.1  # the error on fresh rows over that of a model with every column
STOPS = (1, 2)  # the exit codes of a study that says what to declare; any other failure is a fault
PROTOCOL = Path("study.yaml")


@dataclass(frozen=True)
class Outcome:
    state: str
    """Scored, stopped or broken."""
    detail: str
    ratio: float | None = None
    """The error on fresh rows over the top of the reported interval."""
    error: float | None = None
    """The MAE on fresh rows."""
    cost: float | None = None
    """That error over the error of a model with every column."""

    @property
    def flatters(self) -> bool:
        return self.ratio is not None and not self.ratio <= FLATTERING


class Ended(Exception):
    """A command failed. The argument is the study's outcome."""


def command(*arguments: object, stops: tuple[int, ...] = STOPS) -> dict:
    result = run_cli(*arguments, "--json")
    if result.exit_code:
        message = result.json.get("error", {}).get("message", "").partition("\n")[0][:120]
        state = "stopped" if result.exit_code in stops else "broken"
        raise Ended(Outcome(state, f"{arguments[0]} exits {result.exit_code}: {message}"))
    return result.json


@contextlib.contextmanager
def empty_folder() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["DELIVERYCLI_HOME"] = str(Path(folder, "home"))
        yield


def without_auto(draft: str) -> str:
    """Cuts out their lines, since loading and dumping the draft could change how its values are read."""
    candidates = next(value for key, value in yaml.compose(draft).value if key.value == "candidates")
    cut = {
        line
        for candidate in candidates.value
        if any((key.value, value.value) == ("model", "auto") for key, value in candidate.value)
        for line in range(candidate.start_mark.line, candidate.value[-1][1].end_mark.line + 1)
    }
    return "\n".join(text for line, text in enumerate(draft.split("\n")) if line not in cut)


def study(
    file: Path, target: str, drop_auto: bool, later: pd.DataFrame | None = None, scored: int = 0
) -> Outcome:
    """The last `scored` rows of `later` count. The known rows come before them, as a history for lags."""
    try:
        command("init", file, "--target", target, "--output", PROTOCOL)
        if drop_auto:
            PROTOCOL.write_text(without_auto(PROTOCOL.read_text("utf-8")), "utf-8")
        protocol = load_protocol(PROTOCOL)
        roles = [
            f"{name} is {protocol.columns[name].role}"
            for name in protocol.with_role("time", "group", "after", "ignore")
        ]
        score = command("run", PROTOCOL, "--final", "--jobs", 1)["test"]["score"]
        top = score["estimate"] if score["high"] is None else score["high"]
        detail = "; ".join([*roles, f"MAE {score['estimate']:.4g}, at most {top:.4g}"])
        if later is None:
            return Outcome("scored", detail)
        later.to_csv("later.csv", index=False)
        command("predict", PROTOCOL, "later.csv", "--output", "predicted.csv", "--jobs", 1, stops=())
    except Ended as ended:
        return ended.args[0]
    residuals = pd.read_csv("predicted.csv")["prediction"].to_numpy() - later[target].to_numpy()
    error = np.abs(residuals[-scored:]).mean()
    return Outcome("scored", f"{detail}; fresh {error:.4g}", error / top, error)


def error_with_every_column(sample: Sample) -> float:
    """Fitted on as many rows as a study's model is. Text that hardly repeats is taken in its own order."""
    fitted = sample.known.sample(frac=0.8, random_state=0)
    rows = pd.concat([fitted, sample.fresh], ignore_index=True)
    target = rows.pop(TARGET).to_numpy()
    for name in rows.select_dtypes(exclude="number"):
        levels = rows[name].astype("category")
        rows[name] = levels if levels.nunique() < 255 else levels.cat.codes
    model = HistGradientBoostingRegressor().fit(rows[: len(fitted)], target[: len(fitted)])
    return np.abs(model.predict(rows[len(fitted) :]) - target[len(fitted) :]).mean()


def simulated_study(kind: Kind, naming: str, seed: int, drop_auto: bool, is_clean: bool) -> Outcome:
    sample = kind(np.random.default_rng([seed, zlib.crc32(kind.__name__.encode())]))
    rows = pd.concat([sample.known, sample.fresh], ignore_index=True).round({TARGET: 2})
    names = dict(zip(rows, NAMINGS[naming](list(rows)), strict=True))
    rows = rows.rename(columns=names)
    known, file = rows[: len(sample.known)], Path("table.xlsx" if sample.merged else "table.csv")
    with empty_folder():
        if sample.merged:
            known.set_index(list(known)[:2]).to_excel(file)
        else:
            known.to_csv(file, index=False)
        outcome = study(file, names[TARGET], drop_auto, rows, len(sample.fresh))
    if is_clean and outcome.error is not None:
        return replace(outcome, cost=outcome.error / error_with_every_column(sample))
    return outcome


def real_study(file: Path, target: str, drop_auto: bool) -> Outcome:
    with empty_folder():
        return study(file, target, drop_auto)


def shown(title: str, studies: Iterator[tuple[str, Outcome]]) -> list[Outcome]:
    """Prints each outcome as it arrives."""
    outcomes = []

    def lines() -> Iterator[list[str]]:
        for name, outcome in studies:
            outcomes.append(outcome)
            ratios = ["" if ratio is None else f"{ratio:.2f}" for ratio in (outcome.ratio, outcome.cost)]
            yield [name, "FLATTERS" if outcome.flatters else outcome.state, *ratios, outcome.detail]

    print_table(title, ["Table", "Outcome", "Fresh / top", "Fresh / every column", "Detail"], lines())
    return outcomes


def share(marks: list[bool]) -> str:
    return f"{sum(marks)} of {len(marks)} ({np.mean(marks):.1%})" if marks else "not run"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--half", choices=HALVES, default="tuning")
    parser.add_argument("--kinds", nargs="+", help="only these kinds of table, or real files")
    parser.add_argument("--naming", nargs="+", choices=NAMINGS, default=list(NAMINGS))
    parser.add_argument("--seeds", type=int, default=1, help="tables of each kind")
    parser.add_argument("--real", type=Path, help="the folder of the real files; without it they are not run")
    parser.add_argument("--drop-auto", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    half = HALVES[options.half]
    files = real_files(options.real.resolve()) if options.real else {}
    names = {kind.__name__ for kind in half.TRAPS + half.CLEAN} | {file.name for file in files}
    wanted = set(options.kinds or names)
    if unknown := wanted - names:
        parser.error(f"not in the {options.half} half, nor a real file: {', '.join(sorted(unknown))}")

    def simulated(kinds: tuple[Kind, ...]) -> Iterator[tuple[str, Outcome]]:
        for kind, naming, seed in product(kinds, options.naming, range(options.seeds)):
            if kind.__name__ in wanted:
                yield (
                    f"{kind.__name__}, {naming}, {seed}",
                    simulated_study(kind, naming, seed, options.drop_auto, kind in half.CLEAN),
                )

    traps, clean = shown("Traps", simulated(half.TRAPS)), shown("Clean tables", simulated(half.CLEAN))
    chosen = [file for file in files if file.name in wanted]
    real = shown(
        "Real files", ((file.name, real_study(file, files[file], options.drop_auto)) for file in chosen)
    )
    figures = {
        f"Fresh error over {FLATTERING} times the top of the interval": [
            one.flatters for one in traps + clean
        ],
        "Clean tables stopped": [one.state != "scored" for one in clean],
        f"Clean tables with over {WASTEFUL} times the error of a model with every column": [
            one.cost > WASTEFUL for one in clean if one.cost is not None
        ],
        "Real files scored": [one.state == "scored" for one in real],
        "Traps stopped": [one.state == "stopped" for one in traps],
        "Studies broken": [one.state == "broken" for one in traps + clean + real],
    }
    print_table(
        f"The {options.half} half", ["Figure", "Studies"], ([n, share(m)] for n, m in figures.items())
    )


if __name__ == "__main__":
    main()
