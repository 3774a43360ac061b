"""From expressions to Python source, for the methods of the exported module's ``_Row``."""

from collections.abc import Collection, Sequence
from typing import assert_never

from rulebox.export.source_text import binary, indented, is_short, offset, rule_comment
from rulebox.rules import MAX_VALUE, Derivation, RuleSet
from rulebox.rules import expression as ex


class Printer:
    """A step that is not one of ``methods`` is spelt out where it is used.

    ``needs`` collects the parts of the module template that the printed source relies on.
    """

    def __init__(self, rules: RuleSet, methods: Collection[ex.Step]) -> None:
        self._rules = rules
        self._methods = set(methods)
        self._texts = {f.name for f in rules.features if f.category_type == "text"}
        self._introduced: set[int | None] = set()
        self.needs: set[str] = set()

    def body(self, node: ex.Expression) -> str:
        """Statements that return the node's value. A long choice would nest too deep as one."""
        if not isinstance(node, ex.Case):
            return f"return {self._print(node)}"
        branches = [
            f"if {self._print(test)}:\n{indented(self.body(value), 4)}"
            for test, value in node.branches
        ]
        return "\n".join([*branches, self.body(node.otherwise)])

    def derived(self, derivation: Derivation) -> str:
        """The value of a derived feature, which is NaN where it is missing."""
        missing = ex.AnyOf(tuple(map(ex.IsMissing, derivation.inputs)))
        return _joined(
            "else", [f"math.nan if {self._print(missing)}", self._print(derivation.checked)]
        )

    def _print(self, node: ex.Expression) -> str:
        match node:
            case ex.Step(name, operand):
                return f"self.{name}" if node in self._methods else self._print(operand)
            case ex.Number(value) | ex.Label(value=value) | ex.Reason(text=value):
                return repr(value)
            case ex.Between(feature, low, high):
                return f"{low!r} <= {self._column(feature)} <= {high!r}"
            case ex.InRange(features):
                return _joined("and", [f"abs({self._column(f)}) <= {MAX_VALUE}" for f in features])
            case ex.IsMissing(feature):
                return self._missing(feature)
            case ex.InSet():
                return self._in_set(node)
            case ex.AtMost(left, right):
                return f"{self._print(left)} <= {self._print(right)}"
            case ex.Below(left, right):
                return f"{self._print(left)} < {self._print(right)}"
            case ex.Column(feature):
                return self._column(feature)
            case ex.Binary():
                return binary(node, self._print(node.left), self._print(node.right))
            case ex.Abs(operand):
                return f"abs({self._print(operand)})"
            case ex.Equal(ex.Count(tests), ex.Number(0)):
                return f"not {self._print(ex.AnyOf(tests))}"
            case ex.Equal(left, right):
                return f"{self._print(left)} == {self._print(right)}"
            case ex.AllOf(tests):
                return _joined("and", [*map(self._print, tests)] or ["True"])
            case ex.AnyOf(tests):
                return _joined("or", [*map(self._print, tests)] or ["False"])
            case ex.Inside():
                return self._inside(node)
            case ex.Slack():
                return self._slack(node)
            case ex.Distance() | ex.Dot():
                return self._sum(node)
            case ex.Score(distance, radius, squared):
                length = f"math.sqrt({self._print(distance)})" if squared else self._print(distance)
                return f"1.0 - {length} / {radius!r}" if radius else f"0.0 - {length}"
            case ex.Least(values):
                return _enclosed("min(", [*map(self._print, values)], ")")
            case ex.Greatest(values):
                return _enclosed("max(", [*map(self._print, values)], ")")
            case ex.Count(tests):
                return _enclosed("sum([", [*map(self._print, tests)], "])")
            case ex.Case(branches, otherwise):
                choices = [f"{self._print(v)} if {self._print(test)}" for test, v in branches]
                return _joined("else", [*choices, self._print(otherwise)])
            case _:
                assert_never(node)

    def _column(self, feature: str) -> str:
        return f"self.{'text' if feature in self._texts else 'x'}[{feature!r}]"

    def _missing(self, feature: str) -> str:
        column = self._column(feature)
        return f"{column} == ''" if feature in self._texts else f"math.isnan({column})"

    def _in_set(self, node: ex.InSet) -> str:
        column = self._column(node.feature)
        if not node.excluded:
            return f"{column} in {node.values!r}"
        if node.feature in self._texts:
            return f"{column} not in {(*node.values, '')!r}"
        return f"({column} not in {node.values!r} and not {self._missing(node.feature)})"

    def _inside(self, node: ex.Inside) -> str:
        if node.rule in self._introduced:
            return self._print(node.test)
        self._introduced.add(node.rule)
        tests = node.test.tests if isinstance(node.test, ex.AllOf) else (node.test,)
        lines = indented("\nand ".join(map(self._print, tests)) or "True", 4)
        return f"(  # {rule_comment(self._rules, node.rule)}\n{lines}\n)"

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
                f"(0.0 if {self._missing(name)} else {term})"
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
