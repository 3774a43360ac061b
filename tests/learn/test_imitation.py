import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.datasets import load_breast_cancer
from sklearn.naive_bayes import GaussianNB

from rulebox import explain_rows, imitate, recount, to_python, to_rules
from rulebox.explain.edits import edit_rules
from rulebox.explain.lime import true_reasons
from rulebox.rules import Box, Interval, OrderedList, Rule, decode_rules, encode_rules
from tests import oracle
from tests.generated import hard_rows, random_rules, rule_set
from tests.learn.samples import applicants, policy


def size(rules):
    return sum(len(rule.region.conditions) for rule in rules.rules)


def agreement(rules):
    fidelity = rules.provenance.fidelity
    return np.average([each.agree for each in fidelity], weights=[each.rows for each in fidelity])


@pytest.fixture(scope="module")
def rules():
    X = applicants(2000)
    return imitate(X, policy(X))


def test_a_policy_with_categories_and_gaps_is_found_exactly(rules):
    new = applicants(3000, seed=1)
    assert (rules.predict(new) == policy(new)).all()
    assert size(rules) == 3
    assert agreement(rules) == 1


def test_held_out_rows_are_a_fifth_and_support_counts_the_rest_once(rules):
    assert sum(each.rows for each in rules.provenance.fidelity) == 400
    assert sum(rule.rows for rule in rules.rules) == rules.provenance.rows == 1600


def test_the_stated_agreement_is_not_that_of_the_training_rows():
    rng = np.random.default_rng(0)
    X, answers = rng.normal(size=(250, 30)), rng.integers(2, size=250)
    rules = imitate(X, answers, max_conditions=60)
    assert np.mean(rules.predict(X) == answers) > 0.8
    assert agreement(rules) < 0.65


@pytest.mark.parametrize("most", [1, 3, 7])
def test_the_cap_on_conditions_holds(most):
    X = np.random.default_rng(0).normal(size=(1000, 4))
    rules = imitate(X, X.sum(axis=1) > 0, max_conditions=most)
    assert size(rules) == most
    assert set(rules.labels) == {True, False}


def test_the_order_of_rows_and_columns_makes_no_difference():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    answers = GaussianNB().fit(X, y).predict(X)
    first, second = imitate(X, answers), imitate(X.iloc[::-1, ::-1], answers[::-1])
    assert first.rules == second.rules
    assert first.provenance.fidelity == second.provenance.fidelity


def test_the_few_columns_that_matter_are_found_among_many():
    X = np.random.default_rng(0).normal(size=(600, 150))
    rules = imitate(X, np.where((X[:, 97] > 0) & (X[:, 140] < 0.5), -1, 1))
    assert [feature.name for feature in rules.used_features] == ["x97", "x140"]
    assert rules.rejected_label not in (1, -1)


@pytest.mark.parametrize("leak", ["score", "label", "coded label"])
def test_a_column_that_gives_the_answer_away_is_named(leak):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 8)), columns=list("abcdefgh"))
    score = X.sum(axis=1)
    truth = score + rng.normal(size=len(X)) > 0
    X[leak] = {"score": score, "label": np.where(truth, "y", "n"), "coded label": 1 * truth}[leak]
    with pytest.warns(UserWarning, match=f"'{leak}' may give the answer away") as caught:
        rules = imitate(X, np.where(score > 0, "y", "n"))
    assert [str(each.message) for each in caught] == list(rules.provenance.notes)
    assert len(caught) == 1


def test_rows_without_a_prediction_and_classes_without_a_rule_are_noted():
    X = applicants(500)
    answers = pd.Series(policy(X), dtype="string")
    answers[:7], answers[7] = pd.NA, "fraud"
    assert imitate(X, answers).provenance.notes == (
        "7 rows without a prediction left out.",
        "The model also answers 'fraud', which these rules never do.",
    )


@pytest.mark.parametrize(
    ("answers", "options", "message"),
    [
        (np.zeros(100), {}, "nothing to imitate"),
        (np.linspace(0, 1, 100), {}, "they are scores"),
        (np.arange(100) % 5 / 4, {}, "they are scores"),
        (np.zeros((100, 2)), {}, "one class for each of the 100 rows"),
        ([0, 1] * 5 + [None] * 90, {}, "needs 20 rows"),
        (["a", 1] * 50, {}, "not int and str"),
        ([0, 1] * 50, {"max_conditions": 0}, "from 1 to 200"),
        ([0, 1] * 50, {"max_conditions": 2.5}, "from 1 to 200"),
    ],
)
def test_bad_input_is_refused_with_its_cause(answers, options, message):
    with pytest.raises(ValueError, match=message):
        imitate(applicants(100), answers, **options)


def test_the_first_rule_met_decides_in_reasons_and_in_python(rules):
    new = applicants(200, seed=2)
    module = {}
    exec(to_python(rules), module)
    assert [module["predict"](row) for row in new.to_dict("records")] == policy(new).tolist()
    for row in explain_rows(rules, new):
        ids = [each.rule for each in row.candidates] or [len(rules)]
        assert ids == sorted(ids)
        assert row.rule == ids[0]


def test_the_agreement_survives_a_file_and_a_recount_but_no_edit(rules):
    assert decode_rules(encode_rules(rules)) == rules
    assert "100% of 400 held-out rows" in str(recount(rules, applicants(100)))
    wider = edit_rules(rules, [Interval("debt", 20.0)], rule_id=1)
    for changed in (
        wider,
        recount(wider, applicants(100)),
        rules.with_rules(rules.rules[::-1]),
    ):
        assert "an imitation of another model" in str(changed)
        assert "held-out" not in str(changed).lower()


@pytest.mark.parametrize("seed", range(0, 120, 3))
def test_a_list_with_an_adverse_class_gives_the_same_labels_without_order(seed):
    boxes = random_rules(seed)
    last = Rule(0, boxes.labels[-1], Box(()))
    listed = replace(boxes, body=OrderedList((*boxes.rules[:4], last)))
    rows = hard_rows(listed, seed)
    rows = [r for r in rows if not any(type(v) is float and abs(v) > 1e50 for v in r.values())]
    X = {name: [row[name] for row in rows] for name in listed.names}
    expected = [oracle.deciding_rule(listed, row).label for row in rows]
    if set(expected) == {listed.labels[0]}:
        with pytest.raises(ValueError, match="--adverse would reject"):
            to_rules(listed, adverse=listed.labels[0])
        return
    cut = to_rules(listed, adverse=listed.labels[0])
    assert cut.predict(X).tolist() == expected
    assert cut.accepts(X).tolist() == [label != listed.labels[0] for label in expected]


def test_the_true_reasons_of_the_last_rule_are_the_tests_of_those_before_it(rules):
    row = next(row for row in explain_rows(rules, applicants(50)) if row.rule == len(rules))
    assert set(true_reasons(rules, row)) == {"income", "debt", "region"}


def test_a_column_can_be_dropped_though_the_last_rule_tests_nothing(rules):
    assert size(edit_rules(rules, dropped=["region"])) == 2


def test_a_list_that_would_shatter_is_refused():
    names = [f"x{at}" for at in range(40)]
    pairs = [
        ("bad", Box((Interval(a, 0.0), Interval(b, 0.0))))
        for a, b in zip(names[::2], names[1::2], strict=True)
    ]
    listed = rule_set([*pairs, ("good", Box(()))], names, overlap="first")
    with pytest.raises(ValueError, match="over 500 boxes"):
        to_rules(listed, adverse="bad")
