"""How often the audit finds a planted fault, and how often it raises a false alarm.

python -m benchmarks.audit_rates [--seeds N] [--data FOLDER] [--checks NAME ...]
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.datasets import flights_frame
from deliverycli.audit.checklist import audit
from deliverycli.audit.evidence import Evidence
from deliverycli.audit.records import AuditResult
from deliverycli.data.dataset import make_dataset
from deliverycli.progress import Progress
from deliverycli.protocol.load import load_protocol, protocol_from
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Reading
from deliverycli.steps import init

Generator = np.random.Generator
Table = Callable[[Generator], pd.DataFrame]  # the target is `y`
UNLISTED = ("unit", "seen")


def smooth(rows: int) -> Table:
    """Friedman's first function, with a category that matters."""

    def make(random: Generator) -> pd.DataFrame:
        a, b, c, d, e = random.random((5, rows))
        kind = random.integers(0, 25, rows)
        y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + random.normal(10, 1, rows)
        y += random.normal(0, 2, 25)[kind]
        return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": e, "kind": [f"k{k}" for k in kind], "y": y})

    return make


def skewed(rows: int) -> Table:
    """Long tails, whole amounts, counts, ratings, a capped column and a mostly zero one."""

    def make(random: Generator) -> pd.DataFrame:
        frame = pd.DataFrame(
            {
                "income": np.round(random.lognormal(11, 0.8, rows)),
                "visits": random.poisson(2, rows),
                "stars": random.choice([1, 2, 3, 4, 5], rows, p=[0.2, 0.02, 0.08, 0.2, 0.5]),
                "age": np.minimum(random.integers(18, 100, rows), 80),
                "bonus": np.round(random.lognormal(6, 1, rows) * (random.random(rows) < 0.2)),
            }
        )
        return frame.assign(y=frame["income"] ** 0.6 * (1 + frame["visits"]) * random.lognormal(0, 0.5, rows))

    return make


def coarse(random: Generator) -> pd.DataFrame:
    """So few values that rows repeat by nature."""
    frame = pd.DataFrame({"a": random.integers(1, 30, 2000), "b": random.integers(0, 3, 2000)})
    return frame.assign(y=1 + random.poisson(frame["a"] / 3 + 4 * frame["b"]))


def sampled(read: Callable[[], pd.DataFrame], rows: int = 5000) -> Table:
    read = cache(read)
    return lambda random: read().sample(min(rows, len(read())), random_state=random, ignore_index=True)


def diabetes() -> pd.DataFrame:
    from sklearn.datasets import load_diabetes

    return load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "y"})


def tumours() -> pd.DataFrame:
    from sklearn.datasets import load_breast_cancer

    return load_breast_cancer(as_frame=True).data.rename(columns={"worst symmetry": "y"})


def flights() -> pd.DataFrame:
    known = ["month", "sched_dep_time", "dep_delay", "distance", "carrier", "origin", "dest", "arr_delay"]
    return flights_frame()[known].dropna().rename(columns={"arr_delay": "y"})


def tables(folder: Path | None) -> dict[str, Table]:
    found = {
        f"{make.__name__} {rows}": make(rows) for make in (smooth, skewed) for rows in (300, 3000, 30_000)
    }
    found |= {"coarse": coarse, **{read.__name__: sampled(read) for read in (diabetes, tumours, flights)}}
    files = {
        "deliveries.csv": (",", "time_to_delivery", []),
        "winequality-white.csv": (";", "quality", []),
        "AmesHousing.csv": (",", "SalePrice", ["Order", "PID"]),
        "kc_house_data.csv": (",", "price", ["id", "date"]),
    }
    for file, (separator, target, dropped) in files.items() if folder else ():
        frame = pd.read_csv(folder / file, sep=separator).drop(columns=dropped).rename(columns={target: "y"})
        found[file] = sampled(frame.copy)
    return found


def with_decoys(frame: pd.DataFrame, random: Generator) -> pd.DataFrame:
    """A date and a column of 40 values that have nothing to do with the rest."""
    days = pd.to_timedelta(random.integers(0, 730, len(frame)), "D")
    return frame.assign(unit=random.integers(0, 40, len(frame)), seen=pd.Timestamp("2020-01-01") + days)


