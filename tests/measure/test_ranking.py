"""The statistics of a score, and of a column's shift, against scikit-learn's and scipy's."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from rulebox.measure.drift import stability
from rulebox.measure.ranking import calibration, compare_areas, deciles, roc_curve
from rulebox.measure.shares import FALSE_CONCERNS, share


@pytest.mark.parametrize("digits", [1, 2, 9])
def test_a_scores_statistics_are_those_of_the_libraries_with_ties(digits):
    rng = np.random.default_rng(digits)
    risks = rng.beta(1, 3, 500).round(digits)
    events = rng.random(500) < risks
    separation = stats.ks_2samp(risks[events], risks[~events]).statistic
    assert roc_curve(risks, events).separation == pytest.approx(separation)
    assert calibration(risks, events).brier == pytest.approx(
        metrics.brier_score_loss(events, risks)
    )
    observed, predicted = calibration_curve(events, risks, n_bins=10, strategy="quantile")
    found = deciles(risks, events)
    assert [each.risk for each in found] == pytest.approx(predicted)
    assert [each.events.share.value for each in found] == pytest.approx(observed)


def test_a_shares_interval_is_scipys():
    limits = stats.binomtest(26, 61).proportion_ci(method="wilson")
    assert (share(26, 61).low, share(26, 61).high) == pytest.approx(tuple(limits))


def test_the_paired_interval_of_two_areas_holds_their_true_difference():
    rng, positive, held = np.random.default_rng(0), np.arange(300) < 60, []
    truth = stats.norm.cdf(1 / 2) - stats.norm.cdf(1 / 2**0.5)
    for _ in range(300):
        old = rng.normal(positive)
        new = old + rng.normal(size=300)
        change = compare_areas([(old, new, positive)])
        held.append(change.interval[0] <= truth <= change.interval[1])
    assert change.new == pytest.approx(metrics.roc_auc_score(positive, new))
    assert 0.92 < np.mean(held) < 0.98


def test_the_stability_index_is_the_two_divergences_and_is_clear_by_the_g_test():
    then, now = np.array([300.0, 500, 200]), np.array([30.0, 35, 35])
    expected = stats.entropy(then, now) + stats.entropy(now, then)
    for scale in (0.8, 1.0, 1.2):
        index, effect = stability(then * scale, now * scale)
        test = stats.chi2_contingency([then * scale, now * scale], lambda_="log-likelihood")
        assert index == pytest.approx(expected)
        assert effect.clear == (test.pvalue < FALSE_CONCERNS) == (scale > 0.9)
