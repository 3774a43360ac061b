"""How a rule reads, exactly or shortened, with what rules share stated once."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, count
from typing import NamedTuple

from rulebox.explain.importance import sphere_terms, stored_references
from rulebox.measure.answers import label_order
from rulebox.measure.statistics import recorded_categories
from rulebox.report.blocks import Block, Card, Cards, Folded, Heading, TableBlock, Text
from rulebox.report.wording import APPROXIMATE, class_name, joined, short_number, told_apart
from rulebox.rules import (
    QUANTILE_LEVELS,
    Categories,
    Condition,
    Interval,
    Lookup,
    OneOf,
    OrderedList,
    Rule,
    RuleSet,
    Task,
    Value,
    admits_missing,
    counted,
    formula_text,
    quoted,
    requirement_text,
    value_text,
)

_MOST_NAMED = 6
# A region with more axes than this shows their table on request.
_OPEN_AXES = 12
_NARROW_LINE = 48


def features_text(rules: RuleSet) -> str:
    """Such as ``3 of 5 features`` or ``5 features and 2 formulas of them``."""
    used, given = len(rules.input_features), len(rules.column_features)
    text = counted(given, "feature")
    if used < given:
        text = f"{used:,} of {text}"
    if derived := len(rules.derived_features):
        text += f" and {counted(derived, 'formula')} of {'it' if used == 1 else 'them'}"
    if rules.windows:
        text += f", with {counted(len(rules.windows), 'window')}"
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
        yield TableBlock(("Derived feature", "Worked out as"), named, "l", "rule")


def check_blocks(
    rules: RuleSet, broken_here: Sequence[str] = (), *, in_full: bool = False
) -> Iterator[Block]:
    """Each check with the rows that break it, in training and ``here``, and its lists in full."""
    if not rules.checks:
        return
    columns = {
        "No.": [str(number) for number in range(1, len(rules.checks) + 1)],
        "Check": [check.sentence for check in rules.checks],
    }
    if all(check.broken is not None for check in rules.checks):
        columns["Broken in training"] = [f"{check.broken:,}" for check in rules.checks]
    if broken_here:
        columns["Broken here"] = list(broken_here)
    yield Heading("Checks")
    yield (
        "A row that breaks a check is rejected. A check of a sum, sign, order or match passes if a "
        "value that it needs is missing."
    )
    yield TableBlock.of_columns(columns, "rlr")
    for number, check in enumerate(rules.checks if in_full else (), start=1):
        if isinstance(check, Lookup):
            pairs = [(quoted(key), quoted(value)) for key, value in check.pairs]
            table = TableBlock((check.key, check.column), pairs, "l", "rule")
            yield Folded(f"Check {number} in full", [table])
        elif isinstance(check, OneOf) and check.is_abridged:
            yield Folded(f"Check {number} in full", [joined(map(quoted, check.values), None)])


class Family(NamedTuple):
    """Rules with the same ``conditions`` on some features. ``name`` is their class or group."""

    name: str
    ids: frozenset[int]
    conditions: list[Condition]

    @property
    def title(self) -> str:
        return f"Every rule for {self.name}" if self.name else "Every rule"


class Sharing:
    """Finds the conditions that rules share: those that accept the same values."""

    def __init__(self, rules: RuleSet) -> None:
        self._own = {rule.id: list(rule.region.conditions) for rule in rules.rules}
        self._family_of: dict[tuple[int, str], Family] = {}
        self.families: list[Family] = []
        self.common = self._share("", rules.rules)
        kin: dict[str, list[Rule]] = defaultdict(list)
        # The leaves of a tree are read one at a time.
        if rules.task is not Task.CLASSIFY:
            for rule in rules.rules:
                kin[_family_name(rules, rule)].append(rule)
        for name, members in kin.items():
            self._share(name, members)

    def _share(self, name: str, members: Sequence[Rule]) -> list[Condition]:
        if len(members) < 2:
            return []
        shared = self._own[members[0].id]
        for rule in members[1:]:
            if not shared:
                return []
            meanings = set(map(_meaning, self._own[rule.id]))
            shared = [each for each in shared if _meaning(each) in meanings]
        if shared:
            family = Family(name, frozenset(rule.id for rule in members), shared)
            self.families.append(family)
            features = {each.feature for each in shared}
            for rule in members:
                self._own[rule.id] = [c for c in self._own[rule.id] if c.feature not in features]
                self._family_of.update({(rule.id, feature): family for feature in features})
        return shared

    def own(self, rule: Rule) -> list[Condition]:
        return self._own[rule.id]

    def family(self, rule: Rule, feature: str) -> Family | None:
        """The rules with which this one shares its condition on a feature."""
        return self._family_of.get((rule.id, feature))


def _meaning(condition: Condition) -> tuple[str, str]:
    return condition.feature, requirement_text(condition)


def _family_name(rules: RuleSet, rule: Rule) -> str:
    parts = [class_name(rule.label)] if len(rules.labels) > 1 else []
    parts += [" ".join(_meaning(c)) for c in rule.region.conditions if c.feature in rules.selectors]
    return joined(parts)


def _left_out(rules: RuleSet, condition: Condition) -> list[Value] | None:
    """The training categories that a list lacks, where that is the shorter way to put it."""
    if not isinstance(condition, Categories) or condition.excluded:
        return None
    known = recorded_categories(rules, rules.by_name[condition.feature])
    if known is None or not known.issuperset(condition.values):
        return None
    lacking = sorted(known.difference(condition.values))
    return lacking if 2 * len(lacking) + 1 < len(condition.values) else None


def allows_all_known(rules: RuleSet, condition: Condition) -> bool:
    """Whether it lists every category seen in training, and so rejects only what is new."""
    return _left_out(rules, condition) == []


def exceptions_text(rules: RuleSet, condition: Condition) -> str | None:
    """Such as ``any known but 'night'``, for a list of nearly every training category."""
    lacking = _left_out(rules, condition)
    return f"any known but {joined(map(quoted, lacking), None)}" if lacking else None


def merely_known(rules: RuleSet) -> set[str]:
    """The features of which every rule asks only that the value was seen in training."""
    lenient = {each for each in rules.conditions if allows_all_known(rules, each)}
    return set.intersection(
        *({c.feature for c in rule.region.conditions if c in lenient} for rule in rules.rules)
    )


def describe_shapes(rules: RuleSet) -> list[str]:
    """A sentence or two on how to read each kind of rule that the model has."""
    return list(dict.fromkeys(rule.region.reading for rule in rules.rules))


def has_axes(rules: RuleSet) -> bool:
    """Whether any rule tests several features jointly."""
    return any(rule.region.joint_test for rule in rules.rules)


def by_support(rules: RuleSet) -> list[Rule]:
    """The rules with the best supported first. An ordered list stays as it is."""
    if isinstance(rules.body, OrderedList):
        return list(rules.rules)
    return sorted(rules.rules, key=lambda rule: -rule.rows)


def in_turn(rules: RuleSet) -> list[Rule]:
    """The best supported rules, taking each label in turn so that none crowds out the others."""
    turns = {label: count() for label in rules.labels}
    return sorted(by_support(rules), key=lambda rule: next(turns[rule.label]))


def leading_rules(rules: RuleSet, most: int) -> list[Rule]:
    """The rules to show where there is room for only so many."""
    if isinstance(rules.body, OrderedList):
        return list(rules.rules[:most])
    return sorted(in_turn(rules)[:most], key=lambda rule: (label_order(rule.label), rule.id))


def support_text(rule: Rule) -> str:
    """Such as ``48 training rows`` or ``52 training rows (48 setosa, 4 outlier)``."""
    rows = counted(round(rule.rows), "training row")
    classes = Counter({label: round(n) for label, n in rule.support}).most_common()
    if all(label == rule.label for label, _ in classes):
        return rows
    parts = [f"{n:,} {_class_name(label)}" for label, n in classes]
    if len(classes) > 3:
        rest = sum(n for _, n in classes[2:])
        parts[2:] = [f"{rest:,} in {len(classes) - 2:,} other classes"]
    return f"{rows} ({joined(parts)})"


def _class_name(label: Value) -> str:
    named = isinstance(label, str) and label[:1].isalpha()
    return value_text(label) if named else f"of class {value_text(label)}"


def condition_text(condition: Condition, *, exact: bool = False) -> str:
    """As `requirement_text`, but unless ``exact``, with long bounds and lists cut and marked."""
    if exact:
        return requirement_text(condition)
    if isinstance(condition, Categories) and len(condition.values) > _MOST_NAMED + 1:
        first = condition.values[:_MOST_NAMED]
        named = requirement_text(Categories(condition.feature, first, condition.excluded))
        more = f" and {len(condition.values) - _MOST_NAMED:,} more"
        return named + more + (", or missing" if condition.or_missing else "")
    bounds = condition.span if isinstance(condition, Interval) else ()
    if bounds and bounds[0] == bounds[1] and APPROXIMATE in (only := short_number(bounds[0])):
        return f"only {only}, or missing" if admits_missing(condition) else f"only {only}"
    both = bounds and all(map(math.isfinite, bounds))
    shown = dict(zip(bounds, told_apart(*bounds), strict=True)) if both else {}
    return requirement_text(condition, lambda bound: shown.get(bound) or short_number(bound))


class AxisCentre(NamedTuple):
    """A region's centre on one of its axes."""

    feature: str
    centre: float
    level: str

    @property
    def text(self) -> str:
        """Such as ``petal_length at ≈1.462 (low)``."""
        level = f" ({self.level})" if self.level else ""
        return f"{self.feature} at {short_number(self.centre)}{level}"


