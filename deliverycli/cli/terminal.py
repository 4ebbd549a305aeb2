"""Where output goes: results to standard output, progress and notices to standard error."""

import json
import logging
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TextIO

from deliverycli.errors import Failure
from deliverycli.progress import Advance, Progress

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

SECONDS_BETWEEN_LOG_LINES = 10

# The terminal would obey these in a user's text, and not show them.
_CONTROLS = (*range(32), *range(127, 160))
_DIRECTION_MARKS = (*range(0x202A, 0x202F), *range(0x2066, 0x206A))
_VISIBLE = {code: f"\\x{code:02x}" for code in _CONTROLS if chr(code) != "\n"}
_VISIBLE |= {code: f"\\u{code:04x}" for code in _DIRECTION_MARKS}


def visible(text: object) -> str:
    return str(text).translate(_VISIBLE)


class Terminal(Progress):
    """With `as_json`, a command's results gather in `document`, which `close` prints once."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.document: dict[str, Any] = {}
        self.stdout, self.stderr = sys.stdout, sys.stderr

    @cached_property
    def _results(self) -> "Console":
        return _console(self.stdout)

    @cached_property
    def _notices(self) -> "Console":
        return _console(self.stderr)

    def show(self, *parts: "RenderableType") -> None:
        if self.as_json:
            return
        with self._results.capture() as capture:
            for part in parts:
                # A command or a path is never broken across lines, so that it can be copied.
                self._results.print(part, soft_wrap=bool(getattr(part, "no_wrap", False)))
        self.stdout.write("".join(f"{line.rstrip()}\n" for line in capture.get().splitlines()))
        self.stdout.flush()

    def notice(self, text: str) -> None:
        self._notices.print(visible(text), style="yellow", soft_wrap=True)

    @contextmanager
    def task(self, label: str, total: int | None = None) -> Iterator[Advance]:
        if self.stderr.isatty() and self._notices.is_interactive:
            meter = bar(self._notices, visible(label), total)
        else:
            meter = log_lines(self.stderr, visible(label), total)
        with meter as advance:
            yield advance

    @contextmanager
    def relaying(self) -> Iterator[None]:
        """Shows the package's log and any library's warnings as notices."""
        log, handler = logging.getLogger("deliverycli"), _Relay(self)
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: self.notice(f"Warning: {message}")
                yield
        finally:
            log.removeHandler(handler)

    def close(self, failure: Failure | None) -> None:
        if failure:
            self.document["error"] = {"kind": failure.kind, "message": failure.message, "hint": failure.hint}
            self.stdout.flush()
            self._notices.print("Error:", style="bold red", end=" ")
            self._notices.print(visible(failure), soft_wrap=True)
        if self.as_json and self.document:
            self.stdout.write(json.dumps(self.document, indent=2, allow_nan=False) + "\n")
        self.stdout.flush()


class _Relay(logging.Handler):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress = progress

    def emit(self, record: logging.LogRecord) -> None:
        self._progress.notice(record.getMessage())


def _console(file: Any) -> "Console":
    from rich.console import Console

    console = Console(file=file, markup=False, emoji=False, highlight=False)
    console.width = min(console.width, 100)  # longer lines are hard to read
    return console


@contextmanager
def bar(console: "Console", label: str, total: int | None) -> Iterator[Advance]:
    from rich import progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task(label, total=total)
        yield lambda amount: display.advance(task, amount)


@contextmanager
def log_lines(log: TextIO, label: str, total: int | None) -> Iterator[Advance]:
    """Reports progress by a plain line now and then, and by none for quick work."""
    amounts: list[int] = []
    started, finished = time.monotonic(), threading.Event()

    def report() -> None:
        while not finished.wait(SECONDS_BETWEEN_LOG_LINES):
            share = f"{sum(amounts) / total:.0%}, " if total else ""
            log.write(f"{label}: {share}{time.monotonic() - started:.0f} s\n")
            log.flush()

    threading.Thread(target=report, daemon=True).start()
    try:
        yield amounts.append
    finally:
        finished.set()
