"""A study's text files, copied from a real dataset."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.first_level.maths.design import trial_duration
from pstop.analyses.simulation.maths.motion import MOTION_COLUMNS
from pstop.analyses.simulation.records import (
    Recording,
    Records,
    Scan,
    confounds_path,
    events_path,
    func_folder,
    write_motion,
)
from pstop.analyses.simulation.settings import SimulateSettings
from pstop.common.progress import Progress
from pstop.common.tables import fold
from pstop.config.settings import Settings
from pstop.errors import InputError, suggest
from pstop.events.reader import as_frame, median_duration, study_reader
from pstop.learners.beliefs import add_beliefs
from pstop.study.confounds import count_volumes, read_confounds
from pstop.study.discovery import find_study
from pstop.study.metadata import Timing, read_json, read_timing
from pstop.study.participants import read_participants
from pstop.study.settings import ConfoundSettings
from pstop.study.study import Run, Study, Visit

MAX_RUN_SECONDS = 7200

_CREDIT = ("License", "Authors", "HowToAcknowledge", "ReferencesAndLinks")
_MOTION_ONLY = ConfoundSettings(motion=6, drift="none")


def copy_records(
    source: Path,
    root: Path,
    settings: Settings,
    task: str | None,
    participants: Sequence[str],
    progress: Progress,
) -> Records:
    """Copy events and confounds unchanged. A run without confounds gets simulated motion."""
    study, visits = find_study(
        source, root, settings, participants=participants, task=task, needs_images=False
    )
    visits = _chosen(study, visits, by_label=bool(participants))
    ids = pd.DataFrame({"participant_id": sorted({visit.participant_id for visit in visits})})
    people = ids.merge(read_participants(source), how="left", on="participant_id")
    column, groups = _groups(study, people)
    people = _only_columns_in_use(people, column, settings)
    recordings = []
    for done, visit in enumerate(visits, start=1):
        recordings.append(_copy_visit(root, study, visit))
        progress("Copying events", done, len(visits))
    return Records(people, column, groups, tuple(recordings), _credit(source))


def _only_columns_in_use(
    people: pd.DataFrame, group_column: str | None, settings: Settings
) -> pd.DataFrame:
    """A simulated study gets shared, so it says no more of real people than the settings name."""
    group, predict = settings.group, settings.predict
    names = [
        "participant_id", group_column, group.column, group.blocks, *group.predictors,
        predict.outcome, *predict.covariates, *(settings.behavior.characteristics or ()),
    ]  # fmt: skip
    used = {fold(name) for name in names if name}
    return people[[name for name in people.columns if fold(name) in used]]


def _chosen(study: Study, visits: tuple[Visit, ...], by_label: bool) -> tuple[Visit, ...]:
    """Unless labels were given: those with real confounds if any have them, thinned evenly."""
    visits = tuple(visit for visit in visits if any(run.events for run in visit.runs))
    if not visits:
        raise InputError(f"No chosen participant of {study.bids_dir} has events. Choose others.")
    if by_label:
        return visits
    with_confounds = [visit for visit in visits if any(run.confounds for run in visit.runs)]
    ids = sorted({visit.participant_id for visit in with_confounds or visits})
    count = study.settings.simulate.participants or len(ids)
    if count > len(ids):
        raise InputError(
            f"simulate.participants is {count}, but {study.bids_dir} has {len(ids)} with "
            f"{'confounds' if with_confounds else 'events'}. Lower it, or give participant labels."
        )
    kept = {ids[place * len(ids) // count] for place in range(count)}
    return tuple(visit for visit in visits if visit.participant_id in kept)


def _groups(study: Study, people: pd.DataFrame) -> tuple[str | None, tuple[str, ...]]:
    settings = study.settings
    column = settings.simulate.group_column or settings.group.column
    if column is None and "group" not in people:
        return None, ()
    column = column or "group"
    if column not in people:
        raise InputError(
            f"{study.bids_dir / 'participants.tsv'} has no column {column!r} to plant effects by "
            "(simulate.group_column, else group.column). " + suggest(column, people.columns)
        )
    present = sorted(read_participants(study.bids_dir)[column].dropna().unique())
    ordered = settings.group.levels if column == (settings.group.column or "group") else None
    named = settings.simulate.groups or ordered or ()
    if unknown := [group for group in named if group not in present]:
        raise InputError(
            f"Nobody's {column} is {unknown[0]!r} (simulate.groups, else group.levels). "
            + suggest(unknown[0], present)
        )
    return column, tuple(dict.fromkeys([*named, *present]))


def _copy_visit(root: Path, study: Study, visit: Visit) -> Recording:
    settings = study.settings
    runs = study_reader(study).read_runs(visit)
    try:
        duration = trial_duration(settings.first_level, median_duration(runs))
    except InputError as error:
        raise InputError(f"{study.bids_dir / visit.participant_id}: {error}") from None
    trials = add_beliefs(as_frame(runs), settings.learner)
    scans = []
    for run in visit.runs:
        if run.events is None:
            continue
        entity = run.label if "-" in run.label else f"run-{run.label}"
        folder = func_folder(visit.participant_id, visit.session)
        stem = folder / f"{visit.name}_task-{study.task}_{entity}"
        _copy(run.events, events_path(root, stem))
        timing = _timing(run, settings.simulate)
        own = trials[trials["run"] == run.label]
        motion = _motion(root, stem, run, own, timing, settings.simulate)
        scans.append(Scan(stem, own, duration, motion, timing.repetition_time, timing.start_time))
    return Recording(visit.participant_id, visit.session, tuple(scans))


def _timing(run: Run, settings: SimulateSettings) -> Timing:
    """The source's timing, except for what it lacks or the settings state."""
    stated = settings.model_fields_set
    is_timed = any("RepetitionTime" in read_json(path) for path in run.sidecars)
    if not is_timed or ("repetition_time" in stated and not run.confounds):
        return Timing(settings.repetition_time, settings.start_time)
    real = read_timing(run)
    if "repetition_time" in stated and real.repetition_time != settings.repetition_time:
        raise InputError(
            f"{run.confounds} has a row every {real.repetition_time:g} s, so the images must too. "
            "Remove simulate.repetition_time."
        )
    start_time = settings.start_time if "start_time" in stated else real.start_time
    return Timing(real.repetition_time, start_time)


