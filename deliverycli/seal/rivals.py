"""Taking rivals from outside into a study's freeze, and holding them to its test rows before the claim."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np

from deliverycli.data.hashing import Hashes
from deliverycli.errors import ChainError, DataError, ProtocolError
from deliverycli.format_1.records import RELEASE
from deliverycli.format_1.rows import development_frames
from deliverycli.ledger.entries import Scoring
from deliverycli.ledger.records import AgainstPrevious
from deliverycli.ledger.rule import SMALL_SHARE
from deliverycli.models.estimator.user_code import OwnFiles
from deliverycli.models.frozen import MODEL, RECIPE, Recipe, model_folder, open_frozen
from deliverycli.models.records import FixedRival, Freezing
from deliverycli.models.rivals import (
    ONE_FOR_EACH,
    PREDICTIONS,
    frozen_predictions,
    read_kept,
    read_predictions,
)
from deliverycli.protocol.candidates import Blend, Estimator
from deliverycli.protocol.schema import PREVIOUS, Rival
from deliverycli.seal.binding import section_digests
from deliverycli.seal.fitted import FITTED, FittedRows, read_by
from deliverycli.seal.live import known_scorings, labelled, last_passed, model_of, own_scorings
from deliverycli.seal.procedure import splits_digest
from deliverycli.seal.rounds import first_round
from deliverycli.seal.sealed_rows import sealed_id_keys, sealed_keys
from deliverycli.store.arrays import unpack
from deliverycli.store.manifest import (
    RESULT,
    Damaged,
    Manifest,
    is_unchanged,
    read_manifest,
    read_verified,
    value_sha256,
)
from deliverycli.store.publishing import Output
from deliverycli.store.splits import load_split
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import count, listing

_ROWS_TO_TRY = 1000  # validation rows, on which a frozen rival must work before it is accepted

Kept = tuple[FixedRival, dict[str, bytes]]


def take_in(study: Study, rival: Rival, place: int, output: Output, own: OwnFiles) -> FixedRival:
    """Copies a frozen model or a file of predictions into the freeze step."""
    fixed = FixedRival(name=rival.name, kind=rival.kind, source=rival.source, place=place)
    if rival.predictions:
        fixed, files = _predictions(study, fixed, output)
    elif rival not in (study.protocol.test.compare or ()):  # it comes with round 2
        fixed, files = _of_first_round(study, fixed)
    elif rival.source == PREVIOUS:
        fixed, files = _previous(study, fixed)
    else:
        fixed, files = _named(study, fixed, output)
    own.add(fixed.code)
    if files and not study.has_custodian:
        _check(study, fixed, files.__getitem__)
    for name, content in files.items():
        output.write(fixed.file(name), content)
    return fixed


def take_again(original: Study, place: int, output: Output, own: OwnFiles) -> FixedRival:
    """Copies a rival from the original study's freeze step, for a reviewer's replay."""
    fixed = (original.result(Step.FREEZE, Freezing).rivals or ())[place - 1]
    own.add(fixed.code)
    for name in original.chain.manifest(Step.FREEZE).files:
        if name.startswith(fixed.file("")):
            output.write(name, original.read(Step.FREEZE, name))
    return fixed


def check_rivals(study: Study) -> None:
    """Checks each outside rival against the test rows, which a custodian's seal hides until the test."""
    for rival in study.result(Step.FREEZE, Freezing).outside_rivals:
        if not rival.is_recorded:
            _check(study, rival, partial(read_kept, study, rival))


def previous_digest(study: Study) -> str | None:
    """The digest of the model that was frozen as `previous`, if the freeze step holds one."""
    rival = study.result(Step.FREEZE, Freezing).previous
    if rival is None or rival.is_absent or rival.is_recorded:
        return None
    return _model_digest(study.chain.manifest(Step.FREEZE), rival.file(""))


def is_previous_outdated(study: Study, known: Sequence[Scoring]) -> bool:
    """Whether freezing again would give another `previous`, as after a test on another machine."""
    if (rival := study.result(Step.FREEZE, Freezing).previous) is None:
        return False
    if claimed := _claimed(study, known):
        recorded = _recorded(claimed)
        return recorded is not None and recorded.model != previous_digest(study)
    live = last_passed(study, own_scorings(study, known))
    return not rival.is_absent if live is None else rival.tested != live.claim.model_id


