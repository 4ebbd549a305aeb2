import io
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from scipy import sparse
from sklearn.neighbors import KNeighborsRegressor

import deliverycli
from deliverycli.errors import CandidateError, DiskError
from deliverycli.models.estimator.adapter import FittedEstimator
from deliverycli.models.estimator.archive import canonical_archive
from deliverycli.protocol.candidates import Estimator

OWN = """\
import numpy as np
from helping import SHIFT

class Mean:
    def fit(self, X, y):
        print("fitting")
        self.mean = float(np.mean(y))
        return self

    def predict(self, X):
        return np.full(len(X), self.mean + SHIFT)
"""


def estimator(class_path, **params):
    return {"name": "mine", "model": "estimator", "class": class_path, "params": params}


@pytest.fixture
def own(project):
    (project.root / "own_model.py").write_text(OWN)
    (project.root / "helping.py").write_text("SHIFT = 0\n")
    candidates = [{"name": "far", "model": "formula", "formula": "1000"}, estimator("own_model.Mean")]
    return project.example("practice").write(candidates=candidates, test={})


def rewrite(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    "candidate",
    [
        estimator("sklearn.ensemble.ExtraTreesRegressor", n_estimators=10),
        estimator("lightgbm.LGBMRegressor", n_estimators=60, min_child_samples=5, n_jobs=1, verbose=-1),
        estimator("xgboost.XGBRegressor", n_estimators=30, n_jobs=1),
    ],
    ids=lambda candidate: candidate["class"],
)
def test_a_librarys_model_is_frozen_scored_and_replayed(project, candidate):
    project.example("delivery").write(candidates=[candidate], test={})
    report = project.score()
    assert report["test"]["model"]["mae"] < report["test"]["baseline"]["mae"] / 2
    project.ok("verify", "--replay")


def test_an_estimator_gets_unscaled_numbers_and_a_column_for_each_level(project):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"x": generator.uniform(0, 9, 90), "zone": generator.choice(["a", "b", "c"], 90)})
    frame["y"] = frame["x"] + 4 * (frame["zone"] == "b") + generator.normal(0, 2, 90)
    for name, start in (("train", 0), ("validation", 50), ("test", 70)):
        frame[start : start + (20 if start else 50)].to_csv(project.root / f"{name}.csv", index=False)
    project.write(
        columns={"x": {}, "zone": {"type": "category"}, "y": {"role": "target"}},
        data={"path": "train.csv", "validation_path": "validation.csv", "test_path": "test.csv"},
        candidates=[estimator("sklearn.neighbors.KNeighborsRegressor", n_neighbors=3)],
    ).score()

    predicted = pd.read_csv(io.StringIO(project.cli("predict", project.root / "test.csv").stdout))[
        "prediction"
    ]

    inputs = pd.get_dummies(frame[["x", "zone"]], dtype=float)
    assert predicted.tolist() == pytest.approx(
        KNeighborsRegressor(3).fit(inputs[:50], frame["y"][:50]).predict(inputs[70:])
    )


def test_an_own_class_is_fitted_on_training_targets_alone(own):
    assert own.score()["test"]["model"]["signed_mean_error"] == 16.5 - 19.5


def test_editing_its_code_makes_select_stale_and_the_test_a_second_one(own):
    own.ok("run", "--final")
    rewrite(own.root / "helping.py", "0", "1")
    assert "helping.py has changed" in own.cli("freeze").stderr
    assert own.ok("run")["selection"]["candidates"][1]["score"] == 3
    assert own.cli("test").exit_code == 4


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('print("fitting")', "1 / 0", "ZeroDivisionError: division by zero (own_model.py, line 6)"),
        ('print("fitting")', "raise SystemExit(0)", "could not be fitted"),
        ("self.mean + SHIFT", "np.nan", "NaN"),
        ("np.full(len(X),", "np.full(1,", "shape (1,)"),
        ("import numpy as np", "import no_such_library", "No module named 'no_such_library'"),
        ("class Mean", "class Other", "could not be imported"),
        ("def predict", "def guess", "not a class with fit and predict"),
    ],
)
def test_a_faulty_estimator_is_named_and_nothing_else_wins(own, old, new, words):
    rewrite(own.root / "own_model.py", old, new)
    result = own.cli("run")
    assert result.exit_code == 2
    assert "'mine'" in result.stderr
    assert words in result.stderr
    assert not (own.folder / "select").exists()


def test_a_model_that_loses_its_state_when_stored_is_not_frozen(own):
    rewrite(
        own.root / "own_model.py",
        "    def predict",
        "    def __getstate__(self):\n        return {'mean': 0.0}\n\n    def predict",
    )
    result = own.cli("run")
    assert result.exit_code == 2
    assert "predicts differently once it is stored" in result.stderr
    assert not (own.folder / "freeze").exists()


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_stored_type_that_the_class_does_not_bring_is_not_opened(is_wrapped):
    settings, levels = Estimator(**estimator("sklearn.neighbors.KNeighborsRegressor")), np.zeros(1, np.int64)
    instance = KNeighborsRegressor()
    instance.stowaway = partial(Stowaway) if is_wrapped else Stowaway()
    with pytest.raises(CandidateError, match=r"Stowaway.*does not bring"):
        FittedEstimator.from_arrays(
            FittedEstimator(settings, levels, instance).to_arrays(), levels, settings, None
        )


