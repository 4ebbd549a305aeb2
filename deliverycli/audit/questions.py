"""Turns what the training rows suggest into questions, which `init` and the audit both put.

A question is open if the rows give reason to doubt the plain reading, and the answer moves the error by more
than MATTERS. Leaks are sought first and set aside, since one would hide everything else.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from threading import RLock

import numpy as np
import pandas as pd

from deliverycli.arrays import Ints
from deliverycli.audit.doubts import MATTERS, Doubt, amount, limit_of, question_about
from deliverycli.audit.records import Limit, Question
from deliverycli.audit.related import RelatedRows
from deliverycli.data.future import foreseen_in
from deliverycli.data.rows import Rows
from deliverycli.profiling.leaks import Leak, leaks_in
from deliverycli.profiling.probe import Comparison, Probe
from deliverycli.profiling.statistics import FEWEST_ROWS, is_number, is_text, rank_correlation
from deliverycli.profiling.structures import Structure
from deliverycli.profiling.table import MOST_INPUTS, Table
from deliverycli.protocol.schema import Answers, Protocol
from deliverycli.threads import in_threads
from deliverycli.wording import listing

_MOST_LEADING = 12  # inputs in one question, which someone has to read
_MOST_ALONE = 4  # of them are left out singly, since each costs a forest
_ALIKE = 0.6  # a rank correlation at which one input can largely stand in for another
_WEIGHTY = 0.05  # of the median's error: an input that moves it less is not one that the score rests on


class Inquiry:
    """The questions about one split's training rows. Threads may share it: each part is measured once."""

    def __init__(
        self,
        protocol: Protocol,
        train: Rows,
        unlisted: pd.DataFrame,
        positions: Ints | None,
        is_drawn: bool,
        jobs: int,
    ) -> None:
        self._jobs = jobs
        self.protocol, self.answers = protocol, protocol.answers or Answers()
        self.may_have_copies = not (is_drawn or protocol.series or protocol.lagged_outcomes)
        self._given, self._lock = (train, unlisted, None if protocol.time else positions), RLock()

    @property
    def doubts(self) -> list[Doubt]:
        with self._lock:
            return self._doubts

    @property
    def leaks(self) -> list[Leak]:
        with self._lock:
            return self._leaks

    @property
    def questions(self) -> list[Question]:
        return [doubt.question for doubt in self.doubts if doubt.question]

    @property
    def limits(self) -> tuple[Limit, ...]:
        return tuple(doubt.limit for doubt in self.doubts if doubt.limit)

    @property
    def share_of_total(self) -> float:
        """The share of the target's total that a model of the median would predict; 1 if that is unclear."""
        if len(self._whole) < FEWEST_ROWS or self._whole.observed.min() < 0:
            return 1.0
        # Under a split by time, a trend would miss the total whatever the objective.
        return Probe(replace(self._probe.table, time=None), must_be_median=True).share_of_total()

    @cached_property
    def calendar(self) -> set[str]:
        """The columns that are derived from the time alone."""
        protocol = self.protocol
        clock = {*protocol.ancestry([*protocol.with_role("time"), *protocol.series])}
        return {name for name in protocol.derived if {*protocol.ancestry([name])} - clock == {name}}

    @cached_property
    def suspects(self) -> list[str]:
        """The inputs that could leak. One from the time or earlier targets alone is known beforehand."""
        protocol = self.protocol
        clock = {*protocol.ancestry(protocol.with_role("time"))}
        past = {*protocol.ancestry([protocol.target, *protocol.series]), *clock, *protocol.derived}
        known = self.calendar | {
            name
            for name in protocol.lagged_outcomes
            if past.issuperset(protocol.ancestry([name]))
            and {*protocol.derived, *clock}.issuperset(protocol.recent_ancestry([name]))
        }
        known |= {*protocol.series, *protocol.with_role("exposure")}
        # So is a part of the date, or a label that a series always has. A number could be its overall mean.
        frame = self._all_inputs.frame
        foreseen = foreseen_in(protocol, frame, protocol.features) or {}
        known |= {name for name, formula in foreseen.items() if formula or is_text(frame[name])}
        return [n for n in protocol.features + protocol.side_inputs if n not in known]

    @cached_property
    def _whole(self) -> Table:
        (train, unlisted, positions), protocol = self._given, self.protocol
        frame = pd.concat([train.frame, unlisted.drop(columns=[*protocol.columns], errors="ignore")], axis=1)
        units = train.units if protocol.new_groups or not protocol.time else np.arange(len(train))
        table = Table(frame, protocol.target, [], units, protocol.time, positions, protocol.series)
        if positions is None and not protocol.time:
            return table
        return table.take(np.argsort(frame[protocol.time] if positions is None else positions, kind="stable"))

    @cached_property
    def _all_inputs(self) -> Table:
        """A sample with the inputs that go most closely with the target, leaks included."""
        sample = self._whole.take(self._whole.sampled())
        ranked = sample.by_association(self.protocol.features + self.protocol.side_inputs)
        return replace(sample, inputs=list(dict.fromkeys([*self.protocol.with_role("exposure"), *ranked])))

    @cached_property
    def _leaks(self) -> list[Leak]:
        if len(self._whole) < FEWEST_ROWS:
            return []
        ranked = self._all_inputs.inputs[:MOST_INPUTS]
        table = replace(self._all_inputs, inputs=[name for name in self.protocol.columns if name in ranked])
        names = [name for name in table.inputs if name in self.suspects]
        return leaks_in(table, names)

    @cached_property
    def _harmful_leaks(self) -> list[Leak]:
        leaks = [leak for leak in self._leaks if not leak.is_a_law]
        if any(leak.is_noisy for leak in leaks) and self._without(leaks).ratio <= MATTERS:
            return [leak for leak in leaks if not leak.is_noisy]
        return leaks

    @cached_property
    def _probe(self) -> Probe:
        late = self._late(self._harmful_leaks)
        inputs = [name for name in self._all_inputs.inputs if name not in late][:MOST_INPUTS]
        return Probe(replace(self._all_inputs, inputs=inputs))

    @cached_property
    def _doubts(self) -> list[Doubt]:
        if len(self._whole) < FEWEST_ROWS:
            return []
        doubts, probe = list(self._about_leaks(self._harmful_leaks)), self._probe
        if (inputs := probe.table.inputs) and probe.table.scores.any():
            related = RelatedRows(
                self.protocol, replace(self._whole, inputs=inputs), probe, self.may_have_copies
            )
            searches = [self._about_leading_inputs(probe), related.doubts()]
            doubts += chain(*in_threads(list, searches, self._jobs))
        return doubts

    def _about_leaks(self, leaks: list[Leak]) -> Iterator[Doubt]:
        for check, rebuilds in (("target_leak", True), ("derived_from_target", False)):
            found = [leak for leak in leaks if leak.rebuilds == rebuilds and self._late([leak])]
            if columns := self._late(found):
                measured = self._without(leaks)
                text = (
                    f"{'. '.join(leak.evidence for leak in found)}. "
                    f"A quick model is about {amount(self.protocol, measured.tested)} off with "
                    f"{'them' if columns[1:] else 'it'}, and {amount(self.protocol, measured.other)} "
                    f"without. {_which_are_late(columns)}"
                )
                question = question_about(self.protocol, "after", Structure(columns), text, is_open=True)
                yield Doubt(question, limit_of("after", columns, measured), (check,))

    def _late(self, leaks: list[Leak]) -> tuple[str, ...]:
        return tuple(name for leak in leaks for name in leak.columns if name not in self.answers.known)

    def _without(self, leaks: list[Leak]) -> Comparison:
        late = self._late(leaks)
        inputs = self._all_inputs.inputs[: MOST_INPUTS + len(late)]
        return Probe(replace(self._all_inputs, inputs=inputs)).without(late)

    def _about_leading_inputs(self, probe: Probe) -> Iterator[Doubt]:
        protocol, (leading, first) = self.protocol, self._leading_inputs(probe)
        if not leading:
            return
        # Two inputs can stand in for each other, so that the error rises only without both.
        sets = (leading[:size] for size in range(1, len(leading) + 1))
        fewest = next((names for names in sets if probe.without(names).ratio > MATTERS), leading[:1])
        measured = probe.without(fewest)
        families = [self._correlated(probe.table, name) for name in first[:_MOST_ALONE]]
        stated = {fewest: measured}
        for names in (*((name,) for name in first[:_MOST_ALONE]), *families, first[:2]):
            # A larger set is worth stating only if it is clearly worse than its parts.
            parts = [stated[part].other for part in stated if set(part) <= set(names)]
            if (found := probe.without(names)).other > MATTERS * max(parts, default=found.tested):
                stated[names] = found
        yield from (Doubt(None, limit_of("after", names, found)) for names, found in stated.items())
        leading += tuple(name for names in stated for name in names)
        settled = {*self.answers.known, *protocol.series, *protocol.with_role("time", "target")}
        sources = dict.fromkeys(source for name in leading for source in protocol.sources_of([name]))
        if columns := tuple(name for name in sources if name not in settled):
            figures = (
                f"A quick model is about {amount(protocol, measured.tested)} off; without {listing(fewest)} "
                f"it is {amount(protocol, measured.other)} off. "
            ) * measured.is_clear
            named = listing(columns, most=len(columns))
            text = f"The score rests on {named}. {figures}{_which_are_late(columns)}"
            yield Doubt(question_about(protocol, "after", Structure(columns), text, is_open=False), None)

    def _correlated(self, table: Table, name: str) -> tuple[str, ...]:
        """A numeric input with those that say much the same, as several tallies of one job's work do."""
        numbers = {n: table.frame[n].to_numpy() for n in table.inputs if is_number(table.frame[n])}
        others = (n for n in numbers if name in numbers and n != name and n in self.suspects)
        alike = [n for n in others if abs(rank_correlation(numbers[name], numbers[n])) > _ALIKE]
        return (name, *alike[:_MOST_ALONE])

    def _leading_inputs(self, probe: Probe) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The inputs that the score rests on with those that would take their place, and without those."""
        rounds, errors = list[tuple[str, ...]](), []
        while len(leading := sum(rounds, ())) < _MOST_LEADING:
            importances, error = probe.importances(without=leading)
            errors.append(error)
            weighty = [name for name in importances if importances[name] > _WEIGHTY and name in self.suspects]
            # The others matter only while they could keep over half of the gain.
            if not weighty or 2 * error > 1 + errors[0]:
                break
            rounds.append(tuple(sorted(weighty, key=lambda name: -importances[name])))
        return leading[:_MOST_LEADING], sum(rounds[:1], ())


def _which_are_late(columns: tuple[str, ...]) -> str:
    return (
        f"Which of these {len(columns)} columns are not yet known when you predict?"
        if columns[1:]
        else f"Does {columns[0]} become known only after you predict?"
    )
