"""Figures, metrics, times and paths in words, for the terminal, the claim and the page alike."""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import PurePosixPath, PureWindowsPath

from deliverycli.data.records import LeftOut
from deliverycli.evaluation.records import (
    Estimate,
    Evaluation,
    Metrics,
    QuantileScores,
    Requirement,
    ResampledBy,
    TotalsBy,
)
from deliverycli.protocol.metrics import METRICS, quantile_name
from deliverycli.wording import count, figure, listing

_LARGE = {"billion": 1e9, "trillion": 1e12, "quadrillion": 1e15}
_SPANS = {"min": "minute", "h": "hour", "d": "day", "w": "week", "mo": "month", "": "step"}
# The standard library's names follow the locale, and the report is in English.
_MONTHS = "January February March April May June July August September October November December"
_EPONYMS = ("Poisson", "Tweedie")
_DAYS_FOR_MONTHS = 58  # a period at least this long is named by its months


def percent(share: float | None) -> str:
    return "undefined" if share is None else f"{share:.1%}".replace(".0%", "%")


def rough_percent(share: float) -> str:
    """A whole percentage, which never rounds to none or all."""
    return "under 1%" if 0 < share < 0.005 else "over 99%" if 0.995 <= share < 1 else f"{share:,.0%}"


def metric_name(metric: str) -> str:
    """A metric's label as it stands within a sentence."""
    label = METRICS[metric].label
    is_common = " " in label and label == label.capitalize() and not label.startswith(_EPONYMS)
    return label.lower() if is_common else label


def meaning(metric: str) -> str:
    """What a metric that can rank candidates measures, and which way is better."""
    return f"{METRICS[metric].meaning}; {METRICS[metric].better} is better"


def amount(metric: str, value: float | None, unit: str | None = None, digits: int = 4) -> str:
    """A metric's value; the target's `unit` is added where the metric has it."""
    if value is not None and abs(value) < 1e-12 and METRICS[metric].better == "higher":
        value = 0  # what rounding leaves of a constant prediction's explained variance
    if METRICS[metric].is_share and value is not None:
        return f"{figure(100 * value, digits=digits)}%"
    unit = unit if METRICS[metric].in_target_unit else None
    for word, size in _LARGE.items():
        if value is not None and size <= abs(value) < 1000 * size:
            value, unit = value / size, f"{word} {unit or ''}".strip()
    return figure(value, unit, metric == "signed_mean_error", digits)


def named(metric: str, metrics: Metrics, unit: str | None) -> str:
    """A metric with its value, as `MAE 2.162 min`."""
    reason = f" ({metrics.undefined[metric]})" if metric in metrics.undefined else ""
    return f"{metric_name(metric)} {amount(metric, metrics[metric], unit)}{reason}"


def quantiles_in_words(quantiles: Sequence[float]) -> str:
    """`the 0.9 quantile`, or `the 0.5 and 0.9 quantiles`."""
    return f"the {listing((f'{one:g}' for one in quantiles), most=20)} quantile{'s' * (len(quantiles) > 1)}"


def predicted_thing(target: str, evaluation: Evaluation | None) -> str:
    """What is predicted, as `the mean of claims`; for a typical value, only the target."""
    if evaluation and evaluation.quantile:
        return f"{quantiles_in_words([one.quantile for one in evaluation.each_quantile])} of {target}"
    return f"the mean of {target}" if evaluation and evaluation.aims_at_mean else target


def constant_name(evaluation: Evaluation) -> str:
    """What the constant prediction that stands beside any other baseline is."""
    return "mean" if evaluation.aims_at_mean else "quantile" if evaluation.quantile else "median"


def total_share(evaluation: Evaluation) -> str:
    """A clause that sets the sum of the predictions against that of the observations."""
    ratio, sure = evaluation.model.total_ratio, ""
    if ratio is None:
        return f"totals cannot be compared, as {evaluation.model.undefined['total_ratio']}"
    if (found := evaluation.total_ratio) and found.low is not None and found.high is not None:
        level = percent(evaluation.bootstrap.level)
        sure = f" ({level} interval {found.low:,.0%} to {found.high:,.0%})"
    return f"its predictions add up to {ratio:,.0%} of the observed total{sure}"


def total_error(which: str, by: TotalsBy) -> str:
    """A clause on how far some sums are off. `which` says what they are, as `by region` does."""
    return (
        f"the {count(by.cells, 'total')} {which}{', period by period,' * by.has_periods} are off by "
        f"{percent(by.wape)} (WAPE), and the baseline's by {percent(by.baseline_wape)}"
    )


def met_share(evaluation: Evaluation, one: QuantileScores) -> str:
    """A clause that sets the share of observations at or below a quantile's prediction against its aim."""
    share, sure = amount("met", one.met.estimate), interval(evaluation, one.met, "met")
    what = quantile_name(one.quantile) if evaluation.quantiles else "the prediction"
    return f"{share} of observations were at or below {what} ({sure}), for an aim of {percent(one.quantile)}"


