"""A rule set as a Python module that scores Polars frames."""

from collections.abc import Collection, Sequence
from typing import assert_never

from rulebox.engine import expression as ex
from rulebox.engine.evaluator import evaluator
from rulebox.engine.expression import Derivation
from rulebox.export.source_text import (
    binary,
    heading,
    indented,
    input_constants,
    is_short,
    offset,
    rendered,
    rule_comment,
    series_constants,
    tidying_constants,
)
from rulebox.export.sql.syntax import column_labels
from rulebox.export.steps import in_layers, steps_to_keep
from rulebox.rules import MISSING_MARKS, RuleSet, require_rule_set

_TYPES = {bool: "Boolean", int: "Int64", float: "Float64", str: "String"}


def to_polars(rules: RuleSet) -> str:
    """Write the rules as a Python module that imports only Polars.

    Its ``score(frame, reasons=False)`` takes a ``DataFrame`` or a ``LazyFrame``, and returns one
    of the same kind with ``rulebox_accepted`` and ``rulebox_label`` added, and with ``reasons``
    also ``rulebox_rule`` and ``rulebox_reason``. A model with a score also gives
    ``rulebox_score``, and one with an alarm ``rulebox_alarm``. They agree with the rule set on
    every row. A regressor gives ``rulebox_value`` in place of a label and a rule.

    Parameters
    ----------
    rules : RuleSet

    Returns
    -------
    str
        The module's source, to be saved as UTF-8.
    """
    require_rule_set(rules)
    program = evaluator(rules).program
    answers = program.answers(reasons=True)
    shared = steps_to_keep([*answers.values()])
    printer = _PolarsPrinter(rules, shared)
    derived = {repr(f"rulebox:column:{n}"): printer.derived(d) for n, d in program.derived.items()}
    windows = {
        repr(f"rulebox:column:{name}"): f"_{window.statistic}({window.of!r}, {window.rows})"
        for name, window in rules.windows.items()
    }
    steps = [
        {repr(f"rulebox:step:{step.name}"): printer.value(step.value) for step in layer}
        for layer in in_layers(shared)
    ]
    return rendered(
        "polars.py.jinja",
        heading=heading(rules),
        marks=repr(["", *sorted(MISSING_MARKS)]),
        **input_constants(rules),
        **tidying_constants(rules),
        **series_constants(rules),
        layers=[layer for layer in (derived, windows, *steps) if layer],
        answers={name: printer.value(answer) for name, answer in answers.items()},
        reasons=[*program.reasons],
        label_type=_TYPES[type(column_labels(rules)[0])],
    )


