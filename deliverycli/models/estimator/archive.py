"""One spelling for a skops archive, so that the same fit always has the same digest.

skops writes memory addresses, random file names and times, and has no setting against it. This is the only
code that knows its archives' layout, and the reason why pyproject.toml bounds its version.
"""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from deliverycli.store.manifest import sha256

_IMMUTABLE_NODES = {"JsonNode", "TypeNode", "TupleNode", "DTypeNode", "BytesNode", "FunctionNode"}


def canonical_archive(dumped: bytes) -> bytes:
    """The same archive with its objects numbered in order, its files named by digest and its sets sorted."""
    numbers: dict[int, int] = {}
    members: dict[str, bytes] = {}

    def canonical_node(node: dict[str, Any]) -> dict[str, Any]:
        """One object of the schema, renumbered and sorted. Any file of its own goes into `members`."""
        if not isinstance(loader := node.get("__loader__"), str):
            return node
        is_scalar = loader == "NdArrayNode" and node["__class__"] in np.sctypeDict
        # Whether equal immutable values are one object is chance, and changes on the way from a worker.
        if (address := node.pop("__id__", None)) and loader not in _IMMUTABLE_NODES and not is_scalar:
            node["__id__"] = numbers.setdefault(address, len(numbers) + 1)
        if "file" in node:
            content = source.read(node["file"])
            node["file"] = sha256(content) + Path(node["file"]).suffix
            members[node["file"]] = content
        if loader == "SetNode":
            node["content"].sort(key=json.dumps)
        return node

    with zipfile.ZipFile(io.BytesIO(dumped)) as source:
        members["schema.json"] = json.dumps(
            json.loads(source.read("schema.json"), object_hook=canonical_node)
        ).encode()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in sorted(members):
            archive.writestr(zipfile.ZipInfo(name), members[name])
    return buffer.getvalue()
