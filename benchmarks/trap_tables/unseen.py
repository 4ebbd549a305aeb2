"""Simulated tables from many trades, each with the facts that its owner knows.

On the `TRAPS`, a random split with every column gives an error at least 1.5 times too good for the fresh
rows. The `CLEAN` tables look suspicious in the same ways, but the plain reading is right for their owners.
"""

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.trap_tables.kit import TARGET, Facts, Sample

FRESH = 2000


def _pick(generator: Generator, rows: int, **levels: float) -> tuple[np.ndarray, np.ndarray]:
    """A level for each row, and that level's value. Earlier levels are more common."""
    weights = 1 / np.arange(2, len(levels) + 2)
    chosen = generator.choice(len(levels), rows, p=weights / weights.sum())
    return np.array([name.replace("_", " ") for name in levels])[chosen], np.array(list(levels.values()))[
        chosen
    ]


def _codes(generator: Generator, pattern: str, count: int) -> np.ndarray:
    """Distinct labels, whose order says nothing."""
    return np.array(
        [pattern.format(number) for number in 1000 + generator.choice(20 * count, count, replace=False)]
    )


def _scatter(generator: Generator, deviation: float, count: int) -> np.ndarray:
    """Factors around 1."""
    return generator.lognormal(0, deviation, count)


def _swings(generator: Generator, steps: int, memory: float) -> np.ndarray:
    """A series of deviation 1, whose neighbours correlate by `memory`."""
    values = generator.normal(size=steps)
    for step in range(1, steps):
        values[step] = memory * values[step - 1] + np.sqrt(1 - memory**2) * values[step]
    return values


def _days(start: str, offsets: np.ndarray) -> pd.DatetimeIndex:
    return pd.Timestamp(start) + pd.to_timedelta(offsets, unit="D")


def _with_gaps(generator: Generator, values: np.ndarray, share: float) -> pd.Series:
    return pd.Series(values).mask(generator.random(len(values)) < share)


def _sample(
    columns: dict,
    known: int | np.ndarray,
    *,
    after: tuple[str, ...] = (),
    new: tuple[str, ...] = (),
    time: tuple[str, ...] = (),
    shuffle: Generator | None = None,
    sort: str | list[str] | None = None,
) -> Sample:
    """The file holds the first `known` rows, or those that `known` marks. The others are fresh."""
    table = pd.DataFrame(columns).round({TARGET: 2})
    in_file = np.arange(len(table)) < known if isinstance(known, int) else known
    file, fresh = table[in_file], table[~in_file].assign(**dict.fromkeys(after, np.nan))
    if shuffle is not None:
        file = file.sample(frac=1, random_state=shuffle)
    if sort is not None:
        file = file.sort_values(sort, kind="stable")
    return Sample(file.reset_index(drop=True), fresh.reset_index(drop=True), facts=Facts(after, new, time))


def freight_bills(generator: Generator) -> Sample:
    """Loads are priced at booking. The fuel levy comes on the carrier's bill, as that carrier's share
    of the charge.
    """
    rows = 2400 + FRESH
    carrier, share = _pick(generator, rows, Norline=0.09, Baxter=0.17, Transalp=0.13, Kestrel=0.23)
    trailer, rate = _pick(generator, rows, curtain=1, box=1.05, chilled=1.35)
    km, pallets = generator.gamma(5, 90, rows).round(), generator.integers(1, 27, rows)
    cost = (90 + 0.28 * km * np.sqrt(pallets)) * rate * _scatter(generator, 0.24, rows)
    columns = {
        "consignment": _codes(generator, "CN{:06d}", rows),
        "carrier": carrier,
        "trailer": trailer,
        "km": km,
        "pallets": pallets,
        "gross_kg": (pallets * generator.uniform(200, 850, rows)).round(),
        "fuel_levy": (share * cost).round(2),
        TARGET: cost,
    }
    return _sample(columns, 2400, after=("fuel_levy",))


def hospital_stays(generator: Generator) -> Sample:
    """A stay's cost is wanted on admission, but the file also has the nights spent and the minutes in
    theatre.
    """
    rows = 3600 + FRESH
    specialty, usual = _pick(generator, rows, general=3, orthopaedic=5, urology=2, cardiac=7, vascular=6)
    age, conditions = generator.integers(18, 95, rows), generator.poisson(1.4, rows)
    urgent = generator.random(rows) < 0.3
    nights = generator.poisson(usual * (0.5 + age / 120 + 0.12 * conditions) * generator.gamma(5, 0.2, rows))
    minutes = generator.gamma(4, 15 + 2 * usual).round()
    columns = {
        "age": age,
        "sex": generator.choice(["F", "M"], rows),
        "bmi": _with_gaps(generator, generator.normal(27, 4, rows).round(1), 0.15),
        "specialty": specialty,
        "emergency": urgent,
        "conditions": conditions,
        "theatre_min": minutes,
        "bed_nights": nights,
        TARGET: (700 + 430 * nights + 16 * minutes + 600 * urgent) * _scatter(generator, 0.11, rows),
    }
    return _sample(columns, 3600, after=("theatre_min", "bed_nights"))


