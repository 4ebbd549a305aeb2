"""The metrics that a protocol can name, and all that the rest of the package must know of each.

To add a metric, describe it in `METRICS` and give it a line in `FORMULAS`, in `evaluation/metrics.py`.
"""

import ast
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from deliverycli.expressions.syntax import parse

TWEEDIE_POWER = 1.5  # the usual choice, midway between Poisson and gamma


class Metric(NamedTuple):
    label: str
    better: Literal["lower", "higher"] | None  # None: it cannot rank candidates
    meaning: str = ""  # in plain words, for one that can
    in_target_unit: bool = False
    is_share: bool = False  # stored as a fraction, and shown as a percentage
    suits: Literal["quantile", "totals", "series"] | None = None  # the only studies that get it unasked
    power: float | None = None  # of a Tweedie deviance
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
        return self.loss == "squared" and bool(self.better) and not (self.suits or self.grows_with_rows)


METRICS = {
    "pinball": Metric(
        "Pinball loss",
        "lower",
        "the average miss, with one on the side that should be rare counting more",
        in_target_unit=True,
        suits="quantile",
    ),
    "met": Metric("Met", None, is_share=True, suits="quantile"),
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
    "wape": Metric(
        "WAPE",
        "lower",
        "the sum of the misses as a share of the sum of the observed sizes",
        is_share=True,
        loss="absolute",
        relative_to="mean",
    ),
    "mase": Metric(
        "MASE",
        "lower",
        "the average miss in units of its series' usual change from one step to the next",
        suits="series",
        loss="absolute",
    ),
    "total_ratio": Metric("Total ratio", None, relative_to="mean"),
    "poisson_deviance": Metric(
        "Poisson deviance", "lower", "the misfit of predicted counts", suits="totals", power=1
    ),
    "gamma_deviance": Metric(
        "Gamma deviance", "lower", "the misfit of predicted positive amounts", suits="totals", power=2
    ),
    "tweedie_deviance": Metric(
        "Tweedie deviance",
        "lower",
        "the misfit of predicted amounts that may be 0",
        suits="totals",
        power=TWEEDIE_POWER,
    ),
    "gini": Metric(
        "Gini",
        "higher",
        "how much of the total lies in the rows that are ranked highest",
        suits="totals",
        relative_to="spread",
    ),
    "ss_residual": Metric("Residual sum of squares", None, grows_with_rows=True),
    "ss_total": Metric("Total sum of squares", None, grows_with_rows=True),
    "ss_regression": Metric("Regression sum of squares", None, grows_with_rows=True),
}
RANKING_METRICS = [name for name, metric in METRICS.items() if metric.better]


def central(quantiles: Sequence[float]) -> float | None:
    """The quantile nearest to the median, or the lower of two that are as near."""
    return min(quantiles, key=lambda quantile: round(abs(quantile - 0.5), 9), default=None)


def quantile_name(quantile: float) -> str:
    """The name of one of several quantiles, in predictions and in `require`: `q0.9`."""
    return f"q{quantile:g}"


def requirable(
    metric: str, slices: list[str], quantiles: Sequence[float] = (), rivals: Collection[str] = ()
) -> list[str]:
    """The names that a `require` line can use, given the declared metric, slices, objective and rivals."""
    metrics = [name for name in METRICS if quantiles or METRICS[name].suits != "quantile"]
    with_intervals = [metric, "met" if quantiles else "total_ratio"]
    ends = [f"{name}_{end}" for name in with_intervals for end in ("low", "high")]
    overall = ["n", "coverage", "out_of_range", *ends, *metrics]
    improvement = ["improvement", "improvement_low", "improvement_high"]
    owners = ["baseline", *(f"compare.{rival}" for rival in rivals)]
    theirs = [f"{owner}.{name}" for owner in owners for name in metrics]
    over_rivals = [f"compare.{rival}.{name}" for rival in rivals for name in improvement]
    sliced = [f"slices.{part}.{name}" for part in slices for name in ("n", "coverage", *metrics, *theirs)]
    own = ("pinball", "met", "met_low", "met_high")
    overall += [f"{quantile_name(one)}.{name}" for one in quantiles if quantiles[1:] for name in own]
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
