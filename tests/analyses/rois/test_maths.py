"""Intervals, intraclass correlations and shifted tests against independent answers."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pstop.analyses.first_level.maths.courses import COURSE_TIMES
from pstop.analyses.rois.maths.courses import RunningMean, signed_peaks
from pstop.analyses.rois.maths.reliability import intraclass_correlations, usual_sessions
from pstop.analyses.rois.maths.signatures import p_beyond

# Shrout and Fleiss's worked example, of six targets and four judges.
RATINGS = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]


def test_intraclass_correlations_match_the_worked_example():
    incomplete = [50, np.nan, 0, 0]
    found = intraclass_correlations(np.array([[*RATINGS, incomplete]], float))
    expected = {"n": 6, "icc": 0.715, "ci_low": 0.342, "ci_high": 0.946, "icc_agreement": 0.290}
    assert {name: value.item() for name, value in found.items()} == pytest.approx(
        expected, abs=1e-3
    )


@settings(max_examples=20, derandomize=True)
@given(st.integers(0, 2**16), st.integers(3, 30), st.floats(-5, 5))
def test_consistency_of_two_sessions_is_their_covariance_over_their_variance(seed, count, shift):
    values = np.random.default_rng(seed).normal(size=(count, 2)) + np.array([0, shift])
    covariance = np.cov(values.T)
    expected = 2 * covariance[0, 1] / covariance.trace()
    assert intraclass_correlations(values[None])["icc"].item() == pytest.approx(expected)


def test_too_few_people_give_no_correlation():
    assert np.isnan(intraclass_correlations(np.arange(4.0).reshape(1, 2, 2))["icc"]).all()


def test_a_running_mean_gives_students_interval_despite_gaps():
    values = np.random.default_rng(0).normal(3, 1, (12, 2))
    values[:5, 1] = np.nan
    running = RunningMean((2,))
    for person in values:
        running.add_block(person[None])
    low, high = stats.ttest_1samp(values, 0, nan_policy="omit").confidence_interval()
    np.testing.assert_allclose(
        [running.mean - running.margin, running.mean + running.margin], [low, high]
    )


def test_families_get_a_cluster_robust_interval():
    rng = np.random.default_rng(0)
    families = rng.integers(8, size=30)
    values = rng.normal(size=8)[families] + rng.normal(size=30)
    running = RunningMean((1,))
    for family in set(families):
        running.add_block(values[families == family, None])
    fit = sm.OLS(values, np.ones(30)).fit(
        cov_type="cluster", cov_kwds={"groups": families}, use_t=True
    )
    assert (running.mean + running.margin).item() == pytest.approx(fit.conf_int()[0, 1])


def test_a_peak_keeps_its_sign_and_is_never_the_undershoot():
    course = -np.exp(-((COURSE_TIMES - 5) ** 2)) + 3 * np.exp(-((COURSE_TIMES - 15) ** 2))
    assert signed_peaks(course) == pytest.approx(-1)


def test_an_effect_beyond_a_bound_is_tested_against_that_bound():
    values = np.random.default_rng(0).normal(-2, 1, 15)
    found = p_beyond(values.mean(), stats.sem(values), 14, np.array([1, np.nan, 5]))
    expected = [stats.ttest_1samp(values, -1).pvalue, stats.ttest_1samp(values, 0).pvalue, 1]
    np.testing.assert_allclose(found, expected)


def test_a_session_that_few_attended_leaves_the_others_their_reliability():
    values = np.random.default_rng(0).normal(size=(2, 20, 3))
    values[:, 3:, 0] = np.nan
    assert usual_sessions(values).tolist() == [False, True, True]
    assert usual_sessions(values[..., :2]).all()
