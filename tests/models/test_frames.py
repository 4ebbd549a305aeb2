"""Estimators that take a frame, functions that return one, and each candidate's own features."""

import io

import numpy as np
import pandas as pd
import pytest

OWN = """\
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

def doubled(values):
    return 2 * values

def piped(last=None):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), FunctionTransformer(doubled)), ["km"]),
        (OneHotEncoder(), ["zone"]),
        (TfidfVectorizer(), "note"),
    )
    return make_pipeline(columns, Ridge() if last is None else last)

def chancy():
    return piped(ExtraTreesRegressor(5))

def late_import():
    from lightgbm import LGBMRegressor
    return LGBMRegressor(verbose=-1, n_jobs=1)

SHARED = Ridge()

def shared(alpha):
    return SHARED.set_params(alpha=alpha)

def searched():
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.model_selection import GridSearchCV
    return GridSearchCV(TransformedTargetRegressor(piped()), {}, cv=2)

def nothing():
    pass

def with_lambda():
    return make_pipeline(FunctionTransformer(lambda frame: frame[["km"]].fillna(0)), Ridge())

class Checking:
    def fit(self, X, y):
        assert list(X) == ["note", "zone", "km", "day"]
        assert [str(kind) for kind in X.dtypes] == ["object", "category", "float64", "datetime64[us]"]
        assert list(X["zone"].cat.categories) == ["north", "port", "south"]
        assert X["km"].isna().sum() == 8 and X["note"][0] in ("ring the bell", "no lift")
        X["km"] = 0.0
        return self

    def predict(self, X):
        return X["zone"].cat.codes + 10 * X["km"].isna() + 100 * (X["day"].dt.year == 2024)

class Failing(Checking):
    def fit(self, X, y):
        return self.inner(X, y)

    def inner(self, X, y):
        return Ridge().fit(X[["note"]], y)
"""


