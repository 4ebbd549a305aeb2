"""Proposes how values are read: their types, missing codes and categories."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa

from deliverycli.arrays import Floats
from deliverycli.data.rows import Rows
from deliverycli.data.survey import Surveyed
from deliverycli.drafting.draft import Draft, Line
from deliverycli.files.numbers import units_of
from deliverycli.profiling.names import names_a_code
from deliverycli.profiling.statistics import (
    is_number,
    is_text,
    is_whole,
    present,
    rank_scores,
    share_explained,
)
from deliverycli.profiling.values import odd_extremes, spelled
from deliverycli.wording import count, listing

_MISSING_WORD = re.compile(
    r"\W+|\W*(unknown|unk|missing|none|nil|n\.?[ad]|not \w+|no data|tb[cd])\W*", re.IGNORECASE
)
_IF_MISREAD: dict[str | None, str] = {
    "versions": "Are these dates, and no versions? Then use type: datetime and give their format.",
    "amounts": "Are these amounts? Then write them as plain numbers in one unit, and run init again.",
}
_FEWEST_CODED = 5  # a word that recurs so often is a convention, and no one row's value
_FEWEST_CODES = 8  # trees part fewer values as easily in any order
_ROWS_PER_CODE = 20  # enough for each value's mean
_LEAST_EFFECT = 0.1  # of the target's variance; with less, the type hardly matters
_JAGGED = 0.5  # halfway from a smooth curve, 0, to levels in random order, 1


def first_line(surveyed: Surveyed, column: pd.Series, is_target: bool) -> Line:
    """A column's type, unit and missing codes, as the whole file shows them."""
    line = Line()
    if surveyed.digits == "codes":
        line.propose("digits that a number would not keep, such as leading zeros", type="category")
    elif surveyed.type != "number":
        line.settings["type"] = surveyed.type
    elif _is_zero_or_one(column):
        line.settings["type"] = "boolean"
    line.settings |= surveyed.settings
    line.ask(_IF_MISREAD.get(surveyed.digits, ""))
    _ask_about_dates(line, surveyed)
    _answer_stray_words(line, surveyed, is_target)
    return line


def _is_zero_or_one(column: pd.Series) -> bool:
    return is_number(column) and column.min() == 0 and bool(np.isin(present(column.to_numpy()), (0, 1)).all())


def _ask_about_dates(line: Line, surveyed: Surveyed) -> None:
    if formats := surveyed.doubtful_formats:
        choices = listing((f'format: "{spelling}"' for spelling in formats), "or")
        year = ", or the year" if any(spelling.startswith("%y") for spelling in formats) else ""
        line.ask(f"Day or month first{year}? The study stops until you add {choices}.")
        line.meanwhile["format"] = formats[0]
    if surveyed.settings.get("timezone") == "UTC":
        line.ask("Hours and days are counted in UTC. For local ones, name the zone, as in Europe/Paris.")
    if zones := surveyed.settings.get("zone_names"):
        line.settings["zone_names"] = list(zones)
        line.ask("Times are read as their clocks show them. If those are of several zones, write offsets.")
    if first := surveyed.settings.get("first_year"):
        line.ask(f"Do its two-digit years lie from {first} to {first + 99}? If not, correct first_year.")
    if surveyed.type == "datetime":
        line.meanwhile["timezone"] = "UTC"


def _answer_stray_words(line: Line, surveyed: Surveyed, is_target: bool) -> None:
    """Declares the missing codes and other units among a column's words, and asks about the rest.

    Only words that recur are quoted, without their digits, since another may be a test row's value.
    """
    strays = surveyed.stray_words
    marks = {
        word: word
        for word, rows in strays.items()
        if _MISSING_WORD.fullmatch(word) or (rows >= _FEWEST_CODED and not re.search(r"\d", word))
    }
    if marks:
        question = (
            "" if all(map(_MISSING_WORD.fullmatch, marks)) else "Does each word mean that nothing is known?"
        )
        line.propose(f"not a {surveyed.type}, and reads like a missing code", question, missing=list(marks))
    if (unit := surveyed.settings.get("unit")) and not is_target:
        units = dict(zip(strays, units_of(pa.array(list(strays), pa.string())), strict=True))
        if foreign := {word: other for word, other in units.items() if other and other != unit}:
            names = list(dict.fromkeys(foreign.values()))
            question = (
                f"Numbers in {listing(names)} count as missing for now. Can you convert them to {unit}?"
            )
            line.propose(f"mostly in {unit}", question, missing=[*marks, *names])
            marks |= foreign
    others = {word: rows for word, rows in strays.items() if word not in marks}
    fault = f"It is no {surveyed.type} in {count(sum(others.values()), 'row')}"
    shapes = pd.Series(others, dtype=int).groupby(lambda word: re.sub(r"\d+", "#", word)).sum()
    if len(shapes) and shapes.max() >= _FEWEST_CODED and re.search(r"[^\W\d]", shape := str(shapes.idxmax())):
        fault += f", such as {shape[:60]!r}"
    # A number or date that is spelled another way says that the column may be misread. A word does not.
    are_words = surveyed.type == "number" and not any(re.fullmatch(r"\W*\d[\d\W]*", word) for word in others)
    if others and are_words and not is_target:
        line.propose(
            "holds words among its numbers",
            f"{fault}, which count as missing for now. Can you mend them?",
            invalid="missing",
        )
    elif others:
        line.ask(
            f"{fault}, and the study stops at the first. "
            "Mend them, list them under missing, or add invalid: missing."
        )
        line.meanwhile["invalid"] = "missing"


