"""The program's entry point, and the one place where a failure becomes an exit code."""

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

import typer

from deliverycli.cli.commands import app
from deliverycli.cli.terminal import Terminal
from deliverycli.errors import Bug, DiskError, Failure, UsageError

if TYPE_CHECKING:
    from multiprocessing.process import BaseProcess

INTERRUPTED = 130  # as a shell reports SIGINT
READER_GONE = 141  # and SIGPIPE
SECONDS_TO_TIDY = 1  # after an interrupt, before the process is ended


def execute(arguments: Sequence[str]) -> int:
    """Runs one command line and returns its exit code."""
    terminal = Terminal(as_json="--json" in arguments)
    code, failure = 0, None
    try:
        with terminal.relaying():
            command = typer.main.get_command(app)
            code = (
                command.main(arguments or ["--help"], "deliverycli", standalone_mode=False, obj=terminal) or 0
            )
    except Exception as error:
        failure = _as_failure(error)
    if code == INTERRUPTED:
        terminal.notice("Interrupted. Nothing is half written; run the same command to go on.")
    terminal.close(failure)
    return failure.exit_code if failure else code


def _as_failure(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    if hasattr(error, "format_message"):  # typer's complaints about the command line
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "deliverycli"
        return UsageError(error.format_message(), f"See: {command} --help")
    if isinstance(error, OSError):
        place = f" ({error.filename})" if error.filename else ""
        return DiskError(
            f"the disk refused: {error.strerror or error}{place}.",
            "Check the path, its permissions and the free space. Nothing is lost, and running again is safe.",
        )
    if isinstance(error, MemoryError):
        return DiskError("the machine ran out of memory.", "Lower --jobs or the models' size, and run again.")
    if os.environ.get("DELIVERYCLI_DEBUG"):
        traceback.print_exception(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return Bug(
        f"this is a bug in deliverycli: {type(error).__name__}: {error} ({Path(frame.filename).name}, "
        f"line {frame.lineno})",
        "Please report it, with the output of the same command under DELIVERYCLI_DEBUG=1.",
    )


def main() -> NoReturn:
    # Imports make most of this program's objects, and none of them is garbage.
    gc.set_threshold(500_000)
    # OpenBLAS's idle threads would spin for 2**28 cycles, on cores that our own threads need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # numpy cannot use what pyarrow's own allocator holds on to, which is a sixth of a large study's memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Looking for pydantic's plug-ins reads every installed package's metadata.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    signal.signal(signal.SIGINT, _interrupt)
    _reserve_standard_output()
    try:
        code = execute(sys.argv[1:])
    except KeyboardInterrupt:
        code = INTERRUPTED
    except BrokenPipeError:
        code = READER_GONE
    except SystemExit as leaving:  # typer exits after completing a word, and with 1 when the pipe is closed
        code = READER_GONE if leaving.code else 0
    except OSError:  # the output itself cannot be written
        code = DiskError.exit_code
    if _workers():  # they would outlive us and hold a pipe open, unless their library gets to end them
        sys.exit(code)
    # Tearing the interpreter down would take longer than a small step does.
    os._exit(code)


def _workers() -> list["BaseProcess"]:
    """The processes that a user's estimator has started, as for `n_jobs`."""
    library = sys.modules.get("multiprocessing.process")
    return library.active_children() if library else []


def _reserve_standard_output() -> None:
    """Sends whatever a library or an estimator prints, even from C, to standard error."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed, as by some daemons
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
    own = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout = os.fdopen(own, "w", encoding=sys.stdout.encoding, errors="backslashreplace")


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Raises `KeyboardInterrupt`, and soon ends the process anyway, as every write is safe from a kill."""
    threading.Timer(SECONDS_TO_TIDY, _abandon).start()
    raise KeyboardInterrupt


def _abandon() -> NoReturn:
    for worker in _workers():
        worker.terminate()
    os._exit(INTERRUPTED)
