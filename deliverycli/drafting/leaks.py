"""Acts on what the audit would stop at: near copies, and features that come from many rows' targets."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Ints
from deliverycli.data.rows import Rows
from deliverycli.drafting.draft import Draft
from deliverycli.drafting.roles import IF_KNOWN
from deliverycli.expressions.syntax import in_formula
from deliverycli.profiling.derived import derived_features
from deliverycli.profiling.names import names_something_earlier
from deliverycli.profiling.near_copies import flattering_copies
from deliverycli.profiling.statistics import FEWEST_ROWS, codes_of, is_date
from deliverycli.wording import listing

_KEPT_TOGETHER = 0.95  # of the pairs of copies; the rest flatter by a few percent at most
_LARGEST_GROUP = 0.05  # of the rows, so that the test holds many groups
_MOST_COLUMNS = 6  # in a formula that someone has to read


def propose_copies(draft: Draft, train: Rows) -> bool:
    """Says whether it added a group that keeps near copies together, which moves the split."""
    features = draft.with_role("feature")
    if draft.time or not features or len(train) < FEWEST_ROWS:
        return False
    if not (found := flattering_copies([train], draft.target, features)):
        return False
    reason = f"{found.share:.0%} of rows have a near copy, which a model would recall"
    if draft.with_role("group") or not (names := _shared_by_copies(draft, train.frame, found.pairs)):
        draft.columns[draft.target].ask(
            f"The audit will stop, because {reason}. Can you remove the copies, or add a column that "
            "names their original, with role: group?"
        )
        return False
    formula = ", ".join(map(in_formula, names))
    reason = f"{reason}; copies agree in {listing(names)}"
    draft.derive("copies", f"concat({formula})" if names[1:] else formula, reason, role="group")
    draft.data.pop("key", None)
    return True


def _shared_by_copies(draft: Draft, frame: pd.DataFrame, pairs: Ints) -> list[str]:
    """The fewest columns in which copies agree and other rows seldom do, if there are any."""
    names = [name for name in draft.with_role("feature", "ignore", "after") if not is_date(frame[name])]
    coded = {name: codes_of(frame[name]) + 1 for name in [*names, draft.target]}
    shared: list[str] = []
    groups = np.zeros(len(frame), np.int64)
    for name in sorted(coded, key=lambda name: (name == draft.target, -coded[name].max())):
        finer = pd.factorize(groups * (len(frame) + 1) + coded[name])[0]
        has_room = len(shared) < _MOST_COLUMNS or name == draft.target
        if has_room and finer.max() > groups.max() and np.mean(np.equal(*finer[pairs])) >= _KEPT_TOGETHER:
            shared, groups = [*shared, name], finer
            if np.bincount(groups).max() <= _LARGEST_GROUP * len(frame):
                return shared
    return []


def propose_derived(draft: Draft, train: pd.DataFrame, positions: Ints) -> None:
    for derived in derived_features(train, draft.target, draft.with_role("feature"), draft.time, positions):
        line, reason = draft.columns[derived.column], f"it {derived.evidence}"
        if derived.may_be_known:
            if not names_something_earlier(derived.column):
                line.propose(reason, IF_KNOWN, role="after")
        elif len(draft.with_role("feature")) > 1:
            question = "Can you work it out again from earlier rows alone? Only then remove its role."
            line.propose(reason, question, role="after")
        else:
            line.ask(f"The audit will stop, because {reason}. Is there another feature?")
