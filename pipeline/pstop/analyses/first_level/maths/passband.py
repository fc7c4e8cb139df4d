"""Fitting a series that has been filtered, with the degrees of freedom that the filter left.

A low-pass filter leaves fewer independent values than there are volumes, and no ARMA model fits the
cliff in its spectrum. So the series and the filtered design are both reduced to the cosines that
the filter passes, with its gain divided out, and resampled to as many points as there are cosines.
The noise of those samples is ordinary again, and the usual model and degrees of freedom hold.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from pstop.analyses.first_level.maths.design import Filtering, RunFrame
from pstop.common.arrays import Floats
from pstop.common.butterworth import Butterworth

# Dividing by a smaller gain would amplify what denoising put back after the filter.
_LEAST_GAIN = 0.25
_STOPPED_GAIN = 0.01
_MAX_STOPPED_POWER = 0.05  # beside the passband's; real filtered series have about 0.001
_CLIFF = 1e-3
_SHARP_ORDER = 16
# A common band-pass filter. Its gain falls to a quarter near 1.25 times the low-pass cutoff.
_TYPICAL_HIGH_PASS, _TYPICAL_ORDER, _TYPICAL_REACH = 0.01, 2, 1.25


@dataclass(frozen=True, eq=False)
class Passband:
    """Both matrices are (samples, volumes)."""

    of_filtered: Floats  # for a series that has been through the filter
    of_unfiltered: Floats  # applies the filter first
    n_slow: int  # the first cosines, the constant among them, which the filter has removed
    suspected: Floats | None = None  # applies a typical filter in place of an unknown one


@lru_cache(maxsize=4)
def passband(filter_: Butterworth, n_volumes: int, repetition_time: float) -> Passband:
    frequencies = _frequencies(n_volumes, repetition_time)
    gain = filter_.gain(frequencies, repetition_time)
    n_samples = int(np.flatnonzero(gain >= _LEAST_GAIN).max(initial=0)) + 1
    restored = _cosines(n_samples, n_volumes) / np.maximum(gain[:n_samples, None], _LEAST_GAIN)
    reduction = np.sqrt(n_samples / n_volumes) * _cosines(n_samples, n_samples).T @ restored
    n_slow = int((frequencies[:n_samples] < filter_.high_pass).sum())
    return Passband(reduction, _after_filter(reduction, filter_, repetition_time), n_slow)


def unknown_passband(cut: Butterworth, n_volumes: int, repetition_time: float) -> Passband:
    """For a cut from `band_with_signal`. No estimate uses the typical filter; leak bounds do."""
    band = passband(cut, n_volumes, repetition_time)
    typical = Butterworth(_TYPICAL_HIGH_PASS, cut.low_pass / _TYPICAL_REACH, _TYPICAL_ORDER)
    return replace(band, suspected=_after_filter(band.of_filtered, typical, repetition_time))


def filtered_frame(frame: RunFrame, band: Passband) -> RunFrame:
    """The frame of a run's samples, from that of its volumes."""
    n_samples, n_volumes = band.of_filtered.shape
    step = frame.repetition_time * n_volumes / n_samples
    is_cosine = frame.confounds.columns.astype(str).str.fullmatch(r"cosine\d+")
    others = frame.confounds.loc[:, ~is_cosine]
    columns = dict(zip(others, (band.of_unfiltered @ others.to_numpy(float)).T, strict=True))
    slow = _cosines(min(max(band.n_slow, 1 + is_cosine.sum()), n_samples), n_samples)[1:]
    columns |= {f"cosine{index:02d}": cosine for index, cosine in enumerate(slow)}
    # Programs pad a series with multiples of its end values, and no sidecar says which.
    columns |= {"filter_start": band.of_unfiltered[:, 0], "filter_end": band.of_unfiltered[:, -1]}
    censored = np.zeros(n_samples, bool)
    censored[((np.flatnonzero(frame.censored) + 0.5) * n_samples / n_volumes).astype(int)] = True
    return RunFrame(
        frame.label,
        step,
        frame.start_time + (step - frame.repetition_time) / 2,
        pd.DataFrame(columns),
        censored,
        filtering=Filtering(frame.times, band.of_unfiltered, band.suspected),
        has_baseline=frame.has_baseline,
    )


def filter_mismatch(series: Floats, filter_: Butterworth | None, step: float) -> str | None:
    """How the spectrum of (volumes, regions), `step` seconds apart, belies a recorded filter."""
    frequencies = _frequencies(len(series), step)
    power = (_cosines(len(series), len(series)) @ series) ** 2
    if filter_ and filter_.low_pass:
        gain = filter_.gain(frequencies, step)
        stopped = power[(gain < _STOPPED_GAIN) & (frequencies > filter_.low_pass)]
        passed = power[(gain > 0.5) & (frequencies > filter_.low_pass / 2)]
        if min(len(stopped), len(passed)) < 8:
            return None
        if np.median(stopped.mean(axis=0) / passed.mean(axis=0)) > _MAX_STOPPED_POWER:
            return f"has plenty of signal above {filter_.low_pass:g} Hz, where its filter ends"
        if np.median(passed[-8:].mean(axis=0) / power[gain > 0.5].mean(axis=0)) < _CLIFF:
            return f"has no signal just below {filter_.low_pass:g} Hz, which its filter passes"
    elif filter_ and band_with_signal(series, step):
        return "has lost its fast frequencies in every region, and no low-pass filter is recorded"
    return None


def band_with_signal(series: Floats, step: float) -> Butterworth | None:
    """A sharp cut where the spectrum of (volumes, regions) ends, if a filter has ended it.

    The cut only drops frequencies that hold nothing, and so would count as false degrees of
    freedom. What the unknown filter did to the response's shape is left to the shape terms.
    """
    frequencies = _frequencies(len(series), step)
    power = (_cosines(len(series), len(series)) @ series) ** 2
    slow, fast = power[(frequencies > 0.02) & (frequencies < 0.08)], power[-len(power) // 5 :]
    if len(slow) < 8 or not (fast.mean(axis=0) < _CLIFF * slow.mean(axis=0)).all():
        return None
    shares = np.convolve((power / slow.mean(axis=0)).mean(axis=1), np.ones(5) / 5, "same")
    return Butterworth(0, float(frequencies[shares > _LEAST_GAIN**2].max()), _SHARP_ORDER)


def _frequencies(n_volumes: int, repetition_time: float) -> Floats:
    return np.arange(n_volumes) / (2 * n_volumes * repetition_time)


def _cosines(count: int, length: int) -> Floats:
    """The first rows of the orthonormal discrete cosine transform."""
    rows = np.cos(np.outer(np.arange(count), np.pi * (np.arange(length) + 0.5) / length))
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def _after_filter(rows: Floats, filter_: Butterworth, repetition_time: float) -> Floats:
    """`rows @ F`, where F filters a series that is continued at its end values, as in XCP-D."""
    n = rows.shape[1]
    gain = filter_.gain(np.linspace(0, 0.5 / repetition_time, 2 * n + 1), repetition_time)
    spread = np.fft.irfft(np.fft.rfft(rows, 4 * n) * gain, 4 * n)
    inside, after, before = np.split(spread, [n, 5 * n // 2], axis=1)
    inside[:, -1] += after.sum(axis=1)
    inside[:, 0] += before.sum(axis=1)
    return inside.copy()
