"""The largest effect that tissue which learns nothing would leave in each region's tests."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from pstop.analyses.first_level.maths.leaks import largest_leaks
from pstop.analyses.group.maths.design import GroupDesign
from pstop.analyses.rois.courses import GroupCourses, Level
from pstop.analyses.rois.values import UPE_BY_TRIAL_TYPE
from pstop.common.arrays import Floats
from pstop.study.cohort import Cohort
from pstop.study.summaries import FitSummary


class Leaks:
    """The battery's leaks in each group's designs, scaled to each region's response."""

    def __init__(self, cohort: Cohort, courses: GroupCourses) -> None:
        self._cohort, self._courses = cohort, courses
        self._of_group = cache(self._find)

    def bounds(self, contrasts: Sequence[str], design: GroupDesign, weights: Floats) -> Floats:
        """For the mean of `contrasts`, the bound on the estimate with these (columns,) weights.

        Each person's leak may lie anywhere within their group's bound, since the shape of the
        response can differ with group or with a covariate. So the bounds of two groups add up in
        their difference. The result is (regions,), and NaN where there is no slope or no course.
        """
        slopes = tuple(UPE_BY_TRIAL_TYPE.get(name, (name,))[0] for name in contrasts)
        shares = np.abs(np.linalg.lstsq(design.matrix.T, weights)[0])
        parts = np.array(
            [
                shares[rows].sum() * self._of_group(slopes, level)
                for level, rows in zip(design.levels or (None,), design.groups, strict=True)
            ]
        )
        return np.where(np.isnan(parts).all(axis=0), np.nan, np.nansum(parts, axis=0))

    def _find(self, slopes: tuple[str, ...], level: Level) -> Floats:
        people = self._cohort.participants
        ids = (
            people["participant_id"]
            if level is None
            else people["participant_id"][people["group"] == level]
        )
        fits = [m.fit for person in ids for m in self._cohort.members[person] if m.fit]
        leaks = [leak for slope in slopes if (leak := mean_leaks(fits, slope)) is not None]
        if len(leaks) < len(slopes) or level not in self._courses.responses:
            return np.full(len(self._courses.names), np.nan)
        peaks = self._courses.peak_responses(level)
        return largest_leaks(leaks, peaks, in_percent=self._cohort.space.has_baseline)


def mean_leaks(fits: Sequence[FitSummary], slope: str) -> Floats | None:
    """What each brain of the battery leaves in these fits' mean slope."""
    leaks = [np.array(fit.leaks[slope].split(), float) for fit in fits if slope in fit.leaks]
    return np.mean(leaks, axis=0) if leaks else None
