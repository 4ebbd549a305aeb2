"""How often `monitor` raises a false alarm in a year, and how often it catches a rise in the error.

    python benchmarks/decay.py [YEARS] [SEED]

Errors are simulated, and judged by the code that the command uses. A test is one month long, and the three
months before it are the backtests. In a *kept* year one model is checked twelve times, on all the rows since
its test. In a *retrained* year each month is the next one's test. A rise lasts for the month after the test:
the errors are multiplied, or *biased* by three times their mean size. *Steady* is the share of months without
a rise that are called so.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.signal import lfilter

from deliverycli.arrays import Floats
from deliverycli.evaluation.monitor.decay import RowErrors, Status, judge, reference_of, summarise

MONTHS = 12
BACKTEST_MONTHS = 3
LEVEL = 0.9  # of the prediction intervals, which are calibrated on the backtests

Draw = Callable[[np.random.Generator, int], Floats]


def normal(generator: np.random.Generator, rows: int) -> Floats:
    return generator.normal(size=rows)


def autoregressive(memory: float, generator: np.random.Generator, rows: int) -> Floats:
    """Normal errors, each of which keeps this share of the one before."""
    return np.asarray(lfilter([1], [1, -memory], generator.normal(size=rows + 500))[500:])


def shared_shocks(share: float, memory: float, generator: np.random.Generator, rows: int) -> Floats:
    """Ten stores a week, with this share of the variance in a shock that they all have."""
    shocks = autoregressive(memory, generator, rows // 10) * np.sqrt(share * (1 - memory**2))
    return shocks.repeat(10) + np.sqrt(1 - share) * generator.normal(size=rows)


def hard_days(generator: np.random.Generator, rows: int) -> Floats:
    """Each run of 24 rows has a scale of its own."""
    return generator.normal(size=rows) * generator.lognormal(0, 0.4, rows // 24).repeat(24)


# The errors, the rows in a month, and the rows at each time, or 0 for rows without a time.
CASES: dict[str, tuple[Draw, int, int]] = {
    "Daily, normal": (normal, 30, 1),
    "Daily, Student's t with 4 degrees of freedom": (lambda g, n: g.standard_t(4, n), 30, 1),
    "Daily, each keeps 0.5 of the last": (partial(autoregressive, 0.5), 30, 1),
    "Ten stores by four weeks, half the variance shared": (partial(shared_shocks, 0.5, 0), 40, 10),
    "The same, with 80% shared": (partial(shared_shocks, 0.8, 0), 40, 10),
    "Half shared, and a shock keeps 0.5 of the last": (partial(shared_shocks, 0.5, 0.5), 40, 10),
    "No dates, normal": (normal, 500, 0),
    "No dates, lognormal": (lambda g, n: g.lognormal(size=n), 500, 0),
    "Twenty rows a day, normal": (normal, 600, 20),
    "Hourly, each keeps 0.8 of the last": (partial(autoregressive, 0.8), 720, 1),
    "Hourly, each keeps 0.97 of the last": (partial(autoregressive, 0.97), 720, 1),
    "Hourly, each day has its own scale": (hard_days, 720, 1),
}


def one_year(generator: np.random.Generator, draw: Draw, month: int, each_time: int) -> list[bool]:
    """What happened in one year, in the order of the table's columns."""
    residuals, is_series = draw(generator, (BACKTEST_MONTHS + 1 + MONTHS) * month), each_time > 0

    def checker(tested: int) -> Callable[..., Status]:
        """For the model that was tested on this month: its status some months on, with changed errors."""
        first = tested - BACKTEST_MONTHS
        half_width = np.quantile(np.abs(residuals[first * month : tested * month]), LEVEL)

        def errors(start: int, months: int, times: float = 1, bias: float = 0) -> RowErrors:
            places = np.arange(start * month, (start + months) * month)
            own = times * residuals[places] + bias
            misses, clusters = np.abs(own) > half_width, places // (each_time or 1)
            return RowErrors(np.abs(own), own, misses * 1.0, np.ones(len(own)), clusters * 1.0)

        def status(months: int, **change: float) -> Status:
            return judge(test["error"], reference, errors(tested + 1, months, **change), is_series).status

        test = summarise(errors(tested, 1), is_series)
        reference, _ = reference_of(test, errors(first, BACKTEST_MONTHS), is_series)
        return status

    kept = checker(BACKTEST_MONTHS)
    return [
        any(kept(months) == "decayed" for months in range(1, MONTHS + 1)),
        any(checker(BACKTEST_MONTHS + later)(1) == "decayed" for later in range(MONTHS)),
        kept(1, times=1.2) == "decayed",
        kept(1, times=2) == "decayed",
        kept(1, bias=3 * np.abs(residuals).mean()) == "decayed",
        kept(1) == "steady",
    ]


def main(years: int = 1000, seed: int = 1) -> None:
    print("| Errors | Rows a month | False alarms, kept | Retrained | Up 20% | Doubled | Biased | Steady |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, (draw, month, each_time) in CASES.items():
        generator = np.random.default_rng(seed)
        shares = np.mean([one_year(generator, draw, month, each_time) for _ in range(years)], axis=0)
        print(f"| {name} | {month} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
