"""The target's transforms: when to fit its logarithm, and how to learn it from an offset and in a scale."""

from typing import NamedTuple

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.models.encoding import EncodedFrame, Encoding
from deliverycli.protocol.candidates import Candidate

LARGEST = 1e150
"""The most that a model of the logarithm predicts. An overflow would spend a test for no result."""
_MARKED_SKEWNESS = 1.0  # the usual bound


def suits_log(target: Floats) -> bool:
    """Whether the target is positive with a skewness over 1, so that a model of its logarithm may help."""
    if not 0 < target.min() < target.max():
        return False
    scaled = target / target.max()  # so that no power can overflow
    centred = scaled - scaled.mean()
    variance = np.mean(centred * centred)
    return bool(np.mean(centred * centred * centred) > _MARKED_SKEWNESS * variance * np.sqrt(variance))


class Form(NamedTuple):
    """How some rows' targets become what a model learns, and back."""

    is_log: bool
    offsets: Floats | None  # with any that is missing filled in; above 0 under the log
    scales: Floats | float

    def learned(self, rates: Floats) -> Floats:
        if self.offsets is not None:
            rates = rates / self.offsets if self.is_log else rates - self.offsets
        return (np.log(rates) if self.is_log else rates) / self.scales

    def rates(self, scaled: Floats) -> Floats:
        """The inverse of `learned`, of values that are already multiplied by `scales`."""
        if not self.is_log:
            return scaled if self.offsets is None else scaled + self.offsets
        return np.minimum(np.exp(scaled) * (1.0 if self.offsets is None else self.offsets), LARGEST)


def form_of(candidate: Candidate, encoding: Encoding, rows: EncodedFrame) -> Form:
    """The candidate's form in these rows. The training median stands in for an unusable offset or scale."""

    def filled(name: str, is_divisor: bool) -> Floats:
        values, fill = rows.numbers(name), encoding.fill(name)
        if is_divisor:
            return np.where(values > 0, values, fill if fill > 0 else 1.0)
        return np.where(np.isnan(values), fill, values)

    offset, scale, is_log = candidate.offset, candidate.scale, candidate.is_on_log
    return Form(is_log, filled(offset, is_log) if offset else None, filled(scale, True) if scale else 1.0)
