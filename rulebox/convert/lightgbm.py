"""LightGBM's classifiers and regressors, from the text that it saves."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.assembly import (
    PREDICTED,
    TO_THE_BIT,
    Ensemble,
    as_value,
    classes_of,
    require_size,
    with_parameters,
)
from rulebox.convert.boosting import as_categories, as_codes, codes_on, log_odds, set_bits
from rulebox.convert.estimator_view import EstimatorView, state_of
from rulebox.convert.nodes import Nodes
from rulebox.convert.pipelines import trace
from rulebox.convert.refusals import IMITATE, not_understood, refuse_unknown
from rulebox.convert.stages import Absent, Flush, TracedColumn
from rulebox.rules import Floats, InputError, Link, RuleSet, Value, counted, listed

# A parameter of the rules: the position and the categories of each column that is a guess.
GUESSED_CATEGORIES = "guessed_categories"

_OWNER = "LightGBM model"
_VERSIONS = ("v2", "v3", "v4")
_OBJECTIVES = ("binary", "cross_entropy", "multiclass", "multiclassova")
_VALUE_LINKS = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape")),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), Link("exp")),
}
# LightGBM reads a smaller value as zero.
_ZERO = float(np.float32(1e-35))
# The bits of a split's decision type. The two above them say what counts as missing.
_BY_CATEGORY, _DEFAULT_LEFT = 1, 2
_NOTHING_MISSING, _ZERO_MISSING, _NAN_MISSING = 0, 1, 2
# The keys that are followed, or only describe the training, as all that follows the trees does.
_HEADER_KEYS = """
    average_output feature_infos feature_names label_index max_feature_idx monotone_constraints
    num_class num_tree_per_iteration objective tree tree_sizes version
"""
_TREE_KEYS = """
    cat_boundaries cat_threshold decision_type internal_count internal_value internal_weight
    is_linear leaf_count leaf_value leaf_weight left_child num_cat num_leaves right_child shrinkage
    split_feature split_gain threshold
"""

_MOST_PAIRINGS = 10_000_000

Fields = dict[str, str]


def lightgbm_rules(
    model: EstimatorView, steps: Sequence[EstimatorView], categories: Sequence[str] | None = None
) -> RuleSet:
    """The model as a score. ``categories`` names the columns that were pandas categories."""
    booster = model
    if model.name != "Booster":
        if model.attributes.get("_Booster") is None:
            raise model.unfitted()
        booster = state_of(model.attributes["_Booster"])
    text = booster.get("_handle" if "_handle" in booster.attributes else "handle", str)
    try:
        rounds = booster.get("best_iteration", int, 0)
        return _convert(model, steps, text.replace("\r\n", "\n"), rounds, categories)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError):
        raise InputError(
            "the LightGBM model is damaged, or from a release that rulebox cannot read; load it in "
            "LightGBM and save it again with save_model"
        ) from None


def _convert(
    model: EstimatorView,
    steps: Sequence[EstimatorView],
    text: str,
    rounds: int,
    categories: Sequence[str] | None,
) -> RuleSet:
    body, trailer = text.split("\nend of trees\n", 1)
    require_size(0, body.count("\nTree="))
    header, *saved = map(_fields, re.split(r"\nTree=\d*", body))
    objective, *options = header.get("objective", "custom").split(" ")
    link = dict(option.partition(":")[::2] for option in options)
    refuse_unknown(_OWNER, header, _HEADER_KEYS.split())
    refuse_unknown(_OWNER, {key: link[key] or True for key in link}, ("num_class", "sigmoid"))
    if header["version"] not in _VERSIONS:
        raise not_understood(_OWNER, f"the version {header['version']!r}")
    count, notes = int(header["num_tree_per_iteration"]), [TO_THE_BIT.format(_OWNER)]
    if not 0 < count <= len(saved):
        raise ValueError("it has no trees")
    reading = _reading(model, objective, count, float(link.get("sigmoid", 1)))
    if 0 < rounds * count < len(saved):
        saved = saved[: rounds * count]
        notes.append(f"Like predict, the rules stop at the best round, {rounds:,}.")
    require_size(sum(int(tree["num_leaves"]) for tree in saved), len(saved))
    trees = [*map(_nodes, saved)]
    names = header["feature_names"].split(" ")
    is_default = names == [f"Column_{at}" for at in range(len(names))]
    inputs = trace(steps, model.with_names(() if is_default else names), len(names))
    known, guessed = _pandas_categories(trailer, header, inputs.columns, categories)
    doubts: list[list[Any]] = [[inputs.columns[at].source, known[at]] for at in guessed]
    inputs = replace(inputs, columns=_as_read(inputs.columns, known, saved, trees))
    if doubts:
        notes.append(
            "LightGBM does not record which columns were pandas categories. The rules take "
            f"{listed([inputs.names[at] for at, _ in doubts])} for such; if others were, name "
            "them all with --pandas-categories."
        )
    if not steps and any("_" in name for name in inputs.names):
        notes.append(
            "LightGBM writes a space in a column's name as _. A table may have either; for an "
            "export, --features restores the spaces."
        )
    classes: list[Value] = list(range(max(count, 2)))
    if reading.get("regression"):
        classes = [PREDICTED]
    elif model.name != "Booster":
        classes = classes_of(model, "_classes")
    if model.name == "Booster":
        model = EstimatorView("lightgbm.LightGBM", {})
    ensemble = Ensemble(model, inputs, trees, takes_nan=True)
    rules = ensemble.rules(
        model,
        classes,
        ensemble.interleaved(classes, [0.0] * count),
        notes,
        divisor=float(len(trees) // count if "average_output" in header else 1),
        **reading,
    )
    return with_parameters(rules, {GUESSED_CATEGORIES: doubts}) if doubts else rules


def _reading(model: EstimatorView, objective: str, sums: int, slope: float) -> dict[str, Any]:
    """How to read the scores. A regressor gives those of its owner's objective as they are."""
    is_regressor = model.name == "LGBMRegressor"
    if objective in _OBJECTIVES and not is_regressor:
        return log_odds(sums, slope)
    links = _VALUE_LINKS
    if is_regressor:
        share = Link("logistic", slope)
        links = links | {"custom": None, "binary": share, "cross_entropy": share}
    if objective not in links or model.name == "LGBMClassifier" or sums > 1:
        raise _unlike(f"has the objective {objective!r}, which rulebox does not follow")
    return as_value(links[objective])


