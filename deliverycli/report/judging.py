"""When a result counts as better or worse."""

import math
from typing import Literal

from deliverycli.evaluation.records import TOO_FEW, Evaluation, Slice
from deliverycli.protocol.metrics import METRICS

NOTABLY_WORSE = 1.15  # times the error of all rows

Outcome = Literal["beats", "is not shown to beat", "does not beat"]


def outcome(evaluation: Evaluation) -> Outcome:
    """How the model stands to its baseline."""
    gain = evaluation.improvement
    if gain.estimate is not None and gain.estimate <= 0:
        return "does not beat"
    is_sure = gain.low is not None and gain.low > 0 and evaluation.bootstrap.units >= TOO_FEW
    return "beats" if is_sure else "is not shown to beat"


def error_metric(evaluation: Evaluation) -> str:
    """What compares one set of rows with another: not R² and its like, which move with each set's spread."""
    comparable = ("mae", "rmse", "median_absolute_error", "mape", "rmsle")
    return evaluation.metric if evaluation.metric in comparable else "mae"


def is_worse(stress: Evaluation, reference: Evaluation) -> bool:
    """Whether the whole interval of the stress score lies on the worse side of the reference's."""
    lower, higher = reference.score, stress.score
    if METRICS[stress.metric].better == "higher":
        lower, higher = higher, lower
    return lower.high is not None and higher.low is not None and higher.low > lower.high


def weak_slices(evaluation: Evaluation) -> list[tuple[str, Slice]]:
    """The slices whose error is notably above the overall: the worst first, those with too few rows last."""
    metric = error_metric(evaluation)
    ratios = {name: times(part[metric], evaluation.model[metric]) for name, part in evaluation.slices.items()}
    weak = [(name, part) for name, part in evaluation.slices.items() if ratios[name] >= NOTABLY_WORSE]
    return sorted(weak, key=lambda item: (item[1].n < TOO_FEW, -ratios[item[0]]))


def times(error: float | None, reference: float | None) -> float:
    if not error or reference is None:
        return 0.0
    return error / reference if reference else math.inf


def covers_too_little(shown: Evaluation) -> bool:
    """Whether the prediction intervals fall short of their level by more than chance would explain."""
    level = shown.prediction_intervals.level
    chance = 3 * (level * (1 - level) / shown.n) ** 0.5
    return shown.coverage is not None and shown.coverage < level - max(chance, 0.02)
