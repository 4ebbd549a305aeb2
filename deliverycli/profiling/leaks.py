"""Finds inputs that seem made from the target, by what can be rebuilt with its help and not without.

An input is regressed on terms made of targets: the row's own beside other inputs, that of the row with the
nearest target, and those of later rows. No figure tells a partial leak from a good input, so the inputs that
a score rests on are asked about as well.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.origins import series_of
from deliverycli.data.rows import numbers_of
from deliverycli.profiling.dependence import NOTICEABLE, neighbour_correlation, pairs_within
from deliverycli.profiling.prose import is_prose, spells_out
from deliverycli.profiling.statistics import (
    FEWEST_ROWS,
    NEARLY_ALL,
    STANDARD_ERRORS,
    can_be_a_label,
    codes_of,
    correlation,
    is_text,
    normal_scores,
    rank_correlation,
)
from deliverycli.profiling.structures import FEWEST_PARTS
from deliverycli.profiling.table import MANY_ROWS, Table
from deliverycli.stats import gram_matrix, least_squares_residuals, standardised
from deliverycli.wording import listing

_UNEXPLAINED = 0.01  # of a column's variance: what rounding and small unlisted parts leave of an identity
_EXACT = 0.001  # the same, for a fit with more freedom: of logarithms, or without the worst rows
_NEEDED = 4  # times as much must be left unexplained without the target, which is twice the error
_MISTYPED = 0.05  # of the rows, that may break an identity
_WINDOW = 7  # rows before and after, which covers a week of days


@dataclass(frozen=True)
class Leak:
    columns: tuple[str, ...]
    evidence: str  # a whole sentence, without its full stop
    rebuilds: bool  # the columns give the target back; else they were worked out from many rows' targets
    is_a_law: bool = False  # they look like causes, as a and b of y = 2a + b do
    is_noisy: bool = False  # they give the target away only roughly


def leaks_in(table: Table, names: list[str]) -> list[Leak]:
    """The leaks among the named inputs. Each is set aside as it is found, so that none hides another."""
    found: list[Leak] = []
    for search in (_functions_of_target, _identities, _other_rows, _noisy_copies):
        while names and (leaks := list(search(table, names))):
            found += leaks
            names = [name for name in names if not any(name in leak.columns for leak in leaks)]
    return found + list(_repeats(table, names, found))


def _repeats(table: Table, names: list[str], leaks: list[Leak]) -> Iterator[Leak]:
    """Inputs that say nearly the same as a leak's column, as in another unit."""
    numbers = {name: numbers_of(table.frame[name]) for name in table.inputs if not is_text(table.frame[name])}
    for leak in leaks:
        for name, leaked in product(names, leak.columns):
            if not {name, leaked} <= set(numbers):
                continue
            if rank_correlation(numbers[name], numbers[leaked]) ** 2 > NEARLY_ALL:
                yield replace(leak, columns=(name,), evidence=f"{name} nearly repeats {leaked}")
                del numbers[name]


def _functions_of_target(table: Table, names: list[str]) -> Iterator[Leak]:
    """Inputs that are the same as in the row with the nearest target, in all or within a category."""
    within = _categories(table)
    # Whatever decides that there is no amount at all, as a closed shop does, may as well be a cause.
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(table.observed != 0))
    ordered = {
        label: shuffled[np.lexsort((table.observed[shuffled], codes[shuffled]))]
        for label, codes in within.items()
    }
    for name in names:
        column = table.frame[name]
        if is_prose(column) and spells_out(column, table.observed):
            yield Leak((name,), f"{name} often holds the row's own {table.target} in its text", True)
            continue
        views = [column, column.isna()] if column.hasnans else [column]
        for label in (label for label in within if label != name):
            if any(follows := [_follows(view, ordered[label], within[label], table) for view in views]):
                where = f" within each value of {label}" if label else ""
                is_a_copy = 1 - abs(rank_correlation(numbers_of(column), table.observed)) < _EXACT / 10
                is_a_law = follows[0] and not is_a_copy and _are_unrelated(table, [name])
                yield Leak((name,), f"{name} is a function of {table.target}{where}", not label, is_a_law)
                break


