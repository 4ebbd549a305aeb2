"""Which columns may tie rows together, judged by how their values repeat and never by the target."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.expressions.evaluate import evaluate
from deliverycli.profiling.implied import clumps, indicator_sets, pieces
from deliverycli.profiling.names import names_a_code, names_a_lasting_kind, names_a_unit
from deliverycli.profiling.statistics import (
    can_be_a_label,
    codes_of,
    evenness,
    follows,
    is_date,
    is_number,
    is_text,
    is_time_of_day,
    rank_scores,
    share_explained,
)

FEWEST_GROUPS = 20  # with fewer values, ordinary features would pass for groups
_FEWEST_PLAIN = 6  # enough with a name like an id's, or with two other signs
_MOST_IN_ONE = 0.25  # of the rows; a larger group would fill a held-out split alone

FIRST_ROWS = 20_000  # bounds the time; the first rows, since a sample would part groups
_MOST_COMPARED, _PAIRS = 100, 300  # columns and pairs of rows, so that the time is linear in the columns
_TRAIT = 0.7  # of the agreement beyond chance; rounded heights are shared by a few people
_SMALL = 20  # rows for each value, below which a code is likelier a person's than a place's or a kind's
_KIND_ROWS = 5  # for each value; with fewer, a town may stand for one person
_LIKE_DRAWS = 1 / 3  # less even sizes are those of common and rare kinds, and held-out rows bring new ones
_EVEN = 0.7  # most amounts heap up in their middle, and are less even
_HEAP_SHARE, _HEAP_TIMES = 0.05, 20  # of the rows, and of the middle group's size
_TOGETHER = 2  # runs of rows for each value, since a rounded trait is shared by a few groups
_TOLD_APART = 0.25  # of the values, by their traits; a few sorted categories tell no rows apart
_TELLING = 0.2  # of the variance; with less, new values would raise the error by about a tenth at most
# No one names kinds of thing by e-mail addresses or random keys, and seldom by long numbers.
_ADDRESS, _SERIAL, _MOST = r"(?i)\w@\w|^[0-9a-f]{8}[-0-9a-f]{4,}$", r"^\S*\d{4}$", 0.9
_LONGEST_CYCLE = 31  # hours and days come equally often too


class Grouping(NamedTuple):
    name: str
    is_label: bool  # else a measurement that stands for the group, such as a subject's height
    is_entity: bool  # its values look like someone or something measured again, and not like kinds
    rows_each: float
    formula: str | None = None  # where no single column holds the group; `name` then only describes it

    def labels(self, frame: pd.DataFrame) -> pd.Series:
        return evaluate(self.formula, frame) if self.formula else frame[self.name]


def possible_groups(
    frame: pd.DataFrame, idle: pd.DataFrame, amounts: Collection[str], share: float = 1.0
) -> list[Grouping]:
    """The one that a person would name comes first. `amounts` have a unit of measure, so they are no ids.

    The frame has its rows in the file's order, and lacks the target. It holds that `share` of the rows.
    The `idle` columns of the same rows, such as an id, are no groups, though a piece of one may be.
    """
    frame, idle = frame.iloc[:FIRST_ROWS], idle.iloc[:FIRST_ROWS]
    whole = pd.concat([frame, idle], axis=1)
    sites = dict(clumps(frame, FEWEST_GROUPS))
    implied = dict(indicator_sets(frame, FEWEST_GROUPS)) | sites
    cut = dict(_telling_pieces(whole, frame))
    implied |= {formula: formula for formula in cut.values()}
    frame = frame.assign(**{name: evaluate(formula, whole) for name, formula in implied.items()})
    coded = {str(name): codes_of(column) for name, column in frame.items()}
    # A time of day goes with its own hour, and is no trait.
    compared = [name for name in list(coded)[:_MOST_COMPARED] if not is_time_of_day(frame[name])]
    others = np.array([coded[name] for name in compared], np.int64).reshape(-1, len(frame))
    values = np.array([codes.max() + 1 for codes in others], np.int64)
    by_chance = _by_chance(others)
    kinds = [codes for name, codes in coded.items() if _is_a_lasting_kind(name, frame[name], codes, share)]
    ranked = {}
    for name in coded:
        codes = _without_heaps(coded[name])
        if is_date(frame[name]) or not _repeats_enough(codes):
            continue
        # A town's size and position come again with the town.
        if any(follows(coded[name], kind) for kind in kinds):
            continue
        is_trait = (_traits(codes, others, by_chance) > 0) & (np.array(compared) != name)
        is_label = can_be_a_label(frame[name]) and name not in amounts
        if found := _judged(name, frame[name], codes, is_label, values[is_trait], share):
            found = found._replace(is_entity=found.is_entity or name in sites, formula=implied.get(name))
            is_named = is_label and names_a_unit(name)
            ranked[found] = (
                is_named,
                found.is_entity,
                name not in cut,
                is_label,
                is_trait.sum(),
                -found.rows_each,
            )
    best_first = sorted(ranked, key=ranked.__getitem__, reverse=True)
    # Of columns that group the rows alike, such as a subject's number and height, one stands for all.
    alike: dict[bytes, Grouping] = {}
    for grouping in best_first:
        alike.setdefault(coded[grouping.name].tobytes(), grouping)
    return list(alike.values())


def _is_a_lasting_kind(name: str, column: pd.Series, codes: Ints, share: float) -> bool:
    """A file that goes through its towns one by one has chosen some, and new rows may be of others."""
    has_many_rows = len(codes) / share >= _KIND_ROWS * (codes.max() + 1)
    return (
        names_a_lasting_kind(name) and can_be_a_label(column) and has_many_rows and not lies_together(codes)
    )


def with_noisy_traits(grouping: Grouping, frame: pd.DataFrame) -> Grouping:
    """An entity after all, if some measurement hardly varies within its values, as a voice's pitch does.

    This reads values, so the frame must hold no row that may be held out.
    """
    if grouping.is_entity:
        return grouping
    codes = codes_of(grouping.labels(frame))
    if codes.max() < 0 or evenness(codes) < _EVEN:
        return grouping
    others = (frame[name] for name in frame.columns[:_MOST_COMPARED] if name != grouping.name)
    numbers = (column.to_numpy() for column in others if is_number(column) and not column.hasnans)
    return grouping._replace(is_entity=any(share_explained(codes, values) > _TRAIT for values in numbers))


def might_be_a_group(name: str, column: pd.Series, target: Floats) -> bool:
    """Whether a category has many levels, tells much of the target, and is not named as a lasting kind.

    No figure tells 60 raters from 60 kinds of product, so only the user can say.
    """
    codes = codes_of(column)
    if codes.max() + 1 < FEWEST_GROUPS or names_a_lasting_kind(name):
        return False
    return evenness(codes) >= _LIKE_DRAWS and share_explained(codes, rank_scores(target)) >= _TELLING


def can_group(column: pd.Series) -> bool:
    """Whether a split can keep the rows of each value together."""
    sizes = column.value_counts()
    return len(sizes) >= _FEWEST_PLAIN and bool(sizes.iloc[0] <= _MOST_IN_ONE * len(column))


def group_codes(column: pd.Series) -> Ints:
    """As `codes_of`, but a value far commoner than the rest, such as 0 or "guest", is no group."""
    return _without_heaps(codes_of(column))


def _without_heaps(codes: Ints) -> Ints:
    sizes = np.bincount(codes + 1)
    is_group = sizes <= max(_HEAP_SHARE * len(codes), _HEAP_TIMES * np.median(sizes))
    is_group[0] = False
    return np.where(is_group, np.cumsum(is_group) - 1, -1)[codes + 1]


def lies_together(codes: Ints) -> bool:
    """Whether the rows of each value mostly follow one another."""
    values = codes.max() + 1
    return bool(np.count_nonzero(np.diff(codes)) < min(_TOGETHER * values, (len(codes) + values) / 2))


def _repeats_enough(codes: Ints) -> bool:
    sizes = np.bincount(codes[codes >= 0])
    if len(sizes) < _FEWEST_PLAIN or sizes.sum() - len(sizes) < max(FEWEST_GROUPS, len(codes) / 10):
        return False
    return bool(sizes.max() <= _MOST_IN_ONE * len(codes))


def _telling_pieces(whole: pd.DataFrame, frame: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Each code, and the coarsest piece that the frame's columns best betray, unless one already names it."""
    names = list(frame.columns[:_MOST_COMPARED])
    for name in whole.columns[:_MOST_COMPARED] if names else ():
        coded = {formula: codes for formula, codes in pieces(whole[name]).items() if _repeats_enough(codes)}
        if not coded:
            continue
        others = np.array([codes_of(frame[other]) for other in names])
        chance = _by_chance(others)
        traits = {formula: _traits(codes, others, chance) for formula, codes in coded.items()}
        best = min(coded, key=lambda formula: (-traits[formula].sum().round(1), coded[formula].max()))
        codes, found = coded[best], np.flatnonzero(traits[best])
        told_apart = np.unique(others[found], axis=1).shape[1] if len(found) else 0
        is_named = any(can_be_a_label(frame[names[one]]) and follows(codes, others[one]) for one in found)
        if min(told_apart, codes.max()) >= max(FEWEST_GROUPS, _TOLD_APART * codes.max()) and not is_named:
            yield name, best


