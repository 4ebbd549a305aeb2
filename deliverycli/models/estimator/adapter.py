"""Any object with scikit-learn's `fit` and `predict`, stored with skops."""

import json
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from deliverycli.arrays import Arrays, Floats, Ints
from deliverycli.errors import CandidateError
from deliverycli.evaluation.loss import Loss
from deliverycli.models.encoding import one_hot_widths
from deliverycli.models.estimator.archive import canonical_archive
from deliverycli.models.estimator.building import (
    Config,
    blaming,
    build,
    configured,
    find_class,
    is_regressor,
    raise_machine_fault,
)
from deliverycli.models.estimator.user_code import imports_in, running_own_code
from deliverycli.protocol.candidates import Estimator
from deliverycli.store.arrays import stored
from deliverycli.wording import listing

MAX_LEVEL_COLUMNS = 500  # 0/1 columns in an estimator's array

_NUMERICAL_PACKAGES = {"sklearn", "numpy", "scipy"}
_PLAIN_TYPES = {
    "collections.OrderedDict",
    "collections.defaultdict",
    "builtins.bytearray",
    "functools.partial",
    *(f"builtins.{name}" for name in ("object", "bool", "int", "float", "str")),  # as columns' types
}
_STORABLE = (
    "Keep only numbers, arrays and models on the object. In place of a lambda or a nested function or class, "
    "use one that is defined at the top of your module."
)
_NEW_LEVEL = "a level that no fitted row has"


class Tolerance(NamedTuple):
    """Whether an estimator can predict from a frame that holds what the fitted rows did not."""

    new_levels: bool = True
    new_missing: bool = True


@dataclass(frozen=True)
class FittedEstimator:
    """A user's fitted object, behind the interface of the built-in models."""

    settings: Estimator
    levels: Ints
    instance: Any
    tolerance: Tolerance = Tolerance()  # noqa: RUF009 - a tuple
    config: Config = field(default_factory=dict)

    def predict(self, inputs: Floats | pd.DataFrame, jobs: int) -> Floats:
        with blaming(self.settings, "predict"), configured(self.config):
            predicted = np.array(self.instance.predict(_own_copy(inputs, self.levels)), np.float64)
        if predicted.shape not in ((len(inputs),), (len(inputs), 1)):
            raise CandidateError(
                f"candidate {self.settings.name!r} gave predictions of shape {predicted.shape} "
                f"for {len(inputs):,} rows.",
                "Make its predict return one number for each row.",
            )
        return predicted.ravel()

    def to_arrays(self) -> Arrays:
        import skops.io

        with blaming(self.settings, "be stored with skops", _STORABLE):
            arrays = {"skops": np.frombuffer(canonical_archive(skops.io.dumps(self.instance)), np.uint8)}
        if self.settings.input == "frame":
            arrays["tolerance"] = np.array(self.tolerance, np.uint8)
        if self.config:
            arrays["config"] = np.frombuffer(json.dumps(self.config, sort_keys=True).encode(), np.uint8)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, levels: Ints, settings: Estimator, base: Path | None) -> Self:
        """Load the object, unless it holds a type from a package that its class does not bring."""
        declared, _ = find_class(settings, base)
        import skops.io

        content = stored(arrays, "skops", np.uint8).tobytes()
        with blaming(settings, "be loaded with skops", _STORABLE):
            types = skops.io.get_untrusted_types(data=content)
            packages = _NUMERICAL_PACKAGES | _packages_brought_by(declared)
            if foreign := [t for t in types if t not in _PLAIN_TYPES and t.partition(".")[0] not in packages]:
                raise CandidateError(
                    f"candidate {settings.name!r} holds {listing(foreign)}, which {settings.class_path} does "
                    "not bring, so it is not opened.",
                    "Keep only numbers, arrays and models on the object, and import their libraries in "
                    "its module.",
                )
            instance = skops.io.loads(content, trusted=types)
        if not (isinstance(instance, declared) if isinstance(declared, type) else is_regressor(instance)):
            raise ValueError(f"it holds no {settings.class_path}")
        tolerance = stored(arrays, "tolerance", np.uint8, 2) if settings.input == "frame" else ()
        config = json.loads(stored(arrays, "config", np.uint8).tobytes()) if "config" in arrays else {}
        return cls(settings, levels, instance, Tolerance(*map(bool, tolerance)), config)


