"""Keeping the commands other than `test` away from rows that they must not use.

A reserve is guarded as the test rows are, until round 2 has scored it.

    split    refuses validation rows that are test rows, an edit that puts used rows into the test, and a
             `test_last` that a stray date has shrunk
    stress   refuses test rows, and leaves out development rows
    predict  refuses sealed rows without a reason; from Python it warns. Either way the look is noted.
    monitor  leaves out rows that the model has met, and refuses those that it cannot single out, a
             custodian's unreleased rows, and the sealed rows of any study beside it
    init     reads no row that a study beside it has sealed
"""

import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Ints
from deliverycli.data.columns import apply_columns, with_levels
from deliverycli.data.dataset import missing_codes_of
from deliverycli.data.hashing import Hashes, hash_columns
from deliverycli.data.new_rows import read_inputs
from deliverycli.data.records import LeftOut
from deliverycli.data.rows import AnyFrame, as_frame
from deliverycli.data.source import SplitRows
from deliverycli.data.survey import Survey
from deliverycli.data.times import Times, earlier, in_last
from deliverycli.data.units import input_columns
from deliverycli.errors import DataError, Failure, SealError
from deliverycli.files.location import Location
from deliverycli.format_1.records import RELEASE
from deliverycli.ledger.entries import scorings
from deliverycli.ledger.local_state import LocalState, is_shared
from deliverycli.ledger.records import Look, Sketch
from deliverycli.ledger.rule import SMALL_SHARE, Reuse
from deliverycli.models.frozen import Frozen
from deliverycli.progress import Progress
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files
from deliverycli.seal.keys import COVERED, WITH_TARGET, frame_hashes, input_runs, sketch_of
from deliverycli.seal.looks import note_look, noted_keys, read_looks, split_changes, split_settings
from deliverycli.seal.overlap import among, exact_matches, keys_of, rows_among
from deliverycli.seal.records import TestResult
from deliverycli.seal.results import claim_in, kept_entries
from deliverycli.seal.reuse import Matcher
from deliverycli.seal.sealed_rows import SealedKeys, Splits, sealed_keys
from deliverycli.store.chain import Chain
from deliverycli.store.splits import load_development, load_split, load_summary
from deliverycli.store.steps import Step
from deliverycli.store.stored import StoredStudy, study_folders
from deliverycli.store.study import Study
from deliverycli.wording import count, listing

_HASH_TIES = 2.0 ** -int(COVERED).bit_count()  # how often two different rows have the same hash
_USUAL_SPANS = 7  # enough for their median to pass over a few further strays
_FEW_STRAYS = 3  # rows, which a slip of the hand explains in a file of any size
_STRAY_SHARE = 0.1  # of a usual test, as when a whole day's rows are misdated


def check_split(study: Study, keys: SealedKeys, splits: Splits, is_meant: bool) -> None:
    """Refuses validation rows that are test rows and, unless it `is_meant`, used rows in the test."""
    data = study.protocol.data
    if isinstance(data, Files) and (data.validation_path or data.test_path):
        what = f"the validation rows ({data.validation_path or data.main})"
        _refuse_test_rows(keys, sketch_of(study.protocol, splits["validation"]), what)

    if not is_meant:
        _refuse_used_rows(study, keys, splits)


def _refuse_used_rows(study: Study, keys: SealedKeys, splits: Splits) -> None:
    ledger, elsewhere = LocalState().known(study) if is_shared(study) else ([], [])
    looks = read_looks(study, [*ledger, *elsewhere])
    # Once a selection has been made beside these test rows, there is nothing left to save by stopping.
    if any(look.beside == keys.rows.test.digest for look in looks):
        return
    # No other split would keep monitored rows out. It is the protocol that must go back, by the test.
    avoidable = [look for look in looks if look.step != "monitor"]
    for sealed in keys.sets:
        for use in Matcher(study, sealed, lambda: splits).looked_at(avoidable):
            if use.reuse is Reuse.DOUBTFUL:
                raise SealError(
                    f"this split would put used rows into the {'reserve' if sealed.is_reserve else 'test'}: "
                    f"{use.overlap}. Nothing was changed.",
                    f"To keep the test confirmatory, {_way_back(study, keys, use.look)}\n"
                    f'To go on: {study.command("run")} --disclose "REASON"\n'
                    "The test then needs a reason too, and is qualified.",
                )


