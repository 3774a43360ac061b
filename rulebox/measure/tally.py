"""One pass over the data: counts of every row, and samples to draw and to explain."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, is_missing
from rulebox.engine.evaluator import Decisions, evaluator
from rulebox.measure.answers import AnswerKey, Confusion, predicted_values, two_way_score
from rulebox.measure.groups import GroupCounts, Grouping, pool_rare
from rulebox.measure.overlap import LeafCounts, TrainingOverlap, overlap_of_sample
from rulebox.measure.periods import Calendar, Timeline
from rulebox.measure.ranking import ScoredRows
from rulebox.measure.residuals import Residuals
from rulebox.measure.rows import Reservoir, Rows
from rulebox.measure.shares import Proportion
from rulebox.measure.statistics import (
    are_training_rows,
    data_hash,
    row_hashes,
    rows_inside,
)
from rulebox.rules import Floats, InputError, RuleSet, Value

# The rows that expect each answer. Those without a label expect None.
_Expecting: TypeAlias = dict[Value | None, NDArray[np.bool_]]

_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 4_000_000
_FEWEST_OF_A_CLASS = 50
_REJECTED_ROWS = 200
_MOST_DISTINCT = 10_000


class LabelledAnswer(NamedTuple):
    """A row's true label, if any, its answer, and the rule that decided it or was the nearest."""

    label: Value | None
    answer: Value
    rule: int


@dataclass
class FeatureCounts:
    """Of ``rows`` rows, by feature: those rejected for it, those that lack it, and its values.

    ``ends`` holds the least and the greatest value of a number, which are one if it is constant.
    """

    rows: int = 0
    blamed: Counter[str] = field(default_factory=Counter)
    missing: Counter[str] = field(default_factory=Counter)
    categories: dict[str, Counter[Value]] = field(default_factory=lambda: defaultdict(Counter))
    ends: dict[str, set[float]] = field(default_factory=dict)

    def add(
        self, rules: RuleSet, columns: Columns, decisions: Decisions, among: NDArray[np.bool_]
    ) -> None:
        self.rows += int(among.sum())
        self.blamed.update(decisions.feature[among & ~decisions.accepted].tolist())
        for feature in rules.used_features:
            column = columns[feature.name][among]
            missing = is_missing(column)
            self.missing[feature.name] += int(np.count_nonzero(missing))
            if feature.kind == "category":
                self.categories[feature.name].update(column[~missing].tolist())
            elif not missing.all():
                ends = [np.nanmin(column), np.nanmax(column), *self.ends.get(feature.name, ())]
                self.ends[feature.name] = {float(min(ends)), float(max(ends))}


