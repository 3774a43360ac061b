"""The table of models that become rule sets."""

import os
from collections.abc import Callable, Sequence

from rulebox.convert.bundles import picked
from rulebox.convert.decisions import decided
from rulebox.convert.estimator_view import EstimatorView, Record
from rulebox.convert.naming import named_by_user
from rulebox.convert.own import own_rules
from rulebox.convert.pipelines import steps_of
from rulebox.convert.refusal import unsupported
from rulebox.convert.tree import tree_rules
from rulebox.rules import InputError, RuleSet, Value, decode_rules

# By exact name: a subclass may predict in any way at all. A converter takes the model and the
# steps before it.
_CONVERTERS: dict[str, Callable[[EstimatorView, Sequence[EstimatorView]], RuleSet]] = {
    "rulebox.BoxClassifier": own_rules,
    "rulebox.BoxDetector": own_rules,
    "rulebox.DensityBoxDetector": own_rules,
    "rulebox.GalaxyClassifier": own_rules,
    "rulebox.SphereClassifier": own_rules,
    "rulebox.SphereDetector": own_rules,
    "sklearn.DecisionTreeClassifier": tree_rules,
}


def to_rules(
    model: object,
    *,
    features: Sequence[str] | None = None,
    cutoff: float | None = None,
    adverse: Value | None = None,
) -> RuleSet:
    """The rule set of a fitted model, in the units of the model's raw input.

    Parameters
    ----------
    model : estimator or RuleSet
        One of rulebox's estimators or a ``DecisionTreeClassifier``: alone, in a search such as
        ``GridSearchCV``, or at the end of a ``Pipeline`` of scalers. A tree may also follow
        ``SimpleImputer``, ``OneHotEncoder``, ``OrdinalEncoder`` and ``ColumnTransformer``.
    features : sequence of str, optional
        Names for the columns of a model that was fitted on an array, in order. Without them the
        columns are ``x0``, ``x1`` and so on.
    cutoff : float, optional
        A new threshold for a model that has a score.
    adverse : label, optional
        A class to treat as a rejection, so that its rows get reasons.

    Returns
    -------
    RuleSet
        Its ``provenance.notes`` say how far it agrees with a model that rulebox did not train.

    Raises
    ------
    ValueError
        If the model is not fitted or not supported. A model is never approximated.
    """
    rules = decided(_converted(picked(model, None)[0]), cutoff, adverse)
    return rules if features is None else named_by_user(rules, features)


def _converted(model: object) -> RuleSet:
    match model:
        case RuleSet():
            return model
        case Record("rulebox.rules.rulefile.decode_rules", (str(text),)):  # A pickled RuleSet.
            return decode_rules(text)
        case os.PathLike() | str():
            raise InputError("to_rules takes a fitted model; open a file with load_rules")
    *steps, last = steps_of(model) or [EstimatorView.of(model)]
    if last.key not in _CONVERTERS:
        raise unsupported(last, "model")
    return _CONVERTERS[last.key](last, steps)
