"""What rules have in common, so that it is stated once, and what tells each of them apart."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rulebox.report.wording import class_name, joined
from rulebox.rules import Categories, Condition, Rule, RuleSet, requirement_text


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


def allows_all_known(rules: RuleSet, condition: Condition) -> bool:
    """Whether it lists every category seen in training, and so rejects only what is new."""
    if not isinstance(condition, Categories) or condition.excluded or len(condition.values) < 2:
        return False
    reference = rules.features[rules.names.index(condition.feature)].reference
    return reference is not None and set(condition.values) == dict(reference.counts).keys()


def merely_known(rules: RuleSet) -> set[str]:
    """The features of which every rule asks only that the value was seen in training."""
    lenient = {each for each in rules.conditions if allows_all_known(rules, each)}
    return set.intersection(
        *({c.feature for c in rule.region.conditions if c in lenient} for rule in rules.rules)
    )
