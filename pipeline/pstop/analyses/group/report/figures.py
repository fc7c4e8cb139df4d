"""Thresholded maps and coverage, as views of the brain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pstop.analyses.group.report.stored import GroupMap, colour_limit
from pstop.report.figures import PAGE_WIDTH
from pstop.spaces.pictures import COLOURS, Painter, View


def draw_map(each: GroupMap, painter: Painter) -> Figure:
    z = each.read_z() * (each.read_cluster_numbers() > 0)
    limit = colour_limit(z)
    figure = _draw_views(
        painter.map_views(z, each.clusters[["x", "y", "z"]].to_numpy(float), limit)
    )
    lowest = -limit if each.test.statistic == "t" else 0
    colours = COLOURS[0 if lowest else len(COLOURS) // 2 :] / 255
    _add_scale(figure, ListedColormap(colours), (lowest, limit), "z")
    return figure


def draw_coverage(coverage: NDArray[Any], painter: Painter) -> Figure:
    colours = colormaps["viridis"]
    views = painter.coverage_views(coverage, lambda share: colours(share, bytes=True)[:, :3])
    figure = _draw_views(views)
    _add_scale(figure, colours, (0, 100), "%")
    return figure


def show_views(axes: Axes, views: Sequence[View]) -> None:
    """Views side by side, each over its title."""
    height = max(len(view.pixels) for view in views)
    left, padded = 0, []
    for view in views:
        spare, width = height - len(view.pixels), view.pixels.shape[1]
        margins = ((spare // 2, spare - spare // 2), (0, 0), (0, 0))
        padded.append(np.pad(view.pixels, margins, constant_values=255))
        axes.text(left + width / 2, height, view.title, ha="center", va="top")
        if view.shows_sides:
            for letter, x in (("L", left + 8), ("R", left + width - 8)):
                axes.text(x, 12, letter, ha="center", va="center", size=7)
        left += width
    axes.imshow(np.hstack(padded), interpolation="none")
    axes.set_axis_off()


def _draw_views(views: Sequence[View]) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 1.55))
    show_views(figure.add_axes((0, 0.11, 0.925, 0.88), anchor="E"), views)
    return figure


def _add_scale(figure: Figure, colours: Colormap, span: tuple[float, float], label: str) -> None:
    axes = figure.add_axes((0.94, 0.17, 0.014, 0.66), title=label)
    ticks = sorted({*span, 0})
    figure.colorbar(ScalarMappable(Normalize(*span), colours), axes, ticks=ticks)
