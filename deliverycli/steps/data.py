"""`simulate` and `split`: write the training, validation and sealed test rows."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from deliverycli.data.dataset import Dataset, make_dataset
from deliverycli.data.parquet import frame_to_parquet, rows_to_parquet
from deliverycli.data.records import DataSummary
from deliverycli.steps.seal import write_fingerprints
from deliverycli.store.publishing import Output
from deliverycli.store.splits import FILES, UNLISTED
from deliverycli.store.steps import Step
from deliverycli.store.study import Study


def run(study: Study) -> DataSummary:
    with study.publish(Step.DATA) as out, study.progress.task("Preparing the rows"):
        dataset = make_dataset(study.protocol, out.source, study.jobs)
        pa.default_memory_pool().release_unused()  # numpy cannot use what pyarrow holds on to
        with ThreadPoolExecutor(1) as beside:
            writing = beside.submit(_write_rows, dataset, out)
            write_fingerprints(study, {split: dataset.cells(split) for split in FILES}, out)
            writing.result()
        out.result(summary := dataset.summary)
    del dataset
    pa.default_memory_pool().release_unused()
    return summary


def _write_rows(dataset: Dataset, out: Output) -> None:
    out.write(UNLISTED, frame_to_parquet(dataset.unlisted()))
    for split, file in FILES.items():
        out.write(file, rows_to_parquet(dataset.rows(split)))
