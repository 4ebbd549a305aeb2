"""What a report says, apart from how it is set. Every string is plain text, to be escaped by the writer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIRST_WORRIES = 4  # as many as a first screen holds
MOST_BARS = 12  # in one chart

Tone = Literal["good", "warn", "bad", "plain"]


@dataclass(frozen=True)
class TableCell:
    text: str
    note: str = ""
    tone: Tone = "plain"
    is_code: bool = False

    def __str__(self) -> str:
        return f"{self.text} ({self.note})" if self.note else self.text


@dataclass(frozen=True)
class TextTable:
    """A table. `align` has a letter for each column: l for text, r for numbers."""

    head: Sequence[str]
    align: str
    rows: Sequence[Sequence[str | TableCell]]
    note: str = ""

    @property
    def cells(self) -> list[list[TableCell]]:
        return [
            [cell if isinstance(cell, TableCell) else TableCell(cell) for cell in row] for row in self.rows
        ]


@dataclass(frozen=True)
class Remark:
    """One thing to know, under a short label."""

    label: str
    tone: Tone
    text: str
    note: str = ""


@dataclass(frozen=True)
class Remarks:
    items: Sequence[Remark]


@dataclass(frozen=True)
class ShellCommand:
    text: str


@dataclass(frozen=True, eq=False)
class Chart:
    """A chart that is drawn only if a writer asks for it."""

    title: str
    caption: str
    plot: "Callable[[Axes], None]"


@dataclass(frozen=True)
class Grid:
    """Charts and tables, set side by side where there is room."""

    cells: Sequence[Chart | TextTable]
    small: bool = False
    intro: str = ""  # how to read the charts


@dataclass(frozen=True)
class Folded:
    """Detail that is shown on request."""

    title: str
    blocks: "Sequence[Block]"


Block = str | TextTable | Remarks | ShellCommand | Grid | Folded


@dataclass(frozen=True)
class PageSection:
    title: str
    blocks: Sequence[Block]
    label: str = ""  # which rows it is about


@dataclass(frozen=True)
class Tile:
    """A headline number."""

    title: str
    value: str
    unit: str
    lines: Sequence[str]
    tone: Tone = "plain"


@dataclass(frozen=True)
class Page:
    """A first screen, and the sections below it."""

    name: str
    subtitle: str
    standing: Sequence[Remark]  # the first is the verdict
    tiles: Sequence[Tile]
    weaknesses: Sequence[Remark]  # the gravest first
    lead_chart: Chart | None
    sections: Sequence[PageSection]
    main_effects: str = ""  # which the first section shows
    next_steps: Sequence[Block] = ()  # for a study that the audit stopped; they stand in for the weaknesses

    @property
    def charts(self) -> list[Chart]:
        grids = [block for section in self.sections for block in section.blocks if isinstance(block, Grid)]
        cells = [self.lead_chart, *(cell for grid in grids for cell in grid.cells)]
        return [cell for cell in cells if isinstance(cell, Chart)]
