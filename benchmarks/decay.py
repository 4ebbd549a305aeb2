"""How often `monitor` raises a false alarm in a year, and how often it catches a 20% rise in MAE.

    python benchmarks/decay.py [YEARS] [SEED]

Errors are simulated, and judged by the code that the command uses. In a *kept* year one model is checked
twelve times on all the rows since its test. In a *retrained* year each month is checked against the month
before, which was its model's test. A rise starts *at once* after the test, or *late*, after six sound months,
and counts as caught if the check after 500 more rows alarms.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.signal import lfilter

from deliverycli.arrays import Floats
from deliverycli.evaluation.decay import Noise, RowErrors, noise_of, rises

RISE, WITHIN, MONTHS = 1.2, 500, 12

Draw = Callable[[np.random.Generator, int], Floats]


def lasting(memory: float, generator: np.random.Generator, rows: int) -> Floats:
    """Normal errors, each of which keeps this share of the one before."""
    return np.asarray(lfilter([1], [1, -memory], generator.normal(size=rows + 500))[500:])


def hard_days(generator: np.random.Generator, rows: int) -> Floats:
    """Each run of 24 rows has a scale of its own."""
    return generator.normal(size=rows) * generator.lognormal(0, 0.4, rows // 24 + 1).repeat(24)[:rows]


# The errors, whether they have times, and the rows in the test and in a month.
CASES: dict[str, tuple[Draw, bool, int, int]] = {
    "normal": (lambda g, n: g.normal(size=n), False, 500, 500),
    "normal, large test": (lambda g, n: g.normal(size=n), False, 2000, 500),
    "normal, small test": (lambda g, n: g.normal(size=n), False, 100, 100),
    "normal, dated": (lambda g, n: g.normal(size=n), True, 500, 500),
    "normal, dated, large test": (lambda g, n: g.normal(size=n), True, 2000, 500),
    "Laplace, large test": (lambda g, n: g.laplace(size=n), False, 2000, 500),
    "lognormal": (lambda g, n: g.lognormal(size=n), False, 200, 500),
    "memory 0.8": (partial(lasting, 0.8), True, 720, 720),
    "memory 0.97": (partial(lasting, 0.97), True, 720, 720),
    "hard days": (hard_days, True, 720, 720),
}


def row_errors(residuals: Floats, is_dated: bool) -> RowErrors:
    places = np.arange(len(residuals))
    return RowErrors(np.abs(residuals), np.ones(len(places)), places, places * 1.0 if is_dated else None)


def one_year(generator: np.random.Generator, draw: Draw, is_dated: bool, test: int, month: int) -> list[bool]:
    """Whether it alarmed: kept, retrained, on a rise at once, and on a late one."""
    tested, new = np.split(draw(generator, test + MONTHS * month), [test])
    months = np.split(new, MONTHS)

    def noise(residuals: Floats) -> Noise:
        return noise_of(row_errors(residuals, is_dated))

    def alarms(reference: Noise, residuals: Floats) -> bool:
        return any(rise.is_decay for rise in rises(reference, row_errors(residuals, is_dated)))

    first, sound = noise(tested), 6 * month
    return [
        any(alarms(first, new[: number * month]) for number in range(1, MONTHS + 1)),
        any(alarms(noise(before), now) for before, now in zip([tested, *months], months, strict=False)),
        alarms(first, RISE * new[:WITHIN]),
        alarms(first, np.append(new[:sound], RISE * new[sound : sound + WITHIN])),
    ]


def main(years: int = 1000, seed: int = 1) -> None:
    print("| Errors | Test rows | A month | False alarms, kept | Retrained | Caught at once | Late |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, (draw, is_dated, test, month) in CASES.items():
        generator = np.random.default_rng(seed)
        shares = np.mean([one_year(generator, draw, is_dated, test, month) for _ in range(years)], axis=0)
        print(f"| {name} | {test:,} | {month} | {' | '.join(f'{s:.1%}' for s in shares)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
