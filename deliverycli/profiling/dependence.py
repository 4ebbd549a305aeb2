"""Screens structures by one statistic: the correlation of each row's residual with its neighbour's.

A row's neighbour is another of its group, the next in an order, or the nearest in the inputs. Where that
correlation is r, a model that has met the neighbours can cut the error by up to 1 / sqrt(1 - r), so a random
split flatters. The screen only finds suspects; `probe` measures the harm.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import numbers_of
from deliverycli.profiling.dates import holds_years
from deliverycli.profiling.names import names_a_time, names_a_trait, names_an_id
from deliverycli.profiling.statistics import (
    STANDARD_ERRORS,
    codes_of,
    is_evenly_spread,
    is_number,
    is_sorted,
    is_text,
    is_whole,
    level_means,
    linear_spline,
    present,
    rank_scores,
    rank_shares,
)
from deliverycli.profiling.structures import (
    BLOCKS,
    FEWEST_PARTS,
    FILE_ORDER,
    Structure,
    can_split,
    orders,
    partitions,
    pieces,
)
from deliverycli.profiling.table import MANY_ROWS, Table
from deliverycli.stats import combined_codes, least_squares_residuals, standardised

NOTICEABLE = 0.15  # a correlation; a weaker one moves the error by under a tenth
LONGEST_CYCLE = 31  # hours, weekdays and days of the month come round again


@dataclass(frozen=True)
class Suspect:
    structure: Structure
    strength: float  # the neighbour correlation, times the share of rows that have a neighbour
    codes: Ints
    residuals: Floats  # in which it was found

    def is_explained_by(self, other: "Suspect") -> bool:
        """Whether its rows are no longer alike when they are of different groups of the other."""
        rows, neighbours = pairs_within(self.codes, other.codes)
        pairs = len(np.unique(other.codes[rows])) / 2
        return neighbour_correlation(self.residuals, rows, neighbours, pairs or 1) < NOTICEABLE


@dataclass(frozen=True)
class SuspectOrder:
    structure: Structure
    moments: Floats
    is_dated: bool  # it is a date, or is named or spelled as one and the file follows it
    is_autocorrelated: bool  # neighbours along it share their residuals


def neighbour_correlation(residuals: Floats, rows: Ints, neighbours: Ints, pairs: float = np.inf) -> float:
    """The correlation of the rows' residuals with their neighbours'; 0 unless it is beyond chance.

    Chance is judged by the number of rows, or by that of independent `pairs` if it is smaller.
    """
    if not len(rows):
        return 0.0
    scaled = standardised(residuals)
    own, theirs = scaled[rows], scaled[neighbours]
    found = 2 * float(own @ theirs) / (float(own @ own + theirs @ theirs) or 1)
    return found if abs(found) > STANDARD_ERRORS / np.sqrt(min(len(rows), pairs)) else 0.0


def pairs_within(codes: Ints, units: Ints) -> tuple[Ints, Ints]:
    """Each row of a group with a random other of that group, unless they are of one unit."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(codes >= 0))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    are_paired = (np.diff(codes[rows]) == 0) & (np.diff(units[rows]) != 0)
    return rows[:-1][are_paired], rows[1:][are_paired]


def suspect_groups(table: Table, names: list[str]) -> list[Suspect]:
    """The partitions within which rows share their residuals, the strongest first."""
    found = [_screened(table, structure, codes) for structure, codes in partitions(table, names)]
    for name in names:
        if is_text(table.frame[name]) and table.frame[name].nunique() * MANY_ROWS > len(table):
            found += _screened_pieces(table, name)
    alone = {one.structure.written: one.strength for one in found}

    def stands_out(one: Suspect) -> bool:
        """A formula must tell clearly more than each of its columns."""
        parts = one.structure.columns if one.structure.formula else ()
        return one.strength > NOTICEABLE + max((alone.get(name, 0) for name in parts), default=0)

    return sorted(filter(stands_out, found), key=lambda one: -one.strength)


