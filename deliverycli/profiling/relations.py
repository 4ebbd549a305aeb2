"""Finds columns from which another can be rebuilt almost exactly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.profiling.prose import closeness_of_words, is_prose, spells_out
from deliverycli.profiling.statistics import (
    FEWEST_ROWS,
    codes_of,
    is_number,
    is_text,
    rank_correlation,
    rank_scores,
    sample_of,
    share_explained,
    share_of_trend,
    standardised,
)

STRONG = 0.9  # a closeness that honest features seldom reach
UNRELATED = 0.2  # twice the standard error of a correlation on FEWEST_ROWS

# What counts as exact. The more freedom a rule has, the closer it must come.
_LINEAR_R2, _LOG_R2, _TRIMMED_R2, _RANK_CORRELATION = 0.99, 0.999, 0.9999, 0.999
_CENTRAL_R2 = 0.9  # without the outer 2% of rows, which alone can make an R²
_TRIMMED_SHARE = 0.05  # of rows, that may be mistyped
_TRIMMING_ROUNDS, _TRIMMING_GAIN = 8, 0.9  # an identity shows at once, each round far better than the last
_ROWS_PER_TERM = 5  # with fewer, anything fits
_TERM_NEEDED = 1.5  # a column is named if the misfit grows by this factor without it
_MOST_TERMS, _MOST_TOTALS = 200, 3  # bound the time on wide files
_MOST_BANDS, _FEWEST_IN_A_BAND = 20, 10  # smaller bands can miss each other by chance
_ADJOINING = 20  # in ordinary steps between the target's values, which vary that much
_TARGET_NEEDED = 0.25  # of what the other parts leave unexplained of a total, the most that may remain
_EQUAL_WEIGHTS = 0.05  # weights that differ by less may be equal but for a small part that the file lacks
_CHANCE = 0.01  # that unrelated columns seem related, over all pairs of them
_CURVED = 1.5  # times as much of the variance, which chance gives a curve as often as a line
_CLASHES = 10  # that chance would give; to find none is then no chance
_ROWS_COMPARED = 2_000  # enough to see a correlation of 0.1
_ROUNDING = 1e-6  # a share of variance that is as good as none


@dataclass(frozen=True)
class Relation:
    columns: tuple[str, ...]
    evidence: str  # such as "linear R² 0.9987"
    is_weighted: bool = False  # unlike a total or a rate, which only adds or only multiplies its columns
    is_a_law: bool = False  # the target follows from the columns, and not they from it


def closeness(frame: pd.DataFrame, target: Floats) -> dict[str, float]:
    """How closely each column alone orders the target, from 0 to 1, on the rows that have it.

    That is the size of Spearman's correlation or, for text, the correlation ratio of the target's ranks.
    """
    scores = rank_scores(target)

    def of(column: pd.Series) -> float:
        values = numbers_of(column)
        filled = np.count_nonzero(~np.isnan(values))
        if filled < FEWEST_ROWS:
            return 0.0
        if is_text(column):
            of_levels = float(np.sqrt(max(0, share_explained(codes_of(column), scores))))
            return max(of_levels, closeness_of_words(column, target)) if is_prose(column) else of_levels
        if filled < len(values):
            return abs(rank_correlation(values, target))
        return abs(float(np.mean(rank_scores(values) * scores)))

    return {name: of(frame[name]) for name in frame.columns}


def closeness_in_words(column: pd.Series, close: float) -> str:
    return f"{'correlation ratio' if is_text(column) else 'rank correlation'} {close:.2f}"


def exact_relations(
    frame: pd.DataFrame, target: Floats, close: dict[str, float], times: pd.Series | None = None
) -> list[Relation]:
    """Sets of columns that each give the target away; no column is in two. `close` is their `closeness`."""
    if times is not None:
        series = [
            name for name in frame.columns if is_text(frame[name]) and _names_series(frame[name], times)
        ]
        frame = frame.drop(columns=series)
    return [
        replace(relation, is_a_law=_is_a_law(relation, frame, target))
        for relation in _relations(frame, target, close)
    ]


def _names_series(column: pd.Series, times: pd.Series) -> bool:
    """Whether it has one row at each time, as a country or shop does. What follows the target would clash."""
    codes, moments = codes_of(column) + 1, codes_of(times) + 1
    at_once, shares = np.bincount(moments), np.bincount(codes) / len(codes)
    by_chance = np.sum(at_once * (at_once - 1) / 2) * np.sum(shares**2)
    return bool(by_chance >= _CLASHES and len(pd.unique(moments * len(shares) + codes)) == len(codes))


def _is_a_law(relation: Relation, frame: pd.DataFrame, target: Floats) -> bool:
    """Such as y = 2a + b, where a and b were set freely."""
    if not are_free(frame, relation.columns):
        return False
    if len(relation.columns) > 1:
        return relation.is_weighted
    filled = frame[relation.columns[0]].notna().to_numpy()
    column, target = frame[relation.columns[0]][filled], target[filled]
    scaled = standardised(target)
    if is_text(column):
        left = scaled - pd.Series(scaled).groupby(codes_of(column)).transform("mean").to_numpy()
    else:
        left = unexplained_by([numbers_of(column)], scaled)
    if not _ROUNDING < left.var() < 1 - STRONG**2:
        return False
    others = frame[filled].drop(columns=column.name)
    return _bears_on(others, left, frame.shape[1]) or (
        is_number(column) and _is_no_copy(column.to_numpy(), target)
    )


def _is_no_copy(values: Floats, target: Floats) -> bool:
    """A copy keeps the target's order but for rounding, or else its scale."""
    spreads = [np.ptp(np.quantile(each / 2, [0.1, 0.9])) for each in (values, target)]
    has_its_scale = min(spreads) > (1 - _EQUAL_WEIGHTS) * max(spreads)
    return abs(rank_correlation(values, target)) < _TRIMMED_R2 and not has_its_scale


