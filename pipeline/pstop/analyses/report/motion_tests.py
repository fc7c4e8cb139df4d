"""Whether the groups differ in head motion."""

import pandas as pd

from pstop.analyses.behavior.maths.comparisons import compare_groups
from pstop.analyses.behavior.report.tables import effect_size, group_table, overall_tests, statistic
from pstop.analyses.first_level.report.motion import MOTION_MEASURES, quality_measures
from pstop.report.blocks import Table
from pstop.report.groups import group_label
from pstop.report.sources import ReportData
from pstop.report.text import listed, number, p_statement

_LEVEL = 0.05


def compare_motion(sample: ReportData) -> tuple[tuple[Table, ...], tuple[str, ...]]:
    """A table, and the sentence on framewise displacement; neither without groups."""
    if not (sample.levels and sample.fitted):
        return (), ()
    ids = pd.Series([record.visit.participant_id for record in sample.fitted])
    people = quality_measures(sample).filter(MOTION_MEASURES).groupby(ids).mean()
    people = people.loc[:, people.nunique() > 1]
    if people.empty:
        return (), ()
    groups = people.index.to_series().map(sample.groups)
    blocks = None if sample.blocks is None else sample.blocks[people.index]
    found = compare_groups(people, groups, sample.levels, blocks=blocks)
    table = group_table(found.summary, found.tests, sample.levels, measures=False)
    kind = "Welch's" if blocks is None else "Cluster-robust"
    caption = f"Motion by group: mean (SD). {kind} tests compare all groups, uncorrected."
    tables = (Table(caption, table.rename(columns={"Characteristic": "Measure"})),)
    test = overall_tests(found.tests).to_dict("index").get(MOTION_MEASURES[0])
    if test is None or pd.isna(test["p"]):
        return tables, ()
    rows = found.summary[found.summary["variable"] == MOTION_MEASURES[0]].dropna(subset="group")
    means = (
        f"{number(row['mean'], 2)} mm (SD {number(row['sd'], 2)}) in {group_label(row['group'])}"
        for row in rows.to_dict("records")
    )
    verdict = "The groups differed" if test["p"] < _LEVEL else "There was no reliable difference"
    sentence = (
        f"Mean framewise displacement was {listed(means, limit=6)}. {verdict} "
        f"({statistic(test)}, {effect_size(test)}, {p_statement(test['p'])})."
    )
    return tables, (sentence,)
