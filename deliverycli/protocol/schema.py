"""The schema of a whole protocol, and the questions that the rest of the package asks of one."""

import re
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from deliverycli.expressions.syntax import names_in
from deliverycli.expressions.types import ColumnType
from deliverycli.protocol.candidates import Auto, Blend, Candidate, Formula, Median
from deliverycli.protocol.columns import (
    AHEAD,
    IMPLIED,
    LATE_ROLES,
    ORIGIN,
    SCALE,
    Column,
    Role,
    Timeline,
    ancestry_in,
    recent_ancestry_in,
)
from deliverycli.protocol.metrics import METRICS, RANKING_METRICS, central
from deliverycli.protocol.section import (
    Count,
    Expression,
    FilePath,
    NonNegative,
    Probability,
    Section,
    Seed,
    Text,
    Texts,
    matching,
)
from deliverycli.protocol.sources import DataSource, Files, Population
from deliverycli.wording import listing

MAX_COLUMNS = 10_000
MAX_FOLDS = 100
MAX_QUANTILES = 19  # every twentieth
MAX_RESAMPLES = 100_000
MAX_RIVALS = 20  # with more, too few resamples lie beyond an interval's end
PREVIOUS = "previous"

RivalKind = Literal["candidate", "frozen", "predictions"]

# A study's name is a folder's name.
StudyName = Annotated[
    Text,
    matching(
        re.compile(r"\w([\w .+-]{0,78}\w)?").fullmatch,
        "cannot name a folder",
        "Use up to 80 letters and digits, with dots, dashes or underscores between them.",
    ),
]
MetricName = Annotated[
    Text,
    BeforeValidator(lambda name: name.lower() if isinstance(name, str) else name),
    matching(
        RANKING_METRICS.__contains__,
        "is not a metric that can rank candidates",
        f"Use {listing(RANKING_METRICS, 'or', most=99)}.",
    ),
    WithJsonSchema({"enum": [*RANKING_METRICS]}),
]
Reason = Annotated[Text, matching(str.strip, "is no reason", "Say why; the report quotes it.")]


class Task(Section):
    """In your own words; the audit and the claim quote them."""

    unit: Text | None = None
    """What one row is."""
    predicted_at: Text | None = None
    """The moment at which the prediction is made."""
    population: Text | None = None
    """Whom or what the rows stand for."""
    provenance: Text | None = None
    """Where the rows came from."""
    missingness: Text | None = None
    """How values go missing."""


class Audit(Section):
    accept: dict[str, Reason] = Field(default_factory=dict)
    """A finding's name mapped to your reason for going on, which the report quotes."""


QuestionKind = Literal["after", "group", "place", "time", "horizon", "objective"]


class Pending(Section):
    """A question whose columns `init` gave their careful role."""

    kind: Literal["after", "group", "place", "time", "objective"]
    """What is asked."""
    columns: Annotated[Texts, Field(min_length=1)]
    """The columns that it is about."""
    ask: Text | None = None
    """The question, with what was measured."""


class Answers(Section):
    """Facts that no file holds. The careful answers are roles, and the plain ones stand here."""

    known: Texts = ()
    """Columns that are known at the moment of prediction."""
    recur: Texts = ()
    """Columns whose values come again in the rows to predict."""
    not_time: Texts = ()
    """Columns, or row_number(), that do not order the rows in time."""
    open: tuple[Pending, ...] = ()
    """Questions that stop the audit while their columns all keep the careful role."""
    assumed: tuple[Pending, ...] = ()
    """Questions whose careful answer was taken unasked; the verdict says so."""


def _in_order(quantiles: tuple[float, ...]) -> float | tuple[float, ...]:
    ordered = tuple(sorted(set(quantiles)))
    return ordered if ordered[1:] else ordered[0]


class Objective(Section):
    quantile: (
        Probability
        | Annotated[
            tuple[Probability, ...], Field(min_length=1, max_length=MAX_QUANTILES), AfterValidator(_in_order)
        ]
    )
    """The share of observations that should be at or below the prediction, or a list of such shares."""