def noise(frame: pd.DataFrame, random: Generator, share: float) -> np.ndarray:
    return random.normal(0, share * frame["y"].std(), len(frame))


def blurred(frame: pd.DataFrame, random: Generator, share: float) -> pd.Series:
    ranks = frame["y"].rank()
    return ranks + random.normal(0, share * ranks.std(), len(frame))


def sometimes(frame: pd.DataFrame, random: Generator, share: float) -> np.ndarray:
    return random.random(len(frame)) < share


def parts(frame: pd.DataFrame, random: Generator) -> pd.DataFrame:
    part = frame["y"] * random.random(len(frame))
    return frame.assign(p=part, q=frame["y"] - part)


def ratio(frame: pd.DataFrame, random: Generator) -> pd.DataFrame:
    y, size = frame["y"] - min(0, frame["y"].min() - 1), random.lognormal(0, 1, len(frame))
    return frame.assign(y=y, p=size, q=y / size)


def mistyped(frame: pd.DataFrame, random: Generator) -> pd.DataFrame:
    frame = parts(frame, random)
    return frame.assign(p=frame["p"].mask(sometimes(frame, random, 0.02), frame["y"].mean() * 2))


def groups(strength: float) -> Callable[[pd.DataFrame, Generator], pd.DataFrame]:
    """Each group has its own level of the target, and three traits that betray it."""

    def plant(frame: pd.DataFrame, random: Generator) -> pd.DataFrame:
        unit = frame["unit"].to_numpy()
        level, *traits = random.normal(0, 1, (4, unit.max() + 1))[:, unit]
        y = frame["y"] + strength * frame["y"].std() * level
        return frame.assign(y=y, **dict(zip("pqr", traits, strict=True)))

    return plant


def near_copies(frame: pd.DataFrame, random: Generator) -> pd.DataFrame:
    frame = pd.concat([frame.assign(unit=frame.index)] * 4, ignore_index=True)
    numbers = frame.drop(columns="unit").select_dtypes("number")
    return frame.assign(**(numbers + 0.01 * numbers.std().to_numpy() * random.normal(size=numbers.shape)))


def wandering(strength: float) -> Callable[[pd.DataFrame, Generator], pd.DataFrame]:
    """The target's level is_autocorrelated over the days, and so do two readings that betray the day."""

    def plant(frame: pd.DataFrame, random: Generator) -> pd.DataFrame:
        walks = random.normal(0, 1, (3, 730)).cumsum(axis=1)
        level, p, q = (walks / walks.std(axis=1, keepdims=True))[
            :, (frame["seen"] - frame["seen"].min()).dt.days
        ]
        return frame.assign(y=frame["y"] + strength * frame["y"].std() * level, p=p, q=q)

    return plant


def marked(mark: float) -> Callable[[pd.DataFrame, Generator], pd.DataFrame]:
    return lambda f, r: f.assign(p=np.where(sometimes(f, r, 0.08), mark, r.integers(18, 90, len(f))))


class Fault(NamedTuple):
    check: str
    plant: Callable[[pd.DataFrame, Generator], pd.DataFrame]


FAULTS = {
    "The target with 3% noise": Fault("target_leak", lambda f, r: f.assign(p=f["y"] + noise(f, r, 0.03))),
    "Two parts that add up to it": Fault("target_leak", parts),
    "The same, 2% of rows mistyped": Fault("target_leak", mistyped),
    "A size, and the target per size": Fault("target_leak", ratio),
    "The target's rank": Fault("target_leak", lambda f, r: f.assign(p=f["y"].rank())),
    "The target, 30% gaps": Fault("target_leak", lambda f, r: f.assign(p=f["y"].mask(sometimes(f, r, 0.3)))),
    "Partial leak, correlation 0.95": Fault("strong_feature", lambda f, r: f.assign(p=blurred(f, r, 0.33))),
    "Partial leak, correlation 0.8": Fault("strong_feature", lambda f, r: f.assign(p=blurred(f, r, 0.75))),
    "40 groups, levels of 2 SD": Fault("hidden_groups", groups(2)),
    "40 groups, levels of 1 SD": Fault("hidden_groups", groups(1)),
    "40 groups, levels of 0.5 SD": Fault("hidden_groups", groups(0.5)),
    "Each row four times, with 1% noise": Fault("hidden_groups", near_copies),
    "Level is_autocorrelated by 2 SD": Fault("hidden_time_order", wandering(2)),
    "Level is_autocorrelated by 1 SD": Fault("hidden_time_order", wandering(1)),
    "Level is_autocorrelated by 0.5 SD": Fault("hidden_time_order", wandering(0.5)),
    "-999 for 8% of ages": Fault("sentinel", marked(-999)),
    "-1 for 8% of ages": Fault("sentinel", marked(-1)),
    "A row number as a feature": Fault("id_as_feature", lambda f, r: f.assign(p=np.arange(len(f)))),
}


