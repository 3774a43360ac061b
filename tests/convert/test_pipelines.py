"""Trees behind transformers and in searches."""

import random

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    RandomizedSearchCV,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier

from rulebox import load_rules, to_rules
from rulebox.rules import Categories
from tests.convert.edges import (
    CATEGORIES,
    NUMBERS,
    assert_same_leaves,
    assert_same_sql,
    edge_rows,
    quietly,
    table,
)

LENIENT = {"handle_unknown": "use_encoded_value", "unknown_value": -1}
SCALERS = [
    StandardScaler(),
    StandardScaler(with_mean=False),
    StandardScaler(with_std=False),
    MinMaxScaler(),
    MinMaxScaler((-3, 7), clip=True),
    RobustScaler(),
    RobustScaler(with_centering=False, unit_variance=True),
    MaxAbsScaler(),
]
NUMBER_IMPUTERS = [
    SimpleImputer(),
    SimpleImputer(strategy="median", add_indicator=True),
    SimpleImputer(strategy="constant", fill_value=-999),
]
CATEGORY_IMPUTERS = [
    SimpleImputer(strategy="most_frequent"),
    SimpleImputer(strategy="most_frequent", add_indicator=True),
    SimpleImputer(strategy="constant"),
]
ENCODERS = [
    OneHotEncoder(),
    OneHotEncoder(handle_unknown="ignore"),
    OneHotEncoder(handle_unknown="ignore", drop="first", dtype=int),
    OneHotEncoder(handle_unknown="ignore", drop="if_binary"),
    OneHotEncoder(handle_unknown="ignore", min_frequency=15),
    OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3, drop="first"),
    OneHotEncoder(handle_unknown="warn", min_frequency=15),
    OrdinalEncoder(),
    OrdinalEncoder(**LENIENT),
    OrdinalEncoder(**LENIENT, encoded_missing_value=-2, min_frequency=15),
    OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=3),
]


def fitted(steps, X, y, **settings):
    tree = DecisionTreeClassifier(random_state=0, **{"max_leaf_nodes": 14} | settings)
    return quietly(clone(make_pipeline(*steps, tree)).fit, X, y)


def assert_exact(model, X, folder):
    rules = to_rules(model)
    rows = edge_rows(model, rules, X)
    assert_same_leaves(model, rules, rows)
    assert_same_sql(model, rules, rows)
    joblib.dump(model, folder / "model.joblib")
    assert load_rules(folder / "model.joblib") == rules
    return rules


@pytest.mark.parametrize("step", SCALERS + NUMBER_IMPUTERS, ids=str)
def test_a_tree_is_exact_behind_each_scaler_and_imputer(step, tmp_path):
    X, y = table(missing=0.1)
    assert_exact(fitted([step], X[NUMBERS], y), X[NUMBERS], tmp_path)


@pytest.mark.parametrize("missing", [0.0, 0.1])
@pytest.mark.parametrize("encoder", ENCODERS, ids=str)
def test_a_tree_is_exact_behind_each_encoder(encoder, missing, tmp_path):
    X, y = table(missing=missing)
    assert_exact(fitted([encoder], X[CATEGORIES], y), X[CATEGORIES], tmp_path)


def random_steps(rng):
    """Numbers and categories side by side, each through a few steps, perhaps scaled again."""

    def some(*pools):
        steps = [clone(rng.choice(pool)) for pool in pools if rng.random() < 0.7]
        return make_pipeline(*steps) if steps else rng.choice(["passthrough", "drop"])

    def encoded():
        encoder = clone(rng.choice(ENCODERS))
        before = [clone(rng.choice(CATEGORY_IMPUTERS))] * (rng.random() < 0.5)
        after = [clone(rng.choice(rescalers))] * (rng.random() < 0.3)
        return make_pipeline(*before, encoder, *after)

    rescalers = [MaxAbsScaler(), StandardScaler(with_mean=False)]
    branches = [
        ("first", some(NUMBER_IMPUTERS, SCALERS), ["width", "count"]),
        ("second", some(SCALERS, NUMBER_IMPUTERS, SCALERS), rng.choice([[0, 1], slice(1, 2), []])),
        ("text", encoded(), ["colour", "shop"]),
        ("grade", encoded(), ["grade"]),
        ("again", rng.choice([encoded(), "drop"]), ["colour"]),
    ]
    rng.shuffle(branches)
    side_by_side = ColumnTransformer(
        branches,
        remainder=rng.choice(["drop", "passthrough", RobustScaler()]),
        sparse_threshold=rng.choice([0, 0, 0.3, 1]),
        transformer_weights=rng.choice([None, {"first": 0.3, "text": 7}]),
    )
    return [side_by_side] + [rng.choice(rescalers)] * (rng.random() < 0.3)


