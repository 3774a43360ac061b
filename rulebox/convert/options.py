"""Apply what a user or a wrapper decides: calibration, cut-off, adverse class and names."""

import inspect
import math
import re
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulebox.convert.estimator_view import EstimatorView, Record, as_python
from rulebox.convert.pipelines import calibrated_pair
from rulebox.convert.planes_and_spheres import ENVELOPE, KMEANS
from rulebox.convert.refusals import IMITATE, not_understood
from rulebox.convert.stages import cutoff_where
from rulebox.engine.columns import default_names
from rulebox.measure.answers import find_label
from rulebox.rules import (
    MAX_VALUE,
    Box,
    Categories,
    Condition,
    Feature,
    Floats,
    InputError,
    Interval,
    Link,
    Missing,
    Note,
    OrderedList,
    Outcome,
    Regions,
    Rule,
    RuleSet,
    Score,
    Task,
    Tree,
    Value,
    admits_missing,
    as_measured,
    formula_text,
    labels_are_disjoint,
    listed,
    number_text,
    with_inputs,
    with_same_evidence,
    without_notes,
    without_rejection_rate,
)

_SHARE = Link("probability")
_LOW, _HIGH = "low", "high"
# scikit-learn's metrics whose pos_label is 1 unless it is given. For the others it is None.
_METRICS_OF_CLASS_ONE = (
    *("average_precision_score", "f1_score", "fbeta_score", "jaccard_score"),
    *("precision_score", "recall_score"),
)

_Piece: TypeAlias = dict[str, Condition]

_MOST_PIECES = 500


def _with_cutoff(rules: RuleSet, cutoff: float) -> RuleSet:
    """Move the cut-off, which is given in the units that the source model's users know."""
    was = rules.provenance
    if was.measured_on is None or was.rows is not None:
        return _move_cutoff(rules, cutoff)
    # At most a reference was counted on these rules, so the move outdates only its rejections.
    features = tuple(map(without_rejection_rate, rules.features))
    unmeasured = replace(rules, provenance=replace(was, measured_on=None), features=features)
    return as_measured(_move_cutoff(unmeasured, cutoff))


def _move_cutoff(rules: RuleSet, cutoff: float) -> RuleSet:
    if not isinstance(cutoff, Real) or isinstance(cutoff, bool) or not abs(cutoff) <= MAX_VALUE:
        raise InputError(f"--cutoff must be a finite number, not {cutoff!r}")
    cutoff, method, scoring = float(cutoff), rules.provenance.method, rules.scoring
    if method in (ENVELOPE, *KMEANS) and not rules.provenance.edits:
        return _note_cutoff(_with_radius(rules, cutoff), f"a distance of {number_text(cutoff)}")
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
    return _note_cutoff(moved, f"{number_text(cutoff)}, as the {scoring.source_name}")


def _note_cutoff(rules: RuleSet, cutoff: str) -> RuleSet:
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


def drop_redundant_share(rules: RuleSet) -> RuleSet:
    """Keep one of a forest's two shares, if they add up to 1 with no rounding in their sums."""
    scoring = rules.scoring
    if scoring is None or scoring.link != _SHARE or len(scoring.sums) != 2:
        return rules
    first, second = (
        np.concatenate([term.weights for term in each.terms if isinstance(term, Tree)])
        for each in scoring.sums
    )
    is_exact = ((first + second == 1) & (second * 2**20 % 1 == 0)).all()
    return _with_one_sum(rules, 1) if is_exact else rules


def apply_calibration(rules: RuleSet, calibration: EstimatorView, model: EstimatorView) -> RuleSet:
    """Keep the model's sum, and take its probability and its cut-off from the calibration."""
    scoring, pair = rules.scoring, calibrated_pair(calibration)
    has_own_scores = model.name == "NearestCentroid" or (
        model.attributes.get("probability") is True and not calibration.is_older_than(1, 10)
    )
    if scoring is None or len(rules.labels) != 2 or has_own_scores:
        raise InputError(
            f"a {calibration.name} converts round a tree, a forest, a booster or a plane of two "
            f"classes, and not this {model.name}. {IMITATE}"
        )
    calibrators = pair.views("calibrators")
    if len(calibrators) != 1:
        raise pair.damaged("calibrators")
    link = _calibrated_link(scoring.link, _calibrator_link(calibrators[0]), calibration, model)
    score = _score(rules := _with_one_sum(rules, 1))
    scoring = replace(score.scoring, link=link, meaning=f"{scoring.meaning}, before calibration")
    rules = replace(rules, body=replace(score, scoring=scoring))
    moved = _upper_where(rules, lambda scores: link.of(scores) > 0.5)
    method = calibration.get("method", str)
    return add_note(moved, f"The probability is that of a {calibration.name} ({method}).")


