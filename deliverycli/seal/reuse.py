"""What each earlier test and look means for a study's test rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deliverycli.data.units import input_columns
from deliverycli.format_1.records import Format1Fingerprints
from deliverycli.format_1.rows import Format1Rows, may_hold
from deliverycli.ledger.local_state import LocalState
from deliverycli.ledger.records import Claim, Fingerprints, Look, Overlap
from deliverycli.ledger.rule import SMALL_SHARE, Reuse, reuse_by_look, reuse_by_monitoring, reuse_by_test
from deliverycli.protocol.sources import Files
from deliverycli.seal.custody import age
from deliverycli.seal.keys import COVERED, frame_hashes
from deliverycli.seal.looks import changed_since, noted_keys
from deliverycli.seal.overlap import Shares, among, keys_of, overlap, with_scored
from deliverycli.seal.sealed_rows import SealedKeys, Splits
from deliverycli.store.splits import load_development
from deliverycli.store.study import Study
from deliverycli.wording import listing


@dataclass(frozen=True)
class PriorUse:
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
    study: Study
    keys: SealedKeys
    splits: Callable[[], Splits]  # called only if something of format 1 has to be compared

    @cached_property
    def format_1_rows(self) -> Format1Rows:
        return Format1Rows(self.study.protocol, self.splits())

    def scored(self, earlier: Claim) -> PriorUse:
        data = self.study.protocol.data
        is_random = isinstance(data, Files) and not data.test_path and not self.study.protocol.time
        if not isinstance(earlier.rows, Format1Fingerprints):
            shares = with_scored(self.keys.rows, self._all_keys(earlier) or earlier.rows, is_random)
        elif may_hold(earlier.rows.sketch, self.keys.header.columns):
            shares = Shares(*self.format_1_rows.scored(earlier.rows, is_random))
        else:
            shares = Shares()
        found = Overlap(
            study=earlier.study, date=earlier.date, rows=self._rows(shares.any_target), step="test"
        )
        return PriorUse(reuse_by_test(*shares), found)

    def builds_on(self, earlier: Claim) -> bool:
        """Whether this study is trained on rows of the earlier one, whatever both are called."""
        if isinstance(earlier.rows, Format1Fingerprints):
            return False
        known = [earlier.rows.test, earlier.rows.development]
        return overlap([self.keys.rows.development], known).any_target > SMALL_SHARE

    def looked_at(self, looks: Iterable[Look]) -> Iterator[PriorUse]:
        """A study's own development rows count only if its test rows came ready-made."""
        test, data = self.keys.rows.test, self.study.protocol.data
        is_ready_made = isinstance(data, Files) and bool(data.test_path)
        for look in looks:
            is_own = look.beside == test.digest
            if look.step == "blind" or (is_own and look.step == "export"):
                continue
            if is_own and look.step == "select" and not is_ready_made:
                continue
            is_same = is_own and look.step == "predict"
            share = 1.0 if is_same else overlap([test], [look.sketch]).any_target
            found = Overlap(study=look.study, date=look.date, rows=self._rows(share), step=look.step)
            if look.choices is None:
                yield PriorUse(reuse_by_look(share, disclosed=look.disclosure is not None), found, look)
            elif share:
                changed = tuple(changed_since(look, self.study))
                if not changed and look.as_declared and self._lacks_rows_of(look):
                    changed = ("the set of monitored rows in the data",)
                yield PriorUse(reuse_by_monitoring(share, bool(changed)), found, look, changed)
        # An analyst has no test rows to compare with what format 1 noted.
        for use in LocalState().format_1_looks() if test.samples else ():
            if may_hold(use.sketch, self.keys.header.columns):
                share = self.format_1_rows.looked_at(use.sketch, is_ready_made)
                found = Overlap(study=use.study, date=use.date, rows=self._rows(share), step=use.step)
                yield PriorUse(reuse_by_look(share, disclosed=False), found)

    def exported(self, looks: Iterable[Look]) -> str | None:
        """When these test rows' inputs first went to an outsider, which costs no standing."""
        test = self.keys.rows.test
        for look in (look for look in looks if look.step == "blind"):
            if look.beside == test.digest or overlap([test], [look.sketch]).any_target > SMALL_SHARE:
                return look.date
        return None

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
        """Those of a custodian's claim: from this machine's note if it made the claim, else by the key."""
        if earlier.encrypted_rows is None:
            return None
        if noted := noted_keys(earlier):
            return noted
        content = age.decrypt(earlier.encrypted_rows, self.study.key) if self.study.key else None
        return Fingerprints.model_validate_json(content) if content else None

    def _rows(self, share: float) -> int:
        return round(share * self.keys.rows.test.rows)