def _screened(table: Table, structure: Structure, codes: Ints) -> Suspect:
    if not can_split(codes) or len((pairs := pairs_within(codes, table.units))[0]) < MANY_ROWS:
        return Suspect(structure, 0.0, codes, table.residuals)
    # Strong inputs can drown the groups' levels in the target, and their traits explain them in the residual.
    views = [_partial_residuals(table, structure), table.scores]
    if not structure.formula and is_number(column := structure.values(table)):
        views = [_detrended(view, column.to_numpy(), (codes.max() + 1) // BLOCKS) for view in views]
    paired = len(np.union1d(*pairs)) / len(table)
    found = (Suspect(structure, paired * neighbour_correlation(view, *pairs), codes, view) for view in views)
    return max(found, key=lambda one: one.strength)


def _screened_pieces(table: Table, name: str) -> Iterator[Suspect]:
    """A code's starts or ends, if rows are alike when the codes are sorted forwards or backwards."""
    texts = table.frame[name].dropna().astype(str).drop_duplicates()
    residuals = _partial_residuals(table, Structure((name,)))
    for from_the_end in (False, True):
        rows = (texts.str[::-1] if from_the_end else texts).sort_values().index.to_numpy()
        if neighbour_correlation(residuals, rows[:-1], rows[1:]) > NOTICEABLE:
            for piece in pieces(name, table.frame[name], from_the_end):
                yield _screened(table, piece, piece.codes(table))


def suspect_orders(
    table: Table, names: list[str], groups: list[Suspect], has_clumps: bool
) -> list[SuspectOrder]:
    """The orders that may be time, the likeliest first. `groups` make rows alike for another reason."""
    found = []
    for order, is_a_date in orders(table, names):
        name, moments = order.columns[0], order.moments(table)
        if order == FILE_ORDER:
            is_autocorrelated = _serial_correlation(table, order, groups, keeps_trend=True) > NOTICEABLE
            found += [SuspectOrder(order, moments, False, True)] if is_autocorrelated else []
            continue
        ticks, is_an_input = len(np.unique(present(moments))), name in table.inputs
        is_in_order, is_unique = is_sorted(moments), 2 * ticks > len(table)
        # A row number tells nothing that the file's order does not.
        if ticks < FEWEST_PARTS or (is_in_order and ticks == len(table) and not (is_a_date or is_an_input)):
            continue
        is_named = names_a_time(f"{name} {table.frame[name].iloc[0]}") and ticks > LONGEST_CYCLE
        is_spelled = is_number(table.frame[name]) and (order.formula or holds_years(moments))
        # The numbers in labels count something, such as weeks or floors, if the target trends along them.
        is_counted = (
            is_text(table.frame[name]) and _serial_correlation(table, order, groups, True) > NOTICEABLE
        )
        is_hinted = (is_named or bool(is_spelled) or is_counted) and not names_a_trait(name)
        is_dated = is_a_date or (is_hinted and is_in_order and not is_counted)
        # Rows arise at a steady pace, while amounts heap up. And along an input, a clump's rows follow on.
        is_steady = is_evenly_spread(moments) and not (is_an_input and has_clumps)
        is_steady &= not (is_an_input and _is_smooth(table, order, moments))
        # Ids are given out in turn, so a trend along one is a drift. Along an amount it is an effect.
        is_an_id = not is_an_input and is_whole(moments) and (is_unique or bool(order.formula))
        is_autocorrelated = (is_dated or is_hinted or is_steady) and (
            _serial_correlation(table, order, groups, keeps_trend=is_dated or is_an_id) > 2 * NOTICEABLE
        )
        if (
            is_dated
            or is_autocorrelated
            or is_hinted
            or (is_in_order and ticks > MANY_ROWS and not names_an_id(name))
        ):
            found.append(SuspectOrder(order, moments, is_dated, is_autocorrelated))
    return sorted(found, key=lambda order: (not order.is_dated, not order.is_autocorrelated))


def _is_smooth(table: Table, order: Structure, moments: Floats) -> bool:
    """Whether the variogram first rises with the lag squared, as a curve's does and a walk's does not."""
    # Not in ranks, which would roughen a curve.
    others = (table.scores - _partial_residuals(table, order))[:, None]
    ordered = least_squares_residuals(others, standardised(table.observed))[
        np.argsort(moments, kind="stable")
    ]
    lags = 2 ** np.arange(int(np.log2(len(ordered) / FEWEST_PARTS)))
    nugget, *rises = (np.mean((ordered[lag:] - ordered[:-lag]) ** 2) for lag in lags)
    # The first lag that stands out of the noise. Twice the lag then rises 4 times as far, or 2 for a walk.
    steps = ((near, far) for near, far in pairwise(np.subtract(rises[1:], nugget)) if near > nugget / 2)
    return next((bool(far > 3 * near) for near, far in steps), False)


def _serial_correlation(table: Table, order: Structure, suspects: list[Suspect], keeps_trend: bool) -> float:
    """The neighbour correlation from each moment of an order to the next, across groups."""
    moments = within_sorted_runs(table) if order == FILE_ORDER else order.moments(table)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(moments)))
    rows = rows[np.argsort(moments[rows], kind="stable")]
    if len(rows) < MANY_ROWS or is_sorted(table.observed[rows]):
        return 0.0
    _, starts, ticks, sizes = np.unique(
        moments[rows], return_index=True, return_inverse=True, return_counts=True
    )
    views = [_partial_residuals(table, order)]
    if order == FILE_ORDER:
        # Inputs that move down the file explain the target there, and still make later rows harder.
        views = [
            view - level_means(moments.astype(np.int64), view) for view in (table.residuals, table.scores)
        ]
    elif not keeps_trend:
        # A number's curve is out of the residuals already, and a category's levels are not yet in them.
        residuals = views[0] if is_text(table.frame[order.columns[0]]) else table.residuals
        # In ranks, a few steps that the curve misses count for little.
        views = [rank_scores(_detrended(residuals, moments, len(sizes) // (2 * BLOCKS)))]
    others = (each.codes for each in suspects if each.structure.columns != order.columns)
    groups, earlier = next(others, np.arange(len(table))), np.arange(int(starts[-1]))
    following = ticks[earlier] + 1
    own, later = rows[earlier], rows[starts[following] + earlier % sizes[following]]
    are_apart = (groups[own] != groups[later]) & (table.units[own] != table.units[later])
    # The rows of one moment or group may err together, so a few large ones are few pairs.
    pairs = min(sizes.sum() ** 2 / (sizes @ sizes), groups.max() + 1)
    return max(neighbour_correlation(view, own[are_apart], later[are_apart], pairs) for view in views)


def within_sorted_runs(table: Table) -> Floats:
    """Each row's place in the file from 0 to 1, counted within the runs of any input that it is sorted by.

    A sort by an input says nothing of time, while the order that is left within it may. If none is left,
    every place is missing.
    """
    runs = np.zeros(len(table), np.int64)
    unsorted = {name: numbers_of(table.frame[name]) for name in table.inputs}
    unsorted = {name: np.where(np.isnan(values), 2, rank_shares(values)) for name, values in unsorted.items()}
    while True:
        is_same_run = np.diff(runs) == 0
        changes = {name: np.diff(values) for name, values in unsorted.items()}
        keys = [name for name in unsorted if _is_a_sort_key(table, name, changes[name][is_same_run], runs)]
        if not keys:
            break
        key = min(keys, key=lambda name: np.count_nonzero(changes[name]))
        runs = np.append(0, np.cumsum(~is_same_run | (np.abs(changes[key]) > 0)))
        del unsorted[key]
    if (runs[-1] + 1) * BLOCKS > len(table):
        return np.full(len(table), np.nan)
    places = pd.Series(runs).groupby(runs).cumcount().to_numpy() / np.bincount(runs)[runs]
    return np.asarray(places + runs)


def _is_a_sort_key(table: Table, name: str, changes: Floats, runs: Ints) -> bool:
    """Whether a number moves one way within each run, or each level of a category lies together there."""
    if is_text(table.frame[name]):
        levels = pd.Series(codes_of(table.frame[name])).groupby(runs).nunique().sum() - runs[-1] - 1
        return bool(0 < np.count_nonzero(changes) <= levels)
    return bool(np.any(changes > 0) != np.any(changes < 0))


def suspect_coordinates(table: Table, numbers: list[str]) -> Iterator[tuple[str, ...]]:
    """Neighbouring columns of fine values in whose blocks rows share what a smooth surface leaves."""
    fine = {n for n in numbers if n in table.inputs and 2 * table.frame[n].nunique() > len(table)}
    for pair in filter(fine.issuperset, pairwise(table.frame.columns)):
        across, up = (linear_spline(rank_shares(table.frame[name].to_numpy()), 2) for name in pair)
        surface = (across[:, :, None] * up[:, None, :]).reshape(len(table), -1)
        left = least_squares_residuals(surface, table.residuals)
        rows, columns = (rank_shares(table.frame[name].to_numpy()) * 2 * BLOCKS // 1 for name in pair)
        codes = combined_codes(rows.astype(np.int64), columns.astype(np.int64))
        if neighbour_correlation(left, *pairs_within(codes, table.units)) > 2 * NOTICEABLE:
            yield pair


def _partial_residuals(table: Table, structure: Structure) -> Floats:
    """The residuals with the effects of the structure's own columns put back."""
    return table.residuals + sum(table.effects.get(name, 0) for name in structure.columns)


def _detrended(values: Floats, along: Floats, most_pieces: int) -> Floats:
    pieces = int(np.clip(most_pieces, 1, 2 * MANY_ROWS))
    return least_squares_residuals(linear_spline(rank_shares(along), pieces), values)
