"""Maps projected through the brain, inside the outlines of nilearn's glass brain."""

import json
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from pstop.common.arrays import Floats
from pstop.spaces.pictures import Stroke, View, with_overlay
from pstop.spaces.volume.nifti import Grid

_OUTLINES = "nilearn/plotting/glass_brain_files/brain_schematics_{}.json"
_LOW, _HIGH = np.array([-78, -112, -76]), np.array([78, 82, 88])
# For each view: its axes across and up, and the scale and offset that nilearn gives its drawing.
_VIEWS = {
    "side": ((1, 2), (0.38, 0.38), (-108, -70)),
    "back": ((0, 2), (0.39, 0.39), (-73, -73)),
    "top": ((0, 1), (0.36, 0.37), (-71, -107)),
}


def glass_views(z: NDArray[Any], grid: Grid, limit: float) -> list[View]:
    """The largest |z| along each line of sight, with its sign, at a pixel a millimetre."""
    points, values = apply_affine(grid.affine, np.argwhere(z)), z[z != 0]
    extents = np.abs(grid.affine[:3, :3]).sum(axis=1)
    views = []
    for name, (axes, _, _) in _VIEWS.items():
        plane = _project(points, values, extents, list(axes))
        pixels = with_overlay(np.full((*plane.shape, 3), 255, np.uint8), plane, limit)
        views.append(View(pixels, "", shows_sides=name != "side", outline=_outline(name)))
    return views


def _project(points: Floats, values: Floats, extents: Floats, axes: list[int]) -> Floats:
    order = np.argsort(np.abs(values))
    corners = np.rint(points[order] - extents / 2 - _LOW).astype(int)[:, axes]
    shape = (_HIGH - _LOW)[axes]
    ranks = np.zeros(shape, int)
    for step in np.ndindex(*np.ceil(extents[axes]).astype(int)):
        places = (corners + step).clip(0, shape - 1)
        np.maximum.at(ranks, tuple(places.T), np.arange(1, len(order) + 1))
    return np.asarray(np.append(0, values[order])[ranks].T[::-1])


@cache
def _outline(name: str) -> tuple[Stroke, ...]:
    """Only nilearn's files are used: importing its plotting would take seconds."""
    (across, up), scale, offset = _VIEWS[name]
    path = Path(str(distribution("nilearn").locate_file(_OUTLINES.format(name))))
    pens: dict[tuple[str, float], list[Floats]] = {}
    for line in json.loads(path.read_bytes())["paths"]:
        for item in line["items"]:
            points = np.array(item["pts"]) * scale + offset
            curve = points if item["type"] == "bezier" else points[[0, 0, 1, 1]]
            pixels = (curve - (_LOW[across], _HIGH[up])) * (1, -1) - 0.5
            pens.setdefault((line["edgecolor"], round(line["linewidth"], 1)), []).append(pixels)
    return tuple(Stroke(np.array(curves), *pen) for pen, curves in pens.items())
