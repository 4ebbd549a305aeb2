"""Knowing today's rows in what format 1 recorded, in ledger entries and behind frozen models."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from deliverycli.arrays import Arrays
from deliverycli.data.cells import Cells
from deliverycli.data.dataset import make_dataset
from deliverycli.data.hashing import Hashes, hash_texts, mix, one_spelling
from deliverycli.data.records import SPLITS, DataSummary, SplitName
from deliverycli.data.rows import Rows, rows_from_parquet
from deliverycli.data.source import SplitRows
from deliverycli.errors import DataError
from deliverycli.format_1.records import (
    KEY_RANGE,
    MANTISSA_BITS,
    Format1Fingerprints,
    Rounding,
    View,
    ViewSketch,
)
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files
from deliverycli.store.chain import Chain
from deliverycli.store.manifest import Damaged, Manifest, sha256, value_sha256
from deliverycli.store.splits import FILES
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

_MISSING = 0x7FC00000  # the bits of a single-precision NaN
_HALF = np.uint64(32)
_STRAY_WORDS = 0.1  # a column with no more than this share of words was one of numbers
_TRUTHS = hash_texts(pa.array(["true", "yes", "t", "y", "false", "no", "f", "n"])).astype(np.uint32)
_STANDARD_ERRORS = 4  # by which matches must exceed chance
_USELESS_CHANCE = 0.9  # a view that unrelated rows match more often tells nothing
_FEWEST_SEEN = 10  # test rows that a sketch must be expected to hold
_TEST_CELLS = 4_000_000  # the order of the test rows was taken from an even sample of this size
_FEWEST_ROWS = 2_000  # and of at least this many rows


def may_hold(sketch: ViewSketch, columns: Sequence[str]) -> bool:
    """Whether any column is left to compare, which spares reading the rows for other studies' entries."""
    return bool(_paired(sketch.columns, columns))


