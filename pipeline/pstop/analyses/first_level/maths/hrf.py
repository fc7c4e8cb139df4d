"""The haemodynamic response to one trial, and its sum over trials."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pstop.common.arrays import Floats

HRF_SECONDS = 32.0
_STEP = 0.01


@dataclass(frozen=True)
class SampledResponses:
    """Each trial's response at the volumes that it reaches; arrays are (trials, window)."""

    n_volumes: int
    volumes: NDArray[np.intp]
    values: dict[str, Floats]  # by basis function

    def regressor(self, heights: Floats, basis: str = "canonical") -> Floats:
        weights = heights[:, None] * self.values[basis]
        summed = np.bincount(self.volumes.ravel(), weights.ravel(), minlength=self.n_volumes)
        return summed.astype(float)


def sample_responses(
    onsets: Floats, volume_times: Floats, duration: float, extra_basis: tuple[str, ...]
) -> SampledResponses:
    """Responses to trials of one duration, with all times in seconds from the run's start."""
    lags, shapes = trial_responses(duration, extra_basis)
    first = np.searchsorted(volume_times, onsets)
    window = (np.searchsorted(volume_times, onsets + lags[-1]) - first).max(initial=0)
    volumes = first[:, None] + np.arange(window)
    in_scan = volumes < len(volume_times)
    volumes = np.minimum(volumes, len(volume_times) - 1)
    since_onset = volume_times[volumes] - onsets[:, None]
    values = {
        name: np.interp(since_onset, lags, shape, left=0, right=0) * in_scan
        for name, shape in shapes.items()
    }
    return SampledResponses(len(volume_times), volumes, values)


@lru_cache(maxsize=8)
def trial_responses(
    duration: float, extra_basis: tuple[str, ...] = ()
) -> tuple[Floats, dict[str, Floats]]:
    """Times after onset, and each basis function's response to one trial, with a peak of 1.

    The unit peak is what makes a coefficient a percent signal change. Further functions are
    orthogonal to those before them, so the canonical one keeps all that it can explain.
    """
    lags = np.arange(0, HRF_SECONDS + duration + 1, _STEP)
    canonical = _double_gamma(lags)
    impulse_responses = {
        "canonical": canonical,
        # The finite differences that SPM uses.
        "time": canonical - _double_gamma(lags - 1),
        "dispersion": canonical - _double_gamma(lags, dispersion=1.01),
        "undershoot": _gamma_density(lags, 16, 1),
    }
    shapes: dict[str, Floats] = {}
    for name in dict.fromkeys(["canonical", *extra_basis]):
        shape = _sustain(impulse_responses[name], lags, duration)
        for earlier in shapes.values():
            shape = shape - earlier * (earlier @ shape) / (earlier @ earlier)
        shapes[name] = shape / np.abs(shape).max()
    return lags, shapes


def _sustain(impulse_response: Floats, lags: Floats, duration: float) -> Floats:
    if duration < _STEP:
        return impulse_response
    integral = np.cumsum(impulse_response) - impulse_response / 2
    return integral - np.interp(lags - duration, lags, integral, left=0)


def _double_gamma(seconds: Floats, dispersion: float = 1) -> Floats:
    return _gamma_density(seconds, 6 / dispersion, dispersion) - _gamma_density(seconds, 16, 1) / 6


def _gamma_density(seconds: Floats, shape: float, scale: float) -> Floats:
    scaled = np.maximum(seconds, 0) / scale
    density: Floats = scaled ** (shape - 1) * np.exp(-scaled - math.lgamma(shape)) / scale
    return np.where(seconds < HRF_SECONDS, density, 0)
