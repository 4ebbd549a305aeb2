"""The one analysis that test, validation and stress rows all get."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.rows import Rows
from deliverycli.evaluation.bootstrap import percentile_interval, resample, time_blocks
from deliverycli.evaluation.intervals import measure
from deliverycli.evaluation.metrics import gain, score_all
from deliverycli.evaluation.out_of_range.range import departures
from deliverycli.evaluation.records import (
    Estimate,
    Evaluation,
    Intervals,
    Metrics,
    Part,
    Range,
    Resampling,
    Slice,
)
from deliverycli.evaluation.requirements import check_gates
from deliverycli.expressions.evaluate import matches
from deliverycli.protocol.schema import Protocol

_HISTOGRAM_BINS = 30


@dataclass(frozen=True)
class Scored:
    """Rows with their observations and both predictions."""

    frame: pd.DataFrame
    observed: Floats
    predicted: Floats
    baseline: Floats

    def part(self, which: Bools) -> Part:
        observed = self.observed[which]
        return Part(
            **dict(score_all(observed, self.predicted[which])),
            n=len(observed),
            baseline=score_all(observed, self.baseline[which]),
        )

    def slices(self, conditions: dict[str, str], exploratory: bool) -> dict[str, Slice]:
        return {
            name: Slice(**dict(self.part(matches(text, self.frame))), condition=text, exploratory=exploratory)
            for name, text in conditions.items()
        }


def analyse(
    protocol: Protocol,
    rows: Rows,
    predicted: Floats,
    baseline_predicted: Floats,
    intervals: Intervals,
    fitted_range: Range,
    jobs: int,
) -> Evaluation:
    """Everything that the protocol's `test` section declares; `explore` is no part of it."""
    observed = rows.frame[protocol.target].to_numpy(np.float64)
    scored = Scored(rows.frame, observed, predicted, baseline_predicted)
    metric, plan = protocol.selection.metric, protocol.test.bootstrap
    by, units = resampling_units(protocol, rows, predicted)
    outside, reasons = _outside(fitted_range, rows.frame)

    with ThreadPoolExecutor(jobs) as pool:
        resampled = pool.submit(resample, metric, observed, [predicted, baseline_predicted], units, plan)
        whole, inside_range, outside_range = pool.map(scored.part, [outside | True, ~outside, outside])
    scores, baseline_scores = resampled.result()
    with np.errstate(invalid="ignore"):
        gains = gain(metric, scores, baseline_scores)
    distinct = len(pd.unique(units))
    improvement = _with_interval(_improvement(metric, whole), gains, distinct, by, plan.level)
    score = Estimate(estimate=whole[metric], undefined=whole.undefined.get(metric))
    counts, edges = _histogram(gains) if improvement.low is not None else ([], [])
    coverage, prediction_intervals = measure(intervals, observed, predicted)

    evaluation = Evaluation(
        n=len(rows),
        metric=metric,
        model=Metrics(**dict(whole)),
        baseline=whole.baseline,
        score=_with_interval(score, scores, distinct, by, plan.level),
        improvement=improvement,
        bootstrap=Resampling(
            level=plan.level, resamples=plan.resamples, by=by, units=distinct, edges=edges, counts=counts
        ),
        too_low=int(np.count_nonzero(predicted < observed)),
        too_high=int(np.count_nonzero(predicted > observed)),
        coverage=coverage,
        prediction_intervals=prediction_intervals,
        slices=scored.slices(protocol.test.slices, exploratory=False),
        out_of_range=outside_range.n,
        range_reasons=reasons,
        inside_range=inside_range,
        outside_range=outside_range,
    )
    return evaluation.model_copy(update={"gates": tuple(check_gates(protocol.test.require, evaluation))})


def resampling_units(
    protocol: Protocol, rows: Rows, predicted: Floats
) -> tuple[Literal["row", "group", "time block"], Ints]:
    """What is drawn as a whole: the same structure as the split's."""
    if protocol.time is not None and protocol.time in rows.frame:
        errors = np.abs(predicted - rows.frame[protocol.target].to_numpy(np.float64))
        return "time block", time_blocks(rows.frame[protocol.time], errors)
    is_grouped = any(name in rows.frame for name in protocol.with_role("group"))
    return "group" if is_grouped else "row", rows.units


def _outside(fitted_range: Range, frame: pd.DataFrame) -> tuple[Bools, dict[str, int]]:
    outside, reasons = np.zeros(len(frame), bool), {}
    for departure in departures(fitted_range, frame):
        outside |= departure.rows
        reasons[departure.reason] = int(np.count_nonzero(departure.rows))
    return outside, dict(sorted(reasons.items(), key=lambda item: -item[1]))


def _improvement(metric: str, whole: Part) -> Estimate:
    for owner, metrics in (("model", whole), ("baseline", whole.baseline)):
        if reason := metrics.undefined.get(metric):
            return Estimate(estimate=None, undefined=f"the {owner} has no score, as {reason}")
    return Estimate(estimate=gain(metric, whole[metric], whole.baseline[metric]))


def _with_interval(point: Estimate, resampled: Floats, units: int, by: str, level: float) -> Estimate:
    if point.estimate is None:
        return point
    if units < 2:
        return Estimate(estimate=point.estimate, undefined=f"there is only one {by} to resample")
    if failed := np.count_nonzero(~np.isfinite(resampled)):
        reason = f"the metric is undefined in {failed:,} of the {len(resampled):,} resamples"
        return Estimate(estimate=point.estimate, undefined=reason)
    low, high = percentile_interval(resampled, level, None if by == "row" else units)
    return Estimate(estimate=point.estimate, low=low, high=high)


def _histogram(values: Floats) -> tuple[list[int], list[float]]:
    edges = np.linspace(values.min(), values.max(), _HISTOGRAM_BINS + 1)
    return np.histogram(values, edges)[0].tolist(), edges.tolist()
