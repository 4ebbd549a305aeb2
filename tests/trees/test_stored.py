"""Prediction and the stored form."""

import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

from deliverycli.models.trees.ensemble import Trees


def read_by_hand(arrays, levels, row):
    """Predict straight from the stored arrays, as their description says."""
    row, level_starts = list(row), np.cumsum(levels) - levels
    for column in np.flatnonzero(levels):
        row[column] = arrays["level_codes"][level_starts[column] + int(row[column])]
    if "edges" in arrays:
        edges = np.split(arrays["edges"], np.cumsum(arrays["edge_counts"])[:-1])
        row = [int((limits < value).sum()) for limits, value in zip(edges, row, strict=True)]
    splits = np.unpackbits(arrays["splits"]).astype(int)
    before = np.cumsum(splits) - splits
    subsets = dict(zip(arrays["by_subset"], arrays["subsets"].reshape(-1, 32), strict=True))
    total = 0.0
    for root in np.cumsum(arrays["sizes"]) - arrays["sizes"]:
        node = root
        while splits[node]:
            number = before[node]
            value = row[arrays["columns"][number]]
            right = value > arrays["cuts"][number]
            if number in subsets:
                right = np.unpackbits(subsets[number], bitorder="little")[int(value)]
            node = root + 2 * (number - before[root]) + 1 + right
        total += arrays["leaves"][node - before[node]]
    return total + arrays["offset"][0] if "offset" in arrays else total / len(arrays["sizes"])


@pytest.fixture(params=["shallow", "full", "exact", "boosted"])
def model(request, forest, boosting, mixed):
    data = mixed(1200)
    if request.param == "boosted":
        return boosting(*data, trees=6)
    return forest(
        *data, trees=3, **{"shallow": {"max_depth": 4}, "full": {}, "exact": {"bins": "exact"}}[request.param]
    )


def test_predictions_follow_the_stored_arrays(model, mixed):
    x, _, levels = mixed(70, seed=1)
    x[:5, 4:] = 6, 399  # Levels that training never saw.
    arrays = model.to_arrays()
    assert len(arrays["by_subset"]) > 0
    assert model.predict(x, 1).tolist() == [read_by_hand(arrays, levels, row) for row in x]


def test_batch_size_layout_and_threads_change_no_bit(model, mixed):
    x = mixed(40_000, seed=1)[0]
    whole = model.predict(x, 1)
    assert model.predict(np.ascontiguousarray(x), 3).tobytes() == whole.tobytes()
    for rows in (0, 1, 31, 32, 33, 511, 512, 513, 1060):
        assert model.predict(x[:rows], 1).tobytes() == whole[:rows].tobytes()


def test_stored_trees_come_back_the_same(model, mixed, stored_bytes):
    x, _, levels = mixed(500, seed=1)
    loaded = Trees.from_arrays(model.to_arrays(), levels)
    assert stored_bytes(loaded) == stored_bytes(model)
    assert loaded.predict(x, 1).tobytes() == model.predict(x, 1).tobytes()


def test_the_wrong_number_of_columns_is_refused(model):
    with pytest.raises(ValueError, match="take 6 columns, not 5"):
        model.predict(np.zeros((3, 5)), 1)


@pytest.mark.parametrize(
    "damage", [lambda a: a[:-1], lambda a: np.append(a, a[-1:]), lambda a: a[None], lambda a: a.astype("f4")]
)
def test_an_array_of_the_wrong_shape_or_type_is_refused(model, damage):
    arrays = model.to_arrays()
    for name in arrays:
        with pytest.raises(ValueError, match="damaged"):
            Trees.from_arrays(arrays | {name: damage(arrays[name])}, model.coding.levels)


@pytest.mark.parametrize(
    ("name", "value"),
    [("sizes", -1), ("sizes", 2**62), ("splits", 0), ("columns", 6), ("by_subset", -1), ("leaves", np.nan)],
)
def test_an_impossible_value_is_refused(model, name, value):
    arrays = model.to_arrays()
    arrays[name][0] = value
    with pytest.raises(ValueError, match=name):
        Trees.from_arrays(arrays, model.coding.levels)


def test_damage_that_passes_the_checks_is_still_read_as_described(model, mixed):
    x, _, levels = mixed(40, seed=1)
    generator, accepted = np.random.default_rng(0), 0
    for name in ["splits", "columns", "by_subset", "sizes", "level_codes"] * 12:
        arrays = {key: array.copy() for key, array in model.to_arrays().items()}
        places = generator.integers(0, len(arrays[name]), 2)
        arrays[name][places] = arrays[name][places[::-1]]
        with suppress(ValueError):
            predicted = Trees.from_arrays(arrays, levels).predict(x, 1)
            assert predicted[:3].tolist() == [read_by_hand(arrays, levels, row) for row in x[:3]]
            accepted += 1
    assert 0 < accepted < 60


def test_compiling_is_announced_only_while_the_cache_lacks_a_kernel(tmp_path):
    script = """
import numpy as np
from deliverycli.models.trees.coding import code_columns
from deliverycli.cli.terminal import Terminal
with Terminal(as_json=False).relaying():
    code_columns(np.eye(2), np.zeros(2, int), np.zeros(2), 256, 1)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    said = [
        subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True).stderr
        for _ in range(2)
    ]
    assert said == ["Compiling the models. This takes some seconds, once.\n", ""]
