"""The keys by which rows are known again. The arithmetic is part of the ledger's format, and cannot change.

A key's upper bits hash what its kind covers:

    row       every cell, whatever the columns' names and order
    inputs    the values of the features' source columns, by name; with lags, the series and time
    id, time  that column's value
    part 0-3  a quarter of the other cells, to about three digits. A cell's own value picks its quarter, so a
              column that is added, dropped or changed spoils one quarter of each row and leaves the rest.
    run       the row's target and those just above it in the source
    pattern   the rises and falls of a longer run, which stay when the target is rescaled or rounded

Its lower bits hash that together with the row's target: once by its value, and once by its rank.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Floats, Ints
from deliverycli.data.cells import Cells, number_codes
from deliverycli.data.hashing import GOLDEN, Hashes, hash_rows, mix, value_bits
from deliverycli.data.records import SPLITS, DataSummary, SplitName
from deliverycli.data.rows import Values, band_of, values_of
from deliverycli.data.source import SourceRows, SplitRows
from deliverycli.data.units import input_columns
from deliverycli.ledger.records import Fingerprints, KeySample, Sketch
from deliverycli.protocol.schema import Protocol
from deliverycli.stats import collision_probability

COVERED = np.uint64(0xFFFF_FFFF_FF00_0000)
WITH_TARGET = np.uint64(0xFFFF_FFFF_FFFF_FF00)
WITH_RANK = np.uint64(0xFFFF_FFFF_FF00_00FF)
PARTS = ("part 0", "part 1", "part 2", "part 3")

_TEST_SAMPLE = 40_000  # rows, beyond which only the row, inputs and id of each test row are kept
_SAMPLE = 10_000  # of other rows, or a hundredth of them: enough to see a twentieth of any test
_RUN = 6  # targets in a run: enough for amounts to identify a place in a file
_PATTERN = 20  # targets in a pattern, as grades and counts need more
_REACH = 3  # each target is compared with so many above it
_RANKS = 16  # quantile bands of the target
_DROPPED_BITS = 15  # of single precision's 23, which leaves steps of 0.2 to 0.4%


def _input_hashes(inputs: Mapping[str, Values], rows: int) -> Hashes:
    """A hash of each row's named values: the upper bits of an `inputs` key."""
    return mix(hash_rows(((name, _codes(values)) for name, values in inputs.items()), rows)) & COVERED


def frame_hashes(frame: pd.DataFrame, columns: Iterable[str]) -> Hashes:
    return _input_hashes({name: values_of(frame[name]) for name in columns}, len(frame))


def run_hashes(codes: Hashes, ends: Ints, length: int = _RUN) -> Hashes:
    """A rolling hash of the `length` codes up to each of the `ends`; 0 where there are too few."""
    hashes = np.zeros(len(ends), np.uint64)
    for back in range(length):
        hashes = mix(hashes + codes.take(ends - back, mode="clip")) + GOLDEN
    return np.where(ends >= length - 1, hashes, np.uint64(0))


