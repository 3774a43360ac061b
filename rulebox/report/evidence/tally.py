"""One pass over the data: counts of every row, and samples to draw and to explain."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, is_missing
from rulebox.engine.evaluator import Decisions, evaluator
from rulebox.files.tables.rows import Rows
from rulebox.measure.answers import names_label
from rulebox.measure.statistics import data_hash, row_hashes, support_counts
from rulebox.report.evidence.batches import Reservoir
from rulebox.report.evidence.periods import Calendar
from rulebox.report.grouping import Grouping
from rulebox.report.wording import label_order
from rulebox.rules import Floats, InputError, RuleSet, Tree, Value, listed

_TREES = 20
# With fewer leaves or rows, new rows could share out as the training rows did by chance.
_FEWEST_LEAVES, _FEWEST_ROWS = 4, 50
# New rows are ruled out if they would have left this many leaves empty, and none is.
_EMPTY_LEAVES = 20

_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 4_000_000
_FEWEST_OF_A_CLASS = 50
_REJECTED_ROWS = 200
_MOST_DISTINCT = 10_000


class LeafCounts:
    """The rows so far in each leaf of the first trees of a score."""

    def __init__(self, rules: RuleSet) -> None:
        terms = rules.scoring.sums[0].terms if rules.scoring else ()
        self._trees = [term for term in terms if isinstance(term, Tree)][:_TREES]
        self._counts = [np.zeros(len(tree.weights)) for tree in self._trees]
        self._evaluator = evaluator(rules)
        score = self._evaluator.program.scope.score
        self._leaves = [score.leaf_number(tree) for tree in self._trees] if score else []

    def add(self, columns: Columns) -> None:
        if self._trees:
            reached = self._evaluator.run(columns, self._leaves, np.float64).astype(np.intp)
            for counts, leaves in zip(self._counts, reached.T, strict=True):
                counts += np.bincount(leaves, minlength=len(counts))

    @property
    def are_of_training_rows(self) -> bool:
        pairs = [(np.array(t.rows), n) for t, n in zip(self._trees, self._counts, strict=True)]
        return bool(pairs) and (_in_proportion(*pairs[0]) or _fills_every_small_leaf(pairs))


def _in_proportion(trained: Floats, found: Floats) -> bool:
    """A tree that saw every row has them in each leaf. XGBoost keeps a multiple of their number."""
    if np.count_nonzero(trained) < _FEWEST_LEAVES or found.sum() < _FEWEST_ROWS:
        return False
    return bool(np.abs(trained * found.sum() / trained.sum() - found).max() < 0.01)


def _fills_every_small_leaf(pairs: list[tuple[Floats, Floats]]) -> bool:
    """A tree that saw a sample has leaves of a row or two, and new rows miss many of those."""
    expected = 0.0
    for trained, found in pairs:
        if np.any(trained % 1) or np.any((trained > 0) & (found == 0)):
            return False
        stays_empty = (trained.sum() / (trained.sum() + found.sum() + 1)) ** trained[trained > 0]
        expected += stays_empty.sum()
    return expected >= _EMPTY_LEAVES


@dataclass(frozen=True)
class AnswerKey:
    """Which answer is right for a row of each true label.

    ``target`` is the label of the normal rows, where the data and the rules name it apart.
    """

    rules: RuleSet
    target: Value | None = None

    def __post_init__(self) -> None:
        if self.target is not None and self.rules.provenance.task != "one-class":
            raise InputError(
                "a target names the normal class, and these rules have several classes"
            )

    @cached_property
    def classes(self) -> tuple[Value, ...]:
        """Those seen in training. A tree may give no leaf to a rare one."""
        labels = set(self.rules.labels)
        if self.rules.provenance.task == "closed-set":
            labels.update(label for rule in self.rules.rules for label, _ in rule.support)
        return tuple(sorted(labels, key=label_order))

    def expected(self, label: Value) -> Value:
        """A row of a class that was not learned should be rejected."""
        if self.target is not None:
            normal = names_label(self.target, label)
            return self.classes[0] if normal else self.rules.rejected_label
        return label if label in self.classes else self.rules.rejected_label

    def check(self, labels: Collection[Value]) -> None:
        """Refuse labels among which the normal rows cannot be found."""
        rules, found = self.rules, listed(sorted(labels, key=label_order))
        if not labels:
            raise InputError("every label is missing; name another column or give no labels")
        if any(self.expected(label) != rules.rejected_label for label in labels):
            return
        if self.target is not None:
            raise InputError(f"no row has the label {self.target!r}; the labels are {found}")
        if rules.labels == ("normal",) and rules.rejected_label not in labels:
            raise InputError(
                f"the rules accept 'normal' rows, but the labels are {found}; name the normal one "
                "with --target (target= in Python)"
            )


class Outcome(NamedTuple):
    """``rule`` decided the row, or was the nearest. The label may be absent."""

    label: Value | None
    answer: Value
    rule: int


@dataclass
class FeatureCounts:
    """Of ``rows`` rows, by feature: those rejected for it, those that lack it, and its values."""

    rows: int = 0
    blamed: Counter[str] = field(default_factory=Counter)
    missing: Counter[str] = field(default_factory=Counter)
    categories: dict[str, Counter[Value]] = field(default_factory=lambda: defaultdict(Counter))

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


class Tally:
    """What the rules made of the rows so far. The result does not depend on the batch size."""

    def __init__(self, key: AnswerKey, seed: int, groupings: Sequence[Grouping] = ()) -> None:
        rules = key.rules
        self.key, self.rules = key, rules
        self.rows = 0
        self.outcomes: Counter[Outcome] = Counter()
        self.inside: Counter[int] = Counter()
        self.leaves = LeafCounts(rules)
        # Rows by their group, true label and answer.
        self.groups: dict[Grouping, Counter[tuple[Any, Any, Value]]] = {
            grouping: Counter() for grouping in groupings
        }
        self.calendar = Calendar()
        self.overall = FeatureCounts()
        # The rows whose label says that they should be accepted.
        self.normal = FeatureCounts()
        size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(len(rules.features), 1))
        self.sample, self.rejected = Reservoir(size), Reservoir(_REJECTED_ROWS)
        # Sampled apart, so that a rare class still gets its ROC curve.
        each = max(size // (len(key.classes) + 1), _FEWEST_OF_A_CLASS)
        self.by_expected: dict[Value, Reservoir] = defaultdict(lambda: Reservoir(each))
        self._random = np.random.default_rng(seed)
        self._hashes: dict[Value | None, list[NDArray[np.uint64]]] = defaultdict(list)

    def add(self, rows: Rows) -> None:
        rules, columns = self.rules, rows.columns
        decisions = evaluator(rules).decide(columns)
        self.rows += columns.rows
        labels = [None] * columns.rows if rows.labels is None else rows.labels.tolist()
        self._count_outcomes(rows, labels, decisions)
        if rows.times is not None:
            self.calendar.add(rows.times, decisions)
        expecting = self._rows_expecting(labels)
        self.overall.add(rules, columns, decisions, np.ones(columns.rows, dtype=bool))
        if normal := [among for answer, among in expecting.items() if answer in self.key.classes]:
            self.normal.add(rules, columns, decisions, np.any(normal, axis=0))
        inside = support_counts(rules, columns, ["any"], np.zeros(columns.rows, dtype=np.intp))
        for rule, counts in zip(rules.rules, inside, strict=True):
            self.inside[rule.id] += sum(count for _, count in counts)
        self.leaves.add(columns)
        self._keep_samples(rows, decisions, expecting)

    def check(self) -> None:
        """Refuse data that nothing can be said about."""
        if not self.rows:
            raise InputError("the data has no rows; give some, or make the report without data")
        if self.sample.rows.labels is not None:
            self.key.check(self.by("label").keys() - {None})

    def _count_outcomes(self, rows: Rows, labels: list[Any], decisions: Decisions) -> None:
        answers = decisions.label.tolist()
        found = Counter(zip(labels, answers, decisions.rule.tolist(), strict=True))
        self.outcomes.update({Outcome(*key): count for key, count in found.items()})
        _refuse_keys("the label column", self.by("label"), "")
        given = () if rows.groups is None else rows.groups.T
        for (grouping, counts), values in zip(self.groups.items(), given, strict=True):
            counts.update(zip(grouping.groups_of(values), labels, answers, strict=True))
            remedy = f", or cut it into bands, as in {grouping.column}:30,50"
            _refuse_keys("the group column", {group for group, _, _ in counts}, remedy)

    def _rows_expecting(self, labels: list[Any]) -> dict[Value | None, NDArray[np.bool_]]:
        expected = {k: None if k is None else self.key.expected(k) for k in set(labels)}
        answers = list(set(expected.values()))
        code_of = {label: answers.index(answer) for label, answer in expected.items()}
        codes = np.fromiter(map(code_of.__getitem__, labels), np.intp, len(labels))
        return {answer: codes == code for code, answer in enumerate(answers)}

    def _keep_samples(
        self, rows: Rows, decisions: Decisions, expecting: dict[Value | None, NDArray[np.bool_]]
    ) -> None:
        keys, hashes = self._random.random(len(rows.columns)), row_hashes(rows.columns)
        self.sample.offer(rows, keys, np.arange(len(keys)))
        self.rejected.offer(rows, keys, np.flatnonzero(~decisions.accepted))
        for answer, among in expecting.items():
            self._hashes[answer].append(hashes[among])
            if answer is not None:
                self.by_expected[answer].offer(rows, keys, np.flatnonzero(among))

    def fingerprint(self, without: Iterable[Value | None] = ()) -> str:
        """The `data_hash` of the rows, leaving out those that expect certain answers."""
        left_out = set(without)
        parts = [part for k, parts in self._hashes.items() if k not in left_out for part in parts]
        return data_hash(np.concatenate([np.empty(0, dtype=np.uint64), *parts]))

    def by(self, *names: str) -> Counter[Any]:
        """Rows counted by one field of `Outcome`, or by a tuple of several."""
        counts: Counter[Any] = Counter()
        for outcome, count in self.outcomes.items():
            key = tuple(getattr(outcome, name) for name in names)
            counts[key if len(key) > 1 else key[0]] += count
        return counts

    def rule_errors(self) -> tuple[Counter[int], Counter[int]]:
        """By rule: the labelled rows that it accepts and decides, and those that it gets wrong."""
        labelled: Counter[int] = Counter()
        wrong: Counter[int] = Counter()
        for (label, answer, rule), count in self.outcomes.items():
            if answer != self.rules.rejected_label and label is not None:
                labelled[rule] += count
                wrong[rule] += count * (self.key.expected(label) != answer)
        return labelled, wrong

    @property
    def accepted(self) -> int:
        return self.rows - self.rejected.seen

    @property
    def labelled(self) -> int:
        return sum(reservoir.seen for reservoir in self.by_expected.values())

    @property
    def can_reject(self) -> bool:
        """Whether rejections are worth a mention. A tree rejects only what it cannot read."""
        return bool(self.rejected.seen) or self.rules.provenance.task != "closed-set"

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
