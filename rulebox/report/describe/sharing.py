"""What rules have in common, so that it is stated once, and what tells each of them apart."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rulebox.report.wording import class_name, joined, quoted
from rulebox.rules import Categories, Condition, Feature, Rule, RuleSet, Value, requirement_text


class Family(NamedTuple):
    """Rules with the same ``conditions`` on some features. Their ``name`` follows "rule"."""

    name: str
    ids: frozenset[int]
    conditions: list[Condition]

    @property
    def title(self) -> str:
        return f"Every rule {self.name}".strip()


class Sharing:
    """Conditions count as the same if they accept the same values, whatever their margins."""

    def __init__(self, rules: RuleSet) -> None:
        self._own = {rule.id: list(rule.region.conditions) for rule in rules.rules}
        self._family_of: dict[tuple[int, str], Family] = {}
        self.families: list[Family] = []
        self.common = self._share("", rules.rules)
        kin: dict[str, list[Rule]] = defaultdict(list)
        # The leaves of a tree are read one at a time.
        for rule in rules.rules if rules.provenance.task != "closed-set" else ():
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
    parts = [class_name(rule.label)] * (len(rules.labels) > 1)
    parts += [" ".join(_meaning(c)) for c in rule.region.conditions if c.feature == rules.selector]
    return f"for {joined(parts)}" if parts else ""


def known_categories(rules: RuleSet, feature: Feature) -> set[Value] | None:
    """Every category seen in training. None if only the commonest are on record."""
    if feature.reference is None:
        return None
    counts = dict(feature.reference.counts)
    present = (rules.provenance.rows or 0) * (1 - feature.reference.missing_rate)
    return set(counts) if sum(counts.values()) > present - 0.5 else None


def _left_out(rules: RuleSet, condition: Condition) -> list[Value] | None:
    """The training categories that a list lacks, where that is the shorter way to put it."""
    if not isinstance(condition, Categories) or condition.excluded:
        return None
    known = known_categories(rules, rules.features[rules.names.index(condition.feature)])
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
