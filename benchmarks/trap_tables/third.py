"""A third set of tables devised without sight of the checks, dealt at random from a larger list."""

import numpy as np
import pandas as pd

from benchmarks.trap_tables.kit import (
    EFFECT,
    FRESH_ROWS,
    ROW_NUMBER,
    TARGET,
    Sample,
    in_date_order,
    in_groups,
    independent,
    led_by,
    ordinary,
    over_time,
    shuffled,
    unknown_later,
    wander,
    with_facts,
)

KNOWN = 1200
ROWS = KNOWN + FRESH_ROWS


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


def target_winsorised(generator):
    """The file's costs were clipped at their 5th and 90th percentiles. Real costs keep their long tail."""
    table = ordinary(generator, ROWS)
    sample = cut(plus(table, (generator.random(ROWS) < 0.09) * generator.gamma(4, 5, ROWS)))
    cost = sample.known[TARGET]
    return Sample(
        sample.known.assign(**{TARGET: cost.clip(*cost.quantile([0.05, 0.9]).round(2))}), sample.fresh
    )


def share_of_the_store_total(generator):
    """A pivot table added each row's percentage of its store's total. The stores differ much in size."""
    store = generator.choice(list("ABCDEFGH"), ROWS, p=np.arange(2, 10) / 44)
    table = noisy(generator).assign(store=store)
    totals = table[:KNOWN].groupby("store")[TARGET].sum()
    return unknown_later(
        cut(table.assign(rate=(100 * table[TARGET] / table["store"].map(totals)).round(4))), "rate"
    )


def addresses_in_subnets(generator):
    """Requests from one office share all but the last part of their address. New rows are new offices."""

    def label(number):
        return {"code": [f"10.{n % 23}.{n // 23}.{generator.integers(2, 255)}" for n in number]}

    return in_groups(generator, label, generator.integers(12, 45, 50), False)


def components_that_saw_the_target(generator):
    """Principal components were taken of all numeric columns. For new rows the target's mean stands in."""
    table = noisy(generator).assign(
        weight=generator.normal(70, 10, ROWS).round(1), height=generator.normal(170, 9, ROWS).round(1)
    )
    numbers = table[[TARGET, "size", "distance", "weight", "height"]]
    scaled = ((numbers - numbers[:KNOWN].mean()) / numbers[:KNOWN].std()).to_numpy(copy=True)
    axes = np.linalg.svd(scaled[:KNOWN], full_matrices=False)[2]
    scaled[KNOWN:, 0] = 0
    components = {f"code_{place + 1}": (scaled @ axes[place]).round(3) for place in range(4)}
    return with_facts(cut(table.assign(**components)), after=tuple(components))


def hour_meter_as_clock(generator):
    """The only clock is a machine's hour meter. Its state drifts, and the rows were sorted by grade."""
    table = plus(ordinary(generator, ROWS), EFFECT * wander(generator, ROWS, 0.985))
    sample = cut(table.assign(engine=(8200 + generator.gamma(2, 2, ROWS).cumsum()).round(1)))
    return with_facts(Sample(sample.known.sort_values(["grade", "size"]), sample.fresh), time=("engine",))


def renewals_name_their_forerunner(generator):
    """Each renewal has a new number and cites the one before it. New rows are from new customers."""
    chain = np.repeat(np.arange(600), 12)
    number = pd.Series(500_000 + generator.permutation(len(chain)))
    columns = {
        "id": number,
        "start_id": number.groupby(chain).shift(),
        "age": generator.integers(20, 62, 600)[chain] + np.arange(len(chain)) % 12,
        "weight": (generator.normal(1400, 250, 600)[chain] + generator.normal(0, 2, len(chain))).round(),
        "engine": generator.integers(10, 40, 600)[chain] / 10,
    }
    table = plus(ordinary(generator, len(chain)), generator.normal(0, EFFECT, 600)[chain])
    sample = cut(led_by(columns, table), 960)
    return with_facts(Sample(shuffled(generator, sample.known), sample.fresh), new=tuple(columns))


def trips_along_routes(generator):
    """Trips repeat a few routes, known only by their two ends. New rows are from routes not yet served."""
    pairs = generator.permutation([(start, end) for start in range(20) for end in range(20) if start != end])
    route = np.concatenate([generator.integers(0, 70, 1600), generator.integers(70, len(pairs), FRESH_ROWS)])
    table = ordinary(generator, len(route))
    length = generator.gamma(4, 2, len(pairs))[route] + generator.normal(0, 0.03, len(route)) + 1
    table = plus(
        table,
        2 * (np.sqrt(length) - np.sqrt(table["distance"])) + generator.normal(0, EFFECT, len(pairs))[route],
    )
    ends = {name: [f"Depot {n}" for n in pairs[route, side]] for side, name in enumerate(("start", "end"))}
    sample = cut(led_by(ends, table.assign(distance=length.round(2))), 1600)
    return with_facts(sample, new=(*ends, "distance"))


