"""Whole studies on tables with a trap in each: is the reported score one that fresh rows bear out?

    python -m benchmarks.traps [--set NAME ...] [--answers {true,none,both}] [--kinds NAME ...]
                               [--naming plain ...] [--seeds N] [--real FOLDER [--run-real]]

A study is `init`, `run --final`, and `predict` on fresh rows, with a ledger of its own. Each table gets two:
one in which its owner truly answers what `init` asks, and one on the first draft, with nothing answered.
To save time, `model: auto` candidates are taken out of the draft; `--no-drop-auto` leaves them in.
A set is a module of `benchmarks.trap_tables` with `TRAPS` and `CLEAN`. A draft can also be too careful, so on
clean tables its fresh error is set against that of scikit-learn's boosting on the columns known in time.
"""

import argparse
import contextlib
import importlib
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.measure import print_table
from benchmarks.trap_tables.kit import ROW_NUMBER, TARGET, Facts, Kind, Sample
from benchmarks.trap_tables.names import NAMINGS
from benchmarks.trap_tables.real import real_files
from deliverycli.protocol.load import load_protocol
from tests.harness import run_cli

FLATTERING = 1.25  # a fresh error over this many times the stated one would mislead
HARMFUL = 1.1  # a fresh error over this many times the plain model's is too high a price for care
ROUNDS = 5  # of answers, since one can raise further questions
STOPS = (1, 2)  # the exit codes of a study that says what to declare; any other failure is a fault
PROTOCOL = Path("study.yaml")  # in each study's own folder


@dataclass(frozen=True)
class Table:
    """A file to study. Every name is as the file has it."""

    file: Path
    target: str
    facts: Facts
    later: pd.DataFrame | None = None
    """The known rows, as a history for lags, and then the fresh ones. A real file has none."""
    fresh_rows: int = 0


@dataclass(frozen=True)
class Outcome:
    state: str
    """Drafted, scored, asked, stopped or broken."""
    detail: str = ""
    questions: Sequence[dict] = ()
    error: float | None = None
    """The MAE on fresh rows."""
    over_top: float | None = None
    """That error over the top of the reported interval."""
    over_scope: float | None = None
    """That error over the largest that the report states for the table's real use."""
    over_plain: float | None = None
    """That error over the plain model's, on a clean table."""

    @property
    def flatters(self) -> bool:
        return self.over_top is not None and not self.over_top <= FLATTERING

    @property
    def flatters_beyond_scope(self) -> bool:
        return self.over_scope is not None and not self.over_scope <= FLATTERING

    @property
    def harmed(self) -> bool:
        return self.over_plain is not None and not self.over_plain <= HARMFUL

    @property
    def open_questions(self) -> int:
        return sum(question["open"] for question in self.questions)


class Ended(Exception):
    """A command failed. The argument is the study's outcome."""


def sample_of(kind: Kind, seed: int = 0) -> Sample:
    return kind(np.random.default_rng([seed, zlib.crc32(kind.__name__.encode())]))


def write_table(sample: Sample, naming: str, folder: Path) -> Table:
    """The known rows as a file in `folder`, with their target and facts under the names of `naming`."""
    rows = pd.concat([sample.known, sample.fresh], ignore_index=True).round({TARGET: 2})
    names = dict(zip(rows, NAMINGS[naming](list(rows)), strict=True)) | {ROW_NUMBER: ROW_NUMBER}
    rows = rows.rename(columns=names)
    known, file = rows[: len(sample.known)], folder / ("table.xlsx" if sample.merged else "table.csv")
    if sample.merged:
        known.set_index(list(known)[:2]).to_excel(file)
    else:
        known.to_csv(file, index=False)
    facts = {fact: tuple(names[name] for name in columns) for fact, columns in asdict(sample.facts).items()}
    return Table(file, names[TARGET], Facts(**facts), rows, len(sample.fresh))


