"""The volumes that the interactive viewer carries inside the page."""

import base64
from typing import Any

import numpy as np
from isal import isal_zlib
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from pstop.analyses.group.report.stored import GroupMap, GroupMaps, colour_limit
from pstop.report.page import Viewer
from pstop.report.slices import COLOURS
from pstop.report.text import counted
from pstop.spaces.volume.nifti import Grid

MAX_BYTES = 8_000_000
_OUTSIDE = -32768
_GREY_STEP = 4  # 64 greys look the same as 256, and take far less room


def build_viewer(results: GroupMaps) -> Viewer:
    """Maps with clusters come first, and the others follow while there is room."""
    box = _box(results.mask)
    maps, size = [], 0
    for each in sorted(results.maps, key=lambda each: each.clusters.empty):
        maps.append(_pack_map(each, results, box))
        if (size := size + len(maps[-1]["values"])) > MAX_BYTES:
            break
    anatomy = results.anatomy
    head = _box(anatomy.volume > 0)
    content = {
        "maps": maps,
        "grid": _geometry(results.grid, box),
        "anatomy": {
            "values": _pack(anatomy.volume[head] // _GREY_STEP * _GREY_STEP),
            "grid": _geometry(anatomy.grid, head),
        },
        "bounds": anatomy.bounds.tolist(),
        "colours": COLOURS.tolist(),
        "outside": _OUTSIDE,
    }
    text = "Click or drag on a slice to move, or use the arrow keys."
    if len(maps) < len(results.maps):
        text += f" To keep this file small, it holds {len(maps)} of the {len(results.maps)} maps."
    return Viewer(text, content)


def _pack_map(each: GroupMap, results: GroupMaps, box: tuple[slice, ...]) -> dict[str, Any]:
    z, survives = each.read_z(), each.read_cluster_numbers() > 0
    # An F test's negative z means only that F is small.
    is_signed = each.test.statistic == "t"
    size = np.abs(z) if is_signed else z.clip(0)
    stored = 2 * np.rint(10 * z[box]).clip(-16_000, 16_000).astype("<i2") + survives[box]
    stored[~results.mask[box]] = _OUTSIDE
    if len(each.clusters):
        peak = each.clusters[["x", "y", "z"]].to_numpy(float)[0]
    else:
        peak = apply_affine(results.grid.affine, np.unravel_index(size.argmax(), z.shape))
    count = len(each.clusters)
    return {
        "key": each.key,
        "title": f"{each.title} [{counted(count, 'cluster') if count else 'no cluster'}]",
        "meaning": each.meaning,
        "significant": count > 0,
        "signed": is_signed,
        "limit": colour_limit(size),
        "peak": peak.tolist(),
        "values": _pack(stored),
    }


def _box(mask: NDArray[np.bool_]) -> tuple[slice, ...]:
    spans = (np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
    return tuple(slice(int(span[0]), int(span[-1]) + 1) for span in spans)


def _geometry(grid: Grid, box: tuple[slice, ...]) -> dict[str, Any]:
    to_voxels = np.linalg.inv(grid.affine)[:3]
    to_voxels[:, 3] -= [side.start for side in box]
    return {"shape": [side.stop - side.start for side in box], "toVoxels": to_voxels.tolist()}


def _pack(values: NDArray[Any]) -> str:
    return base64.b64encode(isal_zlib.compress(values.tobytes(order="C"), 2)).decode()
