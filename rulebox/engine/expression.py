"""The small expression form that numpy, SQL and Python each interpret, and formulas in it.

There is no negation: a test holds or it does not, so SQL's NULL can stand for false. A value is
never NULL or NaN where it is reached, because lowering guards it with a `Case`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias, TypeVar

import msgspec

from rulebox.rules import LEAF, OPERATIONS, Formula, Operation, formula_inputs
from rulebox.rules.formula import LARGEST_QUOTIENT, Operator
from rulebox.rules.values import Metric, Value

T = TypeVar("T")

# PostgreSQL refuses a product or a quotient that rounds to zero. Only beside a constant can it
# be told exactly when that happens, so elsewhere an operand this small counts as zero.
_VANISHING = 1e-150


class Node(msgspec.Struct, frozen=True, eq=False, gc=False):
    """Nodes compare by identity, so a shared one is cheap to look up.

    They form no cycles, and the garbage collector would take most of the time to build a program.
    """


class Between(Node, frozen=True):
    """``low <= value <= high``. False when missing. Both bounds lie within ±1e50."""

    feature: str
    low: float
    high: float


class InRange(Node, frozen=True):
    """Each feature is present and within ±1e50, so arithmetic on it is safe."""

    features: tuple[str, ...]


class InSet(Node, frozen=True):
    """The value is present, and among ``values`` unless ``excluded``. False when missing."""

    feature: str
    values: tuple[Value, ...]
    excluded: bool


class IsMissing(Node, frozen=True):
    """None, NULL, NaN or the empty string."""

    feature: str


class AtMost(Node, frozen=True):
    left: "Expression"
    right: "Expression"


class Below(Node, frozen=True):
    left: "Expression"
    right: "Expression"


class Equal(Node, frozen=True):
    left: "Expression"
    right: "Expression"


class AllOf(Node, frozen=True):
    """True when there are no tests."""

    tests: tuple["Expression", ...]


class AnyOf(Node, frozen=True):
    """False when there are no tests."""

    tests: tuple["Expression", ...]


class InPairs(AnyOf, frozen=True):
    """An `AnyOf` that holds where ``key`` and ``feature`` have exactly one of the ``pairs``.

    It runs as any other. Knowing the pairs, numpy can look them up in one array operation.
    """

    key: str
    feature: str
    pairs: tuple[tuple[Value, Value], ...]


class Among(AnyOf, frozen=True):
    """An `AnyOf` that holds where ``subject`` equals one of the ``numbers``: see `among`.

    It runs as any other. Knowing the numbers, an interpreter can list them.
    """

    subject: "Expression"
    numbers: tuple[int, ...]


class Inside(Node, frozen=True):
    """The test of one rule, marked with its position so that a printer can name it.

    None marks the conditions that all rules share. Positions past the last rule are the checks'.
    """

    rule: int | None
    test: "Expression"


class Number(Node, frozen=True):
    """A float, or an int for counts and rule ids."""

    value: float | int


class Nothing(Node, frozen=True):
    """NULL or NaN: the score of a row that has none. It is only ever an answer."""


class Label(Node, frozen=True):
    """A label, with its position among the rule set's labels; the rejected one comes last."""

    position: int
    value: Value


class Reason(Node, frozen=True):
    """A constant text, and the feature that it blames. Both are empty for an accepted row."""

    text: str
    feature: str


class ColumnValue(Node, frozen=True):
    """A number feature's value, as a float."""

    feature: str


class Binary(Node, frozen=True):
    op: Operator
    left: "Expression"
    right: "Expression"
    may_underflow: bool = True


class Abs(Node, frozen=True):
    value: "Expression"


class Power(Node, frozen=True):
    """Of a base above zero. Engines round it in their own ways, so no label may rest on it."""

    base: "Expression"
    exponent: "Expression"


