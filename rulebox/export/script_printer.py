"""From expressions to the source of a script, in what Python and JavaScript have in common.

Both templates offer the same names: ``self`` for the row, ``abs``, ``min``, ``max``, ``sum``,
``math`` and a few helpers. A language then differs only in its keywords and its literals.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar, assert_never

from rulebox.engine import expression as ex
from rulebox.engine.expression import Derivation
from rulebox.export.source_text import binary, indented, is_short, offset
from rulebox.rules import MAX_VALUE, RuleSet, Value


class ScriptPrinter(ABC):
    """A step that is not one of ``methods`` is spelt out where it is used.

    ``needs`` collects the parts of the template that the printed source relies on.
    """

    AND: ClassVar[str]
    OR: ClassVar[str]
    ELSE: ClassVar[str]
    NOT: ClassVar[str]
    # Formats. A choice is one branch of a conditional expression, up to its ELSE.
    BETWEEN: ClassVar[str]
    AMONG: ClassVar[str]
    NOT_AMONG: ClassVar[str]
    CHOICE: ClassVar[str]
    IF: ClassVar[str]

    def __init__(self, rules: RuleSet, methods: Collection[ex.Step]) -> None:
        self._rules = rules
        self._methods = set(methods)
        self._texts = {f.name for f in rules.features if f.category_type == "text"}
        self.needs: set[str] = set()

    @abstractmethod
    def literal(self, value: Value | tuple[Value, ...]) -> str: ...

    @abstractmethod
    def _label(self, label: ex.Label) -> str: ...

    @abstractmethod
    def _inside(self, node: ex.Inside) -> str: ...

    def body(self, node: ex.Expression) -> str:
        """Statements that return the node's value. A long choice would nest too deep as one."""
        if not isinstance(node, ex.Case):
            return f"return {self.value(node)}"
        branches = [
            self.IF.format(test=self.value(test), body=indented(self.body(value), 4))
            for test, value in node.branches
        ]
        return "\n".join([*branches, self.body(node.otherwise)])

    def derived(self, derivation: Derivation) -> str:
        """The value of a derived feature, which is NaN where it is missing."""
        missing = ex.AnyOf(tuple(map(ex.IsMissing, derivation.inputs)))
        unknown = self.CHOICE.format(test=self.value(missing), value="math.nan")
        return _joined(self.ELSE, [unknown, self.value(derivation.checked)])

    def value(self, node: ex.Expression) -> str:
        match node:
            case ex.Step(name, operand):
                return f"self.{name}" if node in self._methods else self.value(operand)
            case ex.Number(value) | ex.Reason(text=value):
                return self.literal(value)
            case ex.Nothing():
                return "math.nan"
            case ex.Label():
                return self._label(node)
            case ex.Between(feature, low, high):
                return self.BETWEEN.format(low=low, value=self._column(feature), high=high)
            case ex.InRange(features):
                return _joined(
                    self.AND, [f"abs({self._column(f)}) <= {MAX_VALUE}" for f in features]
                )
            case ex.IsMissing(feature):
                return self._missing(feature)
            case ex.InSet():
                return self._in_set(node)
            case ex.AtMost(ex.Number(number), right):
                return f"{self.value(right)} >= {self.literal(number)}"
            case ex.Below(ex.Number(number), right):
                return f"{self.value(right)} > {self.literal(number)}"
            case ex.AtMost(left, right):
                return f"{self.value(left)} <= {self.value(right)}"
            case ex.Below(left, right):
                return f"{self.value(left)} < {self.value(right)}"
            case ex.ColumnValue(feature):
                return self._column(feature)
            case ex.Binary():
                return binary(node, self.value(node.left), self.value(node.right))
            case ex.Abs(operand):
                return f"abs({self.value(operand)})"
            case ex.Power(base, exponent):
                return f"math.pow({self.value(base)}, {self.value(exponent)})"
            case ex.Equal(ex.Count(tests), ex.Number(0)):
                return self.NOT.format(self.value(ex.AnyOf(tests)))
            case ex.Equal(left, right):
                return f"{self.value(left)} == {self.value(right)}"
            case ex.AllOf(tests):
                return _joined(self.AND, [*map(self.value, tests)] or [self.literal(True)])
            case ex.Among(subject=subject, numbers=numbers):
                return self.AMONG.format(value=self.value(subject), values=self.literal(numbers))
            case ex.AnyOf(tests):
                return _joined(self.OR, [*map(self.value, tests)] or [self.literal(False)])
            case ex.Inside():
                return self._inside(node)
            case ex.Slack():
                return self._slack(node)
            case ex.Distance() | ex.Dot():
                return self._sum(node)
            case ex.RadialMargin(distance, radius, squared):
                length = f"math.sqrt({self.value(distance)})" if squared else self.value(distance)
                return f"1.0 - {length} / {radius!r}" if radius else f"0.0 - {length}"
            case ex.Total(terms, divisor):
                total = _joined("+", [*map(self.value, terms)])
                return total if divisor == 1 else f"({total} / {divisor!r})"
            case ex.TreeWeight():
                return self.value(node.as_case())
            case ex.Least(values):
                return _enclosed("min(", [*map(self.value, values)], ")")
            case ex.Greatest(values):
                return _enclosed("max(", [*map(self.value, values)], ")")
            case ex.Count(tests):
                return _enclosed("sum([", [*map(self.value, tests)], "])")
            case ex.Case(branches, otherwise):
                choices = [
                    self.CHOICE.format(value=self.value(value), test=self.value(test))
                    for test, value in branches
                ]
                return _joined(self.ELSE, [*choices, self.value(otherwise)])
            case _:
                assert_never(node)

    def _column(self, feature: str) -> str:
        return f"self.{'text' if feature in self._texts else 'x'}[{self.literal(feature)}]"

    def _missing(self, feature: str) -> str:
        column = self._column(feature)
        return f"{column} == ''" if feature in self._texts else f"math.isnan({column})"

    def _in_set(self, node: ex.InSet) -> str:
        column, is_text = self._column(node.feature), node.feature in self._texts
        if not node.excluded:
            return self.AMONG.format(value=column, values=self.literal(node.values))
        values = self.literal((*node.values, "") if is_text else node.values)
        unlisted = self.NOT_AMONG.format(value=column, values=values)
        if is_text:
            return unlisted
        return f"({unlisted} {self.AND} {self.NOT.format(self._missing(node.feature))})"

    def _slack(self, slack: ex.Slack) -> str:
        column = self._column(slack.feature)
        gap = f"{slack.bound!r} - {column}" if slack.upper else _gap(column, slack.bound)
        if not slack.unscaled_below:
            return f"({gap}) / {slack.scale!r}"
        self.needs.add("slack")
        return f"_slack({gap}, {slack.scale!r}, {slack.unscaled_below!r})"

    def _sum(self, node: ex.Distance | ex.Dot) -> str:
        centre = node.centre if isinstance(node, ex.Distance) else node.origin
        terms = [
            f"({_gap(self._column(feature), middle)}) * {weight!r}"
            for feature, middle, weight in zip(node.features, centre, node.weights, strict=True)
        ]
        if isinstance(node, ex.Distance):
            self.needs.add(node.metric)
            terms = [f"{'_square' if node.metric == 'euclidean' else 'abs'}({t})" for t in terms]
            terms = [
                f"({self.CHOICE.format(test=self._missing(name), value=0.0)} {self.ELSE} {term})"
                if name in node.may_be_missing
                else term
                for name, term in zip(node.features, terms, strict=True)
            ]
        if len(terms) == 1:
            return terms[0]
        self.needs.add("sum")
        return _enclosed("_sum([", terms, "])")


def _gap(column: str, centre: float) -> str:
    return offset(column, centre, repr(abs(centre)))


def _joined(keyword: str, parts: Sequence[str]) -> str:
    if len(parts) == 1:
        return parts[0]
    if is_short(parts):
        return "(" + f" {keyword} ".join(parts) + ")"
    return "(\n" + indented(f"\n{keyword} ".join(parts), 4) + "\n)"


def _enclosed(opening: str, items: Sequence[str], closing: str) -> str:
    if is_short(items):
        return opening + ", ".join(items) + closing
    return f"{opening}\n" + indented(",\n".join(items), 4) + f",\n{closing}"
