"""How often the ledger misses reused rows, and how often it refuses new ones. docs/seal.md has the figures.

Usage: python -m benchmarks.fingerprint_rates FOLDER_OF_REAL_FILES [tuning]

The keys were tuned on `TUNING`. The figures in the manual are those of `HELD_OUT`.
"""

import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from deliverycli.data.dataset import make_dataset
from deliverycli.ledger.rule import Reuse, reuse_by_test
from deliverycli.protocol.load import protocol_from
from deliverycli.seal.keys import fingerprint, keyed
from deliverycli.seal.overlap import with_scored

TUNING = {  # target, roles (None: unlisted), how to read it
    "kc_house_data.csv": ("price", {"id": "group", "date": None}, {}),
    "deliveries.csv": ("time_to_delivery", {}, {}),
    "taxis.csv": ("fare", dict.fromkeys(["pickup", "dropoff", "tip", "total"]), {}),
    "hour.csv": ("cnt", dict.fromkeys(["instant", "dteday", "casual", "registered"]), {}),
    "parkinsons_updrs.data": ("total_UPDRS", {"subject#": "group", "motor_UPDRS": None}, {}),
    "winequality-white.csv": ("quality", {}, {"sep": ";"}),
    "AmesHousing.csv": ("SalePrice", {"Order": "id", "PID": None}, {}),
    "AirQualityUCI.csv": ("CO(GT)", {"Date": None, "Time": None}, {"sep": ";", "decimal": ","}),
}
HELD_OUT = {
    "bigmart.csv": ("Item_Outlet_Sales", {"Item_Identifier": None}, {}),
    "cardekho.csv": ("selling_price", {"name": None}, {}),
    "flights.xlsx": ("Price", {}, {}),
    "guns.csv": ("violent", {"state": "group"}, {}),
    **{
        f"accuracy/{name}.csv.gz": ("y", {}, {})
        for name in ("airfoil", "elevators", "energy", "sml", "stock")
    },
}
STUDY_SIZES, HONEST_TRIALS, MOST_ROWS = (50, 200, 1000, 3000), 6, 6_000
generator = np.random.default_rng(0)


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    target: str
    roles: dict
    saving: dict | None = field(default_factory=dict)  # None: as Parquet

    @property
    def features(self):
        return [name for name in self.frame if name != self.target and name not in self.roles]

    def fingerprints(self, seed=0, test=None):
        """Saved, read and split as the product does it. `test` holds ready-made test rows."""
        numeric = set(self.frame.select_dtypes("number"))
        columns = {name: {"type": "number" if name in numeric else "category"} for name in self.features}
        columns |= {name: {"role": role} for name, role in self.roles.items() if role and name in self.frame}
        values = {
            "version": 1,
            "name": "study",
            "columns": columns | {self.target: {"role": "target"}},
            "data": {"path": "rows", "seed": seed} | ({} if test is None else {"test_path": "test"}),
            "candidates": [{"model": "median"}],
        }
        with tempfile.TemporaryDirectory() as folder:
            for name, frame in (("rows", self.frame), ("test", test)):
                if frame is not None and self.saving is None:
                    frame.to_parquet(Path(folder, name), index=False)
                elif frame is not None:
                    frame.to_csv(Path(folder, name), index=False, **self.saving)
            protocol = protocol_from(values)
            return fingerprint(keyed(protocol, make_dataset(protocol, Path(folder).joinpath).selections))

    def edited(self, edit):
        return replace(self, frame=edit(self.frame))


def made_up(seed):
    """Tables whose rows are too coarse to know one by one."""
    rng, rows = np.random.default_rng(seed), 2_000
    answers = pd.DataFrame(rng.integers(1, 6, (rows, 4)), columns=list("abcd"))
    survey = answers.assign(y=(answers.mean(axis=1) + rng.normal(0, 0.7, rows)).round().clip(1, 5))
    counts = pd.DataFrame({"second": 1_700_000_000 + np.arange(rows), "door": rng.integers(0, 3, rows)})
    claims = pd.DataFrame(rng.normal(size=(rows, 5)).round(3), columns=list("abcde"))
    return {
        "survey": Table(survey, "y", {}),
        "survey with ids": Table(survey.assign(id=range(rows)), "y", {"id": "id"}),
        "counts by second": Table(
            counts.assign(lit=rng.integers(0, 2, rows), y=rng.poisson(3, rows)), "y", {"second": "time"}
        ),
        "mostly zeros": Table(
            claims.assign(y=rng.lognormal(7, 1, rows).round() * (rng.random(rows) < 0.07)), "y", {}
        ),
    }


