"""Comparing an ONNX file's outputs with our own."""

from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.errors import CandidateError
from deliverycli.exporting.inputs import OUTPUTS, Inputs
from deliverycli.models.frozen import Frozen
from deliverycli.wording import count

_REAL_ROWS, _ROWS_FOR_EACH_ODDITY, _ODD_ROWS = 2_000, 8, 2_000
_TOLERANCE = 1e-4  # of the target's spread; a network's single precision leaves about a hundredth of this
_ROUNDING = 1e-12  # of the value itself, for a target that hardly varies
_UNSEEN = "a level that no row had"
_ONLY_ERRORS = 3  # onnxruntime's log level


def trial_rows(development: pd.DataFrame, inputs: Inputs) -> pd.DataFrame:
    """A sample of the rows; then some with a gap or an unseen value in one input, and in all at once."""
    generator = np.random.default_rng(0)
    oddities = [{name: _gap(type)} for name, type in inputs.types.items()]
    oddities += [{name: _unseen(development[name], type)} for name, type in inputs.types.items()]
    halves = oddities[: len(inputs.types)], oddities[len(inputs.types) :]
    oddities += [{name: value for oddity in half for name, value in oddity.items()} for half in halves]
    each = int(np.clip(_ODD_ROWS // len(oddities), 1, _ROWS_FOR_EACH_ODDITY))
    real = generator.permutation(len(development))[:_REAL_ROWS]
    rows = development.iloc[np.append(real, generator.choice(real, each * len(oddities)))]
    columns = {str(name): np.array(values) for name, values in rows.items()}
    for number, oddity in enumerate(oddities):
        for name, value in oddity.items():
            columns[name][len(real) + number * each :][:each] = value
    return pd.DataFrame({n: pd.Categorical(v) if v.dtype == object else v for n, v in columns.items()})


def largest_difference(
    content: bytes, frozen: Frozen, inputs: Inputs, rows: pd.DataFrame, observed: Floats, jobs: int
) -> float:
    """Raises if it is more than rounding explains, for a target whose values are `observed`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = jobs, _ONLY_ERRORS
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    theirs = np.array(session.run(list(OUTPUTS), inputs.feed(rows)))
    outputs = frozen.outputs(rows, jobs)
    ours = np.array([outputs[name] for name in OUTPUTS])
    differences = np.where(np.isnan(ours) & np.isnan(theirs), 0, np.abs(ours - theirs))
    sizes = np.nan_to_num(ours)
    spread = np.std(observed) + np.abs(sizes - np.median(observed))
    allowed = _TOLERANCE * spread + _ROUNDING * np.abs(sizes)
    if (is_wrong := ~(differences <= allowed)).any():
        output, row = np.argwhere(is_wrong)[0]
        raise CandidateError(
            f"onnxruntime and the frozen model disagree on {np.count_nonzero(is_wrong.any(axis=0)):,} of "
            f"{count(len(rows), 'row')}, so nothing was written: for one, {OUTPUTS[output]} is "
            f"{theirs[output, row]:.9g} where it should be {ours[output, row]:.9g}.",
            "Upgrade onnxruntime and try again. If they still disagree, please report it, and use predict.",
        )
    return float(differences.max())


def _gap(type: str) -> Any:
    return np.datetime64("NaT", "us") if type == "datetime" else np.nan


def _unseen(values: "pd.Series[Any]", type: str) -> Any:
    """A new level, or a value a little beyond the largest."""
    if type == "category":
        return _UNSEEN
    if values.isna().all():
        return np.datetime64("2000-02-29", "us") if type == "datetime" else 1.0
    largest = values.max() + (values.max() - values.min()) / 10
    return largest.ceil("s").to_datetime64() if type == "datetime" else largest
