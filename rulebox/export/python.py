"""A rule set as a Python module that needs only the standard library."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rulebox.engine import expression as ex
from rulebox.engine.evaluator import evaluator
from rulebox.export.script_printer import ScriptPrinter
from rulebox.export.source_text import (
    heading,
    indented,
    input_constants,
    rendered,
    rule_comment,
    series_constants,
    tidying_constants,
)
from rulebox.export.steps import result_type, step_uses, with_remarks
from rulebox.rules import MISSING_MARKS, RuleSet, Value, require_rule_set

# The docstring of the function for each answer that is a number.
_NUMBERS = {
    "score": "The row's score, or the largest if each class has one. NaN if the row has none.",
    "value": "The number that the model predicts for the row. NaN if it cannot take the row.",
}


class PythonPrinter(ScriptPrinter):
    AND, OR, ELSE, NOT = "and", "or", "else", "not {}"
    BETWEEN = "{low!r} <= {value} <= {high!r}"
    AMONG, NOT_AMONG = "{value} in {values}", "{value} not in {values}"
    CHOICE = "{value} if {test}"
    IF = "if {test}:\n{body}"

    def __init__(self, rules: RuleSet, methods: Collection[ex.Step]) -> None:
        super().__init__(rules, methods)
        self._introduced: set[int | None] = set()

    def literal(self, value: Value | tuple[Value, ...]) -> str:
        return repr(value)

    def _label(self, label: ex.Label) -> str:
        return repr(label.value)

    def _inside(self, node: ex.Inside) -> str:
        if node.rule in self._introduced:
            return self.value(node.test)
        self._introduced.add(node.rule)
        tests = node.test.tests if isinstance(node.test, ex.AllOf) else (node.test,)
        lines = indented("\nand ".join(map(self.value, tests)) or "True", 4)
        return f"(  # {rule_comment(self._rules, node.rule)}\n{lines}\n)"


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
    ``csv.DictReader`` gives it. For a model with a score, there is also ``score(row)``. A
    regressor's ``predict(row)`` and ``value(row)`` give its number. With ``max_reasons`` above
    1, ``reasons(row)`` lists them.

    Rules with windows or an alarm get ``stream(rows)`` and a ``Scorer``, for rows in time order.
    With windows those are all, since no row can be judged alone.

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
    printer = PythonPrinter(rules, steps)

    def method(
        name: str, returns: str, value: ex.Expression, remark: Sequence[str] = ()
    ) -> _Method:
        # To keep the result of a few comparisons costs more than to make them again.
        kept = not isinstance(value, ex.Inside) or value.rule is None
        body = "\n".join([*(f"# {line}" for line in remark), printer.body(value)])
        return _Method(name, returns, indented(body, 8), kept)

    methods = [
        method(step.name, result_type(step).__name__, step.value, remark)
        for step, remark in with_remarks(steps)
    ]
    answers = program.answers(reasons=True)
    types = {"label": "Label"} | dict.fromkeys(program.reasons, "str")
    methods += [method(name, types[name], answers[name]) for name in types if name in answers]
    labels = (*rules.labels, rules.rejected_label)
    return rendered(
        "module.py.jinja",
        heading=heading(rules),
        label_type=" | ".join(dict.fromkeys(type(label).__name__ for label in labels)),
        marks=repr(("", *sorted(MISSING_MARKS))),
        **input_constants(rules),
        **tidying_constants(rules),
        **series_constants(rules),
        derived={
            repr(n): indented(printer.derived(d), 8).lstrip() for n, d in program.derived.items()
        },
        methods=methods,
        answer=rules.answer,
        further=[*program.reasons][1:],
        needs=printer.needs,
        functions={name: _NUMBERS[name] for name in program.numbers},
    )
