"""Where fitting tasks run: on this machine's threads, or on a cluster (see `cluster`)."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from deliverycli.kernels.stopwatch import COMPILING


class Done(NamedTuple):
    """A task's result, and when it ran."""

    value: Any
    started: float
    ended: float
    compiling: float  # seconds between those in which kernels were compiled or loaded
    files_read: tuple[tuple[str, str], ...] = ()  # paths and digests of a worker's own, by the user's code


def timed(work: Callable[..., Any], *arguments: Any) -> Done:
    started, compiled = time.time(), COMPILING.seconds()
    value = work(*arguments)
    compiling = COMPILING.seconds() - compiled
    return Done(value, started, time.time(), compiling)


def seconds_of(done: Sequence[Done]) -> float:
    """The time from the first task's start to the last one's end, less the longest wait for the compiler."""
    span = max(task.ended for task in done) - min(task.started for task in done)
    return max(0.0, span - max(task.compiling for task in done))


class Workers(Protocol):
    ahead: int
    """How many fits to start before waiting for the first."""
    threads: int
    """How many threads one task may use."""

    def share(self, value: Any) -> Any:
        """What to pass to tasks in place of a large value, so that it travels once."""

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Any: ...

    def submit_own_code(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """`work` gets one more argument: the folder in which it finds the user's modules and files."""

    def wait(self, task: Any) -> Done: ...


class Threads:
    """`Workers` on this machine."""

    ahead = 0  # one fit fills the cores, and a second would double the memory

    def __init__(self, pool: ThreadPoolExecutor, threads: int, base: Path | None) -> None:
        self._pool = pool
        self.threads = threads
        self._base = base

    def share(self, value: Any) -> Any:
        return value

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Future[Done]:
        return self._pool.submit(timed, work, *arguments)

    def submit_own_code(self, work: Callable[..., Any], *arguments: Any) -> Future[Done]:
        return self.submit(work, *arguments, self._base)

    def wait(self, task: Future[Done]) -> Done:
        return task.result()


@contextmanager
def local_workers(jobs: int, base: Path | None = None) -> Iterator[Workers]:
    pool = ThreadPoolExecutor(jobs)
    try:
        yield Threads(pool, jobs, base)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
