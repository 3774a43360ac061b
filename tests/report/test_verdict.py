"""Each planted defect gets its finding, and sound models get none."""

from statistics import NormalDist

import numpy as np
import pytest
from msgspec.structs import replace

from rulebox import recount, to_html
from rulebox.measure.shares import ratio_interval, share, share_among
from rulebox.report.evidence import SqlChoice
from rulebox.report.findings import findings, judge
from rulebox.report.page import headline
from rulebox.report.verdict import Question, findings_of, verdict_of
from rulebox.rules import Box, Coverage, Interval
from tests.report.cases import Page, answers, evidence_of, learned, measured, part_rules, parts

NAMES = "abc"
# Each side of the box that holds 95% of a standard normal distribution.
BOUND = NormalDist().inv_cdf((1 + 0.95 ** (1 / len(NAMES))) / 2)
COVERAGE = Coverage(0.95, 1000, 0.95, 0.935, 0.962)


def columns(matrix):
    return dict(zip(NAMES, matrix.T, strict=True))


def box(low=-BOUND, high=BOUND):
    return Box((Interval("a", low, high), *(Interval(name, -BOUND, BOUND) for name in NAMES[1:])))


def detector(*boxes, seed=0):
    training = columns(np.random.default_rng([1, seed]).normal(size=(1000, 3)))
    return learned([("normal", each) for each in boxes or [box()]], training, coverage=COVERAGE)


def sample(normal=600, faults=100, shift=4.0, seed=0):
    X = np.random.default_rng([2, seed]).normal(size=(normal + faults, 3))
    X[normal:, 0] += shift
    return X, np.array(["normal"] * normal + ["fault"] * faults, dtype=object)


def judged(X=None, y=None, rules=None, **options):
    """The verdict, and the text of the warnings and failures by their id."""
    data = None if X is None else columns(X)
    gather = evidence_of if X is None or "sql" in options else measured
    judgements = judge(gather(rules or detector(), data, y, target="normal", **options))
    found = [each for each in findings_of(judgements)[::-1] if each.level != "note"]
    return verdict_of(judgements), {each.id: each.text for each in found}


def test_sound_rules_are_supported_however_common_the_faults_are():
    for faults in (12, 100, 3000):
        assert judged(*sample(faults=faults)) == ("supported", {})


def test_blind_rules_are_weak():
    verdict, found = judged(*sample(shift=1.0))
    assert (verdict, [*found]) == ("concerns", ["weak-detection"])


def test_the_owners_bar_replaces_the_usual_one():
    assert judged(*sample(shift=3.0), min_detection=0.6) == ("supported", {})
    assert judged(*sample(shift=3.0), min_detection=0.95)[0] == "failed"
    assert judged(*sample(shift=2.0), min_detection=0.15) == ("supported", {})


def test_a_low_bar_does_not_excuse_guessing():
    _, found = judged(*sample(faults=1000, shift=0.0), min_detection=0.01)
    assert "but also" in found["weak-detection"]


def test_one_kind_of_fault_that_is_missed_is_named():
    X, y = sample()
    X[-20:, 0], y[-20:] = 0.0, "crack"
    assert "of 20 'crack' rows" in judged(X, y)[1]["weak-detection"]


def test_a_rule_that_lets_faults_through_is_named():
    rules = detector(box(), box(4.5, 9.0))
    assert judged(*sample(), rules)[1]["weak-detection"].startswith("Rule 2 accepts")


@pytest.mark.parametrize(("normal", "faults"), [(2, 1), (600, 0), (600, 4), (3, 100)])
def test_too_few_rows_of_either_side_are_thin(normal, faults):
    verdict, found = judged(*sample(normal, faults))
    assert (verdict, [*found]) == ("unproven", ["thin-evidence"])


def test_an_undecided_share_of_faults_says_what_is_in_doubt():
    def text(caught, faults):
        X, y = sample(faults=faults, shift=10.0)
        X[600 + caught :] = 0.0
        return judged(X, y)[1]["thin-evidence"]

    assert "54.3%. Allowing for chance" in text(228, 420)
    assert "as low as 49.5%, and it must be at least 50%." in text(228, 420)
    assert "as low as 49.98%, and" in text(230, 420)
    assert text(9, 9) == "The rules reject 9 of 9 faulty rows. It takes at least 10 to judge."


