"""Which parts a blend tries: those that it names, or those of `auto`'s effort. `weighing` does the rest."""

from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from deliverycli.arrays import Floats
from deliverycli.models.dense.scaling import standardised
from deliverycli.models.fit import TrainingSet
from deliverycli.models.weighing import LARGE_ROWS, Entrant, Trials
from deliverycli.protocol.candidates import Auto, Blend, Candidate
from deliverycli.protocol.metrics import METRICS

SKEWED = 1.0
"""The usual bound for a marked skewness."""
MOST_RIDGE_COLUMNS = 600
"""Levels included. Ridge's time grows as their cube."""

PartSettings = dict[str, dict[str, Any]]

_QUICK: PartSettings = {
    "kernel": {"model": "kernel", "rows": 1200, "steps": 20},
    "narrow network": {"model": "network", "width": 32, "members": 2, "epochs": 200},
    "boosting": {"model": "boosting"},
    "ridge": {"model": "ridge", "penalty": 0.001},
}
_NORMAL: PartSettings = _QUICK | {
    "kernel": {"model": "kernel"},
    "narrow network": {"model": "network", "width": 32, "members": 3},
    "network": {"model": "network", "members": 2},
    "shallow boosting": {"model": "boosting", "max_depth": 5, "min_leaf": 2},
    "absolute boosting": {"model": "boosting", "loss": "absolute"},
    "forest": {"model": "forest", "trees": 50, "min_leaf": 2},
}
_THOROUGH: PartSettings = _NORMAL | {
    "kernel": {"model": "kernel", "rows": 8000, "steps": 60},
    "narrow network": {"model": "network", "width": 32, "members": 10, "epochs": 800},
    "network": {"model": "network", "members": 10, "epochs": 800},
    "wide network": {"model": "network", "width": 128},
    "smooth network": {"model": "network", "bands": 1, "members": 6, "epochs": 800},
    "slow boosting": {"model": "boosting", "rate": 0.02},
    "forest": {"model": "forest"},
    "firm ridge": {"model": "ridge", "penalty": 0.1},
}
_ALSO_ON_THE_LOG = ("kernel", "narrow network", "boosting")
_ONLY_FOR_A_CENTRE = ("shallow boosting", "absolute boosting", "slow boosting", "forest")
"""Trees are grown many times over to set a quantile's level, so one shape of them has to do."""


class Effort(NamedTuple):
    parts: PartSettings
    trials: Trials


EFFORTS = {
    "quick": Effort(_QUICK, Trials(rows=300, folds=2, repeated_below=0)),
    "normal": Effort(_NORMAL, Trials(rows=500, folds=10, repeated_below=100)),
    "thorough": Effort(_THOROUGH, Trials(rows=10_000, folds=15, repeated_below=1000)),
}


def plan(training: TrainingSet, settings: Auto | Blend) -> tuple[list[Entrant], Trials]:
    if isinstance(settings, Blend):
        named = map(training.protocol.candidate, settings.of)
        return [Entrant(part, part) for part in named], EFFORTS["normal"].trials
    effort, entrants = EFFORTS[settings.effort], []
    for name, part in _suited(training, settings, effort.parts).items():
        seed = {} if part["model"] == "ridge" else {"seed": settings.seed}
        final = _CANDIDATE.validate_python(part | seed | {"name": name, "features": settings.features})
        tried = final.model_copy(update={"members": 1}) if final.model == "network" else final
        entrants.append(Entrant(tried, final))
    return entrants, effort.trials._replace(seed=settings.seed)


_CANDIDATE: TypeAdapter[Candidate] = TypeAdapter(Candidate)


def _suited(training: TrainingSet, settings: Auto, offered: PartSettings) -> PartSettings:
    """Less those that would be slow or pointless here, and with more on the log where that may help."""
    protocol, parts, unsuited = training.protocol, dict(offered), set()
    loss = METRICS[protocol.selection.metric].loss
    if protocol.quantile:
        unsuited |= set(_ONLY_FOR_A_CENTRE)
    if loss in ("absolute", "relative"):
        parts["narrow network"] = parts["narrow network"] | {"loss": "absolute"}
    else:
        unsuited.add("absolute boosting")
    if len(training.rows) > LARGE_ROWS:
        unsuited.add("forest")
    if np.maximum(training.encoding(settings).levels, 1).sum() > MOST_RIDGE_COLUMNS:
        unsuited |= {name for name, part in parts.items() if part["model"] == "ridge"}
    observed = training.rows.frame[protocol.target].to_numpy(np.float64)
    if observed.min() > 0 and (loss in ("relative", "logarithmic") or _skewness(observed) > SKEWED):
        parts |= {f"{name} on the log": parts[name] | {"transform": "log"} for name in _ALSO_ON_THE_LOG}
    return {name: part for name, part in parts.items() if name not in unsuited}


def _skewness(values: Floats) -> float:
    scores, *_ = standardised(values)
    return float(np.mean(scores * scores * scores))
