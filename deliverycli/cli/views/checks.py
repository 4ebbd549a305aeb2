"""Where a study stands, what `verify` found, and what a ledger holds."""

import re

from rich.text import Text

from deliverycli.cli.layout import Cell, Parts, heading, paragraph, styled, table
from deliverycli.steps.ledger import Created, Listed, Listing
from deliverycli.steps.status import Status, StepStatus
from deliverycli.steps.verify import Verification, Verified
from deliverycli.wording import count

_STYLES = {"ok": "green", "note": "dim", "failed": "bold red"}
_STATE_STYLES = {"done": "green", "missing": "dim", "stale": "yellow", "altered": "bold red"}
_DIGEST = re.compile("[0-9a-f]{64}")


def verification(found: Verification) -> Parts:
    summary = styled("failed", "bold red") if found.failure else styled("passed", "green")
    rows = [
        (check.subject, styled(check.state, _STYLES[check.state]), _details(check)) for check in found.checks
    ]
    first = found.receipt and found.receipt.first
    beside = [paragraph(f"The first result on these rows: {first}.")] if first else []
    return [heading("Verify", summary), table([], rows), *beside]


def _details(check: Verified) -> Cell:
    said = "\n".join(check.details)
    return styled(said[:12], "dim") if _DIGEST.fullmatch(said) else said


def created(done: Created) -> Parts:
    if not done.added:
        outcome = f"was there already, with {count(done.entries, 'entry', 'entries')}"
    elif done.entries == 1:
        outcome = "started"
    else:
        outcome = f"restored: {count(done.added, 'entry', 'entries')} put back from this machine's copy"
    return [heading("Ledger", outcome), paragraph(done.ledger)]


def entries(listing: Listing) -> Parts:
    title = heading("Ledger", f"{count(len(listing.claims), 'claim')}, {listing.ledger}")
    rows = [(str(claim.number), claim.date[:10], claim.standing, _account(claim)) for claim in listing.claims]
    return [title, table(["entry", "date", "standing", "result"], rows, numbers=[0])] if rows else [title]


def _account(claim: Listed) -> str:
    lines = [f"{claim.study}, {claim.candidate}", str(claim.headline or "claimed, and not finished")]
    return "\n".join(lines + ([f"Disclosed: {claim.disclosure}"] if claim.disclosure else []))


def status(found: Status) -> Parts:
    rows = [(step.step.value, _state(step), _detail(step, found.steps)) for step in found.steps]
    kept = [paragraph(f"An earlier scored model is kept in {folder}", "dim") for folder in found.kept]
    return [heading("Status", found.name), table([], rows), *kept]


def _state(step: StepStatus) -> Text:
    return styled("failed", "bold red") if step.failure else styled(step.state, _STATE_STYLES[step.state])


def _detail(step: StepStatus, steps: tuple[StepStatus, ...]) -> Text:
    """A step's standing, failure and reasons, or else its digest. No reason is spelled out twice."""
    first = {reason: one.step for one in reversed(steps) for reason in one.reasons}
    reasons = (reason if first[reason] == step.step else f"as for {first[reason]}" for reason in step.reasons)
    said = "\n".join(filter(None, [step.standing, step.failure, *dict.fromkeys(reasons)]))
    return styled(said) if said else styled((step.digest or "")[:12], "dim")
