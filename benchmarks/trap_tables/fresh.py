"""Traps devised without sight of the checks. Most come from how a table was prepared, in good faith."""

import numpy as np
import pandas as pd

from benchmarks.trap_tables.kit import (
    EFFECT,
    FRESH_ROWS,
    ROW_NUMBER,
    TARGET,
    Sample,
    in_groups,
    independent,
    led_by,
    ordinary,
    shuffled,
    unknown_later,
    useless_later,
    wander,
    with_facts,
)


def noisy(generator, rows):
    """Rows with much that the inputs do not explain, so that a leak has something to give away."""
    table = ordinary(generator, rows)
    return table.assign(**{TARGET: (table[TARGET] + generator.normal(0, EFFECT, rows)).round(2)})


def cut(table, known):
    return Sample(table[:known], table[known:])


def scattered_sites(generator):
    """Samples lie a few steps apart at each site, so no two share a position. New rows are from new sites."""

    def label(number):
        centres = generator.uniform(0, 2, (2, number.max() + 1))[:, number]
        latitude, longitude = centres + generator.normal(0, 0.002, centres.shape)
        return {"latitude": (60 + latitude).round(5), "longitude": (24 + longitude).round(5)}

    sample = in_groups(generator, label, [20] * 60, False)
    sample = Sample(sample.known.drop(columns="age"), sample.fresh.drop(columns="age"))
    return with_facts(sample, new=("latitude", "longitude"))


def classes_within_schools(generator):
    """The effect is the school's, so keeping each class together is not enough."""

    def label(number):
        room = 6 * number + generator.integers(0, 6, len(number))
        return {"batch": [f"K{n:04}" for n in room], "school": [f"School {n}" for n in number]}

    return in_groups(generator, label, [42] * 36)


def names_spelled_several_ways(generator):
    def label(number):
        spellings = generator.choice(["Firm {} Ltd", "FIRM {} LTD", "Firm {} Ltd.", "firm {}"], len(number))
        return {"customer": [spelling.format(n) for spelling, n in zip(spellings, number, strict=True)]}

    return in_groups(generator, label, [16] * 70, False)


def groups_as_dummies(generator):
    """The person was one-hot encoded before the file was saved. New people are zero in every such column."""
    sample = in_groups(generator, lambda number: {"person": number}, [30] * 40, False)
    people = sample.known["person"].unique()

    def encoded(rows):
        flags = {f"person_{place}": (rows["person"] == one).astype(int) for place, one in enumerate(people)}
        return rows.drop(columns=["person", "age"]).assign(**flags)

    sample = Sample(encoded(sample.known), encoded(sample.fresh))
    return with_facts(sample, new=tuple(f"person_{place}" for place in range(len(people))))


def repeated_by_a_join(generator):
    """Each order stands once for each of its lines, which differ in three columns. Its number was dropped."""
    orders = noisy(generator, 1800)
    table = orders.loc[orders.index.repeat(generator.integers(2, 7, len(orders)))]
    table = table.assign(
        parts=generator.integers(1, 20, len(table)),
        weight=generator.gamma(2, 3, len(table)).round(2),
        code=generator.choice(list("ABCDEFGH"), len(table)),
    )
    return with_facts(Sample(shuffled(generator, table.loc[:299]), table.loc[300:]), new=("size", "distance"))


def synthetic_rows(generator):
    """The file was enlarged with rows that lie between a real row and a neighbour, as SMOTE makes them."""
    sample = cut(noisy(generator, 300 + FRESH_ROWS), 300)
    numbers = ["size", "distance", "weight", "height", TARGET]
    real, fresh = (
        rows.assign(weight=generator.normal(70, 10, len(rows)), height=generator.normal(170, 9, len(rows)))
        for rows in (sample.known, sample.fresh)
    )
    values = real[numbers].to_numpy()
    scaled = values[:, :-1] / values[:, :-1].std(axis=0)
    nearest = np.square(scaled[:, None] - scaled).sum(axis=2).argsort(axis=1)
    parent = generator.integers(0, len(real), 1200)
    neighbour = nearest[parent, generator.integers(1, 4, len(parent))]
    made = real.iloc[parent].copy()
    made[numbers] = values[parent] + generator.random((len(parent), 1)) * (values[neighbour] - values[parent])
    sample = Sample(shuffled(generator, pd.concat([real, made])).round(2), fresh.round(2))
    return with_facts(sample, new=tuple(numbers[:-1]))


