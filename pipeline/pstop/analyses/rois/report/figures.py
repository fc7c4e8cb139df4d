"""A region's responses by group and trial type, with every participant shown."""

from collections.abc import Mapping
from textwrap import wrap
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pstop.analyses.group.report.figures import show_views
from pstop.report.figures import PAGE_WIDTH, draw_dots, group_style, spread
from pstop.report.text import shortened
from pstop.spaces.pictures import View

Groups = Mapping[str, pd.DataFrame]  # for each group, a row per person and a column per contrast

_TYPES = ("Go", "Stop", "Fail")
# A title, a label for effects in percent and in other units, and the contrast at each tick.
_PANELS = (
    ("Response", ("% signal change", "Series units"), ("go", "stopSuccess", "stopError")),
    (
        "P(stop) slope",
        ("% per unit", "Series units per unit"),
        ("goPstop", "stopSuccessPstop", "stopErrorPstop"),
    ),
    (
        "UPE slope",
        ("% per unit", "Series units per unit"),
        ("goUpe", "stopSuccessUpe", "stopErrorUpe", "upe"),
    ),
)
_LEGEND_COLUMNS = 4


def draw_roi(name: str, groups: Groups, location: View | None, in_percent: bool) -> Figure:
    """Axes are placed by hand, since a layout engine would double the time of each figure."""
    height = 1.95 + 0.16 * (len(groups) > 1) * -(-len(groups) // _LEGEND_COLUMNS)
    figure = Figure(figsize=(PAGE_WIDTH, height))
    bottom, tall = 0.25 / height, 1.42 / height
    where = figure.add_axes((0.005, bottom, 0.165, tall))
    where.set_axis_off()
    if location:
        show_views(where, [location])
    title = shortened(name, 19) if location else "\n".join(wrap(name, 17, max_lines=6))
    figure.text(0.005, 1.75 / height, title, weight="bold", va="baseline" if location else "top")
    edges = ((0.25, 0.175), (0.505, 0.175), (0.76, 0.235))
    for letter, (left, width), (title, units, contrasts) in zip("ABC", edges, _PANELS, strict=True):
        axes = figure.add_axes((left, bottom, width, tall))
        axes.set_title(f"{letter}  {title}", loc="left", size=8, y=1)
        axes.set_ylabel(units[0 if in_percent else 1], labelpad=2)
        _draw_panel(axes, groups, contrasts)
    _add_legend(figure, groups)
    return figure


def draw_correlations(panels: Mapping[str, Groups], in_percent: bool) -> Figure:
    """A panel for each region, whose groups have the columns `x` and `y`."""
    figure = Figure(figsize=(max(4.8, 2.4 * len(panels)), 2.5), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    row[0].set_ylabel("Stop errors at long delays (%)")
    for axes, (name, groups) in zip(row, panels.items(), strict=True):
        axes.set(
            xlabel=f"UPE slope on failed stops{' (% per unit)' if in_percent else ''}",
            title=shortened(name),
        )
        total = sum(map(len, groups.values()))
        for index, rows in enumerate(groups.values()):
            x, y = rows[["x", "y"]].dropna().to_numpy(float).T
            draw_dots(axes, x, y, index, total)
            if len(set(x)) > 2:
                ends = np.array([x.min(), x.max()])
                line = np.polynomial.Polynomial.fit(x, y, 1)(ends)
                axes.plot(ends, line, color=group_style(index)["color"], lw=1)
    _add_legend(figure, next(iter(panels.values())), "outside upper center")
    return figure


def _draw_panel(axes: Axes, groups: Groups, contrasts: tuple[str, ...]) -> None:
    slot, total = 0.8 / len(groups), sum(map(len, groups.values()))
    axes.axhline(0, color="0.5", lw=0.6)
    for place, people in enumerate(groups.values()):
        values = people.reindex(columns=contrasts)
        centres = np.arange(len(contrasts)) - 0.4 + slot * (place + 0.5)
        means, errors = values.mean().to_numpy(), values.sem().to_numpy()
        axes.bar(centres, means, 0.9 * slot, color=group_style(place)["color"], alpha=0.25, lw=0)
        x = centres + spread(len(values), 0.65 * slot)[:, None]
        draw_dots(axes, x.ravel(), values.to_numpy(float).ravel(), place, total)
        axes.vlines(centres, means - errors, means + errors, color="black", lw=1, zorder=3)
        ends = (centres - 0.45 * slot, centres + 0.45 * slot)
        axes.hlines(means, *ends, color="black", lw=1, zorder=3)
    axes.set_xticks(range(len(contrasts)), [*_TYPES, "All"][: len(contrasts)])
    axes.set_xlim(-0.55, len(contrasts) - 0.45)
    axes.locator_params("y", nbins=4)
    axes.use_sticky_edges = False


def _add_legend(
    figure: Figure,
    groups: Groups,
    where: Literal["upper right", "outside upper center"] = "upper right",
) -> None:
    if len(groups) > 1:
        marks = [Line2D([], [], ls="", ms=4, **group_style(place)) for place in range(len(groups))]
        names = [f"{shortened(name, 18)} (n = {len(rows):,})" for name, rows in groups.items()]
        spacing: dict[str, Any] = {
            "borderpad": 0,
            "borderaxespad": 0.3,
            "handletextpad": 0,
            "columnspacing": 0.8,
        }
        figure.legend(marks, names, loc=where, ncols=_LEGEND_COLUMNS, **spacing)