def titled(metric: str, unit: str | None) -> str:
    """A metric's title for an axis or a column, as `MAE (min)`."""
    return with_unit(METRICS[metric].label, unit if METRICS[metric].in_target_unit else None)


def with_unit(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit and unit != name else name


def difference(metric: str, value: float | None, unit: str | None = None) -> str:
    """A difference between two values of a metric. Between percentages it is in points."""
    return (
        amount(metric, value, unit).replace("%", " points")
        if METRICS[metric].is_share
        else amount(metric, value, unit)
    )


def ends(metric: str, estimate: Estimate, is_gain: bool = False) -> str:
    """The ends of a confidence interval, as `4.446 to 6.704`. `is_gain` says that it is of an improvement."""
    low, high = ((difference if is_gain else amount)(metric, end) for end in (estimate.low, estimate.high))
    return f"{low.removesuffix(' points')} to {high}"


def interval(
    evaluation: Evaluation, estimate: Estimate, metric: str | None = None, is_gain: bool = False
) -> str:
    """A confidence interval with its level, or the reason why there is none."""
    if estimate.low is None:
        return f"no interval: {estimate.undefined}"
    doubt = ", too unsteady to rely on" if estimate.unsteady else ""
    span = ends(metric or evaluation.metric, estimate, is_gain)
    return f"{percent(evaluation.bootstrap.level)} interval {span}{doubt}"


def gain_with_interval(evaluation: Evaluation, gain: Estimate, unit: str | None) -> str:
    """An improvement, as `5.625 min (95% interval 4.446 to 6.704)`."""
    return (
        f"{difference(evaluation.metric, gain.estimate, unit)} ({interval(evaluation, gain, is_gain=True)})"
    )


def gain_in_words(evaluation: Evaluation, gain: Estimate, unit: str | None) -> str:
    """A clause that gives an improvement, or the reason why it is undefined."""
    if gain.estimate is None:
        return str(gain.undefined)
    return f"the improvement is {gain_with_interval(evaluation, gain, unit)}"


def unit_nouns(by: ResampledBy) -> tuple[str, str]:
    """The singular and the plural of what the bootstrap resamples."""
    return ("period", "periods") if by == "time block" else (by, f"{by}s")


def rows_left_out(left: LeftOut, where: str = "") -> str:
    of = f" of {where}" if where else ""
    return f"{count(left.rows, 'row was', 'rows were')} left out{of} because {left.reason}."


def sentence(text: str) -> str:
    """The text with a capital and a full stop."""
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


def requirement_values(requirement: Requirement) -> str:
    """The values behind a `require` line, as `mae is 2.162 and n is 80`."""
    spelled = {
        name: "undefined" if value is None else f"{value:,.7g}" for name, value in requirement.values.items()
    }
    return listing(f"{name} is {value}" for name, value in spelled.items())


def day_of(time: str) -> str:
    """A date without its time of day. A time that is a number stays whole."""
    return time.partition(" ")[0] if ":" in time else time


def span_in_words(span: str) -> str:
    """A span as people say it: `28d` gives `28 days`, and a bare number counts steps."""
    size, unit = re.split(r"(?<=\d) ?(?=[a-z]*$)", span.strip(), maxsplit=1)
    return f"{size} {_SPANS[unit]}{'' if size == '1' else 's'}"


def steps_in_words(span: str) -> str:
    """The unit of a span, in the plural."""
    return f"{span_in_words(span).partition(' ')[2].removesuffix('s')}s"


def horizon_in_words(nearest: str, farthest: str | None) -> str:
    """How far ahead, as `1 day ahead` or `1 to 28 days ahead`."""
    near, far = span_in_words(nearest), span_in_words(farthest or nearest)
    size, _, noun = near.partition(" ")
    start = size if far.partition(" ")[2].startswith(noun.removesuffix("s")) else near
    return f"{far} ahead" if near == far else f"{start} to {far} ahead"


def period_in_words(start: str, end: str) -> str:
    """A period as people say it: `March to May 2015`, `3 to 20 May 2015` or `1 June 2025`.

    Times that are numbers stay as they are.
    """
    if not all(re.match(r"\d{4}-\d\d-\d\d", time) for time in (start, end)):
        return start if start == end else f"{start} to {end}"
    days = [date.fromisoformat(time[:10]) for time in (start, end)]
    first, last = ([str(day.day), _MONTHS.split()[day.month - 1], str(day.year)] for day in days)
    if (days[1] - days[0]).days >= _DAYS_FOR_MONTHS:
        first, last = first[1:], last[1:]
    for part in reversed(last):
        if first[-1] != part:
            return f"{' '.join(first)} to {' '.join(last)}"
        first.pop()
    return " ".join(last)


def without_folders(path: str) -> str:
    """The last part of an absolute path, whose folders are the analyst's own affair. Other text stays."""
    is_absolute = PurePosixPath(path).is_absolute() or PureWindowsPath(path).is_absolute()
    return PureWindowsPath(path).name if is_absolute else path


def printable(text: str) -> str:
    """The text with spaces for its line ends and control characters."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)
