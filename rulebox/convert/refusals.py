"""Refuse a class, a setting or a key that rulebox does not understand, and say what to do.

A library's next release may bring a setting that changes its answers. Since that setting is in no
list here, a model that uses it is refused, and not converted wrongly. A setting is harmless if it
only steers the fit, so that all its effect lies in the trees or weights that a converter reads.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from rulebox.convert.estimator_view import EstimatorView, as_python
from rulebox.rules import InputError, listed, printable

IMITATE = (
    "For short rules that imitate any model, add its predictions to your table (a regressor's cut "
    "into a few bands) and run: rulebox imitate DATA --predictions COL -o imitation.json"
)
_MODELS = (
    "rulebox opens its own estimators; scikit-learn's trees, forests, boosters and linear models, "
    "IsolationForest, NearestCentroid, EllipticEnvelope and KMeans; XGBoost and LightGBM; and "
    "pyod's IForest and HBOS. It opens no subclass"
)
_STEPS = (
    "A model may follow StandardScaler, MinMaxScaler, RobustScaler or MaxAbsScaler. Most may "
    "follow SimpleImputer, MissingIndicator, OneHotEncoder, OrdinalEncoder, TargetEncoder, "
    "KBinsDiscretizer, PCA, a selector, ColumnTransformer and FeatureUnion, and trees may follow "
    "PowerTransformer, QuantileTransformer and a logarithm"
)

# No file says what an unknown setting's default is, but a new feature starts out switched off.
_SWITCHED_OFF = ("", "0", "false", "deprecated")

_FIRST_UNTESTED_SKLEARN = (1, 11)

# How any estimator runs its fit, and what people jot on one before they save it.
_ANY_ESTIMATOR = """
    class_weight copy max_iter n_jobs random_state tol verbose warm_start
    author class_names classes columns description feature_names features labels metadata
    model_name model_version name target_names trained_at version
"""
_TREE = """
    ccp_alpha criterion max_depth max_features max_leaf_nodes min_impurity_decrease
    min_impurity_split min_samples_leaf min_samples_split min_weight_fraction_leaf monotonic_cst
    categorical_features presort splitter
"""
_BAGGING = "base_estimator bootstrap estimator estimator_params max_samples n_estimators oob_score"
_EARLY_STOPPING = "n_iter_no_change validation_fraction"
_LOGISTIC = "dual fit_intercept intercept_scaling multi_class penalty solver"
# Of every other linear model. All their effect lies in the weights, but for the loss and the link.
_LINEAR = f"""
    {_LOGISTIC} {_EARLY_STOPPING} C alpha alpha_1 alpha_2 alpha_init alphas average compute_score
    copy_X covariance_estimator cv early_stopping eps epsilon eta0 fit_path jitter l1_ratio lambda_1
    lambda_2 lambda_init learning_rate link loss max_n_alphas n_alphas n_components n_iter
    n_nonzero_coefs normalize positive power power_t precompute priors quantile scoring selection
    shrinkage shuffle solver_options store_covariance store_cv_results store_cv_values
    threshold_lambda family gcv_mode alpha_per_target
"""
_SUPPORT_VECTORS = """
    C break_ties cache_size coef0 decision_function_shape degree epsilon gamma kernel nu probability
    shrinking
"""
_KMEANS = "algorithm copy_x init n_clusters n_init precompute_distances"
_ENCODER = "categories dtype handle_unknown max_categories min_frequency"
_SEARCH = "cv error_score estimator iid pre_dispatch refit return_train_score scoring"
_HALVING = f"{_SEARCH} aggressive_elimination factor max_resources min_resources resource"
_ELIMINATION = "estimator importance_getter n_features_to_select step"
# The last line has what XGBoost ignores, but is often given.
_XGBOOST = """
    alpha base_score best_iteration best_ntree_limit best_score booster callbacks colsample_bylevel
    colsample_bynode colsample_bytree device disable_default_eval_metric early_stopping_rounds
    enable_categorical eta eval_metric feature_types feature_weights gamma gpu_id grow_policy
    importance_type interaction_constraints kwargs lambda learning_rate max_bin
    max_cached_hist_node max_cat_threshold max_cat_to_onehot max_delta_step max_depth max_leaves
    min_child_weight min_split_loss missing monotone_constraints multi_strategy n_estimators
    normalize_type nthread num_class num_parallel_tree objective one_drop predictor process_type
    rate_drop refresh_leaf reg_alpha reg_lambda sample_type sampling_method scale_pos_weight seed
    seed_per_iteration single_precision_histogram sketch_eps skip_drop subsample tree_method
    updater use_label_encoder validate_parameters verbosity
    huber_slope quantile_alpha tweedie_variance_power
    boosting_type metric min_child_samples n_gpus num_boost_round num_leaves num_round silent
