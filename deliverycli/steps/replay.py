"""`verify --replay`: compute the finished steps again in a scratch folder, and compare.

A result belongs to the release that made it. Where another release's step comes out differently, the replay
names that release and goes on from the stored step. Only a difference in this release's own work fails.
"""

import json
import math
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.errors import CandidateError, ChainError, DataError, ProtocolError, SealError
from deliverycli.format_1.records import RELEASES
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
from deliverycli.store.changes import differences
from deliverycli.store.manifest import FORMAT, RESULT
from deliverycli.store.publishing import library_versions
from deliverycli.store.steps import STUDY_STEPS, Step
from deliverycli.store.study import Study
from deliverycli.wording import listing

_MOST_SHOWN = 5  # differences in one step


class Replayed(NamedTuple):
    """What the replay of one step found."""

    step: Step
    state: Literal["ok", "note", "failed"]
    details: tuple[str, ...]
    hint: str | None = None


def replay(study: Study) -> Iterator[Replayed]:
    """Replays each finished step in order, and stops at the first that fails."""
    with tempfile.TemporaryDirectory(prefix="deliverycli-replay-") as scratch:
        again = study.moved_to(Path(scratch))
        for step in filter(study.is_done, (*STUDY_STEPS, Step.REFIT)):
            yield (replayed := _replay_step(study, again, step))
            if replayed.state == "failed":
                return
            if _other_release(study, step):
                _take_stored(study, again, step)


def model_differences(study: Study) -> list[str]:
    """How the study's frozen model differs from the claimed one, whose bytes were another machine's."""
    try:
        if study.has_custodian and not study.key:
            return claim_in(study.chain).procedure.differences(rehearse(study))
        return _test_differences(study, study, with_figures=not _other_release(study, Step.TEST))
    except ChainError as damage:
        return [damage.message]


def _replay_step(study: Study, again: Study, step: Step) -> Replayed:
    if step == Step.TEST and study.has_custodian and not study.key:
        return Replayed(step, "note", ("needs the custodian's --key",))
    release = _other_release(study, step)
    try:
        found = _differences(study, again, step)[:_MOST_SHOWN]
    except (CandidateError, DataError, ProtocolError) as refusal:
        # This release may refuse what another allowed, but none can do without the source files.
        if not release or not all(map(study.has_source, study.chain.manifest(step).sources)):
            raise
        found = refusal.message.splitlines()[:1]
    if not found:
        return Replayed(step, "ok", (_sameness(study, again, step),))
    if release:
        said = f"was made by {release}, and this release computes it differently: replay it with that one"
        return Replayed(step, "note", (said, *found))
    problem = f"the {step} step comes out differently when it is run again."
    return Replayed(step, "failed", (problem, *found), _hint(study, again, step))


def _other_release(study: Study, step: Step) -> str | None:
    """The name of the release that made a step, or None if this one did."""
    manifest = study.chain.manifest(step)
    version = manifest.versions.get("deliverycli")
    is_ours = (manifest.format, version) == (FORMAT, library_versions()["deliverycli"])
    return None if is_ours else RELEASES.get(manifest.format, f"deliverycli {version}")


def _differences(study: Study, again: Study, step: Step) -> list[str]:
    """Runs a step in the scratch study `again`, and says how it differs from the stored one."""
    if step == Step.TEST:
        return _test_differences(study, again)
    if step == Step.REFIT:
        _take_stored(study, again, Step.TEST)  # a replayed test is compared, and never published
    execute(again, step, Options(replayed=study))
    again.chain.forget()
    stored, fresh = (json.loads(side.read(step, RESULT)) for side in (study, again))
    if found := _figure_differences(study, stored, fresh, step):
        return found
    if step == Step.FREEZE and (changed := rehearse(study).differences(rehearse(again))):
        return [f"the frozen model differs in {listing(changed)}"]
    if step == Step.REFIT and not _predict_alike(_refit_predictions(study), _refit_predictions(again)):
        return ["the refit differs in its predictions"]
    return []


def _take_stored(study: Study, again: Study, step: Step) -> None:
    shutil.rmtree(again.folder / step, ignore_errors=True)
    shutil.copytree(study.folder / step, again.folder / step, copy_function=shutil.copyfile)
    again.chain.forget()


def _refit_predictions(study: Study) -> Floats:
    refit, _ = open_at(study.folder / Step.REFIT, study.base)
    return refit.predicted(load_predicted(study).rows.frame, study.jobs)


def _test_differences(study: Study, again: Study, with_figures: bool = True) -> list[str]:
    """How the stored test differs from one with the model in `again`, which must be the claimed model."""
    (scoring,) = scorings(entries_in(study.chain))
    claim = scoring.claim
    try:
        rows = open_sealed(again, claim, Claimant(again, rehearse(again)).procedure_as_in(claim))
    except SealError as refusal:
        return [refusal.message]
    result, fresh = study.result(Step.TEST, TestResult), Predicted.of_test_rows(again, rows)
    found = []
    if with_figures:
        now, _ = evaluate_claim(again, scoring, fresh)
        now = now if result.has_rows else withheld(study, claim, now, fresh)
        stored = result.evaluation.model_dump(mode="json")
        found = _figure_differences(study, stored, now.model_dump(mode="json"), Step.TEST)
    if result.has_rows and not _predict_alike(load_predicted(study).outputs, fresh.outputs):
        found.append("the stored predictions are not the model's")
    return found


def _predict_alike(stored: Floats, fresh: Floats) -> bool:
    scale = TOLERANCE * float(np.std(fresh))
    return len(stored) == len(fresh) and np.allclose(stored, fresh, TOLERANCE, scale)


def _figure_differences(study: Study, stored: Any, fresh: Any, step: Step) -> list[str]:
    """A line for each figure that differs beyond the last digits."""
    # The last bits of simulated rows differ between machines, and so does their digest.
    is_simulated = isinstance(study.protocol.data, Simulation)
    is_older = _other_release(study, step)  # so it may not have recorded every figure
    return [
        f"{study.document.spell(key)} is stored as {was!r:.70} and comes out as {now!r:.70}"
        for key, was, now in differences(stored, fresh, (step,))
        if not _is_close(was, now)
        and not (is_simulated and key[-1] == "digest")
        and not (is_older and was is None)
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
    """The likely cause of a difference: other versions of libraries, or else rewritten files."""
    then = study.chain.manifest(step)
    now = again.chain.manifest(Step.FREEZE if step == Step.TEST else step).versions
    if changed := [
        f"{name} {version}" for name, version in then.versions.items() if now.get(name, version) != version
    ]:
        return f"It was computed with {listing(changed)}: try again with those."
    return (
        "Its files were rewritten, or an estimator gives another answer each time; do not rely on the result."
    )
