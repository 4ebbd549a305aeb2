"""Boosting with a `start`: a ridge or a small network is fitted first, and trees fit its residuals.

The trees are stored as those of any boosting. Beside them:

`start/`  the first model's arrays
`trust`   the factor by which its prediction is shrunk
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from deliverycli.arrays import Arrays, Floats, Ints
from deliverycli.evaluation.loss import Loss
from deliverycli.models.link import over_offsets
from deliverycli.models.trees.ensemble import Trees
from deliverycli.protocol.candidates import Boosting, Network, Ridge
from deliverycli.store.arrays import stored, within

TRUST = 0.8  # the trees learn the rest, which makes the sum steadier than either model


@dataclass(frozen=True)
class ResidualBoosting:
    """A first model, shrunk by `trust`, plus trees that were boosted on its residuals."""

    first: Any
    trust: float
    trees: Trees

    def predict(self, matrix: Floats, jobs: int) -> Floats:
        return self.trust * self.first.predict(matrix, jobs) + self.trees.predict(matrix, jobs)

    def to_arrays(self) -> Arrays:
        start = {f"start/{name}": array for name, array in self.first.to_arrays().items()}
        return self.trees.to_arrays() | start | {"trust": np.array([self.trust])}

    @classmethod
    def from_arrays(cls, arrays: Arrays, levels: Ints, load_first: Callable[[Arrays], Any]) -> Self:
        trust = float(stored(arrays, "trust", np.float64, 1)[0])
        return cls(load_first(within(arrays, "start")), trust, Trees.from_arrays(arrays, levels))


def first_candidate(settings: Boosting) -> Ridge | Network:
    """The settings of the model that is fitted first."""
    shared = settings.model_dump(include={"name", "transform", "offset", "scale", "features", "power"})
    if settings.start == "ridge":
        loss = settings.loss if settings.deviance_power else None
        return Ridge.model_validate(shared | {"model": "ridge", "loss": loss})
    # It costs about as much as the trees. Stored models rely on its width.
    return Network(
        model="network", members=3, width=32, epochs=100, loss=settings.loss, seed=settings.seed, **shared
    )


def left_for_trees(
    first: Any, matrix: Floats, target: Floats, loss: Loss, power: float | None, jobs: int
) -> tuple[Floats, Loss]:
    """The target less the first model's shrunk predictions, or under a log link over them, and its loss."""
    shrunk = TRUST * first.predict(matrix, jobs)
    return over_offsets(target, loss, np.exp(shrunk), power) if power else (target - shrunk, loss)
