"""Independent tasks on several threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Self, TypeVar

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


class ThreadPool:
    """Threads that can be given work many times over. The caller's is one, as waking it costs time."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._helpers = ThreadPoolExecutor(max(1, size - 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._helpers.shutdown()

    def map(self, work: Callable[[_Task], _Result], tasks: Sequence[_Task]) -> list[_Result]:
        """The results of `work`, in the order of `tasks`."""
        waiting, results = iter(range(len(tasks))), {}

        def take_turns() -> None:
            try:
                for number in waiting:
                    results[number] = work(tasks[number])
            finally:
                list(waiting)  # After a failure or an interrupt, leave the others nothing to start.

        helpers = [self._helpers.submit(take_turns) for _ in range(min(self.size, len(tasks)) - 1)]
        take_turns()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return [results[number] for number in range(len(tasks))]


def in_threads(work: Callable[[_Task], _Result], tasks: Sequence[_Task], jobs: int) -> list[_Result]:
    """The results of `work`, in the order of `tasks`."""
    if min(jobs, len(tasks)) <= 1:
        return [work(task) for task in tasks]
    with ThreadPool(jobs) as pool:
        return pool.map(work, tasks)


def spans(count: int, size: int) -> list[range]:
    """`range(count)` in consecutive pieces of at most `size`."""
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def single_threaded() -> AbstractContextManager[object]:
    """Limits numpy's BLAS to one thread, since more would change the last bits."""
    limit: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limit


@cache
def _libraries() -> Any:
    import numpy  # noqa: F401 - the controller knows only what is loaded
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
