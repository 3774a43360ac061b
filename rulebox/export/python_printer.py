"""Python's spelling, for the methods of the exported module's ``_Row``."""

from collections.abc import Collection

from rulebox.export.script_printer import ScriptPrinter
from rulebox.export.source_text import indented, rule_comment
from rulebox.rules import RuleSet, Value
from rulebox.rules import expression as ex


class Printer(ScriptPrinter):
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
