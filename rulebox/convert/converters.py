"""The table of models that become rule sets."""

import os
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rulebox.convert import scores, spheres
from rulebox.convert.bundles import picked
from rulebox.convert.cutoffs import as_wrapped, simplified
from rulebox.convert.decisions import decided
from rulebox.convert.estimator_view import EstimatorView, Record, state_of
from rulebox.convert.naming import named_by_user
from rulebox.convert.own import own_rules
from rulebox.convert.pipelines import steps_of, threshold_of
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
    "sklearn.RandomForestClassifier": scores.forest_rules,
    "sklearn.ExtraTreesClassifier": scores.forest_rules,
    "sklearn.GradientBoostingClassifier": scores.gradient_boosting_rules,
    "sklearn.HistGradientBoostingClassifier": scores.hist_boosting_rules,
    "sklearn.IsolationForest": scores.isolation_rules,
    "sklearn.LogisticRegression": scores.logistic_rules,
    "sklearn.LogisticRegressionCV": scores.logistic_rules,
    "sklearn.NearestCentroid": scores.centroid_rules,
    "sklearn.EllipticEnvelope": spheres.envelope_rules,
    "sklearn.KMeans": spheres.kmeans_rules,
    "sklearn.MiniBatchKMeans": spheres.kmeans_rules,
    "xgboost.XGBClassifier": scores.xgboost_rules,
    "xgboost.XGBRFClassifier": scores.xgboost_rules,
    "xgboost.Booster": scores.xgboost_rules,
    "lightgbm.LGBMClassifier": scores.lightgbm_rules,
    "lightgbm.Booster": scores.lightgbm_rules,
    "pyod.IForest": scores.pyod_forest_rules,
    "pyod.HBOS": scores.histogram_rules,
}


def to_rules(
    model: object,
    *,
    features: Sequence[str] | None = None,
    cutoff: float | None = None,
    adverse: Value | None = None,
    before: Sequence[object] | None = None,
    zeros_missing: bool = False,
) -> RuleSet:
    """The rule set of a fitted model, in the units of the model's raw input.

    Parameters
    ----------
    model : estimator or RuleSet
        One of rulebox's estimators; a tree, forest, booster, ``IsolationForest``,
        ``LogisticRegression``, ``NearestCentroid``, ``EllipticEnvelope`` or ``KMeans`` of
        scikit-learn; a classifier of XGBoost or LightGBM; or pyod's ``IForest`` or ``HBOS``. It
        may be in a search or a ``Pipeline``, whose steps ``docs/models.md`` lists.
    features : sequence of str, optional
        Names for the columns of a model that was fitted on an array, in order. Without them the
        columns are ``x0``, ``x1`` and so on.
    cutoff : float, optional
        A new threshold, in the model's own units: the second class's probability, a detector's
        ``score_samples`` (pyod's ``decision_function``), or a distance. ``KMeans`` needs one.
    adverse : label, optional
        A class to treat as a rejection, so that its rows get reasons.
    before : list, optional
        Fitted steps that rows pass through first, in order, such as a scaler that was kept apart.
    zeros_missing : bool, default False
        For XGBoost: the model is given a sparse matrix, in which it takes a zero for missing.

    Returns
    -------
    RuleSet
        Its ``provenance.notes`` say how far it agrees with a model that rulebox did not train.

    Raises
    ------
    ValueError
        If the model is not fitted or not supported. A model is never approximated.
    """
    rules = _converted(picked(model, None)[0], cutoff, before or (), zeros_missing)
    rules = decided(rules, cutoff, adverse)
    return rules if features is None else named_by_user(rules, features)


# A number that overflows is refused when the rules are checked.
@np.errstate(all="ignore")
def _converted(
    model: object, cutoff: float | None, before: Sequence[object], zeros_missing: bool
) -> RuleSet:
    match model:
        case Record("rulebox.rules.rulefile.decode_rules", (str(text),)):  # A pickled RuleSet.
            model = decode_rules(text)
        case os.PathLike() | str():
            raise InputError("to_rules takes a fitted model; open a file with load_rules")
    if isinstance(model, RuleSet):
        if before or zeros_missing:
            raise InputError(
                "--before and --zeros-missing say how a model is fed, and these are rules "
                "already; give them with the model's own file"
            )
        return model
    *steps, last = steps_of(model) or [EstimatorView.of(model)]
    steps = [*(step for each in before for step in steps_of(each)), *steps]
    if last.key not in _CONVERTERS:
        raise unsupported(last, "model")
    if last.name in spheres.KMEANS and cutoff is None:
        raise InputError(
            f"a {last.name} gives every row a cluster; say how far from its centre a row may lie "
            "with --cutoff DISTANCE (cutoff= in Python), in the units that it was fitted in"
        )
    convert = _CONVERTERS[last.key]
    if zeros_missing:
        if convert is not scores.xgboost_rules:
            raise InputError(
                f"--zeros-missing is for XGBoost. To a {last.name}, a zero in a sparse matrix is "
                "a zero; leave it out"
            )
        convert = partial(scores.xgboost_rules, zeros_missing=True)
    rules = convert(state_of(model) if last.name == "Booster" else last, steps)
    return as_wrapped(rules, wrapper) if (wrapper := threshold_of(model)) else simplified(rules)
