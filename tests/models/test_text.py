import io

import numpy as np
import pandas as pd
import pytest

from deliverycli.models import text
from deliverycli.models.ngrams import BUCKETS, Bags, find_grams
from deliverycli.models.text import Embedded, learn_text
from tests.harness import run_cli
from tests.models.test_objectives import fitted


def notes(rows, seed=0):
    """Random words, and in half of the rows one that matters."""
    random = np.random.default_rng(seed)
    words = ["".join(letters) for letters in np.random.default_rng(9).choice(list("abcdefghijk"), (300, 6))]
    fragile = random.random(rows) < 0.5
    texts = [" ".join([*random.choice(words, 4), *["fragile"][: int(has)]]) for has in fragile]
    return pd.Series(texts, dtype="category", name="note"), fragile


def fnv(gram):
    hashed = 0x811C9DC5
    for character in gram:
        hashed = (hashed ^ ord(character)) * 0x01000193 % 2**32
    return (hashed ^ hashed >> 20) % BUCKETS


def test_the_grams_are_the_text_its_words_their_pairs_and_runs_of_letters():
    starts, grams = find_grams(["A, Öl+!", "?"], np.arange(BUCKETS, dtype=np.int32))
    expected = [" a öl+ ", " a ", " öl+ ", " a öl+ ", " öl", "öl+", "l+ ", " öl+", "öl+ "]
    assert sorted(grams[: starts[1]]) == sorted(map(fnv, expected))
    assert set(grams[starts[1] :]) == {fnv("  ")}


def test_each_character_of_a_script_without_spaces_is_a_word():
    starts, grams = find_grams(["新车x5好", "新 车 x5 好"], np.arange(BUCKETS, dtype=np.int32))
    assert list(grams[: starts[1]]) == list(grams[starts[1] :])
    assert fnv(" 新 车 ") in grams


def test_bags_multiply_as_their_dense_matrix():
    bags = Bags(np.array([0, 2, 2, 3]), np.array([0, 2, 1], np.int32), np.array([3.0, 2, 4]))
    dense = np.array([[0.6, 0, 0.8], [0, 0, 0], [0, 1, 0]])
    assert bags.times(np.eye(3)) == pytest.approx(dense)
    assert bags.transposed_times(np.eye(3)) == pytest.approx(dense.T)


@pytest.mark.parametrize("characters", [text.LEARNED_CHARACTERS, 4_000])
def test_a_fitted_rows_columns_do_not_carry_its_own_units_target(monkeypatch, characters):
    monkeypatch.setattr(text, "LEARNED_CHARACTERS", characters)
    source, fragile = notes(400)
    luck, units = np.random.default_rng(1).normal(size=400), np.arange(400).repeat(3)
    _, own = learn_text(source.iloc[units], (2 * fragile + luck)[units], units)
    assert np.corrcoef(own[:, 0], fragile[units])[0, 1] > 0.7
    assert max(abs(np.corrcoef(column, luck[units])[0, 1]) for column in own.T) < 0.2


def test_one_wild_target_does_not_drown_the_estimate():
    source, fragile = notes(400)
    _, own = learn_text(source, np.append(1e6, fragile[1:]), np.arange(400))
    assert np.corrcoef(own[:, 0], fragile)[0, 1] > 0.9


def test_heavy_rows_decide_what_a_word_means():
    (source, fragile), is_heavy = notes(600), np.arange(600) % 3 == 0
    frame = pd.DataFrame({"note": source, "w": np.where(is_heavy, 50.0, 1)})
    frame["y"] = 5 + np.where(is_heavy, 1.0, -1) * fragile
    encoding = fitted(frame, {"model": "ridge"}).encoding
    assert np.corrcoef(encoding.texts[0].values(source)[:, 0], fragile)[0, 1] > 0.8


def test_the_stored_rule_gives_one_row_what_it_gives_many():
    source, fragile = notes(300)
    learned, _ = learn_text(source, fragile * 1.0, np.arange(300))
    again, _ = learn_text(source.cat.add_categories(["held out"]), fragile * 1.0, np.arange(300))
    assert learned.to_json() == again.to_json()
    new, stored = notes(20, seed=1)[0], Embedded.model_validate_json(learned.to_json())
    assert np.array_equal(stored.values(new[7:8]), learned.values(new)[7:8])


