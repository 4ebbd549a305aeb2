"""A dry run of the test on validation rows. It shows faults before the claim, and names the procedure."""

import hashlib

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.ledger.entries import Procedure
from deliverycli.models.scoring import Predicted
from deliverycli.steps.seal import load_fingerprints
from deliverycli.store.hashing import sha256, value_sha256
from deliverycli.store.splits import load_split, load_summary
from deliverycli.store.study import Study

_ROWS = 1_000
_SUMS = 3


def rehearse(study: Study) -> Procedure:
    validation = load_split(study, "validation")
    sample = Predicted.of(study, validation.take(slice(None, None, -(-len(validation) // _ROWS))))
    sample.evaluate(study)
    sample.table(study.protocol)
    both = (sample.predicted, sample.baseline)
    size = max(float(np.abs(values).max()) for values in both) or 1.0
    spread = size * max(float(np.std(values / size)) for values in both)  # scaled, as squares can overflow
    return Procedure(
        settings=_settings_digests(study),
        splits=_splits_digest(study),
        probes=tuple(total for values in both for total in _weighted_sums(values)),
        tolerance=(1e-6 * spread + 1e-12 * size) * len(sample.rows) ** 0.5,
    )


def _settings_digests(study: Study) -> dict[str, str]:
    """Leaves out what moves no number. What `data` does is seen in the values of the splits."""
    columns = {
        name: {key: value for key, value in column.items() if key != "unit"}
        for name, column in study.sections["columns"].items()
    }
    sections = {name: study.sections[name] for name in ("candidates", "selection", "test")}
    return {name: value_sha256(values) for name, values in {"columns": columns, **sections}.items()}


def _splits_digest(study: Study) -> str:
    fingerprints = load_fingerprints(study)
    # The order of the test rows decides the bootstrap's draws.
    order = [sha256(fingerprints.test[name].tobytes()) for name in fingerprints.subject.target_columns]
    return value_sha256([[split.digest for split in load_summary(study).splits.values()], order])


def _weighted_sums(values: Floats) -> list[float]:
    """Any one prediction moves every sum, and the sums are too few to give any away."""
    stream = np.frombuffer(hashlib.shake_256(b"deliverycli probes").digest(_SUMS * len(values)), np.uint8)
    weights = stream.reshape(_SUMS, -1) / 127.5 - 1
    return [float(total) for total in (weights * values).sum(axis=1)]
