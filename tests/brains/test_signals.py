"""The brains against their definitions."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize

from pstop.analyses.simulation.settings import Brain
from pstop.brains.shapes import SHAPES
from pstop.brains.signals import BRAINS, battery_signal, brain_signal

TIMES = np.arange(0, 40, 0.05)


def trials_at(*onsets, outcome="stop_success", response_time=np.nan):
    columns = {"outcome": outcome, "response_time": response_time, "stop_signal_delay": 0.28}
    return pd.DataFrame({"onset": onsets, **columns})


def test_the_settings_offer_every_brain():
    assert set(get_args(Brain)) == {"varied", *BRAINS}


@pytest.mark.parametrize("brain", BRAINS)
def test_one_stop_trial_peaks_at_the_stated_height(brain):
    assert battery_signal(brain, trials_at(2.03), TIMES).max() == pytest.approx(0.8, rel=0.01)


def test_the_shapes_span_the_measured_range():
    responses = np.array([shape(TIMES) / shape(TIMES).max() for shape in SHAPES.values()])
    peaks, depths = TIMES[responses.argmax(axis=1)], -responses.min(axis=1)
    troughs = TIMES[responses.argmin(axis=1)][depths > 0.01]
    assert peaks.min() <= 2.7 + 1e-9 and peaks.max() >= 6
    assert depths.min() < 0.01 and depths.max() >= 0.35 - 1e-9
    assert troughs.min() <= 7 + 1e-9 and troughs.max() >= 24


def test_the_balloon_equals_scipys_solution_and_saturates():
    def solved(drive, onsets):
        def rates(t, state):
            s, f, v, q = state
            u = drive * sum(onset <= t < onset + 0.5 for onset in onsets)
            extraction = (1 - 0.66 ** (1 / f)) / 0.34
            outflow = v ** (1 / 0.32)
            changes = (f - outflow, f * extraction - outflow * q / v)
            return [u - 0.65 * s - 0.41 * (f - 1), s, *np.divide(changes, 0.98)]

        times = TIMES[:300]
        _, _, v, q = integrate.solve_ivp(
            rates, (0, 15), [0, 1, 1, 1], t_eval=times, max_step=0.05, rtol=1e-6
        ).y
        return 2 * (7 * 0.34 * (1 - q) + 2 * (1 - q / v) + 0.48 * (1 - v))

    drive = optimize.brentq(lambda drive: solved(drive, [0]).max() - 0.8, 0.3, 0.7, xtol=1e-3)
    pair = battery_signal("balloon", trials_at(0, 1.53), TIMES[:300])
    np.testing.assert_allclose(pair, solved(drive, [0, 1.53]), atol=0.015)
    assert pair.max() < 0.95 * (solved(drive, [0]) + solved(drive, [1.53])).max()


def test_habituation_adaptation_and_time_on_task_have_their_stated_sizes():
    def second_trial(brain, trials):
        only_second = np.array([0.0, 1.0])
        return brain_signal(brain, trials, only_second, 0.5, TIMES).sum()

    pair = trials_at(0, 4)
    plain = second_trial("spm", pair)
    assert second_trial("habituation", pair) == pytest.approx(0.7 * plain)
    assert second_trial("adaptation", pair) == pytest.approx((1 - 0.2 / np.e) * plain)
    slow = trials_at(0, 4, outcome="go", response_time=1.0)
    assert second_trial("time_on_task", slow) == pytest.approx(2 * plain, rel=1e-3)
