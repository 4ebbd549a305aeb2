"""Judging what each earlier test and look means for a study's test rows. `ledger.rule` then decides.

1. A test counts by the share of these test rows that were in any of its splits. Its reserve was not scored.
2. A blind export of test inputs does not count, and is only stated.
3. The study's own select and export do not count, as its split kept their rows apart from the test and the
   reserve. A select does count if the test rows came ready-made.
4. The study's own `predict` of sealed rows counts for all of them.
5. Any other look counts by the share of the test rows that it held.
6. A look by `monitor` is harmless unless a choice has changed since, or its rows have been deleted.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deliverycli.data.units import input_columns
from deliverycli.format_1.records import Format1Fingerprints, Format1Look
from deliverycli.format_1.rows import Format1Rows, may_hold
from deliverycli.ledger.local_state import LocalState
from deliverycli.ledger.records import Claim, Fingerprints, Look, Overlap, UseStep
from deliverycli.ledger.rule import SMALL_SHARE, Reuse, reuse_by_look, reuse_by_monitoring, reuse_by_test
from deliverycli.protocol.sources import Files
from deliverycli.seal.custody import age
from deliverycli.seal.keys import COVERED, frame_hashes
from deliverycli.seal.looks import changed_since, noted_keys
from deliverycli.seal.overlap import Shares, among, is_among, keys_of, overlap, with_scored
from deliverycli.seal.sealed_rows import SealedKeys, Splits
from deliverycli.store.splits import load_development
from deliverycli.store.study import Study
from deliverycli.wording import listing


@dataclass(frozen=True)
class PriorUse:
    """An earlier test or look, with what it means for these test rows."""

    reuse: Reuse
    overlap: Overlap
    look: Look | None = None
    changed: tuple[str, ...] = ()  # the choices that were made after a look by `monitor`

    @property
    def doubt(self) -> str:
        if self.overlap.step == "test":
            return f"{self.overlap}, for another or a rescaled target"
        if self.changed:
            return f"{self.overlap}, and {listing(self.changed)} changed after that"
        return str(self.overlap)


@dataclass
class Matcher:
    """Compares one study's rows with earlier tests and looks."""

    study: Study
    keys: SealedKeys
    splits: Callable[[], Splits]  # called only if something of format 1 has to be compared

    @cached_property
    def format_1_rows(self) -> Format1Rows:
        return Format1Rows(self.study.protocol, self.splits())

    def scored(self, earlier: Claim) -> PriorUse:
        """Rule 1: what an earlier claim means for the test rows."""
        data = self.study.protocol.data
        is_random = isinstance(data, Files) and not data.test_path and not self.study.protocol.time
        if not isinstance(earlier.rows, Format1Fingerprints):
            rows = self._all_keys(earlier) or earlier.rows
            if self._is_reserve_of(rows):
                shares = Shares()
            else:
                # Beside a reserve, the other rows are expected to have been scored, and say nothing of it.
                is_second = rows.reserve and (self.keys.is_reserve or data.round)
                shares = with_scored(self.keys.rows, rows, is_random and not is_second)
        elif may_hold(earlier.rows.sketch, self.keys.header.columns):
            shares = Shares(*self.format_1_rows.scored(earlier.rows, is_random))
        else:
            shares = Shares()
        return PriorUse(reuse_by_test(*shares), self._found(earlier, "test", shares.any_target))

    def builds_on(self, earlier: Claim) -> bool:
        """Whether this study is trained on rows of the earlier one, whatever both are called."""
        known = earlier.keys
        return known is not None and is_among(self.keys.rows.development, known.test, known.development)

    def looked_at(self, looks: Iterable[Look]) -> Iterator[PriorUse]:
        """What each look that counts means for the test rows, including those that format 1 noted."""
        for look in filter(self._counts, looks):
            share = self._share_seen(look)
            found = self._found(look, look.step, share)
            if look.choices is None:
                yield PriorUse(reuse_by_look(share, disclosed=look.disclosure is not None), found, look)
            elif share:
                changed = self._chosen_since(look)
                yield PriorUse(reuse_by_monitoring(share, bool(changed)), found, look, changed)
        yield from self._format_1_looks()

    def exported(self, looks: Iterable[Look]) -> str | None:
        """The date on which these test rows' inputs first went to an outsider, if they did."""
        test, blind = self.keys.rows.test, (look for look in looks if look.step == "blind")
        return next(
            (one.date for one in blind if one.beside == test.digest or is_among(test, one.sketch)), None
        )

    @property
    def _is_ready_made(self) -> bool:
        return isinstance(self.study.protocol.data, Files) and bool(self.study.protocol.data.test_path)

    def _is_reserve_of(self, earlier: Fingerprints) -> bool:
        """Whether the test rows are the very ones that an earlier study's own split kept in reserve."""
        test, reserve = self.keys.rows.test, earlier.reserve
        if reserve is None or reserve.digest != test.digest or self._is_ready_made:
            return False
        return overlap([test], [reserve]).same_target > 1 - SMALL_SHARE

    def _counts(self, look: Look) -> bool:
        """Rules 2 and 3: whether a look can cost the test anything."""
        if self.keys.rows.test.digest not in (look.beside, look.reserved):
            return look.step != "blind"
        return self._is_ready_made if look.step == "select" else look.step not in ("blind", "export")

    def _share_seen(self, look: Look) -> float:
        """Rules 4 and 5: the share of the test rows that a look held."""
        test = self.keys.rows.test
        is_own_prediction = look.step == "predict" and look.beside == test.digest
        return 1.0 if is_own_prediction else overlap([test], [look.sketch]).any_target

    def _chosen_since(self, look: Look) -> tuple[str, ...]:
        """Rule 6: the names of the choices that were made after a look by `monitor`."""
        if changed := changed_since(look, self.study):
            return tuple(changed)
        were_deleted = look.as_declared and self._lacks_rows_of(look)
        return ("the set of monitored rows in the data",) if were_deleted else ()

    def _format_1_looks(self) -> Iterator[PriorUse]:
        # Under a custodian's seal, the analyst has no test rows to compare.
        for look in LocalState().format_1_looks() if self.keys.rows.test.samples else ():
            if may_hold(look.sketch, self.keys.header.columns):
                share = self.format_1_rows.looked_at(look.sketch, self._is_ready_made)
                yield PriorUse(reuse_by_look(share, disclosed=False), self._found(look, look.step, share))

    def _lacks_rows_of(self, look: Look) -> bool:
        """Whether over `SMALL_SHARE` of a look's rows are in no split, as when bad days were deleted."""
        rows = self.keys.rows
        if overlap([look.sketch], [rows.test, rows.development]).any_target >= 1 - SMALL_SHARE:
            return False
        # The development rows' sketch is only a sample, so the rows themselves decide.
        development = frame_hashes(load_development(self.study).frame, input_columns(self.study.protocol))
        known = np.sort(np.append(development, keys_of(rows.test, "inputs") & COVERED))
        sought = keys_of(look.sketch, "inputs") & COVERED
        return int(np.count_nonzero(~among(sought, known))) > SMALL_SHARE * len(sought)

    def _all_keys(self, earlier: Claim) -> Fingerprints | None:
        """The full keys of a custodian's claim, from this machine's note or by decrypting; else None."""
        if earlier.encrypted_rows is None:
            return None
        if noted := noted_keys(earlier):
            return noted
        content = age.decrypt(earlier.encrypted_rows, self.study.key) if self.study.key else None
        return Fingerprints.model_validate_json(content) if content else None

    def _found(self, use: Claim | Look | Format1Look, step: UseStep, share: float) -> Overlap:
        return Overlap(
            study=use.study, date=use.date, rows=round(share * self.keys.rows.test.rows), step=step
        )