class Slack(Node, frozen=True):
    """``gap / scale``, where ``gap`` is ``bound - value`` if ``upper``, else ``value - bound``.

    If ``unscaled_below`` is not zero, a gap of smaller magnitude is the result as it stands.
    """

    feature: str
    bound: float
    scale: float
    upper: bool
    unscaled_below: float


class Distance(Node, frozen=True):
    """The sum of ``u * u`` or ``abs(u)``, where ``u = (value - centre) * weight``.

    Sums add neighbours in pairs, level by level, carrying an odd one up: see `fold_pairwise`.
    The term of a feature in ``may_be_missing`` is 0 where its value is missing.
    """

    features: tuple[str, ...]
    centre: tuple[float, ...]
    weights: tuple[float, ...]
    metric: Metric
    may_be_missing: frozenset[str] = frozenset()


class Dot(Node, frozen=True):
    """The pairwise sum of ``(value - origin) * weight`` over one or more features."""

    features: tuple[str, ...]
    origin: tuple[float, ...]
    weights: tuple[float, ...]


class Total(Node, frozen=True):
    """One or more terms added from left to right, and then divided."""

    terms: tuple["Expression", ...]
    divisor: float = 1.0


class TreeWeight(Node, frozen=True):
    """The weight of the leaf that a row reaches. ``nodes`` are positions in ``tests``, or leaves.

    It is the `Case` that `as_case` gives. Kept flat, numpy can run many at once.
    """

    tests: tuple["Expression", ...]
    nodes: tuple[int, ...]
    weights: tuple[float, ...]

    def as_case(self, steps: "Mapping[Expression, Step] | None" = None) -> "Expression":
        """The tree as a choice, with ``steps`` in place of the tests that they stand for.

        The deeper side of each split goes on in the same list of branches, so few are nested.
        """
        built: list[tuple[int, Expression]] = []
        weights = reversed(self.weights)
        for node in reversed(self.nodes):
            if node == LEAF:
                built.append((0, Number(next(weights))))
                continue
            test, first, rest = self.tests[node], built.pop(), built.pop()
            if steps:
                test = steps.get(test, test)
            if first[0] > rest[0]:
                test, first, rest = Equal(Count((test,)), Number(0)), rest, first
            after = rest[1] if isinstance(rest[1], Case) else Case((), rest[1])
            case = Case(((test, first[1]), *after.branches), after.otherwise)
            built.append((max(first[0] + 1, rest[0]), case))
        return built[0][1]


class RadialMargin(Node, frozen=True):
    """``1 - length / radius``, or ``0 - length`` when the radius is zero.

    The length is ``sqrt(distance)`` if ``squared``, else ``distance``.
    """

    distance: "Expression"
    radius: float
    squared: bool


class Least(Node, frozen=True):
    """The smallest of two or more values."""

    values: tuple["Expression", ...]


class Greatest(Node, frozen=True):
    """The largest of two or more values."""

    values: tuple["Expression", ...]


class Count(Node, frozen=True):
    """How many of one or more tests hold."""

    tests: tuple["Expression", ...]


class Case(Node, frozen=True):
    """The value of the first branch whose test holds. No other value may be computed."""

    branches: tuple[tuple["Expression", "Expression"], ...]
    otherwise: "Expression"


class ByLargestTerm(Case, frozen=True):
    """A `Case` with one constant for each term of ``distance``: that of the first largest.

    It runs as any other `Case`. Knowing the distance, numpy can pick in one array operation.
    """

    distance: Distance


class Step(Node, frozen=True):
    """A test or value that is used in several places, and is safe to compute for every row.

    Its name is an identifier, unique within a program. A step that ``is_barrier`` picks among many
    others, so a planner that spelt it out at each use would multiply them. No two are side by side.
    A ``remark`` tells the reader of an export what the step, and those like it, hold.
    """

    name: str
    value: "Expression"
    is_barrier: bool = False
    remark: str = ""


