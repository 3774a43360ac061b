"""The page's own answers, read off its form in Chromium and in Firefox."""

import json
import math
from collections import Counter
from functools import cache

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from rulebox import explain_rows, to_html, to_rules
from rulebox.engine.columns import columns_for
from rulebox.engine.evaluator import evaluator
from rulebox.export.hard_rows import rows as verify_rows
from rulebox.export.hard_rows.space import Space
from rulebox.export.javascript import to_javascript
from rulebox.report.blocks import page_html
from rulebox.report.sections import rules as try_row
from rulebox.report.wording import quoted
from rulebox.rules import (
    Box,
    Categories,
    Feature,
    Interval,
    Sphere,
    derived_feature,
    parse_formula,
    printable,
)
from tests import oracle
from tests.export import test_checks, test_tidying
from tests.generated import SCORED, any_rules, as_columns, hard_rows, random_regression, rule_set
from tests.report.cases import Page, part_rules, parts
from tests.report.chromium import chromium
from tests.report.firefox import firefox

READ = """
const form = document.querySelector(".try-row");
const texts = (part, selector) => [...part.querySelectorAll(selector)].map((e) => e.textContent);
const read = () => ({
  said: texts(form, ".banner > *, .working > p"),
  lines: [...form.querySelectorAll("tbody tr")].map((line) => texts(line, "th, td")),
});
"""
EVERY_START = """
const start = form.querySelector(".start select");
return JSON.stringify([...start.options].map((_, at) => {
  start.selectedIndex = at;
  start.dispatchEvent(new Event("change"));
  return read();
}));
"""
TYPE = """
form.querySelectorAll(".fields :is(input, select)").forEach((field, at) => {
  const text = arguments[0][at];
  field.value = field.options ? [...field.options].find((o) => o.text == text).value : text;
  field.dispatchEvent(new Event("input", { bubbles: true }));
});
return read();
"""
MACHINE = Feature("machine", "category", "text")
MACHINES = rule_set(
    [
        ("ok", Box((Categories("machine", (name,), selects=True), Interval("x", low, low + 1))))
        for name, low in (("A", 0.0), ("0", 8.0))
    ],
    [MACHINE, "x"],
)
SEEDS = [*range(-5, 6), *range(SCORED, SCORED + 5)]
TREE = to_rules(DecisionTreeClassifier().fit([[0.0], [1.0]], ["bad", "good"]))
CASES = {f"seed {seed}": any_rules(seed) for seed in SEEDS} | {"machines": MACHINES, "tree": TREE}


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, unavailable, tmp_path_factory):
    profile = tmp_path_factory.mktemp("profile")
    is_firefox = request.param == "firefox"
    with firefox(profile, unavailable) if is_firefox else chromium(unavailable) as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    def show(rules, rows=()):
        form = try_row.row_form(rules, {str(at): row for at, row in enumerate(rows)})
        path = tmp_path / "page.html"
        path.write_bytes(page_html("", [], "", [("Try a row", [form])]).encode())
        browser.open(path)

    return show


@cache
def rows_for(case):
    """The tests' own hard rows, and those of `verify`."""
    rules = CASES[case]
    tables = [
        columns_for(rules, as_columns(hard_rows(rules))),
        verify_rows.hard_rows(Space(rules), 200).trial.columns,
    ]
    names = [feature.name for feature in rules.used_features]
    return [{n: table[n].item(at) for n in names} for table in tables for at in range(table.rows)]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_the_form_agrees_with_the_rules_on_every_hard_row(browser, show, case):
    rules, rows = CASES[case], rows_for(case)
    show(rules, rows)
    made_up, *answers = json.loads(browser.run(READ + EVERY_START))
    verb = "Classed" if rules.provenance.task == "closed-set" else "Accepted"
    assert made_up["said"][0].startswith(verb) or rules.derived_features or rules.scoring
    reasons = evaluator(rules).decide(columns_for(rules, as_columns(rows))).reason
    check_order(rules, rows, answers)
    unused = dict.fromkeys(rules.names)
    for row, reason, answer in zip(rows, reasons, answers, strict=True):
        row = unused | row
        rule, accepted = oracle.deciding_rule(rules, row), oracle.accepts(rules, row)
        title, words, *_ = answer["said"]
        label = printable(quoted(oracle.predict(rules, row)))
        assert title == f"{verb if accepted else 'Rejected'} as {label}"
        assert accepted or words.endswith(f"Main reason: {printable(reason)}.")
        if rules.scoring:
            check_score(rules, row, answer)
            continue
        assert f" rule {rule.id}." in words.replace(" (", ".")
        row = oracle.whole(rules, row)
        assert {line[0]: line[3] == "met" for line in answer["lines"] if len(line) == 4} == {
            each.feature: oracle.holds(each, row[each.feature]) for each in rule.region.conditions
        }
        if isinstance(rule.region, Sphere):
            check_distance(rules, rule.region, row, answer)


