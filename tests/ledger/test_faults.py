"""Races, kills and full disks. `make faults` runs the long campaigns."""

import multiprocessing
import os
import random
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.ledger.world import claims, clone, freeze, move_to, new_study, orders, place_for, ridge

if os.name != "posix":
    pytest.skip("needs fork and signals", allow_module_level=True)

from tests.ledger import crew

KINDS = ["local", "folder", "git"]
COMMANDS = ["split", "audit", "select", "freeze", "test", "stress", "report"]
SPAWN = multiprocessing.get_context("spawn")


@pytest.fixture(scope="module")
def workers(away_from_the_users_ledger):
    """They start when first needed, so the quick tests pay for few."""
    with ProcessPoolExecutor(16, SPAWN) as pool:
        yield pool


@pytest.fixture(scope="module")
def victim(away_from_the_users_ledger, tmp_path_factory):
    root = tmp_path_factory.mktemp("warm")
    with ProcessPoolExecutor(1, SPAWN) as pool:
        pool.submit(crew.warm_up, stressed_study(root / "study"), root / "home").result()
        yield pool


@pytest.fixture(scope="module")
def manager():
    with SPAWN.Manager() as started:
        yield started


def stressed_study(root, **sections):
    study = new_study(root, stress={"other": {"path": "other.csv"}}, **sections)
    orders(1, 40).to_csv(root / "other.csv", index=False)
    return study


def race(workers, manager, runners):
    start = manager.Barrier(len(runners))
    return [future.result() for future in [workers.submit(crew.race, *runner, start) for runner in runners]]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("racers", "rounds"), [(3, 1), pytest.param(16, 50, marks=pytest.mark.thorough)])
def test_of_racing_models_exactly_one_is_scored(workers, manager, tmp_path, kind, racers, rounds):
    arena = tmp_path / "arena"
    arena.mkdir()
    ledger = place_for(kind, arena / "shared")
    studies = [freeze(new_study(tmp_path / str(n), penalty=n / 10, ledger=ledger)) for n in range(racers)]
    homes = [arena / ("home" if kind == "local" else f"home-{n}") for n in range(racers)]
    for _ in range(rounds):
        shutil.rmtree(arena)
        arena.mkdir()
        place_for(kind, arena / "shared")
        move_to(arena / "home")
        if kind != "local":
            studies[0].ok("ledger create")

        results = race(
            workers, manager, [(study, ["test"], home) for study, home in zip(studies, homes, strict=True)]
        )

        assert all(exit_code in (0, 4) for exit_code, _ in results), str(
            max(results, key=lambda pair: pair[0])
        )
        assert sorted(exit_code for exit_code, _ in results) == [0] + [4] * (racers - 1)
        (claim,) = claims(studies[0])
        (winner,) = (study for study in studies if (study.folder / "test").exists())
        assert claim["headline"]["model"] == results[studies.index(winner)][1]["test"]["model"]["mae"]
        shutil.rmtree(winner.folder / "test")


@pytest.mark.parametrize(("commands", "rounds"), [(2, 1), pytest.param(4, 10, marks=pytest.mark.thorough)])
def test_commands_in_one_study_at_once_do_each_step_once(workers, manager, tmp_path, commands, rounds):
    for number in range(rounds):
        study, home = new_study(tmp_path / f"study-{number}"), tmp_path / f"home-{number}"
        results = race(workers, manager, [(study, ["run", "--final"], home)] * commands)
        assert [exit_code for exit_code, _ in results] == [0] * commands
        ran = sorted(step for _, document in results for step in document["ran"] if step != "report")
        assert ran == ["audit", "data", "freeze", "select", "test"]
        move_to(home)
        assert len(claims(study)) == 1
        study.ok("verify")


class Scene:
    """A study just before one command, with its ledgers, which can be put back as it was."""

    def __init__(self, folder, kind, command):
        self.command, self.stage, self.saved = command, folder / "stage", folder / "saved"
        self.stage.mkdir(parents=True)
        self.home = self.stage / "home"
        move_to(self.home)
        self.study = stressed_study(self.stage / "study", ledger=place_for(kind, self.stage / "shared"))
        self.rival = freeze(clone(self.study, self.stage / "rival").write(candidates=ridge(1)))
        if kind != "local":
            self.study.ok("ledger create")
        self.prepare()
        shutil.copytree(self.stage, self.saved)

    def prepare(self):
        if self.command != "test":
            # A scored chain is at stake: the command replaces a step of it.
            freeze(self.study).ok("test")
            columns = self.study.values["columns"] | {"weight": {"unit": "kg"}}
            self.study.write(columns=columns)
        for earlier in COMMANDS[: COMMANDS.index(self.command)]:
            self.study.ok(earlier)

    def reset(self):
        # A git that outlived its killed parent may still be writing, so the stage is moved away first.
        shutil.rmtree(self.stage.rename(self.stage.with_name(os.urandom(4).hex())), ignore_errors=True)
        shutil.copytree(self.saved, self.stage)

    def suffer(self, victim, kind, moment, amount=0):
        self.reset()
        fault = crew.Fault(kind, str(self.stage), moment, amount)
        return victim.submit(crew.suffer, self.study, self.command, self.home, fault).result()

    def check_recovery(self):
        assert "altered" not in {step["state"] for step in self.study.ok("status")["steps"]}
        if claims(self.study):
            assert self.rival.cli("test").exit_code == 4
        else:
            assert not (self.study.folder / "test").exists()
        self.study.ok(self.command)
        result = freeze(self.study).ok("test")["test"]
        (claim,) = claims(self.study)
        assert (claim["level"], claim["headline"]["model"]) == ("confirmatory", result["model"]["mae"])
        assert self.command == "test" or len(list(self.study.folder.glob("scored/*"))) == 1
        assert self.study.cli("stress").exit_code == self.study.cli("verify").exit_code == 0
        assert not list(self.study.folder.rglob(".unfinished-*"))


QUICK = [("git", "test", 1), ("local", "split", 1)]
THOROUGH = [
    *((kind, "test", 40) for kind in KINDS),
    *(("local", name, 14) for name in COMMANDS if name != "test"),
]
CAMPAIGNS = [*QUICK, *(pytest.param(*campaign, marks=pytest.mark.thorough) for campaign in THOROUGH)]


@pytest.mark.parametrize(("kind", "command", "trials"), CAMPAIGNS)
def test_after_a_kill_or_a_full_disk_running_again_finishes_the_job(victim, tmp_path, kind, command, trials):
    scene, rng = Scene(tmp_path, kind, command), random.Random(f"{kind} {command} {trials}")
    exit_code, moments = scene.suffer(victim, "kill", sys.maxsize)
    assert exit_code == 0
    for trial in range(trials):
        # The first half of a command only reads.
        moment = int(moments * (1 - (trial + rng.random()) / trials * 0.6))
        for fault, exit_codes in [
            (rng.choice(["kill", "kill soon"]), {crew.KILLED, 0}),
            (rng.choice(["no space", "short write"]), {5, 0}),
        ]:
            exit_code, _ = scene.suffer(victim, fault, moment, rng.random())
            assert exit_code in exit_codes, (fault, moment)
            assert exit_code or fault != "kill"
            scene.check_recovery()
