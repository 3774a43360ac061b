import numpy as np
import pytest

from rulebox.engine import evaluator as evaluation
from rulebox.engine import screening
from rulebox.engine.evaluator import evaluator
from rulebox.rules import Sphere
from tests.generated import SCORED, any_rules, as_columns, hard_rows, rule_set

OVERLAPS = pytest.mark.parametrize("overlap", ["nearest", "margin"])


def spheres(rng, width, offset, unit, overlap):
    centres = offset + rng.normal(size=(4, width)) * unit * 0.2
    weights = tuple((rng.uniform(0.5, 2, width) / unit).tolist())
    pairs = [
        (label, Sphere("euclidean", float(width), tuple(centre.tolist()), weights))
        for label, centre in zip("abcd", centres, strict=True)
    ]
    return rule_set(pairs, [f"x{at}" for at in range(width)], overlap=overlap), centres, weights


@OVERLAPS
@pytest.mark.parametrize("width", [1, 16, 700])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e6, 1), (1e12, 1e3), (0, 1e-9)])
def test_the_matrix_product_changes_no_answer_on_surfaces_and_ties(width, offset, unit, overlap):
    rng = np.random.default_rng(width)
    rules, centres, weights = spheres(rng, width, offset, unit, overlap)
    directions = rng.normal(size=(300, width))
    directions *= np.sqrt(width) / np.linalg.norm(directions, axis=1, keepdims=True)
    on_surfaces = centres[rng.integers(4, size=300)] + directions / weights
    midway = (centres[0] + centres[1]) / 2
    on_ties = midway + rng.integers(-2, 3, size=(300, width)) * np.spacing(midway)
    X = np.vstack([on_surfaces, on_ties])

    exact = evaluator(rules).run(X, [evaluator(rules).program.label], int)[:, 0]
    assert rules.predict(X).tolist() == np.array([*"abcd", "unknown"])[exact].tolist()
    assert rules.accepts(X).tolist() == (exact < 4).tolist()


@OVERLAPS
def test_the_matrix_product_settles_ordinary_rows_but_not_missing_ones(overlap):
    rng = np.random.default_rng(0)
    rules, _, _ = spheres(rng, 16, 0, 1, overlap)
    matrix = rng.normal(size=(16, 1000))
    matrix[3, 7] = np.nan
    with np.errstate(all="ignore"):
        _, unsettled = evaluator(rules)._screen.estimate(matrix)
    assert np.flatnonzero(unsettled).tolist() == [7]


def test_margins_that_tie_between_spheres_of_different_sizes_go_the_exact_way():
    sizes = {"small": (0.0, 1.0), "large": (3.0, 9.0), "point": (0.5, 0.0)}
    rules = rule_set(
        [(k, Sphere("euclidean", t, (c,), (1.0,))) for k, (c, t) in sizes.items()], ["x"]
    )
    X = np.r_[0.75 + np.arange(-50, 50) * np.spacing(0.75), 0.5, np.linspace(-2, 7, 91)][:, None]
    exact = evaluator(rules).run(X, [evaluator(rules).program.label], int)[:, 0]
    assert set(exact[:100]) == {0, 1}
    assert rules.predict(X).tolist() == np.array([*sizes, "unknown"])[exact].tolist()


def assert_decides_as_in_the_fixed_order(rules, X):
    run = evaluator(rules)
    program, decided = run.program, run.decide(X)
    exact = run.run(X, [program.accepts, program.label, program.rule, program.margin], float).T
    assert decided.accepted.tolist() == exact[0].astype(bool).tolist()
    labels = [*rules.labels, rules.rejected_label]
    assert decided.label.tolist() == [labels[int(at)] for at in exact[1]]
    assert decided.rule.tolist() == exact[2].tolist()
    assert decided.margin.tobytes() == rules.margin(X).tobytes() == exact[3].tobytes()
    codes = run.run(X, [program.reason], float)[:, 0]
    assert decided.reason.tolist() == [run._layout.reasons[int(code)].text for code in codes]


@OVERLAPS
@pytest.mark.parametrize("labels", ["aaaaaaaa", "aabbcdef"])
@pytest.mark.parametrize("offset", [0, 1e3])
def test_ranking_wide_spheres_changes_no_margin_rule_or_reason(overlap, labels, offset):
    rng = np.random.default_rng(0)
    centres = offset + rng.normal(size=(8, 64)) * 0.3
    regions = [Sphere("euclidean", 64.0, tuple(c), (1.0,) * 64) for c in centres.tolist()]
    names, supports = [f"x{at}" for at in range(64)], [5, 5, 5, 5, 90, 90, 700, 700]
    rules = rule_set(list(zip(labels, regions, strict=True)), names, supports, overlap=overlap)
    directions = rng.normal(size=(100, 64))
    surfaces = centres[0] + 8 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    # Points as far from one centre as from its neighbour, inside both and outside both.
    across = centres[7] - centres[6]
    along = directions - np.outer(directions @ across, across) / (across @ across)
    ties = (centres[6] + centres[7]) / 2 + np.vstack([along / 4, along * 2])
    ordinary = centres[rng.integers(8, size=1000)] + rng.normal(size=(1000, 64))
    X = np.vstack([ordinary, surfaces, ties, centres, ordinary[:3]])
    X[-3:, 5] = np.nan, np.inf, 1e60

    run = evaluator(rules)
    with np.errstate(all="ignore"):
        _, unsettled = run._screen.rank(X.T)
    assert run._screen.ranking_pays
    assert unsettled[:1000].mean() < 0.01 and unsettled[1000:1300].all()
    assert_decides_as_in_the_fixed_order(rules, X)


@pytest.mark.parametrize("seed", [*range(40), *range(SCORED, SCORED + 6)])
def test_rows_that_are_put_off_or_ranked_get_the_same_answers(seed, monkeypatch):
    monkeypatch.setattr(evaluation, "_MOST_ROWS", 32)
    monkeypatch.setattr(evaluation, "_FEW_REJECTED", 0.5)
    monkeypatch.setattr(screening, "_FEWEST_FEATURES", 1)
    monkeypatch.setattr(screening, "_FEWEST_SPHERES", 1)
    rules = any_rules(seed)
    assert_decides_as_in_the_fixed_order(rules, as_columns(hard_rows(rules)[:200]))
