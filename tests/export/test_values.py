"""A regressor's value and a classifier's probability, in numpy and in each export."""

import numpy as np
import pytest

from rulebox import to_polars, to_python, to_sql
from rulebox.rules import Link, decode_rules, encode_rules
from tests import oracle
from tests.export.engines import DATABASES, EMBEDDED, case, table_of
from tests.export.frames import frame_of
from tests.generated import (
    PROBABILITIES,
    as_columns,
    hard_rows,
    random_regression,
    random_scored_rules,
    with_link,
)

LINKS = [None, Link("exp"), None, Link("logistic", 1.0)]


def assert_shown(found, rules, rows):
    """To the bit, or where a link goes in, within the bound that is stated."""
    link = rules.scoring.link
    wanted = [oracle.linked(link, oracle.score(rules, row)) for row in rows]
    bound = link.rounding if link else 0
    np.testing.assert_allclose(np.array(found, float), np.array(wanted, float), bound, bound)
    assert None in wanted or all(c.or_missing for c in rules.body.conditions)


def run_module(source):
    exec(source, module := {})
    return module


@pytest.mark.parametrize("seed", range(8))
def test_a_value_is_the_oracles_in_numpy_python_and_polars(seed):
    rules = random_regression(seed, LINKS[seed % 4])
    rows = hard_rows(rules, seed)
    assert '"version": 3' in (text := encode_rules(rules)) and decode_rules(text) == rules
    assert_shown(rules.predict(as_columns(rows)), rules, rows)
    assert_shown([*map(run_module(to_python(rules))["predict"], rows)], rules, rows)
    scored = run_module(to_polars(rules))["score"](frame_of(rules, rows), reasons=True)
    assert_shown(scored["rulebox_value"], rules, rows)
    assert scored["rulebox_accepted"].to_list() == [oracle.accepts(rules, row) for row in rows]


def last_column(db, rules, rows, **options):
    table = table_of(db, rules, rows)
    sql = to_sql(rules, dialect=db.dialect, form="select", table=table, **options)
    if db.dialect in EMBEDDED:
        check = to_sql(rules, dialect=db.dialect, form="self-check", **options)
        assert db.run(check)[0][0] == "PASS"
    return [last for _, last in sorted((row[0], row[-1]) for row in db.run(sql))]


@pytest.mark.parametrize(
    ("db", "seed"), [case(each, seed) for each in DATABASES for seed in range(2)], indirect=["db"]
)
def test_sql_gives_the_value(db, seed):
    rules = random_regression(seed, LINKS[seed])
    rows = hard_rows(rules, seed)
    assert_shown(last_column(db, rules, rows, reasons=True), rules, rows)


@pytest.mark.parametrize(
    ("db", "link"),
    [case(each, link) for each in ("sqlite", "postgres") for link in PROBABILITIES]
    + [case(each, "logistic, curve") for each in DATABASES if each not in ("sqlite", "postgres")],
    indirect=["db"],
)
def test_sql_gives_the_probability_within_its_stated_bound(db, link):
    rules = with_link(random_scored_rules(0), PROBABILITIES[link])
    rows = hard_rows(rules)
    assert_shown(last_column(db, rules, rows, probability=True), rules, rows)
    sql = to_sql(rules, dialect=db.dialect, form="select", table="t", probability=True)
    assert f"rulebox_probability may be off by {rules.scoring.link.rounding:g}" in sql


def test_a_probability_is_refused_where_there_is_none():
    with pytest.raises(ValueError, match="leave out --probability"):
        to_sql(random_scored_rules(0), dialect="duckdb", form="view", table="t", probability=True)
