"""The table of models that become rule sets."""

import os
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rulebox.convert.boosting import ada_boost_rules, gradient_boosting_rules, hist_boosting_rules
from rulebox.convert.estimator_view import EstimatorView, Record
from rulebox.convert.lightgbm import lightgbm_rules
from rulebox.convert.options import (
    add_note,
    apply_calibration,
    apply_decisions,
    apply_wrapper,
    drop_redundant_share,
)
from rulebox.convert.own import own_rules
from rulebox.convert.pipelines import pick_model, steps_of, wrappers_of
from rulebox.convert.planes_and_spheres import (
    KMEANS,
    centroid_rules,
    envelope_rules,
    kmeans_rules,
    plane_rules,
    support_vector_rules,
)
from rulebox.convert.refusals import LINEAR_CLASSIFIERS, LINEAR_REGRESSORS, TWINS, unsupported
from rulebox.convert.trees import (
    forest_rules,
    histogram_rules,
    isolation_rules,
    pyod_forest_rules,
    tree_rules,
)
from rulebox.convert.xgboost import xgboost_rules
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
    "sklearn.RandomForestClassifier": forest_rules,
    "sklearn.ExtraTreesClassifier": forest_rules,
    "sklearn.GradientBoostingClassifier": gradient_boosting_rules,
    "sklearn.HistGradientBoostingClassifier": hist_boosting_rules,
    "sklearn.IsolationForest": isolation_rules,
    "sklearn.AdaBoostClassifier": ada_boost_rules,
    "sklearn.LogisticRegression": plane_rules,
    "sklearn.LogisticRegressionCV": plane_rules,
    **dict.fromkeys([*LINEAR_CLASSIFIERS, *LINEAR_REGRESSORS], plane_rules),
    "sklearn.SVC": support_vector_rules,
    "sklearn.NearestCentroid": centroid_rules,
    "sklearn.EllipticEnvelope": envelope_rules,
    "sklearn.KMeans": kmeans_rules,
    "sklearn.MiniBatchKMeans": kmeans_rules,
    "xgboost.XGBClassifier": xgboost_rules,
    "xgboost.XGBRFClassifier": xgboost_rules,
    "xgboost.Booster": xgboost_rules,
    "lightgbm.LGBMClassifier": lightgbm_rules,
    "lightgbm.Booster": lightgbm_rules,
    "pyod.IForest": pyod_forest_rules,
    "pyod.HBOS": histogram_rules,
}
_CONVERTERS |= {regressor: _CONVERTERS[twin] for regressor, twin in TWINS.items()}
# What a rule set calls the models of other libraries. A bare booster takes its library's name.
FOREIGN_METHODS = frozenset(
    {key.partition(".")[2] for key, convert in _CONVERTERS.items() if convert is not own_rules}
    | {"XGBoost", "LightGBM"}
)


# A number that overflows is refused when the rules are checked.
@np.errstate(all="ignore")
def to_rules(
    model: object,
    *,
    cutoff: float | None = None,
    adverse: Value | None = None,
    before: Sequence[object] = (),
    zeros_missing: bool = False,
    pandas_categories: Sequence[str] | None = None,
) -> RuleSet:
    """The rule set of a model in memory. `rulebox.to_rules` describes the arguments."""
    model = pick_model(model, None)[0]
    match model:
        case Record("rulebox.rules.rulefile.decode_rules", (str(text),)):  # A pickled RuleSet.
            model = decode_rules(text)
        case os.PathLike() | str():
            raise InputError("to_rules takes a fitted model; open a file with load_rules")
    if isinstance(model, RuleSet):
        if before or zeros_missing or pandas_categories:
            raise InputError(
                "--before, --zeros-missing and --pandas-categories say how a model is fed, and "
                "these are rules already; give them with the model's own file"
            )
        return apply_decisions(model, cutoff, adverse)
    *steps, last = steps_of(model) or [EstimatorView.of(model)]
    steps = [*(step for each in before for step in steps_of(each)), *steps]
    if last.key not in _CONVERTERS:
        raise unsupported(last, "model")
    if last.name in KMEANS and cutoff is None:
        raise InputError(
            f"a {last.name} gives every row a cluster; say how far from its centre a row may lie "
            "with --cutoff DISTANCE (cutoff= in Python), in the units that it was fitted in"
        )
    convert, wrappers = _CONVERTERS[last.key], wrappers_of(model)
    if convert is tree_rules and wrappers.calibration:
        convert = forest_rules
    if zeros_missing:
        if convert is not xgboost_rules:
            raise InputError(
                f"--zeros-missing is for XGBoost. To a {last.name}, a zero in a sparse matrix is "
                "a zero; leave it out"
            )
        convert = partial(xgboost_rules, zeros_missing=True)
    if pandas_categories is not None:
        if convert is not lightgbm_rules:
            raise InputError(f"--pandas-categories is for LightGBM, and not a {last.name}")
        convert = partial(lightgbm_rules, categories=pandas_categories)
    rules = convert(last, steps)
    if wrappers.calibration:
        rules = apply_calibration(rules, wrappers.calibration, last)
    threshold = wrappers.threshold
    rules = apply_wrapper(rules, threshold) if threshold else drop_redundant_share(rules)
    if wrappers.attached and convert is not own_rules:
        numbers = ", ".join(f"{name!r} ({value:g})" for name, value in wrappers.attached.items())
        rules = add_note(
            rules,
            f"The model also carries {numbers}, which its library ignores, and so do the rules. "
            "If your own code applies a threshold, give that with --cutoff.",
        )
    # So that an edit by hand withholds the leaves' counts, and the notes on agreement.
    return apply_decisions(rules if convert is own_rules else as_measured(rules), cutoff, adverse)
