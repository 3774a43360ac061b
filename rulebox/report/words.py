"""Lists and names as the report writes them."""

from collections.abc import Iterable

from rulebox.report.text.numbers import joined, quoted
from rulebox.rules.regions import Value
from rulebox.rules.ruleset import RuleSet
from rulebox.rules.wording import value_text


def joined_list(items: Iterable[str], most: int = 6) -> str:
    return joined(list(items), most)


def count_text(count: float) -> str:
    """A tree that weighs its rows has fractional counts."""
    return f"{count:,.1f}".removesuffix(".0")


def class_name(label: Value) -> str:
    """A label that would not read as a name, such as 3, is written ``class 3``."""
    text = value_text(label)
    return text if text[:1].isalpha() else f"class {text}"


def always(rules: RuleSet, answer: Value) -> str:
    if answer == rules.rejected_label:
        return "rejecting every row"
    return f"always answering {quoted(answer)}"


def label_order(label: Value) -> tuple[bool, Value]:
    """A sort key that puts numbers before text."""
    return isinstance(label, str), label
