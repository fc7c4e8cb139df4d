"""What a fit keeps beside its maps: time courses, the battery's leaks, and scores by lag."""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.first_level.maths.courses import COURSES, N_STORED
from pstop.analyses.first_level.maths.design import Designs
from pstop.analyses.first_level.maths.lags import OFFSETS, lag_scores
from pstop.common.arrays import Floats
from pstop.spaces.base import Indices, Series, Space
from pstop.study.outputs import VisitOutputs
from pstop.study.summaries import FitSummary

MAX_PEAK_ERROR = 0.15


def encode_courses(courses: NDArray[np.floating]) -> bytes:
    """A NumPy file with a row for each element of the fit's mask, first axis fastest."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(courses))
    return b"".join([header.getvalue(), courses.data])  # np.save would copy them twice more


def mean_courses(outputs: VisitOutputs, space: Space, regions: Sequence[Indices]) -> Floats:
    """One participant's stored time courses, averaged over each region.

    Parameters
    ----------
    outputs : VisitOutputs
        Of a fit whose summary has `peak_errors`. Fits by pstop 0.1.0 have no courses.
    regions : sequence of arrays
        Each region's positions in the flattened map, as in `Roi.members`.

    Returns
    -------
    (regions, 33) array
        For `time_courses`. A row is NaN where the participant's mask misses the region.
    """
    own = space.of_map(outputs.mask, str(outputs.mask), space.name)
    mask = own.read_map(outputs.mask) > 0
    numbers = np.zeros(own.shape, np.float32)
    numbers.T[mask.T] = np.arange(1, mask.sum() + 1)
    own_series = Series(str(outputs.mask), own, 1, lambda: iter([numbers]))
    rows = next(space.adopt(own_series).volumes()).ravel()  # in the order of the group's elements
    stored = np.load(outputs.courses, mmap_mode="r")
    means = np.full((len(regions), N_STORED), np.nan)
    for mean, members in zip(means, regions, strict=True):
        covered = rows[members][rows[members] > 0].astype(np.intp) - 1
        if len(covered):
            mean[:] = stored[covered].mean(axis=0, dtype=float)
    return means


def unidentified_courses(fits: Sequence[FitSummary]) -> dict[str, str]:
    """The courses that a typical participant's design cannot identify, and why."""
    reasons = {}
    for name in COURSES:
        errors = [fit.peak_errors[name] for fit in fits if name in fit.peak_errors]
        if errors and (typical := np.median(errors)) > MAX_PEAK_ERROR:
            reasons[name] = (
                "the timing of the trials does not identify its shape, so its peak may be out by "
                f"{typical:.0%}"
            )
    return reasons


def encode_lags(designs: Designs, blocks: Indices, signals: Sequence[Floats]) -> bytes:
    """A NumPy file with a row for each block: its label, and its (2, runs, OFFSETS) scores."""
    rows = np.empty(
        len(blocks), [("block", "<i4"), ("scores", "<f2", (2, len(signals), len(OFFSETS)))]
    )
    runs = zip(signals, designs.trials, designs.models[0].runs, strict=True)
    rows["block"] = blocks
    rows["scores"] = np.transpose([lag_scores(*run) for run in runs], (3, 1, 0, 2))
    content = io.BytesIO()
    np.save(content, rows)
    return content.getvalue()


def read_lags(outputs: VisitOutputs, *, all_trials: bool = False) -> tuple[Indices, Floats]:
    """A fit's blocks, and its (runs, OFFSETS, blocks) scores of stop minus go or of all trials."""
    rows = np.load(outputs.lags)
    return rows["block"], rows["scores"][:, int(all_trials)].transpose(1, 2, 0).astype(float)


def encode_leaks(leaks: Floats) -> str:
    return " ".join(f"{value:.3g}" for value in leaks.tolist())