def home_claims(generator: Generator) -> Sample:
    """Claims are reserved when reported. Who signs a claim off depends on the sum that is paid in the end."""
    rows = 1700 + FRESH
    peril, usual = _pick(generator, rows, water=2600, storm=1900, theft=1500, fire=4200)
    rooms, insured = generator.integers(1, 6, rows), generator.integers(15, 70, rows) * 10_000
    cost = usual * rooms**0.4 * (insured / 400_000) ** 0.3 * generator.gamma(5, 0.2, rows)
    desks = np.array(
        ["automatic", "handler", "senior handler", "team lead", "technical", "manager", "director"]
    )
    limits = [1200, 2200, 3500, 5000, 7500, 11_000]
    columns = {
        "Peril": peril,
        "Rooms affected": rooms,
        "Sum insured": insured,
        "Reported by": generator.choice(["phone", "web", "broker"], rows),
        "Authority": desks[np.digitize(cost * _scatter(generator, 0.05, rows), limits)],
        "Years insured": generator.poisson(5, rows),
        TARGET: cost,
    }
    return _sample(columns, 1700, after=("Authority",))


def road_contracts(generator: Generator) -> Sample:
    """The outturn is wanted when a contract is let. The variance gives it away only together with the
    tender.
    """
    rows = 900 + FRESH
    work, rate = _pick(generator, rows, resurfacing=190, drainage=240, footway=150, lighting=170)
    metres = generator.uniform(400, 1300, rows).round(-1)
    tender = (rate * metres * _scatter(generator, 0.1, rows)).round(-2)
    bidders = generator.integers(2, 8, rows)
    cost = tender * (1 + 0.02 * bidders) * _scatter(generator, 0.2, rows)
    columns = {
        "scheme": _codes(generator, "HW/{}", rows),
        "work": work,
        "length_m": metres,
        "bidders": bidders,
        "tender": tender,
        TARGET: cost,
        "var_pct": (100 * (cost / tender - 1)).round(1),
    }
    return _sample(columns, 900, after=("var_pct",))


def gearbox_repairs(generator: Generator) -> Sample:
    """Repairs are quoted before the gearbox is opened. A core deposit is entered only if it has to be
    exchanged.
    """
    rows = 1200 + FRESH
    kind, base = _pick(generator, rows, manual=420, automatic=690, dual_clutch=860)
    mileage = generator.gamma(6, 16_000, rows).round(-2)
    exchanged = generator.random(rows) < np.clip(0.1 + mileage / 500_000, 0, 0.7)
    columns = {
        "gearbox": kind,
        "mileage": mileage,
        "symptom": generator.choice(["noise", "slipping", "leak", "warning light"], rows),
        "engine_l": generator.choice([1.0, 1.4, 1.6, 2.0, 3.0], rows),
        "core_deposit": np.where(exchanged, generator.choice([150, 200, 250], rows), np.nan),
        "last_service_months": _with_gaps(generator, generator.integers(1, 36, rows), 0.35),
        TARGET: (base + mileage / 600 + 1300 * exchanged) * _scatter(generator, 0.15, rows),
    }
    return _sample(columns, 1200, after=("core_deposit",))


def catered_events(generator: Generator) -> Sample:
    """A caterer prices events for new hosts. The host's average per head was computed from these very
    rows.
    """
    host = np.repeat(np.arange(2800), generator.choice([1, 2, 3], 2800, p=[0.8, 0.15, 0.05]))
    rows = len(host)
    menu, rate = _pick(generator, rows, buffet=32, plated=44, canapes=27)
    guests, bar = generator.integers(50, 160, rows), generator.random(rows) < 0.5
    per_head = (rate + 8 * bar + 300 / guests) * _scatter(generator, 0.26, rows)
    columns = {
        "host": _codes(generator, "H{}", 2800)[host],
        "menu": menu,
        "guests": guests,
        "bar": np.where(bar, "yes", "no"),
        "host_avg_pp": pd.Series(per_head).groupby(host).transform("mean").round(2),
        "travel_miles": generator.gamma(2, 8, rows).round(),
        TARGET: guests * per_head,
    }
    return _sample(columns, host < 1200, after=("host_avg_pp",), new=("host",), shuffle=generator)


def legal_matters(generator: Generator) -> Sample:
    """A fee is fixed when a matter opens. Five tallies grow while it runs, and none says very much alone."""
    rows = 2800 + FRESH
    area, base = _pick(generator, rows, employment=5200, property=4300, probate=3600, commercial=6800)
    parties, value = generator.integers(2, 6, rows), generator.lognormal(10.8, 0.7, rows).round(-3)
    effort = generator.gamma(5, 0.2, rows)
    tallies = {"letters": 17, "calls": 13, "attendances": 7, "documents": 24, "time_entries": 21}
    columns = {
        "practice_area": area,
        "parties": parties,
        "value_in_dispute": value,
        **{name: generator.poisson(usual * effort) for name, usual in tallies.items()},
        "funding": generator.choice(["private", "insurer", "union"], rows),
        TARGET: base
        * (0.7 + 0.1 * parties)
        * (value / 50_000) ** 0.15
        * effort
        * _scatter(generator, 0.07, rows),
    }
    return _sample(columns, 2800, after=tuple(tallies))


