"""A predicate for the rows that the rules accept, or for all the others."""

from collections import defaultdict
from collections.abc import Mapping

from rulebox.export.dialect import Dialect
from rulebox.export.sql_layout import chain, comment
from rulebox.export.sql_limits import check_operands, check_sum
from rulebox.export.sql_printer import Printer
from rulebox.rules import RuleSet, evaluator
from rulebox.rules import expression as ex

_MOST_COMMON_RANGES = 32


def predicate(rules: RuleSet, dialect: Dialect, columns: Mapping[str, str], form: str) -> str:
    accepts = evaluator(rules).program.accepts
    if rules.scoring and (rules.scoring.outcomes > len(rules)):
        check_sum(max(len(each.terms) for each in rules.scoring.sums), dialect)
    printer = Printer(rules, dialect, columns, [accepts])
    check_operands(test := printer.value(accepts), dialect)
    if form == "outliers":
        test = f"({printer.complement(test)})"
    elif printer.is_large:
        ranges = [*map(printer.value, _common_ranges(rules))]
        opening = f"( {comment('These ranges hold every rule, and only let the engine skip data.')}"
        hidden = test if dialect.apart else f"{test} IS TRUE"
        test = chain("AND", [*ranges, hidden], opening if ranges else "(")
    return test


def _common_ranges(rules: RuleSet) -> list[ex.Between]:
    """For a few features that every box needs, a range that holds all of its intervals."""
    found: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for region in evaluator(rules).program.regions:
        for test in region.tests.values():
            if isinstance(test, ex.Between):
                found[test.feature].append((test.low, test.high))
    return [
        ex.Between(name, min(low for low, _ in pairs), max(high for _, high in pairs))
        for name, pairs in found.items()
        if len(pairs) == len(rules)
    ][:_MOST_COMMON_RANGES]
