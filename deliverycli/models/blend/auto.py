"""Which parts a blend tries: those that it names, or those of `auto`'s effort that suit the rows."""

from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from deliverycli.evaluation.confidence.tails import wild_values
from deliverycli.expressions.syntax import in_formula
from deliverycli.models.blend.weights import LARGE_ROWS, Budget, Entrant, blend_metric
from deliverycli.models.dense.scaling import standardised
from deliverycli.models.encoding import most_telling
from deliverycli.models.target import suits_log
from deliverycli.models.training import TrainingSet
from deliverycli.protocol.candidates import Auto, Blend, Candidate, Formula
from deliverycli.protocol.metrics import METRICS
from deliverycli.protocol.schema import Protocol

_MOST_RIDGE_SIZE = 1000  # the fewer of the rows and the 0/1 columns; ridge's time grows as its cube
_MOST_LEAVES = 10_000  # in a forest's tree; more would make the frozen model large
_FEWEST_SCREENED = 100  # numbers that screening always keeps
_ROWS_PER_NUMBER = 10  # that it takes to learn a number's effect; further numbers add noise
_FEW_OUTLIERS = 5  # rows that may be left out of any table
_OUTLIER_SHARE = 0.005  # of a larger table; more are a kind of case, which the parts may learn
_MOST_RECENT = 6  # earlier outcomes that are tried as predictions; further ones only let the weights overfit
_CANDIDATE: TypeAdapter[Candidate] = TypeAdapter(Candidate)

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
_ALSO_ON_THE_LOG = ("kernel", "narrow network", "boosting")
_IN_OTHER_FORMS = ("boosting", "narrow network", "ridge")  # on the change, or with a deviance
_ABSOLUTE = ("narrow network", "boosting")
"""The first of these that is tried fits the absolute error, if the metric asks for that."""


class Effort(NamedTuple):
    parts: PartSettings
    budget: Budget


EFFORTS = {
    "quick": Effort(_QUICK, Budget(rows=300, folds=2, repeated_below=0)),
    "normal": Effort(_NORMAL, Budget(rows=500, folds=10, repeated_below=100)),
    "thorough": Effort(_THOROUGH, Budget(rows=10_000, folds=15, repeated_below=1000)),
}


def without_outliers(training: TrainingSet, settings: Auto | Blend) -> TrainingSet:
    """The rows less a few with extreme targets, if the model is `auto` and aims at a typical value.

    Such rows hardly count in the metric, but would ruin most parts.
    """
    protocol, rows = training.protocol, training.rows
    if isinstance(settings, Blend) or METRICS[blend_metric(protocol)].loss == "squared":
        return training
    observed = training.observed
    most = max(_FEW_OUTLIERS, int(_OUTLIER_SHARE * len(rows)))
    wild = np.concatenate([sign * wild_values(sign * observed, 1, most) for sign in (1, -1)])
    if not len(wild):
        return training
    # Again, since an outlier at one end hides a lesser one at the other.
    rest = TrainingSet(protocol, rows.take(~np.isin(observed, wild)), training.workers)
    return without_outliers(rest, settings)


