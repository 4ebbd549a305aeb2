"""Predicted against observed sums: overall, by tenth of the prediction, and within levels and periods."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import Rows, numbers_of, values_of
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import rates_to_rank, score
from deliverycli.evaluation.monitor.periods import periods_of
from deliverycli.evaluation.records import Total, Totals, TotalsBy
from deliverycli.expressions.functions import as_text
from deliverycli.protocol.schema import Protocol
from deliverycli.stats import centred_ranks, combined_codes

_MOST_LEVELS = 200  # that are stored for one column; all count towards its error


def totals_of(protocol: Protocol, rows: Rows, predicted: Floats, baseline: Floats) -> Totals | None:
    """The weighted sums; None if they overflow. Equal predictions share a tenth, so there may be fewer."""
    frame, loss = rows.frame, Loss.of(protocol, rows.frame)
    observed = numbers_of(frame[protocol.target])
    exposure = loss.of_rates().weighted(np.ones(len(rows)))
    figures = {
        "exposure": exposure,
        "predicted": loss.weighted(predicted),
        "observed": loss.weighted(observed),
    }
    with np.errstate(over="ignore"):
        if not all(np.isfinite(np.abs(values).sum()) for values in figures.values()):
            return None

    def summed(codes: Ints, names: list[str]) -> list[Total]:
        sums = {key: np.bincount(codes, values) for key, values in figures.items()}
        return [
            Total(name=names[code], n=int(size), **{key: values[code] for key, values in sums.items()})
            for code, size in enumerate(np.bincount(codes))
            if size
        ]

    def within(name: str) -> TotalsBy:
        codes, levels = pd.factorize(frame[name], use_na_sentinel=False)
        names = ["missing" if pd.isna(level) else level for level in as_text(values_of(pd.Series(levels)))]
        largest = sorted(summed(codes, names), key=lambda total: -abs(total.observed))[:_MOST_LEVELS]
        return _in_cells(protocol, rows, codes, [observed, predicted, baseline], tuple(largest))

    (whole,) = summed(np.zeros(len(rows), np.int64), ["all rows"])
    middles = 0.5 + centred_ranks(rates_to_rank(predicted, loss), exposure / whole.exposure)
    tenths = summed(np.minimum(10 * middles, 9).astype(np.int64), [str(place) for place in range(1, 11)])
    top = tenths[-1]
    return Totals(
        whole=whole,
        tenths=tuple(tenths),
        lift=(top.observed / top.exposure) / (whole.observed / whole.exposure)
        if whole.observed > 0
        else None,
        by={name: within(name) for name in protocol.test.totals_by or () if name in frame},
    )


def across_series(protocol: Protocol, rows: Rows, predicted: Floats, baseline: Floats) -> TotalsBy:
    """The error of the sum of all series at each time."""
    values = [numbers_of(rows.frame[protocol.target]), predicted, baseline]
    return _in_cells(protocol, rows, np.zeros(len(rows), np.int64), values)


def _in_cells(
    protocol: Protocol, rows: Rows, codes: Ints, values: list[Floats], levels: tuple[Total, ...] = ()
) -> TotalsBy:
    """The error of the sums by code and period, given observations, predictions and the baseline's."""
    cells, loss = combined_codes(codes, _periods(protocol, rows)), Loss.of(protocol, rows.frame)
    truth, *guesses = (np.bincount(cells, loss.weighted(each)).astype(float) for each in values)
    ours, theirs = (score("wape", truth, guess) for guess in guesses)
    has_periods = len(truth) > codes.max() + 1
    return TotalsBy(levels=levels, cells=len(truth), has_periods=has_periods, wape=ours, baseline_wape=theirs)


def _periods(protocol: Protocol, rows: Rows) -> Ints:
    """Each row's period: its own time in a forecast, and otherwise a day, week, month or longer."""
    if protocol.time is None or protocol.time not in rows.frame:
        return np.zeros(len(rows), np.int64)
    is_regular = protocol.horizon or protocol.series
    return pd.factorize(rows.frame[protocol.time])[0] if is_regular else periods_of(rows, protocol.time)
