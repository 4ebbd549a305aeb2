"""Making a user's estimator from its `class` and `params`, and blaming it for what its code raises."""

import copy
import errno
import inspect
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from deliverycli.errors import CandidateError, DiskError, Failure
from deliverycli.models.estimator.user_code import import_beside, own_traceback, running_own_code
from deliverycli.protocol.candidates import Estimator
from deliverycli.wording import how_to_install

Config = dict[str, Any]
"""What the user's code changed with `sklearn.set_config`, which by itself holds for one thread only."""

# The system is out of memory, disk space, files or processes, or a device failed.
_EXHAUSTED = {errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.EIO}

_set_on_import: WeakKeyDictionary[ModuleType, Config] = WeakKeyDictionary()
_importing = threading.Lock()


def build(settings: Estimator, base: Path | None) -> tuple[Any, Config]:
    """A new instance and its configuration, with 0 for each unset `random_state` so that it repeats."""
    (declared, config), params = find_class(settings, base), copy.deepcopy(settings.params)
    with blaming(settings, "be built from its params"), configured(config) as changes:
        instance = declared(**params)
        if _lacks_seed(declared, params, instance):
            instance = declared(**params | {"random_state": 0})
        if not isinstance(declared, type):
            instance = copy.deepcopy(instance)  # a function may give the same object every time
        parts = list(_parts(instance))
        _seed(parts)
        _select_categories(parts)
    if not is_regressor(instance) or isinstance(instance, type):
        raise CandidateError(
            f"candidate {settings.name!r}: {settings.class_path} returned {instance!r:.60}, "
            "which is not an object with fit and predict.",
            "Make it return a regressor with scikit-learn's interface.",
        )
    return instance, config | changes


@contextmanager
def configured(config: Config) -> Iterator[Config]:
    """Applies the configuration for the block alone, and yields a dict for what the block changes."""
    from sklearn import config_context, get_config

    with config_context(**{key: config[key] for key in config.keys() & get_config()}):
        before, changes = get_config(), dict[str, Any]()
        yield changes
        changes |= {key: value for key, value in get_config().items() if value != before[key]}


def _parts(value: Any) -> Iterator[Any]:
    """The value and all that it is made of: estimators, splitters, selectors and search grids."""
    if isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _parts(part)
    elif not isinstance(value, type):
        yield value
        if hasattr(value, "get_params"):
            yield from _parts([param for name, param in value.get_params().items() if "__" not in name])


def _seed(parts: list[Any]) -> None:
    for part in parts:
        if hasattr(part, "get_params") and hasattr(part, "set_params"):
            unset = [name for name, param in part.get_params().items() if param is None]
            if seeds := {name: 0 for name in unset if name.rpartition("__")[2] == "random_state"}:
                part.set_params(**seeds)
        elif hasattr(part, "split") and getattr(part, "shuffle", True) and hasattr(part, "random_state"):
            part.random_state = 0 if part.random_state is None else part.random_state


def _select_categories(parts: list[Any]) -> None:
    """Makes `object` select categories too, as it would after `read_csv`, unless a selector names those."""
    from sklearn.compose import make_column_selector

    chosen = [
        (part, key, list(types) if isinstance(types, list | tuple) else [types])
        for part in parts
        if isinstance(part, make_column_selector)
        for key, types in vars(part).items()
        if key.startswith("dtype")
    ]
    if not any("category" in types for *_, types in chosen):
        for part, key, types in chosen:
            if object in types or "object" in types:
                setattr(part, key, [*types, "category"])


def _lacks_seed(declared: Callable[..., Any], params: dict[str, Any], instance: Any) -> bool:
    """Whether the class or function itself takes a `random_state`, and has none."""
    if not isinstance(declared, type):
        seed = inspect.signature(declared).parameters.get("random_state")
        return seed is not None and params.get("random_state", seed.default) is None
    takes = (
        instance.get_params() if hasattr(instance, "get_params") else inspect.signature(declared).parameters
    )
    return "random_state" in takes and getattr(instance, "random_state", None) is None


def is_regressor(value: Any) -> bool:
    # Some of scikit-learn's hide a method that their class has until they are fitted.
    return all(hasattr(value, name) or hasattr(type(value), name) for name in ("fit", "predict"))


def find_class(settings: Estimator, base: Path | None) -> tuple[Callable[..., Any], Config]:
    """The class or function that the candidate's `class` names, and what importing it configured."""
    if not find_spec("skops"):
        raise CandidateError(
            f"candidate {settings.name!r} is an estimator, which needs an optional part of deliverycli.",
            how_to_install("estimator"),
        )
    path, _, name = settings.class_path.rpartition(".")
    hint = "Install its library, or put its module beside the protocol."
    with _importing:
        with configured({}) as changes, blaming(settings, "be imported", hint):
            declared = getattr(module := import_beside(path, base), name)
        config = _set_on_import.setdefault(module, changes)
    if not (is_regressor(declared) if isinstance(declared, type) else isinstance(declared, FunctionType)):
        raise CandidateError(
            f"candidate {settings.name!r}: {settings.class_path} is not a class with fit and predict.",
            "Name a regressor's class with scikit-learn's interface, or a function that returns a regressor.",
        )
    return declared, config


def raise_machine_fault(error: BaseException) -> None:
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
def blaming(
    settings: Estimator, action: str, hint: str = "Mend the class or its params, or remove it."
) -> Iterator[None]:
    """Reports whatever a user's code raises as that candidate's fault, unless it is the machine's."""
    try:
        with running_own_code():
            yield
    except Failure:
        raise
    except (Exception, SystemExit) as error:
        raise_machine_fault(error)
        cause = f"{type(error).__name__}: {error}{own_traceback(error)}"
        if isinstance(error, TypeError) and "sample_weight" in str(error):
            hint = "The study has row weights. Use an estimator whose fit takes sample_weight."
        if isinstance(error, FileNotFoundError):
            hint = "Check the path. A cluster gets only the modules, what importing them reads, and `files`."
        raise CandidateError(f"candidate {settings.name!r} could not {action}: {cause}", hint) from None
