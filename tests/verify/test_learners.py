"""Every learner's rules, in every engine and form."""

from functools import cache

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import rulebox
from tests.export.databases import CONNECTABLE
from tests.export.engines import on


@cache
def fitted(name):
    X, y = load_iris(return_X_y=True, as_frame=True)
    X, y = X.iloc[:, :3].copy(), np.array([0, 2, 5])[y]
    if name.startswith(("Box", "Decision")):
        X.iloc[::9, 0] = np.nan
    if name.startswith("Box"):
        X["site"] = np.where(y == 2, "north", "O'Brien")
    learner = DecisionTreeClassifier(max_depth=4) if "Tree" in name else getattr(rulebox, name)()
    if "random_state" in learner.get_params():
        learner.set_params(random_state=0)
    return learner.fit(X, y)


@on(*CONNECTABLE)
@pytest.mark.parametrize(
    "name",
    [*(n for n in rulebox.__all__ if n.endswith(("Detector", "Classifier"))), "DecisionTree"],
)
def test_a_fitted_model_agrees_with_all_four_forms(db, name):
    result = rulebox.verify_exports(fitted(name), **db.target)
    assert [check for check in result.checks if check.mismatches] == []
    assert [check.subject for check in result.checks[3:]] == ["where", "outliers", "select", "view"]
    assert result.source_compared and result.flipped > result.boundaries / 2
