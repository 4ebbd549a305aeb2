"""The answers that `init` has been given, by flags or at the terminal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from deliverycli.audit.records import Question

NONE = "none"

# What each flag that may repeat says of its column.
_LISTS = {
    "--after": ("after",),
    "--feature": ("known", "recur"),
    "--group": ("groups",),
    "--place": ("places",),
    "--series": ("series",),
}
_PLAIN_LISTS = {"after": "known", "group": "recur", "place": "recur"}


@dataclass(frozen=True)
class Given:
    after: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    recur: tuple[str, ...] = ()
    not_time: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # columns or formulas
    places: tuple[str, ...] = ()  # each is two columns with a comma between them
    series: tuple[str, ...] = ()
    time: str | None = None
    horizon: str | None = None
    objective: str | None = None
    assume: str | None = None

    def with_flags(self, flags: Sequence[str]) -> "Given":
        """With the answers of these arguments, each a flag followed by its value."""
        given = self
        for flag, value in zip(flags[::2], flags[1::2], strict=True):
            for field in _LISTS.get(flag, ()):
                given = given.with_more(field, [value])
            if flag not in _LISTS:
                changes: dict[str, Any] = {flag.removeprefix("--"): value}
                given = replace(given, **changes)
        return given

    def with_plain(self, question: Question, columns: Iterable[str]) -> "Given":
        """With the plain answer about some of its columns. Unlike `--feature`, it says no more."""
        if question.kind in _PLAIN_LISTS:
            return self.with_more(_PLAIN_LISTS[question.kind], columns)
        return self.with_flags(question.plain)

    def with_more(self, field: str, names: Iterable[str]) -> "Given":
        changes: dict[str, Any] = {field: tuple(dict.fromkeys([*getattr(self, field), *names]))}
        return replace(self, **changes)
