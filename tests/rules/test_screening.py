import numpy as np
import pytest

from rulebox.rules import Sphere
from rulebox.rules.evaluation import evaluator
from rulebox.rules.screening import screen_for
from tests.generated import rule_set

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
        _, unsettled = screen_for(evaluator(rules).program).estimate(matrix)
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
