import ast
import datetime
import math
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from rulebox import save_rules
from rulebox.engine.evaluator import evaluator
from rulebox.rules import Box, Categories, Feature, Interval, Sphere, derived_feature, parse_formula
from tests import oracle
from tests.export.frames import frame_of, scorer
from tests.export.samples import AWKWARD_NAMES, box, forest, many_boxes, named, scattered, wide_box
from tests.generated import SCORED, any_rules, as_columns, hard_rows, oracle_answers, rule_set


def expected(rules, rows):
    reasons = evaluator(rules).decide(as_columns(rows)).reason
    return [
        (*answer, why) for answer, why in zip(oracle_answers(rules, rows), reasons, strict=True)
    ]


def answers(frame):
    return frame.select(
        f"rulebox_{name}" for name in ("accepted", "label", "rule", "reason")
    ).rows()


def assert_agrees(rules, rows, **types):
    frame, score, wanted = frame_of(rules, rows, **types), scorer(rules), expected(rules, rows)
    scored = score(frame, reasons=True)
    assert answers(scored) == wanted
    assert scored[:, : frame.width].equals(frame)
    lazy = score(frame.lazy())
    assert isinstance(lazy, pl.LazyFrame)
    added = ["rulebox_accepted", "rulebox_label", *(["rulebox_score"] if rules.scoring else [])]
    assert lazy.collect().columns == [*frame.columns, *added]
    if rules.scoring:
        assert scored["rulebox_score"].to_list() == [oracle.score(rules, row) for row in rows]
    assert lazy.collect()["rulebox_label"].to_list() == [label for _, label, _, _ in wanted]


@pytest.mark.parametrize("seed", [*range(-12, 24), *range(SCORED, SCORED + 10)])
def test_polars_agrees_with_the_oracle_on_hard_rows(seed):
    rules = any_rules(seed)
    assert_agrees(rules, hard_rows(rules, abs(seed)))


def test_awkward_names_labels_and_categories_stay_text():
    rules = named([*AWKWARD_NAMES[::2], "*", "^a.*$", '"""', "coding: ascii"])
    rows = hard_rows(rules)
    frame = frame_of(rules, rows := rows[: len(rules)] + rows[::40])
    assert answers(scorer(rules)(frame, reasons=True)) == expected(rules, rows)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (pl.Float32, [float(np.float32(5.1)), 5.100000381469727, 0.3, math.nan, None]),
        (pl.Int8, [-128, 5, 6, 7, 127, None]),
        (pl.Int64, [-(2**63), 5, 6, 2**53]),
        (pl.Decimal(15, 3), [Decimal(text) for text in ("5.1", "5.099", "6.7", "7.3", "7.301")]),
    ],
)
def test_other_number_types_are_widened_first(kind, values):
    regions = [Box((Interval("x", 5.1, 6.0),)), Sphere("manhattan", 0.3, (7.0,), (1.0,))]
    rules = rule_set(list(zip("ab", regions, strict=True)), ["x"])
    frame = pl.DataFrame([pl.Series("x", values, kind)])
    rows = [{"x": None if value is None else float(value)} for value in frame["x"]]
    assert answers(scorer(rules)(frame, reasons=True)) == expected(rules, rows)


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["red", "RED", ""])])
def test_categories_may_be_stored_in_any_way(kind):
    colour = Feature("colour", "category", "text")
    rules = rule_set([("ok", Box((Categories("colour", ("red", "blue"), True),)))], [colour])
    assert_agrees(rules, [{"colour": value} for value in ("red", "RED", "", None)], colour=kind)


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("formula", ["a / 49", "a / b"])
def test_a_quotient_is_exact_for_one_row_and_for_constant_columns(formula, rows):
    assert 49.0 * (1 / 49.0) < 1
    feature = derived_feature(formula, parse_formula(formula, "ab"))
    rules = rule_set([("ok", Box((Interval(formula, 1.0, 1.0),)))], ["a", "b", feature])
    constant = pl.DataFrame({"id": range(rows)}).with_columns(a=49.0, b=49.0)
    for frame in (constant, constant.with_columns(a=pl.Series([49.0] * rows))):
        assert scorer(rules)(frame)["rulebox_accepted"].to_list() == [True] * rows


@pytest.mark.parametrize(
    "rules", [wide_box(400), many_boxes(200), forest(210, 1)], ids=["wide", "many", "forest"]
)
def test_large_rules_stay_within_the_depth_that_python_and_polars_allow(rules):
    frame = frame_of(rules, rows := scattered(rules, 4))
    assert answers(scorer(rules)(frame, reasons=True)) == expected(rules, rows)


@pytest.mark.parametrize("constant", ["a", "ab"])
@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_a_literal_column_changes_no_quotient(constant, engine):
    mean = derived_feature("mean", parse_formula("(a + b) / 70", "ab"))
    for limit in range(20, 40):
        region = Box((Interval("mean", limit / 70, limit / 70),))
        rules = rule_set([("ok", region)], ["a", "b", mean])
        literals = {"a": pl.lit(0.0), "b": pl.lit(float(limit))}
        frame = pl.LazyFrame({"a": [0.0] * 3, "b": [float(limit)] * 3})
        frame = frame.with_columns(**{name: literals[name] for name in constant})
        assert scorer(rules)(frame).collect(engine=engine)["rulebox_accepted"].all()


def test_no_rows_and_no_conditions_are_scored():
    score = scorer(rule_set([("ok", Box(()))], ["x"]))
    assert score(pl.DataFrame({"x": [1.0, None]}))["rulebox_label"].to_list() == ["ok", "ok"]
    assert scorer(box(("x", 0.0, 1.0)))(pl.DataFrame(schema={"x": pl.Float64})).shape == (0, 3)


def test_a_column_that_is_absent_or_holds_times_is_named():
    score = scorer(box(("x", 0.0, 1.0)))
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="'x'"):
        score(pl.LazyFrame({"y": [1.0]}))
    with pytest.raises(pl.exceptions.SchemaError, match="'x'"):
        score(pl.DataFrame({"x": [datetime.date(2020, 1, 1)]}))


def test_the_command_writes_a_module_that_needs_only_polars(cli):
    save_rules(box(("x", 0.0, 1.0)), "model.json")
    nodes = list(ast.walk(ast.parse(cli("export", "model.json", "--to", "polars").out)))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {node.names[0].name for node in nodes if isinstance(node, ast.Import)}
    assert imported == {"typing", "polars"}
