"""A measurement as a question and as a limit of the score, with the flags and lines that answer it."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from deliverycli.audit.records import Limit, Question
from deliverycli.expressions.types import ROW_NUMBER
from deliverycli.profiling.probe import Comparison
from deliverycli.profiling.structures import Structure
from deliverycli.protocol.schema import Answers, Pending, Protocol, QuestionKind
from deliverycli.wording import listing, rough

Flags = tuple[str, ...]

_PLAIN_LISTS = {"after": "known", "group": "recur", "place": "recur", "time": "not_time"}
_OBJECTIVES = (
    ("totals", "mean", "mean"),
    ("a typical row", "median", "median"),
    ("a level that most stay under", "{quantile: 0.9}", "0.9"),
)


def flags(kind: QuestionKind, columns: Sequence[str], written: str = "") -> tuple[Flags, Flags]:
    """The careful and the plain answer. `written` is the column or formula of a group or a time."""

    def each(flag: str) -> Flags:
        return tuple(word for name in columns for word in (flag, name))

    if kind == "after":
        return each("--after"), each("--feature")
    if kind == "objective":
        return ("--objective", "mean"), ("--objective", "median")
    if kind == "time":
        return ("--time", written), ("--time", "none")
    return ("--place", ",".join(columns)) if kind == "place" else ("--group", written), each("--feature")


def flags_for(protocol: Protocol, pending: Pending) -> tuple[Flags, Flags]:
    """Those for a question that a draft lists, whose careful answer stands among its columns."""
    careful = protocol.with_role("time" if pending.kind == "time" else "group")
    kept = {*pending.columns, protocol.target}
    reading = (name for name in careful if kept.intersection([*protocol.ancestry([name]), ROW_NUMBER]))
    written = next((protocol.columns[name].formula or name for name in reading), "")
    return flags(pending.kind, pending.columns, written)


def both_answers(
    kind: QuestionKind, columns: Sequence[str], careful: Flags, plain: Flags, is_drafted: bool = False
) -> str:
    """A line for each answer, with what to write in the protocol and the flag that writes it."""
    if kind == "objective":
        return "\n".join(
            f"For {use}: add the line objective: {line}; or run init again, adding --objective {flag}"
            for use, line, flag in _OBJECTIVES
        )
    names, role = listing(columns), {"place": "group"}.get(kind, kind)
    entry = f"{_PLAIN_LISTS[kind]}: {json.dumps(list(columns), ensure_ascii=False)}"
    listed = f"answers: {{{entry}}}"
    if is_drafted:
        be_careful = "delete its entry under answers.open"
        be_plain = (
            f"remove role: {role} (with its column, if that is a formula) and add {entry} under answers"
        )
    elif kind == "after" or (careful[1] == columns[0] != ROW_NUMBER):
        be_careful, be_plain = f"give {names} role: {role}", f"add {listed}"
    else:
        formula = json.dumps(careful[-1], ensure_ascii=False)
        be_careful, be_plain = f"add the column {kind}: {{role: {role}, formula: {formula}}}", f"add {listed}"
    yes, no = ("If not known", "If known") if kind == "after" else ("Yes", "No")
    lines = ((yes, be_careful, careful), (no, be_plain, plain))
    return "\n".join(
        f"{word}: {edit}; or run init again, adding {shlex.join(flag)}" for word, edit, flag in lines
    )


MATTERS = 1.25  # a ratio of errors; a smaller one changes few decisions


@dataclass(frozen=True)
class Doubt:
    question: Question | None  # None once it is answered, or if the answer hardly matters
    limit: Limit | None  # None if the other use is not clearly harder
    checks: tuple[str, ...] = ()  # it is reported under the first, and a reason for any of them accepts it


def limit_of(kind: QuestionKind, columns: tuple[str, ...], measured: Comparison) -> Limit | None:
    limit = Limit(kind=kind, columns=columns, tested=measured.tested, other=measured.other)
    return limit if measured.is_clear else None


def question_about(
    protocol: Protocol, kind: QuestionKind, about: Structure, text: str, is_open: bool
) -> Question | None:
    """The question, unless the protocol gives the plain answer about all of its columns."""
    answers = protocol.answers or Answers()
    if set(about.columns) <= set({"after": answers.known, "time": answers.not_time}.get(kind, answers.recur)):
        return None
    careful, plain = flags(kind, about.columns, about.written)
    return Question(kind=kind, columns=about.columns, open=is_open, text=text, careful=careful, plain=plain)


def amount(protocol: Protocol, error: float) -> str:
    """An error in the target's unit, to two digits."""
    return rough(error, protocol.columns[protocol.target].unit, digits=2)
