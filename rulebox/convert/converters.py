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
from rulebox.rules import InputError, RuleSet, Value, as_measured, decode_rules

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
# What a rule set calls the models of other libraries. A bare booster takes its library's name.
FOREIGN_METHODS = frozenset(
    {key.partition(".")[2] for key, convert in _CONVERTERS.items() if convert is not own_rules}
    | {"XGBoost", "LightGBM"}
)


def to_rules(
    model: object,
    *,
    features: Sequence[str] | None = None,
    cutoff: float | None = None,
    adverse: Value | None = None,
    before: Sequence[object] | None = None,
    zeros_missing: bool = False,
) -> RuleSet:
    """The rule set of a model in memory. `rulebox.to_rules` describes the arguments."""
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
    rules = as_wrapped(rules, wrapper) if (wrapper := threshold_of(model)) else simplified(rules)
    # So that an edit by hand withholds the leaves' counts, and the notes on agreement.
    return rules if convert is own_rules else as_measured(rules)
