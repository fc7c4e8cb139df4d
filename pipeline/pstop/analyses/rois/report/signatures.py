"""The signature maps, as a table and a figure."""

from collections.abc import Iterator
from functools import partial
from string import ascii_uppercase

import numpy as np
import pandas as pd

from pstop.analyses.group.report.stored import GroupMaps
from pstop.analyses.rois.maths.signatures import SIGNATURES
from pstop.analyses.rois.report.figures import draw_signatures
from pstop.analyses.rois.signature_maps import signature_map_path
from pstop.analyses.rois.verdicts import CLAIMS
from pstop.common.results import read_result
from pstop.report.blocks import Block, Paragraph, Plot, Table
from pstop.report.groups import group_label
from pstop.report.page import Heading
from pstop.report.sources import EVERYONE
from pstop.report.text import number, p_value, position, shortened
from pstop.report.verdicts import signature_name

_MAX_ROWS = 4
_RED, _YELLOW = 0.25, 1.0  # on the maps' colour scale


def signature_blocks(maps: GroupMaps) -> Iterator[Block]:
    path = maps.outputs.table("signature_clusters")
    if not path.exists():
        return
    clusters = read_result(path)
    yield Heading("Where the signature of a prediction error holds")
    if clusters.empty:
        yield Paragraph(
            "In no cluster did the full signature hold, go slope included. Adaptation to repeated "
            "stop signals would therefore fit any SPE or UPE slope in the maps too."
        )
        return
    yield _figure(maps, clusters)
    rows = pd.DataFrame(
        {
            "Group": EVERYONE if pd.isna(row["group"]) else group_label(row["group"]),
            "Signature": row["signature"],
            "Region at the peak": row["label"],
            "Peak (x, y, z)": position(row[axis] for axis in "xyz"),
            "Weakest part's z": number(row["peak_z"], 2),
            "Volume, µl": number(row["volume_ul"], 0),
            "p, FWE": p_value(row["p_fwe"]),
        }
        for row in clusters.to_dict("records")
    )
    caption = (
        "Clusters in which every part of a signature survives correction. The p-value is the "
        "largest of the parts', corrected for the groups and ROIs too. That a signature holds in "
        "one group alone does not show that the groups differ."
    )
    yield Table(caption, rows)


def _figure(maps: GroupMaps, clusters: pd.DataFrame) -> Plot:
    assert maps.painter
    others = np.zeros(maps.space.shape, bool)
    for each in maps.significant:
        if each.test.contrast in CLAIMS:
            others |= each.read_cluster_numbers() > 0
    views, captions = {}, []
    parts = list(clusters.groupby(["group", "signature"], sort=False, dropna=False))
    for letter, (_, own) in zip(ascii_uppercase, parts[:_MAX_ROWS], strict=False):
        group, signature = own[["group", "signature"]].iloc[0]
        level = None if pd.isna(group) else group
        path = signature_map_path(maps.outputs, level, maps.summary.levels or (None,))
        holds = maps.space.read_map(path) == list(SIGNATURES).index(signature) + 1
        title = f"{signature} signature" + (
            f" in {shortened(group_label(level), 60)}" if level else ""
        )
        peaks = own[["x", "y", "z"]].to_numpy(float)
        views[title] = maps.painter.map_views(np.where(holds, _RED, _YELLOW * others), peaks, 1)
        where = f" in {group_label(level)}" if level else ""
        captions.append(f"({letter}) The signature of {signature_name(signature)}{where}.")
    captions.append(
        "Red is where it holds. Yellow is the rest of the clusters of UPE, SPE and P(stop) slopes, "
        "where it does not. Positions are in mm."
    )
    if len(parts) > _MAX_ROWS:
        captions.append(f"The table has all {len(parts)} maps.")
    return Plot("signatures", " ".join(captions), partial(draw_signatures, views))
