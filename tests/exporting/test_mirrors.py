"""The graphs' docstrings name the Python that they mirror, and those names must not go stale."""

import pkgutil
import re
from pathlib import Path

from deliverycli import exporting


def test_every_function_that_a_graph_mirrors_exists():
    source = "".join(path.read_text("utf-8") for path in Path(exporting.__file__).parent.glob("*.py"))
    names = re.findall(r"`((?:data|models|evaluation|expressions)\.[\w.]+)`", source)

    assert names
    for name in names:
        assert pkgutil.resolve_name(f"deliverycli.{name}"), name