def fit_estimator(
    inputs: Floats | pd.DataFrame,
    levels: Ints,
    target: Floats,
    loss: Loss,
    settings: Estimator,
    base: Path | None,
) -> FittedEstimator:
    """Build the candidate's object and fit it on copies of the inputs, with any row weights."""
    instance, config = build(settings, base)
    with configured(config):
        with blaming(settings, "be fitted"):
            weights = {} if loss.weights is None else {_weights_keyword(instance): loss.weights.copy()}
            instance.fit(_own_copy(inputs, levels), target.copy(), **weights)
        tolerance = _probe_tolerance(instance, inputs) if isinstance(inputs, pd.DataFrame) else Tolerance()
    return FittedEstimator(settings, levels, instance, tolerance, config)


def _weights_keyword(instance: Any) -> str:
    """The keyword by which `fit` takes row weights, which in a pipeline names the last step."""
    from sklearn import get_config
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
    from sklearn.pipeline import Pipeline

    if isinstance(instance, Pipeline) and not get_config()["enable_metadata_routing"]:
        name, last = instance.steps[-1]
        return f"{name}__{_weights_keyword(last)}"
    if isinstance(instance, TransformedTargetRegressor):
        return _weights_keyword(instance.regressor)
    if isinstance(instance, GridSearchCV | RandomizedSearchCV):
        return _weights_keyword(instance.estimator)
    return "sample_weight"


def _probe_tolerance(instance: Any, fitted: pd.DataFrame) -> Tolerance:
    """Try whether a fitted estimator predicts rows with an unseen level, and with a new missing value."""
    # A test row that it refused later would spend the test for nothing.
    with_levels, with_missing = fitted.head(2).copy(), fitted.head(2).copy()
    is_first = np.arange(len(with_missing)) == 0
    for name, column in with_missing.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            with_levels[name] = column.cat.add_categories([_NEW_LEVEL]).mask(is_first, _NEW_LEVEL)
        if not fitted[name].hasnans:
            with_missing[name] = column.mask(is_first)
    return Tolerance(_can_predict(instance, with_levels), _can_predict(instance, with_missing))


def _can_predict(instance: Any, frame: pd.DataFrame) -> bool:
    try:
        with running_own_code(), warnings.catch_warnings(action="ignore"):
            return bool(np.isfinite(np.array(instance.predict(frame), np.float64)).all())
    except (Exception, SystemExit) as error:
        raise_machine_fault(error)
        return False


def _packages_brought_by(declared: Callable[..., Any]) -> set[str]:
    """The packages of a class, its bases and its module's imports, less the standard library."""
    module = sys.modules[declared.__module__]
    imported = vars(module).values()
    modules = [value.__name__ for value in imported if isinstance(value, ModuleType)]
    modules += [
        value.__module__
        for value in (*getattr(declared, "__mro__", [declared]), *imported)
        if isinstance(value, type | FunctionType)
    ]
    if isinstance(declared, FunctionType) and module.__file__:
        modules += imports_in(Path(module.__file__))  # those inside the function too
    return {name.partition(".")[0] for name in modules} - sys.stdlib_module_names


def _own_copy(inputs: Floats | pd.DataFrame, levels: Ints) -> Floats | pd.DataFrame:
    """A copy of the inputs that the estimator may change. In a matrix, categories become 0/1 columns."""
    if isinstance(inputs, pd.DataFrame):
        return inputs.copy()
    widths = one_hot_widths(levels, MAX_LEVEL_COLUMNS)
    return np.column_stack(
        [
            values[:, None] == np.arange(width) if count else values
            for values, count, width in zip(inputs.T, levels, widths, strict=True)
        ]
    ).astype(np.float64, copy=False)
