"""How results are worded, in the claim and on the page alike."""

from deliverycli.data.records import LeftOut
from deliverycli.evaluation.records import (
    FEW,
    TOO_FEW,
    Estimate,
    Evaluation,
    Metrics,
    Requirement,
    ResampledBy,
)
from deliverycli.protocol.metrics import METRICS
from deliverycli.wording import count, figure, listing

_LARGE = {"billion": 1e9, "trillion": 1e12, "quadrillion": 1e15}
_MEANINGS = {
    "pinball": "the average miss, with one on the side that should be rare counting more",
    "mae": "the average size of a miss",
    "rmse": "the size of a miss, with large ones counting more",
    "r2": "the share of the variation that is predicted",
    "explained_variance": "the share of the variation that is predicted, leaving any bias aside",
    "spearman": "how well rows are put in order, up to 1",
    "median_absolute_error": "the size that half of the misses stay within",
    "max_absolute_error": "the size of the worst miss",
    "mape": "the average miss as a share of the observed value",
    "rmsle": "the size of a miss on a scale of ratios",
    "mae_by_mean": "the average miss as a share of the average value",
    "mae_by_range": "the average miss as a share of the values' range",
    "rmse_by_mean": "the root mean squared miss as a share of the average value",
    "rmse_by_range": "the root mean squared miss as a share of the values' range",
}


def percent(share: float | None) -> str:
    return "undefined" if share is None else f"{share:.1%}".replace(".0%", "%")


def rough_percent(share: float) -> str:
    """A whole percentage, which never rounds to none or all."""
    return "under 1%" if 0 < share < 0.005 else "over 99%" if 0.995 <= share < 1 else f"{share:,.0%}"


def metric_name(metric: str) -> str:
    """As it stands within a sentence."""
    label = METRICS[metric].label
    return label.lower() if " " in label and label == label.capitalize() else label


def meaning(metric: str) -> str:
    """Of a metric that can rank candidates."""
    return f"{_MEANINGS[metric]}; {METRICS[metric].better} is better"


def amount(metric: str, value: float | None, unit: str | None = None) -> str:
    """A metric's value; the target's `unit` is added where the metric has it."""
    if value is not None and abs(value) < 1e-12 and METRICS[metric].better == "higher":
        value = 0  # what rounding leaves of a constant prediction's explained variance
    if METRICS[metric].is_share and value is not None:
        return f"{figure(100 * value)}%"
    unit = unit if METRICS[metric].in_target_unit else None
    for word, size in _LARGE.items():
        if value is not None and size <= abs(value) < 1000 * size:
            value, unit = value / size, f"{word} {unit or ''}".strip()
    return figure(value, unit, signed=metric == "signed_mean_error")


def named(metric: str, metrics: Metrics, unit: str | None) -> str:
    """`MAE 2.162 min`."""
    reason = f" ({metrics.undefined[metric]})" if metric in metrics.undefined else ""
    return f"{metric_name(metric)} {amount(metric, metrics[metric], unit)}{reason}"


def stress_scores(stress: Evaluation, unit: str | None) -> str:
    """The declared metric, and an error beside one that can look good while every prediction is far off."""
    return " and ".join(
        named(name, stress.model, unit) for name in dict.fromkeys([stress.metric, stress.error_metric])
    )


def predicted_thing(target: str, quantile: float | None) -> str:
    return f"the {quantile:g} quantile of {target}" if quantile else target


def met_share(evaluation: Evaluation) -> str:
    """`88.5% of observations were at or below the prediction (95% interval ...), for an aim of 90%`."""
    assert evaluation.met
    share, sure = amount("met", evaluation.met.estimate), interval(evaluation, evaluation.met, "met")
    aim = percent(evaluation.quantile)
    return f"{share} of observations were at or below the prediction ({sure}), for an aim of {aim}"


def titled(metric: str, unit: str | None) -> str:
    """`MAE (min)`, for an axis or a column of a table."""
    return with_unit(METRICS[metric].label, unit if METRICS[metric].in_target_unit else None)


def with_unit(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit and unit != name else name


def interval(evaluation: Evaluation, estimate: Estimate, metric: str | None = None) -> str:
    if estimate.low is None:
        return f"no interval: {estimate.undefined}"
    low, high = (amount(metric or evaluation.metric, end) for end in (estimate.low, estimate.high))
    doubt = ", too unsteady to rely on" if estimate.unsteady else ""
    return f"{percent(evaluation.bootstrap.level)} interval {low} to {high}{doubt}"


def unsteadiness(evaluation: Evaluation) -> str | None:
    if not (evaluation.score.unsteady or evaluation.improvement.unsteady):
        return None
    metric = evaluation.metric
    subject = (
        METRICS[metric].label if evaluation.score.unsteady else f"The improvement in {metric_name(metric)}"
    )
    return (
        f"{subject} is too unsteady on these rows: a few very large errors decide it, "
        "so on new rows it may well be worse than its interval allows."
    )


def unit_nouns(by: ResampledBy) -> tuple[str, str]:
    """What is resampled: one, and several."""
    return ("period", "periods") if by == "time block" else (by, f"{by}s")


def few_units(evaluation: Evaluation) -> str | None:
    units, by = evaluation.bootstrap.effective_units, evaluation.bootstrap.by
    there = count(units, *unit_nouns(by))
    if by == "row" and units < evaluation.n:
        there = count(units, "distinct row")
    if units < evaluation.bootstrap.units:
        there = f"the equivalent of {count(units, *unit_nouns(by))} of equal weight"
    if units < TOO_FEW:
        return f"The result rests on only {there}, too few to support a precise claim."
    if units < FEW:
        return f"The scores' intervals rest on only {there}; with so few they tend to be too narrow."
    return None


def one_sided(evaluation: Evaluation) -> str:
    """`; all 80 predictions are too low`, when nearly all miss on one side, as those of a quantile should."""
    if evaluation.quantile:
        return (
            f"; {percent(evaluation.model.met)} of observations were at or below the prediction, "
            f"for an aim of {percent(evaluation.quantile)}"
        )
    rows, way = max((evaluation.too_low, "low"), (evaluation.too_high, "high"))
    if evaluation.n < TOO_FEW or rows < 0.8 * evaluation.n:
        return ""
    share = "all" if rows == evaluation.n else f"{rows:,} of"
    return f"; {share} {evaluation.n:,} predictions are too {way}"


def rows_left_out(left: LeftOut, where: str = "") -> str:
    of = f" of {where}" if where else ""
    return f"{count(left.rows, 'row was', 'rows were')} left out{of} because {left.reason}."


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


def requirement_values(requirement: Requirement) -> str:
    """`mae is 2.162 and n is 80`."""
    spelled = {
        name: "undefined" if value is None else f"{value:,.7g}" for name, value in requirement.values.items()
    }
    return listing(f"{name} is {value}" for name, value in spelled.items())


def day_of(time: str) -> str:
    """A date without its time of day. A time that is a number stays whole."""
    return time.partition(" ")[0] if ":" in time else time


def printable(text: str) -> str:
    """Line ends and control characters become spaces."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)
