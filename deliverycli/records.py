"""The base of everything that is stored as JSON."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Record(BaseModel):
    """A stored result. Modules that define records import no heavy library, so reading one is quick."""

    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=2, by_alias=True).encode() + b"\n"


def if_set() -> Any:
    """A field that few studies have. It is left out of the JSON of the others."""
    return Field(default=None, exclude_if=lambda value: value is None)


def stored_as(key: str) -> Any:
    """A field whose key in JSON was released under another name than the glossary's."""
    return Field(validation_alias=key, serialization_alias=key)
