"""A protocol in the making, with the reason for each choice."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from deliverycli.audit.records import Question
from deliverycli.protocol.columns import Role, is_a_measure
from deliverycli.protocol.load import protocol_from
from deliverycli.protocol.schema import Answers, Protocol


@dataclass
class Line:
    """Settings that are written on one line, and its comment."""

    settings: dict[str, Any] = field(default_factory=dict)
    reason: str = ""
    question: str = ""
    seen: str = ""  # the training rows' values, in a few words
    meanwhile: dict[str, Any] = field(default_factory=dict)  # never written: lets `init` read on past a doubt

    @property
    def role(self) -> Role:
        role: Role = self.settings.get("role", "feature")
        return role

    def propose(self, reason: str, question: str = "", **settings: Any) -> None:
        self.settings |= settings
        self.reason = "; ".join(filter(None, [self.reason, reason]))
        self.ask(question)

    def ask(self, question: str) -> None:
        if question not in self.question:
            self.question = f"{self.question} {question}".lstrip()


@dataclass
class Draft:
    name: str
    target: str
    columns: dict[str, Line]
    data: dict[str, Line]  # each line holds the one key that names it
    candidates: list[Line] = field(default_factory=list)
    selection: list[Line] = field(default_factory=list)
    test: Line = field(default_factory=Line)
    objective: Line | None = None
    end: str | None = None  # the column at which the target ends, if that is a duration
    flags: list[tuple[str, str]] = field(default_factory=list)  # the answers that it was drafted with
    answers: Answers = field(default_factory=Answers)
    questions: list[Question] = field(default_factory=list)  # that nothing has answered

    def with_role(self, *roles: Role) -> list[str]:
        return [name for name, line in self.columns.items() if line.role in roles]

    @property
    def time(self) -> str | None:
        return next(iter(self.with_role("time")), None)

    @property
    def amounts(self) -> list[str]:
        """The columns with a unit of measure, which are neither ids nor times."""
        return [name for name, line in self.columns.items() if is_a_measure(line.settings.get("unit"))]

    def features_in(self, frame: pd.DataFrame) -> list[str]:
        return [name for name in self.with_role("feature") if name in frame]

    def derive(self, name: str, formula: str, reason: str, **settings: Any) -> str:
        """Adds a column, under a name that no other has."""
        while name.casefold() in {taken.casefold() for taken in self.columns}:
            name += "_"
        self.columns[name] = Line({**settings, "formula": formula}, reason)
        return name

    def trial(self) -> Protocol:
        """Enough of a protocol to split the rows by, and to ask about them."""
        return protocol_from(
            {
                "version": 1,
                "name": self.name,
                "columns": {name: line.settings | line.meanwhile for name, line in self.columns.items()},
                "data": {key: line.settings[key] for key, line in self.data.items()},
                "answers": self.answers.model_dump(),
                "candidates": [{"model": "median"}],
            }
        )
