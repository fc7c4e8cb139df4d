"""The ROI step: each person's mean effect in each region, and the tests on those means."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pstop.analyses.first_level.stored import unidentified_courses
from pstop.analyses.group.design import Designer
from pstop.analyses.group.loading import Loader
from pstop.analyses.group.results import COLUMNS as CLUSTER_COLUMNS
from pstop.analyses.group.summary import GroupSummary
from pstop.analyses.rois import robustness, verdicts
from pstop.analyses.rois.choice import choose_rois
from pstop.analyses.rois.courses import COLUMNS as COURSE_COLUMNS
from pstop.analyses.rois.courses import measure_courses
from pstop.analyses.rois.leaks import Leaks
from pstop.analyses.rois.members import encode_members, members_path
from pstop.analyses.rois.methods import describe_rois
from pstop.analyses.rois.robustness import Finding, Robustness
from pstop.analyses.rois.sessions import write_sessions
from pstop.analyses.rois.signature_maps import (
    N_SEARCHES,
    SignatureCluster,
    find_signature_clusters,
    signatures_in_clusters,
    write_signature_maps,
)
from pstop.analyses.rois.study_wide import with_p_study
from pstop.analyses.rois.summary import RoiInfo, RoiSummary
from pstop.analyses.rois.tables import COLUMNS, RoiTables
from pstop.analyses.rois.values import UPE_BY_TRIAL_TYPE, RoiValues, measure_rois
from pstop.common.progress import no_progress
from pstop.common.results import read_result
from pstop.common.threads import worker_threads
from pstop.report.text import listed
from pstop.spaces.base import Roi, members_by_label
from pstop.study.cohort import Cohort, load_cohort
from pstop.study.job import Job
from pstop.study.study import Study, Visit

MAX_CLUSTER_REGIONS = 20  # for each contrast and term

_MEASURES = ("ssrt", "hard_error_rate")
_MAX_NAMED = 100


def analyse_rois(job: Job, visits: Sequence[Visit]) -> None:
    study, notes = job.study, list[str]()
    cohort = load_cohort(study, visits, imaging=True)
    designer, outputs, level = Designer(cohort), study.outputs, study.settings.group.fwe
    clusters, findings = read_result(outputs.table("map_clusters")), list[Finding]()
    regions = _chosen_regions(cohort, notes)
    found, candidates = list[Roi](), list[SignatureCluster]()
    with worker_threads(job.resources) as pool:
        loader = Loader(pool, job.resources, outputs.image("mask").parent, job.progress)
        write_sessions(job, cohort, regions, loader)
        if cohort.space.is_continuous:
            found = _cluster_regions(cohort, clusters, findings, notes)
            candidates = find_signature_clusters(cohort, designer, loader, notes)
        regions += [*found, *(candidate.region for candidate in candidates)]
        values = measure_rois(cohort, cohort.ids, study.settings.contrasts, regions, loader)
        for name, (slope, sign) in UPE_BY_TRIAL_TYPE.items():
            values.psc.setdefault(name, sign * values.psc[slope])
        courses = measure_courses(cohort, designer, regions, values, loader)
        leaks = Leaks(cohort, courses)
        tables = RoiTables(values, designer, leaks, level)
        workers = Loader(pool, job.resources, None, no_progress).workers("")
        tests = tables.tests(study.settings)
        clusters, tests = with_p_study(study, clusters, tests, tables, workers)

    signatures = tables.signatures(N_SEARCHES if cohort.space.is_continuous else 1)
    held = signatures[signatures["p_corrected"] <= level]
    names = _cluster_names(cohort, clusters, findings)
    if cohort.space.is_continuous:
        kept = [c for c in candidates if tables.holds(c.signature, c.region.name, c.level)]
        write_signature_maps(job, cohort.space, designer.levels or (None,), kept)
        held = pd.concat([held, signatures_in_clusters(found, kept)])
    judge = verdicts.Judge(tables, leaks, values.names, held)
    columns = CLUSTER_COLUMNS | verdicts.CLUSTER_COLUMNS
    job.writer.write_table(outputs.table("clusters"), judge.clusters(clusters, names), columns)
    job.writer.write_table(
        outputs.table("roi_tests"), judge.tests(tests), COLUMNS | verdicts.COLUMNS
    )
    job.writer.write_table(outputs.table("roi_signatures"), signatures, COLUMNS)
    job.writer.write_tables(outputs.table("roi_values"), values.tables(designer.table), COLUMNS)
    job.writer.write_tables(outputs.table("roi_timecourses"), courses.tables(), COURSE_COLUMNS)
    correlations = tables.correlations(_behaviour(study, _MEASURES))
    job.writer.write_table(outputs.table("roi_correlations"), correlations, COLUMNS)
    findings += _region_findings(tests, level)
    checks = Robustness(tables, designer, _confounds(cohort), study.settings.group).table(findings)
    job.writer.write_table(outputs.table("robustness"), checks, robustness.COLUMNS)
    notes += _undelivered(values, tests)
    _write_covariates(job, designer)
    job.writer.write_bytes(members_path(outputs), encode_members(regions))
    _write_summary(job, cohort, regions, notes)


def _chosen_regions(cohort: Cohort, notes: list[str]) -> list[Roi]:
    study, space = cohort.study, cohort.space
    regions = choose_rois(space, study.settings.rois, study.settings.group.default_rois)
    if study.settings.rois is not None or not space.is_continuous:
        return regions
    if not regions:
        notes.append(
            f"The default ROIs are for MNI space, not {study.space}. Define some in [rois]."
        )
    coverage = space.read_map(study.outputs.image("coverage")).ravel()
    covered = [roi for roi in regions if coverage[roi.members].max(initial=0) >= 0.5]
    if skipped := [roi.name for roi in regions if roi not in covered]:
        names = listed(skipped, _MAX_NAMED)
        notes.append(f"The images do not cover these default ROIs, which were skipped: {names}.")
    return covered


def _cluster_names(
    cohort: Cohort, clusters: pd.DataFrame, findings: list[Finding]
) -> list[str | None]:
    """The ROI of each row of clusters.tsv. Where regions are the elements, it is that region."""
    if not cohort.space.is_continuous:
        return list(clusters["label"])
    names = {(each.contrast, each.term, each.cluster): each.roi for each in findings}
    keys = clusters[["contrast", "term", "cluster"]].itertuples(index=False, name=None)
    return [names.get(key) for key in keys]


def _undelivered(values: RoiValues, tests: pd.DataFrame) -> list[str]:
    names = np.array(values.names, object)
    has_data = values.coverage.any(axis=1)
    is_tested = np.isin(names, tests["roi"][tests["p"].notna()].unique())
    is_partial = np.median(values.coverage, axis=1) < 0.5
    cases = {
        "No participant has data in these ROIs": ~has_data,
        "Too few participants have data to test these ROIs": has_data & ~is_tested,
        "A typical participant's images cover under half of these ROIs": is_tested & is_partial,
    }
    return [
        f"{words}: {listed(own, _MAX_NAMED)}."
        for words, applies in cases.items()
        if len(own := names[applies & values.is_independent])
    ]


def _write_covariates(job: Job, designer: Designer) -> None:
    """The report draws them, and has only the output folder to go by."""
    about = {"participant_id": "The participant"}
    about |= dict.fromkeys(designer.covariates, "A covariate of the group design")
    job.writer.write_table(
        job.study.outputs.table("covariates"), designer.table[list(about)], about
    )


def _write_summary(job: Job, cohort: Cohort, regions: list[Roi], notes: list[str]) -> None:
    study = job.study
    fits = [member.fit for own in cohort.members.values() for member in own if member.fit]
    has_courses = any(fit.peak_errors for fit in fits)
    if regions and isinstance(study.settings.group.sessions, tuple):
        notes.append(
            "ROI values are session {} minus session {}. A signature describes that change, and "
            "behaviour is pooled over both sessions.".format(*study.settings.group.sessions)
        )
    if regions and not has_courses:
        notes.append(
            "These fits kept no time courses, so the true peaks are unknown, and so is the effect "
            "that tissue without learning would leave. Fit the images again to get both."
        )
    methods, references = describe_rois(regions, cohort.space, has_courses=has_courses)
    summary = RoiSummary(
        rois=tuple(map(_info, regions)),
        notes=tuple(notes),
        methods=methods,
        references=references,
        unidentified=unidentified_courses(fits),
    )
    job.writer.write_json(study.outputs.summary("rois"), summary.model_dump(mode="json"))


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


def _behaviour(study: Study, measures: Sequence[str]) -> pd.DataFrame:
    path = study.outputs.table("behavior")
    if not path.exists():
        return pd.DataFrame()
    return read_result(path).set_index("participant_id").filter(list(measures)).astype(float)


def _info(region: Roi) -> RoiInfo:
    return RoiInfo(
        name=region.name,
        definition=region.definition,
        n_voxels=len(region.members),
        independent=region.is_independent,
        center=region.center,
    )
