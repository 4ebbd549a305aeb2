"""The init command: its questions at a terminal, and its summary."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError
from rich.text import Text

from deliverycli.audit.records import Question
from deliverycli.cli.layout import Parts, heading, paragraph, styled, table, unbroken
from deliverycli.cli.terminal import Terminal
from deliverycli.drafting.records import Copied, Drafted
from deliverycli.errors import UsageError
from deliverycli.files.location import Query
from deliverycli.protocol.sources import Reading
from deliverycli.shell import command_line
from deliverycli.steps import init
from deliverycli.wording import count, did_you_mean, listing

if TYPE_CHECKING:
    from deliverycli.drafting.answers import Given


def can_ask(terminal: Terminal) -> bool:
    """Whether a person is there."""
    is_a_terminal = sys.stdin is not None and sys.stdin.isatty() and terminal.stdout.isatty()
    return is_a_terminal and not terminal.as_json


@dataclass
class Interview:
    terminal: Terminal
    has_ended: bool = False

    def ask(self, question: Question, given: "Given") -> "Given":
        """The answers with this one added. An empty line passes a question over, and the input's end all."""
        if self.has_ended:
            return given
        self.terminal.show("", styled(question.text, "bold"))
        if question.kind == "after" and question.columns[1:]:
            numbered = "   ".join(f"{place}={name}" for place, name in enumerate(question.columns, 1))
            self.terminal.show(paragraph(numbered))
        while typed := self._line(question):
            try:
                return _answered(question, typed, given)
            except ValueError as error:
                self.terminal.notice(f"{error.args[0]}. {error.args[1]}")
        return given

    def _line(self, question: Question) -> str:
        choices = {
            "after": "numbers or names, all, or none" if question.columns[1:] else "y or n",
            "horizon": f"a span such as {question.plain[1]}, or none if you will know no earlier value",
            "objective": "median, mean or quantiles",
        }.get(question.kind, "y or n")
        self.terminal.stdout.write(f"  [{choices}; Enter if unsure] ")
        self.terminal.stdout.flush()
        line = sys.stdin.readline()
        self.has_ended = not line
        return line.strip()


def _answered(question: Question, typed: str, given: "Given") -> "Given":
    """Raises `ValueError(problem, remedy)`."""
    from deliverycli.drafting.answers import checked_setting

    if question.kind in ("horizon", "objective"):
        flag = question.plain[0]
        return given.with_flags([flag, checked_setting(flag, typed)])
    is_a_list = question.kind == "after" and len(question.columns) > 1
    if typed.lower() in (("all",) if is_a_list else ("y", "yes")):
        return given.with_flags(question.careful)
    if typed.lower() in ("n", "no", "none"):
        return given.with_plain(question, question.columns)
    if not is_a_list:
        raise ValueError(f"{typed!r} is no answer", "Type y or n.")
    spellings = {name.casefold(): name for name in question.columns}
    spellings |= {str(place): name for place, name in enumerate(question.columns, 1)}
    words = [word.strip() for word in typed.casefold().split(",")]
    words = [each for word in words for each in ([word] if word in spellings else word.split())]
    spans = {word: re.fullmatch(r"(\d\d?)-(\d\d?)", word) for word in words if word not in spellings}
    ranges = {word: map(str, range(int(ends[1]), int(ends[2]) + 1)) for word, ends in spans.items() if ends}
    words = [each for word in words for each in ranges.get(word, [word])]
    if unknown := next((word for word in words if word not in spellings), None):
        remedy = did_you_mean(unknown, question.columns) or "Type numbers from the list, as in 1 3."
        raise ValueError(f"{unknown!r} is not in the list", remedy)
    late = [spellings[word] for word in words]
    return given.with_more("after", late).with_plain(question, (n for n in question.columns if n not in late))


MOST_PROPOSALS = 20

_HOW_TO_ANSWER = (
    "Run init again with your answers' flags added, or with --assume careful. "
    "Or answer in the file, under answers.open."
)


def start(
    terminal: Terminal,
    data: Path | Query | None,
    target: str | None,
    example: str | None,
    output: Path | None,
    reading: dict[str, str | None],
    flags: list[str],
) -> None:
    written: Drafted | Copied
    if example is not None and data is None and target is None and not flags:
        written = init.copy_example(example, output)
    elif example is None and data is not None and target is not None:
        ask = Interview(terminal).ask if can_ask(terminal) else None
        written = init.draft(data, target, output, _reading(reading), terminal, flags, ask)
    else:
        raise UsageError(
            "init takes a data file and --target, or --example alone.",
            "Try: deliverycli init sales.csv --target price, or: deliverycli init --example delivery",
        )
    command = command_line(["deliverycli", "run", written.path])
    is_waiting = isinstance(written, Drafted) and any(question.open for question in written.questions)
    advice = [paragraph(_HOW_TO_ANSWER)] if is_waiting else []
    terminal.document = written.model_dump(mode="json") | {"next": command}
    parts = _copied(written) if isinstance(written, Copied) else _drafted(written)
    terminal.show(*parts, *advice, "", unbroken("Next:", command))


def _reading(options: dict[str, str | None]) -> Reading:
    try:
        return Reading.model_validate({key: value for key, value in options.items() if value is not None})
    except ValidationError as error:
        detail = error.errors()[0]
        problem, *remedy = detail.get("ctx", {}).get("error", ValueError(detail["msg"].lower())).args
        raise UsageError(
            f"--{detail['loc'][0]}: {problem}.", "".join(remedy) or "See: deliverycli init --help"
        ) from None


def _drafted(draft: Drafted) -> Parts:
    parts: Parts = [
        heading("Init", f"{draft.path} predicts {draft.target} from {count(draft.features, 'feature')}")
    ]
    if proposals := [(entry.subject, entry.setting, entry.reason) for entry in draft.proposals]:
        parts.append(table(["column", "proposed", "because"], proposals[:MOST_PROPOSALS]))
    if len(proposals) > MOST_PROPOSALS:
        parts.append(paragraph(f"{len(proposals) - MOST_PROPOSALS:,} more are explained in the file.", "dim"))
    if draft.doubts:
        parts += ["", heading("Check how the file was read", "", "marked ASK in the file")]
        parts.append(table([], [("-", doubt) for doubt in draft.doubts]))
    for is_open, title, note in (
        (False, "Only you can say", "optional; if you skip these, the verdict states its limits"),
        (True, "Open questions", "the study stops at the audit until they are answered"),
    ):
        if questions := [question for question in draft.questions if question.open == is_open]:
            parts += [
                "",
                heading(title, "", note),
                table([], [("-", _with_flags(each)) for each in questions]),
            ]
    return parts


def _with_flags(question: Question) -> Text:
    careful, plain = command_line(question.careful), command_line(question.plain)
    flags = {
        "after": "For each: --after COLUMN if it is not known; --feature COLUMN if it is, and will recur",
        "horizon": f"{plain} (as drafted), another span, or {careful}",
        "objective": f"{plain} (as drafted), mean, 0.9 or 0.5,0.9",
    }.get(question.kind, f"Yes: {careful}   No: {plain}")
    return styled(question.text) + styled(f"\n{flags}", "cyan")


def _copied(copy: Copied) -> Parts:
    parts: Parts = [heading("Init", f"wrote {listing([copy.path, *copy.data_files])}")]
    if copy.missing_files:
        parts.append(
            paragraph(f"It needs {listing(copy.missing_files)}; its first comment says where to get it.")
        )
    return parts
