"""Rows that were labelled after a study was made."""

from functools import partial
from pathlib import Path

import pandas as pd

from deliverycli.data.columns import apply_columns, read_columns
from deliverycli.data.dataset import gap_marks
from deliverycli.data.filters import binding_rows, idle_columns, where_of
from deliverycli.data.history import looked_back_on
from deliverycli.data.part import SplitRows, part_of
from deliverycli.data.type_errors import refuse_wrong_types
from deliverycli.errors import DataError
from deliverycli.expressions.syntax import names_in
from deliverycli.files.reading import Request, read_file
from deliverycli.protocol.columns import Column
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Reading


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
    inputs = [name for candidate in protocol.candidates for name in protocol.inputs_of(candidate)]
    filters = names_in(where) if (where := where_of(protocol)) else []
    roles = protocol.with_role("target", "weight", "feature", "time", "group")
    needed = protocol.ancestry([*roles, *inputs, *filters, *looked_back_on(protocol.columns)])
    listed = read_columns(protocol.columns)
    optional = [name for name in listed if name not in needed]
    source = read_file(Request(path, str(path), reading, listed, optional, is_foreign=True), jobs)
    typed = apply_columns(
        source, columns, gap_marks(protocol), optional, idle_columns(protocol), where, before
    )
    # No value is quoted, since the rows may be those of a test to come.
    refuse_wrong_types(typed, partial(binding_rows, protocol, typed), may_show=lambda _: False)
    part = part_of(protocol, typed, jobs)
    if not len(part.kept):
        raise DataError(f"{path} has no usable row with a {protocol.target}.", "Give labelled rows.")
    return SplitRows(part, part.kept)
