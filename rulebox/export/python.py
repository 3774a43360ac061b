"""A rule set as a Python module that needs only the standard library."""

from dataclasses import dataclass

from rulebox.export.python_printer import Printer
from rulebox.export.source_text import heading, indented, rendered
from rulebox.export.steps import result_type, step_uses
from rulebox.rules import MISSING_MARKS, Reading, RuleSet, evaluator, require_rule_set
from rulebox.rules import expression as ex


@dataclass(frozen=True)
class _Method:
    name: str
    returns: str
    body: str
    kept: bool


def to_python(rules: RuleSet) -> str:
    """Write the rules as a typed Python module that imports only the standard library.

    The module offers ``accepts(row)``, ``predict(row)`` and ``reason(row)``, which agree with the
    rule set on every row. A row maps column names to values, or to their text as
    ``csv.DictReader`` gives it. For a model with a score, there is also ``score(row)``.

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
    uses = step_uses([*program.answers(reasons=True).values()])
    # Boxes read best, and run fastest, side by side in one test.
    steps = [s for s, count in uses.items() if count > 1 or not isinstance(s.value, ex.Inside)]
    printer = Printer(rules, steps)

    def method(name: str, returns: str, value: ex.Expression) -> _Method:
        # To keep the result of a few comparisons costs more than to make them again.
        kept = not isinstance(value, ex.Inside) or value.rule is None
        return _Method(name, returns, indented(printer.body(value), 8), kept)

    methods = [method(step.name, result_type(step).__name__, step.value) for step in steps]
    methods += [method("label", "Label", program.label), method("reason", "str", program.reason)]
    labels = (*rules.labels, rules.rejected_label)
    reading = rules.provenance.reading or Reading()
    return rendered(
        "module.py.jinja",
        heading=heading(rules),
        label_type=" | ".join(dict.fromkeys(type(label).__name__ for label in labels)),
        numbers=[repr(f.name) for f in rules.used_features if f.category_type != "text"],
        texts=[repr(f.name) for f in rules.used_features if f.category_type == "text"],
        booleans=[repr(f.name) for f in rules.used_features if f.category_type == "boolean"],
        marks=repr(("", *sorted(MISSING_MARKS))),
        codes=reading.missing and repr(reading.missing),
        units=reading.units and repr(reading.units),
        derived={
            repr(n): indented(printer.derived(d), 8).lstrip() for n, d in program.derived.items()
        },
        methods=methods,
        needs=printer.needs,
        scored=rules.scoring is not None,
    )