def _categories(table: Table) -> dict[str | None, Ints]:
    """The codes of all rows as one, and of the first few inputs that have many rows for each value."""
    labels = [name for name in table.inputs if can_be_a_label(table.frame[name])]
    labels = [name for name in labels if 1 < table.frame[name].nunique() <= len(table) / MANY_ROWS]
    coded: dict[str | None, Ints] = {None: np.zeros(len(table), np.int64)}
    return coded | {name: codes_of(table.frame[name]) + 1 for name in labels[:FEWEST_PARTS]}


def _follows(column: pd.Series, order: Ints, levels: Ints, table: Table) -> bool:
    """Whether the steps from row to row in `order` are as small as those of a function of the target.

    That is von Neumann's ratio of the column's ranks, or for a category the share of changes, within levels.
    """
    order = order[column.notna().to_numpy()[order]]
    # Copies of a row would tell nothing.
    are_paired = (np.diff(levels[order]) == 0) & (np.diff(table.units[order]) != 0)
    if len(np.unique(table.observed)) > 2 * MANY_ROWS:  # Equal targets are then of one thing, repeated.
        are_paired &= np.diff(table.observed[order]) != 0
    if np.count_nonzero(are_paired) < FEWEST_ROWS / 2:
        return False
    is_category = is_text(column) or column.dtype.kind == "b"
    values = codes_of(column) if is_category else column.rank().to_numpy()
    by_chance = np.subtract(
        *(values[order[rows]] for rows in pairs_within(levels[order] + 1, table.units[order]))
    )
    steps = np.diff(values[order])[are_paired]
    # A cut through the target leaves no room between its sides, as a cause with a large effect does.
    rises = np.diff(table.observed[order])[are_paired]
    if steps.any() and rises.any() and np.median(rises[steps != 0]) > MANY_ROWS * np.median(rises[rises > 0]):
        return False
    if is_category:
        steps, by_chance = steps != 0, by_chance != 0
    least = (_UNEXPLAINED * _NEEDED if is_category else _UNEXPLAINED) * np.mean(
        np.square(by_chance, dtype=float)
    )
    # A column that is nearly constant takes no steps in any order.
    changes_by_chance = np.mean(by_chance != 0) * len(steps)
    return bool(np.mean(np.square(steps, dtype=float)) < least and changes_by_chance > MANY_ROWS / 2)


def _identities(table: Table, names: list[str]) -> Iterator[Leak]:
    """The fewest inputs that form a weighted sum with the target, or a product of powers."""
    numbers = {name: numbers_of(table.frame[name]) for name in names if not is_text(table.frame[name])}
    for form, scale, most in (("linear", np.asarray, _UNEXPLAINED), ("log-log", _logarithm, _EXACT)):
        used, matrix = _complete_block(
            {n: scale(values) for n, values in numbers.items()}, scale(table.observed)
        )
        if not used:
            continue
        if not (kept := _needed_terms(matrix, most)):
            matrix = matrix[_best_fitting_rows(standardised(matrix))]
            kept = _needed_terms(matrix, _EXACT / 10)
        if kept:
            columns, scaled = [used[place] for place in kept], standardised(matrix[:, [*kept, -1]])
            slopes = np.linalg.lstsq(scaled[:, :-1], scaled[:, -1])[0]
            r2 = 1 - np.var(scaled[:, :-1] @ slopes - scaled[:, -1])
            weights = np.abs(slopes) * np.ptp(scaled[:, :-1], axis=0) / np.ptp(matrix[:, kept] / 2, axis=0)
            # A total or a rate only adds or multiplies its parts, however free they are.
            is_weighted = len(kept) == 1 or weights.min() < (1 - _MISTYPED) * weights.max()
            evidence = f"{table.target} can be rebuilt from {listing(columns)} ({form} R² {r2:.4f})"
            is_a_law = is_weighted and _are_unrelated(table, columns)
            is_noisy = r2 < 1 - most and _are_collinear(table, columns)
            yield Leak(tuple(columns), evidence, True, is_a_law, is_noisy)
            return


def _are_collinear(table: Table, names: list[str]) -> bool:
    """Whether the other inputs rebuild each without the target, as they do a wavelength of a spectrum."""
    inputs = [name for name in (*names, *table.inputs) if not is_text(table.frame[name])]
    used, matrix = _complete_block({name: numbers_of(table.frame[name]) for name in inputs}, table.observed)
    inflation = np.diag(np.linalg.inv(gram_matrix(standardised(matrix[:, :-1]))))
    return set(names) <= {name for name, factor in zip(used, inflation, strict=True) if factor > 1 / _EXACT}


