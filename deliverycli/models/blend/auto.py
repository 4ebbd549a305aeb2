"""Which parts a blend tries: those that it names, or those of `auto`'s effort. `weighing` does the rest."""

from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from deliverycli.arrays import Floats
from deliverycli.evaluation.confidence.tails import wild_values
from deliverycli.models.blend.weights import LARGE_ROWS, Entrant, Trials
from deliverycli.models.dense.scaling import standardised
from deliverycli.models.encoding import most_telling
from deliverycli.models.fit import TrainingSet
from deliverycli.protocol.candidates import Auto, Blend, Candidate
from deliverycli.protocol.metrics import METRICS

SKEWED = 1.0
"""The usual bound for a marked skewness."""
MOST_RIDGE_SIZE = 1000
"""The fewer of the rows and the columns, levels included. Ridge's time grows as its cube."""
MOST_LEAVES = 10_000
"""In a tree of a forest. More would make the frozen model large."""
AMPLE_NUMBERS, ROWS_PER_NUMBER = 100, 10
"""As many as the rows can bear out. A table with over twice that is narrowed, since the rest add noise."""
FEW_WILD, WILD_SHARE = 5, 0.005
"""Rows, or a share of them. More are a kind of case, which the parts may learn."""

PartSettings = dict[str, dict[str, Any]]

_QUICK: PartSettings = {
    "kernel": {"model": "kernel", "rows": 1200, "steps": 20},
    "boosted network": {"model": "boosting", "start": "network"},
    "boosting": {"model": "boosting"},
    "extra trees": {"model": "forest", "trees": 20, "cuts": "random"},
    "ridge": {"model": "ridge", "penalty": 0.001},
}
_NORMAL: PartSettings = _QUICK | {
    "kernel": {"model": "kernel"},
    "narrow network": {"model": "network", "width": 32, "members": 3},
    "network": {"model": "network", "members": 2},
    "light ridge": {"model": "ridge", "penalty": 0.00001},
    "boosted ridge": {"model": "boosting", "start": "ridge"},
    "absolute boosted network": {"model": "boosting", "start": "network", "loss": "absolute", "seed": 1},
    "extra trees": {"model": "forest", "trees": 50, "cuts": "random"},
}
_THOROUGH: PartSettings = _NORMAL | {
    "kernel": {"model": "kernel", "rows": 8000, "steps": 60},
    "narrow network": {"model": "network", "width": 32, "members": 10, "epochs": 800},
    "network": {"model": "network", "members": 10, "epochs": 800},
    "wide network": {"model": "network", "width": 128},
    "smooth network": {"model": "network", "bands": 1, "members": 6, "epochs": 800},
    "slow boosting": {"model": "boosting", "rate": 0.02},
    "shallow boosting": {"model": "boosting", "max_depth": 4, "min_leaf": 2},
    "absolute boosting": {"model": "boosting", "loss": "absolute"},
    "extra trees": {"model": "forest", "cuts": "random"},
    "forest": {"model": "forest", "min_leaf": 3},
    "firm ridge": {"model": "ridge", "penalty": 0.1},
}
_TREES = ("forest", "boosting")
_ALSO_ON_THE_LOG = ("kernel", "narrow network", "boosting")
_ABSOLUTE = ("narrow network", "boosting")
"""The first of these that is tried fits the absolute error, if the metric asks for that."""


class Effort(NamedTuple):
    parts: PartSettings
    trials: Trials


EFFORTS = {
    "quick": Effort(_QUICK, Trials(rows=300, folds=2, repeated_below=0)),
    "normal": Effort(_NORMAL, Trials(rows=500, folds=10, repeated_below=100)),
    "thorough": Effort(_THOROUGH, Trials(rows=10_000, folds=15, repeated_below=1000)),
}