def target_interpolated(generator):
    """The lab measures every twelfth day, and straight lines fill the days between. New rows are measured."""
    table = led_by({"date": dates(np.arange(ROWS))}, noisy(generator))
    table = table.assign(
        temperature=(15 + 6 * wander(generator, ROWS, 0.99)).round(1),
        humidity=(60 + 9 * wander(generator, ROWS, 0.99)).round(1),
    )
    sample = cut(plus(table, 0.3 * table["temperature"]))
    filled = sample.known[TARGET].where(sample.known.index % 12 == 0).interpolate().round(3)
    return in_date_order(Sample(sample.known.assign(**{TARGET: filled}), sample.fresh))


def rebalanced_by_resampling(generator):
    """Two rare grades were drawn again and again until each was as common as the third, then renumbered."""
    table = noisy(generator, 2000 + FRESH_ROWS).assign(
        weight=generator.normal(70, 10, 2000 + FRESH_ROWS).round(1)
    )
    pool = table[:2000]
    common = pool[pool["grade"] == "basic"][:400]
    rare = [
        pool[pool["grade"] == grade][:45].sample(600, replace=True, random_state=generator)
        for grade in ("plus", "best")
    ]
    known = shuffled(generator, pd.concat([common, *rare]))
    sample = Sample(known.assign(id=known.index + 1), table[2000:].assign(id=table.index[2000:]))
    return with_facts(sample, new=("size", "distance", "weight"))


def matches_from_both_sides(generator):
    """Two feeds each list a match from both sides, with the sides swapped. The target is their total."""
    count = 300 + FRESH_ROWS
    ranks = generator.normal(1500, 100, (2, count)).round()
    table = plus(noisy(generator, count), (ranks.sum(axis=0) - 3000) / 100).assign(
        rank_1=ranks[0],
        rank_2=ranks[1],
        **{name: generator.normal(50, 9, count).round(1) for name in ("temperature", "humidity", "pressure")},
    )
    swapped = table[:300].rename(columns={"rank_1": "rank_2", "rank_2": "rank_1"})
    sample = Sample(
        shuffled(
            generator,
            pd.concat(
                [
                    table[:300].assign(batch=1),
                    swapped.assign(batch=1),
                    table[:300].assign(batch=2),
                    swapped.assign(batch=2),
                ]
            ),
        ),
        table[300:].assign(batch=1),
    )
    return with_facts(sample, new=tuple(table.columns.drop(["grade", TARGET])))


def overrun_in_percent(generator):
    """The budget is known beforehand. The percentage by which it was overrun is not."""
    table = noisy(generator)
    budget = (38 + table["size"] + generator.normal(0, 5, ROWS)).round()
    return unknown_later(
        cut(table.assign(estimate=budget, rate=(100 * (table[TARGET] / budget - 1)).round(1))), "rate"
    )


def only_a_visit_counter(generator):
    """The patient's number was removed. Visits still count up from one, and height and weight waver."""
    sizes = generator.integers(8, 18, 600)
    person = np.repeat(np.arange(600), sizes)
    table = plus(ordinary(generator, len(person)), generator.normal(0, EFFECT, 600)[person])
    columns = {
        "visit": np.concatenate([np.arange(1, size + 1) for size in sizes]),
        "height": (generator.normal(170, 9, 600)[person] + generator.normal(0, 0.3, len(person))).round(1),
        "weight": (generator.normal(75, 13, 600)[person] + generator.normal(0, 0.6, len(person))).round(1),
        "pressure": (generator.normal(125, 15, 600)[person] + generator.normal(0, 2, len(person))).round(),
    }
    return with_facts(cut(led_by(columns, table), sizes[:85].sum()), new=tuple(columns))


def date_as_sine_and_cosine(generator):
    """The date was replaced by the sine and cosine of the day of the year. Each day has its own effect."""

    def spell(times):
        angle = 2 * np.pi * times.dayofyear.to_numpy() / 365
        return {"day_1": np.sin(angle).round(4), "day_2": np.cos(angle).round(4)}

    return over_time(generator, spell, "D", 150, 12, "shuffled", 0.7)


def heading_on_the_first_row(generator):
    """A printed report names the customer on the first row of each block, and leaves the rest blank."""
    sample = in_groups(
        generator, lambda number: {"customer": [f"Firm {n}" for n in number]}, generator.integers(15, 45, 30)
    )

    def printed(rows):
        return rows.assign(customer=rows["customer"].mask(rows["customer"].duplicated()))

    return Sample(printed(sample.known), printed(sample.fresh), facts=sample.facts)


def elapsed_time_as_text(generator):
    """A logger's time is the span since it started, as pandas writes one. The rows were shuffled."""
    return over_time(
        generator,
        lambda times: {"period": [str(span) for span in times - times[0]]},
        "7h",
        80,
        20,
        "shuffled",
        0.7,
    )


