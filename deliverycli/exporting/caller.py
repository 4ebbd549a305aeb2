"""What is left to the caller: all that reading a file does to a column before the model sees it."""

from collections.abc import Iterator

from deliverycli.exporting.inputs import Inputs
from deliverycli.exporting.records import OnnxInput
from deliverycli.models.frozen import Recipe
from deliverycli.protocol.columns import Column
from deliverycli.wording import listing


def describe(recipe: Recipe, inputs: Inputs) -> tuple[OnnxInput, ...]:
    return tuple(
        OnnxInput(
            name=name, column=column, type=inputs.types[column], caller=(*_duties(recipe, inputs, column),)
        )
        for column, name in inputs.names.items()
    )


def _duties(recipe: Recipe, inputs: Inputs, name: str) -> Iterator[str]:
    column = recipe.columns[name]
    if inputs.names[name] != name:
        yield f"Give it the column {name}, whose name an output has."
    if column.formula:
        yield f"Compute it as {_derivation(column)}."
    if gaps := _gaps(recipe, column):
        yield f"Give a gap for {gaps}."
    for source in _sources(recipe, column):
        if source not in inputs.names:
            used = recipe.columns[source]
            if used.formula:
                yield f"{source} is {_derivation(used)}."
            if gaps := _gaps(recipe, used):
                yield f"{source} has a gap for {gaps}."
    if column.type == "boolean":
        yield "Give 1 for true and 0 for false."
    if column.timezone not in (None, "UTC"):
        yield f"Take the time on the clocks of {column.timezone}, and count it as if it were UTC."


def _sources(recipe: Recipe, column: Column) -> list[str]:
    """All that it is derived from, directly or not."""
    found = [[name, *_sources(recipe, recipe.columns[name])] for name in column.uses]
    return list(dict.fromkeys(name for names in found for name in names))


def _derivation(column: Column) -> str:
    words = [column.formula or ""]
    if timeline := column.timeline:
        words.append(f"looking back along {timeline.time}")
        if timeline.series:
            words.append(f"within each {listing(timeline.series)}")
        if timeline.horizon:
            words.append(f"with a horizon of {timeline.horizon}")
    return ", ".join(words)


def _gaps(recipe: Recipe, column: Column) -> str:
    marks = column.missing if column.formula else (*recipe.reading.missing, *column.missing)
    cases = [repr(mark) for mark in dict.fromkeys(marks) if mark]
    if column.range and column.invalid == "missing":
        ends = zip(("below", "above"), column.range, strict=True)
        cases += [f"a value {side} {end:.15g}" for side, end in ends if end is not None]
    return listing(cases, "or", most=len(cases))
