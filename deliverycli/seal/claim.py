"""Taking a test through the ledger: first its claim, then its result.

`Claimant._next_claim` decides what the ledger gets, by these rules:

1. If this ledger has a claim with the same procedure, nothing is written, and the test is a replay.
2. Otherwise the test rows are compared with every known test and look (`seal.reuse`).
3. The same claim in another ledger is copied, unless this ledger gave the rows to another model.
4. Rows that are spent or in doubt are refused, unless the command's flags allow them (`ledger.rule`).
5. Fresh rows are not spent against the caller's objection.
6. The rival that was frozen as `previous` must still be the live model.
7. The new claim records its standing, and the grounds for it.
"""

import base64
import secrets
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from deliverycli.errors import ChainError, Failure, SealError
from deliverycli.evaluation.records import Evaluation
from deliverycli.format_1.records import Format1Fingerprints
from deliverycli.format_1.rows import may_hold
from deliverycli.ledger.entries import Entry, Scoring, scorings
from deliverycli.ledger.local_state import LocalState
from deliverycli.ledger.log import Log
from deliverycli.ledger.records import (
    AgainstPrevious,
    Claim,
    Headline,
    Look,
    Overlap,
    Procedure,
    Result,
    Ruling,
    Sealing,
    Standing,
    now,
)
from deliverycli.ledger.rule import Decision, Precedent, Reuse, decide
from deliverycli.models.records import Freezing
from deliverycli.protocol.sources import Simulation
from deliverycli.seal.custody import age
from deliverycli.seal.custody.handover import unlock
from deliverycli.seal.looks import note_keys, read_looks
from deliverycli.seal.procedure import CHECKSUMS
from deliverycli.seal.records import reserve_offer
from deliverycli.seal.results import kept_entries
from deliverycli.seal.reuse import Matcher, PriorUse
from deliverycli.seal.rivals import is_previous_outdated, previous_digest
from deliverycli.seal.rounds import first_round
from deliverycli.seal.sealed_rows import sealed_keys, splits_in_source, unlocked_keys
from deliverycli.seal.tried import count_tried
from deliverycli.store.splits import load_summary
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import listing

_MOST_LISTED = 10  # earlier results, doubts or overlaps in one claim
_STANDINGS: dict[Decision, Standing] = {
    Decision.CONFIRMATORY: "confirmatory",
    Decision.QUALIFIED: "qualified",
    Decision.EXPLORATORY: "exploratory",
}


class _Past(NamedTuple):
    """The earlier tests and looks, compared with the test rows."""

    tests: list[tuple[Scoring, PriorUse]]
    looks: list[Look]
    uses: list[PriorUse]  # of both

    @property
    def spent(self) -> list[tuple[Scoring, PriorUse]]:
        return [(scoring, use) for scoring, use in self.tests if use.reuse is Reuse.SPENT]

    @property
    def worst(self) -> Reuse:
        return max((use.reuse for use in self.uses), default=Reuse.NONE)


