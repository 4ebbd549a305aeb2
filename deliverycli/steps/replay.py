"""Recompute the finished steps in a scratch folder, from the protocol and the source data, and compare."""

import json
import math
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from deliverycli.errors import ChainError
from deliverycli.ledger.entries import Claim
from deliverycli.models.scoring import Predicted, load_predicted
from deliverycli.seal.records import TestResult
from deliverycli.seal.results import entries_in
from deliverycli.steps.rehearsal import rehearse
from deliverycli.steps.verification import Check
from deliverycli.store.manifest import RESULT
from deliverycli.store.splits import load_sealed
from deliverycli.store.steps import STUDY_STEPS, Step
from deliverycli.store.study import Study
from deliverycli.wording import listing

_TOLERANCE = 1e-6  # arithmetic differs in its last digits between machines
_MOST_SHOWN = 5


def replay_checks(study: Study) -> Iterator[Check]:
    """Stops at the first difference, so rows that differ from the claimed ones are never opened."""
    with tempfile.TemporaryDirectory(prefix="deliverycli-replay-") as scratch:
        again = Study(study.path, study.protocol, study.document, Path(scratch), study.jobs, study.progress)
        for step in filter(study.is_done, STUDY_STEPS):
            compare = _test_differences if step == Step.TEST else _step_differences
            if differences := compare(study, again, step)[:_MOST_SHOWN]:
                problem = "\n".join(
                    [f"the {step} step comes out differently when it is run again.", *differences]
                )
                yield Check.failing(f"replay {step}", ChainError(problem, _remedy(study, again, step)))
                return
            same_bytes = (
                step != Step.TEST and again.chain.manifest(step).files == study.chain.manifest(step).files
            )
            detail = "the same bytes" if same_bytes else "the same figures"
            yield Check(subject=f"replay {step}", state="ok", details=(detail,))


def _step_differences(study: Study, again: Study, step: Step) -> list[str]:
    import_module(f"deliverycli.steps.{step}").run(again)
    stored, fresh = (json.loads(side.read(step, RESULT)) for side in (study, again))
    differences = list(_differences(stored, fresh, step))
    if step == Step.FREEZE and not differences:
        changed = rehearse(study).differences(rehearse(again))
        return [f"the frozen model differs in {listing(changed)}"] if changed else []
    return differences


def _test_differences(study: Study, again: Study, step: Step) -> list[str]:
    claim = entries_in(study.chain)[0].body
    assert isinstance(claim, Claim)
    if changed := claim.procedure.differences(rehearse(again)):
        return [f"the ledger's claim differs in {listing(changed)}, so no test row was opened"]
    stored, fresh = load_predicted(study), Predicted.of(again, load_sealed(again))
    recorded, found = study.result(step, TestResult).evaluation, fresh.evaluate(again)
    differences = list(_differences(recorded.model_dump(mode="json"), found.model_dump(mode="json"), step))
    scale = _TOLERANCE * float(np.std(fresh.predicted))
    if len(stored.rows) != len(fresh.rows) or not np.allclose(
        stored.predicted, fresh.predicted, _TOLERANCE, scale
    ):
        differences.append("the stored predictions are not the model's")
    return differences


def _differences(stored: Any, fresh: Any, key: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(fresh, dict):
        for name in stored | fresh:
            yield from _differences(stored.get(name), fresh.get(name), f"{key}.{name}")
    elif isinstance(stored, list) and isinstance(fresh, list) and len(stored) == len(fresh):
        for place, pair in enumerate(zip(stored, fresh, strict=True)):
            yield from _differences(*pair, f"{key}[{place}]")
    elif not _is_close(stored, fresh):
        yield f"{key} is stored as {stored!r:.70} and comes out as {fresh!r:.70}"


def _is_close(stored: Any, fresh: Any) -> bool:
    if isinstance(stored, float) and isinstance(fresh, float):
        return math.isclose(stored, fresh, rel_tol=_TOLERANCE, abs_tol=1e-9)
    return bool(stored == fresh)


def _remedy(study: Study, again: Study, step: Step) -> str:
    then = study.chain.manifest(step).versions
    now = again.chain.manifest(Step.FREEZE if step == Step.TEST else step).versions
    if changed := [
        f"{name} {version}" for name, version in then.items() if now.get(name, version) != version
    ]:
        return f"It was computed with {listing(changed)}: try again with those."
    return (
        "Its files were rewritten, or an estimator gives another answer each time; do not rely on the result."
    )
