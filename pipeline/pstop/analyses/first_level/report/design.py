"""The section on the first-level designs and their collinearity."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pstop.analyses.first_level.report.methods import first_level_methods
from pstop.analyses.first_level.report.quality import scaled_columns, task_regressors
from pstop.report.blocks import Block, Paragraph, Plot, Section, Table
from pstop.report.figures import PAGE_WIDTH
from pstop.report.page import Caution
from pstop.report.sources import ReportData
from pstop.report.text import contrast_title, listed

HIGH_VIF = 10


def design_section(sample: ReportData) -> Section | None:
    if not sample.fitted:
        return None
    table = pd.concat(record.collinearity for record in sample.fitted)
    summary = table.groupby("contrast", sort=False).agg(
        model=("model", "first"),
        fits=("vif", "size"),
        median=("vif", "median"),
        highest=("vif", "max"),
        df=("residual_df", "median"),
    )
    order = [name for name in sample.study.settings.contrasts if name in summary.index]
    summary = summary.loc[order]
    blocks = (*_verdict(summary), _vif_table(summary), _example(sample))
    methods, references = first_level_methods(sample)
    return Section("Design and collinearity", blocks, (), methods, references)


def _verdict(summary: pd.DataFrame) -> Iterator[Block]:
    yield Paragraph(
        "A contrast's variance inflation factor (VIF) is its variance, over what it would be if no "
        "columns of the design were correlated. Inflation costs precision and adds no bias."
    )
    if high := list(summary.index[summary["median"] > HIGH_VIF]):
        yield Caution(
            f"The median VIF is above {HIGH_VIF} for {listed(high, limit=20)}. A null result for "
            "such a contrast says little."
        )


def _vif_table(summary: pd.DataFrame) -> Table:
    rows = {
        "Contrast": summary.index,
        "Meaning": summary.index.map(contrast_title),
        "Model": summary["model"].str.replace("_", " "),
        "Maps": summary["fits"],
        "Median VIF": summary["median"],
        "Highest VIF": summary["highest"],
        "Median df": summary["df"].round(),
    }
    caption = "The first-level contrasts over the included participants; df are those left over."
    return Table(caption, pd.DataFrame(rows))


def _example(sample: ReportData) -> Plot:
    record = max(sample.fitted, key=lambda each: len(each.collinearity))
    design = task_regressors(record, "expectation")
    caption = (
        f"The expectation model of {record.visit.name}, without its confounds and drift terms. "
        "(A) Each regressor over time, from black at its lowest to white at its highest. (B) Their "
        "correlations. Each quality page shows both of that participant's models."
    )
    return Plot("design", caption, partial(_draw_design, design))


def _draw_design(design: pd.DataFrame) -> Figure:
    height = 0.7 + 0.135 * design.shape[1]
    figure = Figure(figsize=(PAGE_WIDTH, height))
    bottom, tall = 0.45 / height, 1 - 0.7 / height
    matrix = figure.add_axes((0.2, bottom, 0.42, tall), xlabel="Observation")
    matrix.set_title("A  Task regressors", loc="left")
    matrix.imshow(scaled_columns(design).T, cmap="gray", aspect="auto", interpolation="nearest")
    matrix.set_yticks(np.arange(design.shape[1]), list(design.columns), fontsize=7)
    pairs = figure.add_axes((0.64, bottom, 0.26, tall))
    pairs.set_title("B  Their correlations", loc="left")
    pairs.set(xticks=[], yticks=[], xlabel="In the same order")
    image = pairs.imshow(design.corr(), cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    figure.colorbar(image, figure.add_axes((0.915, bottom, 0.015, tall)), ticks=[-1, 0, 1])
    return figure
