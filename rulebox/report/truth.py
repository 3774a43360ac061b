"""Which answer is the right one for a row of each true label."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from rulebox.report.words import label_order
from rulebox.rules.errors import InputError, listed
from rulebox.rules.regions import Value
from rulebox.rules.ruleset import RuleSet
from rulebox.rules.wording import value_text


@dataclass(frozen=True)
class Truth:
    """``target`` is the label of the normal rows, where the data and the rules name it apart."""

    rules: RuleSet
    target: Value | None = None

    def __post_init__(self) -> None:
        if self.target is not None and self.rules.provenance.task != "one-class":
            raise InputError(
                "a target names the normal class, and these rules have several classes"
            )

    @cached_property
    def classes(self) -> tuple[Value, ...]:
        """Those seen in training. A tree may give no leaf to a rare one."""
        labels = set(self.rules.labels)
        if self.rules.provenance.task == "closed-set":
            labels.update(label for rule in self.rules.rules for label, _ in rule.support)
        return tuple(sorted(labels, key=label_order))

    def expected(self, label: Value) -> Value:
        """A row of a class that was not learned should be rejected."""
        if self.target is not None:
            # A target from the command line is text, whatever the labels are.
            normal = label == self.target or value_text(label) == self.target
            return self.classes[0] if normal else self.rules.rejected_label
        return label if label in self.classes else self.rules.rejected_label

    def check(self, labels: Collection[Value]) -> None:
        """Refuse labels among which the normal rows cannot be found."""
        rules, found = self.rules, listed(sorted(labels, key=label_order))
        if not labels:
            raise InputError("every label is missing; name another column or give no labels")
        if any(self.expected(label) != rules.rejected_label for label in labels):
            return
        if self.target is not None:
            raise InputError(f"no row has the label {self.target!r}; the labels are {found}")
        if rules.labels == ("normal",) and rules.rejected_label not in labels:
            raise InputError(
                f"the rules accept 'normal' rows, but the labels are {found}; name the normal one "
                "with --target (target= in Python)"
            )
