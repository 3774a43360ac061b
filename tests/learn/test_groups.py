"""``by=``: rules for each machine."""

import pickle

import numpy as np
import pandas as pd
import pytest

from rulebox import (
    BoxClassifier,
    BoxDetector,
    SphereClassifier,
    SphereDetector,
    feature_importance,
    load_rules,
    recount,
    verify_exports,
)
from rulebox.engine.evaluator import evaluator
from rulebox.learn.training import Remark, join_remarks
from rulebox.rules import InputError

DETECTORS = [BoxDetector, SphereDetector]


def plant(seed, sizes=(("A", 300), ("B", 200))):
    random = np.random.default_rng(seed)
    parts = [
        pd.DataFrame(
            {
                "heat": random.normal(60 + 20 * at, 2, rows),
                "machine": name,
                "flow": random.normal(5, 1, rows),
            }
        )
        for at, (name, rows) in enumerate(sizes)
    ]
    return pd.concat(parts).sample(frac=1, random_state=seed).reset_index(drop=True)


@pytest.fixture(scope="module", params=DETECTORS)
def model(request):
    return request.param(by="machine", max_rules=2).fit(plant(0))


def test_each_machine_is_judged_as_by_its_own_model(model):
    training, later = plant(0), plant(1)
    later.loc[::2, "heat"] += 20
    for share in model.rules_.provenance.coverage.by_group:
        rows = later[later.machine == share.label]
        own = training[training.machine == share.label].drop(columns="machine")
        alone = type(model)(max_rules=2).fit(own).rules_
        assert np.array_equal(model.rules_.margin(rows), alone.margin(rows))
        reasons = (evaluator(rules).decide(rows).reason for rules in (model.rules_, alone))
        assert np.array_equal(*reasons)
        assert share.estimate == alone.provenance.coverage.estimate
    assert (model.predict(later[::2]) == -1).all()


def test_an_unseen_or_missing_machine_is_rejected_for_that_reason(model):
    rows = pd.DataFrame({"heat": [60, None, 60, 1e60], "machine": ["C", "C", None, "B"], "flow": 5})
    *reasons, own = evaluator(model.rules_).decide(rows).reason
    is_box = isinstance(model, BoxDetector)
    assert own.startswith("heat is above " if is_box else "heat is out of range")
    assert reasons == [
        "machine has an unseen value, or one with no rules",
        "machine has an unseen value, or one with no rules",
        "machine is missing",
    ]


def test_the_exports_and_a_pickle_agree_with_the_model(model):
    assert verify_exports(model, plant(1)).passed
    assert pickle.loads(pickle.dumps(model)).rules_ == model.rules_


def test_the_column_that_names_the_machine_is_the_least_important():
    ranked = feature_importance(BoxDetector(by="machine").fit(plant(0))).overall.scores
    assert ranked[-1].feature == "machine"


def test_overall_coverage_weighs_machines_by_their_rows(model):
    coverage = model.rules_.provenance.coverage
    first, second = coverage.by_group
    assert coverage.estimate == pytest.approx(0.6 * first.estimate + 0.4 * second.estimate, 1e-5)
    assert coverage.low < coverage.estimate < coverage.high
    later = plant(1, (("A", 50), ("B", 20), ("C", 10)))
    shares = recount(model.rules_, later).provenance.coverage.by_group
    accepted = later.assign(yes=model.rules_.accepts(later)).groupby("machine").yes.mean()
    assert {each.label: each.estimate for each in shares} == pytest.approx(accepted.to_dict())


def test_thin_and_unlearnable_machines_get_a_note():
    rows = plant(0, (("A", 200), ("B", 12), ("C", 5), (None, 3)))
    rules = BoxDetector(by="machine").fit(rows, is_outlier=rows.machine == "C").rules_
    notes = " ".join(rules.provenance.notes)
    assert "thin for machine 'B' (12 rows)." in notes
    assert "machine 'C' got no rules" in notes and "missing in 3 training rows" in notes


def test_a_note_that_machines_share_is_said_once_with_the_range_of_its_figures():
    rows = plant(0, (("A", 80), ("B", 60)))
    model = BoxDetector(by="machine", coverage=0.99, max_rules=1).fit(rows, time=rows.index)
    [note] = [each for each in model.rules_.provenance.notes if "to calibrate on" in each]
    assert note.startswith("For machine 'A', 'B': A coverage of 99% needs at least 99 rows")
    assert "later half of the history count. With 30 to 40 of those" in note


def test_a_shared_note_does_not_lay_one_machines_columns_on_all():
    first, second = (Remark("in {columns}", names) for names in (["{a}"], ["{a}", "b"]))
    assert join_remarks([first, first]) == "in '{a}'"
    assert join_remarks([first, second]) == "in some of '{a}', 'b'"


def test_whole_numbers_name_machines_and_set_aside_rows_keep_their_places():
    rows = plant(0).assign(machine=lambda rows: rows.machine.map({"A": 1, "B": 2}))
    spoilt = rows.index[rows.machine == 2][7]
    rows.loc[spoilt, "flow"] = 12
    model = BoxDetector(by="x1", contamination=0.01).fit(rows.to_numpy())
    assert spoilt in model.set_aside_
    assert model.predict([[60, 1, 5], [60, 2, 5], [60, 3, 5]]).tolist() == [1, -1, -1]


@pytest.mark.parametrize("method", [BoxClassifier, SphereClassifier])
def test_a_machine_knows_only_the_classes_that_it_had(method):
    rows = plant(0)
    fast = (rows.machine == "A") & (rows.index % 2 == 0)
    rows.loc[fast, "flow"] += 20
    model = method(by="machine").fit(rows, np.where(fast, "fast", "slow"))
    asked = pd.DataFrame({"heat": [60, 60, 80, 80], "machine": [*"AABB"], "flow": [5, 25, 5, 25]})
    assert model.predict(asked).tolist() == ["slow", "fast", "slow", "unknown"]
    assert [each.label for each in model.rules_.provenance.coverage.by_class] == ["fast", "slow"]
    assert verify_exports(model).passed


@pytest.mark.parametrize(
    ("by", "rows", "message"),
    [
        ("line", plant(0), "by names 'line', but the columns are 'heat'"),
        ("heat", plant(0), "holds measurements"),
        ("machine", plant(0)[["machine"]], "no column to learn from"),
        ("id", {"id": np.arange(2000), "heat": np.zeros(2000)}, "2,000 different values"),
    ],
)
def test_a_column_that_names_no_machines_is_refused(by, rows, message):
    with pytest.raises(InputError, match=message):
        BoxDetector(by=by).fit(rows)


def test_fit_takes_by_and_prints_each_machine(cli):
    plant(0, (("007", 100), ("7", 100))).to_csv("rows.csv", index=False)
    ran = cli("fit", "rows.csv", "--by", "machine", "--use", "heat", "-o", "m.json")
    assert "For each value of machine:\n  007 " in ran.out
    assert load_rules("m.json").names == ("heat", "machine")
    assert "--by names 'line'" in cli("fit", "rows.csv", "--by", "line", "-o", "m.json").err
    refused = cli("fit", "rows.csv", "--by", "machine", "--method", "density-box", "-o", "m.json")
    assert "cannot honour --by" in refused.err
