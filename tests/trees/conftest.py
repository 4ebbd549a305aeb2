import numpy as np
import pytest

from deliverycli.models.trees.boosting import fit_boosting
from deliverycli.models.trees.coding import code_columns
from deliverycli.models.trees.forest import grow_forest
from deliverycli.protocol.candidates import Boosting, Forest


def _coded(x, y, levels, settings, jobs=1):
    levels = np.zeros(x.shape[1], int) if levels is None else np.array(levels)
    return code_columns(x, levels, y, settings.bins, jobs)


@pytest.fixture
def forest():
    def fit(x, y, levels=None, numbers=None, **given):
        x, y, settings = np.array(x, float), np.array(y, float), Forest(name="f", model="forest", **given)
        return grow_forest(_coded(x, y, levels, settings), y, settings, numbers or range(settings.trees))

    return fit


@pytest.fixture
def boosting():
    def fit(x, y, levels=None, stopping=None, jobs=1, latest=False, **given):
        x, y, settings = np.array(x, float), np.array(y, float), Boosting(name="b", model="boosting", **given)
        fold = None if stopping is None else (~stopping, stopping)
        return fit_boosting(_coded(x, y, levels, settings, jobs), y, settings, fold, jobs, latest)

    return fit


@pytest.fixture
def mixed():
    """Rows with three numbers, a flag and two categories, of 7 and 400 levels."""

    def draw(rows, seed=0):
        generator = np.random.default_rng(seed)
        numbers, flag = generator.normal(size=(rows, 3)), generator.integers(0, 2, rows)
        few, many = generator.integers(0, 6, rows), np.floor(399 * generator.random(rows) ** 3)
        y = np.sin(2 * numbers[:, 0]) + numbers[:, 1] * flag + (few % 3) * numbers[:, 2] + np.cos(many * 5)
        x = np.asfortranarray(np.column_stack([numbers, flag, few, many]))
        return x, y + generator.normal(0, 0.3, rows), np.array([0, 0, 0, 0, 7, 400])

    return draw


@pytest.fixture
def stored_bytes():
    return lambda trees: {name: (array.dtype, array.tobytes()) for name, array in trees.to_arrays().items()}
