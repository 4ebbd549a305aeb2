"""Start a shared ledger, and list a ledger's claims."""

from deliverycli.errors import UsageError
from deliverycli.ledger.history import scorings
from deliverycli.ledger.home import Home, is_shared
from deliverycli.ledger.records import Headline, Standing
from deliverycli.records import Record, stored_as
from deliverycli.store.study import Study


class Created(Record):
    ledger: str
    added: int  # 0 if it was there already; over 1 if entries that this machine had seen were put back
    entries: int


class Listed(Record):
    number: int
    entry: str
    date: str
    study: str
    candidate: str
    standing: Standing = stored_as("level")
    disclosure: str | None
    headline: Headline | None  # None: claimed, and not finished


class Listing(Record):
    ledger: str
    entries: int  # its start, the claims and their results
    claims: tuple[Listed, ...]


def create(study: Study) -> Created:
    if not is_shared(study):
        raise UsageError(
            f"{study.path} names no shared ledger, and the local one starts by itself.",
            "To share one, add `ledger: {folder: PATH}` or `ledger: {git: REMOTE}` to the protocol.",
        )
    home = Home()
    book = home.book(study)
    with home.locked():
        added = book.create()
    return Created(ledger=book.storage.label, added=added, entries=len(book.entries))


def show(study: Study) -> Listing:
    home = Home()
    book = home.book(study)
    entries = home.read(study, book)
    claims = (
        Listed(
            number=scoring.entry.number,
            entry=scoring.entry.digest,
            date=scoring.claim.date,
            study=scoring.claim.study,
            candidate=scoring.claim.candidate,
            standing=scoring.claim.verdict.standing,
            disclosure=scoring.claim.verdict.disclosure,
            headline=scoring.headline,
        )
        for scoring in scorings(entries)
    )
    return Listing(ledger=book.storage.label, entries=len(entries), claims=tuple(claims))