def _calibrator_link(calibrator: EstimatorView) -> Link:
    if calibrator.key == "sklearn.IsotonicRegression":
        inputs = calibrator.matrix("X_thresholds_", None)[0].tolist()
        outputs = np.clip(calibrator.numbers("y_thresholds_", len(inputs)), 0, 1).tolist()
        return Link("curve", points=tuple(zip(inputs, outputs, strict=True)))
    if calibrator.key != "sklearn._SigmoidCalibration":
        raise not_understood("CalibratedClassifierCV", f"a {calibrator.name!r}")
    if not (slope := -calibrator.number("a_")) > 0:
        raise InputError(
            "the calibration found the model no better than chance, and reverses or ignores its "
            "score; fit a better model"
        )
    return Link("logistic", slope, -calibrator.number("b_"))


def _calibrated_link(
    own: Link | None, calibrator: Link, calibration: EstimatorView, model: EstimatorView
) -> Link:
    """The calibrator after what it is given, which differs by library and by release."""
    is_xgboost = model.key.startswith("xgboost.")
    # LightGBM has had a decision_function since 4.7, the first to record this.
    is_old = (
        model.key.startswith("lightgbm.") and "_fitted_with_feature_names" not in model.attributes
    )
    prefers_scores = calibration.is_older_than(1, 10)
    if own is None or (prefers_scores and not is_xgboost and not is_old):
        return calibrator
    # Since 1.10 a sigmoid is given the log-odds of the probability, which stops short of 0 and 1.
    if calibrator.kind == "logistic" and not prefers_scores and own.kind == "logistic":
        most = math.log(1 / float(np.finfo(np.float32 if is_xgboost else float).eps) - 1)
        ends = (-most / own.constant, 0.0), (most / own.constant, 1.0)
        reach = most * calibrator.constant
        own = Link("curve", points=ends)
        calibrator = Link("logistic", 2 * reach, calibrator.offset - reach)
    elif calibrator.kind == "logistic" and not prefers_scores:
        calibrator = replace(calibrator, kind="odds")
    return calibrator if own == _SHARE else replace(own, then=calibrator)


def add_note(rules: RuleSet, note: str) -> RuleSet:
    was = rules.provenance
    return replace(rules, provenance=replace(was, notes=(*was.notes, note)))


