"""Where batches of predictions go: a CSV or Parquet file, a stream, or a list of records."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from deliverycli.errors import UsageError
from deliverycli.files.location import Location, paths_of
from deliverycli.files.write import csv_bytes, plain_times
from deliverycli.models.frozen import model_folder
from deliverycli.seal.destination import check_destination
from deliverycli.store.disk import replacing_file
from deliverycli.store.study import Study

Outputs = dict[str, Any]
Sink = Callable[[Outputs], object]


def check_output(study: Study, data: Location, output: Path, model: Path | None) -> None:
    """Refuses a file that would replace the data, the model or the study, or that cannot be written."""
    hint = "Name a new file, such as predictions.csv."
    check_destination(
        study, "--output", output, hint, *paths_of(data), *([model_folder(model)] if model else [])
    )
    if output.is_dir() or output.suffix.lower() in (".xlsx", ".xls", ".gz"):
        raise UsageError(f"--output {output} is not a CSV or Parquet file.", hint)


@contextmanager
def sink(output: Path | Sink) -> Iterator[Sink]:
    """What takes each batch. A file appears whole or not at all."""
    if not isinstance(output, Path):
        yield output
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    # A pipe or a device must be written to, not replaced.
    is_special = output.exists() and not output.is_file()
    with output.open("wb") if is_special else replacing_file(output.resolve()) as file:
        if output.suffix.lower() == ".parquet":
            with _parquet_sink(file) as write:
                yield write
        else:
            yield csv_sink(file)


def csv_sink(file: BinaryIO) -> Sink:
    started = False

    def write(batch: Outputs) -> None:
        nonlocal started
        file.write(csv_bytes(batch, header=not started))
        started = True

    return write


def record_sink(records: list[dict[Any, Any]]) -> Sink:
    """Collects one mapping for each row, with dates as text and None for a missing value."""

    def write(batch: Outputs) -> None:
        records.extend(
            pa.table({name: plain_times(_array(values)) for name, values in batch.items()}).to_pylist()
        )

    return write


@contextmanager
def _parquet_sink(file: BinaryIO) -> Iterator[Sink]:
    writer = None

    def write(batch: Outputs) -> None:
        nonlocal writer
        table = pa.table({name: _array(values) for name, values in batch.items()})
        writer = writer or closing.enter_context(pq.ParquetWriter(file, table.schema))
        writer.write_table(table)

    with ExitStack() as closing:
        yield write


def _array(values: Any) -> Any:
    """Numbers and dates as they are, and all else as plain text, so that every batch has the same types."""
    array = pa.array(values, from_pandas=True)
    return array if values.dtype.kind in "fiuM" else array.cast(pa.string())
