"""Subgroups of the rows, and whether the rules treat one worse than the others."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from rulebox.measure.answers import AnswerKey, ErrorKind, adverse_label, label_order
from rulebox.measure.shares import (
    CheckAnswer,
    Effect,
    Estimate,
    Proportion,
    jeffreys_share,
    pool_shares,
    ratio_interval,
)
from rulebox.rules import InputError, Value, number_text

# Rows by their true label, if any, and the answer given.
AnswerCounts: TypeAlias = Counter[tuple[Value | None, Value]]
# Rows by their group, true label and answer.
GroupCounts: TypeAlias = Counter[tuple[Value | None, Value | None, Value]]
Key = TypeVar("Key")

# Fewer rows could give one of them away. It is the usual least cell size in published statistics.
FEWEST_ROWS = 5
POOLED = "(the smallest, together)"
NO_GROUP = "(missing)"
# With millions of rows any gap is beyond chance, so it must also be large enough to matter: two
# points, and a quarter more bad outcomes.
_LEAST_GAP = 0.02
_LEAST_RATIO = 1.25
# A group whose interval reaches this far past the other rows could hide a large gap.
_LARGE_GAP = 0.2
# With fewer rows of its label elsewhere, a row has no like rows to be set against.
_FEWEST_PEERS = 10

# The four-fifths rule of thumb. A ratio is cleared only if it is shown to be near that or above.
LEAST_ACCEPTANCE_RATIO = 0.8
_LOW_ACCEPTANCE_RATIO = 0.75
_FEWEST_IN_BEST_GROUP = 30


class Grouping(NamedTuple):
    """Each value is a group or, with ``cuts``, each band of numbers. A cut starts a band."""

    column: str
    cuts: tuple[float, ...] = ()

    @classmethod
    def parse(cls, text: str, columns: Collection[str]) -> "Grouping":
        """Read ``COL`` or ``COL:CUT,CUT``. A column's own name may hold a colon."""
        column, colon, given = text.rpartition(":")
        if text in columns or not colon:
            return cls(text)
        try:
            cuts = sorted({float(cut) for cut in given.split(",")})
        except ValueError:
            cuts = [math.nan]
        if not all(map(math.isfinite, cuts)):
            raise InputError(
                f"--group {text!r} is neither a column nor a column with numbers to cut it at, "
                "such as age:30,50"
            )
        return cls(column, tuple(cuts))

    @property
    def bands(self) -> list[str]:
        if not (cuts := [number_text(cut) for cut in self.cuts]):
            return []
        between = (f"{low} to under {high}" for low, high in pairwise(cuts))
        return [f"under {cuts[0]}", *between, f"{cuts[-1]} or more"]

    def in_order(self, sizes: Mapping[Value, int]) -> list[Value]:
        """The groups as they are shown: bands in order, and otherwise the largest first."""
        by_size = sorted(sizes, key=lambda group: (-sizes[group], label_order(group)))
        return [group for group in dict.fromkeys([*self.bands, *by_size]) if group in sizes]

    def groups_of(self, values: NDArray[Any]) -> list[Value | None]:
        if not self.cuts:
            return list(values)
        numbers = values.astype(float)
        bands = np.array(self.bands, dtype=object)[np.digitize(numbers, self.cuts)]
        bands[np.isnan(numbers)] = None
        return list(bands)


def pool_rare(
    counts: Mapping[Key, int], private: bool, keep: Collection[Key] = ()
) -> dict[Key, Key | str]:
    """The name to show for each value. In a private report the rare ones share a name.

    A pool that is itself too small takes in the next smallest value, since leaving it out would
    not help: it could be worked out from the total.
    """
    names: dict[Key, Key | str] = {value: value for value in counts}
    if not private:
        return names
    pool = 0
    for value in sorted(counts, key=counts.__getitem__):
        if value not in keep and (counts[value] < FEWEST_ROWS or 0 < pool < FEWEST_ROWS):
            names[value] = POOLED
            pool += counts[value]
    return names


class Criterion(NamedTuple):
    """What groups are compared on: a kind of error, acceptance, or giving one ``answer``."""

    kind: ErrorKind | Literal["accepted", "answered"]
    answer: Value | None = None

    @property
    def is_error(self) -> bool:
        return self.kind not in ("accepted", "answered")

    def holds(self, key: AnswerKey, label: Value | None, answer: Value) -> bool | None:
        """Whether such a row is a hit. None if it does not count either way."""
        if self.kind == "accepted":
            return answer != key.rules.rejected_label
        if self.kind == "answered":
            return answer == self.answer
        return None if label is None else key.grade(label, answer).is_error(self.kind)


