"""Other people's spheres, and the selectors that may stand before any model."""

import pickle

import numpy as np
import pytest
from sklearn import feature_selection as selection
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.covariance import EllipticEnvelope
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import rulebox
from rulebox.rules import encode_rules
from tests.convert.sources import forest, table

X, Y = table("complete")
NEW = X.sample(2000, replace=True, random_state=0)
NEW += np.random.default_rng(0).normal(size=NEW.shape) * X.std().to_numpy() / 2


def both_ways(model, folder, **options):
    rules = rulebox.to_rules(model, **options)
    (path := folder / "model.pkl").write_bytes(pickle.dumps(model))
    assert encode_rules(rulebox.load_rules(path, **options)) == encode_rules(rules)
    return rules


@pytest.mark.parametrize("steps", [[], [StandardScaler()], [StandardScaler(), PCA(3)]], ids=len)
def test_an_envelope_accepts_the_same_rows(steps, tmp_path):
    model = make_pipeline(*steps, EllipticEnvelope(random_state=0)).fit(X)
    accepted = both_ways(model, tmp_path).accepts(NEW)
    assert accepted.tolist() == (model.predict(NEW) == 1).tolist()
    assert 0.2 < accepted.mean() < 0.9
    assert rulebox.verify_exports(model, engines=["sqlite"]).passed


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("steps", [[StandardScaler()], [StandardScaler(), PCA(2)]], ids=len)
def test_k_means_needs_a_cut_off_and_then_rejects_what_is_far_from_every_centre(
    kind, steps, tmp_path
):
    model = make_pipeline(*steps, kind(3, n_init=1, random_state=0)).fit(X)
    with pytest.raises(ValueError, match="--cutoff DISTANCE"):
        rulebox.to_rules(model)
    rules, near = both_ways(model, tmp_path, cutoff=1.5), model.transform(NEW).min(axis=1) <= 1.5
    assert rules.predict(NEW).tolist() == np.where(near, model.predict(NEW), -1).tolist()
    assert 0.1 < near.mean() < 0.9


def test_manhattan_centroids_give_the_same_classes(tmp_path):
    model = make_pipeline(StandardScaler(), NearestCentroid("manhattan")).fit(X, Y)
    assert both_ways(model, tmp_path).predict(NEW).tolist() == model.predict(NEW).tolist()


STEPS = [
    selection.VarianceThreshold(0.1),
    selection.SelectPercentile(percentile=50),
    selection.SelectFpr(alpha=1e-9),
    selection.SelectFdr(alpha=1e-9),
    selection.SelectFwe(alpha=1e-9),
    selection.GenericUnivariateSelect(mode="k_best", param=2),
    selection.SelectFromModel(forest()),
    selection.SelectFromModel(LogisticRegression(max_iter=5000), threshold="0.9*median"),
    selection.RFE(forest(), n_features_to_select=2),
    selection.SequentialFeatureSelector(DecisionTreeClassifier(max_depth=1), cv=2),
    PCA(2, whiten=True),
]


@pytest.mark.parametrize("step", STEPS, ids=lambda step: type(step).__name__)
def test_a_tree_behind_a_selector_or_a_pca_gives_the_same_classes(step, tmp_path):
    model = make_pipeline(step, DecisionTreeClassifier(random_state=0)).fit(X, Y)
    assert model[-1].n_features_in_ < X.shape[1]
    assert both_ways(model, tmp_path).predict(NEW).tolist() == model.predict(NEW).tolist()
