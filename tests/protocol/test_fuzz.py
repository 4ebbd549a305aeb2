"""Damaged protocols and random expressions either work or are refused with a message."""

import random

import pytest
import yaml

from deliverycli.errors import DataError, ProtocolError
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import parse
from deliverycli.expressions.types import FUNCTIONS
from deliverycli.protocol.load import load_protocol
from tests.harness import FUZZ_SCALE, ROOT
from tests.protocol.test_expressions import ROWS

ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1.5,
    10**40,
    "",
    "x",
    "a b",
    "[",
    "1e999",
    [],
    [[]],
    [1, "a"],
    {},
    {"a": 1},
    "\0",
]
SHIPPED = sorted((ROOT / "protocols").glob("*.yaml"))


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def with_odd_values(text, chance):
    values = yaml.load(text, yaml.CSafeLoader)
    for _ in range(chance.randint(1, 3)):
        everywhere = list(places(values))
        (owner, key), (other, other_key) = chance.choice(everywhere), chance.choice(everywhere)
        if chance.random() < 0.2:
            del owner[key]
        else:
            owner[key] = yaml.safe_load(yaml.safe_dump(chance.choice([*ODD_VALUES, other[other_key]])))
    return yaml.dump(values, Dumper=yaml.CSafeDumper, sort_keys=False).encode()


def with_odd_bytes(text, chance):
    content = bytearray(text.encode())
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(content))
        content[at : at + chance.randint(0, 3)] = chance.choices(
            b"{}[]:,&*!|>'\"#%- \n\t\xff0a.", k=chance.randint(0, 2)
        )
    return content


@pytest.mark.parametrize("damage", [with_odd_values, with_odd_bytes])
def test_a_damaged_protocol_loads_or_is_refused(tmp_path, damage):
    chance, refused, tries = random.Random(1), 0, 200 * FUZZ_SCALE
    for _ in range(tries):
        (tmp_path / "p.yaml").write_bytes(damage(chance.choice(SHIPPED).read_text("utf-8"), chance))
        try:
            load_protocol(tmp_path / "p.yaml")
        except ProtocolError as error:
            assert error.hint
            refused += 1
    assert tries / 2 < refused < tries


def random_expression(chance, depth):
    if depth == 0 or chance.random() < 0.15:
        return chance.choice(
            ["a", "b", "b", "zone", "start", "end", "0", "2.5", "1e300", "true", "'North'", "'2022-01-01'"]
        )
    first, second, third = (random_expression(chance, depth - 1) for _ in range(3))
    sign = chance.choice(["+", "-", "-", "*", "/", "//", "%", "**", "<", "==", "!=", "and", "or"])
    arguments = ", ".join([first, second, third, first][: chance.choice([1, 1, 1, 2, 2, 3, 4])])
    return chance.choice(
        [
            *[f"({first} {sign} {second})", f"{chance.choice(list(FUNCTIONS))}({arguments})"] * 3,
            *(f"(not {first})", f"(-{first})", f"({first} in [{arguments}])", f"[{first}]"),
            *(f"({first} if {second} else {third})", f"({first} if a > 1 else {second})"),
        ]
    )


def test_a_random_expression_gives_a_column_or_is_refused():
    chance, computed = random.Random(2), 0
    for _ in range(1500 * FUZZ_SCALE):
        text = random_expression(chance, chance.randint(1, 3))
        parse(text)
        try:
            values = evaluate(text, ROWS)
        except DataError:
            continue
        computed += 1
        assert len(values) == len(ROWS), text
        assert str(values.dtype) in ("float64", "category", "datetime64[us]"), text
        assert not values.isin([float("inf"), -float("inf")]).any(), text
    assert computed > 200
