"""The first section: what survives the study-wide correction, behaviour, and then the rest."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from string import ascii_uppercase

from pstop.analyses.group.report.figures import draw_glass
from pstop.analyses.group.report.section import state_limits
from pstop.analyses.group.report.stored import GroupMap, GroupMaps
from pstop.analyses.group.report.terms import term_words
from pstop.analyses.group.summary import GroupSummary
from pstop.analyses.report.effects import TWINS, Finding, Standing
from pstop.analyses.report.participants import state_sample
from pstop.analyses.report.sentences import Sentences, state_others
from pstop.report.blocks import Block, Paragraph, Plot, Section
from pstop.report.page import Caution, Findings, Heading, Statements
from pstop.report.sources import ReportData
from pstop.report.text import counted, listed
from pstop.report.verdicts import model_caveat

_PLACES_IN_FULL = 2  # of one test
_MAX_TESTS = {Standing.STUDY_WIDE: 20, Standing.EXPLORATORY: 8, Standing.WITHIN_BOUND: 4}
_MAX_PANELS = 8


def findings_section(
    sample: ReportData,
    maps: GroupMaps | None,
    findings: Sequence[Finding],
    checks: Section | None,
    sections: Sequence[Section],
) -> Section:
    """What the `checks` of the data found comes first, since it bears on all the rest."""
    of_sections = [Findings(each.title, each.findings) for each in sections if each.findings]
    blocks: list[Block] = [Paragraph(state_sample(sample))]
    if checks and checks.findings:
        blocks.append(Findings(checks.title, checks.findings))
    if maps is None:
        return Section("Findings", (*blocks, *of_sections))
    words = Sentences(sample, maps, findings)
    by_standing = {
        standing: [finding for finding in findings if finding.lead.standing == standing]
        for standing in Standing
    }
    blocks += map(Caution, filter(None, [model_caveat(sample.study), *state_limits(maps)]))
    blocks += _study_wide(by_standing[Standing.STUDY_WIDE], findings, maps, words)
    blocks += of_sections
    blocks.append(Heading("Exploratory"))
    if exploratory := by_standing[Standing.EXPLORATORY]:
        lead = (
            "These pass only the correction for their own map or set of regions. With so many "
            "tests, some will be chance."
        )
        blocks.append(Statements(lead, tuple(_state(exploratory, words.in_brief, 1))))
    else:
        blocks.append(Paragraph("No further effect passed the correction for its own test."))
    if doubtful := by_standing[Standing.WITHIN_BOUND]:
        lead = "These slopes pass a correction, but are no evidence of learning."
        blocks.append(Statements(lead, tuple(_state(doubtful, words.in_brief, 1))))
    return Section("Findings", tuple(blocks))


def _study_wide(
    survivors: list[Finding], findings: Sequence[Finding], maps: GroupMaps, words: Sentences
) -> Iterator[Block]:
    summary = maps.summary
    yield Heading("Primary tests")
    if not summary.primary:
        yield Paragraph("No primary test could be made.")
        return
    yield Paragraph(_state_scope(maps))
    if survivors:
        items = _state(survivors, words.in_full, _PLACES_IN_FULL)
        yield Statements("These effects survive it.", tuple(items))
    passed = [f.lead for f in findings if f.lead.row["p_study"] <= summary.fwe]
    kinds = {effect.words.kind for effect in passed}
    if not passed:
        yield Paragraph("Nothing survived it. That does not show that there is no effect.")
    elif not survivors:
        yield Paragraph("Nothing survived it that tissue without learning could not give.")
    elif null := list(_null_results(summary, kinds)):
        yield Paragraph(f"No {' and no '.join(null)} survived it.")
    answered = {effect.question[0] for effect in passed}
    silent = dict.fromkeys(c for c, _ in summary.primary if TWINS.get(c, c) not in answered)
    if survivors and silent:
        yield Paragraph(f"No test of {listed(silent)} survived it.")
    yield from _glass_brain(survivors, maps)


def _state_scope(maps: GroupMaps) -> str:
    summary = maps.summary
    contrasts, terms = (dict.fromkeys(names) for names in zip(*summary.primary, strict=True))
    titles = {term: term_words(summary, term).title for term in terms}
    if len(summary.primary) == len(contrasts) * len(terms):
        tests = f"{listed(titles.values())}, for {listed(contrasts)}"
    else:
        tests = listed(f"{titles[term]} for {name}" for name, term in summary.primary)
    where = "over the whole brain and in the ROIs"
    if not maps.space.is_continuous:
        where = f"in {counted(summary.n_voxels, 'region')}"
    elif summary.search_mask:
        where = f"within {summary.search_mask} and in the ROIs"
    origin = " That is the default; group.primary changes it." if summary.primary_is_default else ""
    rate = "false discovery" if summary.correction == "fdr" else "family-wise error"
    return (
        f"The study has {counted(len(summary.primary), 'primary test')}: {tests}.{origin} One "
        f"correction holds the {rate} rate at {summary.fwe:g} across them, {where}."
    )


def _null_results(summary: GroupSummary, found: set[str]) -> Iterator[str]:
    tested = {term_words(summary, term).kind for _, term in summary.primary}
    names = {
        "group": "difference between groups",
        "interaction": "interaction",
        "covariate": "effect of a covariate",
    }
    found = found | {"group"} if "pair" in found else found
    return (name for kind, name in names.items() if kind in tested - found)


def _state(
    findings: Sequence[Finding], describe: Callable[[Finding], str], n_places: int
) -> Iterator[str]:
    """The strongest places of each test in sentences, and its others by name."""
    tests: dict[str, list[Finding]] = {}
    for finding in findings:
        tests.setdefault(finding.lead.title, []).append(finding)
    limit = _MAX_TESTS[findings[0].lead.standing]
    for title, own in list(tests.items())[:limit]:
        yield from map(describe, own[:n_places])
        if others := own[n_places:]:
            yield f"{title}: also {state_others(others)}."
    if len(tests) > limit:
        yield f"The sections below have results of {counted(len(tests) - limit, 'more test')}."


def _glass_brain(survivors: Sequence[Finding], maps: GroupMaps) -> Iterator[Plot]:
    clusters: dict[GroupMap, list[int]] = {}
    for finding in survivors:
        if finding.lead.map:
            clusters.setdefault(finding.lead.map, []).append(finding.lead.row["cluster"])
    if not (clusters and maps.painter and maps.painter.has_glass):
        return
    panels = list(clusters.items())[:_MAX_PANELS]
    titles = " ".join(
        f"({letter}) {each.title}, n = {each.test.n:,}."
        for letter, (each, _) in zip(ascii_uppercase, panels, strict=False)
    )
    caption = (
        "The clusters that survive the study-wide correction, seen through the brain from the "
        f"side, the back and the top. {titles} Colour is the largest |z| along the line of sight, "
        "with its sign, and each bar is grey below the threshold."
    )
    yield Plot("glass_brain", caption, partial(draw_glass, panels, maps))
