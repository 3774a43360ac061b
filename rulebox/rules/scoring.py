"""The arithmetic of a score: sums of trees and weights, with a cut-off or the largest winning."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulebox.rules import limits
from rulebox.rules.errors import require, require_distinct
from rulebox.rules.features import Condition, Feature
from rulebox.rules.values import Floats, Frozen, Value

LEAF = -1
# Within this, no engine overflows or underflows a power of e.
MAX_EXPONENT = 700.0
# The C library's power, which most exports run too. numpy has one of its own.
_POWER = np.vectorize(math.pow, otypes=[float])


# Conditions on one feature. The split holds where any of them does.
Split: TypeAlias = tuple[Condition, ...]


class Tree(Frozen, frozen=True, tag="tree"):
    """The weight of the leaf that a row reaches.

    ``nodes`` lists a node, then all under it where its split holds, then the rest. Each is a
    position in `Scoring.splits`, or -1 for a leaf. ``rows`` weighs each leaf's training rows.
    """

    nodes: tuple[int, ...]
    weights: tuple[float, ...]
    rows: tuple[float, ...]


class Linear(Frozen, frozen=True, tag="linear"):
    """``(value - origin) * weight``, or 0 where the value is missing.

    ``spread`` is a usual distance from the origin, if one is known. It only serves importance.
    """

    feature: str
    origin: float
    weight: float
    spread: float | None = None


class Average(Frozen, frozen=True):
    """What a feature adds to a sum on the reference rows: the mean, and the mean distance from it.

    Both are taken before the divisor.
    """

    feature: str
    mean: float
    deviation: float


class Sum(Frozen, frozen=True):
    """``base`` and then each term, added in order. ``label`` is the class that it speaks for.

    Contributions are measured from the ``averages``, if it has any. They change no score.
    """

    label: Value
    base: float
    terms: tuple[Tree | Linear, ...]
    averages: tuple[Average, ...] = ()


class Link(Frozen, frozen=True):
    """The last step of the source model, to the number that its users know. No label needs it.

    A "curve" joins its ``points`` with straight lines, and is level beyond them. "odds" is a
    "logistic" of the log-odds of a share. ``then`` is a calibration that follows.
    """

    kind: Literal[
        "probability", "logistic", "odds", "curve", "exp", "isolation", "pyod-isolation", "negated"
    ]
    constant: float = 0.0
    offset: float = 0.0
    points: tuple[tuple[float, float], ...] = ()
    then: "Link | None" = None

    @property
    def is_probability(self) -> bool:
        return self.kind in ("probability", "logistic", "odds", "curve")

    @property
    def name(self) -> str:
        """What the source model calls its number."""
        if self.is_probability:
            return "probability"
        return {"exp": "value", "isolation": "score_samples"}.get(self.kind, "decision_function")

    @np.errstate(all="ignore")
    def of(self, scores: Floats) -> Floats:
        own = self._own(scores)
        return self.then.of(own) if self.then else own

    def _own(self, scores: Floats) -> Floats:
        match self.kind:
            case "probability":
                return scores
            case "logistic":
                return 1.0 / (1.0 + np.exp(-(self.constant * scores + self.offset)))
            case "odds":
                shares = np.clip(scores, self.least_share, 1.0 - self.least_share)
                against = ((1.0 - shares) / shares) ** self.constant
                return np.asarray(1.0 / (1.0 + math.exp(-self.offset) * against))
            case "curve":
                inputs, outputs = np.transpose(self.points)
                return np.where(np.isnan(scores), np.nan, np.interp(scores, inputs, outputs))
            case "exp":
                return np.asarray(_POWER(math.e, np.clip(scores, -MAX_EXPONENT, MAX_EXPONENT)))
            case "isolation":
                return -(2.0**-scores)
            case "pyod-isolation":
                return -(-(2.0**-scores) - self.constant)
            case "negated":
                return -scores

    @property
    def least_share(self) -> float:
        """For "odds", how near to 0 and 1 a share counts, so that their power stays finite."""
        return max(math.ulp(1.0), math.exp(-MAX_EXPONENT / 2 / self.constant))

    @property
    def rounding(self) -> float:
        """How far an export's number may lie from `of`, or above 1, what share of it.

        Engines round a power in their own ways, and a steep calibration magnifies that.
        """
        points = self.then.points if self.then else ()
        steepest = max(((b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(points)), default=0.0)
        return float(10.0 ** math.ceil(math.log10(max(steepest, 1e3)) - 15))

    def reaches(self, scores: Floats, threshold: float) -> NDArray[np.bool_]:
        """Whether scores are on the high side of a threshold. pyod's numbers fall as they rise."""
        falls = self.kind in ("pyod-isolation", "negated")
        return self.of(scores) <= threshold if falls else self.of(scores) >= threshold

    @property
    def span(self) -> tuple[float, float]:
        """The least and the most that the source model can give."""
        if self.then:
            return self.then.span
        match self.kind:
            case "probability" | "logistic" | "odds":
                return 0.0, 1.0
            case "curve":
                return self.points[0][1], self.points[-1][1]
            case "exp":
                return 0.0, np.inf
            case "isolation":
                return -1.0, 0.0
            case "pyod-isolation":
                return self.constant, self.constant + 1
            case "negated":
                return -np.inf, np.inf

    def check(self) -> None:
        numbers = [self.constant, self.offset, *chain.from_iterable(self.points)]
        _check_weights("a number of the link", numbers, 0)
        require((self.kind == "curve") == bool(self.points), "only a curve has points")
        require(
            all(b[0] - a[0] > 1e-50 and a[1] <= b[1] for a, b in pairwise(self.points))
            and all(0 <= height <= 1 for _, height in self.points),
            "the points of a curve must rise, from 0 to 1 at most",
        )
        require(
            self.kind != "odds"
            or (0 < self.constant < MAX_EXPONENT / 2 and abs(self.offset) < MAX_EXPONENT / 2),
            "the calibration is too steep",
        )
        if self.then:
            require(
                self.is_probability and self.then.is_probability and not self.then.then,
                "only a probability is calibrated, and only once",
            )
            self.then.check()


