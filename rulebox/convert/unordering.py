"""An ordered list as boxes whose order does not matter, so that a class can be left out."""

import math
from collections.abc import Iterator
from typing import TypeAlias

from msgspec.structs import replace

from rulebox.rules import (
    MAX_VALUE,
    Box,
    Categories,
    Condition,
    Feature,
    InputError,
    Interval,
    Missing,
    Rule,
    RuleSet,
    Value,
    admits_missing,
)

_Piece: TypeAlias = dict[str, Condition]

_MOST_PIECES = 500


def unordered(rules: RuleSet, without: Value) -> tuple[Rule, ...]:
    """Each rule, less the earlier ones of other classes. A value out of range is in no piece."""
    features = dict(zip(rules.names, rules.features, strict=True))
    if any(rule.region.joint_test for rule in rules.rules):
        raise InputError("--adverse takes an ordered list of boxes, but not one of spheres")
    found: list[Rule] = []
    for at, rule in enumerate(rules.rules):
        pieces = [] if rule.label == without else [{c.feature: c for c in rule.region.conditions}]
        for earlier in rules.rules[:at]:
            if earlier.label != rule.label:
                pieces = _less(pieces, earlier.region.conditions, features)
        for piece in pieces:
            found.append(Rule(len(found) + 1, rule.label, Box(tuple(piece.values()))))
    if not found:
        raise InputError(f"every row gets {without!r}, so --adverse would reject them all")
    return tuple(found)


def _less(
    pieces: list[_Piece], taken: tuple[Condition, ...], features: dict[str, Feature]
) -> list[_Piece]:
    """Pieces may overlap, since they have one class. That keeps each short."""
    ways_out = [way for each in taken for way in _opposites(each, features[each.feature])]
    found = [
        piece | {way.feature: narrowed}
        for piece in pieces
        for way in ways_out
        if (narrowed := _both(piece.get(way.feature, way), way))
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
        _both(inner[name], each) == inner[name] for name, each in outer.items()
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


def _both(first: Condition, second: Condition) -> Condition | None:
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
