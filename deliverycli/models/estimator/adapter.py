"""Any object with scikit-learn's `fit` and `predict`, stored with skops."""

import copy
import errno
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from deliverycli.arrays import Arrays, Floats, Ints
from deliverycli.errors import CandidateError, DiskError, Failure
from deliverycli.evaluation.loss import Loss
from deliverycli.models.encoding import one_hot_widths
from deliverycli.models.estimator.archive import canonical_archive
from deliverycli.models.estimator.user_code import import_beside, imports_in, own_traceback, running_own_code
from deliverycli.protocol.candidates import Estimator
from deliverycli.store.arrays import stored
from deliverycli.wording import how_to_install, listing

MAX_LEVEL_COLUMNS = 500  # 0/1 columns in an estimator's array

_NUMERICAL_PACKAGES = {"sklearn", "numpy", "scipy"}
_PLAIN_TYPES = {
    "collections.OrderedDict",
    "collections.defaultdict",
    "builtins.bytearray",
    "functools.partial",
}
_STORABLE = (
    "Keep only numbers, arrays and models on the object. In place of a lambda or a nested function or class, "
    "use one that is defined at the top of your module."
)
# The system is out of memory, disk space, files or processes, or a device failed.
_EXHAUSTED = {errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.EIO}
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

    def predict(self, inputs: Floats | pd.DataFrame, jobs: int) -> Floats:
        with _blaming(self.settings, "predict"):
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

        with _blaming(self.settings, "be stored with skops", _STORABLE):
            arrays = {"skops": np.frombuffer(canonical_archive(skops.io.dumps(self.instance)), np.uint8)}
        if self.settings.input == "frame":
            arrays["tolerance"] = np.array(self.tolerance, np.uint8)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, levels: Ints, settings: Estimator, base: Path | None) -> Self:
        """Load the object, unless it holds a type from a package that its class does not bring."""
        declared = find_class(settings, base)
        import skops.io

        content = stored(arrays, "skops", np.uint8).tobytes()
        with _blaming(settings, "be loaded with skops", _STORABLE):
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
        if not (isinstance(instance, declared) if isinstance(declared, type) else _is_regressor(instance)):
            raise ValueError(f"it holds no {settings.class_path}")
        if settings.input != "frame":
            return cls(settings, levels, instance)
        return cls(
            settings, levels, instance, Tolerance(*map(bool, stored(arrays, "tolerance", np.uint8, 2)))
        )


def fit_estimator(
    inputs: Floats | pd.DataFrame,
    levels: Ints,
    target: Floats,
    loss: Loss,
    settings: Estimator,
    base: Path | None,
) -> FittedEstimator:
    """Build the candidate's object and fit it on copies of the inputs, with any row weights."""
    instance = build(settings, base)
    with _blaming(settings, "be fitted"):
        weights = {} if loss.weights is None else {_weights_keyword(instance): loss.weights.copy()}
        instance.fit(_own_copy(inputs, levels), target.copy(), **weights)
    tolerance = _probe_tolerance(instance, inputs) if isinstance(inputs, pd.DataFrame) else Tolerance()
    return FittedEstimator(settings, levels, instance, tolerance)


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
        _raise_machine_fault(error)
        return False


def build(settings: Estimator, base: Path | None) -> Any:
    """Make a new instance, with 0 for each unset `random_state` so that a study can be replayed."""
    declared, params = find_class(settings, base), copy.deepcopy(settings.params)
    with _blaming(settings, "be built from its params"):
        instance = declared(**params)
        if _lacks_seed(declared, params, instance):
            instance = declared(**params | {"random_state": 0})
        if not isinstance(declared, type):
            instance = copy.deepcopy(instance)  # a function may give the same object every time
        _seed(instance)
    if not _is_regressor(instance) or isinstance(instance, type):
        raise CandidateError(
            f"candidate {settings.name!r}: {settings.class_path} returned {instance!r:.60}, "
            "which is not an object with fit and predict.",
            "Make it return a regressor with scikit-learn's interface.",
        )
    return instance


def _seed(value: Any) -> None:
    """Sets each unset `random_state` to 0: in an estimator, its parts, its splitters and its search grids."""
    if isinstance(value, type):
        return
    if isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            _seed(part)
    elif hasattr(value, "get_params") and hasattr(value, "set_params"):
        params = value.get_params()
        unset = [name for name, param in params.items() if param is None]
        if seeds := {name: 0 for name in unset if name.rpartition("__")[2] == "random_state"}:
            value.set_params(**seeds)
        _seed([param for name, param in params.items() if "__" not in name])
    elif hasattr(value, "split") and getattr(value, "shuffle", True) and hasattr(value, "random_state"):
        value.random_state = 0 if value.random_state is None else value.random_state


def _lacks_seed(declared: Callable[..., Any], params: dict[str, Any], instance: Any) -> bool:
    """Whether the class or function itself takes a `random_state`, and has none."""
    if not isinstance(declared, type):
        seed = inspect.signature(declared).parameters.get("random_state")
        return seed is not None and params.get("random_state", seed.default) is None
    takes = (
        instance.get_params() if hasattr(instance, "get_params") else inspect.signature(declared).parameters
    )
    return "random_state" in takes and getattr(instance, "random_state", None) is None


def _is_regressor(value: Any) -> bool:
    return hasattr(value, "fit") and hasattr(value, "predict")


def find_class(settings: Estimator, base: Path | None) -> Callable[..., Any]:
    """Import the class or function that the candidate's `class` names."""
    if not find_spec("skops"):
        raise CandidateError(
            f"candidate {settings.name!r} is an estimator, which needs an optional part of deliverycli.",
            how_to_install("estimator"),
        )
    module, _, name = settings.class_path.rpartition(".")
    with _blaming(settings, "be imported", "Install its library, or put its module beside the protocol."):
        declared = getattr(import_beside(module, base), name)
    if not (_is_regressor(declared) if isinstance(declared, type) else isinstance(declared, FunctionType)):
        raise CandidateError(
            f"candidate {settings.name!r}: {settings.class_path} is not a class with fit and predict.",
            "Name a regressor's class with scikit-learn's interface, or a function that returns a regressor.",
        )
    return declared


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


def _raise_machine_fault(error: BaseException) -> None:
    """Raises `DiskError` if the error, or one that caused it, may not happen on another try."""
    cause: BaseException | None = error
    while cause:
        is_exhausted = isinstance(cause, OSError) and cause.errno in _EXHAUSTED
        if is_exhausted or isinstance(cause, MemoryError | BrokenExecutor | ConnectionError | TimeoutError):
            raise DiskError(
                f"the machine failed while an estimator ran: {type(cause).__name__}: {cause}",
                "Free some memory or disk space, or lower --jobs, and run the same command again.",
            ) from None
        cause = cause.__cause__


@contextmanager
def _blaming(
    settings: Estimator, action: str, hint: str = "Mend the class or its params, or remove it."
) -> Iterator[None]:
    """Reports whatever a user's code raises as that candidate's fault, unless it is the machine's."""
    try:
        with running_own_code():
            yield
    except Failure:
        raise
    except (Exception, SystemExit) as error:
        _raise_machine_fault(error)
        cause = f"{type(error).__name__}: {error}{own_traceback(error)}"
        if isinstance(error, TypeError) and "sample_weight" in str(error):
            hint = "The study has row weights. Use an estimator whose fit takes sample_weight."
        if isinstance(error, FileNotFoundError):
            hint = "Check the path. A cluster gets only the modules, what importing them reads, and `files`."
        raise CandidateError(f"candidate {settings.name!r} could not {action}: {cause}", hint) from None
