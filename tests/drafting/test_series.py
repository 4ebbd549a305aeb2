"""What `init` proposes for a regular series, and for tables that only have a date."""

import numpy as np
import pandas as pd
import pytest

from deliverycli.protocol.load import load_protocol
from tests.harness import run_cli


def series(times, season, stores=("north",), items=("tea",), memory=1.0):
    generator = np.random.default_rng(0)
    names = ["when", "store", "item"]
    frame = pd.MultiIndex.from_product([times, stores, items], names=names).to_frame(index=False)
    each = len(stores) * len(items)
    # The season's shape changes slowly, so that only a recent season tells it.
    shapes = np.cumsum(generator.normal(0, 3, (len(times) // season + 1, season, each)), axis=0)
    level = (shapes + generator.normal(0, 20, (season, each))).reshape(-1)[: len(frame)]
    frame["price"] = generator.uniform(1, 3, len(frame)).round(2)
    return frame.assign(
        sales=(200 + memory * level - frame.price + generator.normal(size=len(frame))).round(2)
    )


def drafted(folder, frame):
    frame.to_csv(folder / "rows.csv", index=False)
    result = run_cli(
        "init", folder / "rows.csv", "--target", "sales", "--output", folder / "p.yaml", "--json"
    )
    assert result.exit_code == 0, result.stderr
    return load_protocol(folder / "p.yaml"), result.json


def dates(periods, freq):
    return pd.date_range("2015-01-01", periods=periods, freq=freq)


@pytest.mark.parametrize(
    ("frame", "names", "horizon", "repeated"),
    [
        (series(dates(900, "h"), 24), (), "1h", "1d"),
        (series(dates(200, "D"), 7, ["a", "b"], ["x", "y"]), ("store", "item"), "1d", "7d"),
        (series(dates(250, "B"), 5, ["a", "b", "c"]), ("store",), "1d", "7d"),
        (
            series(dates(220, "W"), 52, ["a", "b", "c"]).sample(frac=0.95, random_state=0),
            ("store",),
            "1w",
            "52w",
        ),
        (series(dates(100, "ME"), 12, ["a", "b", "c"]), ("store",), "1mo", "12mo"),
    ],
    ids=["hours", "days", "working days", "weeks", "months"],
)
def test_a_regular_series_gets_lags_and_its_season_as_the_baseline(tmp_path, frame, names, horizon, repeated):
    protocol, summary = drafted(tmp_path, frame)

    assert (protocol.series, protocol.horizon) == (names, horizon)
    assert protocol.baseline.name == "seasonal-naive"
    assert f'last_season(sales, "{repeated}")' in protocol.inputs_of(protocol.baseline)[0]
    assert [each["plain"] for each in summary["questions"] if each["kind"] == "horizon"] == [
        ["--horizon", horizon]
    ]
    audit = run_cli("split", tmp_path / "p.yaml", "--runs", tmp_path / "runs")
    assert audit.exit_code == 0, audit.stderr


def test_no_lags_where_times_are_irregular_or_the_past_says_nothing(tmp_path):
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(400) ** 1.7 // 1, "min")
    tables = {"irregular": series(times, 1), "forgetful": series(dates(400, "D"), 7, memory=0)}
    for name, frame in tables.items():
        (tmp_path / name).mkdir()
        protocol, _ = drafted(tmp_path / name, frame)
        assert protocol.time == "when" and not protocol.horizon and not protocol.timeline
