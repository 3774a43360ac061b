"""Lists and names inside a sentence."""

from collections.abc import Iterable, Sequence

from rulebox.report.text.numbers import joined
from rulebox.rules.ruleset import Rule


def joined_list(items: Iterable[str], most: int = 6) -> str:
    return joined(list(items), most)


def rule_numbers(rules: Sequence[Rule]) -> str:
    return f"{'rule' if len(rules) == 1 else 'rules'} {joined_list(str(r.id) for r in rules)}"


def count_text(count: float) -> str:
    """A tree that weighs its rows has fractional counts."""
    return f"{count:,.1f}".removesuffix(".0")
