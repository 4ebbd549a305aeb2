"""How numbers, lists and near misses are worded, everywhere."""

import difflib
import math
import re
from collections.abc import Iterable


def count(amount: int, noun: str, plural: str | None = None) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def figure(value: float | None, unit: str | None = None, signed: bool = False, digits: int = 4) -> str:
    """A measured number to so many significant digits, or all of its whole part."""
    if value is None or not math.isfinite(value):
        return "undefined"
    sign = "+" if signed else ""
    if value == 0:
        text = "0"
    elif 1e-4 <= abs(value) < 1e13:
        text = f"{value:{sign},.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"
    else:
        text = f"{value:{sign}.{digits - 1}e}"
    return f"{text} {unit}" if unit else text


def rough(value: float | None, unit: str | None = None, digits: int = 3) -> str:
    """A number to a few significant digits, as one would say it."""
    text = figure(None if value is None else float(f"{value:.{digits}g}"))
    if "." in text and "e" not in text:
        text = text.rstrip("0").rstrip(".")
    return f"{text} {unit}" if unit else text


def listing(items: Iterable[object], last: str = "and", most: int = 8) -> str:
    """`a, b and c`; a long list ends in how many more there are."""
    names = [str(item) for item in items]
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)


def nearest(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known name that `name` was probably meant to be."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name[:200].casefold(), by_folded, n=1, cutoff=likeness)
    return by_folded[close[0]] if close else None


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """The remedy for a name that is nearly a known one."""
    guess = nearest(name, known)
    return None if guess is None else f"Did you mean {guess!r}?"


def how_to_install(extra: str) -> str:
    """The hint for an optional part that is missing."""
    return f'Install it, from the folder that holds the project, with: pip install ".[{extra}]"'


def redacted(text: str) -> str:
    """Without the credentials of any address in it."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
