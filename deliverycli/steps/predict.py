"""Predict new rows with the frozen model, a batch at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from deliverycli.data.new_rows import read_inputs
from deliverycli.data.rows import stacked
from deliverycli.files.write import with_ids
from deliverycli.models.estimator.user_code import refuse_changed_code
from deliverycli.models.frozen import Frozen, frozen_in, mention_refit, model_folder, open_at
from deliverycli.models.records import Predicting
from deliverycli.progress import Progress
from deliverycli.protocol.columns import Column
from deliverycli.seal.guards import check_prediction
from deliverycli.seal.live import labelled
from deliverycli.steps.sinks import Outputs, Sink, check_output, sink
from deliverycli.steps.sinks import csv_sink as csv_sink
from deliverycli.steps.sinks import record_sink as record_sink
from deliverycli.store.chain import Chain
from deliverycli.store.steps import Step
from deliverycli.store.stored import StoredStudy
from deliverycli.store.study import Study, usable_cores

_BATCH_CELLS = 2_500_000  # large trees predict much faster for many rows at a time


def study_around(folder: Path, jobs: int | None, progress: Progress) -> Study:
    """The study that a model's folder records, even if the folder is a copy that stands alone."""
    manifest, own = open_at(folder)[1], model_folder(folder).resolve()
    chain = Chain(own.parent if own.name == manifest.step else own)
    return StoredStudy.of(chain, manifest, None, jobs or usable_cores(), progress)


def run(
    study: Study,
    data: Path,
    output: Path | Sink,
    disclosure: str | None = None,
    explain: bool = False,
    folder: Path | None = None,
) -> Predicting:
    """Predicts a file's rows with the model in `folder`, or else the study's frozen one.

    `output` is a CSV or Parquet file, which appears whole or not at all, or a function that takes each batch.
    """
    if folder:
        frozen, manifest = open_at(folder, study.base)
        as_frozen = StoredStudy.of(study.chain, manifest, study.path, study.jobs, study.progress)
        refuse_changed_code(as_frozen, frozen.recipe.model.candidate, manifest)
    else:
        frozen, manifest = frozen_in(study), study.chain.manifest(Step.FREEZE)
        mention_refit(study)
    frozen = labelled(frozen, model_folder(folder or study.folder), manifest)
    if isinstance(output, Path):
        check_output(study, data, output, folder)
    check_prediction(study, data, frozen.recipe.columns, disclosure)
    rows = flagged = 0
    with sink(output) as write, study.progress.task("Predicting") as advance:
        for batch in _batches(study, frozen, data, explain):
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


def _batches(study: Study, frozen: Frozen, data: Path, explain: bool) -> Iterator[Outputs]:
    recipe = frozen.recipe
    columns = ({recipe.id: Column(role="id")} if recipe.id else {}) | recipe.columns
    for frame in _gathered(read_inputs(data, columns, recipe.reading)):
        outputs = frozen.outputs(frame, study.jobs)
        if notice := frozen.flag_short_history(frame, outputs):
            study.progress.notice(notice)
        if explain:
            outputs |= frozen.effects(frame, study.jobs)
        if recipe.id is not None and recipe.id in frame:
            outputs = with_ids(recipe.id, frame[recipe.id], outputs)
        yield outputs


def _gathered(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The frames, joined into batches of about `_BATCH_CELLS`."""
    held, cells = [], 0
    for frame in frames:
        held.append(frame)
        cells += len(frame) * (frame.shape[1] + 1)
        if cells >= _BATCH_CELLS:
            yield stacked(held)
            held, cells = [], 0
    if held:
        yield stacked(held)
