"""Checks for rows that depend on each other in a way that the split ignores: groups and time."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.audit.evidence import Evidence, Findings, NothingToJudge, finding
from deliverycli.profiling.names import names_a_clock, names_a_unit, names_an_entity
from deliverycli.profiling.probes import (
    FEWEST_GROUPS,
    FEWEST_NAMED_GROUPS,
    GROUPS_FLATTER,
    TIME_FLATTERS,
    Probe,
    dates_the_rows,
)
from deliverycli.profiling.relations import unexplained_by
from deliverycli.profiling.statistics import (
    can_be_a_label,
    codes_of,
    is_date,
    is_number,
    numbers_of,
    rank_scores,
    sample_of,
    share_explained,
)

# The ratios that stop a study. A feature gets more room, since its values may well all come again.
_GROUPS_ERROR, _FEATURE_GROUPS_ERROR, _TIME_ERROR = 2.0, 3.0, 1.5
_MOST_PROBED = 3  # columns for each check, since each costs several forests
_LEAST_SHARE = (0.15, 0.6)  # of variance: less flatters little; more is worth a probe however few the repeats
_STANDARD_ERRORS = 3  # a chance of about one in a thousand
_BANDS = 8  # enough to follow a curve, and too few to follow groups


def hidden_groups(evidence: Evidence) -> Findings:
    evidence.require_learnable()
    protocol = evidence.protocol
    # A declared group is kept apart, unless time decides the split.
    columns = evidence.columns("feature", "ignore", "after")
    if protocol.time:
        columns |= evidence.columns("group")
    suspects = _suspects(evidence, {name: column for name, column in columns.items() if not is_date(column)})
    ratios = {name: _new_groups_ratio(evidence, name, columns[name]) for name in suspects}
    flattering = [name for name in suspects if ratios[name] > GROUPS_FLATTER]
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
        yield finding("warning", [name], f"{message} The score holds only for those seen before.", remedy)
    else:
        remedy = f"If you will predict for new values of {name}, list it under columns with role: group."
        yield finding("error" if gross else "warning", [name], message, remedy)


def _error_threshold(evidence: Evidence, name: str) -> float:
    is_ordinary = name in evidence.protocol.features and not names_a_unit(name)
    return _FEATURE_GROUPS_ERROR if is_ordinary else _GROUPS_ERROR


def _new_groups_ratio(evidence: Evidence, name: str, groups: pd.Series) -> float:
    protocol = evidence.protocol
    # New values of an ordinary feature are always harder; what counts is whether the others betray them.
    inputs = [other for other in protocol.features if other != name or names_an_entity(name)]
    if not inputs:
        return 1.0
    return Probe(evidence.train, protocol.target, inputs, protocol.time).new_groups_ratio(groups)


def _suspects(evidence: Evidence, columns: dict[str, pd.Series]) -> list[str]:
    """The columns to probe: those named like an id, then those within whose values the target is alike."""
    rows = sample_of(len(evidence.train))
    sampled = {name: column.iloc[rows] for name, column in columns.items()}
    groupings = _groupings(sampled, evidence.protocol.features)
    if not groupings:
        return []
    target = rank_scores(evidence.sampled_target)
    features = (evidence.sample[name] for name in evidence.protocol.features)
    numbers = [column.to_numpy() for column in features if is_number(column) and not column.hasnans]
    residuals = unexplained_by(numbers, target)
    shares = {}
    for name, codes in groupings.items():
        least = np.clip(_STANDARD_ERRORS * np.sqrt(2 / _repeats(codes)), *_LEAST_SHARE)
        if (own := share_explained(codes, target)) >= least:
            own -= _trend(sampled[name], target)
        # Strong features can drown the groups' levels, and the groups' own traits can explain them away.
        share = max(own, share_explained(codes, residuals))
        if share >= least or names_a_unit(name):
            shares[name] = share
    return sorted(shares, key=lambda name: (not names_a_unit(name), -shares[name]))[:_MOST_PROBED]


def _groupings(columns: dict[str, pd.Series], features: list[str]) -> dict[str, Ints]:
    """The codes of each column that has enough values, and enough repeats, to be a group."""

    def likeness_to_a_group(name: str) -> tuple[bool, bool, bool]:
        return names_a_unit(name), name not in features, can_be_a_label(columns[name])

    groupings = {}
    # Of columns that group the rows alike, such as a subject's number and height, one stands for all.
    for name in sorted(columns, key=likeness_to_a_group):
        codes = codes_of(columns[name])
        fewest = FEWEST_NAMED_GROUPS if names_a_unit(name) else FEWEST_GROUPS
        if codes.max() + 1 >= fewest and _repeats(codes) >= FEWEST_GROUPS:
            groupings[codes.tobytes()] = name, codes
    return dict(groupings.values())


def _repeats(codes: Ints) -> int:
    return int(np.count_nonzero(codes >= 0) - codes.max() - 1)


def _trend(column: pd.Series, target: Floats) -> float:
    """The share of the target's variance that a few bands of a number explain."""
    if not is_number(column):
        return 0.0
    return share_explained(codes_of((column.rank() - 1) * _BANDS // column.count()), target)


def hidden_time_order(evidence: Evidence) -> Findings:
    protocol = evidence.protocol
    if protocol.time:
        raise NothingToJudge(f"the split already follows {protocol.time}")
    evidence.require_learnable()
    columns = evidence.columns("feature", "ignore", "after")
    dates = [name for name, column in columns.items() if dates_the_rows(name, column)]
    # A number may count time, or merely be what the file was sorted by, so it earns only a warning.
    clocks = dates or [
        name
        for name, column in columns.items()
        if evidence.is_row_number(column)
        or (is_number(column) and names_a_clock(name) and column.nunique() > 2)
    ]
    if not clocks:
        raise NothingToJudge("no column is a date, a count of time or a row number")
    probe = Probe(evidence.train, protocol.target, protocol.features)
    ratios = {name: probe.forward_ratio(numbers_of(columns[name])) for name in clocks[:_MOST_PROBED]}
    name = max(ratios, key=ratios.__getitem__)
    if ratios[name] > (TIME_FLATTERS if dates else _TIME_ERROR):
        yield finding(
            "error" if dates and ratios[name] > _TIME_ERROR else "warning",
            [name],
            f"The split ignores the order of {name}, and that flatters: on later rows, a model fitted to "
            f"earlier ones has {ratios[name]:.1f} times the error of one fitted to random rows.",
            f"If you will predict later rows, list {name} under columns with role: time, and set refit: true "
            "under selection.",
        )
