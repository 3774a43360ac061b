import pickle
from pathlib import Path

import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import rulebox
from tests.export.samples import box


@pytest.fixture
def verify(cli):
    rulebox.save_rules(box(("x", 1.1, 1.9), ("y\x1b[2J", 0.0, 1.0)), "model.json")
    return lambda *options: cli("verify", "model.json", *options)


def test_it_prints_counts(verify):
    ran = verify()
    assert ran.code == 0 and ran.out.endswith("Passed: no row differs.\n")
    assert "The answer flips at 4 of 4 boundaries." in ran.out
    assert ran.out.count("SQLite") == ran.out.count("DuckDB") == 4


def test_an_edited_file_exits_1_and_shows_the_row(cli, verify):
    cli("export", "model.json", "--to", "sql", "--dialect", "duckdb", "-o", "filter.sql")
    assert verify("--sql", "filter.sql").code == 0
    sql = Path("filter.sql")
    sql.write_text(sql.read_text().replace("1.9e0", "1.9000000000000001e0"))
    ran = verify("--sql", sql)
    assert ran.code == 1 and "FAILED: 2 mismatches in 1 of 1 check." in ran.out
    assert "rule 1, x at its upper bound: accepted, but the rules reject it" in ran.out
    assert "x=1.9000000000000001" in ran.out and "\x1b" not in ran.out


@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(random_state=0), rulebox.BoxDetector()],
    ids=["tree", "detector"],
)
def test_saved_answers_are_compared_with_a_pickled_model(cli, model):
    X, y = load_iris(return_X_y=True, as_frame=True)
    Path("model.pkl").write_bytes(pickle.dumps(model.fit(X, y)))
    scored = X.assign(answer=model.predict(X))
    command = ["verify", "model.pkl", "scored.csv", "--predictions", "answer", "--engine", "sqlite"]
    scored.to_csv("scored.csv", index=False)
    alone = cli("verify", "model.pkl", "--engine", "sqlite").out
    assert ("source model was not compared" in alone) == isinstance(model, DecisionTreeClassifier)
    ran = cli(*command)
    assert ran.code == 0 and "Source model" in ran.out and "not compared" not in ran.out
    scored.loc[6, "answer"] = -1
    scored.to_csv("scored.csv", index=False)
    ran = cli(*command)
    assert ran.code == 1 and "  row 7: " in ran.out and "1 mismatch in" in ran.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--predictions answer", "give that table after MODEL"),
        ("--form outliers", "describes the file given with --sql"),
        ("--sql absent.sql", "absent.sql: No such file"),
        ("--sql wide.sql", "save it as UTF-8"),
    ],
)
def test_bad_options_give_one_message_and_no_output(verify, options, message):
    Path("wide.sql").write_text("x > 1", encoding="utf-16")
    ran = verify(*options.split())
    assert (ran.code, ran.out) == (2, "") and message in ran.err
