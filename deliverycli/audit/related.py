"""The questions about rows that are related: by time, in groups, in places, or as near copies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from deliverycli.arrays import Ints
from deliverycli.audit.doubts import MATTERS, Doubt, amount, limit_of, question_about
from deliverycli.profiling.dependence import (
    LONGEST_CYCLE,
    Suspect,
    SuspectOrder,
    suspect_coordinates,
    suspect_groups,
    suspect_orders,
)
from deliverycli.profiling.names import named_coordinates, names_an_id
from deliverycli.profiling.neighbours import Neighbours, close_neighbours, recalled_within
from deliverycli.profiling.probe import Comparison, Probe
from deliverycli.profiling.statistics import (
    FEWEST_ROWS,
    can_be_a_label,
    codes_of,
    is_constant_within,
    is_date,
    is_number,
    is_text,
    rank_shares,
)
from deliverycli.profiling.structures import FILE_ORDER, Structure, grid
from deliverycli.profiling.table import MANY_ROWS, MOST_INPUTS, Table
from deliverycli.protocol.schema import Protocol, QuestionKind
from deliverycli.stats import combined_codes
from deliverycli.wording import listing

_MOST_PROBED = 4  # suspects of each sort, since each costs several forests
_AS_STRONG = 0.8  # of the strongest suspect's correlation: chance may have put them in either order
_FEW_ROWS = 10  # training rows for each value; with fewer, a code is likelier a person's than a kind's
_TIGHT = 0.15  # of the distance between scattered rows: neighbours so close are copies
_GROSS = 0.25  # of the median's error; in shuffled logs and experiments, looser neighbours gain less
_SERIAL = r"\d{3}$|^[-0-9a-f]{8,}$|\w@\w"  # no one names kinds of thing by long numbers, keys or addresses
_CALENDAR = r"mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_UNLABELLED = ("near_copies", "close_neighbours", "hidden_groups")  # a reason for any covers such rows


@dataclass(frozen=True)
class RelatedRows:
    protocol: Protocol
    whole: Table  # the training rows, with the inputs that are no leaks
    probe: Probe  # of a sample of them
    may_have_copies: bool

    def doubts(self) -> Iterator[Doubt]:
        """Only the first question can be open: its answer decides how the others must be measured."""
        accepted, is_waiting = self.protocol.audit.accept.keys(), False
        for doubt in (*self._about_time(), *self._about_groups()):
            if doubt.question and doubt.question.open and is_waiting:
                doubt = replace(doubt, question=doubt.question.model_copy(update={"open": False}))
            yield doubt
            is_waiting |= bool(doubt.question and doubt.question.open and accepted.isdisjoint(doubt.checks))

    def _about_time(self) -> Iterator[Doubt]:
        if time := self.whole.time:
            yield Doubt(None, limit_of("time", (time,), self.probe.further_ahead()))
            return
        orders = suspect_orders(self._sample, self._columns, self._groups, has_clumps=self._near is not None)
        for order in orders[:_MOST_PROBED]:
            yield (doubt := self._order(order))
            if doubt.question:  # There is only one time.
                return

    def _about_groups(self) -> Iterator[Doubt]:
        near, probed = self._near, list[Suspect]()
        for group in self._groups:
            if len(probed) < _MOST_PROBED and not any(map(group.is_explained_by, probed)):
                probed.append(group)
                names_them = near is not None and near.keeps_together(group.structure)
                yield self._group(group, is_betrayed=names_them and self._are_near_copies)
                near = None if names_them else near
        if near:
            yield self._neighbours(near)
        elif self._coordinates and not any(
            set(g.structure.columns) <= set(self._coordinates) for g in probed
        ):
            blocks = self._blocks.codes(self._sample)
            recalled = recalled_within(self._sample, self._coordinates, blocks)
            yield self._place(self.probe.new_groups(blocks).with_recall(recalled), is_open=False)

    def _order(self, order: SuspectOrder) -> Doubt:
        structure, probe = order.structure, self.probe
        if order.is_autocorrelated and (structure.columns[0] in self._sample.inputs or self._near):
            # Where inputs tell the moment, a larger model follows the moving level as closely as a category.
            probe = Probe(
                self._sample, (rank_shares(order.moments) * len(self._sample) // _FEW_ROWS).astype(int)
            )
        measured, name = probe.later_rows(order.moments), listing(structure.columns)
        later, ask = f"with a later {name}", f"Does {name} say when each row arose"
        if structure == FILE_ORDER:
            later, ask = "further down the file", "Is the file in order of time"
        text = self._errors(measured, "on rows drawn at random", f"on rows {later} than it has seen")
        text += f" {ask}, and will you predict later rows?"
        return self._doubt(
            ("hidden_time_order",),
            "time",
            structure,
            measured,
            text,
            order.is_dated or order.is_autocorrelated,
        )

    def _group(self, group: Suspect, is_betrayed: bool) -> Doubt:
        structure, protocol, sample = group.structure, self.protocol, self._sample
        name, codes = structure.columns[0], structure.codes(self.whole)
        values, column = int(codes.max()) + 1, sample.frame[name]
        has_few_rows = int(np.count_nonzero(codes >= 0)) < _FEW_ROWS * values
        traits = self._traits(group)
        told_apart = reduce(combined_codes, traits.values(), 0 * group.codes).max()
        is_recognised = set(structure.columns) <= set(sample.inputs) or 2 * told_apart > group.codes.max()
        table = self.whole.take(self.whole.sampled(codes)) if has_few_rows else sample
        codes = structure.codes(table)
        is_a_category = structure.written in sample.inputs and is_text(column)
        needs_label = (is_recognised or is_betrayed) and not is_a_category
        measured = Probe(table, codes if needs_label else None).new_groups(codes)
        if structure.written in (*protocol.with_role("group"), *protocol.series):
            return Doubt(None, limit_of("group", structure.columns, measured))

        is_a_label = can_be_a_label(column)
        is_numbered = (
            not is_text(column) or column.dropna()[:FEWEST_ROWS].astype(str).str.contains(_SERIAL).all()
        )
        is_a_piece = bool(structure.formula) and not structure.columns[1:]
        is_an_id = names_an_id(name) or (has_few_rows and (is_a_piece or bool(is_numbered)))
        # One trait may be a town's population. A few dozen settings of an experiment share all of theirs.
        is_an_entity = is_betrayed or (values >= MANY_ROWS and len(traits) + (not is_a_label) >= 2)
        # Beside a time, a value with many rows is a series, which time splits well.
        is_open = (is_an_id or is_an_entity) and (has_few_rows or not table.time)
        if set(structure.columns) <= set(self._coordinates):
            return self._place(measured, is_open)
        # A number that other inputs go with may be no name, and only one more trait.
        is_its_name = is_text(column) or names_an_id(name) or (is_a_label and not (traits or is_betrayed))
        if is_its_name and not structure.formula:
            text = self._errors(
                measured, f"for the {values:,} values of {name} that it has seen", "for a new one"
            )
            text += f" Will you predict for new values of {name}?"
        else:
            shared = structure.formula if is_a_piece else listing([*structure.columns, *traits], most=4)
            text = f"Rows that share their {shared} seem to be of one thing, measured again. "
            text += (
                self._errors(measured, "on these things", "on a new one") + " Will you predict for new ones?"
            )
        checks = ("hidden_groups", *(_UNLABELLED if is_betrayed or has_few_rows or not is_a_label else ()))
        return self._doubt(checks, "group", structure, measured, text, is_open)

    def _neighbours(self, near: Neighbours) -> Doubt:
        if self._coordinates and set(self._coordinates) <= set(near.columns):
            return self._place(self._recall, is_open=True)
        apart = near.best_partition(Structure((name,)) for name in (*self._columns, self.whole.target))
        columns = tuple(dict.fromkeys(n for n in (*near.columns, *apart.columns) if n != self.whole.target))
        text = f"Many rows have a near copy or a close neighbour in {listing(near.columns, most=4)}. "
        text += self._errors(self._recall, "where it has met those", "where it has not")
        text += " Will you predict for new cases, which have no such relative in this file?"
        checks = (
            _UNLABELLED if near.crowding < _TIGHT or self.whole.time else ("close_neighbours", *_UNLABELLED)
        )
        about = Structure(columns, apart.written)
        return self._doubt(checks, "group", about, self._recall, text, self._are_near_copies)

    def _place(self, measured: Comparison, is_open: bool) -> Doubt:
        text = self._errors(measured, f"in the places that {listing(self._coordinates)} cover", "elsewhere")
        text += " Will you predict for new places?"
        return self._doubt(("close_neighbours", *_UNLABELLED), "place", self._blocks, measured, text, is_open)

    def _doubt(
        self,
        checks: tuple[str, ...],
        kind: QuestionKind,
        about: Structure,
        measured: Comparison,
        text: str,
        is_open: bool,
    ) -> Doubt:
        question = (
            question_about(self.protocol, kind, about, text, is_open) if measured.ratio > MATTERS else None
        )
        return Doubt(question, limit_of(kind, about.columns, measured), checks)

    def _errors(self, measured: Comparison, tested: str, other: str) -> str:
        first, second = (amount(self.protocol, error) for error in (measured.tested, measured.other))
        return f"A model is about {first} off {tested}, and {second} {other}."

    def _traits(self, group: Suspect) -> dict[str, Ints]:
        """The codes of the file's other inputs that vary, and are the same within each group."""
        named, others = group.codes >= 0, {*self._sample.inputs} - {*group.structure.columns}
        coded = {name: codes_of(self._sample.frame[name]) for name in self._columns if name in others}
        return {
            name: codes
            for name, codes in coded.items()
            if codes.max() > 0 and is_constant_within(codes[named], group.codes[named])
        }

    @property
    def _sample(self) -> Table:
        return self.probe.table

    @cached_property
    def _columns(self) -> list[str]:
        """The file's columns that could name a group or a time: inputs, and those that no model reads."""
        protocol, frame = self.protocol, self._sample.frame
        settled = {
            *protocol.ancestry([protocol.target]),
            *protocol.with_role("time", "weight", "exposure", "known_at", "after"),
        }
        settled |= {*protocol.derived, *protocol.with_role("group")}
        settled |= {name for name in protocol.texts if frame[name].nunique() * _FEW_ROWS > len(frame)}
        # Beside a time, a group crosses the split unless it is declared new.
        settled -= {*protocol.with_role("group")} if protocol.time and not protocol.new_groups else set()
        unread = [name for name in frame.columns if name not in {*protocol.features, *protocol.side_inputs}]
        chosen = {*self._sample.inputs, *self._sample.by_association(unread)[:MOST_INPUTS]} - settled
        return [name for name in frame.columns if name in chosen]

    @cached_property
    def _groups(self) -> list[Suspect]:
        """The suspects. Of the strongest, the one that a person would name comes first."""
        groups = [group for group in suspect_groups(self._sample, self._columns) if self._may_be_new(group)]

        def rank(group: Suspect) -> tuple[bool, bool, bool, bool, float]:
            name, is_plain = group.structure.columns[0], not group.structure.formula
            is_strong = group.strength > _AS_STRONG * groups[0].strength
            order = -group.codes.max() if is_strong else group.strength
            return is_strong, can_be_a_label(self._sample.frame[name]), names_an_id(name), is_plain, order

        return sorted(groups, key=rank, reverse=True)

    def _may_be_new(self, group: Suspect) -> bool:
        """Whether it could take other values. A few settings of a number, or the weekdays, are all there."""
        name, column = group.structure.written, group.structure.values(self._sample)
        if is_text(column):
            return (
                not column.dropna()[:FEWEST_ROWS].astype(str).str.fullmatch(rf"(?i)({_CALENDAR})[a-z]*").all()
            )
        is_a_setting = group.codes.max() < LONGEST_CYCLE and name in self._sample.inputs
        return not is_date(column) and (names_an_id(name) or not is_a_setting)

    @cached_property
    def _near(self) -> Neighbours | None:
        near = close_neighbours(self.whole, self._sample) if self.may_have_copies else None
        # Later rows have the looser neighbours that new rows will have.
        return None if near and self.whole.time and near.crowding > 2 * _TIGHT else near

    @cached_property
    def _recall(self) -> Comparison:
        assert self._near
        return Probe(self._near.table).new_groups(self._near.clusters).with_recall(self._near.recalled)

    @property
    def _are_near_copies(self) -> bool:
        return self._near is not None and (self._near.crowding < _TIGHT or self._recall.gain > _GROSS)

    @cached_property
    def _coordinates(self) -> tuple[str, ...]:
        numbers = [name for name in self._columns if is_number(self._sample.frame[name])]
        return named_coordinates(numbers) or next(suspect_coordinates(self._sample, numbers), ())

    @property
    def _blocks(self) -> Structure:
        return grid(self.whole.frame, self._coordinates)
