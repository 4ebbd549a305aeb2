"""report.json, from which every other output is made."""

from typing import Any

from pydantic import Field

from deliverycli.audit.records import AuditResult
from deliverycli.data.records import DataSummary, SplitName
from deliverycli.evaluation.records import Effect, Estimate, Evaluation, Outlook, Stressed
from deliverycli.ledger.records import Headline, Receipt, Standing
from deliverycli.models.records import Freezing, Leaderboard
from deliverycli.models.runs import ListedRun
from deliverycli.protocol.schema import Answers, QuestionKind, Task
from deliverycli.records import Record
from deliverycli.store.chain import State
from deliverycli.store.steps import Step

REPORT = "report.json"


class Tested(Evaluation):
    """The test's evaluation, with what the ledger says of it."""

    standing: Standing
    replay: bool
    ledger: Receipt


class Superseded(Record):
    """A test result of this study that the protocol no longer describes."""

    candidate: str
    standing: Standing
    date: str
    headline: Headline


class PastResult(Record):
    """One of the study's test results, for its history."""

    date: str
    entry: str  # of its claim
    standing: Standing
    passed: bool = True
    same_rows_as: str | None = None  # the entry of an earlier test of these rows
    candidate: str
    start: str | None  # the first test row's time, and the last's
    end: str | None
    n: int
    metric: str
    score: Estimate
    baseline: float | None
    previous: float | None  # the score of the model that was live before, if that was a rival
    coverage: float | None


class StepState(Record):
    state: State
    digest: str | None  # of its manifest


class Worry(Record):
    """An observation that should worry a reader."""

    label: str
    is_grave: bool  # it can overturn the result
    text: str
    consequence: str


class Scope(Record):
    """A use that the test does not cover, as measured on development rows."""

    kind: QuestionKind
    columns: tuple[str, ...]
    error: float | None  # the metric's value to expect there; None until a model is selected
    factor: float  # by which the errors grow


class Period(Record):
    """The first and the last time of a split's rows."""

    start: str
    end: str


class Declared(Record):
    """What the protocol fixes before the test."""

    metric: str
    baseline: str  # what it is, in words
    inputs: tuple[str, ...] = ()
    after: tuple[str, ...] = ()  # the columns that are not known at prediction
    exposure: str | None = None
    candidates: dict[str, dict[str, Any]]  # the settings of each
    prediction_level: float
    slices: dict[str, str]
    slices_by: tuple[str, ...]
    require: tuple[str, ...]
    stress: dict[str, dict[str, Any]]
    seeds: dict[str, int]
    versions: dict[str, str]  # that made the latest step up to freeze


class Report(Record):
    """The results of the steps that are done; `steps` says what became of the others."""

    format: int = 1
    name: str
    task: Task
    target: str
    unit: str | None
    baseline: str
    horizon: str | None = None
    farthest: str | None = None  # the other end of a range of horizons
    verdict: str = ""
    scope: tuple[Scope, ...] = ()
    answers: Answers | None = None
    new_groups: tuple[str, ...] = ()  # the columns whose held-out values are new
    worries: tuple[Worry, ...] = ()  # the gravest first
    claim: str = ""
    declared: Declared | None = None
    rows: dict[SplitName, int] | None
    test: Tested | None
    stress: dict[str, Stressed]
    stress_pending: list[str]  # declared, and not scored
    validation: Evaluation | None = None  # until there is a test result
    superseded: list[Superseded]
    history: list[PastResult] | None = None  # oldest first; the report step gathers it
    runs: tuple[ListedRun, ...] = ()  # of development, oldest first
    selection: Leaderboard | None
    effects: tuple[Effect, ...] = ()
    unranked: tuple[str, ...] = ()  # inputs with one value in the validation rows, and so no importance
    periods: dict[SplitName, Period] = Field(default_factory=dict)
    freeze: Freezing | None
    plan: Outlook | None = None
    audit: AuditResult | None
    data: DataSummary | None
    steps: dict[Step, StepState]

    @property
    def shown(self) -> Evaluation | None:
        """The evaluation that the report is about."""
        return self.test or self.validation

    @property
    def quantile(self) -> float | None:
        return self.shown.quantile if self.shown else None

    @property
    def baseline_in_words(self) -> str:
        return self.declared.baseline if self.declared else f"the baseline, {self.baseline}"

    @property
    def split(self) -> SplitName:
        return "test" if self.test else "validation"

    @property
    def model(self) -> str:
        return self.selection.selected if self.selection else "the model"


def only_waits(audit: AuditResult) -> bool:
    """Whether the audit stopped for nothing but a draft's open questions, which are no fault."""
    return not audit.passed and all(error.check == "open_questions" for error in audit.errors)
