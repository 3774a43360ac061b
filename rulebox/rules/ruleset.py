"""The rule set: the one thing that is saved, read and run."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from rulebox.rules.conditions import Condition, selects
from rulebox.rules.errors import InputError
from rulebox.rules.features import Feature
from rulebox.rules.formula import formula_inputs
from rulebox.rules.provenance import Provenance
from rulebox.rules.regions import Region
from rulebox.rules.scoring import Scoring
from rulebox.rules.values import Frozen, Value
from rulebox.rules.wording import printable_lines

if TYPE_CHECKING:
    import pandas

    from rulebox.engine.evaluator import Evaluator


class Rule(Frozen, frozen=True):
    """A region and its label. ``support`` counts the training rows inside it, by their class."""

    id: int
    label: Value
    region: Region
    support: tuple[tuple[Value, int | float], ...] = ()

    @property
    def rows(self) -> int | float:
        """The training rows inside the rule, of any class."""
        return sum(count for _, count in self.support)


class Plane(Frozen, frozen=True):
    """Votes for ``first`` where ``sum((value - origin) * weight) + bias > 0``, else ``second``."""

    first: Value
    second: Value
    bias: float
    weights: tuple[float, ...]


class Vote(Frozen, frozen=True):
    """One plane for each pair of labels. ``origin`` and weights have one entry per feature."""

    origin: tuple[float, ...]
    planes: tuple[Plane, ...]


class RuleSet(Frozen, frozen=True, dict=True, kw_only=True, omit_defaults=False):
    """Immutable rules in the user's own units, from which every export and report is made.

    Get one from `to_rules`, `load_rules` or an estimator's ``rules_``. Methods take a pandas or
    polars frame, whose columns are found by name, or an array, which goes by position.

    Attributes
    ----------
    rules : tuple of Rule
        Each has an ``id``, a ``label``, a ``region`` and its training ``support``.
    features : tuple of Feature
        The columns, and then any that are derived from them by a ``formula``.
    rejected_label : bool, int, float or str
        The answer for a row in no rule.
    overlap : {"margin", "nearest", "vote", "first"}
        Who wins when several rules accept a row: the best margin, the nearest centre, the
        planes in ``vote``, or the first. Ties go to the earlier rule or label.
    penalty : float
        The margin lost to a failed category or a missing value.
    scoring : Scoring or None
        For a model that adds up trees or weights, the sums. Each rule is then one outcome.
    provenance : Provenance
    """

    provenance: Provenance
    rejected_label: Value
    overlap: Literal["margin", "nearest", "vote", "first"] = "margin"
    penalty: float = 1.0
    features: tuple[Feature, ...]
    rules: tuple[Rule, ...]
    vote: Vote | None = None
    scoring: Scoring | None = None

    def __post_init__(self) -> None:
        from rulebox.rules.evidence import withhold_if_stale
        from rulebox.rules.validation import check_rule_set

        check_rule_set(self)
        withhold_if_stale(self)

    def __len__(self) -> int:
        return len(self.rules)

    def __repr__(self) -> str:
        return (
            f"<RuleSet from {self.provenance.method}: rules={len(self)}, "
            f"features={len(self.used_features)}, labels={len(self.labels)}>"
        )

    def __str__(self) -> str:
        from rulebox.report.describe.model import model_text

        return printable_lines(model_text(self))

    def __reduce__(self) -> tuple[Any, ...]:
        from rulebox.rules.rulefile import decode_rules, encode_rules

        return decode_rules, (encode_rules(self),)

    @cached_property
    def labels(self) -> tuple[Value, ...]:
        """The labels that rules give, in order of first use."""
        return tuple(dict.fromkeys(rule.label for rule in self.rules))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the features, in order."""
        return tuple(feature.name for feature in self.features)

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        """The distinct conditions of all rules and splits, in order of first use."""
        splits = self.scoring.splits if self.scoring else ()
        groups = (*(rule.region.conditions for rule in self.rules), *splits)
        return tuple(dict.fromkeys(condition for group in groups for condition in group))

    @cached_property
    def selector(self) -> str | None:
        """The feature, such as the machine, whose values each have rules of their own."""
        return next((c.feature for c in self.conditions if selects(c)), None)

    @cached_property
    def shared_conditions(self) -> tuple[Condition, ...]:
        """The conditions that are the same in every rule, if there are several rules."""
        first, *others = (rule.region.conditions for rule in self.rules)
        common = set(first if others else ())
        for conditions in others:
            if common:
                common.intersection_update(conditions)
        return tuple(condition for condition in first if condition in common)

    @cached_property
    def column_features(self) -> tuple[Feature, ...]:
        """The features that are not derived: the columns of an array, in order."""
        return tuple(feature for feature in self.features if feature.formula is None)

    @cached_property
    def tested_features(self) -> tuple[Feature, ...]:
        """The features that a rule tests, derived or not."""
        tested = {name for rule in self.rules for name in rule.region.features(self.names)}
        tested |= self.scoring.features if self.scoring else set()
        return tuple(feature for feature in self.features if feature.name in tested)

    @cached_property
    def derived_features(self) -> tuple[Feature, ...]:
        """The derived features that a rule tests."""
        return tuple(feature for feature in self.tested_features if feature.formula is not None)

    @cached_property
    def used_features(self) -> tuple[Feature, ...]:
        """The columns that can change an answer. No other column needs to exist."""
        needed = {feature.name for feature in self.columns_behind(self.tested_features)}
        return tuple(feature for feature in self.features if feature.name in needed)

    def columns_behind(self, features: Iterable[Feature]) -> list[Feature]:
        """The features, with each derived one replaced by its inputs."""
        named = dict(zip(self.names, self.features, strict=True))
        found: dict[str, Feature] = {}
        for feature in features:
            if feature.formula is None:
                found[feature.name] = feature
            else:
                found |= {name: named[name] for name in formula_inputs(feature.formula)}
        return list(found.values())

    @cached_property
    def _evaluator(self) -> "Evaluator":
        from rulebox.engine.evaluator import Evaluator

        return Evaluator(self)

    def accepts(self, X: Any) -> NDArray[np.bool_]:
        """Whether any rule accepts each row."""
        return self._evaluator.accepts(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's label, or ``rejected_label``."""
        return self._evaluator.predict(X)

    def margin(self, X: Any) -> NDArray[np.float64]:
        """A finite score for ranking rows, which is ``>= 0`` exactly when a row is accepted."""
        return self._evaluator.margin(X)

    def score(self, X: Any) -> NDArray[np.float64]:
        """Each row's score, with a column for each class if each has a sum. NaN if it has none.

        Only a rule set with ``scoring`` has scores.
        """
        if self.scoring is None:
            raise InputError("these rules have no score; margin() ranks their rows")
        return self._evaluator.score(X)

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each condition of a box, and for each feature that a sphere uses.

        A score has one for its start, for each weighted feature and for each node of a tree.
        """
        import pandas

        from rulebox.rules.records import rule_records

        return pandas.DataFrame(rule_records(self))

    def _repr_html_(self) -> str:
        from rulebox.report.describe.model import notebook_html

        return notebook_html(self)


def require_rule_set(given: object) -> None:
    if not isinstance(given, RuleSet):
        raise InputError(f"expected a RuleSet, not a {type(given).__name__}; pass to_rules(model)")
