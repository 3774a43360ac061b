"""What rules share is stated once, and nothing is lost by it."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from rulebox import plot_rules, to_html
from rulebox.report.describe.model import model_text
from rulebox.report.describe.rules import Sharing
from rulebox.rules import Box, Categories, Interval, requirement_text
from tests.generated import random_rules
from tests.report.cases import Page, learned

X = {
    "speed": np.linspace(0, 8, 80),
    "heat": np.linspace(61, 62, 80),
    "load": np.repeat([1.0, 7.0], 40),
    "shift": np.resize(np.array(["early", "late", "night"], dtype=object), 80),
}


def box(at):
    load = Interval("load", 0.25, 1.75) if at < 2 else Interval("load", 6.25, 7.75)
    heat = Interval("heat", 60.5, 62.5, low_scale=at + 1.0)
    shift = Categories("shift", ("early", "late", "night"))
    return Box((Interval("speed", 2.0 * at, 2.0 * at + 2), heat, load, shift))


RULES = learned([("ab"[at // 2], box(at)) for at in range(4)], X, np.repeat(["a", "b"], 40))


@pytest.mark.parametrize(
    "text",
    [
        lambda: model_text(RULES),
        lambda: model_text(RULES, everything=True),
        lambda: Page(to_html(RULES)).text["the-rules"],
        RULES._repr_html_,
    ],
)
def test_each_shared_condition_stands_once(text):
    said = text()
    for bounds in ("60.5 to 62.5", "0.25 to 1.75", "6.25 to 7.75", "0 to 2", "6 to 8"):
        assert said.count(bounds) == 1
    assert "Any value seen in training passes for shift" in said and said.count("night") <= 1


def test_only_the_summary_leaves_the_known_categories_out():
    assert "night" not in model_text(RULES) and "night" in model_text(RULES, everything=True)


@pytest.mark.parametrize(
    ("feature", "bars"),
    [
        ("heat", ["Every rule"]),
        ("load", ["a, all", "b, all"]),
        ("speed", ["a #1", "a #2", "b #3", "b #4"]),
    ],
)
def test_rules_that_share_a_condition_share_a_bar(feature, bars):
    ax = plot_rules(RULES, features=[feature], ax=Figure().add_subplot())
    assert [label.get_text() for label in ax.get_yticklabels()] == bars


@pytest.mark.parametrize("rules", [RULES, *map(random_rules, range(30))])
def test_a_rules_own_and_shared_conditions_are_all_of_its_conditions(rules):
    def said(conditions):
        return sorted((each.feature, requirement_text(each)) for each in conditions)

    sharing = Sharing(rules)
    for rule in rules.rules:
        shared = [c for each in sharing.families if rule.id in each.ids for c in each.conditions]
        assert said([*sharing.own(rule), *shared]) == said(rule.region.conditions)


def test_a_list_of_nearly_every_category_names_the_exceptions():
    days = ("mon", "tue", "wed", "thu", "fri", "sat")
    rules = learned([("ok", Box((Categories("day", days[:-1]),)))], {"day": np.array(days, object)})
    assert "any known but 'sat'" in model_text(rules) and "'thu'" not in model_text(rules)
    brief, whole = (row[1] for row in Page(to_html(rules)).rows["the-rules"] if row[0] == "day")
    assert (brief, whole) == ("any known but 'sat'", requirement_text(*rules.conditions))


def test_a_list_is_not_called_every_category_where_some_are_not_on_record():
    codes = [f"{number:03}" for number in range(300)]
    box = Box((Categories("code", tuple(codes[:200])),))
    rules = learned([("ok", box)], {"code": np.array(codes, object)})
    assert "seen in training" not in model_text(rules)
