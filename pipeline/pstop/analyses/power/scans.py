"""A sample of participants to assess: simulated on a planned design, or read from events."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from pstop.analyses.first_level.maths.design import RunFrame, trial_duration
from pstop.analyses.policy.maths.participants import simulate_participant
from pstop.analyses.power.maths.efficiency import Scan
from pstop.analyses.power.settings import MAX_VOLUMES
from pstop.analyses.simulation.maths.motion import MOTION_COLUMNS, simulate_motion
from pstop.analyses.trials.step import prepare_trials
from pstop.common.progress import Progress, no_progress
from pstop.common.tables import Table
from pstop.common.vocabulary import STOP_OUTCOMES
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.events.reader import Reader, as_frame, median_duration, visit_reader
from pstop.learners.beliefs import add_beliefs
from pstop.study.confounds import confounds_of, count_volumes, read_confounds
from pstop.study.copies import copied_runs
from pstop.study.discovery import find_study
from pstop.study.metadata import Timing, read_json, read_timing
from pstop.study.settings import ConfoundSettings
from pstop.study.study import Run, Visit

_MEAN_FD = 0.12  # mm; a quiet adult
_STAND_INS = 12  # traces of motion for each run, which participants share
_RUNS_ASSESSED = 300
_FEWEST_VOLUMES = 2


def planned_scan(schedule: pd.DataFrame, settings: Settings, rng: np.random.Generator) -> Scan:
    """A simulated participant on one schedule of the design under [power]."""
    power = settings.power
    timing = Timing(power.repetition_time, 0)
    runs = tuple(
        simulated_frame(label, power.n_volumes, timing, settings.confounds, rng)
        for label in schedule["run"].unique()
    )
    duration = trial_duration(settings.first_level, power.trial_duration)
    return Scan(_with_responses(schedule, settings, rng), runs, duration)


def simulated_frame(
    label: str, n_volumes: int, timing: Timing, settings: ConfoundSettings, rng: np.random.Generator
) -> RunFrame:
    """Confounds cost a short run much of its precision, so stand-ins take their place."""
    draw = int(rng.integers(_STAND_INS))
    return _stand_in(label, max(n_volumes, _FEWEST_VOLUMES), timing, settings, draw)


@lru_cache(maxsize=512)
def _stand_in(
    label: str, n_volumes: int, timing: Timing, settings: ConfoundSettings, draw: int
) -> RunFrame:
    rng = np.random.default_rng([draw, *label.encode()])
    motion = simulate_motion(n_volumes, _MEAN_FD, rng)
    cells = {name: list(map(str, motion[name].tolist())) for name in MOTION_COLUMNS}
    table = Table(Path("simulated motion"), cells, list(range(n_volumes)))
    from_motion = settings.model_copy(update={"acompcor": 0, "columns": (), "censor_fd": False})
    regressors = confounds_of(table, from_motion, timing.repetition_time).regressors
    n_masks = 2 if settings.acompcor_mask == "separate" else 1
    n_others = min(settings.acompcor * n_masks + len(settings.columns), n_volumes)
    if n_others:
        regressors = regressors.join(pd.DataFrame(rng.normal(size=(n_volumes, n_others))))
    uncensored = np.zeros(n_volumes, dtype=bool)
    return RunFrame(label, timing.repetition_time, timing.start_time, regressors, uncensored)


def find_events(
    path: Path, settings: Settings, task: str | None, out_dir: Path | None
) -> tuple[Visit, ...]:
    """The visits of a BIDS dataset that have events, or one events file as a visit."""
    if not path.exists():
        raise InputError(f"{path} (--events) does not exist. Give a BIDS folder or an events file.")
    if not path.is_dir():
        return (Visit(path.stem, None, (Run("1", events=path),)),)
    out_dir = out_dir or path / "derivatives" / "pstop"
    _, visits = find_study(path, out_dir, settings, task=task, needs_images=False)
    with_events = (replace(v, runs=tuple(run for run in v.runs if run.events)) for v in visits)
    return tuple(visit for visit in with_events if visit.runs)


def has_timing(run: Run) -> bool:
    return any("RepetitionTime" in read_json(path) for path in run.sidecars)


def recorded_scans(
    visits: tuple[Visit, ...],
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> Iterator[tuple[Visit, Scan]]:
    """Scans spread over the visits that the analysis would keep.

    A few visits are each taken several times, to average over what has to be simulated.
    """
    wanted = limit = settings.power.participants
    if visits and "participants" not in settings.power.model_fields_set:
        # People with few runs differ most in precision, and are the quickest to assess.
        limit = max(wanted, _RUNS_ASSESSED * len(visits) // sum(len(v.runs) for v in visits))
    count = min(limit, len(visits))
    sample = [run.events for v in visits[:: len(visits) // 20 + 1] for run in v.runs if run.events]
    reader = Reader(sample, settings.events)
    for place in range(count):
        visit = visits[place * len(visits) // count]
        for scan in _scans_of(visit, reader, max(1, wanted // count), settings, rng):
            yield visit, scan
        progress("Building designs", place + 1, count)


def _scans_of(
    visit: Visit, reader: Reader, repeats: int, settings: Settings, rng: np.random.Generator
) -> Iterator[Scan]:
    """What the analysis would fit. It refuses events that only say go or stop: those are a plan."""
    try:
        trials, summary = prepare_trials(visit, settings, reader)
    except InputError:
        planned = visit_reader(visit, settings.events, is_plan=True).read_runs(visit)
        plan = as_frame(planned)
        is_stop = plan["outcome"].isin(STOP_OUTCOMES)
        if set(plan["outcome"][is_stop]) != {"stop_other"}:
            raise
        schedule = plan[["run", "onset"]].assign(is_stop=is_stop)
        samples = [_with_responses(schedule, settings, rng) for _ in range(repeats)]
        runs, median = visit.runs, median_duration(planned)
    else:
        samples = [] if any(each.is_total for each in summary.exclusions) else [trials] * repeats
        copies = copied_runs(visit, trials)
        runs = tuple(run for run in visit.runs if run.label not in {*copies, *copies.values()})
        median = summary.median_duration
    for trials in samples:
        frames = [_frame(run, trials, settings, rng) for run in runs]
        if usable := tuple(filter(None, frames)):
            yield Scan(trials, usable, _duration(visit, median, settings))


def _with_responses(
    schedule: pd.DataFrame, settings: Settings, rng: np.random.Generator
) -> pd.DataFrame:
    responses = simulate_participant(
        schedule["is_stop"],
        schedule["run"],
        delays=settings.power.delays,
        learner=settings.learner,
        race=settings.simulate.race,
        rng=rng,
    )
    return add_beliefs(schedule[["run", "onset"]].join(responses), settings.learner)


def _duration(visit: Visit, median: float | None, settings: Settings) -> float:
    if "trial_duration" in settings.power.model_fields_set:
        return trial_duration(settings.first_level, settings.power.trial_duration)
    try:
        return trial_duration(settings.first_level, median)
    except InputError as error:
        raise InputError(f"{visit.runs[0].events}: {error}") from None


def _frame(
    run: Run, trials: pd.DataFrame, settings: Settings, rng: np.random.Generator
) -> RunFrame | None:
    """The run's own timing and confounds where it has them; None if the analysis would drop it."""
    power, onsets = settings.power, trials["onset"].to_numpy()[trials["run"] == run.label]
    if not len(onsets):
        return None
    timing = read_timing(run) if has_timing(run) else None
    if timing is None or (
        "repetition_time" in power.model_fields_set
        and timing.repetition_time != power.repetition_time
    ):
        timing, run = Timing(power.repetition_time, 0), replace(run, confounds=None)
    if run.confounds:
        return _recorded_frame(run.label, run.confounds, timing, settings)
    seconds = onsets.max() + power.trial_duration + power.gap + power.lead_out
    if (n_volumes := math.ceil(seconds / timing.repetition_time - 1e-9)) > MAX_VOLUMES:
        raise InputError(
            f"{run.events} makes a run of {n_volumes} volumes; the limit is {MAX_VOLUMES}. "
            "Check that onsets count seconds from the start of the scan."
        )
    return simulated_frame(run.label, n_volumes, timing, settings.confounds, rng)


def _recorded_frame(label: str, path: Path, timing: Timing, settings: Settings) -> RunFrame | None:
    step = timing.repetition_time
    read = read_confounds(
        path, settings.confounds, n_volumes=count_volumes(path), repetition_time=step
    )
    if read.censored.all() or read.censored.mean() > settings.exclude.max_censored:
        return None
    return RunFrame(label, step, timing.start_time, read.regressors, read.censored)