def _way_back(study: Study, keys: SealedKeys, look: Look | None) -> str:
    """The advice on restoring the split that a look had. `look` is None for one of format 1."""
    if look is None:
        return f"see CHANGELOG.md: {RELEASE} split them."
    changes = split_changes(study, look.settings, split_settings(study, keys)) if look.settings else ()
    advice = "\n  ".join(["go back to its split.", *changes])
    if keys.rows.reserve and not look.reserved:
        advice += "\nOr take the reserve out of the earlier test rows: lower data.sizes.test by its share."
    return advice


def refuse_stray_dates(protocol: Protocol, splits: Splits) -> None:
    """Stops a `test_last` that is measured from a few rows dated long after the others.

    It takes all three signs: over half of the span is empty, the test has under half its usual rows, and
    few of them follow the empty time. The message names places, since a date is a test row's value.
    """
    if not (isinstance(protocol.data, Files) and (span := protocol.data.test_last) and protocol.time):
        return
    test = splits["test"]
    times, is_earlier = test.part.typed.values[protocol.time], np.zeros(len(test.part.keys), bool)
    is_earlier[test.part.kept], is_earlier[test.positions] = True, False
    tested, before = times[test.positions], times[is_earlier]
    ordered = np.sort(np.append(before.max(), tested))
    widest = int(np.argmax(np.diff(ordered)))
    if 2 * (ordered[widest + 1] - ordered[widest]) <= ordered[-1] - earlier(ordered[-1:], span)[0]:
        return
    strays, usual = test.positions[tested > ordered[widest]], _usual_rows(before, span)
    if 2 * len(tested) < usual and len(strays) <= max(_FEW_STRAYS, _STRAY_SHARE * usual):
        places = listing(map(test.part.typed.source.place, np.sort(strays)), most=3)
        raise DataError(
            f"the last {span} holds {count(len(tested), 'row')}, where {usual:,} are usual, because the "
            f"{protocol.time} of {places} lies long after the others. Nothing was changed.",
            f"Correct that {protocol.time}. If it is right, wait for more rows, or choose the test's start "
            "with data.test_from in place of test_last.",
        )


def _usual_rows(times: Times, span: str) -> int:
    """The median number of rows in the latest few spans that hold any."""
    sizes: list[int] = []
    while len(times) and len(sizes) < _USUAL_SPANS:
        latest = in_last(times, span)
        sizes.append(int(latest.sum()))
        times = times[~latest]
    return round(np.median(sizes))


def screen_population(
    study: Study, name: str, population: SplitRows, is_look: bool
) -> tuple[SplitRows, list[LeftOut]]:
    """A stress population without the study's development rows. Test rows in it are refused."""
    keys, what = sealed_keys(study), f"the stress population {name!r}"
    _refuse_test_rows(keys, sketch_of(study.protocol, population), what)

    is_known = _is_development_row(study, population)
    rest = replace(population, positions=population.positions[~is_known])

    # Rows that were saved another way, or are too coarse, can be counted and not singled out.
    left = sketch_of(study.protocol, rest, complete=False) if len(rest.positions) else None
    if left is None or (disguised := rows_among(left, keys.rows.development)):
        met = int(is_known.sum()) + (disguised if left else 0)
        raise DataError(
            f"about {met:,} of the {count(len(is_known), 'row')} in {what} are training or validation rows.",
            "A model flatters itself on rows that it has met: take them out, or use other rows.",
        )
    if is_look:  # so that it cannot later pass for fresh test rows
        note_look(study, "stress", left)
    return rest, _left_out("they are training or validation rows", is_known)


def _is_development_row(study: Study, population: SplitRows) -> Bools:
    """Whether each row has the features and target of a training or validation row, beyond chance."""
    columns = study.protocol.sources_of([*study.protocol.features, study.protocol.target])
    train, validation = (
        frame_hashes(load_split(study, split).frame, columns) for split in ("train", "validation")
    )
    own, known = frame_hashes(population.rows().frame, columns), np.concatenate([train, validation])
    usual = float(among(validation, np.sort(train)).mean())
    return exact_matches(own, known, usual, len(known), sealed_keys(study).rows.development.input_ties)


