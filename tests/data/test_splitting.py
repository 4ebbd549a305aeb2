import numpy as np
import pandas as pd
import pytest

from deliverycli.data.records import SPLITS
from tests.data.helpers import CATEGORY, TARGET, in_file_order, refusal, save, split

XY = {"x": {}, "y": TARGET}
ID, GROUP, TIME = {"role": "id"}, {"role": "group"}, {"role": "time"}


def points(rows=200, **columns):
    generator = np.random.default_rng(rows)
    return pd.DataFrame({"x": generator.normal(size=rows), "y": generator.normal(size=rows), **columns})


@pytest.fixture
def cut(tmp_path):
    return lambda frame, columns=XY, **data: split(save(tmp_path / "a.csv", frame), columns, **data)


def sizes(dataset):
    return tuple(dataset.summary.rows.values())


@pytest.mark.parametrize(
    ("declared", "rows"),
    [
        ({}, (120, 40, 40)),
        ({"train": 0.7, "validation": 0.2, "test": 0.1}, (140, 40, 20)),
        ({"train": 150, "validation": 30, "test": 20}, (150, 30, 20)),
        ({"test": 40, "validation": 0.1}, (140, 20, 40)),
        ({"train": 0.8}, (160, 20, 20)),
        ({"train": 50, "validation": 10, "test": 1}, (50, 10, 1)),
    ],
)
def test_sizes_are_counts_or_fractions(cut, declared, rows):
    dataset = cut(points(), sizes=declared)

    assert sizes(dataset) == rows
    assert sum(entry.rows for entry in dataset.summary.left_out) == 200 - sum(rows)


def test_the_hash_is_part_of_the_stored_format(cut):
    frame = pd.DataFrame({"id": list("abcdefghij"), "x": np.arange(10) / 4, "y": range(10, 0, -1)})

    by_row, by_id = cut(frame, seed=1), cut(frame, XY | {"id": ID}, seed=1)

    assert (by_row.positions("test").tolist(), by_id.positions("test").tolist()) == ([8, 3], [5, 8])
    assert by_id.summary.splits["test"].digest[:16] == "69c5bdf85a7acb13"
    assert by_id.selections["test"].part.cells["id"].words[[5, 8]].tolist() == [1888958057, 442780595]


def test_sorting_moves_nothing_and_dropping_rows_moves_few(cut):
    frame = points(1000)
    whole, resorted = cut(frame), cut(frame.sort_values("y"))
    before, after = in_file_order(whole).split[50:], in_file_order(cut(frame[50:])).split

    assert all(whole.rows(name).frame.equals(resorted.rows(name).frame) for name in SPLITS)
    assert (before.to_numpy() != after.to_numpy()).sum() < 15


@pytest.mark.parametrize("others", [["2fmCon", "Duplex"], ["7", "8"], ["NA", "?"]])
def test_sorting_moves_nothing_where_codes_look_like_numbers_with_a_unit(cut, others):
    frame = points(400, kind=["1Fam"] * 360 + others * 20)

    assert cut(frame).rows("test").frame.equals(cut(frame[::-1]).rows("test").frame)


def test_the_seed_decides_and_the_splits_are_a_fair_sample(cut):
    frame = points(2000, id=range(2000))
    first, second = (set(cut(frame, XY | {"id": ID}, seed=seed).positions("test")) for seed in (1, 2))

    assert 55 < len(first & second) < 105  # 80 by chance
    assert 900 < np.mean(list(first)) < 1100


def test_roles_and_the_training_size_move_no_test_row(cut):
    frame = points(z=range(200))
    test = cut(frame).positions("test").tolist()

    assert cut(frame, XY | {"z": CATEGORY}).positions("test").tolist() == test
    assert cut(frame, sizes={"train": 0.5, "validation": 0.3, "test": 0.2}).positions("test").tolist() == test


@pytest.mark.parametrize(("columns", "data"), [({"k": ID}, {}), ({"k": GROUP}, {}), ({}, {"key": "K"})])
def test_a_named_row_stays_put_when_its_cells_change(cut, columns, data):
    frame = points(k=range(200))
    before, after = (cut(rows, XY | columns, **data) for rows in (frame, frame.assign(x=frame.x + 1)))

    assert before.positions("test").tolist() == after.positions("test").tolist()
    assert before.summary.splits["test"].digest != after.summary.splits["test"].digest


