"""A small study of orders, and the machines and ledgers around it."""

import os
import shutil
import subprocess

import numpy as np
import pandas as pd

from tests.harness import Project, program

COLUMNS = {
    "order": {"role": "id"},
    "distance": {"unit": "km"},
    "weight": {},
    "stops": {},
    "zone": {"type": "category"},
    "minutes": {"role": "target"},
}


def orders(seed=0, rows=300):
    """Every seed gives other rows under the same column names and row numbers."""
    rng = np.random.default_rng(seed)
    distance, weight, stops = rng.uniform(1, 10, rows), rng.lognormal(1, 0.5, rows), rng.integers(1, 6, rows)
    return pd.DataFrame(
        {
            "order": np.arange(rows),
            "distance": distance,
            "weight": weight,
            "stops": stops,
            "zone": rng.choice(["north", "south", "east"], rows),
            "fee": rng.uniform(2, 9, rows).round(2),
            "minutes": 20 + 2 * distance + weight + stops + rng.normal(0, 3, rows),
        }
    )


def without(*names):
    return {name: column for name, column in COLUMNS.items() if name not in names}


def ridge(penalty):
    return [{"name": "median", "model": "median"}, {"name": "ridge", "model": "ridge", "penalty": penalty}]


def new_study(root, frame=None, penalty=0.01, **sections):
    root.mkdir(parents=True, exist_ok=True)
    (orders() if frame is None else frame).to_csv(root / "orders.csv", index=False)
    defaults = {
        "name": "orders",
        "columns": COLUMNS,
        "data": {"path": "orders.csv"},
        "candidates": ridge(penalty),
        "test": {"bootstrap": {"resamples": 100}},
    }
    return Project(root).write(**defaults | sections)


def freeze(study):
    """Step by step, which spares the report's charts. It goes on even if used rows enter the test."""
    study.ok("split", "--disclose", "The test decides")
    for step in ("audit", "select", "freeze"):
        study.ok(step)
    return study


def score(study, *options):
    """The `test` part of the result."""
    return freeze(study).ok("test", *options)["test"]


def refusal(study, *options, exit_code=4):
    """The message of a test that is refused, and that leaves the study as it was."""
    before = freeze(study).snapshot()
    result = study.cli("test", *options, "--json")
    assert result.exit_code == exit_code, result.stderr
    assert study.snapshot() == before
    return "{message}\n{hint}".format(**result.json["error"])


def claims(study):
    return study.ok("ledger show")["claims"]


def clone(study, root):
    """A copy without `runs/`."""
    shutil.copytree(study.root, root, ignore=shutil.ignore_patterns("runs"))
    return Project(root)


def move_to(home):
    """Goes on as another machine. The `own_ledger` fixture puts the variable back."""
    os.environ["DELIVERYCLI_HOME"] = str(home)


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = [program("git"), "-C", str(folder), *identity, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def place_for(kind, path):
    """The protocol's `ledger` for a place at `path`, where none was created yet."""
    if kind == "git":
        git(path.parent, "init", "--quiet", "--bare", "--template=", path.name)
    return "local" if kind == "local" else {kind: str(path)}
