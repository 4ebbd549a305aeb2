"""The metrics that a protocol can name, and all that the rest of the package must know of each.

To add a metric, describe it in `METRICS` and give it a line in `FORMULAS`, in `evaluation/metrics.py`.
"""

import ast
from collections.abc import Collection
from typing import Literal, NamedTuple

from deliverycli.expressions.syntax import parse


class Metric(NamedTuple):
    label: str
    better: Literal["lower", "higher"] | None  # None: it cannot rank candidates
    meaning: str = ""  # in plain words, for one that can
    in_target_unit: bool = False
    is_share: bool = False  # stored as a fraction, and shown as a percentage
    needs_quantile: bool = False
    loss: Literal["squared", "absolute", "relative", "logarithmic"] = "squared"  # what a blend reduces for it
    relative_to: Literal["mean", "spread"] | None = None  # of the observed values
    grows_with_rows: bool = False  # as a sum or a maximum does
    rests_on_single_rows: bool = False  # as a median or a range does

    @property
    def is_comparable(self) -> bool:
        """Whether it can compare two sets of rows, whatever their number, level and spread."""
        return bool(self.better) and not self.relative_to and not self.grows_with_rows

    @property
    def is_mean_loss(self) -> bool:
        """Whether it is the mean of a loss for each row, or the root of one."""
        return self.is_comparable and not self.rests_on_single_rows

    @property
    def squares_errors(self) -> bool:
        """Whether it ranks by the mean squared error, which a heavy tail moves most."""
        return (
            self.loss == "squared" and bool(self.better) and not (self.needs_quantile or self.grows_with_rows)
        )


METRICS = {
    "pinball": Metric(
        "Pinball loss",
        "lower",
        "the average miss, with one on the side that should be rare counting more",
        in_target_unit=True,
        needs_quantile=True,
    ),
    "met": Metric("Met", None, is_share=True, needs_quantile=True),
    "mae": Metric("MAE", "lower", "the average size of a miss", in_target_unit=True, loss="absolute"),
    "rmse": Metric("RMSE", "lower", "the size of a miss, with large ones counting more", in_target_unit=True),
    "signed_mean_error": Metric("Signed mean error", None, in_target_unit=True),
    "r2": Metric("R²", "higher", "the share of the variation that is predicted", relative_to="spread"),
    "explained_variance": Metric(
        "Explained variance",
        "higher",
        "the share of the variation that is predicted, leaving any bias aside",
        relative_to="spread",
    ),
    "spearman": Metric(
        "Spearman", "higher", "how well rows are put in order, up to 1", loss="absolute", relative_to="spread"
    ),
    "median_absolute_error": Metric(
        "Median absolute error",
        "lower",
        "the size that half of the misses stay within",
        in_target_unit=True,
        loss="absolute",
        rests_on_single_rows=True,
    ),
    "max_absolute_error": Metric(
        "Largest absolute error",
        "lower",
        "the size of the worst miss",
        in_target_unit=True,
        grows_with_rows=True,
        rests_on_single_rows=True,
    ),
    "mape": Metric(
        "MAPE", "lower", "the average miss as a share of the observed value", is_share=True, loss="relative"
    ),
    "rmsle": Metric("RMSLE", "lower", "the size of a miss on a scale of ratios", loss="logarithmic"),
    "mae_by_mean": Metric(
        "MAE / mean",
        "lower",
        "the average miss as a share of the average value",
        is_share=True,
        loss="absolute",
        relative_to="mean",
    ),
    "mae_by_range": Metric(
        "MAE / range",
        "lower",
        "the average miss as a share of the values' range",
        is_share=True,
        loss="absolute",
        relative_to="spread",
        rests_on_single_rows=True,
    ),
    "rmse_by_mean": Metric(
        "RMSE / mean",
        "lower",
        "the root mean squared miss as a share of the average value",
        is_share=True,
        relative_to="mean",
    ),
    "rmse_by_range": Metric(
        "RMSE / range",
        "lower",
        "the root mean squared miss as a share of the values' range",
        is_share=True,
        relative_to="spread",
        rests_on_single_rows=True,
    ),
    "ss_residual": Metric("Residual sum of squares", None, grows_with_rows=True),
    "ss_total": Metric("Total sum of squares", None, grows_with_rows=True),
    "ss_regression": Metric("Regression sum of squares", None, grows_with_rows=True),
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
