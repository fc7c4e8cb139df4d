"""Haemodynamic responses to an impulse. None is taken from the first-level model's code."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pstop.common.arrays import Floats

Shape = Callable[[Floats], Floats]  # of seconds since the impulse; the scale is arbitrary
SHAPE_SECONDS = 40


def spm(seconds: Floats) -> Floats:
    """SPM's double gamma."""
    t = np.maximum(seconds, 0)
    gammas = np.exp(-t) * (t**5 / math.factorial(5) - t**15 / math.factorial(15) / 6)
    return np.where(t < 32, gammas, 0)


def glover(seconds: Floats) -> Floats:
    """Glover's auditory response, with a deep and early undershoot."""
    t = np.maximum(seconds, 0)
    peak, dip = ((t / (0.9 * power)) ** power * np.exp(power - t / 0.9) for power in (6, 12))
    return peak - 0.35 * dip


def half_cosines(seconds: Floats, peak: float, trough: float, undershoot: float) -> Floats:
    """Half cosines that join the onset, the peak, the trough and the return to baseline."""
    knots = [0.1 * peak, peak, trough, 2 * trough]
    position = np.interp(seconds, knots, range(4))
    eased = np.floor(position) + (1 - np.cos(np.pi * (position % 1))) / 2
    return np.asarray(np.interp(eased, range(4), [0, 1, -undershoot, 0]))


def log_normals(seconds: Floats, peak: float, trough: float, undershoot: float) -> Floats:
    """Two bumps that are Gaussian in log time, whose tails are longer than a gamma's."""
    log_time = np.log(np.maximum(seconds, 1e-9))
    rise = np.exp(-(((log_time - math.log(peak)) / 0.4) ** 2) / 2)
    dip = np.exp(-(((log_time - math.log(trough)) / 0.22) ** 2) / 2)
    return np.asarray(rise - undershoot * dip)


def abrupt(seconds: Floats) -> Floats:
    """Nothing for 4.4 s, a steep rise and a long decay, like the slowest measured response."""
    t = np.maximum(seconds - 4.4, 0)
    dip = np.exp(-(((seconds - 24) / 6) ** 2) / 2)
    return np.asarray((1 - np.exp(-t / 0.5)) * np.exp(-t / 5) - 0.07 * dip)


# The last seven span the responses measured in the Natural Scenes Dataset: peaks from 2.7 to 6 s,
# and undershoots of up to 35% that arrive from 7 to 24 s.
SHAPES: dict[str, Shape] = {
    "spm": spm,
    "early": lambda seconds: spm(seconds + 0.75),
    "late": lambda seconds: spm(seconds - 1.5),
    "glover": glover,
    "fast": partial(half_cosines, peak=2.7, trough=7, undershoot=0.35),
    "narrow": partial(log_normals, peak=3.3, trough=10, undershoot=0.15),
    "deep": partial(half_cosines, peak=4.5, trough=12, undershoot=0.35),
    "no_undershoot": partial(log_normals, peak=4.5, trough=15, undershoot=0),
    "broad": partial(half_cosines, peak=5.5, trough=17, undershoot=0.1),
    "slow": partial(log_normals, peak=6, trough=24, undershoot=0.2),
    "abrupt": abrupt,
}
