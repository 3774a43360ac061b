"""Put a source model's trees and sums together as a rule set."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from rulebox.convert.axes import Admitted, NumberAxis, Sides
from rulebox.convert.estimator_view import EstimatorView
from rulebox.convert.nodes import Nodes
from rulebox.convert.pipelines import Inputs
from rulebox.convert.precision import in_fitted_precision
from rulebox.convert.sources import RawSplits, Sources, raw_splits
from rulebox.convert.summary import (
    NORMAL,
    OUTLIER,
    precision_of,
    settings_of,
    step_notes,
    unused_label,
)
from rulebox.rules import (
    LEAF,
    WEIGHT_RANGE,
    Condition,
    Floats,
    InputError,
    Interval,
    Outcome,
    Provenance,
    RuleSet,
    Score,
    Scoring,
    Split,
    Sum,
    Tree,
    Value,
    limits,
)

TO_THE_BIT = "Every row reaches the same leaves as in the {0}, and gets the same score to the bit."


class Assembly:
    """Collects the splits that the trees of one score share. ``takes_nan`` is the model's habit."""

    def __init__(self, inputs: Inputs, sources: Sources, takes_nan: bool) -> None:
        self._inputs, self.axes = inputs, sources.axes
        self.usable = sources.usable(takes_nan)
        self._splits: dict[tuple[int, Admitted], int] = {}

    def split(self, axis: int, admitted: Admitted) -> int:
        return self._splits.setdefault((axis, admitted), len(self._splits))

    def _conditions(self, axis: int, admitted: Admitted) -> Split:
        return tuple(filter(None, self.axes[axis].conditions(admitted)))

    def _needed(self) -> Iterable[Condition]:
        """What a row must meet to have a score at all."""
        for at, admitted in self.usable.items():
            axis = self.axes[at]
            if found := self._conditions(at, admitted):
                yield found[0]
            elif isinstance(axis, NumberAxis):
                yield Interval(axis.feature.name, or_missing=True)

    def rules(
        self,
        model: EstimatorView,
        classes: Sequence[Value] | None,
        sums: Sequence[Sum],
        notes: Iterable[str],
        **scoring: Any,
    ) -> RuleSet:
        """A model without ``classes`` is a detector, whose normal rows score high."""
        if classes is not None and len(classes) != max(len(sums), 2):
            raise InputError(
                f"the {model.name} has {len(classes)} classes for {len(sums)} scores: it is "
                "damaged, or was fitted on one class; fit it again"
            )
        needed = tuple(self._needed())
        outcomes: tuple[Outcome, ...] = (Outcome(1, NORMAL, 1),)
        if classes is not None:
            outcomes = tuple(Outcome(at + 1, label, at) for at, label in enumerate(classes))
        splits = tuple(self._conditions(*key) for key in self._splits)
        used = [self.axes[at] for at in self.usable]
        return RuleSet(
            provenance=Provenance(
                model.name,
                "one-class" if classes is None else "closed-set",
                settings_of(model) | precision_of(self._inputs),
                notes=(*notes, *step_notes(self._inputs, used, bounds=any(splits))),
            ),
            rejected_label=OUTLIER if classes is None else unused_label(classes),
            features=tuple(axis.feature for axis in self.axes),
            body=Score(Scoring(splits=splits, sums=tuple(sums), **scoring), needed, outcomes),
        )


class Ensemble(Assembly):
    """``trees`` has an entry for each source tree, with a `Tree` for each column of its values."""

    def __init__(
        self, model: EstimatorView, inputs: Inputs, trees: Sequence[Nodes], takes_nan: bool
    ) -> None:
        require_size(sum(tree.values.size for tree in trees) // 2, len(trees))
        width = len(inputs.columns)
        if not trees or not all(_is_sound(tree, width) for tree in trees):
            raise model.damaged("trees")
        inputs = in_fitted_precision(inputs, trees)
        sources, found = raw_splits(trees, inputs)
        super().__init__(inputs, sources, takes_nan)
        self.trees = [self._trees(*pair) for pair in zip(trees, found, strict=True)]

    def _trees(self, tree: Nodes, splits: RawSplits) -> list[Tree]:
        nodes, leaves, pending = [], [], [0]
        while pending:
            if (node := pending.pop()) not in splits:
                nodes.append(LEAF)
                leaves.append(node)
                continue
            axis, sides = splits[node]
            ways = self._ways(axis, sides, (tree.left[node], tree.right[node]))
            if len(ways) == 2:
                nodes.append(self.split(axis, ways[0][0]))
            pending += [child for _, child in reversed(ways)] or [tree.left[node]]
        whole = Tree(tuple(nodes), (), tuple(tree.rows[leaves].astype(float).tolist()))
        return [replace(whole, weights=weights_of(column)) for column in tree.values[leaves].T]

    def _ways(
        self, axis: int, sides: Sides, children: tuple[int, int]
    ) -> list[tuple[Admitted, int]]:
        """The sides that some row can take, with the one that is shorter to test first."""
        usable = self.usable[axis]
        ways = [(side.within(usable), child) for side, child in zip(sides, children, strict=True)]
        return sorted((way for way in ways if way[0].outcomes), key=lambda way: way[0].wordiness)

    def interleaved(self, labels: Sequence[Value], bases: Sequence[float]) -> list[Sum]:
        """A booster grows a tree for each of its sums in turn."""
        count = len(bases)
        return [
            Sum(label, base, tuple(each[0] for each in self.trees[at::count]))
            for at, (label, base) in enumerate(zip(labels[-count:], bases, strict=False))
        ]


def weights_of(values: Floats) -> tuple[float, ...]:
    """One too small for a rule file to hold is zero."""
    return tuple(np.where(np.abs(values) < WEIGHT_RANGE[0], 0.0, values).tolist())


def require_size(leaves: int, trees: int) -> None:
    if leaves > limits.MAX_LEAVES or trees > limits.MAX_TERMS:
        raise InputError(
            f"the model has {trees:,} trees with {leaves:,} leaf weights, past the limits of "
            f"{limits.MAX_TERMS:,} and {limits.MAX_LEAVES:,}; fit a smaller one, or use rulebox "
            "imitate"
        )


def _is_sound(tree: Nodes, width: int) -> bool:
    """With no second parent for any node, and none for the root, a walk from the root must end."""
    size, is_split = len(tree.is_split), tree.is_split
    parts = (tree.left, tree.right, tree.column, tree.threshold, tree.rows, tree.values)
    if not size or any(len(part) != size for part in parts):
        return False
    children = np.array([tree.left, tree.right])[:, is_split].ravel()
    return bool(
        len(np.unique(children)) == len(children)
        and ((children > 0) & (children < size)).all()
        and ((tree.column >= 0) & (tree.column < width) & ~np.isnan(tree.threshold))[is_split].all()
    )
