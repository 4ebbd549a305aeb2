"""After the test, fit the tested procedure on all of the study's rows."""

from deliverycli.data.rows import Rows, joined
from deliverycli.errors import SealError
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.models.estimator.user_code import recording_own_files
from deliverycli.models.frozen import BACKGROUND, BASELINE, MODEL, RECIPE, Recipe, background_file
from deliverycli.models.held_out import winner_intervals
from deliverycli.models.records import Freezing, Refitting
from deliverycli.models.scoring import load_predicted
from deliverycli.seal.fitted import FITTED, FittedRows, read_by
from deliverycli.seal.records import TestResult
from deliverycli.seal.sealed_rows import sealed_keys
from deliverycli.steps import freeze
from deliverycli.store.splits import load_development
from deliverycli.store.steps import Step
from deliverycli.store.study import Study


def run(study: Study) -> Refitting:
    protocol, freezing = study.protocol, study.result(Step.FREEZE, Freezing)
    test, development = _opened(study), load_development(study)
    rows, winner = joined(development, test.rows), protocol.candidate(freezing.model)
    exploratory = study.result(Step.TEST, TestResult).receipt.standing == "exploratory" or None
    both = [winner, protocol.baseline]
    with study.publish(Step.REFIT) as output, recording_own_files(study, both, output):
        predictor = freeze.fit(study, winner, rows)
        model, model_bytes = freeze.store(study, predictor, rows)
        baseline, baseline_bytes = freeze.store(study, freeze.fit(study, protocol.baseline, rows), rows)
        recipe = freeze.recipe_of(
            study, rows, model, baseline, winner_intervals(study, rows, predictor, test)
        )
        output.write(MODEL, model_bytes)
        output.write(BASELINE, baseline_bytes)
        output.write(
            RECIPE, recipe.model_copy(update={"untested": True, "exploratory": exploratory}).to_json()
        )
        output.write(FITTED, _met(study, recipe, development, test.rows).to_json())
        output.write(BACKGROUND, background_file(rows.frame[protocol.read_by(winner)]))
        refitting = Refitting(
            model=winner.name,
            baseline=protocol.baseline.name,
            metric=freezing.metric,
            fitted_rows=len(rows),
            refit=True,
            slices=(),
            require=(),
            exploratory=exploratory,
        )
        output.result(refitting)
    return refitting


def _opened(study: Study) -> Predictions:
    """The test rows as `test` wrote them out. The sealed file stays shut."""
    if not study.result(Step.TEST, TestResult).has_rows:
        release = study.command(Step.TEST, "--key", "FILE", "--release-rows")
        raise SealError(
            "the custodian has not released the test rows, and a model fitted on them could give them away.",
            f"Ship the frozen model, or ask the custodian to run: {release}",
        )
    return load_predicted(study)


def _met(study: Study, recipe: Recipe, development: Rows, test: Rows) -> FittedRows:
    """The keys of all the rows that the refit was fitted on."""
    if study.has_custodian:  # whose study keeps no keys of the test rows
        return FittedRows.from_frames([development.frame, test.frame], read_by(recipe))
    keys = sealed_keys(study).rows
    return FittedRows(sketches=(keys.development, keys.test))