def apply_wrapper(rules: RuleSet, wrapper: EstimatorView) -> RuleSet:
    """Move the cut-off to a wrapper's threshold. A row that reaches it gets the positive class."""
    method = wrapper.get("response_method", str, "auto")
    if rules.scoring is None or rules.scoring.link is None or len(rules.labels) != 2:
        raise InputError(
            f"a {wrapper.name} converts round a forest, a booster or a plane that gives a "
            f"probability, and not a {rules.provenance.method}. {IMITATE}"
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
    return add_note(moved, f"The cut-off is that of a {wrapper.name}, {number_text(threshold)}.")


def _tuned_for(wrapper: EstimatorView, first: Value) -> object:
    """The class whose probability a tuned threshold applies to: its metric's ``pos_label``."""
    scorer = EstimatorView.of(wrapper.attributes.get("_curve_scorer"))
    given, metric = scorer.get("_kwargs", dict, {}), scorer.attributes.get("_score_func")
    if "pos_label" in given:
        return as_python(given["pos_label"])
    if callable(metric):
        parameter = inspect.signature(metric).parameters.get("pos_label")
        return as_python(parameter.default) if parameter else None
    match metric:
        case Record("functools.partial", _, (_, _, {"pos_label": bound}, _)):
            return as_python(bound)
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


def cut_into_boxes(rules: RuleSet, without: Value) -> tuple[Rule, ...]:
    """Each rule, less the earlier ones of other classes. A value out of range is in no piece."""
    features = dict(zip(rules.names, rules.features, strict=True))
    if any(rule.region.joint_test for rule in rules.rules):
        raise InputError("--adverse takes an ordered list of boxes, but not one of spheres")
    found: list[Rule] = []
    for at, rule in enumerate(rules.rules):
        pieces = [] if rule.label == without else [{c.feature: c for c in rule.region.conditions}]
        for earlier in rules.rules[:at]:
            if earlier.label != rule.label:
                pieces = _subtract(pieces, earlier.region.conditions, features)
        for piece in pieces:
            found.append(Rule(len(found) + 1, rule.label, Box(tuple(piece.values()))))
    if not found:
        raise InputError(f"every row gets {without!r}, so --adverse would reject them all")
    return tuple(found)


def _subtract(
    pieces: list[_Piece], taken: tuple[Condition, ...], features: dict[str, Feature]
) -> list[_Piece]:
    """Pieces may overlap, since they have one class. That keeps each short."""
    ways_out = [way for each in taken for way in _opposites(each, features[each.feature])]
    found = [
        piece | {way.feature: narrowed}
        for piece in pieces
        for way in ways_out
        if (narrowed := _intersect(piece.get(way.feature, way), way))
    ]
    kept: list[_Piece] = []
    for piece in found:
        if not any(_holds(other, piece) for other in kept):
            kept = [*(other for other in kept if not _holds(piece, other)), piece]
        if len(kept) > _MOST_PIECES:
            raise InputError(
                f"--adverse would cut a rule of this list into over {_MOST_PIECES} boxes; imitate "
                "again with a lower --max-conditions"
            )
    return kept


def _holds(outer: _Piece, inner: _Piece) -> bool:
    return outer.keys() <= inner.keys() and all(
        _intersect(inner[name], each) == inner[name] for name, each in outer.items()
    )


def _opposites(condition: Condition, feature: Feature) -> Iterator[Condition]:
    name, gaps = condition.feature, not admits_missing(condition)
    match condition:
        case Missing():
            yield Interval(name) if feature.kind == "number" else Categories(name, (), True)
        case Categories(values=values, excluded=excluded) if values:
            yield Categories(name, values, not excluded, gaps)
        case Interval(low=low, high=high) if (low, high) != (None, None):
            scales = condition.high_scale, condition.low_scale
            if low is not None and low > -MAX_VALUE:
                yield Interval(name, None, math.nextafter(low, -math.inf), *scales, gaps)
            if high is not None and high < MAX_VALUE:
                yield Interval(name, math.nextafter(high, math.inf), None, *scales, gaps)
        case _ if gaps:
            yield Missing(name)


def _intersect(first: Condition, second: Condition) -> Condition | None:
    """What meets two conditions on one feature. It is equal to ``first`` if that is all of it."""
    gaps = admits_missing(first) and admits_missing(second)
    match first, second:
        case Interval() as one, Interval() as other:
            low = one.low if one.span[0] >= other.span[0] else other.low
            high = one.high if one.span[1] <= other.span[1] else other.high
            if low is None or high is None or low <= high:
                return replace(one, low=low, high=high, or_missing=gaps)
        case Categories(excluded=True) as one, Categories(excluded=True) as other:
            values = tuple(dict.fromkeys((*one.values, *other.values)))
            return replace(one, values=values, or_missing=gaps)
        case Categories() as one, Categories() as other:
            one, other = (other, one) if one.excluded else (one, other)
            if values := tuple(v for v in one.values if (v in other.values) != other.excluded):
                return replace(one, values=values, or_missing=gaps)
    return Missing(first.feature) if gaps else None


def apply_decisions(rules: RuleSet, cutoff: float | None, adverse: Value | None) -> RuleSet:
    if rules.task is Task.REGRESS and cutoff is not None:
        rules, adverse = _as_low_or_high(rules), _LOW if adverse is None else adverse
    elif rules.task is Task.REGRESS and adverse is not None:
        raise InputError(
            f"a regressor has no classes until --cutoff X parts its values into {_LOW!r} and "
            f"{_HIGH!r}; give that too"
        )
    rules = rules if cutoff is None else _with_cutoff(rules, cutoff)
    return rules if adverse is None else _with_adverse(rules, adverse)


def _as_low_or_high(rules: RuleSet) -> RuleSet:
    """A regressor as a classifier, whose cut-off is yet to be moved."""
    score = _score(rules)
    total = replace(score.scoring.sums[0], label=_HIGH)
    scoring = replace(score.scoring, sums=(total,), cutoff=0.0)
    return with_same_evidence(
        rules,
        provenance=replace(rules.provenance, task="closed-set"),
        body=Score(scoring, score.conditions, (Outcome(1, _LOW, 0), Outcome(2, _HIGH, 1))),
    )


def _class_named(given: Value, classes: Sequence[Value]) -> Value:
    if (label := find_label(given, classes)) is None:
        raise InputError(
            f"--adverse {given!r} is not one of the model's classes, {listed(classes)}"
        )
    return label


def _with_adverse(rules: RuleSet, given: Value) -> RuleSet:
    is_closed = rules.provenance.task == "closed-set"
    adverse = _class_named(given, [*rules.labels, *(() if is_closed else [rules.rejected_label])])
    if adverse not in rules.labels:
        return rules
    if len(rules.labels) == 1:
        raise InputError(f"every rule gives {adverse!r}, so --adverse would reject every row")
    is_list = isinstance(rules.body, OrderedList)
    if not is_list and (rules.vote is not None or not labels_are_disjoint(rules)):
        raise InputError(
            f"--adverse needs classes whose rules do not overlap, and those of this "
            f"{rules.provenance.method} do; fit the class to accept with --target instead"
        )
    meaning = (
        "its rules are left out, and a row in no other rule is rejected with that label. So is a "
        "row that the model gives no class."
    )
    if is_list:
        meaning = (
            "the other classes were cut into boxes that need no order. A row in none is rejected "
            "with that label, as one with an infinity may be."
        )
    notes = (*rules.provenance.notes, Note.ADVERSE.text(label=repr(adverse), meaning=meaning))
    kept = tuple(rule for rule in rules.rules if rule.label != adverse)
    return with_same_evidence(
        rules,
        provenance=replace(rules.provenance, task="open-set", coverage=None, notes=notes),
        rejected_label=adverse,
        features=tuple(map(without_rejection_rate, rules.features)),
        body=Regions(cut_into_boxes(rules, adverse)) if is_list else rules.body.with_rules(kept),
    )


def apply_names(rules: RuleSet, features: Sequence[str]) -> RuleSet:
    if isinstance(features, str) or not all(isinstance(name, str) for name in features):
        raise InputError("features must be a list of column names, such as ['width', 'height']")
    names = [str(name) for name in features]
    current = [feature.name for feature in rules.column_features]
    if names == current:
        return rules
    # LightGBM writes a space in a name as an underscore.
    if current not in (default_names(len(current)), [name.replace(" ", "_") for name in names]):
        raise InputError(
            f"the model already names its columns ({listed(current)}); features= and --features "
            "are for a model fitted on an array"
        )
    if len(names) != len(current):
        raise InputError(
            f"the model was fitted on {len(current)} columns, but the feature names number "
            f"{len(names)}; name every column, in the order of the array"
        )
    return rename_columns(rules, names)


def rename_columns(rules: RuleSet, names: Sequence[str]) -> RuleSet:
    """Give the columns new names. A feature that is named by its formula follows them."""
    new = {feature.name: name for feature, name in zip(rules.column_features, names, strict=True)}
    features = [replace(feature, name=new[feature.name]) for feature in rules.column_features]

    def in_text(text: str) -> str:
        return re.sub(r"'(x\d+)'", lambda found: repr(new.get(found[1], found[1])), text)

    for feature in rules.features:
        if feature.formula is not None:
            formula = with_inputs(feature.formula, new)
            is_spelt_out = feature.name == formula_text(feature.formula)
            new[feature.name] = formula_text(formula) if is_spelt_out else feature.name
            reason = feature.reason_text and in_text(feature.reason_text)
            features.append(
                replace(feature, name=new[feature.name], formula=formula, reason_text=reason)
            )
    for feature in rules.features:
        if feature.window is not None:
            window = replace(feature.window, of=new[feature.window.of])
            new[feature.name] = window.name
            features.append(replace(feature, name=window.name, window=window))
    notes = tuple(map(in_text, rules.provenance.notes))
    body = rules.body.with_rules(replace(r, region=r.region.renamed(new)) for r in rules.rules)
    if isinstance(body, Score):
        body = replace(body, scoring=body.scoring.renamed(new))
    return with_same_evidence(
        rules,
        provenance=replace(rules.provenance, notes=notes),
        features=tuple(features),
        body=body,
        checks=tuple(check.renamed(new) for check in rules.checks),
    )
