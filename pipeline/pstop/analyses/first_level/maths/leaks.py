"""What brains that learn nothing leave in a participant's slopes, and how true the courses are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from pstop.analyses.first_level.maths.courses import COURSE_TIMES, COURSES, time_courses
from pstop.analyses.first_level.maths.design import Designs
from pstop.analyses.first_level.maths.estimators import Estimators
from pstop.analyses.first_level.maths.shape_terms import LAGS, LagSampler
from pstop.brains.shapes import SHAPES
from pstop.brains.signals import ACTIVITY, GO_PEAK, STOP_PEAK, battery_signal, convolve_trials
from pstop.common.arrays import Floats
from pstop.common.vocabulary import STOP_OUTCOMES

# Adaptation is left out: it is a rival account of a prediction error, which no model removes.
_NONLINEAR_BRAINS = ("balloon", "time_on_task", "habituation")
_SLICE_PLACES = np.array([-0.5, 0, 0.5])  # in TRs from the modelled time
_LONGEST_TR = 2.0  # the battery's; the shapes span a second either way
_N_SHAPE_CASES = len(SHAPES) * len(_SLICE_PLACES)


@dataclass(frozen=True)
class BatteryCheck:
    """A design's answers to the battery."""

    # By slope, per 1% of response: each shape after go trials alone, each shape after stop trials
    # alone, and each of the other brains; all at three slice times.
    leaks: dict[str, Floats]
    peak_errors: dict[str, float]  # by course: the largest over the shapes, as a share of the peak


def check_designs(designs: Designs) -> BatteryCheck:
    """Apply the designs' estimators to the battery's signals. Runs count equally."""
    go, stop, nonlinear = _signals(designs)
    estimators = [Estimators(design) for design in designs.models]
    signals = np.hstack([go, stop, nonlinear / STOP_PEAK])
    leaks: dict[str, Floats] = {}
    for design, own in zip(designs.models, estimators, strict=True):
        leaks |= zip(design.slopes, own.slopes() @ signals, strict=True)
    on_time = (GO_PEAK * go + STOP_PEAK * stop).reshape(len(go), len(_SLICE_PLACES), -1)[:, 1]
    stored = estimators[0].courses() @ on_time
    peak_errors = {}
    for name, courses in time_courses(stored.T, COURSE_TIMES).items():
        true_peak = np.dot(COURSES[name], (GO_PEAK, STOP_PEAK, STOP_PEAK))
        if np.isfinite(courses).all():
            peak_errors[name] = float(np.abs(courses.max(axis=1) / true_peak - 1).max())
    return BatteryCheck(leaks, peak_errors)


def largest_leak(leaks: Sequence[Floats], stop_response: float, go_response: float) -> float:
    """The largest size of the group's mean slope that any brain of the battery would leave.

    Parameters
    ----------
    leaks : sequence of arrays
        One slope's `BatteryCheck.leaks`, for each participant.
    stop_response, go_response : float
        The region's signed peak responses to a stop trial and a go trial, in the slope's units.
    """
    go, stop, nonlinear = np.split(np.mean(leaks, axis=0), [_N_SHAPE_CASES, 2 * _N_SHAPE_CASES])
    of_shapes = np.abs(go_response * go + stop_response * stop).max()
    of_others = np.abs(nonlinear).max() * max(abs(stop_response), abs(go_response))
    return float(max(of_shapes, of_others))


def _signals(designs: Designs) -> tuple[Floats, Floats, Floats]:
    """(volumes, cases) for go trials and for stop trials that peak at 1, and for other brains."""
    blocks = []
    for run, trials in zip(designs.models[0].runs, designs.trials, strict=True):
        if trials.empty:
            widths = (_N_SHAPE_CASES, _N_SHAPE_CASES, len(_NONLINEAR_BRAINS) * len(_SLICE_PLACES))
            blocks.append([np.zeros((len(run.censored), width)) for width in widths])
            continue
        shifts = _SLICE_PLACES * min(run.repetition_time, _LONGEST_TR)
        sampler = LagSampler(trials["onset"].to_numpy(float), run.volume_times)
        shapes = _shapes_at(tuple(shifts.tolist()))
        is_stop = np.isin(trials["outcome"].to_numpy(object), STOP_OUTCOMES)
        times = np.add.outer(run.volume_times, shifts)
        others = [
            battery_signal(brain, trials, times.ravel()).reshape(times.shape)
            for brain in _NONLINEAR_BRAINS
        ]
        go, stop = (sampler.summed(rows.astype(float), shapes) for rows in (~is_stop, is_stop))
        blocks.append([run.filtered(each) for each in (go, stop, np.hstack(others))])
    go, stop, nonlinear = (np.vstack(parts) for parts in zip(*blocks, strict=True))
    return go, stop, nonlinear


@cache
def _shapes_at(shifts: tuple[float, ...]) -> Floats:
    """(LAGS, shapes within shifts): the response to one trial."""
    times = np.add.outer(LAGS, shifts)
    onset, peak = np.zeros(1), np.ones(1)
    responses = [convolve_trials(onset, peak, ACTIVITY, times.ravel(), s) for s in SHAPES.values()]
    return np.transpose(responses).reshape(len(LAGS), -1)
