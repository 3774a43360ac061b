"""What docs/architecture.md says of the source, and the import check cannot express."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import rulebox

ROOT = Path(rulebox.__file__).parent
SOURCES = {
    path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes()) for path in ROOT.rglob("*.py")
}


def test_no_module_imports_another_round_a_circle():
    """Imports inside functions count, and so do those that are only for type checking."""
    trees = {
        "rulebox." + name.removesuffix(".py").removesuffix("/__init__").replace("/", "."): tree
        for name, tree in SOURCES.items()
    }
    imports = {module: set() for module in trees}
    for module, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                members = (f"{node.module}.{each.name}" for each in node.names)
                imports[module] |= {each if each in trees else node.module for each in members}
    TopologicalSorter(imports).prepare()
