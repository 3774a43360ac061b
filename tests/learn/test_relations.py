import pickle

import numpy as np
import pandas as pd
import pytest

from rulebox import BoxClassifier, BoxDetector, SphereClassifier, SphereDetector
from rulebox.engine.columns import infer_columns
from rulebox.evaluation.advice import missed_relation
from rulebox.rules import InputError, linear_terms

DETECTORS = pytest.mark.parametrize("learner", [BoxDetector, SphereDetector])
LEARNERS = pytest.mark.parametrize(
    "learner", [BoxDetector, SphereDetector, BoxClassifier, SphereClassifier]
)


def pumps(rows, seed=0, slope=0.82):
    random = np.random.default_rng(seed)
    flow = random.normal(50, 10, rows)
    pressure = 3 + slope * flow + random.normal(0, 0.2, rows)
    return pd.DataFrame({"flow": flow, "pressure": pressure, "heat": random.normal(70, 2, rows)})


def relations(rules):
    return [linear_terms(feature.formula)[0] for feature in rules.derived_features]


@LEARNERS
def test_a_broken_relation_is_rejected_although_each_column_is_ordinary(learner):
    table, new = pumps(600), pumps(2000, seed=1)
    model = learner(relations=True).fit(table, np.where(table.heat > 70, "warm", "cool"))
    rules = pickle.loads(pickle.dumps(model)).rules_
    (terms,) = relations(rules)
    assert terms["flow"] / terms["pressure"] == pytest.approx(-0.82, abs=0.01)
    assert all(float(f"{value:.3g}") == value for value in terms.values())
    assert rules.accepts(new).mean() == pytest.approx(0.95, abs=0.03)
    assert rules.accepts(new.assign(pressure=new.pressure + 1.5)).mean() < 0.05
    assert rules.accepts(new.to_numpy()).tolist() == rules.accepts(new).tolist()


@DETECTORS
def test_independent_columns_give_no_relation_and_a_note(learner):
    rules = learner(relations=True).fit(np.random.default_rng(0).normal(size=(60, 30))).rules_
    assert not rules.derived_features
    assert "No linear relation between the columns was found." in rules.provenance.notes


@DETECTORS
def test_an_exact_sum_admits_its_rounding_and_no_cent_more(learner):
    net, tax = np.random.default_rng(0).uniform(1, 900, (2, 3000)).round(2)
    table = pd.DataFrame({"net": net, "tax": tax, "total": (net + tax).round(2)})
    rules, new = learner(relations=True).fit(table[:500]).rules_, table[500:]
    assert sorted(map(abs, relations(rules)[0].values())) == [1, 1, 1]
    assert rules.accepts(new).mean() > 0.92
    assert not rules.accepts(new.assign(total=new.total + 0.05)).any()


@DETECTORS
def test_a_formula_is_checked_under_its_own_name(learner):
    random = np.random.default_rng(0)
    torque = random.uniform(10, 60, 900)
    table = pd.DataFrame({"torque": torque, "rpm": random.normal(6e4, 300, 900) / torque})
    rules = learner(derive={"power": "torque * rpm"}).fit(table).rules_
    assert [feature.name for feature in rules.derived_features] == ["power"]
    assert rules.accepts(table).mean() > 0.93
    assert rules.accepts(table.assign(rpm=table.rpm * 1.05)).mean() < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derive": "flow * 2"}, "maps names to formulas"),
        ({"derive": {"heat": "flow * 2"}}, "column 'heat' already"),
        ({"derive": {"x": "flow * speed"}}, "speed"),
        ({"derive": {"x": "flow / (heat - heat)"}}, "divides by zero"),
        ({"relations": "yes"}, "relations"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        BoxDetector(**options).fit(pumps(50))


@DETECTORS
def test_each_machine_gets_its_own_relation(learner):
    a, b = pumps(300).assign(machine="a"), pumps(300, seed=1, slope=0.6).assign(machine="b")
    rules = learner(relations=True, by="machine").fit(pd.concat([a, b])).rules_
    assert min(rules.accepts(a).mean(), rules.accepts(b).mean()) > 0.92
    assert not rules.accepts(a.assign(machine="b")).any()


def test_a_relation_is_suggested_with_what_it_would_catch():
    table = pumps(500)
    table.loc[:20, "flow"] = np.nan
    missed = missed_relation(BoxDetector().fit(table), infer_columns(table))
    assert missed.formula in {
        f.name for f in BoxDetector(relations=True).fit(table).rules_.features
    }
    assert missed.accepted > 0.8 and missed.accepted_with_relations < 0.1


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (SphereDetector(), ["flow", "heat"]),
        (BoxDetector(derive={"excess": "pressure - 0.82 * flow"}), ["flow", "pressure"]),
    ],
)
def test_no_relation_is_suggested_if_there_is_none_or_a_formula_checks_it(model, columns):
    table = pumps(500)[columns]
    assert missed_relation(model.fit(table), infer_columns(table)) is None


def test_a_relation_within_one_machine_is_suggested():
    a, b = pumps(300).assign(machine="a"), pumps(200, seed=1, slope=-1.2).assign(machine="b")
    table = pd.concat([b, a])
    missed = missed_relation(SphereDetector(by="machine").fit(table), infer_columns(table))
    assert missed.formula in ("pressure - 0.82 * flow", "flow - 1.22 * pressure")


def test_a_sphere_still_sees_a_shift_of_all_columns_when_relations_explain_nearly_all():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1500, 1)) + random.normal(0, 0.05, (1500, 40))
    rules = SphereDetector(relations=True, max_rules=1).fit(rows[:1000]).rules_
    assert len(rules.derived_features) > 30
    assert rules.accepts(rows[1000:]).mean() > 0.9
    assert rules.accepts(rows[1000:] - rows[1000:].mean(axis=1, keepdims=True) + 3).mean() < 0.05
