"""The few shapes that all terminal output is set in. Users' text passes through here as text."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from deliverycli.cli.terminal import visible
from deliverycli.report.page import TextTable, Tone

Parts = list[RenderableType]
Cell = str | Text

_INDENT = (0, 0, 0, 2)
_TONE_STYLES = {"good": "bold green", "warn": "yellow", "bad": "bold red", "plain": ""}


def styled(text: object, style: str = "") -> Text:
    return Text(visible(text), style)


def toned(text: object, tone: Tone) -> Text:
    return styled(text, _TONE_STYLES[tone])


def heading(title: str, summary: Cell, note: str = "") -> Text:
    """A step's first line, as `Select  forest wins  (up to date)`."""
    return Text.assemble(
        styled(title, "bold"), "  ", _text(summary), styled(f"  ({note})" if note else "", "dim")
    )


def paragraph(text: Cell, style: str = "") -> RenderableType:
    return Padding(_text(text), _INDENT, style=style, expand=False)


def unbroken(label: str, text: object) -> Text:
    """A command or a path after its label, on one line however long."""
    return Text.assemble(styled(label, "dim"), " ", styled(text, "cyan"), no_wrap=True)


def table(
    header: Sequence[str], rows: Iterable[Sequence[Cell]], numbers: Iterable[int] = ()
) -> RenderableType:
    """An indented table, ruled if it has a header. The columns at the positions in `numbers` align right."""
    body = [[_text(cell) for cell in row] for row in rows]
    grid = Table(
        box=box.SIMPLE_HEAD if header else None,
        show_header=bool(header),
        show_edge=False,
        pad_edge=False,
        header_style="dim",
        border_style="dim",
    )
    right = set(numbers)
    for position, title in enumerate(header or [""] * len(body[0] if body else ())):
        grid.add_column(styled(title), justify="right" if position in right else "left", overflow="fold")
    for row in body:
        grid.add_row(*row)
    return Padding(grid, _INDENT, expand=False)


def result_table(results: TextTable) -> Parts:
    """One of the report's tables, with its note."""
    rows = [[toned(cell, cell.tone) for cell in row] for row in results.cells]
    numbers = [position for position, side in enumerate(results.align) if side == "r"]
    grid = table(results.head, rows, numbers)
    return [grid, paragraph(results.note, "dim")] if results.note else [grid]


def _text(cell: Cell) -> Text:
    return cell if isinstance(cell, Text) else styled(cell)