def _by_chance(others: Ints) -> Floats:
    """How often two rows agree in each column."""
    return np.array([np.sum((np.bincount(codes + 1) / len(codes)) ** 2) for codes in others])


def _traits(codes: Ints, others: Ints, by_chance: Floats) -> Floats:
    """For each of the `others`, how far it stays the same within the codes, up to 1; 0 if it is no trait."""
    beyond_chance = (_agreement(codes, others) - by_chance) / np.maximum(1 - by_chance, 1 - _TRAIT)
    return np.where((beyond_chance > _TRAIT) & (by_chance < _TRAIT), beyond_chance, 0)


def _agreement(codes: Ints, others: Ints) -> Floats:
    """For each of the `others`, how often two rows with the same code agree in it. Copies do not count."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(codes >= 0))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    pairs = np.flatnonzero(np.diff(codes[rows]) == 0)
    pairs = pairs[:: -(-len(pairs) // _PAIRS)]
    agree = others[:, rows[pairs]] == others[:, rows[pairs + 1]]
    agree = agree[:, ~agree.all(axis=0)]
    return np.asarray(agree.sum(axis=1) / max(agree.shape[1], 1))


def _is_spelled(column: pd.Series, pattern: str) -> bool:
    """Whether nearly all of a text's first values hold the pattern."""
    return is_text(column) and column.iloc[:_PAIRS].dropna().astype(str).str.contains(pattern).mean() > _MOST


