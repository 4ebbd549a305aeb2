"""The models that a study may compare, and their settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from deliverycli.protocol.metrics import METRICS
from deliverycli.protocol.section import (
    Count,
    Derivation,
    FilePath,
    NonNegative,
    Number,
    Section,
    Seed,
    Text,
    Texts,
    matching,
)
from deliverycli.protocol.yaml import python_value
from deliverycli.records import if_set

MAX_TREES = 100_000
MAX_KERNEL_ROWS = 20_000  # its matrix then takes gigabytes
MAX_MEMBERS = 100

TreeCount = Annotated[Count, Field(le=MAX_TREES)]
LossName = Literal["squared", "absolute", "poisson", "gamma", "tweedie"]
Sample = Annotated[tuple[Count, ...], Field(min_length=1)]


class Named(Section):
    name: Text
    """Shown in the leaderboard. Default: the model's name."""
    transform: Literal["log"] | None = None
    """Fits the logarithm of the target; scores stay in the target's own units."""
    offset: Text | None = None
    """A feature, such as a lag, from which the model learns the change; with the log, the ratio."""
    scale: Text | None = if_set()
    """A positive feature, such as a series' usual change, in multiples of which the model learns."""
    features: Annotated[Texts, Field(min_length=1)] | None = None
    """The features that this candidate may use. Default: all of them."""

    @property
    def deviance_power(self) -> float | None:
        """The power of the Tweedie deviance that it reduces, with a log link; None for any other loss."""
        return None

    @property
    def is_on_log(self) -> bool:
        """Whether the model gives the logarithm of the prediction."""
        return bool(self.transform or self.deviance_power)


class WithLoss(Named):
    loss: str | None
    power: Annotated[Number, Field(ge=1, le=2)] | None = if_set()
    """Of `loss: tweedie`, from 1 (as Poisson) to 2 (as gamma). Default: 1.5."""

    @property
    def deviance_power(self) -> float | None:
        metric = METRICS.get(f"{self.loss}_deviance")
        return metric and (self.power or metric.power)

    @model_validator(mode="after")
    def _suits_its_loss(self) -> Self:
        if self.power and self.loss != "tweedie":
            raise ValueError("only `loss: tweedie` has a `power`", "Set that loss, or remove `power`.")
        if self.deviance_power and (self.transform or self.scale):
            key = "transform" if self.transform else "scale"
            raise ValueError(
                f"`loss: {self.loss}` already learns ratios, and takes no `{key}`", "Remove one."
            )
        return self


class Median(Named):
    """The training median or mean. Under an objective, either is what that asks for."""

    model: Literal["median", "mean"]
    by: Texts = ()
    """Columns within whose combinations it is taken."""


class Formula(Named):
    model: Literal["formula"]
    formula: Derivation
    """An existing rule or estimate."""


class Ridge(WithLoss):
    model: Literal["ridge"]
    loss: Literal["squared", "poisson", "gamma", "tweedie"] | None = if_set()
    """The error that the fit reduces. Default: `squared`. The others make it a GLM with a log link."""
    penalty: NonNegative = 0.01
    """Weight of the squared slopes against the mean squared error; 0 is least squares."""


class TreeSettings(Named):
    max_depth: Count | None = None
    """Default: no limit."""
    features_per_split: Count | None = None
    """Columns drawn at each node. Default: about half of them."""
    bins: Annotated[Count, Field(ge=2, le=256)] | Literal["exact"] = 256
    """Thresholds tried in a column; `exact` tries them all."""
    cuts: Literal["best", "random"] | None = if_set()
    """`random` tries one cut in each column, as extra trees do. Default: `best`."""
    seed: Seed = 0
    """Decides the samples and the draws."""


