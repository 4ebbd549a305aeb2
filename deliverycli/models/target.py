"""The target's transforms: when to fit its logarithm, and how to learn it from an offset and in a scale."""

import numpy as np

from deliverycli.arrays import Floats

_MARKED_SKEWNESS = 1.0  # the usual bound


def suits_log(target: Floats) -> bool:
    """Whether the target is positive with a skewness over 1, so that a model of its logarithm may help."""
    if not 0 < target.min() < target.max():
        return False
    scaled = target / target.max()  # so that no power can overflow
    centred = scaled - scaled.mean()
    variance = np.mean(centred * centred)
    return bool(np.mean(centred * centred * centred) > _MARKED_SKEWNESS * variance * np.sqrt(variance))


def changes(observed: Floats, offsets: Floats, transform: str | None) -> Floats:
    """Each target less its offset, or under the log the logarithm of their ratio.

    A row without a usable offset gets the median of the others.
    """
    found = np.log(observed / np.where(offsets > 0, offsets, np.nan)) if transform else observed - offsets
    is_known = ~np.isnan(found)
    return np.where(is_known, found, np.median(found[is_known]) if is_known.any() else 0.0)


def from_changes(predicted: Floats, offsets: Floats, fill: float, is_ratio: bool) -> Floats:
    """Predictions in the target's unit, from differences or ratios. `fill` replaces a missing offset."""
    return predicted * positive(offsets, fill) if is_ratio else predicted + np.nan_to_num(offsets, nan=fill)


def positive(values: Floats, fill: float) -> Floats:
    """The values, with `fill` for each that is missing or not above 0, or with 1 if `fill` is not either."""
    return np.where(values > 0, values, fill if fill > 0 else 1.0)
