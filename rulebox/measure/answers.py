"""Right and wrong answers: the label that a user names, errors of each kind, and ROC curves."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias, assert_never

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import evaluator
from rulebox.measure.ranking import (
    AreaChange,
    RocCurve,
    ScoredRows,
    compare_areas,
    roc_curve,
)
from rulebox.measure.rows import Reservoir, Rows
from rulebox.measure.shares import (
    Estimate,
    Proportion,
    paired_change_interval,
    pool_shares,
    share,
    share_among,
)
from rulebox.measure.statistics import evenly_spaced
from rulebox.rules import (
    Floats,
    InputError,
    Note,
    RuleSet,
    Score,
    Task,
    TwoWayScore,
    Value,
    listed,
    only_notes,
    value_text,
)

ErrorKind: TypeAlias = Literal["wrong-answer", "false-alarm", "wrong-class", "miss"]

# Two models are ranked on at most so many margins, of one row and one rule each.
_MOST_MARGINS = 20_000_000
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)([.,][0-9]+)?(e[-+][0-9]{1,3})?")


def names_label(given: object, label: Value) -> bool:
    """Whether what a user gave is the label, however either encodes its accents.

    On a command line, ``1`` and ``true`` arrive as text.
    """
    if isinstance(label, str):
        return unicodedata.normalize("NFC", str(given)) == unicodedata.normalize("NFC", label)
    if not isinstance(given, str):
        return bool(given == label)
    text = given.strip()
    if isinstance(label, bool) and text.lower() == str(label).lower():
        return True
    try:
        # A float would round a long whole number.
        number = int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        return False
    return number == label


def find_label(given: Value, labels: Collection[Value]) -> Value | None:
    """The label that a user means, if any. Failing a closer one, 1 finds '1.0', but not '001'."""
    for label in labels:
        if label == given:
            return label
    for label in labels:
        if names_label(given, label):
            return label
    if (number := _decimal(value_text(given))) is None:
        return None
    same = [label for label in labels if isinstance(label, str) and _decimal(label) == number]
    return same[0] if len(same) == 1 else None


def _decimal(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _DECIMAL.fullmatch(text) else None


def label_order(label: Value) -> tuple[bool, Value]:
    """A sort key that puts numbers before text."""
    return isinstance(label, str), label


def is_detector(rules: RuleSet) -> bool:
    """Whether the rules only accept or reject, as also a pair of classes does if one is adverse."""
    return rules.task in (Task.DETECT, Task.FILTER)


def adverse_label(rules: RuleSet) -> Value | None:
    """The class that the user made the rejection, if any."""
    if rules.task is Task.FILTER or only_notes(rules.provenance.notes, Note.ADVERSE):
        return rules.rejected_label
    return None


def require_normal_class(rules: RuleSet, named_by: str) -> None:
    """Refuse an option that names the normal class, for rules that have none."""
    require_classes(rules, named_by)
    if rules.task is not Task.DETECT:
        raise InputError(f"{named_by} names the normal class, and these rules have several classes")


def require_classes(rules: RuleSet, needed_by: str) -> None:
    if rules.task is Task.REGRESS:
        raise InputError(f"{needed_by} needs classes, and these rules predict a number")


def predicted_values(rules: RuleSet, columns: Columns) -> Floats | None:
    """The numbers that a regressor gives. Other rules give labels."""
    return rules.predict(columns) if rules.task is Task.REGRESS else None


class Grade(NamedTuple):
    """How one answer stands to its row's true label."""

    should_accept: bool
    accepted: bool
    right: bool

    def is_error(self, kind: ErrorKind) -> bool | None:
        """Whether the answer is an error of this kind. None if such a row cannot suffer one."""
        match kind:
            case "wrong-answer":
                return not self.right
            case "false-alarm":
                return not self.accepted if self.should_accept else None
            case "wrong-class":
                return self.accepted and not self.right if self.should_accept else None
            case "miss":
                return None if self.should_accept else self.accepted
            case _:
                assert_never(kind)


