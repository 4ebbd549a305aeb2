"""Boosting with a `start`: a ridge or a small network draws the smooth shape, and trees correct it.

The trees are stored as ever. Beside them:

`start/`  the first model's arrays
`trust`   the share of its prediction that the trees' is added to
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from deliverycli.arrays import Arrays, Floats
from deliverycli.models.fit import FAMILY_WORK, TrainingSet, fit_together
from deliverycli.models.kinds import Description, kind_of
from deliverycli.models.trees.ensemble import Trees
from deliverycli.progress import Advance
from deliverycli.protocol.candidates import Boosting, Network, Ridge
from deliverycli.store.arrays import stored, within

TRUST = 0.8
"""The trees learn the rest, which makes the sum steadier than either model."""


@dataclass(frozen=True)
class Corrected:
    first: Any
    trust: float
    trees: Trees

    def predict(self, matrix: Floats, jobs: int) -> Floats:
        return self.trust * self.first.predict(matrix, jobs) + self.trees.predict(matrix, jobs)

    def to_arrays(self) -> Arrays:
        start = {f"start/{name}": array for name, array in self.first.to_arrays().items()}
        return self.trees.to_arrays() | start | {"trust": np.array([self.trust])}

    @classmethod
    def from_arrays(cls, arrays: Arrays, description: Description) -> Self:
        start, encoding = start_of(description.candidate), description.encoding
        first = kind_of(start).load(
            within(arrays, "start"), Description(candidate=start, encoding=encoding), None
        )
        trust = float(stored(arrays, "trust", np.float64, 1)[0])
        return cls(first, trust, Trees.from_arrays(arrays, encoding.levels))


def start_of(settings: Any) -> Ridge | Network:
    """The network costs about as much as the trees. Stored models rely on its width."""
    shared = settings.model_dump(include={"name", "transform", "offset", "features"})
    if settings.start == "ridge":
        return Ridge(model="ridge", **shared)
    return Network(
        model="network", members=3, width=32, epochs=100, loss=settings.loss, seed=settings.seed, **shared
    )


def fit_corrected(
    training: TrainingSet, settings: Boosting, boost: Callable[[Floats], Any], advance: Advance
) -> Corrected:
    """`boost` hands out the task that fits trees to a target."""
    first, workers = fit_together(training, [start_of(settings)])[0].model, training.workers
    given = first, training.matrix(settings), training.target(settings), workers.threads
    rest = workers.wait(workers.submit(_left_over, *given)).value
    trees = workers.wait(boost(rest)).value
    advance(FAMILY_WORK)
    return Corrected(first, TRUST, trees)


def _left_over(first: Any, matrix: Floats, target: Floats, jobs: int) -> Floats:
    return target - TRUST * first.predict(matrix, jobs)
