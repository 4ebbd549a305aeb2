"""Taking rivals from outside into a study's freeze, and holding them to its test rows before the claim."""

import os
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np

from deliverycli.data.hashing import Hashes
from deliverycli.errors import ChainError, DataError, ProtocolError
from deliverycli.format_1.fitted import development_frames
from deliverycli.format_1.records import RELEASE
from deliverycli.ledger.rule import SMALL_SHARE
from deliverycli.models.frozen import MODEL, RECIPE, Recipe, model_folder, open_frozen
from deliverycli.models.own_code import OwnFiles
from deliverycli.models.records import FixedRival, Freezing, model_label
from deliverycli.models.rivals import (
    ONE_FOR_EACH,
    PREDICTIONS,
    frozen_predictions,
    id_keys,
    read_kept,
    read_predictions,
)
from deliverycli.protocol.candidates import Blend, Estimator
from deliverycli.protocol.schema import PREVIOUS, Rival
from deliverycli.seal.binding import section_digests
from deliverycli.seal.fitted import FITTED, FittedRows, read_by
from deliverycli.seal.live import refit_of, refuse_altered
from deliverycli.seal.procedure import splits_digest
from deliverycli.seal.results import claim_in
from deliverycli.seal.sealed_rows import keys_of_test_rows, sealed_keys
from deliverycli.store.archive import is_kept, kept_chains
from deliverycli.store.arrays import unpack
from deliverycli.store.chain import Chain
from deliverycli.store.hashing import is_unchanged
from deliverycli.store.manifest import RESULT, Damaged, Manifest, read_manifest, read_verified
from deliverycli.store.publishing import Output
from deliverycli.store.splits import load_split
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import count, listing

_ROWS_TO_TRY = 1000

Kept = tuple[FixedRival, dict[str, bytes]]


def take_in(study: Study, rival: Rival, place: int, output: Output, own: OwnFiles) -> FixedRival:
    """Copies a frozen model or a file of predictions into the freeze step."""
    fixed = FixedRival(name=rival.name, kind=rival.kind, source=rival.source, place=place)
    fixed, files = _predictions(study, fixed, output) if rival.predictions else _frozen(study, fixed, output)
    own.add(fixed.code)
    if files and not study.has_custodian:
        _check(study, fixed, files.__getitem__)
    for name, content in files.items():
        output.write(fixed.file(name), content)
    return fixed


def take_again(original: Study, place: int, output: Output, own: OwnFiles) -> FixedRival:
    """For a reviewer's replay: the study's own copy, which the claim binds."""
    fixed = (original.result(Step.FREEZE, Freezing).rivals or ())[place - 1]
    own.add(fixed.code)
    for name in original.chain.manifest(Step.FREEZE).files:
        if name.startswith(fixed.file("")):
            output.write(name, original.read(Step.FREEZE, name))
    return fixed


def check_rivals(study: Study) -> None:
    """Before the claim. Under a custodian's seal it is the first time that the test rows are at hand."""
    for rival in study.result(Step.FREEZE, Freezing).outside_rivals:
        _check(study, rival, partial(read_kept, study, rival))


def previous_chain(study: Study) -> Chain | None:
    """That of the study's last scored model. To a test that was scored already, it is the one before it."""
    plan, splits = section_digests(study.sections), splits_digest(study)

    def is_earlier(chain: Chain) -> bool:
        if chain.alone(Step.TEST).state == "altered":
            return True
        claimed = claim_in(chain).procedure
        return claimed.splits != splits or not plan.items() <= claimed.settings.items()

    # A test that was replaced stays behind for a while, beside its copy.
    chains = kept_chains(study.folder) + ([] if is_kept(study.chain) else [study.chain])
    scored = (chain for chain in chains if chain.alone(Step.TEST).state != "missing")
    if not (earlier := list(takewhile(is_earlier, scored))):
        return None
    refuse_altered(earlier[-1], Step.TEST)
    return earlier[-1]


def _predictions(study: Study, fixed: FixedRival, output: Output) -> Kept:
    if not (path := study.base / fixed.source).is_file():
        raise DataError(
            f"there is no file {path}, with the predictions of {fixed.name!r}.",
            f"Check the path. To get the rows to predict: {study.command('export', '--blind', 'DIR')}",
        )
    content = read_predictions(study.protocol, fixed.name, output.source(fixed.source))
    return fixed.model_copy(update={"files": (fixed.source,)}), {PREDICTIONS: content}


def _frozen(study: Study, fixed: FixedRival, output: Output) -> Kept:
    watched: tuple[str, ...] = ()
    if fixed.source != PREVIOUS:
        folder, digest = _folder_of(study, fixed), None
        watched = tuple(
            Path(os.path.relpath(folder / name, study.base)).as_posix() for name in (RECIPE, MODEL)
        )
    elif chain := previous_chain(study):
        folder, digest = chain.root / Step.FREEZE, chain.manifest(Step.TEST).parents[Step.FREEZE]
        if (refit := refit_of(chain)) and not _has_met_test_rows(study, refit):
            folder, digest = refit, None
    else:
        return fixed.model_copy(update={"is_absent": True}), {}
    try:
        manifest = read_manifest(folder)
        if digest not in (None, manifest.digest) or manifest.step not in (Step.FREEZE, Step.REFIT):
            raise Damaged(f"{folder} holds another step or model")
        files = {name: read_verified(folder, manifest, name) for name in (RECIPE, MODEL)}
        carried = read_verified(folder, manifest, FITTED) if FITTED in manifest.files else None
        freezing = Freezing.model_validate_json(read_verified(folder, manifest, RESULT))
    except Damaged as damage:
        raise ChainError(
            f"the rival {fixed.name!r} is no intact frozen model: {damage}.",
            "Restore it, or give another study's folder or a whole copy of its freeze folder.",
        ) from None
    for name in watched:
        output.source(name)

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
        "model": model_label(recipe.model.candidate.name, recipe.untested),
        "files": watched,
        "code_folder": code_folder,
        "code": tuple((Path(code_folder) / name).as_posix() for name in code),
    }
    return fixed.model_copy(update=found), files


def _has_met_test_rows(study: Study, refit: Path) -> bool:
    """Until new rows come, it is the scored model that a study can be compared with, and not its refit."""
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
    """Where an estimator's modules and files lie as they were: beside this protocol, or beside its own."""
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
    if (frames := development_frames(folder, manifest)) is None:
        raise DataError(
            f"the rival {fixed.name!r} was frozen by {RELEASE}, and does not say which rows it has met.",
            "Give its study's whole folder, with data/ and select/ as they were, or freeze it again.",
        )
    ours, theirs = load_split(study, "validation").frame, frames[0]
    alike = [name for name in read_by(recipe) if ours[name].dtype.kind == theirs[name].dtype.kind]
    return FittedRows.from_frames(frames, alike)


def _check(study: Study, rival: FixedRival, read: Callable[[str], bytes]) -> None:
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
    """Counts alone are told, since a test row's id is one of its values."""
    name = study.protocol.id
    wanted = keys_of_test_rows(study, lambda frame: id_keys(frame[name]))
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
