"""`p_study`: the primary maps and the primary tests of regions, corrected together."""

import numpy as np
import pandas as pd

from pstop.analyses.group.maths.inference import region_nulls
from pstop.analyses.group.maths.sample import Workers
from pstop.analyses.group.maths.study_wide import Null, StudyNull
from pstop.analyses.group.primary import is_primary
from pstop.analyses.group.stored_nulls import read_nulls
from pstop.analyses.group.summary import GroupSummary
from pstop.analyses.rois.tables import RoiTables
from pstop.common.arrays import Floats
from pstop.study.study import Study

Test = tuple[pd.DataFrame, pd.Index, Floats, list[Null]]  # a table, its rows, their scores, nulls


def with_p_study(
    study: Study, clusters: pd.DataFrame, tests: pd.DataFrame, tables: RoiTables, workers: Workers
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The maps' clusters and the ROI tests, each with the column `p_study`."""
    summary = GroupSummary.read(study.outputs.summary("group"))
    is_fdr = summary.correction == "fdr"
    clusters, tests = clusters.copy(), tests.copy()
    clusters.insert(list(clusters).index("p_fwe") + 1, "p_study", np.nan)
    tests.insert(list(tests).index("p_corrected") + 1, "p_study", np.nan)
    primary = _maps(study, summary, clusters) + _regions(study, tests, tables, workers, is_fdr)
    joint = None if is_fdr else StudyNull([nulls for *_, nulls in primary])
    for table, rows, scores, nulls in primary:
        own_column = "p_corrected" if table is tests else "p_fdr" if is_fdr else "p_fwe"
        own = table.loc[rows, own_column].to_numpy(float)
        # FDR makes no draws, so each test gets an equal share of the level.
        p = own * len(primary) if joint is None else joint.p_values(nulls, scores)
        table.loc[rows, "p_study"] = np.clip(p, own, 1)
    return clusters.drop(columns="score"), tests


def _maps(study: Study, summary: GroupSummary, clusters: pd.DataFrame) -> list[Test]:
    nulls, primary = read_nulls(study.outputs), []
    for place, test in enumerate(summary.tests):
        if test.is_primary:
            own = clusters[
                (clusters["contrast"] == test.contrast) & (clusters["term"] == test.term)
            ]
            scores = own["score"].to_numpy(float)
            primary.append((clusters, own.index, scores, nulls.get(place, [])))
    return primary


def _regions(
    study: Study, tests: pd.DataFrame, tables: RoiTables, workers: Workers, is_fdr: bool
) -> list[Test]:
    primary = []
    tested = tests[tests["group"].isna() & tests["p"].notna()]
    for key, own in tested.groupby(["contrast", "term"], sort=False):
        contrast, name = map(str, key)
        values, design = tables.sample(contrast, list(own["roi"]))
        term = design.term(name)
        if is_primary(study.settings, contrast, term):
            scores, nulls = np.empty(0), list[Null]()
            if not is_fdr:
                scores, nulls = region_nulls(values, design, term, study.settings.group, workers)
            primary.append((tests, own.index, scores, nulls))
    return primary
