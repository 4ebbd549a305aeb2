"""Finds the target: a column of the file, or a formula over its columns."""

import ast
from pathlib import Path

from deliverycli.data.survey import Survey, survey
from deliverycli.drafting.draft import Draft
from deliverycli.errors import DataError, UsageError
from deliverycli.expressions.syntax import in_formula, names_in, parse
from deliverycli.expressions.types import DURATION_UNITS, NUMBER, Types, type_of
from deliverycli.files.header import match_names
from deliverycli.protocol.sources import Reading
from deliverycli.wording import listing


def survey_for(path: Path, reading: Reading, target: str, jobs: int) -> tuple[Survey, str | None]:
    """The survey, and the target's formula if it is one. A column wins: `CO(GT)` reads as a formula too."""
    try:
        return survey(path, reading, target, jobs), None
    except DataError as no_column:
        sources = _sources(target)
        if not sources or sources == [target]:
            raise
        try:
            return survey(path, reading, sources[0], jobs), target
        except DataError:
            raise no_column from None


def _sources(formula: str) -> list[str]:
    try:
        return names_in(formula)
    except ValueError:
        return []


def propose_target(draft: Draft, found: Survey) -> None:
    name, kind = found.target, found.columns[found.target].type
    if kind == "datetime":
        example = f"minutes({in_formula(name)} - start)"
        raise DataError(
            f"the target must be a number, and {name} holds dates.", f"Try a span: --target '{example}'"
        )
    if kind == "category" and found.columns[name].digits != "codes":
        raise DataError(
            f"the target must be a number, and {name} holds text.",
            "Name another column, or save this one as plain numbers.",
        )
    draft.target = name
    draft.columns[name].settings.pop("type", None)
    draft.columns[name].settings["role"] = "target"


def propose_derived_target(draft: Draft, found: Survey, formula: str) -> None:
    spellings = match_names(names_in(formula), found.columns, found.source.name)
    if wrong := [f"{typed!r} as {spelling!r}" for typed, spelling in spellings.items() if typed != spelling]:
        raise UsageError(f"--target: the file spells {listing(wrong)}.", "Spell it as the file does.")
    types: Types = {name: column.type for name, column in found.columns.items()}
    try:
        type_of(formula, types, NUMBER)
    except ValueError as error:
        raise UsageError(f"--target: {error.args[0]}.", error.args[1]) from None
    match parse(formula):
        case ast.Call(ast.Name(unit), [ast.BinOp(ast.Name(end), ast.Sub(), ast.Name())]) if (
            unit in DURATION_UNITS
        ):
            draft.columns[end].propose("the target ends here", role="after")
            draft.target = draft.derive("duration", formula, "", role="target", unit=unit)
        case _:
            question = "Is it known when you predict? Then use --feature." if len(spellings) > 1 else ""
            for name in spellings:
                draft.columns[name].propose("the target is computed from it", question, role="after")
            draft.target = draft.derive("target", formula, "", role="target")
