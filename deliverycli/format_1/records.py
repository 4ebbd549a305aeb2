"""How format 1 described a set of rows, in ledger entries and in the local notes of looks."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from deliverycli.records import Record

MANTISSA_BITS = 23
KEY_RANGE = 2**64
RELEASES = {1: "deliverycli 0.1.0", 2: "deliverycli 0.2.0"}  # by the format that each wrote
RELEASE = RELEASES[1]

_Share = Annotated[float, Field(ge=0, le=1)]


class Rounding(Record):
    """Keeps the leading `bits` of `abs(value) + floor`, so that a value saved with fewer digits agrees."""

    bits: Annotated[int, Field(ge=0, le=MANTISSA_BITS)]
    floor: Annotated[float, Field(ge=0, le=1024)]


class View(Record):
    """A way to give each row a key. Each view ignores some edit, so together they know a re-saved row."""

    columns: Annotated[tuple[str, ...], Field(min_length=1)]
    has_target: bool
    roundings: tuple[tuple[Rounding, tuple[int, ...]], ...] = ()  # each with its positions in `columns`


class ViewSample(Record):
    """The keys, under one view, that fall below the sketch's ceiling."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    view: View
    chance: _Share  # how often an unrelated row of the same kind has one of these rows' keys
    keys: bytes  # the low 32 bits of each, sorted, little-endian

    @model_validator(mode="after")
    def _holds_whole_keys(self) -> Self:
        if len(self.keys) % 4:
            raise ValueError("the keys are cut short")
        return self


class ViewSketch(Record):
    columns: tuple[str, ...]  # the source's, in its order, to recognise a renamed one by its place
    rows: Annotated[int, Field(ge=0, le=2**53)]
    ceiling: Annotated[int, Field(ge=0, lt=KEY_RANGE)]
    digest: str  # of all the rows, in any order
    samples: tuple[ViewSample, ...]  # the most exacting view first


class Format1Fingerprints(Record):
    """The rows of one study, and what it predicts."""

    target_columns: tuple[str, ...]  # in the source
    target_formulas: tuple[str, ...]  # that derive the target from them
    test_rows: int
    test_digest: str
    sketch: ViewSketch  # of all three splits
    column_digests: dict[str, str] = Field(default_factory=dict)  # likewise; without ids and groups


class Format1Look(Record):
    """Rows whose scores were seen without a test, and so may have guided a choice."""

    format: Literal[1] = 1
    study: str
    date: str
    step: Literal["select", "stress"]
    split: str  # the study's settings at the time
    sketch: ViewSketch
