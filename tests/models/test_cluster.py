"""A real scheduler and worker processes, on the loopback address."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time

import pytest
from distributed import Client

from tests.harness import Project, run_process

# Tells the test which process is fitting it, and the first time waits there to be killed.
WITNESS = """\
import os, pathlib, time
import numpy as np

class Witness:
    def __init__(self, folder):
        self.folder = folder

    def fit(self, X, y):
        trap = pathlib.Path(self.folder) / "trap"
        if trap.exists():
            trap.rename(trap.with_name(f"caught-{os.getpid()}"))
            time.sleep(120)
        self.mean = float(np.mean(y))

    def predict(self, X):
        return np.full(len(X), self.mean)
"""

SHIFTED = """\
import numpy as np
from shifting import shift

class Shifted:
    def __init__(self, spare=0):
        pass

    def fit(self, X, y):
        self.mean = float(np.mean(y)) + shift()

    def predict(self, X):
        return np.full(len(X), self.mean)
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """Starts a scheduler or a worker, which runs until these tests end."""
    folder, processes = tmp_path_factory.mktemp("cluster"), []
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *local]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def scheduler(dask):
    port = free_port()
    dask("scheduler", "--port", str(port))
    return f"tcp://127.0.0.1:{port}", {}


@pytest.fixture
def cluster(dask, scheduler):
    """The address and two live workers by their process ids, even if an earlier test killed one."""
    address, workers = scheduler
    for pid in [pid for pid, worker in workers.items() if worker.poll() is not None]:
        del workers[pid]
    while len(workers) < 2:
        worker = dask("worker", address, "--nthreads", "1", "--no-nanny")
        workers[worker.pid] = worker
    with Client(address, timeout=90) as client:
        client.wait_for_workers(2, timeout=90)
    return address, workers


def on_cluster_and_at_home(project, address, tmp_path_factory):
    """The select step's manifest, as each of the two writes it."""
    local = Project(shutil.copytree(project.root, tmp_path_factory.mktemp("local") / "copy"))
    project.ok("select", "--scheduler", address)
    local.ok("select")
    return [json.loads((side.folder / "select" / "manifest.json").read_text()) for side in (project, local)]


def shifted(project, helper, **settings):
    (project.root / "shifted.py").write_text(SHIFTED)
    (project.root / "shifting.py").write_text(helper)
    candidates = [{"model": "estimator", "class": "shifted.Shifted"} | settings]
    if not project.protocol.exists():
        project.example("practice")
    project.write(candidates=candidates, test={})
    for step in ("split", "audit"):
        project.ok(step)


def test_a_helper_edited_between_two_runs_is_the_one_fitted(project, cluster, tmp_path_factory):
    scores = set()
    # Enough candidates for both workers to meet the first version.
    for shift in (0, 7):
        shifted(project, f"def shift():\n    return {shift}\n", grid={"spare": [1, 2, 3, 4]})
        remote, local = on_cluster_and_at_home(project, cluster[0], tmp_path_factory)
        assert remote == local
        leaderboard = json.loads((project.folder / "select" / "result.json").read_text())
        scores |= {candidate["score"] for candidate in leaderboard["candidates"]}
    assert len(scores) == 2


def test_text_and_frames_give_the_same_model_on_workers(project, cluster, tmp_path_factory):
    rows = [f"box {row % 7} of {row % 11},{'ab'[row % 2]},{row % 7 + row / 99}" for row in range(90)]
    (project.root / "rows.csv").write_text("\n".join(["note,zone,y", *rows]))
    columns = {"note": {"type": "text"}, "zone": {"type": "category"}, "y": {"role": "target"}}
    framed = {"model": "estimator", "class": "sklearn.dummy.DummyRegressor", "input": "frame"}
    project.write(columns=columns, data={"path": "rows.csv"}, candidates=[framed, {"model": "ridge"}])
    for step in ("split", "audit"):
        project.ok(step)
    remote, local = on_cluster_and_at_home(project, cluster[0], tmp_path_factory)
    assert remote == local


def test_auto_gives_the_same_model_on_workers(project, cluster, tmp_path_factory):
    project.example("delivery").write(
        candidates=[{"model": "auto", "effort": "quick"}], test={}, selection={}
    )
    for step in ("simulate", "audit"):
        project.ok(step)
    remote, local = on_cluster_and_at_home(project, cluster[0], tmp_path_factory)
    assert remote == local and "model.npz" in local["files"]


