"""The response's time course, which a fit keeps as its height at a few times."""

import numpy as np
from numpy.typing import ArrayLike

from pstop.common.arrays import Floats

# Both are part of the stored format. The order of types is that of `TRIAL_TYPES`.
KNOTS = np.array([0, 1.5, 3, 4.5, 6, 7.5, 9.5, 12, 15, 19, 24])  # seconds since onset
STORED_COURSES = ("go", "stopSuccess", "stopError")
N_STORED = len(STORED_COURSES) * len(KNOTS)

COURSE_TIMES = np.arange(0, 24.01, 0.5)
COURSES = {
    "go": (1, 0, 0),
    "stopSuccess": (0, 1, 0),
    "stopError": (0, 0, 1),
    "stopMinusGo": (-1, 0.5, 0.5),
}


def time_courses(stored: ArrayLike, times: Floats = COURSE_TIMES) -> dict[str, Floats]:
    """The response to one isolated trial of each type, and `stopMinusGo`.

    Parameters
    ----------
    stored : (..., 33) array
        A fit's stored values, of one voxel or averaged over an ROI. Courses are linear in them,
        so they may be averaged over participants before or after.
    times : (n,) array
        Seconds since the trial's onset, from 0 to 24.

    Returns
    -------
    dict of (..., n) arrays
        Percent signal change at the participant's mean P(stop), for each name in `COURSES`. A
        course is NaN where the participant has too few of the trials that it needs.
    """
    heights = np.asarray(stored, float)
    heights = heights.reshape(*heights.shape[:-1], len(STORED_COURSES), len(KNOTS))
    by_type = np.moveaxis(heights @ _spline_weights(times).T, -2, 0)
    return {
        name: np.sum([w * each for w, each in zip(weights, by_type, strict=True) if w], axis=0)
        for name, weights in COURSES.items()
    }


def _spline_weights(times: Floats) -> Floats:
    """(times, KNOTS) of the natural cubic spline. SciPy's would slow a participant's start-up."""

    def terms(at: Floats) -> Floats:
        return np.column_stack([np.abs(at[:, None] - KNOTS) ** 3, np.ones_like(at), at])

    straight_ends = np.pad(terms(KNOTS)[:, -2:].T, [(0, 0), (0, 2)])
    coefficients = np.linalg.inv(np.vstack([terms(KNOTS), straight_ends]))
    return np.asarray(terms(times) @ coefficients[:, : len(KNOTS)])