def distinctive_centres(rules: RuleSet, most: int | None = 3) -> dict[int, list[AxisCentre]]:
    """For each rule, by id, the axes that set it apart most.

    A centre stands "low" or "high" if it is outside the middle half of the reference rows.
    """
    quartiles = [QUANTILE_LEVELS.index(0.25), QUANTILE_LEVELS.index(0.75)]
    place = {name: at for at, name in enumerate(rules.names)}

    def describe_centre(name: str, centre: float) -> AxisCentre:
        if not (quantiles := rules.by_name[name].quantiles):
            return AxisCentre(name, centre, "")
        low, high = (quantiles[at] for at in quartiles)
        if centre < low:
            return AxisCentre(name, centre, "low")
        return AxisCentre(name, centre, "high" if centre > high else "")

    found = {}
    for rule, terms in zip(rules.rules, sphere_terms(rules, stored_references(rules)), strict=True):
        axes = rule.region.axes(rules.names)
        centres = zip(axes.names, axes.centre.tolist(), strict=True)
        ranked = sorted(centres, key=lambda axis: -terms[place[axis[0]]])
        found[rule.id] = [describe_centre(*axis) for axis in ranked[:most]]
    return found


def within_lines(rules: RuleSet, chosen: Sequence[Rule], most: int) -> list[Rule]:
    """The first of the ``chosen`` rules, as far as their tables fit in so many lines."""
    sharing = Sharing(rules)
    shared = sum(_lines(family.conditions) for family in sharing.families)
    totals = accumulate(
        _lines(sharing.own(rule)) + len(rule.region.axes(rules.names).names) for rule in chosen
    )
    return [rule for rule, total in zip(chosen, totals, strict=True) if shared + total <= most]


