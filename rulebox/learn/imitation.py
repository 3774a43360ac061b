"""Fit a short list of rules to a model's answers, and measure it on rows that it has not seen.

A column such as the true label gives the answer away: rules that read it agree well and explain
nothing. The rows cannot say whether the model was given it, so it is warned of, and never dropped.
"""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulebox.convert.assembly import unused_label
from rulebox.engine.columns import Columns, infer_columns, is_missing, plain_values, unmasked
from rulebox.engine.evaluator import evaluator
from rulebox.learn.imitation_search import (
    BINS,
    VALUES,
    BinnedRows,
    bins_of,
    decision_list,
    promising_columns,
)
from rulebox.measure.statistics import (
    data_hash,
    evenly_spaced,
    row_hashes,
    support_counts,
    with_figures,
)
from rulebox.rules import (
    CATEGORY_TYPES,
    IMITATION,
    Answers,
    Box,
    Feature,
    InputError,
    Note,
    OrderedList,
    Provenance,
    Rule,
    RuleSet,
    Value,
    counted,
    listed,
    only_notes,
)

# The share of the mistakes of the commonest answer that a column alone must mend to be suspect:
# any column, and one with no more values than there are classes.
_NEARLY_ALL = 0.95
_LIKE_A_LABEL = 0.4

_DEFAULT_CONDITIONS = 20
_SHORT_CONDITIONS = 12
_MOST_CONDITIONS = 200
_MOST_CLASSES = 200
_FEWEST_ROWS = 20
_HOLD_OUT_ONE_IN = 5
# The search reads this many rows at most, and then this many of the columns.
_SEARCHED_ROWS = 20_000
_SEARCHED_COLUMNS = 64
# A condition has to mend this many rows for each square root of those outside the commonest class.
# Fewer could be chance, which grows as that root does.
_PRICE = 0.14


def _giveaway_warnings(
    rules: RuleSet, columns: Columns, classes: Sequence[Value], codes: NDArray[np.intp]
) -> list[str]:
    """Warn of the columns that give the answer away, if the rules read one of them.

    All are named then, since a score hides a label from the search.
    """

    def warnings_of(features: Sequence[Feature]) -> list[str]:
        found = (_warning(each.name, columns[each.name], classes, codes) for each in features)
        return list(filter(None, found))

    return warnings_of(rules.used_features) and warnings_of(rules.features)


def _warning(
    name: str, column: NDArray[Any], classes: Sequence[Value], codes: NDArray[np.intp]
) -> str | None:
    right, guessed = _right_alone(name, column, codes), int(np.bincount(codes).max())
    mended = (right - guessed) / max(len(codes) - guessed, 1)
    values = set(column[~is_missing(column)].tolist())
    names_the_classes = isinstance(classes[0], str) and values >= set(classes)
    if mended >= _NEARLY_ALL:
        suspicion = "the model's score or a copy of its answer"
    elif names_the_classes or (len(values) <= len(classes) and mended >= _LIKE_A_LABEL):
        suspicion = "the true label"
    else:
        return None
    return Note.GIVEAWAY.text(
        column=repr(name), right=f"{right:,}", rows=f"{len(codes):,}", suspicion=suspicion
    )


def _right_alone(name: str, column: NDArray[Any], codes: NDArray[np.intp]) -> int:
    """The rows that one column gets right: by category, or in as many ranges as classes."""
    classes = int(codes.max()) + 1
    cells = bins_of(name, column).codes(column) * classes + codes
    counts = np.bincount(cells, minlength=BINS * classes).reshape(BINS, classes)
    if column.dtype == object:
        # A value that is seen once would be right by definition.
        return int(counts[counts.sum(axis=1) > 1].max(axis=1, initial=0).sum())
    running = np.cumsum(np.vstack([np.zeros(classes, dtype=np.intp), counts[:VALUES]]), axis=0)
    best = np.zeros(VALUES + 1, dtype=np.intp)
    for _ in range(classes):
        best = (running + np.maximum.accumulate(best[:, None] - running, axis=0)).max(axis=1)
    return int(best[-1] + counts[VALUES:].max(axis=1).sum())


