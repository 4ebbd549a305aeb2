"""`simulate` and `split`: write the training, validation and sealed test rows."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from deliverycli.data.dataset import Dataset, make_dataset
from deliverycli.data.records import DataSummary
from deliverycli.data.rows import frame_of, frame_to_parquet, rows_to_parquet
from deliverycli.protocol.queries import is_ordered
from deliverycli.protocol.sources import QUERY, Files
from deliverycli.seal.custody.handover import with_sealed_counts
from deliverycli.seal.guards import check_split, refuse_stray_dates
from deliverycli.seal.rounds import check_round
from deliverycli.seal.sealed_rows import seal
from deliverycli.store.publishing import Output
from deliverycli.store.row_numbers import write_row_numbers
from deliverycli.store.splits import FILES, POSITIONS, UNLISTED
from deliverycli.store.steps import Step
from deliverycli.store.study import Study


def run(study: Study, may_reuse: bool = False, is_replay: bool = False) -> DataSummary:
    """Writes the splits. `may_reuse` lets used rows into the test, and a replay skips those guards too."""
    with study.publish(Step.DATA) as output, study.progress.task("Preparing the rows"):
        dataset = make_dataset(study.protocol, output.rows, study.jobs)
        pa.default_memory_pool().release_unused()  # numpy cannot use what pyarrow holds on to
        if not is_replay:
            refuse_stray_dates(study.protocol, dataset.selections)
        with ThreadPoolExecutor(1) as beside:
            writing = beside.submit(_write_development, study, dataset, output)
            keys, record = seal(study, dataset, output)
            if not is_replay:
                check_round(study, keys, dataset.selections)
            check_split(study, keys, dataset.selections, may_reuse or is_replay)
            writing.result()
        summary = with_sealed_counts(dataset.summary, record) if record else dataset.summary
        output.result(summary)
    del dataset
    pa.default_memory_pool().release_unused()
    return summary


def _write_development(study: Study, dataset: Dataset, output: Output) -> None:
    output.write(UNLISTED, frame_to_parquet(dataset.unlisted()))
    if isinstance(dataset.protocol.data, Files) and not dataset.protocol.time:
        positions = dataset.positions("train").astype(float)
        output.write(POSITIONS, frame_to_parquet(frame_of({"position": positions}, len(positions))))
    if QUERY not in study.queries or is_ordered(study.queries[QUERY].text):  # or no row has a number
        write_row_numbers(dataset, output)
    for split, file in FILES.items():
        output.write(file, rows_to_parquet(dataset.rows(split)))