def _lines(conditions: Sequence[Condition]) -> int:
    return 3 + sum(1 + len(requirement_text(each)) // 60 for each in conditions)


def rule_cards(rules: RuleSet, chosen: Sequence[Rule], before: Sequence[Rule] = ()) -> Cards:
    """A card for each rule, then one for what they share that those ``before`` have not shown."""
    centres_of, sharing = distinctive_centres(rules), Sharing(rules)
    every_row = "every other row" if isinstance(rules.body, OrderedList) else "every row"
    families = [
        family
        for family in sharing.families
        if any(rule.id in family.ids for rule in chosen)
        and not any(rule.id in family.ids for rule in before)
    ]
    cards = [
        Card(
            f"Rule {rule.id}: {class_name(rule.label)}",
            support_text(rule) if rule.support else "",
            list(_in_full(rules, rule, sharing, centres_of[rule.id])) or [f"Accepts {every_row}."],
            anchor=f"rule-{rule.id}",
        )
        for rule in chosen
    ]
    cards += [Card(f.title, "also requires", [*_conditions(rules, f.conditions)]) for f in families]
    listed = [*map(sharing.own, chosen), *(family.conditions for family in families)]
    widths = (
        len(each.feature + (exceptions_text(rules, each) or requirement_text(each)))
        for conditions in listed
        for each in conditions
        if not allows_all_known(rules, each)
    )
    return Cards(cards, wide=max(widths, default=0) > _NARROW_LINE)


def _conditions(rules: RuleSet, conditions: Sequence[Condition]) -> Iterator[Block]:
    """A table of conditions. A list of all or most known categories is folded away."""
    head, lines, lists, lenient = ("Feature", "Must be"), [], [], []
    for each in conditions:
        exact = each.feature, requirement_text(each)
        if allows_all_known(rules, each):
            lenient.append(each.feature)
            lists.append(exact)
        elif brief := exceptions_text(rules, each):
            lines.append((each.feature, f"{brief}, or missing" if admits_missing(each) else brief))
            lists.append(exact)
        else:
            lines.append(exact)
    if lines:
        yield TableBlock(head, lines, "l", "rule")
    if lenient:
        yield Text(any_known_text(lenient), "aside")
    if lists:
        yield Folded(
            "The known values that pass", [TableBlock(("In full", head[1]), lists, "l", "rule")]
        )


def any_known_text(features: Sequence[str]) -> str:
    return f"Any value seen in training passes for {joined(features, 3)}; a new one does not."


def _in_full(
    rules: RuleSet, rule: Rule, sharing: Sharing, centres: Sequence[AxisCentre]
) -> Iterator[Block]:
    """A rule's conditions, and then its joint test with a column for each kind of parameter."""
    region, own = rule.region, sharing.own(rule)
    yield from _conditions(rules, own)
    if shared := len(region.conditions) - len(own):
        yield Text(f"{'And' if own else 'It has'} {counted(shared, 'shared condition')}.", "aside")
    if not region.joint_test:
        return
    which = "such a row" if region.conditions else "a row"
    yield f"It accepts {which} when {region.joint_test}."
    values: dict[str, dict[str, str]] = {}
    for feature, name, value, _ in region.parameters(rules.names):
        if feature is not None:
            values.setdefault(feature, {})[name.capitalize()] = value_text(value)
    head = list(dict.fromkeys(name for named in values.values() for name in named))
    lines = [[name, *(named.get(each, "") for each in head)] for name, named in values.items()]
    table = TableBlock(["Feature", *head], lines, layout="rule")
    if len(lines) > _OPEN_AXES:
        yield Text(f"Set apart most by {joined(each.text for each in centres)}.", "aside")
        yield Folded(f"{joined(head).capitalize()} of {len(lines):,} features", [table])
    elif lines:
        yield table
