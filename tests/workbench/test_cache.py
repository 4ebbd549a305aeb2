"""The cache of fits: what an edit refits, and that nothing in the cache can change a result."""

import json
import shutil

import pytest

from deliverycli.models import cache, trials
from deliverycli.steps import freeze, select
from tests.harness import Project

CANDIDATES = [
    {"name": "median", "model": "median"},
    {"name": "ridge", "model": "ridge", "penalty": [1, 0.01]},
    {"name": "forest", "model": "forest", "trees": [3, 6]},
    {"name": "both", "model": "blend", "of": ["median", "ridge penalty=1"]},
]
COLUMNS = {"y": {"role": "target"}, "x": {}, "z": {}}
RULE = """
from pathlib import Path
import numpy as np
from sklearn.base import BaseEstimator

class Rule(BaseEstimator):
    def fit(self, X, y):
        self.slope_ = float((Path(__file__).parent / "slope.txt").read_text())
        return self

    def predict(self, X):
        return self.slope_ * X[:, 0] ** 2
"""


@pytest.fixture
def study(table):
    return table.write(candidates=CANDIDATES)


@pytest.fixture
def fitted(monkeypatch):
    """The kinds of model that select and freeze have fitted."""
    kinds = []

    def spy(module, name, candidates):
        real = getattr(module, name)

        def noting(*arguments):
            kinds.extend(one.model for one in candidates(arguments[1]))
            return real(*arguments)

        monkeypatch.setattr(module, name, noting)

    spy(trials, "fit_all", list)
    spy(select, "fit_all", list)
    spy(freeze, "fit_predictor", lambda candidate: [candidate])
    return kinds


def digests(project):
    return [(project.folder / step / "manifest.json").read_text() for step in ("select", "freeze")]


def from_scratch(project):
    """The manifests of the same protocol in a folder that has no cache."""
    other = project.root / "other"
    shutil.rmtree(other, ignore_errors=True)
    shutil.copytree(project.root, other, ignore=shutil.ignore_patterns("runs", "other"))
    Project(other).freeze()
    return digests(Project(other))


def entries(project):
    return sorted((project.folder / "cache").glob("*/*"))


@pytest.mark.parametrize("selection", [{}, {"folds": 2, "refit": True}])
def test_an_edit_refits_what_it_touches_and_gives_the_same_bytes(study, fitted, selection):
    study.write(selection=selection).freeze()
    fitted.clear()
    study.write(columns=COLUMNS | {"y": {"role": "target", "unit": "kg"}, "x": {"range": [-9, 9]}}).freeze()
    assert fitted == []

    study.edit("- 0.01", "- 0.01\n  - 0.1").freeze()
    assert set(fitted) == {"ridge"}
    assert digests(study) == from_scratch(study)


@pytest.mark.parametrize(
    "edit",
    [
        lambda study: study.write(objective={"quantile": [0.2, 0.8]}),
        lambda study: study.write(selection={"metric": "rmse"}),
        lambda study: study.write(columns=COLUMNS | {"z": {"role": "ignore"}}),
        lambda study: study.write(candidates=[CANDIDATES[0] | {"by": ["x"]}, *CANDIDATES[1:]]),  # a part
        lambda study: study.write(candidates=[*CANDIDATES[:2], CANDIDATES[3]]),  # the winner goes
    ],
)
def test_no_edit_meets_an_outdated_fit(study, edit):
    study.freeze()
    edit(study).freeze()
    assert digests(study) == from_scratch(study)


def test_a_stopped_select_resumes(study, fitted, monkeypatch):
    study.write(selection={"folds": 2})
    for step in ("split", "audit"):
        study.ok(step)
    put = cache.FitCache.put

    def interrupted(self, key, arrays):
        if len(entries(study)) == 9:  # The first fold's six trials, and the second's median and ridges.
            raise KeyboardInterrupt
        put(self, key, arrays)

    with monkeypatch.context() as patch:
        patch.setattr(cache.FitCache, "put", interrupted)
        assert study.cli("select", "--jobs", 1).exit_code == 130
    fitted.clear()
    study.freeze()
    assert fitted[:3] == ["forest", "forest", "blend"]
    assert digests(study) == from_scratch(study)


def test_damaged_entries_are_computed_again(study):
    study.freeze()
    before, (cut, flipped, swapped, folder, source, *_) = digests(study), entries(study)
    cut.write_bytes(cut.read_bytes()[:100])
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"!")
    swapped.write_bytes(source.read_bytes())
    folder.unlink()
    folder.mkdir()
    shutil.rmtree(study.folder / "select")
    shutil.rmtree(study.folder / "freeze")
    study.freeze()
    assert digests(study) == before


def test_the_cache_stays_within_its_size_and_keeps_nothing_of_another_split(study, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 6000)
    study.freeze()
    assert 0 < sum(path.stat().st_size for path in entries(study)) <= 6000
    study.write(data=study.values["data"] | {"seed": 1}).ok("split", "--disclose", "Another seed.")
    assert entries(study) == []


def test_a_replay_fits_everything(study, fitted):
    study.freeze()
    first = list(fitted)
    study.ok("verify", "--replay")
    assert fitted == first * 2


@pytest.mark.parametrize("files", [["slope.txt"], None])
def test_an_estimator_is_kept_only_with_all_its_files(study, fitted, files):
    (study.root / "rule.py").write_text(RULE)
    (study.root / "slope.txt").write_text("3")
    rule = {"name": "rule", "model": "estimator", "class": "rule.Rule", "files": files}
    study.write(candidates=[rule]).freeze()
    fitted.clear()
    study.write(candidates=[rule, CANDIDATES[0]]).ok("select")
    assert ("estimator" in fitted) == (files is None)
    assert "slope.txt" in json.loads(digests(study)[0])["sources"]

    (study.root / "slope.txt").write_text("30")
    assert study.ok("select")["selection"]["selected"] == "median"
    (study.root / "rule.py").write_text(RULE.replace("** 2", "** 2 / 10"))
    assert study.ok("select")["selection"]["selected"] == "rule"
