"""The report's sections in their order, from whichever analyses have left results."""

from dataclasses import replace

from pstop.analyses.behavior.report.section import behavior_section
from pstop.analyses.first_level.report.design import design_section
from pstop.analyses.first_level.report.methods import methods_section
from pstop.analyses.first_level.report.motion import motion_section
from pstop.analyses.group.report.ranked import ranked_section
from pstop.analyses.group.report.section import coverage_blocks, maps_section
from pstop.analyses.group.report.stored import GroupMaps
from pstop.analyses.prediction.report.section import prediction_section
from pstop.analyses.report.data_checks import data_checks_section
from pstop.analyses.report.effects import join_effects, read_effects
from pstop.analyses.report.findings import findings_section
from pstop.analyses.report.motion_tests import compare_motion
from pstop.analyses.report.participants import participants_section
from pstop.analyses.report.robustness import robustness_section
from pstop.analyses.rois.report.section import rois_section
from pstop.report.blocks import Section
from pstop.report.sources import ReportData
from pstop.study.study import Study


def report_sections(sample: ReportData) -> list[Section]:
    """Call it inside `figure_style` and `named_groups`."""
    study, maps = sample.study, None
    if has_run(study, "group"):
        maps = GroupMaps(study.outputs, talairach=study.settings.report.talairach)
    findings = join_effects(read_effects(maps, study.settings.group_contrasts)) if maps else []
    checks = data_checks_section(sample)
    analyses = (
        participants_section(sample),
        behavior_section(study),
        design_section(sample),
        maps and (maps_section(maps) if maps.painter else ranked_section(maps)),
        maps and rois_section(sample, maps),
        robustness_section(findings),
        prediction_section(study),
        _motion_section(sample, maps),
    )
    sections = [section for section in analyses if section]
    summary = findings_section(sample, maps, findings, checks, sections)
    sections = [checks, *sections] if checks else sections
    return [summary, *sections, methods_section(sample, sections)]


def has_run(study: Study, imaging_step: str) -> bool:
    return study.space is not None and study.outputs.summary(imaging_step).exists()


def _motion_section(sample: ReportData, maps: GroupMaps | None) -> Section | None:
    tables, sentences = compare_motion(sample)
    section = motion_section(sample, tables, coverage_blocks(maps) if maps else ())
    return section and replace(section, findings=sentences)
