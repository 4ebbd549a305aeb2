"""Opening a file of any kind, which its first bytes tell."""

import csv
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from deliverycli.errors import DataError
from deliverycli.files.numbers import Decimal
from deliverycli.files.raw import plain_array
from deliverycli.files.table import Batch, Table
from deliverycli.files.text import open_text
from deliverycli.protocol.sources import Reading

_PARQUET_BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class Request:
    """What to read, and how."""

    path: Path
    name: str  # for messages
    reading: Reading
    wanted: Collection[str]  # these names find the header
    optional: Collection[str] = ()
    as_text: (
        Collection[str] | None
    ) = ()  # columns whose spelling matters; None for all that have no fractions
    is_foreign: bool = False  # not a file of the study's, whose sheet and decimal mark are then only hints


@contextmanager
def opened(request: Request) -> Iterator[Table]:
    path, name = request.path, request.name
    if not path.is_file():
        raise DataError(f"there is no file {path}.", "Check the path.")
    try:
        with path.open("rb") as file, ExitStack() as stack:
            magic = file.read(5)
            if magic == b"PAR1\x15" or path.suffix == ".parquet":
                yield _open_parquet(
                    stack.enter_context(pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False))
                )
            elif magic[:4] in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
                from deliverycli.files.workbook import open_workbook

                yield open_workbook(path, name, request.reading.sheet, request.wanted, request.is_foreign)
            else:
                yield open_text(path, name, request.reading, request.wanted, magic[:2] == b"\x1f\x8b", stack)
    except (OSError, EOFError, UnicodeError, zlib.error, csv.Error, pa.ArrowException) as error:
        if isinstance(error, MemoryError):
            raise
        raise DataError(
            f"{name} cannot be read: {str(error).strip()[:200]}.",
            "Check that it is a whole CSV, Parquet or Excel file, its encoding, and that you may read it.",
        ) from None


def _open_parquet(file: pq.ParquetFile) -> Table:
    def batches() -> Iterator[Callable[[], Batch]]:
        start = 1
        for batch in file.iter_batches(
            max(_PARQUET_BATCH_CELLS // max(len(header), 1), 4096), use_threads=False
        ):
            batch.validate(full=True)
            yield partial(
                Batch, [plain_array(column) for column in batch.columns], np.arange(start, start + len(batch))
            )
            start += len(batch)

    header = file.schema_arrow.names
    return Table(header, batches(), Decimal.LIKELY_POINT, has_layout=False)