def _previous(study: Study, fixed: FixedRival) -> Kept:
    """The live model as a rival. For a test that is claimed already, the one that was live before it."""
    known = known_scorings(study)
    claimed = _claimed(study, known)
    earlier = list(takewhile(lambda scoring: scoring is not claimed, own_scorings(study, known)))
    recorded = _recorded(claimed)
    as_recorded: Kept = fixed.model_copy(update={"is_recorded": True}), {}
    try:
        if (scoring := last_passed(study, earlier)) is None:
            return as_recorded if recorded else (fixed.model_copy(update={"is_absent": True}), {})
        live = model_of(study, scoring)
    except ChainError:
        if recorded:
            return as_recorded
        raise
    has_met = live.is_refit and _has_met_test_rows(study, live.folder)
    folder = live.chain.root / Step.FREEZE if has_met else live.folder
    if recorded and recorded.model != _model_digest(read_manifest(folder)):
        return as_recorded
    return _frozen(study, fixed.model_copy(update={"tested": scoring.claim.model_id}), folder)


def _of_first_round(study: Study, fixed: FixedRival) -> Kept:
    """The model that round 1 scored, whether or not it passed."""
    known = known_scorings(study)
    first = first_round(study, sealed_keys(study).rows, known)
    # The study may have been given a new name for its second round.
    namesake = replace(
        study, protocol=study.protocol.model_copy(update={"name": first.claim.study}), _kept={}
    )
    try:
        scored = model_of(namesake if namesake.folder.is_dir() else study, first, "the model of round 1")
    except ChainError:
        if (claimed := _claimed(study, known)) and claimed.result and claimed.result.previous:
            return fixed.model_copy(update={"is_recorded": True}), {}
        raise
    return _frozen(study, fixed, scored.chain.root / Step.FREEZE)


def _claimed(study: Study, known: Sequence[Scoring]) -> Scoring | None:
    """The first test with this study's splits and plan."""
    plan, splits = section_digests(study.sections), splits_digest(study)
    same = (scoring for scoring in known if scoring.claim.procedure.splits == splits)
    return next((one for one in same if plan.items() <= one.claim.procedure.settings.items()), None)


def _recorded(scoring: Scoring | None) -> AgainstPrevious | None:
    """What a test recorded of its rival `previous`, if it had one."""
    recorded = scoring.result.previous if scoring and scoring.result else None
    return recorded if recorded and recorded.model else None


def _model_digest(manifest: Manifest, prefix: str = "") -> str:
    return value_sha256([manifest.files[prefix + name] for name in (RECIPE, MODEL)])


def _predictions(study: Study, fixed: FixedRival, output: Output) -> Kept:
    if not (path := study.base / fixed.source).is_file():
        raise DataError(
            f"there is no file {path}, with the predictions of {fixed.name!r}.",
            f"Check the path. To get the rows to predict: {study.command('export', '--blind', 'DIR')}",
        )
    content = read_predictions(study.protocol, fixed.name, output.source(fixed.source))
    return fixed.model_copy(update={"files": (fixed.source,)}), {PREDICTIONS: content}


def _named(study: Study, fixed: FixedRival, output: Output) -> Kept:
    """The frozen model in a folder that the protocol names. A change to its files makes the freeze stale."""
    folder = _folder_of(study, fixed)
    watched = tuple(Path(os.path.relpath(folder / name, study.base)).as_posix() for name in (RECIPE, MODEL))
    kept = _frozen(study, fixed.model_copy(update={"files": watched}), folder)
    for name in watched:
        output.source(name)
    return kept


def _frozen(study: Study, fixed: FixedRival, folder: Path) -> Kept:
    """A rival and its files from a `freeze` or `refit` folder, once it has predicted some validation rows."""
    try:
        manifest = read_manifest(folder)
        if manifest.step not in (Step.FREEZE, Step.REFIT):
            raise Damaged(f"{folder} holds another step")
        files = {name: read_verified(folder, manifest, name) for name in (RECIPE, MODEL)}
        carried = read_verified(folder, manifest, FITTED) if FITTED in manifest.files else None
        freezing = Freezing.model_validate_json(read_verified(folder, manifest, RESULT))
    except Damaged as damage:
        raise ChainError(
            f"the rival {fixed.name!r} is no intact frozen model: {damage}.",
            "Restore it, or give another study's folder or a whole copy of its freeze folder.",
        ) from None

    recipe = open_frozen(files[RECIPE], files.__getitem__, None).recipe
    if recipe.target != study.protocol.target:
        raise ProtocolError(
            f"the rival {fixed.name!r} predicts {recipe.target}, and this study {study.protocol.target}.",
            "Compare models of the same target, under the same name.",
        )
    runs_code = isinstance(recipe.model.candidate, Estimator | Blend)
    code = {name: manifest.sources[name] for name in freezing.code(manifest)} if runs_code else {}
    code_folder = _code_folder(study, fixed, folder, code)
    frozen = open_frozen(files[RECIPE], files.__getitem__, study.base / code_folder)
    sample = load_split(study, "validation").take(slice(_ROWS_TO_TRY)).frame
    frozen_predictions(study, fixed.name, frozen, sample, is_strict=True)

    files[FITTED] = carried or _fitted_beside(study, fixed, folder, manifest, recipe).to_json()
    found = {
        "model": labelled(frozen, folder, manifest).recipe.label,
        "code_folder": code_folder,
        "code": tuple((Path(code_folder) / name).as_posix() for name in code),
    }
    return fixed.model_copy(update=found), files


