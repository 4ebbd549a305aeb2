"""Which rows the ledger knows again, in another file and under another name."""

import numpy as np
import pandas as pd
import pytest

from tests.ledger.world import (
    COLUMNS,
    claims,
    new_study,
    orders,
    refusal,
    ridge,
    score,
    without,
)


def stranger(tmp_path, frame, **sections):
    """Another model, in a study that shares neither name nor path with the scored one."""
    return new_study(tmp_path / "elsewhere", frame, penalty=1, name="other", **sections)


def renamed(old, new):
    columns = {new if name == old else name: column for name, column in COLUMNS.items()}
    return orders().rename(columns={old: new}), columns


SAVED_AGAIN = {
    "unchanged": (orders(), COLUMNS),
    "row order": (orders().sample(frac=1, random_state=1), COLUMNS),
    "column order": (orders().iloc[:, ::-1], COLUMNS),
    "two decimals": (orders().round(2), COLUMNS),
    "new ids": (orders().assign(order=[f"A{n}" for n in range(300, 0, -1)]), COLUMNS),
    "column added": (orders().assign(note=np.arange(300) % 7), COLUMNS),
    "unused column dropped": (orders().drop(columns="fee"), COLUMNS),
    "feature dropped": (orders().drop(columns="distance"), without("distance")),
    "most features dropped": (orders()[["order", "weight", "minutes"]], without("distance", "stops", "zone")),
    "feature converted": (orders().assign(distance=lambda f: f.distance / 1.609), COLUMNS),
    "feature renamed": renamed("distance", "km"),
    "target renamed": renamed("minutes", "duration"),
    "every column renamed": (
        orders().add_prefix("new_"),
        {f"new_{name}": column for name, column in COLUMNS.items()},
    ),
    "rows appended": (pd.concat([orders(), orders(1).assign(order=lambda f: f.order + 300)]), COLUMNS),
    "all at once": (
        orders().round(3).drop(columns="fee").assign(order=range(900, 600, -1), extra=1).iloc[::-1],
        COLUMNS,
    ),
}


@pytest.mark.parametrize(("frame", "columns"), SAVED_AGAIN.values(), ids=SAVED_AGAIN)
def test_rows_saved_again_under_another_name_are_spent(scored, tmp_path, frame, columns):
    assert "are spent" in refusal(stranger(tmp_path, frame, columns=columns), "--disclose", "no excuse")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("rows.csv", lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=",")),
        ("rows.csv", lambda frame, path: frame.to_csv(path, index=False, float_format="%.4g")),
        ("rows.parquet", lambda frame, path: frame.to_parquet(path)),
    ],
    ids=["separator", "four digits", "parquet"],
)
def test_rows_in_another_format_are_spent(scored, tmp_path, name, save):
    study = stranger(tmp_path, None, data={"path": name})
    save(orders(), study.root / name)
    assert "are spent" in refusal(study)


def test_natural_duplicates_are_confirmatory(tmp_path):
    coarse = [orders(seed, 1000).drop(columns="fee").round(0) for seed in (0, 1)]
    assert len(coarse[0].drop(columns="order").merge(coarse[1].drop(columns="order"))) > 50
    score(new_study(tmp_path / "a", coarse[0]))
    assert score(stranger(tmp_path, coarse[1]))["standing"] == "confirmatory"


def test_an_unlisted_row_number_may_be_issued_again(tmp_path):
    score(new_study(tmp_path / "a", orders().assign(line=range(300))))
    frame = orders().assign(line=range(300, 0, -1), minutes=lambda f: f.minutes * 60)
    assert "rescaled" in refusal(stranger(tmp_path, frame))


def coarse(seed, rows):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({name: rng.integers(0, 5, rows) for name in ("a", "b", "c", "y")})


def test_rows_of_few_values_are_known_as_a_whole(tmp_path):
    def study(name, frame):
        columns = {column: {} for column in frame} | {"y": {"role": "target"}}
        return new_study(tmp_path / name, frame, name=name, columns=columns)

    score(study("first", coarse(0, 400)))
    assert "are spent" in refusal(study("narrower", coarse(0, 400).drop(columns="a")))
    assert "rescaled" in refusal(study("rescaled", coarse(0, 400).assign(y=lambda f: f.y * 60)))
    assert score(study("fresh", coarse(1, 400)))["standing"] == "confirmatory"


def test_one_feature_saved_with_two_decimals_is_spent(tmp_path):
    frame, columns = orders(rows=200)[["weight", "minutes"]], without("order", "distance", "stops", "zone")
    score(new_study(tmp_path / "a", frame, columns=columns))
    assert "are spent" in refusal(stranger(tmp_path, frame.round(2), columns=columns))


IN_DOUBT = {
    "another target": (orders(), without("minutes") | {"fee": {"role": "target"}}),
    "rescaled in the file": (orders().assign(minutes=lambda f: f.minutes / 60), COLUMNS),
    "rescaled, less a column": (
        orders().drop(columns="fee").assign(minutes=lambda f: f.minutes * 60),
        COLUMNS,
    ),
    "logged and renamed": (
        orders().assign(log_minutes=lambda f: np.log(f.minutes)).drop(columns="minutes"),
        without("minutes") | {"log_minutes": {"role": "target"}},
    ),
    "rescaled by a formula": (
        orders(),
        COLUMNS | {"minutes": {"role": "after"}, "hours": {"role": "target", "formula": "minutes / 60"}},
    ),
}


@pytest.mark.parametrize(("frame", "columns"), IN_DOUBT.values(), ids=IN_DOUBT)
def test_doubt_needs_a_disclosure_and_gives_a_qualified_result(scored, tmp_path, frame, columns):
    study = stranger(tmp_path, frame, columns=columns)
    assert "--disclose" in refusal(study)
    result = study.ok("test", "--disclose", "Planned from the start")
    assert result["test"]["standing"] == "qualified"
    assert "Planned from the start" in result["claim"]
    assert claims(study)[1]["disclosure"] == "Planned from the start"
    assert "are spent" in refusal(study.write(candidates=ridge(2)), "--disclose", "Once more")


def test_other_rows_under_the_same_name_and_path_are_confirmatory(tmp_path):
    score(new_study(tmp_path))
    frame = pd.DataFrame({"a": orders(1).distance, "b": orders(1).minutes})
    assert (
        score(new_study(tmp_path, frame, columns={"a": {}, "b": {"role": "target"}}))["standing"]
        == "confirmatory"
    )


def test_even_two_test_rows_are_known_under_a_rescaled_target(project):
    score(project.example("practice"))
    for path in (project.root / "practice").iterdir():
        pd.read_csv(path).assign(y=lambda f: f.y / 2).to_csv(path, index=False)
    assert "rescaled" in refusal(project.write(name="other"))
