"""Which steps of a program are used more than once, and the order to compute them in."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, assert_never

from rulebox.engine import expression as ex
from rulebox.rules import LEAF, RuleSet, Tidying, printable

# A test that trees repeat less often is plainer to read where it is used.
_COMMON_USES = 10
_MOST_SPLITS = 200
# Likewise for the ranges of a feature: two rules have no more than this.
_COMMON_RANGES = 6
_USABLE = "Whether a value is present, and within 1e50 of zero."


def operands(node: ex.Expression) -> Sequence[ex.Expression]:
    # The commonest come first, since a large rule set has a million nodes.
    match node:
        case ex.Between() | ex.IsMissing() | ex.Number() | ex.Slack() | ex.InRange() | ex.Reason():
            return ()
        case ex.Case(branches, otherwise):
            return *(part for branch in branches for part in branch), otherwise
        case ex.AllOf(nodes) | ex.AnyOf(nodes) | ex.Count(nodes):
            return nodes
        case ex.Least(nodes) | ex.Greatest(nodes) | ex.Total(nodes):
            return nodes
        case ex.TreeWeight(tests, positions):
            return [tests[at] for at in positions if at != LEAF]
        case ex.AtMost(left, right) | ex.Below(left, right) | ex.Equal(left, right):
            return left, right
        case ex.Inside(test=operand) | ex.RadialMargin(distance=operand) | ex.Step(value=operand):
            return (operand,)
        case ex.Binary(_, left, right) | ex.Power(left, right):
            return left, right
        case ex.Abs(operand):
            return (operand,)
        case ex.InSet() | ex.ColumnValue() | ex.Nothing() | ex.Label() | ex.Distance() | ex.Dot():
            return ()
        case _:
            assert_never(node)


def walk(roots: Sequence[ex.Expression]) -> list[ex.Expression]:
    """Every use of a node, after its operands. A step's value is visited only once."""
    entered: set[ex.Step] = set()
    uses = []

    def visit(node: ex.Expression) -> None:
        if node not in entered:
            if isinstance(node, ex.Step):
                entered.add(node)
            for operand in operands(node):
                visit(operand)
        uses.append(node)

    for root in roots:
        visit(root)
    return uses


def step_uses(roots: Sequence[ex.Expression]) -> Counter[ex.Step]:
    """How often each step is used. A step comes after those that it needs."""
    return Counter(node for node in walk(roots) if isinstance(node, ex.Step))


def has_arithmetic(step: ex.Step) -> bool:
    return any(
        isinstance(node, ex.Slack | ex.Distance | ex.Dot | ex.Total | ex.Binary)
        for node in walk([step])
    )


def is_total(step: ex.Step) -> bool:
    """Spelt out in the next, such steps would make a sum too deep to parse."""
    return any(isinstance(node, ex.Total) for node in (step.value, *operands(step.value)))


def steps_to_keep(roots: Sequence[ex.Expression]) -> dict[ex.Step, int]:
    """Those that are worth computing once, or that cannot be spelt out, with their uses.

    The last of a list of steps is often used only once. It is kept, to read like the others.
    """
    uses: Counter[ex.Step] = Counter()
    lists = []
    for node in walk(roots):
        if isinstance(node, ex.Step):
            uses[node] += 1
        elif isinstance(node, ex.AnyOf | ex.Least | ex.Greatest):
            lists.append(operands(node))
    last = {
        each[-1] for each in lists if each and isinstance(each[0], ex.Step) and uses[each[0]] > 1
    }
    return {step: n for step, n in uses.items() if n > 1 or step in last or is_total(step)}


class Shortcuts(NamedTuple):
    """Steps for what a query with reasons would otherwise repeat most. None needs another.

    ``splits`` stand for tests of trees, ``values`` for features that take work to read, and
    ``usable`` for a feature's `InRange`.
    """

    splits: Mapping[ex.Expression, ex.Step]
    values: Mapping[str, ex.Step]
    usable: Mapping[str, ex.Step]

    @property
    def steps(self) -> list[ex.Step]:
        return [*self.values.values(), *self.usable.values(), *self.splits.values()]


NO_SHORTCUTS = Shortcuts({}, {}, {})


def find_shortcuts(
    rules: RuleSet, roots: Sequence[ex.Expression], most: int, with_usable: bool
) -> Shortcuts:
    """At most ``most`` steps. Trees get their splits, and other rules their features."""
    nodes = walk(roots)
    if trees := [node for node in nodes if isinstance(node, ex.TreeWeight)]:
        return Shortcuts(_common_splits(trees, min(most, _MOST_SPLITS)), {}, {})
    ranges = Counter(node.feature for node in nodes if isinstance(node, ex.Between))
    values: dict[str, ex.Step] = {}
    usable: dict[str, ex.Step] = {}
    for at, feature in enumerate(rules.features, start=1):
        name, tidying = feature.name, rules.tidyings.get(feature.name, Tidying())
        if ranges[name] < 2 or len(values) + len(usable) == most:
            continue
        if feature.formula is not None or tidying.from_text or tidying.date:
            remark = printable(f"The value of {name!r}.")
            values[name] = ex.Step(f"value_{at}", ex.ColumnValue(name), remark=remark)
        elif with_usable and ranges[name] >= _COMMON_RANGES:
            usable[name] = ex.Step(f"ok_{at}", ex.InRange((name,)), remark=_USABLE)
    return Shortcuts({}, values, usable)


def _common_splits(trees: Sequence[ex.TreeWeight], most: int) -> dict[ex.Expression, ex.Step]:
    uses = Counter(tree.tests[at] for tree in trees for at in tree.nodes if at != LEAF)
    common = [test for test, count in uses.most_common(most) if count >= _COMMON_USES]
    return {
        test: ex.Step(f"split_{number}", test)
        for number, test in enumerate(common, start=1)
        if not step_uses([test])
    }


def with_remarks(steps: Iterable[ex.Step]) -> Iterator[tuple[ex.Step, list[str]]]:
    """Each step with the lines of its remark, unless an earlier one has made it."""
    made: set[str] = set()
    for step in steps:
        yield step, [] if step.remark in made else step.remark.splitlines()
        made.add(step.remark)


def result_type(node: ex.Expression) -> type:
    """``bool``, ``int``, ``float`` or ``str``: the type of what a step computes."""
    match node:
        case ex.Step(value=result) | ex.Case(otherwise=result):
            return result_type(result)
        case ex.Least(values) | ex.Greatest(values):
            return result_type(values[0])
        case ex.Number(value):
            return type(value)
        case ex.Count():
            return int
        case ex.Reason():
            return str
    return bool if isinstance(node, ex.Test) else float


def in_layers(steps: Collection[ex.Step]) -> list[list[ex.Step]]:
    """Group steps so that each needs only those of earlier groups."""
    chosen = set(steps)

    @cache
    def depth(node: ex.Expression) -> int:
        return max(map(depth, operands(node)), default=0) + (node in chosen)

    layers: list[list[ex.Step]] = [[] for _ in range(max(map(depth, steps), default=0))]
    for step in steps:
        layers[depth(step) - 1].append(step)
    return layers
