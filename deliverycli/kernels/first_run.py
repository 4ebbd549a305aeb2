"""The first study after an install compiles every kernel, so that no later one has to wait."""

import logging
import subprocess
import sys

from deliverycli.threads import in_threads

GROUPS = ("trees", "others")
"""The groups of fits in `warm_up`. They share no kernel, as two processes must not write one's cache."""


class FirstRun:
    """What a cache miss sets off. numba calls it under its lock, so no two threads are here at once."""

    def __init__(self) -> None:
        self._jobs: int | None = None
        self._is_announced = False

    def expect_fits(self, jobs: int) -> None:
        """Have the next cache miss compile every kernel. A process that only predicts compiles its own."""
        self._jobs = jobs

    def announce(self) -> None:
        if not self._is_announced:
            self._is_announced = True
            logging.getLogger(__name__).info("Compiling the models. This takes some seconds, once.")

    def compile_all(self) -> bool:
        """Fill the cache from child processes, once and only if fits are expected. True if it tried."""
        if self._jobs is None or self._is_announced:
            return False
        self.announce()
        in_threads(_warm_up, GROUPS, self._jobs)
        return True


def _warm_up(group: str) -> None:
    """Compile a group in a child process. If that fails, its kernels are compiled as they are needed."""
    # `-P` keeps the user's folder off the import path.
    command = [sys.executable, "-P", "-m", "deliverycli.models.runtime.warm_up", group]
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)


FIRST_RUN = FirstRun()