class _PolarsPrinter:
    """A missing value is null, so that a test on it is null, which counts as false.

    Polars computes every branch of a choice, but its arithmetic raises no error.
    """

    def __init__(self, rules: RuleSet, shared: Collection[ex.Step]) -> None:
        self._rules, self._shared = rules, set(shared)
        self._labels = column_labels(rules)

    def derived(self, derivation: Derivation) -> str:
        present = _call("_all", [f"{_column(name)}.is_not_null()" for name in derivation.inputs])
        return _call(f"pl.when({present}).then", [self.value(derivation.checked)])

    def value(self, node: ex.Expression) -> str:
        match node:
            case ex.Step(name, operand):
                return f"_step({name!r})" if node in self._shared else self.value(operand)
            case ex.Number(value) | ex.Reason(text=value):
                return f"pl.lit({value!r})"
            case ex.Nothing():
                return "pl.lit(None, pl.Float64)"
            case ex.Label(position):
                return f"pl.lit({self._labels[position]!r})"
            case ex.Between(feature, low, high):
                return f"{_column(feature)}.is_between({low!r}, {high!r})"
            case ex.InRange(features):
                return _call("_in_range", [*map(repr, features)])
            case ex.IsMissing(feature):
                return f"{_column(feature)}.is_null()"
            case ex.InSet(feature, values, excluded):
                listed = [each if isinstance(each, str) else float(each) for each in values]
                if not listed:
                    return f"{_column(feature)}.is_not_null()"
                is_listed = f"{_column(feature)}.is_in({listed!r})"
                return f"{is_listed}.not_()" if excluded else is_listed
            case ex.AtMost(left, right):
                return f"({self.value(left)} <= {self.value(right)})"
            case ex.Below(left, right):
                return f"({self.value(left)} < {self.value(right)})"
            case ex.Equal(left, right):
                return f"({self.value(left)} == {self.value(right)})"
            case ex.AllOf(tests):
                return self._of("_all", tests) if tests else "pl.lit(True)"
            case ex.Among(subject=subject, numbers=numbers):
                return f"({self.value(subject)}).is_in({list(numbers)!r})"
            case ex.AnyOf(tests):
                return self._of("_any", tests) if tests else "pl.lit(False)"
            case ex.Inside(rule, test):
                remark = rule_comment(self._rules, rule)
                return f"(  # {remark}\n{indented(self.value(test), 4)}\n)"
            case ex.ColumnValue(feature):
                return _column(feature)
            case ex.Binary("/", left, right):
                return self._of("_divided", [left, right])
            case ex.Binary(_, left, right):
                return binary(node, self.value(left), self.value(right))
            case ex.Abs(operand):
                return f"({self.value(operand)}).abs()"
            case ex.Power(base, exponent):
                return f"({self.value(base)}).pow({self.value(exponent)})"
            case ex.Slack(feature, bound, scale, upper, unscaled_below):
                gap = f"{bound!r} - {_column(feature)}" if upper else _gap(feature, bound)
                if unscaled_below:
                    return f"_slack({gap}, {scale!r}, {unscaled_below!r})"
                return f"_divided({gap}, {scale!r})"
            case ex.Distance() | ex.Dot():
                return _sum(node)
            case ex.RadialMargin(distance, radius, squared):
                length = f"({self.value(distance)}).sqrt()" if squared else self.value(distance)
                return f"(1.0 - _divided({length}, {radius!r}))" if radius else f"(0.0 - {length})"
            case ex.Total(terms, divisor):
                total = self._of("_total", terms)
                return total if divisor == 1 else f"_divided({total}, {divisor!r})"
            case ex.TreeWeight():
                return self.value(node.as_case())
            case ex.Least(values):
                return self._of("pl.min_horizontal", values)
            case ex.Greatest(values):
                return self._of("pl.max_horizontal", values)
            case ex.Count(tests):
                return self._of("_count", tests)
            case ex.Case(branches, otherwise):
                pairs = [_call("", [self.value(test), self.value(v)]) for test, v in branches]
                return _call("_first", [*pairs, f"otherwise={self.value(otherwise)}"])
            case _:
                assert_never(node)

    def _of(self, function: str, nodes: Sequence[ex.Expression]) -> str:
        return _call(function, [*map(self.value, nodes)])


def _column(feature: str) -> str:
    return f"_x({feature!r})"


def _gap(feature: str, centre: float) -> str:
    return offset(_column(feature), centre, repr(abs(centre)))


def _sum(node: ex.Distance | ex.Dot) -> str:
    centre = node.centre if isinstance(node, ex.Distance) else node.origin
    terms = []
    for feature, middle, weight in zip(node.features, centre, node.weights, strict=True):
        term = f"({_gap(feature, middle)}) * {weight!r}"
        if isinstance(node, ex.Distance):
            term = f"_square({term})" if node.metric == "euclidean" else f"({term}).abs()"
            if feature in node.may_be_missing:
                term += ".fill_null(0.0)"
        terms.append(term)
    return _call("_sum", terms)


def _call(function: str, arguments: Sequence[str]) -> str:
    if is_short(arguments):
        return f"{function}({', '.join(arguments)})"
    return f"{function}(\n" + indented(",\n".join(arguments), 4) + ",\n)"