def input_runs(inputs: Hashes) -> Hashes:
    """A hash of each row's inputs together with those of the rows above it."""
    return run_hashes(inputs, np.arange(len(inputs)), _PATTERN // 2)


class KeyedRows(NamedTuple):
    source: "KeyedSource"
    positions: Ints


KeyedSplits = Mapping[SplitName, KeyedRows]


def keyed(protocol: Protocol, splits: Mapping[SplitName, SplitRows]) -> KeyedSplits:
    """The splits, ready to be keyed. Those of one source share one `KeyedSource`."""
    sources = {id(split.part): KeyedSource(protocol, split.part) for split in splits.values()}
    return {name: KeyedRows(sources[id(split.part)], split.positions) for name, split in splits.items()}


def fingerprint(splits: KeyedSplits) -> Fingerprints:
    """The sketches and column sums by which a ledger knows all of a study's rows."""
    train, validation, test = every = [splits[name] for name in SPLITS]
    names = [name for name in train.source.others if all(name in split.source.others for split in every)]
    sums = [source.column_sums(names, rows) for source, rows in every]
    return Fingerprints(
        test=sketch([test], complete=True),
        development=sketch([train, validation]),
        test_sums=_spelled(sums[2][0]),
        sums=_spelled(np.sum(sums, axis=0)[0]),
        sums_by_rank=_spelled(np.sum(sums, axis=0)[1]),
    )


def without_test(splits: KeyedSplits, sealed: DataSummary, digest: str) -> Fingerprints:
    """The fingerprints of a study under a custodian's seal, which has no keys of its test rows or reserve."""
    test = Sketch(rows=sealed.rows["test"], digest=digest[:16], ties=0, input_ties=1, samples={})
    return Fingerprints(
        test=test,
        development=sketch([splits["train"], splits["validation"]]),
        reserve=test.model_copy(update={"rows": sealed.reserved, "digest": ""}) if sealed.reserved else None,
        test_sums=(),
        sums=(),
        sums_by_rank=(),
    )


def sketch_of(protocol: Protocol, rows: SplitRows, complete: bool = True) -> Sketch:
    return sketch([KeyedRows(KeyedSource(protocol, rows.part), rows.positions)], complete)


def sketch(selections: list[KeyedRows], complete: bool = False) -> Sketch:
    """The keys of an even sample of some rows. A `complete` sketch has the exact keys of every row."""
    total = sum(len(rows) for _, rows in selections)
    step = -(-total // max(_TEST_SAMPLE if complete else _SAMPLE, total // 100))
    found: dict[str, list[Hashes]] = {}
    for source, rows in selections:
        keys = source.exact_keys(rows if complete else rows[::step]) | source.forgiving_keys(rows[::step])
        for kind, own in keys.items():
            found.setdefault(kind, []).append(own)
    pooled = {kind: np.sort(np.concatenate(keys)) for kind, keys in found.items()}
    digest = sum(int(mix(source.target_codes[rows] + GOLDEN).sum()) for source, rows in selections) % 2**64
    first = selections[0].source
    return Sketch(
        rows=total,
        digest=f"{digest:016x}",
        ties=collision_probability(_rounded(first.target[first.sample]), replace=False),
        input_ties=first.input_ties(),
        samples={
            kind: KeySample(rows=len(keys), keys=keys[keys != 0].astype("<u8").tobytes())
            for kind, keys in pooled.items()
        },
    )


class _Moves(NamedTuple):
    """How the target moves from row to row of a source."""

    labelled: Ints  # the rows that have one
    steps: NDArray[np.uint8]  # two bits for each of the targets just above: 1 for a rise, 2 for a fall
    turns: list[NDArray[np.int32]]  # the rises so far, and the falls


@dataclass(frozen=True)
class KeyedSource:
    """One source's rows, ready to be keyed. A row without a key of some kind gets 0."""

    protocol: Protocol
    part: SourceRows

    @cached_property
    def target(self) -> Floats:
        return np.asarray(self.part.typed.values[self.protocol.target])

    @cached_property
    def target_codes(self) -> Hashes:
        return number_codes(self.target)

    @cached_property
    def sample(self) -> Ints:
        return self.part.kept[:: -(-len(self.part.kept) // _SAMPLE)]

    @cached_property
    def others(self) -> dict[str, Cells]:
        """The cells of every column that the target is not made from."""
        targets = {
            self.part.typed.header.get(name) for name in self.protocol.sources_of([self.protocol.target])
        }
        return {name: cells for name, cells in self.part.cells.items() if name not in targets}

    def _inputs(self, rows: Ints) -> dict[str, Values]:
        values = self.part.typed.values
        return {name: values[name].take(rows) for name in input_columns(self.protocol)}

    def input_hashes(self, rows: Ints) -> Hashes:
        return _input_hashes(self._inputs(rows), len(rows))

    def input_ties(self) -> float:
        """How often two rows would have the same inputs, were the columns independent."""
        return float(
            np.prod(
                [collision_probability(_codes(v), replace=False) for v in self._inputs(self.sample).values()]
            )
        )

    def exact_keys(self, rows: Ints) -> dict[str, Hashes]:
        """The `row`, `inputs` and `id` keys of these rows."""
        whole = np.zeros(len(rows), np.uint64)
        for cells in self.part.cells.values():
            whole += mix(cells.take(rows).codes() + GOLDEN)
        covered = {"row": mix(whole), "inputs": self.input_hashes(rows)}
        return self._keys(covered | self._named("id", rows), rows)

    def forgiving_keys(self, rows: Ints) -> dict[str, Hashes]:
        """The `time`, `part`, `run` and `pattern` keys of these rows, which survive more edits."""
        return self._keys(self._named("time", rows) | self._parts(rows) | self._runs(rows), rows)

    def column_sums(self, names: list[str], rows: Ints) -> Hashes:
        """Each column's hashes, summed with weights from the target's value and rank; shape (2, columns)."""
        rows = np.sort(rows)
        weights = np.stack([mix(check + GOLDEN) | np.uint64(1) for check in self._target_codes_of(rows)])
        sums = [weights @ mix(self.part.cells[name].take(rows).codes() + GOLDEN) for name in names]
        return np.array(sums, np.uint64).reshape(-1, 2).T

    @cached_property
    def _rank_edges(self) -> Floats:
        return np.quantile(self.target[self.part.kept], np.arange(1, _RANKS) / _RANKS, method="lower")

    def _target_codes_of(self, rows: Ints) -> tuple[Hashes, Hashes]:
        """Each row's rounded target, and the number of its quantile band."""
        target = self.target[rows]
        return _rounded(target), band_of(self._rank_edges, target).astype(np.uint64)

    def _keys(self, covered: dict[str, Hashes], rows: Ints) -> dict[str, Hashes]:
        """Whole keys: each hash in the upper bits, and its mix with the row's target in the lower ones."""
        value, rank = self._target_codes_of(rows)
        keys = {}
        for kind, hashes in covered.items():
            upper = hashes & COVERED
            lower = (mix(upper + value) & WITH_TARGET & ~COVERED) | (mix(upper + rank) & ~WITH_TARGET)
            keys[kind] = np.where(hashes == 0, hashes, upper | lower)
        return keys

    def _named(self, role: str, rows: Ints) -> dict[str, Hashes]:
        values = self.part.typed.values.get(getattr(self.protocol, role))
        return {} if values is None else {role: mix(_codes(values.take(rows)) + GOLDEN)}

    def _parts(self, rows: Ints) -> dict[str, Hashes]:
        ids = {self.part.typed.header.get(name) for name in self.protocol.with_role("id")}
        sums, places = np.zeros((len(PARTS), len(rows)), np.uint64), np.arange(len(rows))
        for name, cells in self.others.items():
            if name not in ids:
                hashes = _rounded_cells(cells.take(rows))
                sums[hashes % np.uint64(len(PARTS)), places] += hashes
        return dict(zip(PARTS, mix(sums), strict=True))

    @cached_property
    def _moves(self) -> _Moves:
        labelled = np.flatnonzero(~np.isnan(self.target))
        target, steps = self.target[labelled], np.zeros(len(labelled), np.uint8)
        for back in range(_REACH, 0, -1):
            later, earlier = target[back:], target[:-back]
            steps[back:] = steps[back:] * 4 + (later > earlier) + 2 * (later < earlier).astype(np.uint8)
        return _Moves(labelled, steps, [np.cumsum(steps & 3 == way, dtype=np.int32) for way in (1, 2)])

    def _runs(self, rows: Ints) -> dict[str, Hashes]:
        """The `run` and `pattern` hashes. A run skips rows without a target, but not filtered ones."""
        labelled, steps, turns = self._moves
        ends = labelled.searchsorted(rows)

        # Any two files that are sorted by their target share runs, so one must both rise and fall.
        def turning(codes: Hashes, length: int) -> Hashes:
            rises, falls = (sofar[ends] > sofar.take(ends - length + 1, mode="clip") for sofar in turns)
            return np.where(rises & falls, run_hashes(codes, ends, length), np.uint64(0))

        return {
            "run": turning(self.target_codes[labelled], _RUN),
            "pattern": turning(steps.astype(np.uint64), _PATTERN - _REACH),
        }


def _codes(values: Values) -> Hashes:
    return number_codes(values) if values.dtype.kind == "f" else value_bits(values)


def _rounded(numbers: Floats) -> Hashes:
    """A code for each number that is the same for numbers that agree to about three digits."""
    # The shift by a third of a step keeps round numbers away from the steps' edges.
    single = number_codes(numbers) & np.uint64(0xFFFF_FFFF)
    return (single + np.uint64((1 << _DROPPED_BITS) // 3)) >> np.uint64(_DROPPED_BITS)


def _rounded_cells(cells: Cells) -> Hashes:
    """A hash of each cell, with numbers rounded; 0 for a missing value."""
    is_number = ~np.isnan(cells.numbers)
    return mix(np.where(is_number, _rounded(cells.numbers) + GOLDEN, cells.words))


def _spelled(sums: Iterable[np.uint64]) -> tuple[str, ...]:
    return tuple(sorted(f"{int(total):016x}" for total in sums))
