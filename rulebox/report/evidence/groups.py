"""Subgroups of the rows, and whether the rules treat one worse than the others."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from rulebox.measure.shares import Estimate, jeffreys_share, pool_shares, ratio_interval
from rulebox.report.evidence.tally import AnswerKey, Tally
from rulebox.report.grouping import Grouping
from rulebox.report.privacy import pooled
from rulebox.report.wording import is_detector, label_order, quoted
from rulebox.rules import Value

# Rows by their true label, if any, and the answer given.
Counts: TypeAlias = Counter[tuple[Value | None, Value]]

_NO_GROUP = "(missing)"
# With millions of rows any gap is beyond chance, so it must also be large enough to matter: two
# points, and a quarter more bad outcomes.
_LEAST_GAP = 0.02
_LEAST_RATIO = 1.25
# A group whose interval reaches this far past the other rows could hide a large gap.
_LARGE_GAP = 0.2


class Measure(NamedTuple):
    """A share of the rows whose true label it ``covers``: those whose answer ``counts``."""

    name: str
    covers: Callable[[Any], bool]
    counts: Callable[[Any, Value], bool]
    is_error: bool


class Gap(NamedTuple):
    """A group's share, and that of the other rows if they had the group's mix of true labels."""

    group: Value
    measure: Measure
    rows: int
    here: Estimate
    elsewhere: Estimate

    @property
    def ratio_interval(self) -> tuple[float, float]:
        return ratio_interval(self.here, self.elsewhere)

    @property
    def size(self) -> float:
        """How much worse the group fares."""
        return (self.here.value - self.elsewhere.value) * (1 if self.measure.is_error else -1)

    @property
    def is_clear(self) -> bool:
        low, high = self.ratio_interval
        usual = self.elsewhere.value if self.measure.is_error else 1 - self.elsewhere.value
        beyond_chance = low > 1 if self.measure.is_error else high < 1
        return beyond_chance and self.size >= max(_LEAST_GAP, usual * (_LEAST_RATIO - 1))

    @property
    def could_be_large(self) -> bool:
        worst = self.here.high if self.measure.is_error else self.here.low
        return abs(worst - self.elsewhere.value) > _LARGE_GAP


@dataclass(frozen=True)
class Subgroups:
    """One column's groups, in the order to show them, and each against the rest."""

    column: str
    counts: Mapping[Value, Counts]
    gaps: list[Gap]

    @cached_property
    def clear(self) -> list[Gap]:
        """The widest clear gap of each group that has one, widest first."""
        widest: dict[Value, Gap] = {}
        for gap in sorted(self.gaps, key=lambda gap: -gap.size):
            if gap.is_clear:
                widest.setdefault(gap.group, gap)
        return list(widest.values())


def compare_groups(tally: Tally, private: bool) -> list[Subgroups]:
    whole = tally.by("label", "answer")
    columns = {each.column: _by_group(tally, each, private) for each in tally.groups}
    measures = list(_measures(tally.key, whole))
    comparisons = len(measures) * sum(map(len, columns.values()))
    totals = [_by_label(whole, measure) for measure in measures]
    found = []
    for column, groups in columns.items():
        gaps = (
            _gap(group, measure, _by_label(counts, measure), total, comparisons)
            for group, counts in groups.items()
            for measure, total in zip(measures, totals, strict=True)
        )
        found.append(Subgroups(column, groups, [gap for gap in gaps if gap]))
    return found


def _by_group(tally: Tally, grouping: Grouping, private: bool) -> dict[Value, Counts]:
    sizes: Counter[Value] = Counter()
    for (group, _, _), count in tally.groups[grouping].items():
        sizes[_NO_GROUP if group is None else group] += count
    name_of = pooled(sizes, private)
    groups: dict[Value, Counts] = defaultdict(Counter)
    for (group, label, answer), count in tally.groups[grouping].items():
        groups[name_of[_NO_GROUP if group is None else group]][label, answer] += count
    by_size = sorted(groups, key=lambda group: (-groups[group].total(), label_order(group)))
    return {group: groups[group] for group in (*grouping.bands, *by_size) if group in groups}


def _measures(key: AnswerKey, whole: Counts) -> Iterator[Measure]:
    rules, rejected = key.rules, key.rules.rejected_label
    labelled = any(label is not None for label, _ in whole)

    def usable(label: Value | None) -> bool:
        return (label is not None) == labelled

    def is_wrong(label: Value, answer: Value) -> bool:
        return answer != key.expected(label)

    def is_fault(label: Value) -> bool:
        return usable(label) and key.expected(label) == rejected

    if any(answer == rejected for _, answer in whole):
        yield Measure("Accepted", usable, lambda _, answer: answer != rejected, False)
    if labelled and is_detector(rules):
        yield Measure("False alarms", lambda k: usable(k) and not is_fault(k), is_wrong, True)
        yield Measure("Missed faults", is_fault, is_wrong, True)
    elif labelled:
        yield Measure("Wrong answers", usable, is_wrong, True)
        if len(rules.labels) == 2:
            # Leaning towards one answer adds errors of one kind and removes those of the other.
            first = rules.labels[0]
            yield Measure(f"Answered {quoted(first)}", usable, lambda _, a: a == first, False)


def _by_label(counts: Counts, measure: Measure) -> tuple[Counter[Any], Counter[Any]]:
    hits: Counter[Any] = Counter()
    rows: Counter[Any] = Counter()
    for (label, answer), count in counts.items():
        if measure.covers(label):
            rows[label] += count
            hits[label] += count * measure.counts(label, answer)
    return hits, rows


def _gap(
    group: Value,
    measure: Measure,
    inside: tuple[Counter[Any], Counter[Any]],
    overall: tuple[Counter[Any], Counter[Any]],
    comparisons: int,
) -> Gap | None:
    """Like is set against like, so a label that lives in this group alone is left out."""
    (hits, rows), (all_hits, all_rows) = inside, overall
    labels = [label for label in rows if all_rows[label] > rows[label]]
    if not labels:
        return None
    compared = sum(rows[label] for label in labels)
    here = jeffreys_share(sum(hits[label] for label in labels), compared, comparisons)
    others = []
    for label in labels:
        other = all_hits[label] - hits[label], all_rows[label] - rows[label]
        others.append((rows[label], jeffreys_share(*other, comparisons)))
    return Gap(group, measure, compared, here, pool_shares(others))