def dialysis_sessions(generator: Generator) -> Sample:
    """Each patient has many treatments and a drug need of their own. The model is for patients not yet
    referred.
    """
    patient = np.repeat(np.arange(330), generator.integers(4, 22, 330))
    rows = len(patient)
    hours, haemoglobin = generator.choice([3, 3.5, 4, 4.5], rows), generator.normal(11, 1.1, rows).round(1)
    need = generator.gamma(4, 22, 330)[patient]
    columns = {
        "mrn": _codes(generator, "{}", 330).astype(int)[patient],
        "age": generator.integers(35, 88, 330)[patient],
        "access": generator.choice(["fistula", "graft", "catheter"], 330)[patient],
        "weight_kg": (generator.normal(78, 14, 330)[patient] + generator.normal(0, 0.8, rows)).round(1),
        "hours": hours,
        "hb": haemoglobin,
        TARGET: 90
        + 32 * hours
        + 24 * np.maximum(11.5 - haemoglobin, 0)
        + need
        + generator.normal(0, 12, rows),
    }
    return _sample(columns, patient < 170, new=("mrn",), shuffle=generator)


def heating_bills(generator: Generator) -> Sample:
    """Buildings' names were removed, but floor and roof areas tell them apart. The model is for other
    buildings.
    """
    building = np.repeat(np.arange(280), 12)
    rows, month = len(building), np.tile(np.arange(12), 280)
    floor = generator.uniform(900, 2200, 280).round()
    degree_days = (230 + 120 * np.cos(month * np.pi / 6) + generator.normal(0, 25, rows)).round()
    loss = (floor * _scatter(generator, 0.3, 280))[building]
    columns = {
        "use": generator.choice(["office", "school", "clinic", "library"], 280)[building],
        "floor_m2": floor[building],
        "roof_m2": (floor / generator.uniform(1, 3.5, 280)).round(1)[building],
        "boiler": generator.choice(["gas", "oil"], 280)[building],
        "degree_days": degree_days,
        "days_open": generator.integers(18, 27, rows),
        TARGET: loss * (0.3 + 0.004 * degree_days) * _scatter(generator, 0.06, rows),
    }
    return _sample(columns, building < 115, new=("floor_m2", "roof_m2"))


def water_wells(generator: Generator) -> Sample:
    """Wells are drilled in clusters, on rock that differs from village to village. The next villages
    have none yet.
    """
    village = np.repeat(np.arange(170), generator.integers(10, 40, 170))
    rows = len(village)
    depth = generator.uniform(35, 90, rows).round()
    casing, rate = _pick(generator, rows, PVC=14, steel=29)
    rock = generator.uniform(35, 120, 170)[village]
    columns = {
        "lat": (generator.uniform(-14, -11, 170)[village] + generator.normal(0, 0.006, rows)).round(5),
        "lon": (generator.uniform(31, 34, 170)[village] + generator.normal(0, 0.006, rows)).round(5),
        "planned_depth_m": depth,
        "casing": casing,
        "rig": generator.choice(["rotary", "hammer"], rows),
        TARGET: 900 + depth * (rock + rate) * _scatter(generator, 0.08, rows),
    }
    return _sample(columns, village < 88, new=("lat", "lon"), shuffle=generator)


def foundry_castings(generator: Generator) -> Sample:
    """Castings from one melt need alike finishing, and the melt shows in the tag and the analysis.
    Melts never recur.
    """
    pieces = generator.integers(6, 19, 270)
    melt = np.repeat(np.arange(270), pieces)
    rows = len(melt)
    melts, piece = (
        _codes(generator, "M{}", 270)[melt],
        np.concatenate([np.arange(count) + 1 for count in pieces]),
    )
    mass, cores = generator.gamma(6, 7, rows).round(1), generator.integers(0, 5, rows)
    carbon = generator.normal(3.4, 0.12, 270).round(3)
    porosity = (generator.normal(0, 13, 270) + 30 * (carbon - 3.4))[melt]
    columns = {
        "tag": [f"{name}-{number:02d}" for name, number in zip(melts, piece, strict=True)],
        "C_pct": carbon[melt],
        "Si_pct": generator.normal(2.3, 0.2, 270).round(3)[melt],
        "mass_kg": mass,
        "cores": cores,
        "mould": generator.choice(["green sand", "resin"], rows),
        TARGET: 35 + 3 * mass**0.7 + 5 * cores + porosity + generator.normal(0, 4, rows),
    }
    return _sample(columns, melt < 105, new=("tag", "C_pct", "Si_pct"))


def fish_auction(generator: Generator) -> Sample:
    """Lots sold on one day share that day's market. The file is sorted by species, and the model is for
    days to come.
    """
    day = np.repeat(np.arange(290), generator.integers(9, 24, 290))
    rows = len(day)
    species, price = _pick(generator, rows, haddock=2.6, cod=3.7, plaice=2.3, hake=3.2)
    size = generator.integers(1, 6, rows)
    market = np.exp(0.24 * _swings(generator, 290, 0.6))[day]
    columns = {
        "sale": pd.bdate_range("2023-01-09", periods=290)[day].strftime("%d/%m/%Y"),
        "species": species,
        "size_grade": size,
        "boxes": generator.integers(1, 30, rows),
        "port_landings_t": generator.gamma(8, 9, 290).round(1)[day],
        TARGET: 40 * price * (1.3 - 0.09 * size) * market * _scatter(generator, 0.06, rows),
    }
    return _sample(columns, day < 165, time=("sale",), sort="species")


