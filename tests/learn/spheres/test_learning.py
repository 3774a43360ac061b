import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, make_blobs, make_circles
from sklearn.metrics import roc_auc_score

from rulebox import GalaxyClassifier, SphereClassifier, SphereDetector
from rulebox.rules.errors import InputError
from rulebox.rules.rulefile import encode_rules
from tests.learn.samples import normal, notes

X, Y = load_iris(return_X_y=True)
LEARNERS = pytest.mark.parametrize("learner", [SphereDetector, SphereClassifier])


def accepted(model, rows):
    return model.rules_.accepts(np.asarray(rows, dtype=float)).mean()


@LEARNERS
@pytest.mark.parametrize("coverage", [0.8, 0.95])
def test_new_rows_are_accepted_at_the_coverage_asked_for(learner, coverage):
    rows, labels = make_blobs(6000, n_features=4, centers=3, random_state=0)
    model = learner(coverage=coverage).fit(rows[:900], labels[:900])
    estimate = model.rules_.provenance.coverage
    assert accepted(model, rows[900:]) == pytest.approx(coverage, abs=0.03)
    assert (estimate.rows, estimate.requested) == (900, coverage)
    assert estimate.estimate == pytest.approx(accepted(model, rows[900:]), abs=0.03)


def test_simple_data_gets_few_spheres_and_a_ring_gets_its_hole():
    ring = make_circles((600, 0), noise=0.04, random_state=0)[0]
    model = SphereDetector().fit(ring)
    assert len(SphereDetector().fit(normal(600)).rules_) == 1
    assert accepted(model, normal(100, 2) / 5) == 0
    assert len(SphereDetector(max_rules=3).fit(ring).rules_) == 3


def test_known_outliers_shape_the_spheres():
    rows, shift = normal(1400, 8), np.eye(8)[0] * 2.5
    train, test = np.vstack([rows[:300], rows[300:330] + shift]), rows[400:]
    test[500:] += shift
    blind = SphereDetector().fit(train[:300])
    shown = SphereDetector().fit(train, is_outlier=np.arange(330) >= 300)
    before, after = (
        roc_auc_score(np.arange(1000) < 500, model.decision_function(test))
        for model in (blind, shown)
    )
    assert after > before + 0.05


def test_per_class_radii_serve_a_wide_class():
    labels = np.arange(6000) % 10 == 0
    rows = normal(6000) * np.where(labels, 6, 1)[:, None] + 100 * labels[:, None]
    model = SphereClassifier(radii="per-class").fit(rows[:2000], labels[:2000])
    for label, share in zip((False, True), model.rules_.provenance.coverage.by_class, strict=True):
        assert accepted(model, rows[2000:][labels[2000:] == label]) == pytest.approx(0.95, abs=0.04)
        assert (share.label, share.estimate) == (label, pytest.approx(0.95, abs=0.015))


@LEARNERS
def test_placeholders_do_not_stretch_the_spheres(learner):
    rows = np.random.default_rng(0).random((400, 3))
    rows[:16, 1] = -999
    model = learner().fit(rows, np.arange(400) % 2)
    assert accepted(model, [[0.5, -999, 0.5], [0.5, -1, 0.5], [0.5, 2, 0.5]]) == 0
    assert accepted(model, rows[16:]) > 0.9
    assert "ignore 16 training rows with a wild value" in notes(model)


@LEARNERS
def test_contamination_sets_aside_a_cluster_of_faults(learner):
    rows = normal(401)
    rows[0, 0] = np.nan
    rows[101:109] = rows[101:109] / 10 + 4
    model = learner(contamination=0.02).fit(rows, np.arange(401) % 2)
    assert model.set_aside_.tolist() == list(range(101, 109))
    assert accepted(model, rows[101:109]) == 0


def test_contamination_finds_the_faults_of_one_class_among_many_small_ones():
    labels = np.arange(200) // 20
    rows = normal(200) + 30 * labels[:, None]
    rows[[41, 42, 43, 44]] += normal(4, seed=1) * 20
    assert SphereClassifier(contamination=0.02).fit(rows, labels).set_aside_.tolist() == [
        41,
        42,
        43,
        44,
    ]


@LEARNERS
def test_a_value_may_be_missing_only_where_training_rows_lacked_one(learner):
    rows, labels = normal(3000), np.arange(3000) % 2
    rows[::5, 0] = np.nan
    model = learner().fit(rows[:1000], labels[:1000])
    assert accepted(model, rows[1000:]) == pytest.approx(0.95, abs=0.02)
    assert accepted(model, [[np.nan, 0, 0]]) == 1
    assert accepted(model, [[0, np.nan, 0], [np.nan, 9, 0], [np.inf, 0, 0]]) == 0
    assert "lack values in 'x0'" in notes(model)


