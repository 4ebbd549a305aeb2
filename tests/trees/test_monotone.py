import numpy as np
import pandas as pd
import pytest

from deliverycli.data.rows import Rows
from deliverycli.errors import ProtocolError
from deliverycli.models.fit import fit_predictor
from deliverycli.protocol.load import protocol_from

COLUMNS = {
    "day": {"type": "datetime"},
    "up": {},
    "kind": {"type": "category"},
    "down": {},
    "free": {},
    "y": {"role": "target"},
}
WAYS = {"up": "increasing", "down": "decreasing"}


def protocol(candidate, columns=COLUMNS, **sections):
    return protocol_from(
        {
            "version": 1,
            "name": "study",
            "columns": columns,
            "data": {"path": "rows.csv"},
            "candidates": [{"model": "boosting", **candidate}],
            **sections,
        }
    )


def draw(generator, rows):
    """The truth goes the wrong way in places, and a missing value means a high target."""
    up, down, free = generator.normal(size=(3, rows))
    kind = generator.integers(0, 8, rows)
    y = up + np.sin(4 * up) + np.where(kind % 3, -down, down) + free * up + generator.normal(0, 0.5, rows)
    frame = pd.DataFrame({"up": up, "down": down, "free": free}).mask(generator.random((rows, 3)) < 0.1)
    return frame.assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(0, 300, rows), "D"),
        kind=pd.Categorical(kind.astype(str)),
        w=generator.lognormal(size=rows),
        y=np.exp(y / 4 + frame["up"].isna()),
    )


def steps(predictor, frame, column):
    """How each row's prediction changes as the column alone grows, past the fitted rows on both sides."""
    grid = np.linspace(-5, 5, 41)
    swept = frame.loc[frame.index.repeat(len(grid))].assign(**{column: np.tile(grid, len(frame))})
    return np.diff(predictor.predict(swept, 1).reshape(len(frame), -1))


@pytest.mark.parametrize("seed", range(12))
def test_every_prediction_obeys_the_directions(seed):
    generator = np.random.default_rng(seed)
    candidate = {
        "loss": ["squared", "absolute"][seed % 2],
        "transform": [None, "log"][seed // 2 % 2],
        "bins": [256, 16, "exact"][seed % 3],
        "min_leaf": int(generator.integers(1, 8)),
        "trees": [None, 24][seed % 4 > 0],
        "seed": seed,
    }
    sections = {"objective": {"quantile": [0.2, 0.9][seed // 2 % 2]}} if seed >= 6 else {}
    columns = COLUMNS | ({"w": {"role": "weight"}} if generator.random() < 0.5 else {})
    plan = protocol({**candidate, "monotone": [WAYS, None]}, columns, **sections)
    rows, new = Rows(draw(generator, 400), np.arange(400)), draw(generator, 150)
    bound, free = (fit_predictor(plan, each, rows, 1) for each in plan.candidates)

    assert steps(bound, new, "up").min() == 0 < steps(bound, new, "up").max()
    assert steps(bound, new, "down").min() < 0 == steps(bound, new, "down").max()
    assert steps(free, new, "up").min() < 0 < steps(free, new, "down").max()


def test_a_missing_value_and_the_other_columns_stay_free():
    generator = np.random.default_rng(0)
    frame = draw(generator, 2000)
    frame["y"] = (frame["up"].clip(-1, 1) - frame["free"].fillna(0) ** 2).fillna(-9)
    plan = protocol({"monotone": {"up": "increasing"}})
    predictor = fit_predictor(plan, plan.candidates[0], Rows(frame, np.arange(2000)), 1)
    probes = frame[:4].assign(up=[-1, 1, 1, np.nan], free=[0, 0, 1.5, 0])
    assert predictor.predict(probes, 1) == pytest.approx([-1, 1, -1.25, -9], abs=0.25)


@pytest.mark.parametrize(
    ("column", "more", "words"),
    [
        ("upp", {}, "Did you mean"),
        ("y", {}, "is no input"),
        ("kind", {}, "is a category column"),
        ("day", {}, "is a datetime column"),
        ("up", {"bent": {"formula": "up * up"}}, "through bent"),
    ],
)
def test_a_direction_that_cannot_be_kept_is_refused(column, more, words):
    with pytest.raises(ProtocolError, match=words):
        protocol({"monotone": {column: "increasing"}}, COLUMNS | more)
