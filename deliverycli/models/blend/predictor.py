"""A blend: the weighted sum of other predictors, its *parts*, each held within limits. Stored:

`weights`  one for each part
`limits`   the lowest and the highest that a part's prediction counts as, for each unit of any exposure
`part1/`, `part2/` and so on: each part, as `Predictor.to_namespace` gives it
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from deliverycli.arrays import Arrays, Floats
from deliverycli.models.encoding import EncodedFrame
from deliverycli.models.records import Part
from deliverycli.store.arrays import require, stored


class FittedPart(Protocol):
    """What a blend needs of a `kinds.Predictor`, which it cannot import since it is one of the kinds."""

    @property
    def candidate(self) -> Any: ...

    @property
    def exposure(self) -> str | None: ...

    def predict_encoded(self, rows: EncodedFrame, jobs: int) -> Floats: ...

    def to_namespace(self, name: str) -> Arrays: ...


def limits_for(part: FittedPart, limits: Floats) -> Floats:
    """The limits of a part's predictions. One with an offset has none, so that it can follow a drift."""
    return np.array([-np.inf, np.inf]) if part.candidate.offset else limits


def predict_clipped(part: FittedPart, rows: EncodedFrame, limits: Floats, jobs: int) -> Floats:
    """A part's predictions within its limits, which under an exposure are rates."""
    low, high = limits_for(part, limits)
    if part.exposure:
        with np.errstate(all="ignore"):
            low, high = np.outer([low, high], rows.frame[part.exposure])
    return np.fmin(np.fmax(part.predict_encoded(rows, jobs), low), high)


@dataclass(frozen=True)
class Blended:
    parts: Sequence[FittedPart]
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
            total += weight * predict_clipped(part, rows, self.limits, jobs)
        return total

    def to_arrays(self) -> Arrays:
        arrays: Arrays = {"weights": self.weights, "limits": self.limits}
        for number, part in enumerate(self.parts, 1):
            arrays |= part.to_namespace(f"part{number}")
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, load_part: Callable[[str], FittedPart]) -> Self:
        weights = stored(arrays, "weights", np.float64)
        require(len(weights) > 0, "weights")
        parts = [load_part(f"part{number}") for number in range(1, len(weights) + 1)]
        return cls(parts, weights, stored(arrays, "limits", np.float64, 2))