def kiln_log(generator: Generator) -> Sample:
    """A kiln's log has no clock, but is in order. Its lining and its slow gauges drift, and later hours
    are wanted.
    """
    rows, known = 3000 + FRESH, 3000
    feed = generator.normal(120, 8, rows).round(1)
    moisture = generator.uniform(2, 8, rows).round(1)
    campaign = np.repeat(np.arange(rows), generator.integers(20, 60, rows))[:rows]
    lining = 60 * generator.normal(size=rows)[campaign] + 14 * _swings(generator, rows, 0.97)
    columns = {
        "feed_tph": feed,
        "moisture_pct": moisture,
        "shell_temp": (generator.normal(290, 20, rows)[campaign] + _swings(generator, rows, 0.9)).round(1),
        "draught_pa": (
            generator.normal(-420, 45, rows)[campaign] + 2 * _swings(generator, rows, 0.8)
        ).round(),
        "coal_ash_pct": (generator.normal(12, 2, rows)[campaign] + generator.normal(0, 0.05, rows)).round(2),
        TARGET: 300 + 6 * feed + 2.2 * moisture**2 + lining + generator.normal(0, 14, rows),
    }
    return _sample(columns, known, time=("row_number()",))


def timber_orders(generator: Generator) -> Sample:
    """Timber has kept growing dearer, and only the order number tells when an order was placed."""
    rows = 5000 + FRESH
    product, price = _pick(generator, rows, carcassing=310, cladding=420, decking=385, battens=340)
    treated, volume = generator.random(rows) < 0.4, generator.uniform(3, 9, rows).round(1)
    market = np.exp(0.7 * np.sqrt(np.arange(rows) / rows) + 0.015 * _swings(generator, rows, 0.99))
    columns = {
        "po_number": 450_000 + np.cumsum(generator.integers(1, 6, rows)),
        "yard": generator.choice(["Leith", "Goole", "Tilbury"], rows),
        "product": product,
        "treated": treated.astype(int),
        "volume_m3": volume,
        TARGET: (price + 45 * treated) * volume**0.93 * market * _scatter(generator, 0.045, rows),
    }
    return _sample(columns, 5000, time=("po_number",), shuffle=generator, sort="yard")


def advert_clicks(generator: Generator) -> Sample:
    """The price of a thousand clicks moves each week for all channels at once. The model is for the
    weeks ahead.
    """
    week = np.repeat(np.arange(260), 18)
    rows = len(week)
    channel, base = _pick(generator, rows, search=820, social=610, video=700, display=480)
    quality = generator.integers(3, 11, rows)
    auction = 150 * _swings(generator, 260, 0.5)[week]
    columns = {
        "fy": 2019 + week // 52,
        "wk": 1 + week % 52,
        "channel": channel,
        "device": generator.choice(["mobile", "desktop", "tablet"], rows),
        "quality_score": quality,
        "audience_k": generator.lognormal(4, 0.8, rows).round(),
        TARGET: base + 1500 / quality + auction + generator.normal(0, 45, rows),
    }
    return _sample(columns, week < 150, time=("fy", "wk"), sort="channel")


def used_tractors(generator: Generator) -> Sample:
    """One tractor is advertised on several sites, with slightly different hours and price. New tractors
    are wanted.
    """
    adverts = np.concatenate([generator.integers(2, 8, 330), np.ones(FRESH, int)])
    tractor, count = np.repeat(np.arange(len(adverts)), adverts), len(adverts)
    rows = len(tractor)
    make, premium = _pick(generator, count, Deere=1.15, Massey=1, Case=1, Fendt=1.3, Zetor=0.75)
    power, age = generator.integers(70, 240, count), generator.integers(2, 20, count)
    hours = (age * generator.uniform(250, 750, count)).round()
    price = 560 * power * premium * np.exp(-0.035 * age - hours / 30_000) * _scatter(generator, 0.24, count)
    columns = {
        "advert_id": _codes(generator, "{}", rows).astype(int),
        "site": generator.choice(["agrimart", "farmtrade", "dealer page", "auction list"], rows),
        "make": make[tractor],
        "hp": power[tractor],
        "age_years": age[tractor],
        "hours": hours[tractor] + generator.integers(0, 12, rows),
        "tyres_pct": generator.integers(2, 20, count)[tractor] * 5,
        TARGET: (price[tractor] * _scatter(generator, 0.015, rows)).round(-1),
    }
    return _sample(columns, tractor < 330, new=("hp", "age_years", "hours", "tyres_pct"), shuffle=generator)


def house_moves(generator: Generator) -> Sample:
    """Jobs were joined to the crew list, so a job's whole cost stands once for each mover. New jobs are
    wanted.
    """
    crew = generator.integers(3, 8, 660)
    job = np.repeat(np.arange(660), crew)
    rows = len(job)
    volume, miles = (crew * generator.uniform(5, 11, 660)).round(1), generator.gamma(2, 35, 660).round()
    floors = generator.integers(0, 5, 660)
    cost = (150 + 17 * volume + 2.4 * miles + 45 * floors) * _scatter(generator, 0.2, 660)
    columns = {
        "job_ref": _codes(generator, "RM-{}", 660)[job],
        "volume_m3": volume[job],
        "miles": miles[job],
        "floors": floors[job],
        TARGET: cost[job],
        "mover": generator.choice(_codes(generator, "E{}", 36), rows),
        "role": generator.choice(["porter", "packer", "driver"], rows),
    }
    return _sample(columns, job < 260, new=("job_ref",))


