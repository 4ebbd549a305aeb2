import csv
import io

import numpy as np
import pandas as pd
import pytest

from deliverycli.files.write import csv_bytes


def cells(content):
    return list(csv.reader(io.StringIO(content.decode(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", "  =1"])
@pytest.mark.parametrize("holder", [pd.Series, pd.Categorical, lambda values: np.array(values, object)])
def test_a_formula_stays_text_in_cells_and_headers(text, holder):
    assert cells(csv_bytes({text: holder([text])})) == [[f"'{text}"], [f"'{text}"]]


def test_other_text_is_unchanged():
    texts = ["007", "-7", "a,b", 'say "hi"', "two\nlines", "é", "a=b"]
    assert cells(csv_bytes({"id": texts}, header=False)) == [[text] for text in texts]


def test_numbers_come_back_exactly():
    values = np.random.default_rng(0).normal(size=200) * 10.0 ** np.arange(-100, 100)
    assert [float(cell) for (cell,) in cells(csv_bytes({"x": values}, header=False))] == values.tolist()


def test_missing_values_are_empty_cells():
    assert csv_bytes({"low": np.array([np.nan]), "why": np.array([""], object)}, header=False) == b",\n"


def test_no_rows_give_the_header_alone():
    assert cells(csv_bytes({"id": np.array([], object), "x": np.array([])})) == [["id", "x"]]
