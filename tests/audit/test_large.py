"""A large table's checks share the threads, and rank only some of its rows."""

import json
import shutil

import numpy as np
import pandas as pd


def test_near_copies_are_found_alike_at_any_jobs(project):
    generator = np.random.default_rng(0)
    inputs = generator.normal(size=(100_000, 8))
    table = np.column_stack([inputs, inputs[:, 0] + generator.normal(size=len(inputs))])
    table = generator.permutation(np.vstack([table, table + generator.normal(0, 1e-4, table.shape)]))
    pd.DataFrame(table, columns=list("abcdefghy")).to_parquet(project.root / "rows.parquet")
    columns = {name: {} for name in "abcdefgh"} | {"y": {"role": "target"}}
    project.write(columns=columns, data={"path": "rows.parquet"}, candidates=[{"model": "median"}])
    project.ok("split")

    results = set()
    for jobs in (1, 3):
        assert project.cli("audit", "--jobs", jobs).exit_code == 1
        results.add((project.folder / "audit" / "result.json").read_text())
        shutil.rmtree(project.folder / "audit")

    (result,) = map(json.loads, results)
    assert [found["check"] for found in result["findings"] if found["severity"] == "error"] == ["near_copies"]
