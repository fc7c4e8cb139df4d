"""Logistic curves and ROC curves."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import expit

from pstop.analyses.prediction.maths.scores import mean_roc
from pstop.analyses.prediction.report.text import SET_NAMES
from pstop.common.arrays import Flags, Floats
from pstop.report.blocks import PALETTE
from pstop.report.text import shortened


def draw_set_rocs(participants: pd.DataFrame, performance: pd.DataFrame, case: str) -> Figure:
    """One curve for each predictor set that had something to predict from."""
    figure, axes = _roc_axes()
    for colour, row in zip(PALETTE, performance.to_dict("records"), strict=False):
        if row["n_candidates"] > 0:
            own = participants[participants["predictors"] == row["predictors"]]
            folds = [
                ((fold["outcome"] == case).to_numpy(bool), fold["probability"].to_numpy(float))
                for _, fold in own.groupby(["repeat", "fold"])
            ]
            label = f"{SET_NAMES[row['predictors']]}, AUC {row['auc']:.2f}"
            axes.plot(*mean_roc(folds), color=colour, label=label)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def draw_region_rocs(rois: pd.DataFrame, values: pd.DataFrame, case: str) -> Figure:
    figure, axes = _roc_axes()
    for colour, roi in zip(PALETTE, rois.to_dict("records"), strict=False):
        is_case, z = _z_scores(values, roi["roi"], case)
        curve = mean_roc([(is_case, z * roi["coefficient"])])
        axes.plot(*curve, color=colour, label=f"{roi['roi']}, AUC {roi['auc']:.2f}")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def draw_logistic_curves(rois: pd.DataFrame, values: pd.DataFrame, case: str) -> Figure:
    n_columns = min(len(rois), 3)
    n_rows = math.ceil(len(rois) / n_columns)
    figure = Figure(figsize=(0.5 + 2.7 * n_columns, 0.4 + 2.4 * n_rows), layout="constrained")
    for index, roi in enumerate(rois.to_dict("records")):
        axes = figure.add_subplot(n_rows, n_columns, index + 1)
        _draw_logistic(axes, roi, *_z_scores(values, roi["roi"], case), PALETTE[index])
    figure.supxlabel("Mean signal change in the region (z-score)", fontsize="medium")
    figure.supylabel(f"Probability of {case}", fontsize="medium", parse_math=False)
    return figure


def _draw_logistic(axes: Axes, roi: dict[Any, Any], is_case: Flags, z: Floats, colour: str) -> None:
    x = np.linspace(z.min() - 0.2, z.max() + 0.2, 100)
    axes.plot(x, expit(roi["intercept"] + roi["coefficient"] * x), color=colour)
    axes.plot(z, is_case, "|", color="0.25")
    axes.plot([roi["cut_point_z"]] * 2, [0, 0.5], ":", color="0.4")
    axes.set(xlim=(x[0], x[-1]), ylim=(-0.06, 1.06), yticks=[0, 0.5, 1])
    place = (
        roi["label"] if pd.isna(roi["x"]) else f"{roi['x']:z.0f}, {roi['y']:z.0f}, {roi['z']:z.0f}"
    )
    axes.set_title(f"{roi['roi']} ({shortened(place)})", size="medium")
    axes.spines[["top", "right"]].set_visible(False)


def _z_scores(values: pd.DataFrame, roi: str, case: str) -> tuple[Flags, Floats]:
    own = values[values["roi"] == roi]
    psc = own["psc"].to_numpy(float)
    return (own["outcome"] == case).to_numpy(bool), (psc - psc.mean()) / psc.std(ddof=1)


def _roc_axes() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.add_subplot(aspect="equal", xlabel="1 - specificity", ylabel="Sensitivity")
    axes.plot([0, 1], [0, 1], "--", color="0.6", linewidth=1, label="Chance")
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
