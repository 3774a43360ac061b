import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import rulebox
from tests.files.tables.samples import ADDED, FORMS, FRAME, cells, rules_over, saved

RULES = rules_over(
    {"width": (4, 8), "mass": (900, 2000), "site": ["Zürich", "NA"], "code": ["007"]}
)
ONE_RANGE = rules_over({"a": (0, 10)})


@pytest.fixture
def predict(cli, tmp_path):
    def run(rules, content, *options, name="table.csv"):
        rulebox.save_rules(rules, "rules.json")
        return cli("predict", "rules.json", saved(tmp_path, content, name), *options)

    return run


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gets_the_answers_of_the_clean_rows(predict, name):
    header, *rows = cells(predict(RULES, FORMS[name], name=name).out)
    assert header[-5:] == ADDED
    assert [row[-5] == "1" for row in rows] == RULES.accepts(FRAME).tolist()
    assert [row[-4] for row in rows] == RULES.predict(FRAME).tolist()
    assert [float(row[-1]) for row in rows] == RULES.margin(FRAME).tolist()


def test_a_file_saved_another_way_trains_the_same_rules(cli, tmp_path):
    learned = []
    for name in ("clean.csv", "title-and-decimal-commas.csv", "title-and-cover.xlsx"):
        cli("fit", saved(tmp_path, FORMS[name], name), "--label", "label", "-o", f"{name}.json")
        learned.append(json.loads(Path(f"{name}.json").read_text()))
    # The decimal commas are remembered, which takes a later version of the file.
    assert learned[1]["provenance"].pop("reading") == {"separators": True}
    assert learned[0] == learned[1] | {"version": 2} == learned[2]
    cli("fit", saved(tmp_path, FORMS["spaces.csv"]), "--label", "label", "-o", "spaces.json")
    padded = rulebox.load_rules("spaces.json")
    assert padded.body == rulebox.load_rules("clean.csv.json").body and padded.tidyings["site"].trim


def test_every_cell_is_kept_as_typed(predict):
    typed = [
        [" a", "note", "note", ""],
        ["1.50", 'say "hi",\nthen go', "007", "x"],
        [" NA ", "=SUM(A1)", "", ""],
        ["1e3", "#3", " ", "2024-1-1"],
    ]
    out = io.StringIO()
    csv.writer(out).writerows(typed)
    ran = predict(ONE_RANGE, out.getvalue())
    rows = cells(ran.out)
    assert [row[:4] for row in rows] == typed
    assert [row[4:8] for row in rows[1:]] == [
        ["1", "good", "1", ""],
        ["0", "outlier", "1", "a is missing"],
        ["0", "outlier", "1", "a is above 10"],
    ]
    assert "3 rows: 1 accepted, 2 rejected." in ran.err


def test_added_text_never_starts_a_formula(predict):
    rules = rules_over({"@a": (0, 1)}, label="=1+1", rejected="-x")
    _, accepted, rejected = cells(predict(rules, "@a\n1\n2\n").out)
    assert (accepted[2], rejected[2]) == ("'=1+1", "'-x")
    assert rejected[4].endswith("@a is above 1") and not rejected[4].startswith("@")
    assert cells(predict(rules_over({"a": (0, 1)}, 1, -1), "a\n2\n").out)[1][2] == "-1"


def test_parquet_keeps_its_types_and_gets_typed_answers(predict):
    frame = pd.DataFrame(
        {
            "a": np.float32([0.5, np.nan]),
            "day": pd.to_datetime(["2024-01-01", None]),
            'q"': ["", None],
        }
    )
    predict(rules_over({"a": (0, 1)}, 1, -1), frame.to_parquet(), "-o", "out.parquet")
    written = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(written[list(frame)], frame)
    assert written["rulebox_label"].tolist() == [1, -1]
    assert written["rulebox_reason"].tolist() == ["", "a is missing"]


def test_every_parquet_type_is_kept(predict, tmp_path):
    kinds = (pa.duration("ns"), pa.timestamp("ms", "Asia/Tokyo"), pa.decimal256(60, 3), pa.uint8())
    columns = [pa.array([1, None], kind) for kind in kinds]
    columns += [pa.array(["x", "y"]).dictionary_encode(), pa.array([[1], []]), pa.array([1, 2])]
    pq.write_table(pa.table(columns, list("gfedcba")), tmp_path / "typed")
    content, given = (tmp_path / "typed").read_bytes(), pq.read_table(tmp_path / "typed")
    predict(ONE_RANGE, content, "-o", "out.parquet")
    assert pq.read_table("out.parquet").drop_columns(ADDED).equals(given)
    assert cells(predict(ONE_RANGE, content).out)[1][2:8] == ["1.000", "1", "x", "[1]", "1", "1"]


@pytest.mark.parametrize("whole_group_bytes", [0, 2**25])
def test_only_parquet_columns_that_repeat_get_a_dictionary(predict, monkeypatch, whole_group_bytes):
    monkeypatch.setattr("rulebox.files.tables.formats._WHOLE_GROUP_BYTES", whole_group_bytes)
    frame = pd.DataFrame({"a": np.arange(5000) / 7, "price": np.arange(5000) % 50 / 4})
    predict(ONE_RANGE, frame.to_parquet(), "-o", "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet")[list(frame)], frame)
    group = pq.read_metadata("out.parquet").row_group(0)
    assert [group.column(at).has_dictionary_page for at in (0, 1)] == [False, True]


