"""A region's responses by group and trial type, with every participant shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from textwrap import fill, wrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pstop.analyses.first_level.maths.courses import COURSES
from pstop.analyses.group.report.figures import show_views
from pstop.report.figures import PAGE_WIDTH, draw_dots, group_style, spread
from pstop.report.groups import group_label
from pstop.report.text import contrast_title, shortened
from pstop.spaces.pictures import View

Groups = Mapping[str, pd.DataFrame]  # for each group, a row per person and a column per contrast

MAX_DOTS = 500  # of a group, in one column
_WEIGHTS = {"go": "Go", "stopSuccess": "Stopped", "stopError": "Failed"}
_PSTOP_SLOPES = {
    "goPstop": "Go",
    "stopPstop": "All\nstops",
    "stopSuccessPstop": "Stopped",
    "stopErrorPstop": "Failed",
}
_ERROR_SLOPES = {"upe": "UPE", "spe": "SPE"}
_LEGEND_COLUMNS = 4
_LEGEND_ROW = 0.17  # inches


@dataclass(frozen=True)
class Scatter:
    """One panel, whose groups have the columns `x` and `y`. Text in `x` gives categories."""

    title: str
    x_label: str
    y_label: str
    groups: Groups


def draw_roi(
    name: str, groups: Groups, courses: pd.DataFrame, location: View | None, in_percent: bool
) -> Figure:
    """Axes are placed by hand, since a layout engine would double the time of each figure.

    The two models' slopes differ in meaning and in noise, so each model has its own panel.
    """
    height = 2.05 + _legend_height(groups)
    figure = Figure(figsize=(PAGE_WIDTH, height))
    bottom, tall = 0.38 / height, 1.4 / height
    if location:
        show_views(figure.add_axes((0.005, bottom, 0.155, tall)), [location])
    title = shortened(name, 19) if location else "\n".join(wrap(name, 17, max_lines=6))
    figure.text(0.005, 1.86 / height, title, weight="bold", va="baseline" if location else "top")
    first, second, third = (
        figure.add_axes((left, bottom, width, tall))
        for left, width in ((0.245, 0.165), (0.485, 0.295), (0.86, 0.135))
    )
    unit = "%" if in_percent else "series units"
    if len(courses):
        _draw_course(first, courses[courses["contrast"] == "stopMinusGo"], list(groups))
        _label(first, "A  Stop minus go", f"Signal change ({unit})")
        first.set_xlabel("Time (s)", labelpad=1)
    else:
        _draw_bars(first, groups, _WEIGHTS)
        _label(first, "A  Trial types", f"Canonical weight ({unit})")
    _draw_bars(second, groups, _PSTOP_SLOPES)
    _label(second, "B  P(stop) slopes", f"Slope ({unit} per unit)")
    _draw_bars(third, groups, _ERROR_SLOPES)
    _label(third, "C  Second model", f"Slope ({unit} per unit)")
    _add_legend(figure, groups)
    return figure


def draw_courses(
    courses: Mapping[str, pd.DataFrame],
    groups: Groups,
    unidentified: Sequence[str],
    in_percent: bool,
) -> Figure:
    """A row for each region's part of roi_timecourses.tsv, and a column for each course."""
    top = 0.25 + _legend_height(groups)
    height = top + 0.4 + 1.15 * len(courses)
    figure = Figure(figsize=(PAGE_WIDTH, height))
    margins = {"left": 0.115, "right": 0.99, "bottom": 0.4 / height, "top": 1 - top / height}
    spacing = margins | {"wspace": 0.1, "hspace": 0.15}
    grid = figure.subplots(
        len(courses), len(COURSES), sharex=True, sharey="row", squeeze=False, gridspec_kw=spacing
    )
    for row, (name, table) in zip(grid, courses.items(), strict=True):
        for axes, course in zip(row, COURSES, strict=True):
            _draw_course(axes, table[table["contrast"] == course], list(groups))
        row[0].set_ylabel(
            f"{shortened(name, 20)}\n({'%' if in_percent else 'series units'})", size=7
        )
    for letter, head, foot, course in zip("ABCD", grid[0], grid[-1], COURSES, strict=True):
        mark = "*" if course in unidentified else ""
        head.set_title(f"{letter}  {contrast_title(course)}{mark}", loc="left", size=8, y=1)
        foot.set_xlabel("Time since onset (s)")
    _add_legend(figure, groups, has_sizes=False)
    return figure


def draw_scatters(panels: Sequence[Scatter]) -> Figure:
    """Up to three panels in a row, with a least-squares line for each group."""
    legend = _legend_height(panels[0].groups)
    width, height = max(3.6, PAGE_WIDTH * len(panels) / 3), 2.5 + legend
    figure = Figure(figsize=(width, height))
    each = 1 / len(panels)
    for index, panel in enumerate(panels):
        box = (index * each + 0.8 / width, 0.55 / height, each - 0.9 / width, 1.7 / height)
        axes = figure.add_axes(box)
        _label(axes, f"{ascii_uppercase[index]}  {shortened(panel.title)}", panel.y_label)
        axes.set_xlabel(fill(panel.x_label, 32))
        _draw_scatter(axes, panel.groups)
    _add_legend(figure, panels[0].groups, has_sizes=False)
    return figure


