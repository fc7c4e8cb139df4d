"""The section on regions of interest."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from pstop.analyses.group.report.stored import GroupMap, GroupMaps
from pstop.analyses.rois.members import read_members
from pstop.analyses.rois.report.figures import MAX_DOTS, Groups, draw_courses, draw_roi
from pstop.analyses.rois.report.peaks import COURSES_OF, Peaks
from pstop.analyses.rois.report.people import read_groups
from pstop.analyses.rois.report.scatters import ScatterPlots
from pstop.analyses.rois.report.signatures import signature_blocks
from pstop.analyses.rois.report.tables import RoiTables, reliability_table
from pstop.analyses.rois.summary import RoiInfo, RoiSummary
from pstop.common.results import read_result
from pstop.common.vocabulary import as_label
from pstop.report.blocks import Block, Paragraph, Plot, Section
from pstop.report.page import Caution, Heading
from pstop.report.sources import ReportData
from pstop.report.text import contrast_title, counted, number, position
from pstop.report.verdicts import model_caveat, state_verdicts
from pstop.spaces.pictures import View

_MAX_CHOSEN, _MAX_CLUSTERS, _MAX_COURSES = 12, 4, 4
_MAX_RANKED = 6  # where a ranked plot has shown every region
_KEY = (
    "In the plots below, dots are participants, bars are unadjusted means, error bars are one "
    "standard error, and bands are 95% intervals. “Stopped” is a successful stop and “Failed” a "
    "failed one. Slopes are weights of the canonical shape."
)
_SLOPE_PANELS = (
    "(B) The P(stop) slope on go trials, on all stop trials and on each kind. (C) The UPE and SPE "
    "slopes, from the second model."
)

Cluster = tuple[GroupMap, dict[Any, Any]]  # a map, and one of its rows in clusters.tsv


def rois_section(sample: ReportData, maps: GroupMaps) -> Section:
    study, in_percent = sample.study, maps.space.has_baseline
    summary = RoiSummary.read(study.outputs.summary("rois"))
    peaks = Peaks(study.outputs, in_percent=in_percent)
    tables = RoiTables(maps, study.settings.group_contrasts, peaks)
    scatters = ScatterPlots(sample, tables, in_percent)
    chosen = [roi for roi in summary.rois if roi.independent]
    drawn = _strongest(chosen, tables, _MAX_CHOSEN if maps.painter else _MAX_RANKED)
    clusters = _drawn_clusters(maps)
    responding = _responding(chosen, clusters, tables, peaks)
    names = {*(roi.name for roi in drawn.values()), *(row["roi"] for _, row in clusters)}
    regions = read_groups(sample, {*names, *responding, *scatters.names})
    plots = _Plots(maps, regions, peaks)

    blocks: list[Block] = [*map(Caution, filter(None, [model_caveat(study), *summary.notes]))]
    blocks += tables.blocks()
    blocks += map(Paragraph, tables.state_signatures())
    if (path := study.outputs.table("roi_reliability")).exists():
        blocks.append(reliability_table(read_result(path), study.settings.group_contrasts))
    if maps.painter:
        blocks += signature_blocks(maps)
    if regions:
        blocks += [Heading("Responses in the regions"), Paragraph(_key(regions))]
        blocks += plots.of_courses(responding)
    if len(drawn) < len(chosen):
        blocks.append(
            Paragraph(
                f"Of {len(chosen):,} regions, the {len(drawn)} with the smallest p values are "
                "drawn. group/roi_values.tsv holds them all."
            )
        )
    blocks += [plots.of_chosen(roi, place) for place, roi in drawn.items() if roi.name in regions]
    blocks += _cluster_blocks(maps, clusters, plots)
    blocks += scatters.blocks(regions, [roi.name for roi in summary.rois])
    methods = (summary.methods,) if summary.methods else ()
    return Section("Regions of interest", tuple(blocks), (), methods, summary.references)


class _Plots:
    def __init__(self, maps: GroupMaps, regions: Mapping[str, Groups], peaks: Peaks) -> None:
        self._members, self._maps = read_members(maps.outputs), maps
        self._regions, self._peaks = regions, peaks
        self._in_percent = maps.space.has_baseline

    def of_courses(self, titles: Mapping[str, str]) -> Iterator[Block]:
        courses, doubts = self._peaks.courses, self._peaks.unidentified
        rows = {title: courses[courses["roi"] == name] for name, title in titles.items()}
        if not rows:
            return
        caption = (
            "Each group's mean response to one trial, with its 95% interval at each time, in the "
            "regions that tell trial types apart most clearly. (A) Go trials. (B) Successful "
            "stops. (C) Failed stops. (D) The mean of B and C, minus A."
        )
        for course, reason in doubts.items():
            yield Caution(f"The time course “{contrast_title(course)}” is unreliable: {reason}.")
        if doubts:
            caption += " * The design cannot identify this course."
        groups = self._regions[next(iter(titles))]
        figure = partial(draw_courses, rows, groups, list(doubts), self._in_percent)
        yield Plot("roi_timecourses", caption, figure)

    def of_chosen(self, roi: RoiInfo, place: int) -> Plot:
        space = self._maps.space
        size = f"; {counted(roi.n_voxels, space.element)}" if space.is_continuous else ""
        caption = f"{roi.name}: {roi.definition.rstrip('.')}{size}."
        # The number keeps apart names that differ only in case or punctuation.
        stem = f"roi{place}_{as_label(roi.name)[:40]}"
        return self._plot(stem, roi.name, roi.name, caption, self._locate(roi))

    def of_cluster(self, each: GroupMap, row: dict[Any, Any]) -> Plot:
        assert self._maps.painter
        peak = np.array([row[axis] for axis in "xyz"])
        inside = each.read_cluster_numbers() == row["cluster"]
        caption = (
            f"Cluster {row['cluster']} of “{each.title}”, with its peak at ({position(peak)}) mm; "
            f"{number(row['volume_ul'], 0)} µl. Selected on these same data.{state_verdicts(row)}"
        )
        location = self._maps.painter.region_view(peak, inside)
        return self._plot(f"cluster_{row['roi']}", row["roi"], _title(row), caption, location)

    def _plot(self, stem: str, name: str, title: str, caption: str, location: View | None) -> Plot:
        courses = self._peaks.courses[self._peaks.courses["roi"] == name]
        first = "(A) The weight of the canonical response to each trial type. "
        if len(courses):
            first = f"(A) Stop minus go over time. {self._peaks.state(name, 'stopMinusGo')}"
        figure = partial(draw_roi, title, self._regions[name], courses, location, self._in_percent)
        return Plot(stem, f"{caption} {first}{_SLOPE_PANELS}", figure)

    def _locate(self, roi: RoiInfo) -> View | None:
        space, painter = self._maps.space, self._maps.painter
        if painter is None:
            return None
        if roi.center:
            return painter.sphere_view(np.array(roi.center), roi.n_voxels)
        inside = np.zeros(space.shape, bool)
        inside.flat[self._members[roi.name]] = True
        positions = space.positions(self._members[roi.name])
        middle = np.linalg.norm(positions - positions.mean(axis=0), axis=1).argmin()
        return painter.region_view(positions[middle], inside)


def _key(regions: Mapping[str, Groups]) -> str:
    if all(len(people) <= MAX_DOTS for groups in regions.values() for people in groups.values()):
        return _KEY
    return f"{_KEY} Dots are thinned evenly to {MAX_DOTS} a group; the rest uses everyone."


def _strongest(rois: list[RoiInfo], tables: RoiTables, limit: int) -> dict[int, RoiInfo]:
    """The regions to draw, by their place among all."""
    numbered = list(enumerate(rois, start=1))
    if len(rois) > limit:
        smallest = tables.tests.groupby("roi")["p"].min()
        numbered.sort(key=lambda pair: smallest.get(pair[1].name, 1))
    return dict(numbered[:limit])


def _drawn_clusters(maps: GroupMaps) -> list[Cluster]:
    """Every map's first cluster comes before any map's second, and differences before means."""
    clusters = [
        (each, row)
        for each in (maps.significant if maps.painter else ())
        for row in each.clusters.dropna(subset="roi").to_dict("records")
    ]
    clusters.sort(key=lambda pair: (pair[0].is_mean, pair[1]["cluster"]))
    differences = sum(not each.is_mean for each, _ in clusters)
    return clusters[: min(_MAX_CHOSEN, max(_MAX_CLUSTERS, differences))]


def _responding(
    rois: list[RoiInfo], clusters: list[Cluster], tables: RoiTables, peaks: Peaks
) -> dict[str, str]:
    """The name and title of the regions whose courses are drawn: findings first, then others."""
    tests = tables.tests[tables.tests["contrast"].isin(COURSES_OF)].sort_values("p")
    passed = tables.passed[tables.passed["contrast"].isin(COURSES_OF)]
    titles = {name: name for name in passed["roi"].unique()[: _MAX_COURSES // 2]}
    titles |= {
        row["roi"]: _title(row) for each, row in clusters if each.test.contrast in COURSES_OF
    }
    titles |= {name: name for name in [*tests["roi"], *(roi.name for roi in rois)]}
    having = set(peaks.table["roi"])
    return dict([pair for pair in titles.items() if pair[0] in having][:_MAX_COURSES])


def _title(row: dict[Any, Any]) -> str:
    return row["label"] if isinstance(row["label"], str) else f"Cluster {row['cluster']}"


def _cluster_blocks(maps: GroupMaps, clusters: list[Cluster], plots: _Plots) -> Iterator[Block]:
    if not clusters:
        return
    yield Heading("Clusters as regions")
    yield Caution(
        "These regions were found in the same data that are plotted, so their effects look larger "
        "than they are, and they have no p values. Use them to see the form of an effect."
    )
    if len(clusters) < (total := sum(each.clusters["roi"].count() for each in maps.significant)):
        yield Paragraph(
            f"{len(clusters)} of {total:,} clusters are drawn. group/roi_values.tsv holds them all."
        )
    for each, row in clusters:
        yield plots.of_cluster(each, row)
