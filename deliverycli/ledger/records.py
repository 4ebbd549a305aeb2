"""How far a test result can be believed, and what the ledger knew when it said so."""

from typing import Literal

from deliverycli.protocol.metrics import METRICS
from deliverycli.records import Record, stored_as
from deliverycli.wording import count, figure

Standing = Literal["confirmatory", "qualified", "exploratory"]
CLEANEST_FIRST: tuple[Standing, ...] = ("confirmatory", "qualified", "exploratory")


class Headline(Record):
    """The declared metric on the test rows."""

    metric: str
    model: float | None
    baseline: float | None
    n: int
    improvement_low: float | None

    def agrees_with(self, other: "Headline") -> bool:
        """To within the last digits, which differ between machines."""
        mine, theirs = ((side.model, side.baseline, side.improvement_low) for side in (self, other))
        slack = 1e-6 * max(abs(value or 0.0) for value in mine)
        return (self.metric, self.n) == (other.metric, other.n) and all(
            a == b if a is None or b is None else abs(a - b) <= slack
            for a, b in zip(mine, theirs, strict=True)
        )

    def __str__(self) -> str:
        label = METRICS[self.metric].label if self.metric in METRICS else self.metric
        return f"{label} {figure(self.model)} (baseline {figure(self.baseline)}) on {count(self.n, 'row')}"


class Earlier(Record):
    """A test that was claimed before this one, by the same study or on the same rows."""

    study: str
    candidate: str
    date: str
    standing: Standing = stored_as("level")
    headline: Headline | None  # None: it was claimed, and has not finished
    same_rows: bool
    entry: str

    def __str__(self) -> str:
        outcome = self.headline or "claimed, and not finished"
        return f"{self.study}, {self.candidate}, on {self.date}: {outcome}, {self.standing}"


class Overlap(Record):
    """Test rows that had been used before."""

    study: str
    date: str
    rows: int  # an estimate
    step: Literal["select", "stress", "test"]  # that used them

    def __str__(self) -> str:
        use = "the scored study" if self.step == "test" else f"an earlier {self.step} in"
        verb = "was" if self.rows == 1 else "were"
        return f"about {count(self.rows, 'test row')} {verb} used by {use} {self.study} on {self.date}"


class Ruling(Record):
    """What the once-only rule said of a claim. It never changes afterwards."""

    standing: Standing = stored_as("level")
    disclosure: str | None = None
    doubts: tuple[str, ...] = ()  # what the disclosure answers
    earlier: tuple[Earlier, ...] = ()  # oldest first; a long history is cut short
    earlier_count: int = 0
    overlaps: tuple[Overlap, ...] = ()
    candidates_compared: int | None = None  # in all of the study's work on these test rows; None in format 1
    models_frozen: int | None = None

    @property
    def first(self) -> Earlier | None:
        """The first result on these rows, which is shown beside every later one."""
        return next((result for result in self.earlier if result.same_rows), None)


class Receipt(Ruling):
    replay: bool = False  # the ledger already held this result
    date: str  # of the claim, such as "2025-03-31 14:05 UTC"
    entry: str  # the digest of the claim's entry
    ledger: str  # "local", "folder PATH" or "git REMOTE", without credentials
