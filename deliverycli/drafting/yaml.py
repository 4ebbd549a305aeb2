"""A draft as commented YAML."""

import hashlib
import math
import shlex
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import yaml

from deliverycli.drafting.draft import Draft, Line
from deliverycli.drafting.records import Drafted, Proposal
from deliverycli.protocol.columns import Column
from deliverycli.wording import listing

_WIDTH = 110
_ORDER = ("target", "id", "group", "time", "exposure", "known_at", "after", "ignore", "feature")
_ABOUT_ENTRIES = {
    "open": "the audit stops at each; delete it to keep the careful role, or change that role",
    "assumed": "these were given their careful role unasked, and the verdict says so",
}

_ANSWERED = "# Its answers: "
_HEAD = """\
# Answer each ASK, correct what is wrong, then use: deliverycli run
# Whatever is said here of values or of the target comes from the training rows alone.
version: 1
name: {name}

task:  # ASK: fill in and uncomment these; the report quotes them
  # unit: what one row is
  # predicted_at: the moment at which you will predict
  # population: whom or what the rows stand for
  # provenance: where the rows came from
  # missingness: how values go missing

# A column without a role is a feature, and must be known at the moment of prediction.
# Give the others role: after. Add what you know, as in {{unit: km, range: [0, 50]}}."""


def as_yaml(draft: Draft) -> str:
    flags = _harmless(shlex.join(word for pair in draft.flags for word in pair))
    lines = [*([_ANSWERED + flags] if flags else []), _HEAD.format(name=_spelled(draft.name)), "columns:"]
    asked = ""
    for name in _in_order(draft):
        line = draft.columns[name]
        if line.question and line.question == asked:
            line = replace(line, question="")
            line.propose("ASK as above")
        asked = draft.columns[name].question
        settings = {key: line.settings[key] for key in Column.model_fields if key in line.settings}
        lines += _commented(f"{_spelled(name)}: {_spelled(settings)}", line, "  ")
    lines += ["", "data:"]
    for line in draft.data.values():
        lines += _commented(_bare(line.settings), line, "  ")
    lines += _answers(draft)
    lines += ["", _bare(draft.objective.settings)] if draft.objective else []
    lines += ["", "candidates:"]
    for line in draft.candidates:
        lines += _commented(f"- {_spelled(line.settings)}", line, "  ")
    # The usual metric is left out, so that it follows an objective that the user adds.
    lines += ["", "selection:  # without a metric: by MAE, or by what suits the objective"]
    for line in draft.selection:
        lines += _commented(_bare(line.settings), line, "  ")
    lines += ["", "test:", *_commented(_bare(draft.test.settings), draft.test, "  ")]
    lines += ["  # require: [improvement_low > 0]  # a line that fails makes the test exit 1", ""]
    text = "\n".join(lines)
    return _first_line(text) + text


def is_unedited(text: str) -> bool:
    """Whether a protocol is just as `init` drafted it."""
    first, end, rest = text.partition("\n")
    return first + end == _first_line(rest)


def dropped_answers(old: str, draft: Draft) -> str:
    """The flags of an unedited draft whose questions the new draft has no answer to."""
    line = old.splitlines()[1]
    words = shlex.split(line.removeprefix(_ANSWERED)) if line.startswith(_ANSWERED) else []
    now = {word for pair in draft.flags for word in pair} - {"--after", "--feature", "--group", "--series"}
    pairs = zip(words[::2], words[1::2], strict=True)
    return shlex.join(word for pair in pairs if now.isdisjoint(pair) for word in pair)


def _first_line(rest: str) -> str:
    digest = hashlib.sha256(rest.encode()).hexdigest()[:8]
    return f"# Drafted by deliverycli init, which may write over it until it is edited ({digest}).\n"


def _answers(draft: Draft) -> Iterator[str]:
    """The plain answers, the questions that stop the study, and as comments those that do not."""
    answers = draft.answers.model_dump(mode="json", exclude_defaults=True)
    yield from ("", "answers:") if answers else ()
    for key, entries in answers.items():
        if key not in ("open", "assumed"):
            yield f"  {key}: {_spelled(entries)}"
            continue
        yield f"  {key}:  # {_ABOUT_ENTRIES[key]}"
        for entry in entries:
            ask = entry.pop("ask")
            yield f"    - {_spelled(entry | {'ask': ask} if key == 'open' else entry)}"
    for question in draft.questions:
        if not question.open:
            careful, plain = shlex.join(question.careful), shlex.join(question.plain)
            remedy = "--after COLUMN" if question.kind == "after" else f"{careful} or {plain}"
            yield from ("", *_asking(f"{question.text} Answer with init {remedy}.", "# "))


def summary(draft: Draft, path: str) -> Drafted:
    columns = {name: draft.columns[name] for name in _in_order(draft)}
    lines = [*columns.items(), *(("data", line) for line in draft.data.values()), ("test", draft.test)]
    asked = defaultdict(list)
    for name, line in (*columns.items(), *draft.data.items()):
        if line.question:
            asked[line.question].append(name)
    return Drafted(
        path=path,
        name=draft.name,
        target=draft.target,
        features=len(draft.with_role("feature")),
        proposals=tuple(
            Proposal(subject=subject, setting=_bare(_gist(line.settings)), reason=line.reason)
            for subject, line in lines
            if line.reason
        ),
        questions=tuple(draft.questions),
        doubts=tuple(f"{listing(names)}: {question}" for question, names in asked.items()),
    )


def _in_order(draft: Draft) -> list[str]:
    """The columns' names: first those that decide the study, and then the features in the file's order."""
    return sorted(draft.columns, key=lambda name: _ORDER.index(draft.columns[name].role))


def _gist(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that a line's reason speaks of: its role, unless that is the target's."""
    if settings.get("role") == "target" and len(settings) > 1:
        return {key: value for key, value in settings.items() if key != "role"}
    return {"role": settings["role"]} if "role" in settings else settings


def _bare(settings: dict[str, Any]) -> str:
    return _spelled(settings)[1:-1]


class _Dumper(yaml.SafeDumper):
    """Keeps each value on one line: only double quotes escape a line break."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')


def _spelled(value: Any) -> str:
    # Inside a list, since commas and brackets need quotes there, and a lone value would end the document.
    text = yaml.dump(
        [value], None, _Dumper, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf
    )
    return str(text).strip()[1:-1]


def _commented(text: str, line: Line, indent: str) -> Iterator[str]:
    """The line with its reason beside it and its question below."""
    remark = _harmless(line.reason or line.seen)
    yield f"{indent}{text}  # {remark}" if remark else indent + text
    if line.question:
        yield from _asking(line.question, f"{indent}  # ")


def _asking(question: str, lead: str) -> list[str]:
    return textwrap.wrap(f"ASK: {_harmless(question)}", _WIDTH, initial_indent=lead, subsequent_indent=lead)


def _harmless(comment: str) -> str:
    """The comment without line breaks, which would end it."""
    return "".join(character if character.isprintable() else " " for character in comment)
