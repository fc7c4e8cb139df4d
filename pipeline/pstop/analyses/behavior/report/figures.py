"""Figures of behaviour and of the learner's fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pstop.common.vocabulary import STOP_OUTCOMES
from pstop.report.blocks import PALETTE
from pstop.report.figures import PAGE_WIDTH, group_style

_MS = 1000
_TRACE_TRIALS = 150
# For each curve: the axes' labels, and what its x and y are multiplied by.
_PANELS = {
    "rt_distribution": ("Go RT (ms)", "Density (per s)", _MS, 1),
    "rt_by_p_stop": ("P(stop)", "Go RT (ms)", 1, _MS),
    "rt_by_expected_ssd": ("Expected delay (ms)", "Go RT (ms)", _MS, _MS),
    "inhibition": ("Delay minus mean go RT (ms)", "Stop-error rate", _MS, 1),
    "inhibition_by_ssd": ("Delay (ms)", "Stop-error rate", _MS, 1),
    "post_stop": ("Previous trial", "Go RT (ms)", 1, _MS),
    "rt_by_pattern": ("Last three trials, latest lowest", "Go RT (ms)", 1, _MS),
}
_OUTCOME_TICKS = {"go": "Go", "stop_success": "Stopped", "stop_error": "Failed\nstop"}


def draw_behavior(curves: pd.DataFrame, levels: Sequence[str]) -> Figure | None:
    """A panel for each curve that has points, with a line for each group."""
    names = [name for name in _PANELS if (curves["curve"] == name).any()]
    if "inhibition" in names:
        names.remove("inhibition_by_ssd")
    if not names:
        return None
    n_columns, n_rows = min(len(names), 3), -(-len(names) // 3)
    figure = Figure((PAGE_WIDTH * n_columns / 3, 0.3 + 2.2 * n_rows), layout="constrained")
    for index, name in enumerate(names):
        axes = figure.add_subplot(n_rows, n_columns, index + 1)
        _draw_curve(axes, name, curves[curves["curve"] == name], levels)
        axes.set_title("ABCDEF"[index], loc="left", fontweight="bold")
    if levels:
        lines = [Line2D([], [], ms=3, **group_style(place)) for place in range(len(levels))]
        figure.legend(lines, levels, loc="outside upper center", ncols=min(len(levels), 4))
    return figure


def _draw_curve(axes: Axes, name: str, points: pd.DataFrame, levels: Sequence[str]) -> None:
    x_label, y_label, x_unit, y_unit = _PANELS[name]
    for place, own in enumerate(_by_group(points, levels)):
        x, y, se = own["x"] * x_unit, own["y"] * y_unit, own["se"].fillna(0) * y_unit
        if name == "rt_distribution":
            axes.plot(x, y, lw=1, color=group_style(place)["color"])
        else:
            axes.errorbar(x, y, se, lw=1, ms=3, **group_style(place))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.locator_params(nbins=4)
    ticks = points.dropna(subset="level").drop_duplicates("level")
    if len(ticks):
        labels = [_OUTCOME_TICKS.get(level, "\n".join(level)) for level in ticks["level"]]
        axes.set_xticks(ticks["x"], labels)


def _by_group(table: pd.DataFrame, levels: Sequence[str]) -> list[pd.DataFrame]:
    return [table[table["group"] == level] for level in levels] or [table[table["group"].isna()]]


def draw_learner(
    trials: pd.DataFrame, profiles: pd.DataFrame, levels: Sequence[str], alpha: float | None
) -> Figure:
    """One participant's beliefs and, if there are response times, the profile of alpha."""
    figure = Figure((PAGE_WIDTH, 2.3), layout="constrained")
    profile = profiles[profiles["parameter"] == "alpha"].dropna(subset="r_squared")
    grid = figure.add_gridspec(1, 3)
    _draw_trace(figure.add_subplot(grid[:2] if len(profile) else grid[:]), trials)
    if len(profile):
        axes = figure.add_subplot(grid[2])
        for place, own in enumerate(_by_group(profile, levels)):
            best = [int(own["r_squared"].argmax())] if len(own) else []
            axes.plot(
                own["value"], own["r_squared"], lw=1, ms=4, markevery=best, **group_style(place)
            )
        if alpha is not None:
            axes.axvline(alpha, color="grey", lw=0.8, linestyle=":")
        axes.set(xlabel="alpha", ylabel="Mean R² of go RT")
        axes.locator_params(nbins=4)
    return figure


def _draw_trace(axes: Axes, trials: pd.DataFrame) -> None:
    trials = trials.head(_TRACE_TRIALS)
    numbers = np.arange(1, len(trials) + 1)
    axes.plot(numbers, trials["p_stop"], lw=1, color="black")
    stops = numbers[trials["outcome"].isin(STOP_OUTCOMES)]
    axes.vlines(stops, 0, 0.06, transform=axes.get_xaxis_transform(), color=PALETTE[1], lw=0.8)
    for start in numbers[trials["run"] != trials["run"].shift()][1:]:
        axes.axvline(start - 0.5, color="grey", lw=0.8, linestyle="--")
    axes.margins(x=0.01, y=0.15)
    axes.locator_params(nbins=5)
    axes.set(xlabel="Trial", ylabel="P(stop)")
