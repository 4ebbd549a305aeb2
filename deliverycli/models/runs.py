"""The study's development runs as `history/` holds them, and how they rank.

Run N has `N.json`, `N.sections.json` and `N.yaml`, and each winner's held-out predictions have a file named
by their digest. None holds a time or a row. They lie outside the chain, and no result rests on them.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from deliverycli.protocol.metrics import METRICS
from deliverycli.records import Record

HISTORY = "history"


class Gain(Record):
    """By how much one score is better than another on the same rows, with its confidence interval."""

    estimate: float
    low: float | None = None
    high: float | None = None
    beyond_chance: bool = False

    def reversed(self) -> "Gain":
        low, high = (None if end is None else 0.0 - end for end in (self.high, self.low))
        return Gain(estimate=0.0 - self.estimate, low=low, high=high, beyond_chance=self.beyond_chance)


class Tried(Record):
    """Digests of what each candidate was, whatever its name. The claim counts them."""

    compared: tuple[str, ...] = ()
    frozen: tuple[str, ...] = ()


class _Scored(Record):
    number: int
    model: str  # the winner
    metric: str
    score: float  # the winner's, on held-out rows
    rows: int
    folds: int | None
    changes: tuple[str, ...]  # from the run before


class Run(_Scored):
    """One protocol, with what `select` made of it."""

    file: str  # the protocol's name
    select: str  # the digest of that step
    scores: dict[str, float | None]  # each candidate's
    tried: Tried
    yardstick: str  # the digest of the held-out rows and the metric; only runs that share it are compared
    predictions: str  # the digest of the winner's on that yardstick
    gains: dict[str, Gain]  # over earlier runs, by their `predictions`


class ListedRun(_Scored):
    """A run among the others."""

    scores: dict[str, float | None]
    frozen: bool
    group: int  # from 1; runs on the same rows and metric share one
    best: bool  # in its group; of equals, the first
    behind_best: Gain | None  # the best run's gain over this one; None if they were not compared
    gain: Gain | None  # over the group's run before

    @property
    def place(self) -> Literal["best", "same as best", "within chance", "clearly worse", "worse"]:
        if self.best or not self.behind_best:
            return "best" if self.best else "worse"
        if self.behind_best.beyond_chance:
            return "clearly worse"
        return "within chance" if self.behind_best.estimate else "same as best"


def run_file(study_folder: Path, number: int, suffix: str = "json") -> Path:
    return study_folder / HISTORY / f"{number}.{suffix}"


def run_numbers(study_folder: Path) -> list[int]:
    stems = (path.stem for path in (study_folder / HISTORY).glob("*.json"))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def read_runs(study_folder: Path) -> list[Run]:
    """The runs, oldest first, without any that cannot be read."""
    runs = []
    for number in run_numbers(study_folder):
        with suppress(OSError, ValueError):
            run = Run.model_validate_json(run_file(study_folder, number).read_bytes())
            runs += [run] if run.number == number and run.metric in METRICS else []
    return runs


def read_sections(study_folder: Path, number: int) -> dict[str, Any] | None:
    """A run's sections, with the digests of its files under `sources`; None if they are lost."""
    with suppress(OSError, ValueError):
        sections = json.loads(run_file(study_folder, number, "sections.json").read_bytes())
        return sections if isinstance(sections, dict) and {"candidates", "sources"} <= set(sections) else None
    return None


def best_of(runs: list[Run]) -> Run:
    return min(runs, key=lambda run: -run.score if METRICS[run.metric].better == "higher" else run.score)


def gain_between(runs: list[Run], run: Run, other: Run) -> Gain | None:
    """The first's gain over the second, if any of the `runs` measured it."""
    if run.predictions == other.predictions:
        return Gain(estimate=0, low=0, high=0)
    for one in runs:
        if one.predictions == run.predictions and other.predictions in one.gains:
            return one.gains[other.predictions]
        if one.predictions == other.predictions and run.predictions in one.gains:
            return one.gains[run.predictions].reversed()
    return None


def listed_runs(runs: list[Run]) -> list[ListedRun]:
    """The runs in order, each ranked within its group."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.yardstick, []).append(run)
    listed = []
    for number, group in enumerate(groups.values(), 1):
        best = best_of(group)
        listed += [
            ListedRun(
                **dict(run),
                frozen=bool(run.tried.frozen),
                group=number,
                best=run is best,
                behind_best=gain_between(group, best, run),
                gain=gain_between(group, run, before) if before else None,
            )
            for before, run in zip([None, *group], group, strict=False)
        ]
    return sorted(listed, key=lambda run: run.number)
