"""Thresholded maps and coverage, as slices."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from pstop.analyses.group.report.stored import GroupMap, GroupMaps, colour_limit
from pstop.common.arrays import Floats
from pstop.report.figures import PAGE_WIDTH
from pstop.report.slices import COLOURS, Pixels, with_overlay
from pstop.report.text import position
from pstop.spaces.volume.template import sample_nearest

Cut = tuple[int, float]  # the axis that is held, and where in millimetres

_AXIAL_CUTS = 4
_LEAST_GAP = 6  # mm between axial cuts


def draw_map(each: GroupMap, results: GroupMaps) -> Figure:
    """Two cuts through the first cluster's peak, then axial ones through the largest clusters."""
    z = each.read_z() * (each.read_cluster_numbers() > 0)
    limit = colour_limit(z)
    peaks = each.clusters[["x", "y", "z"]].to_numpy(float)
    heights = _axial_heights(peaks[:, 2], apply_affine(results.grid.affine, np.argwhere(z))[:, 2])
    cuts = [(0, peaks[0, 0]), (1, peaks[0, 1]), *((2, height) for height in heights)]

    def paint(points: Floats) -> Pixels:
        values = sample_nearest(z, results.grid, points)
        return with_overlay(results.anatomy.pixels(points), values, limit)

    figure = _draw_cuts(results, cuts, paint)
    lowest = -limit if each.test.statistic == "t" else 0
    colours = COLOURS[0 if lowest else len(COLOURS) // 2 :] / 255
    _add_scale(figure, ListedColormap(colours), (lowest, limit), "z")
    return figure


def draw_coverage(coverage: NDArray[Any], results: GroupMaps) -> Figure:
    colours = colormaps["viridis"]

    def paint(points: Floats) -> Pixels:
        pixels = results.anatomy.pixels(points)
        share = sample_nearest(coverage, results.grid, points).astype(float)
        brain = (share > 0) | (pixels[..., 0] < 255)
        pixels[brain] = 0.7 * colours(share[brain], bytes=True)[:, :3] + 0.3 * pixels[brain]
        return pixels

    middle = results.anatomy.bounds.mean(axis=0)
    cuts = [(0, middle[0] + 4), *((2, at) for at in results.anatomy.axial_positions(5))]
    figure = _draw_cuts(results, cuts, paint)
    _add_scale(figure, colours, (0, 100), "%")
    return figure


def show_cuts(axes: Axes, cuts: Sequence[Cut], pictures: Sequence[Pixels]) -> None:
    """Pictures side by side, each over its position. The last is axial, and gets L and R."""
    height = max(len(picture) for picture in pictures)
    left, padded = 0, []
    for (axis, at), picture in zip(cuts, pictures, strict=True):
        spare, width = height - len(picture), picture.shape[1]
        margins = ((spare // 2, spare - spare // 2), (0, 0), (0, 0))
        padded.append(np.pad(picture, margins, constant_values=255))
        axes.text(
            left + width / 2, height, f"{'xyz'[axis]} = {position([at])}", ha="center", va="top"
        )
        left += width
    for letter, x in (("L", left - width + 8), ("R", left - 8)):
        axes.text(x, 12, letter, ha="center", va="center", size=7)
    axes.imshow(np.hstack(padded), interpolation="none")
    axes.set_axis_off()


def _axial_heights(of_peaks: Floats, of_voxels: Floats) -> list[float]:
    """Through the peaks first, and then wherever most voxels survive."""
    heights, counts = np.unique(of_voxels.round(1), return_counts=True)
    chosen: list[float] = []
    for height in (*of_peaks, *heights[np.argsort(-counts)]):
        if len(chosen) < _AXIAL_CUTS and all(abs(height - at) >= _LEAST_GAP for at in chosen):
            chosen.append(height)
    return sorted(chosen)


def _draw_cuts(results: GroupMaps, cuts: list[Cut], paint: Callable[[Floats], Pixels]) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 1.55))
    pictures = [paint(results.anatomy.plane(*cut)) for cut in cuts]
    show_cuts(figure.add_axes((0, 0.11, 0.925, 0.88), anchor="E"), cuts, pictures)
    return figure


def _add_scale(figure: Figure, colours: Colormap, span: tuple[float, float], label: str) -> None:
    axes = figure.add_axes((0.94, 0.17, 0.014, 0.66), title=label)
    ticks = sorted({*span, 0})
    figure.colorbar(ScalarMappable(Normalize(*span), colours), axes, ticks=ticks)
