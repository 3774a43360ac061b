"""Trees as flat lists: a node, then all under it where its test holds, then the rest."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

LEAF = -1


def depth_of(nodes: Sequence[int]) -> int | None:
    """None if the nodes are not exactly one tree."""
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


def by_feature(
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
