"""Which features matter to a rule set: by the shape of its rules, and by what they reject."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, assert_never

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulebox.convert.converters import to_rules
from rulebox.convert.known_range import check_rows
from rulebox.engine.columns import Columns, columns_for
from rulebox.engine.evaluator import evaluator
from rulebox.explain.scores import score_effects
from rulebox.measure.answers import label_order
from rulebox.measure.statistics import with_references
from rulebox.rules import (
    QUANTILE_LEVELS,
    Categories,
    Condition,
    Frozen,
    InputError,
    Interval,
    Missing,
    OrderedList,
    Reference,
    Regions,
    Rule,
    RuleSet,
    Score,
    Scoring,
    Task,
    Value,
    counted,
)

if TYPE_CHECKING:
    import pandas


References: TypeAlias = Mapping[str, Reference]

# A condition that admits every reference row is taken to be this many standard deviations wide.
_WIDEST = 6.0


Measure: TypeAlias = Literal["width", "centres", "distance", "usage", "contribution", "rejections"]

_MEANINGS = {
    "width": "A feature counts for more the narrower the rules are on it, in standard deviations "
    "of {reference}{in_leaves}.",
    "centres": "A feature counts for more the further apart the centres lie on it, in the "
    "spheres' own scaling.",
    "distance": "A feature counts for more the more it adds, on average, to the distance between "
    "the centres and {reference}.",
    "usage": "A feature counts for more the more training rows lie in rules that use it.",
}


def stored_references(rules: RuleSet) -> References | None:
    """The statistics of the features in use, if the rules have them all."""
    found = {f.name: f.reference for f in rules.tested_features if f.reference is not None}
    described = all(r.quantiles or r.counts or r.missing_rate == 1 for r in found.values())
    return found if described and len(found) == len(rules.tested_features) else None


def _support_shares(rules: Sequence[Rule]) -> NDArray[np.float64]:
    """Each rule's share of the training support; equal shares if none is recorded."""
    rows = np.array([rule.rows for rule in rules], dtype=np.float64)
    return rows / rows.sum() if rows.any() else np.full(len(rules), 1 / len(rules))


def _width_strengths(
    rules: Sequence[Rule], references: References, *, leaves: bool
) -> tuple[dict[str, float], dict[str, float]]:
    """A strength of 1 / (1 + mean width) for each feature that some of the rules test.

    A rule with no condition on a feature is as wide as one whose condition admits every row. A
    tree tests some features in a few tiny ``leaves`` only, so there the tested share counts too.
    A condition that can reject nothing adds no strength.
    """
    tested: dict[str, float] = defaultdict(float)
    spans: dict[str, float] = defaultdict(float)
    rejecting: dict[str, float] = defaultdict(float)
    for rule, support in zip(rules, _support_shares(rules).tolist(), strict=True):
        for condition in rule.region.conditions:
            tested[condition.feature] += support
            spans[condition.feature] += support * _width(condition, references[condition.feature])
            if _can_reject(condition, references[condition.feature]):
                rejecting[condition.feature] += support
    widths = {
        name: spans[name] + max(1 - share, 0.0) * _width(Interval(name), references[name])
        for name, share in tested.items()
    }
    strengths = {name: share / (1 + widths[name]) for name, share in rejecting.items() if share}
    if not leaves:
        strengths = {name: strength / tested[name] for name, strength in strengths.items()}
    return strengths, widths


def _can_reject(condition: Condition, reference: Reference) -> bool:
    """Not if it admits every known category, or the whole of a flag or of a scale like 1 to 5."""
    if isinstance(condition, Missing) or (reference.missing_rate and not condition.or_missing):
        return True
    if isinstance(condition, Categories):
        named = set(condition.values)
        refused = [value for value, _ in reference.counts if (value in named) == condition.excluded]
        return bool(refused) and not condition.selects
    if not (reference.sd and (quantiles := reference.quantiles)):
        return True
    (low, high), least, most = condition.span, quantiles[0], quantiles[-1]
    if len(set(quantiles)) == 2:
        return low > least or high < most
    is_scale = (quantiles[1], quantiles[-2]) == (least, most)
    return not (is_scale and (low, high) == (least, most))


