"""Odd small tables get a draft and an audit, or a message; never a crash or a draft that does not load."""

import numpy as np
import pandas as pd
import pytest

from deliverycli.protocol.load import load_protocol
from tests.harness import FUZZ_SCALE, run_cli

NAMES = ["id", "patient", "date", "hour", "year", "month", "day", "moment", "y_2", "zip", "a", "b", "week"]


def odd_columns(random, rows):
    days = pd.Timestamp("1969-06-01") + pd.to_timedelta(random.integers(0, 10**8, rows), "s")
    kinds = [
        random.normal(size=rows),
        random.normal(size=rows) * 10.0 ** random.choice([-300, 150, 307]),
        np.arange(rows),
        np.arange(rows) // random.integers(2, 12),
        random.integers(0, random.integers(1, 30), rows),
        np.where(random.random(rows) < 0.1, -999, random.random(rows)),
        random.choice(["a", "A", "b c", "NA"], rows),
        [f"k{number}" for number in random.integers(0, rows, rows)],
        random.random(rows) < 0.5,
        days,
        days.normalize(),
        days.strftime("%H:%M"),
    ]
    return [
        pd.Series(kind).mask(random.random(rows) < random.choice([0, 0, 0, 0.05, 0.6, 1])) for kind in kinds
    ]


@pytest.mark.filterwarnings(
    "error::RuntimeWarning:deliverycli.audit", "error::RuntimeWarning:deliverycli.drafting"
)
@pytest.mark.parametrize("seed", range(20 * FUZZ_SCALE))
def test_any_table_is_drafted_or_refused(project, seed):
    random = np.random.default_rng(seed)
    rows = random.choice([2, 5, 40, 200, 600])
    names = random.choice(NAMES, random.integers(0, 7), replace=False)
    columns = {name: odd_columns(random, rows)[random.integers(12)] for name in names}
    columns["y"] = odd_columns(random, rows)[random.integers(6)]
    pd.DataFrame(columns).to_csv(project.root / "rows.csv", index=False)

    drafted = run_cli("init", project.root / "rows.csv", "--target", "y", "--output", project.protocol)

    assert drafted.exit_code == (0 if project.protocol.exists() else 2)
    if project.protocol.exists():
        assert load_protocol(project.protocol).target == "y"
        assert project.cli("split").exit_code == 0
        assert project.cli("audit").exit_code in (0, 1)