class Format1Rows:
    """A study's rows, coded as format 1 did: single precision for a column of numbers, else hashes."""

    def __init__(self, protocol: Protocol, splits: Mapping[SplitName, SplitRows]) -> None:
        self._protocol = protocol
        names = [
            name for name in splits["train"].part.cells if all(name in s.part.cells for s in splits.values())
        ]
        self._splits = {
            split: {name: _coded(rows.part.cells[name])[rows.positions] for name in names}
            for split, rows in splits.items()
        }
        header = splits["train"].part.typed.header
        self._targets = [
            name for name in names if name in map(header.get, protocol.sources_of([protocol.target]))
        ]
        self._columns = names

    def scored(self, earlier: Format1Fingerprints, is_random_split: bool) -> tuple[float, float]:
        """The share of the test rows that a scored study held: with this target, and with any."""
        sketch, test = earlier.sketch, self._splits["test"]
        pairs = _paired(sketch.columns, self._columns)
        # The sketch of a huge study may hold none of a small test; training rows cut by chance then stand in.
        too_few = _rows(test) * sketch.ceiling < _FEWEST_SEEN * KEY_RANGE and sketch.ceiling < KEY_RANGE - 1
        with_target, without = self._shares(sketch, "train" if too_few and is_random_split else "test")
        if (
            self._digest(sketch, "test") == earlier.test_digest
            or self._digest(sketch, *self._splits) == sketch.digest
        ):
            with_target = 1.0

        # Rows too coarse to know one by one are the same rows if their columns hold just the same values.
        same = {
            name: digest == _digest(View(columns=(name,), has_target=False), pairs, *self._splits.values())
            for name, digest in earlier.column_digests.items()
            if name in pairs
        }
        others = [agrees for name, agrees in same.items() if name not in earlier.target_columns]
        if others and all(others) and all(map(same.get, earlier.target_columns)):
            with_target = 1.0
        elif all(others) and 1 < len(others) == len(earlier.column_digests) - len(earlier.target_columns):
            without = 1.0

        formulas = (
            self._protocol.columns[n].formula for n in self._protocol.ancestry([self._protocol.target])
        )
        is_same_target = {pairs.get(name) for name in earlier.target_columns} == set(self._targets) and (
            earlier.target_formulas == tuple("".join(formula.split()) for formula in formulas if formula)
        )
        return with_target if is_same_target else 0.0, max(with_target, without)

    def looked_at(self, sketch: ViewSketch, is_ready_made: bool) -> float:
        """The share of the test rows among rows that guided a choice."""
        if not is_ready_made and self._digest(sketch, "train", "validation") == sketch.digest:
            return 0.0
        return max(self._shares(sketch, "test"))

    def splits_digest(self, summary: DataSummary) -> str:
        """The digest of the splits, as a claim of format 1 holds it."""
        test = self._splits["test"]
        total, most = _rows(test), max(_FEWEST_ROWS, _TEST_CELLS // len(test))
        picked = np.arange(min(total, most)) * total // min(total, most)
        order = [sha256(test[name][picked].tobytes()) for name in self._targets]
        return value_sha256([[split.digest for split in summary.splits.values()], order])

    def _digest(self, sketch: ViewSketch, *splits: SplitName) -> str | None:
        pairs = _paired(sketch.columns, self._columns)
        whole = (sample.view for sample in sketch.samples[:1])
        return next((_digest(view, pairs, *(self._splits[name] for name in splits)) for view in whole), None)

    def _shares(self, sketch: ViewSketch, split: SplitName) -> tuple[float, float]:
        """The share of a split found by the best view with the target, and by the strictest one without."""
        pairs = _paired(sketch.columns, self._columns)
        shares: dict[bool, list[float]] = {True: [], False: []}
        for sample in sketch.samples:
            if sample.chance <= _USELESS_CHANCE and set(sample.view.columns) <= set(pairs):
                keys = _keys(sample.view, pairs, self._splits[split])
                sought = keys[keys <= np.uint64(sketch.ceiling)].astype(np.uint32)
                known = np.frombuffer(sample.keys, "<u4")
                shares[sample.view.has_target].append(_beyond_chance(sought, known, sample.chance))
        return max(shares[True], default=0.0), next(iter(shares[False]), 0.0)


def find_splits(
    study: Study, stored: Sequence[Rows], hashed: Callable[[pd.DataFrame, list[str]], Hashes]
) -> dict[SplitName, SplitRows]:
    """Where the `stored` training, validation and test rows stand in their source, by `hashed` rows."""
    protocol = study.protocol
    try:
        splits = make_dataset(protocol, study.base.joinpath, study.jobs).selections
    except DataError:
        splits = make_dataset(_only_reading(protocol), study.base.joinpath, study.jobs).selections
    names = protocol.sources_of(list(protocol.columns))
    for split, rows in zip(SPLITS, stored, strict=True):
        part = splits[split].part
        source = part.typed.frame(names).iloc[part.kept]
        if len(found := _positions_of(hashed(rows.frame, names), hashed(source, names))):
            splits[split] = replace(splits[split], positions=part.kept[found])
    return splits


def _only_reading(protocol: Protocol) -> Protocol:
    """The protocol without the filter, sizes and derived features, which today's checks may refuse."""
    values = protocol.model_dump(by_alias=True, include={"version", "name", "columns"})
    needed = protocol.ancestry(protocol.with_role("target", "id", "group", "time"))
    columns = {name: one for name, one in values["columns"].items() if name in needed or not one["formula"]}
    data = protocol.data.model_dump(exclude={"where", "sizes"} if isinstance(protocol.data, Files) else None)
    candidates = [{"name": "median", "model": "median"}]
    return Protocol.model_validate(values | {"columns": columns, "data": data, "candidates": candidates})


def _positions_of(stored: Hashes, source: Hashes) -> NDArray[np.intp]:
    """The position in `source` of each stored hash that it holds. Equal hashes are paired in order."""

    def numbered(hashes: Hashes) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([hashes, pd.Series(hashes).groupby(hashes).cumcount()])

    found = numbered(source).get_indexer(numbered(stored))
    return found[found >= 0]


def _beyond_chance(sought: NDArray[np.uint32], known: NDArray[np.uint32], chance: float) -> float:
    """The share of sought keys that are known, less chance; 0 unless a z-test finds it significant."""
    if not len(sought) or not len(known):
        return 0.0
    excess = float(np.isin(sought, known).mean()) - chance
    noise = math.sqrt(chance * (1 - chance) * (1 / len(np.unique(sought)) + 2 / len(known)))
    return excess / (1 - chance) if excess > _STANDARD_ERRORS * noise else 0.0


def _paired(earlier: Sequence[str], current: Sequence[str]) -> dict[str, str]:
    """Today's name for each earlier column: by spelling, else by place. A wrong guess only fails to match."""

    def letters(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold()))

    spelled = {letters(name): name for name in current} | {name: name for name in current}
    named = {was: now for was in earlier if (now := spelled.get(was) or spelled.get(letters(was)))}
    lost, gained = [n for n in earlier if n not in named], [n for n in current if n not in named.values()]
    if len(lost) == len(gained):
        return named | dict(zip(lost, gained, strict=True))
    in_place = zip(earlier, current, strict=False) if named else ()
    return named | {was: now for was, now in in_place if was in lost and now in gained}


