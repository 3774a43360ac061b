"""Run the self-check and the dbt macros, and plant faults in them."""

import math
import re

import jinja2
import pytest

from rulebox.export.sql.dialects import DIALECTS
from rulebox.rules import Box, Categories, Feature, Interval
from tests.generated import rule_set

BOUNDS = {
    "rule 1, x at its lower bound": 0.1,
    "rule 1, x at its upper bound": 88.059666,
    "rule 1, y at its upper bound": 2.7e-9,
    "rule 2, x at its lower bound": 123456.789,
}

_A, _B, _C, _D = BOUNDS.values()

BOXES = rule_set(
    [
        ("low", Box((Interval("x", _A, _B), Interval("y", None, _C, or_missing=True)))),
        ("high", Box((Interval("x", _D, None), Categories("kind", ("red",))))),
    ],
    ["x", "y", Feature("kind", "category", "text")],
)


def statements(script):
    return re.split(r"(?<=;)\n\n(?=-- Part )", script)


def outcomes(db, script):
    return [db.run(statement)[0][:2] for statement in statements(script)]


def moved(sql, dialect, number, towards, count=-1):
    """The SQL with a number replaced by the float beside it."""
    engine, other = DIALECTS[dialect], math.nextafter(number, towards)
    write = engine.bound if engine.bound and engine.bound(number) in sql else engine.double
    assert write(number) in sql
    return sql.replace(write(number), write(other), count)


def rendered(files, text):
    """By Jinja alone, to which a generic test is a macro."""
    macros = re.sub(r"\{% (end)?test", r"{% \1macro", files["macros/rulebox_rules.sql"])
    exceptions = {"raise_compiler_error": pytest.fail}
    return jinja2.Environment().from_string(macros + text).render(exceptions=exceptions).strip()