def any_of(names, count=1):
    return list(generator.choice(names, count, replace=False))


def new_ids(table):
    counters = [n for n in table.roles if table.frame[n].dtype.kind == "i" and table.frame[n].is_unique]
    names = {*counters, *(name for name, role in table.roles.items() if role)}
    names = [name for name in table.roles if name in names and table.roles[name] != "time"]
    return table.edited(lambda f: f.assign(**{name: pd.factorize(f[name])[0] + 7 for name in names}))


def shuffled(table):
    return table.edited(lambda f: f.sample(frac=1, random_state=0))


def dropped(table, count):
    return table.edited(lambda f: f.drop(columns=any_of(table.features, min(count, len(table.features) - 1))))


def retargeted(table, change):
    return table.edited(lambda f: f.assign(**{table.target: change(f[table.target])}))


def renamed(table):
    roles = {f"x_{name}": role for name, role in table.roles.items()}
    return Table(table.frame.add_prefix("x_"), f"x_{table.target}", roles)


def lagged(table):
    lags = {f"lag_{back}": table.frame[table.target].shift(back) for back in (1, 2, 7)}
    return table.edited(lambda f: f.assign(**lags)[7:])


def sorted_by_a_feature(table):
    return table.edited(lambda f: f.sort_values(any_of(table.features), kind="stable"))


