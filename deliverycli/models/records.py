"""The result of comparing the candidates."""

from deliverycli.evaluation.records import Importance
from deliverycli.records import Record


class Ranked(Record):
    """One candidate's scores on the declared metric; `undefined` says why `score` is None."""

    name: str
    model: str
    score: float | None  # on the validation rows, or on the rows that the folds held out
    training_score: float | None  # on the fitted rows, or an even sample of them
    fold_scores: tuple[float | None, ...] = ()
    tied: bool  # within the tolerance of the best
    undefined: str | None = None


class Leaderboard(Record):
    metric: str
    selected: str
    candidates: tuple[Ranked, ...]  # in declared order
    rows: int  # behind each score
    folds: int | None
    tolerance: float  # what counted as a tie
    importance: tuple[Importance, ...]  # the winner's, on validation rows, largest first
    notices: tuple[str, ...] = ()

    @property
    def winner(self) -> Ranked:
        return next(candidate for candidate in self.candidates if candidate.name == self.selected)


class Freezing(Record):
    model: str
    baseline: str
    metric: str
    fitted_rows: int
    refit: bool  # whether those are the training and the validation rows
    slices: tuple[str, ...]
    require: tuple[str, ...]


class Predicting(Record):
    model: str
    rows: int
    out_of_range: int
    level: float | None  # of the intervals; None if there were too few rows to calibrate any
    output: str | None
