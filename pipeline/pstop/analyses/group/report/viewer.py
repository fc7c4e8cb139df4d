"""The maps that the interactive viewer carries inside the page."""

from typing import Any

import numpy as np

from pstop.analyses.group.report.stored import GroupMap, GroupMaps, colour_limit
from pstop.report.page import Viewer
from pstop.report.text import counted
from pstop.spaces.pictures import COLOURS, Painter

MAX_BYTES = 8_000_000
_OUTSIDE = -32768


def build_viewer(results: GroupMaps, painter: Painter) -> Viewer | None:
    """Maps with clusters come first, and the others follow while there is room."""
    if (frame := results.viewer) is None:
        return None
    maps, size = [], 0
    for each in sorted(results.maps, key=lambda each: each.clusters.empty):
        maps.append(_pack_map(each, results, painter))
        if (size := size + len(maps[-1]["values"])) > MAX_BYTES:
            break
    content = {"maps": maps, **frame, "colours": COLOURS.tolist(), "outside": _OUTSIDE}
    text = "Click or drag on a slice to move, or use the arrow keys."
    if len(maps) < len(results.maps):
        text += f" To keep this file small, it holds {len(maps)} of the {len(results.maps)} maps."
    return Viewer(text, content)


def _pack_map(each: GroupMap, results: GroupMaps, painter: Painter) -> dict[str, Any]:
    z, survives = each.read_z(), each.read_cluster_numbers() > 0
    # An F test's negative z means only that F is small.
    is_signed = each.test.statistic == "t"
    size = np.abs(z) if is_signed else z.clip(0)
    stored = 2 * np.rint(10 * z).clip(-16_000, 16_000).astype("<i2") + survives
    stored[~results.mask] = _OUTSIDE
    if len(each.clusters):
        peak = each.clusters[["x", "y", "z"]].to_numpy(float)[0]
    else:
        peak = results.space.positions(np.array([size.argmax()]))[0]
    count = len(each.clusters)
    return {
        "key": each.key,
        "title": f"{each.title} [{counted(count, 'cluster') if count else 'no cluster'}]",
        "meaning": each.meaning,
        "significant": count > 0,
        "signed": is_signed,
        "limit": colour_limit(size),
        "peak": peak.tolist(),
        "values": painter.viewer_values(stored),
    }
