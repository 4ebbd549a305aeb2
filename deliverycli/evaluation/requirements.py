"""Checks the protocol's `require` lines against an evaluation."""

import pandas as pd

from deliverycli.evaluation.records import Estimate, Evaluation, Requirement, SubsetMetrics
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import names_in


def check_requirements(conditions: tuple[str, ...], evaluation: Evaluation) -> tuple[Requirement, ...]:
    """Each line's outcome. One on a rival that failed is not met, and one on an absent rival is left out."""
    failed = [f".compare.{name}." for name in evaluation.failed_rivals]
    names = (name for condition in conditions for name in names_in(condition))
    undefined = [name for name in names if any(rival in f".{name}" for rival in failed)]
    known = requirable_values(evaluation) | dict.fromkeys(undefined)
    return tuple(filter(None, (_check(condition, known) for condition in conditions)))


def requirable_values(evaluation: Evaluation) -> dict[str, float | None]:
    """The value of each name that a `require` line can use. An unsteady figure's interval proves nothing."""
    score = _steady(evaluation.score)
    values = {
        "coverage": evaluation.coverage,
        "out_of_range": evaluation.out_of_range,
        f"{evaluation.metric}_low": score.low,
        f"{evaluation.metric}_high": score.high,
        **_improvement_values("", evaluation.improvement),
        **_subset_values("", evaluation.all_rows),
    }
    others = {"met": evaluation.met, "total_ratio": evaluation.total_ratio}
    for name, quantile in (evaluation.quantiles or {}).items():
        values |= {f"{name}.met": quantile.met.estimate, f"{name}.pinball": quantile.pinball}
        others[f"{name}.met"] = quantile.met
    for name, found in others.items():
        values |= {f"{name}_low": found.low, f"{name}_high": found.high} if found else {}
    for name, rival in evaluation.compare.items():
        values |= _improvement_values(f"compare.{name}.", rival.improvement)
    for name, subset in evaluation.slices.items():
        values |= _subset_values(f"slices.{name}.", subset) | {f"slices.{name}.coverage": subset.coverage}
    return values


def _steady(found: Estimate) -> Estimate:
    """The estimate, without its interval if that is unsteady."""
    return Estimate(estimate=found.estimate) if found.unsteady else found


def _improvement_values(prefix: str, found: Estimate) -> dict[str, float | None]:
    gain, name = _steady(found), f"{prefix}improvement"
    return {name: gain.estimate, f"{name}_low": gain.low, f"{name}_high": gain.high}


def _subset_values(prefix: str, subset: SubsetMetrics) -> dict[str, float | None]:
    owners = {prefix: subset, f"{prefix}baseline.": subset.baseline}
    owners |= {f"{prefix}compare.{name}.": rival for name, rival in subset.compare.items()}
    scores = {owner + name: metrics[name] for owner, metrics in owners.items() for name in metrics.names}
    return {f"{prefix}n": subset.n, **scores}


def _check(condition: str, known: dict[str, float | None]) -> Requirement | None:
    """One line's outcome, which an undefined value fails. Returns None if it hangs on an absent rival."""
    values = {name: known.get(name) for name in names_in(condition)}
    frame = pd.DataFrame(values, index=[0], dtype="float64")
    truth = evaluate(condition, frame).iloc[0]
    is_defined = all(known[name] is not None for name in values if name in known)
    if is_defined and pd.isna(truth) and any("compare." in name and name not in known for name in values):
        return None
    passed = is_defined and bool(truth == 1)
    return Requirement(condition=condition, passed=passed, values=values)
