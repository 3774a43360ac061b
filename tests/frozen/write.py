"""Write some model files of a new format version: python -m tests.frozen.write FOLDER NAME...

A released version's folder is never written again: its files stand for those on users' disks.
"""

import json
import pickle
import random
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from msgspec.structs import replace
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

import rulebox
from rulebox.rules import Reading, Tidying, with_same_evidence
from tests.generated import as_columns, hard_rows
from tests.learn.samples import orders

NUMBERS = ["width", "weight"]


def training_table():
    rng = np.random.default_rng(0)
    y = np.repeat(["bolt", "nut", "screw"], 40)
    centres = np.repeat([[10.0, 300.0], [12.0, 340.0], [18.0, 310.0]], 40, axis=0)
    X = pd.DataFrame(rng.normal(centres, [1.0, 20.0]).round(2), columns=NUMBERS)
    X["colour"] = np.where(rng.random(len(y)) < 0.5, "red", np.where(y == "nut", "007", "größe"))
    return X.mask(rng.random(X.shape) < [0, 0.1, 0.1]), y


def bills():
    table = orders(300)
    return table.astype(dict.fromkeys(["placed", "sent", "arrived"], str))


def with_tidying(model):
    tidyings = {
        "width": Tidying(missing=("NA",), from_text=True, unit="mm"),
        "weight": Tidying(missing=("-999",)),
        "colour": Tidying(missing=("-",), trim=True, spellings=(("gro\u0308ße", "größe"),)),
    }
    features = tuple(replace(f, tidying=tidyings[f.name]) for f in model.rules_.features)
    model.rules_ = with_same_evidence(model.rules_, features=features)
    return model


def with_separators(rules):
    return replace(rules, provenance=replace(rules.provenance, reading=Reading(separators=True)))


def fitted_models():
    X, y = training_table()
    complete = X[NUMBERS].fillna(320.0)
    prepared = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), ["colour"]),
    )
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_leaf_nodes": [8]}, cv=2)
    ratio = {"density": "weight / width"}
    return {
        "BoxDetector": rulebox.BoxDetector().fit(X),
        "BoxClassifier": rulebox.BoxClassifier().fit(X, y),
        "DensityBoxDetector": rulebox.DensityBoxDetector(random_state=0).fit(complete),
        "SphereDetector": rulebox.SphereDetector(random_state=0).fit(complete),
        "SphereClassifier": rulebox.SphereClassifier(random_state=0).fit(complete, y),
        "GalaxyClassifier": rulebox.GalaxyClassifier().fit(complete, y),
        "tree": make_pipeline(prepared, search).fit(X, y),
        "formulas": rulebox.BoxDetector(derive=ratio, by="colour").fit(X.fillna({"colour": "red"})),
        "gaps": rulebox.SphereClassifier(derive=ratio, random_state=0).fit(X, y),
        "timed": rulebox.BoxDetector().fit(X, time=np.arange(len(X))),
        "forest": IsolationForest(n_estimators=3, max_samples=16, random_state=0).fit(complete),
        "plane": make_pipeline(clone(prepared), LogisticRegression()).fit(X, y),
        "windows": rulebox.BoxDetector(window=3, alarm=(2, 3), derive=ratio).fit(
            complete.sample(frac=1, random_state=0), time=pd.Series(np.arange(len(X)), name="taken")
        ),
        "imitation": rulebox.imitate(X, y),
        "reference": rulebox.to_rules(
            make_pipeline(clone(prepared), LogisticRegression()).fit(X, y == "nut"),
            adverse=False,
            reference=X,
        ),
        "reasons": rulebox.to_rules(
            rulebox.BoxDetector().fit(X), max_reasons=3, reason_texts={"width": "Odd width"}
        ),
        "regressor": make_pipeline(clone(prepared), DecisionTreeRegressor(max_depth=3)).fit(
            X, X["width"]
        ),
        "counts": rulebox.to_rules(
            make_pipeline(clone(prepared), PoissonRegressor()).fit(X, X["width"]), cutoff=12
        ),
        "calibrated": make_pipeline(
            clone(prepared),
            CalibratedClassifierCV(LogisticRegression(), method="isotonic", ensemble=False),
        ).fit(X, y == "nut"),
        "sigmoid": make_pipeline(
            clone(prepared), CalibratedClassifierCV(XGBClassifier(n_estimators=2), ensemble=False)
        ).fit(X, y == "nut"),
        "checks": rulebox.BoxDetector(max_rules=2).fit(bills()),
        "separators": with_separators(rulebox.BoxDetector(max_rules=1).fit(complete).rules_),
        "tidying": with_tidying(rulebox.BoxClassifier().fit(X, y)),
    }


def scattered_rows(rules):
    if rules.checks:
        table = bills()
        for at, name in enumerate(table):
            table.loc[at::25, name] = table[name][at::25].to_numpy()[::-1]
        return table.to_dict("records")
    X, _ = training_table()
    X[NUMBERS] *= np.random.default_rng(1).normal(1, 0.1, (len(X), 2))
    return X[[feature.name for feature in rules.column_features]].to_dict("records")


def answers(model, rules):
    """The estimator's predictions on rows by the rules' edges, and the rules' own."""
    # Rows by the edges of a score or a formula would take a search, so those get scattered ones.
    needs_search = rules.scoring or rules.derived_features or rules.checks
    rows = scattered_rows(rules) if needs_search else hard_rows(rules)
    rows = as_columns(random.Random(0).sample(rows, min(len(rows), 60)))
    found = {"labels": rules.predict(rows).tolist(), "margins": rules.margin(rows).tolist()}
    if hasattr(model, "rules_"):
        found["predictions"] = model.predict(pd.DataFrame(rows)).tolist()
    return {"rows": rows, **found}


def write(folder, names):
    folder.mkdir(exist_ok=True)
    models = fitted_models()
    for name in names:
        model = models[name]
        rules = rulebox.to_rules(model)
        rulebox.save_rules(rules, folder / f"{name}.json")
        (folder / f"{name}.answers").write_text(json.dumps(answers(model, rules)) + "\n")
        if hasattr(model, "rules_"):
            (folder / f"{name}.pkl").write_bytes(pickle.dumps(model))
        else:
            (folder / f"{name}.rules.pkl").write_bytes(pickle.dumps(rules))
        if name == "tree":
            joblib.dump(model, folder / "tree.joblib", compress=3)


if __name__ == "__main__":
    write(Path(sys.argv[1]), sys.argv[2:])
