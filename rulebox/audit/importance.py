"""Which features matter to a rule set: by the shape of its rules, and by what they reject."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from rulebox.audit.score_swings import score_swings
from rulebox.audit.shape_measures import (
    sphere_terms,
    stored_references,
    support_shares,
    usage_strengths,
    width_strengths,
)
from rulebox.convert import to_rules
from rulebox.rules import (
    Columns,
    Frozen,
    InputError,
    Reference,
    RuleSet,
    Value,
    columns_for,
    counted,
    evaluator,
    with_references,
)

if TYPE_CHECKING:
    import pandas

Measure: TypeAlias = Literal["width", "centres", "distance", "usage", "contribution", "rejections"]

_MEANINGS = {
    "width": "A feature counts for more the narrower the rules are on it, in standard deviations "
    "of {reference}.",
    "centres": "A feature counts for more the further apart the centres lie on it, in the "
    "spheres' own scaling.",
    "distance": "A feature counts for more the more it adds, on average, to the distance between "
    "the centres and {reference}.",
    "usage": "A feature counts for more the more training rows lie in rules that use it.",
}


class Score(Frozen, frozen=True):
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
    scores : tuple of Score
    """

    measure: Measure
    label: Value | None
    meaning: str
    scores: tuple[Score, ...]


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
        of the training rows. None if no row was rejected.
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
        more = ["..."] * (len(self.overall.scores) > len(leading))
        return f"<Importance by {self.overall.measure}: {', '.join(leading + more)}>"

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


def feature_importance(rules: RuleSet, X: Any = None, y: Any = None) -> Importance:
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

    Returns
    -------
    Importance
    """
    rules = to_rules(rules)
    if X is None and y is not None:
        raise InputError("y labels the rows of X, so pass X too")
    columns = None if X is None else columns_for(rules, X)
    overall, *by_class = (_from_score if rules.scoring else _from_shape)(rules, columns)
    rejections = (
        (_training_rejections(rules), ()) if columns is None else _rejections(rules, columns, y)
    )
    by_column = _by_column(rules, overall) if rules.derived_features else None
    return Importance(overall, tuple(by_class), *rejections, by_column)


def _by_column(rules: RuleSet, overall: Ranking) -> Ranking:
    features = dict(zip(rules.names, rules.features, strict=True))
    shares = dict.fromkeys((feature.name for feature in rules.used_features), 0.0)
    for score in overall.scores:
        columns = rules.columns_behind([features[score.feature]])
        for column in columns:
            shares[column.name] += score.share / len(columns)
    scores = (Score(name, share, None) for name, share in shares.items())
    meaning = f"{overall.meaning} The columns of a formula take equal parts of its share."
    return Ranking(overall.measure, None, meaning, tuple(sorted(scores, key=lambda s: -s.share)))


def _from_score(rules: RuleSet, columns: Columns | None) -> list[Ranking]:
    assert rules.scoring is not None
    swings, meaning = score_swings(rules, columns)
    names = dict.fromkeys(name for each in swings for name in each)
    overall = {name: sum(each.get(name, 0.0) for each in swings) / len(swings) for name in names}
    own = {each.label: swing for each, swing in zip(rules.scoring.sums, swings, strict=True)}
    ranked = {None: overall} | {label: own.get(label, overall) for label in rules.labels}
    return [
        Ranking("contribution", label, meaning, _scores(rules, values, values))
        for label, values in ranked.items()
    ]


def _from_shape(rules: RuleSet, columns: Columns | None) -> list[Ranking]:
    references = stored_references(rules)
    source = rules.provenance.reference or "the reference rows"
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
    is_tree = rules.provenance.task == "closed-set"
    meaning = _MEANINGS[measure].format(reference=source)
    if is_tree and measure == "width":
        meaning = meaning.removesuffix(".") + ", and the more rows lie in leaves that test it."
    rankings = []
    for label, members in positions.items():
        chosen = [rules.rules[at] for at in members]
        if measure == "width":
            strengths, values = width_strengths(chosen, references or {}, leaves=is_tree)
        elif measure == "usage":
            strengths, values = usage_strengths(chosen, rules.names)
        else:
            means = support_shares(chosen) @ terms[members]
            strengths = values = dict(zip(rules.names, means.tolist(), strict=True))
        rankings.append(Ranking(measure, label, meaning, _scores(rules, strengths, values)))
    return rankings


def _scores(
    rules: RuleSet, strengths: Mapping[str, float], values: Mapping[str, float]
) -> tuple[Score, ...]:
    total = sum(strengths.values()) or 1.0
    scores = (
        Score(f.name, strengths.get(f.name, 0.0) / total, values.get(f.name))
        for f in rules.tested_features
    )
    return tuple(sorted(scores, key=lambda score: -score.share))


def _training_rejections(rules: RuleSet) -> Ranking | None:
    rates = {
        f.name: f.reference.rejection_rate or 0.0 for f in rules.tested_features if f.reference
    }
    if not any(rates.values()):
        return None
    counts = {name: round(rate * (rules.provenance.rows or 0)) for name, rate in rates.items()}
    meaning = _rejections_meaning("the rejected training rows")
    return Ranking("rejections", None, meaning, _scores(rules, rates, counts))


def _rejections(
    rules: RuleSet, columns: Columns, y: Any
) -> tuple[Ranking | None, tuple[Ranking, ...]]:
    truth = np.full(columns.rows, None) if y is None else np.asarray(y, dtype=object)
    if truth.shape != (columns.rows,):
        raise InputError(f"y must hold one label for each of the {columns.rows:,} rows of X")
    rejected = ~rules.accepts(columns)
    if not rejected.any():
        return None, ()
    blamed = evaluator(rules).decide(columns.take(rejected)).feature.tolist()
    by_class: dict[Value, list[str]] = defaultdict(list)
    for label, feature in zip(truth[rejected].tolist(), blamed, strict=True):
        label = label.item() if isinstance(label, np.generic) else label
        if isinstance(label, Value) and label == label:
            by_class[label].append(feature)

    def ranking(label: Value | None, features: list[str]) -> Ranking:
        counts = {feature.name: 0 for feature in rules.tested_features} | Counter(features)
        meaning = _rejections_meaning(f"the {counted(len(features), 'rejected row')}")
        return Ranking("rejections", label, meaning, _scores(rules, counts, counts))

    labels = sorted(by_class, key=lambda label: (isinstance(label, str), label))
    return ranking(None, blamed), tuple(ranking(label, by_class[label]) for label in labels)


def _rejections_meaning(rows: str) -> str:
    return f"The share of {rows} that had the feature as the main reason."