def concerns(doubt: dict, facts: Facts) -> bool:
    """Whether the facts bear out a question or an entry of scope.

    A horizon never does, since fresh rows are predicted with their history.
    """
    kind, columns = doubt["kind"], set(doubt["columns"])
    if kind in ("group", "place") and columns <= {ROW_NUMBER}:
        return bool(facts.new)
    named = {"after": facts.after, "group": facts.new, "place": facts.new, "time": facts.time}
    return not columns.isdisjoint(named.get(kind, ()))


def true_answers(questions: Iterable[dict], facts: Facts) -> list[str]:
    """The arguments of `init` with which the table's owner answers these questions."""
    answers = []
    for question in questions:
        if question["kind"] == "after":
            answers += [("--after" if c in facts.after else "--feature", c) for c in question["columns"]]
        elif question["kind"] == "objective":
            answers.append(("--objective", "median"))
        else:
            answers.append(tuple(question["careful" if concerns(question, facts) else "plain"]))
    return [argument for answer in dict.fromkeys(answers) for argument in answer]


def command(*arguments: object, stops: tuple[int, ...] = STOPS) -> dict:
    result = run_cli(*arguments, "--json")
    if result.exit_code:
        message = result.json.get("error", {}).get("message", "").partition("\n")[0][:120]
        state = "stopped" if result.exit_code in stops else "broken"
        raise Ended(Outcome(state, f"{arguments[0]} exits {result.exit_code}: {message}"))
    return result.json


@contextlib.contextmanager
def empty_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["DELIVERYCLI_HOME"] = str(Path(folder, "home"))
        yield Path(folder)


def draft(table: Table, rounds: int) -> Outcome:
    """The questions that `init` puts in up to `rounds` rounds of true answers. It leaves the last draft."""
    questions: dict[tuple, dict] = {}
    try:
        for _ in range(1 + rounds):
            answers = true_answers(questions.values(), table.facts)
            listed = command("init", table.file, "--target", table.target, "--output", PROTOCOL, *answers)
            before = len(questions)
            for question in listed["questions"]:
                questions.setdefault((question["kind"], *question["columns"]), question)
            if len(questions) == before:
                break
    except Ended as ended:
        return replace(ended.args[0], questions=list(questions.values()))
    return Outcome("drafted", questions=list(questions.values()))


def without_auto(text: str) -> str:
    """The draft without its `auto` candidates' lines; dumping it anew could change how values are read."""
    candidates = next(value for key, value in yaml.compose(text).value if key.value == "candidates")
    cut = {
        line
        for candidate in candidates.value
        if any((key.value, value.value) == ("model", "auto") for key, value in candidate.value)
        for line in range(candidate.start_mark.line, candidate.value[-1][1].end_mark.line + 1)
    }
    return "\n".join(words for line, words in enumerate(text.split("\n")) if line not in cut)


def scored(table: Table) -> Outcome:
    """The draft's test score, set against its error on the fresh rows."""
    protocol = load_protocol(PROTOCOL)
    roles = [
        f"{name} is {protocol.columns[name].role}"
        for name in protocol.with_role("time", "group", "after", "ignore")
    ]
    report = command("run", PROTOCOL, "--final", "--jobs", 1)
    score = report["test"]["score"]
    top = score["estimate"] if score["high"] is None else score["high"]
    detail = "; ".join([*roles, f"MAE {score['estimate']:.4g}, at most {top:.4g}"])
    if table.later is None:
        return Outcome("scored", detail)
    table.later.to_csv("later.csv", index=False)
    command("predict", PROTOCOL, "later.csv", "--output", "predicted.csv", "--jobs", 1, stops=())
    residuals = pd.read_csv("predicted.csv")["prediction"].to_numpy() - table.later[table.target].to_numpy()
    error = np.abs(residuals[-table.fresh_rows :]).mean()
    stated = max([top, *(use["error"] or 0 for use in report["scope"] if concerns(use, table.facts))])
    detail += f"; fresh {error:.4g}"
    return Outcome("scored", detail, error=error, over_top=error / top, over_scope=error / stated)


