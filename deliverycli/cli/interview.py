"""Puts `init`'s questions at a terminal."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

from deliverycli.audit.records import Question
from deliverycli.cli.layout import paragraph, styled
from deliverycli.cli.terminal import Terminal
from deliverycli.wording import did_you_mean

if TYPE_CHECKING:
    from deliverycli.drafting.answers import Given


def can_ask(terminal: Terminal) -> bool:
    """Whether a person is there."""
    is_a_terminal = sys.stdin is not None and sys.stdin.isatty() and terminal.stdout.isatty()
    return is_a_terminal and not terminal.as_json


@dataclass
class Interview:
    terminal: Terminal
    has_ended: bool = False

    def ask(self, question: Question, given: "Given") -> "Given":
        """The answers with this one added. An empty line passes a question over, and the input's end all."""
        if self.has_ended:
            return given
        self.terminal.show("", styled(question.text, "bold"))
        if question.kind == "after" and question.columns[1:]:
            numbered = "   ".join(f"{place} {name}" for place, name in enumerate(question.columns, 1))
            self.terminal.show(paragraph(numbered))
        while typed := self._line(question):
            try:
                return _answered(question, typed, given)
            except ValueError as error:
                self.terminal.notice(f"{error.args[0]}. {error.args[1]}")
        return given

    def _line(self, question: Question) -> str:
        choices = {
            "after": "numbers or names, all, or none" if question.columns[1:] else "y or n",
            "horizon": f"a span such as {question.plain[1]}, or none if you will know no earlier value",
            "objective": "median, mean or a quantile",
        }.get(question.kind, "y or n")
        self.terminal.stdout.write(f"  [{choices}; Enter if unsure] ")
        self.terminal.stdout.flush()
        line = sys.stdin.readline()
        self.has_ended = not line
        return line.strip()


def _answered(question: Question, typed: str, given: "Given") -> "Given":
    """Raises `ValueError(problem, remedy)`."""
    from deliverycli.drafting.flags import checked_setting

    if question.kind in ("horizon", "objective"):
        flag = question.plain[0]
        return given.with_flags([flag, checked_setting(flag, typed)])
    is_a_list = question.kind == "after" and len(question.columns) > 1
    if typed.lower() in (("all",) if is_a_list else ("y", "yes")):
        return given.with_flags(question.careful)
    if typed.lower() in ("n", "no", "none"):
        return given.with_plain(question, question.columns)
    if not is_a_list:
        raise ValueError(f"{typed!r} is no answer", "Type y or n.")
    spellings = {name.casefold(): name for name in question.columns}
    spellings |= {str(place): name for place, name in enumerate(question.columns, 1)}
    words = [word.strip() for word in typed.casefold().split(",")]
    words = [each for word in words for each in ([word] if word in spellings else word.split())]
    if unknown := next((word for word in words if word not in spellings), None):
        remedy = did_you_mean(unknown, question.columns) or "Type numbers from the list, as in 1 3."
        raise ValueError(f"{unknown!r} is not in the list", remedy)
    late = [spellings[word] for word in words]
    return given.with_more("after", late).with_plain(question, (n for n in question.columns if n not in late))