@pytest.mark.parametrize("seed", range(6))
def test_a_tree_is_exact_behind_any_mix_of_transformers(seed, tmp_path):
    rng = random.Random(seed)
    while True:
        X, y = table(seed, missing=rng.choice([0, 0.1]))
        try:
            model = fitted(random_steps(rng), X, y)
            break
        except ValueError:  # A tree takes no NaN in a sparse matrix, for one.
            continue
    assert_exact(model, X, tmp_path)


@pytest.mark.parametrize("indicator", [False, True])
def test_a_number_that_stands_for_missing_follows_its_fill(indicator, tmp_path):
    X, y = table()
    X = X[NUMBERS].mask(np.random.default_rng(1).random((len(X), 3)) < 0.15, 0.0)
    steps = [SimpleImputer(missing_values=0, add_indicator=indicator), StandardScaler()]
    model = fitted(steps, X, y)
    rules = assert_exact(model, X, tmp_path)
    assert len(rules) > model[-1].get_n_leaves()
    assert sum(rule.rows for rule in rules.rules) == len(X)


def test_text_that_stands_for_missing_follows_its_fill(tmp_path):
    X, y = table()
    X = X[["colour", "shop"]]
    steps = [SimpleImputer(missing_values="?", strategy="most_frequent"), ENCODERS[1]]
    assert_exact(fitted(steps, X, y), X, tmp_path)


def test_a_column_without_values_is_dropped_as_the_imputer_drops_it(tmp_path):
    X, y = table()
    X = X[NUMBERS].assign(width=np.nan)
    assert_exact(fitted([SimpleImputer()], X, y), X, tmp_path)


def test_codes_that_overflow_a_small_dtype_are_followed():
    X = np.arange(300).reshape(-1, 1)
    model = fitted([OrdinalEncoder(dtype=np.int8)], X, X[:, 0] // 50)
    assert to_rules(model).predict(X).tolist() == model.predict(X).tolist()


def test_one_hot_splits_become_conditions_on_the_original_column():
    X = pd.DataFrame({"colour": ["red", "blue", "green"]})
    rules = to_rules(fitted([OneHotEncoder(handle_unknown="ignore")], X, ["stop", "go", "go"]))
    assert [(rule.label, *rule.region.conditions) for rule in rules.rules] == [
        ("go", Categories("colour", ("red",), excluded=True, or_missing=True)),
        ("stop", Categories("colour", ("red",))),
    ]


def test_a_category_on_which_the_encoder_raises_is_rejected():
    X = pd.DataFrame({"colour": ["red", "blue", "green"]})
    rules = to_rules(fitted([OneHotEncoder()], X, ["stop", "go", "go"]))
    assert rules.predict({"colour": ["blue", "pink", None]}).tolist() == ["go", *["unknown"] * 2]


@pytest.mark.parametrize("dtype", ["category", "string", "str"])
def test_pandas_types_selectors_and_frame_output_are_followed(dtype, tmp_path):
    X, y = table(missing=0.1)
    X = X.astype({"colour": dtype, "shop": dtype}).assign(flag=X["count"] > 3)
    blank = pd.NA if dtype == "string" else np.nan
    text = make_pipeline(
        SimpleImputer(missing_values=blank, strategy="constant"),
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    step = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        (text, ["colour", "shop"]),
        (OrdinalEncoder(), ["flag"]),
    ).set_output(transform="pandas")
    model = fitted([step], X, y, max_leaf_nodes=None)
    joblib.dump(model, tmp_path / "model")
    assert_same_leaves(model, load_rules(tmp_path / "model"), X)


def test_names_given_later_also_stand_in_the_notes():
    X, y = table()
    model = fitted([OneHotEncoder()], X[["colour"]].to_numpy(), y)
    notes = " ".join(to_rules(model, features=["paint"]).provenance.notes)
    assert "'paint'" in notes
    assert "x0" not in notes


@pytest.mark.parametrize(
    "search", [GridSearchCV, RandomizedSearchCV, HalvingGridSearchCV, HalvingRandomSearchCV]
)
def test_a_search_gives_its_best_estimator(search, tmp_path):
    X, y = table()
    inner = Pipeline([("none", None), ("scale", StandardScaler()), ("skip", "passthrough")])
    steps = Pipeline([("inner", inner), ("tree", DecisionTreeClassifier())])
    model = quietly(search(steps, {"tree__max_depth": [2, 3]}, cv=2).fit, X[NUMBERS], y)
    joblib.dump(model, tmp_path / "model")
    rules = load_rules(tmp_path / "model")
    assert rules == to_rules(model) == to_rules(model.best_estimator_)
    assert rules.predict(X).tolist() == model.predict(X[NUMBERS]).tolist()


def test_a_search_may_be_the_last_step():
    X, y = table()
    search = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [2, 3]}, cv=2)
    model = make_pipeline(MinMaxScaler(), search).fit(X[NUMBERS], y)
    assert to_rules(model).predict(X).tolist() == model.predict(X[NUMBERS]).tolist()
