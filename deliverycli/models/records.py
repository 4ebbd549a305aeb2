"""What select, freeze and predict report."""

from pydantic import Field

from deliverycli.evaluation.records import FixedSlices, Importance, Outlook
from deliverycli.protocol.schema import PREVIOUS, RivalKind
from deliverycli.records import Record, if_set
from deliverycli.store.manifest import Manifest
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

TIMINGS = "timings.json"
EFFECTS = "effects.json"
UNTESTED = "untested itself"  # said of a refit wherever it is shown
EXPLORATORY = "exploratory"  # said of a model whose test was, and of its refit
OUTSIDE = "outside-"  # begins the name of each file that is kept of a rival from outside the study


class Part(Record):
    """One of the models in a blend."""

    name: str
    model: str
    share: float


class Ranked(Record):
    """One candidate's scores on the declared metric; `undefined` says why `score` is None."""

    name: str
    model: str
    score: float | None  # on the validation rows, or on the rows that the folds held out
    training_score: float | None  # on the fitted rows, or an even sample of them
    fold_scores: tuple[float | None, ...] = ()
    tied: bool  # within the tolerance of the best
    undefined: str | None = None
    parts: tuple[Part, ...] = ()  # of a blend, largest first; with folds, their mean shares


class Window(Record):
    """The winner's score on one period of the held-out rows."""

    start: str  # the first row's time, and the last's
    end: str
    rows: int
    score: float | None
    signed_mean_error: float | None
    candidates: dict[str, float | None] = Field(default_factory=dict)  # each one's score
    baseline: float | None = None  # see `Leaderboard.against`


class Leaderboard(Record):
    """The result of the select step."""

    metric: str
    selected: str
    candidates: tuple[Ranked, ...]  # in declared order
    rows: int  # behind each score
    folds: int | None
    tolerance: float  # what counted as a tie
    importance: tuple[Importance, ...]  # the winner's, on validation rows, largest first
    windows: tuple[Window, ...] = ()  # under a time split: the folds, or periods of the validation rows
    notices: tuple[str, ...] = ()
    deviation: float | None = None  # the mean absolute deviation of the winner's residuals from their median

    @property
    def winner(self) -> Ranked:
        return next(candidate for candidate in self.candidates if candidate.name == self.selected)

    def against(self, baseline: str) -> "Leaderboard":
        """A copy with the baseline's score in each window. Select does not know the test's baseline."""
        windows = (one.model_copy(update={"baseline": one.candidates.get(baseline)}) for one in self.windows)
        return self.model_copy(update={"windows": tuple(windows)})


class FixedRival(Record):
    """An entry of `test.compare`, as the freeze step found it."""

    name: str
    kind: RivalKind
    source: str  # as the protocol gives it
    place: int  # in `test.compare`, from 1
    model: str | None = None  # a frozen one's candidate
    is_absent: bool = False  # `previous`, in a study that never had a live model
    is_recorded: bool | None = if_set()  # an earlier model whose files are gone; the ledger has its result
    tested: str | None = if_set()  # for `previous`, the `model_id` of the claim that made it live
    files: tuple[str, ...] = ()  # that it was read from
    code: tuple[str, ...] = ()  # a frozen estimator's modules and files
    code_folder: str = "."

    def file(self, name: str) -> str:
        """What one of its files is called in the freeze step."""
        return f"{'rival-' if self.kind == 'candidate' else OUTSIDE}{self.place}.{name}"


class Freezing(Record):
    """The result of the freeze step."""

    model: str
    baseline: str
    metric: str
    fitted_rows: int
    refit: bool  # whether those are the training and the validation rows
    slices: tuple[str, ...]
    require: tuple[str, ...]
    median: float | None = None  # what a plain `median` candidate predicts, unless it is the baseline
    rivals: tuple[FixedRival, ...] | None = if_set()
    fixed_slices: FixedSlices | None = if_set()
    outlook: Outlook | None = if_set()

    @property
    def present_rivals(self) -> list[FixedRival]:
        return [rival for rival in self.rivals or () if not rival.is_absent]

    @property
    def outside_rivals(self) -> list[FixedRival]:
        return [rival for rival in self.present_rivals if rival.kind != "candidate"]

    @property
    def previous(self) -> FixedRival | None:
        """The rival that is `frozen: previous`, even if it is absent."""
        return next(
            (one for one in self.rivals or () if (one.kind, one.source) == ("frozen", PREVIOUS)), None
        )

    @property
    def recorded_rival(self) -> str | None:
        """The name of a rival that cannot be scored again, so that the ledger's record is the result."""
        names = [rival.name for rival in self.rivals or () if rival.is_recorded]
        return self.baseline if self.baseline in names else next(iter(names), None)

    @property
    def has_outside_baseline(self) -> bool:
        return any(rival.name == self.baseline for rival in self.outside_rivals)

    def code(self, manifest: Manifest) -> list[str]:
        """The step's sources that are the user's code, or files that it reads."""
        copied = {name for rival in self.outside_rivals for name in rival.files}
        return sorted(set(manifest.sources) - copied)


class Refitting(Freezing):
    """The tested procedure, fitted on the test rows too."""

    untested: bool = True
    exploratory: bool | None = if_set()


def model_label(candidate: str, untested: bool | None, exploratory: bool | None = None) -> str:
    """A model's name, with what must be said wherever it is shown."""
    name = f"the refit of {candidate}" if untested else candidate
    notes = [note for note, applies in ((UNTESTED, untested), (EXPLORATORY, exploratory)) if applies]
    return f"{name} ({', '.join(notes)})" if notes else name


class Predicting(Record):
    model: str
    untested: bool | None = if_set()  # it is a refit
    exploratory: bool | None = if_set()
    rows: int
    out_of_range: int
    level: float | None  # of the intervals; None if there were too few rows to calibrate any
    output: str | None


class Timings(Record):
    """How long each candidate took to fit. Times differ from run to run, so they lie outside the chain."""

    select: str  # the digest of the step that they belong to
    seconds: dict[str, float | None]  # None for a candidate that came from the cache


def candidate_seconds(study: Study) -> dict[str, float | None]:
    """Each candidate's time to fit, or nothing if the times were lost, which harms no result."""
    try:
        timings = Timings.model_validate_json((study.folder / TIMINGS).read_bytes())
    except (OSError, ValueError):
        return {}
    return timings.seconds if timings.select == study.chain.manifest(Step.SELECT).digest else {}
