"""Signs, in the leaves of a forest or a booster, that the data is what it was trained on."""

import numpy as np

from rulebox.rules import Columns, Floats, RuleSet, Tree, evaluator

_TREES = 20
# With fewer leaves or rows, new rows could share out as the training rows did by chance.
_FEWEST_LEAVES, _FEWEST_ROWS = 4, 50
# New rows are ruled out if they would have left this many leaves empty, and none is.
_EMPTY_LEAVES = 20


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