def _width(condition: Condition, reference: Reference) -> float:
    """How many standard deviations of the reference rows a condition spans.

    Categories have no width, so they take that of a normal distribution's middle part which holds
    the same share of the rows.
    """
    if isinstance(condition, Interval):
        if not (reference.sd and reference.quantiles):
            return _WIDEST
        least, most = reference.quantiles[0], reference.quantiles[-1]
        low = least if condition.low is None else max(condition.low, least)
        high = most if condition.high is None else min(condition.high, most)
        return min(max(high - low, 0.0) / reference.sd, 1e100)
    if isinstance(condition, Categories) and condition.selects:
        # Between them, the rules of all machines admit every machine.
        return _WIDEST
    admitted = reference.missing_rate
    if not isinstance(condition, Missing):
        named = set(condition.values)
        rows = sum(count for _, count in reference.counts)
        hits = sum(n for value, n in reference.counts if (value in named) != condition.excluded)
        admitted = admitted * condition.or_missing + (1 - admitted) * hits / (rows or 1)
    normal = NormalDist()
    return 2 * normal.inv_cdf(min((1 + admitted) / 2, normal.cdf(_WIDEST / 2)))


def _usage_strengths(
    rules: Sequence[Rule], names: Sequence[str]
) -> tuple[dict[str, float], dict[str, float]]:
    strengths: dict[str, float] = defaultdict(float)
    counts: dict[str, float] = defaultdict(int)
    for rule, support in zip(rules, _support_shares(rules).tolist(), strict=True):
        for name in rule.region.features(names):
            strengths[name] += support
            counts[name] += 1
    return strengths, counts


def sphere_terms(rules: RuleSet, references: References | None) -> NDArray[np.float64]:
    """Rules by features: how much each of a region's axes tells it from the other regions.

    Among several classes that is the squared, scaled offset of its centre from the mean centre.
    One class has no others to stand apart from, so its reference rows take their place.
    """
    place = {name: at for at, name in enumerate(rules.names)}
    centres, weights = np.zeros((2, len(rules), len(place)))
    for at, rule in enumerate(rules.rules):
        axes = rule.region.axes(rules.names)
        used = [place[name] for name in axes.names]
        centres[at, used], weights[at, used] = axes.centre, axes.weights
    if len(rules.labels) == 1 and references:
        described = [references.get(feature.name, Reference()) for feature in rules.features]
        blank = np.zeros(len(QUANTILE_LEVELS))
        quantiles = np.array([reference.quantiles or blank for reference in described])
        middle = np.trapezoid(quantiles, QUANTILE_LEVELS, axis=1)
        spread = np.array([reference.sd or 0.0 for reference in described])
    else:
        counts = _support_shares(rules.rules)[:, None] * (weights > 0)
        middle = (counts * centres).sum(axis=0) / np.maximum(counts.sum(axis=0), 1e-300)
        spread = np.zeros(len(rules.features))
    terms: NDArray[np.float64] = np.square(np.hypot(centres - middle, spread) * weights)
    return terms


class FeatureScore(Frozen, frozen=True):
    """One feature in a `Ranking`.

    ``share`` is its part of the total, from 0 to 1. ``value`` is the measure itself: the mean
    width in standard deviations, the mean scaled term, the mean move of a score, the number of
    rules that use the feature, or the number of rows rejected for it. It is None for a feature that
    the rules do not use.
    """

    feature: str
    share: float
    value: float | None


class Ranking(Frozen, frozen=True):
    """Every feature that the rule set uses, with the most important first.

    Attributes
    ----------
    measure : {"width", "centres", "distance", "usage", "contribution", "rejections"}
    label : bool, int, float, str or None
        The class that it is about, or None for all.
    meaning : str
        A sentence that says what is measured, and on which rows.
    scores : tuple of FeatureScore
    """

    measure: Measure
    label: Value | None
    meaning: str
    scores: tuple[FeatureScore, ...]


