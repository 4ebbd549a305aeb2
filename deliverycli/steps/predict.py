"""`predict` and `forecast`: the frozen model on new rows, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from deliverycli.data.keys import Keys
from deliverycli.data.new_rows import read_history, read_typed
from deliverycli.data.rows import stacked
from deliverycli.files.location import Location
from deliverycli.files.write import ROW, with_copies, with_ids
from deliverycli.models.estimator.user_code import refuse_changed_code
from deliverycli.models.frozen import Frozen, frozen_in, mention_refit, model_folder, open_at
from deliverycli.models.records import Predicting
from deliverycli.progress import Progress
from deliverycli.protocol.columns import Column
from deliverycli.seal.guards import check_prediction
from deliverycli.seal.live import labelled
from deliverycli.steps.sinks import Outputs, Sink, check_output, sink
from deliverycli.store.chain import Chain
from deliverycli.store.manifest import Manifest
from deliverycli.store.steps import Step
from deliverycli.store.stored import StoredStudy
from deliverycli.store.study import Study, usable_cores

_BATCH_CELLS = 2_500_000  # large trees predict much faster for many rows at a time
_FORMAT_WITH_KEYS = 3


def study_around(folder: Path, jobs: int | None, progress: Progress) -> Study:
    """The study that a model's folder records, even if the folder is a copy that stands alone."""
    manifest, own = open_at(folder)[1], model_folder(folder).resolve()
    chain = Chain(own.parent if own.name == manifest.step else own)
    return StoredStudy.of(chain, manifest, None, jobs or usable_cores(), progress)


def run(
    study: Study,
    data: Location,
    output: Path | Sink,
    disclosure: str | None = None,
    explain: bool = False,
    folder: Path | None = None,
    keep: Sequence[str] = (),
) -> Predicting:
    """Predicts a file's rows with the model in `folder`, or else the study's frozen one.

    `output` is a CSV or Parquet file, which appears whole or not at all, or a function that takes each batch.
    The columns to `keep` are copied to it, as the rows' keys always are.
    """
    frozen, as_frozen, manifest = _model_of(study, folder)
    if isinstance(output, Path):
        check_output(study, data, output, folder)
    check_prediction(study, data, frozen.recipe.columns, disclosure)
    # Scripts that read an earlier release's model get just the columns that they always did.
    keys = Keys(as_frozen.protocol, keep, are_added=manifest.format >= _FORMAT_WITH_KEYS)
    progress = Progress() if explain else study.progress  # explaining shows its own
    return _written(frozen, _batches(study, frozen, data, keys, explain), output, progress)


def forecast(
    study: Study, data: Location, output: Path | Sink, disclosure: str | None, folder: Path | None
) -> Predicting:
    """Predicts the steps that follow each series of a file, with the model that `run` would use."""
    frozen = _model_of(study, folder)[0]
    if isinstance(output, Path):
        check_output(study, data, output, folder)
    future = frozen.forecaster.future(lambda columns: read_history(data, columns, frozen.recipe.reading))
    made = future.frame.iloc[future.rows[future.rows >= future.given]]
    check_prediction(study, data, frozen.recipe.columns, disclosure, made)
    outputs, notices = frozen.forecast_outputs(future, study.jobs)
    for notice in notices:
        study.progress.notice(notice)
    return _written(frozen, [outputs], output, study.progress)


def _model_of(study: Study, folder: Path | None) -> tuple[Frozen, Study, Manifest]:
    """The model in `folder` or else the study's frozen one, the study as it then was, and its manifest."""
    as_frozen = study
    if folder:
        frozen, manifest = open_at(folder, study.base)
        as_frozen = StoredStudy.of(study.chain, manifest, study.path, study.jobs, study.progress)
        refuse_changed_code(as_frozen, frozen.recipe.model.candidate, manifest)
    else:
        frozen, manifest = frozen_in(study), study.chain.manifest(Step.FREEZE)
        mention_refit(study)
    frozen = labelled(frozen, model_folder(folder or study.folder), manifest)
    return frozen, as_frozen, manifest


def _written(
    frozen: Frozen, batches: Iterable[Outputs], output: Path | Sink, progress: Progress
) -> Predicting:
    rows = flagged = 0
    with sink(output) as write, progress.task("Predicting") as advance:
        for batch in batches:
            write(batch)
            rows += len(batch["prediction"])
            flagged += int(np.count_nonzero(batch["out_of_range"] != ""))
            advance(len(batch["prediction"]))
    return Predicting(
        model=frozen.recipe.model.candidate.name,
        untested=frozen.recipe.untested,
        exploratory=frozen.recipe.exploratory,
        rows=rows,
        out_of_range=flagged,
        level=frozen.intervals.level if frozen.intervals.half_widths else None,
        output=str(output) if isinstance(output, Path) else None,
    )


def _batches(study: Study, frozen: Frozen, data: Location, keys: Keys, explain: bool) -> Iterator[Outputs]:
    recipe, done = frozen.recipe, 0
    columns = ({recipe.id: Column(role="id")} if recipe.id else {}) | recipe.columns
    batches = read_typed(data, columns, recipe.reading, keys.columns)
    for frame, copies in _gathered((typed.frame(typed.columns), keys.copies(typed)) for typed in batches):
        outputs = frozen.outputs(frame, study.jobs)
        if notice := frozen.flag_short_history(frame, outputs):
            study.progress.notice(notice)
        if explain:
            outputs |= frozen.effects(frame, study.jobs, study.progress)
        if recipe.id is not None and recipe.id in frame:
            outputs = with_ids(recipe.id, frame[recipe.id], outputs)
        elif keys.is_numbered:
            outputs[ROW] = np.arange(done + 1, done + len(frame) + 1)
        done += len(frame)
        yield with_copies(outputs, {str(name): values for name, values in copies.items()})


def _gathered(batches: Iterator[tuple[pd.DataFrame, pd.DataFrame]]) -> Iterator[list[pd.DataFrame]]:
    """Batches of inputs and copies, joined into ones of about `_BATCH_CELLS`."""
    held, cells = [], 0
    for batch in batches:
        held.append(batch)
        cells += sum(frame.size for frame in batch) + len(batch[0])
        if cells >= _BATCH_CELLS:
            yield [stacked(list(frames)) for frames in zip(*held, strict=True)]
            held, cells = [], 0
    if held:
        yield [stacked(list(frames)) for frames in zip(*held, strict=True)]