def _has_met_test_rows(study: Study, refit: Path) -> bool:
    """Whether a refit was fitted on the study's test rows, so that the scored model must stand in."""
    try:
        met = FittedRows.model_validate_json(read_verified(refit, read_manifest(refit), FITTED))
    except Damaged:  # which is worded when the rival is read
        return False
    return not study.has_custodian and met.share_of_test_rows(study) > SMALL_SHARE


def _folder_of(study: Study, fixed: FixedRival) -> Path:
    path = study.base / fixed.source
    if not path.is_dir():
        raise DataError(
            f"there is no folder {path}, with the frozen model of {fixed.name!r}.",
            f"Give another study's folder, such as runs/NAME, or a copy of its freeze folder, or {PREVIOUS}.",
        )
    folder = model_folder(path)
    if folder.resolve() == (study.folder / Step.FREEZE).resolve():
        raise ProtocolError(
            f"the rival {fixed.name!r} is this study's own model, which freeze is about to replace.",
            f"For its last scored model, write frozen: {PREVIOUS}.",
        )
    return folder


def _code_folder(study: Study, fixed: FixedRival, folder: Path, code: dict[str, str]) -> str:
    """The folder with an estimator's unchanged modules and files: this protocol's, or its own."""
    for base in (study.base, *folder.resolve().parents[2:3]):
        if all((base / name).is_file() and is_unchanged(base / name, code[name]) for name in code):
            return Path(os.path.relpath(base, study.base)).as_posix()
    raise ChainError(
        f"the rival {fixed.name!r} needs {listing(code)} as they were when it was frozen.",
        "Put them beside this protocol, and keep newer code in a module of another name.",
    )


def _fitted_beside(
    study: Study, fixed: FixedRival, folder: Path, manifest: Manifest, recipe: Recipe
) -> FittedRows:
    """The rows behind a model of format 1, which only the study around it can tell."""
    if (frames := development_frames(folder, manifest)) is None:
        raise DataError(
            f"the rival {fixed.name!r} was frozen by {RELEASE}, and does not say which rows it has met.",
            "Give its study's whole folder, with data/ and select/ as they were, or freeze it again.",
        )
    ours, theirs = load_split(study, "validation").frame, frames[0]
    alike = [name for name in read_by(recipe) if ours[name].dtype.kind == theirs[name].dtype.kind]
    return FittedRows.from_frames(frames, alike)


def _check(study: Study, rival: FixedRival, read: Callable[[str], bytes]) -> None:
    """Refuses predictions with the wrong ids, and a model that was fitted or chosen on the test rows."""
    if rival.kind == "predictions":
        _check_ids(study, rival, unpack(read(PREDICTIONS))["ids"])
        return
    share = FittedRows.model_validate_json(read(FITTED)).share_of_test_rows(study)
    rows = sealed_keys(study).rows.test.rows
    shared = round(share * rows)
    met = f"the rival {rival.name!r} was fitted or chosen on about {shared:,} of these {rows:,} test rows."
    if share > SMALL_SHARE:
        raise DataError(
            met,
            "A model flatters itself on rows that it has met: remove it, or test on rows that are new to it.",
        )
    if shared:
        study.progress.notice(f"In its favour, {met}")


def _check_ids(study: Study, rival: FixedRival, given: Hashes) -> None:
    """Refuses ids that are not exactly the test rows'. It gives only counts, as an id is a test value."""
    name = study.protocol.id
    wanted = sealed_id_keys(study)
    if repeats := len(wanted) - len(np.unique(wanted)):
        raise DataError(
            f"{count(repeats, 'test row has', 'test rows have')} the {name} of another, "
            f"so the predictions of {rival.name!r} cannot be matched.",
            "Give role: id to a column that names each row once.",
        )
    missing, unknown = len(np.setdiff1d(wanted, given)), len(np.setdiff1d(given, wanted))
    faults = [f"is missing {missing:,} of the {count(len(wanted), 'test row')}"] if missing else []
    if unknown:
        faults.append(f"has {count(unknown, 'unknown id')}, which no test row has")
    if faults:
        path = study.base / rival.source
        raise DataError(f"{path}, the predictions of {rival.name!r}, {listing(faults)}.", ONE_FOR_EACH)