class Importance(Frozen, frozen=True):
    """The features ranked in several ways.

    Attributes
    ----------
    overall : Ranking
        From the rules' shape: interval widths for boxes, and the centres for spheres.
    by_class : tuple of Ranking
        The same for each label's own rules.
    rejections : Ranking or None
        By the rows rejected with each feature as the main reason: those of ``X`` or, without it,
        of the training rows. None if no row was rejected, or the rules need a reference.
    rejections_by_class : tuple of Ranking
        With ``y``, the same for each true class that has rejected rows.
    by_column : Ranking or None
        ``overall`` with each derived feature's share spread over its columns. None without any.
    """

    overall: Ranking
    by_class: tuple[Ranking, ...]
    rejections: Ranking | None
    rejections_by_class: tuple[Ranking, ...]
    by_column: Ranking | None = None

    def __repr__(self) -> str:
        leading = [f"{score.feature!r} {score.share:.0%}" for score in self.overall.scores[:5]]
        if len(self.overall.scores) > len(leading):
            leading.append("...")
        return f"<Importance by {self.overall.measure}: {', '.join(leading)}>"

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each feature of each ranking. ``label`` is None for all classes together."""
        import pandas

        rankings = (self.overall, *self.by_class, self.rejections, *self.rejections_by_class)
        records = [
            (ranking.measure, ranking.label, score.feature, score.share, score.value)
            for ranking in filter(None, rankings)
            for score in ranking.scores
        ]
        names = ["measure", "label", "feature", "share", "value"]
        frame = pandas.DataFrame(records, columns=names, dtype=object)
        return frame.astype({"share": float, "value": float})


def feature_importance(
    rules: RuleSet, X: Any = None, y: Any = None, *, as_is: bool = False
) -> Importance:
    """Rank the features, overall and for each class.

    Boxes are ranked by the widths of their intervals and spheres by their centres. Widths are set
    against the statistics that a rulebox model keeps, or those of ``X`` for a model without any,
    such as a tree. With neither, features are ranked by how much the rules use them. A model with
    a score is ranked by how far each feature moves it.

    Parameters
    ----------
    rules : RuleSet
        Or a fitted model that `to_rules` takes.
    X : array or data frame of shape (n_rows, n_features), optional
        Rows whose rejections are counted by main reason.
    y : array of shape (n_rows,), optional
        Their true classes, to count the rejections of each class too.
    as_is : bool, default=False
        Take the rows even if they lie far outside all that another library's model knows.

    Returns
    -------
    Importance
    """
    rules = to_rules(rules)
    check_rows(rules, X, as_is)
    if X is None and y is not None:
        raise InputError("y labels the rows of X, so pass X too")
    columns = None if X is None else columns_for(rules, X)
    ranked = rank_features(rules, columns)
    if columns is None:
        return replace(ranked, rejections=_training_rejections(rules))
    rejections, by_class = _rejections(rules, columns, y)
    return replace(ranked, rejections=rejections, rejections_by_class=by_class)


def rank_features(rules: RuleSet, columns: Columns | None) -> Importance:
    """The rankings that do not rest on rejections."""
    match rules.body:
        case Regions() | OrderedList():
            overall, *by_class = _rank_by_shape(rules, columns)
        case Score(scoring):
            overall, *by_class = _rank_by_score(rules, scoring, columns)
        case _:
            assert_never(rules.body)
    by_column = _by_column(rules, overall) if rules.derived_features or rules.windows else None
    return Importance(overall, tuple(by_class), None, (), by_column)


def _by_column(rules: RuleSet, overall: Ranking) -> Ranking:
    features = rules.by_name | {name: rules.by_name[w.of] for name, w in rules.windows.items()}
    shares = dict.fromkeys((feature.name for feature in rules.input_features), 0.0)
    for score in overall.scores:
        columns = rules.columns_behind([features[score.feature]])
        for column in columns:
            shares[column.name] += score.share / len(columns)
    scores = (FeatureScore(name, share, None) for name, share in shares.items())
    meaning = f"{overall.meaning} The columns of a formula take equal parts of its share."
    return Ranking(overall.measure, None, meaning, tuple(sorted(scores, key=lambda s: -s.share)))


def _rank_by_score(rules: RuleSet, scoring: Scoring, columns: Columns | None) -> list[Ranking]:
    effects, meaning = score_effects(rules, scoring, columns)
    names = dict.fromkeys(name for each in effects for name in each)
    overall = {name: sum(each.get(name, 0.0) for each in effects) / len(effects) for name in names}
    own = {total.label: each for total, each in zip(scoring.sums, effects, strict=True)}
    ranked = {None: overall} | {label: own.get(label, overall) for label in rules.labels}
    return [
        Ranking("contribution", label, meaning, _scores(rules, values, values))
        for label, values in ranked.items()
    ]


def _rank_by_shape(rules: RuleSet, columns: Columns | None) -> list[Ranking]:
    references = stored_references(rules)
    source = rules.provenance.reference
    if source is None or rules.provenance.reference_rows:
        source = "the reference rows"
    if references is None and columns is not None and columns.rows:
        described = with_references(rules.tested_features, columns)
        references = {f.name: f.reference or Reference() for f in described}
        source = f"the {counted(columns.rows, 'row')} given"
    shapes = {rule.region.ranked_by for rule in rules.rules}
    measure: Measure = "usage"
    if shapes == {"width"} and references is not None:
        measure = "width"
    elif shapes == {"centres"} and (len(rules.labels) > 1 or references is not None):
        measure = "centres" if len(rules.labels) > 1 else "distance"
        terms = sphere_terms(rules, references)
    positions: dict[Value | None, list[int]] = {None: list(range(len(rules)))}
    for position, rule in enumerate(rules.rules):
        positions.setdefault(rule.label, []).append(position)
    is_tree = rules.task is Task.CLASSIFY
    in_leaves = ", and the more rows lie in leaves that test it" if is_tree else ""
    meaning = _MEANINGS[measure].format(reference=source, in_leaves=in_leaves)
    rankings = []
    for label, members in positions.items():
        chosen = [rules.rules[at] for at in members]
        if measure == "width":
            strengths, values = _width_strengths(chosen, references or {}, leaves=is_tree)
        elif measure == "usage":
            strengths, values = _usage_strengths(chosen, rules.names)
        else:
            means = _support_shares(chosen) @ terms[members]
            strengths = values = dict(zip(rules.names, means.tolist(), strict=True))
        rankings.append(Ranking(measure, label, meaning, _scores(rules, strengths, values)))
    return rankings


def _scores(
    rules: RuleSet, strengths: Mapping[str, float], values: Mapping[str, float]
) -> tuple[FeatureScore, ...]:
    total = sum(strengths.values()) or 1.0
    scores = (
        FeatureScore(f.name, strengths.get(f.name, 0.0) / total, values.get(f.name))
        for f in rules.blamed_features
    )
    return tuple(sorted(scores, key=lambda score: -score.share))


def _training_rejections(rules: RuleSet) -> Ranking | None:
    rates = {
        f.name: f.reference.rejection_rate or 0.0 for f in rules.blamed_features if f.reference
    }
    if not any(rates.values()) or not rules.names_reasons:
        return None
    counts = {name: round(rate * rules.provenance.described_rows) for name, rate in rates.items()}
    meaning = _rejections_meaning(f"the rejected {rules.provenance.described_noun}s")
    return Ranking("rejections", None, meaning, _scores(rules, rates, counts))


def _rejections(
    rules: RuleSet, columns: Columns, y: Any
) -> tuple[Ranking | None, tuple[Ranking, ...]]:
    truth = np.full(columns.rows, None) if y is None else np.asarray(y, dtype=object)
    if truth.shape != (columns.rows,):
        raise InputError(f"y must hold one label for each of the {columns.rows:,} rows of X")
    rejected = ~rules.accepts(columns)
    if not rejected.any() or not rules.names_reasons:
        return None, ()
    blamed = evaluator(rules).decide(columns.take(rejected)).feature.tolist()
    by_class: dict[Value, list[str]] = defaultdict(list)
    for label, feature in zip(truth[rejected].tolist(), blamed, strict=True):
        label = label.item() if isinstance(label, np.generic) else label
        if isinstance(label, Value) and label == label:
            by_class[label].append(feature)

    def ranking(label: Value | None, features: list[str]) -> Ranking:
        counts = {feature.name: 0 for feature in rules.blamed_features} | Counter(features)
        meaning = _rejections_meaning(f"the {counted(len(features), 'rejected row')}")
        return Ranking("rejections", label, meaning, _scores(rules, counts, counts))

    labels = sorted(by_class, key=label_order)
    return ranking(None, blamed), tuple(ranking(label, by_class[label]) for label in labels)


def _rejections_meaning(rows: str) -> str:
    return f"The share of {rows} that had the feature as the main reason."
