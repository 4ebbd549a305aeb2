"""The keys that a frozen model carries of the rows behind it, and how many test rows are among those."""

import numpy as np
import pandas as pd

from deliverycli.ledger.records import KeySample, Sketch
from deliverycli.models.frozen import Recipe
from deliverycli.records import Record
from deliverycli.seal.keys import frame_hashes
from deliverycli.seal.overlap import among, exact_matches, overlap
from deliverycli.seal.sealed_rows import sealed_hashes, sealed_keys, unlocked_keys
from deliverycli.store.study import Study

FITTED = "fitted.json"


class _ExactKeys(Record):
    columns: tuple[str, ...]
    sample: KeySample
    usual: float  # how often a validation row has a training row's key


class FittedRows(Record):
    """The rows that a model was fitted or chosen on."""

    sketches: tuple[Sketch, ...] = ()
    exact: _ExactKeys | None = None  # where only the typed rows are left, and not their source

    @classmethod
    def of(cls, study: Study) -> "FittedRows":
        return cls(sketches=(sealed_keys(study).rows.development,))

    @classmethod
    def from_frames(cls, frames: list[pd.DataFrame], columns: list[str]) -> "FittedRows":
        """The exact keys of two frames, by `columns` that any study with the model as a rival must have."""
        train, validation = (frame_hashes(frame, columns) for frame in frames)
        keys = np.sort(np.concatenate([train, validation]))
        sample = KeySample(rows=len(keys), keys=keys.astype("<u8").tobytes())
        usual = float(among(validation, np.sort(train)).mean())
        return cls(exact=_ExactKeys(columns=tuple(columns), sample=sample, usual=usual))

    def share_of_test_rows(self, study: Study) -> float:
        """The share of a study's test rows that are among these rows."""
        if (exact := self.exact) is None:
            return overlap([unlocked_keys(study).rows.test], self.sketches).any_target
        own = sealed_hashes(study, exact.columns)
        known = np.frombuffer(exact.sample.keys, "<u8")
        return float(exact_matches(own, known, exact.usual, len(known)).mean())


def read_by(recipe: Recipe) -> list[str]:
    """The columns that a model reads, and its target."""
    sources = [name for name, column in recipe.columns.items() if not column.formula]
    return list(dict.fromkeys([*sources, recipe.target]))
