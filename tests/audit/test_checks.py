"""Each check, on a sound study with one thing broken."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.audit_rates import FAULTS, audited, coarse, naive_protocol, skewed, smooth, with_decoys
from deliverycli.audit.checklist import CHECKS
from deliverycli.protocol.load import protocol_from
from tests.harness import ROOT

TRAIN, VALIDATION, TEST = slice(0, 299), slice(300, 399), slice(400, 499)  # both ends count in `loc`


@dataclass
class World:
    folder: Path
    frame: pd.DataFrame
    columns: dict
    data: dict = field(default_factory=dict)

    def add(self, name, values, **settings):
        self.frame[name], self.columns[name] = values, settings

    def audit(self):
        files = {}
        for key, rows in (("path", TRAIN), ("validation_path", VALIDATION), ("test_path", TEST)):
            self.frame.loc[rows].to_csv(self.folder / f"{key}.csv", index=False)
            files[key] = f"{key}.csv"
        task = dict.fromkeys(["unit", "predicted_at", "population", "provenance", "missingness"], "stated")
        study = {"task": task, "columns": self.columns, "data": files | self.data}
        protocol = protocol_from({"version": 1, "name": "w", "candidates": [{"model": "median"}], **study})
        return audited(protocol, self.folder)

    def put(self, rows, name, value):
        self.frame.loc[rows, name] = value


@pytest.fixture
def world(tmp_path):
    random = np.random.default_rng(5)
    a, b, noise = random.random((3, 500))
    frame = pd.DataFrame({"id": range(500), "a": a, "b": b, "y": a + b + noise})
    frame["kind"] = random.choice(["van", "bike"], 500)
    columns = {name: {"unit": "m", "range": [-1000, 1000]} for name in "aby"}
    columns["y"]["role"] = "target"
    return World(tmp_path, frame, columns | {"id": {"role": "id"}, "kind": {"type": "category"}})


def test_a_sound_study_has_no_finding_and_every_check_is_counted(world):
    result = world.audit()

    assert result.passed
    assert result.findings == ()
    assert [check.check for check in result.skipped_checks] == [
        "time_order",
        "missing_groups",
        "group_spellings",
        "groups_over_time",
    ]
    assert len(result.passed_checks) == len(CHECKS) - 4


def copy_rows(world):
    world.put(
        slice(400, 409), ["a", "b", "y", "kind"], world.frame.loc[:9, ["a", "b", "y", "kind"]].to_numpy()
    )


def word_for_a_number(world):
    world.frame["a"] = world.frame["a"].astype(object)
    world.put(3, "a", "broken")
    world.columns["a"]["invalid"] = "missing"


def groups_through_time(world):
    world.add("day", np.arange(500), role="time")
    world.add("shop", np.arange(500) % 50, role="group")


def two_cases(world):
    world.columns["kind"]["levels"] = ["van", "Van"]  # or they would be read as one
    world.put(310, "kind", "Van")


def twin(world, target_differs):
    world.frame.loc[1, ["a", "b", "kind", "y"]] = world.frame.loc[0, ["a", "b", "kind", "y"]]
    world.frame.loc[1, "y"] += target_differs


@pytest.mark.parametrize(
    ("check", "severity", "evidence", "damage"),
    [
        ("unique_ids", "error", "in 1 test row", lambda w: w.put(450, "id", 451)),
        ("disjoint_splits", "error", "id of 1 test row is among the training", lambda w: w.put(450, "id", 1)),
        (
            "disjoint_splits",
            "error",
            "shop of 100",
            lambda w: w.add("shop", w.frame["id"] % 50, role="group"),
        ),
        ("time_order", "error", "as 100 validation rows", lambda w: w.add("t", -w.frame["id"], role="time")),
        ("ranges", "error", "in 1 test row (test_path.csv, line 2)", lambda w: w.put(400, "a", 4321)),
        ("types", "warning", "in 1 training row (path.csv, line 5)", word_for_a_number),
        ("copied_rows", "error", "10 test rows in the training rows", copy_rows),
        ("sentinel", "error", "-200 recurs", lambda w: w.put(slice(0, 19), "y", -200)),
        ("sentinel", "warning", "in a (20 rows)", lambda w: w.put(slice(300, 319), "a", -200)),
        ("id_as_feature", "warning", "named like an id", lambda w: w.add("patient", w.frame["id"] % 50)),
        (
            "small_splits",
            "warning",
            "100 rows in 10 units",
            lambda w: w.add("g", w.frame["id"] // 10, role="group"),
        ),
        ("groups_over_time", "note", "100 of 100 test rows", groups_through_time),
        ("rows_left_out", "warning", "filters by outcome", lambda w: w.data.update(where="y < 2.5")),
        ("rows_left_out", "note", "1 row was left out", lambda w: w.put(7, "y", np.nan)),
        ("drift", "warning", "in a (", lambda w: w.put(VALIDATION, "a", w.frame["a"] + 0.5)),
        ("drift", "warning", "in kind (", lambda w: w.put(VALIDATION, "kind", "van")),
        ("unseen_levels", "note", "kind (10%)", lambda w: w.put(slice(300, 309), "kind", "drone")),
        ("case_variants", "warning", "'Van' / 'van'", two_cases),
        ("empty_column", "warning", "a value for a", lambda w: w.put(TRAIN, "a", np.nan)),
        ("constant_column", "note", "same value for a", lambda w: w.put(TRAIN, "a", 0.1)),
        ("constant_column", "warning", "The target, y", lambda w: w.put(TRAIN, "y", 0.1)),
        ("stray_value", "note", "33 in c", lambda w: w.add("c", np.r_[33, np.arange(499) % 9])),
        ("new_gaps", "warning", "a (2 test rows)", lambda w: w.put([400, 401], "a", np.nan)),
        ("gaps", "note", "a (2, 1, 0)", lambda w: w.put([1, 2, 300], "a", np.nan)),
        ("repeated_rows", "note", "1 row repeats", lambda w: twin(w, 0)),
        ("conflicting_targets", "note", "MAE below 0.5000 m", lambda w: twin(w, 1)),
        ("after_columns", "note", "model: late", lambda w: w.add("late", w.frame["y"], role="after")),
        ("units_and_ranges", "note", "No unit is declared for a.", lambda w: w.columns["a"].pop("unit")),
    ],
)
def test_one_broken_thing_is_found(world, check, severity, evidence, damage):
    damage(world)

    result = world.audit()

    finding = next(finding for finding in result.findings if finding.check == check)
    assert finding.severity == severity
    assert evidence in finding.message
    assert result.passed == (severity != "error")


def test_no_finding_depends_on_a_test_rows_values(world):
    before = world.audit()
    world.put(TEST, "a", world.frame["y"])
    world.put(TEST, "b", -999)
    world.put(TEST, "y", -200)
    world.put(TEST, "kind", "VAN")

    assert world.audit() == before


def naive_audit(frame, folder, **columns):
    frame.to_parquet(folder / "rows.parquet")
    values = naive_protocol(frame, "rows.parquet", seed=0).model_dump(exclude_defaults=True)
    return audited(protocol_from(values | {"columns": values["columns"] | columns}), folder)


def alarms(result):
    return [(f.check, f.severity, sorted(f.columns)) for f in result.findings if f.severity != "note"]


def planted(fault):
    random = np.random.default_rng(2)
    return FAULTS[fault].plant(with_decoys(smooth(2000)(random), random), random)


@pytest.mark.parametrize(
    ("fault", "severity", "columns"),
    [
        ("The target with 3% noise", "error", ["p"]),
        ("Two parts that add up to it", "error", ["p", "q"]),
        ("The same, 2% of rows mistyped", "error", ["p", "q"]),
        ("A size, and the target per size", "error", ["p", "q"]),
        ("The target, 30% gaps", "error", ["p"]),
        ("40 groups, levels of 2 SD", "error", ["unit"]),
        ("Level is_autocorrelated by 2 SD", "error", ["seen"]),
        ("A row number as a feature", "warning", ["p"]),
    ],
)
def test_a_planted_fault_is_found_and_its_columns_named(tmp_path, fault, severity, columns):
    assert (FAULTS[fault].check, severity, columns) in alarms(naive_audit(planted(fault), tmp_path))


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        ("40 groups, levels of 2 SD", {"unit": {"role": "group"}}),
        ("Level is_autocorrelated by 2 SD", {"seen": {"role": "time"}}),
        ("Two parts that add up to it", {"p": {"role": "after"}}),
    ],
)
def test_following_the_remedy_clears_the_error(tmp_path, fault, remedy):
    assert naive_audit(planted(fault), tmp_path, **remedy).passed


def test_groups_that_outlast_a_split_by_time_limit_the_score(tmp_path):
    result = naive_audit(planted("40 groups, levels of 2 SD"), tmp_path, seen={"role": "time"})

    assert alarms(result) == []
    assert [limit.other > 1.25 * limit.tested for limit in result.limits if limit.columns == ("unit",)] == [
        True
    ]


def test_a_group_is_found_though_its_many_traits_explain_its_level_away(tmp_path):
    random = np.random.default_rng(1)
    unit = random.integers(0, 25, 2000)
    level, *traits = random.normal(size=(31, 25))[:, unit]
    frame = pd.DataFrame(np.transpose(traits)).add_prefix("x")

    found = alarms(
        naive_audit(frame.assign(y=level + random.normal(0, 0.2, 2000), unit=unit, seen=0), tmp_path)
    )

    assert ("hidden_groups", "error", ["unit"]) in found


def test_a_shops_closed_days_are_neither_copies_nor_a_group(tmp_path):
    random, rows = np.random.default_rng(1), np.arange(3000)
    visitors = random.integers(200, 900, 3000) * (rows // 10 % 7 > 0)
    sales = visitors * random.lognormal(2, 0.3, 3000)
    frame = pd.DataFrame({"shop": rows % 10, "visitors": visitors, "y": sales, "unit": 0, "seen": rows // 10})

    assert alarms(naive_audit(frame, tmp_path, seen={"role": "time"})) == []


@pytest.mark.parametrize(
    ("column", "leaks"),
    [
        (lambda y, random: y > y.median(), True),
        (lambda y, random: pd.qcut(y, 3, labels=list("cab")).astype(str), True),
        (lambda y, random: y + random.normal(0, 1, len(y)) > y.median(), False),
    ],
)
def test_bands_of_the_target_are_a_leak(tmp_path, column, leaks):
    random = np.random.default_rng(1)
    frame = with_decoys(smooth(1000)(random), random)

    found = alarms(naive_audit(frame.assign(p=column(frame["y"], random)), tmp_path))

    assert (("target_leak", "error", ["p"]) in found) == leaks


@pytest.mark.parametrize("features", [{}, {"a": {}}])
@pytest.mark.parametrize(
    "reader", [{"model": "formula", "formula": "copy"}, {"model": "median", "by": ["copy"]}]
)
def test_an_ignored_column_leaks_through_a_candidate_that_reads_it(world, reader, features):
    world.frame.assign(copy=world.frame["y"]).to_csv(world.folder / "rows.csv", index=False)
    columns = {"y": {"role": "target"}, "copy": {"role": "ignore"}, **features}
    study = {"columns": columns, "data": {"path": "rows.csv"}, "candidates": [reader]}

    result = audited(protocol_from({"version": 1, "name": "w", **study}), world.folder)

    assert alarms(result) == [("target_leak", "error", ["copy"])]


def test_copies_in_pairs_are_found_though_most_targets_are_0(world):
    world.put(world.frame["id"] % 5 > 0, "y", 0)
    content = ["a", "b", "y", "kind"]
    world.put(slice(100, 129), content, world.frame.loc[:29, content].to_numpy())
    copy_rows(world)

    assert ("copied_rows", "error", []) in alarms(world.audit())


def test_the_remedy_for_copies_names_the_key(world):
    copy_rows(world)

    assert "data.key" in world.audit().errors[0].remedy


def test_a_cause_that_parts_the_target_widely_is_no_leak(tmp_path):
    random = np.random.default_rng(1)
    frame = with_decoys(pd.DataFrame({"p": random.integers(0, 2, 1000)}), random)

    assert naive_audit(frame.assign(y=3 * frame["p"] + 2 * random.random(1000)), tmp_path).passed


@pytest.mark.parametrize("holds_the_target", [True, False])
def test_a_total_leaks_its_part_though_another_part_is_not_in_the_file(tmp_path, holds_the_target):
    random = np.random.default_rng(1)
    fare, tip, surcharge = random.random((3, 1000)) * [[50], [5], [1]]
    frame = pd.DataFrame({"fare": fare, "total": 5 + fare + surcharge + tip * holds_the_target, "y": tip})

    found = alarms(naive_audit(with_decoys(frame, random), tmp_path))

    assert found == [("target_leak", "error", ["fare", "total"])] * holds_the_target


@pytest.mark.parametrize("table", [smooth(300), smooth(20_000), skewed(300), skewed(3000), coarse])
def test_a_clean_table_raises_no_alarm(tmp_path, table):
    random = np.random.default_rng(3)

    assert alarms(naive_audit(with_decoys(table(random), random), tmp_path)) == []


def test_the_manual_lists_every_check():
    manual = (ROOT / "docs" / "audit.md").read_text("utf-8")

    assert [check.name for check in CHECKS if f"| `{check.name}` |" not in manual] == []


def test_copies_that_a_key_parts_are_mended_as_the_remedy_says(world):
    frame = pd.concat([world.frame, world.frame[:100]]).assign(batch=range(600))
    frame.to_csv(world.folder / "rows.csv", index=False)

    def audit(key):
        columns = {"a": {}, "b": {}, "y": {"role": "target"}}
        study = {
            "columns": columns,
            "data": {"path": "rows.csv", "key": key},
            "candidates": [{"model": "median"}],
        }
        return audited(protocol_from({"version": 1, "name": "w", **study}), world.folder)

    assert audit(["a", "b", "y"]).passed
    assert "data.key" in audit(["a", "b", "y", "batch"]).errors[0].remedy
