"""Measure a rule set again on the rows given, or take them as its reference."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, infer_columns, is_missing
from rulebox.engine.evaluator import evaluator
from rulebox.engine.scores import LoweredSum
from rulebox.measure.answers import AnswerKey, names_label, require_normal_class
from rulebox.measure.rows import all_columns, group_label
from rulebox.measure.shares import stored_share
from rulebox.measure.statistics import (
    are_training_rows,
    row_hashes,
    rows_inside,
    support_counts,
    with_figures,
    with_references,
    with_rejection_rates,
)
from rulebox.rules import (
    RECOUNTED,
    WEIGHT_RANGE,
    Acceptance,
    Average,
    Coverage,
    Feature,
    InputError,
    Note,
    RuleSet,
    Support,
    Value,
    listed,
    with_averages,
    without_notes,
)


def measure_again(rules: RuleSet, X: Any, y: Any = None) -> RuleSet:
    """The same rules, with the support, coverage and reference statistics of these rows."""
    columns = all_columns(rules, X)
    if not columns.rows:
        raise InputError("there are no rows to recount on; give some")
    was = rules.provenance
    notes = without_notes(was.notes, Note.RECOUNTED_ON_TRAINING_ROWS, Note.RECOUNTED_WITHOUT_LABELS)
    if are_training_rows(rules, row_hashes(columns)):
        notes += (Note.RECOUNTED_ON_TRAINING_ROWS.text(),)
    if y is None and len(rules.labels) > 1:
        notes += (Note.RECOUNTED_WITHOUT_LABELS.text(),)
    labels = None if y is None or rules.answer == "value" else _labels(rules, y, columns.rows)
    if labels is not None:
        labelled = ~is_missing(labels)
        columns, labels = columns.take(labelled), labels[labelled]
    provenance = replace(
        rules.provenance.without_figures(),
        rows=columns.rows,
        reference=RECOUNTED,
        coverage=_coverage(rules, columns, labels),
        notes=notes,
        fidelity=was.fidelity,
    )
    supports = _supports(rules, columns, labels)
    counted = with_figures(
        replace(rules, provenance=provenance), columns, supports, described=_present(rules, columns)
    )
    # A reference that the user chose stays until they choose another.
    return replace(counted, features=rules.features) if was.reference_rows else counted


def take_reference(rules: RuleSet, X: Any) -> RuleSet:
    """The same rules, with these rows' statistics and contributions measured from their average."""
    columns = all_columns(rules, X)
    if not columns.rows:
        raise InputError("the reference has no rows; give a table of typical ones")
    rules = with_averages(rules, [()] * len(evaluator(rules).program.sums))
    sums = evaluator(rules).program.sums
    rules = with_averages(rules, [_averages(rules, each, columns) for each in sums])
    found = {f.name: f.reference for f in with_references(_present(rules, columns), columns)}
    rules = replace(
        rules,
        provenance=replace(rules.provenance, reference_rows=columns.rows),
        features=tuple(replace(f, reference=found.get(f.name)) for f in rules.features),
    )
    return replace(rules, features=with_rejection_rates(rules, columns))


def _present(rules: RuleSet, columns: Columns) -> list[Feature]:
    return [f for f in rules.features if f.name in columns.arrays or f in rules.derived_features]


def _averages(rules: RuleSet, total: LoweredSum, columns: Columns) -> tuple[Average, ...]:
    """What each feature adds to one sum, over the rows that have a score."""
    run = evaluator(rules)
    found = run.run(columns, [run.program.has_score, *total.contributions.values()], np.float64)
    added = found[found[:, 0] == 1, 1:]
    if not len(added):
        raise InputError(
            "the model gives no row of the reference a score, so there is no average; see why with "
            "rulebox explain MODEL DATA"
        )
    averages = []
    for name, amounts in zip(total.contributions, added.T, strict=True):
        # Clipped, so that a column that never varies adds exactly nothing.
        mean = float(np.clip(_mean(amounts), amounts.min(), amounts.max()))
        averages.append(Average(name, mean, _mean(np.abs(amounts - mean))))
    return tuple(averages)


