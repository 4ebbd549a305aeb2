"""What an evaluation finds, and what a frozen model keeps for it."""

from functools import cached_property
from typing import TYPE_CHECKING, Literal

from pydantic import Field, create_model

from deliverycli.data.records import LeftOut
from deliverycli.protocol.metrics import METRICS
from deliverycli.records import Record, if_set, stored_as
from deliverycli.wording import count

TOO_FEW = 10  # rows or units, below which nothing can be concluded
FEW = 50  # units, below which a percentile interval is noticeably too narrow
BASELINE = "baseline"  # its name among the rivals
MEDIAN = "median"  # the rival that stands beside any other baseline

ResampledBy = Literal["row", "group", "time block"]


if TYPE_CHECKING:

    class _MetricFields(Record):
        def __getattr__(self, name: str) -> float | None: ...

else:
    # Each has a default, so that a study stored before a metric was added still opens.
    _MetricFields = create_model(
        "_MetricFields",
        __base__=Record,
        **{name: (float | None, None) for name, metric in METRICS.items() if not metric.suits},
        **{name: (float | None, if_set()) for name, metric in METRICS.items() if metric.suits},
    )


class Metrics(_MetricFields):
    """A field for each of `METRICS`. One that is None has its reason in `undefined`."""

    undefined: dict[str, str]

    @property
    def names(self) -> list[str]:
        """The metrics that were worked out, or tried."""
        return [name for name in METRICS if self[name] is not None or name in self.undefined]

    def __getitem__(self, name: str) -> float | None:
        value: float | None = getattr(self, name)
        return value


class SubsetMetrics(Metrics):
    """The model's metrics on some of the rows, with its rivals' on the same."""

    n: int
    baseline: Metrics
    compare: dict[str, Metrics] = Field(default_factory=dict)  # the further rivals

    @property
    def rivals(self) -> dict[str, Metrics]:
        return {BASELINE: self.baseline, **self.compare}


class Slice(SubsetMetrics):
    condition: str
    exploratory: bool
    by: str | None = if_set()  # its column, for one of `test.slices_by`
    coverage: float | None = None


class FixedSlices(Record):
    """Slices that were worked out from development rows, as names mapped to conditions."""

    by: dict[str, dict[str, str]] = Field(default_factory=dict)  # for each column of `test.slices_by`
    weak: dict[str, str] = Field(default_factory=dict)  # where held-out errors were largest


class Estimate(Record):
    """A number and its confidence interval; `undefined` says why any of the three is None."""

    estimate: float | None
    low: float | None = None
    high: float | None = None
    undefined: str | None = None
    unsteady: bool = False  # a few units decide it, and the truth may well lie beyond the interval


class Comparison(Record):
    """A rival's metrics, and by how much the study's model is better."""

    model: Metrics
    improvement: Estimate


class Resampling(Record):
    """How the confidence intervals were found."""

    level: float
    resamples: int
    by: ResampledBy
    units: int
    weighted_units: int | None = if_set()  # as many of equal weight would be as sure
    edges: tuple[float, ...] = ()  # with `counts`, a histogram of the resampled improvements
    counts: tuple[int, ...] = ()

    @property
    def effective_units(self) -> int:
        return self.weighted_units or self.units


class Fifth(Record):
    """The rows whose prediction is from `low` to `high`."""

    low: float
    high: float
    n: int
    mae: float | None  # None: too large to compute
    coverage: float


class Coverage(Record):
    """How the prediction intervals did; `undefined` says why there are none."""

    level: float
    mean_width: float | None = None
    fifths: tuple[Fifth, ...] = ()
    undefined: str | None = None


class Requirement(Record):
    """One `require` line, with the values of the names in it. An undefined value fails it."""

    condition: str
    passed: bool
    values: dict[str, float | None]


class FailedPredictor(Record):
    """A model that raised an error, or gave no number, for some test rows."""

    name: str
    role: Literal["model", "baseline", "rival"]
    rows: int | None = None  # that got the training median; None for a rival, which is not scored at all

    def __str__(self) -> str:
        if self.rows is None:
            return f"the rival {self.name} failed on the test rows, and has no score"
        rows = count(self.rows, "test row")
        return f"the {self.role} ({self.name}) failed on {rows}, which got the training median"


