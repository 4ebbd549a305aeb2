"""Time and peak memory, and Markdown tables of them. Needs Linux or macOS."""

import multiprocessing
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10  # in the units of ru_maxrss

# A child's peak memory starts from its parent's, so a small process stands between this one and it.
WATCHER = """\
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:])
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(code)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Finished(Cost):
    output: str

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {self.megabytes:,.0f} MB"


def measure_command(command: Sequence[str], **options: Any) -> Finished:
    """The wall time and peak memory of a whole process, which must succeed. `options` go to `run`."""
    done = subprocess.run(
        [sys.executable, "-c", WATCHER, *command], capture_output=True, text=True, **options
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    seconds, peak = map(float, done.stderr.splitlines()[-1].split())
    return Finished(seconds, peak / MEGABYTE, done.stdout)


def measure_call(call: Callable[[], Any], enough: float = 0.3) -> tuple[Any, Cost]:
    """The result, the least CPU time in `enough` seconds of trying, and one call's rise in peak memory."""
    before, times = _peak(), []
    while sum(times) < enough:
        start = time.process_time()
        result = call()
        times.append(time.process_time() - start)
        if len(times) == 1:
            megabytes = _peak() - before
    return result, Cost(min(times), megabytes)


def in_child(call: Callable[[], Any]) -> Any:
    """Run `call` in a forked process, where it has its own peak memory and leaves no thread spinning."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(call()))
    child.start()
    sender.close()
    result = receiver.recv()
    child.join()
    return result


def _peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MEGABYTE


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row as it arrives."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
