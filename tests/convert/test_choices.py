"""The entry of a saved dict, the adverse class and the cut-off."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
import typer.main
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from rulebox import SphereClassifier, explain_rows, load_rules, to_rules
from rulebox.cli.app import build_app

X, Y = load_iris(return_X_y=True)


def tree(y=Y, rows=X):
    return DecisionTreeClassifier(max_depth=3, random_state=0).fit(rows, y)


def saved(thing, folder):
    (folder / "model.pkl").write_bytes(pickle.dumps(thing))
    return folder / "model.pkl"


def test_every_command_that_takes_a_model_takes_the_options():
    commands = typer.main.get_command(build_app()).commands.values()
    with_model = [c for c in commands if {"model", "old"} & {p.name for p in c.params}]
    assert len(with_model) >= 8
    for command in with_model:
        assert {"features", "key", "cutoff", "adverse"} <= {p.name for p in command.params}


def test_the_only_model_among_data_opens_by_itself(tmp_path):
    data = {"names": ["a"], "when": datetime.date(2020, 1, 1), "scores": pd.Series([0.5]), "x": X}
    for bundle in ({"model": tree(), **data}, [data, tree()]):
        assert load_rules(saved(bundle, tmp_path)) == to_rules(bundle) == to_rules(tree())


def test_a_scaler_beside_the_model_is_never_passed_over_in_silence(tmp_path):
    scaler = StandardScaler().fit(X)
    model = tree(rows=scaler.transform(X))
    with pytest.raises(ValueError, match=r"a StandardScaler at 'steps'.*--key"):
        load_rules(saved({"model": model, "steps": {"first": [scaler]}}, tmp_path))
    path = saved({"model": model, "scaler": scaler}, tmp_path)
    assert "a StandardScaler at 'scaler'" in load_rules(path, key="model").provenance.notes[-1]
    assert load_rules(path, key="scaler,model") == to_rules(make_pipeline(scaler, model))


def test_a_wrong_key_is_named(tmp_path):
    with pytest.raises(ValueError, match="no entry 'modl'; its entries are 'model'"):
        load_rules(saved({"model": tree()}, tmp_path), key="modl")
    with pytest.raises(ValueError, match="--key picks an entry"):
        load_rules(saved(tree(), tmp_path), key="model")


@pytest.mark.parametrize(
    ("y", "typed", "adverse"),
    [
        (Y, "2", 2),
        (Y * 1.0, "2", 2.0),
        (Y == 2, "true", True),
        (Y == 2, "1", True),
        (Y.astype(str), 2, "2"),
        (Y, np.int64(2), 2),
    ],
)
def test_an_adverse_class_keeps_its_rows_and_gains_reasons(y, typed, adverse):
    rules = to_rules(model := tree(y), adverse=typed)
    assert (rules.rejected_label, type(rules.rejected_label)) == (adverse, type(adverse))
    assert rules.predict(X).tolist() == model.predict(X).tolist()
    assert rules.accepts(X).tolist() == (model.predict(X) != adverse).tolist()
    assert all(row.change for row in explain_rows(rules, X[~rules.accepts(X)]))
    assert to_rules(rules, adverse=typed) == rules


def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(ValueError, match="not one of the model's classes, 0, 1"):
        to_rules(tree(), adverse="bad")
    with pytest.raises(ValueError, match="have none"):
        to_rules(tree(), cutoff=0.5)
    with pytest.raises(ValueError, match="overlap"):
        to_rules(SphereClassifier().fit(X, Y), adverse=1)


def test_commands_pass_the_options_on(cli, tmp_path):
    path = saved({"old": tree(Y > 0), "new": tree()}, tmp_path)
    ran = cli("export", str(path), "--key", "new", "--adverse", "2", "--to", "json")
    assert '"rejected_label": 2' in ran.out
    assert cli("explain", str(path), "--key", "new", "--cutoff", "0.2").code == 2
