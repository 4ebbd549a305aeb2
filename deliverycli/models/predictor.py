"""A fitted candidate: typed rows in, predictions in the target's own unit out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import pandas as pd

from deliverycli.arrays import Arrays, Floats
from deliverycli.errors import CandidateError
from deliverycli.expressions.evaluate import evaluate
from deliverycli.models.encoding import Encoding, Numeric
from deliverycli.models.median import Medians
from deliverycli.models.ridge import Linear
from deliverycli.protocol.candidates import Candidate, Estimator, Formula, Median, Ridge
from deliverycli.records import Record
from deliverycli.store.arrays import pack, unpack
from deliverycli.wording import count


class Model(Protocol):
    def predict(self, matrix: Floats, jobs: int) -> Floats: ...

    def to_arrays(self) -> Arrays: ...


class Description(Record):
    """All of a predictor but its arrays."""

    candidate: Candidate
    encoding: Encoding


@dataclass(frozen=True)
class Predictor:
    candidate: Candidate
    encoding: Encoding
    model: Model  # for a formula, the training median, which stands in where the formula gives nothing

    def predict(self, frame: pd.DataFrame, jobs: int, matrix: Floats | None = None) -> Floats:
        """`matrix` saves encoding the frame again."""
        if not len(frame):
            return np.empty(0)
        with np.errstate(all="ignore"):
            predicted = self.model.predict(self.encoding.matrix(frame) if matrix is None else matrix, jobs)
        if isinstance(self.candidate, Formula):
            predicted = self._by_formula(self.candidate.formula, frame, predicted)
        return in_target_unit(self.candidate, predicted)

    def _by_formula(self, formula: str, frame: pd.DataFrame, last_resort: Floats) -> Floats:
        """The formula on the rows as they are; where a gap stops it, with the gaps filled."""
        rule = evaluate(formula, frame)
        if rule.hasnans:
            numbers = [
                entry for entry in self.encoding.inputs if isinstance(entry, Numeric) and not entry.part
            ]
            rule = rule.fillna(
                evaluate(formula, frame.fillna({entry.column: entry.fill for entry in numbers}))
            )
        return np.where(rule.isna(), last_resort, rule)

    @property
    def description(self) -> Description:
        return Description(candidate=self.candidate, encoding=self.encoding)

    def to_bytes(self) -> memoryview:
        return pack(self.model.to_arrays())

    @classmethod
    def from_bytes(cls, content: bytes, description: Description, base: Path | None) -> Self:
        """Raises ValueError if the arrays are damaged. An estimator's module may be in `base`."""
        candidate, levels, arrays = description.candidate, description.encoding.levels, unpack(content)
        model: Model
        if isinstance(candidate, Median | Formula):
            model = Medians.from_arrays(arrays, levels if isinstance(candidate, Median) else levels[:0])
        elif isinstance(candidate, Ridge):
            model = Linear.from_arrays(arrays, levels)
        elif isinstance(candidate, Estimator):
            from deliverycli.models.estimator import Wrapped

            model = Wrapped.from_arrays(arrays, levels, candidate, base)
        else:
            from deliverycli.models.trees.ensemble import Trees

            model = Trees.from_arrays(arrays, levels)
        return cls(candidate, description.encoding, model)


def in_target_unit(candidate: Candidate, predicted: Floats) -> Floats:
    """Undoes the target's transform. A prediction that is no number stops the step."""
    if candidate.transform == "log":
        with np.errstate(over="ignore"):
            predicted = np.exp(predicted)
    if unusable := int(np.count_nonzero(~np.isfinite(predicted))):
        raise CandidateError(
            f"candidate {candidate.name!r} predicted NaN or infinity for {count(unusable, 'row')}.",
            "Mend the candidate or remove it; look also for extreme values in its inputs.",
        )
    return predicted
