"""The sealed file's only reader. Before a claim it gives out keys, and the inputs of a blind export."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from deliverycli.data.dataset import Dataset, make_dataset
from deliverycli.data.hashing import Hashes, mix
from deliverycli.data.records import SplitName
from deliverycli.data.rows import Rows, rows_from_parquet, rows_to_parquet
from deliverycli.data.source import SplitRows
from deliverycli.errors import SealError
from deliverycli.format_1.rows import find_splits
from deliverycli.ledger.records import Claim, Fingerprints, Procedure, Sketch
from deliverycli.ledger.rule import SMALL_SHARE
from deliverycli.models.rivals import id_keys
from deliverycli.protocol.schema import Protocol
from deliverycli.records import Record, if_set
from deliverycli.seal.custody.handover import receive, unlock
from deliverycli.seal.keys import (
    COVERED,
    KeyedRows,
    KeyedSource,
    fingerprint,
    frame_hashes,
    input_runs,
    keyed,
    sketch,
    without_test,
)
from deliverycli.seal.overlap import among, coincidence, keys_of
from deliverycli.seal.records import SealRecord
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.manifest import sha256
from deliverycli.store.publishing import Output
from deliverycli.store.splits import load_split
from deliverycli.store.steps import SEALED, Step
from deliverycli.store.study import Study
from deliverycli.wording import listing

_KEYS = "fingerprints.npz"
_SAMPLE = 10_000  # training rows, to measure how often inputs recur
_NO_RUNS: Hashes = np.zeros(0, np.uint64)

Splits = Mapping[SplitName, SplitRows]


class _Header(Record):
    rows: Fingerprints
    columns: tuple[str, ...]  # of the source
    order: str  # a digest of the test targets in their order, which decides the bootstrap's draws
    usual: float  # how often a training row has a test row's inputs
    usual_in_reserve: float | None = if_set()


@dataclass(frozen=True)
class SealedKeys:
    """All that a study keeps of its test rows outside the sealed file, and of its reserve."""

    header: _Header
    input_runs: Hashes = field(default_factory=_NO_RUNS.copy)  # which know coarse rows without their target
    reserve_runs: Hashes = field(default_factory=_NO_RUNS.copy)
    is_reserve: bool = False  # the reserve stands in the test's place

    @classmethod
    def of(cls, protocol: Protocol, splits: Splits, reserve: SplitRows | None = None) -> "SealedKeys":
        keyed_splits = keyed(protocol, splits)
        rows, train, test = fingerprint(keyed_splits), keyed_splits["train"], keyed_splits["test"]
        usual, runs = _by_inputs(test, rows.test, train)
        usual_in_reserve, reserve_runs = None, _NO_RUNS
        if reserve:
            reserved = KeyedRows(KeyedSource(protocol, reserve.part), reserve.positions)
            rows = rows.model_copy(update={"reserve": (kept := sketch([reserved], complete=True))})
            usual_in_reserve, reserve_runs = _by_inputs(reserved, kept, train)
        header = _Header(
            rows=rows,
            columns=tuple(test.source.part.cells),
            order=sha256(mix(test.source.target_codes[test.positions]).astype("<u8").tobytes()),
            usual=usual,
            usual_in_reserve=usual_in_reserve,
        )
        return cls(header, runs, reserve_runs)

    @property
    def rows(self) -> Fingerprints:
        return self.header.rows

    @property
    def noun(self) -> str:
        return "reserved row" if self.is_reserve else "test row"

    @property
    def sets(self) -> list["SealedKeys"]:
        """These keys, and then any reserve's in the same form, so that one guard serves both."""
        if not (reserve := self.rows.reserve) or not reserve.samples:
            return [self]
        rows = Fingerprints(
            test=reserve, development=self.rows.development, test_sums=(), sums=(), sums_by_rank=()
        )
        header = self.header.model_copy(update={"rows": rows, "usual": self.header.usual_in_reserve})
        return [self, SealedKeys(header, self.reserve_runs, is_reserve=True)]


