"""The half of the tables that is only reported. Whoever works on the checks should not read on."""

import numpy as np
import pandas as pd

from benchmarks.trap_tables.kit import (
    TARGET,
    daily,
    in_groups,
    independent,
    over_time,
    unknown_later,
    useless_later,
    with_copies,
)

FRENCH_MONTHS = ["janv", "févr", "mars", "avr", "mai", "juin", "juil", "août", "sept", "oct", "nov", "déc"]


def unix_milliseconds(generator):
    def spell(times):
        return {"timestamp": times.as_unit("ms").astype("int64") + generator.integers(0, 10**7, len(times))}

    return over_time(generator, spell, "D", 150, 8, "shuffled")


def french_months(generator):
    def spell(times):
        return {"month": [f"{FRENCH_MONTHS[time.month - 1]} {time.year}" for time in times]}

    return over_time(generator, spell, "MS", 72, 15)


def fiscal_periods(generator):
    return over_time(
        generator, lambda times: {"period": times.strftime("FY%y-P%m")}, "MS", 72, 15, "shuffled"
    )


def days_counted(generator):
    return over_time(generator, lambda times: {"day": (times - times[0]).days + 1}, "D", 180, 7, "shuffled")


def year_and_day(generator):
    return over_time(generator, lambda times: {"year": times.year, "day": times.dayofyear}, "5D", 220, 6)


def packed_dates(generator):
    return over_time(generator, lambda times: {"date": times.strftime("%Y%m%d")}, "D", 160, 7, "newest first")


def year_and_month_name(generator):
    def spell(times):
        return {"month": times.month_name(), "year": times.year}

    return over_time(generator, spell, "MS", 84, 14, "shuffled")


def decimal_years(generator):
    def spell(times):
        return {"year": np.round(times.year + (times.dayofyear - 1) / 365, 3)}

    return over_time(generator, spell, "7D", 200, 5, "shuffled")


def dates_inside_codes(generator):
    def spell(times):
        return {"id": [f"INV-{time:%y%m%d}-{row:04}" for row, time in enumerate(times)]}

    return over_time(generator, spell, "D", 120, 10)


def newest_first_with_no_time(generator):
    return over_time(generator, lambda times: {}, "D", 100, 15, "newest first")


def hashed_ids(generator):
    def label(number):
        return {"customer": [f"{(n + 1) * 2654435761 % 2**32:08x}" for n in number]}

    return in_groups(generator, label, np.minimum(generator.geometric(0.18, 220), 25), False)


def places_with_no_id(generator):
    def label(number):
        latitude, longitude = generator.uniform(0, 2, (2, number.max() + 1)).round(4)
        return {"latitude": 60 + latitude[number], "longitude": 24 + longitude[number]}

    return in_groups(generator, label, [12] * 100, False)


