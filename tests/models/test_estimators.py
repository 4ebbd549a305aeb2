import io
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor

from deliverycli.errors import CandidateError
from deliverycli.models.estimator.adapter import FittedEstimator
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
