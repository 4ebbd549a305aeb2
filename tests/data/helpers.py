"""Small files, and what the data layer makes of them."""

import numpy as np
import pandas as pd
import pytest

from deliverycli.data.dataset import make_dataset
from deliverycli.data.records import SPLITS
from deliverycli.errors import DataError
from deliverycli.protocol.load import protocol_from

TARGET = {"role": "target"}
CATEGORY = {"type": "category"}
DATETIME = {"type": "datetime"}


def protocol_of(columns, data, **sections):
    candidates = [{"name": "median", "model": "median"}]
    return protocol_from(
        {"version": 1, "name": "study", "columns": columns, "data": data, "candidates": candidates} | sections
    )


def save(path, content, **options):
    if isinstance(content, pd.DataFrame):
        writer = {".parquet": content.to_parquet, ".xlsx": content.to_excel}.get(path.suffix, content.to_csv)
        writer(path, index=False, **options)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def split(file, columns, jobs=1, **data):
    return make_dataset(
        protocol_of(columns, {"path": file.name} | data), lambda name: file.parent / name, jobs
    )


def in_file_order(dataset):
    """All three splits' rows, with text as plain objects and the split's name in `split`."""
    frames = [
        dataset.rows(name).frame.set_axis(dataset.positions(name)).assign(split=name) for name in SPLITS
    ]
    plain = [
        frame.astype({name: object for name in frame if frame[name].dtype.kind == "O"}) for frame in frames
    ]
    return pd.concat(plain).sort_index()


def read_column(folder, cells, column, separator=";", **data):
    """One column's values, from a file in which an id keeps every row apart. None stands for a gap."""
    cells = [*cells, *[""] * 5]
    rows = [("id", "v", "y"), *((f"r{i}", cell, str(i % 2 + 1)) for i, cell in enumerate(cells))]
    file = save(folder / "column.csv", "\n".join(separator.join(row) for row in rows))
    values = in_file_order(split(file, {"id": {"role": "id"}, "v": column, "y": TARGET}, **data))["v"]
    return [None if pd.isna(value) else value for value in values[:-5]]


def refusal(call, *arguments, **options):
    with pytest.raises(DataError) as caught:
        call(*arguments, **options)
    return str(caught.value)


def orders(rows=60, seed=0):
    generator = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "order id": [f"A{i:04}" for i in range(rows)],
            "day": pd.date_range("2024-01-03", periods=rows, freq="5D"),
            "zone": generator.choice(["north, upper", "south", "Zürich"], rows),
            "express": generator.random(rows) < 0.5,
            "km": generator.uniform(-5, 30, rows).round(2),
            "price": generator.uniform(500, 9000, rows).round(2),
        }
    )


ORDERS = {
    "order id": {"role": "id"},
    "day": DATETIME,
    "zone": CATEGORY,
    "express": {"type": "boolean"},
    "km": {},
    "price": TARGET,
}
