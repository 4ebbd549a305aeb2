"""`verify --replay`: compute the finished steps again in a scratch folder, and compare."""

import json
import math
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from deliverycli.errors import ChainError, SealError
from deliverycli.format_1.protocol import as_released
from deliverycli.format_1.records import RELEASE, Subject
from deliverycli.ledger.records import TOLERANCE
from deliverycli.models.scoring import Predicted, load_predicted
from deliverycli.protocol.sources import Simulation
from deliverycli.seal.claim import Claimant
from deliverycli.seal.procedure import rehearse
from deliverycli.seal.records import TestResult
from deliverycli.seal.results import claim_in
from deliverycli.seal.sealed_rows import open_sealed
from deliverycli.seal.withholding import withheld
from deliverycli.steps.runner import Options, execute
from deliverycli.steps.verify import Verified
from deliverycli.store.changes import differences
from deliverycli.store.manifest import RESULT
from deliverycli.store.steps import STUDY_STEPS, Step
from deliverycli.store.study import Study
from deliverycli.wording import listing

_MOST_SHOWN = 5
_OF_INTERVALS = {"coverage", "prediction_intervals"}


def replay(study: Study) -> Iterator[Verified]:
    """Stops at the first difference, so rows that differ from the claimed ones are never opened."""
    with tempfile.TemporaryDirectory(prefix="deliverycli-replay-") as scratch:
        again = Study(
            study.path, study.protocol, study.document, Path(scratch), study.jobs, study.progress, study.key
        )
        for step in filter(study.is_done, STUDY_STEPS):
            subject, manifest = f"replay {step}", study.chain.manifest(step)
            if step == Step.TEST and study.has_custodian and not study.key:
                yield Verified(subject=subject, state="note", details=("needs the custodian's --key",))
                continue
            found = (
                _test_differences(study, again)
                if step == Step.TEST
                else _step_differences(study, again, step)
            )[:_MOST_SHOWN]
            if not found:
                same_bytes = step != Step.TEST and again.chain.manifest(step).files == manifest.files
                yield Verified(
                    subject=subject, state="ok", details=(f"the same {'bytes' if same_bytes else 'figures'}",)
                )
            elif manifest.format == 1 and step in (Step.DATA, Step.AUDIT):
                said = (
                    f"was made by {RELEASE}, and this release does it differently, so the stored one is used"
                )
                yield Verified(subject=subject, state="note", details=(said, *found))
            else:
                problem = "\n".join([f"the {step} step comes out differently when it is run again.", *found])
                yield Verified.failing(subject, ChainError(problem, _hint(study, again, step)))
                return
            if found:
                shutil.rmtree(again.folder / step)
                shutil.copytree(study.folder / step, again.folder / step)
                again.chain.forget()


def model_differences(study: Study) -> list[str]:
    """How the study's frozen model differs from the claimed one, whose bytes were another machine's."""
    try:
        if study.has_custodian and not study.key:
            return claim_in(study.chain).procedure.differences(rehearse(study))
        return _test_differences(study, study)
    except ChainError as damage:
        return [damage.message]


def _step_differences(study: Study, again: Study, step: Step) -> list[str]:
    is_older = study.chain.manifest(step).format == 1
    older = replace(again, protocol=as_released(again.protocol))
    execute(older if is_older else again, step, Options(replayed=study))
    again.chain.forget()
    stored, fresh = (json.loads(side.read(step, RESULT)) for side in (study, again))
    found = _figure_differences(study, stored, fresh, step)
    if step == Step.FREEZE and not found and (changed := rehearse(study).differences(rehearse(again))):
        return [f"the frozen model differs in {listing(changed)}"]
    return found


def _test_differences(study: Study, again: Study) -> list[str]:
    claim = claim_in(study.chain)
    try:
        rows = open_sealed(again, claim, Claimant(again, rehearse(again)).procedure_as_in(claim))
    except SealError as refusal:
        return [refusal.message]
    result, fresh = study.result(Step.TEST, TestResult), Predicted.of_test_rows(again, rows)
    now = fresh.evaluate(
        study if _has_older_intervals(study) else again, widen=not isinstance(claim.rows, Subject)
    )
    if not result.has_rows:
        now = withheld(study, claim, now, fresh)
    found = _figure_differences(
        study, result.evaluation.model_dump(mode="json"), now.model_dump(mode="json"), Step.TEST
    )
    if not result.has_rows:
        return found
    stored, scale = load_predicted(study), TOLERANCE * float(np.std(fresh.predicted))
    if len(stored.rows) != len(rows) or not np.allclose(stored.predicted, fresh.predicted, TOLERANCE, scale):
        found.append("the stored predictions are not the model's")
    return found


def _figure_differences(study: Study, stored: Any, fresh: Any, step: Step) -> list[str]:
    # The last bits of simulated rows differ between machines, and so does their digest.
    is_simulated = isinstance(study.protocol.data, Simulation)
    is_older = study.chain.manifest(step).format == 1
    return [
        f"{study.document.spell(key)} is stored as {was!r:.70} and comes out as {now!r:.70}"
        for key, was, now in differences(stored, fresh, (step,))
        if not (_is_close(was, now) or (is_simulated and key[-1] == "digest") or (is_older and was is None))
        and not (is_older and key[-1] == "windows")
        and not (key[-1] == "outlook" and was is None and study.chain.manifest(Step.SELECT).format == 1)
        and not (is_older and step == Step.STRESS and _is_widened(key, was, now))
        and not (step == Step.STRESS and _has_older_intervals(study) and _OF_INTERVALS.intersection(key))
    ]


def _has_older_intervals(study: Study) -> bool:
    """Format 1 learned prediction intervals in another way, so those that it froze cannot be made again."""
    return study.chain.manifest(Step.FREEZE).format == 1


def _is_widened(key: tuple[str | int, ...], was: Any, now: Any) -> bool:
    """Format 1 made no allowance for heavy tails, so an interval may now reach further."""
    if key[-2] not in ("score", "improvement") or None in (was, now):
        return False
    return (key[-1] == "low" and now < was) or (key[-1] == "high" and now > was)


def _is_close(stored: Any, fresh: Any) -> bool:
    are_figures = isinstance(stored, float) and isinstance(fresh, float)
    return are_figures and math.isclose(stored, fresh, rel_tol=TOLERANCE, abs_tol=1e-9)


def _hint(study: Study, again: Study, step: Step) -> str:
    then = study.chain.manifest(step)
    if then.format == 1:
        return f"This result was made by {RELEASE}, which computes it differently: replay it with that."
    now = again.chain.manifest(Step.FREEZE if step == Step.TEST else step).versions
    if changed := [
        f"{name} {version}" for name, version in then.versions.items() if now.get(name, version) != version
    ]:
        return f"It was computed with {listing(changed)}: try again with those."
    return (
        "Its files were rewritten, or an estimator gives another answer each time; do not rely on the result."
    )
