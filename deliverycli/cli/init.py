"""The init command's options and help."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

_Many = list[str] | None


def init(
    context: Context,
    data: Annotated[Path | None, Argument(metavar="DATA", help="A CSV, TSV, Parquet or Excel file.")] = None,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The column to predict, or a formula.")
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="The protocol to write; only an unedited draft is replaced.")
    ] = None,
    after: Annotated[_Many, Option(metavar="COLUMN", help="It is not known at prediction.")] = None,
    feature: Annotated[
        _Many, Option(metavar="COLUMN", help="It is known, and its values come again.")
    ] = None,
    group: Annotated[_Many, Option(metavar="COLUMN", help="You predict for new values of it.")] = None,
    place: Annotated[_Many, Option(metavar="COLUMN,COLUMN", help="You predict for new areas.")] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="It orders the rows in time; or row_number(), or none.")
    ] = None,
    series: Annotated[_Many, Option(metavar="COLUMN", help="It names a series.")] = None,
    horizon: Annotated[
        str | None, Option(metavar="SPAN", help="How far ahead, such as 28d; none if no past is known.")
    ] = None,
    objective: Annotated[
        str | None, Option(metavar="AIM", help="Predict the median, the mean or a quantile such as 0.9.")
    ] = None,
    assume: Annotated[
        str | None, Option(metavar="careful", help="Take the careful answer to each open question.")
    ] = None,
    example: Annotated[str | None, Option(metavar="NAME", help="Copy delivery, practice or houses.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="The file's encoding, if not UTF-8.")] = None,
    decimal: Annotated[str | None, Option(metavar="MARK", help="The decimal mark, if in doubt.")] = None,
    separator: Annotated[str | None, Option(metavar="MARK", help="The separator, if in doubt.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Draft a commented protocol from a data file. At a terminal it asks what no file can tell.

    \b
    Example:
      deliverycli init sales.csv --target price
      deliverycli init sales.csv --target price --after refund --group store
      deliverycli init --example delivery
    """
    from deliverycli.cli.starting import start

    reading = {"encoding": encoding, "decimal": decimal, "separator": separator, "sheet": sheet}
    many = {"--after": after, "--feature": feature, "--group": group, "--place": place, "--series": series}
    one = {"--time": time, "--horizon": horizon, "--objective": objective, "--assume": assume}
    flags = [word for flag, values in many.items() for value in values or () for word in (flag, value)]
    flags += [word for flag, value in one.items() if value is not None for word in (flag, value)]
    start(context.obj, data, target, example, output, reading, flags)