class Gap(NamedTuple):
    """A group's share, and that of the other rows if they had the group's mix of true labels.

    ``unmatched`` rows of the group have a label that the others all but lack. With any, errors are
    compared whatever the mix, and any other criterion leaves them out. The 95% interval of the gap
    reaches ``doubt`` past its size.
    """

    group: Value
    criterion: Criterion
    rows: int
    here: Estimate
    elsewhere: Estimate
    unmatched: int
    doubt: float

    @property
    def ratio_interval(self) -> tuple[float, float]:
        return ratio_interval(self.here, self.elsewhere)

    @property
    def size(self) -> float:
        """How much worse the group fares."""
        excess = self.here.value - self.elsewhere.value
        return excess if self.criterion.is_error else -excess

    @property
    def is_clear(self) -> bool:
        low, high = self.ratio_interval
        usual = self.elsewhere.value if self.criterion.is_error else 1 - self.elsewhere.value
        beyond_chance = low > 1 if self.criterion.is_error else high < 1
        return beyond_chance and self.size >= max(_LEAST_GAP, usual * (_LEAST_RATIO - 1))

    @property
    def most(self) -> float:
        return self.size + self.doubt


class AcceptanceRatio(NamedTuple):
    """A group's accepted rows against those of the ``best`` group, whatever their true labels."""

    group: Value
    best: Value
    here: Proportion
    there: Proportion
    comparisons: int

    @property
    def value(self) -> float:
        return self.here.share.value / self.there.share.value

    @property
    def interval(self) -> tuple[float, float]:
        return ratio_interval(self.here.share, self.there.share)

    @property
    def answer(self) -> CheckAnswer:
        widened = (jeffreys_share(*each, self.comparisons) for each in (self.here, self.there))
        shortfall = Effect(1 - self.value, 1 - self.interval[0], ratio_interval(*widened)[1] < 1)
        return shortfall.answer(1 - LEAST_ACCEPTANCE_RATIO + 1e-9, 1 - _LOW_ACCEPTANCE_RATIO)


@dataclass(frozen=True)
class Subgroups:
    """One column's groups, in the order to show them, and each against the rest.

    Where a class is adverse, ``ratios`` has one for each group but the best, the lowest first.
    """

    column: str
    counts: Mapping[Value, AnswerCounts]
    criteria: list[Criterion]
    gaps: list[Gap]
    ratios: list[AcceptanceRatio]

    @cached_property
    def clear(self) -> list[Gap]:
        """The widest clear gap of each group that has one, widest first."""
        widest: dict[Value, Gap] = {}
        for gap in sorted(self.gaps, key=lambda gap: -gap.size):
            if gap.is_clear:
                widest.setdefault(gap.group, gap)
        return list(widest.values())

    @cached_property
    def uncertain(self) -> list[Value]:
        """The groups that could hide a large gap, or whose errors could not all be compared."""
        errors = {each for each in self.criteria if each.is_error} or set(self.criteria)
        compared = Counter(gap.group for gap in self.gaps if gap.criterion in errors)
        wide = {gap.group for gap in self.gaps if gap.most > _LARGE_GAP}
        return [g for g in self.counts if g in wide or compared[g] < max(len(errors), 1)]

    @cached_property
    def unmatched(self) -> dict[Value, int]:
        """By group, the rows that have no like rows in the other groups."""
        rows: Counter[Value] = Counter()
        for gap in self.gaps:
            if gap.criterion.is_error:
                rows[gap.group] += gap.unmatched
        return +rows


def compare_groups(
    key: AnswerKey, whole: AnswerCounts, groups: Mapping[Grouping, GroupCounts], private: bool
) -> list[Subgroups]:
    """Set each group of each column against the other rows, allowing for all the comparisons."""
    labelled = any(label is not None for label, _ in whole)

    def by_label(counts: AnswerCounts, criterion: Criterion) -> dict[Value | None, Proportion]:
        hits: Counter[Value | None] = Counter()
        rows: Counter[Value | None] = Counter()
        for (label, answer), count in counts.items():
            is_hit = criterion.holds(key, label, answer)
            if is_hit is None or (labelled and label is None):
                continue
            rows[label] += count
            if is_hit:
                hits[label] += count
        return {label: Proportion(hits[label], rows[label]) for label in rows}

    columns = {each.column: _by_group(each, counts, private) for each, counts in groups.items()}
    totals = {each: by_label(whole, each) for each in _criteria(key, whole, labelled)}
    totals = {criterion: total for criterion, total in totals.items() if total}
    comparisons = len(totals) * sum(map(len, columns.values()))
    found = []
    for column, members in columns.items():
        gaps = []
        for group, counts in members.items():
            for criterion, total in totals.items():
                if gap := _gap(group, criterion, by_label(counts, criterion), total, comparisons):
                    gaps.append(gap)
        ratios = _acceptance_ratios(members, adverse_label(key.rules), len(columns))
        found.append(Subgroups(column, members, list(totals), gaps, ratios))
    return found


