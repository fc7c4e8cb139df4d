"""Each group's time courses in each region, from what the fits have kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from pstop.analyses.first_level.maths.courses import (
    COURSE_TIMES,
    COURSES,
    N_STORED,
    STORED_COURSES,
    time_courses,
)
from pstop.analyses.first_level.stored import mean_courses
from pstop.analyses.group.design import Designer
from pstop.analyses.group.loading import Loader
from pstop.analyses.rois.maths.courses import RunningMean, signed_peaks
from pstop.analyses.rois.values import RoiValues
from pstop.common.arrays import Floats
from pstop.spaces.base import Roi
from pstop.study.cohort import Cohort

COLUMNS = {
    "roi": "The region of interest, or a cluster",
    "contrast": "The trial type, or stop minus go",
    "group": "The group; n/a where there are no groups",
    "time": "Seconds since the trial's onset",
    "psc": "The group's mean response to one trial, in percent signal change or the series' units",
    "ci_low": "The lower end of its 95% confidence interval at that time",
    "ci_high": "The upper end of its 95% confidence interval at that time",
}

Level = str | None  # None is everyone, in a study without groups


@dataclass(frozen=True)
class GroupCourses:
    """It holds no group where the fits have no courses."""

    names: list[str]
    courses: dict[Level, RunningMean]  # (regions, COURSES, COURSE_TIMES)
    # (regions, stored values), with the sessions of a difference added, since each can leak.
    responses: dict[Level, RunningMean]

    def peak_responses(self, level: Level) -> Floats:
        """(regions, 3): the signed peak after a go trial, a successful stop and a failed stop."""
        courses = time_courses(self.responses[level].mean)
        go, success, error = (signed_peaks(courses[name]) for name in STORED_COURSES)
        # A kind of stop that has too few trials for a course is taken to respond like the other.
        stops = np.column_stack([success, error])
        return np.column_stack([go, np.where(np.isnan(stops), stops[:, ::-1], stops)])

    def tables(self) -> Iterator[pd.DataFrame]:
        """The rows of roi_timecourses.tsv, a group at a time."""
        if not self.courses:
            yield pd.DataFrame(columns=list(COLUMNS))
        keys = {"roi": self.names, "contrast": list(COURSES), "time": COURSE_TIMES.tolist()}
        rows = pd.MultiIndex.from_product(list(keys.values()), names=list(keys)).to_frame(False)
        for level, running in self.courses.items():
            psc, margin = running.mean.ravel(), running.margin.ravel()
            table = rows.assign(group=level, psc=psc, ci_low=psc - margin, ci_high=psc + margin)
            yield table.dropna(subset="psc")[list(COLUMNS)]


def measure_courses(
    cohort: Cohort, designer: Designer, regions: Sequence[Roi], values: RoiValues, loader: Loader
) -> GroupCourses:
    """Of the people who enter each region's tests, so far as coverage decides that."""
    members, places = [region.members for region in regions], pd.Index(values.people)
    table = designer.table.set_index("participant_id")
    kept = {
        person: [(m.visit, m.fit) for m in own if m.fit and m.fit.peak_errors]
        for person, own in cohort.members.items()
    }

    def measure(person: str) -> Floats:
        """(2, regions, stored values): as the sessions are combined, and with positive signs."""
        visits = [visit for visit, _ in kept[person]]
        weights = np.array([weight for _, weight in cohort.weigh_visits(visits)])
        if not len(weights):
            return np.full((2, len(regions), N_STORED), np.nan)
        stored = [mean_courses(cohort.study.outputs_of(v), cohort.space, members) for v in visits]
        combined = np.tensordot([weights, np.abs(weights)], stored, 1)
        return np.where(values.is_usable[:, places.get_loc(person), None], combined, np.nan)

    def block_of(person: str) -> str:
        return person if designer.blocks is None else str(designer.blocks[person])

    found = GroupCourses(values.names, {}, {})
    for level in designer.levels or (None,):
        listed = table.index if level is None else table.index[table["group"] == level]
        people = sorted((person for person in listed if kept.get(person)), key=block_of)
        if not (people and regions):
            continue
        courses = RunningMean((len(regions), len(COURSES), len(COURSE_TIMES)))
        responses = RunningMean((len(regions), N_STORED))
        measured = zip(people, loader.each("Reading time courses", measure, people), strict=True)
        for _, block in groupby(measured, key=lambda pair: block_of(pair[0])):
            signed, unsigned = np.stack([stored for _, stored in block], axis=1)
            courses.add_block(np.stack(list(time_courses(signed).values()), axis=2))
            responses.add_block(unsigned)
        found.courses[level], found.responses[level] = courses, responses
    return found
