"""Proposes a forecast's inputs from the past: a level, a spread, and earlier values in terms of those two.

One model then serves large and small series, and follows a level anywhere.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deliverycli.data.origins import series_of
from deliverycli.data.rows import numbers_of
from deliverycli.drafting.draft import Draft, Line
from deliverycli.drafting.series import Series, Step
from deliverycli.expressions.syntax import in_formula, parse
from deliverycli.profiling.memory import Past, Rule
from deliverycli.profiling.statistics import is_number, present
from deliverycli.profiling.table import MOST_INPUTS, Table

# The calendar's cycles, by the unit of the step. Weeks and months fall together again after 13 weeks.
_CYCLES = {"min": ("1d", "7d"), "h": ("1d", "7d"), "d": ("7d", "364d"), "w": ("13w", "52w"), "mo": ("12mo",)}
_LATEST = 4  # values that are inputs one by one; means stand for the earlier ones
_SEASONS_BACK = 3  # likewise, of the same point of a season
_REMEMBERS = 0.4  # rank correlation with earlier values; below it they are not worth a history at `predict`
_FEWEST_TIMES = 10  # in the training rows; with fewer, a model learns their few shocks as a rule
_CLEARLY_BETTER = 0.8  # of the error, for a level that is harder to read than a naive rule
_MOST_FLAGS = 2  # that a level is conditioned on, which leaves a quarter of its window
_MOST_DRIVERS = 4  # inputs whose change is an input too
_DRIVES = 0.1  # a rank correlation of their changes with the target's
_LEAST_SPREAD = 0.2  # of a quiet series' usual change, so that a flat stretch magnifies nothing


class Forecast(NamedTuple):
    rules: list[Line]  # the naive rules, as candidates
    baseline: str  # the best of them
    change: dict[str, Any]  # the settings with which a model learns the change from the level
    is_relative: bool  # the past tells more than the other inputs, so every model learns that change


def propose_lags(draft: Draft, train: pd.DataFrame, series: Series, may_log: bool) -> Forecast | None:
    """Adds the inputs, if a horizon was given or the past tells of the future."""
    step, steps = series.step, numbers_of(train[series.time]) / series.step.length
    past = Past.of(train, draft.target, steps, series_of(train, series.names), series.ahead)
    past = replace(past, is_log=may_log and train[draft.target].min() > 0)
    seasons = _seasons(past, step)
    windows = _windows(seasons, len(past.observed))
    naive = {"naive": Rule(), "recent-mean": Rule(window=windows[0])}
    if seasons:
        naive["seasonal-naive"] = min((Rule(season=season) for season in seasons), key=past.error)
    if not series.is_told and (
        len(past.observed) < _FEWEST_TIMES or max(map(past.recall, naive.values())) < _REMEMBERS
    ):
        return None

    inputs = [name for name in draft.features_in(train) if name not in series.names]
    numbers = [name for name in inputs if is_number(train[name])][:MOST_INPUTS]
    numbers = [name for name in numbers if "formula" not in draft.columns[name].settings]
    baseline = min(naive, key=lambda name: past.error(naive[name]))
    smoothing = min((Rule(season=season, is_smoothed=True) for season in (0, *seasons)), key=past.error)
    plain = _level(past, naive[baseline], numbers, windows[1])
    level = min(plain, smoothing, key=past.error)
    is_relative = not _inputs_tell_more(past, level, draft.features_in(train))
    writer = _Writer(draft, step, past.is_log)
    change = writer.declare_level(past, level, plain.season, windows[-1], is_relative)
    if is_relative:
        writer = replace(writer, level=change["offset"], spread=change["scale"])
        # Trees that know a series by name learn its past luck as a trait.
        for name in set(series.names) & set(draft.with_role("feature")) - set(draft.answers.recur):
            draft.columns[name].propose("names a series, which its own past describes", role="ignore")
    for stem, formula in writer.inputs(level, smoothing, seasons, windows, len(past.observed)):
        draft.derive(f"{draft.target}_{stem}", formula, "")
    level = Rule(window=windows[0]) if level.is_smoothed else level
    bearings = {name: past.bearing(name, level) for name in numbers if is_relative and name not in level.by}
    for name in sorted(bearings, key=lambda name: -bearings[name])[:_MOST_DRIVERS]:
        if bearings[name] > _DRIVES:
            moved = f"{in_formula(name)} - {writer.formula(level, in_formula(name))}"
            draft.derive(f"{name}_change", moved, "since the rows that give the level")
    if series.horizon[1:]:
        draft.derive("ahead", "ahead()", "how far the row lies from its origin")
    rules = [
        Line({"name": name, "model": "formula", "formula": writer.filled(rule)})
        for name, rule in (naive | {"smoothing": smoothing}).items()
    ]
    return Forecast(rules, baseline, change, is_relative)


def _seasons(past: Past, step: Step) -> list[int]:
    """The cycles, in steps, that the training rows outlast: the calendar's, and any other that they show."""
    counts = (step.steps_in(cycle) for cycle in _CYCLES.get(step.unit, ()))
    known = [round(count) for count in counts if count > 1 and np.isclose(count, round(count))]
    return sorted(season for season in {*known, *past.seasons(known)} if season < len(past.observed))


def _windows(seasons: list[int], length: int) -> list[int]:
    """Steps in a short, a middling and a long mean, in whole seasons where that is practical."""
    season = next((season for season in seasons if season > _LATEST), _LATEST)
    is_a_week = _LATEST < season < 2 * _LATEST
    short, middling = (season, 4 * season) if is_a_week else (_LATEST, max(season, 2 * _LATEST))
    longer = [each for each in seasons if middling < each <= 12 * middling and 2 * each < length]
    return [short, middling, longer[0] if longer and not is_a_week else 3 * middling]


