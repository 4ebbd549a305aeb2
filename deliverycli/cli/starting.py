"""The init command."""

import shlex
from pathlib import Path

from pydantic import ValidationError

from deliverycli.cli.layout import Parts, heading, paragraph, table, unbroken
from deliverycli.cli.terminal import Terminal
from deliverycli.drafting.records import Copied, Drafted
from deliverycli.errors import UsageError
from deliverycli.protocol.sources import Reading
from deliverycli.steps import init
from deliverycli.wording import count, listing

MOST_PROPOSALS = 20


def start(
    terminal: Terminal,
    data: Path | None,
    target: str | None,
    example: str | None,
    output: Path | None,
    reading: dict[str, str | None],
) -> None:
    written: Drafted | Copied
    if example is not None and data is None and target is None:
        written = init.copy_example(example, output)
    elif example is None and data is not None and target is not None:
        written = init.draft(data, target, output, _reading(reading), terminal)
    else:
        raise UsageError(
            "init takes a data file and --target, or --example alone.",
            "Try: deliverycli init sales.csv --target price, or: deliverycli init --example delivery",
        )
    command = shlex.join(["deliverycli", "run", written.path])
    terminal.document = written.model_dump(mode="json") | {"next": command}
    parts = _copied(written) if isinstance(written, Copied) else _drafted(written)
    terminal.show(*parts, "", unbroken("Next:", command))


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
    if draft.questions:
        parts += ["", heading("Only you can say", "", "marked ASK in the file")]
        parts.append(table([], [("-", question) for question in draft.questions]))
    return parts


def _copied(copy: Copied) -> Parts:
    parts: Parts = [heading("Init", f"wrote {listing([copy.path, *copy.data_files])}")]
    if copy.missing_files:
        parts.append(
            paragraph(f"It needs {listing(copy.missing_files)}; its first comment says where to get it.")
        )
    return parts
