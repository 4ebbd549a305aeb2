"""The ledger's entries, and the bytes that chain each to the one before."""

import heapq
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, ValidationError

from deliverycli.errors import LedgerError
from deliverycli.format_1.records import RELEASES
from deliverycli.ledger.records import Claim, Earlier, Headline, Look, Result, Sealing, Start
from deliverycli.records import Record
from deliverycli.store.manifest import sha256

FORMAT = 3
MAX_BYTES = 2**31  # an entry holds up to 32 bytes for each test row
ENTRY_NAME = re.compile(r"[0-9]{6}\.json")

# The digest covers every byte after its own line. Every later format must open with these two lines too.
_OPENING = re.compile(rb'\{"digest": "([0-9a-f]{64})",(\n  "format": ([0-9]{1,9}),)')


Body = Start | Sealing | Look | Claim | Result


class _Stored(Record):
    format: int
    number: int
    previous: str | None
    ledger: str | None  # the digest of the first entry
    body: Annotated[Body, Field(discriminator="kind")]


@dataclass(frozen=True)
class Entry:
    format: int
    number: int
    digest: str
    previous: str | None
    ledger: str
    body: Body
    content: bytes


def entry_name(number: int) -> str:
    return f"{number:06}.json"


def encode(body: Body, last: Entry | None) -> bytes:
    """The entry that follows `last`."""
    number, previous, ledger = (last.number + 1, last.digest, last.ledger) if last else (0, None, None)
    stored = _Stored(format=FORMAT, number=number, previous=previous, ledger=ledger, body=body)
    rest = stored.to_json().removeprefix(b"{")
    return b'{"digest": "%b",%b' % (sha256(rest).encode(), rest)


def decode(content: bytes, place: str) -> Entry:
    """Parses an entry, or raises `LedgerError` if any byte has changed. `place` names the file."""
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
    return Entry(
        stored.format, stored.number, digest, stored.previous, stored.ledger or digest, stored.body, content
    )


def decode_next(content: bytes, last: Entry | None, place: str) -> Entry:
    """Parses an entry that must follow `last` in the hash chain."""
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


@dataclass(frozen=True)
class Scoring:
    """A claim, with its result."""

    entry: Entry
    claim: Claim
    result: Result | None  # None: it was not written yet
    in_ledger: bool  # in the one that the protocol names

    @property
    def headline(self) -> Headline | None:
        return self.result.headline if self.result else None

    @property
    def older_release(self) -> str | None:
        """The release that made the claim, if it wrote an earlier format."""
        return RELEASES.get(self.entry.format if self.claim.keys else 1)

    def as_earlier(self, same_rows: bool) -> Earlier:
        return Earlier(
            study=self.claim.study,
            candidate=self.claim.candidate,
            date=self.claim.date,
            standing=self.claim.ruling.standing,
            headline=self.headline,
            same_rows=same_rows,
            entry=self.entry.digest,
        )


def scorings(ledger: Sequence[Entry], elsewhere: Sequence[Entry] = ()) -> list[Scoring]:
    """The claims in these entries with their results, oldest first and each once."""
    entries = [*ledger, *elsewhere]
    results = {e.body.claim: e.body for e in reversed(entries) if isinstance(e.body, Result)}
    found: dict[str, Scoring] = {}
    for place, entry in enumerate(entries):
        if isinstance(claim := entry.body, Claim):
            scoring = Scoring(entry, claim, results.get(claim.nonce), in_ledger=place < len(ledger))
            found.setdefault(claim.nonce, scoring)
    # Clocks differ between machines, so within the ledger its own order decides.
    others = sorted((scoring for scoring in found.values() if not scoring.in_ledger), key=_date)
    return list(heapq.merge((scoring for scoring in found.values() if scoring.in_ledger), others, key=_date))


def _date(scoring: Scoring) -> str:
    return scoring.claim.date
