"""Everything about a participant's fit that can be settled without reading a voxel."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pstop.analyses.first_level import denoised
from pstop.analyses.first_level.maths.design import Designs, RunFrame, build_designs, trial_duration
from pstop.common.arrays import Floats
from pstop.errors import InputError
from pstop.spaces.base import Series
from pstop.spaces.kinds import kind_of, open_series, space_of
from pstop.study.confounds import Confounds, drift_regressors, read_confounds
from pstop.study.copies import copied_runs
from pstop.study.filters import FILTER_NOTE, read_filter
from pstop.study.metadata import read_timing
from pstop.study.study import Run, Study, Visit
from pstop.study.summaries import Exclusion, RunSummary


@dataclass(frozen=True)
class ScannedRun:
    """A run whose image, mask, timing and confounds were found and agree."""

    series: Series  # as it is fitted
    mask: Path | None  # of the brain
    confounds: Confounds
    frame: RunFrame
    fitted_frame: RunFrame  # differs from `frame` for a denoised series
    notes: tuple[str, ...]

    @property
    def summary(self) -> RunSummary:
        return RunSummary(
            run=self.frame.label,
            repetition_time=self.frame.repetition_time,
            start_time=self.frame.start_time,
            n_volumes=len(self.frame.censored),
            n_censored=int(self.frame.censored.sum()),
            mean_fd=mean_displacement([self]),
            confounds=tuple(self.frame.confounds.columns),
        )


@dataclass(frozen=True)
class FitPlan:
    """The runs to fit and their designs; there are no designs when no run is usable."""

    runs: tuple[ScannedRun, ...]
    rejected: tuple[ScannedRun, ...]  # over the motion limit
    designs: Designs | None
    duration: float | None
    notes: tuple[str, ...]
    exclusions: tuple[Exclusion, ...]


def plan_fit(
    study: Study, visit: Visit, trials: pd.DataFrame, median_duration: float | None
) -> FitPlan:
    """Read headers and confounds, leave out absent and restless runs, and build the designs."""
    # The trials step lists a copy. Nothing tells which scan the events belong to, so both go.
    copies = copied_runs(visit, trials)
    suspect = {*copies, *copies.values()}
    runs, rejected, exclusions = _sort_runs(study, visit, trials[~trials["run"].isin(suspect)])
    reason = "its events equal those of another run, and may belong to that scan"
    exclusions += [Exclusion(run=label, reason=reason) for label in dict.fromkeys(copies.values())]
    if not runs:
        exclusions.append(Exclusion(reason="no run is left to fit"))
        return FitPlan((), tuple(rejected), None, None, (), tuple(exclusions))
    runs = [replace(run, series=runs[0].series.space.adopt(run.series)) for run in runs]
    settings = study.settings.first_level
    try:
        duration = trial_duration(settings, median_duration)
        designs = build_designs(trials, [run.fitted_frame for run in runs], settings, duration)
    except InputError as error:
        events = ", ".join(str(run.events) for run in visit.runs if run.events)
        raise InputError(f"{events}: {error}") from None
    exclusions += [Exclusion(contrast=name, reason=why) for name, why in designs.missing.items()]
    if not designs.contrasts:
        exclusions.append(Exclusion(reason="no contrast can be estimated"))
    notes = [f"Run {run.frame.label}: {note}" for run in runs for note in run.notes]
    return FitPlan(
        tuple(runs), tuple(rejected), designs, duration, (*notes, *designs.notes), tuple(exclusions)
    )


def mean_displacement(runs: list[ScannedRun] | tuple[ScannedRun, ...]) -> float | None:
    """Mean framewise displacement in mm, over the volumes that have one."""
    traces = (run.confounds.framewise_displacement for run in runs)
    values = np.concatenate([[], *(trace for trace in traces if trace is not None)])
    return float(np.nanmean(values)) if np.isfinite(values).any() else None


def _sort_runs(
    study: Study, visit: Visit, trials: pd.DataFrame
) -> tuple[list[ScannedRun], list[ScannedRun], list[Exclusion]]:
    usable, rejected, exclusions = [], [], []
    limit = study.settings.exclude.max_censored
    for run in visit.runs:
        onsets = trials["onset"][trials["run"] == run.label].to_numpy(float)
        if not len(onsets):  # the trials step has listed it
            continue
        if run.bold is None:
            exclusions.append(Exclusion(run=run.label, reason="no preprocessed BOLD image"))
            continue
        scanned = _read_run(study, run, run.bold, onsets)
        share = scanned.frame.censored.mean()
        if share > limit or share == 1:
            reason = f"{share:.1%} of volumes are censored; the limit is {limit:.0%}"
            exclusions.append(Exclusion(run=run.label, reason=reason))
            rejected.append(scanned)
        else:
            usable.append(scanned)
    return usable, rejected, exclusions


def _read_run(study: Study, run: Run, bold: Path, onsets: Floats) -> ScannedRun:
    kind = kind_of(bold)
    if lacking := lacking_files(run):
        raise InputError(lacking[0])
    series, timing = open_series(bold), read_timing(run)
    step = timing.repetition_time
    confounds = _read_confounds(study, run, series, step)
    frame = RunFrame(run.label, step, timing.start_time, confounds.regressors, confounds.censored)
    notes = timing.notes + confounds.notes
    if kind.has_baseline:
        if run.mask:
            series.space.require_same(space_of(run.mask), str(run.mask))
        return ScannedRun(series, run.mask, confounds, frame, frame, notes)
    if run.mask:
        frame = replace(frame, censored=frame.censored | denoised.read_outliers(run.mask, series))
    denoised.require_whole_scan(run, series, frame, onsets)
    if filter_ := read_filter(run, step):
        notes += (f"{FILTER_NOTE}{filter_}.",)
    series, fitted_frame = denoised.as_filtered(series, frame, filter_)
    if fitted_frame.filtering and not filter_:
        notes += (denoised.UNRECORDED_FILTER,)
    return ScannedRun(series, None, confounds, frame, fitted_frame, notes)


def lacking_files(run: Run) -> list[str]:
    """A message for each file that a run's series needs and lacks. A denoised one needs none."""
    kind, lacking = kind_of(run.bold), []
    if kind.needs_mask and run.mask is None:
        lacking.append("mask (*_desc-brain_mask.nii.gz)")
    if kind.has_baseline and run.confounds is None:
        lacking.append("confounds (*_desc-confounds_timeseries.tsv)")
    return [
        f"{run.bold} has no matching {name}. Copy that file from fMRIPrep's output, or list the "
        "participant under exclude.participants."
        for name in lacking
    ]


def _read_confounds(study: Study, run: Run, series: Series, repetition_time: float) -> Confounds:
    settings, n_volumes = study.settings.confounds, series.n_volumes
    if run.confounds:
        return read_confounds(
            run.confounds, settings, n_volumes=n_volumes, repetition_time=repetition_time
        )
    if settings.columns or settings.acompcor:
        raise InputError(
            f"{series.name} has no confounds file for confounds.columns or confounds.acompcor. "
            "Remove those settings: the series is denoised already."
        )
    drift = pd.DataFrame(drift_regressors(settings, n_volumes, repetition_time), range(n_volumes))
    return Confounds(drift, np.zeros(n_volumes, bool), None)
