"""The ROI step: each person's mean effect in each region, and the tests on those means."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pstop.analyses.group.design import Designer
from pstop.analyses.group.loading import Loader
from pstop.analyses.group.results import COLUMNS as CLUSTER_COLUMNS
from pstop.analyses.group.summary import GroupSummary
from pstop.analyses.rois import robustness
from pstop.analyses.rois.robustness import Finding, Robustness
from pstop.analyses.rois.settings import RoiSettings
from pstop.analyses.rois.study_wide import with_p_study
from pstop.analyses.rois.summary import RoiInfo, RoiSummary
from pstop.analyses.rois.tables import COLUMNS, RoiTables, RoiValues
from pstop.common.progress import no_progress
from pstop.common.results import read_result
from pstop.common.threads import worker_threads
from pstop.errors import InputError
from pstop.spaces.base import Elements, Roi, Space, members_by_label
from pstop.study.cohort import Cohort, load_cohort
from pstop.study.job import Job
from pstop.study.maps import ParticipantMaps
from pstop.study.study import Study, Visit

MAX_CLUSTER_REGIONS = 20  # for each contrast and term

# UPE is P(stop) on a go trial, and one minus P(stop) on a stop trial.
_UPE_BY_TRIAL_TYPE = {
    "goUpe": ("goPstop", 1),
    "stopSuccessUpe": ("stopSuccessPstop", -1),
    "stopErrorUpe": ("stopErrorPstop", -1),
}
_MEASURES = ("ssrt", "hard_error_rate")
_AVERAGING = (
    "Percent signal change was averaged over the voxels of each region that a participant's mask "
    "covered. A participant with under half of a region's median coverage was left out of its "
    "tests. "
)
_METHODS = (
    "Regions were tested with the design and statistic of the {element}wise tests, unweighted, "
    "with parametric two-sided p-values and Holm's correction across the independent regions. "
    "Where the regions' residuals were clearly skewed, a mean's p-value allowed for it by Hall's "
    "transformation. Each finding was tested again with mean go RT as a covariate, with mean "
    "framewise displacement, and without its most influential participant. "
    "A region's signature was a conjunction in each group: for UPE, a P(stop) slope that is "
    "positive on go and negative on stop trials; for SPE, two negative slopes and a larger "
    "response to stop than to go trials. Correlations with behaviour were Pearson's, with group "
    "and covariates partialled out."
)
_CLUSTERS = " Clusters found in these data were described and not tested."


def analyse_rois(job: Job, visits: Sequence[Visit]) -> None:
    study, notes = job.study, list[str]()
    cohort = load_cohort(study, visits, imaging=True)
    space, regions = cohort.space, choose_rois(cohort.space, study.settings.rois)
    if not regions and study.settings.rois is None:
        notes.append(
            f"The default ROIs are for MNI space, not {study.space}. Define some in [rois]."
        )
    methods = _METHODS.format(element=space.element)
    clusters, findings = read_result(study.outputs.table("map_clusters")), list[Finding]()
    if space.is_continuous:
        regions += _cluster_regions(cohort, clusters, findings, notes)
        methods = _AVERAGING + methods + _CLUSTERS
    with worker_threads(job.resources) as pool:
        loader = Loader(pool, job.resources, None, job.progress)
        values = measure_rois(cohort, cohort.ids, study.settings.contrasts, regions, loader)
    for name, (slope, sign) in _UPE_BY_TRIAL_TYPE.items():
        values.psc.setdefault(name, sign * values.psc[slope])
    notes += [
        f"No participant has data in the ROI {region.name}."
        for region, coverage in zip(regions, values.coverage, strict=True)
        if not coverage.any()
    ]
    if regions and isinstance(study.settings.group.sessions, tuple):
        notes.append(
            "ROI values are session {} minus session {}. A signature describes that change, and "
            "behaviour is pooled over both sessions.".format(*study.settings.group.sessions)
        )
    designer = Designer(cohort)
    tables = RoiTables(values, designer, study.settings.group.fwe)
    with worker_threads(job.resources) as pool:
        workers = Loader(pool, job.resources, None, no_progress).workers("")
        tests = tables.tests(study.settings)
        clusters, tests = with_p_study(study, clusters, tests, tables, workers)
    job.writer.write_table(study.outputs.table("clusters"), clusters, CLUSTER_COLUMNS)
    findings += _region_findings(tests, study.settings.group.fwe)
    checks = Robustness(tables, designer, _confounds(cohort), study.settings.group).table(findings)
    job.writer.write_table(study.outputs.table("robustness"), checks, robustness.COLUMNS)
    effect = f"The mean effect in {space.units()}, per unit of the modulator for a slope"
    for name, table in {
        "roi_values": tables.long_values(),
        "roi_tests": tests,
        "roi_signatures": tables.signatures(),
        "roi_correlations": tables.correlations(_behaviour(study, _MEASURES)),
    }.items():
        job.writer.write_table(study.outputs.table(name), table, COLUMNS | {"psc": effect})
    summary = RoiSummary(
        rois=tuple(map(_info, regions)),
        notes=tuple(notes),
        methods=methods if regions else "",
        references=(),
    )
    job.writer.write_json(study.outputs.summary("rois"), summary.model_dump(mode="json"))


def choose_rois(space: Space, settings: Mapping[str, RoiSettings] | None) -> list[Roi]:
    return space.default_rois() if settings is None else space.read_rois(settings)


def _region_findings(tests: pd.DataFrame, level: float) -> list[Finding]:
    found = tests[tests["group"].isna() & (tests["p_corrected"] <= level)]
    return [Finding(*row) for row in found[["contrast", "term", "roi"]].to_numpy().tolist()]


def _confounds(cohort: Cohort) -> dict[str, pd.Series]:
    behaviour = _behaviour(cohort.study, ["go_rt_mean"]).rename(columns={"go_rt_mean": "go_rt"})
    confounds = dict(behaviour.items())
    if "mean_fd" in cohort.participants:
        motion = cohort.participants.set_index("participant_id")["mean_fd"]
        confounds["mean_fd"] = pd.to_numeric(motion, errors="coerce")
    return {str(name): values for name, values in confounds.items()}


def _cluster_regions(
    cohort: Cohort, table: pd.DataFrame, findings: list[Finding], notes: list[str]
) -> list[Roi]:
    outputs, regions = cohort.study.outputs, []
    peaks = table.set_index(["contrast", "term", "cluster"])
    for test in GroupSummary.read(outputs.summary("group")).tests:
        if not test.n_clusters:
            continue
        if test.n_clusters > MAX_CLUSTER_REGIONS:
            notes.append(
                f"Only the {MAX_CLUSTER_REGIONS} largest of the {test.n_clusters} clusters for "
                f"{test.contrast}, term {test.term}, became ROIs."
            )
        path = outputs.image("dseg", contrast=test.contrast, term=test.label)
        clusters = list(members_by_label(cohort.space.read_map(path)).items())
        for number, voxels in clusters[:MAX_CLUSTER_REGIONS]:
            x, y, z = (float(peaks[axis][test.contrast, test.term, number]) for axis in "xyz")
            name = f"{test.contrast}_{test.label}_{number}"
            definition = f"cluster {number} of {test.contrast}, term {test.term}"
            regions.append(Roi(name, definition, voxels, (x, y, z), is_independent=False))
            findings.append(Finding(test.contrast, test.term, name, number))
    return regions


def measure_rois(
    source: ParticipantMaps,
    people: list[str],
    contrasts: Sequence[str],
    regions: list[Roi],
    loader: Loader,
) -> RoiValues:
    names = [region.name for region in regions]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two ROIs are called {repeated[0]!r}. Rename one under [rois].")
    sizes = np.array([len(region.members) for region in regions], int)
    members = np.concatenate([np.empty(0, int), *(region.members for region in regions)])
    used, columns = np.unique(members, return_inverse=True)
    summing = sparse.csr_array(
        (np.ones(len(columns)), columns, np.cumsum([0, *sizes])), shape=(len(regions), len(used))
    )
    mask = np.zeros(source.space.shape, bool)
    mask.flat[used] = True
    elements = Elements(source.space, mask)

    def measure(person: str) -> NDArray[np.float64]:
        """(contrasts + 1, regions): the means, then the coverage."""
        maps = source.read_person(person, contrasts, elements).T
        counts = summing @ np.isfinite(maps)
        means = (summing @ np.nan_to_num(maps)) / np.where(counts > 0, counts, np.nan)
        return np.vstack([means.T, counts.max(axis=1) / np.maximum(sizes, 1)])

    *means, coverage = np.stack(list(loader.each("Measuring ROIs", measure, people)), axis=2)
    psc = dict(zip(contrasts, means, strict=True))
    is_independent = np.array([region.is_independent for region in regions], bool)
    return RoiValues(names, is_independent, people, psc, coverage)


def _behaviour(study: Study, measures: Sequence[str]) -> pd.DataFrame:
    path = study.outputs.table("behavior")
    if not path.exists():
        return pd.DataFrame()
    return read_result(path).set_index("participant_id").filter(measures).astype(float)


def _info(region: Roi) -> RoiInfo:
    return RoiInfo(
        name=region.name,
        definition=region.definition,
        n_voxels=len(region.members),
        independent=region.is_independent,
        center=region.center,
    )
