"""The data step's fingerprints file: all that the ledger needs of a study's rows, without the sealed file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from deliverycli.arrays import Arrays
from deliverycli.data.records import SPLITS, SplitName
from deliverycli.ledger.keys import repeats, row_count
from deliverycli.ledger.pairing import pair_by_name, renamed
from deliverycli.ledger.sketches import Sketch, Subject
from deliverycli.ledger.sketching import Part, ceiling_for, column_digests, digest_of, sketch_of
from deliverycli.ledger.views import Chooser, Roles
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files
from deliverycli.records import Record
from deliverycli.store.arrays import pack, unpack

FINGERPRINTS = "fingerprints.npz"

_TEST_CELLS, _TRAINING_CELLS, _CHOOSING_CELLS = 4_000_000, 1_000_000, 150_000
_FEWEST_ROWS = 2_000

Origin = Literal["hash", "time", "file", "simulation"]  # what parted the test rows from the others


class _Header(Record):
    subject: Subject
    development: Sketch
    origin: Origin


@dataclass(frozen=True)
class Fingerprints:
    """Cells are kept beside the sketches, since an earlier entry decides by which views to compare."""

    subject: Subject
    development: Sketch
    origin: Origin
    test: Arrays  # all the rows, or an even sample of very many
    training: Arrays  # a smaller sample

    def to_bytes(self) -> bytes:
        header = _Header(subject=self.subject, development=self.development, origin=self.origin)
        arrays: dict[str, Any] = {"header": np.frombuffer(header.to_json(), np.uint8)}
        for part, cells in (("test", self.test), ("training", self.training)):
            arrays[part] = np.stack([values.view(np.uint32) for values in cells.values()])
            arrays[f"{part}_types"] = np.array([values.dtype.char == "f" for values in cells.values()])
        return bytes(pack(arrays))

    def sketch_alike(self, cells: Arrays) -> Sketch | None:
        """Of other rows of the study's kind, under those of its views that their columns allow."""
        pairs = pair_by_name(self.development.columns, list(cells))
        views = {
            view: sample.chance
            for sample in self.development.samples
            if (view := renamed(sample.view, pairs))
        }
        if not views:
            return None
        return sketch_of([Part(cells, list(views), ceiling_for(row_count(cells)))], list(cells), views)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Fingerprints":
        stored = unpack(content)
        header = _Header.model_validate_json(stored["header"].tobytes())

        def cells(part: str) -> Arrays:
            columns = zip(header.subject.sketch.columns, stored[part], stored[f"{part}_types"], strict=True)
            return {name: raw.view(np.float32) if is_number else raw for name, raw, is_number in columns}

        return cls(header.subject, header.development, header.origin, cells("test"), cells("training"))


def fingerprint(protocol: Protocol, cells: Mapping[SplitName, Arrays]) -> Fingerprints:
    columns = [name for name in cells["train"] if all(name in cells[split] for split in SPLITS)]
    train, validation, test = ({name: cells[split][name] for name in columns} for split in SPLITS)
    sample = _thinned(train, _CHOOSING_CELLS)
    roles = _roles(protocol, sample)
    chooser = Chooser(sample, roles)
    aligned = {view: chooser.aligned_chance(view) for view in chooser.views()}
    rows = row_count(train) + row_count(validation)
    ceiling = max(ceiling_for(rows), ceiling_for(rows + row_count(test)))
    parts = [Part(split, list(aligned), ceiling) for split in (train, validation, test)]
    formulas = (protocol.columns[name].formula for name in protocol.ancestry([protocol.target]))
    subject = Subject(
        target_columns=tuple(roles.targets),
        target_formulas=tuple("".join(formula.split()) for formula in formulas if formula),
        test_rows=row_count(test),
        test_digest=digest_of(parts[2:]),
        sketch=sketch_of(parts, columns, aligned),
        column_digests=column_digests((train, validation, test), next(iter(aligned))),
    )
    return Fingerprints(
        subject,
        development=sketch_of(parts[:2], columns, aligned),
        origin=_origin(protocol),
        test=_thinned(test, _TEST_CELLS),
        training=_thinned(train, _TRAINING_CELLS),
    )


def _roles(protocol: Protocol, cells: Arrays) -> Roles:
    columns = list(cells)

    def sources(names: list[str]) -> list[str]:
        declared = [name for name in protocol.ancestry(names) if not protocol.columns[name].formula]
        found = set(pair_by_name(declared, columns).values())
        return [name for name in columns if name in found]

    targets, inputs = sources([protocol.target]), sources(protocol.with_role("feature", "time"))
    counters = [name for name in columns if name not in inputs and _is_counter(cells[name])]
    labels = [name for name in protocol.with_role("id", "group") if not protocol.columns[name].formula]
    return Roles(
        labels=[name for name in dict.fromkeys([*sources(labels), *counters]) if name not in targets],
        targets=targets,
        inputs=inputs,
    )


def _is_counter(values: NDArray[Any]) -> bool:
    """A row number that the protocol does not call an id can be issued again all the same."""
    is_whole = values.dtype == np.float32 and bool((np.floor(values) == values).all())
    return is_whole and len(repeats(values)) == len(values)


def _origin(protocol: Protocol) -> Origin:
    if not isinstance(protocol.data, Files):
        return "simulation"
    return "file" if protocol.data.test_path else "time" if protocol.time else "hash"


def _thinned(cells: Arrays, most_cells: int) -> Arrays:
    total, most = row_count(cells), max(_FEWEST_ROWS, most_cells // len(cells))
    if total <= most:
        return cells
    picked = np.arange(most) * total // most
    return {name: values[picked] for name, values in cells.items()}
