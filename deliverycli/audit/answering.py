"""The flags of `init`, and the lines of a protocol, that give each answer to a question."""

import json
import shlex
from collections.abc import Sequence

from deliverycli.expressions.types import ROW_NUMBER
from deliverycli.protocol.schema import Pending, Protocol, QuestionKind
from deliverycli.wording import listing

Flags = tuple[str, ...]

_PLAIN_LISTS = {"after": "known", "group": "recur", "place": "recur", "time": "not_time"}


def flags(kind: QuestionKind, columns: Sequence[str], written: str = "") -> tuple[Flags, Flags]:
    """The careful and the plain answer. `written` is the column or formula of a group or a time."""

    def each(flag: str) -> Flags:
        return tuple(word for name in columns for word in (flag, name))

    if kind == "after":
        return each("--after"), each("--feature")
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
    names, role = listing(columns), {"place": "group"}.get(kind, kind)
    listed = f"answers: {{{_PLAIN_LISTS[kind]}: {json.dumps(list(columns), ensure_ascii=False)}}}"
    if is_drafted:
        be_careful = "delete its entry under answers.open"
        be_plain = f"remove role: {role} (with its column, if that is a formula) and add {listed}"
    elif kind == "after" or (careful[1] == columns[0] != ROW_NUMBER):
        be_careful, be_plain = f"give {names} role: {role}", f"add {listed}"
    else:
        formula = json.dumps(careful[-1], ensure_ascii=False)
        be_careful, be_plain = f"add the column {kind}: {{role: {role}, formula: {formula}}}", f"add {listed}"
    yes, no = ("If not known", "If known") if kind == "after" else ("Yes", "No")
    lines = ((yes, be_careful, careful), (no, be_plain, plain))
    return "\n".join(f"{word}: {edit}; or init {shlex.join(flag)}" for word, edit, flag in lines)
