"""Sums of trees and planes, against the libraries that fitted them."""

import pickle

import numpy as np
import pandas as pd
import pytest

import rulebox
from rulebox.export.hard_rows.rows import hard_rows
from rulebox.export.hard_rows.space import Space
from rulebox.rules import Interval, decode_rules, encode_rules, limits
from rulebox.verify.results import Findings
from rulebox.verify.source_model import check_live_model
from tests.convert.sources import SOURCES, converted, fitted, source_scores, table


def at_thresholds(rules, X):
    """The rows, and copies with one value on a split's bound or on the float to either side."""
    frame, rng = (
        pd.DataFrame(X).set_axis(rules.names[: X.shape[1]], axis=1),
        np.random.default_rng(0),
    )
    moves = [
        (c.feature, np.nextafter(bound, to))
        for c in rules.conditions
        if isinstance(c, Interval) and c.feature in frame
        for bound in c.span
        if abs(bound) < 1e30
        for to in (-np.inf, bound, np.inf)
    ]
    moved = frame.iloc[rng.integers(len(frame), size=4 * len(moves))].reset_index(drop=True)
    for name in {name for name, _ in moves}:
        values = np.array([value if feature == name else np.nan for feature, value in moves * 4])
        moved[name] = np.where(np.isnan(values), moved[name], values)
    both = pd.concat([frame, moved[rules.accepts(moved) | (rules.rejected_label == "outlier")]])
    return both if isinstance(X, pd.DataFrame) else both.to_numpy()


def as_source(rules, X):
    scores = rules.score(X)
    return rules.scoring.link.of(scores) if rules.provenance.task == "one-class" else scores


@pytest.mark.filterwarnings("ignore:.* encountered in log1p")
@pytest.mark.parametrize("name", SOURCES)
def test_scores_and_labels_are_the_sources_at_and_beside_every_threshold(name):
    (model, X), (*_, classes, bound) = fitted(name), SOURCES[name]
    rules = converted(name)
    X = at_thresholds(rules, X)
    if name.endswith(("box-cox", ", log")):  # Each is infinite at one end, and the source raises.
        X = X[~((X.abs() < 1e-9) | (X == -1)).any(axis=1)]
    if classes == 1:
        np.testing.assert_allclose(rules.predict(X), model.predict(X), 0, bound, equal_nan=False)
        return
    if bound is not None:
        theirs, ours = source_scores(model, X), as_source(rules, X)
        np.testing.assert_allclose(
            ours, theirs if theirs.ndim == ours.ndim else theirs[:, 1], 0, bound
        )
    answers = model.predict(X)
    if classes:
        assert rules.predict(X).tolist() == answers.tolist()
    else:
        assert rules.accepts(X).tolist() == (answers == (not name.startswith("pyod"))).tolist()
    assert len(set(answers)) > 1
    # Few rows are followed down the trees, and many try every split.
    np.testing.assert_array_equal(rules.score(X[:50]), rules.score(X)[:50])


@pytest.mark.parametrize("name", SOURCES)
def test_a_pickle_gives_the_same_rules_as_the_live_model_and_they_survive_a_file(name, tmp_path):
    model, _ = fitted(name)
    (path := tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    text = encode_rules(rulebox.load_rules(path))
    assert text == encode_rules(converted(name)) == encode_rules(decode_rules(text))


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.slow
def test_the_source_agrees_on_gaps_extremes_and_unseen_categories(name):
    space, found = Space(converted(name)), Findings(lambda done, total: None)
    check_live_model(fitted(name)[0], space, hard_rows(space, 4_000), found)
    (tally,) = found.tallies.values()
    assert tally.rows > 40 and not tally.differences


# The exports depend on the kind of rules, and not on the library that they came from.
@pytest.mark.parametrize(
    "name",
    ["isolation, encoded", "forest, pca", "xgboost, categories", "scorecard", "value hist, gamma"],
)
def test_verify_finds_the_source_the_rules_and_their_exports_alike_on_hard_rows(name):
    model, X = fitted(name)
    found = rulebox.verify_exports(model, X[:20], engines=["sqlite"])
    assert found.passed, str(found)
    assert found.source_compared
    assert found.flipped > 0.6 * found.boundaries > 0


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("xgboost", "model.json"),
        ("xgboost, categories", "model.ubj"),
        ("lightgbm", "model.txt"),
        ("lightgbm, categories", "model"),
    ],
)
def test_a_boosters_own_file_gives_the_same_scores(name, file, tmp_path):
    model, X = fitted(name)
    getattr(model, "booster_", model).save_model(tmp_path / file)
    scores = rulebox.load_rules(tmp_path / file).score(X)
    np.testing.assert_array_equal(scores, rulebox.to_rules(model).score(X))


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_early_stopping_is_followed(name):
    X, y = table("gaps")
    model = SOURCES[name][0](n_estimators=60, early_stopping_rounds=3, learning_rate=0.5)
    quiet = {"verbose": False} if name == "xgboost" else {}
    model.fit(X[::2], y[::2], eval_set=[(X[1::2], y[1::2])], **quiet)
    rules = rulebox.to_rules(model)
    assert len(rules.scoring.trees) < 3 * 30
    np.testing.assert_allclose(rules.score(X), source_scores(model, X), 0, SOURCES[name][3])


@pytest.mark.parametrize("limit", ["MAX_TERMS", "MAX_LEAVES", "MAX_TREE_DEPTH"])
def test_a_model_past_a_limit_is_refused(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(ValueError, match="limit"):
        rulebox.to_rules(fitted("forest")[0])
