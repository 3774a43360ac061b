import numpy as np
import pytest

from rulebox.engine.columns import infer_columns
from rulebox.learn.screening import wild_rows

RANDOM = np.random.default_rng(0)


def wild(values, classes=None):
    classes = np.zeros(len(values), dtype=int) if classes is None else classes
    return np.flatnonzero(wild_rows(infer_columns({"x": values}), classes)).tolist()


@pytest.mark.parametrize("usual", [RANDOM.random(200), np.zeros(200), RANDOM.integers(2, size=200)])
def test_placeholders_are_wild(usual):
    assert wild(np.r_[-999, -999, 9999, np.nan, usual]) == [0, 1, 2]


@pytest.mark.parametrize(("value", "found"), [(2, []), (4.2, [7]), (-3.2, [7]), (np.inf, [7])])
def test_a_long_column_is_judged_as_a_short_one_is(value, found):
    for rows in (600, 60_000):
        assert wild(np.insert(np.linspace(0, 1, rows), 7, value)) == found


@pytest.mark.parametrize(
    "values",
    [
        RANDOM.lognormal(size=2000),
        np.r_[np.zeros(970), RANDOM.uniform(500, 9000, 30)],
        np.r_[np.zeros(990), np.ones(10)],
        np.r_[RANDOM.random(800), 100 + RANDOM.random(200)],
    ],
    ids=["long tail", "rare amounts", "rare flag", "second mode"],
)
def test_ordinary_shapes_are_not_wild(values):
    assert wild(values) == []


def test_a_value_usual_for_the_table_is_not_wild_in_a_narrow_class():
    values = np.r_[8, RANDOM.random(99), 16 * RANDOM.random(200)]
    assert wild(values[:100]) == [0]
    assert wild(values, np.arange(300) // 100) == []
