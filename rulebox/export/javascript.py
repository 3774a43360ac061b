"""A rule set as a JavaScript function, with which the report answers a row that a reader types."""

import json

from jinja2 import Environment, StrictUndefined

from rulebox.export.script_printer import ScriptPrinter
from rulebox.export.steps import step_uses
from rulebox.rules import Lowered, RuleSet, Value, evaluator
from rulebox.rules import expression as ex
from rulebox.template_loader import TEMPLATES


class _Printer(ScriptPrinter):
    AND, OR, ELSE, NOT = "&&", "||", ":", "!({})"
    BETWEEN = "between({low!r}, {value}, {high!r})"
    AMONG, NOT_AMONG = "among({value}, {values})", "!among({value}, {values})"
    CHOICE = "{test} ? {value}"
    IF = "if ({test}) {{\n{body}\n}}"

    def literal(self, value: Value | tuple[Value, ...]) -> str:
        # A bare "<" could end the script's element, or open a comment in it.
        return json.dumps(value).replace("<", "\\u003c")

    def _label(self, label: ex.Label) -> str:
        return str(label.position)

    def _inside(self, node: ex.Inside) -> str:
        return self.value(node.test)


def to_javascript(rules: RuleSet) -> str:
    """An expression whose value is a function of one row. Its template describes that function."""
    program = evaluator(rules).program
    answers = {"label": program.label, "chosen": program.rule, "reason": program.reason}
    parts = [part for region in program.regions for part in _parts(region)]
    steps = [*step_uses([program.accepts, program.margin, *answers.values(), *parts])]
    printer = _Printer(rules, steps)
    environment = Environment(loader=TEMPLATES, undefined=StrictUndefined, trim_blocks=True)
    source = environment.get_template("rules.js.jinja").render(
        columns=[(printer.literal(f.name), f.category_type == "text") for f in rules.used_features],
        derived={printer.literal(name): printer.derived(d) for name, d in program.derived.items()},
        steps={
            name: printer.body(value)
            for name, value in ({step.name: step.value for step in steps} | answers).items()
        },
        regions={
            rule.id: region for rule, region in zip(rules.rules, program.regions, strict=True)
        },
        value=printer.value,
    )
    # Nobody reads this source, and every report carries it.
    return "\n".join(filter(None, map(str.strip, source.split("\n"))))


def _parts(region: Lowered) -> list[ex.Expression]:
    return [*region.tests.values(), *region.terms, region.total]
