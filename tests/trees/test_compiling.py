"""What the first run after an install pays for, and where that shows."""

import pytest
from numba.core.compiler_lock import global_compiler_lock

from deliverycli.models import stopwatch
from deliverycli.models.trees.coding import measure_steps
from deliverycli.models.trees.grower import grow_trees
from deliverycli.models.workers import seconds_of, timed


def test_one_compiled_grower_serves_every_kind_of_tree(forest, boosting, mixed):
    for rows in (100, 20_000):
        data = mixed(rows)
        forest(*data, trees=1, max_depth=2)
        forest(*data, trees=1, max_depth=2, draws="sequential")
        boosting(*data, trees=1, max_depth=2, bins="exact")
    assert len(grow_trees.signatures) == len(measure_steps.signatures) == 1


def test_a_fit_is_not_charged_for_compiling(monkeypatch):
    now = [0.0]
    for clock in ("time", "monotonic"):
        monkeypatch.setattr(stopwatch.time, clock, lambda: now[0])

    def spend(seconds):
        now[0] += seconds

    def fit():
        spend(2)
        with global_compiler_lock:
            spend(7)
            with global_compiler_lock:
                spend(1)
        spend(1)

    assert seconds_of([timed(fit), timed(spend, 4)]) == pytest.approx(7)