@pytest.mark.parametrize("extra", [{}, {"n": ID}, None], ids=["unlisted row number", "id", "nothing"])
def test_identical_rows_stay_together(cut, extra):
    frame = pd.concat([points(), points()[:80]])
    dataset = cut(frame if extra is None else frame.assign(n=range(280)), XY | (extra or {}))

    assert in_file_order(dataset).groupby("x").split.nunique().max() == 1
    assert sum(found.units for found in dataset.summary.splits.values()) == 200
    assert sum(found.repeated_rows for found in dataset.summary.splits.values()) == 80


def test_a_very_common_row_with_ids_of_its_own_reaches_every_split(cut):
    frame = points(1000, a=range(1000), b=range(1000), id=range(1000))
    frame.loc[:99, ["x", "y", "a", "b"]] = 0

    assert in_file_order(cut(frame, XY | {"a": {}, "b": {}, "id": ID})).split[:100].nunique() == 3


def test_coarse_rows_with_ids_of_their_own_are_not_copies(cut):
    frame = pd.DataFrame({"id": range(200), "x": np.arange(200) % 2, "y": np.arange(200) % 3})

    assert sizes(cut(frame, XY | {"id": ID})) == (120, 40, 40)


@pytest.mark.parametrize("seed", range(5))
def test_no_driver_is_in_two_splits(cut, seed):
    dataset = cut(points(30, driver=np.arange(30) % 6), XY | {"driver": GROUP}, seed=seed)

    assert in_file_order(dataset).groupby("driver").split.nunique().max() == 1
    assert sizes(dataset) == (20, 5, 5)
    assert len({unit for name in SPLITS for unit in dataset.rows(name).units}) == 6


