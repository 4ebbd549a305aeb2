"""The program ends when its work does."""

import subprocess
import sys

import pytest

from tests.ledger.world import new_study

pytest.importorskip("sklearn")


def test_an_estimators_workers_do_not_hold_the_pipe_open(tmp_path):
    bagging = {"class": "sklearn.ensemble.BaggingRegressor", "params": {"n_estimators": 2, "n_jobs": 2}}
    study = new_study(tmp_path, candidates=[{"model": "estimator", **bagging}])
    study.ok("split")
    study.ok("audit")

    # Left alone, idle workers would wait for 300 seconds.
    command = [sys.executable, "-m", "deliverycli", *study.arguments("select")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)

    assert done.returncode == 0, done.stderr
    assert "leaked" not in done.stderr
