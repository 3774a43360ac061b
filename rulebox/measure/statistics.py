"""What rows look like to a rule set: reference statistics, outlying values, support and a hash."""

import hashlib
import math
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, is_missing
from rulebox.engine.evaluator import evaluator, with_derived
from rulebox.measure.shares import share
from rulebox.rules import (
    MAX_VALUE,
    QUANTILE_LEVELS,
    Answers,
    Feature,
    Floats,
    Lookup,
    Reference,
    RuleSet,
    Support,
    Value,
    as_measured,
    formula_inputs,
)

# A value is wild when it is among this share at one end of its column, and beyond a gap this many
# times as wide as all the values before it. A long tail has no such gap.
WILD_SHARE = 0.05
_WILD_GAP = 3.0
_FEWEST_TO_JUDGE = 10

# Quantiles and shares of rejections are taken from this many evenly spaced rows at most.
_SAMPLE_ROWS = 50_000
# A Reference counts this many of the commonest categories.
_MOST_CATEGORIES = 200
# Past this many conditions or distance terms, finding every row's reason would outlast the fit.
_MOST_TERMS_TO_BLAME = 10_000


def evenly_spaced(rows: int, most: int) -> NDArray[np.intp]:
    """The positions of at most ``most`` of so many rows: one from each of as many stretches."""
    count = min(rows, most)
    edges = np.arange(count + 1) * rows // max(count, 1)
    # Steps of the golden ratio fall in with no period, such as that of machines which take turns.
    shares = np.arange(count) * (math.sqrt(5) - 1) / 2 % 1
    return np.asarray(edges[:-1] + (shares * np.diff(edges)).astype(np.intp), dtype=np.intp)


def _ordered(column: Floats) -> Floats:
    ordered = np.sort(column)
    return ordered[ordered.searchsorted(-MAX_VALUE) : ordered.searchsorted(MAX_VALUE, "right")]


def middle_width(column: Floats) -> float:
    """The width of the middle half of a column."""
    ordered = _ordered(column)
    quarter = len(ordered) // 4
    return float(ordered[-quarter - 1] - ordered[quarter]) if len(ordered) else 0.0