def one_input_in_three_forms(generator):
    """The best input also stands in another unit and as a rank."""
    return independent(
        generator,
        lambda rows: {
            "size_2": (10.764 * rows["size"]).round(1),
            "size_rank": rows["size"].rank(pct=True).round(3),
        },
        1500,
    )


def blank_means_none(generator):
    """The garage's year is blank for houses without one, and those are far cheaper."""
    garage = generator.random(ROWS) < 0.55
    table = plus(ordinary(generator, ROWS), 10 * garage)
    return cut(table.assign(built=np.where(garage, generator.integers(1950, 2020, ROWS), np.nan)))


def one_city_evenly_sampled(generator):
    """Prices fall smoothly away from the centre, and new houses lie in the same city."""
    north, east = generator.uniform(-1, 1, (2, ROWS))
    table = plus(ordinary(generator, ROWS), -10 * np.hypot(north, east))
    return cut(
        led_by({"latitude": (60.2 + north / 10).round(5), "longitude": (24.9 + east / 5).round(5)}, table)
    )


def customers_who_do_not_differ(generator):
    """Customers recur in blocks and keep their age, but have no effect of their own."""
    customer = np.sort(generator.integers(0, 600, ROWS))
    columns = {"customer": [f"C{n:05}" for n in customer], "age": generator.integers(20, 70, 600)[customer]}
    return with_facts(cut(led_by(columns, ordinary(generator, ROWS))), new=tuple(columns))


def notes_with_harmless_numbers(generator):
    """Free text written at the order holds numbers, none of which is the cost."""

    def notes(rows):
        forms = generator.choice(
            ["gate code {}", "call {} min ahead", "leave at flat {}", "deposit of {} euros"], len(rows)
        )
        return {"note": [form.format(generator.integers(20, 70)) for form in forms]}

    return independent(generator, notes, 1500)


def rush_hours(generator):
    """The hour of departure matters in the same way every day, and the file is a timetable in its order."""
    hour = generator.integers(5, 23, ROWS)
    table = plus(ordinary(generator, ROWS), 7 * np.isin(hour, [7, 8, 16, 17]))
    sample = cut(led_by({"start": [f"{n:02}:00" for n in hour]}, table))
    return Sample(sample.known.sort_values("start", kind="stable"), sample.fresh)


def mean_from_an_earlier_year(generator):
    """A product's mean cost comes from last year's rows, none of which is in the file."""
    product = generator.integers(0, 900, ROWS)
    level = generator.normal(0, EFFECT, 900)
    average = (42 + level + generator.normal(0, 0.4, 900)).round(2)
    return cut(plus(ordinary(generator, ROWS), level[product]).assign(average=average[product]))


def price_points(generator):
    """Prices are set to a few points that end in 99, so unrelated rows often share a target."""
    return independent(
        generator, lambda rows: {TARGET: ((rows[TARGET] / 3).round() * 3 - 0.01).round(2)}, 1500
    )


def keys_and_a_load_time(generator):
    """A warehouse added a random key, and the time of the nightly load that happened to carry the row."""
    columns = {
        "id": [f"{n:015x}" for n in generator.integers(0, 2**60, ROWS)],
        "timestamp": dates(np.arange(ROWS) // 150) + " 02:00:00",
    }
    return with_facts(cut(led_by(columns, ordinary(generator, ROWS))), time=("timestamp", ROW_NUMBER))


def standard_orders_recur(generator):
    """Orders come from a short menu at a listed price, so whole rows repeat by chance, and will again."""
    size, zone = generator.integers(1, 7, ROWS), generator.integers(1, 5, ROWS)
    grade = generator.integers(0, 3, ROWS)
    cost = 20 + 3 * size + 2 * zone + 4 * grade + generator.choice([0, 2, 4], ROWS, p=[0.4, 0.35, 0.25])
    return cut(
        pd.DataFrame(
            {
                "size": size,
                "distance": zone,
                "grade": np.array(["basic", "plus", "best"])[grade],
                TARGET: cost,
            }
        )
    )


TRAPS = (
    target_winsorised,
    share_of_the_store_total,
    addresses_in_subnets,
    components_that_saw_the_target,
    hour_meter_as_clock,
    renewals_name_their_forerunner,
    trips_along_routes,
    target_interpolated,
    rebalanced_by_resampling,
    matches_from_both_sides,
    overrun_in_percent,
    only_a_visit_counter,
    date_as_sine_and_cosine,
    heading_on_the_first_row,
    elapsed_time_as_text,
)
CLEAN = (
    one_input_in_three_forms,
    blank_means_none,
    one_city_evenly_sampled,
    customers_who_do_not_differ,
    notes_with_harmless_numbers,
    rush_hours,
    mean_from_an_earlier_year,
    price_points,
    keys_and_a_load_time,
    standard_orders_recur,
)