def draw_signatures(rows: Mapping[str, Sequence[View]]) -> Figure:
    """A row of views under each title."""
    figure = Figure(figsize=(PAGE_WIDTH, 1.85 * len(rows)))
    each = 1 / len(rows)
    for index, (title, views) in enumerate(rows.items()):
        top = 1 - index * each
        show_views(figure.add_axes((0, top - 0.9 * each, 1, 0.79 * each)), views)
        figure.text(0.005, top - 0.02 * each, f"{ascii_uppercase[index]}  {title}", va="top")
    return figure


def _label(axes: Axes, title: str, y_label: str) -> None:
    axes.set_title(title, loc="left", size=8, y=1)
    axes.set_ylabel(y_label, labelpad=2)
    axes.locator_params("y", nbins=4)


def _draw_course(axes: Axes, course: pd.DataFrame, levels: Sequence[str]) -> None:
    axes.axhline(0, color="0.5", lw=0.6)
    for place, level in enumerate(levels):
        own = course[course["group"] == level]
        time, psc, low, high = own[["time", "psc", "ci_low", "ci_high"]].to_numpy(float).T
        style = group_style(place)
        axes.fill_between(time, low, high, color=style["color"], alpha=0.2, lw=0)
        axes.plot(time, psc, lw=1, ms=2.5, markevery=(2 + 2 * place % 8, 8), **style)
    axes.set(xlim=(0, 24), xticks=(0, 10, 20))
    axes.locator_params("y", nbins=4)


def _draw_bars(axes: Axes, groups: Groups, ticks: Mapping[str, str]) -> None:
    slot, total = 0.8 / len(groups), sum(map(len, groups.values()))
    axes.axhline(0, color="0.5", lw=0.6)
    for place, people in enumerate(groups.values()):
        values = people.reindex(columns=list(ticks))
        centres = np.arange(len(ticks)) - 0.4 + slot * (place + 0.5)
        means, errors = values.mean().to_numpy(), values.sem().to_numpy()
        axes.bar(centres, means, 0.9 * slot, color=group_style(place)["color"], alpha=0.25, lw=0)
        shown = _thinned(values)
        x = centres + spread(len(shown), 0.65 * slot)[:, None]
        draw_dots(axes, x.ravel(), shown.to_numpy(float).ravel(), place, total)
        axes.vlines(centres, means - errors, means + errors, color="black", lw=1, zorder=3)
        ends = (centres - 0.45 * slot, centres + 0.45 * slot)
        axes.hlines(means, *ends, color="black", lw=1, zorder=3)
    axes.set_xticks(range(len(ticks)), list(ticks.values()), size=7)
    axes.set_xlim(-0.55, len(ticks) - 0.45)
    axes.use_sticky_edges = False


def _draw_scatter(axes: Axes, groups: Groups) -> None:
    everyone = pd.concat(rows["x"] for rows in groups.values()).dropna()
    if not pd.api.types.is_numeric_dtype(everyone):
        ticks = {name: shortened(name, 10) for name in sorted(everyone.unique())}
        by_category = {
            level: rows.dropna(subset="x").pivot(columns="x", values="y")
            for level, rows in groups.items()
        }
        _draw_bars(axes, by_category, ticks)
        axes.tick_params("x", labelrotation=90 if len(ticks) > 3 else 0)
        return
    for place, rows in enumerate(groups.values()):
        known = rows[["x", "y"]].dropna()
        x, y = known.to_numpy(float).T
        shown = _thinned(known).to_numpy(float)
        draw_dots(axes, shown[:, 0], shown[:, 1], place, len(everyone))
        if len(set(x)) > 1:
            ends = np.array([x.min(), x.max()])
            line = np.polynomial.Polynomial.fit(x, y, 1)(ends)
            axes.plot(ends, line, color=group_style(place)["color"], lw=1.2)
    axes.locator_params("x", nbins=4)


def _thinned(people: pd.DataFrame) -> pd.DataFrame:
    return people.iloc[:: max(1, -(-len(people) // MAX_DOTS))]


def _legend_height(groups: Groups) -> float:
    return _LEGEND_ROW * -(-len(groups) // _LEGEND_COLUMNS) if len(groups) > 1 else 0


def _add_legend(figure: Figure, groups: Groups, *, has_sizes: bool = True) -> None:
    if len(groups) > 1:
        marks = [Line2D([], [], ls="", ms=4, **group_style(place)) for place in range(len(groups))]
        names = [
            shortened(group_label(name), 18) + (f" (n = {len(rows):,})" if has_sizes else "")
            for name, rows in groups.items()
        ]
        spacing: dict[str, Any] = {
            "borderpad": 0,
            "borderaxespad": 0.3,
            "handletextpad": 0,
            "columnspacing": 0.8,
        }
        figure.legend(marks, names, loc="upper right", ncols=_LEGEND_COLUMNS, **spacing)