def without_wild_rows(training: TrainingSet, settings: Auto | Blend) -> TrainingSet:
    """Unless errors are squared, a few wild targets hardly count, but they would ruin most parts."""
    protocol, rows = training.protocol, training.rows
    if isinstance(settings, Blend) or METRICS[protocol.selection.metric].loss == "squared":
        return training
    observed = rows.frame[protocol.target].to_numpy(np.float64)
    most = max(FEW_WILD, int(WILD_SHARE * len(rows)))
    wild = np.concatenate([sign * wild_values(sign * observed, 1, most) for sign in (1, -1)])
    if not len(wild):
        return training
    # Again, since a wild value at one end hides a lesser one at the other.
    rest = TrainingSet(protocol, rows.take(~np.isin(observed, wild)), training.workers)
    return without_wild_rows(rest, settings)


def plan(training: TrainingSet, settings: Auto | Blend) -> tuple[list[Entrant], Trials]:
    if isinstance(settings, Blend):
        named = map(training.protocol.candidate, settings.of)
        return [Entrant(part, part) for part in named], EFFORTS["normal"].trials
    effort, entrants = EFFORTS[settings.effort], []
    for name, part in _suited(training, settings, effort.parts).items():
        seed = {} if part["model"] == "ridge" else {"seed": settings.seed ^ part.get("seed", 0)}
        final = _CANDIDATE.validate_python(part | seed | {"name": name, "features": settings.features})
        tried = final.model_copy(update={"members": 1}) if final.model == "network" else final
        entrants.append(Entrant(tried, final))
    trials, inputs = effort.trials._replace(seed=settings.seed), training.protocol.inputs_of(settings)
    most = max(AMPLE_NUMBERS, len(training.rows) // ROWS_PER_NUMBER)
    if len(inputs) > 2 * most:
        trials = trials._replace(narrowed=partial(_narrowed, settings, most))
    return entrants, trials


def _narrowed(settings: Auto, most: int, training: TrainingSet, parts: list[Candidate]) -> list[Candidate]:
    """Given only the numbers that tell most in these rows. Ridge keeps all, for many faint effects."""
    frame, inputs = training.rows.frame, training.protocol.inputs_of(settings)
    numbers = [name for name in inputs if frame[name].dtype.kind == "f"]
    target, *_ = standardised(frame[training.protocol.target].to_numpy(np.float64))
    telling = most_telling(frame[numbers].to_numpy(), range(len(numbers)), target, most)
    idle = set(numbers) - {numbers[place] for place in telling}
    features = {"features": tuple(name for name in inputs if name not in idle)}
    return [part if part.model == "ridge" else part.model_copy(update=features) for part in parts]


_CANDIDATE: TypeAdapter[Candidate] = TypeAdapter(Candidate)


def _suited(training: TrainingSet, settings: Auto, offered: PartSettings) -> PartSettings:
    """Less those that would be slow or pointless here, and with more on the log where that may help."""
    protocol, rows, levels = training.protocol, len(training.rows), training.encoding(settings).levels
    loss = METRICS[protocol.selection.metric].loss
    is_absolute = loss in ("absolute", "relative")

    def suits(name: str, part: dict[str, Any]) -> bool:
        if protocol.quantile and part["model"] in _TREES:
            return name == "boosting"  # Trees are grown many times over to set a quantile's level.
        if "ridge" in (part["model"], part.get("start")):
            return min(rows, np.maximum(levels, 1).sum()) <= MOST_RIDGE_SIZE
        if part["model"] == "forest":
            return rows <= LARGE_ROWS
        return is_absolute or part.get("loss") != "absolute"

    parts = {name: dict(part) for name, part in offered.items() if suits(name, part)}
    for part in parts.values():
        if part["model"] == "forest":
            part["min_leaf"] = max(part.get("min_leaf", 1), ceil(rows / MOST_LEAVES))
    if is_absolute:
        parts[next(name for name in _ABSOLUTE if name in parts)]["loss"] = "absolute"
    observed = training.rows.frame[protocol.target].to_numpy(np.float64)
    if observed.min() > 0 and (loss in ("relative", "logarithmic") or _skewness(observed) > SKEWED):
        logged = (name for name in _ALSO_ON_THE_LOG if name in parts)
        parts |= {f"{name} on the log": parts[name] | {"transform": "log"} for name in logged}
    return parts


def _skewness(values: Floats) -> float:
    scores, *_ = standardised(values)
    return float(np.mean(scores * scores * scores))
