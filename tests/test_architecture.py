"""What docs/architecture.md says of the source, and the import check cannot express."""

import ast
from pathlib import Path
from typing import get_args

import pytest

import rulebox
from rulebox.rules import Region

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


def asks_for_a_kind(tree):
    kinds = get_args(Region)
    classes = {prefix + kind.__name__ for kind in kinds for prefix in ("", "Lowered")}
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name("isinstance" | "issubclass"), args=[_, asked]):
                asked = [asked]
            case ast.MatchClass(cls=asked):
                asked = [asked]
            case ast.Compare(left=ast.Attribute(attr="noun" | "plural")):
                return True
            case ast.Compare(left=left, comparators=others):
                asked = [each for each in (left, *others) if isinstance(each, ast.Name)]
            case _:
                continue
        names = {ast.unparse(part).split(".")[-1] for each in asked for part in ast.walk(each)}
        if names & classes:
            return True
    return False


@pytest.mark.parametrize(
    "source",
    [
        "isinstance(r, Box)",
        "isinstance(r, int | regions.Sphere)",
        "type(r) is Box",
        "r.noun == 'box'",
        "match r:\n case Sphere(): pass",
    ],
)
def test_each_way_to_ask_for_a_kind_is_noticed(source):
    assert asks_for_a_kind(ast.parse(source))


def test_only_the_regions_and_the_screen_ask_for_a_kind():
    asking = {name for name, tree in SOURCES.items() if asks_for_a_kind(tree)}
    assert {name for name in asking if not name.startswith("rules/regions/")} == {
        "engine/screening.py"
    }
    assert len(asking) <= 4