def imitate(X: Any, predictions: Any, *, max_conditions: int | None = None) -> RuleSet:
    """Fit a short, ordered list of rules to the answers of any model.

    The rules are not that model, and say so wherever they are shown or exported. A fifth of the
    rows is held out, to measure how often the two agree. A column that seems to give the answer
    away, such as the true label or the model's score, raises a warning.

    Parameters
    ----------
    X : array or data frame of shape (n_rows, n_features)
        What the model was given, and nothing else. The more rows the better: they need no labels.
    predictions : array of shape (n_rows,)
        The model's class for each row. A row without one is left out.
    max_conditions : int, optional
        The most conditions in all rules together. The default is 20.

    Returns
    -------
    RuleSet
        Its ``provenance.fidelity`` counts the held-out rows by rule and by answer.
    """
    rules = imitation_of(infer_columns(X), predictions, max_conditions)
    for sentence in only_notes(rules.provenance.notes, Note.GIVEAWAY):
        warnings.warn(sentence, stacklevel=2)
    return rules


def imitation_of(
    columns: Columns, predictions: Any, most: int | None = None, *, trusted: bool = False
) -> RuleSet:
    """Fit the rules, with a note on each column that may give the answer away, unless trusted."""
    most = _DEFAULT_CONDITIONS if most is None else most
    if isinstance(most, bool) or not (isinstance(most, Integral) and 0 < most <= _MOST_CONDITIONS):
        raise InputError(
            f"max_conditions is a whole number from 1 to {_MOST_CONDITIONS}, not {most}"
        )
    if not columns.names:
        raise InputError("there is no column to learn from; give those that the model was given")
    classes, codes = _classes(predictions, columns.rows)
    notes = []
    if unanswered := int((codes < 0).sum()):
        notes.append(f"{counted(unanswered, 'row')} without a prediction left out.")
        columns, codes = columns.take(codes >= 0), codes[codes >= 0]
    hashes = row_hashes(columns.select(sorted(columns.names)))
    # Spaced evenly in this order, rows are a fair draw of each class, however the table is sorted.
    order = np.lexsort((hashes, codes))
    held_out = np.arange(len(order)) % _HOLD_OUT_ONE_IN == _HOLD_OUT_ONE_IN - 1
    shown, unseen = order[~held_out], order[held_out]
    searched = shown[evenly_spaced(len(shown), _SEARCHED_ROWS)]
    sample, training = columns.take(searched), columns.take(shown)
    boxes = _boxes(sample, codes[searched], int(most))
    bare = RuleSet(
        provenance=Provenance(IMITATION, "closed-set", {"max_conditions": int(most)}),
        rejected_label=unused_label(classes),
        features=columns.features(),
        body=OrderedList(
            tuple(Rule(at, classes[code], box) for at, (code, box) in enumerate(boxes, 1))
        ),
    )
    giveaways = [] if trusted else _giveaway_warnings(bare, sample, classes, codes[searched])
    if never := [label for label in classes if label not in bare.labels]:
        notes.append(f"The model also answers {listed(never)}, which these rules never do.")
    provenance = replace(
        bare.provenance,
        rows=len(shown),
        data_hash=data_hash(row_hashes(columns)),
        reference="the rows that the imitation was learned from",
        notes=(*giveaways, *notes),
        fidelity=_fidelity(bare, columns.take(unseen), classes, codes[unseen]),
    )
    supports = support_counts(bare, training, classes, codes[shown])
    rules = replace(bare, provenance=provenance)
    return with_figures(rules, training, supports, rejection_rates=False)


class ShortImitation(NamedTuple):
    """A few rules fitted to a score's answers on so many rows. None if the rows did not suffice."""

    rules: RuleSet | None
    rows: int