@LEARNERS
def test_categories_are_conditions_beside_the_distance(learner):
    large = np.arange(600) % 2 == 0
    table = pd.DataFrame(normal(600, 2) + 20 * large[:, None], columns=["length", "mass"])
    table["size"], table["shift"] = np.where(large, "L", "S"), np.repeat(["day", None], 300)
    rules = learner().fit(table, np.arange(600) // 2 % 2).rules_
    assert rules.accepts(table).mean() > 0.93
    assert not rules.accepts(table.assign(size=np.where(large, "S", "L"))).any()
    assert not rules.accepts(table.assign(shift="night")).any()


@LEARNERS
def test_an_empty_column_is_left_out_and_some_numbers_are_needed(learner):
    model = learner().fit(pd.DataFrame({"size": X[:, 0], "gap": np.nan}), Y)
    assert "do not use 'gap'" in notes(model)
    with pytest.raises(InputError, match="need a column of numbers"):
        learner().fit(pd.DataFrame({"site": ["a", "b"] * 75}), Y)


class TestWhatGalaxyCannotUse:
    def test_category_columns_are_named_with_the_remedy(self):
        table = pd.DataFrame({"size": X[:, 0], "site": ["a", "b"] * 75, "new": Y == 0})
        with pytest.raises(InputError, match=r"'site', 'new'; leave such columns out"):
            GalaxyClassifier().fit(table, Y)

    def test_an_empty_column_is_named_with_the_remedy(self):
        with pytest.raises(InputError, match=r"'gap', and Galaxy needs complete rows; leave"):
            GalaxyClassifier().fit(pd.DataFrame({"size": X[:, 0], "gap": np.nan}), Y)

    def test_incomplete_rows_are_counted_and_rejected(self):
        rows = X.copy()
        rows[[3, 60, 61], [0, 2, 2]] = np.nan, np.inf, 1e300
        model = GalaxyClassifier().fit(rows, Y)
        assert "3 incomplete rows were left out" in notes(model)
        assert accepted(model, rows[[3, 60, 61]]) == 0


@LEARNERS
@pytest.mark.parametrize(("scales", "origin"), [([1e-9, 1, 1e12, 1e-3], 0), (1, 1.7e9)])
def test_units_do_not_change_the_answers(learner, scales, origin):
    rows = X + normal(150, 4) / 100
    test = np.vstack([rows, rows + normal(150, 4, seed=1)])
    plain = learner().fit(rows, Y).predict(test)
    rescaled = learner().fit(rows * scales + origin, Y).predict(test * scales + origin)
    assert np.mean(plain == rescaled) > 0.97


@LEARNERS
@pytest.mark.parametrize("constant", [0.0, 7.0, 3e11])
def test_a_constant_feature_must_stay_near_its_value(learner, constant):
    model = learner().fit(np.c_[X, np.full(150, constant)], Y)
    assert accepted(model, np.c_[X, np.full(150, constant)]) > 0.9
    assert accepted(model, np.c_[X, np.full(150, 2 * constant + 1)]) == 0


@LEARNERS
@pytest.mark.parametrize("levels", [1, 2, 3])
def test_repeated_whole_numbers_are_accepted(learner, levels):
    rows = np.random.default_rng(0).integers(levels, size=(300, 2)) + 0.0
    model = learner().fit(rows, np.sign(rows[:, 0]))
    assert accepted(model, rows) >= 0.95
    assert accepted(model, [[levels + 2, 0], [0, -3]]) == 0


@pytest.mark.parametrize("radii", ["shared", "per-class"])
def test_tiny_classes_keep_their_rows(radii):
    rows = np.vstack([normal(100), normal(1) + 20, normal(2) - 20])
    model = SphereClassifier(radii=radii).fit(rows, [0] * 100 + [1, 2, 2])
    assert model.predict([*rows[100:], [60, 0, 0]]).tolist() == [1, 2, 2, -1]


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_rows_give_sound_rules_and_a_warning(count):
    model = SphereDetector().fit(X[:count])
    assert (accepted(model, X[:count]), accepted(model, X[50:])) == (1, 0)
    assert "needs at least 19 rows" in notes(model)


@LEARNERS
def test_the_seed_fixes_the_rule_file(learner):
    first, again, other = (learner(random_state=seed).fit(X, Y).rules_ for seed in (3, 3, 4))
    assert encode_rules(first) == encode_rules(again)
    assert first.rules != other.rules


@pytest.mark.parametrize(
    "model",
    [
        SphereDetector(coverage=95),
        SphereDetector(max_rules=0),
        SphereDetector(contamination=0.9),
        SphereClassifier(max_rules_per_class=2.5),
        SphereClassifier(radii="own"),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named(model):
    with pytest.raises(InputError, match=repr(model).split("(")[1].split("=")[0]):
        model.fit(X, Y)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_few_rows_do_not_give_a_sphere_that_holds_everything(count):
    for seed in range(10):
        rows = np.random.default_rng(seed).normal(size=(count, 3))
        model = SphereDetector().fit(rows)
        assert accepted(model, rows) == 1 and accepted(model, rows + 30) == 0
