"""A study's text files, from simulated participants."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from pstop.analyses.policy.maths.participants import simulate_participant
from pstop.analyses.policy.settings import RaceSettings
from pstop.analyses.simulation.maths.schedule import trial_schedule
from pstop.analyses.simulation.records import (
    Recording,
    Records,
    Scan,
    events_path,
    func_folder,
    random_stream,
    with_column,
    write_motion,
    write_tsv,
)
from pstop.common.progress import Progress
from pstop.common.writer import Writer
from pstop.config.settings import Settings
from pstop.learners.beliefs import add_beliefs

_PARTICIPANTS = 24
_GROUPS = ("control", "patient")


def invent_records(root: Path, settings: Settings, task: str, progress: Progress) -> Records:
    """Write the events and confounds of simulated participants, dealt to the groups in turn."""
    simulate = settings.simulate
    count = simulate.participants or _PARTICIPANTS
    ids = [f"sub-{number:0{max(2, len(str(count)))}}" for number in range(1, count + 1)]
    groups = _GROUPS if simulate.groups is None else simulate.groups
    column = (simulate.group_column or settings.group.column or "group") if groups else None
    participants = pd.DataFrame({"participant_id": ids})
    participants["age"] = random_stream(simulate.seed, "age").integers(18, 56, count)
    if column:
        participants = with_column(participants, column, np.resize(groups, count), "group_column")
    sidecar = {"TaskName": task, "RepetitionTime": simulate.repetition_time}
    Writer().write_json(root / f"task-{task}_bold.json", sidecar)
    recordings = []
    for done, participant_id in enumerate(ids, start=1):
        for session in simulate.sessions or [None]:
            recordings.append(_record(root, settings, task, participant_id, session))
        progress("Simulating behaviour", done, count)
    return Records(participants, column, tuple(dict.fromkeys(groups)), tuple(recordings), {})


def _record(
    root: Path, settings: Settings, task: str, participant_id: str, session: str | None
) -> Recording:
    simulate, duration = settings.simulate, settings.simulate.schedule.trial_duration
    n_volumes = simulate.volumes or math.ceil(
        simulate.schedule.run_duration / simulate.repetition_time
    )
    folder = func_folder(participant_id, session)
    scans = []
    for label, trials in _perform(settings, participant_id, session).groupby("run", sort=False):
        stem = folder / "_".join([*folder.parts[:-1], f"task-{task}", f"run-{label}"])
        events = trials[["onset", "outcome", "response_time", "stop_signal_delay"]]
        events.insert(1, "duration", duration)
        write_tsv(events_path(root, stem), events.rename(columns={"outcome": "trial_type"}))
        motion = write_motion(root, stem, n_volumes, simulate)
        scans.append(
            Scan(stem, trials, duration, motion, simulate.repetition_time, simulate.start_time)
        )
    return Recording(participant_id, session, tuple(scans))


def _perform(settings: Settings, participant_id: str, session: str | None) -> pd.DataFrame:
    simulate = settings.simulate
    rng = random_stream(simulate.seed, "behaviour", participant_id, session)
    schedule = trial_schedule(simulate.schedule, rng=rng)
    responses = simulate_participant(
        schedule["is_stop"].to_numpy(),
        schedule["run"].to_numpy(),
        model=simulate.model,
        delays=simulate.delays,
        learner=settings.learner,
        race=_personal(simulate.race, random_stream(simulate.seed, "speed", participant_id)),
        observer=simulate.observer,
        rng=rng,
    )
    return add_beliefs(schedule[["run", "onset"]].join(responses.round(3)), settings.learner)


def _personal(race: RaceSettings, rng: np.random.Generator) -> RaceSettings:
    """People differ in speed by about a tenth, and in how much they slow down by a third."""
    spreads = {"go_rt": 0.1, "ssrt": 0.1, "p_stop_slope": 0.35}
    scaled = {key: getattr(race, key) * rng.normal(1, sd) for key, sd in spreads.items()}
    return race.model_copy(update=scaled)
