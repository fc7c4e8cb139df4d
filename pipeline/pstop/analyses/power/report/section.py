"""A power analysis as a section of a page."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from pstop.analyses.power.maths.curves import PowerTables
from pstop.analyses.power.report.text import (
    JITTER_LEGEND,
    JITTER_TITLE,
    TITLES,
    describe_test,
    gain,
    gaps,
    jitter_overview,
    legend,
    overview,
)
from pstop.analyses.power.settings import PowerSettings
from pstop.report.blocks import PALETTE, Block, Paragraph, Plot, Section, Table
from pstop.report.figures import PAGE_WIDTH

_PLOTTED = ("stopMinusGo", "errorMinusSuccess", "pstop", "pstopStopMinusGo", "spe", "upe")


def power_section(
    designs: Mapping[str, PowerTables],
    assumptions: Sequence[str],
    settings: PowerSettings,
    jitter: pd.DataFrame,
) -> Section:
    blocks: list[Block] = [Paragraph(" ".join([*assumptions, describe_test(settings)]))]
    for name, tables in designs.items():
        blocks += [
            Table(TITLES[name], overview(tables, settings)),
            *map(Paragraph, gaps(tables)),
        ]
    caption = "Power of the ROI test against sample size. The grey line is the target."
    blocks += [
        Paragraph(" ".join([*gain(designs), *legend(settings)])),
        Plot("curves", caption, _curves(designs, settings)),
    ]
    if len(jitter) > 1:
        blocks += [Table(JITTER_TITLE, jitter_overview(jitter)), Paragraph(JITTER_LEGEND)]
    return Section("Power of the design", tuple(blocks))


def _curves(designs: Mapping[str, PowerTables], settings: PowerSettings) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 4.4), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True, sharey=True)
    for panel, contrast in zip(panels.flat, _PLOTTED, strict=True):
        for color, (name, tables) in zip(PALETTE, designs.items(), strict=False):
            rows = tables.curves[tables.curves["contrast"] == contrast]
            panel.plot(rows["n"], rows["power"], color=color, label=TITLES[name])
        panel.axhline(settings.target_power, color="grey", lw=0.8)
        panel.set(title=contrast, xlabel="Participants", ylabel="Power", ylim=(0, 1.02))
        panel.label_outer()
    if len(designs) > 1:
        panels[0, 0].legend(loc="lower right")
    return figure