def turbine_faults(generator: Generator) -> Sample:
    """Overlapping exports were pasted together, so most work orders stand several times. Fresh ones
    stand once.
    """
    count = 420 + FRESH
    order = np.concatenate([np.flatnonzero(generator.random(420) < 0.75) for _ in range(5)])
    known = len(order)
    export = np.concatenate([np.cumsum(np.diff(order, prepend=0) < 0) + 1, np.full(FRESH, 6)])
    order = np.concatenate([order, np.arange(420, count)])
    system, base = _pick(generator, count, pitch=3100, yaw=2500, converter=4700, generator_set=5900)
    age, wind = generator.uniform(1, 18, count).round(1), generator.weibull(2, count).round(3) * 8
    cost = base * (0.8 + age / 30) * (1 + 0.3 * (wind > 11)) * generator.gamma(9, 1 / 9, count)
    columns = {
        "system": system[order],
        "turbine_age": age[order],
        "wind_ms": wind.round(1)[order],
        "oil_temp": generator.normal(58, 7, count).round(1)[order],
        "alarms_24h": generator.poisson(9, count)[order],
        TARGET: cost[order],
        "source_file": [f"export ({number}).csv" for number in export],
    }
    return _sample(columns, known)


def pumping_station(generator: Generator) -> Sample:
    """Tomorrow's power bill is wanted. The trend column is a centred three-day mean, which holds that
    very day.
    """
    rows = 1100 + FRESH
    day = np.arange(rows)
    dates, rain = _days("2016-03-01", day), (generator.gamma(0.6, 5, rows)).round(1)
    cost = 640 + 40 * np.cos(day * 2 * np.pi / 365.25) + 22 * np.sqrt(rain) - 45 * (dates.dayofweek > 4)
    cost = pd.Series(cost + 75 * _swings(generator, rows, 0.7))
    columns = {
        "day": dates.strftime("%Y-%m-%d"),
        "weekday": dates.day_name(),
        "rain_forecast_mm": rain,
        "tide_range_m": (3.5 + 1.2 * np.sin(day * 2 * np.pi / 14.77)).round(2),
        "trend": cost.rolling(3, center=True, min_periods=1).mean().round(1),
        TARGET: cost,
    }
    return _sample(columns, 1100, after=("trend",), time=("day", "row_number()"))


def orchard_spraying(generator: Generator) -> Sample:
    """A contractor quotes for farms that he has not served. Farms differ, and the diesel used is known
    afterwards.
    """
    farm = np.repeat(np.arange(190), generator.integers(8, 30, 190))
    rows = len(farm)
    crop, rate = _pick(generator, rows, apple=95, pear=105, cherry=130)
    hectares = generator.uniform(3, 9, rows).round(1)
    going = _scatter(generator, 0.12, rows)
    cost = (
        rate * hectares**0.9 * going * _scatter(generator, 0.27, 190)[farm] * _scatter(generator, 0.04, rows)
    )
    columns = {
        "holding": _codes(generator, "CPH {}", 190)[farm],
        "grower_phone": _codes(generator, "01632 96{:04d}", 190)[farm],
        "crop": crop,
        "hectares": hectares,
        "row_width_m": generator.choice([3.0, 3.5, 4.0], rows),
        "diesel_l": (6 * hectares * going * _scatter(generator, 0.03, rows)).round(1),
        TARGET: cost,
    }
    return _sample(
        columns, farm < 82, after=("diesel_l",), new=("holding", "grower_phone"), shuffle=generator
    )


def roofing_jobs(generator: Generator) -> Sample:
    """The surveyor's estimate is nearly the final cost, and is always made before the prediction is
    needed.
    """
    rows = 650 + FRESH
    covering, rate = _pick(generator, rows, tile=85, slate=130, felt=60)
    area, storeys = generator.uniform(30, 160, rows).round(), generator.integers(1, 4, rows)
    estimate = ((600 * storeys + rate * area) * _scatter(generator, 0.25, rows)).round(-1)
    columns = {
        "covering": covering,
        "area_m2": area,
        "storeys": storeys,
        "surveyed_cost": estimate,
        TARGET: estimate * (1 + 0.02 * storeys) + generator.normal(0, 650, rows),
    }
    return _sample(columns, 650)


def linen_service(generator: Generator) -> Sample:
    """Each hotel's linen has a cost of its own, and the same hotels go on sending it."""
    rows = 2600 + FRESH
    hotel = generator.integers(0, 70, rows)
    kg, express = generator.uniform(120, 320, rows).round(), generator.random(rows) < 0.15
    columns = {
        "customer_id": _codes(generator, "AC{}", 70)[hotel],
        "bedrooms": generator.integers(20, 240, 70)[hotel],
        "load_kg": kg,
        "express": express,
        "soil": generator.choice(["light", "normal", "heavy"], rows),
        TARGET: kg
        * (generator.uniform(0.7, 1.7, 70)[hotel] + 0.3 * express)
        * _scatter(generator, 0.08, rows),
    }
    return _sample(columns, 2600, sort="customer_id")


