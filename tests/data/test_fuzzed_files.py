"""Damaged files end in rows or in a `DataError`, and odd but sound ones in the rows that were written."""

import csv
import gzip
import io
import random
import zipfile

import pandas as pd
import pytest

from deliverycli.data.new_rows import read_inputs
from deliverycli.data.rows import frame_to_parquet, rows_to_parquet
from deliverycli.data.survey import survey
from deliverycli.errors import DataError
from deliverycli.files import text as text_files
from deliverycli.protocol.columns import Column
from deliverycli.protocol.sources import Reading
from tests.data.helpers import ORDERS, in_file_order, orders, save, split
from tests.harness import FUZZ_SCALE

SIGNS = [bytes([sign]) for sign in b',;\t"\n\r \0\xff-.:/%$']
NUMBERS = [b"1e999", b"nan", b"9" * 40, b"0000", b"1,234", "٣".encode()]
WORDS = [b"\xef\xbb\xbf", b"Total", b" km", b"price", b"T25:61", b"+99:00"]
PIECES = SIGNS + NUMBERS + WORDS
COLUMNS = {name: Column(**column) for name, column in ORDERS.items()}


def damaged(content, dice):
    content = bytearray(content)
    for _ in range(dice.choice([1, 1, 2, 8])):
        start = dice.randrange(len(content) + 1)
        piece = dice.choice([dice.choice(PIECES), dice.choice(PIECES), dice.randbytes(1), b""])
        content[start : start + dice.choice([len(piece), len(piece), 0, 1, 5, 200])] = piece
    return bytes(content)


def with_damaged_sheet(content, dice):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
        for name in old.namelist():
            new.writestr(name, damaged(old.read(name), dice) if "sheet1" in name else old.read(name))
    return result.getvalue()


def zipped_and_damaged(content, dice):
    return damaged(gzip.compress(content, mtime=0), dice)


def split_km(file, invalid):
    dataset = split(file, {name: column | {"invalid": invalid} for name, column in ORDERS.items()})
    assert rows_to_parquet(dataset.rows("train")) and frame_to_parquet(dataset.unlisted())
    assert min(dataset.summary.rows.values()) > 0
    return in_file_order(dataset).km


def new_km(file, _):
    return pd.concat(read_inputs(file, COLUMNS, Reading())).km


def surveyed_km(file, _):
    return survey(file, Reading(), "price").frame.km


@pytest.mark.parametrize("read", [split_km, new_km, surveyed_km])
@pytest.mark.parametrize(
    ("name", "options", "damage"),
    [
        ("a.csv", {}, damaged),
        ("a.csv", {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"}, damaged),
        ("a.csv", {}, zipped_and_damaged),
        ("a.parquet", {"compression": None}, damaged),
        ("a.xlsx", {}, damaged),
        ("a.xlsx", {}, with_damaged_sheet),
    ],
)
def test_a_damaged_file_is_refused_or_keeps_its_sound_rows(tmp_path, name, options, damage, read):
    frame = orders(12).assign(extra=lambda frame: frame.day, cost="$1,200.5")
    file = save(tmp_path / name, frame, **options)
    content, is_plain_text = file.read_bytes(), name == "a.csv" and damage is damaged
    assert read(file, "fail").tolist() == frame.km.tolist()

    accepted = 0
    for seed in range(20 * FUZZ_SCALE):
        dice = random.Random(seed)
        changed = damage(content, dice)
        try:
            km = read(save(file, changed), dice.choice(["fail", "missing", "drop"]))
        except DataError:
            continue
        accepted += 1
        assert len(km), seed
        if is_plain_text:
            is_sound = [line in changed.splitlines() for line in content.splitlines()[1:]]
            assert set(frame.km[is_sound]) <= set(km), seed
    # Nearly any damage breaks a checksum or a sheet's XML, whereas much of it leaves a text file readable.
    assert accepted or not is_plain_text


def test_awkward_text_comes_back_as_it_was_written(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_LINES_ABOVE", 6)
    columns = {"id": Column(role="id"), "text": Column(type="category")}
    for seed in range(40 * FUZZ_SCALE):
        dice = random.Random(seed)
        monkeypatch.setattr(text_files, "BLOCK", dice.choice([50, 300, 10_000]))
        signs = dice.choice(['ab ,;"\n\t|', 'abcdefgh,"', "abcé;"])
        texts = ["<" + "".join(dice.choices(signs, k=dice.randrange(5))) + ">" for _ in range(25)]
        content = io.StringIO()
        writer = csv.writer(content, delimiter=dice.choice(",;\t|"), quoting=dice.choice([0, 1]))
        writer.writerows([("id", "text"), *enumerate(texts)])

        frames = read_inputs(save(tmp_path / "a.csv", content.getvalue()), columns, Reading())

        assert [text for frame in frames for text in frame.text] == texts, seed
