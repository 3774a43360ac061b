"""Whether some rows are new, or were among those that the rules were learned from."""

from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import evaluator
from rulebox.measure.answers import AnswerKey
from rulebox.measure.rows import Rows
from rulebox.measure.shares import FALSE_CONCERNS, share
from rulebox.measure.statistics import are_training_rows, data_hash, row_hashes, watched_columns
from rulebox.rules import Floats, RuleSet, Value

_TREES = 20
# With fewer leaves or rows, new rows could share out as the training rows did by chance.
_FEWEST_LEAVES, _FEWEST_ROWS = 4, 50
# New rows are ruled out if they would have left this many leaves empty, and none is.
_EMPTY_LEAVES = 20

# An overlap of this share of the rows flatters the results.
_LEAST_OVERLAP = 0.05
# Where more rows than this have a twin, a match says little.
_MOST_TWINS, _MOST_TIES = 0.5, 0.1

_FEWEST_HITS = 3
# A value is rare if, round it, under this share of the values that its column can hold occur.
_RARE, _NEIGHBOURS = 0.15, 5
# What stored quantiles must rule out: this share of the training rows, and this of the data.
_MOST_OF_TRAINING, _MOST_OF_DATA = 0.5, 0.75


class TrainingOverlap(NamedTuple):
    """Whether rows were used in training. With none found, at ``most`` this share of them was.

    A model that ``has_record`` knows the hash of its training table. ``sizes`` has the rows of a
    reference and of training, where that is too short to be the whole.
    """

    extent: Literal["all", "some", "none", "unknown"]
    most: float = 1.0
    has_record: bool = False
    has_reference: bool = False
    sizes: tuple[int, int] | None = None

    @property
    def is_found(self) -> bool:
        return self.extent in ("all", "some")


class LeafCounts:
    """The rows so far in each leaf of the first trees of a score."""

    def __init__(self, rules: RuleSet) -> None:
        self._evaluator = evaluator(rules)
        trees = list(islice(self._evaluator.program.leaf_numbers(), _TREES))
        self._trained = [np.array(rows) for rows, _ in trees]
        self._leaves = [leaf for _, leaf in trees]
        self._counts = [np.zeros(len(rows)) for rows in self._trained]

    def add(self, columns: Columns) -> None:
        if self._leaves:
            reached = self._evaluator.run(columns, self._leaves, np.float64).astype(np.intp)
            for counts, leaves in zip(self._counts, reached.T, strict=True):
                counts += np.bincount(leaves, minlength=len(counts))

    @property
    def least_training_rows(self) -> float:
        """The model was trained on at least about so many rows. It is 0 without trees."""
        return float(self._trained[0].sum()) if self._trained else 0.0

    @property
    def are_of_training_rows(self) -> bool:
        pairs = list(zip(self._trained, self._counts, strict=True))
        return bool(pairs) and (_in_proportion(*pairs[0]) or _fills_every_small_leaf(pairs))


def _in_proportion(trained: Floats, found: Floats) -> bool:
    """Whether the leaves share out the rows as in training. XGBoost keeps a multiple of those."""
    if np.count_nonzero(trained) < _FEWEST_LEAVES or found.sum() < _FEWEST_ROWS:
        return False
    return bool(np.abs(trained * found.sum() / trained.sum() - found).max() < 0.01)


def _fills_every_small_leaf(pairs: list[tuple[Floats, Floats]]) -> bool:
    """Whether the rows fill the leaves of a training row or two, many of which new rows miss."""
    expected = 0.0
    for trained, found in pairs:
        if np.any(trained % 1) or np.any((trained > 0) & (found == 0)):
            return False
        stays_empty = (trained.sum() / (trained.sum() + found.sum() + 1)) ** trained[trained > 0]
        expected += stays_empty.sum()
    return expected >= _EMPTY_LEAVES


def overlap_of_table(
    rules: RuleSet, rows: Rows, target: Value | None, reference: Columns | None
) -> TrainingOverlap:
    """Look for training rows in a whole table, which may be the training table itself."""
    leaves = LeafCounts(rules)
    leaves.add(rows.columns)
    subsets = () if rows.labels is None else AnswerKey(rules, target).masks(rows.labels.tolist())
    if are_training_rows(rules, row_hashes(rows.columns), *subsets) or leaves.are_of_training_rows:
        return TrainingOverlap("all")
    return overlap_of_sample(rules, rows.columns, reference, leaves.least_training_rows)


