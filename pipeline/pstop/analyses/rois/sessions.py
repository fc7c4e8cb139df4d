"""Each session's ROI values, and how well they repeat."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from pstop.analyses.group.loading import Loader
from pstop.analyses.rois.maths.reliability import intraclass_correlations, usual_sessions
from pstop.analyses.rois.values import COLUMNS as VALUE_COLUMNS
from pstop.analyses.rois.values import RoiValues, measure_rois
from pstop.spaces.base import Roi
from pstop.study.cohort import Cohort
from pstop.study.job import Job

COLUMNS = VALUE_COLUMNS | {
    "session": "The session",
    "sessions": "The sessions that are compared",
    "n": "The number of participants with a value in each of them",
    "icc": "ICC(3,1), the consistency of one session's value, over all groups",
    "ci_low": "The lower end of its 95% confidence interval",
    "ci_high": "The upper end of its 95% confidence interval",
    "icc_agreement": "ICC(2,1), which also counts a shift between sessions as disagreement",
}


def write_sessions(job: Job, cohort: Cohort, regions: list[Roi], loader: Loader) -> None:
    """Write roi_sessions.tsv and roi_reliability.tsv, if anyone has several sessions."""
    if not regions or all(len(own) < 2 for own in cohort.members.values()):
        return
    labels = sorted(
        {member.visit.session or "" for own in cohort.members.values() for member in own}
    )
    contrasts = job.study.settings.contrasts
    sessions = {}
    for label in labels:
        own = _of_session(cohort, label)
        sessions[label] = measure_rois(own, list(own.members), contrasts, regions, loader)

    def long_values() -> Iterator[pd.DataFrame]:
        for label, values in sessions.items():
            for table in values.tables(cohort.participants):
                table.insert(1, "session", label or None)
                yield table

    outputs = job.study.outputs
    job.writer.write_tables(outputs.table("roi_sessions"), long_values(), COLUMNS)
    blocks = (_reliability(sessions, cohort.ids, name) for name in contrasts)
    job.writer.write_tables(outputs.table("roi_reliability"), blocks, COLUMNS)


def _of_session(cohort: Cohort, label: str) -> Cohort:
    """The same cohort, as if it had this session alone."""
    settings = cohort.study.settings
    group = settings.group.model_copy(update={"sessions": None})
    members = {
        person: kept
        for person, own in cohort.members.items()
        if (kept := [member for member in own if (member.visit.session or "") == label])
    }
    study = replace(cohort.study, settings=settings.model_copy(update={"group": group}))
    return replace(cohort, study=study, members=members)


def _reliability(sessions: dict[str, RoiValues], people: list[str], contrast: str) -> pd.DataFrame:
    first = next(iter(sessions.values()))
    values = np.full((len(first.names), len(people), len(sessions)), np.nan)
    for place, own in enumerate(sessions.values()):
        columns = pd.Index(people).get_indexer(pd.Index(own.people))
        values[:, columns, place] = np.where(own.is_usable, own.psc[contrast], np.nan)
    is_used = usual_sessions(values)
    used = ", ".join(compress(sessions, is_used))
    labels = {"roi": first.names, "contrast": contrast, "sessions": used}
    return pd.DataFrame(labels | intraclass_correlations(values[..., is_used]))
