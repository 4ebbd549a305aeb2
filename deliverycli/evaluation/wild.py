"""The few values that lie further from the rest than the rest are wide, as mistyped ones do."""

import numpy as np

from deliverycli.arrays import Floats

_FEWEST_OTHERS = 100  # among fewer, a long tail looks wild
_FEWEST_STEPS = 5  # between the other values; a scale with fewer has no ordinary width


def wild_values(values: Floats, fewest: int, most: int) -> Floats:
    """The highest, in order, if there are from `fewest` to `most` of them. No value may be a gap."""
    ordered = np.sort(values)
    first = max(_FEWEST_OTHERS, len(ordered) - most)
    cuts = np.arange(first, len(ordered) - fewest + 1)
    if not len(cuts) or np.count_nonzero(ordered[1:first] > ordered[: first - 1]) < _FEWEST_STEPS:
        return ordered[:0]
    halves = ordered / 2  # so that no difference overflows
    far = cuts[halves[cuts] - halves[cuts - 1] > halves[cuts - 1] - halves[0]]
    return ordered[far[0] :] if len(far) else ordered[:0]
