"""What keeps `monitor` away from rows that the model has met, and from rows that are sealed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Ints
from deliverycli.data.hashing import Hashes, hash_columns
from deliverycli.data.part import SplitRows
from deliverycli.data.records import LeftOut
from deliverycli.errors import DataError, SealError
from deliverycli.format_1.records import Format1Fingerprints
from deliverycli.ledger.records import Sketch
from deliverycli.ledger.rule import SMALL_SHARE
from deliverycli.protocol.schema import Protocol
from deliverycli.seal.guards import count_test_rows, is_sealed
from deliverycli.seal.keys import sketch_of
from deliverycli.seal.notes import noted_keys
from deliverycli.seal.overlap import among, exact_matches, overlap
from deliverycli.seal.records import TestResult
from deliverycli.seal.results import claim_in
from deliverycli.seal.sealed_rows import sealed_keys
from deliverycli.store.chain import Chain
from deliverycli.store.steps import Step
from deliverycli.store.stored import StoredStudy, study_folders
from deliverycli.store.study import Study
from deliverycli.wording import count, listing


def unmet_rows(tested: Study, given: SplitRows, met: pd.DataFrame) -> tuple[SplitRows, list[LeftOut]]:
    """The rows that are new to the model, oldest first. It has `met` those of its study."""
    protocol, frame, name = tested.protocol, given.rows().frame, given.part.typed.source.name
    is_new, left_out = np.ones(len(frame), bool), []
    for reason, is_old in _old_rows(protocol, frame, met):
        if rows := int(np.count_nonzero(is_new & is_old)):
            left_out.append(
                LeftOut(rule="development", column=None, reason=reason, rows=rows, looks_at_target=False)
            )
            is_new &= ~is_old
    if not is_new.any():
        reasons = listing(f"{count(left.rows, 'row')} because {left.reason}" for left in left_out)
        raise DataError(
            f"{name} has no labelled row that is new to the model. It left out {reasons}.",
            "Append the newly labelled rows, and monitor them before the model is trained again.",
        )
    order = np.flatnonzero(is_new)
    if protocol.time:
        order = order[np.argsort(frame[protocol.time].to_numpy()[order], kind="stable")]
    new = replace(given, positions=given.positions[order])
    if tested.has_custodian and not tested.result(Step.TEST, TestResult).has_rows:
        _refuse_kept_back(tested, new)
    if not protocol.time:
        _refuse_disguised(tested, new)
    return new, left_out


def refuse_sealed(tested: Study, name: str, rows: Sketch) -> None:
    """Those of any study in the same folder of runs, or one's model could show what another's test holds."""
    for folder in dict.fromkeys([tested.folder, *study_folders(tested.runs)]):
        data = (chain := Chain(folder)).alone(Step.DATA)
        # Format 1 kept no keys of its test rows. The note of the look still reaches its test.
        if data.state != "done" or chain.manifest(Step.DATA).format == 1:
            continue
        study = StoredStudy.of(chain, chain.manifest(Step.DATA), None, tested.jobs, tested.progress)
        if is_sealed(study) and (found := count_test_rows(sealed_keys(study), rows)[0]):
            raise SealError(
                f"{name} holds about {count(found, 'sealed test row')} of {folder}, "
                "whose test has not been run. Nothing was scored.",
                "Run that test, where `frozen: previous` under test.compare scores the live model too.\n"
                "Next time, monitor new rows before `run` seals them.",
            )


def _old_rows(protocol: Protocol, frame: pd.DataFrame, met: pd.DataFrame) -> Iterator[tuple[str, Bools]]:
    yield "the model was fitted, chosen or tested on them", _repeats(protocol, frame, met)
    if time := protocol.time:
        yield "they are earlier than rows that it has met", (frame[time] < met[time].max()).to_numpy()
    elif groups := protocol.with_role("group"):
        is_known = among(hash_columns(frame, groups), np.sort(hash_columns(met, groups)))
        is_named = frame[groups].notna().any(axis=1).to_numpy()
        yield f"it has met their {listing(groups)}, and was tested on new ones", is_known & is_named


def _repeats(protocol: Protocol, frame: pd.DataFrame, met: pd.DataFrame) -> Bools:
    inputs = protocol.sources_of(protocol.with_role("feature", "time"))
    columns = list(dict.fromkeys([*inputs, *protocol.sources_of([protocol.target])]))
    own, known = hash_columns(frame, columns), hash_columns(met, columns)
    # Coarse rows recur by chance, so each met row accounts for one of its like and no more.
    is_met = _occurrences(own) < pd.Series(own).map(pd.Series(known).value_counts()).fillna(0).to_numpy()
    holds_study = is_met.sum() > (1 - SMALL_SHARE) * len(known)
    if not holds_study:
        is_met &= exact_matches(own, known, 0.0, len(known), ties=0.0)
    if protocol.id and protocol.id in frame:  # which knows a row whose target was corrected
        named = [protocol.id, *inputs]
        is_same = among(hash_columns(frame, named), np.sort(hash_columns(met, named)))
        is_met |= is_same & frame[protocol.id].notna().to_numpy()
    return np.asarray(is_met)


def _occurrences(keys: Hashes) -> Ints:
    """How many rows above each have its key."""
    return np.asarray(pd.Series(keys).groupby(keys, sort=False).cumcount(), np.int64)


def _refuse_kept_back(tested: Study, new: SplitRows) -> None:
    """A custodian's test rows are not new, and a look would put their keys and errors in the study."""
    if (keys := noted_keys(claim_in(tested.chain))) is None:
        tested.progress.notice("The custodian's test rows are unknown here, so leave them out yourself.")
        return
    share = overlap([keys.test], [sketch_of(tested.protocol, new)]).same_target
    if share > SMALL_SHARE:
        raise SealError(
            f"{new.part.typed.source.name} holds about {count(round(share * keys.test.rows), 'test row')}, "
            "which the custodian has not released. Nothing was scored.",
            "Give a file of the new rows alone, or release the test rows first: test --release-rows.",
        )


def _refuse_disguised(tested: Study, new: SplitRows) -> None:
    """Rows that were saved another way can be counted, and not singled out."""
    known = claim_in(tested.chain).rows
    if isinstance(known, Format1Fingerprints):
        return
    share = overlap(
        [sketch_of(tested.protocol, new, complete=False)], [known.development, known.test]
    ).same_target
    if share > SMALL_SHARE:
        raise DataError(
            f"about {round(share * len(new.positions)):,} of the {count(len(new.positions), 'row')} "
            f"that look new in {new.part.typed.source.name} are rows of the study, with some values changed.",
            "A model flatters itself on rows that it has met: give a file of the new rows alone.",
        )
