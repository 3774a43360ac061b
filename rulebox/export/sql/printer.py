"""One printer from expressions to SQL, for every dialect."""

import math
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import assert_never

from rulebox.engine import expression as ex
from rulebox.engine.evaluator import evaluator
from rulebox.export.source_text import binary, is_short, offset, rule_comment
from rulebox.export.sql.cells import SqlColumn
from rulebox.export.sql.dialect import Dialect, check_number, check_part
from rulebox.export.sql.syntax import (
    WIDEST,
    block,
    call,
    case,
    chain,
    column_labels,
    comment,
    extreme,
    verbatim,
)
from rulebox.export.steps import NO_SHORTCUTS, Shortcuts, result_type, walk
from rulebox.rules import MAX_VALUE, OPERATIONS, Operator, RuleSet, Value

_BULK_CONSTANTS = 1000
_MOST_COMPILED_LEAVES = 100
_LONG_PART = 150
_LONG_CASE = 50
# The bound that stands for "above 0".
_LEAST_FLOAT = math.ulp(0.0)


@dataclass(frozen=True)
class Arithmetic:
    """A double is always subtracted first, so that an integer column never overflows."""

    columns: Mapping[str, str]
    double: Callable[[float], str]
    dialect: Dialect
    is_missing: Callable[[str], str]

    def slack(self, slack: ex.Slack) -> str:
        bound = slack.bound
        if abs(bound) == _LEAST_FLOAT:
            bound = math.copysign(max(self.dialect.least_double, _LEAST_FLOAT), bound)
        if slack.upper:
            gap = f"{self.double(bound)} - {self.columns[slack.feature]}"
        else:
            gap = self._gap(slack.feature, bound)
        if slack.scale == 1:
            return f"({gap})"
        scaled = f"({gap}) / {self.double(slack.scale)}"
        if not slack.unscaled_below:
            return scaled
        return case([(f"abs({gap}) < {self.double(slack.unscaled_below)}", gap)], scaled)

    def sum(self, node: ex.Distance | ex.Dot) -> str:
        metric = node.metric if isinstance(node, ex.Distance) else None
        centre = node.centre if isinstance(node, ex.Distance) else node.origin
        parts = zip(node.features, centre, node.weights, strict=True)
        terms = [self._term(*part, metric) for part in parts]
        optional = node.may_be_missing if isinstance(node, ex.Distance) else ()
        for at, name in enumerate(node.features):
            if name in optional:
                terms[at] = case([(self.is_missing(name), self.double(0.0))], terms[at])
        total = ex.fold_pairwise(terms, lambda left, right: f"({left}\n+ {right})")
        return block("(", total[1:-1]) if len(terms) > 1 else total

    def score(self, score: ex.RadialMargin, distance: str) -> str:
        length = f"sqrt({distance})" if score.squared else distance
        if not score.radius:
            return f"({self.double(0.0)} - {length})"
        ratio = f"{length} / {self.double(score.radius)}"
        if not score.squared:
            ratio = self._unless_zero(ratio, length, math.ulp(0.0), lambda x: x / score.radius)
        return f"({self.double(1.0)} - {ratio})"

    def scaled(self, sql: str, size: str, op: Operator, constant: float) -> str:
        """A product or a quotient of a constant and of a value whose magnitude is ``size``."""
        operation = OPERATIONS[op]
        return self._unless_zero(sql, size, math.ulp(0.0), lambda x: operation(x, constant))

    def _gap(self, feature: str, centre: float) -> str:
        return offset(self.columns[feature], centre, self.double(abs(centre)))

    def _term(self, feature: str, centre: float, weight: float, metric: str | None) -> str:
        gap = self._gap(feature, centre)
        u = f"({gap})" if weight == 1 else f"(({gap}) * {self.double(weight)})"
        term = {"euclidean": f"{u} * {u}", "manhattan": f"abs{u}", None: u}[metric]

        def value(gap: float) -> float:
            return (gap * weight) * (gap * weight) if metric == "euclidean" else gap * weight

        return self._unless_zero(term, f"abs({gap})", math.ulp(centre) / 2 or math.ulp(0.0), value)

    def _unless_zero(
        self, sql: str, operand: str, smallest: float, value: Callable[[float], float]
    ) -> str:
        """Skip a product that would round to zero, if ``operand`` can be small enough for that."""
        if not self.dialect.underflow_raises or value(smallest):
            return sql
        vanishes = f"{operand} <= {self.double(_last_zero(value))}"
        return f"CASE WHEN {vanishes} THEN {self.double(0.0)} ELSE {sql} END"


