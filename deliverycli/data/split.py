"""Cutting rows into splits, by hash or by time.

The rows are put in order, by their units' hashes or the latest first, and cut into the reserve, the test, the
validation rows and the training rows. So no cut moves when only the sizes after it change.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from deliverycli.arrays import Ints
from deliverycli.data.columns import local_time
from deliverycli.data.hashing import hash_rows
from deliverycli.data.records import SplitName
from deliverycli.data.rows import ordered_by
from deliverycli.data.source import SourceRows
from deliverycli.data.times import Times, in_last
from deliverycli.data.units import caseless, named_keys
from deliverycli.errors import DataError
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files, Sizes
from deliverycli.wording import count, listing

CutName = SplitName | Literal["reserve"]
Cuts = dict[CutName, Ints]  # the positions of each one's rows

_ORDER: tuple[CutName, ...] = ("reserve", "test", "validation", "train")
_DEFAULTS: dict[CutName, float] = {"train": 0.6, "validation": 0.2, "test": 0.2}
_ROUNDING = 1e-9
_FEW_ROWS = 200  # in a larger file, counts that add up to 100 at most would leave most rows unused
_RESIZE = "Ask for fewer, or give fractions such as {train: 0.6, validation: 0.2, test: 0.2}."


def cut_part(protocol: Protocol, files: Files, part: SourceRows, splits: list[CutName]) -> Cuts:
    """The positions of each split's rows, and of the reserve's if it is named."""
    kept, file = part.kept, part.typed.source.name
    if len(splits) == 1:
        return {splits[0]: kept}
    if "train" in splits:
        _refuse_percentages(files.sizes, len(kept))
    else:  # a ready-made test, which only gives up its reserve
        files = files.model_copy(update={"sizes": Sizes()})
    if protocol.time:
        return _cut_by_time(files, part, protocol.time, splits)
    rank = hash_rows([(f"seed {files.seed}", part.keys[kept])], len(kept))
    order = ordered_by(rank, part.content[kept])
    what = "groups" if protocol.with_role("group") else "distinct rows"
    slices = _cut(rank[order], _wanted_rows(files, splits, len(kept), file), what, file)
    return {name: kept[order[span]] for name, span in slices.items()}


def with_new_groups(protocol: Protocol, files: Files, part: SourceRows, cuts: Cuts) -> Cuts:
    """The cuts without the rows that would put a value of any group column in two splits.

    A value with rows in several splits goes to one of them, drawn by its hash in proportion to their sizes.
    """
    sizes = np.array([len(positions) for positions in cuts.values()])
    for name in protocol.with_role("group"):
        keys, is_named = named_keys([caseless(part.typed.values[name])])
        distinct, groups = np.unique(keys, return_inverse=True)
        has_rows = np.array(
            [np.bincount(groups[rows], minlength=len(distinct)) > 0 for rows in cuts.values()]
        )
        bounds = np.cumsum(has_rows * sizes[:, None], axis=0)
        draws = hash_rows([(f"new {files.seed}", distinct)], len(distinct)) / 2.0**64
        home = np.sum(bounds <= draws * bounds[-1], axis=0)[groups]
        cuts = {
            split: rows[(home[rows] == place) | ~is_named[rows]]
            for place, (split, rows) in enumerate(cuts.items())
        }
    if empty := [split for split, rows in cuts.items() if not len(rows)]:
        raise DataError(
            f"{part.typed.source.name} has too few groups to leave new ones for {listing(empty)}.",
            "Bring more groups, or remove data.new_groups.",
        )
    return cuts


def _like_percentages(sizes: Sizes, rows: int) -> dict[str, int]:
    """The sizes, if each is a count and all could be percentages."""
    counts = {name: int(size) for name, size in sizes if size}
    return counts if rows > _FEW_ROWS and all(counts.values()) and sum(counts.values()) <= 100 else {}


def _refuse_percentages(sizes: Sizes, rows: int) -> None:
    """Refuses counts of rows that add up to 100."""
    counts = _like_percentages(sizes, rows)
    if len(counts) < 2 or sum(counts.values()) < 100:
        return
    shares = {name: size / 100 for name, size in counts.items()}
    if "train" in shares and len(shares) < len(_DEFAULTS):
        del shares["train"]  # so that the split without a size gets a part of those rows
    fractions = ", ".join(f"{name}: {share:g}" for name, share in shares.items())
    raise DataError(
        f"data.sizes adds up to 100 as percentages do, but a whole number counts rows, of {rows:,} here.",
        f"Write fractions, as in sizes: {{{fractions}}}; splits without a size share the rest. "
        "If you do mean rows, let them add up to another number.",
    )


def size_notices(sizes: Sizes, rows: int) -> Iterator[str]:
    """Yields a notice if a count of rows may have been meant as a percentage."""
    for name, size in list(_like_percentages(sizes, rows).items())[-1:]:
        if 1 < size < 100:
            yield f"data.sizes counts rows. For {size}% of them, write {name}: {size / 100:g}."


def _cut_by_time(files: Files, part: SourceRows, time: str, splits: list[CutName]) -> Cuts:
    """The positions of each split's rows, oldest first, with the latest rows as the test."""
    kept, file = part.kept, part.typed.source.name
    times = part.typed.values[time]
    sortable = times.view(np.int64) if times.dtype.kind == "M" else times
    latest_first = kept[ordered_by(sortable[kept], part.content[kept])][::-1]

    def cut(rows: Ints, wanted: dict[CutName, float]) -> Cuts:
        slices = _cut(sortable[rows], wanted, f"distinct values of {time}", file)
        return {name: rows[span][::-1] for name, span in slices.items()}

    cuts: Cuts = {}
    if later := _declared_test_rows(files, times[kept], time, part.typed.columns[time].timezone, file):
        wanted: dict[CutName, float] = {"reserve": files.reserve * len(kept)} if files.reserve else {}
        if (reserved := sum(wanted.values())) >= later:
            raise DataError(
                f"data.reserve takes the latest {count(round(reserved), 'row')} of {file}, and only "
                f"{later:,} lie from test_from on, which leaves none for the test.",
                "Choose an earlier test_from, or a smaller reserve.",
            )
        cuts, latest_first = (
            cut(latest_first[:later], wanted | {"test": later - reserved}),
            latest_first[later:],
        )
    rest = [name for name in splits if name not in cuts]
    return cuts | cut(latest_first, _wanted_rows(files, rest, len(latest_first), file))