def _unlike(problem: str) -> InputError:
    return InputError(f"the LightGBM model {problem}. {IMITATE}")


def _fields(lines: str) -> Fields:
    """The keys and values of some lines. A key that stands alone is a switch that is on."""
    parts = (line.partition("=") for line in lines.split("\n") if line)
    return {key: value if equals else "1" for key, equals, value in parts}


def _array(fields: Fields, name: str, kind: type) -> NDArray[Any]:
    return np.array(fields.get(name, "").split(), dtype=kind)


def _nodes(tree: Fields) -> Nodes:
    """Splits come first, and then leaves, which the text numbers from -1 down."""
    if tree.get("is_linear", "0") != "0":
        raise _unlike("has linear leaves")
    refuse_unknown(_OWNER, tree, _TREE_KEYS.split())
    values, threshold = _array(tree, "leaf_value", float), _array(tree, "threshold", float)
    decisions, splits = _array(tree, "decision_type", int), len(values) - 1
    if (decisions >> 2 > _NAN_MISSING).any():
        raise not_understood(_OWNER, f"the decision_type {decisions.max()}")
    left, right = (_array(tree, name, int) for name in ("left_child", "right_child"))
    left, right = (np.where(child < 0, splits + ~child, child) for child in (left, right))
    as_zero = decisions >> 2 == _NOTHING_MISSING
    missing_left = np.where(as_zero, threshold >= 0, decisions & _DEFAULT_LEFT != 0)
    ends, words = _array(tree, "cat_boundaries", int), _array(tree, "cat_threshold", int)
    codes = {}
    for node in np.flatnonzero(decisions & _BY_CATEGORY).tolist():
        at = int(threshold[node])
        codes[node], missing_left[node] = set_bits(words[ends[at] : ends[at + 1]]), False
        threshold[node] = 0.0

    def padded(of_splits: NDArray[Any]) -> NDArray[Any]:
        return np.append(of_splits.reshape(splits), np.zeros(len(values), of_splits.dtype))

    rows = _array(tree, "leaf_count", float) if splits else np.ones(1)
    return Nodes(
        padded(np.ones(splits, dtype=bool)),
        padded(left).tolist(),
        padded(right).tolist(),
        padded(_array(tree, "split_feature", int)),
        padded(threshold),
        padded(missing_left),
        np.append(np.zeros(splits), rows),
        np.append(np.zeros(splits), values)[:, None],
        codes,
    )


def _as_read(
    given: Sequence[TracedColumn],
    known: Mapping[int, list[Value]],
    saved: Sequence[Fields],
    trees: Sequence[Nodes],
) -> list[TracedColumn]:
    """The columns with their categories as codes, and with NaN for what counts as missing."""
    columns, by_code = list(given), codes_on(trees)
    for at in known.keys() | by_code.keys():
        columns[at] = (
            as_categories(columns[at], known[at], np.nan)
            if at in known
            else as_codes(columns[at], by_code[at], -1.0)
        )
    columns = [column.then(Flush(_ZERO)) for column in columns]
    for at in _columns_missing_at_zero(saved):
        columns[at] = columns[at].then(Absent(0.0))
    return columns