def _logarithm(values: Floats) -> Floats:
    return np.log(np.where(values > 0, values, np.nan))


def _complete_block(numbers: dict[str, Floats], target: Floats) -> tuple[list[str], Floats]:
    """As many columns as leave enough complete rows, and those rows with the target last."""
    rows, names = ~np.isnan(target), list[str]()
    for name in sorted(numbers, key=lambda name: np.count_nonzero(np.isnan(numbers[name]))):
        both = rows & ~np.isnan(numbers[name])
        if np.count_nonzero(both) >= max(FEWEST_ROWS, len(target) // 4, FEWEST_PARTS * (len(names) + 1)):
            rows, names = both, [*names, name]
    return names, np.array([*(numbers[name][rows] for name in names), target[rows]]).T


def _needed_terms(matrix: Floats, most: float) -> list[int]:
    """The columns that form an identity with the last, by backward elimination; none if there is none.

    In an identity the last column, or one that is rebuilt with its help, has at most `most` left unexplained.
    """
    scaled = standardised(matrix)
    gram, kept = gram_matrix(scaled), list(range(matrix.shape[1] - 1))
    precision = np.linalg.inv(gram)
    allowed = min(1.5 / precision[-1, -1] + _EXACT**2, 1 / _NEEDED)
    if not scaled[:, -1].any() or 1 / precision[-1, -1] > allowed:
        return []
    while True:
        # What would be left unexplained of the last column without each of the others.
        without = 1 / np.maximum(precision[-1, -1] - precision[-1, :-1] ** 2 / np.diag(precision)[:-1], 1)
        if len(kept) == 1 or without.min() > allowed:
            break
        del kept[int(without.argmin())]
        precision = np.linalg.inv(gram[[*kept, -1]][:, [*kept, -1]])
    unexplained = 1 / np.diag(precision)
    is_rebuilt = np.append(without > _NEEDED * unexplained[-1], True) & (unexplained <= most)
    # A few far rows alone can make an R².
    left = least_squares_residuals(scaled[:, kept], scaled[:, -1])
    central = np.abs(normal_scores(scaled[:, -1])) < 2
    return kept if is_rebuilt.any() and _NEEDED * left[central].var() < scaled[central, -1].var() else []


def _best_fitting_rows(scaled: Floats) -> Bools:
    """The rows that least trimmed squares keeps in a fit of the last column."""
    rows = np.ones(len(scaled), bool)
    for _ in range(FEWEST_PARTS):
        centred = scaled - scaled[rows].mean(axis=0)
        gram = gram_matrix(centred[rows])
        misses = np.abs(centred[:, :-1] @ np.linalg.solve(gram[:-1, :-1], gram[:-1, -1]) - centred[:, -1])
        rows = misses <= np.quantile(misses, 1 - _MISTYPED)
    return rows


def _other_rows(table: Table, names: list[str]) -> Iterator[Leak]:
    """Inputs that hold later rows' targets, or a mean of targets with the row's own among them."""
    series = series_of(table.frame, table.series)
    # Where a time has several rows and no series is declared, any category may name one.
    is_a_panel = table.time and not series.any() and not table.frame[table.time].is_unique
    windows = [_windows(table, codes) for codes in (_categories(table).values() if is_a_panel else [series])]
    for name in (name for name in names if not is_text(table.frame[name])):
        values, observed = numbers_of(table.frame[name]), table.observed
        if any(_needs_later_targets(values, targets) for targets in windows):
            yield Leak((name,), f"{name} holds the row's own {table.target}, or a later row's", False)
            continue
        if abs(rank_correlation(values, observed)) > 2 * NOTICEABLE and not np.isnan(values).any():
            # Around their own mean, the targets of a few rows cancel, which no other line makes them do.
            rows, others = pairs_within(codes_of(table.frame[name]), table.units)
            residuals = least_squares_residuals(values[:, None], observed)
            if 3 * len(rows) > len(table) and neighbour_correlation(residuals, rows, others) < -NOTICEABLE:
                yield Leak(
                    (name,),
                    f"{name} is a mean of {table.target} with the row's own in it",
                    False,
                    is_noisy=True,
                )


def _windows(table: Table, series: Ints) -> Floats:
    """The targets of each row's neighbours in its series, from the earliest to the latest, with its own."""
    reach = _WINDOW if table.time else 1  # a random split leaves few longer runs whole
    places = table.positions if table.positions is not None else pd.Series(series).groupby(series).cumcount()
    keys = pd.Index(series * (np.max(places) + 2 * reach + 1) + np.asarray(places))
    rows = [keys.get_indexer(keys + offset) for offset in range(-reach, reach + 1)]
    return np.append(standardised(table.observed), np.nan)[rows].T


def _needs_later_targets(values: Floats, windows: Floats) -> bool:
    """Whether a window of targets rebuilds the values, and neither its earlier part nor its middle does."""
    rows, middle = ~np.isnan(values) & ~np.isnan(windows).any(axis=1), windows.shape[1] // 2
    if np.count_nonzero(rows) < FEWEST_ROWS / 2 or not (scaled := standardised(values[rows])).any():
        return False
    parts = (slice(None), slice(middle), slice(middle, middle + 1))
    with_all, *with_part = (least_squares_residuals(windows[rows, part], scaled).var() for part in parts)
    return bool(with_all < _UNEXPLAINED and min(with_part) > _NEEDED * with_all + _EXACT)


def _noisy_copies(table: Table, names: list[str]) -> Iterator[Leak]:
    """Inputs that are the target with noise, by partial correlation.

    Given the target, a cause or an estimate still goes with the other causes, and an effect does not. Where
    all inputs are effects, as sensors' readings are, none is singled out.
    """
    scores = {name: _scores(table, name) for name in table.inputs}
    closeness = {name: correlation(values, table.scores) ** 2 for name, values in scores.items()}
    by_chance = STANDARD_ERRORS / np.sqrt(len(table))
    for name in (name for name in names if closeness.get(name, 0) > 1 - 1 / _NEEDED):
        if is_text(table.frame[name]) and name not in _categories(table):
            continue  # A label of a few rows tells their target whether or not it is made from it.
        # Two copies would vouch for each other, so each is judged without the inputs that are as close.
        others = [other for other in scores if closeness[other] < NEARLY_ALL * closeness[name]]
        if len(others) < 2:
            continue
        causes = np.array([scores[other] for other in others]).T
        parts = causes * np.linalg.solve(gram_matrix(causes), causes.T @ table.scores / len(table))
        estimate, curve = parts.sum(axis=1), table.scores[:, None] ** [1, 2, 3]
        given_target = least_squares_residuals(curve, np.column_stack([scores[name], estimate, parts]))
        given_it = least_squares_residuals(scores[name][:, None], np.column_stack([table.scores, estimate]))
        strongest = 2 + int(parts.var(axis=0).argmax())
        # Once the target is known, more of one cause means less of the others.
        are_causes = correlation(given_target[:, strongest], given_target[:, 1] - given_target[:, strongest])
        is_unrelated = all(
            abs(correlation(given_target[:, 0], each)) < by_chance for each in given_target.T[1:]
        )
        if (
            is_unrelated
            and are_causes < -by_chance
            and correlation(*given_it.T) > 0
            and estimate.var() > NOTICEABLE
        ):
            evidence = f"{name} is {table.target} with some noise: beside that, no other input bears on it"
            yield Leak((name,), evidence, False, is_noisy=True)


def _scores(table: Table, name: str) -> Floats:
    """A column's normal scores; for a category, each level's mean target in the other half of the rows."""
    column = table.frame[name]
    if not is_text(column):
        return normal_scores(numbers_of(column))
    cells = 2 * (codes_of(column) + 1) + np.random.default_rng(0).integers(0, 2, len(column))
    sums, sizes = (np.bincount(cells, weights, cells.max() + 2) for weights in (table.scores, None))
    return standardised((sums / (sizes + 1))[cells ^ 1])


def _are_unrelated(table: Table, names: list[str]) -> bool:
    """Whether each is unrelated to every other input. What is made from a target bears its causes' traces."""
    scores = np.array([_scores(table, name) for name in table.inputs])
    related = np.abs(scores[[table.inputs.index(name) for name in names]] @ scores.T) / len(table)
    return int(np.count_nonzero(related > STANDARD_ERRORS / np.sqrt(len(table)))) <= len(names)