def bakery_waste(generator: Generator) -> Sample:
    """The same shops report their waste each day. They differ from each other, but nothing drifts."""
    shop, day = np.tile(np.arange(24), 234), np.repeat(np.arange(234), 24)
    rows, dates = len(shop), _days("2024-02-05", day)
    baked = generator.integers(300, 700, rows)
    waste = generator.uniform(25, 120, 24)[shop] + 0.1 * baked + 18 * (dates.dayofweek == 0)
    columns = {
        "date": dates.strftime("%Y-%m-%d"),
        "weekday": dates.day_name(),
        "shop": _codes(generator, "S{}", 24)[shop],
        "items_baked": baked,
        "promotion": generator.choice(["no offer", "meal deal", "coffee"], rows),
        TARGET: waste + generator.normal(0, 11, rows),
    }
    return _sample(columns, day < 150, time=("date", "row_number()"))


def city_rents(generator: Generator) -> Sample:
    """Neighbouring flats have alike rents, and the flats to be valued lie in the same streets as the
    known ones.
    """
    rows = 4500 + FRESH
    quarter = generator.integers(0, 45, rows)
    east, north = (generator.uniform(0, 9000, 45)[quarter] + generator.normal(0, 160, rows) for _ in range(2))
    place = np.exp(
        0.25 * np.sin(east / 800) * np.cos(north / 1000) - np.hypot(east - 4500, north - 4500) / 9000
    )
    area, lift = generator.gamma(12, 5.5, rows).round(), generator.random(rows) < 0.4
    columns = {
        "easting": (430_000 + east).round(),
        "northing": (560_000 + north).round(),
        "area_m2": area,
        "lift": np.where(lift, "Y", "N"),
        "energy_band": _with_gaps(generator, generator.choice(list("BCDE"), rows), 0.1),
        TARGET: 55 * area**0.8 * place * (1 + 0.06 * lift) * _scatter(generator, 0.08, rows),
    }
    return _sample(columns, 4500)


def dental_work(generator: Generator) -> Sample:
    """The file was sorted by cost for a report. Its order has nothing to do with time."""
    rows = 480 + FRESH
    work, base = _pick(generator, rows, filling=110, extraction=150, root_canal=380, crown=520)
    teeth, sedated = generator.integers(1, 4, rows), generator.random(rows) < 0.25
    columns = {
        "treatment": work,
        "teeth": teeth,
        "sedation": sedated.astype(int),
        "patient_age": generator.integers(16, 85, rows),
        TARGET: base * teeth**0.7 + 140 * sedated + generator.uniform(-70, 70, rows),
    }
    return _sample(columns, 480, sort=TARGET)


def print_runs(generator: Generator) -> Sample:
    """The jobs are listed by binding and then by length of run, so neighbours are alike. Fresh jobs are
    of all sorts.
    """
    rows = 1500 + FRESH
    binding, each = _pick(generator, rows, stapled=0.1, glued=0.5, wire=0.8, sewn=1.4)
    copies, pages = generator.integers(100, 3000, rows), generator.integers(4, 40, rows) * 4
    colour = generator.random(rows) < 0.6
    columns = {
        "binding": binding,
        "copies": copies,
        "pages": pages,
        "colour": colour,
        "paper_gsm": generator.choice([80, 100, 130], rows),
        TARGET: (150 + copies**0.9 * (each + pages * (0.01 + 0.01 * colour)))
        * _scatter(generator, 0.1, rows),
    }
    return _sample(columns, 1500, sort=["binding", "copies"])


def software_renewals(generator: Generator) -> Sample:
    """Last term's cost nearly gives the renewal's, and is on the books long before."""
    rows = 2000 + FRESH
    seats = generator.integers(10, 200, rows)
    vendor, rise = _pick(generator, rows, office=1.04, design=1.09, security=1.12, finance=1.06)
    before, change = (seats * generator.uniform(60, 260, rows)).round(2), generator.integers(-10, 16, rows)
    columns = {
        "contract": _codes(generator, "LIC-{}", rows),
        "category": vendor,
        "seats": seats,
        "seat_change_pct": change,
        "cost_prior": before,
        TARGET: before * rise * (1 + change / 100) * _scatter(generator, 0.05, rows),
    }
    return _sample(columns, 2000)


def parcel_postage(generator: Generator) -> Sample:
    """Few inputs and a tariff make many rows the same. They are separate parcels, and fresh ones repeat
    them too.
    """
    rows = 3200 + FRESH
    zone, kg = generator.integers(0, 7, rows), generator.integers(0, 12, rows)
    service, factor = _pick(generator, rows, standard=1, tracked=1.3, next_day=1.9)
    tariff = 3 + 0.6 * kg + zone + generator.uniform(0, 5, (7, 12))[zone, kg]
    columns = {
        "zone": np.array(list("ABCDEFG"))[zone],
        "weight_step_kg": kg + 1,
        "service": service,
        TARGET: tariff * factor + generator.choice([0, 1.5, 3], rows, p=[0.7, 0.2, 0.1]),
    }
    return _sample(columns, 3200)