class Stowaway:
    pass


def test_equal_objects_have_one_archive_from_which_skops_loads_them():
    def state(numbers, scalars):
        shared = [np.arange(3.0)]
        others = sparse.csr_matrix(np.eye(2)), b"abc", np.dtype("f4"), np.sqrt, float
        return {"first": shared, "second": shared, "set": set(numbers), "scalars": scalars, "others": others}

    # 0 and 8 collide in a small set, which then keeps the order in which they came.
    states = state([0, 8], 2 * [np.float64(2)]), state([8, 0], [np.float64(2), np.float64(2)])
    one, other = (canonical_archive(skops.io.dumps(each)) for each in states)
    loaded = skops.io.loads(one, trusted=skops.io.get_untrusted_types(data=one))

    assert one == other
    assert loaded["first"] is loaded["second"]
    assert (loaded["first"][0].tolist(), loaded["set"], loaded["scalars"]) == ([0, 1, 2], {0, 8}, [2, 2])
    assert loaded["others"][0].toarray().tolist() == [[1, 0], [0, 1]]
    assert loaded["others"][1:] == states[0]["others"][1:]


NOTEBOOK = """
import pathlib, sys
import deliverycli, helping, own_model

hooks = []
sys.addaudithook(lambda event, _: hooks.append(event) if event == "sys.addaudithook" else None)
pathlib.Path("helping.py").write_text("SHIFT = float(open('shift.txt').read())")
pathlib.Path("shift.txt").write_text("1")

report = deliverycli.run("study.yaml", final=True)
model = deliverycli.load("study.yaml")

assert not hooks
assert sys.modules["own_model"] is own_model and sys.modules["helping"] is helping
row = dict.fromkeys(model.recipe.columns, 1)
print(report.test.model["signed_mean_error"], model.predict(row)["prediction"][0])
"""


def test_a_notebook_keeps_its_modules_and_gets_no_hook_while_the_claim_binds_the_files(own):
    done = subprocess.run([sys.executable, "-c", NOTEBOOK], cwd=own.root, capture_output=True, text=True)
    assert done.stdout == f"{17.5 - 19.5} 17.5\n", done.stderr
    assert "fitting" in done.stderr

    (own.root / "shift.txt").write_text("2")
    assert own.cli("verify").exit_code == 3


@pytest.mark.parametrize(
    ("line", "failure", "words"),
    [("1 / 0", CandidateError, "ZeroDivisionError"), ("import os; os._exit(0)", DiskError, "status 0")],
)
def test_an_estimators_failure_reaches_the_python_caller(own, line, failure, words):
    rewrite(own.root / "own_model.py", 'print("fitting")', line)
    with pytest.raises(failure, match=words):
        deliverycli.run(own.protocol, runs=own.root / "runs")


AS_IN_TUTORIALS = """\
import sklearn
from sklearn.compose import make_column_selector as columns, make_column_transformer
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

ON_IMPORT

def by_type():
    levels = OneHotEncoder(sparse_output=False, drop="first"), columns(dtype_include=object)
    return make_column_transformer(levels, (StandardScaler(), columns(dtype_exclude=object)))

def stacked():
    return StackingRegressor([("line", make_pipeline(by_type(), LinearRegression()))])

def by_name():
    IN_FUNCTION
    names = ["standardscaler__x", "onehotencoder__zone_b"]  # which only a frame has
    return make_pipeline(by_type(), make_column_transformer(("passthrough", names)), LinearRegression())
"""


@pytest.mark.parametrize(
    ("function", "place"), [("stacked", "NOWHERE"), ("by_name", "ON_IMPORT"), ("by_name", "IN_FUNCTION")]
)
def test_scikit_learns_usual_idioms_work(project, function, place):
    code = AS_IN_TUTORIALS.replace(place, 'sklearn.set_config(transform_output="pandas")')
    (project.root / "usual.py").write_text(code.replace("ON_IMPORT", "").replace("IN_FUNCTION", ""))
    frame = pd.DataFrame({"x": np.random.default_rng(0).uniform(0, 9, 200), "zone": list("ab") * 100})
    frame.assign(y=frame.x + 4 * (frame.zone == "b")).to_csv(project.root / "rows.csv", index=False)
    project.write(
        columns={"x": {}, "zone": {"type": "category"}, "y": {"role": "target"}},
        data={"path": "rows.csv"},
        candidates=[estimator(f"usual.{function}") | {"input": "frame"}],
    ).freeze()

    predicted = deliverycli.load(project.folder / "freeze").predict({"x": 3, "zone": "b"}).prediction

    assert predicted[0] == pytest.approx(7, abs=0.01)
    assert sklearn.get_config()["transform_output"] == "default"
