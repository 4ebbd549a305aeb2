"""The time that this process has spent on compiling, which is no part of any candidate's fit."""

import time
from threading import Lock


class Stopwatch:
    """Runs while there have been more starts than stops, so threads that wait together count once."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._running = 0
        self._seconds = self._since = 0.0

    def start(self) -> None:
        self._advance(1)

    def stop(self) -> None:
        self._advance(-1)

    def seconds(self) -> float:
        return self._advance(0)

    def _advance(self, starts: int) -> float:
        with self._lock:
            now = time.monotonic()
            if self._running:
                self._seconds += now - self._since
            self._running, self._since = self._running + starts, now
            return self._seconds


COMPILING = Stopwatch()
