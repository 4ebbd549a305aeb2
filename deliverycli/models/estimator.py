"""Any class with scikit-learn's `fit` and `predict`, stored with skops."""

import copy
import inspect
import io
import json
import sys
import traceback
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np
import pandas as pd

from deliverycli.arrays import Arrays, Floats, Ints
from deliverycli.errors import CandidateError, Failure
from deliverycli.models.encoding import one_hot_widths
from deliverycli.models.own_code import import_beside, running_own_code
from deliverycli.protocol.candidates import Estimator
from deliverycli.store.arrays import stored
from deliverycli.store.hashing import sha256
from deliverycli.wording import listing

MAX_LEVEL_COLUMNS = 500

_NUMERICAL_PACKAGES = {"sklearn", "numpy", "scipy"}
_PLAIN_TYPES = {"collections.OrderedDict", "collections.defaultdict", "builtins.bytearray"}
_IMMUTABLE_NODES = {"JsonNode", "TypeNode", "TupleNode", "DTypeNode", "BytesNode", "FunctionNode"}


@dataclass(frozen=True)
class FittedEstimator:
    settings: Estimator
    levels: Ints
    instance: Any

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

        with _blaming(self.settings, "be stored with skops"):
            return {"skops": np.frombuffer(_repeatable(skops.io.dumps(self.instance)), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, levels: Ints, settings: Estimator, base: Path | None) -> Self:
        declared = find_class(settings, base)
        import skops.io

        content = stored(arrays, "skops", np.uint8).tobytes()
        with _blaming(settings, "be loaded with skops"):
            types = skops.io.get_untrusted_types(data=content)
            packages = _NUMERICAL_PACKAGES | _packages_brought_by(declared)
            if foreign := [t for t in types if t not in _PLAIN_TYPES and t.partition(".")[0] not in packages]:
                raise CandidateError(
                    f"candidate {settings.name!r} holds {listing(foreign)}, which {settings.class_path} does "
                    "not bring, so it is not opened.",
                    "Keep only numbers, arrays and models on the object, and import their libraries at the "
                    "top of its module.",
                )
            instance = skops.io.loads(content, trusted=types)
        if not isinstance(instance, declared):
            raise ValueError(f"it holds no {settings.class_path}")
        return cls(settings, levels, instance)


def fit_estimator(
    inputs: Floats | pd.DataFrame, levels: Ints, target: Floats, settings: Estimator, base: Path | None
) -> FittedEstimator:
    instance = build(settings, base)
    with _blaming(settings, "be fitted"):
        instance.fit(_own_copy(inputs, levels), target.copy())
    return FittedEstimator(settings, levels, instance)


def build(settings: Estimator, base: Path | None) -> Any:
    """A new instance. One that takes a `random_state` gets 0 unless told, so that a study can be replayed."""
    declared, params = find_class(settings, base), copy.deepcopy(settings.params)
    with _blaming(settings, "be built from its params"):
        instance = declared(**params)
        takes = (
            instance.get_params()
            if hasattr(instance, "get_params")
            else inspect.signature(declared).parameters
        )
        if "random_state" in takes and getattr(instance, "random_state", None) is None:
            return declared(**params | {"random_state": 0})
    return instance


def find_class(settings: Estimator, base: Path | None) -> type:
    if not find_spec("skops"):
        raise CandidateError(
            f"candidate {settings.name!r} is an estimator, which needs an optional part of deliverycli.",
            'Install it, from the folder that holds the project, with: pip install ".[estimator]"',
        )
    module, _, name = settings.class_path.rpartition(".")
    with _blaming(settings, "be imported", "Install its library, or put its module beside the protocol."):
        declared = getattr(import_beside(module, base), name)
    if not (isinstance(declared, type) and hasattr(declared, "fit") and hasattr(declared, "predict")):
        raise CandidateError(
            f"candidate {settings.name!r}: {settings.class_path} is not a class with fit and predict.",
            "Name a regressor with scikit-learn's interface.",
        )
    return declared


def _repeatable(dumped: bytes) -> bytes:
    """The same skops archive without its addresses, random names and times, so that a fit has one digest."""
    numbers: dict[int, int] = {}
    members: dict[str, bytes] = {}

    def rewrite(node: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(loader := node.get("__loader__"), str):
            return node
        is_scalar = loader == "NdArrayNode" and node["__class__"] in np.sctypeDict
        # Whether equal immutable values are one object is chance, and changes on the way from a worker.
        if (address := node.pop("__id__", None)) and loader not in _IMMUTABLE_NODES and not is_scalar:
            node["__id__"] = numbers.setdefault(address, len(numbers) + 1)
        if "file" in node:
            content = source.read(node["file"])
            node["file"] = sha256(content) + Path(node["file"]).suffix
            members[node["file"]] = content
        if loader == "SetNode":
            node["content"].sort(key=json.dumps)
        return node

    with zipfile.ZipFile(io.BytesIO(dumped)) as source:
        members["schema.json"] = json.dumps(
            json.loads(source.read("schema.json"), object_hook=rewrite)
        ).encode()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in sorted(members):
            archive.writestr(zipfile.ZipInfo(name), members[name])
    return buffer.getvalue()


def _packages_brought_by(declared: type) -> set[str]:
    """The packages of the class and its bases, and those that its module imports, bar Python's own."""
    imported = vars(sys.modules[declared.__module__]).values()
    modules = [value.__name__ for value in imported if isinstance(value, ModuleType)]
    modules += [value.__module__ for value in (*declared.__mro__, *imported) if isinstance(value, type)]
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names


def _own_copy(inputs: Floats | pd.DataFrame, levels: Ints) -> Floats | pd.DataFrame:
    """One that the estimator is free to change. A matrix gets each category as 0/1 columns in its place."""
    if isinstance(inputs, pd.DataFrame):
        return inputs.copy()
    widths = one_hot_widths(levels, MAX_LEVEL_COLUMNS)
    return np.column_stack(
        [
            values[:, None] == np.arange(width) if count else values
            for values, count, width in zip(inputs.T, levels, widths, strict=True)
        ]
    ).astype(np.float64, copy=False)


@contextmanager
def _blaming(
    settings: Estimator, action: str, hint: str = "Mend the class or its params, or remove it."
) -> Iterator[None]:
    """Whatever a user's code raises is that candidate's fault, and no bug of ours."""
    try:
        with running_own_code():
            yield
    except Failure:
        raise
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        ours = frame.filename == __file__ or "importlib" in frame.filename
        place = "" if ours else f" ({Path(frame.filename).name}, line {frame.lineno})"
        if isinstance(error, FileNotFoundError):
            hint = "Check the path. A cluster gets only the modules, what importing them reads, and `files`."
        raise CandidateError(
            f"candidate {settings.name!r} could not {action}: {type(error).__name__}: {error}{place}", hint
        ) from None