class QuantileScores(Record):
    """How one of the objective's quantiles did."""

    quantile: float
    met: Estimate
    tied: float  # the part of `met` that no lower value of the target would meet
    pinball: float | None
    baseline_pinball: float | None


class Total(Record):
    """The sums over some rows. `exposure` is their number, if the study has none."""

    name: str
    n: int
    exposure: float
    predicted: float
    observed: float


class TotalsBy(Record):
    """Sums within each level of a column, the largest first."""

    levels: tuple[Total, ...]
    cells: int  # the levels, or under a time their combinations with the periods
    has_periods: bool
    wape: float | None  # of the cells' sums
    baseline_wape: float | None


class Totals(Record):
    """Predicted against observed sums."""

    whole: Total
    tenths: tuple[Total, ...] = ()  # of the exposure, from the lowest predicted rate up
    lift: float | None = None  # the observed rate in the highest tenth, over that of all rows
    by: dict[str, TotalsBy] = Field(default_factory=dict)


class Evaluation(Record):
    """A model and its rivals on one set of rows."""

    n: int
    metric: str
    quantile: float | None = if_set()  # the objective; of several, the one that the prediction holds
    quantiles: dict[str, QuantileScores] | None = if_set()  # if there are several
    aims_at_mean: bool | None = if_set()
    exposure: str | None = if_set()
    totals: Totals | None = if_set()
    steps_ahead: dict[str, Slice] | None = if_set()  # under a range of horizons, the nearest first
    across_series: TotalsBy | None = if_set()  # the sum of all series at each time
    total_ratio: Estimate | None = if_set()  # with its interval, if totals matter
    weight: str | None = if_set()  # the column that weighs every figure but counts of rows
    model: Metrics
    baseline: Metrics
    score: Estimate  # the model's declared metric
    improvement: Estimate  # in the declared metric; above 0 when the model is better
    met: Estimate | None = if_set()  # the model's, with an objective
    tied: float | None = if_set()  # the part of `met` that no lower value of the target would meet
    compare: dict[str, Comparison] = Field(default_factory=dict)  # the rivals other than the baseline
    bootstrap: Resampling
    too_low: int  # rows whose prediction is below the observation
    too_high: int
    coverage: float | None
    prediction_intervals: Coverage
    slices: dict[str, Slice]
    weak_segments: dict[str, Slice] = Field(default_factory=dict)
    out_of_range: int
    range_reasons: dict[str, int]  # rows for each reason, commonest first
    inside_range: SubsetMetrics
    outside_range: SubsetMetrics
    requirements: tuple[Requirement, ...] = stored_as("gates")
    failed: tuple[FailedPredictor, ...] | None = if_set()

    @property
    def passed(self) -> bool:
        """Whether every `require` line was met, and the model and the baseline predicted every row."""
        return not self.failed_requirements and not self.incomplete

    @property
    def incomplete(self) -> list[FailedPredictor]:
        """The model and the baseline, if their predictions were partly filled in."""
        return [one for one in self.failed or () if one.role != "rival"]

    @property
    def failed_rivals(self) -> list[str]:
        return [one.name for one in self.failed or () if one.role == "rival"]

    @property
    def failed_requirements(self) -> list[Requirement]:
        return [requirement for requirement in self.requirements if not requirement.passed]

    @property
    def each_quantile(self) -> list[QuantileScores]:
        if self.quantiles or not (self.quantile and self.met):
            return list((self.quantiles or {}).values())
        losses = {"pinball": self.model.pinball, "baseline_pinball": self.baseline.pinball}
        return [QuantileScores(quantile=self.quantile, met=self.met, tied=self.tied or 0, **losses)]

    @property
    def plain_error(self) -> str:
        return "pinball" if self.quantile else "mae"

    @property
    def error_metric(self) -> str:
        """The metric by which to compare two sets of rows: never R², which moves with their spread."""
        return self.metric if METRICS[self.metric].is_comparable else self.plain_error

    @property
    def all_rows(self) -> SubsetMetrics:
        rivals = {name: rival.model for name, rival in self.compare.items()}
        return SubsetMetrics(**dict(self.model), n=self.n, baseline=self.baseline, compare=rivals)