def test_the_headline_counts_concerns_apart_from_other_warnings():
    ask, evidence = Question("a", "A"), measured(detector(), columns(sample()[0]))
    concern, note = ask.concern("Bad", "So."), ask.cannot_judge("Unsure", "So.")
    thin = ask.cannot_judge("Thin", "So.", level="warning")
    assert headline(evidence, [note, thin, concern, concern, concern]).text == (
        "Top concern: bad. So. The summary adds 2 more concerns and 1 warning that the evidence is "
        "too thin."
    )
    assert headline(evidence, [note, concern]).text == "Top concern: bad. So."
    assert headline(evidence, [note, thin]).text == "Thin. So. The summary adds 1 more such check."


@pytest.mark.parametrize(
    ("figures", "said"),
    [
        ((0.999, 0.99771, 0.99629, 0.99859), "99.77% of 7,000 held-out rows (95% interval 99.63%"),
        ((0.999, 0.998, 0.997, 0.99898), "to 99.898%)"),
        ((0.95, 0.944, 0.938, 0.9497), "to 94.97%)"),
        ((0.9992, 0.9993, 0.998, 0.9997), None),
    ],
)
def test_coverage_below_the_request_has_the_digits_to_show_it(figures, said):
    coverage = Coverage(figures[0], 7000, *figures[1:])
    evidence = measured(part_rules(coverage), parts())
    found = {each.id: each.text for each in findings(evidence)}
    assert said in found["low-coverage"] if said else "low-coverage" not in found


def test_no_data_no_labels_and_an_undecided_interval_are_thin():
    undecided = sample(faults=20, shift=9.0)
    undecided[0][-11:] = 0.0
    for verdict, found in (judged(), judged(sample(faults=0)[0]), judged(*undecided)):
        assert (verdict, [*found]) == ("unproven", ["thin-evidence"])


def test_an_edit_is_a_warning_until_the_rules_are_recounted():
    rules = detector()
    edited = rules.with_rules([replace(rules.rules[0], region=box(high=2.6))])
    assert [*judged(*sample(), edited)[1]] == ["edited"]
    recounted = recount(edited, columns(sample(faults=0, seed=1)[0]))
    assert judged(*sample(), recounted) == ("supported", {})


def test_drift_is_judged_on_the_normal_rows():
    X, y = sample()
    assert "drift" in judged(X)[1] and "drift" not in judged(X, y)[1]
    X[:, 1] += 1.2
    assert "More normal rows are rejected for b (" in judged(X, y)[1]["drift"]


def test_a_group_that_fares_worse_is_named_among_several_columns():
    X, y = sample()
    groups = {"line": np.resize([1, 2, 3], 700), "site": np.resize(["north"] * 9 + ["isle"], 700)}
    assert judged(X, y, groups={"line": np.resize([1, 2], 700)}) == ("supported", {})
    # Ten faults cannot show whether the isle's are missed.
    assert judged(X, y, groups=groups) == ("unproven", {})
    X[9:600:40, 2] = 5.0
    found = findings(measured(detector(), columns(X), y, groups, target="normal"))
    (gap,) = (each for each in found if each.id == "subgroup-gap")
    assert gap.title == "Results differ by site" and "for 'isle' (17 of 60 rows)" in gap.text


def test_a_group_that_only_holds_more_faults_is_no_gap():
    X, y = sample()
    sites = np.array(["clean"] * 500 + ["dirty"] * 160 + ["clean"] * 40)
    assert judged(X, y, groups=sites) == ("supported", {})
    assert "subgroup-gap" in judged(X, groups=sites)[1]


def test_a_class_is_judged_alone_and_so_is_its_only_home():
    X = np.zeros((300, 3))
    X[:, 0] = np.repeat([-1.0, 1.0], 150)
    y = np.repeat(["left", "right"], 150)
    rules = learned([("left", box(-2.0, 0.0)), ("right", box(0.5, 2.0))], columns(X * 1.1), y)

    def warnings(groups):
        found = findings(measured(rules, columns(X), y, groups))
        return {each.id: each.text for each in found if each.level != "note"}

    X[200:, 0] = -1.0
    assert "50 of 150 'right' rows" in warnings(None)["weak-detection"]
    gap = warnings(y)["subgroup-gap"]
    assert "66.7% for 'right' (100 of 150 rows), against 0% for the other rows" in gap
    assert "150 rows of 'right' could not be compared" in gap
    assert "100% for 'isle'" in warnings(np.repeat(["main", "isle"], [200, 100]))["subgroup-gap"]


def test_many_like_groups_seldom_show_a_gap():
    rules, gaps = detector(), 0
    for seed in range(100):
        X, y = sample(seed=seed)
        random = np.random.default_rng(seed)
        groups = {"few": random.integers(2, size=700), "many": random.integers(20, size=700)}
        evidence = measured(rules, columns(X), y, groups, target="normal")
        gaps += any(column.clear for column in evidence.subgroups)
    assert gaps <= 5


