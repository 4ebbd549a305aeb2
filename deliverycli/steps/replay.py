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

from deliverycli.arrays import Floats
from deliverycli.errors import ChainError, SealError
from deliverycli.format_1.protocol import as_format_1
from deliverycli.format_1.records import RELEASE
from deliverycli.format_1.replay import is_expected, is_format_1
from deliverycli.ledger.entries import scorings
from deliverycli.ledger.records import TOLERANCE
from deliverycli.models.frozen import open_at
from deliverycli.models.scoring import Predicted, load_predicted
from deliverycli.protocol.sources import Simulation
from deliverycli.seal.claim import Claimant
from deliverycli.seal.custody.withholding import withheld
from deliverycli.seal.procedure import rehearse
from deliverycli.seal.records import TestResult
from deliverycli.seal.results import claim_in, entries_in
from deliverycli.seal.sealed_rows import open_sealed
from deliverycli.steps.runner import Options, execute
from deliverycli.steps.test import evaluate_claim
from deliverycli.steps.verify import Verified
from deliverycli.store.changes import differences
from deliverycli.store.manifest import RESULT
from deliverycli.store.steps import STUDY_STEPS, Step
from deliverycli.store.study import Study
from deliverycli.wording import listing

_MOST_SHOWN = 5


def replay(study: Study) -> Iterator[Verified]:
    """Stops at the first difference, so rows that differ from the claimed ones are never opened."""
    with tempfile.TemporaryDirectory(prefix="deliverycli-replay-") as scratch:
        again = Study(
            study.path, study.protocol, study.document, Path(scratch), study.jobs, study.progress, study.key
        )
        for step in filter(study.is_done, (*STUDY_STEPS, Step.REFIT)):
            subject = f"replay {step}"
            if step == Step.TEST and study.has_custodian and not study.key:
                yield Verified(subject=subject, state="note", details=("needs the custodian's --key",))
                continue
            found = _differences(study, again, step)[:_MOST_SHOWN]
            if not found:
                yield Verified(subject=subject, state="ok", details=(_sameness(study, again, step),))
            elif step in (Step.DATA, Step.AUDIT) and is_format_1(study.chain, step):
                said = (
                    f"was made by {RELEASE}, and this release does it differently, so the stored one is used"
                )
                yield Verified(subject=subject, state="note", details=(said, *found))
            else:
                problem = "\n".join([f"the {step} step comes out differently when it is run again.", *found])
                yield Verified.failing(subject, ChainError(problem, _hint(study, again, step)))
                return
            # Later steps must know rows of format 1 for what they are, even where they came out the same.
            if is_format_1(study.chain, step) and (found or step == Step.DATA):
                _take_stored(study, again, step)


def model_differences(study: Study) -> list[str]:
    """How the study's frozen model differs from the claimed one, whose bytes were another machine's."""
    try:
        if study.has_custodian and not study.key:
            return claim_in(study.chain).procedure.differences(rehearse(study))
        return _test_differences(study, study)
    except ChainError as damage:
        return [damage.message]


def _differences(study: Study, again: Study, step: Step) -> list[str]:
    if step == Step.TEST:
        return _test_differences(study, again)
    if step == Step.REFIT:
        _take_stored(study, again, Step.TEST)  # a replayed test is compared, and never published
    as_then = (
        replace(again, protocol=as_format_1(again.protocol)) if is_format_1(study.chain, step) else again
    )
    execute(as_then, step, Options(replayed=study))
    again.chain.forget()
    stored, fresh = (json.loads(side.read(step, RESULT)) for side in (study, again))
    if found := _figure_differences(study, stored, fresh, step):
        return found
    if step == Step.FREEZE and (changed := rehearse(study).differences(rehearse(again))):
        return [f"the frozen model differs in {listing(changed)}"]
    if step == Step.REFIT and not _predict_alike(_by_refit(study), _by_refit(again)):
        return ["the refit differs in its predictions"]
    return []


def _take_stored(study: Study, again: Study, step: Step) -> None:
    shutil.rmtree(again.folder / step, ignore_errors=True)
    shutil.copytree(study.folder / step, again.folder / step)
    again.chain.forget()


def _by_refit(study: Study) -> Floats:
    refit, _ = open_at(study.folder / Step.REFIT, study.base)
    return refit.predicted(load_predicted(study).rows.frame, study.jobs)


def _test_differences(study: Study, again: Study) -> list[str]:
    (scoring,) = scorings(entries_in(study.chain))
    claim = scoring.claim
    try:
        rows = open_sealed(again, claim, Claimant(again, rehearse(again)).procedure_as_in(claim))
    except SealError as refusal:
        return [refusal.message]
    result, fresh = study.result(Step.TEST, TestResult), Predicted.of_test_rows(again, rows)
    # Format 1 learned prediction intervals in another way, so those that it froze are used.
    now, _ = evaluate_claim(study if is_format_1(study.chain, Step.FREEZE) else again, scoring, fresh)
    if not result.has_rows:
        now = withheld(study, claim, now, fresh)
    found = _figure_differences(
        study, result.evaluation.model_dump(mode="json"), now.model_dump(mode="json"), Step.TEST
    )
    if result.has_rows and not _predict_alike(load_predicted(study).predicted, fresh.predicted):
        found.append("the stored predictions are not the model's")
    return found


def _predict_alike(stored: Floats, fresh: Floats) -> bool:
    scale = TOLERANCE * float(np.std(fresh))
    return len(stored) == len(fresh) and np.allclose(stored, fresh, TOLERANCE, scale)


def _figure_differences(study: Study, stored: Any, fresh: Any, step: Step) -> list[str]:
    # The last bits of simulated rows differ between machines, and so does their digest.
    is_simulated = isinstance(study.protocol.data, Simulation)
    return [
        f"{study.document.spell(key)} is stored as {was!r:.70} and comes out as {now!r:.70}"
        for key, was, now in differences(stored, fresh, (step,))
        if not _is_close(was, now)
        and not (is_simulated and key[-1] == "digest")
        and not is_expected(study.chain, step, key, was, now)
    ]


def _sameness(study: Study, again: Study, step: Step) -> str:
    has_same_bytes = (
        step != Step.TEST and again.chain.manifest(step).files == study.chain.manifest(step).files
    )
    return "the same bytes" if has_same_bytes else "the same figures"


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
