"""Running a query: on SQLite and DuckDB by their own modules, and on any other database through ADBC."""

import os
import re
import sqlite3
from contextlib import closing
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.errors import DataError, UsageError
from deliverycli.files.memory import plain_table, table_of
from deliverycli.files.raw import plain_array
from deliverycli.protocol.queries import ADDRESS, EXAMPLES, SECRET, VARIABLE, database_file, without_secrets
from deliverycli.wording import how_to_install

_LONGEST_REASON = 400  # characters of a driver's message


def fetch(address: str, query: str, base: Path) -> pa.Table:
    """The query's rows. Nothing is committed, and no failure shows a password."""
    shown, full = without_secrets(address), _expanded(address)
    if not (parts := ADDRESS.fullmatch(full)):
        raise UsageError(f"{shown} holds no database's address.", f"Set it to one such as {EXAMPLES}.")
    scheme, rest = parts["scheme"].lower(), parts["rest"]
    if (file := database_file(full, base)) and not file.is_file():
        raise DataError(
            f"there is no database {file}.",
            "Give its path after three slashes; in a protocol, it starts from the protocol's folder.",
        )
    try:
        if scheme == "sqlite":
            return _from_sqlite(file, query)
        table = _from_duckdb(file, query, base) if scheme == "duckdb" else _from_adbc(scheme, rest, query)
        return plain_table(pa.table(list(map(_as_meant, table.schema, table.columns)), table.column_names))
    except Exception as error:  # Each driver has classes of its own.
        if isinstance(error, MemoryError | DataError | UsageError):
            raise
        reason = str(error)
    secrets = [found["secret"] for found in SECRET.finditer(full)]
    for secret in filter(None, [*secrets, *map(unquote, secrets)]):
        reason = reason.replace(secret, "***")
    reason = re.sub(r"^[A-Z_]+: (\[.*?\] )?|\s*(Query was:|Also searched).*", "", reason, flags=re.DOTALL)
    raise DataError(
        f"the query failed at {shown}: {reason.strip()[:_LONGEST_REASON]}",
        "Check the address, that the database is up, and the query, which must be one select. "
        "A password is written as ${DATABASE_PASSWORD}, and comes from the environment.",
    )


def _expanded(address: str) -> str:
    """The address with its environment variables filled in, and its passwords escaped."""
    if unset := [name for name in VARIABLE.findall(address) if name not in os.environ]:
        raise UsageError(
            f"{without_secrets(address)} needs the environment variable {unset[0]}, which is not set.",
            "Set it, and run the command again.",
        )

    def filled(text: str) -> str:
        return VARIABLE.sub(lambda variable: os.environ[variable[1]], text)

    def escaped(found: re.Match[str]) -> str:
        secret = found["secret"]
        return found["lead"] + quote(
            filled(secret) if VARIABLE.fullmatch(secret) else unquote(secret), safe=""
        )

    return filled(SECRET.sub(escaped, filled(address) if VARIABLE.fullmatch(address) else address))


def _from_sqlite(file: Path | None, query: str) -> pa.Table:
    # Each cell has a type of its own. ADBC's driver goes by a column's first rows, and rounds what differs.
    with closing(
        sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro" if file else ":memory:", uri=True)
    ) as connection:
        cursor = connection.execute(query)
        names = [column[0] for column in cursor.description or ()]
        return table_of(pd.DataFrame(cursor.fetchall(), columns=names, dtype=object))


def _from_duckdb(file: Path | None, query: str, base: Path) -> pa.Table:
    with _module("duckdb").connect(str(file or ":memory:"), read_only=bool(file)) as connection:
        # The rows must not depend on the machine's zone, on where the command is run, or on our variables.
        connection.execute("set TimeZone = 'UTC'; set python_enable_replacements = false")
        connection.execute("set file_search_path = ?", [str(base)])
        return connection.sql(query).to_arrow_table()


def _from_adbc(scheme: str, rest: str, query: str) -> pa.Table:
    scheme = "postgresql" if scheme == "postgres" else scheme
    uri, package = f"{scheme}://{rest}", f"adbc_driver_{scheme}"
    manager = _module("adbc_driver_manager.dbapi")
    try:
        is_packaged = scheme == "postgresql" or find_spec(package)
        connection = _module(f"{package}.dbapi").connect(uri) if is_packaged else manager.connect(scheme, uri)
    except manager.Error as error:
        if "[Driver Manager]" not in str(error):
            raise
        raise UsageError(
            f"no ADBC driver for {scheme} is installed.",
            f"Install that database's driver, or give an address such as {EXAMPLES}.",
        ) from None
    with connection, connection.cursor() as cursor:
        if scheme == "postgresql":
            cursor.execute("set transaction read only")
        cursor.execute(query)
        return cursor.fetch_arrow_table()


def _module(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise UsageError(
            f"this database needs {name.partition('.')[0]}, which is not installed.",
            how_to_install("database"),
        ) from None


def _as_meant(field: pa.Field, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column without PostgreSQL's ways of sending numbers: numeric as text, and money in its least coin."""
    kind = (field.metadata or {}).get(b"POSTGRESQL:type")
    if kind == b"money":
        raise DataError(
            f"the query's column {field.name!r} has the type money, whose scale is not sent.",
            f"Select it as {field.name}::numeric.",
        )
    if kind == b"numeric" or getattr(field.type, "type_name", None) == "numeric":
        texts = plain_array(cells.combine_chunks())
        # Whole numbers stay text, since a float would lose the last digits of a long id.
        return pa.chunked_array(
            [texts.cast(pa.float64()) if pc.any(pc.match_substring(texts, ".")).as_py() else texts]
        )
    return cells
