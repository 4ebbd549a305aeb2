"""Rows from outside a study's splits: those to predict, to monitor, and to stress a model with."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from deliverycli.data.columns import Typed, apply_columns, read_columns
from deliverycli.data.dataset import missing_codes_of
from deliverycli.data.history import looked_back_on, plan_for_new_rows
from deliverycli.data.records import DataSummary
from deliverycli.data.rows import BareFrame
from deliverycli.data.simulation import simulate
from deliverycli.data.source import SplitRows, binding_rows, idle_columns, part_of, where_of
from deliverycli.data.totals import places_of_totals
from deliverycli.data.type_errors import refuse_wrong_types
from deliverycli.errors import DataError
from deliverycli.expressions.syntax import names_in
from deliverycli.files.location import Location
from deliverycli.files.numbers import Decimal
from deliverycli.files.raw import Source, from_series
from deliverycli.files.reading import read_batches, read_file
from deliverycli.files.table import Request, column_names, match_names
from deliverycli.protocol.columns import Column
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Population, Reading, Simulation
from deliverycli.wording import listing


def read_inputs(path: Location, columns: dict[str, Column], reading: Reading) -> Iterator[pd.DataFrame]:
    """Every row in order, a batch at a time. An id column that the file lacks is left out."""
    return (typed.frame(typed.columns) for typed in read_typed(path, columns, reading, {}))


def read_typed(
    path: Location, columns: dict[str, Column], reading: Reading, further: dict[str, Column]
) -> Iterator[Typed]:
    """The batches of `read_inputs`, whose sources also hold those `further` columns that the file has.

    Where columns look back there is one batch, since any row may be another's history.
    """
    columns, optional = _inputs(columns)
    needless = [*optional, *(name for name in further if name not in columns)]
    request = Request(path, str(path), reading, further | read_columns(columns), needless, is_foreign=True)
    for source in [_with_history(request, columns)] if looked_back_on(columns) else read_batches(request):
        typed = _typed(source, columns, reading, optional)
        # Later batches are read as the first was.
        columns = typed.columns
        yield typed


def _with_history(request: Request, columns: dict[str, Column]) -> Source:
    source = read_file(replace(request, optional=list(request.columns)), 1)
    _refuse_absent_history(source.name, source.columns, columns)
    return source


def _refuse_absent_history(name: str, header: Collection[str], columns: dict[str, Column]) -> None:
    wanted = [used for used in looked_back_on(columns) if used in read_columns(columns)]
    if absent := [used for used in wanted if used not in match_names(wanted, header, name, optional=wanted)]:
        raise DataError(
            f"{name} has no column named {listing(map(repr, absent))}, and the model needs its history.",
            "Give the earlier rows together with the rows to predict, whose outcomes may be left empty.",
        )


def read_history(rows: Location | pd.DataFrame, columns: dict[str, Column], reading: Reading) -> Typed:
    """All the rows of a location or a user's own frame at once, with their target."""
    if isinstance(rows, pd.DataFrame):
        return _typed(_frame_source(rows, columns, reading, []), columns, reading, [])
    request = Request(rows, str(rows), reading, read_columns(columns), is_foreign=True)
    return _typed(read_file(request, 1), columns, reading, [])


def conform(frame: pd.DataFrame, columns: dict[str, Column], reading: Reading) -> BareFrame:
    """A user's own frame, typed as `read_inputs` would type it."""
    columns, optional = _inputs(columns)
    values = _typed(_frame_source(frame, columns, reading, optional), columns, reading, optional).values
    return BareFrame({name: values[name] for name in columns if name in values}, len(frame))


def _frame_source(
    frame: pd.DataFrame, columns: dict[str, Column], reading: Reading, optional: list[str]
) -> Source:
    name = "the data frame"
    header, repeated = column_names([str(label) for label in frame.columns.tolist()], name)
    _refuse_absent_history(name, header, columns)
    matched = match_names(read_columns(columns), header, name, repeated, optional)
    series = dict(zip(header, (column for _, column in frame.items()), strict=True))
    decimal = Decimal(reading.decimal or Decimal.LIKELY_POINT)
    raw = {
        ours: from_series(
            series[theirs],
            None if columns[ours].declared_type == "category" else decimal,
            columns[ours].may_be_text,
        )
        for ours, theirs in matched.items()
    }
    return Source(name, raw, np.arange(1, len(frame) + 1), reading=reading, is_foreign=True)


