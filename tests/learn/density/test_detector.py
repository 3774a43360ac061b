import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from rulebox import DensityBoxDetector, load_rules
from rulebox.learn.density.clusters import KERNELS
from rulebox.rules import Missing
from rulebox.rules.errors import InputError
from rulebox.rules.rulefile import encode_rules

IRIS, SPECIES = load_iris(return_X_y=True)


def two_groups(rows, seed=0):
    """Rows near (0, 0) and near (10, 10)."""
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, 2)) + 10 * random.integers(2, size=(rows, 1))


def conditions(model):
    return [c for rule in model.rules_.rules for c in rule.region.conditions]


def accepts(model, rows):
    return (model.predict(rows) == 1).tolist()


@parametrize_with_checks([DensityBoxDetector(population_size=4, max_generations=2)])
def test_it_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("fitting", [1, 2, 3])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_empty_corners_between_two_groups_are_rejected(kernel, fitting):
    model = DensityBoxDetector(kernel=kernel, fitting=fitting).fit(two_groups(200))
    assert accepts(model, [[0, 0], [10, 10], [0, 10], [10, 0]]) == [True, True, False, False]


def test_setosa_is_told_from_the_other_species():
    model = DensityBoxDetector().fit(IRIS[:25])
    assert roc_auc_score(SPECIES[25:] == 0, model.decision_function(IRIS[25:])) == 1
    assert not any(accepts(model, IRIS[50:]))


def test_a_given_growth_is_that_many_deviations():
    values = np.random.default_rng(0).normal(50, 1, size=(400, 1))
    model = DensityBoxDetector(growth=2, bandwidth=5).fit(values)
    (interval,) = conditions(model)
    expected = values.mean() + np.array([-2, 2]) * values.std(ddof=1)
    assert [interval.low, interval.high] == expected.round(1).tolist()
    assert model.growth_ == 2
    assert model.rules_.provenance.coverage is None
    assert "of 400 held-out rows" in model.rules_.provenance.notes[0]


@pytest.mark.parametrize("fitting", [1, 2, 3])
@pytest.mark.parametrize("coverage", [0.8, 0.95])
def test_new_rows_are_accepted_at_the_coverage(coverage, fitting):
    model = DensityBoxDetector(coverage=coverage, fitting=fitting, kernel="cosine")
    wide = np.hstack([two_groups(11_000, seed) for seed in range(3)])
    share = np.mean(accepts(model.fit(wide[:1000]), wide[1000:]))
    estimate = model.rules_.provenance.coverage
    assert share == pytest.approx(estimate.estimate, abs=0.04)
    # Fit 1 never shrinks inside its own rows, so it may accept more than was asked.
    assert fitting == 1 or share == pytest.approx(coverage, abs=(1 - coverage) / 3)
    assert (estimate.requested, estimate.rows) == (coverage, 1000)
    assert estimate.estimate >= coverage


def test_copies_of_rows_do_not_flatter_the_calibration():
    rows = np.random.default_rng(0).normal(size=(2100, 5))
    model = DensityBoxDetector(fitting=1, bandwidth=0.15).fit(np.repeat(rows[:100], 4, axis=0))
    assert np.mean(accepts(model, rows[100:])) > 0.88


def test_the_history_ends_with_the_bandwidths_in_use():
    model = DensityBoxDetector(patience=3).fit(IRIS, is_outlier=SPECIES != 2)
    history = pd.DataFrame(model.history_)
    assert history.generation.tolist() == list(range(len(history)))
    assert history.best_auc.is_monotonic_increasing
    assert history.best_auc.tail(4).nunique() == 1
    assert (history.mean_auc <= history.best_auc + 1e-12).all()
    assert model.history_[-1]["bandwidths"] == model.bandwidths_
    silverman = 1.06 * IRIS[100:].std(axis=0) * 50**-0.2
    assert (np.abs(np.log2([*model.bandwidths_.values()] / silverman)) <= 2 + 1e-9).all()


def test_the_found_bandwidths_give_the_same_rules_without_a_search():
    searched = DensityBoxDetector().fit(IRIS)
    fixed = DensityBoxDetector(bandwidth=searched.bandwidths_).fit(IRIS)
    assert fixed.history_ == []
    assert fixed.rules_.rules == searched.rules_.rules