def _acceptance_ratios(
    groups: Mapping[Value, AnswerCounts], adverse: Value | None, columns: int
) -> list[AcceptanceRatio]:
    if adverse is None:
        return []
    accepted = {}
    for group, counts in groups.items():
        hits = sum(count for (_, answer), count in counts.items() if answer != adverse)
        accepted[group] = Proportion(hits, counts.total())
    # A small group is often the best by luck alone.
    least = min(_FEWEST_IN_BEST_GROUP, *sorted(each.rows for each in accepted.values())[-2:])
    large = [group for group, count in accepted.items() if count.rows >= least]
    best = max(large, key=lambda group: accepted[group].share.value)
    there, pairs = accepted.pop(best), columns * math.comb(len(groups), 2)
    if not there.hits:
        return []
    ratios = [AcceptanceRatio(group, best, here, there, pairs) for group, here in accepted.items()]
    return sorted(ratios, key=lambda ratio: ratio.value)


def _by_group(grouping: Grouping, counts: GroupCounts, private: bool) -> dict[Value, AnswerCounts]:
    sizes: Counter[Value] = Counter()
    for (group, _, _), count in counts.items():
        sizes[NO_GROUP if group is None else group] += count
    name_of = pool_rare(sizes, private)
    groups: dict[Value, AnswerCounts] = defaultdict(Counter)
    for (group, label, answer), count in counts.items():
        groups[name_of[NO_GROUP if group is None else group]][label, answer] += count
    order = grouping.in_order({group: rows.total() for group, rows in groups.items()})
    return {group: groups[group] for group in order}


def _criteria(key: AnswerKey, whole: AnswerCounts, labelled: bool) -> Iterator[Criterion]:
    rules = key.rules
    if any(answer == rules.rejected_label for _, answer in whole):
        yield Criterion("accepted")
    if labelled:
        yield from map(Criterion, key.error_kinds)
        if len(rules.labels) == 2:
            # Leaning towards one answer adds errors of one kind and removes those of the other.
            yield from (Criterion("answered", label) for label in rules.labels)


def _gap(
    group: Value,
    criterion: Criterion,
    inside: Mapping[Value | None, Proportion],
    overall: Mapping[Value | None, Proportion],
    comparisons: int,
) -> Gap | None:
    """Set the group against like rows elsewhere, as far as it has any."""
    rest = {label: _less(total, inside.get(label)) for label, total in overall.items()}
    matched = [k for k, own in inside.items() if rest[k].rows >= min(_FEWEST_PEERS, own.rows)]
    pairs = [(inside[label], rest[label]) for label in matched]
    unmatched = _total(own for label, own in inside.items() if label not in matched)
    if criterion.is_error and unmatched.rows and (others := _total(rest.values())).rows:
        pairs = [(_total(inside.values()), others)]
    if not pairs:
        return None
    counted = _total(own for own, _ in pairs)
    here, like = counted.share, pool_shares([(own.rows, peers.share) for own, peers in pairs])
    if not criterion.is_error:
        here, like = here.complement, like.complement
    doubt = math.hypot(here.high - here.value, like.value - like.low)
    widened = [(own.rows, jeffreys_share(*peers, comparisons)) for own, peers in pairs]
    shares = jeffreys_share(*counted, comparisons), pool_shares(widened)
    return Gap(group, criterion, counted.rows, *shares, unmatched.rows, doubt)


def _total(counts: Iterable[Proportion]) -> Proportion:
    parts = list(counts)
    return Proportion(sum(each.hits for each in parts), sum(each.rows for each in parts))


def _less(whole: Proportion, part: Proportion | None) -> Proportion:
    return Proportion(whole.hits - part.hits, whole.rows - part.rows) if part else whole
