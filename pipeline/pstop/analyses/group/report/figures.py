"""Thresholded maps and coverage, as views of the brain."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from numpy.typing import NDArray

from pstop.analyses.group.report.stored import GroupMap, GroupMaps, colour_limit
from pstop.report.figures import PAGE_WIDTH
from pstop.report.text import number, shortened
from pstop.spaces.pictures import COLOURS, Painter, Stroke, View

Box = tuple[float, float, float, float]  # left, bottom, width and height, in inches

_TALLEST_VIEW = 1.45  # inches
_SCALE_WIDTH, _TITLE_HEIGHT = 0.62, 0.2
_UNSHOWN = 0.85  # the grey of a colour bar below the threshold


def draw_map(each: GroupMap, results: GroupMaps) -> Figure:
    assert results.painter
    z = each.read_z() * (each.read_cluster_numbers() > 0)
    limit = colour_limit(z)
    peaks = each.clusters[["x", "y", "z"]].to_numpy(float)
    figure, scale = _draw_views(results.painter.map_views(z, peaks, limit))
    _add_z_scale(figure, scale, each, results.threshold(each, z), limit)
    return figure


def draw_glass(panels: Sequence[tuple[GroupMap, Sequence[int]]], results: GroupMaps) -> Figure:
    """A lettered panel for each map, with those of its clusters that are named."""
    assert results.painter
    n_columns = 1 if len(panels) in (1, 3) else 2
    width, tall = (PAGE_WIDTH / 2, 1.12) if n_columns == 2 else (4.6, 1.5)
    n_rows = -(-len(panels) // n_columns)
    figure = Figure(figsize=(width * n_columns, n_rows * (tall + _TITLE_HEIGHT) + 0.05))
    for place, (each, numbers) in enumerate(panels):
        z = each.read_z() * np.isin(each.read_cluster_numbers(), numbers)
        limit, (row, column) = colour_limit(z), divmod(place, n_columns)
        left, bottom = column * width, (n_rows - row - 1) * (tall + _TITLE_HEIGHT)
        axes = _add_axes(figure, (left, bottom, width - _SCALE_WIDTH, tall))
        show_views(axes, results.painter.glass_views(z, limit))
        title = f"{ascii_uppercase[place]}  {shortened(each.title, round(15 * width))}"
        figure.text(left + 0.05, bottom + tall + 0.03, title, transform=figure.dpi_scale_trans)
        box = (left + width - _SCALE_WIDTH + 0.06, bottom + 0.08, 0.09, tall - 0.3)
        _add_z_scale(figure, box, each, results.threshold(each, z), limit)
    return figure


def draw_coverage(coverage: NDArray[Any], painter: Painter) -> Figure:
    colours = colormaps["viridis"]
    views = painter.coverage_views(coverage, lambda share: colours(share, bytes=True)[:, :3])
    figure, scale = _draw_views(views)
    _add_scale(figure, scale, colours, {0: "0", 100: "100"}, "%")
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
            for letter, x in (("L", left + 12), ("R", left + width - 12)):
                axes.text(x, spare // 2 + 14, letter, ha="center", va="center", size=7)
        for stroke in view.outline:
            axes.add_artist(_as_patch(stroke, (left, spare // 2)))
        left += width
    axes.imshow(np.hstack(padded), interpolation="none")
    axes.set_axis_off()


def _as_patch(stroke: Stroke, offset: tuple[int, int]) -> PathPatch:
    codes = [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4] * len(stroke.curves)
    path = Path(stroke.curves.reshape(-1, 2) + offset, codes)
    return PathPatch(path, fill=False, color=stroke.colour, lw=0.35 * stroke.width)


def _draw_views(views: Sequence[View]) -> tuple[Figure, Box]:
    """A figure that is no wider than its views need, and the place for its colour bar."""
    sizes = np.array([view.pixels.shape[:2] for view in views])
    aspect = sizes[:, 1].sum() / sizes[:, 0].max()
    width = min(PAGE_WIDTH - _SCALE_WIDTH, _TALLEST_VIEW * aspect)
    height = max(width / aspect, 1.1) + _TITLE_HEIGHT
    figure = Figure(figsize=(width + _SCALE_WIDTH, height))
    show_views(_add_axes(figure, (0, _TITLE_HEIGHT - 0.02, width, height - _TITLE_HEIGHT)), views)
    return figure, (width + 0.08, _TITLE_HEIGHT, 0.1, height - 0.45)


def _add_axes(figure: Figure, box: Box) -> Axes:
    left, bottom, width, height = np.array(box) / np.tile(figure.get_size_inches(), 2)
    return figure.add_axes((left, bottom, width, height))


def _add_z_scale(figure: Figure, box: Box, each: GroupMap, threshold: float, limit: int) -> None:
    """Grey where no value can be shown."""
    colours = COLOURS / 255
    colours[np.abs(np.linspace(-limit, limit, len(colours))) < threshold] = _UNSHOWN
    ticks = {float(limit): str(limit)}
    if threshold < 0.85 * limit:
        ticks[threshold] = number(threshold, 2)
    else:
        ticks = {float(limit): "", min(threshold, limit): number(threshold, 2)}
    if each.test.statistic == "t":
        ticks |= {-value: text and f"\N{MINUS SIGN}{text}" for value, text in ticks.items()}
    else:
        colours, ticks[0] = colours[len(colours) // 2 :], "0"
    _add_scale(figure, box, ListedColormap(colours), ticks, "z")


def _add_scale(
    figure: Figure, box: Box, colours: Colormap, ticks: dict[float, str], label: str
) -> None:
    axes = _add_axes(figure, box)
    axes.set_title(label, size=8, pad=4)
    scale = figure.colorbar(ScalarMappable(Normalize(min(ticks), max(ticks)), colours), axes)
    scale.set_ticks(list(ticks), labels=list(ticks.values()), size=7)
