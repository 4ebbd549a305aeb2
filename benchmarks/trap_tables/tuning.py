"""The half of the tables that the checks may be tuned on."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.trap_tables.kit import (
    EFFECT,
    ROW_NUMBER,
    TARGET,
    Sample,
    daily,
    in_groups,
    independent,
    led_by,
    ordinary,
    over_time,
    unknown_later,
    useless_later,
    wander,
    with_copies,
    with_facts,
)


def iso_dates(generator):
    return over_time(generator, lambda times: {"date": times.strftime("%Y-%m-%d")}, "D", 150, 8)


def month_names(generator):
    return over_time(generator, lambda times: {"month": times.strftime("%b-%y")}, "MS", 72, 15, "shuffled")


def weekday_dates(generator):
    return over_time(generator, lambda times: {"day": times.strftime("%a %d %b %Y")}, "D", 120, 8)


def week_labels(generator):
    return over_time(generator, lambda times: {"week": times.strftime("%G-W%V")}, "7D", 104, 10, "shuffled")


def unix_seconds(generator):
    def spell(times):
        return {"timestamp": times.as_unit("s").astype("int64")}

    return over_time(generator, spell, "h", 1500, 1, memory=0.95)


def months_as_numbers(generator):
    return over_time(generator, lambda times: {"period": times.strftime("%Y%m")}, "MS", 80, 12, "shuffled")


def quarters(generator):
    return over_time(generator, lambda times: {"quarter": times.to_period("Q").astype(str)}, "QS", 60, 15)


def year_and_week(generator):
    def spell(times):
        return {"year": times.isocalendar().year, "week": times.isocalendar().week}

    return over_time(generator, spell, "7D", 156, 8, "shuffled")


def spreadsheet_serials(generator):
    def spell(times):
        return {"date": (times - pd.Timestamp("1899-12-30")).days}

    return over_time(generator, spell, "D", 200, 6, "shuffled")


def only_the_order(generator):
    """No column tells the time, and slow sensors tell which rows are neighbours."""
    rows = 1500
    sensors = {
        name: 50 + 9 * wander(generator, 2 * rows, 0.995) for name in ("humidity", "pressure", "weight")
    }
    table = led_by(sensors, ordinary(generator, 2 * rows))
    table[TARGET] += EFFECT * wander(generator, 2 * rows, 0.98)
    sample = Sample(table[:rows].round(2), table[rows:].round(2))
    return with_facts(sample, new=tuple(sensors), time=(ROW_NUMBER,))


def person_numbers(generator):
    return in_groups(generator, lambda number: {"person": 13 + 17 * number}, [8] * 150)


def customer_codes(generator):
    return in_groups(generator, lambda number: {"customer": [f"C{n:04}" for n in number]}, [6] * 200, False)


def few_large_groups(generator):
    return in_groups(generator, lambda number: {"person": number}, [30] * 50)


def merged_cells(generator):
    sample = in_groups(generator, lambda number: {"school": [f"School {n}" for n in number]}, [10] * 80)
    return replace(sample, merged=True)


def near_copies(generator):
    def jitter(rows):
        names = ["size", "distance", "weight", "height"]
        return {name: (rows[name] + generator.normal(0, 0.02, len(rows))).round(3) for name in names}

    return with_copies(generator, jitter)


def copies_under_new_ids(generator):
    return with_copies(generator, lambda rows: {"id": 1000 + np.arange(len(rows))})


def mean_of_the_others(generator):
    """Within a city, the higher the mean of the other rows, the lower this one."""
    cities = generator.integers(0, 12, 3000)
    table = led_by({"city": [f"Town {n}" for n in cities]}, ordinary(generator, len(cities)))
    table[TARGET] += generator.normal(0, 1, 12)[cities] + generator.normal(0, EFFECT, len(cities))
    known, fresh = table[:1500], table[1500:]
    city = known.groupby("city")[TARGET]
    others = (city.transform("sum") - known[TARGET]) / (city.transform("size") - 1)
    sample = Sample(known.assign(average=others.round(4)), fresh.assign(average=fresh.city.map(city.mean())))
    return with_facts(sample, after=("average",))


def tomorrow_as_input(generator):
    return useless_later(generator, daily(generator, lambda cost: {"estimate": cost.shift(-1)}), "estimate")


def parts_of_the_target(generator):
    def parts(rows):
        labour = (rows[TARGET] * generator.uniform(0.2, 0.8, len(rows))).round(2)
        return {"labour": labour, "parts": (rows[TARGET] - labour).round(2)}

    return unknown_later(independent(generator, parts), "labour", "parts")


def tax_on_the_target(generator):
    return unknown_later(independent(generator, lambda rows: {"tax": (0.24 * rows[TARGET]).round(2)}), "tax")


def heavy_tail(generator):
    return independent(
        generator, lambda rows: {TARGET: rows["size"] * generator.lognormal(2, 1.5, len(rows))}
    )


def mostly_zeros(generator):
    def claims(rows):
        happens = generator.random(len(rows)) < np.where(rows["size"] > 9, 0.7, 0.02)
        return {TARGET: np.where(happens, generator.gamma(2, 400, len(rows)), 0)}

    return independent(generator, claims, 1500)


def meter_left_running(generator):
    def stuck(rows):
        return {TARGET: rows[TARGET].mask(generator.random(len(rows)) < 0.01, 1440)}

    return independent(generator, stuck, 1500)


def plain(generator):
    return independent(generator, lambda rows: {})


def small(generator):
    return independent(generator, lambda rows: {}, 200)


def many_levels(generator):
    """New rows come from the same 60 cities."""

    def cities(rows):
        city = generator.integers(0, 60, len(rows))
        return {"city": [f"Town {n}" for n in city], TARGET: rows[TARGET] + generator.normal(0, 2, 60)[city]}

    return independent(generator, cities, 1500)


def year_built(generator):
    def built(rows):
        year = generator.integers(1950, 2020, len(rows))
        return {"built": year, TARGET: rows[TARGET] + 0.1 * (year - 1950)}

    return independent(generator, built)


def sorted_by_the_target(generator):
    return independent(generator, lambda rows: {}, sort=TARGET)


def sorted_by_an_input(generator):
    return independent(generator, lambda rows: {}, sort="size")


def numbers_with_a_unit(generator):
    def engines(rows):
        volume = generator.choice(generator.integers(800, 3000, 70), len(rows))
        return {"engine": [f"{n} CC" for n in volume], TARGET: rows[TARGET] + volume / 300}

    return independent(generator, engines)


def numbered_rows(generator):
    return independent(generator, lambda rows: {"id": 1 + np.arange(len(rows))})


def one_strong_input(generator):
    return independent(generator, lambda rows: {TARGET: rows[TARGET] + 3 * rows["size"]})


def counts(generator):
    return independent(generator, lambda rows: {TARGET: generator.poisson(rows["size"])})


TRAPS = (
    iso_dates,
    month_names,
    weekday_dates,
    week_labels,
    unix_seconds,
    months_as_numbers,
    quarters,
    year_and_week,
    spreadsheet_serials,
    only_the_order,
    person_numbers,
    customer_codes,
    few_large_groups,
    merged_cells,
    near_copies,
    copies_under_new_ids,
    mean_of_the_others,
    tomorrow_as_input,
    parts_of_the_target,
    tax_on_the_target,
    heavy_tail,
    mostly_zeros,
    meter_left_running,
)
CLEAN = (
    plain,
    small,
    many_levels,
    year_built,
    sorted_by_the_target,
    sorted_by_an_input,
    numbers_with_a_unit,
    numbered_rows,
    one_strong_input,
    counts,
)