class Tally:
    """What the rules made of the rows so far. The result does not depend on the batch size."""

    def __init__(self, key: AnswerKey, seed: int, groupings: Sequence[Grouping] = ()) -> None:
        rules = key.rules
        self.key, self.rules = key, rules
        self.rows = 0
        self.outcomes: Counter[LabelledAnswer] = Counter()
        self.inside: Counter[int] = Counter()
        self.leaves = LeafCounts(rules)
        # For each check, the rows that break it.
        self.broken = np.zeros(len(rules.checks), dtype=np.int64)
        self.groups: dict[Grouping, GroupCounts] = {each: Counter() for each in groupings}
        self.calendar, self.timeline = Calendar(), Timeline(rules)
        self.overall = FeatureCounts()
        # The rows of `AnswerKey.familiar`.
        self.familiar = FeatureCounts()
        size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(len(rules.features), 1))
        self.sample, self.rejected = Reservoir(size), Reservoir(_REJECTED_ROWS)
        # Sampled apart, so that a rare class still gets its ROC curve.
        each = max(size // (len(key.classes) + 1), _FEWEST_OF_A_CLASS)
        self.by_expected: dict[Value, Reservoir] = defaultdict(lambda: Reservoir(each))
        self._random = np.random.default_rng(seed)
        # For each batch: the rows' hashes, and the masks of `AnswerKey.masks`.
        self._hashed: list[tuple[NDArray[Any], ...]] = []
        self._two_way = two_way_score(rules)
        self._scores: list[Floats] = []
        self._events: list[NDArray[np.bool_]] = []
        self._values: list[Residuals] = []

    def add(self, rows: Rows) -> None:
        rules, columns = self.rules, rows.columns
        decisions = evaluator(rules).decide(columns)
        self.rows += columns.rows
        if (values := predicted_values(rules, columns)) is not None:
            self._values.append(Residuals.of(values, rows, list(self.groups)))
            # They are numbers, and all else here counts classes.
            rows = replace(rows, labels=None)
        labels = [None] * columns.rows if rows.labels is None else rows.labels.tolist()
        self._count_outcomes(rows, labels, decisions)
        # Windows and alarms also follow a time that is only a number.
        if rows.times is not None and (rows.times.dtype.kind == "M" or not rules.needs_order):
            self.calendar.add(rows.times, decisions)
            self.timeline.add(rows.times, columns)
        self._hashed.append((row_hashes(columns), *self.key.masks(labels)))
        self.overall.add(rules, columns, decisions, np.ones(columns.rows, dtype=bool))
        self.familiar.add(rules, columns, decisions, self.key.familiar(labels))
        for rule, count in zip(rules.rules, rows_inside(rules, columns), strict=True):
            self.inside[rule.id] += count
        self.leaves.add(columns)
        self.broken += evaluator(rules).broken(columns).sum(axis=0)
        expecting = self._rows_expecting(labels)
        self._keep_samples(rows, expecting, decisions)
        self._keep_scores(columns, expecting)

    def check(self) -> None:
        """Refuse data that nothing can be said about."""
        if not self.rows:
            raise InputError("the data has no rows; give some, or make the report without data")
        if self.sample.rows.labels is not None:
            self.key.check(self.by("label").keys() - {None})

    def _count_outcomes(self, rows: Rows, labels: list[Any], decisions: Decisions) -> None:
        answers = decisions.label.tolist()
        found = Counter(zip(labels, answers, decisions.rule.tolist(), strict=True))
        self.outcomes.update({LabelledAnswer(*key): count for key, count in found.items()})
        _refuse_keys("the label column", self.by("label"), "")
        given = () if rows.groups is None else rows.groups.T
        for (grouping, counts), values in zip(self.groups.items(), given, strict=True):
            counts.update(zip(grouping.groups_of(values), labels, answers, strict=True))
            remedy = f", or cut it into bands, as in {grouping.column}:30,50"
            _refuse_keys("the group column", {group for group, _, _ in counts}, remedy)

    def _rows_expecting(self, labels: list[Any]) -> _Expecting:
        expected = {k: None if k is None else self.key.expected(k) for k in set(labels)}
        answers = list(set(expected.values()))
        code_of = {label: answers.index(answer) for label, answer in expected.items()}
        codes = np.fromiter(map(code_of.__getitem__, labels), np.intp, len(labels))
        return {answer: codes == code for code, answer in enumerate(answers)}

    def _keep_samples(self, rows: Rows, expecting: _Expecting, decisions: Decisions) -> None:
        keys = self._random.random(len(rows.columns))
        self.sample.offer(rows, keys, np.arange(len(keys)))
        self.rejected.offer(rows, keys, np.flatnonzero(~decisions.accepted))
        for answer, among in expecting.items():
            if answer is not None:
                self.by_expected[answer].offer(rows, keys, np.flatnonzero(among))

    def _keep_scores(self, columns: Columns, expecting: _Expecting) -> None:
        if (kind := self._two_way) is None:
            return
        no_row = np.zeros(columns.rows, dtype=bool)
        events, others = (expecting.get(answer, no_row) for answer in (kind.event, kind.other))
        if (among := events | others).any():
            scores = evaluator(self.rules).sums(columns.take(among))[:, -1]
            self._scores.append(scores[~np.isnan(scores)])
            self._events.append(events[among][~np.isnan(scores)])

    def scored_rows(self) -> ScoredRows | None:
        """Every labelled row's score, if the rules have one that parts two answers."""
        if self._two_way is None or not any(map(len, self._scores)):
            return None
        scores, events = np.concatenate(self._scores), np.concatenate(self._events)
        return ScoredRows(self._two_way, scores, events, self.labelled - len(scores))

    def label_masks(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """`AnswerKey.masks` for all the rows."""
        _, labelled, normal = map(np.concatenate, zip(*self._hashed, strict=True))
        return labelled, normal

    def residuals(self) -> Residuals | None:
        """Every row's predicted and true value, if the rules predict a number."""
        return Residuals.concatenate(self._values) if self._values else None

    def fingerprint(self) -> str:
        """The `data_hash` of the rows."""
        return data_hash(np.concatenate([hashes for hashes, _, _ in self._hashed]))

    def training_overlap(self, reference: Columns | None) -> TrainingOverlap:
        if self._are_the_training_table():
            return TrainingOverlap("all")
        sample, trained_on = self.sample.rows.columns, self.leaves.least_training_rows
        return overlap_of_sample(self.rules, sample, reference, trained_on)

    def _are_the_training_table(self) -> bool:
        """Whether the rows, or those of known classes, are known to be the training table."""
        rules = self.rules
        if rules.provenance.data_hash is not None:
            if are_training_rows(rules, *map(np.concatenate, zip(*self._hashed, strict=True))):
                return True
            if self.sample.rows.columns.names == tuple(f.name for f in rules.column_features):
                return False
        if self.leaves.are_of_training_rows:
            return True
        # With no fingerprint to compare, the same count of rows in every rule gives them away.
        return self.rows == rules.provenance.rows and all(
            abs(self.inside[rule.id] - rule.rows) < 0.5 for rule in rules.rules
        )

    def by(self, *names: str) -> Counter[Any]:
        """Rows counted by one field of `LabelledAnswer`, or by a tuple of several."""
        counts: Counter[Any] = Counter()
        for outcome, count in self.outcomes.items():
            key = tuple(getattr(outcome, name) for name in names)
            counts[key if len(key) > 1 else key[0]] += count
        return counts

    def confusion(self) -> Confusion:
        return Confusion.of(self.key, self.by("label", "answer"))

    def acceptance_by_label(self, private: bool = False) -> dict[tuple[bool, Value], Proportion]:
        """The accepted rows of each true label, after whether it should be accepted.

        If ``private``, the rare labels among those to reject share a name.
        """
        totals = self.by("label")
        known = [label for label in totals if label is None or self.key.should_accept(label)]
        name_of = pool_rare(totals, private, keep=known)
        rows: Counter[tuple[bool, Value]] = Counter()
        accepted: Counter[tuple[bool, Value]] = Counter()
        for (label, answer), count in self.by("label", "answer").items():
            if label is None:
                continue
            grade = self.key.grade(label, answer)
            line = grade.should_accept, name_of[label]
            rows[line] += count
            if grade.accepted:
                accepted[line] += count
        return {line: Proportion(accepted[line], rows[line]) for line in rows}

    def caught_by_label(self) -> dict[Value, Proportion]:
        """The rejected rows of each true label that should be rejected."""
        lines = self.acceptance_by_label().items()
        return {label: count.complement for (is_known, label), count in lines if not is_known}

    def rule_errors(self) -> dict[int, Proportion]:
        """By rule, its wrong answers among the labelled rows that it accepts and decides."""
        labelled: Counter[int] = Counter()
        wrong: Counter[int] = Counter()
        for (label, answer, rule), count in self.outcomes.items():
            if label is None or not (grade := self.key.grade(label, answer)).accepted:
                continue
            labelled[rule] += count
            if not grade.right:
                wrong[rule] += count
        return {rule.id: Proportion(wrong[rule.id], labelled[rule.id]) for rule in self.rules.rules}

    @property
    def accepted(self) -> int:
        return self.rows - self.rejected.seen

    @property
    def labelled(self) -> int:
        return sum(reservoir.seen for reservoir in self.by_expected.values())

    @property
    def decided(self) -> Counter[int]:
        """The accepted rows, by the rule that gave their answer."""
        rejected = self.rules.rejected_label
        counts = self.by("rule", "answer").items()
        return Counter({rule: count for (rule, answer), count in counts if answer != rejected})


def _refuse_keys(column: str, values: Collection[object], remedy: str) -> None:
    if len(values) > _MOST_DISTINCT:
        raise InputError(
            f"{column} has over {_MOST_DISTINCT:,} different values; "
            f"name a column of classes, not of keys or measurements{remedy}"
        )