class TwoWayScore(NamedTuple):
    """A score whose cut-off parts two answers. Rows above it get the ``upper`` one.

    The ``event`` is the answer that the model is there to find: the rejection, or else the upper.
    """

    lower: Value
    upper: Value
    event: Value
    link: Link | None

    @property
    def other(self) -> Value:
        return self.lower if self.event == self.upper else self.upper

    @property
    def is_probability(self) -> bool:
        return self.link is not None and self.link.is_probability


class Scoring(Frozen, frozen=True, dict=True, kw_only=True):
    """Each score is a sum over ``divisor``. The outcome is the position of the first largest.

    A single sum has a ``cutoff`` instead. Its outcome is 1 above that and 0 below, and on it 0 if
    ``strict``, else 1. With ``needs_reference``, the terms do not say what an average row is like.

    The one sum of a ``regression`` gives a value, through its link if it has one. It needs no
    cut-off, and then has a single outcome.
    """

    meaning: str
    cutoff: float | None = None
    strict: bool = False
    divisor: float = 1.0
    link: Link | None = None
    splits: tuple[Split, ...] = ()
    sums: tuple[Sum, ...]
    needs_reference: bool = False
    regression: bool = False

    @property
    def source_name(self) -> str:
        """What the number that a cut-off is given in is called. A probability names its class."""
        if self.regression or self.link is None:
            return "value" if self.regression else "score"
        if self.link.is_probability:
            return f"probability of class {self.sums[-1].label!r}"
        return self.link.name

    @property
    def has_reference(self) -> bool:
        return any(each.averages for each in self.sums)

    @property
    def ranks_features(self) -> bool:
        """Whether contributions are measured from an average row, so that they can be compared."""
        return self.has_reference or not self.needs_reference or len(self.features) < 2

    def with_averages(self, averages: Iterable[tuple[Average, ...]]) -> Self:
        """The same sums, each with its own of the ``averages``."""
        pairs = zip(self.sums, averages, strict=False)
        return replace(self, sums=tuple(replace(each, averages=own) for each, own in pairs))

    @property
    def outcomes(self) -> int:
        return len(self.sums) if self.cutoff is None else 2

    @property
    def terms(self) -> Iterator[Tree | Linear]:
        return chain.from_iterable(each.terms for each in self.sums)

    @cached_property
    def trees(self) -> tuple[Tree, ...]:
        return tuple(term for term in self.terms if isinstance(term, Tree))

    @cached_property
    def leaves(self) -> int:
        return sum(len(tree.weights) for tree in self.trees)

    @cached_property
    def features(self) -> frozenset[str]:
        weighted = (term.feature for term in self.terms if isinstance(term, Linear))
        return frozenset([*weighted, *(split[0].feature for split in self.splits)])

    @cached_property
    def baselines(self) -> tuple[float, ...]:
        """Each score less its contributions: the base, each tree's mean, and the averages."""

        def start(each: Sum) -> float:
            trees = (term for term in each.terms if isinstance(term, Tree))
            roots = (Means.of(t.nodes, t.weights, t.rows).means[0] for t in trees)
            return sum([*roots, *(average.mean for average in each.averages)], each.base)

        return tuple(start(each) / self.divisor for each in self.sums)

    def renamed(self, new: Mapping[str, str]) -> Self:
        def rename(term: Tree | Linear) -> Tree | Linear:
            return replace(term, feature=new[term.feature]) if isinstance(term, Linear) else term

        def renamed_sum(each: Sum) -> Sum:
            averages = tuple(replace(a, feature=new[a.feature]) for a in each.averages)
            return replace(each, terms=tuple(map(rename, each.terms)), averages=averages)

        return replace(
            self,
            splits=tuple(
                tuple(replace(c, feature=new[c.feature]) for c in split) for split in self.splits
            ),
            sums=tuple(map(renamed_sum, self.sums)),
        )

    def check(self, features: Mapping[str, Feature]) -> None:
        require(self.sums, "it has no sum")
        most = limits.MAX_SUMS
        require(len(self.sums) <= most, f"it is past the limit of {most:,} classes")
        if self.regression:
            require(len(self.sums) == 1, "a regression has one sum")
            is_known = not self.link or self.link.kind == "exp" or self.link.is_probability
            require(is_known, "a regression cannot have a detector's link")
        else:
            require(
                (self.cutoff is None) == (len(self.sums) > 1),
                "it has a cut-off exactly when it has one sum",
            )
            require(not self.link or self.link.kind != "exp", "only a regression has that link")
        require(
            self.leaves <= limits.MAX_LEAVES and len([*self.terms]) <= limits.MAX_TERMS,
            f"it is past the limit of {limits.MAX_TERMS:,} terms and {limits.MAX_LEAVES:,} leaves",
        )
        _check_weights("a base or a cut-off", [self.cutoff or 0.0, *(s.base for s in self.sums)], 0)
        _check_weights("the divisor", [self.divisor], 1)
        require(self.divisor > 0, "the divisor must be above zero")
        if self.link:
            self.link.check()
        for split in self.splits:
            names = {condition.feature for condition in split}
            require(len(names) == 1 and names <= features.keys(), "a split tests one feature")
            for condition in split:
                condition.check(features[condition.feature])
        for term in self.terms:
            if isinstance(term, Tree):
                self._check_tree(term)
            else:
                self._check_linear(term, features.get(term.feature))
        for each in self.sums:
            require_distinct("the features of its averages", [a.feature for a in each.averages])
            for average in each.averages:
                require(average.feature in self.features, "an average is of a feature that it uses")
                _check_weights("an average", [average.mean, average.deviation], 0)
                require(average.deviation >= 0, "a deviation cannot be negative")

    def _check_tree(self, tree: Tree) -> None:
        depth = _depth_of(tree.nodes)
        require(
            depth is not None
            and min(tree.nodes) == LEAF
            and max(tree.nodes) < len(self.splits)
            and len(tree.weights) == len(tree.rows) == tree.nodes.count(LEAF),
            "a tree's nodes, weights and rows do not fit together",
        )
        most = limits.MAX_TREE_DEPTH
        require((depth or 0) <= most, f"a tree is deeper than the limit of {most}")
        _check_weights("a leaf's weight", tree.weights, limits.WEIGHT_RANGE[0])
        _check_weights("a leaf's rows", tree.rows, 0)
        require(min(tree.rows) >= 0, "a leaf's rows cannot be negative")

    def _check_linear(self, term: Linear, feature: Feature | None) -> None:
        require(feature and feature.kind == "number", f"{term.feature!r} is not a number feature")
        require(self.divisor == 1, "a sum that weighs a feature has no divisor")
        require(term.weight, f"the weight of {term.feature!r} is zero")
        _check_weights("a weight", [term.weight], limits.WEIGHT_RANGE[0])
        _check_weights("an origin or a spread", [term.origin, term.spread or 0.0], 0)


