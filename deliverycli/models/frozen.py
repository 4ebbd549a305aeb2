"""A frozen model: everything that predicting needs, with no protocol and no data."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.short_history import flag_short_history
from deliverycli.errors import ChainError
from deliverycli.evaluation.intervals import bounds
from deliverycli.evaluation.out_of_range.range import out_of_range
from deliverycli.evaluation.records import Intervals, Range
from deliverycli.models.kinds import Description, Predictor
from deliverycli.protocol.columns import Column
from deliverycli.protocol.sources import FrozenReading
from deliverycli.records import Record
from deliverycli.store.manifest import MANIFEST, Damaged, read_manifest, read_verified
from deliverycli.store.steps import Step
from deliverycli.store.study import Study, usable_cores

RECIPE, MODEL, BASELINE = "model.json", "model.npz", "baseline.npz"


class Recipe(Record):
    target: str
    id: str | None
    columns: dict[str, Column]  # the inputs, and those that they are derived from
    reading: FrozenReading
    model: Description
    baseline: Description
    intervals: Intervals
    range: Range


@dataclass(frozen=True)
class Frozen:
    recipe: Recipe
    read: Callable[[str], bytes]  # the verified bytes of one of the freeze step's files
    base: Path | None  # where an estimator's module may lie

    @cached_property
    def model(self) -> Predictor:
        return self._predictor(MODEL, self.recipe.model)

    @cached_property
    def baseline(self) -> Predictor:
        return self._predictor(BASELINE, self.recipe.baseline)

    @property
    def intervals(self) -> Intervals:
        return self.recipe.intervals

    @property
    def range(self) -> Range:
        return self.recipe.range

    def predicted(self, frame: pd.DataFrame, jobs: int) -> Floats:
        return self.model.predict(frame, jobs)

    def baseline_predicted(self, frame: pd.DataFrame, jobs: int) -> Floats:
        return self.baseline.predict(frame, jobs)

    def predict(self, frame: pd.DataFrame, jobs: int | None = None) -> pd.DataFrame:
        """`prediction`, `low`, `high` and `out_of_range` (empty, or the reason), on the frame's own index.

        The frame holds the input columns under the names that they have in the study's file.
        """
        from deliverycli.data.inputs import conform

        typed = conform(frame, self.recipe.columns, self.recipe.reading)
        outputs = self.outputs(typed, jobs or usable_cores())
        if notice := self.flag_short_history(typed, outputs):
            warnings.warn(notice, stacklevel=2)
        return pd.DataFrame(outputs, index=frame.index)

    def flag_short_history(self, typed: pd.DataFrame, outputs: dict[str, Any]) -> str | None:
        """Adds to `out_of_range` where the rows' own history is too short, and returns what to say of it."""
        inputs = [entry.column for entry in self.recipe.model.encoding.inputs]
        return flag_short_history(typed, self.recipe.columns, inputs, outputs["out_of_range"])

    def outputs(self, typed: pd.DataFrame, jobs: int) -> dict[str, Any]:
        predicted = self.predicted(typed, jobs)
        low, high = bounds(self.intervals, predicted, typed)
        return {
            "prediction": predicted,
            "low": low,
            "high": high,
            "out_of_range": out_of_range(self.range, typed),
        }

    def _predictor(self, name: str, description: Description) -> Predictor:
        try:
            return Predictor.from_bytes(self.read(name), description, self.base)
        except ValueError as error:
            raise _damaged(name, error) from None


def open_frozen(recipe: bytes, read: Callable[[str], bytes], base: Path | None) -> Frozen:
    try:
        return Frozen(Recipe.model_validate_json(recipe), read, base)
    except ValueError:
        raise _damaged(RECIPE, "it does not describe a model") from None


def load_frozen(study: Study) -> Frozen:
    """The study's frozen model, opened once for all the steps of a `run`."""
    read = partial(study.read, Step.FREEZE)
    return study.parsed(Step.FREEZE, RECIPE, lambda recipe: open_frozen(recipe, read, study.base))


def _damaged(name: str, reason: object) -> ChainError:
    return ChainError(
        f"the frozen model's {name} is damaged: {reason}.",
        "Restore the file, or delete the freeze folder and freeze again.",
    )


def frozen_in(study: Study) -> Frozen:
    """The study's model, if its files are intact and the protocol still describes it."""
    if (link := study.chain.alone(Step.FREEZE)).state != "done":
        raise study.chain_error(link)
    return load_frozen(study)


def frozen_at(path: Path) -> Frozen:
    """The model of a study's folder, or of a `freeze` folder copied anywhere."""
    folder = path if (path / MANIFEST).exists() else path / Step.FREEZE
    try:
        manifest = read_manifest(folder)
        files = {name: read_verified(folder, manifest, name) for name in manifest.files}
        if manifest.step != Step.FREEZE:
            raise Damaged(f"{folder} holds the {manifest.step} step")
    except Damaged as damage:
        raise ChainError(
            f"there is no intact frozen model: {damage}.",
            "Give the protocol, the study's folder, or a whole copy of its freeze folder.",
        ) from None
    return open_frozen(files[RECIPE], files.__getitem__, None)
