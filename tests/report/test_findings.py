import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from rulebox import to_rules
from rulebox.report.evidence import SqlChoice
from rulebox.report.findings import findings
from rulebox.rules import Box, Categories, Interval
from rulebox.rules.provenance import Coverage
from tests.report.cases import evidence_of, learned, part_rules, parts

TRAINING = "These are the training rows"


def found(*arguments, **options):
    """By title, apart from the thin evidence that most of these small cases have."""
    every = findings(evidence_of(*arguments, **options))
    return {each.title: each for each in every if each.id != "thin-evidence"}


def test_sound_rules_on_like_data_raise_nothing():
    rules = part_rules(Coverage(0.95, 200, 0.96, 0.92, 0.98))
    assert found(rules, parts(150), ["normal"] * 150) == {}


def test_the_training_rows_are_known_in_any_order_and_among_outliers():
    backwards = {name: column[::-1] for name, column in parts().items()}
    assert found(part_rules(), backwards, ["normal"] * 200)[TRAINING].level == "warning"
    more = {"width": [*parts()["width"], 50], "colour": [*parts()["colour"], "red"]}
    assert TRAINING in found(part_rules(), more, ["normal"] * 200 + ["outlier"])
    assert TRAINING not in found(part_rules(), parts(start=0.5), ["normal"] * 200)


def test_a_trees_training_rows_are_known_by_its_leaf_counts():
    X, y = load_iris(return_X_y=True)
    rules = to_rules(DecisionTreeClassifier(max_depth=3, random_state=0).fit(X[::2], y[::2]))
    assert TRAINING in found(rules, X[::2], y[::2])
    assert TRAINING not in found(rules, X[1::2], y[1::2])


@pytest.mark.parametrize(("high", "level"), [(0.94, "warning"), (0.96, "note")])
def test_low_held_out_coverage_is_a_warning_unless_chance_explains_it(high, level):
    finding = found(part_rules(Coverage(0.95, 200, 0.91, 0.86, high)))
    assert finding["Coverage is below the request"].level == level


def test_drift_names_the_feature_and_both_rates():
    X = parts(100)
    X["width"][:20] = np.nan
    X["colour"][20:30] = "green"
    result = found(part_rules(Coverage(0.95, 200, 0.96, 0.92, 0.98)), X)
    assert "colour (10 rows: 'green')" in result["Categories not seen in training"].text
    assert "width (from 0% to 20.0%)." in result["Missing values have moved since training"].text
    moved = result["Rejections have moved since training"].text
    assert "width (from 0% to 20.0%) and colour (from 0% to 10.0%)" in moved
    assert (
        "reject 30 of 100 rows (30.0%). They were asked to reject no more than 5%"
        in result["More rows are rejected than asked"].text
    )


def test_one_odd_row_is_not_drift():
    X = parts(5)
    X["width"][0] = np.nan
    assert found(part_rules(), X) == {}


def test_a_category_past_those_on_record_is_not_called_unseen():
    X = {"code": [f"c{at}" for at in range(300)]}
    rules = learned([("normal", Box((Categories("code", tuple(sorted(X["code"]))),)))], X)
    assert found(rules, {"code": X["code"][1:]}) == {}


def test_thin_rules_are_named_and_tiny_ones_are_a_privacy_risk():
    boxes = [
        Box((Interval("x", low, high),)) for low, high in ((0.0, 9.0), (10.0, 16.0), (17.0, 17.0))
    ]
    rules = learned([("normal", box) for box in boxes], {"x": np.arange(18.0)})
    assert [*found(rules)] == ["2 rules have thin support"]
    private = found(rules, private=True)
    assert "each of rules 2 and 3" in private["2 rules have thin support"].text
    assert "lie in rule 3." in private["1 rule may reveal an individual record"].text


def test_rules_no_better_than_the_majority_are_flagged():
    halves = [(k, Box((Interval("width", low, low + 5),))) for k, low in (("a", 0.0), ("b", 5.0))]
    result = found(learned(halves, parts()), parts(40), ["a", "a", "a", "b"] * 10)
    assert "answering 'a' is right for 75.0%" in result["No better than the baseline"].text


def test_labels_that_match_no_rule_are_flagged():
    rules = learned([("ok", Box((Interval("width", 0.0, 10.0),)))], parts())
    assert "No row has a label that the rules know" in found(rules, parts(10), ["OK"] * 10)


def test_a_source_model_that_disagrees_fails_verification():
    result = found(part_rules(), parts(10), predictions=[1] * 9 + [-1])
    assert "Source model, predictions (1 of 10 rows)" in result["Verification failed"].text


def test_sql_that_was_shown_but_not_run_is_flagged():
    result = found(part_rules(), sql=SqlChoice(dialects=["sqlite", "postgres"]))
    assert "The SQL for PostgreSQL is shown" in result["Some SQL was not verified"].text


def test_a_label_in_another_case_is_not_silently_an_outlier():
    result = found(part_rules(), parts(10), ["normal"] * 8 + ["Normal ", "faulty"])
    assert "(1 row: 'Normal ')" in result["Labels may be misspelt"].text