@pytest.fixture
def rides(project):
    """The first test row has a new zone, and the second the first gaps in `note` and `day`."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"km": random.uniform(1, 9, 300).round(2), "day": pd.Timestamp("2024-03-01")})
    frame["zone"] = random.choice(["south", "port", "north"], 300, p=[0.6, 0.2, 0.2])
    frame["note"] = random.choice(["ring the bell", "no lift"], 300)
    frame["y"] = 3 * frame["km"] + 9 * (frame["zone"] == "port") + random.normal(0, 1, 300)
    frame.loc[::25, "km"] = None
    frame.loc[251, "zone"], frame.loc[252, ["note", "day"]] = "island", None
    project.train, project.new = frame[:200], frame[251:].reset_index(drop=True)
    for name, rows in (("train", project.train), ("validation", frame[200:251]), ("test", project.new)):
        rows.to_csv(project.root / f"{name}.csv", index=False)
    (project.root / "timing.py").write_text(OWN)
    types = {"zone": {"type": "category"}, "note": {"type": "text"}, "day": {"type": "datetime"}}
    return project.write(
        columns={"km": {}, **types, "y": {"role": "target"}},
        data={"path": "train.csv", "validation_path": "validation.csv", "test_path": "test.csv"},
    )


def framed(name, features=None, **params):
    settings = {"class": name, "input": "frame", "features": features, "params": params}
    return {"name": "mine", "model": "estimator", **settings}


def predictions(project, file="test.csv"):
    result = project.cli("predict", project.root / file)
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))["prediction"]


def test_a_frame_has_its_names_types_and_gaps_and_levels_keep_their_codes(rides):
    rides.write(candidates=[framed("timing.Checking", ["note", "zone", "km", "day"])]).score()
    new = rides.new
    codes = new["zone"].map({"north": 0, "port": 1, "south": 2, "island": 3})
    assert predictions(rides).tolist() == (codes + 10 * new["km"].isna() + 100 * new["day"].notna()).tolist()


def test_a_pipeline_predicts_as_by_hand_and_new_levels_and_gaps_do_not_spend_the_test(rides):
    rides.write(candidates=[framed("timing.piped")]).score()
    exec(OWN, module := {})
    by_hand = module["piped"]().fit(rides.train, rides.train["y"])
    usual = rides.new.replace("island", "south").fillna({"note": ""})
    assert predictions(rides).tolist() == pytest.approx(by_hand.predict(usual))


@pytest.mark.parametrize("name", ["piped", "searched"])
def test_weights_reach_a_pipelines_last_step(rides, name):
    weight = {"role": "weight", "formula": "1 + 9 * (y > 20)"}
    rides.write(columns=rides.values["columns"] | {"w": weight}, candidates=[framed(f"timing.{name}")])
    rides.freeze()
    exec(OWN, module := {})
    weights = 1 + 9 * (rides.train["y"] > 20)
    by_hand = module["piped"]().fit(
        rides.train, rides.train["y"], ridge__sample_weight=weights / weights.mean()
    )
    assert predictions(rides, "train.csv").tolist() == pytest.approx(by_hand.predict(rides.train))


RISING = {"km": 1}
LIBRARIES = [
    framed("lightgbm.LGBMRegressor", monotone_constraints=[1, 0], verbose=-1, n_jobs=1),
    framed("xgboost.XGBRegressor", monotone_constraints=RISING, enable_categorical=True, n_jobs=1),
    framed("sklearn.ensemble.HistGradientBoostingRegressor", monotonic_cst=RISING, max_iter=40),
    framed(
        "catboost.CatBoostRegressor",
        cat_features=["zone"],
        monotone_constraints=RISING,
        iterations=60,
        learning_rate=0.2,
        verbose=0,
        thread_count=1,
        allow_writing_files=False,
    ),
]


@pytest.mark.parametrize("candidate", LIBRARIES, ids=lambda candidate: candidate["class"])
def test_a_librarys_own_categories_and_constraints_work_and_freeze(rides, candidate):
    pytest.importorskip(candidate["class"].partition(".")[0])
    rides.write(candidates=[candidate | {"features": ["km", "zone"]}]).score()
    rides.ok("verify", "--replay")
    grid = pd.DataFrame([(km / 10, zone) for zone in ("south", "port") for km in range(10, 90)])
    grid = grid.assign(note="no lift", day="2024-03-01")  # rows to predict need every feature of the study
    grid.to_csv(rides.root / "grid.csv", header=["km", "zone", "note", "day"], index=False)
    south, port = predictions(rides, "grid.csv").to_numpy().reshape(2, -1)
    assert np.diff([south, port]).min() >= 0
    assert np.mean(port - south) == pytest.approx(9, abs=2)


@pytest.mark.parametrize(
    "candidate", [framed("timing.chancy"), framed("timing.late_import", ["km"])], ids=lambda c: c["class"]
)
def test_what_a_function_returns_is_seeded_stored_and_replayed(rides, candidate):
    rides.write(candidates=[candidate]).ok("run", "--final")
    rides.ok("verify", "--replay")


def test_candidates_never_share_the_object_that_a_function_keeps(rides):
    candidate = {"model": "estimator", "class": "timing.shared", "grid": {"alpha": [1, 1e9]}}
    test = rides.write(candidates=[candidate]).score()["test"]
    assert test["model"]["mae"] < test["baseline"]["mae"] / 2


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("nothing", ["returned None"]),
        ("SHARED", ["or a function that returns"]),
        ("with_lambda", ["In place of a lambda"]),
        (
            "Failing",
            ["in fit\n    return self.inner(X, y)", "in inner\n", "(timing.py, line 60)", "ValueError"],
        ),
    ],
)
def test_a_failure_names_the_candidate_and_the_users_own_lines(rides, name, words):
    result = rides.write(candidates=[framed(f"timing.{name}")]).cli("run")
    assert result.exit_code == 2
    assert [part for part in ["'mine'", *words] if part not in result.stderr] == []
    assert "estimator.py" not in result.stderr


@pytest.mark.parametrize("kind", ["ridge", "forest", "boosting"])
def test_own_features_give_the_model_of_a_study_that_has_no_others(rides, kind):
    rides.write(candidates=[{"model": kind, "features": ["km"]}]).freeze()
    chosen = predictions(rides, "train.csv")
    rides.write(candidates=[{"model": kind}], columns={"km": {}, "y": {"role": "target"}}).freeze()
    assert chosen.tolist() == predictions(rides, "train.csv").tolist()


@pytest.mark.parametrize(
    ("candidate", "words"),
    [
        ({"model": "ridge", "features": ["y"]}, "role: target"),
        ({"model": "ridge", "features": ["zome"]}, "zone"),
        ({"model": "ridge", "features": []}, "features"),
        ({"model": "median", "by": ["zone"], "features": ["km"]}, "also reads zone"),
    ],
)
def test_own_features_must_be_features(rides, candidate, words):
    result = rides.write(candidates=[candidate]).cli("run")
    assert result.exit_code == 2
    assert words in result.stderr
