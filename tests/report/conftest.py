import numpy as np
import pandas as pd
import pytest

from tests.harness import Project

HOSTILE = ["<script>alert(1)</script>", "[red]", "$x$", "a|b", "=1+1"]


@pytest.fixture(scope="package")
def finished(tmp_path_factory):
    """Runs a study once for all these tests, with a ledger of its own."""

    def run(prepare, exit_code=0):
        project = Project(tmp_path_factory.mktemp("study"))
        prepare(project)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DELIVERYCLI_HOME", str(project.root / "home"))
            result = project.cli("run", "--final")
        assert result.exit_code == exit_code, result.stderr
        return project.folder / "report"

    return run


@pytest.fixture(scope="package")
def delivery(finished):
    return finished(lambda project: project.example("delivery"))


@pytest.fixture(scope="package")
def hostile_names():
    return HOSTILE


@pytest.fixture(scope="package")
def hostile(finished):
    """Columns, levels, units, slices and candidates named like markup, and a requirement that fails."""

    def prepare(project):
        generator = np.random.default_rng(0)
        rows = pd.DataFrame({name: generator.random(300) for name in HOSTILE})
        rows["kind"] = generator.choice(HOSTILE, 300)
        rows["y"] = rows["$x$"] + 0.3 * generator.normal(size=300)
        rows["id"] = [f"=1+{number}" for number in range(300)]
        rows.to_csv(project.root / "rows.csv", index=False)
        others = {"kind": {"type": "category"}, "y": {"role": "target", "unit": "<b>$"}, "id": {"role": "id"}}
        project.write(
            task={"population": "<img src=x onerror=alert(1)> & [a](b) *c* " + "long" * 30},
            columns={name: {"unit": name} for name in HOSTILE} | others,
            data={"path": "rows.csv"},
            candidates=[{"name": name, "model": "ridge", "penalty": n} for n, name in enumerate(HOSTILE)],
            test={
                "slices": {name: f"kind == '{name}'" for name in HOSTILE},
                "require": ["mae < 0.01", "n > 9"],
            },
        )

    return finished(prepare, exit_code=1)
