"""Files written by every released format version open whole and answer as they did."""

import json
import pickle
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import clone

import rulebox
from rulebox.rules.rulefile import VERSION

HERE = Path(__file__).parent
ESTIMATORS = [name for name in rulebox.__all__ if name.endswith(("Detector", "Classifier"))]
MODEL_FILES = sorted(path for path in HERE.glob("v*/*") if path.suffix != ".answers")


def beside(path, suffix):
    return path.with_name(path.name.partition(".")[0] + suffix)


def short(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_is_frozen(name):
    assert {f"{name}.json", f"{name}.pkl"} <= {path.name for path in MODEL_FILES}


def test_every_version_is_frozen():
    versions = {json.loads(path.read_bytes())["version"] for path in HERE.glob("v*/*.json")}
    assert versions == set(range(1, VERSION + 1))


@pytest.mark.parametrize("path", MODEL_FILES, ids=short)
def test_a_frozen_file_gives_its_recorded_answers(path):
    recorded = json.loads(beside(path, ".answers").read_text())
    rules = rulebox.load_rules(path)
    assert len(set(recorded["labels"])) > 1
    assert rules.predict(recorded["rows"]).tolist() == recorded["labels"]
    assert rules.margin(recorded["rows"]).tolist() == recorded["margins"]


@pytest.mark.parametrize("path", sorted(HERE.glob("v*/*.json")), ids=short)
def test_a_rule_file_of_any_version_is_written_back_byte_for_byte(path, tmp_path):
    rulebox.save_rules(rulebox.load_rules(path), tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text("utf-8") == path.read_text("utf-8")


@pytest.mark.parametrize("path", [p for p in MODEL_FILES if p.suffix == ".pkl"], ids=short)
def test_a_frozen_pickle_opens_with_pickle_too(path):
    model = pickle.loads(path.read_bytes())
    assert rulebox.to_rules(model) == rulebox.load_rules(beside(path, ".json"))
    if hasattr(model, "rules_"):
        recorded = json.loads(beside(path, ".answers").read_text())
        assert model.predict(pd.DataFrame(recorded["rows"])).tolist() == recorded["predictions"]
        assert type(clone(model)) is getattr(rulebox, model.rules_.provenance.method)