class Forest(TreeSettings):
    model: Literal["forest"]
    trees: TreeCount = 200
    """Trees to average."""
    min_leaf: Count = 1
    """Fewest sampled rows in a leaf."""
    draws: Literal["keyed", "sequential"] = "keyed"
    """`sequential` takes every draw from one generator, in order, and implies `bins: exact`."""
    samples: Annotated[tuple[Sample, ...], Field(min_length=1)] | None = None
    """Each tree's training rows, counted from 1, in place of a bootstrap sample. Implies `bins: exact`."""

    @model_validator(mode="before")
    @classmethod
    def _add_implied(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("samples"), list | tuple):
            return {"bins": "exact", "trees": max(1, len(given["samples"]))} | given
        if isinstance(given, dict) and given.get("draws") == "sequential":
            return {"bins": "exact"} | given
        return given

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.bins != "exact" and (self.samples or self.draws == "sequential"):
            cause = "`samples`" if self.samples else "`draws: sequential`"
            raise ValueError(f"{cause} tries every threshold, but `bins` is {self.bins}", "Remove `bins`.")
        if self.cuts == "random" and self.draws == "sequential":
            raise ValueError("`draws: sequential` has no draw for a random cut", "Remove `cuts` or `draws`.")
        if self.samples and self.trees != len(self.samples):
            raise ValueError(
                f"`trees` is {self.trees}, but `samples` lists {len(self.samples)}",
                "Give one sample for each tree, or remove `trees`.",
            )
        return self


class Boosting(TreeSettings, WithLoss):
    model: Literal["boosting"]
    trees: TreeCount | None = None
    """Trees to add. Default: as many as help a part of the training rows that is held back at first."""
    max_depth: Count | None = 12
    """Most splits from a tree's root to a leaf."""
    rate: Annotated[Number, Field(gt=0, le=1)] | None = None
    """How much of each tree is added. Default: rising from 0.03 to 0.1 over the first 140 trees."""
    loss: LossName = "squared"
    """The error that each tree reduces."""
    min_leaf: Count = 5
    """Fewest sampled rows in a leaf."""
    monotone: dict[str, Literal["increasing", "decreasing"]] | None = None
    """Columns mapped to the one way in which a prediction may move as they grow."""
    start: Literal["ridge", "network"] | None = if_set()
    """A smooth model that is fitted first, and that the trees then correct."""


class Kernel(Named):
    model: Literal["kernel"]
    rows: Annotated[Count, Field(le=MAX_KERNEL_ROWS)] = 4000
    """Most rows to learn from. Twice as many take four times the memory, and up to eight times as long."""
    steps: Count = 40
    """Steps in learning how much each column counts."""
    seed: Seed = 0
    """Decides the samples."""


class Network(WithLoss):
    model: Literal["network"]
    members: Annotated[Count, Field(le=MAX_MEMBERS)] = 4
    """Networks to average."""
    width: Literal[32, 64, 128, 256, 512] = 64
    """Units in each of the three layers."""
    epochs: Count = 400
    """Most passes over a small table. A large one gets fewer."""
    bands: Count = 8
    """Bands of each number that get an input of their own, for sharp effects. 1 gives none."""
    loss: LossName = "squared"
    """The error that training reduces."""
    seed: Seed = 0
    """Decides the first weights and the order of the rows."""


class Blend(Named):
    model: Literal["blend"]
    of: Annotated[Texts, Field(min_length=2)]
    """The names of the candidates to blend, which must be listed above it."""


class Auto(Named):
    model: Literal["auto"]
    effort: Literal["quick", "normal", "thorough"] = "normal"
    """How many models are tried, and how much work goes into each."""
    seed: Seed = 0
    """Decides the folds, and the draws of every part."""


def _is_dotted(name: str) -> bool:
    return "." in name and all(part.isidentifier() for part in name.split("."))


class Estimator(Named):
    model: Literal["estimator"]
    class_path: Annotated[
        Text, matching(_is_dotted, "does not name a class", "Write module.Class, as in sklearn.svm.SVR.")
    ] = Field(alias="class")
    """A class with scikit-learn's `fit` and `predict`, or a function that returns such an object.
    Its module may lie beside the protocol."""
    input: Literal["array", "frame"] | None = None
    """`frame` hands over named columns with categories, text and missing values intact. Default: an array."""
    params: Annotated[dict[str, Any], AfterValidator(python_value)] = Field(default_factory=dict)
    """Passed to the class or function as they are."""
    grid: dict[str, list[Any]] | None = None
    """Parameters mapped to the values to try, one candidate each."""
    files: tuple[FilePath, ...] | None = None
    """Further files that it reads, which are hashed and sent to a cluster with its modules."""


Candidate = Annotated[
    Median | Formula | Ridge | Forest | Boosting | Kernel | Network | Blend | Auto | Estimator,
    Field(discriminator="model"),
]
