"""The metrics that a protocol can name."""

import ast
from collections.abc import Collection
from typing import Literal, NamedTuple

from deliverycli.expressions.syntax import parse


class Metric(NamedTuple):
    label: str
    better: Literal["lower", "higher"] | None  # None: it cannot rank candidates
    in_target_unit: bool = False
    is_share: bool = False  # stored as a fraction, and shown as a percentage
    needs_quantile: bool = False
    loss: Literal["squared", "absolute", "relative", "logarithmic"] = "squared"  # what a blend reduces for it


METRICS = {
    "pinball": Metric("Pinball loss", "lower", in_target_unit=True, needs_quantile=True),
    "met": Metric("Met", None, is_share=True, needs_quantile=True),
    "mae": Metric("MAE", "lower", in_target_unit=True, loss="absolute"),
    "rmse": Metric("RMSE", "lower", in_target_unit=True),
    "signed_mean_error": Metric("Signed mean error", None, in_target_unit=True),
    "r2": Metric("R²", "higher"),
    "explained_variance": Metric("Explained variance", "higher"),
    "spearman": Metric("Spearman", "higher", loss="absolute"),
    "median_absolute_error": Metric("Median absolute error", "lower", in_target_unit=True, loss="absolute"),
    "max_absolute_error": Metric("Largest absolute error", "lower", in_target_unit=True),
    "mape": Metric("MAPE", "lower", is_share=True, loss="relative"),
    "rmsle": Metric("RMSLE", "lower", loss="logarithmic"),
    "mae_by_mean": Metric("MAE / mean", "lower", is_share=True, loss="absolute"),
    "mae_by_range": Metric("MAE / range", "lower", is_share=True, loss="absolute"),
    "rmse_by_mean": Metric("RMSE / mean", "lower", is_share=True),
    "rmse_by_range": Metric("RMSE / range", "lower", is_share=True),
    "ss_residual": Metric("Residual sum of squares", None),
    "ss_total": Metric("Total sum of squares", None),
    "ss_regression": Metric("Regression sum of squares", None),
}
RANKING_METRICS = [name for name, metric in METRICS.items() if metric.better]


def metric_names(quantile: float | None) -> list[str]:
    """The metrics of a study that predicts this quantile, or none."""
    return [name for name, metric in METRICS.items() if quantile or not metric.needs_quantile]


def requirable(
    metric: str, slices: list[str], quantile: float | None = None, rivals: Collection[str] = ()
) -> list[str]:
    """The names that a `require` line can use, given the declared metric, slices, objective and rivals."""
    metrics = metric_names(quantile)
    with_intervals = [metric, "met"] if quantile else [metric]
    ends = [f"{name}_{end}" for name in with_intervals for end in ("low", "high")]
    overall = ["n", "coverage", "out_of_range", *ends, *metrics]
    improvement = ["improvement", "improvement_low", "improvement_high"]
    owners = ["baseline", *(f"compare.{rival}" for rival in rivals)]
    theirs = [f"{owner}.{name}" for owner in owners for name in metrics]
    over_rivals = [f"compare.{rival}.{name}" for rival in rivals for name in improvement]
    sliced = [f"slices.{part}.{name}" for part in slices for name in ("n", "coverage", *metrics, *theirs)]
    return [*overall, *improvement, *theirs, *over_rivals, *sliced]


def has_percentage(condition: str) -> bool:
    """Whether a `require` line compares a share with a number above 1, as `mape < 10` does."""
    shares = {"coverage", *(name for name, metric in METRICS.items() if metric.is_share)}
    for node in ast.walk(parse(condition)):
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        names = [side.id.rpartition(".")[2] for side in sides if isinstance(side, ast.Name)]
        numbers = [side.value for side in sides if isinstance(side, ast.Constant)]
        if shares & {name.removesuffix("_low").removesuffix("_high") for name in names} and any(
            isinstance(number, int | float) and number > 1 for number in numbers
        ):
            return True
    return False
