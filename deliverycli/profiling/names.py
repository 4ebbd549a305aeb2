"""What a column's name suggests. Names only ever add to evidence, or lead to a question."""

import re

_IDENTIFIERS = {"id", "uid", "uuid", "guid", "pid", "key", "serial", "sku", "index", "idx", "#"}
_NUMBERINGS = {"no", "nr", "num", "number", "code", "ref", "name"}
_ENTITIES = {
    *("subject", "patient", "mrn", "participant", "person", "student", "employee", "player", "household"),
    *("customer", "client", "user", "account", "member", "driver", "courier", "animal"),
    *("device", "machine", "session", "batch", "specimen", "group", "cluster"),
}
_CODES = {
    *("zip", "zipcode", "postcode", "postal", "fips", "code", "id", "type", "kind", "category"),
    *("zone", "region", "district", "season", "location", "class", "status"),
}
_LASTING = {
    *("zip", "zipcode", "postcode", "city", "town", "county", "state", "country", "region", "district"),
    *("zone", "borough", "neighbourhood", "neighborhood", "brand", "make", "type", "kind", "category"),
}
_AMOUNTS = {"n", "count", "size", "area", "length", "age", "per", "total", "mean", "avg", "price", "rate"}
_SUMS = {"revenue", "sales", "turnover", "income", "salary", "cost", "amount", "assets", "budget", "bytes"}
_PLANS = {"planned", "scheduled", "sched", "estimated", "est", "expected", "forecast", "quoted", "promised"}
_EARLIER = {
    *_PLANS,
    *("prev", "previous", "prior", "last", "lag", "past", "yesterday", "before", "ago", "pre"),
    *("rolling", "baseline", "initial", "list", "asking"),
    *("estimate", "quote", "budget", "eta", "prediction", "predicted", "pred"),
}
_BIRTHS = {"birth", "birthday", "birthdate", "born", "dob", "naissance", "nacimiento", "nascimento"}
_BIRTHS |= {"nascita", "geburtsdatum", "geburtstag", "geburtsjahr", "geboortedatum", "urodzenia"}
_LIFE_EVENTS = {*_BIRTHS, "built", "build", "founded", "model", "vintage", "expiry", "expires"}
_DATE_PARTS = {"month": "month", "mo": "month", "mnth": "month", "week": "week", "wk": "week"}
_DATE_PARTS |= {"quarter": "quarter", "qtr": "quarter", "day": "day"}
_CLOCKS = {"timestamp", "ts", "epoch", "date", "datetime", "unix"}
_PERIODS = {*_DATE_PARTS, "period", "periode", "periodo", "round", "cycle", "sprint", "wave", "w", "kw", "cw"}
_PERIODS |= {"woche", "semaine", "semana", "settimana", "monat", "mois", "mes", "mese", "tag", "jour", "dia"}
_FILLERS = {"of", "in", "to", "at", "by", "per", "the", "is", "n", "x", "y"}


def words_of(name: str) -> list[str]:
    """`customerID_2` gives customer, id and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+|#", spaced.casefold())


def names_an_entity(name: str) -> bool:
    """Whether the name is that of someone or something measured again and again, such as `patient_no`."""
    words = words_of(name)
    if words and words[-1] in _IDENTIFIERS | _NUMBERINGS:
        words.pop()
    return bool(words) and words[-1] in _ENTITIES and not _AMOUNTS & set(words)


def names_an_identifier(name: str) -> bool:
    """Such as `order_id`; but `zone_id` is a code for a kind of thing."""
    words = words_of(name)
    if not words or _AMOUNTS & set(words) or (_CODES - {"id"}) & set(words):
        return False
    return words[-1] in _IDENTIFIERS - {"index"} or words[0] == "id" or words in (["index"], ["row"])


def names_a_unit(name: str) -> bool:
    return names_an_entity(name) or names_an_identifier(name)


def names_a_numbering(name: str) -> bool:
    """Such as `Invoice No`; but so is `floor_number`, so the values must never repeat either."""
    words = words_of(name)
    return bool(words) and (words[-1] in _NUMBERINGS or words[-1].endswith("nummer"))


def names_a_code(name: str) -> bool:
    words = words_of(name)
    return bool(words) and words[-1] in _CODES and not _AMOUNTS & set(words)


def names_a_lasting_kind(name: str) -> bool:
    """Such as `city` or `zip code`, whose values new rows will bring again."""
    words = [word for word in words_of(name) if word not in {"id", *_NUMBERINGS}]
    return bool(words) and words[-1] in _LASTING and not _AMOUNTS & set(words)


def names_a_variant(name: str, target: str) -> bool:
    """Whether the name holds the target's or is half made of it, and does not speak of earlier."""
    # A number or a lone letter, as in V4, says nothing.
    of_target = {word for word in words_of(target) if not re.fullmatch(r"\d+|[a-z]", word)} - _FILLERS
    shared = of_target & set(words_of(name))
    parts = [part for part in re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name) if part and part not in _FILLERS]
    is_akin = bool(shared) and (shared == of_target or 2 * len(shared) >= len(parts))
    return is_akin and not names_something_earlier(name)


def names_something_earlier(name: str) -> bool:
    return bool(_EARLIER & set(words_of(name)))


def names_of_outcomes(names: list[str]) -> dict[str, str]:
    """Names such as `arrival`, each mapped to that of its plan, such as `scheduled_arrival`."""
    words = {name: frozenset(words_of(name)) for name in names}
    plans = {words[name] - _PLANS: name for name in names if words[name] & _PLANS}
    return {name: plans[key] for name in names if (key := words[name] - {"actual"}) and key in plans}


def names_a_clock(name: str) -> bool:
    """Whether a number column is named as a point in time; `time` and `years` may be amounts."""
    words = words_of(name)
    return bool(_CLOCKS & set(words)) or " ".join(words) in ("year", "yr", "period", *_DATE_PARTS)


def names_a_period(name: str) -> bool:
    return bool(_PERIODS & set(words_of(name)))


def names_a_year(name: str) -> bool:
    return bool({"year", "yr", "yy"} & set(words_of(name))) and not names_an_amount(name)


def names_an_amount(name: str) -> bool:
    """Such as `net_revenue`; but not `sales_time`."""
    words = words_of(name)
    return bool(words) and words[-1] in _AMOUNTS | _SUMS


def part_of_a_date(name: str) -> str | None:
    """`Mo Sold` gives month; also week, quarter or day."""
    words = [] if _AMOUNTS & set(words_of(name)) else words_of(name)
    return next((_DATE_PARTS[word] for word in words if word in _DATE_PARTS), None)


def names_a_birth(name: str) -> bool:
    return bool(_BIRTHS & set(words_of(name)))


def names_a_trait(name: str) -> bool:
    """Whether a date describes someone or something, as a birth date does, and not when the row arose."""
    return bool(_LIFE_EVENTS & set(words_of(name)))
