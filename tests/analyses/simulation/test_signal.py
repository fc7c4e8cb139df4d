import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from statsmodels.tsa.arima_process import arma_acf

from pstop.analyses.simulation.maths.bold import Phantom, simulate_bold
from pstop.analyses.simulation.maths.motion import simulate_motion
from pstop.analyses.simulation.maths.responses import PlantedResponse
from pstop.analyses.simulation.settings import EffectSettings, NoiseSettings
from pstop.brains.signals import convolve_trials


def percent_signal(noise, n_volumes=300, shape=(12, 13, 14), voxel_size=2):
    phantom = Phantom(np.full(shape, 500, np.float32), np.empty((0, *shape), "f4"), voxel_size)
    still = np.zeros((n_volumes, 6))
    rng = np.random.default_rng(0)
    chunks = simulate_bold(phantom, np.empty((1, n_volumes, 0)), still, noise, rng)
    return np.concatenate(list(chunks)) / 5 - 100


@pytest.mark.parametrize("duration", [0, 0.013, 0.5, 1.3, 8])
def test_a_trial_follows_the_integral_of_the_double_gamma(duration):
    def hrf(t):
        return stats.gamma.pdf(t, 6) - stats.gamma.pdf(t, 16) / 6

    times = np.arange(0, 30, 0.05)
    within = np.linspace(0, duration, 201)
    expected = integrate.trapezoid(hrf(times[:, None] - within), axis=1)
    actual = convolve_trials(np.array([3.0]), np.array([0.7]), duration, times + 3)
    np.testing.assert_allclose(actual, 0.7 * expected / expected.max(), atol=5e-4)


@given(st.floats(-9, 9), st.floats(-9, 9), st.floats(-9, 9))
def test_planted_slopes_are_those_of_the_prediction_errors(p_stop, spe, upe):
    p = np.array([0.2, 0.3, 0.2, 0.3])
    is_stop = np.array([0, 0, 1, 1])
    outcomes = np.where(is_stop, "stop_success", "go")
    trials = pd.DataFrame({"onset": 50.0 * np.arange(4), "outcome": outcomes, "p_stop": p})
    effect = EffectSettings(center=(0, 0, 0), p_stop=p_stop, spe=spe, upe=upe)
    response = PlantedResponse.of(effect, 1, trials, "spm")
    peaks = response.time_course(trials, 0, trials["onset"].to_numpy() + 5)
    expected = p_stop * p + spe * (is_stop - p) + upe * abs(is_stop - p)
    np.testing.assert_allclose(np.diff(peaks)[::2], np.diff(expected)[::2], atol=1e-3)
    assert response.contrasts(trials)["upe"] == pytest.approx(upe, abs=1e-9)


@pytest.mark.parametrize(("ar", "ma"), [(0, 0), (0.6, -0.3), (0.9, -0.5), (0.3, 0.4)])
def test_noise_is_stationary_arma(ar, ma):
    noise = percent_signal(NoiseSettings(sd=1.5, ar=ar, ma=ma, fwhm=0, drift=0))
    assert noise.std() == pytest.approx(1.5, rel=0.01)
    assert noise[0].std() == pytest.approx(1.5, rel=0.05)
    measured = [(noise[lag:] * noise[:-lag]).mean() / noise.var() for lag in (1, 2, 3)]
    np.testing.assert_allclose(measured, arma_acf([1, -ar], [1, ma], 4)[1:], atol=0.01)


def test_noise_has_the_stated_smoothness_and_keeps_its_variance_at_the_edge():
    noise = percent_signal(NoiseSettings(sd=1, ar=0, ma=0, fwhm=6, drift=0), shape=(20, 20, 20))
    inner = noise[:, 4:-4, 4:-4, 4:-4]
    for axis in (1, 2, 3):
        neighbours = 1 - np.diff(inner, axis=axis).var() / (2 * inner.var())
        assert 2 * np.sqrt(-2 * np.log(2) / np.log(neighbours)) == pytest.approx(6, rel=0.02)
    assert noise[:, 0, 0].std() == pytest.approx(1, rel=0.05)


def test_motion_has_the_stated_displacement_and_some_jerks():
    displacement = simulate_motion(20_000, 0.12, np.random.default_rng(0))["framewise_displacement"]
    assert displacement.mean() == pytest.approx(0.12, rel=0.03)
    assert 0.001 < (displacement > 0.9).mean() < 0.01