def check_prediction(
    study: Study,
    data: Location,
    needed: Collection[str],
    disclosure: str | None,
    made: pd.DataFrame | None = None,
) -> None:
    """Refuses to predict sealed test rows without a `disclosure`; with one, notes it for the claim.

    The rows are known as the data step last read them, which may be by other columns than a model `needed`.
    Rows that `forecast` has `made` count as the file's own.
    """
    chain = study.chain if study.chain.root == study.folder else Chain(study.folder)
    if not (stored := _as_last_split(chain, study.path, study.jobs, study.progress)):
        return
    study = replace(stored, protocol=stored.protocol.model_copy(update={"ledger": study.protocol.ledger}))
    if not (sealed := still_sealed(study)):
        return
    hashes, holds = _hashes_in_file(study, data, needed), "holds"
    if made is not None and set(input_columns(study.protocol)) <= set(made):
        hashes, holds = np.append(hashes, _input_hashes(study, [made])), "holds or leads to"
    for keys, found in _sealed_rows_among(study, sealed, hashes):
        if disclosure is None:
            test = "round 2" if keys.is_reserve else "the test"
            raise SealError(
                f"{data} {holds} about {count(found, f'sealed {keys.noun}')}, and {test} has not been run.",
                "To see how the model does, read the report, or its validation predictions: "
                f"{study.folder / Step.SELECT / 'predictions.csv'}\n"
                f'Or run {test} first, or add --disclose "REASON", and {test} will be qualified.',
            )
        note_look(study, "predict", keys.rows.test, disclosure)


def _hashes_in_file(study: Study, data: Location, needed: Collection[str]) -> Hashes:
    protocol, summary, names = study.protocol, load_summary(study), input_columns(study.protocol)
    columns = with_levels(summary.resolved(protocol.columns), load_development(study).frame)
    frames = read_inputs(data, {name: columns[name] for name in names}, summary.reading(protocol.data))
    try:
        return _input_hashes(study, frames)
    except DataError:
        if set(names) <= set(needed):
            raise
        # A file that was made for an older model need not have the newer columns.
        return _input_hashes(study, [])


def watched(study: Study, frozen: Frozen) -> Frozen:
    """The model for Python's callers, which warns and notes a look when it meets sealed rows."""
    return _WatchedModel(frozen.recipe, frozen.read, frozen.base, study) if still_sealed(study) else frozen


@dataclass(frozen=True, repr=False)
class _WatchedModel(Frozen):
    study: Study

    def meet(self, typed: AnyFrame) -> None:
        study, hashes = self.study, _input_hashes(self.study, [as_frame(typed)])
        if _sealed_rows_among(study, sealed_keys(study).sets, hashes):
            study.chain.forget()  # the test may have been run since the model was loaded
            for keys, _ in _sealed_rows_among(study, still_sealed(study), hashes):
                note_look(study, "predict", keys.rows.test)
                warnings.warn(
                    f"These rows include sealed {keys.noun}s, so the test will need --disclose.", stacklevel=4
                )


def _input_hashes(study: Study, frames: Iterable[pd.DataFrame]) -> Hashes:
    columns = input_columns(study.protocol)
    return np.concatenate([np.zeros(0, np.uint64), *(frame_hashes(frame, columns) for frame in frames)])


def _sealed_rows_among(
    study: Study, sealed: list[SealedKeys], hashes: Hashes
) -> list[tuple[SealedKeys, int]]:
    """Each sealed set that has rows among those to predict, with about how many."""

    def matches(keys: SealedKeys) -> Bools:
        test = keys.rows.test
        if study.protocol.timeline:
            # Rows of one series and time are alike by no chance, and one of them in the history is enough.
            known = np.unique(keys_of(test, "inputs") & COVERED)
            return exact_matches(hashes, known, 0.0, test.rows, _HASH_TIES)
        by_run = exact_matches(input_runs(hashes), keys.input_runs, 0.0, test.rows)
        return by_run if by_run.any() else _test_matches(keys, hashes, COVERED)

    return [(keys, min(keys.rows.test.rows, found)) for keys in sealed if (found := int(matches(keys).sum()))]


