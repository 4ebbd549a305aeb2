"""Keeping a study's estimators out of a process that is not ours, such as a notebook's.

To learn which files an estimator reads, a step imports its modules afresh and adds an audit hook, which
Python cannot remove. So `deliverycli.run` gives such a study a process of its own.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from deliverycli.errors import DiskError, Failure
from deliverycli.models.estimator.user_code import keeping_modules
from deliverycli.protocol.candidates import Estimator
from deliverycli.store.study import Study

T = TypeVar("T")


def run_isolated(study: Study, work: Callable[[Study], T]) -> T:
    """Return `work(study)` or raise its `Failure`, in a child process if a candidate is an estimator.

    The work and its result must be picklable. All that the child prints goes to `sys.stderr`.
    """
    if not any(isinstance(candidate, Estimator) for candidate in study.protocol.candidates):
        with keeping_modules():  # A frozen rival may still be an estimator.
            return work(study)
    with tempfile.TemporaryDirectory() as folder:
        call = Path(folder, "call")
        call.write_bytes(pickle.dumps((work, study)))
        outcome = _ask_child(call)
    if isinstance(outcome, Failure):
        raise outcome
    return outcome


def _ask_child(call: Path) -> Any:
    with subprocess.Popen(
        [sys.executable, "-P", "-u", "-m", __name__, call],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONIOENCODING": "utf-8"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as child:
        try:
            for line in child.stdout or ():
                sys.stderr.write(line)
            status = child.wait()
        finally:
            child.kill()  # After an interrupt. A step appears whole or not at all.
    answer = call.with_name("answer")
    if status or not answer.exists():
        raise DiskError(
            f"the process that ran the study's estimators ended with status {status}.",
            "See what it printed. If memory ran out, free some or lower jobs, and run the study again.",
        )
    return pickle.loads(answer.read_bytes())


def _answer(call: Path) -> None:
    """In the child: make the call that this file holds, and write the outcome beside it."""
    work, study = pickle.loads(call.read_bytes())
    try:
        outcome = work(study)
    except Failure as failure:
        outcome = failure
    call.with_name("answer").write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
