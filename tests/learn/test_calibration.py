import numpy as np
import pytest

from rulebox.learn.calibration import (
    align,
    calibration_notes,
    estimate_coverage,
    find_thresholds,
    rows_needed,
)
from rulebox.learn.parameters import Settings


def threshold(scores):
    return find_thresholds(scores[:, None], np.zeros(len(scores), dtype=int), Settings(0))[0]


@pytest.mark.parametrize(("coverage", "rows"), [(0.5, 1), (0.9, 9), (0.95, 19), (0.999, 999)])
def test_rows_needed_is_where_the_warning_stops(coverage, rows):
    assert rows_needed(coverage) == rows
    codes, settings = np.zeros(rows, dtype=int), Settings(0, coverage)
    assert calibration_notes(codes[1:], ["normal"], settings)
    assert not calibration_notes(codes, ["normal"], settings)


@pytest.mark.parametrize(("rows", "covered"), [(19, 19), (39, 38), (40, 39), (99, 95)])
def test_the_threshold_covers_the_asked_share_of_ways_to_hold_one_row_back(rows, covered):
    scores = np.random.default_rng(0).normal(size=rows + 1)
    hits = [s <= threshold(np.delete(scores, at)) for at, s in enumerate(scores)]
    assert sum(hits) == covered


@pytest.mark.parametrize(("out_of_reach", "expected"), [(0, 950), (30, 950), (200, 790)])
def test_rows_out_of_reach_are_made_up_for_but_not_to_the_very_last_row(out_of_reach, expected):
    scores = np.where(np.arange(1000) < 1000 - out_of_reach, np.arange(1000.0), np.inf)
    assert threshold(scores) == pytest.approx(expected)


def test_a_refit_on_another_scale_keeps_the_ranks_of_its_held_out_rows():
    own = np.arange(100.0)[:, None]
    held = np.array([[10], [80], [np.inf]])
    assert align(3 * held, 3 * own, own) == pytest.approx(held)


def test_the_interval_takes_in_what_the_final_rules_do_on_their_own_rows():
    def interval(own):
        found = estimate_coverage(0.95, np.arange(1000) < 950, own=np.arange(1000) < own)
        assert found.estimate == 0.95
        return found.low, found.high

    assert interval(955) == pytest.approx((0.9347, 0.9619), abs=1e-4)
    assert interval(982) == pytest.approx((0.9347, 0.981), abs=1e-4)
    assert interval(942) == pytest.approx((0.9258, 0.9619), abs=1e-4)


def test_the_estimate_counts_each_class_and_omits_one_with_no_rows():
    accepted, codes = np.array([True, True, False, True]), np.array([0, 0, 2, 2])
    coverage = estimate_coverage(0.9, accepted, ["a", "b", "c"], codes)
    assert (coverage.rows, coverage.estimate) == (4, 0.75)
    assert (coverage.low, coverage.high) == pytest.approx((0.3006, 0.9544), abs=1e-4)
    assert [(c.label, c.estimate) for c in coverage.by_class] == [("a", 1.0), ("c", 0.5)]