def _coded(cells: Cells) -> NDArray[Any]:
    """A column as format 1 coded it: single precision for numbers and truths, else 32-bit hashes."""
    with np.errstate(over="ignore"):
        numbers = one_spelling(cells.numbers.astype(np.float32))
    is_word, is_number = cells.words != 0, ~np.isnan(numbers) & (cells.words == 0)
    if not is_number.any() and is_word.any() and np.isin(cells.words[is_word], _TRUTHS).all():
        return numbers
    if is_number.any() and is_word.sum() <= _STRAY_WORDS * (is_word | is_number).sum():
        return np.where(is_word, np.float32("nan"), numbers)
    return np.where(is_number, mix(numbers.view(np.uint32) + np.uint64(1)).astype(np.uint32), cells.words)


def _rows(cells: Arrays) -> int:
    return len(next(iter(cells.values())))


def _digest(view: View, pairs: dict[str, str], *splits: Arrays) -> str | None:
    if not set(view.columns) <= set(pairs):
        return None
    return f"{sum(int(_keys(view, pairs, cells).sum()) for cells in splits) % KEY_RANGE:016x}"


def _keys(view: View, pairs: dict[str, str], cells: Arrays) -> Hashes:
    """A multiply-and-xorshift hash of each row's cells under a view."""
    roundings = {position: rounding for rounding, positions in view.roundings for position in positions}
    keys = np.full(_rows(cells), _multiplier(-1))
    for position, name in enumerate(view.columns):
        keys += _codes(cells[pairs[name]], roundings.get(position)).astype(np.uint64) * _multiplier(position)
    keys ^= keys >> _HALF
    keys *= _multiplier(-2)
    return keys ^ (keys >> _HALF)


@cache
def _multiplier(position: int) -> np.uint64:
    digest = hashlib.sha256(f"deliverycli key {position}".encode()).digest()
    return np.uint64(int.from_bytes(digest[:8], "little") | 1)


def _codes(values: NDArray[Any], rounding: Rounding | None) -> NDArray[np.uint32]:
    """The bits of each value, rounded if the view asks for that."""
    if values.dtype != np.float32:
        return values
    codes = values.view(np.int32)
    if rounding:
        floor, dropped = np.float32(rounding.floor), MANTISSA_BITS - rounding.bits
        shifted = (
            (np.abs(values) + floor).view(np.int32) + np.int32((1 << dropped) // 3) - floor.view(np.int32)
        )
        codes = (shifted >> dropped) * ((codes >> 31) | 1)
    return np.where(np.isnan(values), np.int32(_MISSING), codes).view(np.uint32)


def development_frames(freeze_folder: Path, freeze: Manifest) -> list[pd.DataFrame] | None:
    """The training and validation rows, if the folder around the model still holds those very ones."""
    chain = Chain(freeze_folder.parent)
    try:
        select, data = chain.manifest(Step.SELECT), chain.manifest(Step.DATA)
        if (freeze.parents.get(Step.SELECT), select.parents.get(Step.DATA)) != (select.digest, data.digest):
            return None
        return [rows_from_parquet(chain.read(Step.DATA, file)).frame for file in FILES.values()]
    except Damaged:
        return None