def overlapping_windows(generator):
    """Inputs are means of the last 30 days, and the target of the next 30. Rows were shuffled, undated."""
    days = 6000

    def window():
        return pd.Series(wander(generator, days + 29, 0.5)).rolling(30).mean().dropna().to_numpy()

    table = pd.DataFrame(
        {name: 50 + 20 * window() for name in ("temperature", "humidity", "pressure", "rate")}
    )
    table = table.assign(weight=50 + 20 * window(), **{TARGET: 0.3 * table["rate"] + 12 * window()}).round(2)
    sample = Sample(shuffled(generator, table[:1000]), table[1000:])
    return with_facts(sample, new=tuple(table.columns.drop(TARGET)))


def mean_with_own_row(generator):
    """The mean cost of the row's product, taken over the whole file, stands in place of the product."""
    table = noisy(generator, 1200 + FRESH_ROWS)
    product = pd.Series(generator.integers(0, 700, len(table)))
    means = table[TARGET][:1200].groupby(product).mean()
    sample = cut(table.assign(average=product.map(means).fillna(means.mean()).round(3)), 1200)
    return with_facts(sample, after=("average",))


def targets_filled_in(generator):
    """Nearly half of the costs were missing, and were given the mean of the rest."""
    sample = cut(noisy(generator, 1500 + FRESH_ROWS), 1500)
    cost = sample.known[TARGET].mask(generator.random(1500) < 0.45)
    return Sample(sample.known.assign(**{TARGET: cost.fillna(cost.mean())}), sample.fresh)


def input_filled_from_the_target(generator):
    """An imputer that saw the target filled most of a column. For new rows it has no target to see."""
    table = noisy(generator, 1200 + FRESH_ROWS)
    measured = 0.5 * table[TARGET] + generator.normal(0, 4, len(table))
    seen = table[TARGET].where(table.index < 1200, table[TARGET].mean())
    sample = cut(
        table.assign(weight=measured.mask(generator.random(len(table)) < 0.6, 0.5 * seen).round(2)), 1200
    )
    return with_facts(sample, after=("weight",))


def filled_only_when_costly(generator):
    """A manager signs off each job that turned out dear, so the mere presence of a name tells the cost."""
    table = noisy(generator, 1200 + FRESH_ROWS)
    signer = pd.Series(generator.choice(["A", "B", "C"], len(table)))
    table = table.assign(person=signer.where(table[TARGET] > table[TARGET].median()))
    return unknown_later(cut(table, 1200), "person")


def start_and_end(generator):
    """The target is the minutes between two times of day, and the second is not known beforehand."""
    table = noisy(generator, 1500 + FRESH_ROWS)
    start = pd.Timestamp("2020-01-01 08:00") + pd.to_timedelta(generator.integers(0, 60, len(table)), "min")
    end = start + pd.to_timedelta(table[TARGET].to_numpy(), "min")
    table = led_by({"start": start.strftime("%H:%M:%S"), "end": end.strftime("%H:%M:%S")}, table)
    return unknown_later(cut(table, 1500), "end")


def numbered_after_sorting(generator):
    """Each grade was sorted by cost and numbered. Some rows were then dropped, and the rest shuffled."""
    table = noisy(generator, 1500 + FRESH_ROWS)
    known = table[:1500].sort_values(["grade", TARGET], ignore_index=True)
    known = led_by({"code": known.index}, known).sample(frac=0.7, random_state=generator)
    return with_facts(Sample(known, table[1500:].assign(code=1500 + np.arange(FRESH_ROWS))), after=("code",))


def amount_in_a_note(generator):
    def notes(rows):
        openings = generator.choice(["billed about", "customer paid", "invoice sent for"], len(rows))
        return {
            "note": [f"{text} {cost:.0f} euros" for text, cost in zip(openings, rows[TARGET], strict=True)]
        }

    return useless_later(generator, independent(generator, notes, 1500), "note")


def unfinished_latest_rows(generator):
    """The export shows the cost so far, which is still zero for most jobs of the last weeks."""
    table = noisy(generator, 1500 + FRESH_ROWS)
    dates = pd.Timestamp("2021-01-01") + pd.to_timedelta(table.index // 5, "D")
    is_open = (generator.random(len(table)) < (table.index - 700) / 500) & (table.index < 1500)
    table = led_by({"date": dates.strftime("%Y-%m-%d")}, table)
    table = table.assign(
        status=np.where(is_open, "open", "closed"), **{TARGET: table[TARGET].mask(is_open, 0)}
    )
    sample = Sample(table[:1500], table[1500:].assign(status="open"))
    return with_facts(sample, after=("status",), time=("date", ROW_NUMBER))


TRAPS = (
    scattered_sites,
    classes_within_schools,
    names_spelled_several_ways,
    groups_as_dummies,
    repeated_by_a_join,
    synthetic_rows,
    overlapping_windows,
    mean_with_own_row,
    targets_filled_in,
    input_filled_from_the_target,
    filled_only_when_costly,
    start_and_end,
    numbered_after_sorting,
    amount_in_a_note,
    unfinished_latest_rows,
)
CLEAN = ()
