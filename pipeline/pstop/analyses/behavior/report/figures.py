"""Figures of behaviour and of the learner's fit."""

import math
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pstop.analyses.behavior.maths.trends import fitted_trend
from pstop.common.vocabulary import STOP_OUTCOMES
from pstop.report.blocks import PALETTE
from pstop.report.figures import PAGE_WIDTH, draw_dots, spread
from pstop.report.groups import group_labels, group_style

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
_CAPTIONS = {
    "rt_distribution": "The distribution of go RT",
    "rt_by_p_stop": "Go RT against the learner's probability of a stop signal",
    "rt_by_expected_ssd": "Go RT against the delay that the learner expects",
    "inhibition": "The inhibition function, with delays measured from each person's mean go RT",
    "inhibition_by_ssd": "The inhibition function",
    "post_stop": "Go RT by the outcome of the trial before",
    "rt_by_pattern": "Go RT by the last three trials, where G is a go trial and S a stop trial",
}
_FITS = {
    "rt_by_p_stop": "line",
    "rt_by_expected_ssd": "line",
    "inhibition": "logistic curve",
    "inhibition_by_ssd": "logistic curve",
}
# For each measure: its axis label, and its caption.
_TIMES = {
    "ssrt": ("SSRT (ms)", "Stop-signal reaction time, by integration"),
    "go_rt_mean": ("Go RT (ms)", "Mean time of correct go responses"),
    "stop_error_rt": ("Failed-stop RT (ms)", "Mean time of responses on failed stops"),
}
_OUTCOME_TICKS = {"go": "Go", "stop_success": "Stopped", "stop_error": "Failed\nstop"}


def draw_behavior(curves: pd.DataFrame, levels: Sequence[str]) -> tuple[Figure, str] | None:
    """A panel for each curve that has points, with a line for each group; and their captions."""
    names = [name for name in _PANELS if (curves["curve"] == name).any()]
    if "inhibition_by_ssd" not in names:  # without delays, the expected one is only its prior
        names = [name for name in names if name != "rt_by_expected_ssd"]
    if "inhibition" in names:
        names.remove("inhibition_by_ssd")
    if not names:
        return None
    figure, panels = _panels(len(names))
    for name, axes in zip(names, panels, strict=True):
        _draw_curve(axes, name, curves[curves["curve"] == name], levels)
    _add_legend(figure, levels)
    return figure, _lettered([_caption(name) for name in names])


def _caption(name: str) -> str:
    fit = f"; the {_FITS[name]} is fitted to the points" if name in _FITS else ""
    return _CAPTIONS[name] + fit


def draw_stopping(people: pd.DataFrame, levels: Sequence[str]) -> tuple[Figure, str] | None:
    """Each person's SSRT and response times, by group; and the panels' captions."""
    names = [name for name in _TIMES if people[name].notna().any()]
    if not names:
        return None
    figure, panels = _panels(len(names))
    groups = [people[people["group"] == level] for level in levels] or [people]
    for name, axes in zip(names, panels, strict=True):
        for place, own in enumerate(groups):
            times = own[name].dropna() * _MS
            draw_dots(axes, place + spread(len(times), 0.5), times.to_numpy(), place, len(times))
            mean, se = times.agg(["mean", "sem"])
            axes.errorbar(place, mean, se, color="black", lw=1, marker="_", ms=14)
        axes.set(xticks=[], xlim=(-0.6, len(groups) - 0.4), ylabel=_TIMES[name][0])
        axes.locator_params("y", nbins=4)
    _add_legend(figure, levels)
    return figure, _lettered([_TIMES[name][1] for name in names])


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    """Lettered panels in one or two rows, each of which they fill."""
    rows = np.array_split(np.arange(count), math.ceil(count / 3))
    figure = Figure((PAGE_WIDTH * len(rows[0]) / 3, 0.3 + 2.2 * len(rows)), layout="constrained")
    width = math.lcm(*map(len, rows))
    mosaic: Any = [row.repeat(width // len(row)).tolist() for row in rows]
    panels = figure.subplot_mosaic(mosaic)
    for index, axes in panels.items():
        axes.set_title(ascii_uppercase[int(index)], loc="left", fontweight="bold")
    return figure, list(panels.values())


def _lettered(captions: Sequence[str]) -> str:
    return " ".join(f"({ascii_uppercase[index]}) {text}." for index, text in enumerate(captions))


def _add_legend(figure: Figure, levels: Sequence[str]) -> None:
    if levels:
        lines = [Line2D([], [], ms=3, **group_style(place)) for place in range(len(levels))]
        figure.legend(
            lines, group_labels(levels), loc="outside upper center", ncols=min(len(levels), 4)
        )


def _draw_curve(axes: Axes, name: str, points: pd.DataFrame, levels: Sequence[str]) -> None:
    x_label, y_label, x_unit, y_unit = _PANELS[name]
    for place, own in enumerate(_by_group(points, levels)):
        x, y, se = own["x"] * x_unit, own["y"] * y_unit, own["se"].fillna(0) * y_unit
        if name == "rt_distribution":
            axes.plot(x, y, lw=1, color=group_style(place)["color"])
        elif name in _FITS and x[y.notna()].nunique() > 2:
            axes.errorbar(x, y, se, ls="", elinewidth=1, ms=3, **group_style(place))
            known = own.dropna(subset=["x", "y"])[["x", "y", "n_participants"]].to_numpy(float)
            across, fitted = fitted_trend(*known.T, is_rate=_FITS[name] == "logistic curve")
            axes.plot(across * x_unit, fitted * y_unit, lw=1, color=group_style(place)["color"])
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
    trace = figure.add_subplot(grid[:2] if len(profile) else grid[:])
    _draw_trace(trace, trials)
    if len(profile):
        axes = figure.add_subplot(grid[2])
        trace.set_title("A", loc="left", fontweight="bold")
        axes.set_title("B", loc="left", fontweight="bold")
        _add_legend(figure, levels)
        for place, own in enumerate(_by_group(profile, levels)):
            best = [int(own["r_squared"].argmax())] if len(own) else []
            axes.plot(
                own["value"], own["r_squared"], lw=1, ms=4, markevery=best, **group_style(place)
            )
        if alpha is not None:
            axes.axvline(alpha, color="grey", lw=0.8, linestyle=":")
        axes.set(xlabel="Stability of the stop rate (alpha)", ylabel="Mean R² of go RT")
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
