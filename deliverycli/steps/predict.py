"""Predict new rows with the frozen model, a batch at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from deliverycli.data.inputs import read_inputs
from deliverycli.data.rows import stacked
from deliverycli.errors import UsageError
from deliverycli.files.write import csv_bytes, with_ids
from deliverycli.ledger.local_state import LocalState, shared_folder
from deliverycli.models.frozen import Frozen, frozen_at, frozen_in, mention_refit, model_folder, open_at
from deliverycli.models.records import Predicting
from deliverycli.progress import Progress
from deliverycli.protocol.columns import Column
from deliverycli.seal.guards import check_prediction
from deliverycli.seal.notes import LOOKS, TRIED
from deliverycli.store.archive import SCORED
from deliverycli.store.chain import Chain
from deliverycli.store.disk import replacing_file
from deliverycli.store.steps import Step
from deliverycli.store.stored import StoredStudy, study_folders
from deliverycli.store.study import Study, usable_cores

_BATCH_CELLS = 2_500_000

Outputs = dict[str, Any]
Sink = Callable[[Outputs], object]


def study_around(folder: Path, jobs: int | None, progress: Progress) -> Study:
    """Of a model's folder, which may also be a copy with no study around it."""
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
    """With the model in `folder`, or else the study's frozen one.

    `output` is a CSV or Parquet file, which appears whole or not at all, or takes each batch itself.
    """
    frozen = frozen_at(folder, study.base) if folder else frozen_in(study)
    if not folder:
        mention_refit(study)
    if isinstance(output, Path):
        _check_destination(study, data, output, folder)
    check_prediction(
        study, str(data), read_inputs(data, frozen.recipe.columns, frozen.recipe.reading), disclosure
    )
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
    """Collects one mapping for each row, with None for a gap."""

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
    """Large trees predict much faster for many rows at a time than for the few that are read at a time."""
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

    writers: list[Any] = []

    def write(batch: Outputs) -> None:
        types = {
            name: pa.float64() if values.dtype.kind == "f" else pa.string() for name, values in batch.items()
        }
        table = pa.table({name: pa.array(batch[name], from_pandas=True).cast(types[name]) for name in batch})
        if not writers:
            writers.append(pq.ParquetWriter(file, table.schema))
        writers[0].write_table(table)

    try:
        yield write
    finally:
        for writer in writers:
            writer.close()


def is_precious(study: Study, output: Path, *inputs: Path) -> bool:
    """Whether it lies among a study's files or a ledger's, or is one of the files that are read."""
    declared = [value for key, value in study.protocol.data if key.endswith("path")]
    declared += [population.path for population in study.protocol.stress.values()]
    precious = [*inputs, study.path, *(study.base / path for path in declared if path)]
    studies = [study.folder, *study_folders(study.runs)]
    evidence = [folder / name for folder in studies for name in (*Step, SCORED, LOOKS, TRIED)]
    evidence += filter(None, [LocalState().path, shared_folder(study)])
    is_evidence = any(output.resolve().is_relative_to(folder.resolve()) for folder in evidence)
    return is_evidence or any(
        output.exists() and path.exists() and output.samefile(path) for path in precious
    )


def _check_destination(study: Study, data: Path, output: Path, model: Path | None) -> None:
    is_in_model = model and output.resolve().is_relative_to(model_folder(model).resolve())
    if is_in_model or is_precious(study, output, data):
        raise UsageError(
            f"--output {output} would write among a study's files or a ledger's, or over its input.",
            _ELSEWHERE,
        )
    if output.is_dir() or output.suffix.lower() in (".xlsx", ".xls", ".gz"):
        raise UsageError(f"--output {output} is not a CSV or Parquet file.", _ELSEWHERE)


_ELSEWHERE = "Name a new file, such as predictions.csv."
