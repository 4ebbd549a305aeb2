"""What a claim is made for: all that decides the test's numbers, worked out without a test row."""

import hashlib

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.ledger.records import TOLERANCE, Procedure
from deliverycli.models.scoring import Predicted
from deliverycli.protocol.sources import Simulation
from deliverycli.seal.binding import code_digest, files_digest, plan_digests
from deliverycli.seal.sealed_rows import sealed_keys
from deliverycli.store.manifest import value_sha256
from deliverycli.store.splits import load_split, load_summary
from deliverycli.store.study import Study

_ROWS = 1_000  # of validation rows: enough to show a fault or another model, and quick
CHECKSUMS = 3  # of each predictor, the model's first


def rehearse(study: Study) -> Procedure:
    """The study's procedure, from a dry run of the test on validation rows that shows any fault early."""
    validation = load_split(study, "validation")
    rows = validation.take(slice(None, None, -(-len(validation) // _ROWS)))
    sample = Predicted.of(study, rows, ("candidate", "frozen"))
    sample.evaluate(study)
    sample.table(study.protocol)

    declared = (values for name, values in sample.rivals.items() if name in study.protocol.rivals)
    everyone = (sample.outputs, sample.baseline, *declared)
    size = max(float(np.abs(values).max()) for values in everyone) or 1.0
    # Scaled, as squares can overflow.
    spread = size * max(float(np.std(values / size)) for values in everyone)
    return Procedure(
        settings=plan_digests(study.chain),
        splits=splits_digest(study),
        code=code_digest(study.chain, study.base),
        files=files_digest(study.chain),
        checksums=tuple(total for values in everyone for total in _checksums(values.ravel())),
        tolerance=(TOLERANCE * spread + 1e-12 * size) * len(sample.rows) ** 0.5,
    )


def splits_digest(study: Study) -> str:
    """A digest of the values in all three splits, or of a simulation's rules."""
    # Machines draw the same simulated rows but for their last bits, so those are known by their rules.
    if isinstance(study.protocol.data, Simulation):
        return value_sha256(study.sections["data"])
    values = [split.digest for split in load_summary(study).splits.values()]
    return value_sha256([values, sealed_keys(study).header.order])


def _checksums(values: Floats) -> list[float]:
    """Fixed random projections of the predictions: any one moves them all, and none can be recovered."""
    stream = hashlib.shake_256(b"deliverycli probes").digest(CHECKSUMS * len(values))
    weights = np.frombuffer(stream, np.uint8).reshape(CHECKSUMS, -1) / 127.5 - 1
    return [float(total) for total in (weights * values).sum(axis=1)]
