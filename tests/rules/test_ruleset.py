import json
import pickle

import pytest

from rulebox.engine.evaluator import evaluator
from rulebox.rules import Box, Categories, Interval, Missing, Sphere, labels_are_disjoint
from rulebox.rules.features import Feature
from rulebox.rules.rulefile import decode_rules, encode_rules
from tests.export.samples import box
from tests.generated import random_rules, rule_set

FEATURES = ["a", "=b", Feature("c", "category", "text")]


def boxes(*labelled):
    return rule_set([(label, Box(tuple(parts))) for label, *parts in labelled], FEATURES)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ([0.5, 0.5, "x"], ""),
        ([9.0, 3.0, "x"], "a is above the specification limit 1"),
        ([1.5, -3.0, "x"], "column =b is below 0"),
        ([9.0, 0.5, "y"], "c is not an accepted category"),
        ([float("inf"), -1e40, "x"], "a is above the specification limit 1"),
        ([float("inf"), None, "y"], "column =b is missing"),
    ],
)
def test_the_main_reason_follows_the_order_of_precedence(row, reason):
    limited = Interval("a", 0.0, 1.0, high_is_limit=True)
    rules = boxes(("ok", Categories("c", ("x",)), Interval("=b", 0.0, 1.0), limited))
    assert evaluator(rules).decide([row]).reason.tolist() == [reason]


@pytest.mark.parametrize(
    ("first", "second", "disjoint"),
    [
        (Interval("a", None, 1.0), Interval("a", 1.0000000000000002), True),
        (Interval("a", None, 1.0), Interval("a", 1.0), False),
        (Interval("a", 0.0, 1.0, or_missing=True), Interval("a", 2.0, or_missing=True), False),
        (Interval("a", 0.0), Missing("a"), True),
        (Interval("a", 0.0), Interval("=b", 0.0), False),
        (Categories("c", ("x",)), Categories("c", ("x",), excluded=True), True),
        (Categories("c", ("x",), excluded=True), Categories("c", ("y",), excluded=True), False),
    ],
)
def test_disjoint_labels_are_recognised(first, second, disjoint):
    assert labels_are_disjoint(boxes(("p", first), ("q", second))) == disjoint


@pytest.mark.parametrize(
    ("region", "message"),
    [
        (Box((Interval("a", 2.0, 1.0),)), "low bound above"),
        (Box((Interval("a", float("nan")),)), "beyond"),
        (Box((Interval("a", 0.0, low_scale=0.0),)), "scale"),
        (Box((Interval("c", 0.0),)), "number feature"),
        (Box((Interval("z", 0.0),)), "'z' is not one of the features"),
        (Box((Categories("c", (1,)),)), "of type text"),
        (Box((Missing("a"), Missing("a"))), "distinct"),
        (Sphere("euclidean", 1.0, (0.0,), (1.0,)), "3 entries"),
        (Sphere("euclidean", -1.0, (0.0, 0.0, 0.0), (1.0, 0.0, 0.0)), "threshold"),
        (Sphere("euclidean", 1.0, (0.0, 0.0, 0.0), (1.0, 0.0, 1.0)), "category"),
    ],
)
def test_an_invalid_rule_is_refused(region, message):
    with pytest.raises(ValueError, match=f"rule 1: .*{message}"):
        rule_set([("ok", region)], FEATURES)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "version 4.*upgrade"),
        ({"format": "other"}, "not a rule file"),
        ({"surprise": 1}, "unknown field `surprise`"),
        ({"rules": []}, "1 to 50,000 rules"),
    ],
)
def test_a_file_that_is_not_ours_is_refused_by_name(change, message):
    document = json.loads(encode_rules(random_rules(0))) | change
    with pytest.raises(ValueError, match=message):
        decode_rules(json.dumps(document))


def test_a_rule_set_is_immutable_and_pickles():
    rules = random_rules(2)
    with pytest.raises(AttributeError):
        rules.penalty = 2.0
    assert pickle.loads(pickle.dumps(rules)) == rules


def test_to_pandas_has_a_row_for_each_condition():
    frame = boxes(("ok", Interval("a", 0.0, 1.5), Categories("c", ("x",)))).to_pandas()
    assert frame.feature.tolist() == ["a", "c"]
    assert frame.high[0] == 1.5
    assert frame["values"][1] == ("x",)


@pytest.mark.parametrize("depth", [33, 5_000])
def test_deeply_nested_parameters_are_refused_by_the_limit(depth):
    text = """{"format": "rulebox-rules", "version": 1, "rejected_label": 0,
        "provenance": {"method": "m", "task": "one-class", "parameters": {"p": NESTED}},
        "features": [{"name": "x", "kind": "number"}],
        "rules": [{"id": 1, "label": 1, "region": {"type": "box", "conditions": []}}]}"""
    assert len(decode_rules(text.replace("NESTED", "[[]]"))) == 1
    with pytest.raises(ValueError, match="32 deep"):
        decode_rules(text.replace("NESTED", "[" * depth + "]" * depth))


def test_printing_a_rule_set_shows_its_rules():
    text = str(box(("width\x1b", 5.1, 6.0)))
    assert "5.1 to 6" in text and "\x1b" not in text