def test_the_form_gives_a_regressors_score(browser, show):
    rules = random_regression(0, None)
    rows = hard_rows(rules)[::10]
    show(rules, rows)
    for row, answer in zip(rows, json.loads(browser.run(READ + EVERY_START))[1:], strict=True):
        assert answer["said"][0] == ("Predicted" if oracle.accepts(rules, row) else "No value")
        check_score(rules, row, answer)


def check_order(rules, rows, answers):
    """The form ranks a row's conditions, terms and contributions as the terminal does."""
    explained = explain_rows(rules, as_columns(rows), changes=False)
    for reasons, answer in zip(explained, answers, strict=True):
        checks = [each for each in reasons.failed if each.condition]
        checks += () if rules.scoring else reasons.met
        ranked = [*checks, *reasons.shares, *(reasons.score.contributions if reasons.score else ())]
        shown = [line[0] for line in answer["lines"] if line[0] not in ("Baseline", "Score")]
        assert shown[: len(ranked)] == [each.feature for each in ranked]


def check_distance(rules, sphere, row, answer):
    verdict, terms = answer["said"][2], oracle.terms(rules, sphere, row)
    assert ("cannot be measured" in verdict) == (not terms)
    if terms:
        shown = {line[0]: number(line[4]) for line in answer["lines"] if len(line) == 5}
        assert shown == pytest.approx(terms, rel=1e-3, abs=0)
        is_within = oracle.distance(rules, sphere, row) <= sphere.threshold
        distance, radius = (number(verdict.rstrip(".").split()[at]) for at in (2, -1))
        assert ("within" in verdict) == is_within
        assert distance <= radius if is_within else distance > radius or "just" in verdict


def check_score(rules, row, answer):
    score, words = oracle.score(rules, row), answer["said"][1]
    assert ("It has no score" in words) == (score is None)
    if score is None:
        assert {line[3] for line in answer["lines"]} == {"fails"}
        return
    sums, expected = oracle.sums(rules, row), Counter(Score=score)
    for term in rules.scoring.sums[sums.index(score)].terms:
        _, added = oracle.term_parts(rules.scoring, term, oracle.whole(rules, row))
        expected.update({name: each / rules.scoring.divisor for name, each in added.items()})
    shown = {line[0]: number(line[2]) for line in answer["lines"][1:]}
    assert shown == pytest.approx(expected, rel=1e-3)
    if (cutoff := rules.scoring.cutoff) is not None:
        assert ("above" in words, "below" in words) == (score > cutoff, score < cutoff)


def number(text):
    return float(text.lstrip("≈"))


@pytest.mark.parametrize("case", CASES)
def test_the_script_gives_every_margin_to_the_last_bit(browser, case):
    rules, rows = CASES[case], rows_for(case)
    blanks = ["" if f.category_type == "text" else math.nan for f in rules.used_features]
    values = [
        [blank if v is None else v for v, blank in zip(row.values(), blanks, strict=True)]
        for row in rows
    ]
    script = f"{json.dumps(values)}.map({to_javascript(rules)})"
    margins = browser.run(f"return {script}.map((answer) => answer.margin).join()").split(",")
    assert [*map(float, margins)] == rules.margin(as_columns(rows)).tolist()