Comparison: TypeAlias = AtMost | Below | Equal
Test: TypeAlias = Between | InRange | InSet | IsMissing | Comparison | AllOf | AnyOf | Inside
FormulaPart: TypeAlias = ColumnValue | Binary | Abs
Sum: TypeAlias = Distance | Dot | Total | Count
Arithmetic: TypeAlias = FormulaPart | Slack | Sum | RadialMargin | Least | Greatest | Power
Constant: TypeAlias = Number | Nothing | Label | Reason
Expression: TypeAlias = Test | Arithmetic | Constant | Case | TreeWeight | Step


def fold_pairwise(terms: Sequence[T], combine: Callable[[T, T], T]) -> T:
    """Combine terms in the one fixed order of every sum. The tree is balanced."""
    while len(terms) > 1:
        pairs = [combine(terms[at], terms[at + 1]) for at in range(0, len(terms) - 1, 2)]
        terms = [*pairs, terms[-1]] if len(terms) % 2 else pairs
    return terms[0]


Branch: TypeAlias = tuple[Expression, Expression]


def first_of(branches: Sequence[Branch], otherwise: Expression) -> Expression:
    return Case(tuple(branches), otherwise) if branches else otherwise


def one_of(branches: Sequence[Branch]) -> Expression:
    """As `first_of`, where some branch must hold, so that the last needs no test."""
    return first_of(branches[:-1], branches[-1][1])


def any_of(tests: Sequence[Expression]) -> Expression:
    return tests[0] if len(tests) == 1 else AnyOf(tuple(tests))


def among(subject: Expression, numbers: Sequence[int]) -> Expression:
    tests = tuple(Equal(subject, Number(number)) for number in numbers)
    return Among(tests, subject, tuple(numbers)) if len(tests) > 1 else tests[0]


def least(values: Sequence[Expression]) -> Expression:
    return Least(tuple(values)) if len(values) > 1 else values[0]


def greatest(values: Sequence[Expression]) -> Expression:
    return Greatest(tuple(values)) if len(values) > 1 else values[0]


class Derivation(NamedTuple):
    """A formula as expressions that no engine can overflow, underflow or divide by zero.

    ``checked`` is safe on every row, and is out of range on those that have a missing input.
    ``value`` is the same number without the checks, for rows on which ``checked`` is in range.
    """

    inputs: tuple[str, ...]
    checked: Expression
    value: Expression


@lru_cache(maxsize=1024)
def lower_formula(formula: Formula) -> Derivation:
    """The expressions of a formula that has passed `check_formula`."""
    inputs = formula_inputs(formula)
    guards: list[Expression] = [InRange(inputs)]
    checked = value = _lower_part(formula, guards)
    out_of_range = Number(1e300)
    # Nested, because each guard relies on those before it, and AND has no order in SQL.
    for guard in reversed(guards):
        checked = Case(((guard, checked),), out_of_range)
    return Derivation(inputs, checked, value)


def _lower_part(formula: Formula, guards: list[Expression]) -> Expression:
    """The value of part of a formula. Each division in it adds to the ``guards``."""
    if isinstance(formula, str):
        return ColumnValue(formula)
    if not isinstance(formula, Operation):
        return Number(formula)
    op = formula.op
    left, right = _lower_part(formula.left, guards), _lower_part(formula.right, guards)
    if isinstance(left, Number) and isinstance(right, Number):
        return Number(OPERATIONS[op](left.value, right.value))
    value = Binary(op, left, right)
    if op == "/" and not isinstance(right, Number):
        guards.append(Below(Abs(left), Binary("*", Abs(right), Number(LARGEST_QUOTIENT))))
    if op in "+-" or isinstance(left, Number) or isinstance(right, Number):
        return value
    operands = (left, right) if op == "*" else (left,)
    tiny = tuple(Below(Abs(operand), Number(_VANISHING)) for operand in operands)
    return Case(((AnyOf(tiny), Number(0.0)),), value)