EDITS = {
    "another seed": lambda t: t,
    "rows shuffled": shuffled,
    "semicolons, decimal commas": lambda t: replace(t, saving={"sep": ";", "decimal": ","}),
    "Parquet": lambda t: replace(t, saving=None),
    "6 significant digits": lambda t: replace(t, saving={"float_format": "%.6g"}),
    "4 significant digits": lambda t: replace(t, saving={"float_format": "%.4g"}),
    "3 decimals": lambda t: t.edited(lambda f: f.round(3)),
    "2 decimals": lambda t: t.edited(lambda f: f.round(2)),
    "1 decimal": lambda t: t.edited(lambda f: f.round(1)),
    "new ids": new_ids,
    "a column added": lambda t: t.edited(lambda f: f.assign(added=generator.random(len(f)))),
    "a feature dropped": lambda t: dropped(t, 1),
    "two features dropped": lambda t: dropped(t, 2),
    "a third of the features dropped": lambda t: dropped(t, len(t.features) // 3),
    "unlisted columns dropped": lambda t: t.edited(
        lambda f: f.drop(columns=[n for n, r in t.roles.items() if not r])
    ),
    "a feature renamed": lambda t: t.edited(lambda f: f.rename(columns={any_of(t.features)[0]: "renamed"})),
    "every column renamed": renamed,
    "target rescaled": lambda t: retargeted(t, lambda y: y / 7),
    "target logged": lambda t: retargeted(t, lambda y: np.log1p(y - min(0, y.min()))),
    "target rescaled, a feature dropped": lambda t: dropped(EDITS["target rescaled"](t), 1),
    "shuffled, new ids, 4 digits, a feature dropped": lambda t: replace(
        dropped(new_ids(shuffled(t)), 1), saving={"float_format": "%.4g"}
    ),
    "lags added, a feature dropped, the rest renamed": lambda t: renamed(lagged(dropped(t, 1))),
    "a tenth of the rows and a feature dropped": lambda t: dropped(t, 1).edited(
        lambda f: f[generator.random(len(f)) > 0.1]
    ),
    "sorted, lags added": lambda t: lagged(sorted_by_a_feature(t)),
    "sorted, target rescaled": lambda t: EDITS["target rescaled"](sorted_by_a_feature(t)),
}


def outcome(first, second, is_random_split=True):
    return reuse_by_test(*with_scored(second, first, is_random_split))


def reuses(table):
    """Under another name, path and seed, so that only the rows can tell."""
    first, half = table.fingerprints(), table.edited(lambda f: f[: len(f) // 2]).fingerprints()
    is_random = "time" not in table.roles.values()
    for case, edit in EDITS.items():
        yield case, outcome(first, edit(table).fingerprints(seed=1), is_random)
    if is_random:
        yield "as many rows appended", outcome(half, first)
        yield (
            "as many appended, a feature dropped, renamed",
            outcome(half, renamed(dropped(table, 1)).fingerprints()),
        )
    grown = table.edited(lambda f: f[: len(f) * 11 // 20])
    yield "a tenth appended", outcome(half, grown.fingerprints(), is_random)


def honest_trials(table):
    """Two studies on disjoint rows of one file, each in the file's order."""
    total, is_random = len(table.frame), "time" not in table.roles.values()
    for size in (size for size in STUDY_SIZES if 2 * size <= total):
        for _ in range(HONEST_TRIALS):
            start = generator.integers(total - 2 * size + 1)
            for kind, rows in (
                ("at random", generator.permutation(total)),
                ("neighbouring", np.arange(start, total)),
            ):
                earlier, later = (
                    table.frame.iloc[np.sort(part)] for part in (rows[:size], rows[size : 2 * size])
                )
                ungrouped = replace(
                    table, roles={n: None if r == "group" else r for n, r in table.roles.items()}
                )
                first = replace(ungrouped, frame=earlier).fingerprints()
                yield (
                    f"{kind}, {size} rows",
                    outcome(first, replace(ungrouped, frame=later).fingerprints(), is_random),
                )
                if kind == "neighbouring":
                    second = replace(ungrouped, frame=earlier).fingerprints(test=later[: size // 2])
                    yield "the next rows as the test", outcome(first, second, is_random_split=False)
    spread = table.frame[table.target].std()
    again = retargeted(table, lambda y: y + generator.normal(0, spread / 4, len(y)))
    yield "the same inputs, measured again", outcome(table.fingerprints(), again.fingerprints(), is_random)


def show(title, outcomes, is_wrong):
    print(f"\n{title}")
    for case, found in outcomes.items():
        counts = Counter(result.name.lower() for _, result in found)
        places = Counter(place for place, result in found if is_wrong(result))
        print(f"  {case:48} {places.total():3} of {len(found):<4} {dict(counts)} {dict(places) or ''}")
    results = [result for found in outcomes.values() for _, result in found]
    print(f"  in all: {sum(map(is_wrong, results))} of {len(results)}")


def read(path, target, roles, reading):
    if path.suffix == ".xlsx":
        frame = max(pd.read_excel(path, sheet_name=None, engine="calamine").values(), key=len)
    else:
        frame = pd.read_csv(path, **reading)
    return Table(frame.dropna(how="all").dropna(how="all", axis=1)[:MOST_ROWS], target, roles)


def main(folder, is_tuning):
    files = TUNING if is_tuning else HELD_OUT
    tables = {name: read(folder / name, *how) for name, how in files.items()} | made_up(int(is_tuning))
    reused, honest = defaultdict(list), defaultdict(list)
    for name, whole in tables.items():
        for table in (whole, whole.edited(lambda f: f.sample(300, random_state=0).sort_index())):
            for case, result in reuses(table):
                reused[case].append((f"{name}:{len(table.frame)}", result))
        for case, result in honest_trials(whole):
            honest[case].append((name, result))
    for name, table in made_up(2).items():
        is_random = "time" not in table.roles.values()
        for seed in range(3, 3 + HONEST_TRIALS):
            result = outcome(table.fingerprints(), made_up(seed)[name].fingerprints(), is_random)
            honest["a stranger with the same ids or times"].append((name, result))
    show("Reuse that is missed", reused, lambda result: result <= Reuse.SMALL)
    show("New rows that are refused", honest, lambda result: result > Reuse.SMALL)


if __name__ == "__main__":
    main(Path(sys.argv[1]), is_tuning="tuning" in sys.argv[2:])
