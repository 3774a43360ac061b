"""rulebox's own estimators: alone, behind scalers and in searches."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

import rulebox
from rulebox import load_rules, to_rules
from tests.generated import hard_rows

pytestmark = pytest.mark.usefixtures("brief_tuning")

BOXES = [
    rulebox.BoxDetector(),
    rulebox.BoxClassifier(),
    rulebox.DensityBoxDetector(max_generations=1, population_size=4),
]
SPHERES = [
    rulebox.SphereDetector(),
    rulebox.SphereClassifier(),
    rulebox.GalaxyClassifier(),
    rulebox.GalaxyClassifier(metric="manhattan"),
]
SCALINGS = [
    [StandardScaler()],
    [MinMaxScaler((-3, 7))],
    [RobustScaler().set_output(transform="pandas"), MaxAbsScaler()],
]

IRIS, SPECIES = load_iris(return_X_y=True, as_frame=True)
X = IRIS * [1, 1e3, 1e-3, 1] + [0, 0, 0, 500]


def behind(scalers, estimator):
    return clone(make_pipeline(*scalers, estimator)).fit(X, SPECIES)


def answers(rules, model, rows):
    """The rules' answers, spelt as the model spells them."""
    return rules.predict(rows) if is_classifier(model) else np.where(rules.accepts(rows), 1, -1)


def rows_on_edges(rules):
    rows = pd.DataFrame(hard_rows(rules), dtype=float)[X.columns]
    return rows[~(rows.abs() > 1e40).any(axis=1)]


@pytest.mark.parametrize("estimator", BOXES + SPHERES, ids=str)
def test_an_estimator_gives_its_own_rules_live_searched_or_saved(estimator, tmp_path):
    one_fold = [(np.arange(len(X)),) * 2]
    search = GridSearchCV(estimator, {"random_state": [1]}, scoring="accuracy", cv=one_fold)
    model = search.fit(X, SPECIES).best_estimator_
    assert to_rules(model) is to_rules(search) is model.rules_
    for saved in (model, search, model.rules_):
        joblib.dump(saved, tmp_path / "model")
        assert load_rules(tmp_path / "model") == model.rules_


@pytest.mark.parametrize("scalers", SCALINGS, ids=str)
@pytest.mark.parametrize("estimator", BOXES, ids=str)
def test_boxes_behind_scalers_are_exact_in_raw_units(estimator, scalers, tmp_path):
    model = behind(scalers, estimator)
    joblib.dump(model, tmp_path / "model")
    rules = load_rules(tmp_path / "model")
    assert rules == to_rules(model)
    rows = rows_on_edges(rules)
    rejected = model.predict(rows) == -1
    assert 0 < rejected.mean() < 1
    assert rules.accepts(rows).tolist() == (~rejected).tolist()
    assert answers(rules, model, X).tolist() == model.predict(X).tolist()
    scaled_margins = model[-1].rules_.margin(np.asarray(model[:-1].transform(X)))
    assert rules.margin(X) == pytest.approx(scaled_margins, abs=1e-9)


def test_a_two_valued_column_leaves_overlaps_to_the_same_class():
    y = np.repeat([0, 1, 2], 100)
    rows = np.c_[np.random.default_rng(0).normal(y, 1, (2, 300)).T, (y > 1) * 5.0]
    model = make_pipeline(MinMaxScaler(), rulebox.BoxClassifier()).fit(rows, y)
    assert to_rules(model).predict(rows).tolist() == model.predict(rows).tolist()


def test_a_clipping_scaler_opens_the_sides_that_lie_past_its_range():
    model = behind([MinMaxScaler(clip=True)], rulebox.BoxDetector(coverage=0.99))
    rules = to_rules(model)
    rows = pd.concat([rows_on_edges(rules), X * 1000, -X])
    assert answers(rules, model, rows).tolist() == model.predict(rows).tolist()
    assert any(None in (c.low, c.high) for rule in rules.rules for c in rule.region.conditions)


@pytest.mark.parametrize("scalers", SCALINGS[1:], ids=str)
@pytest.mark.parametrize("estimator", SPHERES, ids=str)
def test_spheres_behind_scalers_agree_within_rounding_and_say_so(estimator, scalers):
    model = behind(scalers, estimator)
    rules = to_rules(model)
    noise = np.random.default_rng(0).normal(0, 0.4, (20, *X.shape))
    rows = pd.concat([X + step * X.std().to_numpy() for step in noise])
    assert answers(rules, model, rows).tolist() == model.predict(rows).tolist()
    assert answers(rules, model, X).tolist() == model.predict(X).tolist()
    assert 0 < rules.accepts(rows).mean() < 1
    surface = rows_on_edges(rules)
    surface = pd.concat([surface + (X.mean() - surface) * step for step in (1e-13, 1e-12, 1e-11)])
    assert rules.accepts(surface)[model.predict(surface) != -1].all()
    assert "within rounding" in rules.provenance.notes[-1]


def test_reference_statistics_are_in_raw_units():
    rules = to_rules(behind([StandardScaler()], rulebox.BoxDetector()))
    plain = rulebox.BoxDetector().fit(X).rules_
    for feature, expected in zip(rules.features, plain.features, strict=True):
        assert feature.name == expected.name
        assert feature.reference.quantiles == pytest.approx(expected.reference.quantiles)
        assert feature.reference.sd == pytest.approx(expected.reference.sd, rel=1e-4)


def test_spheres_behind_a_clipping_scaler_are_refused():
    with pytest.raises(ValueError, match="clip=False"):
        to_rules(behind([MinMaxScaler(clip=True)], rulebox.SphereDetector()))


def test_a_galaxy_without_exact_rules_is_refused_by_its_local_classifier(tmp_path):
    model = rulebox.GalaxyClassifier(local_classifier=KNeighborsClassifier()).fit(X, SPECIES)
    joblib.dump(model, tmp_path / "model")
    with pytest.raises(ValueError, match="KNeighborsClassifier"):
        to_rules(model)
    with pytest.raises(ValueError, match="KNeighborsClassifier"):
        load_rules(tmp_path / "model")


def test_limits_behind_a_scaler_are_said_to_be_in_its_units():
    limited = behind([StandardScaler()], rulebox.BoxDetector(limits={"x0": (-1, 1)}))
    assert "limits applied to the scaled values" in to_rules(limited).provenance.notes[-1]