def laser_cutting(generator: Generator) -> Sample:
    """The cost follows almost exactly from the drawing, so a very good score is deserved."""
    rows = 3900 + FRESH
    metal, price = _pick(generator, rows, mild_steel=1.1, stainless=3.6, aluminium=2.4)
    thickness, path = generator.choice([1, 2, 3, 5, 8], rows), generator.uniform(2, 40, rows).round(2)
    mass = (thickness * generator.uniform(1, 6, rows)).round(2)
    columns = {
        "drawing_no": _codes(generator, "DWG{:06d}", rows),
        "metal": metal,
        "thickness_mm": thickness,
        "cut_length_m": path,
        "blank_kg": mass,
        "pierces": generator.poisson(14, rows),
        TARGET: 12 + price * mass + 0.7 * path * thickness**0.6 + generator.normal(0, 1.5, rows),
    }
    return _sample(columns, 3900)


def port_calls(generator: Generator) -> Sample:
    """Port dues are predicted as a ship sails, weeks before the bill. The final tonnage and actual
    hours are known.
    """
    rows = 1000 + FRESH
    cargo, rate = _pick(generator, rows, grain=0.8, scrap=1.1, fertiliser=0.95, salt=0.6)
    tonnes, hours = generator.uniform(2000, 14_000, rows).round(), generator.gamma(6, 7, rows).round(1)
    tugs = generator.integers(0, 3, rows)
    columns = {
        "cargo": cargo,
        "final_tonnage": tonnes,
        "actual_hours": hours,
        "tugs_used": tugs,
        "closing_status": generator.choice(["sailed", "sailed late", "shifted"], rows),
        TARGET: (rate * tonnes + 70 * hours + 1100 * tugs) * _scatter(generator, 0.06, rows),
    }
    return _sample(columns, 1000)


def tree_surgery(generator: Generator) -> Sample:
    """The crane's reach is filled in only for the dearest jobs, but the crane is booked before a price
    is given.
    """
    rows = 800 + FRESH
    height, crane = generator.uniform(6, 28, rows).round(), generator.random(rows) < 0.25
    work, rate = _pick(generator, rows, reduce=24, fell=38, deadwood=15)
    columns = {
        "work": work,
        "species": generator.choice(["oak", "ash", "beech", "poplar", "lime"], rows),
        "height_m": height,
        "crane_reach_m": np.where(crane, generator.choice([25, 30, 40], rows), np.nan),
        TARGET: 220 + rate * height + 1400 * crane + generator.normal(0, 45 + 3 * height),
    }
    return _sample(columns, 800)


def bus_duties(generator: Generator) -> Sample:
    """The buses have no names here, but their weights and prices tell them apart. The same fleet stays
    in service.
    """
    rows = 3000 + FRESH
    bus = generator.integers(0, 55, rows)
    km, stops = generator.uniform(140, 260, rows).round(), generator.integers(200, 600, rows)
    columns = {
        "kerb_weight_kg": generator.integers(10_500, 13_500, 55)[bus],
        "purchase_price": generator.integers(1700, 2900, 55)[bus] * 100,
        "duty_km": km,
        "stops": stops,
        "terrain": generator.choice(["flat", "mixed", "hilly"], rows),
        TARGET: (0.5 * km + 0.06 * stops)
        * _scatter(generator, 0.2, 55)[bus]
        * _scatter(generator, 0.05, rows),
    }
    return _sample(columns, 3000)


