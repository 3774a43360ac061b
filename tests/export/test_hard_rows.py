import math

import numpy as np
import pytest

from rulebox.export.hard_rows.rows import hard_rows
from rulebox.export.hard_rows.space import Space
from rulebox.rules import Box, Categories, Interval, Plane, Sphere, Vote
from rulebox.rules.features import Feature
from tests import oracle
from tests.export.samples import box, many_boxes
from tests.generated import neighbours, rule_set


def made(rules, most=100_000):
    hard = hard_rows(Space(rules), most)
    return hard, hard.trial.records()


def test_each_bound_gets_its_neighbours_with_the_other_features_inside():
    hard, rows = made(box(("x", 1.1, 1.9), ("y", 0.0, None)))
    assert (hard.boundaries, hard.flipped) == (3, 3)
    for value in (*neighbours(1.1), *neighbours(1.9)):
        assert any(row["x"] == value and 0 < row["y"] < 1e9 for row in rows)
    for value in neighbours(0.0):
        assert any(row["y"] == value and 1.1 < row["x"] < 1.9 for row in rows if row["x"])


def test_a_bound_is_tried_where_no_other_rule_hides_it():
    square = Box((Interval("x", 0.0, 1.0), Interval("y", 0.0, 1.0)))
    over_its_right_side = Box((Interval("x", 0.5, 2.0), Interval("y", 0.3, 5.0)))
    hard, _ = made(rule_set([("ok", square), ("ok", over_its_right_side)], ["x", "y"]))
    assert (hard.boundaries, hard.flipped) == (8, 8)


def test_the_bounds_of_a_rule_inside_another_are_counted_as_not_flipping():
    boxes = [Box((Interval("x", 0.0, 9.0),)), Box((Interval("x", 4.0, 5.0),))]
    hard, _ = made(rule_set([("ok", region) for region in boxes], ["x"]))
    assert (hard.boundaries, hard.flipped) == (4, 2)


def test_rows_land_on_a_spheres_threshold_and_on_the_float_after_it():
    sphere = Sphere("euclidean", 2.3, (1000.0, -3.0, 0.7), (0.3, 1.7, 12.0))
    rules = rule_set([("ok", sphere)], ["a", "b", "c"])
    distances = {oracle.distance(rules, sphere, row) for row in made(rules)[1]}
    assert {2.3, math.nextafter(2.3, 3)} <= distances


def test_rows_lie_on_both_sides_of_a_vote():
    spheres = [
        (label, Sphere("euclidean", 4.0, (x,), (1.0,))) for label, x in (("a", 0.0), ("b", 1.0))
    ]
    vote = Vote((0.0,), (Plane("b", "a", -0.3, (1.0,)),))
    _, rows = made(rule_set(spheres, ["x"], overlap="vote", vote=vote))
    assert {0.3, math.nextafter(0.3, 1)} <= {row["x"] for row in rows}


def test_rows_hold_every_kind_of_missing_extreme_and_unseen_value():
    region = Box((Interval("x", 0.0, 1.0), Categories("colour", ("red",))))
    _, rows = made(rule_set([("ok", region)], ["x", Feature("colour", "category", "text")]))
    numbers = {repr(row["x"]) for row in rows if row["colour"] == "red"}
    assert {"None", "nan", "inf", "-inf", "1e+200", "1e+50"} <= numbers
    assert {None, "", "RED", "red ", "unseen"} <= {row["colour"] for row in rows if row["x"] == 0.5}


@pytest.mark.parametrize("most", [64, 1000])
def test_a_large_rule_set_gets_a_repeatable_sample_and_says_what_it_left(most):
    rules = many_boxes(50, ("a", "b"))
    hard, again = (hard_rows(Space(rules), most) for _ in range(2))
    assert len(hard.trial) <= 1.5 * most
    assert hard.untried_bounds == 300 - most // 4
    assert np.array_equal(hard.trial.columns.matrix, again.trial.columns.matrix, equal_nan=True)