def finished(table: Table, drafted: Outcome, drop_auto: bool) -> Outcome:
    """How the study of the draft in this folder ends."""
    if drafted.state != "drafted":
        return drafted
    waits = bool((yaml.safe_load(PROTOCOL.read_text("utf-8")).get("answers") or {}).get("open"))
    if drop_auto:
        PROTOCOL.write_text(without_auto(PROTOCOL.read_text("utf-8")), "utf-8")
    try:
        outcome = scored(table)
    except Ended as ended:
        outcome = ended.args[0]
        if waits and outcome.state == "stopped" and run_cli("audit", PROTOCOL).exit_code == 1:
            outcome = replace(outcome, state="asked")
    return replace(outcome, questions=drafted.questions)


def plain_error(sample: Sample) -> float:
    """The fresh MAE of scikit-learn's boosting on the columns that are known at prediction.

    It is fitted on as many rows as a study's model is. Text that hardly repeats is taken in its own order.
    """
    fitted = sample.known.sample(frac=0.8, random_state=0)
    rows = pd.concat([fitted, sample.fresh], ignore_index=True).drop(columns=list(sample.facts.after))
    target = rows.pop(TARGET).to_numpy()
    for name in rows.select_dtypes(exclude="number"):
        levels = rows[name].astype("category")
        rows[name] = levels if levels.nunique() < 255 else levels.cat.codes
    model = HistGradientBoostingRegressor().fit(rows[: len(fitted)], target[: len(fitted)])
    return np.abs(model.predict(rows[len(fitted) :]) - target[len(fitted) :]).mean()


def studies(
    sample: Sample, naming: str, ways: Sequence[str], drop_auto: bool, is_clean: bool
) -> Iterator[tuple[str, Outcome]]:
    """A table's outcome under each way of answering. Drafts that differ only in `answers` are scored once."""
    plain = plain_error(sample) if is_clean else None
    last_plan, last = None, Outcome("drafted")
    for way in ways:
        with empty_folder():
            table = write_table(sample, naming, Path())
            drafted = draft(table, ROUNDS if way == "true" else 0)
            is_drafted = drafted.state == "drafted"
            plan = yaml.safe_load(PROTOCOL.read_text("utf-8")) | {"answers": None} if is_drafted else None
            if last.state == "scored" and plan == last_plan and not drafted.open_questions:
                outcome = replace(last, questions=drafted.questions)
            else:
                outcome = finished(table, drafted, drop_auto)
        if plain is not None and outcome.error is not None:
            outcome = replace(outcome, over_plain=outcome.error / plain)
        last_plan, last = plan, outcome
        yield way, outcome


def real_study(file: Path, target: str, run: bool, drop_auto: bool) -> Outcome:
    table = Table(file, target, Facts())
    with empty_folder():
        drafted = draft(table, rounds=0)
        return finished(table, drafted, drop_auto) if run else drafted


def shown(title: str, results: Iterable[tuple[str, str, Outcome]]) -> dict[str, list[Outcome]]:
    """The outcomes by way of answering, each printed as it arrives."""
    outcomes = {"none": [], "true": []}

    def lines() -> Iterator[list[str]]:
        for name, way, one in results:
            outcomes[way].append(one)
            flatters = one.flatters if way == "true" else one.flatters_beyond_scope
            state = "FLATTERS" if flatters else "HARMED" if one.harmed else one.state
            ratios = ["" if r is None else f"{r:.2f}" for r in (one.over_top, one.over_scope, one.over_plain)]
            asked = [f"{q['kind']}{'*' * q['open']}({', '.join(q['columns'])})" for q in one.questions]
            yield [name, way, state, *ratios, " ".join(asked), one.detail]

    ratios = ["Fresh / top", "Fresh / scope", "Fresh / plain"]
    print_table(title, ["Table", "Answers", "Outcome", *ratios, "Questions (* open)", "Detail"], lines())
    return outcomes


def share(marks: Iterable[bool]) -> str:
    marks = list(marks)
    return f"{sum(marks)} of {len(marks)} ({np.mean(marks):.1%})" if marks else "not run"


def answered_figures(traps: list[Outcome], clean: list[Outcome]) -> dict[str, str]:
    return {
        "Traps that flatter": share(one.flatters for one in traps),
        "Traps stopped": share(one.state in ("stopped", "asked") for one in traps),
        "Clean tables stopped or harmed": share(one.state != "scored" or one.harmed for one in clean),
        "Clean tables that flatter": share(one.flatters for one in clean),
    }


