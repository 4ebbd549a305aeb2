"""The `require` lines."""

import pandas as pd

from deliverycli.evaluation.records import Evaluation, Gate, Metrics
from deliverycli.expressions.evaluate import matches
from deliverycli.expressions.syntax import names_in
from deliverycli.protocol.metrics import METRICS


def check_gates(conditions: tuple[str, ...], evaluation: Evaluation) -> list[Gate]:
    known = requirable_values(evaluation)
    return [
        _check(condition, {name: known[name] for name in names_in(condition)}) for condition in conditions
    ]


def requirable_values(evaluation: Evaluation) -> dict[str, float | None]:
    """The value of each name that a `require` line can use."""
    values = {
        "n": evaluation.n,
        "coverage": evaluation.coverage,
        "out_of_range": evaluation.out_of_range,
        f"{evaluation.metric}_low": evaluation.score.low,
        f"{evaluation.metric}_high": evaluation.score.high,
        "improvement": evaluation.improvement.estimate,
        "improvement_low": evaluation.improvement.low,
        "improvement_high": evaluation.improvement.high,
        **_named("", evaluation.model, evaluation.baseline),
    }
    for name, part in evaluation.slices.items():
        values |= {f"slices.{name}.n": part.n, **_named(f"slices.{name}.", part, part.baseline)}
    return values


def _named(prefix: str, model: Metrics, baseline: Metrics) -> dict[str, float | None]:
    owners = {prefix: model, f"{prefix}baseline.": baseline}
    return {owner + name: metrics[name] for owner, metrics in owners.items() for name in METRICS}


def _check(condition: str, values: dict[str, float | None]) -> Gate:
    frame = pd.DataFrame(values, index=[0], dtype="float64")
    passed = None not in values.values() and bool(matches(condition, frame)[0])
    return Gate(condition=condition, passed=passed, values=values)