def _check_weights(what: str, numbers: list[float] | tuple[float, ...], least: float) -> None:
    """Within these sizes no engine can overflow a sum, or round its quotient to zero."""
    most = limits.MAX_VALUE
    require(
        all(type(n) is float and (not n or least <= abs(n) <= most) for n in numbers),
        f"{what} must be a plain float, zero or from {least:g} to {most:g} in size",
    )


def _depth_of(nodes: Sequence[int]) -> int | None:
    """The depth of a tree, or None if the nodes are not exactly one tree."""
    pending, deepest = [0], 0
    for node in nodes:
        if not pending:
            return None
        depth = pending.pop()
        if node != LEAF:
            pending += (depth + 1, depth + 1)
        elif depth > deepest:
            deepest = depth
    return None if pending else deepest


def else_children(nodes: Sequence[int]) -> list[int]:
    """Where a row goes from each node whose test fails. A leaf leads to itself."""
    children, waiting = list(range(len(nodes))), []
    for at, node in enumerate(nodes):
        if node != LEAF:
            waiting.append(at)
        elif waiting:
            children[waiting.pop()] = at + 1
    return children


class Means(NamedTuple):
    """For each node: its else child, its training rows, and the mean weight that they reach."""

    otherwise: list[int]
    rows: list[float]
    means: list[float]

    @classmethod
    def of(cls, nodes: Sequence[int], weights: Sequence[float], rows: Sequence[float]) -> "Means":
        found = cls(else_children(nodes), [0.0] * len(nodes), [0.0] * len(nodes))
        otherwise, below, means = found
        leaves = zip(reversed(rows), reversed(weights), strict=True)
        for at in reversed(range(len(nodes))):
            if nodes[at] == LEAF:
                below[at], means[at] = next(leaves)
                continue
            yes, no = at + 1, otherwise[at]
            below[at] = below[yes] + below[no]
            share = below[yes] / below[at] if below[at] else 0.5
            means[at] = share * means[yes] + (1 - share) * means[no]
        return found


def contribution_trees(
    nodes: Sequence[int], means: Means, feature_of: Sequence[int]
) -> Iterator[tuple[int, list[int], list[float]]]:
    """Each feature that a tree tests, with the nodes and weights of a tree of its contribution.

    On a row's way down, each split moves the mean. A feature's contribution is the sum of the
    moves at its own splits, so all of them add up to the leaf's weight less the root's mean.
    """
    otherwise, _, mean = means
    tested: list[frozenset[int]] = [frozenset()] * len(nodes)
    for at in reversed(range(len(nodes))):
        if nodes[at] != LEAF:
            tested[at] = tested[at + 1].union(tested[otherwise[at]], (feature_of[nodes[at]],))
    for feature in tested[0]:
        kept, weights, pending = [], [], [(0, 0.0)]
        while pending:
            at, moved = pending.pop()
            if feature not in tested[at]:
                kept.append(LEAF)
                weights.append(moved)
                continue
            kept.append(nodes[at])
            yes, no = at + 1, otherwise[at]
            if feature_of[nodes[at]] == feature:
                start = moved - mean[at]
                pending += ((no, start + mean[no]), (yes, start + mean[yes]))
            else:
                pending += ((no, moved), (yes, moved))
        yield feature, kept, weights