def _by_inputs(sealed: KeyedRows, keys: Sketch, train: KeyedRows) -> tuple[float, Hashes]:
    """How often a training row has a sealed row's inputs; and if any may, the hashes of runs of inputs."""
    source, positions = sealed
    others = train.source.input_hashes(train.positions[:: len(train.positions) // _SAMPLE + 1])
    usual = float(among(others, keys_of(keys, "inputs") & COVERED).mean())
    if not usual and coincidence(keys.input_ties, keys.rows) < SMALL_SHARE:
        return usual, _NO_RUNS
    hashes = source.input_hashes(np.arange(len(source.target)))
    # In the source's order, and in the sealed file's.
    runs = np.concatenate([input_runs(hashes)[positions], input_runs(hashes[positions])])
    return usual, np.sort(runs[runs != 0])


def seal(study: Study, dataset: Dataset, output: Output) -> tuple[SealedKeys, SealRecord | None]:
    """Writes the test rows and their keys; or keeps a custodian's encrypted file as it came."""
    record = None
    if study.has_custodian:
        record, encrypted = receive(study, output)
        splits, digest = dataset.selections, sha256(encrypted)
        rows = without_test(keyed(study.protocol, splits), record.summary, digest)
        header = _Header(rows=rows, columns=tuple(splits["train"].part.cells), order=digest, usual=0)
        keys = SealedKeys(header)
    else:
        keys = SealedKeys.of(study.protocol, dataset.selections, dataset.reserve)
        output.write(SEALED, rows_to_parquet(dataset.rows("test")))
    stored = np.frombuffer(keys.header.to_json(), np.uint8)
    reserved = {"reserve_runs": keys.reserve_runs} if len(keys.reserve_runs) else {}
    output.write(_KEYS, pack({"header": stored, "input_runs": keys.input_runs, **reserved}))
    return keys, record


def open_sealed(study: Study, claim: Claim, procedure: Procedure) -> Rows:
    """The test rows, for the procedure that the claim names and for no other."""
    if changed := claim.procedure.differences(procedure):
        raise SealError(
            f"the ledger's claim differs in {listing(changed)}, so no test row was opened.",
            "Restore the protocol and the files that it was made for.",
        )
    return _test_rows(study)


def sealed_hashes(study: Study, columns: Iterable[str]) -> Hashes:
    """A hash of each test row's values in these columns."""
    return frame_hashes(_test_rows(study).frame, columns)


def sealed_id_keys(study: Study) -> Hashes:
    """The key of each test row's id."""
    return id_keys(_test_rows(study).frame[study.protocol.id])


def sealed_inputs(study: Study, columns: list[str]) -> pd.DataFrame:
    """The test rows' values in these columns. Only a blind export may call it, once that is noted."""
    return _test_rows(study).frame[columns]


def _test_rows(study: Study) -> Rows:
    if study.has_custodian:
        return unlock(study).dataset.rows("test")
    return rows_from_parquet(study.read(Step.DATA, SEALED))


def unlocked_keys(study: Study) -> SealedKeys:
    """The keys to ask the ledger with. Under a custodian's seal they take the private key."""
    keys = sealed_keys(study)
    if not study.has_custodian:
        return keys
    return replace(keys, header=keys.header.model_copy(update={"rows": unlock(study).rows}))


def sealed_keys(study: Study) -> SealedKeys:
    """The keys that the data step stored. For format 1 they are worked out from the source."""

    def parse(content: bytes) -> SealedKeys:
        if study.chain.manifest(Step.DATA).format == 1:
            return SealedKeys.of(study.protocol, splits_in_source(study))
        stored = unpack(content)
        header = _Header.model_validate_json(stored["header"].tobytes())
        return SealedKeys(header, stored["input_runs"], stored.get("reserve_runs", _NO_RUNS))

    return study.parsed(Step.DATA, _KEYS, parse)


def splits_in_source(study: Study) -> Splits:
    """The stored splits, found again in their source, for comparing with what format 1 recorded."""
    if study.has_custodian:
        return unlock(study).dataset.selections
    if study.chain.manifest(Step.DATA).format > 1:
        return make_dataset(study.protocol, study.locate, study.jobs).selections
    stored = (load_split(study, "train"), load_split(study, "validation"), _test_rows(study))
    return find_splits(study, stored, frame_hashes)
