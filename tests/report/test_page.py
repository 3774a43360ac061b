import hashlib
import re
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from rulebox import explain_rows, to_html, to_python, to_sql
from rulebox.report import page as contents
from rulebox.report.blocks import render_html
from rulebox.report.describe.rules import support_text
from rulebox.report.evidence import SqlChoice
from rulebox.rules import Box, Interval, Rule, Sphere
from rulebox.rules.errors import InputError
from rulebox.rules.rulefile import rules_hash
from tests.export.samples import wide_box
from tests.generated import any_rules, as_columns, hard_rows, rule_set
from tests.report.cases import Page, evidence_of, learned, part_rules, parts, without_clock

# Of 30 normal rows, 3 are too wide. Of 10 outliers, 2 are accepted, 7 too wide and 1 mauve.
FRAME = pd.DataFrame(
    {
        "width": [*np.linspace(1, 9, 27), 11, 12, 13, 5, 6, *range(20, 27), 7.4321],
        "colour": ["red", "blue"] * 19 + ["red", "mauve"],
    },
    index=[f"part-{at}" for at in range(40)],
)
LABELS = ["normal"] * 30 + ["outlier"] * 10
SITES = pd.Series(["north"] * 20 + ["south"] * 13 + ["east"] * 6 + ["islet"], name="site")


@pytest.fixture(scope="module")
def html():
    return to_html(part_rules(), FRAME, LABELS, groups=SITES, owner="Quality team")


@pytest.fixture(scope="module")
def page(html):
    return Page(html)


def test_with_data_and_labels_every_section_that_needs_no_time_or_score_is_there(page):
    expected = [title.lower().replace(" ", "-") for title in contents.SECTIONS]
    assert set(expected) - set(page.text) == {
        "monitoring",
        "a-short-imitation",
        "incidents",
        "scores-and-cut-offs",
    }


def test_only_what_a_reviewer_must_read_is_open_and_a_concern_comes_before_the_rules(html):
    sections = re.findall(r'<section id="(.*?)".*?>\n<(h2|details)', html)
    assert [name for name, start in sections if start == "h2"] == [
        *("verdict", "summary", "subgroups", "inputs", "owner-and-purpose", "the-rules", "sign-off")
    ]


def test_a_few_rows_give_no_conclusion_on_lime(page):
    text = page.text["comparison-with-lime"]
    assert "too few to say how well LIME does" in text and "of runs" not in text


def test_the_summary_counts_the_rows(page):
    assert "Of the 40 rows given here, the rules accept 29 and reject 11" in page.text["summary"]
    assert "right for 87.5% of the labelled rows" in page.text["summary"]
    assert "always answering 'normal' would be right for 75.0%" in page.text["summary"]


def test_the_tables_hold_the_counts(page):
    assert ["width", "0 to 10"] in page.rows["the-rules"]
    assert ["normal", "27", "3"] in page.rows["performance"]
    assert ["outlier", "2", "8"] in page.rows["performance"]
    assert ["1 normal", "200", "29", "6.9% 1.9% to 22.0%"] in page.rows["acceptance"]
    assert [row[-1] for row in page.rows["importance"] if row[0] == "width"] == ["91%"]
    head, _, north, *_ = page.rows["subgroups"]
    assert head[:3] == ["site", "Rows", "Accepted"]
    assert north[:3] == ["north", "20", "100% 83.9% to 100%"]


def test_example_rejections_cover_each_reason_under_the_users_keys(page):
    examples = page.text["example-rejections"]
    assert "Index part-39 (row 40)" in examples and "colour is 'mauve'" in examples
    assert "above 10" in examples


def test_what_the_owner_left_out_shows_as_unfilled(page):
    expected = "Owner Quality team Purpose Not filled in Excluded uses Not filled in"
    assert expected in page.text["owner-and-purpose"]


def test_the_record_holds_the_hashes_of_the_exports(page):
    rules = part_rules()
    assert rules_hash(rules) in page.text["record"]
    for code in (
        to_sql(rules, dialect="sqlite"),
        to_sql(rules, dialect="duckdb"),
        to_python(rules),
    ):
        assert hashlib.sha256(code.encode()).hexdigest() in page.text["record"]


def test_every_figure_has_alt_text(page):
    assert len(page.figures) == 2 and all(len(alt) > 20 for alt, _ in page.figures)


def test_the_same_inputs_give_the_same_report_whatever_the_plot_settings(html):
    with matplotlib.rc_context({"font.size": 20, "text.usetex": True}):
        again = to_html(part_rules(), FRAME, LABELS, groups=SITES, owner="Quality team")
    assert again != html, "LIME's timings should differ"
    assert without_clock(again) == without_clock(html)


def test_without_data_the_sections_that_need_it_are_left_out():
    assert [*Page(to_html(part_rules())).text] == [
        *("verdict", "summary", "owner-and-purpose", "the-rules", "the-rules-in-pictures"),
        *("importance", "try-a-row"),
        *("sql-and-python", "limits", "record", "sign-off"),
    ]


def test_a_private_report_holds_no_single_row(html):
    private = to_html(part_rules(), FRAME, LABELS, groups=SITES, rows=False)
    figures = "".join(svg for _, svg in Page(private).figures)
    for secret in ("part-", "mauve", "islet"):
        assert secret in html and secret not in private + figures
    assert "comparison-with-lime" in Page(private).text


