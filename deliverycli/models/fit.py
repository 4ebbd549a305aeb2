"""Fitting candidates, with the work that they have in common done once."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.data.folds import stopping_rows
from deliverycli.data.rows import Rows
from deliverycli.errors import CandidateError
from deliverycli.models.encoding import Encoding, learn_encoding
from deliverycli.models.median import fit_medians
from deliverycli.models.predictor import Model, Predictor
from deliverycli.models.ridge import fit_ridges
from deliverycli.models.workers import Workers, local_workers
from deliverycli.progress import Advance
from deliverycli.protocol.candidates import Boosting, Candidate, Estimator, Forest, Formula, Median, Ridge
from deliverycli.protocol.schema import Protocol
from deliverycli.wording import count

FAMILY_WORK = 1000
"""What each family's fit adds to the progress count."""

T = TypeVar("T")


@dataclass
class Table:
    """Rows to fit on, in each form that some candidate needs. Workers get these forms and nothing else."""

    protocol: Protocol
    rows: Rows
    workers: Workers
    _made: dict[Hashable, Any] = field(default_factory=dict)

    def encoding(self, candidate: Candidate) -> Encoding:
        inputs, all_levels = self.protocol.inputs_of(candidate), isinstance(candidate, Median)
        return self._once((*inputs, all_levels), lambda: learn_encoding(self.rows.frame, inputs, all_levels))

    def matrix(self, candidate: Candidate) -> Floats:
        encoding = self.encoding(candidate)
        return self._once(("matrix", id(encoding)), lambda: encoding.matrix(self.rows.frame))

    def target(self, candidate: Candidate) -> Floats:
        observed = self._once("observed", lambda: self.rows.frame[self.protocol.target].to_numpy(np.float64))
        if candidate.transform is None:
            return observed
        if unusable := int(np.count_nonzero(observed <= 0)):
            raise CandidateError(
                f"candidate {candidate.name!r} has transform: log, and {self.protocol.target} is 0 or below "
                f"in {count(unusable, 'fitted row')}.",
                "Remove the transform from this candidate.",
            )
        return self._once("log", lambda: np.log(observed))

    def coded(self, candidate: Forest | Boosting) -> Any:
        from deliverycli.models.trees.coding import code_columns

        matrix, levels, target = (
            self.matrix(candidate),
            self.encoding(candidate).levels,
            self.target(candidate),
        )
        # A category's codes follow the target, so they depend on its transform.
        key = ("coded", candidate.bins, candidate.transform if levels.any() else None)
        return self._once(
            key, lambda: code_columns(matrix, levels, target, candidate.bins, self.workers.threads)
        )

    def shared(self, value: Any) -> Any:
        return self._once(("shared", id(value)), lambda: self.workers.share(value))

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made


class Plan(NamedTuple):
    """How a family is fitted: independent tasks, and what turns their results into one model a member."""

    tasks: list[tuple[Any, ...]]
    finish: Callable[[list[Any]], Iterable[Model]] = list


class Fit(NamedTuple):
    table: Table
    predictor: Predictor
    seconds: float  # its share of its family's


def families(candidates: Sequence[Candidate]) -> list[list[Candidate]]:
    """Candidates that one fit serves: ridges that differ in penalty, and forests in depth or size."""
    grouped: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        cuttable = isinstance(candidate, Forest) and candidate.draws == "keyed" and not candidate.samples
        free = {"name", "trees", "max_depth"} if cuttable else set()
        free = {"name", "penalty"} if isinstance(candidate, Ridge) else free
        grouped.setdefault(candidate.model_dump_json(exclude=free), []).append(candidate)
    return list(grouped.values())


def fit_all(tables: Iterable[Table], candidates: Sequence[Candidate], advance: Advance) -> Iterator[Fit]:
    """Every candidate on every table, table by table. The result does not depend on the workers."""
    started: deque[tuple[Table, list[Candidate], Plan, list[Any]]] = deque()
    for table in tables:
        for family in families(candidates):
            plan = _plan(table, family)
            started.append((table, family, plan, [table.workers.submit(*task) for task in plan.tasks]))
            while len(started) > table.workers.ahead:
                yield from _finished(*started.popleft(), advance)
    while started:
        yield from _finished(*started.popleft(), advance)


def fit_predictor(
    protocol: Protocol,
    candidate: Candidate,
    rows: Rows,
    jobs: int,
    base: Path | None = None,
    advance: Advance = lambda amount: None,
) -> Predictor:
    """One candidate, on this machine."""
    with local_workers(jobs, base) as workers:
        return next(fit_all([Table(protocol, rows, workers)], [candidate], advance)).predictor


def _finished(
    table: Table, family: list[Candidate], plan: Plan, tasks: list[Any], advance: Advance
) -> Iterator[Fit]:
    done = []
    for share in np.diff(np.linspace(0, FAMILY_WORK, len(tasks) + 1, dtype=int)):
        done.append(table.workers.wait(tasks.pop(0)))
        advance(int(share))
    seconds = max(task.ended for task in done) - min(task.started for task in done)
    models = plan.finish([task.value for task in done])
    del done
    for candidate, model in zip(family, models, strict=True):
        yield Fit(table, Predictor(candidate, table.encoding(candidate), model), seconds / len(family))


def _plan(table: Table, family: list[Any]) -> Plan:
    first: Candidate = family[0]
    target = table.shared(table.target(first))
    if isinstance(first, Formula):
        return Plan([(fit_medians, np.empty((0, 0)), target)])
    if isinstance(first, Forest):
        return _forest_plan(table, family, target)
    if isinstance(first, Boosting):
        return _boosting_plan(table, first, target)
    matrix, levels = table.shared(table.matrix(first)), table.encoding(first).levels
    if isinstance(first, Median):
        return Plan([(fit_medians, matrix, target)])
    if isinstance(first, Estimator):
        from deliverycli.models.estimator import fit_estimator

        return Plan([(fit_estimator, matrix, levels, target, first, table.workers.base)])
    penalties = [ridge.penalty for ridge in family]
    return Plan([(fit_ridges, matrix, levels, target, penalties)], lambda results: results[0])


def _forest_plan(table: Table, family: list[Forest], target: Any) -> Plan:
    from deliverycli.models.trees.ensemble import Trees
    from deliverycli.models.trees.forest import batches, grow_forest

    depths = [forest.max_depth for forest in family]
    deepest = None if None in depths else max(depth or 0 for depth in depths)
    largest = family[0].model_copy(update={"trees": max(f.trees for f in family), "max_depth": deepest})
    coded = table.shared(table.coded(largest))

    def cuts(grown: list[Trees]) -> Iterator[Model]:
        whole = Trees.join(grown)
        grown.clear()
        for forest in family:
            depth = None if forest.max_depth == deepest else forest.max_depth
            yield whole if len(family) == 1 else whole.cut(forest.trees, depth)

    return Plan(
        [(grow_forest, coded, target, largest, part) for part in batches(largest, len(table.rows))], cuts
    )


def _boosting_plan(table: Table, settings: Boosting, target: Any) -> Plan:
    from deliverycli.models.trees.boosting import fit_boosting

    coded, time = table.shared(table.coded(settings)), table.protocol.time
    stopping = stopping_rows(table.rows, time)
    return Plan([(fit_boosting, coded, target, settings, stopping, table.workers.threads, time is not None)])