def _declared_test_rows(files: Files, times: Times, time: str, timezone: str | None, file: str) -> int:
    """How many of the latest rows `test_from` or `test_last` makes the test; 0 without either."""
    if files.test_last:
        if (is_test := in_last(times, files.test_last)).all():
            raise DataError(
                f"every row of {file} lies in its last {files.test_last}, which leaves none to learn from.",
                "Choose a shorter test_last, or bring earlier rows.",
            )
        return int(np.count_nonzero(is_test))
    if files.test_from is None:
        return 0
    start = local_time(files.test_from, timezone, "test_from")
    later = int(np.count_nonzero(times >= _like_times(start, times, time)))
    if later in (0, len(times)):
        raise DataError(
            f"no row of {file} has a {time} {'before' if later else 'from'} {files.test_from}.",
            "Choose a test_from within the file's times.",
        )
    return later


def _like_times(start: datetime | float, times: Times, time: str) -> np.datetime64 | float:
    """`test_from` in the type of the times. Refuses a date for numbers, or a number for dates."""
    if isinstance(start, datetime) != (times.dtype.kind == "M"):
        given, held = ("date", "numbers") if isinstance(start, datetime) else ("number", "dates")
        raise DataError(
            f"test_from is a {given}, and {time} holds {held}.",
            f"Write it as {time} is written, a date as 2024-03-31; or declare the type of {time}.",
        )
    return np.datetime64(start, "us") if isinstance(start, datetime) else start


def _wanted_rows(files: Files, splits: list[CutName], rows: int, file: str) -> dict[CutName, float]:
    """The size of each of the splits that are to be cut from `rows` rows."""
    given = {name: size for name in _DEFAULTS if (size := getattr(files.sizes, name))}
    # The share of a split that comes from elsewhere goes to the others.
    elsewhere = sum(size for name, size in given.items() if name not in splits and size < 1)
    shares = {name: size / (1 - elsewhere) for name, size in given.items() if name in splits and size < 1}
    unsized = [name for name in splits if name not in given and name != "reserve"]
    if files.reserve and "reserve" in splits:
        # Fractions that leave no room for the reserve are taken as shares of the other rows.
        has_room = sum(shares.values()) + files.reserve < (1 - _ROUNDING if unsized else 1 + _ROUNDING)
        shares = {name: share if has_room else share * (1 - files.reserve) for name, share in shares.items()}
        shares["reserve"] = files.reserve
    wanted = {name: size for name, size in given.items() if name in splits}
    wanted |= {name: share * rows for name, share in shares.items()}
    rest = rows - sum(wanted.values())
    if rest < -_ROUNDING * rows:
        raise DataError(
            f"data.sizes asks for {count(round(rows - rest), 'row')}, and {file} has {rows:,} to split.",
            _RESIZE,
        )
    if unsized and rest < _ROUNDING * rows:
        raise DataError(f"data.sizes leaves no rows of {file} for {listing(unsized)}.", _RESIZE)
    wanted |= {name: rest * _DEFAULTS[name] / sum(_DEFAULTS[other] for other in unsized) for name in unsized}
    if empty := [name for name in splits if wanted[name] < 1 - _ROUNDING]:
        raise DataError(
            f"{file} has too few rows to split: {rows:,}, which leaves none for {listing(empty)}.",
            "Bring more rows, or change data.sizes.",
        )
    return wanted


def _cut(values: NDArray[Any], wanted: dict[CutName, float], what: str, file: str) -> dict[CutName, slice]:
    """Consecutive slices of ordered values, of about the wanted sizes, that keep equal values together."""
    bounds = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]]))
    names = [name for name in _ORDER if name in wanted]
    if (found := len(bounds) - 1 if len(values) else 0) < len(names):
        raise DataError(
            f"{file} has too few {what} to split: {found}, for {listing(reversed(names))} rows.",
            "Bring more rows, or check the columns that have the roles group, id and time.",
        )
    slices, previous, goal = {}, 0, 0.0
    for position, name in enumerate(names):
        goal += wanted[name]
        above = min(int(np.searchsorted(bounds, goal)), found)
        nearest = above - int(goal - bounds[above - 1] < bounds[above] - goal)
        end = min(max(nearest, previous + 1), found - (len(names) - position - 1))
        slices[name], previous = slice(bounds[previous], bounds[end]), end
    return slices
