"""A custodian's seal: the test rows encrypted to their key, with the terms that the analyst may not change.

The analyst gets counts of the test rows and no keys of them, since keys can be guessed against.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Ints
from deliverycli.data.casting import cast, has_codes, infer_type, inferred
from deliverycli.data.dataset import Dataset, make_dataset, missing_codes_of
from deliverycli.data.origins import series_of
from deliverycli.data.records import SPLITS, ColumnCounts, DataSummary, SplitName
from deliverycli.data.rows import Values, frame_from_parquet, frame_of, frame_to_parquet, taken
from deliverycli.errors import ChainError, DataError, ProtocolError, UsageError
from deliverycli.expressions.syntax import names_in
from deliverycli.files.numbers import Decimal
from deliverycli.files.raw import RawColumn, Source, from_series
from deliverycli.ledger.records import Fingerprints
from deliverycli.protocol.columns import Column, Role
from deliverycli.protocol.sources import Files
from deliverycli.seal.custody import age
from deliverycli.seal.records import ENCRYPTED, SEAL_RECORD, SealRecord
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.changes import describe_changes
from deliverycli.store.publishing import Output
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import count

_FIXED_ROLES: tuple[Role, ...] = ("target", "weight", "exposure", "id", "group", "time")
_ASK = "Put it back, or ask the custodian to seal the rows again."


@dataclass(frozen=True)
class Unlocked:
    """The study's rows with the test among them, which only this package sees before the claim."""

    record: SealRecord
    rows: Fingerprints
    dataset: Dataset


def terms_of(study: Study) -> dict[str, Any]:
    """What a seal fixes: the target, weights, ids, groups and time, and whatever could drop a test row."""
    protocol, columns = study.protocol, study.sections["columns"]
    where = getattr(protocol.data, "where", None)
    dropping = [name for name, column in protocol.columns.items() if column.invalid == "drop"]
    fixed = protocol.ancestry(
        [*protocol.with_role(*_FIXED_ROLES), *dropping, *(names_in(where) if where else ())]
    )
    terms = {
        name: {key: value for key, value in columns[name].items() if key not in ("role", "unit")}
        for name in fixed
    }
    for name in protocol.with_role(*_FIXED_ROLES):
        terms[name]["role"] = columns[name]["role"]
    data = {"where": where, "missing": list(missing_codes_of(protocol)), "horizon": protocol.horizon}
    rounds = protocol.data.model_dump(include={"reserve", "round"}, exclude_none=True)
    return {"columns": dict(sorted(terms.items())), "data": data | rounds}


def as_table(dataset: Dataset, split: SplitName) -> bytes:
    """A split as Parquet, with every column of the source so that the analyst can add features."""
    own = dataset.selections[split]
    rows = replace(own, positions=np.append(own.positions, history_rows(dataset, split)))
    typed, values, codes = own.part.typed, rows.values(), missing_codes_of(dataset.protocol)
    declared = {name: values[name] for name in typed.header}
    unlisted = {
        name: taken(_as_handed(raw, codes), rows.positions) for name, raw in typed.source.columns.items()
    }
    return bytes(frame_to_parquet(frame_of(declared | unlisted, len(rows.positions))))


def _as_handed(raw: RawColumn, codes: tuple[str, ...]) -> Values:
    """An unlisted column's values, as text if it may be a category."""
    # Once the analyst declares a category, 007 is not 7 and NA is not missing.
    if has_codes(raw) or infer_type(raw).type == "category":
        return cast(raw, Column(type="category"), codes).values
    return inferred(raw, codes)


def history_rows(dataset: Dataset, split: SplitName) -> Ints:
    """The positions of the left-out rows in a split's period, which lags look back on."""
    protocol, part = dataset.protocol, dataset.selections[split].part
    if not (protocol.horizon or protocol.timeline) or not (time := protocol.time):
        return np.zeros(0, np.int64)
    spans = {name: rows.part.typed.values[time][rows.positions] for name, rows in dataset.selections.items()}
    times, series = part.typed.values[time], series_of(part.typed.frame(protocol.series), protocol.series)
    wanted = (times <= spans[split].max()) & np.isin(series, series[part.kept])
    for earlier in SPLITS[: SPLITS.index(split)]:
        wanted &= times > spans[earlier].max()
    if split != "test":
        wanted &= times < spans["test"].min()
    wanted[part.kept] = False
    # An unreadable value is handed over as missing, which would no longer drop its row.
    for name, rows in part.typed.wrong_type.items():
        if protocol.columns[name].invalid == "drop":
            wanted[rows] = False
    return np.flatnonzero(wanted)


def lock(table: bytes, record: SealRecord, rows: Fingerprints) -> bytes:
    """Encrypts the test rows together with the seal's record and the rows' keys."""
    parts = {"table": table, "record": record.to_json(), "rows": rows.to_json()}
    packed = pack({name: np.frombuffer(content, np.uint8) for name, content in parts.items()})
    return age.encrypt(bytes(packed), record.key)


