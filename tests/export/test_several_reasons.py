"""Several reasons for a row, and the user's own wording, in every target."""

import csv
import io
import json
from pathlib import Path

import duckdb
import pytest
from msgspec.structs import replace

from rulebox import explain_rows, load_rules, to_dbt, to_python, to_rules, to_sql
from rulebox.rules import Box, Interval, Linear, Scored, Scoring, Sign, Sum
from tests import oracle
from tests.explain.test_reference import files, lender  # noqa: F401
from tests.export.engines import DATABASES, EMBEDDED, case, on, on_all_but, table_of
from tests.export.frames import frame_of, scorer
from tests.export.samples import forest, wide_box
from tests.export.scripts import outcomes
from tests.generated import SCORED, any_rules, as_columns, hard_rows, rule_set

COLUMNS = ["rulebox_reason", "rulebox_reason_2", "rulebox_reason_3", "rulebox_reason_4"]
SEEDS = [-2, -1, *range(5), SCORED, SCORED + 1, SCORED + 3]
OUT_OF_RANGE = "out of range (infinite or beyond 1e50)"
TEXTS = {
    "a": 'It\'s "low"; -- {{ x }} \\ %s',
    "b": "=Größe\nzu klein",
    "c": "Too much debt",
    "d": "Too much debt",
}


def plain_sum(names="abcdef"):
    terms = tuple(Linear(name, 0.0, 1.0) for name in names)
    scoring = Scoring(meaning="", cutoff=0.0, sums=(Sum("ok", -1.0, terms),))
    return rule_set([("ok", Scored(1, tuple(map(Interval, names))))], names, scoring=scoring)


def in_the_library(rules, rows):
    return [[*row.reasons] for row in explain_rows(rules, as_columns(rows), changes=False)]


def padded(reasons):
    return [(*each, "", "", "", "")[:4] for each in reasons]


def in_sql(db, rules, rows):
    table = table_of(db, rules, rows)
    query = to_sql(rules, dialect=db.dialect, form="select", table=table, reasons=True)
    found = db.run(f"SELECT id, {', '.join(COLUMNS)} FROM (\n{query}\n) AS scored")
    return [tuple(row[1:]) for row in sorted(found)]


def assert_scripts_agree(rules, rows, wanted):
    module = {}
    exec(to_python(rules), module)
    assert [*map(module["reasons"], rows)] == wanted
    frame = frame_of(rules, rows)
    assert scorer(rules)(frame, reasons=True).select(COLUMNS).rows() == padded(wanted)
    assert set(COLUMNS).isdisjoint(scorer(rules)(frame).columns)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_reasons_are_the_oracles_in_the_library_python_and_polars(seed):
    rules = to_rules(any_rules(seed), max_reasons=4)
    rows = hard_rows(rules, abs(seed))
    named = to_rules(rules, reason_texts={name: name for name in rules.names})
    for row, found in zip(rows, in_the_library(named, rows), strict=True):
        if main := oracle.blamed_feature(rules, row):
            assert found == [main, *oracle.further_features(rules, row)][:4]
        else:
            assert len(found) == (not oracle.accepts(rules, row))
    assert_scripts_agree(rules, rows, in_the_library(rules, rows))


@pytest.mark.parametrize(
    ("db", "seed"),
    [case(dialect, seed) for dialect in DATABASES if dialect != "spark" for seed in SEEDS[::4]],
    indirect=["db"],
)
def test_sql_gives_the_same_reasons(db, seed):
    rules = to_rules(any_rules(seed), max_reasons=4)
    rows = hard_rows(rules, abs(seed))
    assert in_sql(db, rules, rows) == padded(in_the_library(rules, rows))


@on_all_but("spark")
def test_ties_shared_wording_and_awkward_texts(db):
    rules = to_rules(plain_sum(), max_reasons=4, reason_texts=TEXTS)
    cases = [
        ([-1, -1, -1, -1, -1, -1], [TEXTS["a"], TEXTS["b"], TEXTS["c"], "e also lowers the score"]),
        ([0, -2, -1, -3, 1, 2], [TEXTS["d"], TEXTS["b"]]),
        ([-1, 0, 0, 0, 0, -5], ["f does most to lower the score", TEXTS["a"]]),
        ([-9, None, 0, 0, None, 1e60], [TEXTS["b"], "e is missing", f"f is {OUT_OF_RANGE}"]),
        ([-1, -1, 9, 0, 0, 0], []),
    ]
    rows = [dict(zip("abcdef", [v and float(v) for v in row], strict=True)) for row, _ in cases]
    wanted = [reasons for _, reasons in cases]
    assert in_the_library(rules, rows) == wanted
    assert in_sql(db, rules, rows) == padded(wanted)
    assert_scripts_agree(rules, rows, wanted)


@on("duckdb", "spark")
def test_a_filter_on_a_reason_is_not_spelt_out_in_the_plan(db):
    rules = to_rules(plain_sum("abc"), max_reasons=3)
    table = table_of(db, rules, [dict.fromkeys("abc", value) for value in (-1.0, 1.0)])
    query = to_sql(rules, dialect=db.dialect, form="select", table=table, reasons=True)
    whole = f"SELECT * FROM (\n{query}\n) AS scored"
    filtered = f"{whole} WHERE rulebox_reason_3 <> ''"
    explain = "EXPLAIN (FORMAT JSON)" if db.dialect == "duckdb" else "EXPLAIN"
    before, after = (len(str(db.run(f"{explain} {sql}"))) for sql in (whole, filtered))
    assert after < 2 * before and len(db.run(filtered)) == 1