def _pandas_categories(
    trailer: str, header: Fields, columns: Sequence[TracedColumn], named: Sequence[str] | None
) -> tuple[dict[int, list[Value]], list[int]]:
    """The categories of each column that was a pandas category, and the columns that are a guess.

    LightGBM lists them in order, but not which columns they were. An ordered one, or one left out
    of ``categorical_feature``, is split as a number. So take the columns whose ranges fit best.
    """
    found = re.search(r"^pandas_categorical:(.*)$", trailer, re.MULTILINE)
    lists = (json.loads(found[1]) if found else None) or []
    names, ranges = header["feature_names"].split(" "), header["feature_infos"].split(" ")
    if len(lists) * len(ranges) > _MOST_PAIRINGS:
        raise _unlike("has too many columns of pandas categories")
    if not lists and not named:
        return {}, []
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", trailer, re.MULTILINE)
    by_category = np.array([text[0] != "[" and text != "none" for text in ranges])
    by_category[[*map(int, declared[1].split(","))] if declared else []] = True
    lows, highs = np.array([*map(_range_of_codes, ranges)]).T
    # A step gives numbers, so only a column that none has touched can still be a category.
    highs[[bool(c.stages) or not isinstance(c.source, int) for c in columns]] = np.inf
    fits = np.array([_fit(each, by_category, lows, highs) for each in lists])
    if named is not None:
        spelt = {name.replace(" ", "_") for name in named}
        chosen = [at for at, name in enumerate(names) if name in spelt]
        if not len(spelt) == len(chosen) == len(lists) or np.isinf(fits[:, chosen].trace()):
            raise InputError(
                f"the LightGBM model has {counted(len(lists), 'pandas category column')} among "
                f"{listed(names)}, and {listed(named)} cannot be those; name each of them"
            )
        return dict(zip(chosen, lists, strict=True)), []
    chosen, latest = _extreme_columns(fits)
    if not chosen or chosen != latest:
        raise InputError(
            "the LightGBM model does not say which of its columns were pandas categories; name "
            "them with --pandas-categories A,B (pandas_categories= in Python)"
        )
    # Text cannot pass for a number, and codes that stand for themselves mean the same either way.
    known, possible = dict(zip(chosen, lists, strict=True)), np.where(np.isinf(fits), fits, 0.0)
    return known, [
        at
        for (at, values), first, last in zip(
            known.items(), *_extreme_columns(possible), strict=True
        )
        if first != last and values != [*range(len(values))] and not isinstance(values[0], str)
    ]


def _range_of_codes(text: str) -> tuple[float, float]:
    """The least and greatest code that a column held. It is boundless if they are not codes."""
    if text == "none":  # The column was constant.
        return -1.0, -1.0
    values = [*map(float, text.strip("[]").split(":"))]
    if text[0] != "[":
        return 0.0, max(values)
    are_codes = all(value >= 0 and value.is_integer() for value in values)
    return (values[0], values[-1]) if are_codes else (0.0, np.inf)


def _fit(names: Sequence[Value], by_category: NDArray[Any], lows: Floats, highs: Floats) -> Floats:
    """How well each column's range fits a list of categories. Rare ones may be left out of it."""
    is_whole = (lows == 0) & (highs == len(names) - 1)
    # Text cannot pass for a number, so there the usual case is safe to prefer.
    as_number = 1.0 if any(isinstance(name, str) for name in names) else 3.0
    fit = np.select([by_category & is_whole, by_category, is_whole], [4.0, 2.0, as_number], 0.5)
    return np.where(highs < len(names), fit, -np.inf)


def _extreme_columns(fits: Floats) -> tuple[list[int], list[int]]:
    """The earliest and the latest of the best ways to give each row a column."""
    latest = [fits.shape[1] - 1 - at for at in reversed(_best_columns(fits[::-1, ::-1]))]
    return _best_columns(fits), latest


def _best_columns(fits: Floats) -> list[int]:
    """A column for each row, in order, with the largest sum. Of equal ways, the earliest."""
    totals = [fits[0]]
    for fit in fits[1:]:
        totals.append(fit + np.append(-np.inf, np.maximum.accumulate(totals[-1])[:-1]))
    if totals[-1].max() == -np.inf:
        return []
    chosen = [fits.shape[1]]
    for total in reversed(totals):
        chosen.insert(0, int(total[: chosen[0]].argmax()))
    return chosen[:-1]


def _columns_missing_at_zero(saved: Sequence[Fields]) -> set[int]:
    at_zero: dict[bool, set[int]] = {True: set(), False: set()}
    for tree in saved:
        columns, decisions = (_array(tree, n, int) for n in ("split_feature", "decision_type"))
        for column, decision in zip(columns.tolist(), decisions.tolist(), strict=True):
            if not decision & _BY_CATEGORY:
                at_zero[decision >> 2 == _ZERO_MISSING].add(column)
    if at_zero[True] & at_zero[False]:
        raise _unlike("takes zero for missing in some trees and not in others")
    return at_zero[True]
