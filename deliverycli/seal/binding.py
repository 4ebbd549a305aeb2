"""The digests by which a claim binds the plan, the user's code and the model. They need no heavy library."""

import io
import tokenize
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from deliverycli.errors import ChainError
from deliverycli.models.records import OUTSIDE, Freezing
from deliverycli.store.chain import Chain
from deliverycli.store.manifest import sha256, value_sha256
from deliverycli.store.steps import Step
from deliverycli.wording import listing


def plan_digests(chain: Chain) -> dict[str, str]:
    """A digest of each section of the frozen plan, and one of the rivals from outside the study."""
    freeze = chain.manifest(Step.FREEZE)
    sections = freeze.section_values
    outside = {name: digest for name, digest in freeze.files.items() if name.startswith(OUTSIDE)}
    is_bound = (sections["test"].get("compare") or outside) and not chain.result(
        Step.FREEZE, Freezing
    ).recorded_rival
    rivals = {"test.compare": value_sha256(outside)} if is_bound else {}
    return section_digests(sections) | rivals


def section_digests(sections: Mapping[str, Any]) -> dict[str, str]:
    """A digest of each section that can move a score. `data` is left to the digest of the splits."""
    plan: dict[str, Any] = {
        name: sections[name] for name in ("objective", "candidates", "selection", "test") if name in sections
    }
    return {
        name: value_sha256(values)
        for name, values in {"columns": without_units(sections["columns"]), **plan}.items()
    }


def without_units(columns: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: {key: value for key, value in column.items() if key != "unit"}
        for name, column in columns.items()
    }


def files_digest(chain: Chain) -> str:
    """A digest of the files of the data and freeze steps."""
    return value_sha256([chain.manifest(step).files for step in (Step.DATA, Step.FREEZE)])


def code_digest(chain: Chain, base: Path) -> str:
    """A digest of the user's files that the model and its rivals rest on; `ChainError` if one is absent."""
    names = code_files(chain)
    if absent := [name for name in names if not (base / name).is_file()]:
        raise ChainError(
            f"the frozen model rests on {listing(absent)}, which {base.resolve()} does not hold.",
            "Put back what is missing, as it was when the model was frozen.",
        )
    return essence_digest(base, names)


def essence_digest(base: Path, names: list[str]) -> str:
    """A digest of the named files that ignores line ends, and Python's comments and blank lines."""
    return value_sha256({name: sha256(_without_comments(base / name)) for name in names})


def code_files(chain: Chain) -> list[str]:
    return chain.result(Step.FREEZE, Freezing).code(chain.manifest(Step.FREEZE))


def _without_comments(path: Path) -> bytes:
    content = path.read_bytes().replace(b"\r\n", b"\n")
    if path.suffix != ".py":
        return content
    with suppress(SyntaxError, tokenize.TokenError, UnicodeError):
        lines = content.decode().split("\n")
        for token in tokenize.generate_tokens(io.StringIO(content.decode()).readline):
            if token.type == tokenize.COMMENT:
                row, column = token.start
                lines[row - 1] = lines[row - 1][:column].rstrip()
        return "\n".join(filter(str.strip, lines)).encode()
    return content
