"""What the seal costs: fingerprints of many rows, and a long ledger. docs/seal.md has the figures.

Usage: python -m benchmarks.ledger_speed
"""

import os
import resource
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from deliverycli.data.dataset import split_sources
from deliverycli.files.raw import Source, from_numbers
from deliverycli.ledger.entries import decode, encode, entry_name
from deliverycli.ledger.git import BRANCH
from deliverycli.ledger.records import Claim, Headline, Procedure, Result, Ruling, Start, now
from deliverycli.protocol.load import protocol_from
from deliverycli.seal.keys import fingerprint, keyed
from deliverycli.steps import ledger, verify
from deliverycli.steps.runner import Options, ensure
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

ENTRIES, STUDY_ROWS = 1000, 5000
NAMES = ["y", *(f"x{number}" for number in range(10))]
PROTOCOL = {
    "version": 1,
    "name": "timed",
    "columns": {name: {} for name in NAMES} | {"y": {"role": "target"}},
    "data": {"path": "rows.csv"},
    "candidates": [{"model": "ridge"}],
}
generator = np.random.default_rng(0)


@contextmanager
def timed(label):
    def seconds():
        used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in used)

    start = seconds()
    yield
    print(f"{label:56} {seconds() - start:6.2f} s of CPU", flush=True)


def columns_of(rows):
    return {name: generator.standard_normal(rows) for name in NAMES}


def splits_of(rows):
    protocol = protocol_from(PROTOCOL)
    source = Source("rows", {name: from_numbers(c) for name, c in columns_of(rows).items()}, np.arange(rows))
    return split_sources(protocol, protocol.data, lambda _: source).selections


def long_history():
    """The worst case: every study has the timed one's columns and rows of its own, so each is compared."""
    protocol = protocol_from(PROTOCOL)
    yield Start(date=now(), nonce="start")
    for name in map(str, range(ENTRIES // 2)):
        yield Claim(
            **dict.fromkeys(("nonce", "study", "candidate"), name),
            date=now(),
            procedure=Procedure(settings={}, splits=name, checksums=(), tolerance=0),
            ruling=Ruling(standing="confirmatory"),
            rows=fingerprint(keyed(protocol, splits_of(STUDY_ROWS))),
        )
        headline = Headline(metric="mae", model=1, baseline=2, n=1000, improvement_low=0.5)
        yield Result(date=now(), claim=name, headline=headline)


def write_history(folder):
    """The folder is a ledger, and a git remote with the same entries."""
    folder.mkdir()
    last = None
    for body in long_history():
        last = decode(encode(body, last), "")
        (folder / entry_name(last.number)).write_bytes(last.content)
    identity = ["-c", "user.name=timing", "-c", "user.email=timing@example.invalid"]
    for command in (
        ["init", "--quiet", "--initial-branch", BRANCH],
        ["config", "receive.denyCurrentBranch", "ignore"],
        ["add", "."],
        [*identity, "commit", "--quiet", "--message", "Start"],
    ):
        subprocess.run(["git", "-C", folder, *command], check=True)


def time_ledger(root, kind):
    os.environ["DELIVERYCLI_HOME"] = str(root / f"{kind}-home")
    pd.DataFrame(columns_of(STUDY_ROWS)).to_csv(root / "rows.csv", index=False)
    (root / "study.yaml").write_text(yaml.safe_dump(PROTOCOL | {"ledger": {kind: "shared"}}))
    study = Study.open(root / "study.yaml", root / f"{kind}-runs")
    for step in Step.TEST.needs:
        ensure(study, step, Options())
    with timed(f"{kind}, {ENTRIES:,} entries: first sight on a machine"):
        ledger.show(study)
    with timed(f"{kind}, {ENTRIES:,} entries: test"):
        ensure(study, Step.TEST, Options())
    with timed(f"{kind}, {ENTRIES:,} entries: verify"):
        assert verify.run(study).failure is None


def main():
    for rows in (1_000_000, 10_000_000):
        cells = splits_of(rows)
        with timed(f"fingerprints of {rows:,} rows"):
            made = fingerprint(keyed(protocol_from(PROTOCOL), cells))
        print(f"  the entry holds {len(made.to_json()) / 1000:,.0f} kB of them")
    with tempfile.TemporaryDirectory() as root:
        write_history(Path(root, "shared"))
        for kind in ("git", "folder"):
            time_ledger(Path(root), kind)


if __name__ == "__main__":
    main()