def all_finite(columns: Sequence[str]) -> list[str]:
    """Rule out NaN among values that are otherwise in range. A sum is quicker than a test each."""
    tests = []
    for start in range(0, len(columns), WIDEST):
        group = columns[start : start + WIDEST]
        terms = ["0e0", *group] if len(group) > 1 else group
        if is_short(terms):
            tests.append(f"isfinite({' + '.join(terms)})")
        else:
            tests.append(block("isfinite(", "\n+ ".join(terms)))
    return tests


def _last_zero(value: Callable[[float], float]) -> float:
    """The largest float at which a growing function is zero. Floats sort as their bits do."""

    def number(bits: int) -> float:
        return float(struct.unpack("d", struct.pack("q", bits))[0])

    low, high = 0, struct.unpack("q", struct.pack("d", MAX_VALUE))[0]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if value(number(middle)) else (middle, high)
    return number(low)


def step_column(step: ex.Step) -> str:
    return f"rb_{step.name}"


def window_references(rules: RuleSet) -> dict[str, str]:
    """The working column of each window."""
    return {name: f"rb_window_{at}" for at, name in enumerate(rules.windows, start=1)}


class Printer:
    """Prints ``roots`` and their parts. A ``shared`` step is a column; any other is spelt out.

    Tests and values that are among the ``shortcuts`` are read from those steps instead.
    Every result can stand as an operand of AND, OR or a comparison without more parentheses.
    """

    def __init__(
        self,
        rules: RuleSet,
        dialect: Dialect,
        columns: Mapping[str, str],
        roots: Sequence[ex.Expression],
        shared: Collection[ex.Step] = (),
        shortcuts: Shortcuts = NO_SHORTCUTS,
    ) -> None:
        self._rules = rules
        self._dialect = dialect
        self._shared, self._splits = set(shared), shortcuts.splits
        self._types = {feature.name: feature.category_type for feature in rules.features}
        self._bulk = dialect.bulk_double if _constants(roots) > _BULK_CONSTANTS else None
        self.is_large = _is_large(roots, dialect)
        is_large = rules.leaves > _MOST_COMPILED_LEAVES
        self._total = dialect.large_sum if is_large else "{0}"
        columns = {**columns, **window_references(rules)}
        self._stored = {
            f.name: SqlColumn(rules, f, columns[f.name], dialect, self.literal, self._bound)
            for f in rules.used_features
        }
        self._columns = {name: column.value for name, column in self._stored.items()}
        operands = dict(self._columns)
        self._arithmetic = Arithmetic(operands, self._double, dialect, self._absent)
        self._introduced: set[int | None] = set()
        self._labels: list[str] = []
        self._usable: Mapping[str, ex.Step] = {}
        self._derived = evaluator(rules).program.derived
        for name, derivation in self._derived.items():
            self._columns[name] = self.value(derivation.checked)
            # Arithmetic is only reached where its features are in range.
            operands[name] = f"({self.value(derivation.value)})"
        # These steps are printed first, since from here on they stand for what they are made of.
        self._readings = {step: self._columns[name] for name, step in shortcuts.values.items()}
        for step in shortcuts.usable.values():
            self._readings[step] = f"{self.value(step.value)} IS TRUE"
        self._usable = shortcuts.usable
        for name, step in shortcuts.values.items():
            self._columns[name] = operands[name] = step_column(step)

    def value(self, node: ex.Expression) -> str:
        sql = self._value(node)
        return sql if isinstance(node, ex.Step | ex.TreeWeight | ex.Inside) else self._apart(sql)

    def _apart(self, sql: str) -> str:
        if not (self._dialect.apart and self.is_large and len(sql) > _LONG_PART):
            return sql
        check_part(sql, self._dialect)
        return self._dialect.apart.format(sql)

    def _value(self, node: ex.Expression) -> str:
        match node:
            case ex.Step() if self._is_flag(node):
                return f"{step_column(node)} = 1"
            case ex.Step(value=value):
                return step_column(node) if node in self._shared else self.value(value)
            case ex.Number(number):
                return self.literal(number)
            case ex.Nothing():
                return "NULL"
            case ex.Label(position):
                self._labels = self._labels or [*map(self.literal, column_labels(self._rules))]
                return self._labels[position]
            case ex.Reason(text):
                return self.literal(text)
            case ex.ColumnValue(feature):
                return f"({self._double(1.0)} * {self._columns[feature]})"
            case ex.Binary():
                return self._binary(node)
            case ex.Abs(ex.ColumnValue() as column):
                return f"abs{self.value(column)}"
            case ex.Abs(operand):
                return f"abs({self.value(operand)})"
            case ex.Power(base, exponent):
                return f"POWER({self.value(base)}, {self.value(exponent)})"
            case ex.Slack():
                return self._arithmetic.slack(node)
            case ex.Distance() | ex.Dot():
                return self._arithmetic.sum(node)
            case ex.RadialMargin(distance):
                return self._arithmetic.score(node, self.value(distance))
            case ex.Total(terms, divisor):
                total = self._total.format(block("(", "\n+ ".join(map(self.value, terms))))
                return total if divisor == 1 else f"({total} / {self._double(divisor)})"
            case ex.TreeWeight():
                return self.value(node.as_case(self._splits))
            case ex.Least(values):
                return extreme(self._dialect.least, [*map(self.value, values)])
            case ex.Greatest(values):
                return extreme(self._dialect.greatest, [*map(self.value, values)])
            case ex.Count(tests):
                flags = [*map(self._counted, tests)]
                return chain("+", flags) if len(flags) > 1 else flags[0]
            case ex.Case():
                return self._case(node)
            case _:
                return self._test(node, frozenset())

    def _case(self, node: ex.Case) -> str:
        """What all the tests have in common is written once: a step, or the guard against NaN."""
        tests, subject = [test for test, _ in node.branches], ""
        pairs = [(test.left, test.right) for test in tests if isinstance(test, ex.Equal)]
        subjects = {left for left, _ in pairs}
        if len(pairs) == len(tests) > len(subjects) == 1 and subjects <= self._shared:
            subject, tests = self.value(*subjects), [right for _, right in pairs]
        finite = []
        if isinstance(node.otherwise, ex.Number) and len(tests) > 1:
            finite = self._to_guard(ex.AnyOf(tuple(tests)), frozenset())
        if len(finite) == 1:
            finite = []
        branches = [
            (self._condition(test, frozenset(finite)), self.value(value))
            for test, (_, value) in zip(tests, node.branches, strict=True)
        ]
        otherwise = self.value(node.otherwise)
        guards = all_finite([self._columns[name] for name in finite])
        branches[:0] = [(self.complement(guard), otherwise) for guard in guards]
        if not (self._dialect.apart and self.is_large and len(branches) > _LONG_CASE):
            return case(branches, otherwise, subject)
        starts = range(0, len(branches), _LONG_CASE)
        parts = [
            self._apart(case(branches[at : at + _LONG_CASE], "NULL", subject)) for at in starts
        ]
        return call("COALESCE", [*parts, otherwise])

    def _condition(self, test: ex.Expression, finite: frozenset[str]) -> str:
        """A test that follows WHEN, where one on a single line needs no parentheses."""
        if finite or isinstance(test, ex.AllOf | ex.Between | ex.InRange | ex.InSet):
            return self._apart(self._test(test, finite, "{0}"))
        return self.value(test)

    def flag(self, test: ex.Expression) -> str:
        """1 or 0, never NULL."""
        if isinstance(test, ex.Step) and self._is_flag(test):
            return step_column(test)
        return f"CASE WHEN {self.value(test)} THEN 1 ELSE 0 END"

    def _counted(self, test: ex.Expression) -> str:
        """A term of a count: `flag`, or something shorter."""
        if (form := self._dialect.truth_as_number) is None:
            return self.flag(test)
        is_never_null = isinstance(test, ex.Between) and test.feature in self._usable
        return form.format(self.value(test) if is_never_null else f"({self.value(test)} IS TRUE)")

    def definition(self, step: ex.Step) -> str:
        """What the column of a shared step holds."""
        if step in self._readings:
            return self._readings[step]
        sql = (self.flag if self._is_flag(step) else self.value)(step.value)
        return self._dialect.barrier.format(sql) if step.is_barrier else sql

    def series_keys(self) -> list[str]:
        """What tells the rows of one machine from those of another."""
        return [self._stored[name].series_key() for name in self._rules.selectors]

    def complement(self, test: str) -> str:
        """NOT would lose the rows for which the test is NULL."""
        if self._dialect.tests_are_values:
            return f"{test} IS NOT TRUE"
        return f"CASE WHEN {test} THEN 1 ELSE 0 END = 0"

    def _is_flag(self, step: ex.Step) -> bool:
        as_number = step in self._shared and not self._dialect.tests_are_values
        return as_number and result_type(step) is bool

    def literal(self, value: Value) -> str:
        if isinstance(value, str):
            return verbatim(self._dialect.text(value))
        if isinstance(value, bool):
            return self._dialect.truths[value]
        return self._double(value) if isinstance(value, float) else str(value)

    def _binary(self, node: ex.Binary) -> str:
        """A column beside a double becomes one. Of two columns, the first is made one."""
        left, right = (
            self._columns[side.feature] if isinstance(side, ex.ColumnValue) else self.value(side)
            for side in (node.left, node.right)
        )
        if isinstance(node.left, ex.ColumnValue) and isinstance(node.right, ex.ColumnValue):
            left = self.value(node.left)
        sql = binary(node, left, right)
        for constant, other in ((node.left, node.right), (node.right, node.left)):
            scales = node.op == "*" or (node.op == "/" and constant is node.right)
            if scales and node.may_underflow and isinstance(constant, ex.Number) and constant.value:
                size = self.value(ex.Abs(other))
                return self._arithmetic.scaled(sql, size, node.op, constant.value)
        return sql

    def _double(self, number: float) -> str:
        check_number(number, self._dialect)
        return (self._bulk or "{0}").format(self._dialect.double(number))

    def _bound(self, number: float) -> str:
        check_number(number, self._dialect)
        write = self._dialect.bound or self._dialect.double
        return (self._bulk or self._dialect.typed_bound).format(write(number))

    def _test(self, node: ex.Expression, finite: frozenset[str], one_line: str = "({0})") -> str:
        """``finite`` names the features whose NaN an enclosing test deals with."""
        parts = self._guarded(node, finite)
        if len(parts) < 2:
            return parts[0] if parts else "1 = 1"
        one_feature = isinstance(node, ex.Between | ex.InSet) or (
            isinstance(node, ex.InRange) and len(node.features) == 1
        )
        if one_feature or is_short(parts):
            return one_line.format(" AND ".join(parts))
        return chain("AND", parts)

    def _guarded(self, node: ex.Expression, finite: frozenset[str]) -> list[str]:
        """A test's conjuncts. The guard against NaN is written once, as far out as it holds."""
        match self._resolved(node):
            case ex.Inside():
                return self._conjuncts(node, finite)
            case ex.InRange([name]) if name in self._usable:
                return [step_column(self._usable[name])]
            case ex.Between(name, low, high) if name in self._usable and name not in finite:
                return [*self._usable_between(name, low, high), step_column(self._usable[name])]
        needed = self._to_guard(node, finite)
        guards = all_finite([self._columns[name] for name in needed])
        return [*self._conjuncts(node, finite.union(needed)), *guards]

    def _to_guard(self, node: ex.Expression, finite: frozenset[str]) -> list[str]:
        tested = self._must_be_finite(node) if self._dialect.trusts_statistics else []
        return [name for name in tested if name not in finite and name not in self._derived]

    def _resolved(self, node: ex.Expression) -> ex.Expression:
        spelt_out = isinstance(node, ex.Step) and node not in self._shared
        return node.value if isinstance(node, ex.Step) and spelt_out else node

    def _must_be_finite(self, node: ex.Expression) -> list[str]:
        match self._resolved(node):
            case ex.Between(feature):
                return [feature]
            case ex.InSet(feature) if self._types[feature] in ("integer", "float", None):
                return [feature]
            case ex.InRange(features):
                return list(features)
            case ex.Inside(test=test):
                return self._must_be_finite(test)
            case ex.AllOf(tests):
                return list(dict.fromkeys(f for test in tests for f in self._must_be_finite(test)))
            case ex.AnyOf(tests) if tests:
                first, *others = map(self._must_be_finite, tests)
                common = set(first).intersection(*others)
                return [name for name in first if name in common]
        return []

    def _conjuncts(self, node: ex.Expression, finite: frozenset[str]) -> list[str]:
        match node := self._resolved(node):
            case ex.AllOf(tests):
                return [part for test in tests for part in self._conjuncts(test, finite)]
            case ex.InRange(features):
                return [t for name in features for t in self._between(name, -MAX_VALUE, MAX_VALUE)]
            case ex.Between(feature, low, high):
                return self._between(feature, low, high)
            case ex.InSet():
                return self._stored[node.feature].in_set(node)
            case ex.IsMissing():
                return [self._any_of([node], finite)]
            case ex.Among(subject=subject, numbers=numbers) if len(numbers) <= WIDEST:
                return [f"{self.value(subject)} IN ({', '.join(map(str, numbers))})"]
            case ex.AnyOf(tests):
                return [self._any_of(tests, finite)]
            case ex.Inside():
                return [self._inside(node, finite)]
            case ex.Equal(ex.Count(tests), ex.Number(0)):
                either = self._any_of(tests, frozenset())
                return [self.complement(either if len(tests) > 1 else f"({either})")]
            case ex.Equal(left, right):
                return [f"{self.value(left)} = {self.value(right)}"]
            case ex.AtMost(ex.Number() as number, ex.Step() as step):
                return [f"{self.value(step)} >= {self.value(number)}"]
            case ex.Below(ex.Number() as number, ex.Step() as step):
                return [f"{self.value(step)} > {self.value(number)}"]
            case ex.AtMost(left, right):
                return [f"{self.value(left)} <= {self.value(right)}"]
            case ex.Below(ex.ColumnValue(feature), ex.Number(bound)):
                return [self._past(feature, "<", bound)]
            case ex.Below(ex.Number(bound), ex.ColumnValue(feature)):
                return [self._past(feature, ">", bound)]
            case ex.Below(left, right):
                return [f"{self.value(left)} < {self.value(right)}"]
            case (
                ex.ColumnValue()
                | ex.Binary()
                | ex.Abs()
                | ex.Power()
                | ex.Total()
                | ex.TreeWeight()
                | ex.Nothing()
            ):
                return [self.value(node)]
            case ex.Step() | ex.Case() | ex.Number() | ex.Label() | ex.Reason() | ex.Count():
                return [self.value(node)]
            case (
                ex.Slack()
                | ex.Distance()
                | ex.Dot()
                | ex.RadialMargin()
                | ex.Least()
                | ex.Greatest()
            ):
                return [self.value(node)]
            case _:
                assert_never(node)

    def _between(self, feature: str, low: float, high: float) -> list[str]:
        stored = self._stored.get(feature)
        return self._range(feature, low, high) + (stored.not_codes(low, high) if stored else [])

    def _usable_between(self, feature: str, low: float, high: float) -> list[str]:
        """For a value that is known to be in range, so that an open side needs no bound."""
        if low == -MAX_VALUE and high != -_LEAST_FLOAT:
            return [self._past(feature, "<=", high)]
        if high == MAX_VALUE and low != _LEAST_FLOAT:
            return [self._past(feature, ">=", low)]
        return self._range(feature, low, high)

    def _range(self, feature: str, low: float, high: float) -> list[str]:
        """A bound next to zero is written as "above 0" or "below 0", which any engine can read."""
        column = self._columns[feature]
        if low == _LEAST_FLOAT:
            return [f"{column} > {self._bound(0.0)}", f"{column} <= {self._bound(high)}"]
        if high == -_LEAST_FLOAT:
            return [f"{column} >= {self._bound(low)}", f"{column} < {self._bound(0.0)}"]
        sign = "-" if low == 0 and self._dialect.orders_zeros else ""
        return [f"{column} BETWEEN {sign}{self._bound(low)} AND {self._bound(high)}"]

    def _past(self, feature: str, operator: str, bound: float) -> str:
        """A comparison with a bound, which is written as it is in the rule's own test."""
        if (operator, bound) in (("<", _LEAST_FLOAT), (">", -_LEAST_FLOAT)):
            operator, bound = f"{operator}=", 0.0
        return f"{self._columns[feature]} {operator} {self._bound(bound)}"

    def _any_of(self, tests: Sequence[ex.Expression], finite: frozenset[str]) -> str:
        admitted = {test.feature for test in tests if isinstance(test, ex.IsMissing)}
        parts = [
            self._absent(test.feature)
            if isinstance(test, ex.IsMissing)
            else self._test(test, finite | admitted)
            for test in tests
        ]
        if len(admitted) == 1 or (len(parts) > 1 and is_short(parts)):
            return f"({' OR '.join(parts)})"
        return chain("OR", parts) if len(parts) > 1 else parts[0] if parts else "1 = 0"

    def _absent(self, feature: str) -> str:
        return " OR ".join(self._missing(feature))

    def _missing(self, feature: str) -> list[str]:
        if feature in self._derived:
            return [test for name in self._derived[feature].inputs for test in self._missing(name)]
        return self._stored[feature].missing()

    def _inside(self, node: ex.Inside, finite: frozenset[str]) -> str:
        parts = self._guarded(node.test, finite) or ["1 = 1"]
        # A sphere's test is one short line that comes up again and again.
        if node.rule in self._introduced and isinstance(node.test, ex.AtMost):
            return parts[0]
        self._introduced.add(node.rule)
        opening = f"( {comment(rule_comment(self._rules, node.rule))}"
        return self._apart(chain("AND", parts, opening))


def _is_large(roots: Sequence[ex.Expression], dialect: Dialect) -> bool:
    """A planner chokes on comparisons alone, but a compiler on arithmetic too."""
    if (most := dialect.most_planned_conditions) is None:
        return False
    conditions = sum(isinstance(node, ex.Between | ex.InSet | ex.IsMissing) for node in walk(roots))
    return conditions > most or (dialect.apart is not None and _constants(roots) > 2 * most)


def _constants(roots: Sequence[ex.Expression]) -> int:
    """Roughly how many distinct numbers the printed roots hold."""
    count = 0
    for node in walk(roots):
        if isinstance(node, ex.Distance | ex.Dot):
            count += 2 * len(node.features)
        elif isinstance(node, ex.Between | ex.Slack):
            count += 2
        elif isinstance(node, ex.Number):
            count += isinstance(node.value, float)
    return count
