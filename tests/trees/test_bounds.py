"""The kernels check no bounds in use, so they are compiled once more with checks and put to work."""

import os
import subprocess
import sys

SCRIPT = """
import numpy as np
from deliverycli.evaluation.metrics import Loss
from deliverycli.models.trees.boosting import fit_boosting
from deliverycli.models.trees.coding import code_columns, find_bins
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.forest import grow_forest
from deliverycli.protocol.candidates import Boosting, Forest

generator, levels = np.random.default_rng(0), np.array([0, 0, 7, 600])
for rows in (1, 2, 31, 33, 191, 193, 513, 6000):
    x = np.column_stack([generator.normal(size=rows), *generator.integers(0, [2, 6, 599], (rows, 3)).T])
    y = x[:, 0] * x[:, 2] + np.cos(x[:, 3]) + generator.normal(size=rows)
    for bins in (2, 256, "exact"):
        coded = code_columns(x, levels, y, bins, 1)
        forests = [{}, {"max_depth": 1}, {"cuts": "random"}, {"features_per_split": 4, "min_leaf": 7}]
        if bins == "exact":
            forests += [{"draws": "sequential"}, {"samples": [[1], [rows] * 50]}]
        forests = [Forest(name="f", model="forest", trees=2, **given) for given in forests]
        models = [grow_forest(coded, y, settings, range(2)) for settings in forests]
        for loss in ("squared", "absolute"):
            settings = Boosting(name="b", model="boosting", trees=5, loss=loss)
            models.append(fit_boosting(coded, y, settings, None, 1))
        weighted, directions = Loss(0.9, generator.lognormal(0, 3, rows)), np.array([1, -1, 0, 0])
        models.append(fit_boosting(coded, y, settings, None, 1, False, weighted, directions))
        models.append(grow_forest(coded, y, forests[0], range(2), weighted, directions))
        for model in models:
            model.cut(1, 3).predict(x, 1)
            Trees.from_arrays(model.to_arrays(), levels).predict(np.vstack([x, [9, 9, 6, 599]]), 1)
try:
    find_bins(np.zeros((1, 9)), np.zeros((1, 256)), np.zeros((1, 8), np.uint8))
except IndexError:
    print("the checks were on")
"""


def test_no_kernel_indexes_past_an_array(tmp_path):
    # numba's cache does not tell checked code from unchecked, so this needs one of its own.
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.stdout == "the checks were on\n", done.stderr
