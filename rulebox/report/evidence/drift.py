"""How the data differs from the rows that the rules were learned on."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from rulebox.report.estimates import share
from rulebox.report.evidence.tally import Tally
from rulebox.rules import Categories, Feature, RuleSet, Value

# With millions of rows any difference is significant, so it must also be large enough to matter.
_LEAST_SHIFT = 0.01
_LEAST_ROWS = 3


@dataclass(frozen=True)
class Shift:
    feature: str
    then: float
    now: float


def rejection_shifts(tally: Tally) -> list[Shift]:
    used = tally.rules.used_features
    rates = {f.name: f.reference.rejection_rate for f in used if f.reference}
    return _shifts(tally, rates, tally.blamed)


def missing_shifts(tally: Tally) -> list[Shift]:
    used = tally.rules.used_features
    rates = {f.name: f.reference.missing_rate for f in used if f.reference}
    return _shifts(tally, rates, tally.missing)


def _shifts(tally: Tally, rates: Mapping[str, float | None], counts: Counter[str]) -> list[Shift]:
    trained_on = tally.rules.provenance.rows or 0
    moved = []
    for name, rate in rates.items():
        if rate is not None:
            then, now = share(rate * trained_on, trained_on), share(counts[name], tally.rows)
            least = max(_LEAST_SHIFT, _LEAST_ROWS / tally.rows)
            if now.differs_from(then) and abs(now.value - rate) >= least:
                moved.append(Shift(name, rate, now.value))
    return sorted(moved, key=lambda shift: -abs(shift.now - shift.then))


def unseen_categories(tally: Tally) -> dict[str, Counter[Value]]:
    """By feature, the rows in each new category, wherever all the old ones are on record."""
    rules, found = tally.rules, {}
    for feature in rules.used_features:
        if (known := _training_categories(rules, feature)) is not None:
            counts = tally.categories[feature.name]
            found[feature.name] = Counter({v: n for v, n in counts.items() if v not in known})
    return {name: counts for name, counts in found.items() if counts}


def _training_categories(rules: RuleSet, feature: Feature) -> set[Value] | None:
    if feature.kind != "category":
        return None
    if feature.reference is not None:
        counts = dict(feature.reference.counts)
        present = (rules.provenance.rows or 0) * (1 - feature.reference.missing_rate)
        if sum(counts.values()) > present - 0.5:
            return set(counts)
    conditions = [
        condition
        for rule in rules.rules
        for condition in rule.region.conditions
        if isinstance(condition, Categories) and condition.feature == feature.name
    ]
    # A tree that refuses new categories lists each old one in some leaf.
    if rules.provenance.task != "closed-set" or any(each.excluded for each in conditions):
        return None
    return {value for condition in conditions for value in condition.values}
