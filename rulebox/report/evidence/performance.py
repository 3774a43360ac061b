"""How the rules' answers compare with the true labels."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import evaluator
from rulebox.measure.shares import Estimate, pool_shares, share
from rulebox.report.evidence.batches import concatenated
from rulebox.report.evidence.tally import AnswerKey, Tally
from rulebox.report.wording import is_detector
from rulebox.rules import Value


@dataclass(frozen=True)
class Curve:
    false_rate: NDArray[np.float64]
    true_rate: NDArray[np.float64]
    area: Estimate


def roc_curve(
    scores: NDArray[np.float64], positive: NDArray[np.bool_], weights: NDArray[np.float64]
) -> Curve:
    """How well higher scores pick out the positive rows. A tie counts as half right."""
    # Slow to import, and of no use to a report without labels.
    from sklearn import metrics

    false_rate, true_rate, _ = metrics.roc_curve(positive, scores, sample_weight=weights)
    area = min(float(metrics.auc(false_rate, true_rate)), 1.0)
    counts = int(positive.sum()), int((~positive).sum())
    low, high = (_bound(area, end, *counts) for end in (0.0, 1.0))
    return Curve(false_rate, true_rate, Estimate(area, low, high))


def _bound(area: float, end: float, positives: int, negatives: int) -> float:
    """One end of Newcombe's score interval, which keeps a width even at an area of 1."""
    z, others = NormalDist().inv_cdf(0.975), (positives + negatives) / 2 - 1
    inside, outside = area, end
    for _ in range(40):
        guess = (inside + outside) / 2
        spread = 1 + others * ((1 - guess) / (2 - guess) + guess / (1 + guess))
        error = math.sqrt(guess * (1 - guess) * spread / (positives * negatives))
        inside, outside = (guess, outside) if abs(guess - area) <= z * error else (inside, guess)
    return inside


@dataclass(frozen=True)
class Confusion:
    """Labelled rows, counted by the right answer and the answer given."""

    counts: Counter[tuple[Value, Value]]

    @classmethod
    def of(cls, key: AnswerKey, counts: Mapping[tuple[Value | None, Value], int]) -> "Confusion":
        """From rows counted by their true label and the answer given."""
        merged: Counter[tuple[Value, Value]] = Counter()
        for (label, answer), count in counts.items():
            if label is not None:
                merged[key.expected(label), answer] += count
        return cls(merged)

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
        return pool_shares([(1, self.recall(label)) for label in sorted(self.expected, key=repr)])

    @property
    def majority(self) -> Value:
        return min(self.expected, key=lambda label: (-self.expected[label], repr(label)))

    @property
    def baseline(self) -> Estimate:
        """The accuracy of always giving the commonest right answer."""
        return share(self.expected[self.majority], self.rows)

    def recall(self, label: Value) -> Estimate:
        return share(self.counts[label, label], self.expected[label])

    def precision(self, label: Value) -> Estimate:
        return share(self.counts[label, label], self.answered[label])

    def wrongly_rejected(self, rejected: Value) -> tuple[int, int]:
        """Of the rows that should be accepted: how many were not, and how many there are."""
        wrong = self.answered[rejected] - self.counts[rejected, rejected]
        return wrong, self.rows - self.expected[rejected]


@dataclass(frozen=True)
class Curves:
    """ROC curves from ``rows`` rows: one for what should be rejected, and one for each class."""

    rows: int
    rejection: Curve | None
    by_class: dict[Value, Curve]


def roc_curves(tally: Tally) -> Curves:
    key, rules = tally.key, tally.rules
    answers = [a for a in (*key.classes, rules.rejected_label) if a in tally.by_expected]
    samples = [tally.by_expected[answer] for answer in answers]
    sizes = [len(sample.rows.columns) for sample in samples]
    if len(answers) < 2:
        return Curves(0, None, {})
    columns = concatenated([sample.rows for sample in samples]).columns
    codes = np.repeat(np.arange(len(answers)), sizes)
    weights = np.repeat([s.seen / size for s, size in zip(samples, sizes, strict=True)], sizes)
    scores = {} if is_detector(rules) else _class_scores(key, columns)
    if rules.provenance.task != "closed-set":
        scores[rules.rejected_label] = -rules.margin(columns)
    curves = {
        answer: roc_curve(scores[answer], codes == code, weights)
        for code, answer in enumerate(answers)
        if answer in scores
    }
    return Curves(len(codes), curves.pop(rules.rejected_label, None), curves)


def _class_scores(key: AnswerKey, columns: Columns) -> dict[Value, NDArray[np.float64]]:
    """For a tree, each class's share of the row's leaf. Else the best margin of its rules."""
    rules = key.rules
    if rules.scoring or rules.provenance.task != "closed-set":
        margins = evaluator(rules).rule_margins(columns)
        return {
            label: margins[:, [rule.label == label for rule in rules.rules]].max(axis=1)
            for label in key.classes
        }
    decisions = evaluator(rules).decide(columns)
    position = {rule.id: at for at, rule in enumerate(rules.rules)}
    leaves = [position[leaf] for leaf in decisions.rule.tolist()]
    supports = [dict(rule.support) or {rule.label: 1} for rule in rules.rules]
    return {
        label: np.array([each.get(label, 0) / (sum(each.values()) or 1) for each in supports])[
            leaves
        ]
        * decisions.accepted
        for label in key.classes
    }
