"""A blend: the weighted sum of other predictors, its *parts*, each held within limits. Stored:

`weights`  one for each part
`limits`   the lowest and the highest that a part's prediction counts as
`part1/`, `part2/` and so on: each part, as `Predictor.to_namespace` gives it
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from deliverycli.arrays import Arrays, Floats
from deliverycli.models.encoding import EncodedFrame, Encoding
from deliverycli.models.kinds import Predictor
from deliverycli.models.records import Part
from deliverycli.store.arrays import require, stored


def limits_for(part: Predictor, limits: Floats) -> Floats:
    """An offset is there to follow a level that leaves the fitted range, so such a part is not held back."""
    return np.array([-np.inf, np.inf]) if part.candidate.offset else limits


@dataclass(frozen=True)
class Blended:
    parts: list[Predictor]
    weights: Floats
    limits: Floats

    @property
    def shares(self) -> tuple[Part, ...]:
        shares = (self.weights / self.weights.sum()).tolist()
        return tuple(
            Part(name=part.candidate.name, model=part.candidate.model, share=round(share, 4))
            for part, share in zip(self.parts, shares, strict=True)
        )

    def predict(self, rows: EncodedFrame, jobs: int) -> Floats:
        total = np.zeros(len(rows))
        for part, weight in zip(self.parts, self.weights, strict=True):
            total += weight * np.clip(part.predict_encoded(rows, jobs), *limits_for(part, self.limits))
        return total

    def to_arrays(self) -> Arrays:
        arrays: Arrays = {"weights": self.weights, "limits": self.limits}
        for number, part in enumerate(self.parts, 1):
            arrays |= part.to_namespace(f"part{number}")
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, base: Path | None) -> Self:
        weights = stored(arrays, "weights", np.float64)
        require(len(weights) > 0, "weights")
        parts: list[Predictor] = []
        encodings: dict[bytes, Encoding] = {}
        for number in range(1, len(weights) + 1):
            part = Predictor.from_namespace(arrays, f"part{number}", base)
            # Parts that share an encoding share one matrix of the rows.
            parts.append(replace(part, encoding=encodings.setdefault(part.encoding.to_json(), part.encoding)))
        return cls(parts, weights, stored(arrays, "limits", np.float64, 2))
