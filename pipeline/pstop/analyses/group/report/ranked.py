"""The section on maps of named regions, which have no picture and are ranked instead."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pstop.analyses.group.report.section import overview_table
from pstop.analyses.group.report.stored import GroupMap, GroupMaps
from pstop.report.blocks import PALETTE, Block, Plot, Section
from pstop.report.figures import PAGE_WIDTH
from pstop.report.page import Caution
from pstop.report.text import counted, shortened

_MAX_ROWS = 60
_MIN_FIGURES, _MAX_FIGURES = 3, 12
_ROW_INCHES = 0.125


def ranked_section(results: GroupMaps) -> Section:
    summary = results.summary
    rate = "a false discovery rate" if summary.correction == "fdr" else "a family-wise error rate"
    rule = f"at {rate} of {summary.fwe:g} across {counted(summary.n_voxels, 'region')}"
    blocks: list[Block] = [*map(Caution, summary.notes)]
    if results.maps:
        blocks.append(overview_table(results, "regions", rule))
    null = [each for each in results.maps if each.is_mean and each.clusters.empty]
    count = min(max(len(results.significant), _MIN_FIGURES), _MAX_FIGURES)
    for each in [*results.significant, *null][:count]:
        ranks = _ranks(each, results)
        caption = f"{each.meaning} Filled marks survive {rule}."
        caption += "" if each.test.is_primary else " This test is exploratory."
        if len(ranks) > _MAX_ROWS:
            caption += f" The {_MAX_ROWS} strongest are drawn; group/roi_tests.tsv holds them all."
        blocks.append(Plot(f"ranked_{each.key}", caption, partial(draw_ranked, ranks, each.title)))
    return Section("Ranked regions", tuple(blocks), (), (summary.methods,), summary.references)


def draw_ranked(ranks: pd.DataFrame, title: str) -> Figure:
    """A row for each region, from `name`, `z`, `strength` and `survives`."""
    rows = ranks.nlargest(_MAX_ROWS, "strength").sort_values("z")
    height = 0.75 + _ROW_INCHES * (len(rows) + 1)
    figure = Figure(figsize=(PAGE_WIDTH, height))
    names = [shortened(name, 58) for name in rows["name"]]
    left = 0.04 + 0.0066 * max(map(len, names))
    axes = figure.add_axes((left, 0.45 / height, 0.98 - left, 1 - 0.75 / height))
    places, z = np.arange(len(rows)), rows["z"].to_numpy()
    colours = np.where(z > 0, PALETTE[1], PALETTE[0])
    axes.hlines(places, 0, 1, transform=axes.get_yaxis_transform(), color="0.93", lw=0.5)
    axes.hlines(places, 0, z, colors=colours.tolist(), lw=1)
    faces = np.where(rows["survives"], colours, "white")
    axes.scatter(z, places, s=18, c=faces.tolist(), edgecolors=colours.tolist(), zorder=3)
    axes.axvline(0, color="0.4", lw=0.6)
    axes.set_yticks(places, names, size=6.5)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)
    span = min(-2, 1.08 * z.min()), max(2, 1.08 * z.max())
    axes.set(xlabel="z", xlim=span, ylim=(-1, len(rows)), title=shortened(title, 60))
    return figure


def _ranks(each: GroupMap, results: GroupMaps) -> pd.DataFrame:
    space, members = results.space, np.flatnonzero(results.mask)
    z = each.read_z().ravel()[members]
    return pd.DataFrame(
        {
            "name": space.labels(members, space.positions(members)),
            "z": z,
            "strength": np.abs(z) if each.test.statistic == "t" else z,
            "survives": each.read_cluster_numbers().ravel()[members] > 0,
        }
    )