@pytest.mark.parametrize("case", ["codes", "listed", "excluded"])
def test_the_script_tidies_cells_as_the_rules_do(browser, case):
    feature, _, condition, values = test_tidying.CASES[case]
    rules = test_tidying.rules_of(feature, condition)
    script = f"{json.dumps([[cell] for cell in values])}.map({to_javascript(rules)})"
    places = browser.run(f"return {script}.map((answer) => answer.label).join()").split(",")
    labels = [*rules.labels, rules.rejected_label]
    assert [labels[int(at)] for at in places] == test_tidying.right_labels(case)


@pytest.mark.parametrize(
    ("typed", "title", "words"),
    [
        (["'A'", " +.5 "], "Accepted as 'ok'", "inside rule 1"),
        (["'A'", "−1e-3"], "Rejected as 'outlier'", "x is below 0"),
        (["'A'", ""], "Rejected as 'outlier'", "x is missing"),
        (["'A'", "-Inf"], "Rejected as 'outlier'", "x is below 0"),
        (["missing", "8.5"], "Rejected as 'outlier'", "machine is missing"),
        (["any other value", "8.5"], "Rejected as 'outlier'", "machine has an unseen value"),
        *((["'A'", text], "No answer", "x is not a number") for text in ("0,5", "0x1", "1 2", ".")),
    ],
)
def test_what_a_reader_types_is_read_as_meant_or_refused(browser, show, typed, title, words):
    show(MACHINES)
    said = browser.run(READ + TYPE, typed)["said"]
    assert said[0] == title and words in said[1]


def test_the_form_reads_dates_and_names_each_broken_check(browser, show):
    show(test_checks.RULES)
    assert "It keeps every check." in browser.run(READ + EVERY_START)
    names = [feature.name for feature in test_checks.RULES.used_features]

    def said(row):
        typed = [quoted(row[n]) if n in ("pay", "zone", "town") else str(row[n]) for n in names]
        return browser.run(READ + TYPE, typed)

    for row, reason in zip(test_checks.ROWS, test_checks.REASONS, strict=True):
        if {None, "NA", "new", "card"}.isdisjoint(row.values()):
            title, words, *_ = said(row)["said"]
            assert title.startswith("Rejected" if reason else "Accepted") and reason in words
    assert [test_checks.CHECKS[3].sentence, "broken"] in said(test_checks.ROWS[1])["lines"]
    assert "sent is not a date" in said(test_checks.GOOD | {"sent": "2024-02-30"})["said"][1]


def test_a_shortened_formula_never_seems_to_meet_a_bound_that_it_fails(browser, show):
    ratio = derived_feature("ratio", parse_formula("a / b", "ab"))
    show(rule_set([("ok", Box((Interval("ratio", None, 0.33333),)))], [*"ab", ratio]))
    assert browser.run(READ + TYPE, ["1", "3"])["lines"] == [
        ["ratio", "≈0.333333", "at most 0.33333", "fails"]
    ]


def test_a_long_chain_of_choices_does_not_overflow_the_parser(browser, show):
    spans = np.arange(2000.0).tolist()
    show(rule_set([(f"c{low % 3}", Box((Interval("x", low, low + 0.5),))) for low in spans], "x"))
    assert "rule 2000." in browser.run(READ + TYPE, ["1999"])["said"][1]


def test_the_form_starts_from_the_example_rows_unless_they_are_private():
    X = parts() | {"width": np.r_[np.linspace(0, 10, 199), 12.34567]}
    for rows in (True, False):
        html = to_html(part_rules(), X, rows=rows, lime=False)
        assert ("Row 200" in Page(html).text["try-a-row"]) == ("12.34567" in html) == rows


def test_past_the_limit_the_page_says_how_else_to_try_a_row(monkeypatch):
    monkeypatch.setattr(try_row, "_MOST_TERMS", 1)
    assert "run rulebox explain" in Page(to_html(part_rules())).text["try-a-row"]
