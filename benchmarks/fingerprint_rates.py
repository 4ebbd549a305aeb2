"""How often the ledger misses reused rows, and how often it refuses new ones. docs/seal.md has the figures.

Usage: python benchmarks/fingerprint_rates.py FOLDER_OF_REAL_FILES
"""

import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from deliverycli.data.dataset import make_dataset
from deliverycli.data.records import SPLITS
from deliverycli.errors import SealError
from deliverycli.ledger.entries import Claim, Entry, Procedure
from deliverycli.ledger.fingerprints import fingerprint
from deliverycli.ledger.history import Scoring
from deliverycli.ledger.matching import Matcher
from deliverycli.ledger.records import Ruling
from deliverycli.ledger.rule import Request, decide
from deliverycli.protocol.loading import protocol_from

FILES = {  # target, roles (None: unlisted), the column that orders or groups the rows, how to read it
    "kc_house_data.csv": ("price", {"id": "group", "date": None}, "date", {}),
    "deliveries.csv": ("time_to_delivery", {}, "hour", {}),
    "taxis.csv": ("fare", dict.fromkeys(["pickup", "dropoff", "tip", "total"]), "pickup", {}),
    "hour.csv": ("cnt", dict.fromkeys(["instant", "dteday", "casual", "registered"]), "instant", {}),
    "parkinsons_updrs.data": ("total_UPDRS", {"subject#": "group", "motor_UPDRS": None}, "subject#", {}),
    "winequality-white.csv": ("quality", {}, "alcohol", {"sep": ";"}),
    "AmesHousing.csv": ("SalePrice", {"Order": "id", "PID": None}, "Order", {}),
    "AirQualityUCI.csv": ("CO(GT)", {"Date": None, "Time": None}, None, {"sep": ";", "decimal": ","}),
}
STUDY_SIZES, HONEST_TRIALS = (50, 200, 1000, None), 15  # None: half of the file
generator = np.random.default_rng(0)


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    target: str
    roles: dict
    saving: dict = field(default_factory=dict)

    @property
    def features(self):
        return [name for name in self.frame if name != self.target and name not in self.roles]

    def protocol(self, seed=0):
        numeric = set(self.frame.select_dtypes("number"))
        columns = {name: {"type": "number" if name in numeric else "category"} for name in self.features}
        columns |= {name: {"role": role} for name, role in self.roles.items() if role and name in self.frame}
        return protocol_from(
            {
                "version": 1,
                "name": "study",
                "columns": columns | {self.target: {"role": "target"}},
                "data": {"path": "rows.parquet" if self.saving is None else "rows.csv", "seed": seed},
                "candidates": [{"model": "median"}],
            }
        )

    def cells(self, seed=0):
        """Saved, read and split as the product does it."""
        protocol = self.protocol(seed)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, protocol.data.path)
            if self.saving is None:
                self.frame.to_parquet(path, index=False)
            else:
                self.frame.to_csv(path, index=False, **self.saving)
            dataset = make_dataset(protocol, lambda _: path)
            return {split: dataset.cells(split) for split in SPLITS}

    def fingerprints(self, seed=0):
        return fingerprint(self.protocol(), self.cells(seed))

    def edited(self, edit):
        return replace(self, frame=edit(self.frame))


def any_of(names, count=1):
    return list(generator.choice(names, count, replace=False))


def new_ids(table):
    counters = [
        name for name in table.roles if table.frame[name].dtype.kind == "i" and table.frame[name].is_unique
    ]
    names = {*counters, *(name for name, role in table.roles.items() if role)}
    return table.edited(lambda f: f.assign(**{name: pd.factorize(f[name])[0] + 7 for name in names}))


def dropped(table, count):
    return table.edited(lambda f: f.drop(columns=any_of(table.features, count)))


def retargeted(table, change):
    return table.edited(lambda f: f.assign(**{table.target: change(f[table.target])}))


def renamed_all(table):
    roles = {f"x_{name}": role for name, role in table.roles.items()}
    return Table(table.frame.add_prefix("x_"), f"x_{table.target}", roles)


