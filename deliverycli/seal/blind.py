"""The test rows' inputs, for an outsider to predict: the one thing that leaves the seal before a claim."""

import numpy as np
import pandas as pd

from deliverycli.data.hashing import hash_columns
from deliverycli.errors import UsageError
from deliverycli.protocol.schema import Protocol
from deliverycli.seal.looks import note_look
from deliverycli.seal.sealed_rows import sealed_inputs, sealed_keys
from deliverycli.store.study import Study
from deliverycli.wording import listing


def refuse_unless_blind(study: Study) -> None:
    if study.has_custodian:
        raise UsageError(
            "the test rows are under a custodian's seal, so their inputs cannot be exported.",
            "Ask the custodian to export them from the protocol that names the source.",
        )
    if study.protocol.test_inputs_carry_targets:
        raise UsageError(
            f"the test inputs would carry test targets, through {listing(study.protocol.lagged_outcomes)}.",
            "Compare with the outsider's model itself, as an estimator candidate or a frozen rival.",
        )


def known_beforehand(protocol: Protocol) -> list[str]:
    """The columns to export: those that name a row or feed a candidate, and hold no outcome."""
    named = [
        *protocol.with_role("id", "group", "time", "feature", "exposure"),
        *protocol.series,
        *protocol.side_inputs,
    ]
    # A target with a formula is given away by its terms, unless the candidates draw on them too.
    terms = set(protocol.ancestry([protocol.target])) - set(
        protocol.ancestry([*protocol.features, *protocol.side_inputs])
    )
    late = {*protocol.with_role("target", "after"), *(name for name in terms if name not in named)}
    return [name for name in protocol.ancestry(named) if late.isdisjoint(protocol.ancestry([name]))]


def blind_inputs(study: Study) -> pd.DataFrame:
    """Notes the export, then returns the test inputs, shuffled in case the file is sorted by target."""
    protocol, rows = study.protocol, sealed_keys(study).rows
    note_look(study, "blind", rows.test)
    note_look(study, "export", rows.development)
    frame = sealed_inputs(study, known_beforehand(protocol))
    frame = frame.iloc[np.argsort(hash_columns(frame, frame.columns), kind="stable")]
    return (
        frame.sort_values(protocol.time, kind="stable") if protocol.time and protocol.time in frame else frame
    )
