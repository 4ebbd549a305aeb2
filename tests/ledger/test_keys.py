"""Keys and their overlap, at sizes and in numbers that are too slow for the command line."""

import struct

import numpy as np
import pandas as pd
import pytest

from deliverycli.data.dataset import split_sources
from deliverycli.files.raw import Source, from_numbers
from deliverycli.protocol.load import protocol_from
from deliverycli.seal.keys import COVERED, fingerprint, keyed
from deliverycli.seal.overlap import keys_of, with_scored

WORD = 2**64


def prints(frame, test=None, **roles):
    columns = {name: {"role": roles.get(name, "feature")} for name in frame} | {"y": {"role": "target"}}
    data = {"path": "rows"} | ({} if test is None else {"test_path": "test"})
    protocol = protocol_from(
        {"version": 1, "name": "a", "columns": columns, "data": data, "candidates": [{"model": "median"}]}
    )

    def read(name):
        rows = frame if name == "rows" else test
        return Source(name, {c: from_numbers(rows[c].to_numpy(float)) for c in rows}, np.arange(len(rows)))

    splits = split_sources(protocol, protocol.data, read).selections
    return fingerprint(keyed(protocol, splits)), splits["test"].positions


def share(new, earlier, is_random_split=False):
    return with_scored(new[0], earlier[0], is_random_split).any_target


def mix(value):
    """SplitMix64's finaliser, in plain integers."""
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % WORD
    value = (value ^ value >> 27) * 0x94D049BB133111EB % WORD
    return value ^ value >> 31


def test_keys_are_those_of_the_stored_format():
    test = pd.DataFrame({"a": [1.5, -0.0, np.nan], "y": [-2.25, 221900, 0.1]})
    patterns = [
        [struct.unpack("<I", struct.pack("<f", cell + 0.0))[0] for cell in row] for row in test.to_numpy()
    ]
    expected = [mix(sum(mix(bits + 0x9E3779B97F4A7C15) for bits in row) % WORD) >> 24 for row in patterns]
    found = keys_of(prints(pd.DataFrame({"a": range(9), "y": range(9)}), test)[0].test, "row")
    assert ((found & COVERED) >> np.uint64(24)).tolist() == sorted(expected)


@pytest.fixture(scope="module")
def large():
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((500_000, 4)), columns=list("abcy"))
    return frame, prints(frame[:400_000])


@pytest.mark.parametrize(("start", "expected"), [(300_000, 1), (380_000, 0.5), (400_000, 0)])
def test_a_sample_of_a_large_study_measures_the_overlap(large, start, expected):
    frame, scored = large
    assert share(prints(frame[490_000:], frame[start : start + 40_000]), scored) == pytest.approx(
        expected, abs=0.1
    )


@pytest.mark.parametrize(
    "edit",
    [lambda f: f, lambda f: f.assign(added=1.5), lambda f: f.add_prefix("n").rename(columns={"ny": "y"})],
)
def test_every_scored_test_row_is_known_at_any_size(large, edit):
    frame, scored = large
    for seed in range(8):
        few = frame.iloc[np.random.default_rng(seed).choice(scored[1], 30, replace=False)]
        assert share(prints(edit(frame[499_000:]), edit(few)), scored) > 0.7


def test_a_tiny_test_cut_at_random_from_a_huge_scored_file_is_found(large):
    assert (
        share(prints(large[0][:1_000].sample(frac=1, random_state=0)), large[1], is_random_split=True) > 0.5
    )


@pytest.mark.parametrize("role", ["feature", "time", "id"])
@pytest.mark.parametrize("mean", [0.1, 1, 30])
def test_another_shop_with_the_same_calendar_and_small_counts_is_new(role, mean):
    def shop(seed):
        days = np.arange(900)
        sales = np.random.default_rng(seed).poisson(mean * (1 + 0.8 * np.sin(days)))
        return prints(pd.DataFrame({"day": days, "weekday": days % 7, "y": sales}), day=role)

    assert share(shop(1), shop(0), role != "time") <= 0.05


def test_a_lucky_match_among_few_coarse_rows_spends_nothing():
    def survey(seed):
        return prints(pd.DataFrame(np.random.default_rng(seed).integers(0, 9, (40, 3)), columns=list("aby")))

    assert [seed for seed in range(40) if share(survey(seed), survey(seed + 40), True) > 0.05] == []


def test_two_files_that_are_sorted_by_their_target_are_strangers():
    def listing(seed):
        rng = np.random.default_rng(seed)
        return prints(
            pd.DataFrame({"n": range(2000), "a": rng.random(2000), "y": np.sort(rng.integers(0, 900, 2000))}),
            n="id",
        )

    assert share(listing(1), listing(0), is_random_split=True) == 0


def test_tiny_values_saved_with_fewer_digits_are_known():
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(-15, 1, (500, 3)), columns=list("aby"))
    short = frame.map(lambda cell: float(f"{cell:.4g}"))[::-1][10:]
    assert with_scored(prints(short)[0], prints(frame)[0], True).same_target > 0.5


def test_coarse_rows_are_not_those_of_a_file_that_has_one_of_their_cells():
    random = np.random.default_rng(0)
    earlier = pd.DataFrame({"a": random.normal(size=1600), "y": np.arange(1600) + 0.5})
    earlier.loc[50::100, "a"] = 1  # once at each rank of the target
    coarse = pd.DataFrame({"b": 1, "y": random.integers(1, 5, 600)})

    assert share(prints(coarse, coarse), prints(earlier)) == 0


def test_one_row_that_two_files_share_by_chance_counts_once_however_often_it_comes():
    random = np.random.default_rng(0)
    earlier = pd.DataFrame(random.integers(0, 30, (600, 2)), columns=["a", "y"])
    earlier.iloc[0] = 0
    counts = pd.DataFrame(100 * random.poisson(0.2, (2000, 2)), columns=["b", "y"])

    assert share(prints(counts, counts), prints(earlier)) == 0