"""
# With all their aliases. LGBMClassifier hands its settings to predict too, so those that predict
# obeys, such as pred_early_stop, are left out.
_LIGHTGBM = """
    alpha app application auc_mu_weights bagging bagging_by_query bagging_fraction
    bagging_fraction_seed bagging_freq bagging_seed bin_construct_sample_cnt blacklist boost
    boost_from_average boosting boosting_type bundle callbacks cat_column cat_feature cat_l2
    cat_smooth categorical_column categorical_feature categorical_features
    cegb_penalty_feature_coupled cegb_penalty_feature_lazy cegb_penalty_split cegb_tradeoff
    colsample_bynode colsample_bytree data_random_seed data_sample_strategy data_seed deterministic
    device device_type drop_rate drop_seed early_stopping early_stopping_min_delta
    early_stopping_round early_stopping_rounds enable_bundle enable_sparse eta eval_at eval_metric
    extra_seed extra_tree extra_trees fair_c fc feature_contri feature_contrib feature_fraction
    feature_fraction_bynode feature_fraction_seed feature_name feature_penalty feature_pre_filter
    first_metric_only force_col_wise force_row_wise forced_splits forced_splits_file
    forced_splits_filename forcedbins_filename forcedsplits_filename fp fs gamma gpu_device_id
    gpu_device_id_list gpu_platform_id gpu_use_dp group group_column group_id has_header header
    hist_pool_size histogram_pool_size ignore_column ignore_feature importance_type
    interaction_constraints is_enable_bundle is_enable_sparse is_pre_partition
    is_provide_training_metric is_save_binary is_save_binary_file is_sparse is_training_metric
    is_unbalance l1_regularization l2_regularization label label_column label_gain lambda lambda_l1
    lambda_l2 lambdarank_norm lambdarank_position_bias_regularization lambdarank_truncation_level
    learning_rate linear_lambda linear_tree linear_trees local_listen_port local_port loss
    machine_list machine_list_file machine_list_filename machines map_at map_eval_at max_bin
    max_bin_by_feature max_bins max_cat_threshold max_cat_to_onehot max_delta_step max_depth
    max_drop max_iter max_leaf max_leaf_nodes max_leaf_output max_leaves max_tree_output mc
    mc_method mc_penalty metric metric_freq metric_types metrics min_child_samples min_child_weight
    min_data min_data_in_bin min_data_in_leaf min_data_per_group min_data_per_leaf min_gain_to_split
    min_hessian min_samples_leaf min_split_gain min_sum_hessian min_sum_hessian_in_leaf
    min_sum_hessian_per_leaf mlist monotone_constraining_method monotone_constraint
    monotone_constraints monotone_constraints_method monotone_penalty monotone_splits_penalty
    monotonic_cst ms_penalty multi_error_top_k n_estimators n_iter n_iter_no_change n_jobs ndcg_at
    ndcg_eval_at neg_bagging neg_bagging_fraction neg_sub_row neg_subsample nodes nrounds nthread
    nthreads num_boost_round num_class num_classes num_gpu num_grad_quant_bins num_iteration
    num_iterations num_leaf num_leaves num_machine num_machines num_round num_rounds num_thread
    num_threads num_tree num_trees objective objective_seed objective_type other_rate output_freq
    path_smooth poisson_max_delta_step port pos_bagging pos_bagging_fraction pos_sub_row
    pos_subsample pre_partition precise_float_parser pred_early_stop_freq pred_early_stop_margin
    predict_disable_shape_check quant_train_renew_leaf query query_column query_id random_seed
    random_state rate_drop refit_decay_rate reg_alpha reg_lambda reg_sqrt save_binary save_period
    saved_feature_importance_type scale_pos_weight seed shrinkage_rate sigmoid silent skip_drop
    snapshot_freq sparse stochastic_rounding sub_feature sub_feature_bynode sub_row subsample
    subsample_for_bin subsample_freq task task_type time_out top_k top_rate topk train_metric
    training_metric tree tree_learner tree_learner_type tree_type tweedie_variance_power two_round
    two_round_loading unbalance unbalanced_sets uniform_drop use_label_encoder use_missing
    use_quantized_grad use_two_round_loading verbose verbose_eval verbosity weight weight_column
    workers xgboost_dart_mode zero_as_missing
"""

LINEAR_CLASSIFIERS = [
    "sklearn.LinearDiscriminantAnalysis",
    "sklearn.LinearSVC",
    "sklearn.RidgeClassifier",
    "sklearn.RidgeClassifierCV",
    "sklearn.SGDClassifier",
]
_LINEAR_REGRESSORS = """
    ARDRegression BayesianRidge ElasticNet ElasticNetCV GammaRegressor HuberRegressor Lars Lasso
    LassoCV LassoLars LassoLarsCV LinearRegression LinearSVR PoissonRegressor QuantileRegressor
    Ridge RidgeCV SGDRegressor TweedieRegressor
