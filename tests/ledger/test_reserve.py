"""`data.reserve` and `data.round: 2`."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import deliverycli
from deliverycli.data.dataset import make_dataset
from deliverycli.data.survey import survey
from deliverycli.protocol.load import load_protocol
from deliverycli.protocol.sources import Reading
from deliverycli.seal.guards import sealed_beside
from tests.harness import Project, program
from tests.ledger.world import COLUMNS, clone, move_to, new_study, orders, refusal, ridge

ROWS = 400
GROUP, TIME = {"driver": {"role": "group"}}, {"day": {"role": "time"}}
SIMULATION = {
    "sizes": {"train": 240, "validation": 80, "test": 80},
    "draw": {
        **{name: {"uniform": [1, 10]} for name in ("distance", "weight", "stops")},
        "zone": {"choice": ["north", "south"]},
        "noise": {"normal": [0, 1]},
        "minutes": {"formula": "2 * distance + noise"},
    },
}
READY = {"path": "early.csv", "validation_path": "middle.csv", "test_path": "late.csv", "reserve": 0.4}
KINDS = {
    "hash": ({}, {}),
    "group": (GROUP, {}),
    "time": (TIME, {}),
    "test_from": (TIME, {"test_from": 300}),
    "new_groups": (GROUP | TIME, {"new_groups": True}),
    "files": ({}, READY),
    "files by time": (TIME, READY),
    "test file": ({}, READY | {"validation_path": None}),
    "validation file": ({}, READY | {"test_path": None, "reserve": 0.1}),
    "simulation": ({}, SIMULATION),
}


def table(rows=ROWS):
    frame = orders(rows=2 * ROWS)[:rows]
    return frame.assign(day=frame["order"], driver=np.random.default_rng(1).integers(0, 80, 2 * ROWS)[:rows])


def study_of(root, kind="hash", **data):
    columns, own = KINDS[kind]
    source = {} if kind == "simulation" else {"path": "orders.csv"}
    study = new_study(root, table(), columns=COLUMNS | columns, data=source | {"reserve": 0.1} | own | data)
    for name, rows in {"early": slice(220), "middle": slice(220, 300), "late": slice(300, None)}.items():
        table()[rows].to_csv(root / f"{name}.csv", index=False)
    return study


def with_data(study, **keys):
    return study.write(data=study.values["data"] | keys)


def ids(study):
    """The orders in each split, and in any reserve."""
    dataset = make_dataset(load_protocol(study.protocol), study.root.joinpath)
    cuts = dataset.selections | ({"reserve": dataset.reserve} if dataset.reserve else {})
    return {name: set(rows.values()["order"]) for name, rows in cuts.items()}


def stop(study, command="split", *options):
    before = study.snapshot()
    result = study.cli(command, *options)
    assert result.exit_code == 4, result.stderr
    assert study.snapshot() == before
    return " ".join(result.stderr.split())


@pytest.fixture(scope="session")
def first_round(away_from_the_users_ledger, tmp_path_factory):
    root = tmp_path_factory.mktemp("round")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DELIVERYCLI_HOME", str(root / "home"))
        study_of(root / "study").score()
    return root


@pytest.fixture
def tested(first_round, home, tmp_path):
    """A study with a reserve, after its first test."""
    shutil.copytree(first_round / "home", home, dirs_exist_ok=True)
    return Project(shutil.copytree(first_round / "study", tmp_path / "study"))


@pytest.mark.parametrize("kind", KINDS)
def test_round_2_tests_on_the_reserve_and_develops_on_the_rest(tmp_path, kind):
    study = study_of(tmp_path, kind)
    one, two = ids(study), ids(with_data(study, round=2))

    assert sum(map(len, one.values())) == len(set().union(*one.values()))
    assert two == {
        "train": one["train"] | one["validation"],
        "validation": one["test"],
        "test": one["reserve"],
    }
    if kind != "new_groups":
        assert len(one["reserve"]) == pytest.approx(22 if kind == "validation file" else 40, abs=4)
    if "day" in KINDS[kind][0]:
        assert min(one["reserve"]) > max(one["test"])
    if "driver" in KINDS[kind][0]:
        drivers = [set(table().set_index("order").loc[[*map(int, rows)], "driver"]) for rows in one.values()]
        assert sum(map(len, drivers)) == len(set().union(*drivers))


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=() if kind in ("files", "simulation") else pytest.mark.thorough)
        for kind in KINDS
    ],
)
def test_both_rounds_are_confirmatory(tmp_path, kind):
    study = study_of(tmp_path, kind)
    first = study.score()["test"]
    second = with_data(study, round=2).write(candidates=ridge(1.0)).score()["test"]

    assert first["standing"] == second["standing"] == "confirmatory"
    assert second["ledger"]["first_round"]["headline"]["model"] == first["model"]["mae"]
    assert not second["ledger"]["overlaps"]


def test_the_first_model_is_the_rival_and_the_report_shows_both_results(tested, tmp_path, with_charts):
    reserved = table()[table()["order"].isin(map(int, ids(tested)["reserve"]))]
    model = shutil.copytree(tested.folder / "freeze", tmp_path / "copy" / "model")
    expected = np.abs(
        deliverycli.load(model).predict(reserved)["prediction"].to_numpy() - reserved["minutes"]
    ).mean()
    tested.ok("refit")
    assert "data.round: 2" in refusal(tested.write(candidates=ridge(100.0)))

    second = with_data(tested, round=2).ok("run", "--final")["test"]

    assert (second["standing"], second["n"]) == ("confirmatory", 40)
    assert second["compare"]["round_1"]["model"]["mae"] == pytest.approx(expected)
    assert "The result of round 1 stands" in (tested.folder / "report" / "report.md").read_text("utf-8")
    assert clone(tested, tmp_path / "clone").score()["test"]["ledger"]["replay"]
    assert "round: 2" not in refusal(tested.write(candidates=ridge(5.0)))
    tested.write(candidates=ridge(100.0)).score()
    move_to(tmp_path / "reviewer")
    tested.ok("verify", "--replay")


@pytest.mark.parametrize("horizon", [1, [1, 7]])
def test_nothing_in_round_1_depends_on_a_reserved_value(tmp_path, horizon):
    lags = {"recent": {"formula": "rolling_mean(minutes, 5)"}}
    found = []
    for factor in (1, 50):
        move_to(tmp_path / f"home {factor}")
        study = study_of(tmp_path / str(factor), "time", horizon=horizon).write(columns=COLUMNS | TIME | lags)
        frame = table()
        frame.loc[360:, ["minutes", "distance", "fee"]] *= factor
        frame.to_csv(study.root / "orders.csv", index=False)
        study.score()
        study.ok("refit")
        files = study.snapshot()
        found.append(
            {
                name: files[name]
                for name in files
                if name.suffix in (".parquet", ".csv") or "model" in name.name
            }
        )
    assert found[0] == found[1]


def test_other_commands_keep_away_from_the_reserve(tested):
    source, reserve = tested.root / "orders.csv", ids(tested)["reserve"]
    assert "40 sealed reserved rows" in stop(tested, "predict", source, "--output", tested.root / "out.csv")
    assert "40 sealed reserved rows" in stop(tested, "monitor", source)

    table()[table()["order"].isin(map(int, reserve))].to_csv(tested.root / "some.csv", index=False)
    assert "40 reserved rows" in tested.write(stress={"some": {"path": "some.csv"}}).cli("stress").stderr

    tested.ok("export", "--blind", tested.root / "blind")
    for file in (tested.root / "blind").iterdir():
        assert not set(pd.read_csv(file)["order"]) & set(map(int, reserve))

    with pytest.warns(UserWarning, match="reserved rows"):
        deliverycli.load(tested.protocol, runs=tested.root / "runs").predict(table())
    assert "in doubt" in refusal(with_data(tested, round=2).write(stress={}))


def test_init_reads_no_reserved_row(tested):
    is_sealed = sealed_beside(
        survey(tested.root / "orders.csv", Reading(), "minutes"), [tested.root / "runs"]
    )
    assert set(np.flatnonzero(is_sealed)) == set(map(int, ids(tested)["reserve"]))


def test_round_2_cannot_skip_the_first_test(tmp_path):
    study = study_of(tmp_path)
    study.freeze()
    assert "the ledger has no result" in stop(with_data(study, round=2), "run", "--final", "--exploratory")


def test_a_reserve_cannot_be_added_after_a_test(scored):
    assert "cannot be added after a test" in stop(with_data(scored, reserve=0.1))
    assert "the ledger has no result" in stop(with_data(scored, round=2))


def test_a_reserve_cannot_grow_after_a_test(tested):
    assert "cannot be changed after a test" in stop(with_data(tested, reserve=0.2))
    assert "lower data.reserve to 0.1." in stop(with_data(tested, round=2))


def test_after_a_selection_the_reserve_comes_out_of_the_test_rows(tmp_path):
    study = study_of(tmp_path, reserve=None)
    study.freeze()
    assert "lower data.sizes.test" in stop(with_data(study, reserve=0.1))
    assert with_data(study, sizes={"test": 0.1}).score()["test"]["standing"] == "confirmatory"


def test_rows_that_are_added_between_the_rounds_leave_the_reserve_unused(tested):
    before = ids(tested)
    table(ROWS + 60).to_csv(tested.root / "orders.csv", index=False)
    after = ids(with_data(tested, round=2))

    assert not before["reserve"] & after["train"]
    assert len(before["reserve"] & after["test"]) > 30
    assert tested.score()["test"]["standing"] == "confirmatory"


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ({"test_last": 30}, "reserve and test_last"),
        ({"reserve": None, "round": 2}, "there is none"),
        ({"test_from": 380}, "leaves none for the test"),
        ({"reserve": 0.001}, "leaves none for reserve"),
    ],
)
def test_a_reserve_that_cannot_be_cut_is_refused(tmp_path, data, said):
    result = study_of(tmp_path, "time", **data).cli("split")
    assert (result.exit_code, said in " ".join(result.stderr.split())) == (2, True)


def test_a_custodian_keeps_the_reserve_and_seals_it_for_round_2(tmp_path):
    pytest.importorskip("pyrage")
    key, source, analyst = tmp_path / "key", study_of(tmp_path / "source"), Project(tmp_path / "first")
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)

    def seal(name):
        return source.cli("seal", "--to", f"{key}.pub", "--output", tmp_path / name)

    assert seal("first").exit_code == 0
    with_data(source, round=2)
    assert seal("early").exit_code == 4
    analyst.freeze()
    analyst.ok("test", "--key", key)
    assert "ask the custodian" in with_data(analyst, round=2).cli("split").stderr

    assert seal("second").exit_code == 0
    shutil.copytree(tmp_path / "second", analyst.root, dirs_exist_ok=True)
    analyst.freeze()
    second = analyst.ok("test", "--key", key)["test"]
    assert (second["standing"], second["n"], "round_1" in second["compare"]) == ("confirmatory", 40, True)
