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


def test_init_writes_over_its_own_draft_until_that_is_edited():
    draft = Path(init("--target", "y").json["path"])

    assert init("--target", "y", "--after", "x").exit_code == 0
    assert load_protocol(draft).with_role("after") == ["x"]
    draft.write_text(edited := draft.read_text("utf-8") + "# mine\n", "utf-8")
    assert init("--target", "y").exit_code == 2
    assert draft.read_text("utf-8") == edited


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--after", "plaec"], "Did you mean 'place'?"),
        (["--group", "left(plac, 2)"], "place"),
        (["--group", "x +"], "--group"),
        (["--time", "y"], "Y is the target"),
        (["--place", "x"], "two number columns"),
        (["--after", "x", "--feature", "X"], "Leave one of them out"),
        (["--horizon", "soon"], "not a span"),
        (["--horizon", "7d", "--time", "none"], "--time"),
        (["--objective", "0.5,2"], "quantiles, such as"),
        (["--assume", "plain"], "--assume careful"),
    ],
)
def test_an_unusable_answer_is_refused_and_nothing_is_written(folder, flags, said):
    result = init("--target", "y", *flags)

    assert result.exit_code == 2
    assert said in " ".join(result.json["error"].values())
    assert not list(folder.glob("*.yaml"))


def test_a_draft_overwrites_nothing_else():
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


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("file", "target", "waits_for", "asks_about"),
    [
        ("kc_house_data.csv", "price", [], ["zipcode", "lat", "date"]),
        ("deliveries.csv", "time_to_delivery", [], ["distance"]),
        ("taxis.csv", "minutes(dropoff - pickup)", [], ["fare", "distance", "total"]),
        ("taxis.csv", "tip", ["total"], []),
        ("hour.csv", "cnt", ["casual", "registered"], ["dteday"]),
        ("parkinsons_updrs.data", "total_UPDRS", ["subject#"], ["motor_UPDRS"]),
        ("winequality-white.csv", "quality", [], ["alcohol"]),
        ("AmesHousing.csv", "SalePrice", [], ["Yr Sold"]),
        ("AirQualityUCI.xlsx", "CO(GT)", [], ["C6H6(GT)"]),
        ("datacar.csv.gz", "claimcst0 / exposure", ["target"], ["clm"]),
        ("rossmann.csv.gz", "sales", [], ["date"]),
    ],
)
def test_a_real_file_is_asked_what_it_cannot_tell(project, shared_data, file, target, waits_for, asks_about):
    questions = project.init(shared_data / file, target).json["questions"]

    waiting = {name for each in questions if each["open"] for name in each["columns"]}
    assert set(waits_for) <= waiting if waits_for else not waiting
    assert set(asks_about) <= {name for each in questions for name in each["columns"]}
    project.ok("split")
    assert project.cli("audit").exit_code == (1 if waits_for else 0)
