"""Move a model's cut-off: as the user asks, or as a wrapper round the model does."""

import inspect
from collections.abc import Callable
from numbers import Real

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulebox.convert.bisection import cutoff_where
from rulebox.convert.estimator_view import EstimatorView, Record, plain
from rulebox.convert.spheres import ENVELOPE, KMEANS
from rulebox.rules import (
    MAX_VALUE,
    Floats,
    InputError,
    Link,
    Note,
    RuleSet,
    Score,
    Tree,
    Value,
    as_measured,
    number_text,
    with_same_evidence,
    without_notes,
)

_SHARE = Link("probability")
# scikit-learn's metrics whose pos_label is 1 unless it is given. For the others it is None.
_METRICS_OF_CLASS_ONE = (
    *("average_precision_score", "f1_score", "fbeta_score", "jaccard_score"),
    *("precision_score", "recall_score"),
)


def with_cutoff(rules: RuleSet, cutoff: float) -> RuleSet:
    """``cutoff`` is in the units that the source model's users know."""
    was = rules.provenance
    if was.measured_on is None or was.rows is not None:
        return _moved(rules, cutoff)
    # No rows were counted on these rules, so the move outdates nothing.
    return as_measured(_moved(replace(rules, provenance=replace(was, measured_on=None)), cutoff))


def _moved(rules: RuleSet, cutoff: float) -> RuleSet:
    if not isinstance(cutoff, Real) or isinstance(cutoff, bool) or not abs(cutoff) <= MAX_VALUE:
        raise InputError(f"--cutoff must be a finite number, not {cutoff!r}")
    cutoff, method, scoring = float(cutoff), rules.provenance.method, rules.scoring
    if method in (ENVELOPE, *KMEANS) and not rules.provenance.edits:
        return _noted(_with_radius(rules, cutoff), f"a distance of {number_text(cutoff)}")
    if scoring is None:
        raise InputError(
            f"--cutoff moves the threshold of a score, and the rules of a {method} have none; "
            "leave it out"
        )
    rules, link = _with_one_sum(rules, 1), scoring.link or _SHARE
    low, high = link.span
    if scoring.link and not low < cutoff < high:
        raise InputError(
            f"the cut-off of this {method} is on its {link.name}, which lies between {low:g} and "
            f"{high:g}; {cutoff:g} would give every row one answer"
        )
    moved = _upper_where(rules, lambda scores: link.reaches(scores, cutoff))
    return _noted(moved, f"a {link.name if scoring.link else 'score'} of {number_text(cutoff)}")


def _noted(rules: RuleSet, cutoff: str) -> RuleSet:
    was = rules.provenance
    kept = without_notes(was.notes, Note.CUTOFF_SET)
    note = Note.CUTOFF_SET.text(cutoff=cutoff)
    return replace(rules, provenance=replace(was, notes=(*kept, note)))


def _with_radius(rules: RuleSet, radius: float) -> RuleSet:
    if radius <= 0:
        raise InputError(f"the cut-off of a {rules.provenance.method} is a distance above zero")
    task = "open-set" if len(rules.labels) > 1 else "one-class"
    resized = (replace(r, region=replace(r.region, threshold=radius * radius)) for r in rules.rules)
    return rules.with_rules(resized, provenance=replace(rules.provenance, task=task))


def _score(rules: RuleSet) -> Score:
    assert isinstance(rules.body, Score)
    return rules.body


def _upper_where(rules: RuleSet, holds: Callable[[Floats], NDArray[np.bool_]]) -> RuleSet:
    score = _score(rules)
    moved = replace(score.scoring, **cutoff_where(holds))
    return replace(rules, body=replace(score, scoring=moved))