def test_known_outliers_steer_the_search_to_a_gap():
    random = np.random.default_rng(0)
    normal = random.normal(scale=0.05, size=300) + random.integers(6, size=300)
    X = np.r_[normal, np.tile(np.arange(5) + 0.5, 4)][:, None]
    model = DensityBoxDetector().fit(X, is_outlier=np.arange(320) >= 300)
    assert model.modes_ == {"x0": 6}
    assert not any(accepts(model, X[300:]))
    assert DensityBoxDetector(bandwidth="silverman").fit(X[:300]).modes_["x0"] < 6


@pytest.mark.parametrize(
    ("bandwidth", "modes"),
    [
        ("silverman", [2, 2]),
        (20, [1, 1]),
        ([20, 1], [1, 2]),
        (np.array([1, 20]), [2, 1]),
        ({"x1": 20}, [2, 1]),
    ],
)
def test_bandwidths_can_be_fixed(bandwidth, modes):
    model = DensityBoxDetector(bandwidth=bandwidth).fit(two_groups(200))
    assert list(model.modes_.values()) == modes
    assert len(model.rules_) == max(modes)


def mixed_table():
    random = np.random.default_rng(0)
    return {
        "size": np.where(np.arange(200) % 10, random.normal(5, 1, 200), np.nan),
        "weight": random.normal(70, 5, 200),
        "colour": random.choice(["red", "blue"], 200).tolist(),
        "sealed": [True] * 200,
    }


@pytest.mark.parametrize("fitting", [1, 2, 3])
@pytest.mark.parametrize(
    ("change", "accepted"),
    [
        ({}, True),
        ({"size": np.nan}, True),
        ({"weight": np.nan}, False),
        ({"colour": "green"}, False),
        ({"colour": None}, False),
        ({"sealed": False}, False),
    ],
)
def test_only_categories_and_gaps_seen_in_training_pass(change, accepted, fitting):
    model = DensityBoxDetector(fitting=fitting).fit(pd.DataFrame(mixed_table()))
    row = {"size": 5.0, "weight": 70.0, "colour": "red", "sealed": True} | change
    assert accepts(model, pd.DataFrame([row])) == [accepted]


def test_rows_without_a_value_make_a_box_that_admits_none():
    X = np.vstack([two_groups(100) % 10, np.c_[np.full(30, np.nan), np.linspace(99, 101, 30)]])
    model = DensityBoxDetector(bandwidth=5).fit(X)
    assert Missing("x0") in conditions(model)
    assert accepts(model, [[np.nan, 100], [5, 100]]) == [True, False]


def test_a_table_of_categories_alone_gives_one_box():
    model = DensityBoxDetector().fit(pd.DataFrame({"colour": ["red", "blue"] * 20}))
    assert len(model.rules_) == 1
    assert accepts(model, pd.DataFrame({"colour": ["red", "blue", "x"]})) == [True, True, False]


def test_a_column_of_names_is_left_out_with_a_note():
    model = DensityBoxDetector().fit(
        pd.DataFrame(IRIS).add_prefix("m").assign(id=[*map(str, range(150))])
    )
    assert "id" not in {condition.feature for condition in conditions(model)}
    assert "'id'" in model.rules_.provenance.notes[0]


@pytest.mark.parametrize("fitting", [1, 2, 3])
@pytest.mark.parametrize("constant", [0, 7, np.pi, -2.5e-9, np.nan])
def test_a_constant_column_accepts_only_its_value(constant, fitting):
    model = DensityBoxDetector(fitting=fitting).fit(np.c_[two_groups(60), np.full(60, constant)])
    other = 1 if np.isnan(constant) else constant + 1
    assert accepts(model, [[0, 0, constant], [0, 0, other]]) == [True, False]


@pytest.mark.parametrize("fitting", [1, 2, 3])
@pytest.mark.parametrize("rows", [1, 2, 3, 6])
def test_a_few_rows_give_rules_and_a_warning(rows, fitting):
    model = DensityBoxDetector(fitting=fitting).fit(IRIS[:rows])
    assert accepts(model, IRIS[[0, 100]] * [[1], [10]]) == [True, False]
    assert "at least 19 rows" in model.rules_.provenance.notes[-1]


