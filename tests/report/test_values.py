"""The report of a regressor: its errors, its residuals and its groups."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from rulebox import to_html, to_rules
from rulebox.measure.residuals import Residuals
from rulebox.measure.rows import array_batches
from rulebox.report.change import compare_models, comparison_record, error_blocks, headline
from rulebox.report.findings import judge
from rulebox.rules import InputError
from tests.report.cases import Page, evidence_of


def rows(seed, count=1200):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(count, 2)), columns=["a", "b"])
    return X, (10 + 3 * X.a - X.b + rng.normal(size=count)).to_numpy()


@cache
def line():
    return LinearRegression().fit(*rows(0))


def concerns(X, y, **options):
    found = judge(evidence_of(to_rules(line()), X, y, **options))
    return [each.finding.title for each in found if each.answer == "concern"]


def test_the_page_gives_scikit_learns_measures():
    model, (X, y) = DecisionTreeRegressor(max_depth=3).fit(*rows(0)), rows(1, 400)
    y = np.where(np.arange(len(y)) < 10, np.nan, y)
    page = Page(to_html(model, X, y, groups={"site": np.where(X.a > 2.4, "x", "y")}, rows=False))
    truths, values = y[10:], model.predict(X)[10:]
    text = page.text["performance"]
    assert f"{metrics.mean_absolute_error(truths, values):.4g}" in text
    assert f"{metrics.mean_squared_error(truths, values) ** 0.5:.4g}" in text
    assert f"{metrics.r2_score(truths, values):.3f}" in text and "10 rows" in text
    assert "390 rows with a known right answer" in page.text["verdict"]
    assert "(the smallest, together)" in page.text["subgroups"]


def test_each_defect_is_a_concern_and_a_sound_model_has_none():
    X, y = rows(1)
    site = np.where(np.arange(len(y)) % 4, "old", "new")
    assert concerns(X, y, groups=site) == []
    assert concerns(X, y + 0.5) == ["The values lean one way"]
    assert concerns(X, 10 + 1.5 * (y - 10)) == ["Some of the values lean one way"]
    assert "No better than the baseline" in concerns(X, y[::-1])
    noise = np.random.default_rng(2).normal(size=len(y))
    for harm in (0.6, 1.5 * noise):
        assert concerns(X, y + (site == "new") * harm, groups=site) == ["Errors differ by Group"]


def test_deciles_keep_ties_together_and_hold_enough_rows():
    predicted = np.repeat([1.0, 2, 3, 4], [5, 200, 40, 3])
    parts = Residuals(predicted, predicted, {}).deciles
    assert [len(part.errors) for part in parts] == [205, 43]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": ["a"] * 5}, "true values"),
        ({"y": [np.inf] * 5}, "true values"),
        ({"y": [1] * 5, "target": 1}, "predict a number"),
        ({"y": [1] * 5, "min_detection": 0.5}, "predict a number"),
    ],
)
def test_what_needs_classes_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        to_html(line(), rows(1, 5)[0], **options)


def test_two_regressors_are_compared_by_their_absolute_errors():
    X, y = rows(1)
    stump = DecisionTreeRegressor(max_depth=1).fit(*rows(0))
    good, poor = to_rules(line()), to_rules(stump)
    data = (next(array_batches(good, X, y, None, None)),) * 2
    worse = compare_models(good, poor, data)
    assert headline(worse) == ("concerns", "The new model is worse: larger errors")
    assert comparison_record(worse)["mae"]["new"] == metrics.mean_absolute_error(
        y, stump.predict(X)
    )
    assert headline(better := compare_models(poor, good, data))[1].startswith("Smaller errors")
    assert list(error_blocks(better))[1].rows[0][-1].text == "better"
