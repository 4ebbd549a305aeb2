"""Where a study's rows come from: a simulation, files, a database or a data frame."""

import math
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PlainSerializer,
    Tag,
    model_validator,
)

from deliverycli.protocol.columns import Horizon
from deliverycli.protocol.queries import checked_address
from deliverycli.protocol.section import (
    Count,
    Expression,
    FilePath,
    NonNegative,
    Number,
    Section,
    Seed,
    Share,
    SpanText,
    Text,
    Texts,
    Whole,
    matching,
)
from deliverycli.wording import listing

MAX_SIMULATED_ROWS = 50_000_000
MAX_CELLS = 1_000_000_000

SimulatedRows = Annotated[Count, Field(le=MAX_SIMULATED_ROWS)]
Size = Annotated[Number, Field(gt=0)]
Address = Annotated[Text, AfterValidator(checked_address)]
Sql = Annotated[Text, matching(str.strip, "is no query", "Write one such as: select * from sales")]

# What manifests and messages call rows that have no path.
QUERY, FRAME = "data.query", "the data frame"


class Draw(Section):
    """How one simulated column is made: exactly one of these keys."""

    uniform: tuple[Number, Number] | None = None
    """[low, high]"""
    integers: tuple[Whole, Whole] | None = None
    """[low, high], both included"""
    bernoulli: Share | None = None
    """The chance of true."""
    normal: tuple[Number, NonNegative] | None = None
    """[mean, standard deviation]"""
    lognormal: tuple[Number, NonNegative] | None = None
    """[mean, standard deviation] of the logarithm"""
    choice: tuple[Text, ...] | dict[str, NonNegative] | None = None
    """Equally likely values, or each value mapped to its weight."""
    formula: Expression | None = None
    """An expression over the names drawn above."""

    @model_validator(mode="after")
    def _is_one_sound_rule(self) -> Self:
        given = [name for name, value in self if value is not None]
        if len(given) != 1:
            raise ValueError(
                f"a draw takes one rule, and has {listing(given) or 'none'}",
                f"Give one of {listing(type(self).model_fields, 'or')}.",
            )
        ends = self.uniform or self.integers
        if ends and ends[0] > ends[1]:
            raise ValueError(f"{given[0]} runs backwards", "Put the lower end first.")
        if ends and ends[1] - ends[0] == math.inf:
            raise ValueError(f"{given[0]} is too wide to draw from", "Bring its ends closer.")
        if self.choice == () or (isinstance(self.choice, dict) and not any(self.choice.values())):
            raise ValueError("choice has nothing to choose", "List values, or map each to a weight above 0.")
        return self


class SimulatedSizes(Section):
    train: SimulatedRows
    validation: SimulatedRows
    test: SimulatedRows


class Seeds(Section):
    train: Seed = 1
    validation: Seed = 2
    test: Seed = 3

    @model_validator(mode="after")
    def _differ(self) -> Self:
        if len({self.train, self.validation, self.test}) < 3:
            raise ValueError("two splits share a seed, so they would share values", "Give each its own.")
        return self


class Rounds(Section):
    """A second test, held back from the first."""

    reserve: Annotated[Number, Field(gt=0, lt=1)] | None = None
    """A further share of the rows, which stays sealed until round 2."""
    round: Annotated[Whole, Field(ge=1, le=2), AfterValidator(lambda n: None if n == 1 else n)] | None = None
    """2 makes the reserve the test, and gives the first test to development."""

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        if self.round and not self.reserve:
            raise ValueError(
                "round 2 tests on the reserve, and there is none",
                "Put back the reserve that the first test had. If it had none, remove round.",
            )
        if self.reserve and getattr(self, "test_last", None):
            raise ValueError(
                "reserve and test_last both take the latest rows",
                "Remove one. Under test_last, each new period is a second chance.",
            )
        return self


class Simulation(Rounds):
    source: Literal["simulation"] = "simulation"
    sizes: SimulatedSizes
    """Rows in each split."""
    seeds: Seeds = Field(default_factory=Seeds)
    """One seed for each split."""
    draw: dict[str, Draw]
    """Drawn in order. Names that are not under `columns` are not saved."""
    hide: dict[str, Share] = Field(default_factory=dict)
    """A column mapped to the chance that its value is hidden."""

    @model_validator(mode="after")
    def _is_feasible(self) -> Self:
        if undrawn := [name for name in self.hide if name not in self.draw]:
            raise ValueError(
                f"hide names {listing(map(repr, undrawn))}, which is not drawn", "Name an entry of draw."
            )
        if sum(size for _, size in self.sizes) * len(self.draw) > MAX_CELLS:
            raise ValueError(f"the simulation has over {MAX_CELLS:,} cells", "Draw fewer rows or columns.")
        return self


class Sizes(Section):
    """Counts of rows, or fractions of them."""

    train: Size | None = None
    validation: Size | None = None
    test: Size | None = None

    @model_validator(mode="after")
    def _add_up(self) -> Self:
        given = {name: size for name, size in self if size is not None}
        for name, size in given.items():
            if size > 1 and size % 1:
                raise ValueError(f"{name} is {size:g} rows", "Give a whole count, or a fraction such as 0.2.")
        total = round(sum(size for size in given.values() if size < 1), 9)
        if total > 1:
            raise ValueError(f"the fractions add up to {total:g}", "Make them add up to 1 at most.")
        return self


def _as_moment(value: Any) -> Any:
    if isinstance(value, int | float):
        return float(value)
    try:
        moment = datetime.fromisoformat(str(value))
        return moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise ValueError(f"{value!r} is not a date", "Write it year first, as in 2024-03-31.") from None