def ordinary_range(column: Floats, least_width: float = 0.0) -> tuple[float, float]:
    """The range outside which values are outlying. No width counts as under ``least_width``."""
    ordered = _ordered(column)
    if len(ordered) < _FEWEST_TO_JUDGE:
        return -np.inf, np.inf
    tail = max(math.ceil(WILD_SHARE * len(ordered)), min(3, len(ordered) // 8))
    low, high = ordered[tail], ordered[-tail - 1]
    if low == high:
        # A nearly constant column has no width, but its other values show what a usual step is.
        steps = np.abs(np.unique(ordered[ordered != low]) - low)
        usual = np.sort(steps)[(len(steps) - 1) // 2] if len(steps) > 2 else max(abs(low), 5.0)
        least_width = max(least_width, float(usual))
    return (
        -_last_before_gap(-ordered[tail::-1], -high, least_width),
        _last_before_gap(ordered[-tail - 1 :], low, least_width),
    )


def is_compact(column: Floats) -> bool:
    """Whether a long column is whole and has no room for a wild gap, which needs no sort to see."""
    if len(column) <= _SAMPLE_ROWS or not max(-column.min(), column.max()) <= MAX_VALUE:
        return False
    low, high = np.quantile(column[evenly_spaced(len(column), 1_000)], [0.1, 0.9])
    beyond = min(np.count_nonzero(column <= low), np.count_nonzero(column >= high))
    room = max(low - column.min(), column.max() - high)
    return bool(beyond > WILD_SHARE * len(column) + 1 and room < _WILD_GAP * (high - low))


def _last_before_gap(tail: Floats, start: float, least_width: float) -> float:
    gaps = np.diff(tail) > _WILD_GAP * np.maximum(tail[:-1] - start, least_width)
    return float(tail[gaps.argmax()] if gaps.any() else tail[-1])


def imitation_remarks(rules: RuleSet) -> tuple[str, ...]:
    """What any reader of an imitation, or of its answers, must be told."""
    if not rules.provenance.is_imitation:
        return ()
    warning = "These rules are an imitation of another model, and not that model."
    if not (fidelity := rules.provenance.fidelity):
        return warning, "How often the two agree has not been measured since the rules changed."
    return warning, agreement_text(fidelity)


def agreement_text(fidelity: Sequence[Answers]) -> str:
    rows, agreed = sum(each.rows for each in fidelity), sum(e.rows for e in fidelity if e.agree)
    agreement = share(agreed, rows)
    # Rounded down, so that only full agreement reads as 100%.
    value, low, high = (
        f"{math.floor(1000 * each + 1e-9) / 10:g}%"
        for each in (agreement.value, agreement.low, agreement.high)
    )
    return f"They agreed on {value} of {rows:,} held-out rows (95% interval {low} to {high})."


def with_figures(
    rules: RuleSet,
    columns: Columns,
    supports: Sequence[Support],
    *,
    described: Sequence[Feature] | None = None,
    rejection_rates: bool = True,
) -> RuleSet:
    """The rules with their support, and the features with the statistics of these rows.

    ``supports`` come from `support_counts`. Features other than those ``described``, which are all
    unless given, are left without statistics.
    """
    found = with_references(rules.features if described is None else described, columns)
    references = {feature.name: feature.reference for feature in found}
    pairs = zip(rules.rules, supports, strict=True)
    counted = rules.with_rules(
        (replace(rule, support=support) for rule, support in pairs),
        features=tuple(replace(f, reference=references.get(f.name)) for f in rules.features),
    )
    counted = with_broken_counts(counted, columns)
    # Support has a say in which rule a rejection is blamed on, so it comes first.
    if rejection_rates:
        counted = replace(counted, features=with_rejection_rates(counted, columns))
    return as_measured(counted)


def with_broken_counts(rules: RuleSet, columns: Columns) -> RuleSet:
    """The rules with each check's count of the rows that break it."""
    if not rules.checks:
        return rules
    pairs = zip(rules.checks, evaluator(rules).broken(columns).sum(axis=0).tolist(), strict=True)
    return replace(rules, checks=tuple(replace(check, broken=count) for check, count in pairs))


def with_references(features: Sequence[Feature], columns: Columns) -> tuple[Feature, ...]:
    """The features, each with the statistics of its column."""
    sample = with_derived(features, _sample(columns))
    absent = {name: is_missing(columns[name]) for name in columns.names}
    names = [feature.name for feature in features if feature.kind == "number"]
    spreads = dict(zip(names, _spreads(sample.select(names).numbers()), strict=True))
    described = []
    for feature in features:
        inputs = [feature.name] if feature.formula is None else formula_inputs(feature.formula)
        missing = np.logical_or.reduce([absent[name] for name in inputs])
        reference = spreads.get(feature.name) or _category_counts(columns[feature.name][~missing])
        missing_rate = int(np.count_nonzero(missing)) / max(columns.rows, 1)
        described.append(replace(feature, reference=replace(reference, missing_rate=missing_rate)))
    return tuple(described)


def _sample(columns: Columns) -> Columns:
    if columns.rows <= _SAMPLE_ROWS:
        return columns
    return columns.take(evenly_spaced(columns.rows, _SAMPLE_ROWS))


def _spreads(matrix: NDArray[np.float64]) -> list[Reference]:
    usable = np.abs(matrix) <= MAX_VALUE
    if not matrix.size:
        return [Reference()] * matrix.shape[1]
    if not usable.all():
        return [
            _spreads(column[rows, None])[0] for column, rows in zip(matrix.T, usable.T, strict=True)
        ]
    # One memory order, so that the sums do not depend on how the table was passed.
    by_column = np.ascontiguousarray(matrix.T)
    quantiles = np.quantile(by_column, QUANTILE_LEVELS, axis=1, method="inverted_cdf").T
    return [
        Reference(sd=_ordinary_sd(column), quantiles=tuple(row))
        for column, row in zip(by_column, quantiles.tolist(), strict=True)
    ]


def _ordinary_sd(column: NDArray[np.float64]) -> float:
    """The spread of the ordinary values. One -999 would make every interval look narrow."""
    low, high = ordinary_range(column)
    sd = column[(low <= column) & (column <= high)].std() or column.std()
    return float(f"{sd:.6g}")


def _category_counts(present: NDArray[np.object_]) -> Reference:
    counts = Counter(v for v in present.tolist() if isinstance(v, str) or abs(v) <= MAX_VALUE)
    commonest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return Reference(counts=tuple(commonest[:_MOST_CATEGORIES]))


def watched_columns(rules: RuleSet) -> list[Feature]:
    """The columns that should stay as they were in training. Dates are meant to move on."""
    return [feature for feature in rules.input_features if not feature.is_date]


def recorded_categories(rules: RuleSet, feature: Feature) -> set[Value] | None:
    """Every category seen in training. None if only the commonest are on record."""
    if feature.reference is None:
        return None
    counts = dict(feature.reference.counts)
    if rules.provenance.reference_rows:
        # A category that the model knows may be too rare to be among those rows.
        counts = dict.fromkeys(rules.listed_categories(feature.name) or (), 0) | counts
    present = rules.provenance.described_rows * (1 - feature.reference.missing_rate)
    return set(counts) if sum(counts.values()) > present - 0.5 else None


def rarely_listed(rules: RuleSet, fewest: int) -> list[str]:
    """The columns of which a check lists a value that under ``fewest`` described rows may have."""
    references = {feature.name: feature.reference for feature in rules.features}
    found = []
    for name, values in (pair for check in rules.checks for pair in check.named_values()):
        reference = references[name]
        if reference and reference.counts:
            counts = dict(reference.counts)
            is_rare = any(counts.get(value, 0) < fewest for value in values)
        else:
            # A number's values are not counted, so go by the rows that each has on average.
            is_rare = rules.provenance.described_rows < fewest * len(values)
        if is_rare:
            found.append(name)
    return list(dict.fromkeys(found))


def with_rejection_rates(rules: RuleSet, columns: Columns) -> tuple[Feature, ...]:
    """The features, each with the share of the rows that were rejected mainly for it."""
    if term_count(rules) > _MOST_TERMS_TO_BLAME:
        return rules.features
    sample = _sample(columns)
    rejected = sample.take(~rules.accepts(sample))
    blamed = Counter(evaluator(rules).decide(rejected).feature.tolist() if rejected.rows else ())
    features = []
    for feature in rules.features:
        if feature.reference is None:
            features.append(feature)
            continue
        rated = replace(feature.reference, rejection_rate=blamed[feature.name] / sample.rows)
        features.append(replace(feature, reference=rated))
    return tuple(features)


def term_count(rules: RuleSet) -> int:
    """The conditions and the axes of all rules, the leaves of a score, and the checks' parts."""
    parts = sum(
        len(check.keys_by_value) if isinstance(check, Lookup) else len(check.columns)
        for check in rules.checks
    )
    return (
        parts + rules.leaves + sum(len(rule.region.features(rules.names)) for rule in rules.rules)
    )


def support_counts(
    rules: RuleSet, columns: Columns, classes: Sequence[Value], codes: NDArray[np.intp]
) -> list[Support]:
    """For each rule, the rows inside it by class. ``codes`` gives each row's place in classes.

    In an ordered list, a row counts only for the first rule that it meets.
    """
    counts = np.zeros((len(rules), len(classes)), dtype=np.int64)
    step = max(1, 2**25 // len(rules))
    for start in range(0, columns.rows, step):
        rows = slice(start, start + step)
        held = evaluator(rules).counted_by(columns.take(rows))
        for count, inside in zip(counts, held.T, strict=True):
            count += np.bincount(codes[rows][inside], minlength=len(classes))
    supports: list[Support] = []
    for row in counts.tolist():
        supports.append(tuple((label, n) for label, n in zip(classes, row, strict=True) if n))
    return supports


def rows_inside(rules: RuleSet, columns: Columns) -> list[int]:
    """For each rule, its `support_counts` whatever the class."""
    supports = support_counts(rules, columns, [0], np.zeros(columns.rows, dtype=np.intp))
    return [int(dict(support).get(0, 0)) for support in supports]


def row_hashes(columns: Columns) -> NDArray[np.uint64]:
    """A 64-bit hash of each row's values, in column order."""
    hashes = np.zeros(columns.rows, dtype=np.uint64)
    for column in columns.arrays.values():
        hashes ^= _bits(column)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _bits(column: NDArray[Any]) -> NDArray[np.uint64]:
    if column.dtype != object:
        # Adding zero merges 0.0 with -0.0, and the next line all the NaNs.
        values: Floats = column + 0.0
        values[np.isnan(values)] = np.nan
        return values.view(np.uint64)
    cells = column.tolist()
    codes = {value: zlib.crc32(ascii(value).encode()) for value in set(cells)}
    return np.array([codes[value] for value in cells], dtype=np.uint64)


def data_hash(hashes: NDArray[np.uint64]) -> str:
    """A fingerprint of a table from its `row_hashes`, the same in any order of the rows."""
    return hashlib.sha256(np.sort(hashes).astype("<u8").tobytes()).hexdigest()


def are_training_rows(
    rules: RuleSet, hashes: NDArray[np.uint64], *subsets: NDArray[np.bool_]
) -> bool:
    """Whether the rows with these `row_hashes`, or one of the subsets, are the training table."""
    if rules.provenance.data_hash is None:
        return False
    parts = (hashes, *(hashes[subset] for subset in subsets))
    return any(data_hash(part) == rules.provenance.data_hash for part in parts)
