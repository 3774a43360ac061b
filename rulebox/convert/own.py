"""Take the rules of rulebox's own estimators, and move them back through any scalers."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from rulebox.convert.estimator_view import EstimatorView
from rulebox.convert.options import rename_columns
from rulebox.convert.pipelines import SCALERS, trace
from rulebox.convert.refusals import unsupported
from rulebox.convert.stages import Rescale, TracedColumn, last_at_most
from rulebox.engine.columns import default_names
from rulebox.rules import (
    MAX_VALUE,
    MODEL_FORMAT,
    MODEL_VERSION,
    Check,
    Condition,
    Feature,
    Floats,
    InputError,
    Interval,
    Missing,
    OneOf,
    RuleSet,
    Scaling,
    Shape,
    Vote,
    decode_rules,
    labels_are_disjoint,
    refuse_newer,
    with_same_evidence,
)

_ROUNDING_PER_SCALER = 16 * math.ulp(1.0)


def _in_raw_units(rules: RuleSet, model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    for step in steps:
        if step.key not in SCALERS:
            raise unsupported(step, f"step before a {model.name}")
    if any(feature.kind != "number" for feature in rules.features):
        raise model.damaged("rules")
    if rules.column_features != rules.features:
        raise InputError(
            f"the formulas of this {model.name} are over scaled values, which nobody could read; "
            "fit it without a scaler, since it needs none"
        )
    is_named = list(rules.names) != default_names(len(rules.features))
    inputs = trace(steps, model.with_names(rules.names if is_named else ()), len(rules.features))
    rules = rename_columns(rules, inputs.names)
    scaling = _Scaling(rules, inputs.columns)
    has_spheres = any(rule.region.axes(rules.names).names for rule in rules.rules)
    contested = len(rules.labels) > 1 and not labels_are_disjoint(rules)
    if scaling.clips and (has_spheres or contested):
        raise InputError(
            f"a scaler with clip=True bends the distances and margins of a {model.name}, "
            "which rules cannot express; fit the pipeline with clip=False"
        )
    moved = [(rule, scaling.region(rule.region)) for rule in rules.rules]
    notes = (*rules.provenance.notes, *_notes(steps, has_spheres, contested))
    if rules.provenance.parameters.get("limits"):
        notes += (
            "The model's limits applied to the scaled values, and the rules show them in raw "
            "units. For limits in raw units, fit without a scaler: boxes need none.",
        )
    body = rules.body.with_rules(replace(r, region=region) for r, region in moved if region)
    if rules.vote is not None:
        body = replace(body, vote=scaling.vote(rules.vote))
    return with_same_evidence(
        rules,
        provenance=replace(rules.provenance, notes=notes),
        features=tuple(map(scaling.feature, rules.features)),
        body=body,
        checks=tuple(map(scaling.check, rules.checks)),
    )


class _Scaling:
    def __init__(self, rules: RuleSet, columns: Sequence[TracedColumn]) -> None:
        names = rules.names
        self._scales = {
            name: [stage for stage in column.stages if isinstance(stage, Rescale)]
            for name, column in zip(names, columns, strict=True)
        }
        self._slopes = {
            name: math.prod(scale.factor / scale.divisor for scale in scales)
            for name, scales in self._scales.items()
        }
        shifts = [_total_shift(scales) for scales in self._scales.values()]
        rounding = _ROUNDING_PER_SCALER * max(len(column.stages) for column in columns)
        self._joint = Scaling(self._point, list(self._slopes.values()), shifts, rounding)
        self.clips = any(s.clip is not None for scales in self._scales.values() for s in scales)
        for feature in rules.used_features:
            if not 0 < self._slopes[feature.name] < math.inf:
                raise InputError(
                    f"the scaler saw no values of {feature.name!r}; leave that column out"
                )
        intervals: dict[str, list[Interval]] = defaultdict(list)
        for condition in rules.conditions:
            if isinstance(condition, Interval):
                intervals[condition.feature].append(condition)
        self._raw: dict[Condition, Condition | None] = {}
        for name, column in zip(names, columns, strict=True):
            if found := intervals.get(name):
                self._raw.update(zip(found, self._intervals(found, column), strict=True))

    def _intervals(self, found: list[Interval], column: TracedColumn) -> Iterator[Condition | None]:
        """Exactly the raw values that scale into each interval, or None if there are none."""
        # One search serves both sides: a value is below a bound if it is at most the float before.
        under = [-math.inf if c.low is None else math.nextafter(c.low, -math.inf) for c in found]
        ceilings = np.array(under + [math.inf if c.high is None else c.high for c in found])
        lasts = last_at_most(column.apply, ceilings)
        for interval, (below, high) in zip(found, lasts.reshape(2, -1).T.tolist(), strict=True):
            if below >= high:
                yield Missing(interval.feature) if interval.or_missing else None
                continue
            slope = self._slopes[interval.feature]
            # Adding zero turns -0.0 into 0.0.
            yield replace(
                interval,
                low=None if math.isinf(below) else math.nextafter(below, math.inf) + 0.0,
                high=None if math.isinf(high) else high + 0.0,
                low_scale=interval.low_scale / slope,
                high_scale=interval.high_scale / slope,
            )

    def region(self, region: Shape) -> Shape | None:
        moved = [self._raw.get(condition, condition) for condition in region.conditions]
        kept = tuple(condition for condition in moved if condition is not None)
        if len(kept) < len(moved):
            return None
        return region.in_raw_units(self._joint).with_conditions(kept)

    def check(self, check: Check) -> Check:
        """A set of values in raw units. Scaled values hardly ever keep another kind of check."""
        if not isinstance(check, OneOf) or check.where or self.clips:
            raise InputError(
                f"the check '{check.sentence}' is over scaled values, which nobody could read; "
                "fit without a scaler, or with checks=False"
            )
        names = list(self._scales)
        points = (self._point([float(value)] * len(names)) for value in check.values)
        raw = [point[names.index(check.column)] for point in points]
        # Undoing the scaler leaves rounding noise, by which a whole number would not be whole.
        places = 11 - math.floor(math.log10(max(map(abs, raw), default=0.0) or 1.0))
        return replace(check, values=tuple(round(value, places) + 0.0 for value in raw))

    def vote(self, vote: Vote) -> Vote:
        planes = tuple(replace(p, weights=self._joint.weights(p.weights)) for p in vote.planes)
        return Vote(self._point(vote.origin), planes)

    def feature(self, feature: Feature) -> Feature:
        reference, slope = feature.reference, self._slopes[feature.name]
        if reference is None or not slope > 0:
            return feature
        raw = np.clip(
            self._undo(feature.name, np.array(reference.quantiles)), -MAX_VALUE, MAX_VALUE
        )
        # The last digits are the noise of scaling there and back.
        quantiles = tuple(float(f"{quantile:.12g}") for quantile in raw)
        sd = None if reference.sd is None else reference.sd / slope
        return replace(feature, reference=replace(reference, sd=sd, quantiles=quantiles))

    def _undo(self, name: str, values: Floats) -> Floats:
        for scale in reversed(self._scales[name]):
            values = scale.undo(values)
        return values

    def _point(self, point: Sequence[float]) -> tuple[float, ...]:
        return tuple(
            float(self._undo(name, np.array(value))) if slope > 0 else 0.0
            for (name, slope), value in zip(self._slopes.items(), point, strict=True)
        )


def _total_shift(scales: Sequence[Rescale]) -> float:
    """The size of all that the scalers add and subtract, in raw units."""
    total = 0.0
    for scale in reversed(scales):
        total = (total + abs(scale.offset)) / scale.factor * scale.divisor + abs(scale.centre)
    return total


def _notes(steps: Sequence[EstimatorView], has_spheres: bool, contested: bool) -> Iterator[str]:
    start = f"The model was fitted behind {' and '.join(step.name for step in steps)}"
    if has_spheres:
        yield (
            f"{start}. The spheres are in raw units and agree with the pipeline within rounding: "
            "they accept every float64 row that it accepts, but a row a hair outside a surface, "
            "or tied between two classes, can get another answer."
        )
        return
    yield (
        f"{start}. The boxes are in raw units and accept exactly the float64 rows that the "
        "pipeline accepts, for values within ±1e50 both before and after scaling."
    )
    if contested:
        yield "Margins agree within rounding, so a row tied between two classes can go to either."


def own_rules(model: EstimatorView, steps: Sequence[EstimatorView]) -> RuleSet:
    rules = _held_rules(model)
    return _in_raw_units(rules, model, steps) if steps else rules


def _held_rules(model: EstimatorView) -> RuleSet:
    if isinstance(rules := model.attributes.get("rules_"), RuleSet):
        return rules
    fitted = model
    if "format" in model.attributes:
        _check_header(model)
        if text := model.get("rules", str, ""):
            return decode_rules(text)
        fitted = EstimatorView(model.path, model.get("fitted", dict))
    if refusal := fitted.get("_not_exportable", str, ""):
        raise InputError(refusal)
    raise model.unfitted()


def _check_header(model: EstimatorView) -> None:
    if model.get("format", str) != MODEL_FORMAT:
        raise model.damaged("format")
    version = model.get("version", int)
    if not 1 <= version < 2**31:
        raise model.damaged("version")
    refuse_newer("model", version, MODEL_VERSION)
