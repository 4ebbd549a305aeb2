"""The `require` lines."""

import pandas as pd

from deliverycli.evaluation.records import Estimate, Evaluation, Requirement, SubsetMetrics
from deliverycli.expressions.evaluate import matches
from deliverycli.expressions.syntax import names_in


def check_requirements(conditions: tuple[str, ...], evaluation: Evaluation) -> tuple[Requirement, ...]:
    known = requirable_values(evaluation)
    return tuple(_check(condition, known) for condition in conditions)


def requirable_values(evaluation: Evaluation) -> dict[str, float | None]:
    """The value of each name that a `require` line can use. An unsteady figure's interval proves nothing."""
    score, gain = (
        Estimate(estimate=found.estimate) if found.unsteady else found
        for found in (evaluation.score, evaluation.improvement)
    )
    values = {
        "coverage": evaluation.coverage,
        "out_of_range": evaluation.out_of_range,
        f"{evaluation.metric}_low": score.low,
        f"{evaluation.metric}_high": score.high,
        "improvement": gain.estimate,
        "improvement_low": gain.low,
        "improvement_high": gain.high,
        **_named("", evaluation.all_rows),
    }
    if evaluation.met:
        values |= {"met_low": evaluation.met.low, "met_high": evaluation.met.high}
    for name, subset in evaluation.slices.items():
        values |= _named(f"slices.{name}.", subset)
    return values


def _named(prefix: str, subset: SubsetMetrics) -> dict[str, float | None]:
    owners = {prefix: subset, f"{prefix}baseline.": subset.baseline}
    scores = {owner + name: metrics[name] for owner, metrics in owners.items() for name in metrics.names}
    return {f"{prefix}n": subset.n, **scores}


def _check(condition: str, known: dict[str, float | None]) -> Requirement:
    values = {name: known[name] for name in names_in(condition)}
    frame = pd.DataFrame(values, index=[0], dtype="float64")
    passed = None not in values.values() and bool(matches(condition, frame)[0])
    return Requirement(condition=condition, passed=passed, values=values)
