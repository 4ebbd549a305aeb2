"""What a column's name suggests. A name may raise or rank a question, and never silences one."""

import re

_IDENTIFIERS = {"id", "identifier", "uid", "uuid", "guid", "pid", "key", "serial", "sku", "idx", "#"}
_NUMBERINGS = {"no", "nr", "num", "number", "ref"}
_ENTITIES = {
    *("subject", "patient", "participant", "person", "student", "employee", "player", "household"),
    *("customer", "client", "user", "account", "member", "driver", "device", "machine", "batch"),
}
_CODES = {
    "zip",
    "zipcode",
    "postcode",
    "code",
    "id",
    "type",
    "category",
    "zone",
    "region",
    "district",
    "season",
    "class",
}
_BIRTHS = {"birth", "birthday", "birthdate", "born", "dob"}
_TRAITS = {*_BIRTHS, "built", "build", "founded", "model", "vintage", "expiry"}
_TIMES = {"timestamp", "ts", "epoch", "date", "datetime", "period", "year", "yr", "week", "day"}
_DATE_PARTS = {"month": "month", "mo": "month", "mnth": "month", "week": "week", "wk": "week"}
_DATE_PARTS |= {"quarter": "quarter", "qtr": "quarter", "day": "day", "hour": "hour", "hr": "hour"}
_AXES = ({"lat", "latitude", "northing"}, {"lon", "long", "lng", "longitude", "easting"})


def words_of(name: str) -> list[str]:
    """The words of a name in lower case: `customerID_2` gives customer, id and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+|#", spaced.casefold())


def names_an_id(name: str) -> bool:
    """Whether it names a row, a person or a thing, as `order_id` and `patient` do; `zone_id` names a kind."""
    words = words_of(name)
    if not words or (_CODES - {"id"}) & set(words[:-1]):
        return False
    stem = words[:-1] if words[-1] in {*_NUMBERINGS, "code", "name"} else words
    return words[-1] in _IDENTIFIERS or words[0] == "id" or (bool(stem) and stem[-1] in _ENTITIES)


def names_a_numbering(name: str) -> bool:
    """Whether it ends as `Invoice No` does. So does `floor_number`, whose values repeat."""
    return any(
        word in {*_NUMBERINGS, "index", "row"} or word.endswith("nummer") for word in words_of(name)[-1:]
    )


def names_a_code(name: str) -> bool:
    return not _CODES.isdisjoint(words_of(name)[-1:])


def names_a_birth(name: str) -> bool:
    return not _BIRTHS.isdisjoint(words_of(name))


def names_a_trait(name: str) -> bool:
    """Whether a date may describe someone or something, as a birth date does, and not when the row arose."""
    return not _TRAITS.isdisjoint(words_of(name))


def names_a_time(name: str) -> bool:
    return not _TIMES.isdisjoint(words_of(name)) and not names_a_trait(name)


def part_of_a_date(name: str) -> str | None:
    """The part that a name holds: month, week, quarter, day or hour. `Mo Sold` gives month."""
    return next((_DATE_PARTS[word] for word in words_of(name) if word in _DATE_PARTS), None)


def named_coordinates(names: list[str]) -> tuple[str, ...]:
    """The first pair that is named as a latitude and a longitude, or as a northing and an easting."""
    axes = [[name for name in names if not axis.isdisjoint(words_of(name))] for axis in _AXES]
    pair = {axis[0] for axis in axes if axis}
    return tuple(name for name in names if name in pair) if len(pair) == len(_AXES) else ()
