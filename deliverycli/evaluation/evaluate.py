"""The one evaluation that test, validation and stress rows all get."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.rows import Rows, numbers_of
from deliverycli.evaluation.confidence.bootstrap import (
    Spread,
    estimate,
    estimate_met,
    histogram,
    spreads,
    tied_share,
    time_blocks,
)
from deliverycli.evaluation.confidence.widening import latest_score, widened
from deliverycli.evaluation.intervals.conformal import bounds, measure_coverage
from deliverycli.evaluation.loss import Loss, point
from deliverycli.evaluation.metrics import gain, score, score_all
from deliverycli.evaluation.range import count_out_of_range
from deliverycli.evaluation.records import (
    BASELINE,
    Comparison,
    Estimate,
    Evaluation,
    FailedPredictor,
    FixedSlices,
    Intervals,
    Metrics,
    QuantileScores,
    Range,
    ResampledBy,
    Resampling,
    Slice,
    SubsetMetrics,
)
from deliverycli.evaluation.requirements import check_requirements
from deliverycli.evaluation.totals import across_series, totals_of
from deliverycli.expressions.evaluate import matches
from deliverycli.expressions.syntax import in_formula, names_in
from deliverycli.protocol.metrics import quantile_name
from deliverycli.protocol.schema import Protocol

_MOST_STEPS = 60  # that are scored apart, which is as many as a chart shows
_ROWS_IN_A_STEP = 20  # with fewer, the error by step is mostly noise


@dataclass(frozen=True)
class Predictions:
    """The model's predictions of some rows, and each rival's by name. One rival is the `BASELINE`.

    Under several quantiles, `outputs` and the rivals' hold them all, as `loss.point` describes.
    """

    rows: Rows
    outputs: Floats
    rivals: Mapping[str, Floats]
    failed: tuple[FailedPredictor, ...] = ()

    @property
    def predicted(self) -> Floats:
        return point(self.outputs)

    def observed(self, protocol: Protocol) -> Floats:
        return numbers_of(self.rows.frame[protocol.target])


def evaluate(
    protocol: Protocol,
    predictions: Predictions,
    intervals: Intervals,
    fitted_range: Range,
    jobs: int,
    fixed: FixedSlices | None = None,
    foreseen_width: float | None = None,
) -> Evaluation:
    """Scores the predictions as the protocol's `test` section declares; `explore` is no part of it.

    `foreseen_width` is the width that the held-out rows foretold for the score's interval.
    """
    rows, observed, predicted = predictions.rows, predictions.observed(protocol), predictions.predicted
    metric, plan = protocol.selection.metric, protocol.test.bootstrap
    by, units = resampling_units(protocol, rows, predicted)
    loss = Loss.of(protocol, rows.frame)
    resampling = Resampling(
        level=plan.level,
        resamples=plan.resamples,
        by=by,
        units=len(pd.unique(units)),
        weighted_units=round(loss.effective_count(units)) if protocol.weight else None,
    )
    outside, reasons = count_out_of_range(fitted_range, rows.frame)
    slicer, fixed = Slicer(protocol, predictions, intervals), fixed or FixedSlices()

    with ThreadPoolExecutor(jobs) as pool:
        everyone = [predictions.outputs, *predictions.rivals.values()]
        resampled = pool.submit(spreads, metric, observed, everyone, units, plan, loss=loss)
        measured = pool.submit(measure_coverage, intervals, observed, predictions.outputs, rows.frame, loss)
        sliced = pool.submit(lambda: (slicer.declared(fixed), slicer.score(fixed.weak)))
        whole, inside_range, outside_range = pool.map(
            lambda which: _score_subset(predictions, observed, loss, which), [slice(None), ~outside, outside]
        )
    scores, *improvements = resampled.result()
    gains = dict(zip(predictions.rivals, improvements, strict=True))
    levels = {
        name: resampling.model_copy(update={"level": level})
        for name, level in confidence_levels(protocol, predictions.rivals).items()
    }
    comparisons = {
        name: Comparison(
            model=rival, improvement=_improvement(metric, whole, name, gains[name], levels[name])
        )
        for name, rival in whole.rivals.items()
    }
    baseline = comparisons.pop(BASELINE)
    if baseline.improvement.low is not None:
        edges, counts = histogram(gains[BASELINE].resampled)
        resampling = resampling.model_copy(update={"edges": edges, "counts": counts})
    coverage, prediction_intervals = measured.result()
    slices, weak_segments = sliced.result()

    own = estimate(whole[metric], whole.undefined.get(metric), scores, resampling)
    latest = latest_score(metric, observed, predictions.outputs, units, loss) if by == "time block" else None
    own = widened(metric, own, resampling, foreseen_width, latest)

    baselines, ratio = predictions.rivals[BASELINE], None
    if protocol.has_totals or any("total_ratio_" in line for line in protocol.test.require):
        spread = spreads("total_ratio", observed, [predicted], units, plan, loss=loss)[0]
        ratio = estimate(whole["total_ratio"], whole.undefined.get("total_ratio"), spread, resampling)

    def of_quantile(place: int, quantile: float) -> QuantileScores:
        ours, theirs = (
            each if each.ndim == 1 else each[:, place] for each in (predictions.outputs, baselines)
        )
        alone = replace(loss, quantile=quantile, quantiles=())
        return QuantileScores(
            quantile=quantile,
            met=estimate_met(observed, ours, alone, units, plan, resampling),
            tied=tied_share(observed, ours, alone),
            pinball=score("pinball", observed, ours, alone),
            baseline_pinball=score("pinball", observed, theirs, alone),
        )

    quantiles = {one: of_quantile(place, one) for place, one in enumerate(protocol.quantiles, 1)}
    is_a_panel = protocol.series and protocol.ahead and protocol.time in rows.frame
    central = quantiles.get(protocol.quantile or 0)
    evaluation = Evaluation(
        n=len(rows),
        metric=metric,
        quantile=protocol.quantile,
        quantiles={quantile_name(one): quantiles[one] for one in loss.quantiles} or None,
        aims_at_mean=protocol.aims_at_mean or None,
        exposure=protocol.exposure,
        totals=totals_of(protocol, rows, predicted, point(baselines)) if protocol.has_totals else None,
        total_ratio=ratio,
        steps_ahead=slicer.by_steps_ahead() or None,
        across_series=across_series(protocol, rows, predicted, point(baselines)) if is_a_panel else None,
        weight=protocol.weight,
        model=Metrics(**dict(whole)),
        baseline=baseline.model,
        score=own,
        improvement=baseline.improvement,
        met=central.met if central else None,
        tied=central.tied if central else None,
        compare=comparisons,
        bootstrap=resampling,
        too_low=int(np.count_nonzero(predicted < observed)),
        too_high=int(np.count_nonzero(predicted > observed)),
        coverage=coverage,
        prediction_intervals=prediction_intervals,
        slices=slices,
        weak_segments=weak_segments,
        out_of_range=outside_range.n,
        range_reasons=reasons,
        inside_range=inside_range,
        outside_range=outside_range,
        requirements=(),
        failed=predictions.failed or None,
    )
    requirements = check_requirements(protocol.test.require, evaluation)
    return evaluation.model_copy(update={"requirements": requirements})


def confidence_levels(protocol: Protocol, rivals: Collection[str]) -> dict[str, float]:
    """The confidence level of the improvement over each rival.

    Those of `test.compare` share one chance of a miss, by Bonferroni's correction.
    """
    level, compared = protocol.test.bootstrap.level, [name for name in rivals if name in protocol.rivals]
    joint = 1 - (1 - level) / len(compared) if len(compared) > 1 else level
    if protocol.test.baseline in compared:
        compared.append(BASELINE)
    return {name: joint if name in compared else level for name in rivals}


@dataclass(frozen=True)
class Slicer:
    """Scores slices of one set of rows."""

    protocol: Protocol
    predictions: Predictions
    intervals: Intervals

    def declared(self, fixed: FixedSlices) -> dict[str, Slice]:
        """Scores the slices of `test.slices`, then each of `test.slices_by` that has rows."""
        slices = self.score(self.protocol.test.slices)
        for column, conditions in fixed.by.items():
            for name, part in self.score(conditions, by=column).items():
                if part.n:
                    slices.setdefault(name, part)
        return slices

    def by_steps_ahead(self) -> dict[str, Slice]:
        """Scores each distance from the origin, or bands of them if they are many or have few rows."""
        if not (name := self.protocol.ahead):
            return {}
        ahead = numbers_of(self.predictions.rows.frame[name])
        steps = np.unique(ahead[~np.isnan(ahead)])
        bands = min(len(steps), _MOST_STEPS, max(2, len(ahead) // _ROWS_IN_A_STEP))
        ends = ((float(band[0]), float(band[-1])) for band in np.array_split(steps, bands or 1) if len(band))
        return self.score(
            {
                f"{low:g}" + f" to {high:g}" * (high > low): f"{low!r} <= {in_formula(name)} <= {high!r}"
                for low, high in ends
            }
        )

    def score(
        self, conditions: Mapping[str, str], exploratory: bool = False, by: str | None = None
    ) -> dict[str, Slice]:
        """Scores each named condition's rows, unless they lack its columns, as a stress population may."""
        frame, slices = self.predictions.rows.frame, {}
        observed, loss = self.predictions.observed(self.protocol), Loss.of(self.protocol, frame)
        for name, condition in conditions.items():
            if all(column in frame for column in names_in(condition)):
                rows = matches(condition, frame)
                subset = _score_subset(self.predictions, observed, loss, rows)
                has_coverage = subset.n and self.intervals.half_widths
                coverage = loss.take(rows).mean(self._covered[rows]) if has_coverage else None
                slices[name] = Slice(
                    **dict(subset), condition=condition, exploratory=exploratory, by=by, coverage=coverage
                )
        return slices

    @cached_property
    def _covered(self) -> Floats:
        observed = self.predictions.observed(self.protocol)
        low, high = bounds(self.intervals, self.predictions.outputs, self.predictions.rows.frame)
        return ((low <= observed) & (observed <= high)).astype(np.float64)


