"""Takes a test through the ledger: first its claim, then its result."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from deliverycli.ledger.entries import Entry, Result, now
from deliverycli.ledger.history import Scoring, scorings
from deliverycli.ledger.home import Home, is_shared
from deliverycli.ledger.records import Headline
from deliverycli.ledger.rule import Request, decide, find_own
from deliverycli.store.study import Study

if TYPE_CHECKING:
    from deliverycli.ledger.matching import Matcher


class Clerk:
    def __init__(self, study: Study, kept: Sequence[Entry]) -> None:
        """`kept` are the entries in the study's own folder, which may have come from another machine."""
        self._home = Home()
        self._book = self._home.book(study)
        self._starts_itself = not is_shared(study)
        self._kept = kept

    def claim(self, request: Request, matcher: "Matcher") -> Scoring:
        """Returns once the ledger holds a claim with this procedure. Raises `SealError` if it may not."""
        with self._home.locked():
            if self._starts_itself:
                self._book.create()
            elsewhere, uses = [*self._home.entries_beside(self._book), *self._kept], self._home.uses()
            self._book.settle(lambda entries: decide(request, scorings(entries, elsewhere), uses, matcher))
        own = find_own(request.claim, scorings(self._book.entries, elsewhere))
        assert own is not None
        return own

    def record(self, scoring: Scoring, headline: Headline) -> Entry:
        """The entry with the claim's result. A replay finds it there, and writes nothing."""
        result = Result(date=now(), claim=scoring.claim.nonce, headline=scoring.headline or headline)

        def recorded() -> Entry | None:
            entries = self._book.entries
            return next(
                (e for e in entries if isinstance(e.body, Result) and e.body.claim == result.claim), None
            )

        if not recorded():
            with self._home.locked():
                self._book.settle(lambda _: None if recorded() else result)
        entry = recorded()
        assert entry is not None
        return entry
