import math
import random

import pytest

from rulebox import explain_rows
from rulebox.report.describe.rows import describe_row
from rulebox.report.describe.rules import condition_text
from rulebox.report.wording import percent, short_number, told_apart
from rulebox.rules import Box, Categories, Interval, Sphere
from rulebox.rules.ruleset import Plane, Vote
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


def test_a_suggested_value_is_never_shortened():
    rules = rule_set([("ok", Box((Interval("a", None, 2.449999988079071),)))], "a")
    words = describe_row(rules, explain_rows(rules, [[3.0]])[0])
    assert words.reasons == ["a is 3, above ≈2.45 (allowed: at most ≈2.45)"]
    assert "lower a to 2.449999988079071." in words.afterword[0]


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
    (sentence,) = describe_row(rules, explain_rows(rules, [[value]])[0]).afterword
    assert sentence.endswith(ending)
