"""Measures what the past of some series tells of their future: their seasons, and simple rules' errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import numbers_of
from deliverycli.profiling.statistics import present, rank_correlation

_MOST_STEPS = 20_000  # the latest, which hold two years of hours
_MOST_CELLS = 100_000  # steps times series; further series are left out
_LONGEST_SEASON = 200  # steps, of one that no calendar suggests; a week has 168 hours
_SEASONAL = 0.15  # an autocorrelation of the changes; a weaker season moves the error by about 1%


class Rule(NamedTuple):
    """A value from before the origin: the `back`-th latest, that at this point of a `season`, or a mean."""

    back: int = 1
    season: int = 0
    window: int = 0
    by: tuple[str, ...] = ()  # the mean is of the rows that agree with this one in these
    is_smoothed: bool = False  # it is the forecast of exponential smoothing, with any `season`


@dataclass(frozen=True)
class Past:
    """Series side by side, with a row for each step and a column for each series."""

    rows: pd.DataFrame
    target: str
    places: tuple[Ints, Ints]  # of each row: its step and its series
    ahead: tuple[int, int]  # the fewest and the most steps from an origin
    is_log: bool = False  # whether smoothing works on the logarithm

    @classmethod
    def of(cls, rows: pd.DataFrame, target: str, steps: Floats, series: Ints, ahead: tuple[int, int]) -> Self:
        """`steps` is each row's time, counted in steps. Only the latest rows of some series are kept."""
        steps = np.round(steps - steps.max()).astype(np.int64) + _MOST_STEPS
        kept = (steps > 0) & (series >= 0)
        steps -= steps[kept].min(initial=_MOST_STEPS)
        series = np.random.default_rng(0).permutation(series.max() + 2)[series]
        kept &= series <= _MOST_CELLS // (steps.max() + 1)
        return cls(rows[kept], target, (steps[kept], series[kept]), ahead)

    def values(self, name: str) -> pd.DataFrame:
        """A column's values. Rows that share a series and a step are averaged."""
        means = pd.Series(numbers_of(self.rows[name])).groupby(list(self.places)).mean().unstack()
        return means.reindex(range(self.places[0].max() + 1))

    @cached_property
    def observed(self) -> pd.DataFrame:
        return self.values(self.target)

    def predicted(self, rule: Rule, values: pd.DataFrame | None = None) -> Floats:
        """The rule's forecast of each cell, from origins that roll on; the last value where it has none."""
        values = self.observed if values is None else values
        steps, (fewest, most) = np.arange(len(values)), self.ahead
        ahead = fewest + steps % (most - fewest + 1)

        def before(known: pd.DataFrame, back: Ints = ahead) -> Floats:
            return known.reindex(steps - back).to_numpy()

        found = latest = before(values.ffill())
        if rule.is_smoothed:
            found = self._smoothed(values, rule.season, steps - ahead)
        elif rule.season:
            found = before(values, -(-ahead // rule.season) * rule.season)
        elif rule.window:
            kinds = sum((self.values(name) * 2**place for place, name in enumerate(rule.by)), 0 * values)
            for kind in range(2 ** len(rule.by)):
                means = values.where(kinds == kind).rolling(rule.window, 1).mean()
                found = np.where(kinds == kind, before(means), found)
        return np.where(np.isnan(found), latest, found)

    def _smoothed(self, values: pd.DataFrame, season: int, origins: Ints) -> Floats:
        from deliverycli.data.smoothing import Points, smoothed

        cells = np.log(values.to_numpy().T.ravel()) if self.is_log else values.to_numpy().T.ravel()
        series, steps = np.divmod(np.arange(len(cells)), len(values))
        known = np.flatnonzero(~np.isnan(cells))
        wanted = Points(series, steps * 1.0, steps % (season or 1))
        ends = known.searchsorted(series * len(values) + origins[steps], "right")
        found = smoothed(wanted.take(known), cells[known], season, wanted, ends)
        return (np.exp(found) if self.is_log else found).reshape(-1, len(values)).T

    def error(self, rule: Rule) -> float:
        """The rule's mean absolute error, with each series in units of its usual change."""
        misses = present(
            ((self.observed - self.predicted(rule)).abs() / self.changes(self.observed)).to_numpy()
        )
        return float(misses.mean()) if len(misses) else np.inf

    def recall(self, rule: Rule) -> float:
        """The rank correlation of the rule's forecasts with the target."""
        return rank_correlation(self.predicted(rule).ravel(), self.observed.to_numpy().ravel())

    def bearing(self, name: str, rule: Rule) -> float:
        """How closely an input's departures from the rule go with the target's, as a rank correlation."""
        own, theirs = (
            ((values - self.predicted(rule, values)) / self.changes(values)).to_numpy().ravel()
            for values in (self.observed, self.values(name))
        )
        return abs(rank_correlation(own, theirs))

    def seasons(self, known: Sequence[int]) -> list[int]:
        """The cycles, in steps, at which changes repeat: the first that is no multiple of a `known` one, and
        that multiple of it which stands out most.
        """
        changes = self.observed.diff().rank(pct=True).to_numpy() - 0.5
        spread, changes = np.nansum(changes**2) or 1, np.nan_to_num(changes)
        lags = range(min(_LONGEST_SEASON, len(changes) // 3) + 2)
        alike = [np.sum(changes[lag:] * changes[: len(changes) - lag]) / spread for lag in lags]
        least = _SEASONAL + 3 / np.sqrt(np.count_nonzero(changes) or 1)  # three standard errors
        peaks = [lag for lag in lags[2:-1] if alike[lag] > max(least, alike[lag - 1], alike[lag + 1])]
        peaks = [lag for lag in peaks if alike[lag] > 0.8 * max(alike[peak] for peak in peaks)]
        if not peaks or any(peaks[0] % season == 0 for season in known):
            return []
        longer = [lag for lag in peaks if lag % peaks[0] == 0 and lag > 3 * peaks[0] and not known]
        rises = {lag: alike[lag] - alike[lag - peaks[0]] for lag in longer}
        return [peaks[0], *(lag for lag in rises if rises[lag] == max(rises.values()) > 0)]

    @staticmethod
    def changes(values: pd.DataFrame) -> "pd.Series[float]":
        """Each series' mean absolute change from one value to the next; missing if it never changes."""
        found = (values - values.ffill().shift()).abs().mean()
        return found.where(found > 0)
