import numpy as np
import pandas
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import rulebox
from rulebox import verify_exports
from rulebox.rules import Box
from rulebox.rules.errors import InputError
from rulebox.verify import verification
from tests.export.engines import SERVERS, on
from tests.export.samples import AWKWARD_NAMES, box, named, wide_box
from tests.generated import any_rules, rule_set

X, y = load_iris(return_X_y=True, as_frame=True)


def assert_exports_pass(seed, checks, **target):
    result = verify_exports(any_rules(seed), **target)
    assert result.passed and result and not result.notes
    assert [check.rows for check in result.checks] == [result.hard_rows] * checks


@pytest.mark.parametrize("seed", [*range(100, 118), *range(-117, -99)])
def test_the_exports_of_generated_rules_pass(seed):
    assert_exports_pass(seed, 10, engines=["sqlite", "duckdb"])


@on(*SERVERS)
@pytest.mark.parametrize("seed", [*range(100, 106), *range(-105, -99)])
def test_the_exports_of_generated_rules_pass_on_a_server(db, seed):
    assert_exports_pass(seed, 6, **db.target)


@on("sqlite", "duckdb", "postgres", "mysql")
def test_awkward_names_and_rules_that_read_no_column_pass(db):
    for rules in (named(AWKWARD_NAMES[4:13]), rule_set([("ok", Box(()))], ["x"])):
        assert verify_exports(rules, **db.target).passed


def test_python_sqlite_and_duckdb_run_by_default():
    frame = verify_exports(box(("x", 0.0, 1.0))).to_pandas()
    assert (
        frame.target.str.split().str[0].tolist() == ["Python"] * 2 + ["SQLite"] * 4 + ["DuckDB"] * 4
    )
    assert frame.rows.min() > 10 and frame.mismatches.sum() == 0


@pytest.mark.parametrize(
    ("old", "new", "answer"),
    [("<= 1.9", "< 1.9", "accepted"), ("is above", "is over", "reason")],
)
def test_a_fault_in_the_python_export_is_caught(monkeypatch, old, new, answer):
    monkeypatch.setattr(verification, "to_python", lambda r: rulebox.to_python(r).replace(old, new))
    result = verify_exports(box(("x", 1.1, 1.9)), engines=[])
    assert not result
    assert next(d for check in result.checks for d in check.differences).answer == answer


def test_an_engine_that_cannot_hold_the_rules_is_noted_unless_it_was_asked_for():
    rules = box(("x", 0.0, 1.0), ("true", 0.0, 1.0))
    result = verify_exports(rules)
    assert result.passed and not any("SQLite" in check.target for check in result.checks)
    assert "was not checked for where, outliers, select, view: the column name" in result.notes[0]
    with pytest.raises(InputError, match="limit in SQLite is 2,000"):
        verify_exports(wide_box(2001), engines=["sqlite"])


def test_a_live_tree_is_compared_on_the_rows_that_it_accepts():
    frame = X.assign(site=np.where(y == 1, "north", "south")[::-1], spare=0.0)
    encode = make_column_transformer((OneHotEncoder(), ["site"]), remainder=StandardScaler())
    model = make_pipeline(encode, DecisionTreeClassifier(random_state=0)).fit(frame, y)
    result = verify_exports(model, frame, engines=[])
    source = [check for check in result.checks if check.target == "Source model"]
    assert result.passed and result.source_compared
    assert [check.subject for check in source] == ["predictions", "predict"]
    assert source[0].rows == 150 and 3 * result.flipped < source[1].rows < result.hard_rows
    assert any("The source model refuses" in note for note in result.notes)


def test_a_live_model_that_parts_from_its_rules_is_caught(monkeypatch):
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X.to_numpy(), y)
    predict = tree.predict
    monkeypatch.setattr(type(tree), "predict", lambda _, rows: predict(np.nextafter(rows, 0)))
    result = verify_exports(tree, engines=[])
    assert [check.target for check in result.checks if check.mismatches] == ["Source model"]


@pytest.mark.parametrize("learner", [rulebox.SphereDetector, rulebox.GalaxyClassifier])
def test_spheres_behind_a_scaler_are_compared_beside_their_surfaces(learner):
    result = verify_exports(make_pipeline(StandardScaler(), learner()).fit(X, y), engines=[])
    assert result.passed and result.source_compared and "within rounding" in result.notes[0]


@pytest.mark.parametrize(
    "answers", [["ok", "outlier", "outlier"], [1, -1, -1], ["1.0", "-1", "-1"]]
)
def test_saved_answers_are_labels_or_a_detectors_signs(answers):
    rules, rows = box(("x", 0.0, 1.0)), pandas.DataFrame({"x": [0.5, 2.0, None]})
    assert not verify_exports(rules, rows, engines=[]).source_compared
    result = verify_exports(rules, rows, predictions=answers, engines=[])
    assert result.passed and result.source_compared
    assert result.checks[-1].rows == result.hard_rows + 3
    (check, *_) = verify_exports(rules, rows, predictions=answers[::-1], engines=[]).checks
    assert [(d.origin, d.row) for d in check.differences] == [
        ("row 1", {"x": 0.5}),
        ("row 3", {"x": None}),
    ]


def test_empty_saved_answers_compare_nothing_and_say_so():
    result = verify_exports(box(("x", 0.0, 1.0)), [[0.5]], predictions=[None], engines=[])
    assert not result.source_compared and result.warnings == ("The prediction is empty in 1 row.",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engines": ["db2"]}, "no engine 'db2'"),
        ({"engines": ["oracle"]}, "cannot connect to Oracle; .* --form self-check"),
        ({"engines": ["postgres"]}, "give its URL with --db"),
        ({"table": "parts"}, "name that with --db"),
        ({"where": "x > 0"}, "restricts a table"),
        ({"form": "outliers"}, "describes deployed SQL"),
        ({"predictions": [1]}, "give those rows as X"),
        ({"X": [[1.0]], "predictions": [1, 1]}, "one answer for each"),
        ({"columns": {"y": "z"}}, "no feature 'y'"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        verify_exports(box(("x", 0.0, 1.0)), **options)


def test_a_category_that_the_tree_never_tests_gets_a_value_that_its_encoder_knows():
    frame = X.assign(site="north")
    encoder = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeClassifier(max_depth=2)).fit(frame, y)
    result = verify_exports(model, engines=["sqlite"])
    assert result.passed and result.source_compared