def _without_zone(value: float | datetime) -> float | datetime:
    return value.replace(tzinfo=None) if isinstance(value, datetime) else value


def _text_encoding(name: str) -> str:
    try:
        "a".encode(name).decode(name, errors="surrogateescape")
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is no encoding", "Name one such as utf-8, cp1252 or utf-16.") from None
    return name


def _as_separator(value: Any) -> Any:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(str(value), str(value))
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n\0':
        raise ValueError(
            f"{value!r} cannot separate cells", 'Give one sign in quotes, such as ";", or tab or space.'
        )
    return separator


class Reading(Section):
    """How a file is read."""

    missing: Texts = ()
    """Extra codes for a missing value, in every column."""
    encoding: Annotated[Text, AfterValidator(_text_encoding)] = "utf-8"
    """The text's encoding, such as cp1252 or utf-16."""
    separator: Annotated[str, BeforeValidator(_as_separator)] | None = None
    """The character between cells. Comma, semicolon, tab, | and spaces are recognised without it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of every number in the file. Default: the one that its first rows show."""
    sheet: Text | None = None
    """The sheet of a workbook that has several."""

    @property
    def is_format_1(self) -> bool:
        return isinstance(self, FrozenReading) and self.format == 1


class FrozenReading(Reading):
    """How a study's file was read, so that other rows are read alike."""

    format: int = 1
    """Under format 1, levels that differ in case stay apart, 9999-12-31 is a date, and offsets give UTC."""


class Files(Rounds, Reading):
    source: Literal["file", "database", "frame"] = "file"
    path: FilePath | None = None
    """The rows to split, as a file, folder or pattern; beside ready-made splits, the training rows."""
    database: Address | None = None
    """In place of `path`, an address such as sqlite:///shop.db. `${NAME}` is an environment variable."""
    query: Sql | None = None
    """The SQL that selects the rows from `database`."""
    sizes: Sizes = Field(default_factory=Sizes)
    """Default: 0.6, 0.2 and 0.2."""
    seed: Seed = 0
    """Decides which units fall in which split."""
    validation_path: FilePath | None = None
    """Ready-made validation rows."""
    test_path: FilePath | None = None
    """Ready-made test rows."""
    seal: FilePath | None = None
    """The record of a custodian's seal, under which `test_path` is encrypted; `seal` writes it."""
    test_from: (
        Annotated[float | datetime, BeforeValidator(_as_moment), PlainSerializer(_without_zone)] | None
    ) = None
    """Rows from this date (or number) on, by the `time` column, are the test rows."""
    test_last: SpanText | None = None
    """The last period of the `time` column, such as 30d or 1mo, is the test."""
    series: Texts | None = None
    """The columns that name one series, such as a store. Lags and windows stay within it."""
    horizon: Horizon | None = None
    """How far ahead predictions are made, such as 1d, or [1d, 28d] for every step between the two."""
    new_groups: bool | None = None
    """Keeps each group column's values in one split, even beside a time, by leaving rows out."""
    where: Expression | None = None
    """Keeps only the rows for which it is true."""
    key: Texts = ()
    """Columns that name a row without a group or id; with the target, also those in which copies agree."""

    @property
    def main(self) -> str:
        """The name of the rows to split."""
        return self.path or (QUERY if self.query else FRAME)

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        if self.path and (self.database or self.query):
            raise ValueError("path and a database both name the rows", "Keep path, or database and query.")
        if bool(self.database) != bool(self.query):
            raise ValueError(
                "database and query go together",
                "Give both, as in database: sqlite:///shop.db and query: select * from sales",
            )
        if not (self.path or self.query or self.source == "frame"):
            raise ValueError("data names no rows", "Add path: rows.csv, or database and query.")
        return self

    @model_validator(mode="after")
    def _has_one_test(self) -> Self:
        if self.seal and not (self.validation_path and self.test_path):
            raise ValueError("a seal needs validation_path and test_path", "Put back what `seal` wrote.")
        given = [key for key in ("test_path", "test_from", "test_last") if getattr(self, key) is not None]
        if len(given) > 1:
            raise ValueError(f"{given[0]} and {given[1]} both name the test rows", "Remove one.")
        return self


def _source_of(data: Any) -> Any:
    if isinstance(data, dict):
        source = str(data.get("source", "simulation" if "draw" in data else "file"))
    else:
        source = getattr(data, "source", "file")
    return "file" if source in ("database", "frame") else source


DataSource = Annotated[
    Annotated[Simulation, Tag("simulation")] | Annotated[Files, Tag("file")], Discriminator(_source_of)
]


class Population(Section):
    """Labelled rows to stress the frozen model with: a changed simulation, files, or a query."""

    size: SimulatedRows | None = None
    """Rows to simulate."""
    seed: Seed | None = None
    """The simulation's seed."""
    draw: dict[str, Draw] = Field(default_factory=dict)
    """Replaces entries of `data.draw`, in place."""
    path: FilePath | None = None
    """A file, folder or pattern with the study's columns."""
    database: Address | None = None
    """The address for `query`. Default: `data.database`."""
    query: Sql | None = None
    """The SQL that selects the rows, in place of `path`."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        remedy = "Give size and seed (and draw) to simulate rows, or path or query to read them."
        if self.path and (self.query or self.database):
            raise ValueError("path and a database both name the rows", remedy)
        if (is_read := self.path or self.query) and (self.size or self.draw or self.seed is not None):
            raise ValueError("a population is simulated or read, not both", remedy)
        if not is_read and (self.size is None or self.seed is None):
            raise ValueError("a population needs rows", remedy)
        return self