@pytest.mark.parametrize(("first", "second"), [(0.05, 0.05), (0.3, 0.05), (0.8, 0.97)])
def test_the_interval_of_a_ratio_holds_the_truth(first, second):
    random = np.random.default_rng(0)
    draws = zip(random.binomial(60, first, 1000), random.binomial(400, second, 1000), strict=True)
    limits = [ratio_interval(share(a, 60), share(b, 400)) for a, b in draws]
    assert 0.93 < np.mean([low <= first / second <= high for low, high in limits]) < 0.98


def test_more_comparisons_widen_an_interval():
    one, many = share_among(10, 50, 1), share_among(10, 50, 20)
    assert many.low < one.low < one.high < many.high


def test_only_positive_evidence_is_green():
    X, y = sample()
    good = to_html(detector(), columns(X), y, target="normal", lime=False)
    assert 'class="banner supported"' in good and "False alarms: " in Page(good).text["verdict"]
    assert "more than 50% of the faults" in Page(good).text["verdict"]
    unrun = to_html(detector(), dialect="postgres")
    assert 'class="banner unproven"' in unrun and 'class="good"' not in unrun
    assert "Partial. The SQL for PostgreSQL was not run" in Page(unrun).text["sql-and-python"]
    assert judged(X, y, sql=SqlChoice(dialects=["postgres"]))[0] == "unproven"


def test_many_false_alarms_come_before_one_leaky_rule():
    X, y = sample()
    X[:400, 1], X[-8:] = 9.0, (20.5, 0, 0)
    rules = detector(box(), box(20.0, 21.0))
    first, *others = findings(measured(rules, columns(X), y, target="normal"))
    assert first.title == "Too many false alarms"
    assert any(each.text.endswith("wrong for 8 of 8 rows.") for each in others)


def test_the_worst_answer_makes_the_verdict():
    question = Question("some-id", "Some check")
    fine, unsure = question.no_concern("", 0.1), question.cannot_judge("Title", "")
    bad, failed = question.concern("Title", ""), question.concern("Title", "", level="failure")
    cases = [[], [fine], [fine, unsure], [unsure, bad, fine], [bad, failed]]
    assert [*map(verdict_of, cases)] == ["unproven", "supported", "unproven", "concerns", "failed"]


def test_no_concern_says_how_large_a_defect_it_rules_out_and_more_rows_rule_out_more():
    limits = []
    for rows in (400, 6000):
        X, y = sample(rows, rows // 4)
        verdict, found = answers(detector(), columns(X), y, np.resize([1, 2], len(y)))
        assert verdict == "supported"
        ids = "weak-detection", "false-alarms", "subgroup-gap", "drift"
        limits.append(np.array([found[each].ruled_out for each in ids]))
    assert (limits[0] > limits[1]).all() and (limits[1] > 0).all()


def test_a_group_whose_class_lives_nowhere_else_is_not_cleared():
    """On the isle 26 of 61 answers are wrong, and elsewhere 1 of 60."""
    y = np.repeat(["left", "right", "left"], [20, 41, 60])
    X = np.zeros((121, 3))
    X[:, 0] = np.where(y == "left", -1.0, 1.0)
    rules = learned([("left", box(-2.0, 0.0)), ("right", box(0.5, 2.0))], columns(X * 1.1), y)
    X[20:46, 0] = X[-1, 0] = 9.0
    gap = answers(rules, columns(X), y, np.repeat(["isle", "main"], [61, 60]))[1]["subgroup-gap"]
    assert gap.answer == "concern" and "41 rows of 'isle' could not be compared" in gap.text
    assert "42.6% for 'isle' (26 of 61 rows), against 1.7% for the other rows" in gap.text


@pytest.mark.parametrize("favoured", [-1.0, 1.0])
def test_a_group_that_is_pushed_towards_either_class_is_a_gap(favoured):
    """Each group has as many errors, but those of the first all give one answer."""
    y, site = np.resize(["left", "right"], 4000), np.repeat(np.arange(10), 400)
    X = np.zeros((4000, 3))
    X[:, 0] = np.where(y == "left", -1.0, 1.0)
    rules = learned([("left", box(-2.0, 0.0)), ("right", box(0.5, 2.0))], columns(X * 1.1), y)
    X[(site > 0) & (np.arange(4000) % 400 < 80), 0] *= -1
    X[:160, 0] = favoured
    gap = answers(rules, columns(X), y, site)[1]["subgroup-gap"]
    assert gap.answer == "concern" and "30.0% for 0 (120 of 400 rows)" in gap.text