def test_the_failed_conditions_of_a_box_follow_by_their_widths_outside():
    box = Box((Interval("a", 0.0, 1.0), Interval("b", 0.0, 100.0), Interval("c", 0.0, 10.0)))
    rules = to_rules(rule_set([("ok", box)], "abc"), max_reasons=4)
    assert in_the_library(rules, [{"a": -1.0, "b": 150.0, "c": 40.0}]) == [
        ["c is above 10", "a is below 0", "b is above 100"]
    ]


@on(*EMBEDDED)
def test_broken_checks_come_before_failed_conditions(db):
    box = Box((Interval("a", 0.0, 1.0), Interval("c", -9.0, 9.0)))
    checks = (Sign(column="c"), Sign(column="b"))
    rules = replace(rule_set([("ok", box)], "abc"), checks=checks, max_reasons=4)
    rows = [{"a": 5.0, "b": -1.0, "c": -20.0}, {"a": 0.5, "b": -1.0, "c": 1.0}]
    first, second = (f"{check.column} {check.reason}" for check in checks)
    assert in_the_library(rules, rows) == [[first, second, "a is above 1"], [second]]
    assert in_sql(db, rules, rows) == padded(in_the_library(rules, rows))


@on(*EMBEDDED)
def test_the_self_check_compares_every_reason(db):
    rules = to_rules(plain_sum(), max_reasons=4)
    script = to_sql(rules, dialect=db.dialect, form="self-check", reasons=True)
    assert outcomes(db, script) == [("PASS", None)]
    assert outcomes(db, script.replace("CASE rb_cause_3", "CASE 1 + rb_cause_3"))[0][0] == "FAIL"
    assert "rulebox_reason_4" in "".join(to_dbt(rules, dialect=db.dialect, reasons=True).values())


@pytest.mark.parametrize("dialect", ["sqlite", "postgres"])
def test_further_reasons_repeat_no_tree_and_grow_in_step_with_the_columns(dialect):
    def size(rules, most):
        rules = to_rules(rules, max_reasons=most)
        return len(to_sql(rules, dialect=dialect, form="select", table="t", reasons=True))

    assert size(forest(100, 4), 4) < 1.1 * size(forest(100, 4), 1)
    # Both have so many constants that SQLite's are written the longer way.
    assert size(wide_box(200), 4) < 2.1 * size(wide_box(100), 4)


@pytest.fixture
def opening(files):  # noqa: F811
    texts = '\ufeffincome = "=Income too low"\r\n"debt" = "Debt too high" # code 2\r\n'
    Path("texts.toml").write_bytes(texts.encode())
    options = "--adverse 1 --reference all.csv --max-reasons 4 --reason-texts texts.toml"
    return ["plane.pkl", *options.split()]


def test_the_commands_give_the_same_reasons(cli, opening):
    rows = [*csv.DictReader(io.StringIO(cli("predict", *opening, "all.csv").out))]
    predicted = [tuple(row[name].removeprefix("'") for name in COLUMNS) for row in rows]
    assert any(all(each) for each in predicted)
    assert "'=Income too low" in {row["rulebox_reason_2"] for row in rows}
    options = "--to sql --dialect duckdb --form select --table t"
    sql = cli("export", *opening, *options.split()).out
    with duckdb.connect() as db:
        db.sql("CREATE TABLE t AS FROM 'all.parquet'")
        assert db.sql(sql).select(*COLUMNS).fetchall() == predicted
    at = next(at for at, each in enumerate(predicted) if all(each))
    explained = cli("explain", *opening, "all.csv", "--row", at + 1, "--format", "json")
    assert tuple(json.loads(explained.out)["rows"][0]["reasons"]) == predicted[at]
    card = " ".join(cli("explain", *opening, "all.csv", "--row", at + 1).out.split())
    assert " ".join(f"{place} {text}" for place, text in enumerate(predicted[at], 1)) in card


def test_verify_compares_as_many_reasons_as_the_deployed_sql_has(cli, opening):
    cli("export", *opening[:5], "--to", "json", "-o", "rules.json")
    options = "--max-reasons 3 --to sql --dialect sqlite --form select --table t"
    sql = cli("export", "rules.json", *options.split()).out
    for text, code in ((sql, 0), (sql.replace("CASE rb_cause_3", "CASE 1 + rb_cause_3"), 1)):
        Path("deployed.sql").write_text(text, encoding="utf-8")
        ran = cli("verify", "rules.json", "all.csv", "--sql", "deployed.sql")
        assert (ran.code, "reason_3" in ran.out, "hash" in ran.out) == (code, bool(code), False)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'Income = "Low"', "name 'Income', but the rules' features are 'income'"),
        (b'income.net = "Low"', "name 'income.net'"),
        (b"income = Low", "Write one line for each column"),
        (b"income = 7", "'income' has no text in quotes"),
        (b'income = " "', "must be a text of 1 to 1,000 characters"),
        (b'income = "\xe9"', "save it as UTF-8"),
        (b"", "holds no text"),
    ],
)
def test_a_bad_file_of_texts_is_refused(content, cause, tmp_path):
    (tmp_path / "texts.toml").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        to_rules(lender("booster"), reason_texts=tmp_path / "texts.toml")


def test_reasons_that_cannot_be_ranked_or_counted_are_refused(files):  # noqa: F811
    with pytest.raises(ValueError, match="give typical rows with --reference"):
        load_rules("plane.pkl", adverse=1, max_reasons=4)
    for most in (0, 11, 2.0):
        with pytest.raises(ValueError, match="1 to 10 reasons"):
            load_rules("booster.pkl", max_reasons=most)
