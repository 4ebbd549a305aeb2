"""Formulas as graphs, against the expression language itself."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from onnx import helper
from onnxruntime import InferenceSession

from deliverycli.exporting.formulas import formula
from deliverycli.exporting.graph import DOUBLE
from deliverycli.exporting.inputs import Inputs
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.spans import LOOK_BACKS
from deliverycli.expressions.types import DATE_PARTS, DURATION_UNITS, ELEMENTWISE, FUNCTIONS

NUMBERS = [np.nan, 0, 1, -1, 2, 2.5, -7.5, 0.1, 1e-20, 29, 1000]
FORMULAS = [
    *(f"a {sign} b" for sign in ("+", "-", "*", "/", "//", "%", "**", "<", "<=", ">", ">=", "==", "!=")),
    *(f"{name}(a)" for name in (*ELEMENTWISE, "round", "missing")),
    *(f"{name}(a, b)" for name in ("min", "max", "fill")),
    *(f"{part}(at)" for part in DATE_PARTS),
    *(f"{unit}(at - date(at))" for unit in DURATION_UNITS),
    "-a + (+b)",
    "floor(log10(a))",
    "round(a / 7, 2)",
    "clip(a, b, 2)",
    "a > 0 and b > 0",
    "a > 0 or not b > 0",
    "0 < a <= b",
    "a if b > 0 else 1 / a",
    "zone in ['port', 7]",
    "zone not in ['port']",
    "missing(zone) + missing(at)",
    "(zone if a > 0 else 'port') == 'port'",
    "at >= '2000-02-29'",
    "hour(combine(at, b)) + minute(date(at) + at)",
    "dayofyear(make_date(year(at), a, b))",
    "dayofyear(make_date(2024, a, 29))",
    "haversine(a, b, 51.5, -0.1)",
]


@pytest.fixture(scope="module")
def rows():
    """Every day of the years around three turns of a century, and every pair of some awkward numbers."""
    days = np.concatenate([np.arange(f"{y - 2}", f"{y + 3}", dtype="M8[D]") for y in (1900, 2000, 2100)])
    moments = days.astype("M8[us]") + np.resize([0, 86_399, 45_296], len(days)).astype("m8[s]")
    moments[::97] = np.datetime64("NaT", "us")
    a, b = np.resize(list(product(NUMBERS, repeat=2)), (len(days), 2)).T
    zone = pd.Categorical(np.resize(np.array(["port", None, "7", "north"]), len(days)))
    return pd.DataFrame({"a": a, "b": b, "zone": zone, "at": moments})


@pytest.mark.parametrize("text", FORMULAS)
def test_a_formula_gives_the_same_values_and_leaves_the_same_missing(rows, text):
    inputs = Inputs(rows)
    result = helper.make_tensor_value_info(formula(text, inputs.graph, inputs.values).name, DOUBLE, ["rows"])
    graph = helper.make_graph(inputs.graph.nodes, "g", inputs.declared(), [result], inputs.graph.constants)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])

    (found,) = InferenceSession(model.SerializeToString()).run(None, inputs.feed(rows))

    np.testing.assert_allclose(found, evaluate(text, rows), rtol=1e-12)


def test_every_function_is_tried_but_those_of_text():
    untried = {name for name in FUNCTIONS if not any(f"{name}(" in text for text in FORMULAS)}
    assert untried - set(LOOK_BACKS) == {"lower", "contains", "concat", "left", "right", "before", "number"}