def _level(past: Past, best: Rule, numbers: list[str], window: int) -> Rule:
    """The best naive rule or, where flags such as a closure decide much, the mean of rows with the same."""
    flags = [name for name in numbers if past.rows[name].dropna().isin((0, 1)).all()]
    found = Rule(window=window)
    while len(found.by) < _MOST_FLAGS and (others := [name for name in flags if name not in found.by]):
        finer = min((found._replace(by=(*found.by, name)) for name in others), key=past.error)
        if past.error(finer) > _CLEARLY_BETTER * past.error(found):
            break
        found = finer
    return found if found.by and past.error(found) < _CLEARLY_BETTER * past.error(best) else best


def _inputs_tell_more(past: Past, level: Rule, inputs: list[str]) -> bool:
    """Whether an additive model of a row's own inputs clearly beats the level."""
    table = Table(past.rows, past.target, [], np.arange(len(past.rows)))
    table = table.take(table.sampled())
    table = replace(table, inputs=table.by_association(inputs)[:MOST_INPUTS])
    misses = present(np.abs(past.predicted(level) - past.observed.to_numpy()))
    return len(misses) > 0 and np.abs(table.medians - table.observed).mean() < _CLEARLY_BETTER * misses.mean()


@dataclass(frozen=True)
class _Writer:
    """Spells rules as formulas: as departures from a `level` in units of a `spread`, once it has them."""

    draft: Draft
    step: Step
    is_log: bool
    level: str | None = None
    spread: str | None = None

    def formula(self, rule: Rule, of: str | None = None) -> str:
        of, back = of or in_formula(self.draft.target), f", {rule.back}" * (rule.back > 1)
        if rule.is_smoothed:
            cycle = f", {self._quoted(rule.season)}" if rule.season else ""
            return f"exp(exp_smoothing(log({of}){cycle}))" if self.is_log else f"exp_smoothing({of}{cycle})"
        if rule.season:
            return f"last_season({of}, {self._quoted(rule.season)}{back})"
        if rule.window:
            names = ", ".join(map(in_formula, rule.by))
            by = f", by=[{names}]" if rule.by[1:] else f", by={names}" if rule.by else ""
            return f"rolling_mean({of}, {self._quoted(rule.window)}{by})"
        return f"last({of}{back})"

    def filled(self, rule: Rule) -> str:
        """The rule, or the last value where it has none."""
        formula, last = self.formula(rule), self.formula(Rule())
        return formula if formula == last or rule.is_smoothed else f"fill({formula}, {last})"

    def declare_level(
        self, past: Past, level: Rule, season: int, window: int, is_scaled: bool
    ) -> dict[str, Any]:
        """Adds the level and the spread, and returns the settings of a model that learns in their terms."""
        draft, target = self.draft, in_formula(self.draft.target)
        name = draft.derive(f"{draft.target}_level", self.filled(level), "models learn the change from it")
        settings = {"transform": "log", "offset": name} if self.is_log else {"offset": name}
        if not is_scaled:
            return settings
        usual = past.changes(past.observed.apply(np.log) if self.is_log else past.observed).quantile(0.25)
        change = self._gap(target, self.formula(Rule(season=season)))
        least = np.format_float_positional(_LEAST_SPREAD * np.nan_to_num(usual, nan=1), 2, False, False, "-")
        spread = f"{self.formula(Rule(window=window), f'abs({change})')} + {least}"
        reason = "its usual size; the inputs below are in these terms, so that series of any size are alike"
        return settings | {"scale": draft.derive(f"{draft.target}_spread", spread, reason)}

    def inputs(
        self, level: Rule, smoothing: Rule, seasons: list[int], windows: list[int], length: int
    ) -> Iterator[tuple[str, str]]:
        """The end of each input's name, and its formula. None looks back the whole `length` of the rows."""
        rules = {"smoothed": smoothing} | {
            f"last_{back}": Rule(back) for back in range(1, min(_LATEST, length // 2) + 1)
        }
        rules |= {f"mean_{self._span(window)}": Rule(window=window) for window in windows}
        for season in seasons:
            backs = range(1, min(_SEASONS_BACK, max(1, length // season - 1)) + 1)
            rules |= {f"season_{self._span(season)}_{back}": Rule(back, season) for back in backs}
        if level.by:
            rules[f"alike_{self._span(windows[-1])}"] = level._replace(window=windows[-1])
        for stem, rule in rules.items():
            if rule != level:
                found = self.formula(rule)
                yield stem, self._scaled(self._gap(found, in_formula(self.level))) if self.level else found
        for season in seasons if self.level else ():
            # How the series stands against a season ago, and so where that season's shape would take it.
            gain = self._gap(in_formula(self.draft.target), self.formula(Rule(season=season)))
            shape = self._gap(self.formula(Rule(season=season)), in_formula(self.level or ""))
            lately = self.formula(Rule(window=windows[0]), gain)
            yield f"gain_{self._span(season)}", self._scaled(self.formula(Rule(), gain))
            yield (
                f"path_{self._span(season)}",
                self._scaled(lately if level == Rule(season=season) else f"{shape} + {lately}"),
            )

    def _gap(self, value: str, other: str) -> str:
        return f"log({value} / {other})" if self.is_log else f"{value} - {other}"

    def _scaled(self, gap: str) -> str:
        is_a_call = isinstance(parse(gap), ast.Call)
        return f"{gap if is_a_call else f'({gap})'} / {in_formula(self.spread or '')}"

    def _span(self, steps: int) -> str:
        return re.sub(r"\W", "_", self.step.span(steps))

    def _quoted(self, steps: int) -> str:
        return f'"{self.step.span(steps)}"' if self.step.unit else self.step.span(steps)
