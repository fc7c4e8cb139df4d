"""Checking one visit's files without fitting anything."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pstop.analyses.first_level.cost import Cost, estimate_cost
from pstop.analyses.first_level.maths.design import Designs, RunFrame, build_designs, trial_duration
from pstop.analyses.first_level.run_inputs import lacking_files, open_run, plan_fit
from pstop.analyses.first_level.screen import acquired, read_marks
from pstop.analyses.trials.step import prepare_trials
from pstop.errors import InputError
from pstop.events.reader import Reader
from pstop.spaces.base import Space
from pstop.spaces.kinds import kind_of, open_series, space_of
from pstop.study.confounds import count_volumes, drift_regressors, read_confounds
from pstop.study.metadata import read_json, read_timing
from pstop.study.scans import judge_runs
from pstop.study.study import Run, Study, Visit
from pstop.study.summaries import Exclusion, ScanMarks, TrialsSummary

_TAIL_SECONDS = 15.0  # assumed between the last trial and the end of a run of unknown length


@dataclass
class Findings:
    """What is wrong, and what the user should know."""

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Note a refusal and carry on, so that one problem does not hide the next."""
        try:
            yield
        except InputError as error:
            if str(error) not in self.problems:
                self.problems.append(str(error))


@dataclass
class VisitFindings(Findings):
    """A visit's findings, and as much as could be learnt of it."""

    trials: TrialsSummary | None = None
    exclusions: list[Exclusion] = field(default_factory=list)
    marks: dict[str, ScanMarks] = field(default_factory=dict)  # of each run that is fitted
    space: Space | None = None
    repetition_times: set[float] = field(default_factory=set)
    collinearity: pd.DataFrame | None = None
    cost: Cost | None = None


def check_visit(
    study: Study, visit: Visit, reader: Reader, *, sketch_design: bool
) -> VisitFindings:
    """With `sketch_design`, a visit without images still gets a design if its TR is known."""
    found = VisitFindings()
    has_images = any(run.bold for run in visit.runs)
    trials = _check_trials(study, visit, reader, found, learn=sketch_design or has_images)
    if study.space:
        _check_images(study, visit, found)
    if study.space and trials is not None and not found.problems:
        with found.collecting():
            _check_fit(study, visit, trials, found)
    if found.problems or not study.space:
        for run in visit.runs:
            _check_companions(study, run, found)
    if not study.space and sketch_design and trials is not None and len(trials):
        _sketch_design(study, visit, trials, found)
    return found


def _check_trials(
    study: Study, visit: Visit, reader: Reader, found: VisitFindings, *, learn: bool
) -> pd.DataFrame | None:
    with found.collecting():
        trials, found.trials = prepare_trials(visit, study.settings, reader, learn=learn)
        found.notes += found.trials.notes
        found.exclusions += found.trials.exclusions
        return trials
    for run in visit.runs:
        if run.events:
            with found.collecting():
                reader.read(run.events)
    return None


def _check_images(study: Study, visit: Visit, found: VisitFindings) -> None:
    for run in visit.runs:
        if run.bold:
            with found.collecting():
                series = open_run(study, run)
                series.space.require_meshes()
                found.space = found.space or series.space
                series.require_whole()
        if run.bold and run.mask and kind_of(run.bold).needs_mask:
            with found.collecting():
                if not (space_of(run.mask).read_map(run.mask) > 0).any():
                    raise InputError(f"The brain mask {run.mask} is empty. Run fMRIPrep again.")


def _check_fit(study: Study, visit: Visit, trials: pd.DataFrame, found: VisitFindings) -> None:
    plan = plan_fit(study, visit, trials, found.trials.median_duration if found.trials else None)
    found.notes += plan.notes
    found.exclusions += plan.exclusions
    marks = {}
    for run in plan.runs:
        acquired(run.series, run.series.space.given_mask(run.mask, str(run.mask)))
        marks[run.frame.label] = read_marks(run.series)
    found.exclusions += (faulty := judge_runs(marks))
    if not any(exclusion.is_total for exclusion in found.exclusions):
        found.marks = {k: v for k, v in marks.items() if k not in {each.run for each in faulty}}
    found.repetition_times |= {run.frame.repetition_time for run in plan.runs}
    if plan.designs:
        found.collinearity, found.cost = plan.designs.collinearity(), estimate_cost(visit)


def _check_companions(study: Study, run: Run, found: VisitFindings) -> None:
    """A run's sidecars and confounds, each apart from the others."""
    for sidecar in run.sidecars:
        with found.collecting():
            read_json(sidecar)
    if run.bold:
        with found.collecting():
            read_timing(run)
        found.problems += [text for text in lacking_files(run) if text not in found.problems]
    if run.confounds:
        with found.collecting():
            n_volumes = (
                open_series(run.bold).n_volumes if run.bold else count_volumes(run.confounds)
            )
            # The repetition time sets only the drift terms, which cannot fail.
            read_confounds(
                run.confounds, study.settings.confounds, n_volumes=n_volumes, repetition_time=1
            )


def _sketch_design(study: Study, visit: Visit, trials: pd.DataFrame, found: VisitFindings) -> None:
    """Without images nothing needs a design, so what stands in its way is only noted."""
    frames = []
    for run in visit.runs:
        if (onsets := trials["onset"][trials["run"] == run.label]).size:
            with suppress(InputError):
                frames.append(_sketch_frame(study, run, float(onsets.max())))
    try:
        designs = _designs(study, trials, frames, found)
    except InputError as error:
        found.notes.append(f"The first level would stop. {error}")
        return
    found.repetition_times |= {frame.repetition_time for frame in frames}
    found.collinearity = designs.collinearity() if designs else None


def _designs(
    study: Study, trials: pd.DataFrame, frames: list[RunFrame], found: VisitFindings
) -> Designs | None:
    settings = study.settings.first_level
    duration = trial_duration(settings, found.trials.median_duration if found.trials else None)
    return build_designs(trials, frames, settings, duration) if frames else None


def _sketch_frame(study: Study, run: Run, last_onset: float) -> RunFrame:
    timing, settings = read_timing(run), study.settings.confounds
    step = timing.repetition_time
    if run.confounds:
        n_volumes = count_volumes(run.confounds)
        read = read_confounds(run.confounds, settings, n_volumes=n_volumes, repetition_time=step)
        return RunFrame(run.label, step, timing.start_time, read.regressors, read.censored)
    n_volumes = min(max(math.ceil((last_onset + _TAIL_SECONDS) / step), 1), 5000)
    drift = pd.DataFrame(drift_regressors(settings, n_volumes, step), index=range(n_volumes))
    return RunFrame(run.label, step, timing.start_time, drift, np.zeros(n_volumes, dtype=bool))
