"""Comparing a graph's answers with the frozen model's, on real rows and odd ones."""

from typing import Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.new_rows import conform
from deliverycli.errors import CandidateError
from deliverycli.evaluation.intervals.conformal import bounds
from deliverycli.exporting.file import run
from deliverycli.exporting.inputs import Inputs, numeric_codes
from deliverycli.exporting.model import output_names
from deliverycli.models.frozen import Frozen
from deliverycli.protocol.columns import Column, ancestry_in
from deliverycli.wording import count

_TRIAL_ROWS = 2_000  # most real rows on which the graph is checked, and about as many altered ones
_ROWS_FOR_EACH_ODDITY = 8
_TOLERANCE = 1e-4  # of the target's spread; a network's single precision leaves about a hundredth of this
_ROUNDING = 1e-12  # of the value itself, for a target that hardly varies
_UNSEEN = "a level that no row had"


def trial_rows(development: pd.DataFrame, inputs: Inputs, exposure: str | None) -> pd.DataFrame:
    """Rows to check the graph on: a sample, then some with an odd value in one input or in all.

    An exposure stays as it is, since no prediction can do without one.
    """
    generator, kept = np.random.default_rng(0), ancestry_in(inputs.columns, [exposure] if exposure else [])
    odd = {name: _odd(development[name], inputs.columns[name]) for name in inputs.names if name not in kept}
    oddities = [{name: value} for name, values in odd.items() for value in values]
    oddities += [{name: values[kind] for name, values in odd.items()} for kind in (0, 1)]
    each = int(np.clip(_TRIAL_ROWS // len(oddities), 1, _ROWS_FOR_EACH_ODDITY))
    real = generator.permutation(len(development))[:_TRIAL_ROWS]
    rows = development.iloc[np.append(real, generator.choice(real, each * len(oddities)))]
    columns = {name: np.array(rows[name]) for name in inputs.names}
    for number, oddity in enumerate(oddities):
        for name, value in oddity.items():
            columns[name][len(real) + number * each :][:each] = value
    return pd.DataFrame(columns)


def _odd(values: "pd.Series[Any]", column: Column) -> list[Any]:
    """A missing value, one that no row had, and any missing codes and level in another case."""
    if values.dtype.kind not in "fM":
        return [np.nan, _UNSEEN, *column.missing, *(level.swapcase() for level in (column.levels or ())[:1])]
    beyond = values.max() + (values.max() - values.min()) / 10
    if values.dtype.kind == "M":
        later = np.datetime64("2000-02-29", "us") if pd.isna(beyond) else beyond.ceil("s").to_datetime64()
        return [np.datetime64("NaT", "us"), later]
    return [np.nan, 1.0 if pd.isna(beyond) or column.type == "boolean" else beyond, *numeric_codes(column)]


def largest_difference(
    frozen: Frozen, inputs: Inputs, rows: pd.DataFrame, observed: Floats, jobs: int
) -> float:
    """The largest difference between onnxruntime's outputs and ours on `rows`.

    Raises if it is more than rounding explains, for a target whose values are `observed`.
    """
    names = output_names(frozen.recipe)
    theirs = np.array(run(inputs.graph, inputs.feed(rows), names, jobs))
    typed = conform(rows, inputs.columns, frozen.recipe.reading.model_copy(update={"missing": ()}))
    predicted, *quantiles = np.atleast_2d(frozen.model_outputs(typed, jobs).T)
    # The low end may jump at some prediction, on either side of which rounding can leave a row.
    near = np.column_stack([theirs[0], *quantiles])
    ours = np.array([predicted, *bounds(frozen.intervals, near, typed), *quantiles])
    differences = np.where(np.isnan(ours) & np.isnan(theirs), 0, np.abs(ours - theirs))
    sizes = np.nan_to_num(ours)
    spread = np.std(observed) + np.abs(sizes - np.median(observed))
    allowed = _TOLERANCE * spread + _ROUNDING * np.abs(sizes)
    if (is_wrong := ~(differences <= allowed)).any():
        output, row = np.argwhere(is_wrong)[0]
        raise CandidateError(
            f"onnxruntime and the frozen model disagree on {np.count_nonzero(is_wrong.any(axis=0)):,} of "
            f"{count(len(rows), 'row')}, so nothing was written: for one, {names[output]} is "
            f"{theirs[output, row]:.9g} where it should be {ours[output, row]:.9g}.",
            f"{'Leave out --raw, or upgrade' if inputs.derived else 'Upgrade'} onnxruntime and try again. "
            "If they still disagree, please report it, and use predict.",
        )
    return float(differences.max())
