"""The ledger's entries, and the bytes that chain each to the one before."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from deliverycli.errors import LedgerError
from deliverycli.ledger.records import Headline, Ruling
from deliverycli.ledger.sketches import Subject
from deliverycli.records import Record
from deliverycli.store.hashing import sha256

FORMAT = 1
MAX_BYTES = 32 * 2**20
ENTRY_NAME = re.compile(r"[0-9]{6}\.json")

# The digest covers every byte after its own line. Every later format must open with these two lines too.
_OPENING = re.compile(rb'\{"digest": "([0-9a-f]{64})",(\n  "format": ([0-9]{1,9}),)')


class Procedure(Record):
    """All that decides a test's numbers. Two claims with the same procedure are one result."""

    settings: dict[str, str]  # a digest of each section's resolved values
    splits: str  # a digest of the values in all three splits
    probes: tuple[float, ...]  # weighted sums of predictions for development rows, which show changed code
    tolerance: float  # as model bytes can differ between machines

    def differences(self, other: "Procedure") -> list[str]:
        sections = self.settings | other.settings
        found = [f"`{name}`" for name in sections if self.settings.get(name) != other.settings.get(name)]
        found += ["the values of its splits"] * (self.splits != other.splits)
        return found or ([] if self._predicts_as(other) else ["its predictions"])

    def _predicts_as(self, other: "Procedure") -> bool:
        tolerance = min(self.tolerance, other.tolerance)
        gaps = (abs(mine - theirs) for mine, theirs in zip(self.probes, other.probes, strict=True))
        return len(self.probes) == len(other.probes) and all(gap <= tolerance for gap in gaps)


class Start(Record):
    """A ledger's first entry, which tells it from any other."""

    kind: Literal["start"] = "start"
    date: str
    nonce: str


class Claim(Record):
    """Written before a test row is opened."""

    kind: Literal["claim"] = "claim"
    date: str
    nonce: str  # names the claim, in whichever ledgers it stands
    study: str
    candidate: str
    source: str | None  # a digest of the data file's full path
    procedure: Procedure
    verdict: Ruling
    subject: Subject


class Result(Record):
    """Written before the result is shown."""

    kind: Literal["result"] = "result"
    date: str
    claim: str  # its nonce
    headline: Headline


Body = Start | Claim | Result


class _Stored(Record):
    format: int
    number: int
    previous: str | None
    ledger: str | None  # the digest of the first entry
    body: Annotated[Body, Field(discriminator="kind")]


@dataclass(frozen=True)
class Entry:
    number: int
    digest: str
    previous: str | None
    ledger: str
    body: Body
    content: bytes


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"


def entry_name(number: int) -> str:
    return f"{number:06}.json"


def encode(body: Body, last: Entry | None) -> bytes:
    """The entry that follows `last`."""
    number, previous, ledger = (last.number + 1, last.digest, last.ledger) if last else (0, None, None)
    stored = _Stored(format=FORMAT, number=number, previous=previous, ledger=ledger, body=body)
    rest = stored.to_json().removeprefix(b"{")
    return b'{"digest": "%b",%b' % (sha256(rest).encode(), rest)


def decode(content: bytes, place: str) -> Entry:
    """Raises `LedgerError` unless every byte is as it was written. `place` names the file."""
    opening = _OPENING.match(content)
    if not opening or len(content) > MAX_BYTES:
        raise damaged(f"{place} is not a ledger entry")
    if sha256(memoryview(content)[opening.start(2) :]) != opening[1].decode():
        raise damaged(f"{place} has changed since it was written")
    if int(opening[3]) > FORMAT:
        raise LedgerError(
            f"{place} has format {int(opening[3])}, and this deliverycli reads up to format {FORMAT}.",
            "A newer release wrote it: upgrade deliverycli.",
        )
    try:
        stored = _Stored.model_validate_json(content)
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))[:80]
        raise damaged(f"{place} cannot be read{where and f' at {where}'}") from None
    digest = opening[1].decode()
    return Entry(stored.number, digest, stored.previous, stored.ledger or digest, stored.body, content)


def decode_next(content: bytes, last: Entry | None, place: str) -> Entry:
    entry = decode(content, place)
    expected = (last.number + 1, last.digest) if last else (0, None)
    if (entry.number, entry.previous) != expected or isinstance(entry.body, Start) != (last is None):
        raise damaged(f"{place} does not follow from the entry before it")
    return entry


def damaged(problem: str) -> LedgerError:
    return LedgerError(
        f"{problem}.",
        "Put it back from a backup, or from copies/ in the deliverycli home of a machine that has seen it.",
    )
