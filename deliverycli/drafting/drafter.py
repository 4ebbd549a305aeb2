"""From a surveyed file and the answers given to a draft, with the questions that are left."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from deliverycli.arrays import Bools, Ints
from deliverycli.audit.questions import Inquiry
from deliverycli.audit.records import Question
from deliverycli.data.dataset import Dataset
from deliverycli.data.rows import Rows, values_of
from deliverycli.data.survey import Survey
from deliverycli.drafting.answers import NONE, Given
from deliverycli.drafting.candidates import propose_candidates
from deliverycli.drafting.draft import Draft, Line
from deliverycli.drafting.lags import Forecast, propose_lags
from deliverycli.drafting.objective import objective_question, propose_objective
from deliverycli.drafting.outcomes import propose_averages
from deliverycli.drafting.roles import (
    propose_derived_target,
    propose_exposure,
    propose_groups,
    propose_ids,
    propose_known,
    propose_target,
    propose_useless,
)
from deliverycli.drafting.series import propose_horizon, propose_test, series_in
from deliverycli.drafting.split import propose_key, propose_sizes, split_again
from deliverycli.drafting.times import propose_time, propose_trend
from deliverycli.drafting.values import describe_values, first_line, propose_categories, propose_missing_codes
from deliverycli.errors import SealError
from deliverycli.expressions.functions import as_text
from deliverycli.expressions.syntax import names_in
from deliverycli.profiling.statistics import is_number, sample_of
from deliverycli.profiling.structures import grid
from deliverycli.progress import Progress
from deliverycli.protocol.schema import Pending
from deliverycli.store.study import usable_cores
from deliverycli.threads import single_threaded

Ask = Callable[[Question, Given], Given]
"""Puts a question, and returns the answers with that one added; or as they were, if it is passed over."""

_ORDER = ("objective", "after", "group", "place", "time", "horizon")  # the weightiest first
_MOST_ASSUMED = 4  # rounds, since a careful answer can uncover another question


@dataclass(frozen=True)
class _Reading:
    """A draft without its candidates, and the training rows of its split."""

    draft: Draft
    dataset: Dataset
    train: Rows
    trend: str | None
    forecast: Forecast | None


@dataclass(frozen=True)
class Drafter:
    name: str
    path: str  # of the file, from the draft's folder
    found: Survey
    formula: str | None  # of the target
    is_sealed: Bools  # for each of the file's rows: a study beside this one has sealed it
    progress: Progress
    _splits: dict[str, Dataset] = field(default_factory=dict)

    def draft(self, given: Given, ask: Ask | None = None) -> Draft:
        """The draft under the given answers and those that `ask` gets. Open questions get careful roles."""
        answered, (given, questions) = given, self._questions(given)
        assumed: list[Question] = []
        for _ in range(_MOST_ASSUMED if given.assume else 0):
            if waiting := [question for question in questions if question.open and question not in assumed]:
                assumed += waiting
                given, questions = self._questions(_careful(given, waiting))
        if ask and not given.assume:
            given, questions = self._interview(given, questions, ask)
            answered = given
        waiting = [question for question in questions if question.open]
        with self.progress.task("Drafting"), single_threaded():
            reading = self._read(_careful(given, waiting))
            if waiting and not reading.draft.with_role("feature"):
                # No model could be listed. The audit asks the same of the features.
                reading, waiting = self._read(given), [each for each in waiting if each.kind == "objective"]
            draft, train = reading.draft, reading.train
            describe_values(draft, train.frame)
            aim = propose_objective(draft, given.objective, train.frame[draft.target].to_numpy())
            propose_candidates(draft, train, aim, reading.trend, reading.forecast)
        draft.questions, draft.flags = questions, answered.flags
        draft.answers = draft.answers.model_copy(
            update={"open": _pending(waiting), "assumed": _pending(assumed)}
        )
        return draft

    def _interview(self, given: Given, questions: list[Question], ask: Ask) -> tuple[Given, list[Question]]:
        """Puts each question in turn, and measures again whenever an answer changes the study."""
        asked = set()
        while question := next((q for q in questions if (q.kind, q.columns) not in asked), None):
            asked.add((question.kind, question.columns))
            before, given = given, ask(question, given)
            is_plain = replace(given, known=before.known, recur=before.recur, objective=None) == replace(
                before, objective=None
            )
            if given != before and (question.open or not is_plain):
                given, questions = self._questions(given)
            elif given != before:  # Nothing was assumed that this answer overturns.
                questions = [other for other in questions if other != question]
        return given, questions

    def _questions(self, given: Given) -> tuple[Given, list[Question]]:
        """What is left to ask, from the training rows of the split that the answers so far give."""
        with self.progress.task("Measuring"), single_threaded():
            reading = self._read(given)
            draft, dataset = reading.draft, reading.dataset
            if set(draft.columns) - set(reading.train.frame):
                dataset = self._split(draft)
            train, positions = self._training(draft, dataset)
            inquiry = Inquiry(draft.trial(), train, train.frame[[]], positions, False, usable_cores())
            found = inquiry.questions
            if not given.objective:
                found.append(objective_question(train.frame[draft.target], inquiry.share_of_total))
        if given.time == NONE and (orders := [question for question in found if question.kind == "time"]):
            return self._questions(given.with_more("not_time", orders[0].columns))
        questions = sorted([*found, *draft.questions], key=lambda question: _ORDER.index(question.kind))
        return given, questions

    def _read(self, given: Given) -> _Reading:
        """The draft up to its lags. The split comes first, so that the rest is judged on training rows."""
        draft = self._structure(given)
        dataset = self._split(draft)
        train, positions = self._training(draft, dataset)
        if propose_missing_codes(draft, train.frame):
            dataset = split_again(draft, self._split, seen=positions)
            train, _ = self._training(draft, dataset)
        propose_known(draft, given)
        series, forecast = series_in(draft, train.frame, given), None
        if series and propose_test(draft, train.frame, series):
            dataset = self._split(draft)
            train, _ = self._training(draft, dataset)
        propose_categories(draft, train.take(sample_of(len(train))))
        # The mean of a logarithm is no mean.
        if series and (forecast := propose_lags(draft, train.frame, series, given.objective != "mean")):
            propose_horizon(draft, train.frame, series)
        if not forecast and given.horizon != NONE:
            propose_averages(draft, train.frame)
        trend = None if forecast and forecast.is_relative else propose_trend(draft, train.frame)
        return _Reading(draft, dataset, train, trend, forecast)

    def _structure(self, given: Given) -> Draft:
        """The draft that names, types, repeats and dates give, which alone are read from the whole file."""
        found, frame = self.found, self.found.frame
        behind_target = names_in(self.formula) if self.formula else [found.target]
        columns = {
            column: first_line(surveyed, frame[column], is_target=column in behind_target)
            for column, surveyed in found.columns.items()
        }
        data = {"source": "file", "path": self.path, **found.reading.model_dump(exclude_defaults=True)}
        draft = Draft(self.name, "", columns, {key: Line({key: value}) for key, value in data.items()})
        propose_sizes(draft)
        if self.formula:
            propose_derived_target(draft, found, self.formula)
        else:
            propose_target(draft, found)
        propose_exposure(draft, given.exposure)
        propose_useless(draft, frame)
        propose_time(draft, frame, given)
        propose_ids(draft, frame)
        propose_key(draft, frame)
        blocks = {}
        for place in given.places:
            pair = tuple(place.split(","))
            blocks[place] = grid(self._training(draft, self._split(draft))[0].frame, pair).written
        propose_groups(draft, frame, given.groups, blocks)
        return draft

    def _split(self, draft: Draft) -> Dataset:
        protocol = draft.trial()
        key = protocol.model_dump_json(include={"columns", "data"})
        if key not in self._splits:
            if len(self._splits) > 1:  # Each holds a copy of the file's columns.
                del self._splits[[*self._splits][-1]]
            self._splits[key] = self.found.split(protocol)
        return self._splits[key]

    def _training(self, draft: Draft, dataset: Dataset) -> tuple[Rows, Ints]:
        """The training rows that may be read, typed as the draft has them by now, and their positions."""
        train, positions = dataset.selections["train"].rows(), dataset.positions("train")
        if (is_sealed := self.is_sealed[positions]).all():
            raise SealError(
                f"every training row of {self.found.source.name} is sealed in a study beside this one.",
                "Run that study's test first, or draft from other rows.",
            )
        if is_sealed.any():
            train, positions = train.take(~is_sealed), positions[~is_sealed]
        codes = {
            name: as_text(values_of(train.frame[name]))
            for name, line in draft.columns.items()
            if line.settings.get("type") == "category"
            and name in train.frame
            and is_number(train.frame[name])
        }
        return Rows(train.frame.assign(**codes), train.units), np.asarray(positions)


def _careful(given: Given, questions: list[Question]) -> Given:
    """The answers with the careful one to each question; no objective is more careful than the median."""
    answers = (each.plain if each.kind == "objective" else each.careful for each in questions)
    return given.with_flags([word for answer in answers for word in answer])


def _pending(questions: list[Question]) -> tuple[Pending, ...]:
    return tuple(
        Pending.model_validate({"kind": each.kind, "columns": each.columns, "ask": each.text})
        for each in questions
    )