class Claimant:
    """One study's dealings with its ledger."""

    def __init__(self, study: Study, procedure: Procedure) -> None:
        self._study, self._procedure = study, procedure
        self._state = LocalState()
        self._matcher = Matcher(study, unlocked_keys(study), lambda: splits_in_source(study))

    def claim(self, asked: Ruling, objection: Failure | None = None) -> Scoring:
        """Returns once the ledger holds a claim with this procedure. Raises `SealError` if it may not.

        An `objection` is raised in place of a claim that would spend rows.
        """
        with self._state.locked():
            # The study's own folder may have come from another machine.
            elsewhere = [*self._state.entries_beside(self._log), *kept_entries(self._study)]
            if self._study.has_custodian:
                self._check_sealing([*self._log.read(), *elsewhere])
            self._log.append(lambda entries: self._next_claim(entries, elsewhere, asked, objection))
        own = self._own(scorings(self._log.entries, elsewhere), asked)
        assert own is not None
        if self._study.has_custodian:
            note_keys(own.claim, self._matcher.keys.rows)
        return own

    def record(self, scoring: Scoring, headline: Headline, shown: Evaluation) -> Entry:
        """Appends the claim's result and returns its entry. A replay finds it there, and writes nothing."""
        # Another release may draw other intervals round the same scores.
        if scoring.headline and not scoring.headline.agrees_with(headline, not scoring.older_release):
            raise self._spent(scoring, ["its figures on the test rows"], self._matcher.keys.rows.test.rows)
        previous = previous_digest(self._study)
        is_against_own = previous or self._study.protocol.data.round
        result = scoring.result or Result(
            date=now(),
            claim=scoring.claim.nonce,
            headline=headline,
            passed=shown.passed,
            previous=AgainstPrevious(model=previous, evaluation=shown) if is_against_own else None,
        )

        def recorded() -> list[Entry]:
            entries = self._log.entries
            return [e for e in entries if isinstance(e.body, Result) and e.body.claim == result.claim]

        if not recorded():
            with self._state.locked():
                self._log.append(lambda _: None if recorded() else result)
        return recorded()[0]

    def procedure_as_in(self, claim: Claim) -> Procedure:
        """The study's procedure, in the form in which it can be compared with this claim's."""
        if self._study.result(Step.FREEZE, Freezing).recorded_rival:
            # What rests on the lost rival cannot be compared, so the model's own predictions decide.
            own, theirs = self._procedure, claim.procedure
            known = {
                "settings": theirs.settings | own.settings,
                "splits": own.splits,
                "checksums": own.checksums[:CHECKSUMS] + theirs.checksums[CHECKSUMS:],
            }
            return theirs.model_copy(update=known)
        # Format 1 took the digest of the splits in another way.
        columns = self._matcher.keys.header.columns
        if not isinstance(claim.rows, Format1Fingerprints) or not may_hold(claim.rows.sketch, columns):
            return self._procedure
        splits = self._matcher.format_1_rows.splits_digest(load_summary(self._study))
        return self._procedure.model_copy(update={"splits": splits})

    @cached_property
    def _log(self) -> Log:
        return self._state.log(self._study)

    def _differences(self, claim: Claim) -> list[str]:
        return claim.procedure.differences(self.procedure_as_in(claim))

    def _own(self, history: Sequence[Scoring], asked: Ruling) -> Scoring | None:
        """An earlier claim with the same procedure, preferring one in the protocol's ledger."""
        same = [scoring for scoring in history if not self._differences(scoring.claim)]
        exact = [one for one in same if one.claim.procedure.files == self.procedure_as_in(one.claim).files]
        # Other bytes may hide another model, so whoever asks for the label exploratory gets a claim for it.
        usable = exact if exact or asked.standing == "exploratory" else same
        return min(usable, key=lambda scoring: not scoring.in_ledger, default=None)

    def _next_claim(
        self, ledger: Sequence[Entry], elsewhere: Sequence[Entry], asked: Ruling, objection: Failure | None
    ) -> Claim | None:
        """The claim to append, by the module's rules in their order; None if there is none to write."""
        history = scorings(ledger, elsewhere)
        own = self._own(history, asked)
        # Nothing else can matter to a replay, so nothing is compared.
        past = _Past([], [], []) if own and own.in_ledger else self._compare(history, [*ledger, *elsewhere])
        decision = decide(_precedent(own, past), past.worst, asked.standing)
        if decision is Decision.REPLAY:
            return None
        if own and decision is Decision.CARRY_OVER:
            return own.claim
        if decision is Decision.REFUSE_AS_SPENT:
            first, use = past.spent[0]
            raise self._spent(first, self._differences(first.claim), use.overlap.rows)
        if decision is Decision.REFUSE_AS_DOUBTFUL:
            raise self._in_doubt(past.uses)
        if objection and not past.spent:
            raise objection
        if is_previous_outdated(self._study, history):
            raise ChainError(
                "the model that was frozen as `previous` is not the live one, or its files are missing.",
                f"Restore {self._study.folder} if it was lost, and then: {self._study.command(Step.FREEZE)}",
            )
        return self._new_claim(self._ruling(_STANDINGS[decision], asked, past))

    def _compare(self, history: Sequence[Scoring], entries: Sequence[Entry]) -> _Past:
        tests = [(scoring, self._matcher.scored(scoring.claim)) for scoring in history]
        looks = read_looks(self._study, entries)
        return _Past(tests, looks, [*(use for _, use in tests), *self._matcher.looked_at(looks)])

    def _new_claim(self, ruling: Ruling) -> Claim:
        return Claim(
            date=now(),
            nonce=secrets.token_hex(16),
            study=self._study.protocol.name,
            candidate=self._study.result(Step.FREEZE, Freezing).model,
            procedure=self._procedure,
            ruling=ruling,
            rows=sealed_keys(self._study).rows,
            encrypted_rows=self._encrypted_keys(),
        )

    def _encrypted_keys(self) -> bytes | None:
        if not self._study.has_custodian:
            return None
        unlocked = unlock(self._study)
        return base64.b64encode(age.encrypt(unlocked.rows.to_json(), unlocked.record.key))

    def _check_sealing(self, entries: Sequence[Entry]) -> None:
        """Refuses encrypted rows that are not among the known sealings to their key."""
        # Anyone can encrypt rows to a public key.
        key, digest = unlock(self._study).record.key, sealed_keys(self._study).header.order
        sealed = [e.body.rows for e in entries if isinstance(e.body, Sealing) and e.body.key == key]
        if sealed and digest not in sealed:
            raise ChainError(
                f"the encrypted test rows ({digest[:12]}) are not among those that were sealed to this key.",
                "Restore the file that `seal` wrote. If it was sealed on another machine, test it there.",
            )
        if not sealed:
            self._study.progress.notice(
                f"No ledger here knows this seal: check that `seal` printed {digest[:12]}."
            )

    def _ruling(self, standing: Standing, asked: Ruling, past: _Past) -> Ruling:
        """The standing with its grounds: earlier results, doubts, small overlaps and the models tried."""
        uses = past.uses
        earlier = [
            scoring.as_earlier(same_rows=use.reuse is Reuse.SPENT)
            for scoring, use in past.tests
            if use.reuse > Reuse.SMALL
            or scoring.claim.study.casefold() == self._study.protocol.name.casefold()
            or self._matcher.builds_on(scoring.claim)
        ]
        listed = sorted(earlier, key=lambda result: not result.same_rows)[:_MOST_LISTED]
        reasons = [use.look.disclosure for use in uses if use.look and use.reuse is Reuse.DISCLOSED]
        monitored = [use.overlap for use in uses if use.reuse is Reuse.MONITORED]
        compared, frozen = count_tried(self._study)
        rows, history = self._matcher.keys.rows, [scoring for scoring, _ in past.tests]
        first = first_round(self._study, rows, history) if self._study.protocol.data.round else None
        return Ruling(
            standing=standing,
            disclosure="; ".join(filter(None, dict.fromkeys([*reasons, asked.disclosure]))) or None,
            doubts=() if any(result.same_rows for result in earlier) else _doubts(uses),
            earlier=tuple(result for result in earlier if result in listed),
            earlier_count=len(earlier),
            overlaps=_small_overlaps(uses),
            candidates_compared=compared,
            models_frozen=frozen,
            monitored=max(monitored, key=lambda found: found.rows, default=None),
            exported=self._matcher.exported(past.looks),
            first_round=first.as_earlier(same_rows=False) if first else None,
        )

    def _spent(self, first: Scoring, changed: list[str], shared: int) -> SealError:
        own, theirs = self._matcher.keys.rows.test, first.claim.keys
        lines = [
            "the test rows are spent.",
            f"The first result stands: {first.as_earlier(same_rows=True)} (entry {first.entry.digest[:12]}).",
        ]
        if changed and (theirs is None or theirs.test.digest == own.digest):
            lines.append(f"That test differs in {listing(changed)}.")
        else:
            lines.append(f"That study held about {shared:,} of these {own.rows:,} test rows.")
        if first.older_release:
            lines.append(
                f"It was made by {first.older_release}: if the study is unchanged, replay it with that."
            )
        if first.headline is None:
            lines.append("Only the claimed model can finish it: restore its protocol and run it.")
        command = self._study.command(Step.TEST, "--exploratory")
        return SealError(
            "\n  ".join(lines),
            f"Score this model with the label exploratory: {command}\n"
            f"Or, for a new claim, {_new_rows(self._study)}.",
        )

    def _in_doubt(self, uses: list[PriorUse]) -> SealError:
        doubtful = [use for use in uses if use.reuse is Reuse.DOUBTFUL]
        if all(use.changed for use in doubtful):
            back = "put back what changed, or "
        elif all(use.overlap.step in ("select", "export") for use in doubtful):
            back = "go back to the earlier split, or "
        else:
            back = ""
        return SealError(
            "\n  ".join(["the test rows are in doubt.", *(f"{d[0].upper()}{d[1:]}." for d in _doubts(uses))]),
            "Say why the test is still fair, and it is labelled qualified: "
            f'{self._study.command(Step.TEST)} --disclose "REASON"\n'
            f"Or {back}{_new_rows(self._study)}.",
        )