def naive_protocol(frame: pd.DataFrame, file: str, seed: int) -> Protocol:
    """What someone in a hurry writes: a random split, and every column but UNLISTED as a feature."""
    columns = {
        name: {} if pd.api.types.is_numeric_dtype(frame[name]) else {"type": "category"}
        for name in frame.columns.drop(list(UNLISTED))
    }
    study = {"columns": columns | {"y": {"role": "target"}}, "data": {"path": file, "seed": seed}}
    return protocol_from({"version": 1, "name": "rates", "candidates": [{"model": "median"}], **study})


def audited(protocol: Protocol, folder: Path) -> AuditResult:
    dataset = make_dataset(protocol, folder.joinpath)
    train, validation = dataset.rows("train"), dataset.rows("validation")
    return audit(
        Evidence(protocol, dataset.summary, train, validation, dataset.unlisted(), dataset.positions("train"))
    )


def cases(
    folder: Path | None, seeds: int, faults: dict[str, Fault]
) -> Iterator[tuple[str, str | None, int, pd.DataFrame]]:
    for number, (name, table) in enumerate(tables(folder).items()):
        for seed in range(seeds):
            random = np.random.default_rng([number, seed])
            clean = with_decoys(table(random), random)
            yield name, None, seed, clean
            yield from ((name, label, seed, fault.plant(clean, random)) for label, fault in faults.items())


def set_aside_by_init(file: Path) -> list[str]:
    """The clean columns that a draft does not take as features."""
    output = file.with_suffix(".yaml")
    output.unlink(missing_ok=True)
    init.draft(file, "y", output, Reading(), Progress())
    return [
        name
        for name in load_protocol(output).with_role("after", "group", "id", "time")
        if name not in UNLISTED
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--data", type=Path, help="the folder of public data files")
    parser.add_argument("--checks", nargs="+", help="plant only the faults that these should find")
    options = parser.parse_args()
    faults = {label: f for label, f in FAULTS.items() if f.check in (options.checks or [f.check])}
    outcomes: dict[str | None, Counter[str]] = defaultdict(Counter)
    alarms: dict[str, Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "rows.parquet")
        for name, label, seed, frame in cases(options.data, options.seeds, faults):
            frame.to_parquet(file)
            findings = audited(naive_protocol(frame, file.name, seed), file.parent).findings
            raised = {(f.check, f.severity) for f in findings if f.severity != "note"}
            outcomes[label].update(
                ["runs", *(level for check, level in raised if label and check == FAULTS[label].check)]
            )
            if label is None:
                for alarm in [
                    *map(" ".join, raised),
                    *(f"init sets {c} aside" for c in set_aside_by_init(file)),
                ]:
                    alarms[alarm][name] += 1
    print("| Planted fault | Check | Runs | Error | Warning | Missed |\n|---|---|--:|--:|--:|--:|")
    for label, fault in faults.items():
        runs, errors, warnings = (outcomes[label][key] for key in ("runs", "error", "warning"))
        print(f"| {label} | `{fault.check}` | {runs} | {errors} | {warnings} | {runs - errors - warnings} |")
    print(f"\nAlarms in {outcomes[None]['runs']} clean runs:")
    for alarm, where in sorted(alarms.items()):
        print(f"  {alarm}: {where.total()} {dict(where)}")


if __name__ == "__main__":
    main()
