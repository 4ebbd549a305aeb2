"""Checks for rows that depend on each other in a way that the split ignores: groups and time."""

import json

import pandas as pd

from deliverycli.audit.evidence import Evidence, Findings, NothingToJudge, finding
from deliverycli.expressions.syntax import names_in
from deliverycli.profiling.clocks import Clock
from deliverycli.profiling.dependence import STOPS, stops
from deliverycli.profiling.neighbours import recalled_neighbours
from deliverycli.profiling.probes import FLATTERS
from deliverycli.profiling.statistics import is_text
from deliverycli.wording import listing

_RESPELLED = 0.1  # of the validation rows; fewer hardly move the score


def hidden_groups(evidence: Evidence) -> Findings:
    evidence.require_learnable()
    protocol = evidence.protocol
    if not (ratios := evidence.dependence.groups()):
        return
    # A column that is constant within the real groups flatters too, so only the likeliest is named.
    named = next(iter(ratios))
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
        is_gross = any(stops(*each) for each in ratios.items())
        yield finding("error" if is_gross else "warning", columns, message, remedy)


def close_neighbours(evidence: Evidence) -> Findings:
    protocol = evidence.protocol
    if protocol.time or evidence.summary.method == "simulation":
        raise NothingToJudge("later rows, or rows drawn afresh, have the neighbours that new rows will have")
    evidence.require_learnable()
    if found := recalled_neighbours(evidence.train, protocol.target, protocol.features):
        yield finding(
            "error" if found.is_gross else "warning",
            found.columns,
            f"Rows lie in clumps or along a path in {listing(found.columns, most=4)}, as repeated "
            "measurements, overlapping windows and oversampled rows do, and a model recalls a row's "
            f"neighbours: without them, its error is {found.ratio:.1f} times as large.",
            "Add a column that tells where or when each row arose, with role: group or role: time. "
            "If rows were made up from others, use the file as it was before.",
        )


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
    if not (ratios := evidence.dependence.orders()):
        raise NothingToJudge("no column is a time, and the rows have no order")
    gross, slight = ([clock for clock in ratios if ratios[clock] > least] for least in (STOPS, FLATTERS))
    for clock in (gross or slight)[:1]:
        order = listing(clock.columns) if clock.columns else "the rows in the file"
        yield finding(
            "error" if gross else "warning",
            clock.columns,
            f"The split ignores the order of {order}, "
            f"and that flatters: on later rows, a model fitted to earlier ones has {ratios[clock]:.1f} times "
            "the error that a random split shows.",
            f"If you will predict later rows, {_declaration(clock)}.",
        )


def _declaration(clock: Clock) -> str:
    if clock.formula:
        return f"add the column when: {{role: time, formula: {json.dumps(clock.formula)}}}"
    return f"list {clock.columns[0]} under columns with role: time"