def are_free(inputs: pd.DataFrame, names: Sequence[str]) -> bool:
    """Whether each is unrelated to every other input.

    What is worked out from the target bears the traces of all its causes, so these can only be causes.
    """
    inputs = inputs.iloc[sample_of(len(inputs), _ROWS_COMPARED)]
    filled = (inputs[inputs[name].notna()] for name in names)
    return all(
        len(rows) >= FEWEST_ROWS
        and not _bears_on(rows.drop(columns=name), numbers_of(rows[name]), len(names) * inputs.shape[1])
        for name, rows in zip(names, filled, strict=True)
    )


def _bears_on(frame: pd.DataFrame, values: Floats, pairs: int) -> bool:
    """Whether any column does, in a line or a curve, beyond what chance gives in so many `pairs`."""
    scores, by_chance = rank_scores(values), 2 * np.log(pairs / _CHANCE) / len(values)
    return any(
        close**2 > by_chance or share_of_trend(frame[name], scores) > _CURVED * by_chance
        for name, close in closeness(frame, values).items()
    )


def _relations(frame: pd.DataFrame, target: Floats, close: dict[str, float]) -> Iterator[Relation]:
    numbers = {}
    for name in sorted(frame.columns, key=lambda name: -close[name]):
        if close[name] >= _RANK_CORRELATION:
            yield Relation((name,), f"rank correlation {close[name]:.4f}")
        elif close[name] > UNRELATED and _cuts_into_bands(codes_of(frame[name]), target):
            yield Relation((name,), "in part: each of its values marks one band of the target")
        elif frame[name].hasnans and _cuts_into_bands(codes_of(frame[name].isna()), target):
            yield Relation((name,), "in part: it is filled in for one band of the target alone")
        elif is_prose(frame[name]) and spells_out(frame[name], target):
            yield Relation((name,), "in part: its text often holds the row's own target")
        elif not is_text(frame[name]):
            numbers[name] = numbers_of(frame[name])
        elif close[name] > STRONG and (share := share_explained(codes_of(frame[name]), target)) >= _LINEAR_R2:
            yield Relation((name,), f"its levels' means give R² {share:.4f}")
    while relation := sum_or_product(numbers, target):
        yield relation
        numbers = {name: values for name, values in numbers.items() if name not in relation.columns}
    yield from _totals(numbers, target)


def _cuts_into_bands(codes: Ints, target: Floats) -> bool:
    """Whether the levels share the target's range out with no overlap, as `late` does a delay's."""
    if codes.max() >= _MOST_BANDS:
        return False
    bands = pd.Series(target[codes >= 0]).groupby(codes[codes >= 0]).agg(["min", "max", "size"])
    low, high, rows = bands.sort_values(["min", "max"]).to_numpy().T
    if np.count_nonzero((high > low) & (rows >= _FEWEST_IN_A_BAND)) < 2:
        return False
    # A real cause with a large effect leaves room between its levels; a cut leaves none.
    return bool(0 < (low[1:] - high[:-1]).min() <= _ADJOINING * np.median(np.diff(np.unique(target))))


def _totals(numbers: dict[str, Floats], target: Floats) -> Iterator[Relation]:
    """Columns that are the target plus others. A small part missing from the file hides those from a fit."""
    larger = [name for name, values in numbers.items() if np.mean(values < target) <= _TRIMMED_SHARE]
    for name in larger[:_MOST_TOTALS]:
        parts = {other: values for other, values in numbers.items() if other != name}
        names, rows = _complete_block(parts, numbers[name] - target)
        if not names or not numbers[name][rows].var():
            continue
        terms, total = [parts[other][rows] for other in names], numbers[name][rows]
        whole, rest = (
            _unexplained_variance(terms, values) / total.var() for values in (total, total - target[rows])
        )
        if rest < min(_TARGET_NEEDED * whole, 1 - _LINEAR_R2) and whole > _ROUNDING:
            yield Relation((name,), f"a total of the target and other columns, R² {1 - rest:.4f}")