def test_workers_get_the_declared_files(project, cluster, tmp_path_factory):
    (project.root / "shift.txt").write_text("2")
    reading = "def shift():\n    return int(open(__file__.replace('shifting.py', 'shift.txt')).read())"
    shifted(project, reading)
    result = project.cli("select", "--scheduler", cluster[0])
    assert (result.exit_code, "`files`" in result.stderr) == (2, True)

    shifted(project, reading, files=["shift.txt"])
    remote, local = on_cluster_and_at_home(project, cluster[0], tmp_path_factory)
    assert remote == local


def test_a_file_that_only_a_worker_read_is_a_source(project, cluster):
    (file := project.root / "shift.txt").write_text("2")
    shifted(project, f"def shift():\n    return int(open({str(file)!r}).read())")
    project.ok("select", "--scheduler", cluster[0])
    assert "shift.txt" in json.loads((project.folder / "select" / "manifest.json").read_text())["sources"]


def test_a_workers_file_that_this_machine_lacks_is_refused(project, cluster, tmp_path_factory):
    (tmp_path_factory.getbasetemp() / "cluster0" / "only-there.txt").write_text("2")
    shifted(project, "def shift():\n    return int(open('only-there.txt').read())")
    result = project.cli("select", "--scheduler", cluster[0])
    assert (result.exit_code, "only-there.txt" in result.stderr) == (5, True)


def test_a_librarys_model_comes_back_as_the_same_bytes(project, cluster, tmp_path_factory):
    trees = {"class": "sklearn.ensemble.ExtraTreesRegressor", "params": {"n_estimators": 3}}
    shifted(project, "", **trees)
    remote, local = on_cluster_and_at_home(project, cluster[0], tmp_path_factory)
    assert remote == local


# The last to use the cluster, which it leaves a worker short.
def test_a_cluster_that_loses_a_worker_gives_the_same_bytes(project, cluster, tmp_path_factory):
    address, workers = cluster
    marks = tmp_path_factory.mktemp("marks")
    (project.root / "witness.py").write_text(WITNESS)
    candidates = [
        {"model": "median", "by": "busy"},
        {"model": "ridge", "penalty": [0, 1]},
        {"model": "estimator", "class": "witness.Witness", "params": {"folder": str(marks)}},
        {"model": "forest", "trees": 40, "max_depth": [3, None]},
        {"model": "boosting", "trees": 20},
    ]
    project.example("delivery").write(candidates=candidates, test={}, selection={"folds": 2})
    for step in ("simulate", "audit"):
        project.ok(step)
    local = Project(shutil.copytree(project.root, tmp_path_factory.mktemp("local") / "copy"))
    local.ok("select")

    def kill_the_trapped_worker():
        for _ in range(2000):
            for mark in marks.glob("caught-*"):
                workers[int(mark.name.removeprefix("caught-"))].kill()
                return
            time.sleep(0.05)

    (marks / "trap").touch()
    threading.Thread(target=kill_the_trapped_worker, daemon=True).start()
    result = run_process(*project.arguments("select", "--scheduler", address))

    assert result.exit_code == 0, result.stderr
    assert [worker.poll() is None for worker in workers.values()].count(True) == 1
    manifests = [(side.folder / "select" / "manifest.json").read_bytes() for side in (project, local)]
    assert manifests[0] == manifests[1]


def test_workers_with_another_scikit_learn_are_named(project, cluster, tmp_path_factory, monkeypatch):
    (record := tmp_path_factory.mktemp("site") / "scikit_learn-0.1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: scikit-learn\nVersion: 0.1\n")
    monkeypatch.syspath_prepend(record.parent)
    shifted(project, "def shift():\n    return 0\n")

    result = project.cli("select", "--scheduler", cluster[0])

    assert result.exit_code == 5 and "Install scikit-learn 0.1" in result.stderr


def test_no_scheduler_is_exit_5(project, monkeypatch):
    monkeypatch.setattr("deliverycli.models.runtime.cluster.CONNECT_SECONDS", 0.3)
    project.example("practice").ok("split")
    project.ok("audit")
    result = project.cli("select", "--scheduler", f"tcp://127.0.0.1:{free_port()}", "--json")
    assert (result.exit_code, result.json["error"]["kind"]) == (5, "cluster")
    assert not (project.folder / "select").exists()