def _judged(
    name: str, column: pd.Series, codes: Ints, is_label: bool, traits: Ints, share: float
) -> Grouping | None:
    """`traits` has the number of values of each column that stays the same within this one's values."""
    codes = codes[codes >= 0]
    values, even = int(codes.max()) + 1, evenness(codes)
    rows_each, twins = len(codes) / values / share, np.count_nonzero(traits >= values / 2)
    is_together = lies_together(codes)
    if not is_label:
        is_sorted = column.dropna().is_monotonic_increasing or column.dropna().is_monotonic_decreasing
        is_a_trait = (is_together and not is_sorted) or (twins and even >= _LIKE_DRAWS)
        return Grouping(name, False, True, rows_each) if is_a_trait and values >= FEWEST_GROUPS else None
    is_named = names_a_unit(name) or _is_spelled(column, _ADDRESS)
    if is_named or (is_together and len(traits)) or (twins > 1 and even >= _LIKE_DRAWS):
        return Grouping(name, True, True, rows_each)
    if values < FEWEST_GROUPS:
        return None
    has_equal_sizes = np.ptp(np.bincount(codes)) <= 1
    is_small = rows_each < _SMALL
    is_numbered = (is_small and (is_number(column) or _is_spelled(column, _SERIAL))) or (
        has_equal_sizes and (is_small or values > _LONGEST_CYCLE)
    )
    # Common and rare kinds often lie within a coarser one, as districts do in a few towns.
    has_a_trait = np.any(traits >= (0 if is_small or even >= _EVEN else FEWEST_GROUPS))
    is_entity = is_together or (even >= _LIKE_DRAWS and (has_a_trait or is_numbered))
    is_an_amount = is_number(column) and not is_together and not len(traits) and even < _EVEN
    # Many rows of each, no trait of their own and a name such as zip code: new rows will bring the same ones.
    is_a_kind = not is_small and names_a_code(name)
    return (
        None
        if (is_an_amount or is_a_kind) and not is_entity
        else Grouping(name, True, bool(is_entity), rows_each)
    )
