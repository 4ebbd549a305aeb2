"""What counts as better, as worse, and as more than chance, wherever a result is put in words."""

import math
from typing import Literal

from deliverycli.evaluation.records import MEDIAN, TOO_FEW, Evaluation, Slice
from deliverycli.protocol.metrics import METRICS
from deliverycli.report.page import Tone

NOTABLY_WORSE = 1.15  # times the error of all rows

Outcome = Literal["beats", "is not shown to beat", "ties with", "does not beat"]
OUTCOME_TONES: dict[Outcome, Tone] = {
    "beats": "good",
    "is not shown to beat": "warn",
    "ties with": "plain",
    "does not beat": "bad",
}


def outcome(evaluation: Evaluation, rival: str | None = None) -> Outcome:
    """How the model stands to its baseline, or to the named rival.

    Only a declared rival can tie, by making the very same errors: it may be the winner itself, or its refit.
    """
    gain = evaluation.improvement if rival is None else evaluation.compare[rival].improvement
    if rival not in (None, MEDIAN) and gain.estimate == gain.low == gain.high == 0:
        return "ties with"
    if gain.estimate is not None and gain.estimate <= 0:
        return "does not beat"
    is_sure = gain.low is not None and gain.low > 0 and evaluation.bootstrap.effective_units >= TOO_FEW
    return "beats" if is_sure and not gain.unsteady else "is not shown to beat"


def is_worse(stress: Evaluation, reference: Evaluation) -> bool:
    """Whether the whole interval of the stress score lies on the worse side of the reference's."""
    lower, higher = reference.score, stress.score
    if METRICS[stress.metric].better == "higher":
        lower, higher = higher, lower
    return lower.high is not None and higher.low is not None and higher.low > lower.high


def weak_slices(evaluation: Evaluation) -> list[tuple[str, Slice]]:
    """The slices whose error is notably above the overall: the worst first, those with too few rows last."""
    metric, slices = evaluation.error_metric, evaluation.weak_segments | evaluation.slices
    ratios = {name: times(subset[metric], evaluation.model[metric]) for name, subset in slices.items()}
    weak = [(name, subset) for name, subset in slices.items() if ratios[name] >= NOTABLY_WORSE]
    return sorted(weak, key=lambda item: (item[1].n < TOO_FEW, -ratios[item[0]]))


def could_be_chance(shown: Evaluation, rows: int, ratio: float) -> bool:
    """Whether so many rows, drawn at random, might well have `ratio` times the overall error."""
    unevenness = times(shown.model.rmse, shown.model.mae)
    standard_error = math.sqrt(max(unevenness * unevenness - 1, 0) / rows)
    return ratio - 1 < 2 * standard_error


def times(error: float | None, reference: float | None) -> float:
    if not error or reference is None:
        return 0.0
    return error / reference if reference else math.inf


def covers_too_little(shown: Evaluation) -> bool:
    """Whether the prediction intervals fall short of their level by more than chance would explain."""
    level = shown.prediction_intervals.level
    rows = shown.n * shown.bootstrap.effective_units / shown.bootstrap.units
    chance = 3 * (level * (1 - level) / rows) ** 0.5
    return shown.coverage is not None and shown.coverage < level - max(chance, 0.02)


def notable_bias(shown: Evaluation) -> float | None:
    """The signed mean error, if it is beyond chance and a fair part of the error. A quantile needs one."""
    bias = shown.model.signed_mean_error or 0
    by_chance = 2 * (shown.model.rmse or 0) / shown.bootstrap.effective_units**0.5
    return bias if not shown.quantile and abs(bias) > max(by_chance, (shown.model.mae or 0) / 3) else None


def misses_quantile(shown: Evaluation) -> bool:
    """Whether the quantile lies outside the interval of `met`, with the tied rows counted either way."""
    met, aim = shown.met, shown.quantile
    if not met or not aim or met.low is None or met.high is None:
        return False
    return not met.low - (shown.tied or 0) <= aim <= met.high


def explains_nothing(shown: Evaluation) -> bool:
    """Whether the mean of these very rows would have had smaller squared errors."""
    return not shown.quantile and shown.model.r2 is not None and shown.model.r2 <= 0


def relative_gain(shown: Evaluation) -> float | None:
    """The improvement as a share of the baseline's error, if the metric is an error."""
    gain, baseline = shown.improvement.estimate, shown.baseline[shown.metric]
    return (
        gain / baseline if gain is not None and baseline and METRICS[shown.metric].better == "lower" else None
    )
