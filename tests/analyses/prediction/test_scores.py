import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr
from scipy.stats import binomtest, mannwhitneyu
from sklearn.metrics import roc_auc_score
from statsmodels.stats import contingency_tables
from statsmodels.stats.proportion import proportion_confint

from pstop.analyses.prediction.maths import scores
from pstop.analyses.prediction.maths.logistic import fit_logistic
from pstop.analyses.prediction.maths.odds import describe_region
from pstop.analyses.prediction.maths.scores import Predictions

IS_CASE = np.arange(88) < 38
seeds = st.integers(0, 10_000)


def predictions(seed, shift=0.2, n_folds=1, repeats=1):
    probability = np.random.default_rng(seed).uniform(0, 0.8, 88) + shift * IS_CASE
    rows = probability.round(1), np.arange(88) % n_folds
    return Predictions(IS_CASE, *(np.tile(row, (repeats, 1)) for row in rows))


@given(seeds)
def test_one_test_sample_matches_the_libraries(seed):
    made = predictions(seed)
    row, n_correct = scores.score(made), int(made.is_correct.sum())
    assert row["auc"] == pytest.approx(roc_auc_score(IS_CASE, made.probability[0]))
    interval = proportion_confint(n_correct, 88, method="wilson")
    assert (row["accuracy_low"], row["accuracy_high"]) == pytest.approx(interval)
    assert row["p_accuracy"] == pytest.approx(binomtest(n_correct, 88, 50 / 88, "greater").pvalue)


def test_the_auc_test_is_mann_whitneys():
    probability = np.random.default_rng(0).random((1, 88))
    row = scores.score(Predictions(IS_CASE, probability, np.zeros((1, 88), int)))
    groups = probability[0, IS_CASE], probability[0, ~IS_CASE]
    test = mannwhitneyu(*groups, use_continuity=False, alternative="greater", method="asymptotic")
    assert row["p_auc"] == pytest.approx(test.pvalue)


@given(seeds)
def test_mcnemar_matches_statsmodels(seed):
    first, second = predictions(seed), predictions(seed + 1, shift=0)
    table = np.bincount(2 * first.is_correct[0] + second.is_correct[0], minlength=4).reshape(2, 2)
    expected = contingency_tables.mcnemar(table, exact=True).pvalue
    assert scores.mcnemar(first, second)["p"] == pytest.approx(expected)
    assert scores.mcnemar(first, first)["p"] == 1


@given(seeds, st.integers(2, 10))
def test_repeats_do_not_narrow_intervals(seed, repeats):
    once, often = (predictions(seed, n_folds=5, repeats=count) for count in (1, repeats))
    assert scores.score(often) == pytest.approx(scores.score(once), nan_ok=True)
    rivals = [predictions(seed + 1, 0, n_folds=5, repeats=count) for count in (1, repeats)]
    assert scores.mcnemar(often, rivals[1]) == pytest.approx(scores.mcnemar(once, rivals[0]))


def test_folds_with_different_base_rates_stay_at_chance():
    fold = np.arange(88) % 5
    training_rate = np.array([IS_CASE[fold != k].mean() for k in fold])
    assert roc_auc_score(IS_CASE, training_rate) < 0.5
    assert Predictions(IS_CASE, training_rate[None], fold[None]).auc == 0.5


@given(seeds)
def test_the_area_under_the_mean_curve_is_the_auc(seed):
    made = predictions(seed, n_folds=5)
    false, true = scores.mean_roc(made.by_fold())
    assert np.trapezoid(true, false) == pytest.approx(made.auc, abs=0.002)


def test_likelihood_ratios_reproduce_the_papers_table():
    """The computational model of Harlé et al. (2015): 11 of 18 cases and 19 of 23 controls."""
    positive = scores.ratio_interval(11 / 18, 18, 4 / 23, 23)
    negative = scores.ratio_interval(7 / 18, 18, 19 / 23, 23)
    assert positive == pytest.approx((3.51, 1.34, 9.21), abs=0.01)
    assert negative == pytest.approx((0.47, 0.26, 0.87), abs=0.01)


def test_perfect_predictions_keep_an_interval():
    row = scores.score(Predictions(IS_CASE, 1.0 * IS_CASE[None], np.arange(88)[None] % 5))
    assert row["auc"] == row["auc_high"] == row["accuracy"] == 1
    assert 0.8 < row["auc_low"] < 1 and 0.8 < row["accuracy_low"] < 1


def test_the_auc_interval_covers_the_truth():
    rng, truth = np.random.default_rng(0), ndtr(1 / np.sqrt(2))
    aucs = [scores.area_under_curve(IS_CASE, rng.normal(IS_CASE)) for _ in range(1000)]
    _, low, high = np.transpose([scores.auc_interval(auc, 38, 50) for auc in aucs])
    assert 0.93 < np.mean((low < truth) & (truth < high)) < 0.975


def test_a_regions_odds_ratio_and_cut_point_are_the_planted_ones():
    rng = np.random.default_rng(0)
    psc = rng.normal(3, 2, 4000)
    is_case = rng.logistic(size=4000) < -1.1 * (psc - 3.6) / 2
    row = describe_region(psc, is_case, bootstraps=200, seed=0)
    assert row["odds_ratio_low"] < np.exp(-1.1) < row["odds_ratio_high"]
    assert row["odds_ratio"] == pytest.approx(np.exp(-1.1), rel=0.1)
    assert row["se"] == pytest.approx(fit_logistic(psc[None, None] / 2, is_case).se[0, 1], rel=0.2)
    assert row["cut_point_z"] == pytest.approx(0.3, abs=0.07)
    assert row["cut_point_psc"] == pytest.approx(3.6, abs=0.14)
    assert row["auc"] == pytest.approx(roc_auc_score(is_case, -psc))
    assert row["accuracy"] == pytest.approx(np.mean((psc < 3.6) == is_case), abs=0.01)


def test_a_region_that_separates_the_outcomes_has_no_odds_ratio():
    assert describe_region(np.arange(88.0), IS_CASE, bootstraps=100, seed=0) == {"auc": 1}


def test_identical_twins_narrow_no_interval():
    probability = np.random.default_rng(0).uniform(0, 0.8, (1, 88)) + 0.2 * IS_CASE
    single = Predictions(IS_CASE, probability, np.zeros((1, 88), int))
    twins = Predictions(
        IS_CASE.repeat(2), probability.repeat(2, 1), np.zeros((1, 176), int), np.arange(176) // 2
    )
    assert scores.score(twins) == pytest.approx(scores.score(single))
