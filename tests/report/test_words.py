import math
import random

import numpy as np
import pytest

from rulebox import explain_rows, feature_importance
from rulebox.engine.columns import columns_for
from rulebox.explain.changes import ChangeLimits
from rulebox.report.blocks import render
from rulebox.report.describe.model import importance_blocks
from rulebox.report.describe.rows import row_card
from rulebox.report.describe.rules import condition_text
from rulebox.report.wording import percent, short_number, told_apart
from rulebox.rules import (
    Box,
    Categories,
    Feature,
    Interval,
    Plane,
    Sphere,
    Vote,
    derived_feature,
    parse_formula,
)
from tests.generated import rule_set


def test_a_number_is_marked_exactly_when_it_is_shortened():
    rng = random.Random(0)
    for _ in range(2000):
        number = round(rng.gauss(0, 1), rng.randint(0, 17)) * 10.0 ** rng.choice([-9, 0, 0, 5, 30])
        text = short_number(number)
        assert text.startswith("≈") == (float(text.lstrip("≈")) != number)
        assert float(text.lstrip("≈")) == pytest.approx(number, rel=1e-3)


def test_neighbouring_numbers_are_shown_with_enough_digits_to_differ():
    assert told_apart(2.45, 2.449999988079071) == ("2.45", "≈2.44999999")
    assert told_apart(math.nextafter(0.3, 1), 0.3) == ("0.30000000000000004", "0.3")


def test_a_share_reads_none_or_all_only_if_it_is():
    assert [percent(s, 0) for s in (0, 0.001, 0.5, 0.999, 1)] == [
        "0%",
        "<1%",
        "50%",
        ">99%",
        "100%",
    ]


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        (Interval("a", 1.5, 2.449999988079071, or_missing=True), "1.5 to ≈2.45, or missing"),
        (Interval("a", None, 1234567.891, high_is_limit=True), "at most ≈1234568 (limit)"),
        (Interval("a", 1 / 3, 1 / 3), "only ≈0.3333"),
        (Categories("a", tuple(range(9)), excluded=True), "none of 0, 1, 2, 3, 4, 5 and 3 more"),
    ],
)
def test_a_long_condition_is_shortened_and_says_so(condition, text):
    assert condition_text(condition) == text


def card(rules, row, fixed=()):
    """The verdict, the reasons and the sentences after them."""
    values = columns_for(rules, {name: [value] for name, value in row.items()})
    (reasons,) = explain_rows(rules, values, fixed=fixed)
    verdict, bullets, *after = row_card(
        rules, "", reasons, values, limits=ChangeLimits(fixed)
    ).blocks
    return verdict, bullets.items, [each.text for each in after]


def test_a_card_shows_the_whole_row_exactly():
    box = Box((Interval("a", 0.0, 1.0), Interval("b", 0.0, 1.0), Categories("c", ("x",))))
    rules = rule_set([("ok", box)], ["a", "b", Feature("c", "category", "text")])
    _, _, after = card(rules, {"a": 1 / 3, "b": None, "c": "x"}, fixed=["b"])
    assert after == [
        "No change was found that gets it accepted without touching b.",
        "The row: a = 0.3333333333333333, b = missing, c = 'x'.",
    ]


def test_a_broken_relation_is_told_by_the_column_that_the_change_moves():
    load = derived_feature("load", parse_formula("pressure - 0.82 * flow", ["pressure", "flow"]))
    rules = rule_set([("ok", Box((Interval("load", 3.1, 4.4),)))], ["pressure", "flow", load])
    row = {"pressure": 9.1, "flow": 2.5}
    assert card(rules, row)[1] == [
        "pressure is 9.1; for this flow it should be ≈5.15 to ≈6.45, as load is 7.05, above 4.4 "
        "(allowed: 3.1 to 4.4)"
    ]
    assert card(rules, row, fixed=["pressure"])[1][0].startswith("flow is 2.5; for this pressure")
    assert card(rules, row | {"flow": None})[1] == ["flow is missing, and so is load"]


def test_a_card_never_asks_for_more_of_a_column_that_its_change_lowers():
    gap = derived_feature("gap", parse_formula("a - b", "ab"))
    sphere = Sphere("euclidean", 1.0, (0.0, 0.0, -10.0), (1.0, 0.0, 0.01))
    _, reasons, after = card(rule_set([("ok", sphere)], [*"ab", gap]), {"a": 2.0, "b": 20.123456})
    assert "): lower a to " in after[0]
    assert reasons[1].startswith("b is ≈20.12; for this a it is typically ≈12, as gap is")


def test_a_row_within_the_radius_is_not_told_that_it_lies_beyond():
    sphere = Sphere("euclidean", 4.0, (0.0, 0.0), (1.0, 0.0), (Interval("b", 0.0, 1.0),))
    verdict, reasons, _ = card(rule_set([("ok", sphere)], "ab"), {"a": 1.0, "b": 3.0})
    assert verdict.endswith(
        "of rule 1. It lies 1 from the centre of that rule, within the radius of 2."
    )
    assert reasons == ["b is 3, above 1 (allowed: 0 to 1)"]


@pytest.mark.parametrize(("column", "rows", "said"), [(1, 40, True), (0, 40, False), (1, 2, False)])
def test_it_is_said_when_width_and_rejections_disagree(column, rows, said):
    bounds = {"a": 0.1, "b": 2.0, "c": 2.0}
    box = Box(tuple(Interval(name, -bound, bound) for name, bound in bounds.items()))
    rules = rule_set([("ok", box)], "abc")
    X = np.random.default_rng(0).uniform(-1, 1, (200, 3)) * [0.1, 2, 2]
    X[:, 0] = np.resize([-0.1, 0.1], 200) * np.linspace(0.99, 1, 200)
    X[:rows, column] = 1.05 * [*bounds.values()][column]
    text = render(importance_blocks(feature_importance(rules, X), everything=True))
    assert ("disagree widely: b is the main reason" in text) == ("disagree" in text) == said


def test_a_suggested_value_is_never_shortened():
    rules = rule_set([("ok", Box((Interval("a", None, 2.449999988079071),)))], "a")
    _, reasons, after = card(rules, {"a": 3.0})
    assert reasons == ["a is 3, above ≈2.45 (allowed: at most ≈2.45)"]
    assert "lower a to 2.449999988079071." in after[0]


@pytest.mark.parametrize(
    ("settings", "value", "ending"),
    [
        ({"overlap": "nearest"}, 0.5, "'x' wins because its centre is nearest."),
        ({"overlap": "nearest"}, 1.0, "'x' wins because it comes first among those that tie."),
        ({"overlap": "margin"}, 0.5, "'y' wins because its margin is the greatest."),
        (
            {"overlap": "vote", "vote": Vote((0.0,), (Plane("y", "x", 1.0, (1.0,)),))},
            0.5,
            "1 vote) and 'x' (rule 1, 0 votes). 'y' wins because it has the most votes.",
        ),
    ],
)
def test_an_overlap_says_why_the_winner_won(settings, value, ending):
    small, large = (Sphere("euclidean", t, (c,), (1.0,)) for t, c in ((1.0, 0.0), (100.0, 2.0)))
    rules = rule_set([("x", small), ("y", large)], "a", **settings)
    sentence, _ = card(rules, {"a": value})[2]
    assert sentence.endswith(ending)
