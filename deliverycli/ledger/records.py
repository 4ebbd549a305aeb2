"""What a ledger's entries hold: the procedure, the keys of its rows, the ruling and the result."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Base64Bytes, ConfigDict, Field

from deliverycli.evaluation.records import Evaluation
from deliverycli.format_1.records import Format1Fingerprints
from deliverycli.protocol.metrics import METRICS
from deliverycli.records import Record, if_set, stored_as
from deliverycli.store.manifest import value_sha256
from deliverycli.wording import count, figure

Standing = Literal["confirmatory", "qualified", "exploratory"]
# A blind export is two looks: "export" at the development rows, and "blind" at the test rows' inputs.
LookStep = Literal["select", "stress", "predict", "export", "blind", "monitor"]
UseStep = LookStep | Literal["test"]
TOLERANCE = 1e-6  # arithmetic differs in its last digits between machines

_Share = Annotated[float, Field(ge=0, le=1)]
_Count = Annotated[int, Field(ge=1, le=2**53)]


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"


def _whole_keys(keys: bytes) -> bytes:
    if len(keys) % 8:
        raise ValueError("the keys are cut short")
    return keys


class KeySample(Record):
    """The keys of one kind, of all of some rows or of a sample of them."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    rows: _Count  # that were keyed; some rows have no key of a kind
    keys: Annotated[bytes, AfterValidator(_whole_keys)]  # 64 bits each, sorted, little-endian


class Sketch(Record):
    """A set of rows by its keys, and none of its values. `seal.keys` says what the kinds are."""

    rows: _Count
    digest: str  # of their targets, so that no edit to another column changes it
    ties: _Share  # how often two rows of their source have the same target
    input_ties: _Share  # and the same inputs, were the columns independent
    samples: dict[str, KeySample]


class Fingerprints(Record):
    """All the rows of a study."""

    test: Sketch
    development: Sketch
    reserve: Sketch | None = if_set()  # which is sealed, and was not scored
    # One sum for each column. They know the very same set of rows, however few or coarse those are.
    test_sums: tuple[str, ...]
    sums: tuple[str, ...]
    sums_by_rank: tuple[str, ...]  # which stay the same when the target is rescaled


class SplitSettings(Record):
    """What decided a study's split."""

    data: dict[str, Any]  # those keys of the section
    roles: dict[str, str]  # of the id, the groups and the time
    implied_key: tuple[str, ...] = ()  # what served as `data.key`, where none was declared


class Look(Record):
    """Rows whose scores or predictions were seen without a test, and so may have guided a choice."""

    kind: Literal["look"] = "look"
    format: Literal[2, 3] = 3
    study: str
    date: str
    step: LookStep
    settings: SplitSettings | None = if_set()  # at the time
    beside: str  # the digest of its test rows at the time
    reserved: str | None = if_set()  # and of its reserve
    disclosure: str | None = None
    choices: dict[str, str] | None = if_set()  # for `monitor`, a digest of each that the protocol had made
    # For `monitor`: the model's columns and filter were the protocol's, so a split should have these rows.
    as_declared: bool | None = if_set()
    sketch: Sketch

    @property
    def key(self) -> str:
        """A digest that is the same for the same look on any day and machine."""
        rows = self.sketch.digest, self.sketch.rows
        return value_sha256([self.step, self.disclosure, self.beside, self.choices, rows])[:24]


class Procedure(Record):
    """All that decides a test's numbers. Two claims with the same procedure are one result."""

    settings: dict[str, str]  # a digest of each section's resolved values: the plan
    splits: str  # a digest of the values in all three splits
    code: str | None = None  # a digest of the user's code and the files that it reads; None in format 1
    files: str | None = None  # a digest of the frozen model's files and the splits'; None in format 1
    # Another machine may write other bytes, so a model is also known by its predictions of validation rows.
    checksums: tuple[float, ...] = stored_as("probes")
    tolerance: float

    def differences(self, other: "Procedure") -> list[str]:
        """The names of what differs between two procedures; none if they are one result."""
        sections = self.settings | other.settings
        found = [f"`{name}`" for name in sections if self.settings.get(name) != other.settings.get(name)]
        if self.splits != other.splits:
            found.append("the values of its splits")
        if self.code and other.code and self.code != other.code:
            found.append("its estimator's code or files")
        return found or ([] if self._predicts_as(other) else ["its predictions"])

    def _predicts_as(self, other: "Procedure") -> bool:
        tolerance = min(self.tolerance, other.tolerance)
        errors = (abs(mine - theirs) for mine, theirs in zip(self.checksums, other.checksums, strict=True))
        return len(self.checksums) == len(other.checksums) and all(error <= tolerance for error in errors)


