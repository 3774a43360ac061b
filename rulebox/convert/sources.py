"""From the columns that a model is given back to features: raw inputs, and formulas over them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TypeAlias

import numpy as np

from rulebox.convert.axes import Admitted, Axis, Sides, Splits, axis_for
from rulebox.convert.mixes import formula_of
from rulebox.convert.nodes import Nodes
from rulebox.convert.pipelines import Inputs
from rulebox.convert.stages import Column, Mix
from rulebox.rules import derived_feature

# For each split of a tree, its axis and the values on either side.
RawSplits: TypeAlias = dict[int, tuple[int, Sides]]


class Sources:
    """An axis for each input, and then for each mix among the ``tested`` columns."""

    def __init__(self, inputs: Inputs, tested: Collection[int]) -> None:
        given: dict[int | Mix, list[Column]] = defaultdict(list)
        self._tested: dict[int | Mix, list[Column]] = defaultdict(list)
        for position, column in enumerate(inputs.columns):
            given[column.source].append(column)
            if position in tested:
                self._tested[column.source].append(column)
        self.axes: list[Axis] = [
            axis_for(name, given[at], self._tested.get(at, []))
            for at, name in enumerate(inputs.names)
        ]
        self.position: dict[int | Mix, int] = {at: at for at in range(len(self.axes))}
        taken = set(inputs.names)
        for mix in [source for source in self._tested if isinstance(source, Mix)]:
            name = mix.name
            while name in taken:
                name += "_"
            taken.add(name)
            self.position[mix] = len(self.axes)
            self.axes.append(axis_for(name, given[mix], self._tested[mix]))
            self.axes[-1].feature = derived_feature(name, formula_of(mix, inputs.names))

    def usable(self, takes_nan: bool) -> dict[int, Admitted]:
        """For each tested axis, in order, the values for which the model gives an answer."""
        found = {
            self.position[source]: self.axes[self.position[source]].usable(
                columns, takes_nan and not isinstance(source, Mix)
            )
            for source, columns in self._tested.items()
        }
        return dict(sorted(found.items()))


def raw_splits(trees: Sequence[Nodes], inputs: Inputs) -> tuple[Sources, list[RawSplits]]:
    """Trees repeat their splits, so each distinct one is followed back only once."""
    Key = tuple[float, bool, tuple[int, ...] | None]
    users: dict[int, dict[Key, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    directed = all(tree.missing_left is not None for tree in trees)
    for number, tree in enumerate(trees):
        at = np.flatnonzero(tree.is_split)
        missing_left = tree.is_split if tree.missing_left is None else tree.missing_left
        fields = (part.tolist() for part in (at, tree.column[at], tree.threshold[at]))
        for node, column, threshold, left in zip(*fields, missing_left[at].tolist(), strict=True):
            codes = tuple(tree.codes[node]) if node in tree.codes else None
            users[column][threshold, left, codes].append((number, node))
    sources = Sources(inputs, users)
    found: list[RawSplits] = [{} for _ in trees]
    for position, distinct in users.items():
        column = inputs.columns[position]
        source = sources.position[column.source]
        thresholds, lefts, every_codes = zip(*distinct, strict=True)
        directions = np.array(lefts) if directed else None
        splits = Splits(column, np.array(thresholds), directions, every_codes)
        for sides, places in zip(
            sources.axes[source].sides(splits), distinct.values(), strict=True
        ):
            for number, node in places:
                found[number][node] = source, sides
    return sources, found