def overlap_of_sample(
    rules: RuleSet, sample: Columns, reference: Columns | None, trained_on: float
) -> TrainingOverlap:
    """Look for training rows in a sample of some data that is not the training table.

    For a model with no record of that table, the ``reference`` stands for it, unless it has fewer
    rows than the model is known to have been ``trained_on``.
    """
    provenance = rules.provenance
    trained_on = max(trained_on, provenance.rows or 0)
    if has_record := provenance.data_hash is not None:
        describes_training = provenance.reference_rows is None or (
            reference is not None and are_training_rows(rules, row_hashes(reference))
        )
    else:
        describes_training = provenance.reference_rows is not None
    found = TrainingOverlap("unknown")
    if describes_training and reference is not None:
        found = _rows_in_common(sample, reference)
    if describes_training and found.extent == "unknown":
        found = _quantiles_in_common(rules, sample)
    if not (found.is_found or has_record or provenance.described_rows >= 0.9 * trained_on):
        sizes = None if reference is None else (provenance.described_rows, round(trained_on))
        found = found._replace(extent="unknown", sizes=sizes)
    return found._replace(has_record=has_record, has_reference=reference is not None)


def _rows_in_common(sample: Columns, reference: Columns) -> TrainingOverlap:
    names = [name for name in sample.names if name in reference.arrays]
    ours, theirs = (row_hashes(table.select(names)) for table in (sample, reference))
    if data_hash(ours) == data_hash(theirs):
        return TrainingOverlap("all")
    # A new row matches by chance about as often as a reference row has a twin.
    chance = share(_twins(theirs), len(theirs))
    matched = share(np.isin(ours, theirs).sum(), len(ours))
    excess = matched.value - chance.value
    if matched.low > chance.high and excess >= _LEAST_OVERLAP * (1 - chance.value):
        return TrainingOverlap("all" if matched.value == 1 else "some")
    if chance.value > _MOST_TWINS:
        return TrainingOverlap("unknown")
    return TrainingOverlap("none", max(matched.high - chance.low, 0) / (1 - chance.low))


def _twins(values: NDArray[Any]) -> int:
    counts = np.unique(values, return_counts=True)[1]
    return int(counts[counts > 1].sum())


def _quantiles_in_common(rules: RuleSet, sample: Columns) -> TrainingOverlap:
    """A stored quantile is one row's exact value, so data without that value lacks that row.

    Data with it probably has the row, but only in a column whose values seldom repeat.
    """
    from scipy.special import bdtrc

    rare: list[bool] = []
    telling: list[bool] = []
    chance = 0.0
    for feature in (each for each in watched_columns(rules) if each.quantiles):
        column = sample[feature.name][np.isfinite(sample[feature.name])]
        marks = _rare_marks(feature.quantiles, column)
        if (ties := (_twins(column) + 1) / (len(column) + 1)) < _MOST_TIES:
            marks |= (inner := set(feature.quantiles[1:-1]))
            telling += np.isin(list(inner), column).tolist()
            chance += 3 * ties * len(inner)
        rare += np.isin(list(marks), column).tolist()
    if (hits := sum(telling)) >= _FEWEST_HITS:
        is_chance = bdtrc(hits - 1, len(telling), chance / len(telling)) >= FALSE_CONCERNS / 10
        if not is_chance:
            return TrainingOverlap("some")
    of_training = share(sum(rare), len(rare)).high
    of_data = of_training * rules.provenance.described_rows / sample.rows
    if of_training < _MOST_OF_TRAINING and of_data < _MOST_OF_DATA:
        return TrainingOverlap("none", of_data)
    return TrainingOverlap("unknown")


def _rare_marks(quantiles: tuple[float, ...], column: Floats) -> set[float]:
    """The quantiles that a new row seldom matches, as the ends of a rounded column are.

    Whether the column holds a quantile has no say in that.
    """
    distinct, marks = np.unique(column), set()
    for mark in quantiles:
        others = distinct[distinct != mark]
        if len(others) > _NEIGHBOURS and quantiles.count(mark) == 1:
            reach = np.sort(np.abs(others - mark))[_NEIGHBOURS - 1]
            if _NEIGHBOURS * np.diff(others).min() < _RARE * 2 * reach:
                marks.add(mark)
    return marks
