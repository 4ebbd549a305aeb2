"""A frozen model: everything that predicting needs, with no protocol and no data."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.history import flag_short_history
from deliverycli.data.rows import AnyFrame, Rows, as_frame, rows_from_parquet, rows_to_parquet, values_of
from deliverycli.errors import ChainError, DataError, UsageError
from deliverycli.evaluation.explain import background_of, shapley_effects
from deliverycli.evaluation.intervals.conformal import bounds
from deliverycli.evaluation.loss import point
from deliverycli.evaluation.range import out_of_range
from deliverycli.evaluation.records import Intervals, Range
from deliverycli.files.write import with_ids
from deliverycli.models.encoding import EncodedFrame
from deliverycli.models.kinds import Description, Predictor
from deliverycli.models.records import EXPLORATORY, model_label
from deliverycli.progress import Progress
from deliverycli.protocol.columns import Column
from deliverycli.protocol.metrics import quantile_name
from deliverycli.protocol.sources import FrozenReading
from deliverycli.records import Record, if_set
from deliverycli.store.manifest import MANIFEST, Damaged, Manifest, read_manifest, read_verified
from deliverycli.store.splits import load_split
from deliverycli.store.steps import Step
from deliverycli.store.study import Study, usable_cores
from deliverycli.wording import listing

if TYPE_CHECKING:
    from deliverycli.data.future import Forecaster, Future

RECIPE = "model.json"
MODEL = "model.npz"
BASELINE = "baseline.npz"
BACKGROUND = "background.parquet"  # the rows that effects are measured from

NewRows = pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]


class Recipe(Record):
    """All of a frozen model but its arrays, as model.json holds it."""

    target: str
    id: str | None
    columns: dict[str, Column]  # the inputs, and those that they are derived from
    reading: FrozenReading
    model: Description
    baseline: Description
    intervals: Intervals
    range: Range
    foreseen: dict[str, str | None] | None = if_set()  # the columns that `forecast` can fill in by itself
    untested: bool | None = if_set()  # it is a refit, which has learned from the test rows
    exploratory: bool | None = if_set()  # its test was; stored only in a refit, and else set on opening

    @property
    def label(self) -> str:
        return model_label(self.model.candidate.name, self.untested, self.exploratory)


@dataclass(frozen=True, repr=False)
class Frozen:
    """A frozen model and its baseline, each of which is loaded when it is first used."""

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

    def predicted(self, frame: AnyFrame, jobs: int) -> Floats:
        return self.model.predict(frame, jobs)

    def model_outputs(self, frame: AnyFrame, jobs: int) -> Floats:
        return self.model.outputs(EncodedFrame(frame), jobs)

    def baseline_outputs(self, frame: pd.DataFrame, jobs: int) -> Floats:
        return self.baseline.outputs(EncodedFrame(frame), jobs)

    def __repr__(self) -> str:
        inputs = listing(name for name, column in self.recipe.columns.items() if column.role == "feature")
        source = f" from {inputs}" if inputs else ""
        name = model_label(self.recipe.model.candidate.name, None, self.recipe.exploratory)
        return f"<frozen model {name}: predicts {self.recipe.target}{source}>"

    def predict(self, frame: NewRows, jobs: int | None = None, explain: bool = False) -> pd.DataFrame:
        """`prediction`, `low`, `high` and `out_of_range` (empty, or the reason), on the frame's own index.

        The rows hold the input columns under the names that they have in the study's file. `explain` adds
        `base` and an `effect:COLUMN` for each input.
        """
        from deliverycli.data.new_rows import conform

        frame, jobs = _user_frame(frame, self.recipe.columns), jobs or usable_cores()
        typed = conform(frame, self.recipe.columns, self.recipe.reading)
        outputs = self.outputs(typed, jobs)
        if notice := self.flag_short_history(typed, outputs):
            warnings.warn(notice, stacklevel=2)
        if explain:
            outputs |= self.effects(as_frame(typed), jobs)
        return pd.DataFrame(outputs, index=frame.index, copy=False)

    def forecast(self, frame: NewRows, jobs: int | None = None) -> pd.DataFrame:
        """The steps after each series' last outcome: its series, time and `ahead`, and what `predict` gives.

        Rows without a target give the future's inputs. If the model needs none, it makes those rows itself.
        """
        from deliverycli.data.new_rows import read_history

        frame = _user_frame(frame, self.recipe.columns)
        future = self.forecaster.future(partial(read_history, frame, reading=self.recipe.reading))
        self.meet(future.frame.iloc[: future.given])
        outputs, notices = self.forecast_outputs(future, jobs or usable_cores())
        for notice in notices:
            warnings.warn(notice, stacklevel=2)
        return pd.DataFrame(outputs, copy=False)

    @cached_property
    def forecaster(self) -> "Forecaster":
        from deliverycli.data.future import Forecaster

        columns = self.recipe.columns
        exposure = [name for name, column in columns.items() if column.role == "exposure"]
        return Forecaster(columns, [*self._inputs, *exposure], self.recipe.target, self.recipe.foreseen or {})

    def forecast_outputs(self, future: "Future", jobs: int) -> tuple[dict[str, Any], list[str]]:
        """The columns that `forecast` returns, and what the user should know of them."""
        rows, timeline = future.frame.iloc[future.rows].reset_index(drop=True), self.forecaster.timeline
        figures = {"ahead": _whole_if_all_are(future.ahead)} | self.outputs(rows, jobs)
        notice = self.flag_short_history(future.frame, figures, future.rows)
        for name in reversed([*timeline.series, timeline.time]):
            figures = with_ids(name, _whole_if_all_are(values_of(rows[name])), figures)
        return figures, [*future.notices, *filter(None, [notice])]

    def meet(self, typed: AnyFrame) -> None:
        """Is shown the rows that the model predicts from. A study that has sealed rows watches for them."""

    @property
    def _inputs(self) -> list[str]:
        return [entry.column for entry in self.recipe.model.encoding.inputs]

    def flag_short_history(
        self, typed: AnyFrame, outputs: dict[str, Any], only: Ints | None = None
    ) -> str | None:
        """Adds to `out_of_range` where the rows' own history is too short, and returns what to say of it."""
        return flag_short_history(typed, self.recipe.columns, self._inputs, outputs, only)

    def outputs(self, typed: AnyFrame, jobs: int) -> dict[str, Any]:
        """The columns that `predict` returns, for rows that are already typed."""
        self.meet(typed)
        predicted = point(outputs := self.model_outputs(typed, jobs))
        low, high = bounds(self.intervals, outputs, typed)
        return {
            "prediction": predicted,
            **quantile_columns(outputs, self.recipe.model.quantiles or ()),
            "low": low,
            "high": high,
            "out_of_range": out_of_range(self.range, typed),
            **({"standing": np.full(len(predicted), EXPLORATORY, object)} if self.recipe.exploratory else {}),
        }

    def effects(self, typed: pd.DataFrame, jobs: int, progress: Progress | None = None) -> dict[str, Floats]:
        """`base` and each input's Shapley effect, which sum to the prediction."""
        base, effects = shapley_effects(partial(self.predicted, jobs=jobs), typed, self._background, progress)
        named = {f"effect:{name}": values for name, values in zip(self._background, effects.T, strict=True)}
        return {"base": np.full(len(typed), base), **named}

    @cached_property
    def _background(self) -> pd.DataFrame:
        try:
            return rows_from_parquet(self.read(BACKGROUND)).frame
        except KeyError:
            raise UsageError(
                "this model was frozen by deliverycli 0.1.0, and holds no rows to measure effects from.",
                "Load it by its protocol, with the study's data folder in place.",
            ) from None

    def _predictor(self, name: str, description: Description) -> Predictor:
        try:
            return Predictor.from_bytes(self.read(name), description, self.base)
        except ValueError as error:
            raise _damaged(name, error) from None