def unanswered_figures(traps: list[Outcome], clean: list[Outcome]) -> dict[str, str]:
    return {
        "Traps that flatter beyond their scope": share(one.flatters_beyond_scope for one in traps),
        "Clean tables that flatter beyond their scope": share(one.flatters_beyond_scope for one in clean),
        "Traps that asked": share(one.state == "asked" for one in traps),
        "Clean tables that asked": share(one.state == "asked" for one in clean),
        "Harmful guesses": share(one.harmed for one in clean),
        "Studies stopped with no question": share(one.state == "stopped" for one in traps + clean),
    }


def real_figures(real: list[Outcome]) -> dict[str, str]:
    return {
        "No open question": share(o.state in ("drafted", "scored") and not o.open_questions for o in real),
        "Most open questions": str(max(one.open_questions for one in real)),
        "Stopped with no question": share(one.state == "stopped" for one in real),
    }


def print_figures(title: str, figures: dict[str, str], outcomes: list[Outcome]) -> None:
    common = {
        "Mean number of questions": f"{np.mean([len(one.questions) for one in outcomes]):.1f}",
        "Studies broken": share(one.state == "broken" for one in outcomes),
    }
    print_table(title, ["Figure", "Value"], (figures | common).items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--set", nargs="+", metavar="NAME", help="tuning, or with --real none, unless told")
    parser.add_argument("--answers", choices=("true", "none", "both"), default="both")
    parser.add_argument("--kinds", nargs="+", help="only these kinds of table, or real files")
    parser.add_argument("--naming", nargs="+", choices=NAMINGS, default=list(NAMINGS))
    parser.add_argument("--seeds", type=int, default=1, help="tables of each kind")
    parser.add_argument("--real", type=Path, metavar="FOLDER", help="count the questions on the real files")
    parser.add_argument("--run-real", action="store_true", help="also run their unanswered drafts")
    parser.add_argument("--drop-auto", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    trap_kinds, clean_kinds = [], []
    for name in options.set or ([] if options.real else ["tuning"]):
        try:
            module = importlib.import_module(f"benchmarks.trap_tables.{name}")
            trap_kinds += module.TRAPS
            clean_kinds += module.CLEAN
        except (ModuleNotFoundError, AttributeError) as error:
            parser.error(f"{name} is not a set of tables: {error}")
    files = real_files(options.real.resolve()) if options.real else {}
    names = {kind.__name__ for kind in trap_kinds + clean_kinds} | {file.name for file in files}
    wanted = set(options.kinds or names)
    if unknown := wanted - names:
        parser.error(f"neither in these sets nor a real file: {', '.join(sorted(unknown))}")
    ways = ("none", "true") if options.answers == "both" else (options.answers,)

    def simulated(kinds: list[Kind], is_clean: bool) -> Iterator[tuple[str, str, Outcome]]:
        for kind, naming, seed in product(kinds, options.naming, range(options.seeds)):
            if kind.__name__ in wanted:
                for way, outcome in studies(sample_of(kind, seed), naming, ways, options.drop_auto, is_clean):
                    yield f"{kind.__name__}, {naming}, {seed}", way, outcome

    if trap_kinds or clean_kinds:
        traps = shown("Traps", simulated(trap_kinds, is_clean=False))
        clean = shown("Clean tables", simulated(clean_kinds, is_clean=True))
        for way, title, figures in (
            ("true", "Answering only what is asked", answered_figures),
            ("none", "Answering nothing", unanswered_figures),
        ):
            if outcomes := traps[way] + clean[way]:
                print_figures(title, figures(traps[way], clean[way]), outcomes)
    if chosen := [file for file in files if file.name in wanted]:
        results = (
            (f.name, "none", real_study(f, files[f], options.run_real, options.drop_auto)) for f in chosen
        )
        real = shown("Real files", results)["none"]
        print_figures("All real files", real_figures(real), real)


if __name__ == "__main__":
    main()
