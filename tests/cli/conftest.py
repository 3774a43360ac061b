import pandas as pd
import pytest
from sklearn.datasets import load_iris

pytest.register_assert_rewrite("tests.export.engines")

from tests.export.engines import db  # noqa: E402, F401


@pytest.fixture
def iris(cli):
    data = load_iris()
    table = pd.DataFrame(
        data.data, columns=["sepal_length", "sepal_width", "petal_length", "petal_width"]
    )
    table["species"] = data.target_names[data.target]
    table.to_csv("iris.csv", index=False)
    return table