EDITS = {
    "another seed": lambda t: t,
    "rows shuffled": lambda t: t.edited(lambda f: f.sample(frac=1, random_state=0)),
    "semicolons, decimal commas": lambda t: replace(t, saving={"sep": ";", "decimal": ","}),
    "Parquet": lambda t: replace(t, saving=None),
    "6 significant digits": lambda t: replace(t, saving={"float_format": "%.6g"}),
    "4 significant digits": lambda t: replace(t, saving={"float_format": "%.4g"}),
    "3 decimals": lambda t: t.edited(lambda f: f.round(3)),
    "2 decimals": lambda t: t.edited(lambda f: f.round(2)),
    "new ids": new_ids,
    "a column added": lambda t: t.edited(lambda f: f.assign(added=generator.random(len(f)))),
    "a feature dropped": lambda t: dropped(t, 1),
    "two features dropped": lambda t: dropped(t, 2),
    "unlisted columns dropped": lambda t: t.edited(
        lambda f: f.drop(columns=[n for n, r in t.roles.items() if not r])
    ),
    "a feature renamed": lambda t: t.edited(lambda f: f.rename(columns={any_of(t.features)[0]: "renamed"})),
    "every column renamed": renamed_all,
    "target rescaled": lambda t: retargeted(t, lambda y: y / 7),
    "target logged": lambda t: retargeted(t, lambda y: np.log1p(y.abs())),
    "shuffled, new ids, 4 digits, a feature dropped": lambda t: replace(
        dropped(new_ids(EDITS["rows shuffled"](t)), 1), saving={"float_format": "%.4g"}
    ),
    "1 decimal": lambda t: t.edited(lambda f: f.round(1)),
    "a third of the features dropped": lambda t: dropped(t, len(t.features) // 3),
    "target rescaled, a feature dropped": lambda t: dropped(EDITS["target rescaled"](t), 1),
}


def claim_of(fingerprints, name):
    procedure = Procedure(settings={}, splits=name, probes=(), tolerance=0)
    common = {"date": "", "source": None, "verdict": Ruling(standing="confirmatory")}
    return Claim(
        nonce=name, study=name, candidate=name, procedure=procedure, subject=fingerprints.subject, **common
    )


def outcome(first, second):
    """Under another name and path, so that only the rows can tell."""
    earlier = claim_of(first, "first")
    history = [Scoring(Entry(1, "", None, "", earlier, b""), earlier, None, in_ledger=True)]
    try:
        decide(Request(claim_of(second, "second"), ""), history, [], Matcher(second))
    except SealError as refusal:
        return "spent" if "are spent" in refusal.message else "in doubt"
    return "let through"


def study_of(protocol, cells, rows):
    parts = np.split(generator.permutation(rows), [len(rows) * 3 // 5, len(rows) * 4 // 5])
    splits = {
        split: {n: values[part] for n, values in cells.items()}
        for split, part in zip(SPLITS, parts, strict=True)
    }
    return fingerprint(protocol, splits)


def honest_trials(table, order):
    """Two studies on disjoint rows of one file: drawn at random, or neighbouring stretches of it."""
    splits, protocol = table.cells(), table.protocol()
    cells = {name: np.concatenate([split[name] for split in splits.values()]) for name in splits["train"]}
    total = len(cells[table.target])
    in_order = np.argsort(cells[order or "Date"], kind="stable")
    for size in (size or total // 2 for size in STUDY_SIZES):
        for _ in range(HONEST_TRIALS):
            start = generator.integers(total - 2 * size + 1)
            for kind, rows in (
                ("at random", generator.permutation(total)),
                ("neighbouring", in_order[start:]),
            ):
                pair = (study_of(protocol, cells, part) for part in (rows[:size], rows[size : 2 * size]))
                yield f"{kind}, {size if size in STUDY_SIZES else 'half the'} rows", outcome(*pair)


def show(title, outcomes, wrong):
    print(f"\n{title}")
    for case, found in outcomes.items():
        counts = Counter(result for _, result in found)
        places = Counter(place for place, result in found if result in wrong)
        print(f"  {case:48} {places.total():3} of {len(found):<4} {dict(counts)} {dict(places) or ''}")


def main(folder):
    reused, honest = defaultdict(list), defaultdict(list)
    for name, (target, roles, order, reading) in FILES.items():
        frame = pd.read_csv(folder / name, **reading).dropna(how="all").dropna(how="all", axis=1)
        whole = Table(frame, target, roles)
        for table in (whole, whole.edited(lambda f: f.sample(300, random_state=0))):
            first, place = table.fingerprints(), f"{name}:{len(table.frame)}"
            for case, edit in EDITS.items():
                reused[case].append((place, outcome(first, edit(table).fingerprints(seed=1))))
            half = table.edited(lambda f: f[: len(f) // 2]).fingerprints()
            reused["as many rows appended"].append((place, outcome(half, first)))
        for case, result in honest_trials(whole, order):
            honest[case].append((name, result))
    show("Reuse that is missed", reused, {"let through"})
    show("New rows that are refused", honest, {"spent", "in doubt"})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
