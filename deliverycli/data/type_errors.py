"""Stopping at a value that cannot be read, with its place and the likeliest remedy."""

import re
from collections.abc import Callable

from deliverycli.arrays import Bools, Ints
from deliverycli.data.columns import DECIMAL_REMEDY, Typed
from deliverycli.errors import DataError
from deliverycli.wording import count, listing

_NOUNS: dict[str | None, str] = {"number": "a number", "boolean": "true or false", "datetime": "a date"}
_CODE_REPEATS = 3  # a word that is this common is a missing code, not some row's value


def refuse_wrong_types(
    typed: Typed,
    binding: Callable[[str], Bools | None] = lambda name: None,
    may_show: Callable[[int], bool] = lambda row: True,
    may_move: Callable[[str], bool] = lambda name: False,
) -> None:
    """Stops at the first value of the wrong type under `invalid: fail`.

    `binding` gives the rows in which a column matters, or None for all. A value is quoted only if `may_show`
    its row, and correcting its column cannot move that row into the test split.
    """
    found: dict[str, Ints] = {}
    for name, rows in typed.wrong_type.items():
        if typed.columns[name].invalid == "fail":
            matters = binding(name)
            if len(rows := rows if matters is None else rows[matters[rows]]):
                found[name] = rows
    if not found:
        return
    name = min(found, key=lambda name: found[name][0])
    row, others = int(found[name][0]), len(found[name]) - 1
    raw = typed.source.columns[typed.header[name]] if name in typed.header else None
    word, *later_words = raw.texts_at(found[name][:100]) if raw else [""]
    is_shown = word and may_show(row) and (not may_move(name) or later_words.count(word) >= _CODE_REPEATS - 1)
    shown = word[:60] if is_shown else None
    is_heading = sum(rows[0] == row for rows in found.values()) > 1 and not others
    more = f", like {count(others, 'other')} in the column" if others else ""
    also = [repr(other) for other in found if other != name and not is_heading]
    raise DataError(
        f"{typed.source.place(row)}, column {name!r}: {repr(shown) if shown else 'the value'} is not "
        f"{_NOUNS[typed.columns[name].type]}{more}."
        + (f" Values do not fit their type in {listing(also)} either." if also else ""),
        "Remove the row if it holds units, a second header or a note; otherwise correct it."
        if is_heading
        else _remedy(typed, name, word, shown, is_usual=others >= len(typed.source) / 2),
    )


def _remedy(typed: Typed, name: str, word: str, shown: str | None, is_usual: bool) -> str:
    """The likeliest remedy for an unreadable word. `is_usual` if half of the column is unreadable."""
    column = typed.columns[name]
    if column.type == "datetime":
        if re.fullmatch(r"(\d{5}|\d{9,})(\.\d*)?", word):
            return (
                "It looks like a count of days or seconds. Save the column as dates, or give it type: number."
            )
        if is_usual:
            return 'Give the column the format that its dates have, such as format: "%d/%m/%Y %H:%M".'
        if column.format and re.search(r"\d", word):
            return f'Write it as the other dates are, "{column.format}", or give the column invalid: missing.'
    if column.type == "number" and re.fullmatch(r"[-+]?\d[\d ]*([.,]\d{3})*[.,]\d+", word):
        return DECIMAL_REMEDY
    if column.type == "number" and re.fullmatch(r"\D{0,4}\d[\d\W]*\D{0,8}", word):
        return "Write numbers in plain digits, with a minus in front, no brackets, and one unit or none."
    if is_usual and column.role == "target":
        return "The target must be a number. Choose another, or derive one with a formula."
    if is_usual:
        return "If the column holds words or dates, give it type: category or type: datetime."
    code = f'"{shown}"' if shown and shown.isprintable() and not set(shown) & set('"\\') else "CODE"
    return f"Correct it, or give the column missing: [{code}], invalid: missing or invalid: drop."