def quantile_columns(outputs: Floats, quantiles: Sequence[float]) -> dict[str, Floats]:
    """Each of several quantiles by its name; none if there is only one."""
    return {quantile_name(one): outputs[:, at] for at, one in enumerate(quantiles, 1) if outputs.ndim > 1}


def _whole_if_all_are(values: Any) -> Any:
    is_whole = values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and not (values % 1).any()
    return values.astype(np.int64) if is_whole else values


def _user_frame(rows: NewRows, columns: Iterable[str]) -> pd.DataFrame:
    """A frame from what a caller gave: a frame, one row as a dict, a dict of columns or a list of rows."""
    if isinstance(rows, Sized) and not isinstance(rows, str) and not len(rows):
        return pd.DataFrame(columns=list(columns))  # an empty batch names no columns, and lacks none
    if isinstance(rows, pd.DataFrame):
        return rows
    is_one_row = isinstance(rows, Mapping) and not any(map(pd.api.types.is_list_like, rows.values()))
    try:
        return pd.DataFrame([rows] if is_one_row else rows)
    except (ValueError, TypeError) as error:
        raise DataError(
            f"predict cannot make rows of this {type(rows).__name__}: {error}",
            "Give a pandas frame, a dict or a list of dicts. Read a file with pandas first.",
        ) from None


def background_file(inputs: pd.DataFrame) -> memoryview:
    """The sample of fitted inputs that Shapley effects are measured from, as Parquet."""
    background = background_of(inputs)
    return rows_to_parquet(Rows(background, np.arange(len(background))))


def open_frozen(recipe: bytes, read: Callable[[str], bytes], base: Path | None) -> Frozen:
    try:
        return Frozen(Recipe.model_validate_json(recipe), read, base)
    except ValueError:
        raise _damaged(RECIPE, "it does not describe a model") from None


def load_frozen(study: Study) -> Frozen:
    """The study's frozen model, opened once for all the steps of a `run`."""

    def read(name: str) -> bytes:
        if name == BACKGROUND and study.chain.manifest(Step.FREEZE).format == 1:  # which kept none
            winner = load_frozen(study).recipe.model.candidate
            return bytes(background_file(load_split(study, "train").frame[study.protocol.inputs_of(winner)]))
        return study.read(Step.FREEZE, name)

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


def mention_refit(study: Study) -> None:
    """Tell the user that a protocol stands for its frozen model, if the study also has a refit."""
    if (study.folder / Step.REFIT).exists():
        study.progress.notice("This is the frozen model. For the live model, or its refit, add --live.")


def model_folder(path: Path) -> Path:
    return path if (path / MANIFEST).exists() else path / Step.FREEZE


def open_at(path: Path, base: Path | None = None) -> tuple[Frozen, Manifest]:
    """The frozen model of a study's folder, or that of a `freeze` or `refit` folder copied anywhere."""
    folder = model_folder(path)
    try:
        manifest = read_manifest(folder)
        files = {name: read_verified(folder, manifest, name) for name in manifest.files}
        if manifest.step not in (Step.FREEZE, Step.REFIT):
            raise Damaged(f"{folder} holds the {manifest.step} step")
    except Damaged as damage:
        raise ChainError(
            f"there is no intact frozen model: {damage}.",
            "Give the protocol, the study's folder, or a whole copy of its freeze or refit folder.",
        ) from None
    return open_frozen(files[RECIPE], files.__getitem__, base), manifest
