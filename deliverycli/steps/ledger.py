"""Start a shared ledger, and list a ledger's claims."""

from deliverycli.errors import UsageError
from deliverycli.ledger.entries import scorings
from deliverycli.ledger.local_state import LocalState, is_shared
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
    state = LocalState()
    log = state.log(study)
    with state.locked():
        added = log.create()
    return Created(ledger=log.storage.label, added=added, entries=len(log.entries))


def show(study: Study) -> Listing:
    state = LocalState()
    log = state.log(study)
    entries = state.read(study, log)
    claims = (
        Listed(
            number=scoring.entry.number,
            entry=scoring.entry.digest,
            date=scoring.claim.date,
            study=scoring.claim.study,
            candidate=scoring.claim.candidate,
            standing=scoring.claim.ruling.standing,
            disclosure=scoring.claim.ruling.disclosure,
            headline=scoring.headline,
        )
        for scoring in scorings(entries)
    )
    return Listing(ledger=log.storage.label, entries=len(entries), claims=tuple(claims))
