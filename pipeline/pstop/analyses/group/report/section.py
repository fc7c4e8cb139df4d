"""The section on maps: an overview, the viewer, figures and cluster tables."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from pstop.analyses.group.report.clusters import cluster_tables
from pstop.analyses.group.report.figures import draw_coverage, draw_map
from pstop.analyses.group.report.stored import GroupMap, GroupMaps
from pstop.analyses.group.report.viewer import build_viewer
from pstop.analyses.group.summary import GroupSummary
from pstop.report.blocks import Block, Plot, Section, Table
from pstop.report.page import Caution, Heading, Link
from pstop.report.text import contrast_title, counted
from pstop.spaces.volume.talairach import LANCASTER_2007

_MAX_FIGURES = 30
_TALAIRACH = "Talairach coordinates came from the icbm2tal transform (Lancaster et al., 2007)."


def maps_section(results: GroupMaps) -> Section:
    summary, painter = results.summary, results.painter
    assert painter
    blocks: list[Block] = [*map(Caution, summary.notes)]
    if results.maps:
        blocks.append(overview_table(results, "clusters", f"at {_threshold(summary)}"))
        if viewer := build_viewer(results, painter):
            blocks += [Heading("Explore the maps"), viewer]
    for place, each in enumerate(results.significant):
        blocks.append(Heading(each.title + ("" if each.test.is_primary else ", exploratory")))
        if place < _MAX_FIGURES:
            caption = (
                f"{each.meaning} Shown at {_threshold(summary)}, by this map's own correction. "
                "The colour bar is grey below the threshold. Positions are in mm."
            )
            blocks.append(Plot(f"map_{each.key}", caption, partial(draw_map, each, results)))
        blocks += cluster_tables(each, results)
    methods, references = [summary.methods], list(summary.references)
    if results.has_talairach:
        methods.append(_TALAIRACH)
        references.append(LANCASTER_2007)
    title = "Maps within a mask" if summary.search_mask else "Whole-brain maps"
    return Section(title, tuple(blocks), (), tuple(methods), tuple(references))


def overview_table(results: GroupMaps, things: str, rule: str) -> Table:
    """For each map, how many `things` pass its own correction, and how many the study's."""
    rows: dict[str, dict[str, Any]] = {}
    order = {test.term: None for test in results.summary.tests}
    for each in sorted(results.maps, key=lambda each: list(order).index(each.test.term)):
        contrast, cell = each.test.contrast, _count(each, results.summary.fwe)
        row = rows.setdefault(contrast, {"Contrast": contrast_title(contrast), "n": each.test.n})
        row[each.term_title] = Link(cell, "#viewer", (each.key,)) if results.viewer else cell
    within = f" within {results.summary.search_mask}" if results.summary.search_mask else ""
    caption = (
        f"The number of {things} that survive{within} {rule}, with each map corrected by itself. "
        "For a primary test, the number that survive the study-wide correction follows in brackets."
    )
    return Table(caption, pd.DataFrame(list(rows.values())))


def _count(each: GroupMap, level: float) -> str:
    if not each.test.is_primary:
        return str(len(each.clusters))
    return f"{len(each.clusters)} ({(each.clusters['p_study'] <= level).sum()})"


def state_limits(results: GroupMaps) -> Iterator[str]:
    """What keeps the maps' findings from meaning what they seem to."""
    summary = results.summary
    if not results.maps:
        yield " ".join(["No map could be tested.", *summary.notes[:3]])
    if results.significant and summary.correction in ("fixed_volume", "monte_carlo"):
        p = pd.concat(each.clusters["p_fwe"] for each in results.significant)
        yield (
            f"The maps' clusters pass a size rule that can admit too many. By permutation, "
            f"{(p <= summary.fwe).sum():,} of the {len(p):,} survive at {summary.fwe:g}."
        )
    null = [each for each in results.maps if each.clusters.empty]
    if powerless := [each for each in null if (each.test.smallest_p or 0) > summary.fwe]:
        yield (
            f"In {counted(len(powerless), 'map')}, there were too few participants or permutations "
            f"for any p to fall below {summary.fwe:g}."
        )


def coverage_blocks(results: GroupMaps) -> tuple[Block, ...]:
    if results.painter is None:
        return ()
    coverage = results.space.read_map(results.outputs.image("coverage"))
    summary, element = results.summary, results.space.element
    size = f" of {summary.voxel_volume_ul:g} µl" if element == "voxel" else ""
    caption = (
        f"The share of participants whose mask holds each {element}. The group analysis used "
        f"{summary.n_voxels:,} {element}s{size}, each covered in at least "
        f"{100 * summary.min_coverage:g}% of them."
    )
    return (Plot("coverage", caption, partial(draw_coverage, coverage, results.painter)),)


def _threshold(summary: GroupSummary) -> str:
    voxels, fwe = f"voxel p < {summary.voxel_p:g}", f"FWE p < {summary.fwe:g}"
    return {
        "cluster_size": f"{voxels} and cluster-size {fwe}",
        "cluster_mass": f"{voxels} and cluster-mass {fwe}",
        "tfce": f"TFCE {fwe}",
        "voxel_fwe": f"voxelwise {fwe}",
        "fdr": f"a false discovery rate of {summary.fwe:g}",
        "monte_carlo": f"{voxels} and a simulated cluster-size {fwe}",
        "fixed_volume": f"{voxels} in clusters of at least {summary.min_cluster_ul or 0:g} µl",
    }[summary.correction]