def propose_missing_codes(draft: Draft, train: pd.DataFrame) -> bool:
    """Declares the missing codes among the numbers, and returns whether there were any."""
    read = [
        name for name in draft.with_role("target", "feature") if "formula" not in draft.columns[name].settings
    ]
    numbers = {name: train[name].to_numpy() for name in read if is_number(train[name])}
    marked = defaultdict(list)
    for name, values in numbers.items():
        for mark in _missing_codes(draft.columns[name], values):
            marked[mark].append(name)
    for mark, names in marked.items():
        reason = f"{spelled(mark)} recurs far from the other values"
        lines = [draft.columns[name] for name in names]
        # It is declared for the whole file only if it cannot be an ordinary value of another column.
        others = (values for name, values in numbers.items() if name not in names)
        if len(names) > 1 and not any((values < mark).any() and (values > mark).any() for values in others):
            lines = [draft.data.setdefault("missing", Line())]
            reason += f" in {count(len(names), 'column')}"
        for line in lines:
            written = int(mark) if spelled(mark).lstrip("-").isdigit() else mark
            marks = [*line.settings.get("missing", ()), written]
            line.propose(reason, missing=marks)
    return bool(marked)


def _missing_codes(line: Line, values: Floats) -> list[float]:
    """The customary missing codes among the values; it asks about the others."""
    sentinels = [extreme for extreme in odd_extremes(values) if extreme.is_sentinel]
    for mark in (spelled(extreme.value) for extreme in sentinels if not extreme.is_customary):
        line.ask(f"Does {mark}, far from the rest, mean that a value is missing? Then add missing: [{mark}].")
    marks = [extreme.value for extreme in sentinels if extreme.is_customary]
    # One code can hide another, as -999 hides -99.
    return [*marks, *_missing_codes(line, values[~np.isin(values, marks)])] if marks else []


def propose_categories(draft: Draft, train: Rows) -> None:
    """Makes categories of whole numbers that are named as codes, or behave as codes do."""
    # The rows of one group would make any of its traits look like a code.
    frame = train.frame[~pd.Index(train.units).duplicated()]
    target = rank_scores(frame[draft.target].to_numpy())
    for name in draft.with_role("feature"):
        line, values = draft.columns[name], train.frame[name].to_numpy()
        if {"type", "formula"} & set(line.settings) or not is_whole(values):
            continue
        if names_a_code(name) and 2 < len(np.unique(present(values))) <= len(values) / 2:
            line.propose("named like a code, so its order means nothing", type="category")
        elif _is_jagged(frame[name].to_numpy(), target):
            line.propose("neighbouring values differ as much as distant ones, as codes do", type="category")


def _is_jagged(values: Floats, target: Floats) -> bool:
    """Whether each value has its own level of the target, which its neighbours' levels hardly foretell."""
    filled = ~np.isnan(values)
    _, codes, sizes = np.unique(values[filled], return_inverse=True, return_counts=True)
    if not 0 < _ROWS_PER_CODE * len(sizes) <= len(codes) or sizes.max() > len(codes) / _FEWEST_CODES:
        return False
    target = target[filled]
    if (own := share_explained(codes, target)) < _LEAST_EFFECT:
        return False
    means, weights = np.bincount(codes, target) / sizes, np.minimum(sizes[1:], sizes[:-1])
    return bool(np.average(np.diff(means) ** 2, weights=weights) / 2 > _JAGGED * own * target.var())


def describe_values(draft: Draft, train: pd.DataFrame) -> None:
    """Notes each column's training range for its comment. A declared range would bind every row."""
    for name in train.columns.intersection(draft.with_role("target", "feature")):
        column, line = train[name], draft.columns[name]
        if column.count() and is_text(column):
            line.seen = count(column.nunique(), "level")
        elif column.count() and is_number(column) and line.settings.get("type") != "boolean":
            line.seen = f"{column.min():.7g} to {column.max():.7g}"
        if gaps := len(column) - column.count():
            line.seen = ", ".join(filter(None, [line.seen, f"{gaps:,} missing"]))
