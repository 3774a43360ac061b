"""How the data differs from the rows that the rules were learned on."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from rulebox.measure.shares import share, share_among
from rulebox.measure.statistics import recorded_categories
from rulebox.measure.tally import FeatureCounts, Tally
from rulebox.rules import Feature, RuleSet, Value

# With millions of rows any difference is significant, so it must also be large enough to matter.
_LEAST_SHIFT = 0.01
_LEAST_ROWS = 3


@dataclass(frozen=True)
class Shift:
    feature: str
    then: float
    now: float


def _compared(tally: Tally) -> FeatureCounts:
    """The rows to set against the training rows. Known faults are meant to differ from those."""
    return tally.normal if tally.labelled else tally.overall


def rejection_shifts(tally: Tally) -> list[Shift]:
    """The features for which clearly more or fewer rows are rejected than in training."""
    used, coverage = tally.rules.blamed_features, tally.rules.provenance.coverage
    rates = {f.name: f.reference.rejection_rate for f in used if f.reference}
    # Rules fit their own training rows best. The held-out rows show by how much.
    held_out = 1 - coverage.estimate if coverage and coverage.rows else 0.0
    optimism = max(held_out - sum(rate or 0 for rate in rates.values()), 0.0)
    blamed = _compared(tally).blamed
    return _shifts(tally, rates, blamed) if _shifts(tally, rates, blamed, optimism) else []


def missing_shifts(tally: Tally) -> list[Shift]:
    """The features that clearly more or fewer rows lack than in training."""
    used = tally.rules.used_features
    rates = {f.name: f.reference.missing_rate for f in used if f.reference}
    return _shifts(tally, rates, _compared(tally).missing)


def _shifts(
    tally: Tally, rates: Mapping[str, float | None], counts: Counter[str], expected_rise: float = 0
) -> list[Shift]:
    trained_on, rows = tally.rules.provenance.described_rows, _compared(tally).rows
    moved = []
    for name, rate in rates.items():
        if rate is not None and rows:
            then = share_among(rate * trained_on, trained_on, len(rates))
            now = share_among(counts[name], rows, len(rates))
            beyond_chance = now.low > then.high + expected_rise or now.high < then.low
            if beyond_chance and abs(now.value - rate) >= max(_LEAST_SHIFT, _LEAST_ROWS / rows):
                moved.append(Shift(name, rate, now.value))
    return sorted(moved, key=lambda shift: -abs(shift.now - shift.then))


def unseen_categories(tally: Tally) -> dict[str, Counter[Value]]:
    """By feature, the rows in each new category, wherever all the old ones are on record."""
    return _unseen(tally.rules, tally.overall)


def unseen_is_common(tally: Tally) -> bool:
    """Whether new categories are more than the odd rare value that any sample lacks."""
    counts = _compared(tally)
    unseen = _unseen(tally.rules, counts).values()
    return any(
        each.total() >= _LEAST_ROWS and share(each.total(), counts.rows).low > _LEAST_SHIFT
        for each in unseen
    )


def _unseen(rules: RuleSet, among: FeatureCounts) -> dict[str, Counter[Value]]:
    found = {}
    for feature in rules.used_features:
        if (known := _training_categories(rules, feature)) is not None:
            counts = among.categories[feature.name]
            found[feature.name] = Counter({v: n for v, n in counts.items() if v not in known})
    return {name: counts for name, counts in found.items() if counts}


def _training_categories(rules: RuleSet, feature: Feature) -> set[Value] | None:
    if feature.kind != "category":
        return None
    if (known := recorded_categories(rules, feature)) is not None:
        return known
    return rules.listed_categories(feature.name)
