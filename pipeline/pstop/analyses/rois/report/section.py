"""The section on regions of interest."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pstop.analyses.group.report.stored import GroupMap, GroupMaps
from pstop.analyses.rois.report.figures import Groups, draw_correlations, draw_roi
from pstop.analyses.rois.report.tables import CORRELATED, RoiTables
from pstop.analyses.rois.summary import RoiInfo, RoiSummary
from pstop.common.results import read_result
from pstop.common.vocabulary import as_label
from pstop.report.blocks import Block, Paragraph, Plot, Section
from pstop.report.page import Caution, Heading
from pstop.report.sources import EVERYONE, ReportData
from pstop.report.text import counted, number, position

_MAX_CHOSEN, _MAX_CLUSTERS, _MAX_SCATTERS = 12, 4, 3
_MAX_RANKED = 6  # where a ranked plot has shown every region
_KEY = (
    "In the plots below, dots are participants, bars are unadjusted means, and error bars are one "
    "standard error. “Stop” is a successful stop and “Fail” a failed one. The UPE slope is the "
    "P(stop) slope on go trials, and its negative on stop trials; “All” is the upe contrast."
)


def rois_section(sample: ReportData, maps: GroupMaps) -> Section:
    outputs = sample.study.outputs
    summary = RoiSummary.read(outputs.summary("rois"))
    tables = RoiTables(maps, sample.study.settings.group_contrasts)
    plots = _Plots(sample, maps)
    chosen = [roi for roi in summary.rois if roi.independent and roi.name in plots.names]
    blocks = (
        *map(Paragraph, summary.notes),
        *tables.blocks(),
        *([Paragraph(_KEY)] if plots.names else []),
        *_chosen_blocks(chosen, tables, plots, _MAX_CHOSEN if maps.painter else _MAX_RANKED),
        *plots.of_correlations(tables.correlations),
        *_cluster_blocks(maps, plots),
    )
    methods = (summary.methods,) if summary.methods else ()
    # Where the regions are the maps, the section on those has stated their tests.
    findings = tuple(tables.findings() if maps.space.is_continuous else tables.state_signatures())
    return Section("Regions of interest", blocks, findings, methods, summary.references)


class _Plots:
    def __init__(self, sample: ReportData, maps: GroupMaps) -> None:
        self._sample, self._maps = sample, maps
        self._in_percent = maps.space.has_baseline
        self._values = read_result(sample.study.outputs.table("roi_values")).dropna(subset="psc")
        self._rows = self._values.groupby("roi").indices
        self.names = set(self._rows)

    def of_chosen(self, roi: RoiInfo, place: int) -> Plot:
        location = None
        if roi.center and self._maps.painter:
            location = self._maps.painter.sphere_view(np.array(roi.center), roi.n_voxels)
        figure = draw_roi(roi.name, self._groups(roi.name), location, self._in_percent)
        space = self._maps.space
        size = f"; {counted(roi.n_voxels, space.element)}" if space.is_continuous else ""
        caption = f"{roi.name}: {roi.definition.rstrip('.')}{size}."
        # The number keeps apart names that differ only in case or punctuation.
        return Plot(f"roi{place}_{as_label(roi.name)[:40]}", caption, figure)

    def of_cluster(self, each: GroupMap, row: dict[Any, Any]) -> Plot:
        name = f"{each.key}_{row['cluster']}"
        assert self._maps.painter
        peak = np.array([row[axis] for axis in "xyz"])
        location = self._maps.painter.region_view(
            peak, each.read_cluster_numbers() == row["cluster"]
        )
        title = row["label"] if isinstance(row["label"], str) else f"Cluster {row['cluster']}"
        caption = (
            f"Cluster {row['cluster']} of {each.test.contrast}, term {each.test.term}, with its "
            f"peak at ({position(row[axis] for axis in 'xyz')}) mm; "
            f"{number(row['volume_ul'], 0)} µl. Selected on these same data."
        )
        return Plot(
            f"cluster_{name}",
            caption,
            draw_roi(title, self._groups(name), location, self._in_percent),
        )

    def of_correlations(self, correlations: pd.DataFrame) -> Iterator[Plot]:
        names = list(correlations.sort_values("p")["roi"].unique()[:_MAX_SCATTERS])
        if not names:
            return
        contrast, measure = CORRELATED
        behaviour = read_result(self._sample.study.outputs.table("behavior"))
        errors = 100 * behaviour.set_index("participant_id")[measure]
        panels = {
            name: {
                level: people.assign(x=people[contrast], y=errors.reindex(people.index))
                for level, people in self._groups(name).items()
            }
            for name in names
        }
        caption = (
            "Errors on hard trials against the UPE slope on failed stops, where the correlation's "
            "p is smallest, significant or not. Lines are unadjusted fits within groups."
        )
        yield Plot("roi_correlations", caption, draw_correlations(panels, self._in_percent))

    def _groups(self, name: str) -> Groups:
        rows = self._values.iloc[self._rows[name]]
        people = rows.set_index(["participant_id", "contrast"])["psc"].unstack()
        groups = people.index.map(self._sample.groups)
        return {level: people[groups == level] for level in self._sample.levels} or {
            EVERYONE: people
        }


def _chosen_blocks(
    rois: list[RoiInfo], tables: RoiTables, plots: _Plots, limit: int
) -> Iterator[Block]:
    if not rois:
        return
    numbered = list(enumerate(rois, start=1))
    if len(rois) > limit:
        smallest = tables.tests.groupby("roi")["p"].min()
        numbered.sort(key=lambda pair: smallest.get(pair[1].name, 1))
        yield Paragraph(
            f"Of {len(rois):,} regions, the {limit} with the smallest p values are drawn. "
            "group/roi_values.tsv holds them all."
        )
    for place, roi in numbered[:limit]:
        yield plots.of_chosen(roi, place)


def _cluster_blocks(maps: GroupMaps, plots: _Plots) -> Iterator[Block]:
    """Every map's first cluster comes before any map's second, and differences before means."""
    clusters = [
        (each, row)
        for each in maps.significant
        for row in each.clusters.to_dict("records")
        if f"{each.key}_{row['cluster']}" in plots.names
    ]
    if not clusters:
        return
    clusters.sort(key=lambda pair: (pair[0].is_mean, pair[1]["cluster"]))
    differences = sum(not each.is_mean for each, _ in clusters)
    drawn = clusters[: min(_MAX_CHOSEN, max(_MAX_CLUSTERS, differences))]
    yield Heading("Clusters as regions")
    yield Caution(
        "These regions were found in the same data that are plotted, so their effects look larger "
        "than they are, and they have no p values. Use them to see the form of an effect."
    )
    if len(drawn) < len(clusters):
        yield Paragraph(
            f"{len(drawn)} of {len(clusters):,} clusters are drawn. group/roi_values.tsv holds "
            "them all."
        )
    for each, row in drawn:
        yield plots.of_cluster(each, row)
