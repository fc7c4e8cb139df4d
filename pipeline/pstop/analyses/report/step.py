"""The report and the quality pages, built from the files that the other steps wrote."""

from collections.abc import Sequence

from pstop.analyses.first_level.report.quality import QualityPages
from pstop.analyses.report.sections import has_run, report_sections
from pstop.common.processes import map_in_forks
from pstop.report.figures import figure_style
from pstop.report.go_no_go import as_go_no_go, in_no_go_words
from pstop.report.groups import named_groups
from pstop.report.page import Page, write_page
from pstop.report.sources import ReportData, VisitRecord
from pstop.study.cohort import list_exclusions, load_cohort
from pstop.study.families import blocks_of
from pstop.study.job import Job
from pstop.study.participants import read_people
from pstop.study.people import listed_groups
from pstop.study.provenance import pstop_version
from pstop.study.simulated import is_simulated
from pstop.study.study import Study, Visit

_SIMULATED = "These data are simulated. The images hold planted effects, and show no real brain."


def build_report(job: Job, visits: Sequence[Visit]) -> None:
    """Report on whichever analyses have left results."""
    study = job.study
    sample = _load_sample(study, visits)
    banner = _SIMULATED if is_simulated(study.bids_dir, study.derivatives) else None
    dataset = study.bids_dir.resolve().name
    with figure_style(), named_groups(sample.levels, study.settings.report):
        _write_quality_pages(job, sample, banner)
        sections = report_sections(sample)
        page = Page(
            "Go/no-go analysis" if _is_go_no_go(sample) else "Stop-signal analysis",
            f"Dataset “{dataset}”, task “{study.task}”. Made by pstop {pstop_version()}.",
            as_go_no_go(sections) if _is_go_no_go(sample) else sections,
            banner,
        )
        write_page(job.writer, study.outputs, page, job.progress, job.resources)


def _is_go_no_go(sample: ReportData) -> bool:
    return {record.events.paradigm for record in sample.records} == {"go/no-go"}


def _write_quality_pages(job: Job, sample: ReportData, banner: str | None) -> None:
    pages = map_in_forks(QualityPages(sample, banner).render, sample.records, job.resources)
    if _is_go_no_go(sample):
        pages = map(in_no_go_words, pages)
    for done, (record, page) in enumerate(zip(sample.records, pages, strict=True), start=1):
        job.writer.write_text(record.outputs.quality_page, page)
        job.progress("Writing quality pages", done, len(sample.records))


def _load_sample(study: Study, visits: Sequence[Visit]) -> ReportData:
    behaving = load_cohort(study, visits, imaging=False)
    study.settings.report.check_groups(listed_groups(read_people(study), behaving.column))
    used_images = has_run(study, "group") or has_run(study, "prediction")
    imaged = load_cohort(study, visits, imaging=True) if used_images else None
    return ReportData(
        study,
        tuple(VisitRecord.read(study, visit) for visit in visits),
        behaving.participants,
        imaged.participants if imaged else None,
        (imaged or behaving).levels,
        list_exclusions(study, visits, imaging=imaged is not None),
        blocks_of(imaged) if imaged else None,
    )
