"""The arrays of a fitted tree, and how to read those of scikit-learn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.estimator_view import EstimatorView, state_of
from rulebox.convert.refusals import refuse_unknown
from rulebox.rules import InputError

_WHOLE = ("left_child", "right_child", "feature", "n_node_samples")
_NODE_FIELDS = (
    *_WHOLE,
    *("threshold", "impurity", "weighted_n_node_samples", "missing_go_to_left"),
    *("split_kind", "left_cat_bitset"),
)
_LEAF = -1


@dataclass(frozen=True)
class Nodes:
    """One entry for each node, the root first. ``values`` has a column for each class or sum.

    A split on a category lists the ``codes`` that go left.
    """

    is_split: NDArray[np.bool_]
    left: list[int]
    right: list[int]
    column: NDArray[np.int64]
    threshold: NDArray[np.float64]
    missing_left: NDArray[np.bool_] | None
    rows: NDArray[Any]
    values: NDArray[np.float64]
    codes: Mapping[int, Sequence[int]] = field(default_factory=dict)

    def is_sound(self, width: int) -> bool:
        """With no second parent for any node, and none for the root, a walk from it must end."""
        size, is_split, column = len(self.is_split), self.is_split, self.column
        parts = (self.left, self.right, column, self.threshold, self.rows, self.values)
        if not size or any(len(part) != size for part in parts):
            return False
        children = np.array([self.left, self.right])[:, is_split].ravel()
        return bool(
            len(np.unique(children)) == len(children)
            and ((children > 0) & (children < size)).all()
            and ((column >= 0) & (column < width) & ~np.isnan(self.threshold))[is_split].all()
        )


def read_nodes(
    model: EstimatorView, width: int, classes: int | None, counted_by: str = "n_node_samples"
) -> Nodes:
    tree = _state(model)
    nodes: NDArray[Any] = tree.get("nodes", np.ndarray)
    values: NDArray[Any] = tree.get("values", np.ndarray)
    fields = nodes.dtype.names or ()
    if nodes.ndim != 1 or not {*_WHOLE, "threshold", counted_by} <= set(fields):
        raise tree.damaged("nodes")
    if values.shape != (len(nodes), 1, classes or values.shape[-1]) or values.dtype.kind != "f":
        raise tree.damaged("values")
    if not (np.abs(values) < 2.0**63).all():
        raise tree.damaged("values")
    if any(nodes.dtype[name].kind != "i" for name in _WHOLE):
        raise tree.damaged("nodes")
    left, right, column = (nodes[name].astype(np.int64) for name in _WHOLE[:3])
    rows = nodes[counted_by]
    is_split, threshold = left != _LEAF, nodes["threshold"].astype(np.float64)
    by_category = "split_kind" in fields and nodes["split_kind"][is_split].any()
    if by_category or model.attributes.get("is_categorical_") is not None:
        raise InputError(
            f"the {model.name} uses categorical_features, which rulebox cannot convert; put a "
            "OneHotEncoder or an OrdinalEncoder before the tree instead"
        )
    refuse_unknown(model.name, {name: nodes[name] for name in fields}, _NODE_FIELDS)
    missing_left = nodes["missing_go_to_left"] != 0 if "missing_go_to_left" in fields else None
    found = Nodes(
        is_split,
        left.tolist(),
        right.tolist(),
        column,
        threshold,
        missing_left,
        rows,
        values[:, 0].astype(np.float64),
    )
    # Every node but the root is some split's child.
    if not found.is_sound(width) or 2 * is_split.sum() + 1 != len(nodes) or not (rows >= 0).all():
        raise tree.damaged("nodes")
    return found


def read_shares(model: EstimatorView, width: int, classes: int) -> Nodes:
    """A classifying tree with each class's share of each leaf. Releases before 1.4 store counts."""
    tree = read_nodes(model, width, classes, "weighted_n_node_samples")
    if not model.is_older_than(1, 4):
        return tree
    totals = tree.values.sum(axis=1, keepdims=True)
    return replace(tree, values=tree.values / np.where(totals, totals, 1.0))


def _state(model: EstimatorView) -> EstimatorView:
    tree = model.attributes.get("tree_")
    if EstimatorView.of(tree).key != "sklearn.Tree":
        raise model.damaged("tree_")
    return EstimatorView(model.path, state_of(tree).attributes)