def unmet_rows(tested: Study, given: SplitRows, met: pd.DataFrame) -> tuple[SplitRows, list[LeftOut]]:
    """The given rows that are new to the model, oldest first, and counts of those left out.

    `met` holds the rows of the model's own study.
    """
    protocol, frame, name = tested.protocol, given.rows().frame, given.part.typed.source.name
    is_new = np.ones(len(frame), bool)
    left_out: list[LeftOut] = []
    for reason, is_old in _old_rows(protocol, frame, met):
        left_out += _left_out(reason, is_new & is_old)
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
    if tested.has_custodian:
        _refuse_kept_back(tested, new)
    if not protocol.time:
        _refuse_disguised(tested, new)
    return new, left_out


def _old_rows(protocol: Protocol, frame: pd.DataFrame, met: pd.DataFrame) -> Iterator[tuple[str, Bools]]:
    """Each reason for which a row is not new to the model, with the rows that it holds for."""
    yield "the model was fitted, chosen or tested on them", _is_met(protocol, frame, met)
    if time := protocol.time:
        yield "they are earlier than rows that it has met", (frame[time] < met[time].max()).to_numpy()
    elif groups := protocol.with_role("group"):
        is_known = among(hash_columns(frame, groups), np.sort(hash_columns(met, groups)))
        is_named = frame[groups].notna().any(axis=1).to_numpy()
        yield f"it has met their {listing(groups)}, and was tested on new ones", is_known & is_named


def _is_met(protocol: Protocol, frame: pd.DataFrame, met: pd.DataFrame) -> Bools:
    """Whether each row is one of the `met` rows, by its inputs and either its target or its id."""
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
    """Refuses test rows that a custodian has not released, and their reserve."""
    # Monitoring them would put their keys and errors in the analyst's study.
    is_released = tested.result(Step.TEST, TestResult).has_rows
    if is_released and not load_summary(tested).reserved:
        return
    if (keys := noted_keys(claim_in(tested.chain))) is None:
        tested.progress.notice("The custodian's test rows are unknown here, so leave them out yourself.")
        return
    for kept in filter(None, [None if is_released else keys.test, keys.reserve]):
        if found := rows_among(kept, sketch_of(tested.protocol, new)):
            noun = "test row" if kept is keys.test else "reserved row"
            release = ", or release the test rows first: test --release-rows" if kept is keys.test else ""
            raise SealError(
                f"{new.part.typed.source.name} holds about {count(found, noun)}, "
                "which the custodian has not released. Nothing was scored.",
                f"Give a file of the new rows alone{release}.",
            )


def _refuse_disguised(tested: Study, new: SplitRows) -> None:
    """Refuses the study's own rows with changed values, which can be counted but not singled out."""
    known, own = claim_in(tested.chain).keys, sketch_of(tested.protocol, new, complete=False)
    if known and (found := rows_among(own, known.development, known.test)):
        raise DataError(
            f"about {found:,} of the {count(len(new.positions), 'row')} "
            f"that look new in {new.part.typed.source.name} are rows of the study, with some values changed.",
            "A model flatters itself on rows that it has met: give a file of the new rows alone.",
        )


def refuse_sealed(tested: Study, name: str, rows: Sketch) -> None:
    """Refuses the sealed rows of any study in the same folder of runs, whose test they would show."""
    for folder in dict.fromkeys([tested.folder, *study_folders(tested.runs)]):
        study = _as_last_split(Chain(folder), None, tested.jobs, tested.progress)
        # Format 1 kept no keys of its test rows. The note of the look still reaches its test.
        if study is None or study.manifest.format == 1:
            continue
        for keys in still_sealed(study):
            if found := _count_test_rows(keys, rows)[0]:
                raise SealError(
                    f"{name} holds about {count(found, f'sealed {keys.noun}')} of {folder}, "
                    "whose test has not been run. Nothing was scored.",
                    "Give a file of the new rows alone, or first test on the reserve, with data.round: 2."
                    if keys.is_reserve
                    else "Run that test, where `frozen: previous` under test.compare also scores the live "
                    "model.\nNext time, monitor new rows before `run` seals them.",
                )


