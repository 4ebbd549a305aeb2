"""The init command's options and help."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option


def init(
    context: Context,
    data: Annotated[Path | None, Argument(metavar="DATA", help="A CSV, TSV, Parquet or Excel file.")] = None,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The column to predict, or a formula.")
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="The protocol to write; never overwritten.")
    ] = None,
    example: Annotated[str | None, Option(metavar="NAME", help="Copy delivery, practice or houses.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="The file's encoding, if not UTF-8.")] = None,
    decimal: Annotated[str | None, Option(metavar="MARK", help="The decimal mark, if in doubt.")] = None,
    separator: Annotated[str | None, Option(metavar="MARK", help="The separator, if in doubt.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Draft a commented protocol from a data file.

    \b
    Example:
      deliverycli init sales.csv --target price
      deliverycli init --example delivery
    """
    from deliverycli.cli.starting import start

    reading = {"encoding": encoding, "decimal": decimal, "separator": separator, "sheet": sheet}
    start(context.obj, data, target, example, output, reading)