def _motion(
    root: Path,
    stem: Path,
    run: Run,
    trials: pd.DataFrame,
    timing: Timing,
    settings: SimulateSettings,
) -> NDArray[np.float64]:
    if run.confounds is None:
        seconds = trials["onset"].to_numpy().max(initial=0) + settings.schedule.lead_out
        if seconds > MAX_RUN_SECONDS:
            raise InputError(
                f"{run.events} makes a run of {seconds:.0f} s; the limit is {MAX_RUN_SECONDS}. "
                "Check that onsets count seconds from the start of the scan."
            )
        n_volumes = settings.volumes or max(10, math.ceil(seconds / timing.repetition_time))
        return write_motion(root, stem, n_volumes, settings)
    target = confounds_path(root, stem)
    _copy(run.confounds, target)
    if (sidecar := run.confounds.with_suffix(".json")).exists():
        _copy(sidecar, target.with_suffix(".json"))
    confounds = read_confounds(
        run.confounds,
        _MOTION_ONLY,
        n_volumes=count_volumes(run.confounds),
        repetition_time=timing.repetition_time,
    )
    return confounds.regressors.reindex(columns=MOTION_COLUMNS, fill_value=0.0).to_numpy(float)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _credit(source: Path) -> dict[str, object]:
    path = source / "dataset_description.json"
    description = read_json(path) if path.exists() else {}
    credit = {key: description[key] for key in _CREDIT if key in description}
    if doi := description.get("DatasetDOI"):
        credit["SourceDatasets"] = [{"DOI": doi}]
    return credit | {"Name": f"Simulated images on: {description.get('Name', source.name)}"}
