"""The kernels check no bounds in use, so they are compiled once more with checks and put to work."""

import os
import subprocess
import sys

import pytest

TREES = """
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
overrun = lambda: find_bins(np.zeros((1, 9)), np.zeros((1, 256)), np.zeros((1, 8), np.uint8))
"""

DENSE = """
from numba import njit
from deliverycli.models.dense import algebra, kernel, network
from deliverycli.protocol.candidates import Kernel, Network

# No check reaches inside the product's vector code, so plain loops over the same cells stand in for it.
@njit(_nrt=False)
def add_product(left, right, out):
    if out.shape[0] % algebra.TILE_ROWS or out.shape[1] * out.itemsize % algebra.TILE_BYTES:
        raise ValueError("not whole tiles")
    for row in range(out.shape[0]):
        for inner in range(left.shape[1]):
            for column in range(out.shape[1]):
                out[row, column] += left[row, inner] * right[inner, column]

algebra.add_product = network.add_product = add_product
generator = np.random.default_rng(0)
for rows, numbers in ((1, 1), (2, 1), (17, 3), (65, 2), (33, kernel.MOST_MIXED + 1)):
    x = np.column_stack([generator.normal(size=(rows, numbers)), generator.integers(0, 3, rows)])
    y, levels, watched = x.sum(axis=1), np.array([0] * numbers + [4]), np.arange(rows) % 5 == 4
    losses = Loss(), Loss(0.9, generator.lognormal(size=rows))
    models = [kernel.fit_kernel(x, levels, y, e, Kernel(name="k", model="kernel", steps=2)) for e in losses]
    settings = Network(name="n", model="network", width=32, epochs=1)
    models.append(network.fit_member(x, levels, y, losses[rows % 2], settings, 0, watched))
    for model in models:
        assert np.isfinite(model.predict(np.vstack([x, [9] * numbers + [3]]), 1)).all()
overrun = lambda: algebra._accumulate(np.zeros((3, 1)), np.zeros((1, 16)), np.zeros((4, 16)))
"""

NGRAMS = """
from deliverycli.models.ngrams import BUCKETS, MAX_CHARACTERS, Bags, find_grams

texts = ["", " ", "...", "a", "a b c d", "ab " * 9, "x" * 2 * MAX_CHARACTERS, "東京都", "\\ud800", "ß" * 9]
for places in (np.arange(BUCKETS, dtype=np.int32) % 8 - 1, np.zeros(BUCKETS, np.int32)):
    for some in ([], texts, *([text] for text in texts)):
        bags = Bags(*find_grams(some, places), np.ones(7))
        bags.transposed_times(bags.times(np.ones((7, 3))))
overrun = lambda: find_grams(["word"], places[:1])
"""

SCRIPT = """
import numpy as np
from deliverycli.evaluation.metrics import Loss
{}
try:
    overrun()
except IndexError:
    print("the checks were on")
"""


@pytest.mark.parametrize("work", [TREES, DENSE, NGRAMS], ids=["trees", "dense", "ngrams"])
def test_no_kernel_indexes_past_an_array(tmp_path, work):
    # numba's cache does not tell checked code from unchecked, so this needs one of its own.
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT.format(work)], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.stdout == "the checks were on\n", done.stderr
