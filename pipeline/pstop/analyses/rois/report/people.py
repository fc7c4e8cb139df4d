"""Each participant's values in the few regions that the report draws."""

from collections.abc import Collection

import pandas as pd

from pstop.analyses.rois.maths.signatures import PARTS
from pstop.analyses.rois.report.figures import Groups
from pstop.common.results import read_rows
from pstop.report.sources import EVERYONE, ReportData


def read_groups(sample: ReportData, names: Collection[str]) -> dict[str, Groups]:
    """For each of these regions that has data, the people who enter its tests."""
    values = read_rows(sample.study.outputs.table("roi_values"), "roi", names)
    found = {}
    for name, rows in values.groupby("roi"):
        coverage = rows.drop_duplicates("participant_id")["coverage"]
        rows = rows[rows["coverage"] >= coverage.median() / 2].dropna(subset="psc")
        if len(rows):
            people = rows.pivot(index="participant_id", columns="contrast", values="psc")
            stop_slopes = people.reindex(columns=list(PARTS["stop_slope"]))
            people["stopPstop"] = stop_slopes.mean(axis="columns", skipna=False)
            found[str(name)] = _by_group(sample, people)
    return found


def _by_group(sample: ReportData, people: pd.DataFrame) -> Groups:
    groups = people.index.map(sample.groups)
    return {level: people[groups == level] for level in sample.levels} or {EVERYONE: people}