def imitate_score(rules: RuleSet, columns: Columns) -> ShortImitation | None:
    """Fit a few rules to the answers of a score, which nobody can read. None for other models."""
    if rules.scoring is None or rules.answer != "label" or not rules.used_features:
        return None
    scores = rules.score(columns)
    scored = columns.select(feature.name for feature in rules.used_features)
    scored = scored.take(~np.isnan(scores if scores.ndim == 1 else scores[:, 0]))
    try:
        short = imitation_of(scored, rules.predict(scored), _SHORT_CONDITIONS, trusted=True)
    except InputError:
        return ShortImitation(None, scored.rows)
    return ShortImitation(short, scored.rows)


def _classes(predictions: Any, rows: int) -> tuple[list[Value], NDArray[np.intp]]:
    """The distinct answers, and each row's place among them, or -1."""
    given = np.asarray(unmasked(predictions), dtype=object)
    if given.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"predictions must hold one class for each of the {rows:,} rows of X, as predict gives "
            f"them, but their shape is {given.shape}"
        )
    answers = plain_values(given.ravel())
    types = set(map(type, answers)) - {type(None)}
    if len(types) > 1 or not types <= CATEGORY_TYPES.keys():
        names = " and ".join(sorted(each.__name__ for each in types))
        raise InputError(f"predictions must be all text, numbers or booleans, not {names}")
    counts = Counter(each for each in answers if each is not None)
    if counts.total() < _FEWEST_ROWS:
        raise InputError(
            f"an imitation needs {_FEWEST_ROWS} rows with a prediction, and there are "
            f"{counts.total()}; score more rows, which need no labels"
        )
    fractions = any(isinstance(each, float) and not each.is_integer() for each in counts)
    if len(counts) > min(_MOST_CLASSES, counts.total() // 2) or (fractions and len(counts) > 2):
        raise InputError(
            f"the predictions have {len(counts):,} different values, such as {listed(counts, 3)}, "
            f"so they are scores or more than {_MOST_CLASSES} classes; give each row's class, such "
            "as whether its score is past the cut-off"
        )
    if len(counts) == 1:
        raise InputError(
            f"every prediction is {listed(counts)}, so there is nothing to imitate; add rows that "
            "get another answer"
        )
    places = {label: at for at, label in enumerate(sorted(counts))}
    return list(places), np.array([places.get(each, -1) for each in answers], dtype=np.intp)


def _boxes(columns: Columns, codes: NDArray[np.intp], most: int) -> list[tuple[int, Box]]:
    """Each box after its class. The last has no condition."""
    price = max(_PRICE * math.sqrt(len(codes) - np.bincount(codes).max()), 1.0)

    def binned(names: Sequence[str]) -> BinnedRows:
        is_category = np.array([columns[name].dtype == object for name in names])
        return BinnedRows(np.array([bins[n].codes(columns[n]) for n in names]), is_category, price)

    # Ties go to the earlier column, so the table's own order must not count.
    names = sorted(columns.names)
    bins = {name: bins_of(name, columns[name]) for name in names}
    if len(names) > _SEARCHED_COLUMNS:
        parts = (
            names[at : at + _SEARCHED_COLUMNS] for at in range(0, len(names), _SEARCHED_COLUMNS)
        )
        names = [
            names[at] for at in promising_columns(map(binned, parts), codes, _SEARCHED_COLUMNS)
        ]
    found = decision_list(binned(names), codes, most)
    boxes = []
    for label, box, _ in found.entries:
        conditions = (bins[names[at]].condition(admitted) for at, admitted in box.items())
        boxes.append((label, Box(tuple(conditions))))
    return [*boxes, (found.default, Box(()))]


def _fidelity(
    rules: RuleSet, columns: Columns, classes: Sequence[Value], codes: NDArray[np.intp]
) -> tuple[Answers, ...]:
    counts = Counter(
        zip(evaluator(rules).decide(columns).rule.tolist(), codes.tolist(), strict=True)
    )
    labels = {rule.id: rule.label for rule in rules.rules}
    return tuple(
        Answers(rule, labels[rule], classes[code], rows)
        for (rule, code), rows in sorted(counts.items())
    )
