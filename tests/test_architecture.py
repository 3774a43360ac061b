"""What docs/architecture.md says of the source, and the import check cannot express."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import rulebox

ROOT = Path(rulebox.__file__).parent
SOURCES = {
    path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes()) for path in ROOT.rglob("*.py")
}


@pytest.mark.parametrize("package", ["convert"])
def test_others_import_the_package_and_not_its_modules(package):
    reaching_in = [
        f"{name}: {node.module}"
        for name, tree in SOURCES.items()
        if "/" in name and not name.startswith(f"{package}/")
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        and node.module.startswith(f"rulebox.{package}.")
        and not (ROOT.parent / node.module.replace(".", "/")).is_dir()
    ]
    assert reaching_in == []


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
