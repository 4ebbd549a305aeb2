"""Keys and sketches, at sizes that are too slow for the command line."""

import hashlib
import math
import struct

import numpy as np
import pytest

from deliverycli.data.records import SPLITS
from deliverycli.ledger.fingerprints import Fingerprints, fingerprint
from deliverycli.ledger.keys import keys_of
from deliverycli.ledger.matching import Matcher
from deliverycli.ledger.pairing import pair_by_name, pair_by_place
from deliverycli.ledger.sketches import SPENT_SHARE, Rounding, View
from deliverycli.protocol.loading import protocol_from

WORD = 2**64


def slow_key(values, rounding):
    """The stored format, in plain integers."""

    def multiplier(position):
        return int.from_bytes(hashlib.sha256(b"deliverycli key %d" % position).digest()[:8], "little") | 1

    def pattern(number):
        return struct.unpack("<I", struct.pack("<f", number))[0]

    def code(value):
        if math.isnan(value):
            return 0x7FC00000
        if not rounding:
            return pattern(value + 0.0)
        width = 2 ** (23 - rounding.bits)
        rung = (pattern(abs(value) + rounding.floor) - pattern(rounding.floor) + width // 3) // width
        return int(math.copysign(rung, value)) % 2**32

    key = (multiplier(-1) + sum(code(value) * multiplier(n) for n, value in enumerate(values))) % WORD
    key = (key ^ key >> 32) * multiplier(-2) % WORD
    return key ^ key >> 32


@pytest.mark.parametrize("rounding", [None, Rounding(bits=6, floor=4), Rounding(bits=3, floor=0)])
def test_keys_are_those_of_the_stored_format(rounding):
    rows = np.float32([[0.0, -0.0], [1.5, -2.25], [np.nan, -np.nan], [1e30, -1e-3], [np.inf, 221900]])
    view = View(columns=("a", "b"), has_target=True, roundings=((rounding, (0, 1)),) if rounding else ())
    found = keys_of({"a": rows[:, 0], "b": rows[:, 1]}, view)
    assert found.tolist() == [slow_key(row, rounding) for row in rows.tolist()]


def test_renamed_columns_are_paired_by_spelling_and_then_by_place():
    earlier, current = ["Lot Area", "x", "y"], ["lot_area", "z", "y", "added"]
    named = pair_by_name(earlier, current)
    assert named == {"Lot Area": "lot_area", "y": "y"}
    assert pair_by_place(earlier, current, named) == {"x": "z"}


def prints(cells, *stretches, **data):
    columns = {name: {} for name in cells} | {"y": {"role": "target"}}
    values = {"version": 1, "name": "a", "columns": columns, "candidates": [{"model": "median"}]}
    protocol = protocol_from(values | {"data": {"path": "a.csv"} | data})
    pairs = zip(SPLITS, stretches, strict=True)
    splits = {split: {name: column[rows] for name, column in cells.items()} for split, rows in pairs}
    return Fingerprints.from_bytes(fingerprint(protocol, splits).to_bytes())


def share(new, earlier):
    return Matcher(new).scored(earlier.subject).share


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    cells = {name: rng.standard_normal(1_500_000, dtype=np.float32) for name in "abcy"}
    return cells, prints(cells, *np.s_[:900_000, 900_000:1_200_000, 1_200_000:1_400_000])


def test_the_sketch_of_a_large_study_is_bounded(large):
    subject = large[1].subject
    assert len(subject.to_json()) / len(subject.sketch.samples) * 16 < 1_000_000


@pytest.mark.parametrize(("start", "expected"), [(1_300_000, 1), (1_350_000, 0.5), (1_400_000, 0)])
def test_a_bounded_sketch_measures_the_overlap(large, start, expected):
    new = prints(large[0], *np.s_[:5_000, 5_000:9_000, start : start + 100_000], test_path="b.csv")
    assert share(new, large[1]) == pytest.approx(expected, abs=0.05)


def test_a_tiny_test_cut_from_a_huge_scored_file_is_found(large):
    assert share(prints(large[0], *np.s_[100:50_000, 50_000:60_000, :5]), large[1]) > 0.9


@pytest.mark.parametrize("calendar", [["day"], ["month", "day_of_month"]])
def test_another_shop_with_the_same_calendar_and_small_counts_is_new(calendar):
    def shop(seed):
        rng, days = np.random.default_rng(seed), np.arange(900)
        dates = {"day": days, "month": days // 30, "day_of_month": days % 30}
        cells = {name: dates[name] for name in calendar} | {
            "price": rng.random(900),
            "y": rng.poisson(1, 900),
        }
        return prints(
            {name: np.float32(column) for name, column in cells.items()}, *np.s_[:500, 500:700, 700:]
        )

    match = Matcher(shop(1)).scored(shop(0).subject)
    assert max(match.share, match.share_without_target) <= SPENT_SHARE


def test_a_lucky_match_among_few_coarse_rows_spends_nothing():
    def survey(seed):
        rng = np.random.default_rng(seed)
        return prints({name: np.float32(rng.integers(0, 9, 40)) for name in "aby"}, *np.s_[:24, 24:32, 32:])

    assert [seed for seed in range(40) if share(survey(seed), survey(seed + 40)) > SPENT_SHARE] == []


def test_tiny_values_saved_with_fewer_digits_are_known():
    cells = {name: np.random.default_rng(n).lognormal(-15, 1, 500) for n, name in enumerate("aby")}
    full, short = (
        prints(
            {name: np.float32([spell % x for x in column]) for name, column in cells.items()},
            *np.s_[:300, 300:400, 400:],
        )
        for spell in ("%.17g", "%.4g")
    )
    assert share(short, full) > 0.5