class Stressed(Evaluation):
    """One stress population."""

    left_out: tuple[LeftOut, ...] = ()


class Stress(Record):
    """The result of the stress step."""

    populations: dict[str, Stressed]


class Chance(Record):
    """The chance that a `require` line passes in the test; `undefined` says why it is None."""

    condition: str
    chance: float | None = None
    is_close: bool = False
    more_rows: int | None = None  # that would settle a close one; None if no likely number would
    undefined: str | None = None


class Outlook(Record):
    """What the held-out rows say of the test. Figures are in the declared metric."""

    rows: int  # in the test
    held_out: int
    by: ResampledBy
    baseline: str  # the training median where the test's is from outside
    width: float | None = None  # of the score's interval
    improvement_width: float | None = None
    detectable: float | None = None  # the least true improvement that four tests in five would show
    undefined: str | None = None
    requirements: tuple[Chance, ...] = ()


class Importance(Record):
    """How much worse the declared metric gets when a column is shuffled."""

    column: str
    loss: float


class Effect(Record):
    """The mean prediction at some values of one input."""

    column: str
    type: str
    at: tuple[float | str, ...]  # a level or a date is text
    predicted: tuple[float, ...]


class Effects(Record):
    curves: tuple[Effect, ...]


class Factor(Record):
    """What one input multiplies an interval's width by."""

    column: str
    edges: tuple[float, ...] = ()  # of a number's bands; a value on an edge is in the lower band
    levels: tuple[str, ...] | None = None  # of a category
    values: tuple[float, ...]  # for each edge or level, then for any other value, then for a missing one

    @cached_property
    def places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels or ())}


class Distance(Record):
    """A width is multiplied by a power of 1 + the sum of the squares of (value - centre) / spread."""

    columns: tuple[str, ...]
    centres: tuple[float, ...]
    spreads: tuple[float, ...]
    power: float


class Growth(Record):
    """A width is multiplied by the root of 1 + `rate` * lead. A date is in microseconds since 1970."""

    column: str | None = None  # the time, if the inputs hold it
    origin: float  # the last fitted time, from which the lead is counted
    rate: float
    usual_lead: float  # for a row without a time


class Intervals(Record):
    """A model's prediction intervals, as `evaluation.intervals` learns them; empty if `rows` were too few."""

    level: float
    rows: int
    predictions: tuple[float, ...] = ()
    half_widths: tuple[float, ...] = ()  # at each of `predictions`, before the multipliers below
    factors: tuple[Factor, ...] = ()
    distance: Distance | None = if_set()
    growth: Growth | None = None
    shift: float = 0.0  # how far the interval's middle is above the prediction, in half widths
    floor: float | None = None  # below which no end lies
    never_negative: bool = False  # format 1's floor, which gave way to a negative prediction
    floor_until: float | None = if_set()  # the prediction up to which the low end is the floor
    inside: tuple[int, ...] | None = if_set()  # the columns of the outputs, all quantiles, that it must hold
    new_levels: tuple[Factor, ...] | None = if_set()  # of which a row takes only its largest multiplier


class Extent(Record):
    """What one column held in the fitted rows. A date is in microseconds since 1970."""

    kind: Literal["number", "datetime", "category", "text"]
    gaps: bool  # whether any value was missing
    low: float | None = None
    high: float | None = None
    levels: tuple[str, ...] = ()

    @cached_property
    def known_levels(self) -> frozenset[str]:
        return frozenset(self.levels)


class HoleSide(Record):
    """A column at one level, or strictly between two values, of which None is an open end."""

    column: str
    level: str | None = None
    above: float | None = None
    below: float | None = None


class Hole(Record):
    """A combination that no fitted row had, although many had each side."""

    sides: tuple[HoleSide, HoleSide]
    reason: str


class Range(Record):
    """Where the fitted rows lay."""

    extents: dict[str, Extent]
    declared: dict[str, tuple[float | None, float | None]]
    holes: list[Hole]
