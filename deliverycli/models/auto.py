"""Which parts a blend tries: those that it names, or those of `auto`'s effort. `weighing` does the rest."""

from typing import Any, NamedTuple

import numpy as np

from deliverycli.models.dense.scaling import standardised
from deliverycli.models.fit import TrainingSet
from deliverycli.models.weighing import AMPLE_ROWS, FOLDS, Entrant, Trials
from deliverycli.protocol.candidates import Auto, Blend, Boosting, Forest, Kernel, Network, Ridge
from deliverycli.protocol.metrics import METRICS

SKEWED = 1.0
"""The usual bound for a marked skewness."""
MOST_RIDGE_COLUMNS = 600
"""Levels included. Ridge's time grows as their cube."""


class Effort(NamedTuple):
    trials: Trials
    kernel_rows: int
    kernel_steps: int
    epochs: int
    members: int


EFFORTS = {
    "quick": Effort(Trials(500, 3, 0), kernel_rows=1500, kernel_steps=20, epochs=200, members=2),
    "normal": Effort(Trials(1000, 10, 150), kernel_rows=4000, kernel_steps=40, epochs=400, members=4),
    "thorough": Effort(Trials(10_000, 15, 1000), kernel_rows=8000, kernel_steps=60, epochs=800, members=8),
}


def plan(training: TrainingSet, settings: Auto | Blend) -> tuple[list[Entrant], Trials]:
    if isinstance(settings, Blend):
        parts = map(training.protocol.candidate, settings.of)
        return [Entrant(part, part) for part in parts], EFFORTS["normal"].trials
    return _entrants(training, settings), EFFORTS[settings.effort].trials._replace(seed=settings.seed)


def _entrants(training: TrainingSet, settings: Auto) -> list[Entrant]:
    protocol, effort = training.protocol, EFFORTS[settings.effort]
    wanted = METRICS[protocol.selection.metric].loss
    loss: Any = "absolute" if wanted in ("absolute", "relative") and not protocol.quantile else "squared"
    shared: dict[str, Any] = {"features": settings.features, "seed": settings.seed}
    kernel = Kernel(
        name="kernel", model="kernel", rows=effort.kernel_rows, steps=effort.kernel_steps, **shared
    )
    network = Network(
        name="network", model="network", epochs=effort.epochs, members=effort.members, loss=loss, **shared
    )
    boosting = Boosting(name="boosting", model="boosting", **shared)
    parts: list[Any] = [kernel, network, boosting]

    observed = training.rows.frame[protocol.target].to_numpy(np.float64)
    scores, *_ = standardised(observed)
    if observed.min() > 0 and (
        np.mean(scores * scores * scores) > SKEWED or wanted in ("relative", "logarithmic")
    ):
        parts += [
            part.model_copy(update={"name": f"{part.name} on the log", "transform": "log"}) for part in parts
        ]
    if settings.effort != "quick":
        parts.append(boosting.model_copy(update={"name": "shallow boosting", "max_depth": 5, "min_leaf": 2}))
        if loss == "absolute":
            parts.append(boosting.model_copy(update={"name": "absolute boosting", "loss": loss}))
        if len(observed) <= FOLDS * AMPLE_ROWS:
            parts.append(Forest(name="forest", model="forest", trees=100, min_leaf=2, **shared))
    if np.maximum(training.encoding(settings).levels, 1).sum() <= MOST_RIDGE_COLUMNS:
        parts.append(Ridge(name="ridge", model="ridge", penalty=0.001, features=settings.features))
    return [
        Entrant(part.model_copy(update={"members": 1}) if isinstance(part, Network) else part, part)
        for part in parts
    ]