def receive(study: Study, output: Output) -> tuple[SealRecord, bytes]:
    """Copies the seal's record and the encrypted rows into the data step, and returns them."""
    data = study.protocol.data
    assert isinstance(data, Files) and data.seal and data.test_path
    try:
        record = SealRecord.model_validate_json(output.source(data.seal).read_bytes())
    except ValueError:
        raise DataError(f"{study.base / data.seal} is not the record of a seal.", _ASK) from None
    _check_terms(study, record)
    encrypted = output.source(data.test_path).read_bytes()
    output.write(SEAL_RECORD, record.to_json())
    output.write(ENCRYPTED, encrypted)
    return record, encrypted


def with_sealed_counts(own: DataSummary, record: SealRecord) -> DataSummary:
    """The development rows' summary, with what the custodian counted of the source and its test rows."""
    sealed, test = record.summary, record.summary.splits["test"]
    # The rules of any other column may have changed since, so the test checks those.
    columns = {
        name: test.columns[name] if name in record.terms["columns"] else ColumnCounts(gaps=0)
        for name in own.splits["train"].columns
    }
    changes = {
        "method": sealed.method,
        "by": sealed.by,
        "ready_made": sealed.ready_made,
        "splits": own.splits | {"test": test.model_copy(update={"columns": columns})},
        "left_out": sealed.left_out or own.left_out,  # any that came as history are among the first
        "overlaps": (*own.overlaps, *(overlap for overlap in sealed.overlaps if overlap.later == "test")),
        "totals": sealed.totals,
        "custodian": record.key,
    }
    return own.model_copy(update=changes)


def unlock(study: Study) -> Unlocked:
    """Decrypts the test rows and holds them to the terms and the rules, before anything is claimed."""
    return study.parsed(Step.DATA, ENCRYPTED, lambda encrypted: _unlocked(study, encrypted))


def _unlocked(study: Study, encrypted: bytes) -> Unlocked:
    if study.key is None:
        raise UsageError(
            "the test rows are encrypted to a custodian's key.",
            f"Hand the custodian this folder; they run: {study.command(Step.TEST, '--key', 'FILE')}",
        )
    if (content := age.decrypt(encrypted, study.key)) is None:
        raise UsageError(
            f"{study.key} does not open the test rows: they were sealed to another key, or were changed.",
            "Give the private key of the one that `seal --to` named, and restore the file that `seal` wrote.",
        )
    try:
        parts = {name: array.tobytes() for name, array in unpack(content).items()}
        record, rows = (
            SealRecord.model_validate_json(parts["record"]),
            Fingerprints.model_validate_json(parts["rows"]),
        )
        frame = frame_from_parquet(parts["table"])
    except (ValueError, KeyError):
        raise ChainError("the encrypted file holds no sealed test rows.", _ASK) from None
    if record != study.parsed(Step.DATA, SEAL_RECORD, SealRecord.model_validate_json):
        raise ChainError(f"{SEAL_RECORD} is not the record that was sealed with these test rows.", _ASK)
    _check_terms(study, record)
    if record.ledger and study.sections["ledger"] != record.ledger:
        changes = describe_changes("ledger", record.ledger, study.sections["ledger"], study.document)
        raise ProtocolError("\n  ".join(["the seal fixes the ledger.", *changes]), _ASK)
    return Unlocked(record, rows, _dataset(study, record, frame))


def _check_terms(study: Study, record: SealRecord) -> None:
    """Raises `ProtocolError` if the protocol has changed anything that the seal fixes."""
    now, columns = terms_of(study), study.protocol.columns
    changes = [
        change
        for section, was in record.terms.items()
        if was != now[section]
        for change in describe_changes(section, was, now[section], study.document)
    ]
    changes += [
        f"{name} is known only afterwards, and now has role: {columns[name].role}"
        for name in record.after
        if name in columns and columns[name].role != "after"
    ]
    if changes:
        problem = "the seal fixes the target, the weights, what is known when, and which rows count."
        raise ProtocolError("\n  ".join([problem, *changes]), _ASK)


def _dataset(study: Study, record: SealRecord, frame: pd.DataFrame) -> Dataset:
    """The study's splits with the decrypted rows as the test, all of which must be kept."""
    protocol = study.protocol
    inputs = protocol.ancestry([*protocol.features, *protocol.side_inputs])
    # A rule on any other column could ask a question of the target, and be answered with no claim.
    quiet = {
        name: column.model_copy(update={"invalid": "missing"})
        for name, column in protocol.columns.items()
        if (name not in inputs or name in protocol.lagged_outcomes) and name not in record.terms["columns"]
    }
    protocol = protocol.model_copy(update={"columns": protocol.columns | quiet})
    raw = {
        str(name): from_series(column, Decimal.POINT, keep_spelling=True) for name, column in frame.items()
    }
    source = Source("the sealed test rows", raw, np.arange(1, len(frame) + 1))
    dataset = make_dataset(protocol, study.locate, study.jobs, sealed=source)

    counts = dataset.summary.splits["test"]
    for name in inputs:
        if protocol.columns[name].invalid == "fail" and (broken := counts.columns[name].out_of_range):
            raise DataError(
                f"{name} is outside its range in {count(broken, 'test row')}.",
                "Widen the range, or give the column invalid: missing.",
            )
    if counts.rows != (sealed := record.summary.rows["test"]):
        raise DataError(f"the protocol would score {count(counts.rows, 'test row')} of {sealed:,}.", _ASK)
    return dataset
