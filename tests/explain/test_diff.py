import math

import pandas as pd
import pytest
from msgspec.structs import replace

from rulebox import diff_rules
from rulebox.explain.diff import Move
from rulebox.rules import Box, Categories, Interval, Regions, Sphere
from rulebox.rules.features import Feature, Reference
from rulebox.rules.provenance import Provenance
from tests import oracle
from tests.generated import as_columns, hard_rows, random_rules, rule_set

WIDTH = Feature("width", "number", None, Reference(sd=2.0))
COLOUR = Feature("colour", "category", "text")


def spans(*bounds, **settings):
    return rule_set(
        [("ok", Box((Interval("width", *pair),))) for pair in bounds], [WIDTH], **settings
    )


def test_rules_pair_by_likeness_and_the_rest_are_added_or_removed():
    old = spans((0.0, 4.0), (10.0, 14.0), (20.0, 24.0))
    diff = diff_rules(old, spans((50.0, 54.0), (20.0, 24.0), (0.0, 5.0)))
    (changed,) = diff.changed
    assert (changed.old.id, changed.new.id) == (1, 3)
    assert changed.moves == (Move("width", "high", 4.0, 5.0, 0.5),)
    assert ([r.id for r in diff.added], [r.id for r in diff.removed], diff.unchanged) == (
        [1],
        [2],
        1,
    )
    assert diff.to_pandas()["change"].tolist() == ["added", "removed", "moved"]


def test_a_bound_that_moves_by_one_ulp_is_a_difference():
    diff = diff_rules(spans((0.0, 4.0)), spans((0.0, math.nextafter(4.0, 5.0))))
    assert diff.differs
    assert diff.changed[0].moves[0].part == "high"


def test_provenance_and_the_order_of_categories_are_no_difference():
    old, new = (
        rule_set([("ok", Box((Categories("colour", v),)))], [COLOUR])
        for v in (("a", "b"), ("b", "a"))
    )
    assert not diff_rules(old, replace(new, provenance=Provenance("Other", "one-class"))).differs


def test_a_condition_that_comes_goes_or_admits_missing_is_told_in_words():
    old = rule_set([("ok", Box((Interval("width", 0.0),)))], [WIDTH, COLOUR])
    box = Box((Interval("width", 0.0, or_missing=True), Categories("colour", ("red",))))
    assert diff_rules(old, rule_set([("ok", box)], [WIDTH, COLOUR])).changed[0].moves == (
        Move("width", "condition", "at least 0", "at least 0, or missing", None),
        Move("colour", "condition", None, "'red'", None),
    )


def test_centres_are_compared_by_feature_name():
    far = ("ok", Sphere("euclidean", 4.0, (90.0, 90.0), (1.0, 1.0)))
    old = rule_set(
        [("ok", Sphere("euclidean", 4.0, (1.0, 7.0), (1.0, 1.0))), far], [WIDTH, "depth"]
    )
    new = rule_set(
        [("ok", Sphere("euclidean", 9.0, (7.0, 2.0), (1.0, 1.0))), far], ["depth", WIDTH]
    )
    diff = diff_rules(old, new)
    assert diff.changed[0].moves == (
        Move(None, "radius", 2.0, 3.0, None),
        Move("width", "centre", 1.0, 2.0, 0.5),
    )
    assert diff.settings == ("The features are in another order.",)


@pytest.mark.parametrize(
    ("new", "word"),
    [
        (spans((0.0, 4.0), (3.0, 9.0), penalty=2.0), "penalty"),
        (spans((0.0, 4.0), (3.0, 9.0), rejected_label="bad"), "rejected label"),
        (spans((3.0, 9.0), (0.0, 4.0)), "another order"),
    ],
)
def test_a_difference_outside_the_rules_counts(new, word):
    diff = diff_rules(spans((0.0, 4.0), (3.0, 9.0)), new, [[50.0]])
    assert diff.differs
    assert word in diff.settings[0]
    assert (diff.unchanged, len(diff.flips)) == (2, 0)


def test_changed_vote_planes_count():
    old = next(r for r in map(random_rules, range(2, 99, 6)) if r.vote.planes)
    planes = tuple(replace(plane, bias=plane.bias + 1) for plane in old.vote.planes)
    body = replace(old.body, vote=replace(old.vote, planes=planes))
    assert diff_rules(old, replace(old, body=body)).differs


def test_flips_keep_the_callers_index_and_give_the_reason():
    parts = pd.DataFrame({"width": [0.5, 2.0, 4.5, 9.0]}, index=list("pqrs"))
    flips = diff_rules(spans((0.0, 4.0)), spans((1.0, 5.0)), parts).flips
    assert flips.to_pandas().to_dict("index") == {
        "p": {"old": "ok", "new": "outlier", "reason": "width is below 1"},
        "r": {"old": "outlier", "new": "ok", "reason": "width is above 4"},
    }


@pytest.mark.parametrize("seed", range(24))
def test_dropping_a_rule_flips_exactly_the_rows_that_the_oracle_says(seed):
    full = random_rules(seed)
    assert not diff_rules(full, full).differs
    old = replace(full, body=Regions(full.rules))
    new = old.with_rules(old.rules[:-1] or old.rules)
    rows = hard_rows(old, seed)
    diff = diff_rules(old, new, as_columns(rows))
    expected = [at for at, r in enumerate(rows) if oracle.predict(old, r) != oracle.predict(new, r)]
    assert [flip.row for flip in diff.flips] == expected
    assert (diff.removed, diff.added, diff.changed) == (old.rules[len(new) :], (), ())


@pytest.mark.parametrize("seed", range(24))
def test_every_rule_of_two_unrelated_models_is_accounted_for(seed):
    old, new = random_rules(seed), random_rules(seed + 6)
    diff = diff_rules(old, new)
    paired = len(diff.changed) + diff.unchanged
    assert (paired + len(diff.removed), paired + len(diff.added)) == (len(old), len(new))
