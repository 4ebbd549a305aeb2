"""Our trees and their peers behind one interface, each with the same settings and one thread."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import lightgbm
import numpy as np
import sklearn.ensemble
import sklearnex.ensemble
import ydf
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Dataset
from deliverycli.models.trees.boosting import fit_boosting
from deliverycli.models.trees.coding import code_columns
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.forest import batches, grow_forest
from deliverycli.protocol.candidates import Boosting, Forest
from deliverycli.threads import in_threads

OURS = "deliverycli"
SHALLOW = "deliverycli, max_depth: 4"
JOBS = 1
PEER_TREES, RATE = 600, 0.05

threadpool_limits(JOBS)  # scikit-learn's boosting has no setting for this.

Predict = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Boosted:
    predict: Predict
    stages: Callable[[np.ndarray, int], list[np.ndarray]]
    """Predictions after every so many trees."""


def our_forest(data: Dataset, settings: Forest) -> Predict:
    coded = code_columns(data.matrix, data.levels, data.target, settings.bins, JOBS)
    grow = partial(grow_forest, coded, data.target, settings)
    return partial(Trees.join(in_threads(grow, batches(settings, len(data.target)), JOBS)).predict, jobs=JOBS)


def scikit_forest(forest_class: type, data: Dataset, settings: Forest) -> Predict:
    forest = forest_class(
        settings.trees,
        max_depth=settings.max_depth,
        min_samples_leaf=settings.min_leaf,
        max_features=settings.features_per_split,
        n_jobs=JOBS,
        random_state=0,
    )
    return forest.fit(data.matrix, data.target).predict


def ydf_forest(data: Dataset, settings: Forest) -> Predict:
    learner = ydf.RandomForestLearner(
        num_trees=settings.trees,
        max_depth=settings.max_depth + 1 if settings.max_depth else -1,  # YDF counts the root.
        min_examples=settings.min_leaf,
        num_candidate_attributes=settings.features_per_split,
        compute_oob_performances=False,
        **_YDF,
    )
    return partial(_ydf_predict, _ydf_fit(learner, data))


def lightgbm_forest(data: Dataset, settings: Forest) -> Predict:
    leaves = 2**settings.max_depth if settings.max_depth else len(data.target) // settings.min_leaf
    options = {
        "boosting": "rf",
        "bagging_fraction": 0.632,
        "bagging_freq": 1,
        "num_leaves": min(leaves, 131_072),
        "max_depth": settings.max_depth or -1,
        "min_data_in_leaf": settings.min_leaf,
        "feature_fraction_bynode": settings.features_per_split / len(data.levels),
    }
    return partial(_lightgbm_fit(options, data, settings.trees).predict, num_threads=JOBS)


def our_boosting(data: Dataset, trees: int, **given: int) -> Boosted:
    coded = code_columns(data.matrix, data.levels, data.target, 256, JOBS)
    settings = Boosting(name="boosting", model="boosting", trees=trees, **given)
    model = fit_boosting(coded, data.target, settings, None, JOBS)

    def stages(x: np.ndarray, step: int) -> list[np.ndarray]:
        return [model.cut(count, None).predict(x, JOBS) for count in range(step, trees + 1, step)]

    return Boosted(partial(model.predict, jobs=JOBS), stages)


def lightgbm_boosting(data: Dataset, trees: int) -> Boosted:
    predict = partial(_lightgbm_fit({"learning_rate": RATE}, data, trees).predict, num_threads=JOBS)

    def stages(x: np.ndarray, step: int) -> list[np.ndarray]:
        parts = [predict(x, start_iteration=first, num_iteration=step) for first in range(0, trees, step)]
        return list(np.cumsum(parts, axis=0))

    return Boosted(predict, stages)


def scikit_boosting(data: Dataset, trees: int) -> Boosted:
    categories = (data.levels > 0) & (data.levels <= 255)  # It refuses more levels than that.
    model = sklearn.ensemble.HistGradientBoostingRegressor(
        max_iter=trees, learning_rate=RATE, early_stopping=False, categorical_features=categories
    ).fit(data.matrix, data.target)
    return Boosted(
        model.predict,
        lambda x, step: [stage.copy() for n, stage in enumerate(model.staged_predict(x), 1) if n % step == 0],
    )


def ydf_boosting(data: Dataset, trees: int) -> Boosted:
    learner = ydf.GradientBoostedTreesLearner(
        num_trees=trees, shrinkage=RATE, early_stopping="NONE", validation_ratio=0.0, **_YDF
    )
    model = _ydf_fit(learner, data)

    def stages(x: np.ndarray, step: int) -> list[np.ndarray]:
        """This uses the model up."""
        found = []
        for count in range(trees, 0, -1):
            if count % step == 0:
                found.append(_ydf_predict(model, x))
            model.remove_tree(count - 1)
        return found[::-1]

    return Boosted(partial(_ydf_predict, model), stages)


def _lightgbm_fit(options: dict[str, object], data: Dataset, trees: int) -> lightgbm.Booster:
    rows = lightgbm.Dataset(
        data.matrix, data.target, categorical_feature=np.flatnonzero(data.levels).tolist()
    )
    return lightgbm.train({"verbose": -1, "num_threads": JOBS} | options, rows, trees)


_YDF = {"label": "target", "task": ydf.Task.REGRESSION, "num_threads": JOBS}


def _ydf_columns(matrix: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{number}": column for number, column in enumerate(matrix.T)}


def _ydf_fit(learner: ydf.GenericLearner, data: Dataset) -> ydf.GenericModel:
    return learner.train(_ydf_columns(data.matrix) | {"target": data.target}, verbose=0)


def _ydf_predict(model: ydf.GenericModel, matrix: np.ndarray) -> np.ndarray:
    return model.predict(_ydf_columns(matrix), num_threads=JOBS)


FORESTS: dict[str, Callable[[Dataset, Forest], Predict]] = {
    OURS: our_forest,
    "scikit-learn": partial(scikit_forest, sklearn.ensemble.RandomForestRegressor),
    "intelex": partial(scikit_forest, sklearnex.ensemble.RandomForestRegressor),
    "YDF": ydf_forest,
    "LightGBM": lightgbm_forest,
}
BOOSTERS: dict[str, Callable[[Dataset, int], Boosted]] = {
    OURS: our_boosting,
    SHALLOW: partial(our_boosting, max_depth=4),
    "LightGBM": lightgbm_boosting,
    "scikit-learn": scikit_boosting,
    "YDF": ydf_boosting,
}