def _new_rows(study: Study) -> str:
    """The advice on how this kind of study gets fresh test rows."""
    data = study.protocol.data
    if offer := reserve_offer(data):
        return offer
    if isinstance(data, Simulation):
        return "draw new test rows with another data.seeds.test"
    if data.seal:
        return "ask the custodian to seal new rows that played no part"
    if data.test_last:
        return f"wait until the file has grown by another {data.test_last}"
    later = ", or as later rows from data.test_from on" if study.protocol.time else ""
    return f"bring new rows that played no part, as data.test_path{later}"


def _precedent(own: Scoring | None, past: _Past) -> Precedent:
    """Where a claim with this very procedure stands already."""
    if own is None:
        return Precedent.NOWHERE
    if own.in_ledger:
        return Precedent.THIS_LEDGER
    rivals = [
        scoring.claim
        for scoring, _ in past.spent
        if scoring.in_ledger
        and (scoring.claim.ruling.standing != "exploratory" or scoring.claim.date < own.claim.date)
    ]
    # An exploratory result takes nothing from a rival, so it can move anywhere.
    is_outranked = rivals and own.claim.ruling.standing != "exploratory"
    return Precedent.OUTRANKED if is_outranked else Precedent.ANOTHER_LEDGER


def _doubts(uses: list[PriorUse]) -> tuple[str, ...]:
    doubts = (use.doubt for use in uses if use.reuse in (Reuse.DISCLOSED, Reuse.DOUBTFUL))
    return tuple(dict.fromkeys(doubts))[:_MOST_LISTED]


def _small_overlaps(uses: list[PriorUse]) -> tuple[Overlap, ...]:
    """The largest small overlap with each study, whose selects and tests hold much the same rows."""
    small = [use.overlap for use in uses if use.reuse is Reuse.SMALL and use.overlap.rows]
    largest = {found.study: found for found in sorted(small, key=lambda found: found.rows)}
    return tuple(largest.values())[:_MOST_LISTED]
