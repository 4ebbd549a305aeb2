"""Fix the model, its preprocessing, the baseline and the analysis plan under one hash."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.data.columns import with_levels
from deliverycli.data.future import foreseen_in
from deliverycli.data.records import DataSummary
from deliverycli.data.rows import Rows
from deliverycli.data.units import input_columns
from deliverycli.errors import CandidateError
from deliverycli.evaluation.loss import point
from deliverycli.evaluation.range import learn_range, ranged_inputs
from deliverycli.evaluation.records import Intervals
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import in_formula, names_in
from deliverycli.models.cache import FitCache
from deliverycli.models.estimator.user_code import OwnFiles, declared_sources, recording_own_files
from deliverycli.models.fit import fit_predictor, training_median
from deliverycli.models.frozen import BACKGROUND, BASELINE, MODEL, RECIPE, Recipe, background_file
from deliverycli.models.held_out import PREDICTIONS, validation_predictions, winner_intervals
from deliverycli.models.kinds import Description, Predictor, kind_of
from deliverycli.models.plan import check_slices, fix_slices, outlook
from deliverycli.models.records import FixedRival, Freezing, Leaderboard
from deliverycli.models.training import FAMILY_WORK
from deliverycli.protocol.candidates import Candidate, Formula, Median
from deliverycli.protocol.schema import Protocol, Rival
from deliverycli.seal.fitted import FITTED, FittedRows
from deliverycli.seal.rivals import take_again, take_in
from deliverycli.store.manifest import Content
from deliverycli.store.publishing import Output
from deliverycli.store.splits import load_fitted, load_split, load_summary
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import count

_ROWS_TO_COMPARE = 1000  # enough to tell two models apart by their predictions


def run(study: Study, replayed: Study | None = None) -> Freezing:
    """Writes the freeze step. A replay takes the outside rivals and the slices from the `replayed` study."""
    protocol, refit = study.protocol, study.protocol.selection.refit
    winner = protocol.candidate(study.result(Step.SELECT, Leaderboard).selected)
    rows = load_fitted(study, refit)
    summary = load_summary(study)
    losers = [protocol.candidate(rival.candidate) for rival in protocol.rivals.values() if rival.candidate]
    frozen = [winner, protocol.baseline, *losers]
    for candidate in frozen:
        _refuse_unfilled_rule(candidate, rows, summary)
    check_slices(study, [*protocol.test.slices.values(), *protocol.explore.slices.values()])

    with study.publish(Step.FREEZE) as output, recording_own_files(study, frozen, output) as own:
        if _runs_own_code(study, *frozen):
            own.add(_read_while_selecting(study))
        outside = _outside_rivals(study, replayed, output, own)  # first, so that a refusal costs no fit
        fits = _Fits(study, rows, FitCache(study, own, is_used=not replayed))
        model, model_bytes = fits.stored(winner) if refit else _as_selected(study)
        output.write(MODEL, model_bytes)
        stored = {winner.name: (model, model_bytes)}
        for candidate in (protocol.baseline, *losers):
            if candidate.name not in stored:
                stored[candidate.name] = fits.stored(candidate)
        for candidate in {one.name: one for one in frozen}.values():
            if _runs_own_code(study, candidate) and not replayed:
                _refuse_unrepeatable(study, candidate, *stored[candidate.name], rows)
        baseline, baseline_bytes = stored[protocol.baseline.name]
        output.write(BASELINE, baseline_bytes)
        rivals = [
            outside.get(rival.name) or _write_rival(rival, place, *stored[rival.source], output)
            for place, rival in enumerate(protocol.rivals.values(), 1)
        ]
        output.write(FITTED, FittedRows.of(study).to_json())
        with study.progress.task("Learning the intervals and the range"):
            output.write(BACKGROUND, background_file(rows.frame[protocol.read_by(winner)]))
            recipe = recipe_of(study, rows, model, baseline, fits.intervals(model, model_bytes))
        output.write(RECIPE, recipe.to_json())
        baseline_name = _baseline_name(protocol, outside)
        median = partial(Predictor.from_bytes, bytes(baseline_bytes), baseline, study.base)
        # On another CPU, two segments that are nearly as weak could change places.
        slices = replayed.result(Step.FREEZE, Freezing).fixed_slices if replayed else fix_slices(study)
        freezing = Freezing(
            model=winner.name,
            baseline=baseline_name,
            metric=protocol.selection.metric,
            fitted_rows=len(rows),
            refit=refit,
            slices=tuple(protocol.test.slices),
            require=protocol.test.require,
            fixed_slices=slices,
            rivals=tuple(rivals) or None,
            outlook=outlook(study, median, recipe.intervals, baseline_name),
            median=_plain_median(study, rows, baseline_name),
        )
        output.result(freezing)
    return freezing


def recipe_of(
    study: Study, rows: Rows, model: Description, baseline: Description, intervals: Intervals
) -> Recipe:
    """The recipe of a model that was fitted on these rows: its columns, intervals and range."""
    protocol, summary = study.protocol, load_summary(study)
    inputs = protocol.watched_inputs(protocol.candidate(model.candidate.name))
    columns = with_levels(summary.resolved(protocol.columns), rows.frame)
    ranged = ranged_inputs(protocol, model.candidate.name, rows.frame)
    names = protocol.ancestry([*inputs, *input_columns(protocol)])
    return Recipe(
        target=protocol.target,
        id=protocol.id,
        columns={name: columns[name] for name in names},
        reading=summary.reading(protocol.data),
        model=model,
        baseline=baseline,
        intervals=intervals,
        range=learn_range(rows.frame, ranged, protocol.columns),
        foreseen=foreseen_in(protocol, rows.frame, names),
    )


def _outside_rivals(
    study: Study, replayed: Study | None, output: Output, own: OwnFiles
) -> dict[str, FixedRival]:
    """Copies in the rivals that are not candidates, and returns them by name."""
    outside = {
        place: rival for place, rival in enumerate(study.protocol.rivals.values(), 1) if not rival.candidate
    }
    if replayed:
        return {rival.name: take_again(replayed, place, output, own) for place, rival in outside.items()}
    return {rival.name: take_in(study, rival, place, output, own) for place, rival in outside.items()}


def _refuse_unfilled_rule(candidate: Candidate, rows: Rows, summary: DataSummary) -> None:
    """Refuses a formula that needs a missing value filled, where no fitted row has a value."""
    if not isinstance(candidate, Formula):
        return
    for name in names_in(candidate.formula):
        missing = summary.splits["test"].columns[name].gaps
        may_be_missing = missing or summary.custodian  # whose test rows cannot be counted here
        if (
            may_be_missing
            and not rows.frame[name].count()
            and evaluate(candidate.formula, rows.frame).hasnans
        ):
            which = count(missing, "test row") if missing else "some rows"
            raise CandidateError(
                f"candidate {candidate.name!r} has no answer for {which}: they have a missing value, "
                f"and no fitted row has a value for {name} to fill it with.",
                f"Say what the rule does then, as in fill({in_formula(name)}, 10), or name another baseline.",
            )


def _plain_median(study: Study, rows: Rows, baseline: str) -> float | None:
    """The training median to score as a second baseline; None if it is the baseline, or not listed."""
    protocol = study.protocol
    # A rule that did well so far may fail on the test rows, and beating it would then mean little.
    plain = [
        each for each in (protocol.baseline, *protocol.candidates) if isinstance(each, Median) and not each.by
    ]
    if not plain or plain[0].name == baseline or protocol.quantiles[1:]:
        return None
    return training_median(protocol, rows)


def _runs_own_code(study: Study, *candidates: Candidate) -> bool:
    return any(kind_of(part).runs_own_code for part in study.protocol.with_parts(*candidates))


def _write_rival(
    rival: Rival, place: int, description: Description, content: Content, output: Output
) -> FixedRival:
    fixed = FixedRival(name=rival.name, kind=rival.kind, source=rival.source, place=place)
    output.write(fixed.file(RECIPE), description.to_json())
    output.write(fixed.file(MODEL), content)
    return fixed


def _baseline_name(protocol: Protocol, outside: dict[str, FixedRival]) -> str:
    rival = outside.get(protocol.test.baseline or "")
    return rival.name if rival and not rival.is_absent else protocol.baseline.name


def _read_while_selecting(study: Study) -> list[str]:
    """The files, other than modules, that any estimator read during selection."""
    # Code that keeps what it has read lets one candidate read a file for another.
    modules = {name for name in declared_sources(study, study.protocol.candidates) if name.endswith(".py")}
    return [name for name in study.chain.manifest(Step.SELECT).sources if name not in modules]


def _as_selected(study: Study) -> tuple[Description, Content]:
    """The winner as the select step stored it."""
    description = Description.model_validate_json(study.read(Step.SELECT, RECIPE))
    content = study.read(Step.SELECT, MODEL)
    if _runs_own_code(study, description.candidate):
        _check_reload(
            study, description, content, load_split(study, "validation"), point(validation_predictions(study))
        )
    return description, content


class _Fits:
    """What is learned from the rows that the frozen model is fitted on, by way of the cache."""

    def __init__(self, study: Study, rows: Rows, cache: FitCache) -> None:
        self._study, self._rows, self._cache = study, rows, cache
        self._refit = study.protocol.selection.refit
        self._fresh: dict[str, Predictor] = {}

    def stored(self, candidate: Candidate) -> tuple[Description, Content]:
        """A fitted candidate's description and bytes."""

        def files() -> list[Content]:
            self._fresh[candidate.name] = fit(self._study, candidate, self._rows)
            description, content = store(self._study, self._fresh[candidate.name], self._rows)
            return [description.to_json(), content]

        description, content = self._kept("frozen", candidate, files)
        return Description.model_validate_json(bytes(description)), content

    def intervals(self, winner: Description, content: Content) -> Intervals:
        study, fresh = self._study, self._fresh.get(winner.candidate.name)

        def files() -> list[Content]:
            refitted = (
                fresh or Predictor.from_bytes(bytes(content), winner, study.base) if self._refit else None
            )
            return [winner_intervals(study, self._rows, refitted).to_json()]

        purpose = ["intervals", study.sections["test"], study.chain.manifest(Step.SELECT).files[PREDICTIONS]]
        return Intervals.model_validate_json(bytes(self._kept(purpose, winner.candidate, files)[0]))

    def _kept(
        self, purpose: Any, candidate: Candidate, files: Callable[[], list[Content]]
    ) -> Sequence[Content]:
        # The user's code always runs here, since its fit is the first of the two that must agree.
        if _runs_own_code(self._study, candidate):
            return files()
        return self._cache.kept(self._cache.key([purpose, self._refit], [candidate]), files)