def plan_blend(training: TrainingSet, settings: Auto | Blend) -> tuple[list[Entrant], Budget]:
    """The parts to try, and the budget for trying them. A network is tried with one member only."""
    if isinstance(settings, Blend):
        named = map(training.protocol.candidate, settings.of)
        return [Entrant(part, part) for part in named], EFFORTS["normal"].budget
    protocol, effort, recent = training.protocol, EFFORTS[settings.effort], _recent_values(training, settings)
    entrants = [Entrant(rule, rule) for rule in _rules(protocol, settings, recent)]
    shared = settings.model_dump(exclude={"model", "effort", "seed"})
    for name, part in _suitable_parts(training, settings, effort.parts, recent).items():
        seed = {} if part["model"] == "ridge" else {"seed": settings.seed ^ part.get("seed", 0)}
        final = _CANDIDATE.validate_python(shared | part | seed | {"name": name})
        tried = final.model_copy(update={"members": 1}) if final.model == "network" else final
        entrants.append(Entrant(tried, final))
    budget, inputs = effort.budget._replace(seed=settings.seed), settings.features or protocol.features
    most = max(_FEWEST_SCREENED, len(training.rows) // _ROWS_PER_NUMBER)
    if len(inputs) > 2 * most:
        budget = budget._replace(screen=partial(_screen_features, settings, most))
    return entrants, budget


def _recent_values(training: TrainingSet, settings: Auto) -> list[str]:
    """The features that hold earlier outcomes and predict the target better than its median, best first."""
    protocol, frame = training.protocol, training.rows.frame
    target, features = frame[protocol.target], settings.features or protocol.features
    lagged = [name for name in protocol.lagged_outcomes if name in features and frame[name].dtype.kind == "f"]
    errors = {name: (frame[name].fillna(target.median()) - target).abs().mean() for name in lagged}
    blind = (target - target.median()).abs().mean()
    return sorted((name for name in errors if errors[name] < blind), key=errors.__getitem__)[:_MOST_RECENT]


def _rules(protocol: Protocol, settings: Auto, recent: list[str]) -> list[Candidate]:
    """The parts that repeat recent values, so that a mix of those is always among the possible blends."""
    plain = [Formula(name=name, model="formula", formula=in_formula(name)) for name in recent]
    rules = [rule for rule in (*plain, *protocol.parts_of(settings)) if isinstance(rule, Formula)]
    return list({rule.formula: rule for rule in rules}.values())


def _screen_features(
    settings: Auto, most: int, training: TrainingSet, parts: list[Candidate]
) -> list[Candidate]:
    """Limit the parts to the `most` numbers that best explain the target, each by itself.

    Inputs that are no numbers stay. Ridge keeps all, as it can add up many faint effects.
    """
    frame, inputs = training.rows.frame, settings.features or training.protocol.features
    numbers = [name for name in inputs if frame[name].dtype.kind == "f"]
    target, *_ = standardised(training.observed)
    telling = most_telling(frame[numbers].to_numpy(), range(len(numbers)), target, most)
    needed = {name for part in parts for name in part.model_dump(include={"offset", "scale"}).values()}
    idle = set(numbers) - {numbers[place] for place in telling} - needed
    features = {"features": tuple(name for name in inputs if name not in idle)}
    return [
        part if part.model in ("ridge", "formula") else part.model_copy(update=features) for part in parts
    ]


def _suitable_parts(
    training: TrainingSet, settings: Auto, offered: PartSettings, recent: list[str]
) -> PartSettings:
    """The offered parts less those that would be slow or pointless, plus some in other forms."""
    protocol, rows, levels = training.protocol, len(training.rows), training.encoding(settings).levels
    loss = METRICS[blend_metric(protocol)].loss
    is_absolute = loss in ("absolute", "relative")

    def suits(part: dict[str, Any]) -> bool:
        if "ridge" in (part["model"], part.get("start")):
            return min(rows, np.maximum(levels, 1).sum()) <= _MOST_RIDGE_SIZE
        if part["model"] == "forest":
            return rows <= LARGE_ROWS
        return is_absolute or part.get("loss") != "absolute"

    parts = {name: dict(part) for name, part in offered.items() if suits(part)}
    for part in parts.values():
        if part["model"] == "forest":
            part["min_leaf"] = max(part.get("min_leaf", 1), ceil(rows / _MOST_LEAVES))
    if is_absolute:
        parts[next(name for name in _ABSOLUTE if name in parts)]["loss"] = "absolute"
        if protocol.lagged_outcomes:  # A series' changes have heavy tails.
            parts["boosting"]["loss"] = "absolute"
    if settings.offset or settings.transform or settings.scale:
        return parts

    def also(names: tuple[str, ...], title: str, **changed: str) -> PartSettings:
        return {title.format(name): parts[name] | changed for name in names if name in parts}

    observed = training.observed
    if recent:
        parts |= also(_IN_OTHER_FORMS, "{} on the change", offset=recent[0])
    if deviance := _deviance(training):
        parts |= also(_IN_OTHER_FORMS, deviance + " {}", loss=deviance)
    elif suits_log(observed) or (observed.min() > 0 and loss in ("relative", "logarithmic")):
        parts |= also(_ALSO_ON_THE_LOG, "{} on the log", transform="log")
    return parts


def _deviance(training: TrainingSet) -> str | None:
    """The loss with a log link that suits the study: its metric's, or one for the mean of a long tail."""
    protocol, observed = training.protocol, training.observed
    metric, is_positive = protocol.selection.metric, observed.min() > 0
    if observed.min() < 0 or not observed.any():
        return None
    if (power := METRICS[metric].power) and (is_positive or power < 2):
        return metric.removesuffix("_deviance")
    if not (protocol.aims_at_mean and (protocol.exposure or suits_log(observed + observed.max()))):
        return None
    are_counts = not (training.rows.frame[protocol.target] % 1).any()
    return "gamma" if is_positive else "poisson" if are_counts else "tweedie"
