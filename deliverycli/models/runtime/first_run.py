"""The first study after an install compiles every kernel, so that no later one has to wait."""

import logging
import subprocess
import sys

from deliverycli.threads import in_threads

GROUPS = ("trees", "others")
"""Of the fits in `warm_up`. They share no kernel, as two processes must not write one kernel's cache."""


class FirstRun:
    """numba calls on it under its one lock, so no two threads are here at once."""

    def __init__(self) -> None:
        self._jobs: int | None = None
        self._is_announced = False

    def expect_fits(self, jobs: int) -> None:
        """Without this, as in a service that only predicts, each kernel is compiled when it is needed."""
        self._jobs = jobs

    def announce(self) -> None:
        if not self._is_announced:
            self._is_announced = True
            logging.getLogger(__name__).info("Compiling the models. This takes some seconds, once.")

    def compile_all(self) -> bool:
        """Whether it was tried, which happens once at most. It takes processes to use several cores."""
        if self._jobs is None or self._is_announced:
            return False
        self.announce()
        in_threads(_warm_up, GROUPS, self._jobs)
        return True


def _warm_up(group: str) -> None:
    """If it fails, the kernels are still compiled as they are needed. `-P` keeps the user's folder out."""
    command = [sys.executable, "-P", "-m", "deliverycli.models.runtime.warm_up", group]
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)


FIRST_RUN = FirstRun()