def unexplained_by(terms: list[Floats], values: Floats) -> Floats:
    """The residuals of a least-squares fit, in standard deviations of `values`."""
    return _residuals(standardised(np.array([*terms[:_MOST_TERMS], values]).T))


def _unexplained_variance(terms: list[Floats], values: Floats) -> float:
    return float(unexplained_by(terms, values).var() * values.var())


def sum_or_product(numbers: dict[str, Floats], target: Floats) -> Relation | None:
    """The fewest columns whose weighted sum, or product of powers, is the target. Put likelier ones first."""
    if found := _fit(numbers, target, "linear", _LINEAR_R2):
        return found
    return _fit({name: _log(values) for name, values in numbers.items()}, _log(target), "log-log", _LOG_R2)


def _log(values: Floats) -> Floats:
    return np.log(np.where(values > 0, values, np.nan))


def _fit(numbers: dict[str, Floats], target: Floats, form: str, least_r2: float) -> Relation | None:
    names, rows = _complete_block(numbers, target)
    if not names:
        return None
    table = np.array([*(numbers[name][rows] for name in names), target[rows]]).T
    where = ""
    if not _explains(scaled := standardised(table), least_r2):
        # A few mistyped rows must not hide an identity that holds in all the others.
        table, least_r2 = table[_best_fitting_rows(scaled)], _TRIMMED_R2
        where = f" on {1 - _TRIMMED_SHARE:.0%} of rows"
        if not _explains(scaled := standardised(table), least_r2):
            return None
    kept, slopes, r2 = _needed_terms(scaled, least_r2)
    weights = np.abs(slopes) * np.ptp(scaled[:, kept], axis=0) / np.ptp(table[:, kept] / 2, axis=0)
    is_weighted = bool(weights.min() < (1 - _EQUAL_WEIGHTS) * weights.max())
    return Relation(tuple(names[term] for term in kept), f"{form} R² {r2:.4f}{where}", is_weighted)


def _complete_block(numbers: dict[str, Floats], target: Floats) -> tuple[list[str], Bools]:
    """As many columns as leave enough rows without a gap: filling gaps would blur an identity."""
    rows = ~np.isnan(target)
    enough = max(FEWEST_ROWS, len(target) // 4)
    filled = {name: ~np.isnan(values) for name, values in list(numbers.items())[:_MOST_TERMS]}
    names: list[str] = []
    for name in sorted(filled, key=lambda name: -np.count_nonzero(filled[name])):
        if np.count_nonzero(both := rows & filled[name]) >= max(enough, _ROWS_PER_TERM * (len(names) + 1)):
            names.append(name)
            rows = both
    return names, rows


def _steadied_gram(table: Floats) -> Floats:
    # The trace of ridge lets constant and collinear columns through.
    return np.asarray(table.T @ table / len(table) + 1e-13 * np.eye(table.shape[1]))


def _residuals(table: Floats, fitted: Bools | slice = slice(None)) -> Floats:
    """What the other columns of a standardised table leave unexplained of its last."""
    centred = table - table[fitted].mean(axis=0)
    gram = _steadied_gram(centred[fitted])
    return np.asarray(centred[:, :-1] @ np.linalg.solve(gram[:-1, :-1], gram[:-1, -1]) - centred[:, -1])


def _best_fitting_rows(table: Floats) -> Bools:
    """Least trimmed squares, for as long as each round fits far better than the one before."""
    rows, limit = np.ones(len(table), bool), np.inf
    for _ in range(_TRIMMING_ROUNDS):
        misses = np.abs(_residuals(table, rows))
        before, limit = limit, np.quantile(misses, 1 - _TRIMMED_SHARE)
        rows = misses <= limit
        if limit >= _TRIMMING_GAIN * before:
            break
    return rows


def _explains(table: Floats, least_r2: float) -> bool:
    """Whether R² is that high, and not through a few far values alone."""
    target, residuals = table[:, -1], _residuals(table)
    if not target.any() or np.mean(residuals**2) > 1 - least_r2:
        return False
    low, high = np.quantile(target, [0.01, 0.99])
    central = (target >= low) & (target <= high)
    return bool(residuals[central].var() <= (1 - _CENTRAL_R2) * target[central].var())


def _needed_terms(table: Floats, least_r2: float) -> tuple[list[int], Floats, float]:
    """Drops the least useful column until the fit would suffer. Gives those left, their slopes and R²."""
    gram = _steadied_gram(table)
    kept = list(range(table.shape[1] - 1))
    allowed = None
    while True:
        block = gram[np.ix_(kept, kept)]
        slopes = np.linalg.solve(block, gram[kept, -1])
        unexplained = max(0.0, 1 - float(slopes @ gram[kept, -1]))
        allowed = allowed or min(1 - least_r2, _TERM_NEEDED * unexplained + _ROUNDING)
        losses = slopes**2 / np.abs(np.diag(np.linalg.inv(block)))
        if len(kept) == 1 or unexplained + losses.min() > allowed:
            return kept, np.asarray(slopes, np.float64), 1 - unexplained
        del kept[int(losses.argmin())]
