"""Proposes how each column is read, from the whole file."""

import re

import numpy as np
import pandas as pd

from deliverycli.data.survey import Surveyed
from deliverycli.drafting.draft import Line
from deliverycli.profiling.statistics import has_one_value, is_number, present
from deliverycli.wording import count, listing

_GAP_WORD = re.compile(
    r"\W+|\W*(unknown|unk|missing|none|nil|n\.?[ad]|not \w+|no data|tb[cd])\W*", re.IGNORECASE
)


def first_line(surveyed: Surveyed, column: pd.Series) -> Line:
    line = Line()
    if surveyed.is_code:
        line.propose("digits that a number would not keep, such as leading zeros", type="category")
    elif surveyed.type != "number":
        line.settings["type"] = surveyed.type
    elif _is_zero_or_one(column):
        line.settings["type"] = "boolean"
    if surveyed.unit:
        line.settings["unit"] = surveyed.unit
    _propose_format(line, surveyed)
    _answer_stray_words(line, surveyed)
    return line


def _is_zero_or_one(column: pd.Series) -> bool:
    return is_number(column) and column.min() == 0 and bool(np.isin(present(column.to_numpy()), (0, 1)).all())


def _propose_format(line: Line, surveyed: Surveyed) -> None:
    if surveyed.doubtful_formats:
        formats = list(dict.fromkeys(filter(None, [surveyed.format, *surveyed.doubtful_formats])))
        choices = listing((f'format: "{spelling}"' for spelling in formats), "or")
        line.ask(f"Day or month first? The study stops until you add {choices}.")
        line.meanwhile["format"] = formats[0]
    elif surveyed.format:
        line.settings["format"] = surveyed.format


def _answer_stray_words(line: Line, surveyed: Surveyed) -> None:
    """Only a plain mark for a gap is named: any other word may be a test row's value."""
    if marks := [word for word in surveyed.stray_words if _GAP_WORD.fullmatch(word)]:
        line.propose(f"not a {surveyed.type}, and reads like a gap", missing=marks)
    if others := sum(rows for word, rows in surveyed.stray_words.items() if word not in marks):
        line.ask(
            f"It is no {surveyed.type} in {count(others, 'row')} or more, and the study stops at the first. "
            "Mend them, list them under missing, or add invalid: missing."
        )
        line.meanwhile["invalid"] = "missing"


def propose_useless(line: Line, column: pd.Series) -> None:
    if not column.count():
        line.propose("empty", role="ignore")
    elif has_one_value(column):
        line.propose("the same in every row", role="ignore")
