"""The balloon model of Friston et al. (2000), in which responses do not add up linearly."""

from functools import lru_cache

import numpy as np

from pstop.common.arrays import Floats

_STEP = 0.2
_SIGNAL_DECAY, _FLOW_FEEDBACK, _TRANSIT_TIME = 0.65, 0.41, 0.98
_STIFFNESS, _EXTRACTION, _RESTING_VOLUME = 0.32, 0.34, 0.02
_MIN_FLOW = 0.05  # the model has no meaning once flow stops


def balloon_response(onsets: Floats, peaks: Floats, duration: float, times: Floats) -> Floats:
    """Percent signal change at `times`, for trials that alone would reach the heights `peaks`.

    The response saturates, so peaks are held within about -0.8 and 3.8%.
    """
    duration = max(duration, _STEP)
    drives, reached = _calibration(duration)
    edges = np.arange(min(onsets.min(initial=0), times.min()), times.max() + 2 * _STEP, _STEP)
    # The input's running integral is piecewise linear, so steps need not align with onsets.
    heights = np.interp(peaks, reached, drives)
    corners = np.r_[onsets, onsets + duration, edges[0], edges[-1]]
    order = np.argsort(corners)
    levels = np.cumsum(np.r_[heights, -heights, 0, 0][order])
    integral = np.r_[0, np.cumsum(levels[:-1] * np.diff(corners[order]))]
    drive = np.diff(np.interp(edges, corners[order], integral)) / _STEP
    return np.interp(times, edges, _integrate(drive))


@lru_cache(maxsize=8)
def _calibration(duration: float) -> tuple[Floats, Floats]:
    """Inputs, and the signed peak that each gives on its own."""
    drives = np.array([-0.2, -0.1, 0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.8, 1.3, 2])
    drives = drives / min(duration, 2.5)
    pulse = np.clip(duration / _STEP - np.arange(round((duration + 5) / _STEP)), 0, 1)
    responses = [_integrate(drive * pulse) for drive in drives]
    return drives, np.array([each[np.abs(each).argmax()] for each in responses])


def _integrate(drive: Floats) -> Floats:
    """The signal before each step and after the last, by the midpoint method."""
    state = (0.0, 1.0, 1.0, 1.0)
    states = [state]
    for value in drive.tolist():
        state = _advanced(state, _advanced(state, state, value, _STEP / 2), value, _STEP)
        states.append(state)
    _, _, volume, deoxy = np.transpose(states)
    change = (
        7 * _EXTRACTION * (1 - deoxy)
        + 2 * (1 - deoxy / volume)
        + (2 * _EXTRACTION - 0.2) * (1 - volume)
    )
    return np.asarray(100 * _RESTING_VOLUME * change)


State = tuple[float, float, float, float]  # dilating signal, flow, volume, deoxyhaemoglobin


def _advanced(start: State, rates_at: State, drive: float, step: float) -> State:
    signal, flow, volume, deoxy = rates_at
    flow = max(flow, _MIN_FLOW)
    outflow = volume ** (1 / _STIFFNESS)
    extracted = flow * (1 - (1 - _EXTRACTION) ** (1 / flow)) / _EXTRACTION
    return (
        start[0] + step * (drive - _SIGNAL_DECAY * signal - _FLOW_FEEDBACK * (flow - 1)),
        start[1] + step * signal,
        start[2] + step * (flow - outflow) / _TRANSIT_TIME,
        start[3] + step * (extracted - outflow * deoxy / volume) / _TRANSIT_TIME,
    )
