"""The protocol's JSON Schema, with which editors complete and check it."""

from typing import Any, get_args

from deliverycli.protocol.candidates import Candidate
from deliverycli.protocol.loading import NOT_AXES
from deliverycli.protocol.schema import Protocol


def json_schema() -> dict[str, Any]:
    """Of a protocol as it is written: before the loader expands grids and fills in names."""
    schema = Protocol.model_json_schema()
    definitions = schema["$defs"]
    for model in get_args(get_args(Candidate)[0]):
        definition = definitions[model.__name__]
        definition["required"].remove("name")
        for key, setting in definition["properties"].items():
            if key not in NOT_AXES:
                notes = {note: setting.pop(note) for note in ("description", "default") if note in setting}
                grid = {"type": "array", "items": setting, "minItems": 1}
                definition["properties"][key] = {"anyOf": [setting, grid], **notes}
    definitions["LedgerPlace"] = {"anyOf": [{"const": "local"}, definitions["LedgerPlace"]]}
    definitions["Column"]["type"] = ["object", "null"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