def group_in_two_columns(generator):
    def label(number):
        return {"store": [f"S{n}" for n in number % 25], "person": number // 25}

    return in_groups(generator, label, [14] * 100)


def group_inside_the_id(generator):
    def label(number):
        visit = pd.Series(number).groupby(number).cumcount() + 1
        return {
            "id": [f"P{n:03}-{v}" for n, v in zip(number, visit, strict=True)],
            "weight": 50 + number / 10,
        }

    return in_groups(generator, label, [9] * 120)


def batches_of_uneven_size(generator):
    sizes = np.clip(generator.lognormal(2, 0.8, 110), 1, 40).astype(int)
    return in_groups(generator, lambda number: {"batch": 70_000 + 3 * number}, sizes, False)


def copies_rounded_apart(generator):
    def rounded(rows):
        coarse = generator.random((3, len(rows))) < 0.5
        names = ["distance", "weight", "height"]
        return {
            name: rows[name].mask(at, rows[name].round(1)) for name, at in zip(names, coarse, strict=True)
        }

    return with_copies(generator, rounded)


def relisted_at_another_price(generator):
    def relist(rows):
        visits = generator.integers(0, 500, len(rows))
        return {"visit": visits, TARGET: rows[TARGET] + generator.normal(0, 0.3, len(rows))}

    return with_copies(generator, relist, 500, 3)


def target_per_unit(generator):
    sample = independent(generator, lambda rows: {"rate": (rows[TARGET] / rows["size"]).round(3)}, 2000)
    return unknown_later(sample, "rate")


def rank_within_a_category(generator):
    def ranks(rows):
        return {"rank": (100 * rows.groupby("grade")[TARGET].rank(pct=True)).round(1)}

    return useless_later(generator, independent(generator, ranks), "rank")


def band_of_the_target(generator):
    def bands(rows):
        return {"band": pd.qcut(rows[TARGET], 12, labels=list("QWERTYUIOPAS")).astype(str)}

    return unknown_later(independent(generator, bands), "band")


def centred_average(generator):
    sample = daily(generator, lambda cost: {"average": cost.rolling(3, center=True).mean().round(2)})
    return useless_later(generator, sample, "average")


def rare_large_losses(generator):
    def losses(rows):
        large = np.where(generator.random(len(rows)) < 0.04, 100 * (1 + generator.pareto(2.2, len(rows))), 0)
        return {TARGET: rows[TARGET] + large}

    return independent(generator, losses, 1500)


def wild_errors(generator):
    return independent(
        generator, lambda rows: {TARGET: rows[TARGET] + 2 * generator.standard_t(2, len(rows))}
    )


def birth_dates(generator):
    def births(rows):
        days = generator.integers(0, 18_000, len(rows))
        born = pd.Timestamp("1950-01-01") + pd.to_timedelta(days, "D")
        return {"born": born.strftime("%Y-%m-%d"), TARGET: rows[TARGET] - days / 4000}

    return independent(generator, births)


def postcodes(generator):
    def codes(rows):
        area = generator.integers(0, 40, len(rows))
        return {"code": 98_001 + 3 * area, TARGET: rows[TARGET] + generator.normal(0, 2, 40)[area]}

    return independent(generator, codes, 2000)


def sorted_by_a_category(generator):
    return independent(generator, lambda rows: {}, sort="grade")


def few_distinct_inputs(generator):
    return independent(generator, lambda rows: {"size": rows["size"].round(), "distance": rows.distance // 5})


def ratings(generator):
    return independent(generator, lambda rows: {TARGET: pd.qcut(rows[TARGET], 5, labels=False) + 1}, 600)


def large_amounts(generator):
    """An input that lies where Unix times do."""
    return independent(generator, lambda rows: {"size": (1.5e9 + 2e7 * rows["size"]).astype("int64")})


def an_honest_estimate(generator):
    def quotes(rows):
        known = generator.normal(0, 3, len(rows))
        estimate = 40 + rows["size"] + known + generator.normal(0, 1, len(rows))
        return {"estimate": estimate.round(1), TARGET: rows[TARGET] + known}

    return independent(generator, quotes)


def gaps_in_the_inputs(generator):
    def hide(rows):
        return {name: rows[name].mask(generator.random(len(rows)) < 0.15) for name in ("distance", "grade")}

    return independent(generator, hide, 500)


def yesterday_as_input(generator):
    return daily(generator, lambda cost: {"estimate": cost.shift(1)})


def skewed_prices(generator):
    return independent(generator, lambda rows: {TARGET: np.exp(rows[TARGET] / 5)})


TRAPS = (
    unix_milliseconds,
    french_months,
    fiscal_periods,
    days_counted,
    year_and_day,
    packed_dates,
    year_and_month_name,
    decimal_years,
    dates_inside_codes,
    newest_first_with_no_time,
    hashed_ids,
    places_with_no_id,
    group_in_two_columns,
    group_inside_the_id,
    batches_of_uneven_size,
    copies_rounded_apart,
    relisted_at_another_price,
    target_per_unit,
    rank_within_a_category,
    band_of_the_target,
    centred_average,
    rare_large_losses,
    wild_errors,
)
CLEAN = (
    birth_dates,
    postcodes,
    sorted_by_a_category,
    few_distinct_inputs,
    ratings,
    large_amounts,
    an_honest_estimate,
    gaps_in_the_inputs,
    yesterday_as_input,
    skewed_prices,
)
