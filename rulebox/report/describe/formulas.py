"""How derived features read."""

from collections.abc import Iterator

from rulebox.report.blocks import Block, Table
from rulebox.rules import RuleSet, counted, formula_text


def features_text(rules: RuleSet) -> str:
    """Such as ``3 of 5 features`` or ``5 features and 2 formulas of them``."""
    used, given = len(rules.used_features), len(rules.column_features)
    text = f"{used:,} of " * (used < given) + counted(given, "feature")
    if derived := len(rules.derived_features):
        text += f" and {counted(derived, 'formula')} of {'it' if used == 1 else 'them'}"
    return text


def formula_blocks(rules: RuleSet) -> Iterator[Block]:
    """What a formula among the features means, and the formula behind each name."""
    texts = {f.name: formula_text(f.formula) for f in rules.derived_features if f.formula}
    if unnamed := [name for name, text in texts.items() if name == text]:
        yield (
            f"A formula such as {min(unnamed, key=len)} is worked out from the row's own values. "
            "It checks that they fit together, even where each looks normal alone."
        )
    if named := [(name, text) for name, text in texts.items() if name != text]:
        yield Table(("Derived feature", "Worked out as"), named, "l", "rule")
