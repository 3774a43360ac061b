"""Seeded damage to model files ends in a clear error or in rules that work."""

import copy
import json
import pickle
import random
import zlib
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, RobustScaler
from sklearn.tree import DecisionTreeClassifier

from rulebox import BoxClassifier, GalaxyClassifier, load_rules, to_python, to_sql
from rulebox.rules.errors import InputError
from rulebox.rules.rulefile import decode_rules, encode_rules
from tests.convert.edges import NUMBERS, table
from tests.fuzz.damage import JSON_VALUES, PYTHON_VALUES, put_a_wrong_value, with_damaged_bytes

# Python's own parser warns of a damaged escape.
pytestmark = pytest.mark.filterwarnings("ignore:invalid .*escape sequence")

FROZEN = Path(__file__).parents[1] / "frozen" / "v1"
ROUNDS = 120


def outcome(content, path):
    """Rules that open must also run, export and survive being saved."""
    path.write_bytes(content)
    try:
        rules = load_rules(path)
        assert decode_rules(encode_rules(rules)) == rules
        rows = {f.name: [None, None if f.kind == "category" else 1.0] for f in rules.features}
        assert (rules.margin(rows) >= 0).tolist() == rules.accepts(rows).tolist()
        compile(to_python(rules), "exported", "exec")
        to_sql(rules, dialect="sqlite", form="select", table="t", reasons=True)
    except InputError:
        return "refused"
    return "opened"


def assert_clean(damaged, folder):
    outcomes = Counter(outcome(damaged(random.Random(s)), folder / "m") for s in range(ROUNDS))
    assert outcomes.keys() == {"opened", "refused"}


@cache
def pipelines():
    X, y = table(rows=60, missing=0.1)
    prepared = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), MinMaxScaler(clip=True)), NUMBERS[:2]),
        (OneHotEncoder(drop="first", min_frequency=5), ["colour"]),
        (make_pipeline(OrdinalEncoder(max_categories=3), RobustScaler()), ["grade"]),
        (make_pipeline(SimpleImputer(strategy="constant"), OrdinalEncoder()), ["shop"]),
        remainder="passthrough",
    ).set_params(transformer_weights={"onehotencoder": 2.0})
    small = DecisionTreeClassifier(max_leaf_nodes=10, random_state=0)
    complete = table(rows=60)[0][NUMBERS]
    return {
        "tree": make_pipeline(prepared, small).fit(X, y),
        "boxes": make_pipeline(RobustScaler(), BoxClassifier()).fit(complete, y),
        "spheres": make_pipeline(MinMaxScaler(), GalaxyClassifier()).fit(complete, y),
    }


@pytest.mark.parametrize("name", ["BoxClassifier.json", "GalaxyClassifier.pkl", "tree.joblib"])
def test_damaged_bytes_give_an_error_or_working_rules(name, tmp_path):
    content = (FROZEN / name).read_bytes()
    content = zlib.decompress(content) if name.endswith(".joblib") else content
    assert_clean(lambda rng: with_damaged_bytes(content, rng), tmp_path)


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.slow
def test_damaged_opcodes_give_an_error_or_working_rules(protocol, tmp_path):
    content = pickle.dumps(pipelines()["tree"], protocol)
    assert_clean(lambda rng: with_damaged_bytes(content, rng), tmp_path)


def test_a_damaged_compressed_file_never_gives_other_rules(tmp_path):
    content = (FROZEN / "tree.joblib").read_bytes()
    for seed in range(ROUNDS):
        if outcome(with_damaged_bytes(content, random.Random(seed)), tmp_path / "m") == "opened":
            assert load_rules(tmp_path / "m") == load_rules(FROZEN / "tree.joblib")


@pytest.mark.parametrize("name", ["BoxClassifier", "GalaxyClassifier", "SphereDetector", "tree"])
def test_wrong_values_in_a_rule_file_give_an_error_or_working_rules(name, tmp_path):
    def damaged(rng):
        document = json.loads((FROZEN / f"{name}.json").read_bytes())
        put_a_wrong_value(document, JSON_VALUES, rng)
        return json.dumps(document).encode()

    assert_clean(damaged, tmp_path)


@pytest.mark.parametrize("name", ["tree", "boxes", "spheres"])
@pytest.mark.slow
def test_wrong_attributes_in_a_pickle_give_an_error_or_working_rules(name, tmp_path):
    def damaged(rng):
        model = copy.deepcopy(pipelines()[name])
        # Only the steps, since our own estimators cannot be saved with wrong attributes.
        scope = model if name == "tree" else model[0]
        put_a_wrong_value(scope, PYTHON_VALUES, rng)
        return pickle.dumps(model)

    assert_clean(damaged, tmp_path)
