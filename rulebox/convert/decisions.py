"""What the user decides about a converted model: its cut-off, and the class that is a rejection."""

from collections.abc import Sequence

from msgspec.structs import replace

from rulebox.convert.cutoffs import with_cutoff
from rulebox.convert.unordering import unordered
from rulebox.measure.answers import find_label
from rulebox.rules import (
    InputError,
    OrderedList,
    Regions,
    RuleSet,
    Value,
    labels_are_disjoint,
    listed,
    with_same_evidence,
    without_rejection_rate,
)


def decided(rules: RuleSet, cutoff: float | None, adverse: Value | None) -> RuleSet:
    rules = rules if cutoff is None else with_cutoff(rules, cutoff)
    return rules if adverse is None else _with_adverse(rules, adverse)


def _class_named(given: Value, classes: Sequence[Value]) -> Value:
    if (label := find_label(given, classes)) is None:
        raise InputError(
            f"--adverse {given!r} is not one of the model's classes, {listed(classes)}"
        )
    return label


def _with_adverse(rules: RuleSet, given: Value) -> RuleSet:
    is_closed = rules.provenance.task == "closed-set"
    adverse = _class_named(given, [*rules.labels, *(() if is_closed else [rules.rejected_label])])
    if adverse not in rules.labels:
        return rules
    if len(rules.labels) == 1:
        raise InputError(f"every rule gives {adverse!r}, so --adverse would reject every row")
    is_list = isinstance(rules.body, OrderedList)
    if not is_list and (rules.vote is not None or not labels_are_disjoint(rules)):
        raise InputError(
            f"--adverse needs classes whose rules do not overlap, and those of this "
            f"{rules.provenance.method} do; fit the class to accept with --target instead"
        )
    note = (
        f"{adverse!r} is the adverse class: its rules are left out, and a row in no other rule is "
        f"rejected as {adverse!r}. So is a row that the model gives no class."
    )
    if is_list:
        note = (
            f"{adverse!r} is the adverse class: the other classes were cut into boxes that need no "
            f"order. A row in none is rejected as {adverse!r}, as one with an infinity may be."
        )
    notes = (*rules.provenance.notes, note)
    kept = tuple(rule for rule in rules.rules if rule.label != adverse)
    return with_same_evidence(
        rules,
        provenance=replace(rules.provenance, task="open-set", coverage=None, notes=notes),
        rejected_label=adverse,
        features=tuple(map(without_rejection_rate, rules.features)),
        body=Regions(unordered(rules, adverse)) if is_list else rules.body.with_rules(kept),
    )