def _inputs(columns: dict[str, Column]) -> tuple[dict[str, Column], list[str]]:
    """The columns without the target, unless it is looked back on, and those of them that may be absent."""
    used = {name for column in columns.values() if column.role != "id" for name in column.uses}
    needs_target = bool(looked_back_on(columns))
    columns = {name: column for name, column in columns.items() if column.role != "target" or needs_target}
    return columns, [
        name for name in read_columns(columns) if columns[name].role == "id" and name not in used
    ]


def _typed(source: Source, columns: dict[str, Column], reading: Reading, optional: list[str]) -> Typed:
    typed = apply_columns(source, columns, reading.missing, optional, plan=plan_for_new_rows(columns))
    refuse_wrong_types(typed)
    return typed


def read_labelled(
    protocol: Protocol,
    path: Location,
    columns: dict[str, Column],
    reading: Reading,
    jobs: int,
    before: pd.DataFrame | None,
) -> SplitRows:
    """Reads and filters a file as the study's own rows were, so that its error compares with the test's.

    The file may lack the id, and any column that no model or filter draws on. The rows `before` are history.
    """
    filters = names_in(where) if (where := where_of(protocol)) else []
    optional = _optional(protocol, also_needed=[*protocol.with_role("time", "group"), *filters])
    request = Request(path, str(path), reading, read_columns(protocol.columns), optional, is_foreign=True)
    source = read_file(request, jobs)
    typed = apply_columns(
        source, columns, missing_codes_of(protocol), optional, idle_columns(protocol), where, before
    )
    # No value is quoted, since the rows may be those of a test to come.
    refuse_wrong_types(typed, partial(binding_rows, protocol, typed), may_show=lambda _: False)
    return _usable(protocol, typed, jobs, only_needs_target=False)


def read_population(
    protocol: Protocol,
    location: Location | None,
    population: Population,
    summary: DataSummary,
    jobs: int = 1,
    frozen: dict[str, Column] | None = None,
    before: pd.DataFrame | None = None,
) -> SplitRows:
    """Reads or simulates a stress population.

    Neither ranges nor `where` remove a row, since leaving them behind is what a population is for. A file
    needs only the columns behind the target, weight and inputs.
    """
    data, optional = protocol.data, _optional(protocol, also_needed=[])
    if isinstance(data, Simulation) and population.size and population.seed is not None:
        changed = data.model_copy(update={"draw": data.draw | population.draw})
        first_id = sum(size for _, size in data.sizes) + 1
        source = simulate(
            protocol, changed, "the simulated population", population.size, population.seed, first_id
        )
    else:
        assert location
        name, listed = population.path or str(location), read_columns(protocol.columns)
        request = Request(location, name, summary.reading(data), listed, optional, is_foreign=True)
        source = read_file(request, jobs)
    columns = _without_ranges(protocol, summary.resolved(protocol.columns) | (frozen or {}))
    typed = apply_columns(
        source, columns, missing_codes_of(protocol), optional, idle_columns(protocol), before=before
    )
    refuse_wrong_types(typed)
    rows = _usable(protocol, typed, jobs, only_needs_target=True)
    if location and "totals" not in protocol.audit.accept and (places := places_of_totals(rows.part)):
        raise DataError(
            f"{places[0]} sums up other rows.",
            "Remove such rows, or give your reason under audit.accept.totals.",
        )
    return rows


def _optional(protocol: Protocol, also_needed: list[str]) -> list[str]:
    """The columns that a row can be scored without."""
    inputs = [name for candidate in protocol.candidates for name in protocol.inputs_of(candidate)]
    roles = protocol.with_role("target", "weight", "exposure", "feature")
    needed = set(protocol.ancestry([*roles, *inputs, *looked_back_on(protocol.columns), *also_needed]))
    return [name for name in read_columns(protocol.columns) if name not in needed]


def _usable(protocol: Protocol, typed: Typed, jobs: int, only_needs_target: bool) -> SplitRows:
    part = part_of(protocol, typed, jobs, only_needs_target)
    if not len(part.kept):
        raise DataError(
            f"{typed.source.name} has no usable row with a {protocol.target}.", "Give labelled rows."
        )
    return SplitRows(part, part.kept)


def _without_ranges(protocol: Protocol, columns: dict[str, Column]) -> dict[str, Column]:
    """The columns without their ranges, except those that made an input missing when the model was fitted."""
    behind_target = protocol.ancestry([protocol.target])
    return {
        name: column
        if column.invalid == "missing" and name not in behind_target
        else column.model_copy(update={"range": None})
        for name, column in columns.items()
    }
