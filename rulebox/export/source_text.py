"""Layout and comments that the SQL and the Python file share."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

import rulebox
from rulebox.engine import expression as ex
from rulebox.engine.windows import NEGLIGIBLE
from rulebox.measure.statistics import imitation_remarks
from rulebox.rules import (
    Note,
    Reading,
    RuleSet,
    Tidying,
    counted,
    edit_remarks,
    number_text,
    only_notes,
    order_remarks,
    printable,
    rules_hash,
    series_remarks,
    tidying_remarks,
)

_PACKAGE = Path(rulebox.__file__).resolve().parent
# They are inside the package once it is installed, and beside it in a checkout.
TEMPLATES = FileSystemLoader([_PACKAGE / "templates", _PACKAGE.parent / "templates"])

# An expression that is longer than this is broken into lines.
SHORT = 80


def indented(text: str, spaces: int) -> str:
    margin = " " * spaces
    return margin + text.replace("\n", "\n" + margin)


def is_short(parts: Iterable[str]) -> bool:
    length = 0
    for part in parts:
        length += len(part) + 2
        if length > SHORT or "\n" in part:
            return False
    return True


def offset(value: str, centre: float, literal: str) -> str:
    """``value - centre``, given the literal of its magnitude. Adding it rounds the same way."""
    return f"{value} {'+' if centre < 0 else '-'} {literal}"


def binary(node: ex.Binary, left: str, right: str) -> str:
    """The printed operands and their operator, with the brackets that keep the order."""

    def level(part: ex.Expression) -> int:
        return part.op in "*/" if isinstance(part, ex.Binary) else 2

    left = f"({left})" if level(node.left) < level(node) else left
    right = f"({right})" if level(node.right) <= level(node) else right
    return f"{left} {node.op} {right}"


def heading(rules: RuleSet) -> list[str]:
    size = counted(len(rules), "rule")
    if rules.checks:
        size += f" and {counted(len(rules.checks), 'check')}"
    size += f" on {counted(len(rules.input_features), 'column')}"
    return [
        f"{printable(rules.provenance.method)}, {size}, exported by rulebox {rulebox.__version__}.",
        f"Rule set SHA-256: {rules_hash(rules)}",
        *imitation_remarks(rules),
        *order_remarks(rules),
        *map(printable, series_remarks(rules)),
        *edit_remarks(rules),
        *map(printable, only_notes(rules.provenance.notes, Note.CUTOFF_SET)),
        *map(printable, reading_remarks(rules)),
    ]


def unread_notation(rules: RuleSet) -> list[str]:
    """Each way of writing numbers that the training table had, and that SQL does not read."""
    reading, found = rules.provenance.reading or Reading(), []
    if reading.decimal == ",":
        found.append("the decimal mark is a comma")
    elif reading.separators:
        found.append("numbers have a decimal comma or groups of thousands")
    for name, unit in reading.units.items():
        if rules.tidyings.get(name, Tidying()).unit is None:
            found.append(f"{name!r} is written with {unit!r}")
    return found


def reading_remarks(rules: RuleSet) -> list[str]:
    """What an export does to cells, and the notation of the training table that it cannot read."""
    if not (notation := unread_notation(rules)):
        return tidying_remarks(rules)
    warning = f"Warning: in the training table, {', and '.join(notation)}. Store plain numbers."
    return [*tidying_remarks(rules), warning]


def input_constants(rules: RuleSet) -> dict[str, list[str]]:
    """The names of the columns that are read in each way, as Python literals."""
    features = rules.input_features
    return {
        "numbers": [repr(f.name) for f in features if f.category_type != "text"],
        "texts": [repr(f.name) for f in features if f.category_type == "text"],
        "booleans": [repr(f.name) for f in features if f.category_type == "boolean"],
    }


def tidying_constants(rules: RuleSet) -> dict[str, str]:
    """The tidying of the used columns as Python literals, by name. An unneeded one is empty."""
    used = {feature.name: feature for feature in rules.used_features}
    tidyings = {name: each for name, each in rules.tidyings.items() if name in used}
    units = dict((rules.provenance.reading or Reading()).units)
    units |= {name: each.unit for name, each in tidyings.items() if each.unit}
    codes = [
        # 1e999 is infinity, for which Python has no literal.
        f"{name!r}: {repr(list(each.codes)).replace('inf', '1e999')}"
        for name, each in tidyings.items()
        if each.codes and used[name].category_type != "text"
    ]
    meanings = [f"{name!r}: {each.meanings!r}" for name, each in tidyings.items() if each.meanings]
    entries = {
        "codes": codes,
        "meanings": meanings,
        "trimmed": [repr(name) for name, each in tidyings.items() if each.trim],
        "dates": [repr(name) for name, each in tidyings.items() if each.date],
        "units": [f"{name!r}: {unit!r}" for name, unit in units.items()],
    }
    return {
        constant: "{\n" + "".join(f"    {line},\n" for line in lines) + "}" if lines else ""
        for constant, lines in entries.items()
    }


def series_constants(rules: RuleSet) -> dict[str, object]:
    """What the Python and Polars templates need for windows and alarms, as Python literals."""
    return {
        "needs_order": rules.needs_order,
        "time": repr(list(rules.time)),
        "time_gaps": repr(list(rules.time_gaps)),
        "series": repr(list(rules.selectors)),
        "windows": {name: (w.of, w.statistic, w.rows) for name, w in rules.windows.items()},
        "alarm": rules.alarm,
        "negligible": repr(NEGLIGIBLE),
    }


def rule_comment(rules: RuleSet, position: int | None) -> str:
    if position is None:
        return "Every rule needs these"
    if position >= len(rules):
        at = position - len(rules)
        return f"Check {at + 1}: {printable(rules.checks[at].sentence)}"
    rule = rules.rules[position]
    support = f"{rule.rows:,}" if isinstance(rule.rows, int) else number_text(rule.rows)
    return f"Rule {rule.id}: label {rule.label!r}, support {support if rule.support else 'unknown'}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=TEMPLATES, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["indented"] = lambda text, spaces: indented(text, spaces).lstrip()
    return environment


def rendered(template: str, /, **values: object) -> str:
    return _environment().get_template(template).render(values)
