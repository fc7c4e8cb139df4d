"""What brains that learn nothing leave in a participant's slopes, and how true the courses are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from pstop.analyses.first_level.maths.courses import COURSE_TIMES, COURSES, time_courses
from pstop.analyses.first_level.maths.design import Designs, RunFrame
from pstop.analyses.first_level.maths.estimators import Estimators
from pstop.analyses.first_level.maths.regressors import TRIAL_TYPES
from pstop.analyses.first_level.maths.shape_terms import LAGS, LagSampler
from pstop.brains.shapes import SHAPES, Shape, half_cosines
from pstop.brains.signals import ACTIVITY, GO_PEAK, STOP_PEAK, brain_signal, convolve_trials
from pstop.common.arrays import Floats
from pstop.common.vocabulary import STOP_OUTCOMES

_SLICE_PLACES = np.array([-0.5, 0, 0.5])  # in TRs from the modelled time
_LONGEST_TR = 2.0  # the battery's; the shapes span a second either way
_PEAKS = np.array([GO_PEAK, STOP_PEAK, STOP_PEAK])
# The balloon's leak is quadratic in the go and stop peaks, so three voxels determine it.
_BALLOON_PEAKS = np.array([(GO_PEAK, STOP_PEAK), (0, STOP_PEAK), (STOP_PEAK, 0)])
# The slowest responses leak most, so the bound also tries the far corners of the measured range.
BOUNDING_SHAPES: tuple[Shape, ...] = (
    *SHAPES.values(),
    *(partial(half_cosines, peak=6, trough=20, undershoot=depth) for depth in (0, 0.35)),
)
_N_LINEAR = len(TRIAL_TYPES) * (len(BOUNDING_SHAPES) + 1)
_N_CASES = _N_LINEAR + 1 + len(_BALLOON_PEAKS)


@dataclass(frozen=True)
class BatteryCheck:
    """A design's answers to the battery.

    Adaptation is left out: it is a rival account of a prediction error, which no model removes.
    """

    # By slope, and within that by slice time: each shape and habituation, per 1% of response to
    # each trial type alone; time on task, per 1%; and the balloon at `_BALLOON_PEAKS`.
    leaks: dict[str, Floats]
    peak_errors: dict[str, float]  # by course: the largest over the shapes, as a share of the peak


def check_designs(designs: Designs) -> BatteryCheck:
    """Apply the designs' estimators to the battery's signals. Runs count equally."""
    runs = designs.models[0].runs
    by_run = [(run, _signals(run, own)) for run, own in zip(runs, designs.trials, strict=True)]
    signals = np.vstack([run.filtered(each) for run, each in by_run])
    leaking = np.vstack([_as_suspected(run, each) for run, each in by_run])
    estimators = [Estimators(design) for design in designs.models]
    leaks: dict[str, Floats] = {}
    for design, own in zip(designs.models, estimators, strict=True):
        leaks |= zip(design.slopes, own.slopes() @ leaking, strict=True)
    on_time = _by_brain(signals)[0][:, 1, :, : len(SHAPES)]
    stored = estimators[0].courses() @ (_PEAKS @ on_time)
    peak_errors = {}
    for name, courses in time_courses(stored.T, COURSE_TIMES).items():
        if np.isfinite(courses).all():
            ratios = courses.max(axis=1) / np.dot(COURSES[name], _PEAKS)
            peak_errors[name] = float(np.abs(ratios - 1).max())
    return BatteryCheck(leaks, peak_errors)


def largest_leaks(leaks: Sequence[Floats], peaks: Floats, *, in_percent: bool) -> Floats:
    """The largest size of the group's mean slope that any brain of the battery would leave.

    Parameters
    ----------
    leaks : sequence of arrays
        One slope's `BatteryCheck.leaks`, for each participant.
    peaks : (regions, 3) array
        The signed peak responses to a go trial, a successful stop and a failed stop.
    in_percent : bool
        Whether `peaks` are percent signal change. In other units nothing tells how near a region
        is to saturating, so it is taken to be as near as the battery's voxel.

    Returns
    -------
    (regions,) array
        In the units of `peaks`, per unit of the modulator.
    """
    linear, time_on_task, balloon = _by_brain(np.mean(leaks, axis=0))
    largest = np.abs(peaks).max(axis=1)
    go_and_stop = np.column_stack([peaks[:, 0], peaks[:, 1:].mean(axis=1)])
    saturating = _products(go_and_stop) @ np.linalg.solve(_products(_BALLOON_PEAKS), balloon.T)
    if not in_percent:
        saturating *= STOP_PEAK / np.where(largest > 0, largest, 1)[:, None]
    by_brain = [
        np.abs(peaks @ linear).max(axis=(0, 2)),
        np.abs(time_on_task).max() * largest,
        np.abs(saturating).max(axis=1),
    ]
    return np.asarray(np.max(by_brain, axis=0))


def _as_suspected(run: RunFrame, signals: Floats) -> Floats:
    """A filter that the design does not know of changes the response's shape, and so leaks too."""
    if run.filtering and run.filtering.suspected is not None:
        return run.filtering.suspected @ signals
    return run.filtered(signals)


def _products(go_and_stop: Floats) -> Floats:
    go, stop = go_and_stop.T
    return np.column_stack([go**2, go * stop, stop**2])


def _by_brain(cases: Floats) -> tuple[Floats, Floats, Floats]:
    """The last axis as (slices, trial types, linear brains), time on task and the balloon."""
    by_slice = cases.reshape(*cases.shape[:-1], len(_SLICE_PLACES), _N_CASES)
    linear, time_on_task, balloon = np.split(by_slice, [_N_LINEAR, _N_LINEAR + 1], axis=-1)
    return linear.reshape(*linear.shape[:-1], len(TRIAL_TYPES), -1), time_on_task, balloon


def _signals(run: RunFrame, trials: pd.DataFrame) -> Floats:
    """(volumes, cases), in the order of `BatteryCheck.leaks`."""
    shifts = _SLICE_PLACES * min(run.repetition_time, _LONGEST_TR)
    times = np.add.outer(run.volume_times, shifts)
    if trials.empty:
        return np.zeros((len(times), len(shifts) * _N_CASES))

    def signal(brain: str, peaks: Floats) -> Floats:
        return brain_signal(brain, trials, peaks, ACTIVITY, times.ravel()).reshape(*times.shape, 1)

    sampler = LagSampler(trials["onset"].to_numpy(float), run.volume_times)
    shapes = _shapes_at(tuple(shifts.tolist()))
    outcomes = trials["outcome"].to_numpy(object)
    is_stop, is_error = np.isin(outcomes, STOP_OUTCOMES), outcomes == "stop_error"
    cases = []
    for peaks in np.array([~is_stop, is_stop & ~is_error, is_error], float):
        cases.append(sampler.summed(peaks, shapes).reshape(*times.shape, -1))
        cases.append(signal("habituation", peaks))
    cases.append(signal("time_on_task", np.ones(len(trials))))
    cases += [signal("balloon", np.where(is_stop, stop, go)) for go, stop in _BALLOON_PEAKS]
    return np.concatenate(cases, axis=2).reshape(len(times), -1)


@cache
def _shapes_at(shifts: tuple[float, ...]) -> Floats:
    """(LAGS, shapes within shifts): the response to one trial."""
    times = np.add.outer(LAGS, shifts)
    onset, peak = np.zeros(1), np.ones(1)
    responses = [convolve_trials(onset, peak, ACTIVITY, times.ravel(), s) for s in BOUNDING_SHAPES]
    return np.transpose(responses).reshape(len(LAGS), -1)
