"""What docs/architecture.md says of the source, and the import check cannot express."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import rulebox

ROOT = Path(rulebox.__file__).parent


@pytest.fixture(scope="module")
def sources():
    paths = ROOT.rglob("*.py")
    return {path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes()) for path in paths}


def test_no_module_imports_another_round_a_circle(sources):
    """Imports inside functions count, and so do those that are only for type checking."""
    trees = {
        "rulebox." + name.removesuffix(".py").removesuffix("/__init__").replace("/", "."): tree
        for name, tree in sources.items()
    }
    imports = {module: set() for module in trees}
    for module, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                members = (f"{node.module}.{each.name}" for each in node.names)
                imports[module] |= {each if each in trees else node.module for each in members}
    TopologicalSorter(imports).prepare()


# The types and attributes that say which body or task a rule set has.
KIND_TYPES = {"Body", "Regions", "OrderedList", "Score", "Task", "Scored", "Outcome", "Vote"}
KIND_TYPES |= {"Scoring", "Sum", "Tree", "Linear", "Link"}
KIND_ATTRIBUTES = {"body", "task", "scoring", "overlap", "vote"}
# Every rule set has these, but they are empty for some bodies. To test one is to ask for the kind.
PARTS = {"sums", "numbers", "leaves", "planes", "splits", "trees", "score", "score_columns"}
# A figure of LIME's, and a question about rows that any body may answer either way.
NOT_ABOUT_THE_KIND = {"lime.overlap", "labels_are_disjoint"}


def truth_tests(node):
    """The expressions that a node tests for truth, for None or for a member."""
    match node:
        case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.UnaryOp(ast.Not(), test):
            return [test]
        case ast.comprehension(ifs=tests) | ast.BoolOp(values=tests):
            return tests
        case ast.Call(ast.Name("bool"), args) | ast.Compare(ops=[ast.In()], comparators=args):
            return args
        case ast.Compare(left, [ast.Is() | ast.IsNot()]):
            return [left]
    return []


def asks_for_the_kind(tree, predicates):
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        match node:
            case ast.Name(name) | ast.Attribute(attr=name) | ast.alias(name) if (
                name in KIND_TYPES | predicates
            ):
                return True
            case ast.Attribute(attr=name) if name in KIND_ATTRIBUTES and node not in called:
                if ast.unparse(node) not in NOT_ABOUT_THE_KIND:
                    return True
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(name), *_]):
                if name in KIND_ATTRIBUTES:
                    return True
        tested = [
            each.value if isinstance(each, ast.NamedExpr) else each for each in truth_tests(node)
        ]
        if any(isinstance(each, ast.Attribute) and each.attr in PARTS for each in tested):
            return True
    return False


def modules_that_ask(sources, ignored=()):
    """Those that ask for the kind themselves, or through public yes-or-no functions."""
    functions = [
        node
        for tree in sources.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) and getattr(node.returns, "id", "") == "bool"
        if not node.name.startswith("_") and node.name not in NOT_ABOUT_THE_KIND
    ]
    predicates = set()
    while found := {f.name for f in functions if asks_for_the_kind(f, predicates)} - predicates:
        predicates |= found
    counted = (name for name in sources if not name.startswith(ignored))
    return {name for name in counted if asks_for_the_kind(sources[name], predicates)}


@pytest.mark.parametrize(
    "source",
    [
        "isinstance(body, rules.Score)",
        "match body:\n case OrderedList(): pass",
        "rules.provenance.task == 'one-class'",
        "getattr(rules, 'overlap')",
        "x = 1 if program.sums else 0",
        "'score' in program.numbers",
        "if (found := row.score): pass",
        "is_plain(rules)",
    ],
)
def test_each_way_to_ask_for_the_kind_is_noticed(source):
    helper = "def is_sum(r) -> bool: return bool(r.scoring)\n"
    helper += "def is_plain(r) -> bool: return not is_sum(r)"
    sources = {"asks": source, "helper": helper, "loops": "for each in program.sums: print(each)"}
    assert modules_that_ask({k: ast.parse(v) for k, v in sources.items()}) == {"asks", "helper"}


def test_few_modules_depend_on_the_body_or_the_task(sources):
    asking = modules_that_ask(sources, ignored=("rules/", "engine/", "convert/", "learn/"))
    assert len(asking) <= 15, " ".join(sorted(asking))


def test_no_two_classes_share_a_name(sources):
    homes = defaultdict(list)
    for name, tree in sources.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(name)
    assert {name: found for name, found in homes.items() if len(found) > 1} == {}
