"""Tying the columns that look back to the study's time, and the mistakes that they can make."""

from deliverycli.expressions.spans import FROM_ORIGIN, WINDOWS, LookBack, Span, look_backs_in, span_of
from deliverycli.expressions.syntax import in_formula, names_in
from deliverycli.protocol.candidates import Candidate, Formula
from deliverycli.protocol.columns import (
    AHEAD,
    IMPLIED,
    LATE_ROLES,
    ORIGIN,
    SCALE,
    Column,
    Timeline,
    ancestry_in,
)
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files
from deliverycli.protocol.yaml import Key, Mistake, Mistakes
from deliverycli.wording import listing

DECLARE_HORIZON = "Say how far ahead predictions are made, under data, as in horizon: 1d."

_ALL_DATES, _ALL_NUMBERS = "11000mo", "999999999999"  # spans that take in a whole history


def with_timelines(protocol: Protocol) -> Protocol:
    """The protocol with a `Timeline` on each column that looks back.

    A candidate's formula that looks back becomes a column, since only the data step has the history.
    """
    columns, candidates = dict(protocol.columns), list(protocol.candidates)
    for position, candidate in enumerate(candidates):
        if isinstance(candidate, Formula) and look_backs_in(text := candidate.formula):
            columns[text] = Column(role="ignore", formula=text)
            candidates[position] = candidate.model_copy(update={"formula": in_formula(text)})
    timeline = None
    if time := protocol.time:
        timeline = Timeline(time=time, series=protocol.series, horizon=protocol.horizon)
        if protocol.with_role("target") and _counts_from_origins(protocol, columns):
            timeline = _with_origins(protocol, timeline, columns)
            columns |= _implied_columns(protocol)
    # A column that places rows cannot look back, which `lag_mistakes` says better than a circle would.
    placing = protocol.ancestry(timeline.uses) if timeline else []
    for name, column in columns.items():
        own = timeline if look_backs_in(column.formula) and name not in placing else None
        if own and name == AHEAD:
            own = own.model_copy(update={"target": protocol.target})
        if column.timeline != own:
            columns[name] = column.model_copy(update={"timeline": own})
    return protocol.model_copy(update={"columns": columns, "candidates": tuple(candidates)})


def _counts_from_origins(protocol: Protocol, columns: dict[str, Column]) -> bool:
    """Whether the study has more than lags and windows at one horizon, whose stored form must not change."""
    functions = {call.function for column in columns.values() for call in look_backs_in(column.formula)}
    is_scaled = "mase" in protocol.named_metrics
    return bool(protocol.horizons[1:] or protocol.known_at or is_scaled or functions - {"lag", *WINDOWS})


def _with_origins(protocol: Protocol, timeline: Timeline, columns: dict[str, Column]) -> Timeline:
    added: dict[str, object] = {"farthest": next(iter(protocol.horizons[1:]), None), "from_origins": True}
    if protocol.known_at:
        placing = protocol.ancestry(timeline.columns)
        late = {*protocol.outcome_columns, *protocol.with_role(*LATE_ROLES)}.difference(placing)
        waiting = (name for name in columns if not late.isdisjoint(ancestry_in(columns, [name])))
        added |= {"known_at": protocol.known_at, "outcomes": tuple(n for n in waiting if n not in IMPLIED)}
    return timeline.model_copy(update=added)