def fit(study: Study, candidate: Candidate, rows: Rows) -> Predictor:
    with study.progress.task(f"Fitting {candidate.name}", FAMILY_WORK) as advance:
        return fit_predictor(study.protocol, candidate, rows, study.jobs, study.base, advance)


def store(study: Study, predictor: Predictor, rows: Rows) -> tuple[Description, Content]:
    """A predictor's description and bytes, checked by reloading if it runs the user's code."""
    content = predictor.to_bytes()
    if _runs_own_code(study, predictor.candidate):
        sample = rows.take(slice(_ROWS_TO_COMPARE))
        _check_reload(
            study, predictor.description, content, sample, predictor.predict(sample.frame, study.jobs)
        )
    return predictor.description, content


def _check_reload(
    study: Study, description: Description, content: Content, rows: Rows, expected: Floats
) -> None:
    """Refuses an estimator that predicts differently once it is stored and loaded."""
    reloaded = Predictor.from_bytes(bytes(content), description, study.base).predict(rows.frame, study.jobs)
    if not _agree(reloaded, expected):
        raise CandidateError(
            f"candidate {description.candidate.name!r} predicts differently once it is stored and loaded.",
            "Keep all that it learns in plain attributes, and keep chance out of its predict.",
        )


def _refuse_unrepeatable(
    study: Study, candidate: Candidate, description: Description, content: Content, rows: Rows
) -> None:
    """Fits a user's estimator again, since a result could never be replayed if that gave another model."""
    sample = load_split(study, "validation").take(slice(_ROWS_TO_COMPARE)).frame
    first = Predictor.from_bytes(bytes(content), description, study.base).predict(sample, study.jobs)

    def fitted_again() -> Floats:
        return fit(study, candidate, rows).predict(sample, study.jobs)

    second = fitted_again()
    # A cluster may have made the first fit, with other arithmetic, so two made here settle a difference.
    if not _agree(second, first) and not _agree(fitted_again(), second):
        raise CandidateError(
            f"candidate {candidate.name!r} gives another model each time it is fitted on the same rows, "
            "so its test could not be replayed.",
            "Seed whatever is random in its fit, as with np.random.default_rng(0).",
        )


def _agree(predicted: Floats, expected: Floats) -> bool:
    return bool(np.allclose(predicted, expected, rtol=1e-7, atol=1e-7 * np.abs(expected).max()))
