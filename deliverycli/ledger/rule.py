"""The once-only rule, the same for every kind of ledger. It reads and writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from deliverycli.ledger import refusals
from deliverycli.ledger.entries import Claim
from deliverycli.ledger.history import Scoring
from deliverycli.ledger.records import Overlap, Ruling
from deliverycli.ledger.sketches import SPENT_SHARE, Match, Use

if TYPE_CHECKING:
    from deliverycli.ledger.matching import Matcher

_MOST_LISTED = 10


@dataclass(frozen=True)
class Request:
    claim: Claim  # its verdict is what the user asks for: exploratory or not, and any disclosure
    command: str  # that runs the test, for a refusal's remedy


@dataclass(frozen=True)
class Bearing:
    """What one earlier use of rows means for these test rows."""

    overlap: Overlap
    spent: bool = False
    doubt: str | None = None


def find_own(claim: Claim, history: Sequence[Scoring]) -> Scoring | None:
    """An earlier claim with the same procedure; one in the protocol's ledger if there is one."""
    same = [scoring for scoring in history if not scoring.claim.procedure.differences(claim.procedure)]
    return min(same, key=lambda scoring: not scoring.in_ledger, default=None)


def decide(
    request: Request, history: Sequence[Scoring], uses: Sequence[Use], matcher: "Matcher"
) -> Claim | None:
    """The claim to append, or None if the ledger holds it already. Raises `SealError` to refuse."""
    claim = request.claim
    own = find_own(claim, history)
    if own and own.in_ledger:
        return None
    bearings = [(scoring, _of_scoring(claim, scoring.claim, matcher)) for scoring in history]
    if own and not any(bearing.spent and _outranks(scoring, own) for scoring, bearing in bearings):
        return own.claim  # known from another ledger: it moves over with its date and its standing

    asked = claim.verdict
    spent = [(scoring, bearing.overlap) for scoring, bearing in bearings if bearing.spent]
    if spent and asked.standing != "exploratory":
        raise refusals.spent(claim, *spent[0], request.command)
    everything = [bearing for _, bearing in bearings] + of_uses(uses, claim.subject.test_rows, matcher)
    doubts = list(dict.fromkeys(bearing.doubt for bearing in everything if bearing.doubt))[:_MOST_LISTED]
    if doubts and asked.standing == "confirmatory":
        raise refusals.in_doubt(doubts, request.command)

    earlier = [
        scoring.as_earlier(same_rows=bearing.spent)
        for scoring, bearing in bearings
        if bearing.spent
        or bearing.doubt
        or _is_namesake(claim, scoring.claim)
        or matcher.builds_on(scoring.claim.subject)
    ]
    listed = sorted(earlier, key=lambda result: not result.same_rows)[:_MOST_LISTED]
    verdict = Ruling(
        standing=asked.standing,
        disclosure=asked.disclosure,
        doubts=() if spent else tuple(doubts),
        earlier=tuple(result for result in earlier if result in listed),
        earlier_count=len(earlier),
        overlaps=_small_overlaps(everything),
    )
    return claim.model_copy(update={"verdict": verdict})


def of_uses(uses: Sequence[Use], test_rows: int, matcher: "Matcher") -> list[Bearing]:
    bearings = []
    for use in uses:
        match = matcher.used(use.sketch)
        share = _telling_share(match)
        overlap = Overlap(study=use.study, date=use.date, rows=round(share * test_rows), step=use.step)
        bearings.append(Bearing(overlap, doubt=str(overlap) if share > SPENT_SHARE else None))
    return bearings


def _of_scoring(claim: Claim, earlier: Claim, matcher: "Matcher") -> Bearing:
    match = matcher.scored(earlier.subject)
    share = _telling_share(match)
    overlap = Overlap(
        study=earlier.study, date=earlier.date, rows=round(share * claim.subject.test_rows), step="test"
    )
    if share <= SPENT_SHARE:
        if match.comparable or not _is_namesake(claim, earlier):
            return Bearing(overlap)
        return Bearing(overlap, doubt=refusals.not_comparable(claim, earlier))
    if match.guessed:
        return Bearing(overlap, doubt=f"{overlap}, if its columns are these under other names")
    if not match.same_target or match.share <= max(SPENT_SHARE, share / 3):
        return Bearing(overlap, doubt=f"{overlap}, for another or a rescaled target")
    return Bearing(overlap, spent=True)


def _telling_share(match: Match) -> float:
    """A few rows that agree in all but the target say nothing."""
    return max(match.share, match.share_without_target if match.share_without_target > SPENT_SHARE else 0)


def _is_namesake(claim: Claim, earlier: Claim) -> bool:
    return claim.study.casefold() == earlier.study.casefold() or (claim.source or "") == earlier.source


def _outranks(scoring: Scoring, newcomer: Scoring) -> bool:
    """Whether a claim on the same rows keeps a newcomer from bringing its standing into this ledger."""
    came_after = scoring.claim.verdict.standing == "exploratory" and scoring.claim.date >= newcomer.claim.date
    return scoring.in_ledger and not came_after and newcomer.claim.verdict.standing != "exploratory"


def _small_overlaps(bearings: list[Bearing]) -> tuple[Overlap, ...]:
    """The largest for each study, as its selects and its tests hold much the same rows."""
    small = [b.overlap for b in bearings if b.overlap.rows and not b.spent and not b.doubt]
    largest: dict[str, Overlap] = {}
    for overlap in sorted(small, key=lambda overlap: -overlap.rows):
        largest.setdefault(overlap.study, overlap)
    return tuple(largest.values())[:_MOST_LISTED]
