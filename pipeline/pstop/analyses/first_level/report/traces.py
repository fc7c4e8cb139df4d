"""Time courses as SVG paths, for the quality pages."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pstop.common.arrays import Floats
from pstop.report.blocks import PALETTE
from pstop.report.text import number

# The size of the plotting area in quality.html.
_WIDTH, _HEIGHT = 840, 110


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    path: str
    stroke: float


@dataclass(frozen=True)
class Trace:
    """One panel, with the runs end to end."""

    label: str
    low: str
    high: str
    runs: list[tuple[int, str]]  # where each begins, and its label
    series: list[Series]


class _Panel:
    def __init__(self, runs: "pd.Series[str]", low: float, high: float) -> None:
        self._runs, self._low, self._high = runs.to_numpy(object), low, max(high, low + 0.01)
        self._x = (np.arange(len(runs)) + 0.5) * _WIDTH / max(1, len(runs))
        self._series: list[Series] = []

    def line(self, name: str, colour: str, values: Floats, stroke: float = 1.2) -> None:
        self._series.append(Series(name, colour, "M" + " ".join(self._points(values)), stroke))

    def dots(self, name: str, colour: str, values: Floats, stroke: float = 4) -> None:
        """Each dot is a line of no length, with round ends."""
        if points := self._points(values):
            self._series.append(Series(name, colour, "".join(f"M{at}h0" for at in points), stroke))

    def finish(self, label: str) -> Trace:
        starts = np.flatnonzero(self._runs != np.r_[[None], self._runs[:-1]])
        runs = [(int(self._x[start]), self._runs[start]) for start in starts]
        return Trace(label, number(self._low, 2), number(self._high, 2), runs, self._series)

    def _points(self, values: Floats) -> list[str]:
        known = np.isfinite(values)
        y = _HEIGHT * (self._high - values[known]) / (self._high - self._low)
        return list(map("{:.1f},{:.1f}".format, self._x[known].tolist(), y.tolist()))


def trial_traces(trials: pd.DataFrame) -> list[Trace]:
    """Response times and delays, and the learner's P(stop), over trials."""
    if trials.empty:
        return []
    times, delays, p_stop = (
        trials[name].to_numpy(float) for name in ("response_time", "stop_signal_delay", "p_stop")
    )
    outcomes = trials["outcome"].to_numpy(object)
    is_failed = outcomes == "stop_error"
    timing = _Panel(trials["run"], 0, float(np.nanmax([0.1, *times, *delays])))
    timing.dots("Go RT", PALETTE[0], np.where(is_failed, np.nan, times), 3)
    timing.dots("Failed-stop RT", PALETTE[1], np.where(is_failed, times, np.nan), 5.5)
    timing.dots("Stop-signal delay", PALETTE[6], delays, 3)
    belief = _Panel(trials["run"], p_stop.min(), p_stop.max())
    belief.line("P(stop)", PALETTE[0], p_stop)
    belief.dots("Successful stop", PALETTE[6], np.where(outcomes == "stop_success", p_stop, np.nan))
    belief.dots("Failed stop", PALETTE[1], np.where(is_failed, p_stop, np.nan), 5.5)
    return [timing.finish("Seconds"), belief.finish("P(stop)")]


def motion_trace(motion: pd.DataFrame, limit: float) -> Trace:
    """Framewise displacement over volumes; `limit` is 0 where it censors nothing."""
    displacement = motion["framewise_displacement"].to_numpy(float)
    panel = _Panel(motion["run"], 0, float(np.nanmax([1.1 * limit, *displacement])))
    panel.line("Displacement", PALETTE[0], displacement)
    if limit:
        panel.line("Limit", "#888888", np.full(len(motion), limit), 0.8)
    panel.dots("Censored", PALETTE[1], np.where(motion["censored"], displacement, np.nan), 5.5)
    return panel.finish("mm")
