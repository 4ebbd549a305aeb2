"""A measurement as a question to the analyst, and as a limit of the score."""

from dataclasses import dataclass

from deliverycli.audit.answering import flags
from deliverycli.audit.records import Limit, Question
from deliverycli.profiling.probe import Comparison
from deliverycli.profiling.structures import Structure
from deliverycli.protocol.schema import Answers, Protocol, QuestionKind
from deliverycli.wording import rough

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
