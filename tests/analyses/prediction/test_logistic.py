import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from pstop.analyses.prediction.maths.logistic import HUBER_C, Status
from pstop.api.logistic import robust_logistic
from pstop.errors import InputError
from tests.analyses.prediction.helpers import glmrob, need_glmrob


def regressions(seed, n_fits, n_people, n_predictors, tail_df=30):
    rng = np.random.default_rng(seed)
    y = np.arange(n_people) < round(n_people * 38 / 88)
    x = rng.standard_t(tail_df, (n_fits, n_people, n_predictors))
    x[..., 0] += rng.uniform(0, 1.2, (n_fits, 1)) * y
    return x, y


@pytest.mark.parametrize(
    ("n_people", "n_predictors", "tail_df"), [(88, 8, 30), (70, 4, 2), (44, 1, 3), (44, 8, 30)]
)
def test_coefficients_and_errors_match_glmrob(tmp_path, n_people, n_predictors, tail_df):
    need_glmrob()
    x, y = regressions(1, 100, n_people, n_predictors, tail_df)
    coef, se, converged, _ = glmrob(x, y, tmp_path)
    fit = robust_logistic(x, y)
    # R holds log odds within 30, and calls a diverging fit converged when it rests on that limit.
    log_odds = coef[:, :1] + np.einsum("fpk,fk->fp", x, coef[:, 1:])
    diverged = (np.abs(log_odds) > 30).mean(axis=1) > 0.25
    assert np.array_equal(fit.converged, converged & ~diverged)
    assert fit.converged.mean() > 0.7
    gap = np.nanmax(np.abs(np.c_[fit.coef - coef, fit.se - se]))
    print(
        f"{fit.converged.sum()} converge, within {gap:.0e}; {(converged & diverged).sum()} diverge"
    )
    np.testing.assert_allclose(fit.coef[fit.converged], coef[fit.converged], atol=1e-3, rtol=0)
    np.testing.assert_allclose(fit.se[fit.converged], se[fit.converged], atol=1e-3, rtol=0)


@given(st.integers(0, 10_000))
def test_the_estimate_solves_the_estimating_equation(seed):
    (x,), y = regressions(seed, 1, 100, 3, tail_df=4)
    design = np.c_[np.ones(100), x]
    p = expit(design @ robust_logistic(x, y).coef)
    sd = np.sqrt(p * (1 - p))

    def huber(outcome):
        return np.clip((outcome - p) / sd, -HUBER_C, HUBER_C)

    score = design.T @ (sd * (huber(y) - p * huber(1) - (1 - p) * huber(0)))
    np.testing.assert_allclose(score, 0, atol=0.005)


@given(st.integers(0, 10_000), st.floats(-4, 4), st.floats(-50, 50))
def test_units_and_the_coding_of_the_outcome_change_no_z(seed, log_scale, shift):
    x, y = regressions(seed, 3, 80, 2)
    moved = robust_logistic((x + shift) * 10**log_scale, ~y)
    np.testing.assert_allclose(moved.z[:, 1:], -robust_logistic(x, y).z[:, 1:], atol=0.01)


def test_failed_fits_are_marked_and_spare_the_others():
    x, y = regressions(0, 6, 60, 2)
    alone = robust_logistic(x[0], y)
    x[1, :, 0] = y + 0.1 * x[1, :, 0]
    x[2, :, 1] = np.arange(60) < 3  # a level that only cases have
    x[3, :, 1] = 7
    x[4, :, 1] = 2 * x[4, :, 0]
    x[5, 9, 0] = np.nan
    fit = robust_logistic(x, y)
    assert list(fit.status) == [Status.CONVERGED, *[Status.SEPARATED] * 2, *[Status.SINGULAR] * 3]
    assert np.isnan(fit.coef[1:]).all() and np.isnan(fit.se[1:]).all()
    assert np.array_equal(fit.coef[0], alone.coef)


def test_leading_axes_are_kept_on_any_number_of_cores():
    x, y = regressions(0, 3000, 40, 2)
    fit = robust_logistic(x.reshape(30, 100, 40, 2), y.astype(int), n_cpus=2)
    assert fit.coef.shape == fit.se.shape == (30, 100, 3)
    np.testing.assert_array_equal(fit.coef.reshape(-1, 3), robust_logistic(x, y, n_cpus=1).coef)
    assert robust_logistic(x[:0], y).coef.shape == (0, 3)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((6, 1)), [0, 1, 2, 0, 1, 2], "0 and 1"),
        (np.ones((6, 1)), [0, 1, np.nan, 0, 1, 0], "0 and 1"),
        (np.ones((6, 1)), [1] * 6, "0 and 1"),
        (np.ones((6, 1)), ["no", "yes"] * 3, "numbers"),
        (np.ones((1, 6)), [0, 1] * 3, "participants, predictors"),
        (np.ones(6), [0, 1] * 3, "participants, predictors"),
        (np.ones((6, 6)), [0, 1] * 3, "more participants"),
    ],
)
def test_bad_arrays_are_refused(x, y, message):
    with pytest.raises(InputError, match=message):
        robust_logistic(x, y)
