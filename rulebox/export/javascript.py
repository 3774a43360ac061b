"""A rule set as a JavaScript function, with which the report answers a row that a reader types."""

import json
from collections.abc import Collection

from rulebox.engine import expression as ex
from rulebox.engine.evaluator import evaluator
from rulebox.engine.regions import LoweredCheck, Rank
from rulebox.export.script_printer import ScriptPrinter
from rulebox.export.source_text import rendered
from rulebox.export.steps import step_uses
from rulebox.rules import LEAF, Feature, RuleSet, Tidying, Value, printable


class _Printer(ScriptPrinter):
    AND, OR, ELSE, NOT = "&&", "||", ":", "!({})"
    BETWEEN = "between({low!r}, {value}, {high!r})"
    AMONG, NOT_AMONG = "among({value}, {values})", "!among({value}, {values})"
    CHOICE = "{test} ? {value}"
    IF = "if ({test}) {{\n{body}\n}}"

    def __init__(self, rules: RuleSet, methods: Collection[ex.Step]) -> None:
        super().__init__(rules, methods)
        features = (*rules.used_features, *rules.derived_features)
        self.places = {feature.name: at for at, feature in enumerate(features)}
        self._trees: dict[ex.TreeWeight, int] = {}

    def literal(self, value: Value | tuple[Value, ...]) -> str:
        # A bare "<" could end the script's element, or open a comment in it.
        return json.dumps(value).replace("<", "\\u003c")

    def value(self, node: ex.Expression) -> str:
        if isinstance(node, ex.Reason):
            return f"[{self.literal(printable(node.text))}, {self.places.get(node.feature, -1)}]"
        if isinstance(node, ex.TreeWeight):
            return f"tree(self, {self._trees.setdefault(node, len(self._trees))})"
        return super().value(node)

    def forest(self) -> dict[str, str]:
        """The trees printed so far, as lists, which are a fraction of the size of choices.

        A split is the place of its test, and a leaf the complement of the place of its weight.
        """
        tests: dict[ex.Expression, int] = {}
        weights: dict[float, int] = {}
        trees = []
        for tree in self._trees:
            leaves = (~weights.setdefault(weight, len(weights)) for weight in tree.weights)
            trees.append(
                [
                    next(leaves) if at == LEAF else tests.setdefault(tree.tests[at], len(tests))
                    for at in tree.nodes
                ]
            )
        return {
            "tests": ",".join(map(self.value, tests)),
            "weights": ",".join(map(repr, weights)),
            "trees": json.dumps(trees, separators=(",", ":")),
        }

    def _column(self, feature: str) -> str:
        return f"self.x[{self.places[feature]}]"

    def _label(self, label: ex.Label) -> str:
        return str(label.position)

    def _inside(self, node: ex.Inside) -> str:
        return self.value(node.test)


def to_javascript(rules: RuleSet) -> str:
    """An expression whose value is a function of one row. Its template describes that function."""
    program = evaluator(rules).program
    answers = {"label": program.label, "chosen": program.rule, "reason": program.reason}
    parts = [program.accepts, program.margin, *answers.values()]
    parts += [*program.gate.tests, *(each.total for each in program.sums)]
    # Many rules share a check, which is printed once.
    checks: dict[LoweredCheck, int] = {}
    regions = {}
    for position, (rule, region) in enumerate(zip(rules.rules, program.regions, strict=True)):
        own = program.checks(position) + (region.guard.checks if region.guard else [])
        regions[rule.id] = region, [checks.setdefault(check, len(checks)) for check in own]
        parts += [*region.terms, region.total, region.joint]
    parts += [check.rank for check in checks]
    steps = [*step_uses(parts)]
    printer = _Printer(rules, steps)
    source = rendered(
        "rules.js.jinja",
        tidied={
            at: _tidied(printer, feature, rules.tidyings[feature.name], f"row[{at}]")
            for at, feature in enumerate(rules.used_features)
            if feature.name in rules.tidyings
        },
        derived=[printer.derived(program.derived[f.name]) for f in rules.derived_features],
        steps={
            name: printer.body(value)
            for name, value in ({step.name: step.value for step in steps} | answers).items()
        },
        checks=checks,
        met=Rank.MET.value,
        regions=regions,
        program=program,
        places=printer.places,
        value=printer.value,
        forest=printer.forest,
    )
    # Nobody reads this source, and every report carries it.
    return "\n".join(filter(None, map(str.strip, source.split("\n"))))


def _tidied(printer: _Printer, feature: Feature, tidying: Tidying, cell: str) -> str:
    """The value of a cell, which is a number unless the feature is of text."""
    if feature.category_type != "text":
        return f"among({cell}, {printer.literal(tidying.codes)}) ? NaN : {cell}"
    text = f'{cell}.replace(/^ +| +$/g, "")' if tidying.trim else cell
    pairs = [printer.literal((each, value or "")) for each, value in tidying.meanings.items()]
    return f"new Map([{', '.join(pairs)}]).get({text}) ?? {text}"
