"""A group's mean time course and its interval, from one participant at a time."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pstop.analyses.first_level.maths.courses import COURSE_TIMES
from pstop.common.arrays import Floats

# Seconds. Measured responses peak well inside this, and their undershoots mostly after it.
PEAK_WINDOW = (2, 8)


class RunningMean:
    """A mean of arrays with gaps, whose interval treats each block of people as independent."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._sums = np.zeros((6, *shape))

    def add_block(self, values: Floats) -> None:
        """`values` is (people, ...), with NaN where a person has none."""
        total, count = np.nansum(values, axis=0), np.isfinite(values).sum(axis=0)
        terms = (total, count, count > 0, total**2, total * count, count**2)
        for running, term in zip(self._sums, terms, strict=True):
            running += term

    @property
    def mean(self) -> Floats:
        total, count = self._sums[:2]
        return np.asarray(total / np.where(count > 0, count, np.nan))

    @property
    def margin(self) -> Floats:
        """Half the width of the 95% interval. With blocks of one person, it is Student's."""
        _, count, blocks, total_squared, product, count_squared = self._sums
        df = np.where(blocks > 1, blocks - 1, np.nan)
        squares = total_squared - 2 * self.mean * product + self.mean**2 * count_squared
        error = np.sqrt(np.maximum(squares, 0) * blocks / df) / np.maximum(count, 1)
        distinct, places = np.unique(df, return_inverse=True)
        return np.asarray(special.stdtrit(distinct, 0.975)[places.reshape(df.shape)] * error)


def peak_places(courses: Floats) -> NDArray[np.intp]:
    """Where each of (..., COURSE_TIMES) is furthest from zero within the `PEAK_WINDOW`."""
    is_inside = (PEAK_WINDOW[0] <= COURSE_TIMES) & (PEAK_WINDOW[1] >= COURSE_TIMES)
    return np.asarray(np.where(is_inside, np.nan_to_num(np.abs(courses)), -1).argmax(axis=-1))


def signed_peaks(courses: Floats) -> Floats:
    return np.take_along_axis(courses, peak_places(courses)[..., None], axis=-1)[..., 0]