class Headline(Record):
    """The declared metric on the test rows."""

    metric: str
    model: float | None
    baseline: float | None
    n: int
    improvement_low: float | None
    # Each rival's figures, as in `baseline` and `improvement_low`.
    compare: dict[str, tuple[float | None, float | None]] | None = if_set()

    def agrees_with(self, other: "Headline", with_intervals: bool = True) -> bool:
        """Whether the figures are equal but for the last digits, which differ between machines."""
        # Scores and the ends of intervals alternate, from the baseline's on.
        mine, theirs = (
            one._figures() if with_intervals else [one.model, *one._figures()[1::2]] for one in (self, other)
        )
        slack = TOLERANCE * max(abs(value or 0.0) for value in mine)
        return (self.metric, self.n, len(mine)) == (other.metric, other.n, len(theirs)) and all(
            a == b if a is None or b is None else abs(a - b) <= slack
            for a, b in zip(mine, theirs, strict=True)
        )

    def _figures(self) -> list[float | None]:
        rivals = (value for pair in (self.compare or {}).values() for value in pair)
        return [self.model, self.baseline, self.improvement_low, *rivals]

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
    step: UseStep  # that used them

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
    monitored: Overlap | None = if_set()  # the largest such look, if nothing was chosen after it
    exported: str | None = if_set()  # when the test rows' inputs were first exported
    first_round: Earlier | None = if_set()  # in round 2

    @property
    def first(self) -> Earlier | None:
        """The first result on these rows, which is shown beside every later one."""
        return next((result for result in self.earlier if result.same_rows), None)


class Receipt(Ruling):
    """A ruling, with the entry and ledger that hold it."""

    replay: bool = False  # the ledger already held this result
    date: str  # of the claim, such as "2025-03-31 14:05 UTC"
    entry: str  # the digest of the claim's entry
    ledger: str  # "local", "folder PATH" or "git REMOTE", without credentials


class Start(Record):
    """A ledger's first entry, which tells it from any other."""

    kind: Literal["start"] = "start"
    date: str
    nonce: str


class Claim(Record):
    """The entry that fixes a procedure for some test rows, written before any of them is opened."""

    kind: Literal["claim"] = "claim"
    date: str
    nonce: str  # names the claim, in whichever ledgers it stands
    study: str
    candidate: str
    procedure: Procedure
    ruling: Ruling = stored_as("verdict")
    rows: Fingerprints | Format1Fingerprints = stored_as("subject")
    # Under a custodian's seal `rows` has no keys of test rows. These are all the keys, encrypted.
    encrypted_rows: Base64Bytes | None = None

    @property
    def keys(self) -> Fingerprints | None:
        """Its rows' keys; None in format 1, which had others."""
        return self.rows if isinstance(self.rows, Fingerprints) else None

    @property
    def model_id(self) -> str:
        """A name for the claimed model that holds no date."""
        return self.procedure.files or self.nonce


class Sealing(Record):
    """The entry that is written when a custodian seals test rows."""

    kind: Literal["sealing"] = "sealing"
    date: str
    study: str
    key: str  # the public one
    rows: str  # the digest of the encrypted file


class AgainstPrevious(Record):
    """A test's whole evaluation, which cannot be computed again once an earlier model's files are lost."""

    model: str | None  # the previous model's digest; None if the only such rival is that of round 1
    evaluation: Evaluation


class Result(Record):
    """The entry with a claim's outcome, written before that is shown."""

    kind: Literal["result"] = "result"
    date: str
    claim: str  # its nonce
    headline: Headline
    passed: bool | None = None  # see `Evaluation.passed`; None before format 3
    previous: AgainstPrevious | None = if_set()
