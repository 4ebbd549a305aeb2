"""Where `init` writes, and what it refuses."""

from pathlib import Path

import pytest

from deliverycli.protocol.load import load_protocol
from tests.harness import run_cli


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{x % 7};{x * x % 11},5;café;2020-01-{1 + x:02}" for x in range(30)]
    Path("my sales (1).csv").write_text("\n".join(["x;Y;place;day", *rows]), "cp1252")
    return tmp_path


def init(*options):
    return run_cli("init", "my sales (1).csv", "--encoding", "cp1252", *options, "--json")


def test_a_draft_is_named_after_its_file_and_keeps_how_it_was_read():
    assert init("--target", "y").json["path"] == "my-sales-1.yaml"

    protocol = load_protocol(Path("my-sales-1.yaml"))
    assert (protocol.name, protocol.target, protocol.data.encoding) == ("my-sales-1", "Y", "cp1252")


def test_the_data_path_starts_from_the_draft():
    init("--target", "y", "--output", "studies/first.yaml")

    assert load_protocol(Path("studies/first.yaml")).data.path == "../my sales (1).csv"
    assert run_cli("split", "studies/first.yaml").exit_code == 0


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("plac", "Did you mean 'place'?"),
        ("place", "holds text"),
        ("day", "holds dates"),
        ("log(nothing)", "no column named"),
        ("Y / nothing", "no column named 'nothing'"),
        ("lgo(Y)", "log"),
        ("day - day", "minutes"),
    ],
)
def test_an_unusable_target_is_refused_and_nothing_is_written(folder, target, said):
    result = init("--target", target)

    assert result.exit_code == 2
    assert said in " ".join(result.json["error"].values())
    assert not list(folder.glob("*.yaml"))


@pytest.mark.parametrize("taken", ["practice.yaml", "practice/test.csv"])
def test_an_example_overwrites_nothing(folder, taken):
    Path(taken).parent.mkdir(exist_ok=True)
    Path(taken).write_text("mine")
    before = sorted(folder.rglob("*"))

    assert run_cli("init", "--example", "practice").exit_code == 2
    assert sorted(folder.rglob("*")) == before
    assert Path(taken).read_text() == "mine"


def test_a_draft_overwrites_nothing():
    Path("mine.yaml").write_text("mine")

    assert init("--target", "y", "--output", "mine.yaml").exit_code == 2
    assert Path("mine.yaml").read_text() == "mine"


def test_an_example_brings_its_data_or_says_what_it_lacks():
    for output in ("in/first.yaml", "in/second.yaml"):
        assert run_cli("init", "--example", "practice", "--output", output).exit_code == 0

    assert run_cli("split", "in/second.yaml", "--json").json["rows"] == {
        "train": 4,
        "validation": 2,
        "test": 2,
    }
    assert len(run_cli("init", "--example", "houses", "--json").json["missing_files"]) == 1
    assert "Did you mean 'houses'?" in run_cli("init", "--example", "house").stderr


AIR = {"moment": "time", "C6H6(GT)": "after", "PT08.S1(CO)": "feature"}
FARES = dict.fromkeys(["dropoff", "fare", "tip", "tolls", "total", "distance"], "after")


@pytest.mark.parametrize(
    ("file", "target", "roles"),
    [
        ("kc_house_data.csv", "price", {"id": "group", "date": "time", "grade": "feature"}),
        ("deliveries.csv", "time_to_delivery", {"distance": "feature"}),
        ("taxis.csv", "minutes(dropoff - pickup)", {"pickup": "time", **FARES}),
        ("taxis.csv", "tip", {"total": "after", "fare": "feature"}),
        ("hour.csv", "cnt", {"instant": "id", "dteday": "time", "casual": "after", "registered": "after"}),
        ("parkinsons_updrs.data", "total_UPDRS", {"subject#": "group", "motor_UPDRS": "after"}),
        ("winequality-white.csv", "quality", {"alcohol": "feature"}),
        ("AmesHousing.csv", "SalePrice", {"PID": "id", "Order": "ignore", "Overall Qual": "feature"}),
        ("AirQualityUCI.csv", "CO(GT)", AIR),
        ("AirQualityUCI.xlsx", "CO(GT)", AIR),
    ],
)
def test_a_real_file_gets_an_honest_draft_that_passes_the_audit(project, shared_data, file, target, roles):
    run_cli("init", shared_data / file, "--target", target, "--output", project.protocol)

    protocol = load_protocol(project.protocol)
    assert {name: protocol.columns[name].role for name in roles} == roles
    assert protocol.data.missing == (("-200",) if roles is AIR else ())
    project.ok("split")
    assert project.ok("audit")["audit"]["passed"]