def _implied_columns(protocol: Protocol) -> dict[str, Column]:
    if not protocol.horizon:
        return {}
    target, has_dates = in_formula(protocol.target), span_of(protocol.horizon).is_for_dates
    scale = f'rolling_mean(abs({target} - last({target})), "{_ALL_DATES if has_dates else _ALL_NUMBERS}")'
    ranged = {
        AHEAD: Column(role="ignore", formula="ahead()"),
        ORIGIN: Column(role="ignore", formula="origin()", type="datetime" if has_dates else "number"),
    }
    return (ranged if protocol.horizons[1:] else {}) | {SCALE: Column(role="ignore", formula=scale)}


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
    spans: list[tuple[Key, Span]] = [(("data", "horizon"), span_of(written)) for written in protocol.horizons]
    if written := getattr(protocol.data, "test_last", None):
        spans.append((("data", "test_last"), span_of(written)))
    roles = protocol.with_role("target", "time", "known_at", "id", "group")
    placing = protocol.ancestry([*roles, *protocol.series])
    for name, column in protocol.columns.items():
        if name in IMPLIED or not (calls := look_backs_in(column.formula)):
            continue
        key: Key = ("columns", name, "formula")
        spans += [(key, span_of(call.span)) for call in calls if call.span]
        if not isinstance(protocol.data, Files):
            yield Mistake(key, "simulated rows have no history to look back on", "Use rows from a file.")
        elif not protocol.time:
            yield Mistake(key, "this looks back, and no column is the time", "Give the date role: time.")
        elif name in placing:
            problem = "the target, time, series, id and groups must come from a row's own values"
            yield Mistake(key, problem, "Look back only in a feature, or in a column that a baseline reads.")
        else:
            for call in calls:
                yield from _call_mistakes(protocol, key, call)
    if protocol.known_at and not protocol.time:
        problem = "outcomes are known by a time, and no column is the time"
        yield Mistake(("columns", protocol.known_at, "role"), problem, "Give the date role: time.")
    if protocol.ahead:
        yield from _range_mistakes(protocol)
    declared = protocol.declared_types[protocol.time] if protocol.time else None
    for key, span in spans:
        if span.is_for_dates != (declared == "datetime" if declared else spans[0][1].is_for_dates):
            problem = f"this span {'has a' if span.is_for_dates else 'has no'} unit, unlike the study's time"
            yield Mistake(key, problem, 'For dates write spans such as "7d"; for numbers, plain numbers.')


def _call_mistakes(protocol: Protocol, key: Key, call: LookBack) -> Mistakes:
    if call.function in FROM_ORIGIN and not (protocol.horizon or (protocol.known_at and call.operand)):
        what = "a window ends" if call.function in WINDOWS else f"{call.function} counts from"
        yield Mistake(key, f"{what} one horizon back, and none is declared", DECLARE_HORIZON)
    if not call.operand:
        return
    read = [name for part in (call.operand, *call.by) for name in names_in(part)]
    if call.function == "lead" and (late := _late_behind(protocol, read)):
        problem = f"lead reads later rows, whose {listing(late)} cannot be known in advance"
        yield Mistake(key, problem, "Use lead only on what is planned, such as a closure or a price.")
    if not protocol.ahead:
        return
    # Another row's origin may be later than this one's.
    inner = [one.function for part in (call.operand, *call.by) for one in look_backs_in(part)]
    barred = ("ahead", "origin") if call.function in FROM_ORIGIN else FROM_ORIGIN
    if moving := [
        *(function for function in inner if function in barred),
        *moving_with_origin(protocol, read),
    ]:
        problem = f"{call.function} reads {moving[0]} in other rows, and each has an origin of its own"
        yield Mistake(key, problem, 'Write one formula with last or a window outermost: last(lag(y, "7d")).')


def _late_behind(protocol: Protocol, names: list[str]) -> list[str]:
    """The outcomes that the columns' formulas draw on, at any age."""
    found = [name for name in names if name in protocol.columns]
    for name in found:
        used = names_in(protocol.columns[name].formula or "0")
        found += [one for one in used if one in protocol.columns and one not in found]
    return [name for name in protocol.with_role(*LATE_ROLES) if name in found]


def moving_with_origin(protocol: Protocol, names: list[str]) -> list[str]:
    """The columns behind these whose value depends on a row's origin."""
    return [
        name
        for name in protocol.ancestry(names)
        if any(call.function in FROM_ORIGIN for call in look_backs_in(protocol.columns[name].formula))
    ]


def _range_mistakes(protocol: Protocol) -> Mistakes:
    nearest, farthest = map(span_of, protocol.horizons)
    if nearest.is_for_dates == farthest.is_for_dates and not farthest.covers(nearest):
        yield Mistake(("data", "horizon"), "the range runs backwards", "Put the shorter span first.")
    # The split decides the origins, so they cannot decide which rows there are to split.
    where = getattr(protocol.data, "where", None)
    filters: dict[Key, list[str]] = {("data", "where"): names_in(where) if where else []}
    for name, column in protocol.columns.items():
        if column.invalid == "drop" or column.role in ("weight", "exposure"):
            filters["columns", name] = [name]
    for key, names in filters.items():
        if moving := moving_with_origin(protocol, names):
            problem = f"this may leave rows out by {moving[0]}, which changes with a row's origin"
            yield Mistake(key, problem, f"Use a lag of {protocol.horizons[1]} or more, or a plain column.")