def resampling_units(protocol: Protocol, rows: Rows, predicted: Floats) -> tuple[ResampledBy, Ints]:
    """What the bootstrap draws whole, as the split does, and each row's number among those units."""
    if protocol.time is not None and protocol.time in rows.frame:
        errors = np.abs(predicted - numbers_of(rows.frame[protocol.target]))
        return "time block", time_blocks(rows.frame[protocol.time], errors)
    is_grouped = any(name in rows.frame for name in protocol.with_role("group"))
    return "group" if is_grouped else "row", rows.units


def _score_subset(
    predictions: Predictions, observed: Floats, loss: Loss, which: Bools | slice
) -> SubsetMetrics:
    observed, loss = observed[which], loss.take(which)
    model = score_all(observed, predictions.outputs[which], loss)
    rivals = {name: score_all(observed, values[which], loss) for name, values in predictions.rivals.items()}
    baseline = rivals.pop(BASELINE)
    return SubsetMetrics(**dict(model), n=len(observed), baseline=baseline, compare=rivals)


def _improvement(
    metric: str, whole: SubsetMetrics, rival: str, gains: Spread, resampling: Resampling
) -> Estimate:
    """The model's gain over a rival with its confidence interval, or the reason why there is none."""
    theirs = whole.rivals[rival]
    for owner, metrics in (("model", whole), (rival if rival == BASELINE else f"rival {rival}", theirs)):
        if reason := metrics.undefined.get(metric):
            return Estimate(estimate=None, undefined=f"the {owner} has no score, as {reason}")
    return estimate(gain(metric, whole[metric], theirs[metric]), None, gains, resampling)
