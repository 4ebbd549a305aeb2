"""What a refusal says: what was scored and when, and the exact ways on."""

from deliverycli.errors import SealError
from deliverycli.ledger.entries import Claim
from deliverycli.ledger.history import Scoring
from deliverycli.ledger.records import Overlap
from deliverycli.wording import listing

NEW_ROWS = "bring new rows that played no part: data.test_path, data.test_from or a new data.seeds.test"


def spent(claim: Claim, first: Scoring, overlap: Overlap, command: str) -> SealError:
    total = claim.subject.test_rows
    lines = [
        "the test rows are spent.",
        f"The first result stands: {first.as_earlier(same_rows=True)} (entry {first.entry.digest[:12]}).",
    ]
    changed = claim.procedure.differences(first.claim.procedure)
    if changed and claim.subject.test_digest == first.claim.subject.test_digest:
        lines.append(f"It had the same test rows, and differs in {listing(changed)}.")
    else:
        lines.append(f"That study held about {overlap.rows:,} of these {total:,} test rows.")
    if first.headline is None:
        lines.append("Only the model that made that claim can finish it: restore its protocol and run it.")
    return SealError(
        "\n  ".join(lines),
        f"Score this model with the label exploratory: {command} --exploratory\n"
        f"Or, for a new claim, {NEW_ROWS}.",
    )


def in_doubt(doubts: list[str], command: str) -> SealError:
    return SealError(
        "\n  ".join(
            ["the test rows are in doubt.", *(f"{doubt[0].upper()}{doubt[1:]}." for doubt in doubts)]
        ),
        f'Say why the test is still fair, and it is labelled qualified: {command} --disclose "REASON"\n'
        f"Or go back to the earlier split, or {NEW_ROWS}.",
    )


def not_comparable(claim: Claim, earlier: Claim) -> str:
    likeness = "data file" if claim.source and claim.source == earlier.source else "name"
    return (
        f"the study {earlier.study}, scored on {earlier.date}, had the same {likeness}, "
        "and the columns that are left cannot tell whether these are its rows"
    )
