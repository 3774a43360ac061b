import numpy as np
import pandas as pd
import polars as pl
import pytest

from rulebox.engine.columns import infer_columns
from rulebox.rules import Box, Categories, Interval
from rulebox.rules.features import Feature
from tests.generated import rule_set

RULES = rule_set(
    [("ok", Box((Interval("size", 5.1, 6.0), Categories("colour", ("red", "007")))))],
    ["size", "unused", Feature("colour", "category", "text")],
)
TABLE = {"extra": [1, 2, 3, 4], "colour": ["red", "007", "", "red"], "size": [5.1, 6, 5.5, None]}


@pytest.mark.parametrize(
    "X",
    [
        TABLE,
        pd.DataFrame(TABLE),
        pd.DataFrame(TABLE).convert_dtypes(),
        pd.DataFrame(TABLE).astype({"colour": "category"}),
        pl.DataFrame(TABLE, strict=False),
        [[5.1, 0, "red"], [6, 0, "007"], [5.5, 0, None], [np.nan, 0, "red"]],
        pd.DataFrame([[5.1, 0, "red"], [6, 0, "007"], [5.5, 0, None], [np.nan, 0, "red"]]),
    ],
)
def test_named_columns_go_by_name_and_others_by_position(X):
    assert RULES.predict(X).tolist() == ["ok", "ok", "outlier", "outlier"]


def test_float32_is_widened_not_rounded():
    X = pd.DataFrame({"size": np.float32([5.1, 5.2]), "colour": "red"})
    assert RULES.accepts(X).tolist() == [False, True]


def test_no_rows_give_no_answers():
    assert RULES.predict(pd.DataFrame(TABLE).iloc[:0]).tolist() == []


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"size": [1.0]}, "need 'colour'"),
        ({"size": ["big"], "colour": ["red"]}, "'size' must hold numbers, not 'big'"),
        ({"size": [5.5], "colour": [7]}, "'colour' must hold text categories, not 7"),
        ({"size": 5.5, "colour": "red"}, "a list of values"),
        (np.zeros((2, 2)), "2 unnamed columns, but the rules have 3"),
        (np.zeros(3), "rows and columns"),
        (pd.DataFrame([[1, 2]], columns=["size", "size"]), "repeat: 'size'"),
    ],
)
def test_unusable_input_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        RULES.accepts(X)


def test_text_booleans_and_declared_categories_are_categories():
    frame = pd.DataFrame(
        {
            "count": [1, 2],
            "name": ["a", None],
            "flag": pd.array([True, None], dtype="boolean"),
            "grade": pd.Categorical([3, 5]),
        }
    )
    types = [feature.category_type for feature in infer_columns(frame).features()]
    assert types == [None, "text", "boolean", "integer"]


def test_dates_are_refused_by_column():
    with pytest.raises(ValueError, match="'day' holds"):
        infer_columns(pd.DataFrame({"day": pd.to_datetime(["2024-01-01"])}))
