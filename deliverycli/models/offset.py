"""Learning the change from an offset, such as a lag, since trees cannot follow a level that moves."""

import numpy as np

from deliverycli.arrays import Floats


def changes(observed: Floats, offsets: Floats, transform: str | None) -> Floats:
    """Differences, or the logarithms of ratios. A row without an offset gets their median."""
    offsets = _usable(offsets, transform)
    found = np.log(observed / offsets) if transform else observed - offsets
    is_known = ~np.isnan(found)
    return np.where(is_known, found, np.median(found[is_known]) if is_known.any() else 0.0)


def from_changes(predicted: Floats, offsets: Floats, fill: float, transform: str | None) -> Floats:
    """`predicted` holds differences, or ratios."""
    offsets = np.nan_to_num(_usable(offsets, transform), nan=fill)
    return predicted * offsets if transform else predicted + offsets


def _usable(offsets: Floats, transform: str | None) -> Floats:
    return np.where(offsets > 0, offsets, np.nan) if transform else offsets