class SelectionRule(Section):
    metric: MetricName = "mae"
    """Ranks the candidates, and is the test's headline. The default is pinball for quantiles, and rmse for
    the mean."""
    ties: Literal["earlier", "later", "blend"] = "earlier"
    """Which of the tied candidates wins: by declared order, or a blend, and failing that the best."""
    within: NonNegative | Literal["standard_error"] = 0.0
    """How close to the best score counts as a tie."""
    folds: Annotated[Count, Field(ge=2, le=MAX_FOLDS)] | None = None
    """Ranks by cross-validation over the development rows, instead of on the validation rows."""
    refit: bool = False
    """Fits the winner and the baseline again on training and validation rows together."""


class Bootstrap(Section):
    resamples: Annotated[Count, Field(ge=100, le=MAX_RESAMPLES)] = 2000
    """Resamples to draw."""
    level: Probability = 0.95
    """The intervals' confidence level."""
    seed: Seed = 0
    """Decides the resamples."""


class Rival(Section):
    """Another model, scored in the same one test."""

    name: Text
    """What the report and `require` lines call it."""
    candidate: Text | None = None
    """One of this study's candidates."""
    frozen: FilePath | None = None
    """Another study's folder or its freeze folder, or `previous` for this study's last scored model."""
    predictions: FilePath | None = None
    """A file with the id and `prediction` of each test row."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if [self.candidate, self.frozen, self.predictions].count(None) != 2:
            raise ValueError("a rival is one of candidate, frozen and predictions", "Give exactly one.")
        return self

    @property
    def kind(self) -> RivalKind:
        kinds: tuple[RivalKind, ...] = get_args(RivalKind)
        return next(kind for kind in kinds if getattr(self, kind) is not None)

    @property
    def source(self) -> str:
        return str(getattr(self, self.kind))


class Plan(Section):
    """The analysis of the test rows, fixed at freeze."""

    baseline: Text | None = None
    """The candidate or rival to beat. Default: the training median."""
    compare: Annotated[tuple[Rival, ...], Field(max_length=MAX_RIVALS)] | None = None
    """Rivals to score on the same rows."""
    bootstrap: Bootstrap = Field(default_factory=Bootstrap)
    slices: dict[str, Expression] = Field(default_factory=dict)
    """A name mapped to the condition that picks its rows."""
    slices_by: Texts | None = None
    """Columns that give one slice for each level, or for each of a few bands of a number."""
    totals_by: Texts | None = None
    """Columns within whose levels, and each period if there is a time, predictions are summed."""
    prediction_level: Probability = 0.9
    """The share of rows that prediction intervals should cover."""
    require: tuple[Expression, ...] = ()
    """Conditions on the result, such as `mae <= 2.5`; a failed one exits 1."""


class Explore(Section):
    slices: dict[str, Expression] = Field(default_factory=dict)
    """May be added after the test; always labelled exploratory."""


class LedgerPlace(Section):
    """A shared ledger; with neither key, only the local one is used."""

    folder: FilePath | None = None
    """A folder that the team shares."""
    git: FilePath | None = None
    """A git remote, by name or address."""

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if self.folder and self.git:
            raise ValueError("a ledger is a folder or a git remote, not both", "Remove one.")
        return self


def _local_is_empty(value: Any) -> Any:
    if isinstance(value, str) and value != "local":
        raise ValueError(f"{value!r} is no kind of ledger", "Write local, {folder: PATH} or {git: REMOTE}.")
    return {} if value == "local" else value


class Protocol(Section):
    """A regression study."""

    version: Literal[1]
    """The protocol's format."""
    name: StudyName
    """The study's folder under `runs/`."""
    task: Task = Field(default_factory=Task)
    columns: Annotated[dict[str, Column], Field(max_length=MAX_COLUMNS)]
    """Unlisted columns are never inputs."""
    data: DataSource
    """Where the rows come from, and how they are split."""
    answers: Answers | None = None
    """What you know and no file can tell."""
    audit: Audit = Field(default_factory=Audit)
    objective: Literal["median", "mean"] | Objective | None = None
    """What to predict, if not a typical value."""
    candidates: Annotated[tuple[Candidate, ...], Field(min_length=1)]
    """A list as a setting's value gives one candidate for each value."""
    selection: SelectionRule = Field(default_factory=SelectionRule)
    test: Plan = Field(default_factory=Plan)
    explore: Explore = Field(default_factory=Explore)
    stress: dict[str, Population] = Field(default_factory=dict)
    """Other populations to score the frozen model on."""
    ledger: Annotated[LedgerPlace, BeforeValidator(_local_is_empty)] = Field(default_factory=LedgerPlace)
    """Where scored rows are remembered."""

    @model_validator(mode="before")
    @classmethod
    def _add_implied(cls, given: Any) -> Any:
        if (
            isinstance(given, dict)
            and given.get("objective") not in (None, "median")
            and isinstance(selection := given.get("selection", {}), dict)
        ):
            metric = "rmse" if given["objective"] == "mean" else "pinball"
            return given | {"selection": {"metric": metric} | selection}
        return given

    def with_role(self, *roles: Role) -> list[str]:
        """Names of the columns that have one of the roles, in declared order."""
        return [name for name, column in self.columns.items() if column.role in roles]

    @cached_property
    def target(self) -> str:
        return self.with_role("target")[0]

    @cached_property
    def features(self) -> list[str]:
        return self.with_role("feature")

    @cached_property
    def texts(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.type == "text"]

    @cached_property
    def id(self) -> str | None:
        return next(iter(self.with_role("id")), None)

    @cached_property
    def time(self) -> str | None:
        return next(iter(self.with_role("time")), None)

    @cached_property
    def weight(self) -> str | None:
        return next(iter(self.with_role("weight")), None)

    @cached_property
    def exposure(self) -> str | None:
        return next(iter(self.with_role("exposure")), None)

    @property
    def series(self) -> tuple[str, ...]:
        return (self.data.series or ()) if isinstance(self.data, Files) else ()

    @cached_property
    def known_at(self) -> str | None:
        return next(iter(self.with_role("known_at")), None)

    @property
    def horizons(self) -> tuple[str, ...]:
        """The horizon as written: no span, one, or the two ends of a range."""
        written = self.data.horizon if isinstance(self.data, Files) else None
        return (written,) if isinstance(written, str) else written or ()

    @property
    def horizon(self) -> str | None:
        """The least distance between a row and its origin."""
        return next(iter(self.horizons), None)

    @property
    def ahead(self) -> str | None:
        """Under a range, the column of each row's distance from its origin, in the first span's unit."""
        return AHEAD if AHEAD in self.columns else None

    @property
    def origin(self) -> str | None:
        """Under a range, the column of each row's origin."""
        return ORIGIN if ORIGIN in self.columns else None

    @property
    def scale(self) -> str | None:
        """The column of each row's MASE scale: its series' mean absolute change up to the origin."""
        return SCALE if SCALE in self.columns else None

    @property
    def new_groups(self) -> bool:
        """Whether each group column's held-out values are new, even where time decides the split."""
        return isinstance(self.data, Files) and bool(self.data.new_groups)

    def is_careful_about(self, question: Pending) -> bool:
        """Whether the question's columns all have the careful role, or a formula of them has it."""
        if question.kind == "objective":
            return True  # The loader drops it once there is an objective.
        if question.kind == "after":
            return set(question.columns) <= set(self.with_role("after"))
        careful = self.with_role("time" if question.kind == "time" else "group")
        formulas = (self.columns[name].formula for name in careful)
        # Copies may be kept together by one of the columns that they share, or by their target.
        return not {*question.columns, self.target}.isdisjoint({*self.ancestry(careful), *formulas})

    @cached_property
    def timeline(self) -> Timeline | None:
        """The time, series and horizon that lags follow; None unless a column looks back."""
        return next((column.timeline for column in self.columns.values() if column.timeline), None)

    @property
    def outcome_columns(self) -> set[str]:
        """The target, and the columns behind it that are not known beforehand."""
        known = self.recent_ancestry(self.with_role("feature", "time", "group", "id", "exposure"))
        return set(self.ancestry([self.target])) - set(known)

    @cached_property
    def lagged_outcomes(self) -> list[str]:
        """Columns that are known beforehand, and hold earlier rows' targets or `after` values."""
        outcomes = self.outcome_columns | {*self.with_role(*LATE_ROLES)}
        lagged = {
            name
            for name, column in self.columns.items()
            if column.timeline
            and name not in IMPLIED
            and not outcomes.isdisjoint(self.ancestry(names_in(column.formula or "")))
        }
        known = self.with_role("feature", "ignore", "weight", "exposure")
        return [name for name in known if lagged and not lagged.isdisjoint(self.ancestry([name]))]

    @property
    def test_inputs_carry_targets(self) -> bool:
        """Whether a test row's inputs would give away the target or `after` values of earlier test rows."""
        return bool(self.lagged_outcomes)

    @property
    def quantiles(self) -> tuple[float, ...]:
        """The objective's quantiles in order; none for the mean or a typical value."""
        asked = self.objective.quantile if isinstance(self.objective, Objective) else ()
        return asked if isinstance(asked, tuple) else (asked,)

    @property
    def quantile(self) -> float | None:
        """The quantile that `prediction` holds: of several, the one nearest to the median."""
        return central(self.quantiles)

    @property
    def aims_at_mean(self) -> bool:
        return self.objective == "mean"

    @property
    def named_metrics(self) -> set[str]:
        required = (name.rpartition(".")[2] for line in self.test.require for name in names_in(line))
        return {self.selection.metric, *required}

    @cached_property
    def metrics(self) -> tuple[str, ...]:
        """The metrics to compute: those that suit the objective, and any that the protocol names."""
        named = self.named_metrics
        suited = {
            None,
            "series" if self.scale else None,
            "quantile" if self.quantiles else None,
            "totals" if self.has_totals else None,
        }
        return tuple(
            name
            for name, metric in METRICS.items()
            if metric.suits in suited or (name in named and metric.suits != "quantile")
        )

    @property
    def has_totals(self) -> bool:
        """Whether predictions are meant to be summed."""
        return bool(self.aims_at_mean or self.exposure or self.test.totals_by)

    def floor(self, least_observed: float) -> float | None:
        """The least prediction: 0 if the target was never negative and its range agrees, else None."""
        least_allowed = (self.columns[self.target].range or (0, 0))[0] or 0
        return 0.0 if min(least_observed, least_allowed) >= 0 else None

    @cached_property
    def derived(self) -> list[str]:
        """Columns with a formula, each after those that it uses."""
        uses = {name: column.uses for name, column in self.columns.items() if column.formula}
        return [name for name in TopologicalSorter(uses).static_order() if name in uses]

    @cached_property
    def declared_types(self) -> dict[str, ColumnType | None]:
        return {name: column.declared_type for name, column in self.columns.items()}

    @cached_property
    def rivals(self) -> dict[str, Rival]:
        """Those of `test.compare`, and in round 2 the model of round 1."""
        first = [Rival(name="round_1", frozen="round 1")] if self.data.round else []
        return {rival.name: rival for rival in (*(self.test.compare or ()), *first)}

    @cached_property
    def baseline(self) -> Candidate:
        """The candidate to beat. The median stands in for an outside rival, which only the test has."""
        rival = self.rivals.get(self.test.baseline or "")
        wanted = rival.candidate if rival else self.test.baseline
        named = (candidate for candidate in self.candidates if candidate.name == wanted)
        if self.aims_at_mean or wanted == "mean":
            return next(named, Median(name="training mean", model="mean"))
        name = f"training {self.quantile:g} quantile" if self.quantile else "training median"
        return next(named, Median(name="training quantiles" if self.quantiles[1:] else name, model="median"))

    @cached_property
    def side_inputs(self) -> list[str]:
        """Columns that are no features, and that a formula or a median predicts from all the same."""
        read = {name for candidate in self.candidates for name in self.inputs_of(candidate)}
        return [name for name, column in self.columns.items() if name in read and column.role != "feature"]

    def candidate(self, name: str) -> Candidate:
        return next(candidate for candidate in self.candidates if candidate.name == name)

    def repeats_the_baseline(self, name: str) -> bool:
        """Whether the candidate differs from it only in name, as a listed median does from the default."""
        same: dict[str, str] = {"name": self.baseline.name}
        if self.objective not in (None, "median") and isinstance(self.candidate(name), Median):
            same["model"] = self.baseline.model  # as both then follow the objective
        return self.candidate(name).model_copy(update=same) == self.baseline

    def ancestry(self, names: list[str]) -> list[str]:
        """The named columns and every column that their formulas draw on, in declared order."""
        found = set(ancestry_in(self.columns, names))
        return [name for name in self.columns if name in found]

    def sources_of(self, names: list[str]) -> list[str]:
        """The source's columns that the named ones are, or are computed from."""
        return [name for name in self.ancestry(names) if not self.columns[name].formula]

    def recent_ancestry(self, names: list[str]) -> list[str]:
        """The part of their ancestry whose values they may read before those are known."""
        farthest = next(reversed(self.horizons), None)
        recent = recent_ancestry_in(self.columns, names, farthest, waits=bool(self.known_at))
        return [name for name in self.columns if name in recent]

    def parts_of(self, candidate: Candidate) -> list[Candidate]:
        """The listed candidates that one is blended from. For `auto`, the formulas of earlier outcomes."""
        if isinstance(candidate, Blend):
            return [part for part in self.candidates if part.name in candidate.of and part != candidate]
        if not isinstance(candidate, Auto) or self.quantile:
            return []
        usable, lagged = set(candidate.features or self.columns), set(self.lagged_outcomes)
        rules = ((rule, set(self.inputs_of(rule))) for rule in self.candidates if isinstance(rule, Formula))
        return [rule for rule, inputs in rules if inputs & lagged and inputs <= usable]

    def with_parts(self, *candidates: Candidate) -> list[Candidate]:
        """The candidates, and then all that any blend among them is made of."""
        found = {candidate.name: candidate for candidate in candidates}
        for candidate in reversed(self.candidates):  # A blend's parts are listed above it.
            if candidate.name in found:
                for part in reversed(self.parts_of(candidate)):
                    found.setdefault(part.name, part)
        return list(found.values())

    def inputs_of(self, candidate: Candidate) -> list[str]:
        """The columns that a candidate predicts from."""
        if isinstance(candidate, Blend):
            parts = [part for part in self.with_parts(candidate) if not isinstance(part, Blend)]
            return list(dict.fromkeys(name for part in reversed(parts) for name in self.inputs_of(part)))
        if isinstance(candidate, Median):
            return list(candidate.by)
        if isinstance(candidate, Formula):
            return names_in(candidate.formula)
        of_rules = (name for rule in self.parts_of(candidate) for name in self.inputs_of(rule))
        return list(dict.fromkeys([*(candidate.features or self.features), *of_rules]))

    def read_by(self, candidate: Candidate) -> list[str]:
        """The columns that a candidate needs in order to predict: its inputs, and any exposure."""
        return list(dict.fromkeys([*self.inputs_of(candidate), *self.with_role("exposure")]))

    def watched_inputs(self, candidate: Candidate) -> list[str]:
        """The columns whose range is learned with the candidate: the features, and any other that it uses."""
        return list(dict.fromkeys([*self.features, *self.read_by(candidate), *filter(None, [self.ahead])]))