def test_a_private_figure_draws_no_points():
    X = {"a": np.linspace(0, 1, 60), "b": np.linspace(0, 1, 60)}
    rules = learned([("normal", Sphere("euclidean", 1.0, (0.5, 0.5), (1.0, 1.0)))], X)
    shown, hidden = (Page(to_html(rules, X, rows=rows, lime=False)) for rows in (True, False))
    # Points are the one part of a figure that is stored as a bitmap.
    assert "<image" in shown.figures[-1][1] and "<image" not in hidden.figures[-1][1]


def test_a_live_tree_is_compared_with_its_rules_and_has_no_rejection_sections():
    iris = load_iris(as_frame=True)
    X = pl.from_pandas(iris.data)
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, iris.target)
    page = Page(to_html(tree, X, iris.target, lime=False))
    assert "The source model was compared" in page.text["sql-and-python"]
    assert "These rows were used in training" in page.text["performance"]
    assert "in their leaf" in page.text["performance"]
    assert "example-rejections" not in page.text and "reject" not in page.text["acceptance"]


@pytest.mark.parametrize("seed", range(4))
def test_any_rule_set_gives_a_report_on_its_hardest_rows(seed):
    rules = any_rules(seed)
    X = as_columns(hard_rows(rules))
    page = Page(to_html(rules, X, rules.predict(X), lime=False))
    assert "right for 100% of the labelled rows" in page.text["summary"]
    assert "Passed." in page.text["sql-and-python"]


def test_a_name_cannot_reorder_the_text_around_it():
    rules = rule_set([("ok\u202e", Box((Interval("x", 0.0, 1.0),)))], ["x"])
    assert "\u202e" not in rules._repr_html_() and "ok\\u202e" in rules._repr_html_()


def test_a_new_section_is_one_function_and_one_table_row(monkeypatch):
    sections = {"Said": lambda evidence: ["<hello>"], "Silent": lambda evidence: []}
    monkeypatch.setattr(contents, "SECTIONS", sections)
    assert Page(contents.report_html(evidence_of(part_rules()))).text == {"said": "Said <hello>"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": ["normal"]}, "pass X too"),
        ({"X": parts(2), "target": "good"}, "pass y too"),
        ({"X": parts(0)}, "the data has no rows"),
        ({"X": {"width": [1.0]}}, "the rules need 'colour'"),
        ({"dialect": "abacus"}, "abacus"),
        ({"form": "insert"}, "no SQL form 'insert'"),
        ({"random_state": None}, "random_state must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        to_html(part_rules(), **options)


def test_a_notebook_shows_the_first_rules_and_counts_the_rest():
    boxes = [("<b>", Box((Interval("x", float(at), at + 0.5),))) for at in range(15)]
    shown = rule_set(boxes, ["x"])._repr_html_()
    assert "11 to 11.5" in shown and "12 to 12.5" not in shown and "3 more rules" in shown
    assert "<b>" not in shown


def test_a_notebook_display_loads_no_heavy_library():
    script = (
        "import sys, tests.generated\n"
        "assert tests.generated.random_rules(0)._repr_html_()\n"
        "sys.exit(' '.join({'matplotlib', 'sklearn', 'duckdb'} & set(sys.modules)) or None)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_large_rule_set_is_verified_in_the_form_that_is_shown():
    assert list(SqlChoice().targets(wide_box(2_001)).forms) == ["where"]
    assert list(SqlChoice(form="view", reasons=True).targets(wide_box(2_001)).forms) == ["select"]
    assert len(SqlChoice().targets(wide_box(20)).forms) == 4


def test_a_cited_rule_links_to_its_card_and_a_count_does_not():
    anchors = {"rule-1", "rule-2", "rule-3"}
    blocks = ["<b> rules 1, 2 and 3 more; rule 4; rule 3."]
    html = render_html("notebook", blocks=blocks, anchors=anchors)
    link = '<a href="#rule-{0}">{0}</a>'.format
    assert f"&lt;b&gt; rules {link(1)}, {link(2)} and 3 more; rule 4; rule {link(3)}." in html


def test_the_worked_example_is_the_rules_own_arithmetic():
    sphere = Sphere("euclidean", 6.0, (10.0, -2.0), (0.5, 4.0))
    rules = rule_set([("ok", sphere)], "ab")
    page = Page(to_html(rules))
    assert "the radius, √6 (about 2.449)" in page.text["the-rules"]
    assert page.rows["the-rules"][1:4] == [
        ["a", "(13.2 − 10) × 0.5 ≈ 1.6", "≈2.56"],
        ["b", "(-2.28 − (-2)) × 4 ≈ -1.12", "≈1.25"],
        ["Sum", "", "≈3.81"],
    ]
    assert f"≈{explain_rows(rules, [[13.2, -2.28]])[0].distance:.4g}." in page.text["the-rules"]


def test_a_rules_counts_add_up():
    rule = Rule(1, "bus", Box(()), (("bus", 58), ("van", 7), ("opel", 5), ("saab", 4)))
    assert support_text(rule) == "74 training rows (58 bus, 7 van and 9 in 2 other classes)"


def test_the_sign_off_says_when_rules_are_left_out(monkeypatch):
    monkeypatch.setattr("rulebox.report.describe.bodies._MOST_LINES", 10)
    rules = rule_set([("ok", Box((Interval("x", at, at + 0.5),))) for at in (0.0, 1.0, 2.0)], "x")
    assert "The report holds 2 of the 3 rules." in Page(to_html(rules)).text["sign-off"]
