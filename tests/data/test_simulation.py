import numpy as np
import pandas as pd
import pytest

from deliverycli.data.dataset import make_dataset
from deliverycli.data.new_rows import read_population
from deliverycli.data.records import SPLITS
from deliverycli.data.rows import rows_from_parquet
from deliverycli.errors import ProtocolError
from deliverycli.steps import data
from deliverycli.store import splits
from deliverycli.store.study import Study
from tests.data.helpers import CATEGORY, ORDERS, TARGET, orders, protocol_of, refusal, save

SIZES = {"train": 50, "validation": 5, "test": 5}


def opened(project, jobs=1):
    return Study.open(project.protocol, project.root / "runs", jobs)


def sealed(study):
    return rows_from_parquet((study.folder / "data" / "test.sealed.parquet").read_bytes()).frame


def test_the_delivery_study_has_its_known_rows(project):
    study = opened(project.example("delivery"))

    summary = data.run(study)

    train, test = splits.load_split(study, "train").frame, sealed(study)
    assert train.loc[0, ["distance", "parcels", "busy", "duration"]].tolist() == pytest.approx(
        [5.55261315, 2, 0, 24.73407808]
    )
    assert test.loc[0, ["distance", "duration"]].tolist() == pytest.approx([6.915709959, 48.334960347])
    assert [summary.splits[name].columns["parcels"].gaps for name in SPLITS] == [8, 4, 3]
    assert "noise" not in train
    ids = [*splits.load_development(study).frame.delivery, *test.delivery]
    assert ids == [str(number) for number in range(1, 321)]


def test_each_draw_is_one_call_of_the_generator():
    draw = {
        "a": {"lognormal": [0, 1]},
        "zone": {"choice": ["van", "007"]},
        "size": {"choice": {"1": 3, "10": 1}},
        "y": {"formula": "a * size + (zone == 'van')"},
    }
    columns = {"a": {}, "zone": CATEGORY, "y": TARGET}
    protocol = protocol_of(columns, {"sizes": SIZES, "draw": draw, "hide": {"zone": 0.5}})
    generator = np.random.default_rng(1)
    a, zone = generator.lognormal(0, 1, 50), generator.choice(["van", "007"], 50)
    size, hidden = generator.choice([1, 10], 50, p=[0.75, 0.25]), generator.random(50) < 0.5

    frame = make_dataset(protocol, None).rows("train").frame

    assert frame.y.tolist() == (a * size + (zone == "van")).tolist()
    assert frame.zone.astype(object).fillna("").tolist() == np.where(hidden, "", zone).tolist()


def test_a_population_replaces_draws_in_place_and_ranges_do_not_bind_it():
    draw = {"x": {"uniform": [0, 1]}, "y": {"formula": "2 * x"}}
    stress = {"far": {"size": 9, "seed": 7, "draw": {"x": {"uniform": [5, 6]}}}}
    columns = {
        "x": {"range": [0, 1], "invalid": "drop"},
        "y": TARGET | {"range": [0, 2], "invalid": "missing"},
    }
    protocol = protocol_of(columns, {"sizes": SIZES, "draw": draw}, stress=stress)

    read = read_population(protocol, None, protocol.stress["far"], make_dataset(protocol, None).summary)

    assert read.rows().frame.y.tolist() == (2 * np.random.default_rng(7).uniform(5, 6, 9)).tolist()


def test_words_drawn_for_a_number_column_ask_for_a_type():
    draw = {"x": {"choice": ["van", "bike"]}, "y": {"normal": [0, 1]}}
    protocol = protocol_of({"x": {}, "y": TARGET}, {"sizes": SIZES, "draw": draw})

    assert "type: category" in refusal(make_dataset, protocol, None)


def test_too_large_a_simulation_is_refused_before_it_starts():
    draw = {name: {"normal": [0, 1]} for name in "abcdefgxy"}

    with pytest.raises(ProtocolError, match="over 1,000,000,000 cells"):
        protocol_of({"y": TARGET}, {"sizes": dict.fromkeys(SIZES, 50_000_000), "draw": draw})


def test_the_step_writes_the_same_bytes_each_time_and_reads_them_back(project):
    frame = orders(3000).assign(note="x", day=pd.Timestamp("2024-01-01"))
    frame.loc[::7, ["zone", "day", "km", "order id"]] = None
    save(project.root / "a.csv", frame)
    project.write(columns=ORDERS, data={"path": "a.csv"}, candidates=[{"name": "m", "model": "median"}])
    data.run(opened(project))
    first = project.snapshot()

    data.run(study := opened(project, jobs=4))

    assert project.snapshot() == first
    dataset = make_dataset(study.protocol, lambda name: project.root / name)
    pd.testing.assert_frame_equal(sealed(study), dataset.rows("test").frame)
    pd.testing.assert_frame_equal(splits.load_unlisted(study), dataset.unlisted())
    assert splits.load_development(study).frame.dtypes.equals(dataset.rows("train").frame.dtypes)
