"""Figures belong to the rules that they were measured on."""

import json
import pickle

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rulebox import BoxClassifier, BoxDetector, recount, to_html, to_python, to_rules, to_sql
from rulebox.rules import InputError, decode_rules, encode_rules, rules_hash

RANDOM = np.random.default_rng(0)
X = {"heat": RANDOM.normal(50, 5, 1234), "flow": RANDOM.normal(3, 1, 1234)}
LATER = {"heat": RANDOM.normal(50, 5, 700), "flow": RANDOM.normal(3, 1, 700)}


@pytest.fixture(scope="module")
def rules():
    return BoxDetector(coverage=0.99, max_rules=1).fit(X).rules_


def by_hand(rules):
    """The rule file with the upper bound of heat moved to the middle of the data."""
    document = json.loads(encode_rules(rules))
    for rule in document["rules"]:
        next(c for c in rule["region"]["conditions"] if c["feature"] == "heat")["high"] = 51
    return decode_rules(json.dumps(document))


OUTPUTS = {
    "text": str,
    "notebook": lambda rules: rules._repr_html_(),
    "sql": lambda rules: to_sql(rules, dialect="postgres"),
    "python": to_python,
    "report": lambda rules: to_html(rules, lime=False),
}


@pytest.mark.parametrize("write", OUTPUTS.values(), ids=OUTPUTS)
def test_every_output_withholds_stale_figures_and_says_how_to_recount(rules, write):
    support = f"{rules.rules[0].rows:,}"
    assert support in write(rules) and "edited" not in write(rules)
    stale = " ".join(write(by_hand(rules)).split())
    assert support not in stale and "held-out row" not in stale
    assert "are withheld" in stale and "rulebox edit MODEL DATA -o NEW" in stale


def test_stale_rules_run_as_edited_and_stay_stale_when_saved(rules):
    stale = by_hand(rules)
    assert not stale.accepts({"heat": [52.0], "flow": [3.0]})[0]
    assert stale.provenance.coverage is None and stale.rules[0].support == ()
    assert {feature.reference.rejection_rate for feature in stale.features} == {None}
    assert pickle.loads(pickle.dumps(stale)) == stale and stale.provenance.is_stale


def test_a_change_in_memory_is_an_edit_too(rules):
    assert replace(rules, penalty=2.0).provenance.is_stale


def test_layout_key_order_and_notes_are_not_edits(rules):
    document = json.loads(encode_rules(rules))
    assert decode_rules(json.dumps(document, sort_keys=True)).rules == rules.rules
    document["provenance"]["notes"] = ["Approved in March."]
    assert decode_rules(json.dumps(document)).provenance.coverage == rules.provenance.coverage


def test_new_names_and_units_keep_the_figures_and_their_tie():
    matrix = np.column_stack(list(X.values()))
    pipeline = make_pipeline(StandardScaler(), BoxDetector(max_rules=1)).fit(matrix)
    converted = to_rules(pipeline, features=list(X))
    assert converted.provenance.coverage == pipeline[-1].rules_.provenance.coverage
    assert by_hand(converted).provenance.is_stale


def test_a_recount_measures_the_rows_given_and_still_says_edited(rules):
    stale = by_hand(rules)
    counted, accepted = recount(stale, LATER), stale.accepts(LATER)
    coverage = counted.provenance.coverage
    assert (coverage.requested, coverage.rows) == (0.99, 700)
    assert coverage.estimate == pytest.approx(accepted.mean(), abs=1e-6)
    assert 0.5 < coverage.low < coverage.estimate < coverage.high < 0.7
    assert counted.rules[0].support == (("normal", accepted.sum()),)
    rates = [feature.reference.rejection_rate for feature in counted.features]
    assert sum(rates) == pytest.approx(1 - accepted.mean())
    assert np.array_equal(counted.margin(LATER), stale.margin(LATER))
    for write in OUTPUTS.values():
        text = " ".join(write(counted).split())
        assert "edited after they were learned, and recounted on 700 rows" in text
        assert "withheld" not in text and "held-out row" not in text
    assert rules_hash(recount(counted, LATER)) == rules_hash(counted)
    assert replace(counted, penalty=2.0).provenance.coverage is None


def test_a_recount_on_the_training_rows_says_that_it_flatters(rules):
    counted = recount(rules, X)
    assert counted.rules == rules.rules and not counted.provenance.edits
    assert "rows that they were learned from" in counted.provenance.notes[-1]
    assert recount(counted, LATER).provenance.notes == rules.provenance.notes


def test_outliers_and_unlabelled_rows_do_not_count_towards_coverage(rules):
    rows = {"heat": [50, 50, 99, 50, 99, 99], "flow": [3] * 6}
    counted = recount(rules, rows, ["normal", "normal", "normal", "leak", "jam", None])
    assert counted.provenance.coverage.rows == 3
    assert counted.provenance.coverage.estimate == pytest.approx(2 / 3, abs=1e-6)
    assert counted.rules[0].support == (("normal", 2), ("outlier", 1))


def test_classes_are_recounted_apart():
    heat = np.concatenate([X["heat"][:200], X["heat"][200:400] + 60])
    rules = BoxClassifier().fit({"heat": heat}, [1] * 200 + [2] * 200).rules_
    rows = {"heat": [50, 0, 110, 110, 110]}
    counted = recount(rules, rows, np.array([1, 1, 2, 1, 7]))
    shares = [(c.label, c.rows, c.estimate) for c in counted.provenance.coverage.by_class]
    assert shares == [(1, 3, 0.666667), (2, 1, 1.0)]
    assert [rule.support for rule in counted.rules] == [((1, 1),), ((1, 1), (2, 1), (7, 1))]
    assert "without labels" in recount(rules, rows).provenance.notes[-1]


@pytest.mark.parametrize(
    ("rows", "y", "message"),
    [
        ({"heat": [], "flow": []}, None, "no rows"),
        ({"heat": [1.0]}, None, "'flow'"),
        ({"heat": [1.0], "flow": [1.0]}, ["a", "b"], "one label for each of the 1 rows"),
        ({"heat": [1.0], "flow": [1.0]}, ["ok"], "the labels are 'ok'"),
    ],
)
def test_rows_that_cannot_be_counted_are_refused(rules, rows, y, message):
    with pytest.raises(InputError, match=message):
        recount(rules, rows, y)
