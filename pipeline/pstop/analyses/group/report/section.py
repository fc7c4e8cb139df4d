"""The section on whole-brain results: an overview, the viewer, figures and cluster tables."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pstop.analyses.group.report.figures import draw_coverage, draw_map
from pstop.analyses.group.report.stored import GroupMap, GroupMaps
from pstop.analyses.group.report.viewer import build_viewer
from pstop.analyses.group.summary import GroupSummary
from pstop.report.blocks import Block, Plot, Section, Table
from pstop.report.page import Caution, Heading, Link
from pstop.report.text import (
    contrast_title,
    counted,
    number,
    p_statement,
    p_value,
    position,
)
from pstop.spaces.base import UNLABELLED

_MAX_FINDINGS = 10
_MAX_FIGURES = 30
_MAX_CLUSTERS = 100
_OTHER_P = {"p_monte_carlo": "p, simulated", "p_fdr": "p, FDR"}


def maps_section(results: GroupMaps) -> Section:
    summary, painter = results.summary, results.painter
    assert painter
    blocks: list[Block] = [*map(Caution, summary.notes)]
    if results.maps:
        blocks.append(_overview(results))
        if viewer := build_viewer(results, painter):
            blocks += [Heading("Explore the maps"), viewer]
    for place, each in enumerate(results.significant):
        blocks.append(Heading(each.title))
        if place < _MAX_FIGURES:
            caption = f"{each.meaning} Shown at {_threshold(summary)}. Positions are in mm."
            blocks.append(Plot(f"map_{each.key}", caption, draw_map(each, painter)))
        blocks.append(_cluster_table(each))
    findings, methods = tuple(_findings(results)), (summary.methods,)
    return Section("Whole-brain maps", tuple(blocks), findings, methods, summary.references)


def coverage_blocks(results: GroupMaps) -> tuple[Block, ...]:
    if results.painter is None:
        return ()
    coverage = results.space.read_map(results.outputs.image("coverage"))
    summary = results.summary
    caption = (
        "The share of participants whose mask holds each voxel. The group analysis used "
        f"{summary.n_voxels:,} voxels of {summary.voxel_volume_ul:g} µl, each covered in at least "
        f"{100 * summary.min_coverage:g}% of them."
    )
    return (Plot("coverage", caption, draw_coverage(coverage, results.painter)),)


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


def _findings(results: GroupMaps) -> Iterator[str]:
    summary = results.summary
    if not results.maps:
        yield "No whole-brain map could be tested."
        yield from summary.notes[:3]
        return
    yield from map(_state_clusters, results.significant[:_MAX_FINDINGS])
    if (more := len(results.significant) - _MAX_FINDINGS) > 0:
        yield f"The overview lists clusters in {counted(more, 'more map')}."
    if results.significant and summary.correction in ("fixed_volume", "monte_carlo"):
        p = pd.concat(each.clusters["p_fwe"] for each in results.significant)
        yield (
            f"These clusters pass a size rule that can admit too many. By permutation, "
            f"{(p <= summary.fwe).sum():,} of the {len(p):,} survive at {summary.fwe:g}."
        )
    null = [each for each in results.maps if each.clusters.empty]
    if results.significant:
        yield (
            f"Clusters survived in {len(results.significant)} of "
            f"{counted(len(results.maps), 'map')}, each taken by itself at {_threshold(summary)}."
        )
    else:
        yield (
            f"No cluster survived in the {counted(len(null), 'map')} tested, at "
            f"{_threshold(summary)}. That does not show that there is no effect; the viewer holds "
            "the uncorrected maps."
        )
    if powerless := [each for each in null if (each.test.smallest_p or 0) > summary.fwe]:
        yield (
            f"In {counted(len(powerless), 'map')}, there were too few participants or permutations "
            f"for any p to fall below {summary.fwe:g}."
        )


def _state_clusters(each: GroupMap) -> str:
    largest = each.clusters.sort_values("n_voxels", ascending=False).to_dict("records")[0]
    count = len(each.clusters)
    label = f"in {largest['label']} " if _is_labelled(largest) else ""
    return (
        f"{each.title}: {counted(count, 'cluster')}{', which' if count == 1 else '. The largest'} "
        f"{_direction(each, largest['sign'])}. It covers {number(largest['volume_ul'], 0)} µl and "
        f"peaks {label}at ({position(largest[axis] for axis in 'xyz')}) mm, with a z score of "
        f"{number(largest['peak_z'], 1)} ({p_statement(largest['p_fwe'], 'FWE p')}, "
        f"n = {each.test.n:,})."
    )


def _direction(each: GroupMap, sign: int) -> str:
    test = each.test
    if each.is_mean:
        return f"is {'above' if sign > 0 else 'below'} zero"
    if test.statistic == "F":
        return f"differs by {test.term}"
    if each.compared:
        first, second = each.compared
        return f"is {'higher' if sign > 0 else 'lower'} in {first} than in {second}"
    return f"is {'positive' if sign > 0 else 'negative'} for {test.description}"


def _overview(results: GroupMaps) -> Table:
    rows: dict[str, dict[str, Any]] = {}
    for each in sorted(results.maps, key=lambda each: not each.is_mean):
        contrast, count = each.test.contrast, len(each.clusters)
        row = {"Contrast": contrast_title(contrast), "Sample size": each.test.n}
        link = Link(counted(count, "cluster") if count else "none", "#viewer", (each.key,))
        rows.setdefault(contrast, row)[each.term_title] = link
    return Table(
        f"Clusters that survive at {_threshold(results.summary)}. Each map is corrected by itself, "
        f"with no correction across the {counted(len(results.maps), 'map')}.",
        pd.DataFrame(list(rows.values())),
    )


def _cluster_table(each: GroupMap) -> Table:
    rows = []
    for row in each.clusters.head(_MAX_CLUSTERS).to_dict("records"):
        peak = [float(row[axis]) for axis in "xyz"]
        rows.append(
            {
                "Cluster": row["cluster"],
                "Region at the peak": row["label"],
                "Peak (x, y, z)": Link(position(peak), "#viewer", (each.key, *peak)),
                "Peak z": number(row["peak_z"], 2),
                "Voxels": row["n_voxels"],
                "Volume, µl": number(row["volume_ul"], 0),
                "p, FWE": p_value(row["p_fwe"]),
            }
            | {heading: p_value(row[name]) for name, heading in _OTHER_P.items() if name in row}
        )
    caption = f"Clusters of {each.test.contrast}, term {each.test.term}. A peak opens the viewer."
    if len(rows) < len(each.clusters):
        caption += f" group/clusters.tsv holds all {len(each.clusters):,}."
    return Table(caption, pd.DataFrame(rows).dropna(axis="columns", how="all"))


def _is_labelled(row: dict[Any, Any]) -> bool:
    return isinstance(row["label"], str) and row["label"] != UNLABELLED