def sealed_beside(found: Survey, runs: Iterable[Path]) -> Bools:
    """For each of the file's rows, whether it is an unscored test row of a study in these folders."""
    is_sealed_row = np.zeros(len(found.frame), bool)
    for folder in (folder for each in runs for folder in study_folders(each)):
        study = _as_last_split(Chain(folder), None, 1, Progress())
        names = input_columns(study.protocol) if study and isinstance(study.protocol.data, Files) else []
        if study is None or not names or not set(names) <= set(found.columns):
            continue
        with suppress(Failure):  # Columns of the same names hold something else, so it is another table.
            for keys in still_sealed(study):
                is_sealed_row |= _test_rows(found, study, keys, names)
    return is_sealed_row


def _test_rows(found: Survey, study: Study, keys: SealedKeys, inputs: list[str]) -> Bools:
    """Whether each of the file's rows is among the study's sealed rows with these keys."""
    protocol, test = study.protocol, keys.rows.test
    columns = load_summary(study).resolved(protocol.columns)
    typed = apply_columns(found.source, {name: columns[name] for name in inputs}, missing_codes_of(protocol))
    is_test = np.isin(frame_hashes(typed.frame(inputs), inputs) & COVERED, keys_of(test, "inputs") & COVERED)
    # Where other rows have the same inputs, the study's own split tells them apart.
    if np.count_nonzero(is_test) > test.rows and load_summary(study).method != "files":
        dataset = found.split(protocol)
        own = (dataset.reserve if keys.is_reserve else None) or dataset.selections["test"]
        is_test &= np.isin(np.arange(len(is_test)), own.positions)
    return is_test


def _as_last_split(chain: Chain, path: Path | None, jobs: int, progress: Progress) -> StoredStudy | None:
    """The study as its data step recorded it, whatever its protocol says now; None without that step."""
    manifest = chain.alone(Step.DATA).manifest
    return StoredStudy.of(chain, manifest, path, jobs, progress) if manifest else None


def still_sealed(study: Study) -> list[SealedKeys]:
    """The keys of the folder's test rows and reserve, unless a ledger here knows them to have been scored."""
    data, is_tested = study.chain.alone(Step.DATA), study.is_done(Step.TEST)
    if data.state == "altered" or data.manifest is None or (is_tested and not study.protocol.data.reserve):
        return []
    history = scorings(kept_entries(study), LocalState().entries_beside())
    scored = [scoring.claim for scoring in history if scoring.headline]
    if data.manifest.format == 1:
        # Its keys are worked out from the source, and its claims are known by the study's name.
        has_source = all((study.base / source).is_file() for source in data.manifest.sources)
        is_sealed = has_source and all(claim.study != study.protocol.name for claim in scored)
        return [sealed_keys(study)] if is_sealed else []
    spent = {claim.keys.test.digest for claim in scored if claim.keys}
    return [keys for keys in sealed_keys(study).sets[is_tested:] if keys.rows.test.digest not in spent]


def _refuse_test_rows(sealed: SealedKeys, others: Sketch, what: str) -> None:
    for keys in sealed.sets:
        shared, is_exact = _count_test_rows(keys, others)
        if shared:
            about = "" if is_exact else "about "
            raise DataError(
                f"there {'is' if shared == 1 else 'are'} {about}{count(shared, keys.noun)} in {what}.",
                "Scoring them there would show the test's answer early: take them out, or use other rows.",
            )


def _count_test_rows(keys: SealedKeys, others: Sketch) -> tuple[int, bool]:
    """How many of the other rows are test rows, and whether that is exact."""
    test = keys.rows.test
    exact = int(_test_matches(keys, keys_of(others, "inputs"), WITH_TARGET).sum())
    shared = min(test.rows, max(exact, rows_among(test, others)))
    return shared, shared == exact


def _test_matches(keys: SealedKeys, inputs: Hashes, bits: np.uint64) -> Bools:
    """Whether each `inputs` key matches a test row's in these bits; all false if chance explains them."""
    test, development = keys.rows.test, keys.rows.development
    seen, ties = test.rows + development.samples["inputs"].rows, min(test.input_ties, development.input_ties)
    return exact_matches(inputs & bits, keys_of(test, "inputs") & bits, keys.header.usual, seen, ties)


def _left_out(reason: str, which: Bools) -> list[LeftOut]:
    rows = int(np.count_nonzero(which))
    entry = LeftOut(rule="development", column=None, reason=reason, rows=rows, looks_at_target=False)
    return [entry] if rows else []