def test_letter_case_does_not_part_a_group(cut):
    names = [f"{word} {i}" for i in range(50) for word in ("ann", "Ann")]

    assert (
        in_file_order(cut(points(100, g=names), XY | {"g": GROUP}))
        .groupby(lambda row: row // 2)
        .split.nunique()
        .max()
        == 1
    )


def test_several_group_columns_name_a_group_together_and_a_gap_names_none(cut):
    frame = points(a=np.arange(200) % 4, b=np.arange(200) % 5).astype(object)
    frame.loc[:9, ["a", "b"]] = None

    summary = cut(frame, XY | {"a": GROUP, "b": GROUP}).summary

    assert sum(found.units for found in summary.splits.values()) == 20 + 10
    assert (summary.method, summary.by) == ("group", ("a", "b"))
    assert not any(overlap.groups for overlap in summary.overlaps)


def test_one_huge_group_leaves_no_split_empty(cut):
    for seed in range(6):
        assert sorted(sizes(cut(points(g=["a", "b", *"c" * 198]), XY | {"g": GROUP}, seed=seed))) == [
            1,
            1,
            198,
        ]


def test_time_parts_past_from_future_and_keeps_equal_times_together(cut):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(200) // 7, "D")
    frame = points(day=days, driver=np.arange(200) % 6).sample(frac=1, random_state=0)
    frame.iloc[0, 2] = None

    dataset = cut(frame, XY | {"day": TIME, "driver": GROUP})

    train, validation, test = (dataset.rows(name).frame.day for name in SPLITS)
    assert train.max() < validation.min() and validation.max() < test.min()
    assert train.is_monotonic_increasing and abs(len(test) - 40) <= 3
    assert [entry.rule for entry in dataset.summary.left_out] == ["no_time"]


def test_test_from_takes_the_rows_from_that_date_on(cut):
    frame = points(110, day=pd.date_range("2024-01-01", periods=110))

    dataset = cut(frame, XY | {"day": TIME}, test_from="2024-04-10")

    assert sizes(dataset) == (75, 25, 10)
    assert dataset.rows("test").frame.day[0] == pd.Timestamp("2024-04-10")
    assert "no row" in refusal(cut, frame, XY | {"day": TIME}, test_from="2025-01-01")
    assert "holds numbers" in refusal(cut, frame.assign(day=1), XY | {"day": TIME}, test_from="2025-01-01")


@pytest.mark.parametrize(
    ("times", "span", "first"),
    [
        (pd.date_range(end="2024-04-19", periods=200), "30d", "2024-03-21"),
        (pd.date_range(end="2024-04-19 23:00", periods=200, freq="h"), "1d", "2024-04-19"),
        (pd.date_range(end="2024-04-19", periods=200), "1mo", "2024-03-20"),
        (pd.date_range(end="2023-02-28 22:00", periods=4000, freq="h"), "1mo", "2023-02-01"),
        (pd.bdate_range(end="2024-06-28", periods=200), "2mo", "2024-05-01"),
        (pd.date_range(end="2024-04-01", periods=200, freq="MS"), "3mo", "2024-02-01"),
        (np.arange(200) / 10, 0.3, 19.7),
    ],
)
def test_test_last_takes_the_last_stretch(cut, times, span, first):
    dataset = cut(points(len(times), t=times)[::-1], XY | {"t": TIME}, test_last=span)

    assert list(dataset.rows("test").frame.t) == list(times[times >= first])


@pytest.mark.parametrize(
    ("frame", "columns", "data", "problem"),
    [
        (points(3), {}, {}, "too few rows"),
        (points(g=[1, 2] * 100), {"g": GROUP}, {}, "too few groups to split: 2"),
        (points(t=1), {"t": TIME}, {}, "too few distinct values of t"),
        (points(), {}, {"sizes": {"train": 150, "validation": 50, "test": 50}}, "asks for 250 rows"),
        (points(), {}, {"sizes": {"train": 0.8, "test": 0.2}}, "no rows of a.csv for validation"),
        (points(t=range(200)), {"t": TIME}, {"test_last": 200}, "leaves none to learn from"),
        (points(t=range(200)), {"t": TIME}, {"test_last": "30d"}, "holds numbers"),
        (points(), {}, {"key": "absent"}, "no column named 'absent'"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(cut, frame, columns, data, problem):
    assert problem in refusal(cut, frame, XY | columns, **data)


def test_ready_made_files_keep_their_order_and_what_they_share_is_counted(cut, tmp_path):
    frame = points(30, id=[*range(28), 27, None], g=np.arange(30) // 4, t=range(30))
    save(tmp_path / "v.parquet", frame[9:20])
    save(tmp_path / "t.xlsx", frame[20:])

    dataset = cut(
        frame[:10], XY | {"id": ID, "g": GROUP, "t": TIME}, validation_path="v.parquet", test_path="t.xlsx"
    )

    summary = dataset.summary
    assert dataset.rows("validation").frame.t.tolist() == list(range(9, 20))
    assert [(o.ids, o.groups, o.identical_rows, o.not_later) for o in summary.overlaps] == [
        (1, 3, 1, 1),
        (0, 0, 0, 0),
        (0, 0, 0, 0),
    ]
    assert (summary.method, summary.splits["test"].repeated_ids, summary.splits["test"].empty_ids) == (
        "files",
        1,
        1,
    )


def test_a_ready_made_test_leaves_its_share_to_the_others(cut, tmp_path):
    save(tmp_path / "t.csv", points(7))

    for declared in ({}, {"train": 0.6, "validation": 0.2, "test": 0.2}):
        assert sizes(cut(points(), test_path="t.csv", sizes=declared)) == (150, 50, 7)


def test_training_rows_carry_no_trace_of_held_out_values(cut):
    frame = points(id=range(200), zone="a", note="n")
    columns = XY | {"id": ID, "zone": CATEGORY}
    before = cut(frame, columns)
    held_out = [*before.positions("validation"), *before.positions("test")]
    frame.loc[held_out, ["zone", "note"]] = "secret"
    frame.loc[held_out, ["x", "y"]] += 1000

    after = cut(frame, columns)

    pd.testing.assert_frame_equal(after.rows("train").frame, before.rows("train").frame)
    pd.testing.assert_frame_equal(after.unlisted(), before.unlisted())
    assert "secret" not in after.summary.model_dump_json()
