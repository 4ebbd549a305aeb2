"""The init command."""

import shlex
from pathlib import Path

from pydantic import ValidationError
from rich.text import Text

from deliverycli.audit.records import Question
from deliverycli.cli.interview import Interview, can_ask
from deliverycli.cli.layout import Parts, heading, paragraph, styled, table, unbroken
from deliverycli.cli.terminal import Terminal
from deliverycli.drafting.records import Copied, Drafted
from deliverycli.errors import UsageError
from deliverycli.protocol.sources import Reading
from deliverycli.steps import init
from deliverycli.wording import count, listing

MOST_PROPOSALS = 20

_HOW_TO_ANSWER = (
    "Run init again with your answers' flags added, or with --assume careful. "
    "Or answer in the file, under answers.open."
)


def start(
    terminal: Terminal,
    data: Path | None,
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
    command = shlex.join(["deliverycli", "run", written.path])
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
        (False, "Only you can say", "unanswered, the verdict states where the score holds"),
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
    careful, plain = shlex.join(question.careful), shlex.join(question.plain)
    flags = {
        "after": "For each: --after COLUMN if it is not known, or --feature COLUMN if it is",
        "horizon": f"{plain} (as drafted), another span, or {careful}",
        "objective": f"{plain} (as drafted), mean or 0.9",
    }.get(question.kind, f"Yes: {careful}   No: {plain}")
    return styled(question.text) + styled(f"\n{flags}", "cyan")


def _copied(copy: Copied) -> Parts:
    parts: Parts = [heading("Init", f"wrote {listing([copy.path, *copy.data_files])}")]
    if copy.missing_files:
        parts.append(
            paragraph(f"It needs {listing(copy.missing_files)}; its first comment says where to get it.")
        )
    return parts