@dataclass(frozen=True)
class AnswerKey:
    """Which answer is right for a row of each true label.

    ``target`` is the label of the normal rows, where the data and the rules name it apart.
    """

    rules: RuleSet
    target: Value | None = None

    def __post_init__(self) -> None:
        if self.target is not None:
            require_normal_class(self.rules, "a target")

    @cached_property
    def classes(self) -> tuple[Value, ...]:
        """The classes seen in training. A tree may give no leaf to a rare one."""
        labels = set(self.rules.labels)
        if self.rules.task is Task.CLASSIFY:
            labels.update(label for rule in self.rules.rules for label, _ in rule.support)
        return tuple(sorted(labels, key=label_order))

    def expected(self, label: Value) -> Value:
        """The right answer. A row of a class that was not learned should be rejected."""
        if self.target is not None:
            normal = names_label(self.target, label)
            return self.classes[0] if normal else self.rules.rejected_label
        return label if label in self.classes else self.rules.rejected_label

    def counted_as(self, label: Value) -> Value:
        """The class under which support counts a label that the rules do not know."""
        return self.rules.rejected_label if self.rules.task is Task.DETECT else label

    @property
    def error_kinds(self) -> tuple[ErrorKind, ...]:
        """The errors by which the rules are judged."""
        return ("false-alarm", "miss") if is_detector(self.rules) else ("wrong-answer",)

    def should_accept(self, label: Value) -> bool:
        return self.expected(label) != self.rules.rejected_label

    def grade(self, label: Value, answer: Value) -> Grade:
        return _grade(self.expected(label), answer, self.rules.rejected_label)

    def masks(self, labels: Sequence[Value | None]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The rows that have a label, and those whose label says that they should be accepted."""
        known = {label for label in set(labels) if label is not None and self.should_accept(label)}
        labelled = np.array([label is not None for label in labels], dtype=bool)
        return labelled, np.array([label in known for label in labels], dtype=bool)

    def familiar(self, labels: Sequence[Value | None]) -> NDArray[np.bool_]:
        """The rows that should be like those of training: all but faults and new classes."""
        alike = {None, adverse_label(self.rules)}
        alike.update(k for k in set(labels) if k is not None and self.should_accept(k))
        return np.array([label in alike for label in labels], dtype=bool)

    def check(self, labels: Collection[Value]) -> None:
        """Refuse labels among which the normal rows cannot be found."""
        rules, found = self.rules, listed(sorted(labels, key=label_order))
        if not labels:
            raise InputError("every label is missing; name another column or give no labels")
        if any(map(self.should_accept, labels)):
            return
        if self.target is not None:
            raise InputError(f"no row has the label {self.target!r}; the labels are {found}")
        if rules.labels == ("normal",) and rules.rejected_label not in labels:
            raise InputError(
                f"the rules accept 'normal' rows, but the labels are {found}; name the normal one "
                "with --target (target= in Python)"
            )


def _grade(expected: Value, answer: Value, rejected: Value) -> Grade:
    return Grade(expected != rejected, answer != rejected, answer == expected)


@dataclass(frozen=True)
class Confusion:
    """Labelled rows, counted by the right answer and the answer given."""

    counts: Counter[tuple[Value, Value]]
    rejected: Value

    @classmethod
    def of(cls, key: AnswerKey, counts: Mapping[tuple[Value | None, Value], int]) -> "Confusion":
        """Merge rows that are counted by their true label and the answer given."""
        merged: Counter[tuple[Value, Value]] = Counter()
        for (label, answer), count in counts.items():
            if label is not None:
                merged[key.expected(label), answer] += count
        return cls(merged, key.rules.rejected_label)

    @cached_property
    def expected(self) -> Counter[Value]:
        return self._totals(0)

    @cached_property
    def answered(self) -> Counter[Value]:
        return self._totals(1)

    def _totals(self, side: int) -> Counter[Value]:
        totals: Counter[Value] = Counter()
        for pair, count in self.counts.items():
            totals[pair[side]] += count
        return totals

    @property
    def rows(self) -> int:
        return self.counts.total()

    @property
    def right(self) -> int:
        return sum(self.counts[label, label] for label in self.expected)

    @property
    def accuracy(self) -> Estimate:
        return share(self.right, self.rows)

    @property
    def balanced_accuracy(self) -> Estimate:
        return pool_shares(
            [(1, self.found(label).share) for label in sorted(self.expected, key=repr)]
        )

    @property
    def majority(self) -> Value:
        return min(self.expected, key=lambda label: (-self.expected[label], repr(label)))

    @property
    def baseline(self) -> Estimate:
        """The accuracy of always giving the commonest right answer."""
        return share(self.expected[self.majority], self.rows)

    def found(self, label: Value) -> Proportion:
        """The rows that get this answer, among those that should."""
        return Proportion(self.counts[label, label], self.expected[label])

    def precision(self, label: Value) -> Estimate:
        return share(self.counts[label, label], self.answered[label])

    def errors(self, kind: ErrorKind) -> Proportion:
        """The errors of one kind, among the rows that can suffer it."""
        judged: Counter[bool | None] = Counter()
        for (expected, answer), rows in self.counts.items():
            judged[_grade(expected, answer, self.rejected).is_error(kind)] += rows
        return Proportion(judged[True], judged[True] + judged[False])

    @cached_property
    def false_alarms(self) -> Proportion:
        return self.errors("false-alarm")

    @cached_property
    def caught(self) -> Proportion:
        """The rejected rows, among those that should be."""
        return self.errors("miss").complement


def unsound_rules(
    rules: RuleSet, errors: Mapping[int, Proportion], confusion: Confusion
) -> dict[int, Proportion]:
    """The ``errors`` of the rules that clearly let in the wrong rows, the worst first."""

    def is_unsound(wrong: int, rows: int) -> bool:
        if not is_detector(rules):
            return share_among(wrong, rows, len(rules)).low > 0.5
        # Shares of each side, so that the answer does not depend on how common faults are here.
        normal = share_among(rows - wrong, confusion.false_alarms.rows, len(rules))
        return share_among(wrong, confusion.caught.rows, len(rules)).low > normal.high

    worst_first = sorted(errors.items(), key=lambda item: -item[1].hits)
    return {rule: count for rule, count in worst_first if count.hits and is_unsound(*count)}


@dataclass(frozen=True)
class ErrorChange:
    """One kind of error of two models, among the ``rows`` that can suffer it.

    ``old`` and ``new`` count each model's errors, and ``added`` those that only the new one makes.
    """

    kind: ErrorKind
    rows: int
    old: int
    new: int
    added: int

    @property
    def removed(self) -> int:
        return self.old - self.new + self.added

    @property
    def rates(self) -> tuple[Estimate, Estimate]:
        return share(self.old, self.rows), share(self.new, self.rows)

    @property
    def change(self) -> float:
        return (self.new - self.old) / max(self.rows, 1)

    @property
    def interval(self) -> tuple[float, float]:
        return paired_change_interval(self.added, self.removed, self.rows)

    @property
    def verdict(self) -> Literal["better", "worse", "no clear change", "not measured"]:
        low, high = self.interval
        if not self.rows:
            return "not measured"
        if low > 0:
            return "worse"
        return "better" if high < 0 else "no clear change"


def detect_faults(old: RuleSet, new: RuleSet) -> bool:
    """Whether two models are compared as detectors of faults, and not as classifiers."""
    return Task.DETECT in (old.task, new.task) or (is_detector(old) and old.labels == new.labels)


def compare_errors(
    old: RuleSet, old_rows: Rows, new: RuleSet, new_rows: Rows, target: Value | None
) -> list[ErrorChange]:
    """Each kind of error of two models on the same labelled rows, as each model reads them.

    Both are held to one standard: a row should be accepted if either model knows its class.
    """
    assert old_rows.labels is not None and new_rows.labels is not None
    for rules in (old, new):
        require_classes(rules, "comparing errors with those of a model that gives labels")
    old_key, new_key = AnswerKey(old, target), AnswerKey(new, target)
    is_closed = old.task is new.task is Task.CLASSIFY
    answers = old.predict(old_rows.columns), new.predict(new_rows.columns)
    arrays = old_rows.labels, new_rows.labels, *answers
    cases = Counter(zip(*(array.tolist() for array in arrays), strict=True))
    graded: Counter[tuple[Grade, ...]] = Counter()
    for (old_label, label, old_answer, answer), rows in cases.items():
        if label is None:
            continue
        grades = old_key.grade(old_label, old_answer), new_key.grade(label, answer)
        known = any(grade.should_accept for grade in grades)
        # A rejection is never a right answer where every row should get a class.
        graded[tuple(Grade(known, g.accepted, g.right and g.accepted) for g in grades)] += rows
    if not any(was.should_accept for was, _ in graded):
        new_key.check(set(new_rows.labels.tolist()) - {None})
    kinds: list[ErrorKind] = ["wrong-answer"] if is_closed else ["false-alarm", "miss"]
    if not is_closed and not detect_faults(old, new):
        kinds.append("wrong-class")
    return [_error_change(kind, graded) for kind in kinds]


def _error_change(kind: ErrorKind, graded: Mapping[tuple[Grade, ...], int]) -> ErrorChange:
    pairs: Counter[tuple[bool | None, bool | None]] = Counter()
    for (was, now), rows in graded.items():
        pairs[was.is_error(kind), now.is_error(kind)] += rows
    both, removed, added = pairs[True, True], pairs[True, False], pairs[False, True]
    return ErrorChange(kind, pairs.total() - pairs[None, None], both + removed, both + added, added)


def compare_rankings(
    old: RuleSet, old_rows: Rows, new: RuleSet, new_rows: Rows, target: Value | None
) -> AreaChange | None:
    """Both models' mean ROC area, over the answers that both rank and that some rows expect."""
    assert new_rows.labels is not None
    labelled = np.flatnonzero(np.not_equal(new_rows.labels, np.array(None)))
    at = labelled[evenly_spaced(len(labelled), _MOST_MARGINS // max(len(old), len(new)))]
    old_key, key = AnswerKey(old, target), AnswerKey(new, target)
    was = _ranking_scores(old_key, old_rows.columns.take(at))
    now = _ranking_scores(key, new_rows.columns.take(at))
    if old.rejected_label in was:
        was[new.rejected_label] = was.pop(old.rejected_label)
    labels = new_rows.labels[at].tolist()
    expected = {label: key.expected(label) for label in set(labels)}
    rankings = []
    for answer in (answer for answer in now if answer in was):
        positive = np.array([expected[label] == answer for label in labels], dtype=bool)
        if 0 < positive.sum() < len(positive):
            rankings.append((was[answer], now[answer], positive))
    return compare_areas(rankings) if rankings else None


def two_way_score(rules: RuleSet) -> TwoWayScore | None:
    if not isinstance(body := rules.body, Score) or body.scoring.outcomes != 2:
        return None
    link = body.scoring.link
    if body.scoring.cutoff is None and link is None:
        return None
    lower, upper = body.answers(rules.rejected_label)
    return TwoWayScore(lower, upper, lower if lower == rules.rejected_label else upper, link)


@dataclass(frozen=True)
class Curves:
    """ROC curves from ``rows`` rows: one for what should be rejected, and one for each class."""

    rows: int
    rejection: RocCurve | None
    by_class: dict[Value, RocCurve]


def roc_curves(
    key: AnswerKey, by_expected: Mapping[Value, Reservoir], scored: ScoredRows | None = None
) -> Curves:
    """The curves of the ``scored`` rows, or of a sample of each class that stands for all of it."""
    rules = key.rules
    if scored is not None and scored.curve is not None:
        rows, kind = len(scored.events), scored.kind
        if kind.event == rules.rejected_label:
            return Curves(rows, scored.curve, {})
        return Curves(rows, None, {kind.other: scored.curve.mirrored, kind.event: scored.curve})
    answers = [a for a in (*key.classes, rules.rejected_label) if a in by_expected]
    samples = [by_expected[answer] for answer in answers]
    sizes = [len(sample.rows.columns) for sample in samples]
    if len(answers) < 2:
        return Curves(0, None, {})
    columns = Rows.concatenate([sample.rows for sample in samples]).columns
    codes = np.repeat(np.arange(len(answers)), sizes)
    weights = np.repeat([s.seen / size for s, size in zip(samples, sizes, strict=True)], sizes)
    scores = _ranking_scores(key, columns)
    curves = {
        answer: roc_curve(scores[answer], codes == code, weights)
        for code, answer in enumerate(answers)
        if answer in scores
    }
    return Curves(len(codes), curves.pop(rules.rejected_label, None), curves)


def _ranking_scores(key: AnswerKey, columns: Columns) -> dict[Value, Floats]:
    """For each answer that the rules rank, numbers that are higher for the rows that expect it."""
    rules = key.rules
    scores = {} if is_detector(rules) else _class_scores(key, columns)
    if rules.task is not Task.CLASSIFY:
        scores[rules.rejected_label] = -rules.margin(columns)
    return scores


def _class_scores(key: AnswerKey, columns: Columns) -> dict[Value, NDArray[np.float64]]:
    """For a tree, each class's share of the row's leaf. Else the best margin of its rules."""
    rules = key.rules
    if isinstance(rules.body, Score) or rules.task is not Task.CLASSIFY:
        margins = evaluator(rules).rule_margins(columns)
        return {
            label: margins[:, [rule.label == label for rule in rules.rules]].max(axis=1)
            for label in key.classes
        }
    decisions = evaluator(rules).decide(columns)
    position = {rule.id: at for at, rule in enumerate(rules.rules)}
    leaves = [position[leaf] for leaf in decisions.rule.tolist()]
    supports = [dict(rule.support) or {rule.label: 1} for rule in rules.rules]
    scores = {}
    for label in key.classes:
        shares = np.array([each.get(label, 0) / (sum(each.values()) or 1) for each in supports])
        scores[label] = shares[leaves] * decisions.accepted
    return scores
