"""A map's clusters as tables for a paper: peaks, sub-peaks and the regions that each covers."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pstop.analyses.group.report.stored import GroupMap, GroupMaps
from pstop.report.blocks import Table
from pstop.report.page import Link
from pstop.report.text import number, p_value, position
from pstop.report.verdicts import VERDICT_KEY, verdict_cells
from pstop.spaces.base import UNLABELLED, Indices, Space
from pstop.spaces.volume.talairach import to_talairach

_MAX_CLUSTERS = 100
_MAX_COVERED, _LEAST_SHARE = 5, 0.05
_CLUSTER_P = {
    "p_fwe": "p, FWE",
    "p_monte_carlo": "p, simulated",
    "p_fdr": "p, FDR",
    "p_study": "p, study-wide",
}

Row = dict[Any, Any]


def cluster_tables(each: GroupMap, results: GroupMaps) -> tuple[Table, Table]:
    """One of the clusters and one of their peaks, since together they are wider than a page."""
    clusters = each.clusters.head(_MAX_CLUSTERS)
    rows = _table([_cluster_cells(each, cluster) for cluster in clusters.to_dict("records")])
    caption = f"Clusters of “{each.title}”, n = {each.test.n:,}."
    if "Without learning" in rows:
        caption += f" {VERDICT_KEY}"
    if len(clusters) < len(each.clusters):
        caption += f" group/clusters.tsv holds all {len(each.clusters):,}."
    peaks = _with_statistic(each)
    peaks = peaks[peaks["cluster"].isin(clusters["cluster"])]
    about = (
        "Each cluster's peak, and up to three sub-peaks at least 8 mm apart, with uncorrected p. "
        + _degrees_of_freedom(each, results)
    )
    cells = [_peak_cells(each, peak, results) for peak in peaks.to_dict("records")]
    return Table(caption, rows), Table(about, _table(cells))


def _table(rows: list[Row]) -> pd.DataFrame:
    return pd.DataFrame(rows).dropna(axis="columns", how="all").fillna("")


def covered_regions(space: Space, members: Indices) -> str | None:
    """The regions that hold most of a cluster, each with its share of the cluster's elements."""
    if not space.label_source:
        return None
    counts = Counter(space.labels(members, space.positions(members)))
    named = [(name, n) for name, n in counts.most_common() if name and name != UNLABELLED]
    shown = named[:1] + [pair for pair in named[1:] if pair[1] >= _LEAST_SHARE * len(members)]
    return ", ".join(f"{name} {n / len(members):.0%}" for name, n in shown[:_MAX_COVERED])


def _with_statistic(each: GroupMap) -> pd.DataFrame:
    """The peaks, each with the t or F of the element of its cluster that has its z."""
    z, statistic = each.read_z().ravel(), each.read_statistic().ravel()
    values = [
        statistic[each.members[cluster][np.abs(z[each.members[cluster]] - height).argmin()]]
        for cluster, height in zip(each.peaks["cluster"], each.peaks["peak_z"], strict=True)
    ]
    return each.peaks.assign(statistic=values)


def _cluster_cells(each: GroupMap, cluster: Row) -> Row:
    verdicts = verdict_cells(cluster) if pd.notna(cluster.get("leak_bound")) else {}
    return {
        "Cluster": str(cluster["cluster"]),
        **_size_cells(cluster, each.space.element),
        **{
            heading: p_value(cluster[name])
            for name, heading in _CLUSTER_P.items()
            if pd.notna(cluster.get(name))
        },
        "Covers": covered_regions(each.space, each.members[cluster["cluster"]]),
        **verdicts,
    }


def _size_cells(cluster: Row, element: str) -> dict[str, str]:
    sizes = {
        f"{element.capitalize()}s": "n_voxels",
        "Volume, µl": "volume_ul",
        "Area, mm²": "area_mm2",
    }
    return {
        heading: number(cluster[name], 0)
        for heading, name in sizes.items()
        if pd.notna(cluster.get(name))
    }


def _peak_cells(each: GroupMap, peak: Row, results: GroupMaps) -> Row:
    xyz = [float(peak[axis]) for axis in "xyz"]
    tails = 2 if each.test.statistic == "t" else 1
    place = Link(position(xyz), "#viewer", (each.key, *xyz)) if results.viewer else position(xyz)
    return {
        "Cluster": str(peak["cluster"]),
        "Peak (x, y, z)": place,
        "Talairach": position(to_talairach(xyz).round()) if results.has_talairach else None,
        "Peak z": number(peak["peak_z"], 2),
        f"Peak {each.test.statistic}": number(peak["statistic"], 2),
        "Peak p": _small_p(tails * special.ndtr(-abs(peak["peak_z"]))),
        "Region at the peak": peak["label"],
    }


def _small_p(p: float) -> str:
    """Nearly every peak is under .001, so its order of magnitude is what tells."""
    return "< 1e\N{MINUS SIGN}15" if p < 1e-15 else number(p) if p < 0.001 else p_value(p)


def _degrees_of_freedom(each: GroupMap, results: GroupMaps) -> str:
    test, summary = each.test, results.summary
    text = f"There are {test.residual_df:,} residual df"
    if test.n_blocks:
        return f"{text}; the test has fewer, from {test.n_blocks:,} blocks."
    if summary.levels and summary.variances == "unequal":
        return f"{text}; Welch's df are fewer, and vary by {each.space.element}."
    return f"{text}."
