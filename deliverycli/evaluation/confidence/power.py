"""What the test is likely to show, worked out from held-out rows before a test row is spent.

A figure of the test differs from the held-out rows' by the chance of both. Resamples of the held-out units
show the first, and the second is the same, scaled by the root of how many more or fewer units the test has.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.evaluation.confidence.bootstrap import Spread, estimate, resample, spreads
from deliverycli.evaluation.evaluate import Predictions, confidence_levels, resampling_units
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import gain, score
from deliverycli.evaluation.records import BASELINE, TOO_FEW, Chance, Outlook, Resampling
from deliverycli.expressions.evaluate import matches
from deliverycli.expressions.syntax import names_in
from deliverycli.protocol.metrics import METRICS, quantile_name
from deliverycli.protocol.schema import Bootstrap, Objective, Protocol
from deliverycli.stats import normal_quantile

_POWER = 0.8  # the usual power
_SETTLED = 0.9  # a line is close until one outcome has this chance

_RESAMPLES = 1000  # which leave a chance unsure by under 2 points, and a width by 3%
_GROWTH = 1.1 ** np.arange(49)  # the sizes tried for settling a line: up to about 100 times the test's
# These grow with the number of rows, or with how the next rows differ, and resamples show neither.
_UNFORESEEN = ("out_of_range", *(name for name, metric in METRICS.items() if metric.grows_with_rows))


class SplitSize(NamedTuple):
    rows: int
    units: int


class _Figure(NamedTuple):
    """The bootstrap distribution of a name in a `require` line, for a test as large as the held-out rows."""

    centre: float
    deviations: Floats
    reach: float = 0.0  # from the estimate to the end of its interval
    is_count: bool = False  # the rest is then a share of the test rows


class _Unforeseen(Exception):
    """The argument says why the held-out rows cannot tell."""


class PowerAnalysis:
    """Forecasts the test's intervals and `require` lines from rows that no candidate was fitted on.

    `contenders` are the predictions of the candidates that came closest to winning, and `covered` marks the
    rows within their prediction intervals. With `has_stand_in`, the test's baseline is not the one here.
    """

    def __init__(
        self,
        protocol: Protocol,
        predictions: Predictions,
        test: SplitSize,
        contenders: Sequence[Floats] = (),
        covered: Bools | None = None,
        has_stand_in: bool = False,
    ) -> None:
        self.protocol, self.predictions, self.test = protocol, predictions, test
        self.contenders, self.covered, self.has_stand_in = contenders, covered, has_stand_in
        self._observed, self._loss = predictions.observed(protocol), Loss.of(protocol, predictions.rows.frame)
        self._by, self._units = resampling_units(protocol, predictions.rows, predictions.predicted)
        self._unit_count = len(pd.unique(self._units))
        # The test cuts its time into about as many blocks, however long it is.
        is_timed = self._by == "time block"
        self._ratio = len(self._observed) / test.rows if is_timed else self._unit_count / test.units
        self._how = Resampling(
            level=protocol.test.bootstrap.level,
            resamples=_RESAMPLES,
            by=self._by,
            units=self._unit_count if is_timed else test.units,
        )
        self._quantiles = {
            f"{quantile_name(one)}.": str(at) for at, one in enumerate(self._loss.quantiles, 1)
        }
        self._plan = Bootstrap(resamples=_RESAMPLES)
        self._resampled, self._spreads = cache(self._resample), cache(self._spread)

    def outlook(self, baseline: str) -> Outlook:
        """The expected widths, the least detectable improvement, and each `require` line's chance."""
        metric, lines = self.protocol.selection.metric, self.protocol.test.require
        found = Outlook(rows=self.test.rows, held_out=len(self._observed), by=self._how.by, baseline=baseline)
        try:
            low, high = self._margins(metric, BASELINE)
            noise = self._spreads(metric)[BASELINE].resampled.std()
            scale = float(self._student_scales.mean()) * self._ratio**0.5
            widths = {
                "width": self._width(None) * self._winners_curse,
                "improvement_width": self._width(BASELINE),
                "detectable": (normal_quantile(_POWER) * noise - low) * scale if low < high else None,
            }
            found = found.model_copy(update=widths)
        except _Unforeseen as reason:
            found = found.model_copy(update={"undefined": str(reason)})
        return found.model_copy(update={"requirements": tuple(map(self._chance, lines))})

    def _width(self, rival: str | None) -> float:
        """The expected width of the test's interval: of the score, or of the improvement over `rival`."""
        low, high = self._margins(self.protocol.selection.metric, rival)
        return float((high - low) * self._ratio**0.5)

    def _chance(self, condition: str) -> Chance:
        """The chance that a `require` line passes and, if it is close, how many more rows would settle it."""
        try:
            figures = {name: self._figure(name) for name in names_in(condition)}
        except _Unforeseen as reason:
            return Chance(condition=condition, undefined=str(reason))

        def passes(growth: float, doubt: float) -> float:
            """The chance in a test `growth` times as large. A `doubt` of 0 takes held-out rows as exact."""
            ratio, rows = self._ratio / growth, self.test.rows * growth
            drawn = {
                name: (one.centre + one.deviations * (ratio + doubt) ** 0.5 + one.reach * ratio**0.5)
                * (rows if one.is_count else 1)
                for name, one in figures.items()
            }
            return float(matches(condition, pd.DataFrame(drawn)).mean())

        chance = passes(1, doubt=1)
        if max(chance, 1 - chance) >= _SETTLED:
            return Chance(condition=condition, chance=chance)
        in_the_end = round(passes(1e12, doubt=0))
        enough = (growth for growth in _GROWTH if abs(passes(growth, doubt=0) - in_the_end) <= 1 - _SETTLED)
        growth = next(enough, None)
        more = None if growth is None else int(float(f"{self.test.rows * (growth - 1):.2g}"))
        return Chance(condition=condition, chance=chance, is_close=True, more_rows=more)

    def _figure(self, name: str) -> _Figure:
        """The distribution of a name such as `mae_high`, `baseline.rmse` or `slices.busy.n`."""
        part, name = _split_prefix(name, {f"slices.{part}.": part for part in self.protocol.test.slices})
        owners = {f"compare.{rival}.": rival for rival in self.protocol.rivals}
        rival, name = _split_prefix(name, {f"{BASELINE}.": BASELINE} | owners)
        if (of_quantile := _split_prefix(name, self._quantiles))[0]:
            return self._alone(int(of_quantile[0]))._figure(of_quantile[1])
        if name == "n":
            share = self._share(self._rows_of(part), Loss()) if part else _Figure(1.0, np.zeros(_RESAMPLES))
            return share._replace(is_count=True)
        if name == "coverage":
            if self.covered is None:
                raise _Unforeseen("there are no prediction intervals")
            # They were calibrated on these rows, which therefore show only how far coverage strays.
            return self._share(self.covered, self._loss)._replace(centre=self.protocol.test.prediction_level)
        stem, _, end = name.rpartition("_")
        name, end = (stem, end) if end in ("low", "high") else (name, "")
        is_gain = name == "improvement"
        metric, rival = (self.protocol.selection.metric, rival or BASELINE) if is_gain else (name, rival)
        if rival and (rival not in self.predictions.rivals or (rival == BASELINE and self.has_stand_in)):
            raise _Unforeseen("a rival from outside has predicted no held-out row")
        figure = self._gain(metric, rival) if is_gain and rival else self._score(metric, rival, part)
        if not end:
            return figure
        return figure._replace(reach=self._margins(metric, rival, must_be_steady=True)[end == "high"])

    def _alone(self, place: int) -> "PowerAnalysis":
        """The analysis of one of several quantiles, counted from 1."""
        objective = Objective(quantile=self.protocol.quantiles[place - 1])
        own = Predictions(self.predictions.rows, self.predictions.outputs[:, place], {})
        return PowerAnalysis(self.protocol.model_copy(update={"objective": objective}), own, self.test)

    def _gain(self, metric: str, rival: str) -> _Figure:
        if np.array_equal(self.predictions.outputs, self.predictions.rivals[rival]):
            return _Figure(0.0, np.zeros(_RESAMPLES))
        ours, theirs = self._score(metric, None, None), self._score(metric, rival, None)
        return _Figure(
            gain(metric, ours.centre, theirs.centre), gain(metric, ours.deviations, theirs.deviations)
        )

    def _score(self, metric: str, rival: str | None, part: str | None) -> _Figure:
        """The distribution of the model's or a rival's metric, on a slice or on all rows."""
        values, resampled = self._resampled(metric, part)
        place = 0 if rival is None else 1 + len(self.contenders) + list(self.predictions.rivals).index(rival)
        deviations = resampled - resampled.mean(axis=1, keepdims=True)
        if not np.isfinite(values[place] + deviations[place]).all():
            raise _Unforeseen(f"{METRICS[metric].label} is undefined on some held-out rows")
        # The winner was chosen on these rows. Choosing again in each resample shows how that flatters;
        # among equals, too little by the root of 2, as the rows' own luck decides half of that choice.
        is_flattered = rival is None and part is None
        selection_bias = np.nanmean(deviations[self._winners, np.arange(_RESAMPLES)]) if is_flattered else 0.0
        return _Figure(values[place] - 2**0.5 * selection_bias, deviations[place] * self._student_scales)

    def _share(self, rows: Bools, loss: Loss) -> _Figure:
        """The distribution of the share of rows that are true in `rows`."""
        flags = rows.astype(np.float64)
        shares = resample("mae", np.zeros(len(flags)), [flags], self._units, self._plan, loss)[0]
        return _Figure(loss.mean(flags), (shares - shares.mean()) * self._student_scales)

    def _resample(self, metric: str, part: str | None) -> tuple[Floats, Floats]:
        """The metric of the model, each contender and each rival; as it is, and as (those, resamples)."""
        rows = self._rows_of(part)
        self._require_enough(metric, len(pd.unique(self._units[rows])))
        everyone = [self.predictions.outputs, *self.contenders, *self.predictions.rivals.values()]
        everyone = [each[rows] for each in everyone]
        observed, loss = self._observed[rows], self._loss.take(rows)
        values = np.array([score(metric, observed, each, loss) for each in everyone], np.float64)
        return values, resample(metric, observed, everyone, self._units[rows], self._plan, loss)

    def _spread(self, metric: str) -> dict[str | None, Spread]:
        self._require_enough(metric, self._unit_count)
        everyone = [self.predictions.outputs, *self.predictions.rivals.values()]
        found = spreads(metric, self._observed, everyone, self._units, self._plan, True, self._loss)
        return dict(zip([None, *self.predictions.rivals], found, strict=True))

    def _margins(self, metric: str, rival: str | None, must_be_steady: bool = False) -> tuple[float, float]:
        """The signed distances from the score, or the improvement over a rival, to its interval's ends."""
        spread = self._spreads(metric)[rival]
        levels = confidence_levels(self.protocol, [BASELINE, *self.protocol.rivals])
        how = self._how.model_copy(update={"level": levels[rival]}) if rival else self._how
        middle = float(np.median(spread.resampled))
        found = estimate(middle if np.isfinite(middle) else None, "the metric is undefined", spread, how)
        if found.low is None or found.high is None:
            raise _Unforeseen(found.undefined)
        if must_be_steady and found.unsteady:
            raise _Unforeseen("a few large errors decide it, and an unsteady interval fails the line")
        return found.low - middle, found.high - middle

    def _require_enough(self, metric: str, units: int) -> None:
        if metric in _UNFORESEEN:
            raise _Unforeseen(f"held-out rows do not foretell {metric}")
        if units < TOO_FEW // 2:
            raise _Unforeseen(f"there are too few held-out {self._by}s")

    def _rows_of(self, part: str | None) -> Bools:
        frame = self.predictions.rows.frame
        return matches(self.protocol.test.slices[part], frame) if part else np.ones(len(frame), bool)

    @cached_property
    def _winners(self) -> Ints:
        """Which candidate wins each resample: 0 for the model, or a contender's place from 1."""
        metric = self.protocol.selection.metric
        if not self.contenders or metric in _UNFORESEEN:
            return np.zeros(_RESAMPLES, np.int64)
        scores = self._resampled(metric, None)[1][: 1 + len(self.contenders)]
        return np.asarray(np.nan_to_num(gain(metric, scores, 0.0), nan=-np.inf).argmax(axis=0))

    @cached_property
    def _winners_curse(self) -> float:
        """The winner's true error over the one seen. Errors that were small by luck also vary too little."""
        metric = self.protocol.selection.metric
        if not self.contenders or self._by == "row":
            return 1.0
        perfect = 1 if METRICS[metric].better == "higher" else 0
        seen = self._resampled(metric, None)[0][0] - perfect
        return max(1.0, float((self._score(metric, None, None).centre - perfect) / seen)) if seen else 1.0

    @cached_property
    def _student_scales(self) -> Floats:
        """A random scale for each resample that turns normal deviations into Student's, for few units."""
        units = max(self._unit_count, 2)
        return np.sqrt(units / np.random.default_rng(0).chisquare(units - 1, _RESAMPLES))


def _split_prefix(name: str, owners: dict[str, str]) -> tuple[str | None, str]:
    """The owner whose prefix the name has, if any, and the rest of the name."""
    found = max((prefix for prefix in owners if name.startswith(prefix)), key=len, default="")
    return owners.get(found), name.removeprefix(found)
