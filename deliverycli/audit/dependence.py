"""Checks for rows that depend on each other in a way that the split ignores: groups and time."""

import json
from itertools import islice

import numpy as np
import pandas as pd

from deliverycli.audit.evidence import Evidence, Findings, NothingToJudge, finding
from deliverycli.expressions.syntax import names_in
from deliverycli.profiling.clocks import FILE_ORDER, possible_clocks
from deliverycli.profiling.groups import Grouping, possible_groups
from deliverycli.profiling.names import names_a_unit
from deliverycli.profiling.probes import FLATTERS, KINDS_FLATTER, Probe
from deliverycli.profiling.relations import unexplained_by
from deliverycli.profiling.statistics import (
    codes_of,
    is_number,
    is_text,
    rank_scores,
    sample_of,
    share_explained,
    share_of_trend,
)
from deliverycli.protocol.columns import Role
from deliverycli.wording import listing

# The ratios that stop a study lie above those at which `init` acts, which sees fewer rows.
_STOPS, _KINDS_STOP = 1.3, 2.0
_RESPELLED = 0.1  # of the validation rows; fewer hardly move the score
_MOST_PROBED = 3  # columns for each check, since each costs several forests
_LEAST_SHARE = (0.05, 0.6)  # of variance: less flatters little; more is worth a probe however few the repeats
_STANDARD_ERRORS = 3  # a chance of about one in a thousand


def hidden_groups(evidence: Evidence) -> Findings:
    evidence.require_learnable()
    protocol = evidence.protocol
    # A declared group is kept apart, unless time decides the split.
    roles: list[Role] = ["feature", "ignore", "after"]
    frame = evidence.columns(*roles, "group") if protocol.time else evidence.columns(*roles)
    probe = Probe(evidence.train, protocol.target, protocol.features, protocol.time)
    ratios = {
        found: probe.new_groups_ratio(found, found.labels(frame)) for found in _suspects(evidence, frame)
    }
    flattering = [
        found for found in ratios if ratios[found] > (FLATTERS if found.is_entity else KINDS_FLATTER)
    ]
    if not flattering:
        return
    gross = [found for found in flattering if ratios[found] > (_STOPS if found.is_entity else _KINDS_STOP)]
    # A column that is constant within the real groups flatters too, so only the likeliest is named.
    named = flattering[0]
    name, columns = named.name, names_in(named.formula) if named.formula else [named.name]
    message = (
        f"Rows that share a value of {name} lie on both sides of the split, and a model recognises them: "
        f"on values it has not seen, its error is {ratios[named]:.1f} times as large."
    )
    if protocol.time:
        remedy = f"To score new values of {name}, split by it (role: group) instead of by {protocol.time}."
        yield finding("warning", columns, f"{message} The score holds only for those seen before.", remedy)
    else:
        declaration = "list it under columns with role: group"
        if named.formula:
            declaration = f"add the column group: {{role: group, formula: {json.dumps(named.formula)}}}"
        remedy = f"If you will predict for new values of {name}, {declaration}."
        yield finding("error" if gross else "warning", columns, message, remedy)


def _suspects(evidence: Evidence, frame: pd.DataFrame) -> list[Grouping]:
    """The likeliest groups among those that are named like an id, or within which the target is alike."""
    share = len(frame) / sum(evidence.summary.rows.values())
    groupings = possible_groups(evidence.in_file_order(frame), evidence.amounts, share)
    if not groupings:
        return []
    target = rank_scores(evidence.sampled_target)
    features = (evidence.sample[name] for name in evidence.protocol.features)
    numbers = [column.to_numpy() for column in features if is_number(column) and not column.hasnans]
    residuals = unexplained_by(numbers, target)

    def bears_on_the_target(grouping: Grouping) -> bool:
        column = grouping.labels(frame).iloc[sample_of(len(frame))]
        codes = codes_of(column)
        repeats = max(np.count_nonzero(codes >= 0) - codes.max() - 1, 1)
        least = np.clip(
            _STANDARD_ERRORS * np.sqrt(2 * (codes.max() + 1) / repeats / len(codes)), *_LEAST_SHARE
        )
        # Strong features can drown the groups' levels, and the groups' own traits can explain them away.
        own = share_explained(codes, target) - share_of_trend(column, target)
        return bool(max(own, share_explained(codes, residuals)) >= least)

    suspects = (found for found in groupings if names_a_unit(found.name) or bears_on_the_target(found))
    return list(islice(suspects, _MOST_PROBED))


def group_spellings(evidence: Evidence) -> Findings:
    protocol = evidence.protocol
    names = [name for name in protocol.with_role("group") if is_text(evidence.train.frame[name])]
    if protocol.time or not names:
        raise NothingToJudge("no group of text decides the split")
    for name in names:
        train, validation = (
            pd.Series(rows.frame[name].dropna().unique(), dtype=str) for rows in evidence.development
        )
        known = dict(zip(_bare(train), train, strict=True))
        twins = _bare(validation).map(known).dropna()
        twins = twins[twins != validation[twins.index]]
        if len(twins):
            share = evidence.validation.frame[name].isin(validation[twins.index]).mean()
            yield finding(
                "error" if share >= _RESPELLED else "warning",
                [name],
                f"In {share:.0%} of validation rows, {name} differs from a group in training only by spaces "
                f"or punctuation, as {validation[twins.index[0]]!r} does from {twins.iloc[0]!r}.",
                "If they are the same, give each group one spelling in the file.",
            )


def _bare(labels: pd.Series) -> pd.Series:
    """Marks before a digit stay, since 1-12 is not 11-2."""
    return labels.str.lower().str.replace(r"[\s.,'_-]+([^\s\d.,'_-]|$)", r"\1", regex=True)


def hidden_time_order(evidence: Evidence) -> Findings:
    protocol = evidence.protocol
    if protocol.time:
        raise NothingToJudge(f"the split already follows {protocol.time}")
    evidence.require_learnable()
    frame = evidence.columns("feature", "ignore", "after", "id")
    if protocol.id:
        frame[protocol.id] = pd.to_numeric(frame[protocol.id], errors="coerce").astype(np.float64)
    clocks = possible_clocks(evidence.in_file_order(frame.drop(columns=evidence.amounts, errors="ignore")))
    orders = {clock: clock.moments(frame) for clock in clocks[:_MOST_PROBED]}
    if evidence.positions is not None:
        orders[FILE_ORDER] = evidence.positions.astype(np.float64)
    if not orders:
        raise NothingToJudge("no column is a time, and the rows have no order")
    probe = Probe(evidence.train, protocol.target, protocol.features)
    ratios = {clock: probe.order_ratio(clock, moments) for clock, moments in orders.items()}
    # The file's order comes last, so that a column which tells the same is named.
    gross, slight = ([clock for clock in ratios if ratios[clock] > least] for least in (_STOPS, FLATTERS))
    for clock in (gross or slight)[:1]:
        order = listing(clock.columns) if clock.columns else "the rows in the file"
        declaration = f"list {listing(clock.columns)} under columns with role: time"
        if len(clock.columns) != 1:
            declaration = f"add the column when: {{role: time, formula: {json.dumps(clock.formula)}}}"
        yield finding(
            "error" if gross else "warning",
            clock.columns,
            f"The split ignores the order of {order}, "
            f"and that flatters: on later rows, a model fitted to earlier ones has {ratios[clock]:.1f} times "
            "the error that a random split shows.",
            f"If you will predict later rows, {declaration}.",
        )