def _with_one_sum(rules: RuleSet, kept: int) -> RuleSet:
    """Of a forest's two shares, one, whose class becomes the outcome above a half."""
    score = _score(rules)
    scoring = score.scoring
    if len(scoring.sums) == 1:
        return rules
    if len(scoring.sums) > 2 or scoring.link != _SHARE:
        raise InputError(
            f"this {rules.provenance.method} gives a row the class with the largest of "
            f"{len(scoring.sums):,} scores, so it has no cut-off to move"
        )
    single = replace(scoring, sums=(scoring.sums[kept],), cutoff=0.5, strict=True)
    turned = tuple(replace(each, position=int(each.position == kept)) for each in score.outcomes)
    return with_same_evidence(rules, body=Score(single, score.conditions, turned))


def simplified(rules: RuleSet) -> RuleSet:
    """Two shares that add up to exactly 1, with no rounding in their sums, are as good as one."""
    scoring = rules.scoring
    if scoring is None or scoring.link != _SHARE or len(scoring.sums) != 2:
        return rules
    first, second = (
        np.concatenate([term.weights for term in each.terms if isinstance(term, Tree)])
        for each in scoring.sums
    )
    is_exact = ((first + second == 1) & (second * 2**20 % 1 == 0)).all()
    return _with_one_sum(rules, 1) if is_exact else rules


def as_wrapped(rules: RuleSet, wrapper: EstimatorView) -> RuleSet:
    """scikit-learn's wrappers give the positive class to a row that reaches their threshold."""
    method = wrapper.get("response_method", str, "auto")
    if rules.scoring is None or rules.scoring.link is None or len(rules.labels) != 2:
        raise InputError(
            f"a {wrapper.name} converts round a forest, a booster or a logistic regression, and "
            f"not a {rules.provenance.method}; fit rules to its answers with rulebox imitate"
        )
    link = _SHARE if method == "decision_function" else rules.scoring.link
    if wrapper.name == "FixedThresholdClassifier":
        positive, threshold = (
            wrapper.get("pos_label", object, ...),
            wrapper.get("threshold", object),
        )
        auto = 0.0 if method == "decision_function" else 0.5
        threshold = auto if isinstance(threshold, str) else wrapper.number("threshold")
    else:
        positive = _tuned_for(wrapper, rules.labels[0])
        threshold = wrapper.number("best_threshold_")
    is_first = isinstance(positive, str | int | float) and positive == rules.labels[0]
    if not is_first or len(rules.scoring.sums) == 2:
        rules = _with_one_sum(rules, 0 if is_first else 1)
        moved = _upper_where(rules, lambda scores: link.reaches(scores, threshold))
    else:
        whole = 0.0 if method == "decision_function" else 1.0
        moved = _upper_where(rules, lambda scores: whole - link.of(scores) < threshold)
    note = f"The cut-off is that of a {wrapper.name}, {number_text(threshold)}."
    was = moved.provenance
    return replace(moved, provenance=replace(was, notes=(*was.notes, note)))


def _tuned_for(wrapper: EstimatorView, first: Value) -> object:
    """The class whose probability a tuned threshold applies to: its metric's ``pos_label``."""
    scorer = EstimatorView.of(wrapper.attributes.get("_curve_scorer"))
    given, metric = scorer.get("_kwargs", dict, {}), scorer.attributes.get("_score_func")
    if "pos_label" in given:
        return plain(given["pos_label"])
    if callable(metric):
        parameter = inspect.signature(metric).parameters.get("pos_label")
        return plain(parameter.default) if parameter else None
    match metric:
        case Record("functools.partial", _, (_, _, {"pos_label": bound}, _)):
            return plain(bound)
        case Record("functools.partial", _, (inner, _, _, _)):
            metric = inner
    function = EstimatorView.of(metric)
    if function.path.startswith("sklearn."):
        return 1 if function.name in _METRICS_OF_CLASS_ONE else None
    if first == 1:
        raise InputError(
            f"the {wrapper.name} was tuned by {function.name!r}, and the file does not say whether "
            "that takes class 1 as positive; name the class in make_scorer(..., pos_label=), or "
            "give the loaded model to to_rules"
        )
    return None
