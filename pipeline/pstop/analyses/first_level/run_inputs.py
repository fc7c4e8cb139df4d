"""Everything about a participant's fit that can be settled without reading a voxel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pstop.analyses.first_level import denoised
from pstop.analyses.first_level.maths.design import Designs, RunFrame, build_designs, trial_duration
from pstop.analyses.first_level.maths.screening import without_trials
from pstop.analyses.first_level.screen import Screen
from pstop.common.arrays import Flags, Floats
from pstop.errors import InputError
from pstop.spaces.base import Series
from pstop.spaces.grayordinates.surfaces import HOW_TO_GET_MESHES
from pstop.spaces.kinds import kind_of, open_series, space_of
from pstop.spaces.names import is_cifti
from pstop.study.confounds import Confounds, drift_regressors, read_confounds
from pstop.study.copies import copied_runs
from pstop.study.filters import FILTER_NOTE, read_filter
from pstop.study.metadata import read_timing, require_one_repetition_time
from pstop.study.scans import judge_runs
from pstop.study.study import Run, Study, Visit
from pstop.study.summaries import Exclusion, Fault, RunSummary, ScanMarks


@dataclass(frozen=True)
class ScannedRun:
    """A run whose image, mask, timing and confounds were found and agree."""

    series: Series  # as it is fitted
    mask: Path | None  # of the brain
    confounds: Confounds
    frame: RunFrame
    fitted_frame: RunFrame  # differs from `frame` for a denoised series
    notes: tuple[str, ...]
    n_without_trials: int
    n_spikes: int = 0
    marks: ScanMarks | None = None

    @property
    def censored_share(self) -> float:
        """Of the volumes that were taken during the task."""
        n_task = len(self.frame.censored) - self.n_without_trials
        return float(self.frame.censored.sum() - self.n_without_trials) / n_task if n_task else 1

    def without(self, spikes: Flags) -> "ScannedRun":
        """`spikes` are rows of the fitted frame, which may be fewer than the volumes."""
        censored = self.frame.censored.copy()
        censored[((np.flatnonzero(spikes) + 0.5) * len(censored) / len(spikes)).astype(int)] = True
        return replace(
            self,
            frame=replace(self.frame, censored=censored),
            fitted_frame=self.fitted_frame.without(spikes),
            n_spikes=self.n_spikes + int(censored.sum() - self.frame.censored.sum()),
        )

    @property
    def partial_exclusions(self) -> Iterator[Exclusion]:
        found: list[tuple[Fault, int, str]] = [
            ("no trials", self.n_without_trials, "far from any trial, as when events end early"),
            ("spikes", self.n_spikes, "spikes, grossly off in the data themselves"),
        ]
        for fault, count, why in found:
            if count:
                reason = f"{count} of {len(self.frame.censored)} volumes are censored: {why}"
                yield Exclusion(run=self.frame.label, part="volumes", reason=reason, fault=fault)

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
            n_spikes=self.n_spikes,
            n_without_trials=self.n_without_trials,
            marks=self.marks,
        )


@dataclass(frozen=True)
class FitPlan:
    """The runs to fit and their designs; there are no designs when no run is usable."""

    visit: Visit
    trials: pd.DataFrame
    median_duration: float | None
    runs: tuple[ScannedRun, ...]
    rejected: tuple[ScannedRun, ...]  # read, and then left out
    run_exclusions: tuple[Exclusion, ...]
    designs: Designs | None = None
    duration: float | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [f"Run {run.frame.label}: {note}" for run in self.runs for note in run.notes]
        return (*notes, *(self.designs.notes if self.designs else ()))

    @property
    def exclusions(self) -> tuple[Exclusion, ...]:
        found = [*self.run_exclusions, *(e for run in self.runs for e in run.partial_exclusions)]
        if self.designs is None:
            return (*found, Exclusion(reason="no run is left to fit"))
        found += [
            Exclusion(contrast=name, reason=why) for name, why in self.designs.missing.items()
        ]
        if not self.designs.contrasts:
            found.append(Exclusion(reason="no contrast can be estimated"))
        return tuple(found)


def plan_fit(
    study: Study, visit: Visit, trials: pd.DataFrame, median_duration: float | None
) -> FitPlan:
    """Read headers and confounds, leave out absent and restless runs, and build the designs."""
    # The trials step lists a copy. Nothing tells which scan the events belong to, so both go.
    copies = copied_runs(visit, trials)
    suspect = {*copies, *copies.values()}
    runs, exclusions = _read_runs(study, visit, trials[~trials["run"].isin(suspect)])
    reason = "its events equal those of another run, and may belong to that scan"
    exclusions += [
        Exclusion(run=label, reason=reason, fault="copy")
        for label in dict.fromkeys(copies.values())
    ]
    plan = FitPlan(visit, trials, median_duration, tuple(runs), (), tuple(exclusions))
    return _designed(study, _leaving_out(plan, _too_censored(study, runs)))


def revise_plan(study: Study, plan: FitPlan, screens: Sequence[Screen]) -> FitPlan:
    """The plan after what the values of its runs showed. Designs are rebuilt only if need be."""
    runs = [replace(run, marks=each.marks) for run, each in zip(plan.runs, screens, strict=True)]
    has_spikes = study.settings.confounds.censor_spikes and any(s.spikes.any() for s in screens)
    if has_spikes:
        runs = [run.without(each.spikes) for run, each in zip(runs, screens, strict=True)]
    marks = {run.frame.label: each.marks for run, each in zip(runs, screens, strict=True)}
    exclusions = [*_too_censored(study, runs), *judge_runs(marks)]
    plan = _leaving_out(replace(plan, runs=tuple(runs)), exclusions)
    return _designed(study, plan) if has_spikes or exclusions else plan


def _too_censored(study: Study, runs: Sequence[ScannedRun]) -> list[Exclusion]:
    limit, exclusions = study.settings.exclude.max_censored, []
    for run in runs:
        if (share := run.censored_share) > limit or share == 1:
            spikes = f" ({run.n_spikes} as spikes in the data)" if run.n_spikes else ""
            reason = f"{share:.1%} of volumes are censored{spikes}; the limit is {limit:.0%}"
            fault: Fault | None = "spikes" if spikes else None
            exclusions.append(Exclusion(run=run.frame.label, reason=reason, fault=fault))
    return exclusions


def _leaving_out(plan: FitPlan, exclusions: Sequence[Exclusion]) -> FitPlan:
    labels = {exclusion.run for exclusion in exclusions}
    return replace(
        plan,
        runs=tuple(run for run in plan.runs if run.frame.label not in labels),
        rejected=(*plan.rejected, *(run for run in plan.runs if run.frame.label in labels)),
        run_exclusions=(*plan.run_exclusions, *exclusions),
    )


def _designed(study: Study, plan: FitPlan) -> FitPlan:
    if not plan.runs:
        return replace(plan, designs=None, duration=None)
    space, settings = plan.runs[0].series.space, study.settings.first_level
    runs = tuple(replace(run, series=space.adopt(run.series)) for run in plan.runs)
    try:
        duration = trial_duration(settings, plan.median_duration)
        designs = build_designs(plan.trials, [run.fitted_frame for run in runs], settings, duration)
    except InputError as error:
        events = ", ".join(str(run.events) for run in plan.visit.runs if run.events)
        raise InputError(f"{events}: {error}") from None
    return replace(plan, runs=runs, designs=designs, duration=duration)


def mean_displacement(runs: list[ScannedRun] | tuple[ScannedRun, ...]) -> float | None:
    """Mean framewise displacement in mm, over the volumes that have one."""
    traces = (run.confounds.framewise_displacement for run in runs)
    values = np.concatenate([[], *(trace for trace in traces if trace is not None)])
    return float(np.nanmean(values)) if np.isfinite(values).any() else None


def _read_runs(
    study: Study, visit: Visit, trials: pd.DataFrame
) -> tuple[list[ScannedRun], list[Exclusion]]:
    runs, exclusions = [], []
    for run in visit.runs:
        onsets = trials["onset"][trials["run"] == run.label].to_numpy(float)
        if not len(onsets):  # the trials step has listed it
            continue
        if run.bold is None:
            exclusions.append(Exclusion(run=run.label, reason="no preprocessed BOLD image"))
        else:
            runs.append(_read_run(study, run, run.bold, onsets))
    return runs, exclusions


def _read_run(study: Study, run: Run, bold: Path, onsets: Floats) -> ScannedRun:
    kind = kind_of(bold)
    if lacking := lacking_files(run):
        raise InputError(lacking[0])
    series, timing = open_run(study, run), read_timing(run)
    step = timing.repetition_time
    if not study.settings.first_level.trust_sidecars:
        require_one_repetition_time(run, step, series.repetition_time)
    confounds = _read_confounds(study, run, series, step)
    frame = RunFrame(run.label, step, timing.start_time, confounds.regressors, confounds.censored)
    idle = without_trials(onsets, frame.times)
    frame, n_idle = frame.without(idle), int(idle.sum())
    notes = timing.notes + confounds.notes
    if kind.has_baseline:
        if run.mask:
            series.space.require_same(space_of(run.mask), str(run.mask))
        return ScannedRun(series, run.mask, confounds, frame, frame, notes, n_idle)
    if run.mask:
        frame = frame.without(denoised.read_outliers(run.mask, series))
    denoised.require_whole_scan(run, series, frame, onsets)
    if filter_ := read_filter(run, step):
        notes += (f"{FILTER_NOTE}{filter_}.",)
    series, fitted_frame = denoised.as_filtered(series, frame, filter_)
    if fitted_frame.filtering and not filter_:
        notes += (denoised.UNRECORDED_FILTER,)
    return ScannedRun(series, None, confounds, frame, fitted_frame, notes, n_idle)


def open_run(study: Study, run: Run) -> Series:
    """Its series, on the meshes that the settings name or else on the participant's own."""
    series, named = open_series(run.bold), study.settings.first_level.surfaces
    if files := named or run.meshes:
        return replace(series, space=series.space.with_meshes(files, is_standard=bool(named)))
    if run.bold and is_cifti(run.bold):
        raise InputError(f"{run.bold} has no meshes among the derivatives. {HOW_TO_GET_MESHES}")
    return series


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