@pytest.mark.parametrize(
    "texts", [[None] * 3, ["one"], ["same"] * 3, ["a", "b", None], ["!", "", "語" * 9999]]
)
def test_hardly_any_text_still_gives_numbers(texts):
    source, rows = pd.Series(texts, dtype="category", name="note"), np.arange(len(texts))
    learned, own = learn_text(source, rows * 1.0, rows)
    assert own.shape == learned.values(source).shape == (len(texts), learned.width)
    assert np.isfinite([own, learned.values(source)]).all()


@pytest.fixture
def parcels():
    source, fragile = notes(500)
    random = np.random.default_rng(2)
    frame = pd.DataFrame({"note": source.astype(object), "km": random.uniform(0, 2, 500).round(2)})
    return frame.assign(y=(20 + frame["km"] + 6 * fragile + random.normal(0, 2, 500)).round(1))


@pytest.mark.parametrize("kind", ["ridge", "forest", "boosting"])
def test_each_kind_learns_a_word_and_new_text_raises_no_alarm(project, parcels, kind):
    parcels.loc[:19, "note"] = ["Other", "other"] * 10
    parcels.to_csv(project.root / "rows.csv", index=False)
    columns = {"km": {}, "note": {"type": "text"}, "y": {"role": "target"}}
    project.write(columns=columns, data={"path": "rows.csv"}, candidates=[{"model": kind}])
    report = project.ok("run", "--final")
    assert report["test"]["model"]["mae"] < 2  # the noise alone gives 1.6, and without the word it is 3.1
    assert [found for found in report["audit"]["findings"] if "note" in found["columns"]] == []

    (project.root / "new.csv").write_text("km,note\n1,Very FRAGILE!\n1,never seen\n1,\n")
    predicted = pd.read_csv(io.StringIO(project.cli("predict", project.root / "new.csv").stdout))
    assert predicted["prediction"][0] > predicted["prediction"][1] + 1.5
    assert predicted["out_of_range"].notna().tolist() == [False, False, True]


def drafted(project, frame):
    frame.to_csv(project.root / "rows.csv", index=False)
    result = run_cli("init", project.root / "rows.csv", "--target", "y", "--output", project.protocol)
    assert result.exit_code == 0, result.stderr
    return project.values["columns"]


def test_init_proposes_text_for_notes_and_not_for_ids_addresses_or_codes(project, parcels):
    rows = range(len(parcels))
    others = {
        "ref": [f"ORD-{row:05}-EU" for row in rows],
        "contact": [f"Some Body <some.body{row}@example.org>" for row in rows],
        "plate": [f"AB{row % 250} {row % 250}XY" for row in rows],
        "postcode": [f"N{row % 19} {row % 23}AB" for row in rows],
        "size": [("very large", "rather small")[row % 2] for row in rows],
    }
    boxes = [f"{row % 19}x{row % 19} {row % 23}g/m2" for row in rows]
    columns = drafted(project, parcels.assign(box=boxes, **others))
    assert columns["note"] == columns["box"] == {"type": "text"}
    assert [name for name in others if columns[name].get("type") == "text"] == []


def test_a_note_that_spells_out_the_target_is_a_leak(project, parcels):
    columns = drafted(project, parcels.assign(note=parcels["note"] + " took " + parcels["y"].astype(str)))
    assert columns["note"]["role"] == "after"
    result = project.write(columns=columns | {"note": {"type": "text"}}).cli("run")
    assert result.exit_code == 1
    assert "target_leak" in result.stdout + result.stderr


def test_words_that_nearly_order_the_target_are_questioned(project, parcels):
    grades = pd.qcut(parcels["y"], 5, ["prompt", "timely", "slowish", "overdue", "woeful"]).astype(str)
    drafted(project, parcels.assign(note=parcels["note"] + " " + grades))
    project.ok("split")
    assert "strong_feature" in [found["check"] for found in project.ok("audit")["audit"]["findings"]]