@pytest.mark.parametrize("fitting", [1, 2, 3])
def test_too_few_rows_to_calibrate_on_are_all_accepted(fitting):
    table = pd.DataFrame({"size": [1.5] * 5, "colour": ["red"] * 4 + ["blue"]})
    assert all(accepts(DensityBoxDetector(fitting=fitting).fit(table), table))


def test_one_row_repeated_is_accepted():
    model = DensityBoxDetector().fit(np.tile([1.23456, 3], (50, 1)))
    assert accepts(model, [[1.23456, 3], [1.3, 3], [1.23456, 4]]) == [True, False, False]


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e12)])
def test_the_units_do_not_matter(scale, offset):
    train, test = two_groups(200), 1.5 * two_groups(500, seed=1) - 2
    plain = DensityBoxDetector(bandwidth="silverman").fit(train)
    scaled = clone(plain).fit(train * scale + offset)
    assert scaled.modes_ == plain.modes_
    assert accepts(scaled, test * scale + offset) == accepts(plain, test)


def test_bounds_are_short_and_whole_where_the_column_is():
    model = DensityBoxDetector().fit(two_groups(200) * [0.37, 1] // [1e-12, 1] * [1e-12, 1])
    for condition in conditions(model):
        digits = 2 if condition.feature == "x0" else 0
        assert all(round(bound, digits) == bound for bound in (condition.low, condition.high))


def test_a_column_of_grades_does_not_tie_the_margins():
    X = np.c_[two_groups(300), np.random.default_rng(1).integers(1, 6, 300)]
    margins = DensityBoxDetector(bandwidth=[1, 1, 0.1]).fit(X).decision_function(X)
    assert len(np.unique(margins)) > 280


@pytest.mark.parametrize("value", [-999, np.inf, 1e300])
def test_wild_values_make_no_box(value):
    X = two_groups(200)
    X[:2, 0] = value
    model = DensityBoxDetector().fit(X)
    assert max(max(-c.low, c.high) for c in conditions(model)) < 20
    assert "2 training rows" in model.rules_.provenance.notes[0]


def test_one_seed_gives_one_rule_file_from_pandas_and_polars():
    frames = (pd.DataFrame, pl.DataFrame, pd.DataFrame)
    files = [
        encode_rules(DensityBoxDetector(random_state=seed).fit(frame(mixed_table())).rules_)
        for frame, seed in zip(frames, (3, 3, 4), strict=True)
    ]
    assert files[0] == files[1] != files[2]


def test_a_pickle_keeps_the_history_and_opens_as_rules(tmp_path):
    model = DensityBoxDetector().fit(IRIS)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    assert pickle.loads(pickle.dumps(model)).history_ == model.history_
    assert load_rules(tmp_path / "model.pkl") == model.rules_


def test_a_grid_search_tunes_it_inside_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), DensityBoxDetector(bandwidth="silverman"))
    search = GridSearchCV(
        pipeline,
        {"densityboxdetector__growth": [0.25, 4, 1000]},
        scoring="accuracy",
        cv=StratifiedKFold(3, shuffle=True, random_state=0),
    )
    search.fit(IRIS, np.where(SPECIES, -1, 1), densityboxdetector__is_outlier=SPECIES != 0)
    assert search.best_params_ == {"densityboxdetector__growth": 4}


def test_too_many_boxes_are_refused_with_a_remedy():
    X = np.random.default_rng(0).integers(2, size=(5_000, 210))
    with pytest.raises(InputError, match=r"limit is 1,000,000 conditions.*--method box"):
        DensityBoxDetector(bandwidth="silverman").fit(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("coverage", 95),
        ("growth", 0),
        ("growth", np.nan),
        ("growth", "wide"),
        ("fitting", 4),
        ("kernel", "normal"),
        ("bandwidth", "auto"),
        ("bandwidth", None),
        ("bandwidth", 0),
        ("bandwidth", [1, 2]),
        ("bandwidth", [1, 2, 3, np.inf]),
        ("bandwidth", {"length": 1}),
        ("population_size", 1),
        ("mutation_rate", 2),
        ("patience", 0),
        ("max_generations", 0.5),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(InputError, match=name):
        DensityBoxDetector(**{name: value}).fit(IRIS)
