"""The ROI tables, from each person's mean effects."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.group.design import Designer
from pstop.analyses.group.maths.design import DesignError, GroupDesign, Term, build_design
from pstop.analyses.group.maths.estimates import correlate, estimate_term
from pstop.analyses.group.maths.skew import N_PROBES, minds_skew, pooled_skew
from pstop.analyses.group.primary import tested_terms
from pstop.analyses.rois.leaks import Leaks
from pstop.analyses.rois.maths.signatures import PARTS, match_signatures, p_beyond
from pstop.analyses.rois.values import COLUMNS as VALUE_COLUMNS
from pstop.analyses.rois.values import RoiValues
from pstop.common.arrays import Floats
from pstop.common.pvalues import holm
from pstop.config.settings import Settings

COLUMNS = VALUE_COLUMNS | {
    "term": "What is tested: mean, group, a pair of groups, or a covariate",
    "n": "The number of participants with a value",
    "estimate": "The mean, difference or slope, adjusted for covariates; n/a for an F test",
    "se": "Its standard error",
    "ci_low": "The lower end of the uncorrected 95% confidence interval",
    "ci_high": "The upper end of the uncorrected 95% confidence interval",
    "effect_size": "The standardised effect",
    "effect_size_type": "Hedges g, partial r or partial eta squared",
    "statistic": "t where df_term is 1, otherwise F",
    "df_term": "The term's degrees of freedom",
    "df": "The error's degrees of freedom",
    "p": "The uncorrected p-value, two-sided",
    "p_corrected": "The p-value after Holm's correction across the independent regions, and for "
    "a signature across the groups and maps too",
    "p_study": "The p-value corrected over all primary tests, maps and ROIs; n/a for other tests",
    "independent": "false for a cluster found in the same data, which gets no test",
    "go_slope": "The mean P(stop) slope on go trials",
    "stop_slope": "The mean P(stop) slope on successful and failed stop trials",
    "stop_minus_go": "The mean response to stop minus go trials",
    "pattern": "The signature that the signs of the three means fit, significant or not",
    "signature": "The pattern if its corrected p-value is within the FWE level, otherwise none",
    "measure": "The column of behavior.tsv",
    "r": "Pearson's correlation, with group and covariates partialled out",
}
_TESTS = (
    "roi contrast term group n estimate se ci_low ci_high effect_size effect_size_type statistic "
    "df_term df p p_corrected independent"
)
_SIGNATURES = (
    "roi group n go_slope stop_slope stop_minus_go pattern p p_corrected signature independent"
)
_CORRELATIONS = "roi contrast measure group n r ci_low ci_high df p p_corrected independent"
_DESCRIPTIVE = ("n", "group", "estimate", "go_slope", "stop_slope", "stop_minus_go", "pattern", "r")

Block = dict[str, Any]  # columns with one row for each region


class RoiTables:
    """Every test uses the people who have the values that it needs."""

    def __init__(self, values: RoiValues, designer: Designer, leaks: Leaks, level: float) -> None:
        self._leaks = leaks
        self._values, self._designer, self._level = values, designer, level
        self._designs: dict[tuple[object, ...], GroupDesign | None] = {}
        self._samples: dict[str, tuple[Floats, GroupDesign]] = {}  # the last that was asked for

    def sample(self, contrast: str, regions: list[str]) -> tuple[Floats, GroupDesign]:
        """(regions, people) as they are tested, and the design for those people."""
        psc = self._values.psc[contrast]
        if contrast not in self._samples:
            design = self._designer.design(self._values.having(psc))
            self._samples = {contrast: (self._values.for_design(psc, design), design)}
        values, design = self._samples[contrast]
        return values[pd.Index(self._values.names).get_indexer(pd.Index(regions))], design

    def tests(self, settings: Settings) -> pd.DataFrame:
        blocks = []
        for contrast, psc in self._values.psc.items():
            if design := self._design(self._values.having(psc)):
                terms = [(None, term) for term in tested_terms(settings, contrast, design)]
                for level, term in terms + [(v, design.group_mean(v)) for v in design.levels]:
                    labels = {"contrast": contrast, "term": term.name, "group": level}
                    blocks.append(self._block(self._estimate(psc, design, term, level)) | labels)
        return _table(blocks, _TESTS)

    def signatures(self, n_searches: int) -> pd.DataFrame:
        """One correction covers all regions and groups, since any of them could earn the name."""
        blocks = [self._block(found) | {"signature": None} for found in self._signatures.values()]
        table = _table(blocks, _SIGNATURES)
        table["p_corrected"] = np.minimum(n_searches * holm(table["p"].to_numpy(float)), 1)
        signature = table["pattern"].where(table["p_corrected"] <= self._level, "none")
        return table.assign(signature=signature.where(table["p"].notna()))

    def holds(self, signature: str, region: str, level: str | None) -> bool:
        """Whether a region that was chosen for this signature has it beyond the battery's leaks."""
        found, place = self._signatures[level], self._values.names.index(region)
        return bool(found["pattern"][place] == signature and found["p"][place] <= self._level)

    def correlations(self, behaviour: pd.DataFrame) -> pd.DataFrame:
        blocks = []
        levels = [None, *self._designer.levels]
        for contrast, psc in self._values.psc.items():
            people = self._values.having(psc)
            for measure in behaviour:
                for level in levels:
                    if design := self._design(people, behaviour[measure], level):
                        values = self._values.for_design(psc, design)
                        found = correlate(values, design) | {"n": np.isfinite(values).sum(axis=1)}
                        labels = {"contrast": contrast, "measure": measure, "group": level}
                        blocks.append(self._block(found) | labels)
        return _table(blocks, _CORRELATIONS)

    @cached_property
    def _signatures(self) -> dict[str | None, Block]:
        psc = self._values.psc
        parts = {part: np.mean([psc[name] for name in PARTS[part]], axis=0) for part in PARTS}
        design = self._design(self._values.having(np.sum(list(parts.values()), axis=0)))
        if design is None:
            return {}
        return {level: self._signature(parts, design, level) for level in design.levels or (None,)}

    def _signature(self, parts: dict[str, Floats], design: GroupDesign, level: str | None) -> Block:
        term = design.group_mean(level) if level else design.terms[0]
        means, p = {}, []
        for name, part in parts.items():
            found = self._estimate(part, design, term, level)
            means[name] = found["estimate"]
            bound = self._leaks.bounds(PARTS[name], design, term.weights[0])
            beyond = p_beyond(found["estimate"], found["se"], found["df"], bound)
            p.append(np.maximum(found["p"], beyond))
        patterns, conjunction = match_signatures(
            np.column_stack([*means.values()]), np.transpose(p)
        )
        return means | {"n": found["n"], "group": level, "pattern": patterns, "p": conjunction}

    def _estimate(self, psc: Floats, design: GroupDesign, term: Term, level: str | None) -> Block:
        values = self._values.for_design(psc, design)
        rows = design.groups[design.levels.index(level)] if level else slice(None)
        probes, skew = values[self._values.is_independent], 0.0
        if minds_skew(design, term) and len(probes):
            skew = pooled_skew(probes[:: -(-len(probes) // N_PROBES)], design, term)
        counts = np.isfinite(values[:, rows]).sum(axis=1)
        return estimate_term(values, design, term, skew=skew) | {"n": counts}

    def _block(self, found: Mapping[str, Any]) -> Block:
        """Strip all inference from circular regions, and correct across the others."""
        is_independent = self._values.is_independent
        block = {
            name: values if name in _DESCRIPTIVE else _kept_where(values, is_independent)
            for name, values in found.items()
        }
        return block | {
            "roi": self._values.names,
            "p_corrected": holm(block["p"]),
            "independent": np.where(is_independent, "true", "false"),
        }

    def _design(
        self, people: tuple[str, ...], measure: pd.Series | None = None, level: str | None = None
    ) -> GroupDesign | None:
        key = people, None if measure is None else measure.name, level
        if key not in self._designs:
            try:
                self._designs[key] = (
                    self._designer.design(people)
                    if measure is None
                    else _correlation_design(self._designer, people, measure, level)
                )
            except DesignError:
                self._designs[key] = None
        return self._designs[key]


def _correlation_design(
    designer: Designer, people: tuple[str, ...], measure: pd.Series, level: str | None
) -> GroupDesign:
    """The group design with one variance, and the measure as its last column."""
    table = designer.table[designer.table["participant_id"].isin(people)]
    name = f"{measure.name} (behaviour)"
    table = table.assign(**{name: table["participant_id"].map(measure)})
    if level:
        table = table[table["group"] == level]
    covariates = [c for c in designer.covariates if table.dropna()[c].nunique() > 1]
    levels = () if level else designer.levels
    covariates.append(name)
    return build_design(table, levels, covariates, blocks=designer.blocks, pools_variances=True)


def _kept_where(values: NDArray[Any], is_kept: NDArray[np.bool_]) -> NDArray[Any]:
    return np.where(is_kept, values, np.array(None if values.dtype.kind == "U" else np.nan))


def _table(blocks: list[Block], columns: str) -> pd.DataFrame:
    def column(name: str) -> NDArray[Any]:
        parts = [np.broadcast_to(np.array(block[name]), len(block["roi"])) for block in blocks]
        return np.concatenate(parts) if parts else np.empty(0)

    return pd.DataFrame({name: column(name) for name in columns.split()})