def _mean(values: NDArray[np.float64]) -> float:
    """The same for any order of the values, and zero if a rule file could not hold it."""
    mean = math.fsum(values.tolist()) / len(values)
    return mean if abs(mean) >= WEIGHT_RANGE[0] else 0.0


def labels_by_target(rules: RuleSet, labels: Any, target: str) -> list[Value | None]:
    """A detector's own label for the rows of the target, and the rejected one for the others."""
    require_normal_class(rules, "--target")
    found = dict.fromkeys(labels.tolist()).keys() - {None}
    normal = {label for label in found if names_label(target.strip(), label)}
    if not normal:
        raise InputError(
            f"no row has the label {target!r}; the labels are {listed(sorted(found, key=str))}"
        )
    names = {label: rules.labels[0] if label in normal else rules.rejected_label for label in found}
    return [names.get(label) for label in labels.tolist()]


def _labels(rules: RuleSet, y: Any, rows: int) -> NDArray[np.object_]:
    """Each label as the rules spell it, or None. A detector knows its own class and "the rest"."""
    if np.shape(y) != (rows,):
        raise InputError(f"y must hold one label for each of the {rows:,} rows of X")
    column = infer_columns({"y": y})["y"]
    given = np.where(is_missing(column), np.array(None), column).tolist()
    found, known = dict.fromkeys(given).keys() - {None}, {label: label for label in rules.labels}
    if found.isdisjoint(known):
        raise InputError(
            f"the rules know {listed(rules.labels)}, but the labels are "
            f"{listed(sorted(found)) or 'all missing'}; spell them alike, or name the normal one "
            "with --target"
        )
    for label in found - known.keys():
        whole = isinstance(label, float) and label.is_integer()
        known[label] = AnswerKey(rules).counted_as(int(label) if whole else label)
    return np.array([known.get(label) for label in given], dtype=object)


def _supports(
    rules: RuleSet, columns: Columns, labels: NDArray[np.object_] | None
) -> list[Support]:
    if labels is None:
        totals = zip(rules.rules, rows_inside(rules, columns), strict=True)
        return [((rule.label, rows),) for rule, rows in totals]
    classes = list(dict.fromkeys([*rules.labels, *labels.tolist()]))
    code_of = {label: code for code, label in enumerate(classes)}
    codes = np.array([code_of[label] for label in labels.tolist()], dtype=np.intp)
    found = support_counts(rules, columns, classes, codes)
    # No support at all would read as "not counted".
    return [n or ((rule.label, 0),) for rule, n in zip(rules.rules, found, strict=True)]


def _coverage(
    rules: RuleSet, columns: Columns, labels: NDArray[np.object_] | None
) -> Coverage | None:
    was = rules.provenance
    requested = was.coverage.requested if was.coverage else was.parameters.get("coverage")
    if not isinstance(requested, float):
        return None
    if labels is not None:
        known = np.array([label in rules.labels for label in labels.tolist()])
        columns, labels = columns.take(known), labels[known]
    accepted = rules.accepts(columns)
    by_class = () if labels is None or len(rules.labels) == 1 else _shares(accepted, labels)
    by_group = _shares(accepted, _machines(rules, columns)) if rules.selectors else ()
    return Coverage(
        requested, *stored_share(accepted), by_class=by_class, by_group=by_group, recounted=True
    )


def _machines(rules: RuleSet, columns: Columns) -> NDArray[np.object_]:
    keys = zip(*(columns[name].tolist() for name in rules.selectors), strict=True)
    return np.array([None if None in key else group_label(key) for key in keys], dtype=object)


def _shares(accepted: NDArray[np.bool_], values: NDArray[Any]) -> tuple[Acceptance, ...]:
    present = ~is_missing(values)
    distinct, codes = np.unique(values[present], return_inverse=True)
    return tuple(
        Acceptance(value, *stored_share(accepted[present][codes == code]))
        for code, value in enumerate(distinct.tolist())
    )
