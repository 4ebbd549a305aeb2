"""What a protocol may say of a database: an address without secrets, and whether its query fixes an order."""

import re
from pathlib import Path

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
# A password stands after the user's name, or as a parameter. People leave its own @ and / unescaped.
_PARAMETER = r"[?&;]\w+="
SECRET = re.compile(
    rf"(?i)(?P<lead>(?P<user>://[^:/@]*:)|[?&;]\w*(?:password|passwd|pwd|token|secret|(?<!ssl)key)=)"
    rf"(?P<secret>(?(user)(?:(?!/[^/@]*{_PARAMETER}).)*(?=@)|[^&;]*))"
)
ADDRESS = re.compile(r"(?i)(?P<scheme>[a-z][a-z0-9]*)(\+\w+)?://(?P<rest>.*)")
EXAMPLES = "sqlite:///shop.db, duckdb:///shop.duckdb or postgresql://ann@host/shop"
NEEDS_ORDER = (
    "row_number() needs a query with `order by`, since a database may send its rows in any order",
    "End the query with an order by that leaves no ties, or select the column that holds the time.",
)

_NO_CODE = re.compile(r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|`[^`]*`""", re.DOTALL)
_BRACKETS = re.compile(r"\([^()]*\)")


def is_address(text: str) -> bool:
    return bool(ADDRESS.fullmatch(text) or VARIABLE.fullmatch(text))


def without_secrets(address: str) -> str:
    """The address with the name of an environment variable in place of each password."""

    def named(found: re.Match[str]) -> str:
        is_harmless = not found["secret"] or VARIABLE.fullmatch(found["secret"])
        name = found["lead"][1:-1].upper() if found["lead"].endswith("=") else "PASSWORD"
        return found[0] if is_harmless else f"{found['lead']}${{DATABASE_{name}}}"

    return SECRET.sub(named, address)


def checked_address(text: str) -> str:
    """Raises `ValueError(problem, remedy)`, neither of which quotes the address."""
    if not is_address(text):
        raise ValueError("this is no database's address", f"Write one such as {EXAMPLES}.")
    if without_secrets(text) != text:
        raise ValueError(
            "the address holds a password, which the study's files would show",
            "Write ${DATABASE_PASSWORD} in its place, and set that variable in the environment.",
        )
    return text


def is_ordered(query: str) -> bool:
    """Whether the query itself has an `order by`. One within a window or a subquery orders no result."""
    code, found = _NO_CODE.sub(" ", query), 1
    while found:
        code, found = _BRACKETS.subn(" ", code)
    return bool(re.search(r"(?i)\border\s+by\b", code))


def database_file(address: str, base: Path) -> Path | None:
    """The file of an address such as sqlite:///shop.db, which has a fourth slash if its path is absolute."""
    found = re.fullmatch(r"(?i)(?:sqlite|duckdb)(?:\+\w+)?:///?(?!/?(?::memory:)?$)(.+)", address)
    return base / found[1] if found else None
