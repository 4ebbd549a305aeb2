"""Random years of the monthly cycle in two clones, against a plain account of what must be live."""

import random
import shutil

import pytest

from tests.cycle.shop import GATED, Shop, month
from tests.ledger.world import move_to

PENALTIES = {"good": 0.01, "bad": 1e6}


class Team:
    """Each clone has its own machine and `runs/`, and they share a ledger. A model's name is unique."""

    def __init__(self, root, rng):
        self.root, self.rng = root, rng
        self.clones = {
            name: Shop.opened(root / name, 3, test=GATED, ledger={"folder": str(root / "shared")})
            for name in ("laptop", "server")
        }
        # The account: the live model, whether it was refitted in each clone, and each result's standing.
        self.live, self.holders, self.standings = None, {}, []
        self.go_to("laptop")
        self.shop.ok("ledger create")

    def go_to(self, name):
        self.here, self.shop = name, self.clones[name]
        move_to(self.root / f"{name}.home")

    def write(self, model, **sections):
        candidates = [{"name": model, "model": "ridge", "penalty": PENALTIES[model.split()[0]]}]
        for shop in self.clones.values():
            shop.write(**{"candidates": candidates, "test": GATED} | sections)

    def is_held(self):
        return self.live is None or self.here in self.holders

    def restore(self):
        holder = next(iter(self.holders))
        shutil.rmtree(self.shop.root / "runs", ignore_errors=True)
        shutil.copytree(self.clones[holder].root / "runs", self.shop.root / "runs")
        self.holders[self.here] = self.holders[holder]

    def check(self):
        status = self.shop.ok("status")
        live = status["live"] and (status["live"]["model"], status["live"]["untested"])
        assert live == ((self.live, self.holders[self.here]) if self.live and self.is_held() else None)
        assert (status["live_problem"] is None) == self.is_held()

    def one_month(self, number):
        rng, model = self.rng, f"{self.rng.choice(['good', 'good', 'bad'])} {number}"
        for shop in self.clones.values():
            shop.append(month(number))
        self.write(model)
        self.go_to(rng.choice(list(self.clones)))
        is_doubtful = False
        if rng.random() < 0.7:
            watched = self.shop.monitor()
            assert watched.json.get("model") == (self.live if self.is_held() else None), watched.stderr
            if "model" in watched.json and (is_doubtful := rng.random() < 0.4):
                self.write(model, test=GATED | {"slices": {"dear": "price > 11"}})
        self.go_to(rng.choice(list(self.clones)))
        self.test(model, is_doubtful)
        self.check()
        if rng.random() < 0.3:
            self.replay_without_the_folder()
        if rng.random() < 0.3:
            self.explore(f"good try {number}")
        self.check()

    def test(self, model, is_doubtful):
        if not self.is_held():
            assert self.shop.cli("run", "--final").exit_code == 3
            self.restore()
        rival = self.shop.freeze()["freeze"]["rivals"][0]
        was_refitted = self.live and self.holders[self.here]
        assert rival["model"] == (
            f"the refit of {self.live} (untested itself)" if was_refitted else self.live
        )
        if is_doubtful:
            assert self.shop.cli("test").exit_code == 4
        # A bad model meets the line only where there is no live model, or that is bad too.
        self.passed = model.startswith("good") or self.live is None or self.live.startswith("bad")
        result = self.shop.cli("test", "--json", *(["--disclose", "planned"] if is_doubtful else []))
        assert result.exit_code == (0 if self.passed else 1), result.stderr
        self.standings.append("qualified" if is_doubtful else "confirmatory")
        self.result = result.json["test"]
        if self.passed:
            self.live, self.holders = model, {self.here: False}
        if self.rng.random() < 0.6:
            assert self.shop.cli("refit").exit_code == result.exit_code
            self.holders[self.here] |= self.passed

    def replay_without_the_folder(self):
        """In the other clone. That rebuilds the live model only if this month's passed."""
        self.go_to(next(name for name in self.clones if name != self.here))
        shutil.rmtree(self.shop.root / "runs", ignore_errors=True)
        self.holders.pop(self.here, None)
        self.shop.freeze()
        again = self.shop.cli("test", "--json")
        assert again.exit_code == (0 if self.passed else 1), again.stderr
        assert [again.json["test"][key] for key in ("standing", "gates")] == [
            self.result[key] for key in ("standing", "gates")
        ]
        if self.passed:
            self.holders[self.here] = False

    def explore(self, model):
        if not self.is_held():
            self.restore()
        self.write(model)
        self.shop.freeze()
        assert self.shop.cli("test").exit_code == 4
        self.shop.ok("test", "--exploratory")
        assert self.shop.ok("refit")["exploratory"]
        self.standings.append("exploratory")


@pytest.mark.parametrize(
    ("seed", "months"),
    [(0, 4), *(pytest.param(seed, 12, marks=pytest.mark.thorough) for seed in range(1, 21))],
)
def test_only_what_passed_is_live_and_each_result_has_its_standing(tmp_path, seed, months):
    team = Team(tmp_path, random.Random(seed))
    for number in range(3, 3 + months):
        team.one_month(number)
    assert [claim["level"] for claim in team.shop.ok("ledger show")["claims"]] == team.standings
    team.shop.ok("verify")
