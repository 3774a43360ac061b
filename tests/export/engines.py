"""Run a test in real engines, and compare every form of SQL with the oracle."""

import sqlite3
from contextlib import ExitStack, closing

import duckdb
import pytest

from rulebox import to_sql
from rulebox.engine.evaluator import evaluator
from tests import oracle
from tests.export.databases import CONNECTABLE
from tests.export.warehouses import WAREHOUSES
from tests.generated import as_columns, oracle_answers

DATABASES = CONNECTABLE | WAREHOUSES
EMBEDDED = ("sqlite", "duckdb")
SERVERS = ("postgres", "mysql")
_STARTED = pytest.StashKey()


def case(dialect, *values):
    """Tests of one server share a worker, so that it starts only once."""
    marks = [] if dialect in EMBEDDED else [pytest.mark.xdist_group(dialect)]
    marks += [pytest.mark.warehouse] if dialect in WAREHOUSES else []
    return pytest.param(dialect, *values, marks=marks)


def on_all_but(*dialects):
    return on(*(dialect for dialect in DATABASES if dialect not in dialects))


def on(*dialects):
    """Give the test a ``db`` of each of these dialects, or of all."""
    return pytest.mark.parametrize("db", [*map(case, dialects or DATABASES)], indirect=True)


@pytest.fixture
def db(request, tmp_path_factory, unavailable):
    """Not a session fixture, which would start again for each folder of tests that imports it."""
    dialect, started = request.param, request.config.stash.setdefault(_STARTED, {})
    if dialect not in started:
        stack = ExitStack()
        request.config.add_cleanup(stack.close)
        starting = DATABASES[dialect].start(tmp_path_factory.mktemp(dialect), unavailable)
        started[dialect] = stack.enter_context(starting)
    return started[dialect]


def table_of(db, rules, rows, **types):
    kinds = {f.name: types.get(f.name, f.category_type or "float") for f in rules.column_features}
    return db.table(kinds, [[row[name] for name in kinds] for row in rows])


def selected(db, rules, table, form="where", **options):
    """The ids of the rows that a filter lets through."""
    predicate = to_sql(rules, dialect=db.dialect, form=form, **options)
    return sorted(at for (at,) in db.run(f"SELECT id FROM {table} WHERE {predicate}"))


def assert_filters_agree(db, rules, rows, table):
    accepted = [oracle.accepts(rules, row) for row in rows]
    assert selected(db, rules, table) == [at for at, yes in enumerate(accepted) if yes]
    assert selected(db, rules, table, "outliers") == [a for a, y in enumerate(accepted) if not y]


def assert_all_forms_agree(db, rules, rows, with_reasons=True, view_reasons=False, **types):
    table = table_of(db, rules, rows, **types)
    assert_filters_agree(db, rules, rows, table)
    reasons = evaluator(rules).decide(as_columns(rows)).reason
    expected = [(at, *answer, reasons[at]) for at, answer in enumerate(oracle_answers(rules, rows))]
    scores = [oracle.score(rules, row) for row in rows] if rules.scoring else None

    def answers(sql):
        found = sorted((row[0], *row[1 + len(rules.column_features) :]) for row in db.run(sql))
        if rules.scoring is None:
            return found
        assert [row[-1] for row in found] == scores
        return [row[:-1] for row in found]

    select = to_sql(rules, dialect=db.dialect, form="select", table=table, reasons=with_reasons)
    assert answers(select) == [answer[: 5 if with_reasons else 3] for answer in expected]
    db.run(to_sql(rules, dialect=db.dialect, form="view", table=table, reasons=view_reasons))
    viewed = [answer[: 5 if view_reasons else 3] for answer in expected]
    assert answers(f"SELECT * FROM {table}_scored") == viewed


def database_file(folder, dialect, *statements):
    path = folder / "plant #1.db"
    with closing({"sqlite": sqlite3, "duckdb": duckdb}[dialect].connect(path)) as connection:
        for statement in statements:
            connection.execute(statement)
        connection.commit()
    return path


def stored(db, tmp_path, *statements):
    """Where to find the table that some statements make."""
    if db.dialect not in SERVERS:
        return database_file(tmp_path, db.dialect, *statements)
    for statement in statements:
        db.run(statement)
    return db.target["db"]
