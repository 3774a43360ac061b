import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from rulebox import plot_rules
from rulebox.report.describe.rules import leading_rules
from rulebox.rules import Box, Interval, Sphere
from rulebox.rules.errors import InputError
from tests.generated import rule_set
from tests.report.cases import learned, part_rules, parts

BOX = Box((Interval("a", 1.0, 2.0), Interval("b", 3.0, 5.0)))


@pytest.fixture
def ax():
    return Figure().add_subplot()


def corners(ax):
    (polygon,) = (child for child in ax.get_children() if isinstance(child, Polygon))
    return polygon.get_xy()


def test_a_box_is_drawn_at_its_bounds_on_the_users_axes(ax):
    assert plot_rules(rule_set([("ok", BOX)], ["a", "b"]), features=["b", "a"], ax=ax) is ax
    assert {*map(tuple, corners(ax))} == {(3, 1), (5, 1), (5, 2), (3, 2)}
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "a")


def test_an_open_side_runs_off_the_axes(ax):
    box = Box((Interval("a", low=1.0), Interval("b", 3.0, 5.0)))
    plot_rules(rule_set([("ok", box)], ["a", "b"]), features=["a", "b"], ax=ax)
    assert corners(ax)[:, 0].max() > ax.get_xlim()[1]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_a_spheres_outline_is_where_the_rules_change_their_answer(ax, metric):
    sphere = Sphere(metric, 4.0, (1.0, 2.0, 3.0), (0.5, 4.0, 1.0))
    rules = rule_set([("ok", sphere)], ["a", "b", "c"])
    plot_rules(rules, features=["a", "b"], ax=ax)
    rows = np.column_stack([corners(ax), np.full(len(corners(ax)), 3.0)])
    assert rules.margin(rows) == pytest.approx(0, abs=1e-9)


def test_rows_are_marked_by_the_rules_answer(ax):
    X = np.array([[1.5, 4.0], [9.0, 4.0], [np.inf, 4.0]])
    plot_rules(rule_set([("ok", BOX)], ["a", "b"]), X, features=["a", "b"], ax=ax)
    assert [text.get_text().strip() for text in ax.get_legend().texts] == ["ok", "rejected"]
    assert [line.get_xdata()[0] for line in ax.lines] == [1.5, 9.0]
    assert ax.get_xlim()[1] < 100


def test_the_default_features_are_the_narrowest(ax):
    X = dict.fromkeys("abc", np.linspace(0, 10, 50))
    box = Box((Interval("a", 0.0, 10.0), Interval("b", 0.0, 8.0), Interval("c", 0.0, 3.0)))
    plot_rules(learned([("normal", box)], X), ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "b")


def test_the_default_features_of_a_classifier_set_its_classes_apart(ax):
    X = dict.fromkeys("abc", np.linspace(0, 10, 50))
    shared = Interval("a", 4.0, 5.0), Interval("b", 4.0, 6.0)
    boxes = [
        (name, Box((*shared, Interval("c", low, low + 4))))
        for name, low in (("p", 0.0), ("q", 5.0))
    ]
    plot_rules(learned(boxes, X, ["p", "q"] * 25), ax=ax)
    assert "c" in (ax.get_xlabel(), ax.get_ylabel())


def test_a_category_is_drawn_alone(ax):
    plot_rules(part_rules(), parts(), features=["colour"], ax=ax)
    assert {label.get_text() for label in ax.get_yticklabels()} == {"red", "blue"}


def test_dollar_signs_are_not_read_as_mathematics(ax):
    box = Box((Interval("$a^$", 1.0, 2.0), Interval(r"\$b_$", 3.0, 5.0)))
    plot_rules(rule_set([("$\\x$", box)], ["$a^$", r"\$b_$"]), [[1.5, 4.0]], ax=ax)
    ax.figure.savefig(image := io.BytesIO(), format="png")
    assert image.tell()


@pytest.mark.parametrize(
    ("features", "message"),
    [(["height"], "no feature 'height'"), (["width", "colour"], "two number features")],
)
def test_features_that_cannot_be_drawn_are_refused(ax, features, message):
    with pytest.raises(InputError, match=message):
        plot_rules(part_rules(), features=features, ax=ax)


def test_no_label_crowds_the_others_out_of_a_figure():
    rules = rule_set([("many", BOX)] * 5 + [("few", BOX)], ["a", "b"])
    assert [rule.label for rule in leading_rules(rules, 2)] == ["few", "many"]