"""
LINEAR_REGRESSORS = [f"sklearn.{name}" for name in _LINEAR_REGRESSORS.split()]
# Each of these regressors has the settings of a classifier, and is read by the same converter.
TWINS = {
    "sklearn.ExtraTreesRegressor": "sklearn.ExtraTreesClassifier",
    "sklearn.GradientBoostingRegressor": "sklearn.GradientBoostingClassifier",
    "sklearn.HistGradientBoostingRegressor": "sklearn.HistGradientBoostingClassifier",
    "sklearn.RandomForestRegressor": "sklearn.RandomForestClassifier",
    "sklearn.DecisionTreeRegressor": "sklearn.RandomForestClassifier",
    "sklearn.SVR": "sklearn.SVC",
    "lightgbm.LGBMRegressor": "lightgbm.LGBMClassifier",
    "xgboost.XGBRegressor": "xgboost.XGBClassifier",
    "xgboost.XGBRFRegressor": "xgboost.XGBRFClassifier",
}
REGRESSORS = frozenset({*LINEAR_REGRESSORS, *TWINS})

_UNDERSTOOD = {
    "sklearn.DecisionTreeClassifier": _TREE,
    "sklearn.RandomForestClassifier": f"{_TREE} {_BAGGING}",
    "sklearn.ExtraTreesClassifier": f"{_TREE} {_BAGGING}",
    "sklearn.IsolationForest": f"{_BAGGING} behaviour bootstrap_features contamination "
    "max_features",
    "sklearn.GradientBoostingClassifier": f"{_TREE} {_EARLY_STOPPING} alpha init learning_rate "
    "loss n_estimators subsample",
    "sklearn.HistGradientBoostingClassifier": f"{_TREE} {_EARLY_STOPPING} "
    "early_stopping interaction_cst l2_regularization learning_rate loss max_bins quantile scoring",
    "sklearn.LogisticRegression": f"{_LOGISTIC} C alpha l1_ratio",
    "sklearn.LogisticRegressionCV": f"{_LOGISTIC} Cs alphas cv l1_ratios refit scoring "
    "use_legacy_attributes",
    **dict.fromkeys([*LINEAR_CLASSIFIERS, *LINEAR_REGRESSORS], _LINEAR),
    "sklearn.SVC": _SUPPORT_VECTORS,
    "sklearn.AdaBoostClassifier": f"{_BAGGING} algorithm learning_rate",
    "sklearn.CalibratedClassifierCV": "base_estimator cv ensemble estimator method",
    "sklearn.NearestCentroid": "metric priors shrink_threshold",
    "sklearn.EllipticEnvelope": "assume_centered contamination store_precision support_fraction",
    "sklearn.KMeans": _KMEANS,
    "sklearn.MiniBatchKMeans": f"{_KMEANS} batch_size compute_labels init_size "
    "max_no_improvement reassignment_ratio",
    "xgboost.XGBClassifier": _XGBOOST,
    "xgboost.XGBRFClassifier": _XGBOOST,
    "lightgbm.LGBMClassifier": _LIGHTGBM,
    "pyod.IForest": "behaviour bootstrap contamination max_features max_samples n_estimators",
    "pyod.HBOS": "alpha contamination n_bins",
    "sklearn.StandardScaler": "with_mean with_std",
    "sklearn.MinMaxScaler": "clip feature_range",
    "sklearn.RobustScaler": "quantile_range unit_variance with_centering with_scaling",
    "sklearn.MaxAbsScaler": "clip",
    "sklearn.SimpleImputer": "add_indicator fill_value keep_empty_features missing_values strategy",
    "sklearn.OneHotEncoder": f"{_ENCODER} drop feature_name_combiner sparse sparse_output",
    "sklearn.OrdinalEncoder": f"{_ENCODER} encoded_missing_value unknown_value",
    "sklearn.TargetEncoder": "categories cv shuffle smooth target_type",
    "sklearn.KBinsDiscretizer": "dtype encode n_bins quantile_method strategy subsample",
    "sklearn.MissingIndicator": "error_on_new features missing_values sparse",
    "sklearn.PowerTransformer": "method standardize",
    "sklearn.QuantileTransformer": "ignore_implicit_zeros n_quantiles output_distribution "
    "subsample",
    "sklearn.PCA": "iterated_power n_components n_oversamples power_iteration_normalizer "
    "svd_solver whiten",
    "sklearn.RFE": _ELIMINATION,
    "sklearn.RFECV": f"{_ELIMINATION} cv min_features_to_select scoring",
    "sklearn.SequentialFeatureSelector": "cv direction estimator n_features_to_select scoring",
    "sklearn.SelectKBest": "k score_func",
    "sklearn.SelectPercentile": "percentile score_func",
    "sklearn.SelectFdr": "alpha score_func",
    "sklearn.SelectFpr": "alpha score_func",
    "sklearn.SelectFwe": "alpha score_func",
    "sklearn.VarianceThreshold": "threshold",
    "sklearn.GenericUnivariateSelect": "mode param score_func",
    "sklearn.SelectFromModel": "estimator importance_getter max_features norm_order prefit "
    "threshold",
    "sklearn.FunctionTransformer": "accept_sparse check_inverse feature_names_out func "
    "inv_kw_args inverse_func kw_args validate",
    "sklearn.ColumnTransformer": "force_int_remainder_cols remainder sparse_threshold "
    "transformer_weights transformers verbose_feature_names_out",
    "sklearn.Pipeline": "memory steps transform_input",
    "imblearn.Pipeline": "memory steps transform_input",
    "sklearn.FeatureUnion": "transformer_list transformer_weights verbose_feature_names_out",
    "sklearn.GridSearchCV": f"{_SEARCH} param_grid",
    "sklearn.RandomizedSearchCV": f"{_SEARCH} n_iter param_distributions",
    "sklearn.HalvingGridSearchCV": f"{_HALVING} param_grid",
    "sklearn.HalvingRandomSearchCV": f"{_HALVING} n_candidates param_distributions",
    "sklearn.FixedThresholdClassifier": "estimator pos_label response_method threshold",
    "sklearn.TunedThresholdClassifierCV": "cv estimator refit response_method scoring "
    "store_cv_results thresholds",
    "sklearn.FrozenEstimator": "estimator",
}
_UNDERSTOOD |= {regressor: _UNDERSTOOD[twin] for regressor, twin in TWINS.items()}


def unsupported(view: EstimatorView, role: str) -> InputError:
    name, module = printable(view.name), printable(view.path.rpartition(".")[0])
    origin = "" if module == "builtins" else f" (from {module})"
    supported = _MODELS if role == "model" else _STEPS
    return InputError(f"{name}{origin} is not a supported {role}. {supported}. {IMITATE}")


def check_settings(estimator: EstimatorView) -> dict[str, float]:
    """Refuse a supported estimator with a setting that is not understood.

    What its owner attached to it is no setting. The numbers among those are returned.
    """
    if estimator.key not in _UNDERSTOOD:
        return {}
    understood = f"{_ANY_ESTIMATOR} {_UNDERSTOOD[estimator.key]}".split()
    # The releases that were tested have no setting but those listed. In any other, a constructor
    # sets them all, so they stand before all that the fit found.
    is_owners = estimator.key.startswith("sklearn.") and estimator.is_older_than(
        *_FIRST_UNTESTED_SKLEARN
    )
    settings, attached = {}, {}
    for name, value in estimator.attributes.items():
        if not isinstance(name, str) or name in understood:
            continue
        if name != name.strip("_"):
            is_xgboosts = name == "_Booster" and estimator.key.startswith("xgboost.")
            is_owners = is_owners or name.endswith("_") or is_xgboosts
        elif not is_owners:
            settings[name] = value
        elif isinstance(number := as_python(value), float):
            attached[name] = number
    # XGBoost and LightGBM keep the settings that their constructors do not name in a dict.
    for extra in map(estimator.attributes.get, ("kwargs", "_other_params")):
        if isinstance(extra, dict):
            settings |= {name: value for name, value in extra.items() if isinstance(name, str)}
    refuse_unknown(estimator.name, settings, understood)
    return attached


def refuse_unknown(owner: str, settings: Mapping[str, Any], understood: Collection[str]) -> None:
    """Refuse, by name, the settings or keys that are neither understood nor switched off."""
    unknown = [
        name
        for name, value in settings.items()
        if name not in understood and not _is_switched_off(value)
    ]
    if unknown:
        raise not_understood(owner, listed(unknown))


def not_understood(owner: str, what: str) -> InputError:
    return InputError(
        f"the {printable(owner)} uses {what}, which rulebox does not follow, so the rules might "
        f"not give its answers; save the model without that, or upgrade rulebox. {IMITATE}"
    )


def _is_switched_off(value: object) -> bool:
    match as_python(value):
        case None:
            return True
        case str(text):
            return text.lower() in _SWITCHED_OFF
        case int() | float() | list() | tuple() | dict() as amount:
            return not amount
        case np.ndarray() as array:
            return not array.size or (array.dtype.kind in "biuf" and not array.any())
    return False
