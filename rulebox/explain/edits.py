"""Change a rule set's conditions by hand, and count its figures again."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from rulebox.convert.converters import to_rules
from rulebox.convert.known_range import check_rows
from rulebox.measure.recounting import measure_again
from rulebox.rules import (
    Categories,
    Condition,
    Feature,
    InputError,
    Interval,
    Rule,
    RuleSet,
    Tidying,
    check_edit,
    fields_without_figures,
    formula_inputs,
    listed,
    requirement_text,
    uncounted,
    with_edits,
)

_MOST_RULES_NAMED = 8


def edit_rules(
    rules: RuleSet,
    wanted: Sequence[Interval | Categories] = (),
    dropped: Collection[str] = (),
    rule_id: int | None = None,
) -> RuleSet:
    """Set the ``wanted`` bounds and categories, and drop features, in one rule or in all.

    A column that is dropped from all takes its checks with it. ``check 3`` names a single check.
    """
    if rules.checks and rule_id is None:
        rules, dropped = _drop_checks(rules, dropped)
    ids = [rule.id for rule in rules.rules]
    if rule_id is not None and rule_id not in ids:
        raise InputError(f"there is no rule {rule_id}; the rules are {listed(ids)}")
    chosen = [rule for rule in rules.rules if rule_id in (None, rule.id)]
    used = {name for rule in chosen for name in rule.region.features(rules.names)}
    dropped = _with_their_formulas(rules, dropped, used)
    named = [*(condition.feature for condition in wanted), *dropped]
    if repeated := {name for name in named if named.count(name) > 1}:
        raise InputError(f"{listed(sorted(repeated))} is edited twice; give one change for each")
    check_edit(rules, dropped, every_rule=len(chosen) == len(rules))
    if idle := [name for name in dropped if name not in used]:
        which = "no rule uses" if rule_id is None else f"rule {rule_id} does not use"
        raise InputError(f"{which} {listed(idle)}, so there is nothing to drop")
    changed = {rule.id: _edit_rule(rules, rule, wanted, dropped) for rule in chosen}
    changes = list(_describe_changes(rules, chosen, list(changed.values()), named))
    if not changes:
        return rules
    try:
        return with_edits(rules, [changed.get(rule.id, rule) for rule in rules.rules], changes)
    except InputError as error:
        raise InputError(f"the edit cannot be made: {error}") from None


def _drop_checks(rules: RuleSet, dropped: Collection[str]) -> tuple[RuleSet, list[str]]:
    """The rules without the checks that are named or read a named column, and the names left."""
    tested = {feature.name for feature in (*rules.tested_features, *rules.measured_features)}
    kept, edits, found = [], [], set()
    for number, check in enumerate(rules.checks, start=1):
        if names := {f"check {number}", check.sentence, *check.columns}.intersection(dropped):
            edits.append(f"Check dropped: {check.sentence}.")
            found |= names
        else:
            kept.append(check)
    left = [name for name in dropped if name in tested or name not in found]
    if not edits:
        return rules, left
    fields = fields_without_figures(rules, *edits) | {"checks": uncounted(kept)}
    return replace(rules, **fields), left


def with_tidyings(rules: RuleSet, tidyings: Mapping[str, Tidying]) -> RuleSet:
    """The rules, with another tidying of the cells of some columns."""
    changes = [
        f"In {name!r}, {fact}."
        for name, tidying in tidyings.items()
        for fact in tidying.facts()
        if fact not in rules.tidyings.get(name, Tidying()).facts()
    ]
    wanted = {name: each for name, each in {**rules.tidyings, **tidyings}.items() if each.facts()}
    if wanted == rules.tidyings:
        return rules
    fields = fields_without_figures(rules, *changes or ["Codes for no value were removed."])
    fields["features"] = tuple(replace(f, tidying=wanted.get(f.name)) for f in fields["features"])
    if reading := rules.provenance.reading:
        # Its codes would stand in for those of the features, if none were left.
        fields["provenance"] = replace(fields["provenance"], reading=replace(reading, missing=()))
    return replace(rules, **fields)


def _with_their_formulas(rules: RuleSet, dropped: Collection[str], used: set[str]) -> list[str]:
    """The features to drop, with each formula or window that would go on reading one of them."""
    inputs = {f.name: formula_inputs(f.formula) for f in rules.features if f.formula is not None}
    inputs |= {name: (w.of, *inputs.get(w.of, ())) for name, w in rules.windows.items()}
    formulas = [f for f in inputs if f in used and not set(dropped).isdisjoint(inputs[f])]
    only_in_formulas = {name for formula in formulas for name in inputs[formula]} - used
    columns = [name for name in dropped if name not in only_in_formulas]
    return [*columns, *(formula for formula in formulas if formula not in dropped)]


def feature_named(rules: RuleSet, name: str) -> Feature:
    if name not in rules.names:
        raise InputError(f"the rules have no feature {name!r}; they have {listed(rules.names)}")
    return rules.by_name[name]


def _edit_rule(
    rules: RuleSet, rule: Rule, wanted: Sequence[Interval | Categories], dropped: Collection[str]
) -> Rule:
    conditions = {c.feature: c for c in rule.region.conditions if c.feature not in dropped}
    for new in wanted:
        feature = feature_named(rules, new.feature)
        conditions[new.feature] = _reset(conditions.get(new.feature), new, feature)
    kept = [name for name in rules.names if name not in dropped]
    region = rule.region.rearranged(rules.names, kept).rearranged(kept, rules.names)
    region = region.with_conditions(conditions.values())
    if rule.region.features(rules.names) and not region.features(rules.names):
        raise InputError(f"rule {rule.id} would test nothing and accept every row; drop less")
    return replace(rule, region=region)


def _reset(old: Condition | None, new: Interval | Categories, feature: Feature) -> Condition:
    """New bounds or values. The units of margin and the answer for a missing value stay."""
    match old, new:
        case Interval() as was, Interval(low=low, high=high):
            return replace(
                was,
                low=low,
                high=high,
                low_is_limit=was.low_is_limit and low == was.low,
                high_is_limit=was.high_is_limit and high == was.high,
                low_margin=was.low_margin if low == was.low else 0.0,
                high_margin=was.high_margin if high == was.high else 0.0,
            )
        case Categories() as listing, Categories(values=values):
            if not listing.excluded and set(values) == set(listing.values):
                return listing
            return replace(listing, values=values, excluded=False)
        case _, Interval():
            scale = (feature.reference and feature.reference.sd) or 1.0
            return replace(
                new, low_scale=scale, high_scale=scale, or_missing=feature.window is not None
            )
    return new


def _describe_changes(
    rules: RuleSet, before: Sequence[Rule], after: Sequence[Rule], names: Sequence[str]
) -> Iterator[str]:
    """A sentence for each change, which rules share if it is the same in each."""
    for name in names:
        ids: dict[tuple[str, str], list[int]] = {}
        for old, new in zip(before, after, strict=True):
            was, now = (_requirement_on(rules, rule, name) for rule in (old, new))
            if was != now:
                ids.setdefault((was, now), []).append(old.id)
        for (was, now), which in ids.items():
            noun = "Rule" if len(which) == 1 else "Rules"
            yield f"{noun} {listed(which, _MOST_RULES_NAMED)}: {name} was {was}, and is now {now}."


def _requirement_on(rules: RuleSet, rule: Rule, name: str) -> str:
    parts = [requirement_text(c) for c in rule.region.conditions if c.feature == name]
    if name in rule.region.axes(rules.names).names:
        parts.append("part of the distance")
    return " and ".join(parts) or "not tested"


def recount(rules: RuleSet, X: Any, y: Any = None, *, as_is: bool = False) -> RuleSet:
    """The same rules, with support, coverage and reference statistics measured on ``X``.

    Rules that were edited have no such figures until they are recounted. They go on saying that
    they were edited, in ``provenance.edits``.

    Parameters
    ----------
    rules : RuleSet
        Or a fitted model that `to_rules` takes.
    X : array or data frame of shape (n_rows, n_features)
        Best of all, recent rows that the rules were not learned from.
    y : array of shape (n_rows,), optional
        The true labels, spelt as in ``rules.labels``. Rows of any other label, or of none, do not
        count towards coverage. Without ``y``, every row is one that the rules should accept.
        A regressor's figures do not depend on ``y``.
    as_is : bool, default=False
        Take the rows even if they lie far outside all that another library's model knows.

    Returns
    -------
    RuleSet
    """
    rules = to_rules(rules)
    check_rows(rules, X, as_is)
    return measure_again(rules, X, y)