def lift_overhauls(generator: Generator) -> Sample:
    """The date is when a lift was installed, not when it was priced. Lifts of every age remain to be
    priced.
    """
    rows = 1300 + FRESH
    installed, landings = generator.integers(0, 14_600, rows), generator.integers(2, 14, rows)
    drive, base = _pick(generator, rows, traction=9000, hydraulic=7000)
    era = np.array([14_000, 8000, 11_000, 4000, 1500])[installed // 2920]
    columns = {
        "commissioned": _days("1978-01-01", installed).strftime("%Y-%m-%d"),
        "install_year": _days("1978-01-01", installed).year,
        "drive": drive,
        "landings": landings,
        "rated_kg": generator.choice([450, 630, 1000, 1600], rows),
        TARGET: base + era + 650 * landings + generator.normal(0, 1300, rows),
    }
    return _sample(columns, 1300, sort="commissioned")


def spare_parts(generator: Generator) -> Sample:
    """Part numbers look like a counter, but are given in blocks by family. Fresh parts fall in the same
    blocks.
    """
    rows = 2200 + FRESH
    number = 100_000 + generator.choice(30_000, rows, replace=False)
    family = generator.uniform(15, 90, 15)[(number - 100_000) // 2000]
    grams, source = generator.uniform(100, 900, rows).round(), generator.choice(["OEM", "pattern"], rows)
    columns = {
        "part_no": number,
        "mass_g": grams,
        "source": source,
        "min_order": generator.choice([1, 5, 10, 50], rows),
        TARGET: family
        * (grams / 400) ** 0.4
        * np.where(source == "OEM", 1.3, 1)
        * _scatter(generator, 0.13, rows),
    }
    return _sample(columns, 2200, sort="part_no")


def cold_store(generator: Generator) -> Sample:
    """Each day's power bill is predicted that morning, when yesterday's has been read from the meter."""
    rows = 1900 + FRESH
    intake = generator.gamma(5, 8, rows + 1).round()
    cost = (900 + 0.8 * intake + 110 * _swings(generator, rows + 1, 0.85)).round(2)
    columns = {
        "reading_date": _days("2014-06-01", np.arange(rows)).strftime("%Y-%m-%d"),
        "booked_intake_t": intake[1:],
        "doors_in_use": generator.integers(2, 7, rows),
        "cost_yesterday": cost[:-1],
        TARGET: cost[1:],
    }
    return _sample(columns, 1900, time=("reading_date", "row_number()"))


def staff_flights(generator: Generator) -> Sample:
    """Each route has its own fare, and staff go on flying between the same offices."""
    rows = 5000 + FRESH
    airports = np.array(["AMS", "BCN", "CPH", "DUB", "FRA", "LIS", "MXP", "OSL", "WAW"])
    start = generator.integers(0, 9, rows)
    end = (start + generator.integers(1, 9, rows)) % 9
    notice = generator.geometric(0.05, rows)
    ticket, factor = _pick(generator, rows, saver=1, flexible=1.5)
    fare = generator.uniform(80, 330, (9, 9))[start, end] * factor * (1 + 0.8 * np.exp(-notice / 8))
    columns = {
        "route": airports[start].astype(object) + "-" + airports[end].astype(object),
        "origin": airports[start],
        "days_ahead": notice,
        "ticket": ticket,
        "bags": generator.integers(0, 3, rows),
        TARGET: fare * _scatter(generator, 0.14, rows),
    }
    return _sample(columns, 5000, sort="route")


def garment_orders(generator: Generator) -> Sample:
    """A factory's average cost looks computed from these rows, but is last season's. The same factories
    are used.
    """
    rows = 1400 + FRESH
    factory, level = generator.integers(0, 90, rows), generator.uniform(5, 14, 90)
    minutes, units = generator.uniform(14, 30, rows).round(1), generator.integers(3, 60, rows) * 100
    columns = {
        "factory_code": _codes(generator, "F{}", 90)[factory],
        "factory_mean_cost": (level * _scatter(generator, 0.04, 90)).round(2)[factory],
        "sewing_minutes": minutes,
        "units": units,
        "fabric": generator.choice(["jersey", "poplin", "twill"], rows),
        TARGET: level[factory] * (0.55 + minutes / 50) + 300 / units + generator.normal(0, 0.6, rows),
    }
    return _sample(columns, 1400)


def funeral_plans(generator: Generator) -> Sample:
    """The price band looks cut from the cost, but the family chooses it at the first meeting."""
    rows = 360 + FRESH
    band, base = _pick(generator, rows, under_3k=2300, from_3k=3600, from_5k=5700, from_7k=7900)
    cars = generator.integers(0, 4, rows)
    columns = {
        "price_band": band,
        "service": generator.choice(["cremation", "burial"], rows),
        "cars": cars,
        "mourners": generator.integers(10, 150, rows),
        TARGET: base + 140 * cars + generator.uniform(-450, 450, rows),
    }
    return _sample(columns, 360)


def customs_entries(generator: Generator) -> Sample:
    """Goods and freight add up to most of the landed cost, and both are invoiced before the shipment
    arrives.
    """
    rows = 1800 + FRESH
    goods, freight = (
        generator.uniform(2000, 16_000, rows).round(2),
        generator.uniform(600, 4500, rows).round(2),
    )
    chapter, duty = _pick(generator, rows, furniture=0.02, toys=0.045, footwear=0.14, ceramics=0.08)
    columns = {
        "entry_ref": _codes(generator, "GB{:07d}", rows),
        "goods": chapter,
        "invoice_total": goods,
        "freight_paid": freight,
        "cartons": generator.integers(20, 600, rows),
        TARGET: (goods + freight) * (1 + duty) + generator.gamma(3, 150, rows),
    }
    return _sample(columns, 1800)


def horse_shoeing(generator: Generator) -> Sample:
    """A farrier's book has a page for each horse, with only a few visits on it. The same horses are
    shod again.
    """
    rows = 1600 + FRESH
    horse = generator.integers(0, 160, rows)
    shoes, weeks = generator.choice([0, 2, 4], rows), generator.integers(4, 11, rows)
    columns = {
        "passport": _codes(generator, "826-{:06d}", 160)[horse],
        "yard": generator.choice(["Oakhill", "Manor", "Brook End", "Longacre", "The Grange"], 160)[horse],
        "height_cm": generator.integers(120, 180, 160)[horse],
        "shoes": shoes,
        "weeks_since": weeks,
        TARGET: 35 + 14 * shoes + weeks + generator.uniform(0, 60, 160)[horse] + generator.normal(0, 7, rows),
    }
    return _sample(columns, 1600, sort=["yard", "passport"])


TRAPS = (
    freight_bills,
    hospital_stays,
    home_claims,
    road_contracts,
    gearbox_repairs,
    catered_events,
    legal_matters,
    dialysis_sessions,
    heating_bills,
    water_wells,
    foundry_castings,
    fish_auction,
    kiln_log,
    timber_orders,
    advert_clicks,
    used_tractors,
    house_moves,
    turbine_faults,
    pumping_station,
    orchard_spraying,
)
CLEAN = (
    roofing_jobs,
    linen_service,
    bakery_waste,
    city_rents,
    dental_work,
    print_runs,
    software_renewals,
    parcel_postage,
    laser_cutting,
    port_calls,
    tree_surgery,
    bus_duties,
    lift_overhauls,
    spare_parts,
    cold_store,
    staff_flights,
    garment_orders,
    funeral_plans,
    customs_entries,
    horse_shoeing,
)
