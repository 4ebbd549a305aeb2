"""The claims in some entries, each with its result."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from deliverycli.ledger.entries import Claim, Entry, Result
from deliverycli.ledger.records import Earlier, Headline


@dataclass(frozen=True)
class Scoring:
    entry: Entry
    claim: Claim
    headline: Headline | None  # None: no result was written yet
    in_ledger: bool  # in the one that the protocol names

    def as_earlier(self, same_rows: bool) -> Earlier:
        return Earlier(
            study=self.claim.study,
            candidate=self.claim.candidate,
            date=self.claim.date,
            standing=self.claim.verdict.standing,
            headline=self.headline,
            same_rows=same_rows,
            entry=self.entry.digest,
        )


def scorings(ledger: Sequence[Entry], elsewhere: Sequence[Entry] = ()) -> list[Scoring]:
    """Oldest first. A claim that stands in several ledgers counts once."""
    entries = [*ledger, *elsewhere]
    headlines = {e.body.claim: e.body.headline for e in reversed(entries) if isinstance(e.body, Result)}
    found: dict[str, Scoring] = {}
    for place, entry in enumerate(entries):
        if isinstance(claim := entry.body, Claim):
            found.setdefault(
                claim.nonce, Scoring(entry, claim, headlines.get(claim.nonce), place < len(ledger))
            )
    # Clocks differ between machines, so within the ledger its own order decides.
    others = sorted((scoring for scoring in found.values() if not scoring.in_ledger), key=_date)
    return list(heapq.merge((scoring for scoring in found.values() if scoring.in_ledger), others, key=_date))


def _date(scoring: Scoring) -> str:
    return scoring.claim.date
