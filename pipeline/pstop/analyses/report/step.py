"""The report and the quality pages, built from the files that the other steps wrote."""

from collections.abc import Sequence

from pstop.analyses.behavior.report.section import behavior_section
from pstop.analyses.first_level.report.design import design_section
from pstop.analyses.first_level.report.methods import methods_section
from pstop.analyses.first_level.report.motion import motion_section
from pstop.analyses.first_level.report.quality import QualityPages
from pstop.analyses.group.report.ranked import ranked_section
from pstop.analyses.group.report.section import coverage_blocks, maps_section
from pstop.analyses.group.report.stored import GroupMaps
from pstop.analyses.prediction.report.section import prediction_section
from pstop.analyses.report.data_checks import data_checks_section
from pstop.analyses.report.participants import participants_section, state_sample
from pstop.analyses.rois.report.section import rois_section
from pstop.common.threads import worker_threads
from pstop.report.blocks import Block, Paragraph, Section
from pstop.report.figures import figure_style
from pstop.report.page import Findings, Page, write_page
from pstop.report.sources import ReportData, VisitRecord
from pstop.study.cohort import list_exclusions, load_cohort
from pstop.study.job import Job
from pstop.study.provenance import pstop_version
from pstop.study.simulated import is_simulated
from pstop.study.study import Study, Visit

_SIMULATED = "These data are simulated. The images hold planted effects, and show no real brain."


def build_report(job: Job, visits: Sequence[Visit]) -> None:
    """Report on whichever analyses have left results."""
    study = job.study
    sample = _load_sample(study, visits)
    banner = _SIMULATED if is_simulated(study.bids_dir, study.derivatives) else None
    _write_quality_pages(job, sample, banner)
    dataset = study.bids_dir.resolve().name
    paradigms = {record.events.paradigm for record in sample.records}
    paradigm = "go/no-go" if paradigms == {"go/no-go"} else "stop-signal"
    with figure_style():
        sections = _sections(sample)
        page = Page(
            f"{paradigm.capitalize()} analysis",
            f"Dataset “{dataset}”, task “{study.task}”. Made by pstop {pstop_version()}.",
            [_findings(sample, sections), *sections, methods_section(sample, sections)],
            banner,
        )
        write_page(job.writer, study.outputs, page, job.progress)


def _write_quality_pages(job: Job, sample: ReportData, banner: str | None) -> None:
    pages = QualityPages(sample, banner)

    def write(record: VisitRecord) -> None:
        job.writer.write_text(record.outputs.quality_page, pages.render(record))

    with worker_threads(job.resources) as pool:
        for done, _ in enumerate(pool.map(write, sample.records), start=1):
            job.progress("Writing quality pages", done, len(sample.records))


def _load_sample(study: Study, visits: Sequence[Visit]) -> ReportData:
    behaving = load_cohort(study, visits, imaging=False)
    used_images = _has_run(study, "group") or _has_run(study, "prediction")
    imaged = load_cohort(study, visits, imaging=True) if used_images else None
    return ReportData(
        study,
        tuple(VisitRecord.read(study, visit) for visit in visits),
        behaving.participants,
        imaged.participants if imaged else None,
        (imaged or behaving).levels,
        list_exclusions(study, visits, imaging=imaged is not None),
    )


def _sections(sample: ReportData) -> list[Section]:
    study = sample.study
    maps = GroupMaps(study.outputs) if _has_run(study, "group") else None
    sections = (
        data_checks_section(sample),
        participants_section(sample),
        behavior_section(study),
        design_section(sample),
        maps and (maps_section(maps) if maps.painter else ranked_section(maps)),
        rois_section(sample, maps) if maps and _has_run(study, "rois") else None,
        prediction_section(study),
        motion_section(sample, coverage_blocks(maps) if maps else ()),
    )
    return [section for section in sections if section]


def _findings(sample: ReportData, sections: list[Section]) -> Section:
    """The brain results lead, since behaviour is the check that the model applies."""
    blocks: list[Block] = [Paragraph(state_sample(sample))]
    for section in sorted(sections, key=lambda section: section.title == "Behaviour"):
        if section.findings:
            blocks.append(Findings(section.title, section.findings))
    return Section("Findings", tuple(blocks))


def _has_run(study: Study, imaging_step: str) -> bool:
    return study.space is not None and study.outputs.summary(imaging_step).exists()
