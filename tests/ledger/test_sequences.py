"""Random commands and edits, against the promise: at most one confirmatory result for any rows."""

import random
import shutil

import pandas as pd
import pytest

from tests.ledger.world import claims, freeze, move_to, new_study, orders, place_for, ridge

SAVINGS = [
    lambda frame: frame,
    lambda frame: frame.iloc[::-1],
    lambda frame: frame.round(3),
    lambda frame: frame.drop(columns="fee"),
    lambda frame: frame.assign(order=range(5000, 5000 + len(frame))),
    lambda frame: frame.assign(minutes=frame.minutes / 60),
]


class Team:
    """Two machines and a shared ledger. The file holds one or two batches of orders that no other repeats."""

    def __init__(self, root, rng):
        self.root, self.rng, self.batches = root, rng, [0]
        self.study = new_study(root / "study", orders(0, 100), ledger=place_for("folder", root / "shared"))
        self.study.ok("ledger create")
        self.seen, self.levels = {}, {}

    def save_again(self):
        self.batches = self.rng.sample(range(4), self.rng.choice([1, 1, 2]))
        frame = pd.concat(orders(n, 100).assign(order=range(100 * n, 100 * n + 100)) for n in self.batches)
        self.rng.choice(SAVINGS)(frame).to_csv(self.study.root / "orders.csv", index=False)

    def change_model(self):
        self.study.write(candidates=ridge(self.rng.choice([0.01, 1])))

    def change_seed(self):
        self.study.write(data={"path": "orders.csv", "seed": self.rng.randrange(2)})

    def rename(self):
        self.study.write(name=self.rng.choice(["orders", "other"]))

    def delete_runs(self):
        shutil.rmtree(self.study.root / "runs", ignore_errors=True)

    def change_machine(self):
        move_to(self.root / self.rng.choice(["laptop", "server"]))

    def score(self):
        freeze(self.study)
        flags = self.rng.choice([[], [], [], ["--exploratory"], ["--disclose", "why not"]])
        result = self.study.cli("test", *flags, "--json")
        assert result.exit_code in (0, 4), result.stderr
        if result.exit_code == 0:
            self.note(result.json["test"], flags)
        else:
            assert "--exploratory" not in flags

    def note(self, result, flags):
        entry, level = result["ledger"]["entry"], result["standing"]
        assert self.levels.setdefault(entry, level) == level
        for batch in self.batches:
            first = self.seen.setdefault(batch, entry)
            assert level != "confirmatory" or first == entry, flags


@pytest.mark.parametrize(
    ("seed", "rounds"),
    [(0, 6), *(pytest.param(seed, 15, marks=pytest.mark.thorough) for seed in range(1, 21))],
)
def test_only_the_first_result_on_any_rows_is_confirmatory(tmp_path, seed, rounds):
    team = Team(tmp_path, random.Random(seed))
    edits = [team.change_model, team.change_seed, team.rename, team.delete_runs, team.change_machine]
    for _ in range(rounds):
        team.score()
        for edit in team.rng.sample([*edits, team.save_again, team.save_again], 2):
            edit()
    assert {claim["entry"]: claim["level"] for claim in claims(team.study)} == team.levels
    assert team.levels
