"""Whether each finding withstands response time, motion, and its most influential person."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pstop.analyses.group.design import Designer
from pstop.analyses.group.maths.design import DesignError, GroupDesign
from pstop.analyses.group.maths.estimates import estimate_term
from pstop.analyses.group.settings import GroupSettings
from pstop.analyses.rois.maths.influence import most_influential
from pstop.analyses.rois.tables import RoiTables
from pstop.common.arrays import Floats

COLUMNS = {
    "contrast": "The first-level contrast",
    "term": "What is tested",
    "roi": "The region, or the cluster as a region",
    "cluster": "The cluster's number in clusters.tsv; n/a for an independent region",
    "check": "go_rt or mean_fd as a further covariate, or influence: without one person",
    "n": "The number of participants in the check",
    "estimate": "The mean, difference or slope in the check; n/a for an F test",
    "retained": "That as a share of the original estimate; for F, the root of the ratio of F",
    "statistic": "t or F in the check; for a cluster, selection inflates it",
    "df": "The error's degrees of freedom",
    "p": "The uncorrected p-value in the check; n/a for a cluster",
    "left_out": "The person whose removal shrinks the effect most",
    "survives": "true if at least half of the effect is retained and it stays significant: at "
    "group.fwe, uncorrected, or for a cluster at group.voxel_p; n/a if the check was impossible",
    "independent": "false for a cluster: the same data chose it, which favours its survival",
    "note": "Why the check could not be made, or could change little",
}
CONFOUNDS = ("go_rt", "mean_fd")
_LEAST_RETAINED = 0.5

Row = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    """A test that passed its own correction, in a region or in a cluster's mean."""

    contrast: str
    term: str
    roi: str
    cluster: int | None = None


class Robustness:
    """`confounds` holds whichever of `CONFOUNDS` are known, each by `participant_id`."""

    def __init__(
        self,
        tables: RoiTables,
        designer: Designer,
        confounds: Mapping[str, pd.Series],
        settings: GroupSettings,
    ) -> None:
        self._tables, self._designer, self._settings = tables, designer, settings
        self._confounds = confounds
        self._designs: dict[tuple[str, str], GroupDesign] = {}

    def table(self, findings: list[Finding]) -> pd.DataFrame:
        rows = [vars(finding) | row for finding in findings for row in self._checks(finding)]
        return pd.DataFrame(rows, columns=list(COLUMNS)).astype({"cluster": "Int64"})

    def _checks(self, finding: Finding) -> Iterator[Row]:
        (values,), design = self._tables.sample(finding.contrast, [finding.roi])
        original, is_cluster = _test(values, design, finding.term), finding.cluster is not None
        # A cluster was chosen for passing voxel_p, so a laxer level would be no check at all.
        is_chosen = is_cluster and original["p"] <= self._settings.voxel_p
        level = self._settings.voxel_p if is_chosen else self._settings.fwe
        checks = {name: self._adjusted(finding, values, design, name) for name in CONFOUNDS}
        checks["influence"] = _without_one(values, design, finding.term)
        for check, row in checks.items():
            if np.isfinite(row.get("p", np.nan) + original["p"]):
                retained = _retained(row, original)
                survives = retained >= _LEAST_RETAINED and row["p"] <= level
                row |= {"retained": retained, "survives": "true" if survives else "false"}
            else:
                row.setdefault("note", "Too few participants have data in the region")
            if is_cluster:
                row["p"] = np.nan
            yield row | {"check": check, "independent": "false" if is_cluster else "true"}

    def _adjusted(self, finding: Finding, values: Floats, design: GroupDesign, name: str) -> Row:
        if name in self._designer.covariates:
            return _test(values, design, finding.term) | {"note": f"The model has {name} already"}
        if name not in self._confounds or self._confounds[name].nunique() < 2:
            return {"note": f"{name} is not known, or is the same for everyone"}
        key = finding.contrast, name
        try:
            if key not in self._designs:
                self._designs[key] = self._designer.design(design.ids, self._confounds[name])
        except DesignError as error:
            return {"note": str(error)}
        adjusted = self._designs[key]
        kept = values[pd.Index(design.ids).get_indexer(pd.Index(adjusted.ids))]
        row = _test(kept, adjusted, finding.term)
        if design.term(finding.term).is_mean:
            row["note"] = "A centred covariate hardly moves a mean"
        return row


def _test(values: Floats, design: GroupDesign, term: str) -> Row:
    found = estimate_term(values[None], design, design.term(term))
    return {name: column[0] for name, column in found.items()} | {"n": np.isfinite(values).sum()}


def _without_one(values: Floats, design: GroupDesign, term: str) -> Row:
    if not np.isfinite(values).any():
        return {}
    person = most_influential(values, design, design.term(term))
    others = np.where(np.arange(len(values)) == person, np.nan, values)
    return _test(others, design, term) | {"left_out": design.ids[person]}


def _retained(row: Row, original: Row) -> float:
    if row["df_term"] > 1:
        return float(np.sqrt(row["statistic"] / original["statistic"]))
    return float(row["estimate"] / original["estimate"])
