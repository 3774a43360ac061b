import numpy as np
import pytest

from rulebox.engine.evaluator import evaluator
from rulebox.engine.grid import CELLS
from rulebox.rules import Box, Interval
from tests.generated import AWKWARD_NUMBERS, rule_set

NAMES = ["a", "b", "c"]


def boxes(rng, count, offset, unit, open_share):
    """Boxes on a and b that share a range of c, and their bounds as boxes by features by sides."""
    bounds = offset + np.sort(rng.normal(size=(count, 3, 2)), axis=2) * unit
    bounds[:, 2] = offset - 2 * unit, offset + 2 * unit
    is_open = rng.random((count, 3, 2)) < open_share
    is_open[:, 2] = False
    is_open[..., 1] &= ~is_open[..., 0]
    sides = np.where(is_open, None, bounds).tolist()
    regions = [
        Box(tuple(Interval(n, *s) for n, s in zip(NAMES, box, strict=True))) for box in sides
    ]
    rules = rule_set([(1, region) for region in regions], NAMES)
    return rules, np.where(is_open, [-1e50, 1e50], bounds)


@pytest.mark.parametrize("count", [4, 9, 32])
@pytest.mark.parametrize("open_share", [0, 0.2])
@pytest.mark.parametrize(
    ("offset", "unit"), [(0, 1), (1e6, 1e-3), (-1e15, 1e2), (0, 1e-30), (0, 1e40)]
)
def test_the_grid_accepts_what_plain_comparisons_do(count, offset, unit, open_share):
    rng = np.random.default_rng(count)
    rules, bounds = boxes(rng, count, offset, unit, open_share)
    X = offset + rng.normal(size=(CELLS, 3)) * unit
    edges = np.r_[bounds.ravel(), np.array(AWKWARD_NUMBERS, dtype=float), -1e60, -1e300, -0.0]
    edges = np.r_[edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
    X[np.arange(2000), rng.integers(3, size=2000)] = rng.choice(edges, 2000)
    values = X[:, None, :]
    inside = ((bounds[..., 0] <= values) & (values <= bounds[..., 1])).all(axis=2).any(axis=1)

    with np.errstate(all="ignore"):
        _, unsettled = evaluator(rules)._grid.estimate(X.T)
    assert 0 < unsettled.mean() < 0.4 and 0 < inside.mean() < 1
    assert rules.accepts(X).tolist() == inside.tolist()
    assert (rules.predict(X) == 1).tolist() == inside.tolist()


def test_rows_that_all_lie_on_bounds_are_tested_one_by_one():
    regions = [Box((Interval("a", 2.0 * at, 2.0 * at + 0.5),)) for at in range(8)]
    rules = rule_set([(1, region) for region in regions], ["a"])
    X = np.r_[np.full(3 * CELLS, 1.0), np.tile([2.0, np.nextafter(2.0, 0)], 2 * CELLS)][:, None]
    assert evaluator(rules)._grid is not None
    assert rules.accepts(X).tolist() == (X[:, 0] == 2).tolist()
