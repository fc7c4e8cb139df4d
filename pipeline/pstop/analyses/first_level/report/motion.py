"""The section on head motion, noise and brain coverage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pstop.report.blocks import Block, Paragraph, Plot, Section, Table
from pstop.report.figures import PAGE_WIDTH, draw_dots, spread
from pstop.report.groups import group_label, group_style
from pstop.report.page import Points
from pstop.report.sources import EVERYONE, ReportData
from pstop.report.text import number, shortened

_FD, _CENSORED, _NOISE, _VOXELS = (
    "Mean FD (mm)",
    "Censored (%)",
    "Residual SD (%)",
    "Mask size",
)
_MEASURES = (_FD, _CENSORED, _NOISE, _VOXELS)
_CAPTIONS = {
    _FD: "Mean framewise displacement",
    _CENSORED: "The share of volumes censored",
    _NOISE: "The SD of the residuals",
    _VOXELS: "The size of the mask",
}
MOTION_MEASURES = (_FD, _CENSORED)
_MAX_UNUSUAL = 10


def motion_section(
    sample: ReportData, tests: Sequence[Block], coverage: Sequence[Block]
) -> Section | None:
    if not sample.fitted:
        return None
    table = quality_measures(sample)
    groups = {group_label(level): table[table["group"] == level] for level in sample.levels}
    groups = groups or {EVERYONE: table}
    shown = [text for name, text in _CAPTIONS.items() if name in table]
    panels = " ".join(f"({letter}) {text}." for letter, text in zip("ABCD", shown, strict=False))
    caption = f"Data quality. {panels} Dots are included participants, and lines are medians."
    varies = (table.drop(columns="group").nunique() > 1).any()
    blocks = (
        *([Plot("motion", caption, partial(_draw, groups))] if varies else []),
        _summary(groups),
        *tests,
        *_unusual(sample, table),
        *coverage,
    )
    return Section("Motion and coverage", blocks)


def quality_measures(sample: ReportData) -> pd.DataFrame:
    """A row for each of `sample.fitted`."""
    rows = [
        (fit.mean_fd, 100 * (record.censored_share or 0), fit.noise and fit.noise.sd, fit.n_voxels)
        for record in sample.fitted
        if (fit := record.fit)
    ]
    groups = [sample.groups.get(record.visit.participant_id) for record in sample.fitted]
    table = pd.DataFrame(rows, columns=list(_MEASURES), dtype=float)
    return table.dropna(axis="columns", how="all").assign(group=pd.Series(groups))


def _draw(groups: dict[str, pd.DataFrame]) -> Figure:
    measures = [name for name in _MEASURES if name in next(iter(groups.values()))]
    figure = Figure(figsize=(PAGE_WIDTH, 2.3), layout="constrained")
    total = sum(map(len, groups.values()))
    panels = figure.subplots(1, len(measures))
    for letter, axes, measure in zip("ABCD", panels, measures, strict=False):
        axes.set_title(letter, loc="left", fontweight="bold")
        for place, rows in enumerate(groups.values()):
            values = rows[measure].dropna()
            draw_dots(axes, place + spread(len(values), 0.5), values.to_numpy(), place, total)
            axes.plot([place - 0.35, place + 0.35], [values.median()] * 2, color="black", lw=1.2)
        axes.set(xticks=[], ylabel=measure, xlim=(-0.6, len(groups) - 0.4))
        axes.update_datalim([(0, 0)])  # from zero, so that small differences look small
        axes.autoscale(axis="y")
        axes.locator_params("y", nbins=4)
    if len(groups) > 1:
        marks = [Line2D([], [], ls="", ms=4, **group_style(place)) for place in range(len(groups))]
        names = [shortened(name) for name in groups]
        figure.legend(marks, names, loc="outside upper center", ncols=min(len(groups), 4))
    return figure


def _summary(groups: dict[str, pd.DataFrame]) -> Table:
    def describe(values: "pd.Series[float]") -> str:
        median, low, high = map(number, (values.median(), values.min(), values.max()))
        return f"{median} ({low} to {high})"

    rows = [
        {"Group": name} | {key: describe(table[key]) for key in _MEASURES if key in table}
        for name, table in groups.items()
    ]
    return Table("Data quality: median and range.", pd.DataFrame(rows))


def _unusual(sample: ReportData, table: pd.DataFrame) -> Iterator[Block]:
    """Far from the others by both Tukey's outer fence and a margin that matters."""
    found = []
    for measure, sign, margin in ((_FD, 1, 1), (_NOISE, 1, 0.5), (_VOXELS, -1, 0.1)):
        if measure in table:
            values = sign * table[measure].to_numpy()
            low, median, high = np.nanpercentile(values, [25, 50, 75])
            limit = max(high + 3 * (high - low), median + margin * abs(median))
            for row in np.argsort(-values)[: min(_MAX_UNUSUAL, int((values > limit).sum()))]:
                link = sample.page_link(sample.fitted[row])
                figures = (
                    f"{number(sign * values[row])}, against a median of {number(sign * median)}"
                )
                found.append(replace(link, text=f"{link.text}. {measure}: {figures}"))
    if found:
        yield Points("Included, but worth a look", tuple(found))
    else:
        yield Paragraph("No included participant stands far out in motion, noise or coverage.")
