"""How errors grow with the time that has passed since the last fitted row."""

import numpy as np

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import AnyFrame
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.evaluation.records import Growth

_RISES = np.array([0, 0.1, 0.25, 0.5, 1, 2, 4])  # of the squared error, over the longest lead that was seen


def growth_at(growth: Growth, frame: AnyFrame) -> Floats:
    """Each row's multiplier. Squared errors grow in proportion to the lead, as those of a random walk do."""
    name = growth.column
    times = numbers_of(frame[name]) if name and name in frame else np.full(len(frame), np.nan)
    lead = np.where(np.isnan(times), growth.usual_lead, np.maximum(times - growth.origin, 0))
    return np.sqrt(1 + growth.rate * lead)


def leads(times: Floats, windows: Ints) -> Floats:
    """The time since the start of each row's window, where its fit ended."""
    starts = np.full(windows.max() + 1, np.inf)
    np.fmin.at(starts, windows, times)
    return np.nan_to_num(times - starts[windows])


def learn_rate(errors: Floats, lead: Floats, windows: Ints) -> float:
    """The likeliest rate, if the errors are exponential and each window has a scale of its own."""
    if not lead.any():
        return 0.0

    def misfit(rate: float) -> float:
        scale = np.sqrt(1 + rate * lead)
        totals = np.bincount(windows, errors / scale)[windows]
        return np.sum(np.log(totals * scale, out=np.zeros(len(scale)), where=totals > 0))

    return float(min(_RISES / lead.max(), key=misfit))
