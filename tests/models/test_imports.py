import ast
from graphlib import TopologicalSorter

from tests.harness import ROOT


def imported_names(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, and those for type checking, count too."""
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in (ROOT / "deliverycli").rglob("*.py")
    }
    imports = {
        module: {name if name in files else name.rpartition(".")[0] for name in imported_names(file)}
        for module, file in files.items()
    }
    assert "deliverycli.models.trees.start" in imports["deliverycli.models.kinds"]
    TopologicalSorter(imports).prepare()  # raises a CycleError that lists the circle
