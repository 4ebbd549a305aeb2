"""Labelled rows from outside a study's splits: those that `monitor` is given, and stress populations."""

from functools import partial
from pathlib import Path

import pandas as pd

from deliverycli.data.columns import Typed, apply_columns, read_columns
from deliverycli.data.dataset import gap_marks
from deliverycli.data.filters import binding_rows, idle_columns, where_of
from deliverycli.data.history import looked_back_on
from deliverycli.data.part import SplitRows, part_of
from deliverycli.data.records import DataSummary
from deliverycli.data.simulation import simulate
from deliverycli.data.totals import places_of_totals
from deliverycli.data.type_errors import refuse_wrong_types
from deliverycli.errors import DataError
from deliverycli.expressions.syntax import names_in
from deliverycli.files.reading import read_file
from deliverycli.files.table import Request
from deliverycli.protocol.columns import Column
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Population, Reading, Simulation


def read_labelled(
    protocol: Protocol,
    path: Path,
    columns: dict[str, Column],
    reading: Reading,
    jobs: int,
    before: pd.DataFrame | None,
) -> SplitRows:
    """Read and filtered as the study's own rows were, so that their error compares with its test's.

    The file may lack the id, and any column that no model or filter draws on. The rows `before` are history.
    """
    filters = names_in(where) if (where := where_of(protocol)) else []
    optional = _optional(protocol, also_needed=[*protocol.with_role("time", "group"), *filters])
    request = Request(path, str(path), reading, read_columns(protocol.columns), optional, is_foreign=True)
    source = read_file(request, jobs)
    typed = apply_columns(
        source, columns, gap_marks(protocol), optional, idle_columns(protocol), where, before
    )
    # No value is quoted, since the rows may be those of a test to come.
    refuse_wrong_types(typed, partial(binding_rows, protocol, typed), may_show=lambda _: False)
    return _usable(protocol, typed, jobs, only_needs_target=False)


def read_population(
    protocol: Protocol,
    base: Path,
    population: Population,
    summary: DataSummary,
    jobs: int = 1,
    frozen: dict[str, Column] | None = None,
    before: pd.DataFrame | None = None,
) -> SplitRows:
    """Neither ranges nor `where` remove a row, since leaving them behind is what a population is for.

    A file needs only the columns behind the target, weight and inputs; the rows lack what it lacks.
    """
    data, optional = protocol.data, _optional(protocol, also_needed=[])
    if isinstance(data, Simulation) and population.size and population.seed is not None:
        changed = data.model_copy(update={"draw": data.draw | population.draw})
        first_id = sum(size for _, size in data.sizes) + 1
        source = simulate(
            protocol, changed, "the simulated population", population.size, population.seed, first_id
        )
    else:
        name, listed = population.path or "", read_columns(protocol.columns)
        request = Request(base / name, name, summary.reading(data), listed, optional, is_foreign=True)
        source = read_file(request, jobs)
    columns = _unbound(protocol, summary.resolved(protocol.columns) | (frozen or {}))
    typed = apply_columns(
        source, columns, gap_marks(protocol), optional, idle_columns(protocol), before=before
    )
    refuse_wrong_types(typed)
    rows = _usable(protocol, typed, jobs, only_needs_target=True)
    if population.path and "totals" not in protocol.audit.accept and (places := places_of_totals(rows.part)):
        raise DataError(
            f"{places[0]} sums up other rows.",
            "Remove such rows, or give your reason under audit.accept.totals.",
        )
    return rows


def _optional(protocol: Protocol, also_needed: list[str]) -> list[str]:
    """The columns that a row can be scored without."""
    inputs = [name for candidate in protocol.candidates for name in protocol.inputs_of(candidate)]
    roles = protocol.with_role("target", "weight", "feature")
    needed = set(protocol.ancestry([*roles, *inputs, *looked_back_on(protocol.columns), *also_needed]))
    return [name for name in read_columns(protocol.columns) if name not in needed]


def _usable(protocol: Protocol, typed: Typed, jobs: int, only_needs_target: bool) -> SplitRows:
    part = part_of(protocol, typed, jobs, only_needs_target)
    if not len(part.kept):
        raise DataError(
            f"{typed.source.name} has no usable row with a {protocol.target}.", "Give labelled rows."
        )
    return SplitRows(part, part.kept)


def _unbound(protocol: Protocol, columns: dict[str, Column]) -> dict[str, Column]:
    """Only a range that makes an input a gap stays, as the model was fitted to inputs cleaned that way."""
    behind_target = protocol.ancestry([protocol.target])
    return {
        name: column
        if column.invalid == "missing" and name not in behind_target
        else column.model_copy(update={"range": None})
        for name, column in columns.items()
    }