def test_a_row_of_only_separators_among_the_data_is_rejected_in_its_place(predict):
    _, *rows = cells(predict(ONE_RANGE, "a,b\n1,x\n,\n\n2,y\n,\n").out)
    assert [(row[0], row[-2]) for row in rows] == [("1", ""), ("", "a is missing"), ("2", "")]


def test_a_line_break_in_a_name_leaves_the_header_whole(predict):
    content = pd.DataFrame({"a": [1], "b\rc": [2]}).to_parquet()
    predict(ONE_RANGE, content, "-o", "out.csv")
    assert list(pd.read_csv("out.csv")) == ["a", "b\rc", *ADDED]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.parquet"])
def test_many_batches_are_written_in_order_in_the_format_of_the_name(predict, name):
    values = np.arange(130_000) % 17
    assert not predict(ONE_RANGE, pd.DataFrame({"a": values}).to_parquet(), "-o", name).out
    if name.endswith("parquet"):
        written = pd.read_parquet(name)
    else:
        written = pd.read_csv(name, sep="\t" if "tsv" in name else ",")
    assert (written["a"] == values).all()
    assert (written["rulebox_accepted"] == (values <= 10)).all()
    assert (written["rulebox_label"] == np.where(values <= 10, "good", "outlier")).all()


def test_a_table_without_rows_gives_a_header(predict):
    assert cells(predict(ONE_RANGE, "a,b\n").out) == [["a", "b", *ADDED]]
    predict(ONE_RANGE, "a,b\n", "-o", "out.parquet")
    assert list(pd.read_parquet("out.parquet")) == ["a", "b", *ADDED]


def test_features_names_the_columns_of_a_model_fitted_on_an_array(predict):
    rules = rules_over({"x0": (0, 1), "x1": (5, 6)})
    assert "--features" in predict(rules, "b,a\n5,1\n").err
    assert cells(predict(rules, "b,a\n5,1\n", "--features", "a,b").out)[1][2] == "1"


@pytest.mark.parametrize(
    ("content", "output", "message"),
    [
        ("a\n" + "1\n" * 130_000 + "oops\n", "out.csv", "row 130,001, column 'a': 'oops'"),
        ("a,rulebox_label\n1,x\n", "out.csv", "already has 'rulebox_label'"),
        ("a,b,B\n1,2,3\n", "out.parquet", "Parquet cannot keep them apart"),
        ("a\n1\n", "out.xlsx", "writes CSV or Parquet"),
        ("a\n1\n", "table.csv", "also an input"),
    ],
    ids=lambda value: value[:12],
)
def test_a_refusal_leaves_the_earlier_file_intact(predict, tmp_path, content, output, message):
    Path(output).write_text(content)
    ran = predict(ONE_RANGE, content, "-o", output)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err
    assert Path(output).read_text() == content
    assert {path.name for path in tmp_path.iterdir()} == {output, "rules.json", "table.csv"}


@pytest.mark.parametrize(
    "command", [["predict", "t.csv"], ["export", "--to", "sql", "--dialect", "duckdb"]]
)
def test_a_terminal_is_sent_no_control_character_from_a_name(cli, tmp_path, monkeypatch, command):
    rulebox.save_rules(rules_over({"a\x1b[2J": (0, 1)}), "rules.json")
    saved(tmp_path, "a\x1b[2J\n1\n", "t.csv")
    assert "a\x1b[2J" in cli(command[0], "rules.json", *command[1:]).out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = cli(command[0], "rules.json", *command[1:]).out
    assert "\x1b" not in shown and r"a\x1b[2J" in shown


def test_an_option_that_takes_one_value_is_refused_twice(predict):
    ran = predict(ONE_RANGE, "a\n1\n", "-o", "one.csv", "--output=two.csv")
    assert (ran.code, ran.err) == (2, "Error: --output takes one value; give it once\n")


def test_the_summary_names_the_most_common_reason(predict):
    ran = predict(ONE_RANGE, "a\n5\n11\n12\n-1\n")
    assert ran.err.endswith("Most common reason (2 rows): a is above 10\n")


def test_a_cell_that_pandas_read_as_missing_for_a_tree_must_be_settled(predict):
    content = "risk,x\n" + "None,1\nLow,1\nHigh,1\n" * 3
    frame = pd.read_csv(io.StringIO(content))[["risk"]]
    tree = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier())
    rules = rulebox.to_rules(tree.fit(frame, ["a", "b", "b"] * 3))
    assert "pass --missing 'None'" in predict(rules, content).err
    for mark, first in (("None", "a"), ("", "b")):
        _, *rows = cells(predict(rules, content, "--missing", mark).out)
        assert [row[-4] for row in rows] == [first, "b", "b"] * 3


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.slow
def test_the_widest_table_keeps_its_unused_columns(predict, output):
    names = ["a", *(f"unused{at}" for at in range(20_000))]
    content = ",".join(names) + "\n" + (",".join(["1"] * len(names)) + "\n") * 3
    assert predict(ONE_RANGE, content, "-o", output).code == 0
    is_text = output.endswith(".csv")
    header = cells(Path(output).read_text())[0] if is_text else pq.read_schema(output).names
    assert header == [*names, *ADDED]
