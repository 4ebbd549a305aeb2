"""What the first run after an install pays for, and where that shows."""

import json
import os
import sys
from types import ModuleType

import numba
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from deliverycli.kernels import compiling, stopwatch
from deliverycli.models.runtime.workers import seconds_of, timed
from deliverycli.models.trees.coding import measure_steps
from deliverycli.models.trees.grower import grow_trees
from tests.harness import run_process


def test_one_compiled_grower_serves_every_kind_of_tree(forest, boosting, mixed):
    for rows in (100, 20_000):
        data = mixed(rows)
        forest(*data, trees=1, max_depth=2)
        forest(*data, trees=1, max_depth=2, draws="sequential")
        boosting(*data, trees=1, max_depth=2, bins="exact")
    assert len(grow_trees.dispatcher.signatures) == len(measure_steps.dispatcher.signatures) == 1


def test_a_fit_is_not_charged_for_compiling(monkeypatch):
    now = [0.0]
    for clock in ("time", "monotonic"):
        monkeypatch.setattr(stopwatch.time, clock, lambda: now[0])

    def spend(seconds):
        now[0] += seconds

    def fit():
        spend(2)
        with global_compiler_lock:
            spend(7)
            with global_compiler_lock:
                spend(1)
        spend(1)

    assert seconds_of([timed(fit), timed(spend, 4)]) == pytest.approx(7)


KERNELS = """
from deliverycli.kernels.compiling import kernel, part

@part
def twice(value):
    return 2 * value

@kernel
def double(values):
    values[0] = twice(values[0])
    if values[0] < 0:
        raise ValueError("negative")

@kernel
def quadruple(values):
    double(values)
    double(values)
"""


@pytest.fixture
def load_kernels(tmp_path, monkeypatch):
    """Gives `KERNELS` as a new process would find them, with their cache in `tmp_path`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    (file := tmp_path / "doubling.py").write_text(KERNELS)

    def load():
        monkeypatch.setitem(sys.modules, "doubling", module := ModuleType("doubling"))
        exec(compile(KERNELS, file, "exec"), vars(module))
        return module

    return load


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept", [slice(0), slice(100), slice(9, None)], ids=["empty", "cut", "headless"])
def test_a_damaged_cache_is_compiled_again_and_mended(load_kernels, tmp_path, files, kept):
    values = np.ones(1)
    load_kernels().quadruple(values)
    (file,) = tmp_path.rglob(files)
    file.write_bytes(file.read_bytes()[kept])

    load_kernels().quadruple(values)
    (mended := load_kernels().quadruple)(values)

    assert values[0] == 4**3
    assert mended.dispatcher.stats.cache_hits


def test_a_kernel_that_raises_is_not_run_twice(load_kernels):
    values = -np.ones(1)
    with pytest.raises(ValueError, match="negative"):
        load_kernels().double(values)
    assert values[0] == -2


def test_kernels_run_if_numba_rejects_its_private_option(load_kernels, monkeypatch):
    monkeypatch.setattr(compiling, "_NO_REFERENCE_COUNTS", "_withdrawn")
    load_kernels().quadruple(values := np.ones(1))
    assert values[0] == 4


def test_this_numba_compiles_kernels_without_reference_counts(load_kernels):
    (double := load_kernels().double)(np.ones(1))
    assert double.dispatcher.targetoptions["_nrt"] is False


EVERY_KIND = [
    {"name": "exact", "model": "forest", "trees": 2, "draws": "sequential"},
    {
        "name": "monotone",
        "model": "boosting",
        "trees": 3,
        "loss": "absolute",
        "monotone": {"x": "increasing"},
    },
    {"model": "auto"},
]


@pytest.mark.thorough
def test_the_first_study_compiles_every_kernel(project, tmp_path_factory):
    cache = tmp_path_factory.mktemp("compiled")
    draws = np.random.default_rng(0).random((600, 4))
    rows = (f"{x},{'abc'[int(3 * level)]},note {note:.1f},{x + noise}" for x, level, note, noise in draws)
    (project.root / "rows.csv").write_text("\n".join(["x,level,note,y", *rows]))

    def run(candidates, note):
        columns = {"x": {}, "level": {"type": "category"}, "note": {"type": note}, "y": {"role": "target"}}
        study = {"version": 1, "name": "s", "columns": columns, "data": {"path": "rows.csv"}}
        (project.root / "s.yaml").write_text(json.dumps(study | {"candidates": candidates}))
        arguments = "run", str(project.root / "s.yaml"), "--runs", str(project.root / "runs")
        result = run_process(*arguments, env=os.environ | {"NUMBA_CACHE_DIR": str(cache)})
        assert result.exit_code == 0, result.stdout + result.stderr
        return result.stderr.count("Compiling"), sorted(cache.rglob("*.nbc"))

    announced, compiled = run([{"model": "forest", "trees": 2}], "category")
    assert announced == 1
    assert run(EVERY_KIND, "text") == (0, compiled)
