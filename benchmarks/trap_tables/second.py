"""A second set of tables devised without sight of the checks, dealt at random from a larger list."""

import numpy as np
import pandas as pd

from benchmarks.trap_tables.kit import (
    EFFECT,
    FRESH_ROWS,
    ROW_NUMBER,
    TARGET,
    Sample,
    in_date_order,
    independent,
    led_by,
    ordinary,
    over_time,
    shuffled,
    unknown_later,
    wander,
    with_copies,
    with_facts,
)

KNOWN = 1200
ROWS = KNOWN + FRESH_ROWS
BANDS = tuple(f"band_{400 + 25 * place}" for place in range(20))  # the channels of a spectrum


def noisy(generator, rows=ROWS):
    """Rows with much that the inputs do not explain, so that a leak has something to give away."""
    table = ordinary(generator, rows)
    return table.assign(**{TARGET: (table[TARGET] + generator.normal(0, EFFECT, rows)).round(2)})


def cut(table, known=KNOWN):
    return Sample(table[:known], table[known:])


def plus(table, effect):
    return table.assign(**{TARGET: (table[TARGET] + effect).round(2)})


def dates(days):
    return (pd.Timestamp("2018-01-01") + pd.to_timedelta(np.asarray(days), "D")).strftime("%Y-%m-%d")


def spectra(generator, amounts):
    """Twenty channels, in which each column of `amounts` makes one peak."""
    peaks = np.exp(-np.square(np.arange(20) - np.linspace(1, 18, amounts.shape[1])[:, None]) / 4)
    values = amounts @ peaks + generator.normal(0, 0.03, (len(amounts), 20))
    return pd.DataFrame(values.round(3), columns=list(BANDS))


def dates_from_three_systems(generator):
    """Three tills write the same days in three ways, and their rows were mixed."""

    def spell(times):
        forms = generator.choice(["%Y-%m-%d", "%d.%m.%Y", "%b %d, %Y"], len(times))
        return {"date": [time.strftime(form) for time, form in zip(times, forms, strict=True)]}

    return over_time(generator, spell, "D", 90, 18, "shuffled")


def imputations_stacked(generator):
    """Five imputed versions of a survey stand one below the other, and differ where answers were missing."""
    table = noisy(generator, 280 + FRESH_ROWS)
    table = table.assign(
        age=generator.integers(18, 80, len(table)), weight=generator.normal(75, 12, len(table)).round(1)
    )
    known = table[:280]
    gaps = {name: generator.random(280) < 0.18 for name in ("size", "distance", "age", "weight")}

    def version(number):
        drawn = {
            name: known[name].mask(gap, generator.choice(known[name], 280)) for name, gap in gaps.items()
        }
        return known.assign(**drawn, batch=number)

    sample = Sample(pd.concat(map(version, range(1, 6)), ignore_index=True), table[280:].assign(batch=1))
    return with_facts(sample, new=tuple(gaps))


