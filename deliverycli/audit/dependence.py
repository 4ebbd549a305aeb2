"""Checks for rows that depend on each other in a way that the split ignores."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.audit.check import Evidence, NothingToJudge, Problem
from deliverycli.profiling.names import names_a_clock, names_a_trait, names_a_unit, names_an_entity
from deliverycli.profiling.probes import Probe
from deliverycli.profiling.relations import least_squares_residuals
from deliverycli.profiling.statistics import (
    can_be_a_label,
    codes_of,
    is_date,
    is_number,
    is_time_of_day,
    numbers_of,
    ranks,
    sample_of,
    share_explained,
    standardised,
)

FEWEST_GROUPS = 20  # with fewer values, ordinary features would pass for groups
FEWEST_NAMED_GROUPS = 6
GROUPS_WARNING, GROUPS_ERROR, FEATURE_GROUPS_ERROR = 1.5, 2.0, 3.0
TIME_WARNING, TIME_ERROR = 1.25, 1.5

_FEWEST_ROWS = 100
_MOST_SUSPECTS = 3
_LEAST_CLUSTERING = (0.15, 0.6)  # with many repeats, and with few
_STANDARD_ERRORS = 3
_MOST_TERMS = 100


def hidden_groups(evidence: Evidence) -> Iterator[Problem]:
    evidence.require_learnable(_FEWEST_ROWS)
    protocol = evidence.protocol
    # A declared group is kept apart, unless time decides the split.
    columns = evidence.columns("feature", "ignore", "after") | (
        evidence.columns("group") if protocol.time else {}
    )
    suspects = _clustered(evidence, {name: column for name, column in columns.items() if not is_date(column)})
    ratios = {name: _new_groups_ratio(evidence, name, columns[name]) for name in suspects}
    flattering = [name for name in suspects if ratios[name] > GROUPS_WARNING]
    if not flattering:
        return
    gross = [name for name in flattering if ratios[name] > _error_threshold(evidence, name)]
    # A column that is constant within the real groups flatters too, so only the likeliest is named.
    name = (gross or flattering)[0]
    message = (
        f"Rows that share a value of {name} lie on both sides of the split, and a model recognises them: "
        f"on values it has not seen, its error is {ratios[name]:.1f} times as large."
    )
    if protocol.time:
        remedy = f"To score new values of {name}, split by it (role: group) instead of by {protocol.time}."
        yield Problem("warning", [name], f"{message} The score holds only for those seen before.", remedy)
    else:
        remedy = f"If you will predict for new values of {name}, list it under columns with role: group."
        yield Problem("error" if gross else "warning", [name], message, remedy)


def _error_threshold(evidence: Evidence, name: str) -> float:
    is_ordinary = name in evidence.protocol.features and not names_a_unit(name)
    return FEATURE_GROUPS_ERROR if is_ordinary else GROUPS_ERROR


def _new_groups_ratio(evidence: Evidence, name: str, groups: pd.Series) -> float:
    protocol = evidence.protocol
    # New values of an ordinary feature are always harder; what counts is whether the others betray them.
    inputs = [other for other in protocol.features if other != name or names_an_entity(name)]
    return (
        Probe(evidence.train, protocol.target, inputs, protocol.time).new_groups_ratio(groups)
        if inputs
        else 1
    )


def _clustered(evidence: Evidence, columns: dict[str, pd.Series]) -> list[str]:
    """The few columns within whose values the target is most alike, beyond any smooth trend."""
    rows = sample_of(len(evidence.train))
    sampled = {name: column.iloc[rows] for name, column in columns.items()}
    groupings = {}
    # Of columns that group the rows alike, such as a subject's number and height, one stands for all.
    for name in sorted(sampled, key=lambda name: _likeness_to_a_group(evidence, name, sampled[name])):
        codes = codes_of(sampled[name])
        fewest = FEWEST_NAMED_GROUPS if names_a_unit(name) else FEWEST_GROUPS
        if codes.max() + 1 >= fewest and _repeats(codes) >= FEWEST_GROUPS:
            groupings[codes.tobytes()] = name, codes
    if not groupings:
        return []
    target = ranks(evidence.sampled_target)
    residuals = _unexplained(evidence.sample[evidence.protocol.features], target)
    clustering = {}
    for name, codes in groupings.values():
        least = np.clip(_STANDARD_ERRORS * np.sqrt(2 / _repeats(codes)), *_LEAST_CLUSTERING)
        if (share := share_explained(codes, target)) >= least:
            share -= _trend(sampled[name], target)
        if (share := max(share, share_explained(codes, residuals)) + names_a_unit(name)) >= least:
            clustering[name] = share
    return sorted(clustering, key=lambda name: -clustering[name])[:_MOST_SUSPECTS]


def _repeats(codes: Ints) -> int:
    return int(np.count_nonzero(codes >= 0) - codes.max() - 1)


def _likeness_to_a_group(evidence: Evidence, name: str, column: pd.Series) -> tuple[bool, bool, bool]:
    return names_a_unit(name), name not in evidence.protocol.features, can_be_a_label(column)


def _unexplained(features: pd.DataFrame, target: Floats) -> Floats:
    """The target less its straight-line fit on the number features that have no gaps."""
    numbers = [
        column.to_numpy() for _, column in features.items() if is_number(column) and not column.hasnans
    ]
    return least_squares_residuals(standardised(np.array([*numbers[:_MOST_TERMS], target]).T))


def _trend(column: pd.Series, target: Floats) -> float:
    """The share of the target's variance that eighths of a number column explain."""
    if not is_number(column):
        return 0.0
    filled = column.notna().to_numpy()
    eighths = (ranks(column.to_numpy()[filled]) - 1) * 8 // np.count_nonzero(filled)
    return share_explained(eighths.astype(np.int64), target[filled])


def hidden_time_order(evidence: Evidence) -> Iterator[Problem]:
    protocol = evidence.protocol
    if protocol.time:
        raise NothingToJudge(f"the split already follows {protocol.time}")
    evidence.require_learnable(_FEWEST_ROWS)
    columns = evidence.columns("feature", "ignore", "after")
    dates = [name for name, column in columns.items() if dates_the_rows(name, column)]
    # A number may count time, or merely be what the file was sorted by, so it earns only a warning.
    clocks = dates or [
        name
        for name, column in columns.items()
        if evidence.numbers_the_rows(column)
        or (is_number(column) and names_a_clock(name) and column.nunique() > 2)
    ]
    if not clocks:
        raise NothingToJudge("no column is a date, a count of time or a row number")
    probe = Probe(evidence.train, protocol.target, protocol.features)
    ratios = {name: probe.forward_ratio(numbers_of(columns[name])) for name in clocks[:_MOST_SUSPECTS]}
    name = max(ratios, key=ratios.__getitem__)
    if ratios[name] > (TIME_WARNING if dates else TIME_ERROR):
        yield Problem(
            "error" if dates and ratios[name] > TIME_ERROR else "warning",
            [name],
            f"The split ignores the order of {name}, and that flatters: on later rows, a model fitted to "
            f"earlier ones has {ratios[name]:.1f} times the error of one fitted to random rows.",
            f"If you will predict later rows, list {name} under columns with role: time, and set refit: true "
            "under selection.",
        )


def dates_the_rows(name: str, column: pd.Series) -> bool:
    """Whether a column can say when each row arose: a date, but neither a time of day nor a birth date."""
    if not is_date(column) or names_a_trait(name) or column.count() < max(2, len(column) / 2):
        return False
    return bool(column.max() > column.min()) and not is_time_of_day(column)
