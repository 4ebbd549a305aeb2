"""Predict new rows with the frozen model, a batch at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from deliverycli.data.new_rows import read_inputs
from deliverycli.data.rows import stacked
from deliverycli.errors import UsageError
from deliverycli.files.write import csv_bytes, with_ids
from deliverycli.models.estimator.user_code import refuse_changed_code
from deliverycli.models.frozen import Frozen, frozen_in, mention_refit, model_folder, open_at
from deliverycli.models.records import Predicting
from deliverycli.progress import Progress
from deliverycli.protocol.columns import Column
from deliverycli.seal.destination import check_destination
from deliverycli.seal.guards import check_prediction
from deliverycli.seal.live import labelled
from deliverycli.store.chain import Chain
from deliverycli.store.disk import replacing_file
from deliverycli.store.steps import Step
from deliverycli.store.stored import StoredStudy
from deliverycli.store.study import Study, usable_cores

_BATCH_CELLS = 2_500_000  # large trees predict much faster for many rows at a time

Outputs = dict[str, Any]
Sink = Callable[[Outputs], object]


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
        _check_output(study, data, output, folder)
    check_prediction(study, data, frozen.recipe.columns, disclosure)
    rows = flagged = 0
    with _sink(output) as write, study.progress.task("Predicting") as advance:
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


def csv_sink(file: BinaryIO) -> Sink:
    started = False

    def write(batch: Outputs) -> None:
        nonlocal started
        file.write(csv_bytes(batch, header=not started))
        started = True

    return write


def record_sink(records: list[dict[Any, Any]]) -> Sink:
    """Collects one mapping for each row, with None for a missing value."""

    def write(batch: Outputs) -> None:
        frame = pd.DataFrame(batch).astype(object)
        records.extend(frame.where(frame.notna(), None).to_dict("records"))

    return write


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


@contextmanager
def _sink(output: Path | Sink) -> Iterator[Sink]:
    if not isinstance(output, Path):
        yield output
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    # A pipe or a device must be written to, not replaced.
    is_special = output.exists() and not output.is_file()
    with output.open("wb") if is_special else replacing_file(output.resolve()) as file:
        if output.suffix.lower() == ".parquet":
            with _parquet_sink(file) as write:
                yield write
        else:
            yield csv_sink(file)


@contextmanager
def _parquet_sink(file: BinaryIO) -> Iterator[Sink]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    writer = None

    def write(batch: Outputs) -> None:
        nonlocal writer
        types = {
            name: pa.float64() if values.dtype.kind == "f" else pa.string() for name, values in batch.items()
        }
        table = pa.table({name: pa.array(batch[name], from_pandas=True).cast(types[name]) for name in batch})
        writer = writer or closing.enter_context(pq.ParquetWriter(file, table.schema))
        writer.write_table(table)

    with ExitStack() as closing:
        yield write


def _check_output(study: Study, data: Path, output: Path, model: Path | None) -> None:
    hint = "Name a new file, such as predictions.csv."
    check_destination(study, "--output", output, hint, data, *([model_folder(model)] if model else []))
    if output.is_dir() or output.suffix.lower() in (".xlsx", ".xls", ".gz"):
        raise UsageError(f"--output {output} is not a CSV or Parquet file.", hint)