def calm_then_turbulent(generator):
    """The level holds, but the scatter has been four times as wide in the last eighth of the file."""
    spread = np.where(np.arange(ROWS) < KNOWN * 7 // 8, 0, EFFECT)
    table = plus(ordinary(generator, ROWS), generator.normal(0, spread))
    return in_date_order(cut(led_by({"date": dates(np.arange(ROWS) // 2)}, table)))


def scans_in_replicate(generator):
    """Each specimen was scanned five times and assayed once. No column names the specimen."""
    amounts = generator.normal(3, 1, (2200, 7))
    assay = 30 + 3 * amounts[:, 2] + generator.normal(0, 3, 2200)
    specimen = np.concatenate([generator.permutation(np.repeat(np.arange(200), 5)), np.arange(200, 2200)])
    sample = cut(spectra(generator, amounts[specimen]).assign(**{TARGET: assay[specimen].round(2)}), 1000)
    return with_facts(sample, new=BANDS)


def quote_stands_in_for_the_bill(generator):
    """Where no bill was found, in three rows of four, the quote was entered as the cost."""
    table = ordinary(generator, ROWS)
    table = plus(table.assign(estimate=table[TARGET].round(1)), generator.normal(0, EFFECT, ROWS))
    missing = (generator.random(ROWS) < 0.74) & (table.index < KNOWN)
    return cut(table.assign(**{TARGET: table[TARGET].mask(missing, table["estimate"])}))


def sensor_stuck_lately(generator):
    """The best input has been stuck at one value for the last weeks of the file, and stays so."""
    pressure = generator.normal(100, 8, ROWS).round(1)
    table = plus(ordinary(generator, ROWS), 0.6 * (pressure - 100))
    pressure[KNOWN - 70 :] = pressure[KNOWN - 70]
    return in_date_order(cut(led_by({"date": dates(np.arange(ROWS) // 3), "pressure": pressure}, table)))


def amount_in_local_currency(generator):
    """The same bill stands in the money of each city, at a rate that moves a little from day to day."""
    city = generator.integers(0, 6, ROWS)
    rate = np.array([0.86, 1.1, 7.45, 11.3, 25.1, 161])[city] * generator.normal(1, 0.008, ROWS)
    table = noisy(generator).assign(
        city=np.array(["Leeds", "Boston", "Odense", "Lund", "Brno", "Kobe"])[city]
    )
    return unknown_later(cut(table.assign(parts=(table[TARGET] * rate).round(2))), "parts")


def monitoring_orders_left_in(generator):
    """Most rows are a health check's dummy orders, alike but for their number and a wavering distance."""
    table = noisy(generator, 2000 + FRESH_ROWS)
    dummy = (generator.random(len(table)) < 0.68) & (table.index < 2000)
    table.loc[dummy, ["size", "grade", TARGET]] = [1.0, "basic", 35.0]
    table.loc[dummy, "distance"] = generator.normal(1, 0.1, dummy.sum()).round(2)
    sample = cut(led_by({"id": [f"{n:08x}" for n in generator.integers(0, 2**32, len(table))]}, table), 2000)
    return with_facts(sample, new=("size", "distance"))


def one_outcome_for_a_whole_lot(generator):
    """A lot's one result was joined to each of its parts, whose readings scatter around the lot's."""
    lot = np.repeat(np.arange(400), 20)
    table = noisy(generator, 400).assign(
        temperature=generator.normal(200, 10, 400), pressure=generator.normal(90, 10, 400)
    )
    table = table.iloc[lot].reset_index(drop=True)
    readings = ("size", "distance", "temperature", "pressure")
    for name in readings:
        table[name] = (table[name] + generator.normal(0, 0.1 * table[name].std(), len(lot))).round(2)
    sample = cut(table)
    return with_facts(Sample(shuffled(generator, sample.known), sample.fresh), new=readings)


def raters_crossed_with_items(generator):
    """Every row has a rater and an item, and each has an effect. The next round has new ones of both."""

    def one_round(first, count, rows):
        person, item = generator.integers(0, count, (2, rows))
        effects = generator.normal(0, 3, (2, count))
        table = plus(ordinary(generator, rows), effects[0, person] + effects[1, item])
        return led_by({"person": [f"R{first + n}" for n in person], "code": 7000 + first + item}, table)

    return with_facts(Sample(one_round(0, 60, 1800), one_round(60, 300, FRESH_ROWS)), new=("person", "code"))


def exports_in_two_units(generator):
    """Metric and imperial exports of the same rows were stacked twice over, each under its own batch."""

    def alter(rows):
        batch = generator.integers(1, 5, len(rows))
        factors = {"weight": 2.2046, "height": 0.3937}
        converted = {
            name: (rows[name] * np.where(batch > 2, factor, 1)).round(1) for name, factor in factors.items()
        }
        return {"batch": batch, **converted}

    return with_copies(generator, alter, 300, 4)


def snapshots_of_open_claims(generator):
    """A claim stands in each month's snapshot while it is open, always with its final cost, and no number."""
    claims = noisy(generator, 1000).assign(weight=generator.gamma(5, 200, 1000).round())
    claim = np.repeat(np.arange(1000), generator.integers(3, 10, 1000))
    age = pd.Series(claim).groupby(claim).cumcount().to_numpy()
    table = claims.iloc[claim].reset_index(drop=True)
    table = table.assign(age=age, labour=pd.Series(generator.poisson(3, len(claim))).groupby(claim).cumsum())
    table = led_by({"month": dates(31 * (claim // 20 + age)).str[:7]}, table)
    sample = Sample(table[claim < 220].sort_values("month", kind="stable"), table[claim >= 220])
    return with_facts(sample, new=("size", "distance", "weight"), time=("month", ROW_NUMBER))


def fitted_values_of_an_earlier_model(generator):
    """A column holds what a neighbours model, fitted on this very file, says. Each row is its own nearest."""
    table = noisy(generator)
    points = table[["size", "distance"]].to_numpy()
    apart = np.linalg.norm(points[:, None] - points[:KNOWN], axis=2)
    nearest = apart.argsort(axis=1)[:, :5]
    weights = 1 / (np.take_along_axis(apart, nearest, axis=1) + 0.02)
    fitted = np.average(table[TARGET].to_numpy()[nearest], axis=1, weights=weights)
    return with_facts(cut(table.assign(estimate=fitted.round(2))), after=("estimate",))


def prices_rise_with_the_invoice_number(generator):
    """Prices climb, and only the invoice numbers, which have gaps, tell when a shuffled row was written."""
    table = plus(ordinary(generator, 2 * KNOWN), 9 * np.arange(2 * KNOWN) / KNOWN)
    sample = cut(led_by({"id": 4_100_000 + generator.integers(1, 30, len(table)).cumsum()}, table))
    return with_facts(Sample(shuffled(generator, sample.known), sample.fresh), time=("id",))


def logs_down_boreholes(generator):
    """Readings follow each other down a few boreholes, through layers of rock. New rows are new holes."""
    count = 60 * 150
    layer = ((generator.random(count) < 0.04) | (np.arange(count) % 150 == 0)).cumsum()

    def by_layer(mean, deviation, scatter):
        return (
            generator.normal(mean, deviation, layer[-1] + 1)[layer] + generator.normal(0, scatter, count)
        ).round(2)

    table = pd.DataFrame(
        {
            "code": [f"BH-{n // 150 + 1}" for n in range(count)],
            "distance": 40 + np.arange(count) % 150 / 2,
            "rate": by_layer(80, 20, 2),
            "weight": by_layer(24, 2, 0.2),
            "humidity": by_layer(20, 5, 0.5),
        }
    )
    sample = cut(table.assign(**{TARGET: (0.15 * table["rate"] + by_layer(30, EFFECT, 1)).round(2)}), 1500)
    return with_facts(sample, new=("code", "rate", "weight", "humidity"))


def seasons_that_the_weather_explains(generator):
    """Neighbouring days are much alike, and the temperature accounts for all of that."""
    day = np.arange(ROWS)
    temperature = (10 - 10 * np.cos(2 * np.pi * day / 365.25) + 3 * wander(generator, ROWS, 0.6)).round(1)
    sample = cut(
        led_by(
            {"date": dates(day), "temperature": temperature},
            plus(ordinary(generator, ROWS), -0.5 * temperature),
        )
    )
    return in_date_order(sample)


def the_same_six_stores(generator):
    """The store is the best column, its rows stand together, and new rows come from the same six."""
    store = generator.integers(0, 6, ROWS)
    table = plus(ordinary(generator, ROWS), generator.permutation(np.linspace(-7, 7, 6))[store])
    sample = cut(led_by({"store": 101 + store}, table))
    return Sample(sample.known.sort_values("store", kind="stable"), sample.fresh)


def a_real_ceiling(generator):
    """The policy pays no more than a limit, which a fifth of the rows reach, now and later."""
    return independent(generator, lambda rows: {TARGET: rows[TARGET].clip(upper=45)}, 1500)


def a_law_of_physics(generator):
    """The target is close to the product of two settings, both chosen beforehand."""
    table = ordinary(generator, ROWS).assign(pressure=generator.uniform(20, 60, ROWS).round(1))
    return cut(
        table.assign(
            **{TARGET: (table["size"] * table["pressure"] + generator.normal(0, 6, ROWS)).round(1) + 20}
        )
    )


def dated_but_steady(generator):
    """Rows come in order, several a day, and no day differs from another."""
    sample = cut(
        led_by({"date": dates(np.sort(generator.integers(0, 900, ROWS)))}, ordinary(generator, ROWS))
    )
    return in_date_order(sample)


def one_scan_for_each_specimen(generator):
    """Spectra look much alike and follow the assay closely, but every row is another specimen."""
    amounts = generator.normal(3, 1, (ROWS, 4))
    assay = 30 + 4 * amounts[:, 1] - amounts[:, 3] + generator.normal(size=ROWS)
    return cut(spectra(generator, amounts).assign(**{TARGET: assay.round(2)}))


def shares_of_a_recipe(generator):
    """Four ingredients add up to a hundred, and between them nearly settle the result."""
    shares = (100 * generator.dirichlet([4, 3, 2, 2], ROWS)).round(1)
    shares[:, 3] = (100 - shares[:, :3].sum(axis=1)).round(1)
    table = plus(ordinary(generator, ROWS), shares @ [0.3, -0.1, 0.1, 0])
    return cut(table.assign(**{f"parts_{place + 1}": shares[:, place] for place in range(4)}))


def categories_as_dummies(generator):
    """Twelve lasting kinds of job were one-hot encoded, and explain most of the cost."""
    kind = generator.integers(0, 12, 2000 + FRESH_ROWS)
    table = plus(ordinary(generator, len(kind)), generator.normal(0, EFFECT, 12)[kind])
    return cut(table.assign(**{f"code_{n}": (kind == n).astype(int) for n in range(12)}), 2000)


def amounts_that_look_like_times(generator):
    """File sizes fall in the range of Unix seconds, and are the best input."""
    size = generator.integers(1_300_000_000, 1_700_000_000, ROWS)
    return cut(plus(ordinary(generator, ROWS), (size - 1.3e9) / 2.5e7).assign(weight=size))


def measured_before_and_after(generator):
    """Each patient stands once. The value at entry is on the target's scale, and is its best predictor."""
    before = generator.normal(140, 15, ROWS).round()
    table = ordinary(generator, ROWS).assign(start_pressure=before)
    return cut(plus(table, 0.9 * before - 40 + generator.normal(0, 3.5, ROWS)))


TRAPS = (
    dates_from_three_systems,
    imputations_stacked,
    calm_then_turbulent,
    scans_in_replicate,
    quote_stands_in_for_the_bill,
    sensor_stuck_lately,
    amount_in_local_currency,
    monitoring_orders_left_in,
    one_outcome_for_a_whole_lot,
    raters_crossed_with_items,
    exports_in_two_units,
    snapshots_of_open_claims,
    fitted_values_of_an_earlier_model,
    prices_rise_with_the_invoice_number,
    logs_down_boreholes,
)
CLEAN = (
    seasons_that_the_weather_explains,
    the_same_six_stores,
    a_real_ceiling,
    a_law_of_physics,
    dated_but_steady,
    one_scan_for_each_specimen,
    shares_of_a_recipe,
    categories_as_dummies,
    amounts_that_look_like_times,
    measured_before_and_after,
)
