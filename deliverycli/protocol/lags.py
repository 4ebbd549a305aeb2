"""Tying the columns that look back to the study's time, and the mistakes that they can make."""

from deliverycli.expressions.spans import WINDOWS, Span, look_backs_in, span_of
from deliverycli.expressions.syntax import in_formula, names_in
from deliverycli.protocol.candidates import Candidate, Formula
from deliverycli.protocol.columns import Column, Timeline
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files
from deliverycli.protocol.yaml import Key, Mistake, Mistakes

DECLARE_HORIZON = "Say how far ahead predictions are made, under data, as in horizon: 1d."


def with_timelines(protocol: Protocol) -> Protocol:
    """The protocol with a `Timeline` on each column that looks back.

    A candidate's formula that looks back becomes a column, since only the data step has the history.
    """
    columns, candidates = dict(protocol.columns), list(protocol.candidates)
    for position, candidate in enumerate(candidates):
        if isinstance(candidate, Formula) and look_backs_in(text := candidate.formula):
            columns[text] = Column(role="ignore", formula=text)
            candidates[position] = candidate.model_copy(update={"formula": in_formula(text)})
    time = protocol.time
    timeline = Timeline(time=time, series=protocol.series, horizon=protocol.horizon) if time else None
    # A column that places rows cannot look back, which `lag_mistakes` says better than a circle would.
    placing = protocol.ancestry(timeline.columns) if timeline else []
    for name, column in columns.items():
        own = timeline if look_backs_in(column.formula) and name not in placing else None
        if column.timeline != own:
            columns[name] = column.model_copy(update={"timeline": own})
    return protocol.model_copy(update={"columns": columns, "candidates": tuple(candidates)})


def as_written(protocol: Protocol, candidate: Candidate) -> Candidate:
    """The candidate with the formula that `with_timelines` moved into a column put back."""
    text = _moved_formula(protocol, candidate)
    return candidate.model_copy(update={"formula": text}) if text else candidate


def at_its_source(protocol: Protocol, mistake: Mistake) -> Mistake:
    """The mistake, moved to the candidate if it lies in a column that was made from its formula."""
    for position, candidate in enumerate(protocol.candidates):
        if (text := _moved_formula(protocol, candidate)) and mistake.key == ("columns", text, "formula"):
            return mistake._replace(key=("candidates", position, "formula"))
    return mistake


def _moved_formula(protocol: Protocol, candidate: Candidate) -> str | None:
    """The candidate's own formula if it was moved into a column, which is named by its text; else None."""
    names = names_in(candidate.formula) if isinstance(candidate, Formula) else []
    return next((n for n in names if n in protocol.columns and protocol.columns[n].formula == n), None)


def lag_mistakes(protocol: Protocol) -> Mistakes:
    """Yields the mistakes in lags, windows and spans of time."""
    spans: list[tuple[Key, Span]] = [
        (("data", key), span_of(written))
        for key in ("horizon", "test_last")
        if (written := getattr(protocol.data, key, None))
    ]
    placing = protocol.ancestry([*protocol.with_role("target", "time", "id", "group"), *protocol.series])
    for name, column in protocol.columns.items():
        if not (calls := look_backs_in(column.formula)):
            continue
        key: Key = ("columns", name, "formula")
        spans += [(key, span) for _, span in calls]
        if not isinstance(protocol.data, Files):
            yield Mistake(key, "simulated rows have no history to look back on", "Use rows from a file.")
        elif not protocol.time:
            yield Mistake(key, "this looks back, and no column is the time", "Give the date role: time.")
        elif name in placing:
            problem = "the target, time, series, id and groups must come from a row's own values"
            yield Mistake(key, problem, "Look back only in a feature, or in a column that a baseline reads.")
        elif not protocol.horizon and any(function in WINDOWS for function, _ in calls):
            yield Mistake(key, "a window ends one horizon back, and none is declared", DECLARE_HORIZON)
    declared = protocol.declared_types[protocol.time] if protocol.time else None
    for key, span in spans:
        if span.is_for_dates != (declared == "datetime" if declared else spans[0][1].is_for_dates):
            problem = f"this span {'has a' if span.is_for_dates else 'has no'} unit, unlike the study's time"
            yield Mistake(key, problem, 'For dates write spans such as "7d"; for numbers, plain numbers.')
