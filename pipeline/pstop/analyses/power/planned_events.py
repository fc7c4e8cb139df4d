"""Planned trial orders, as a BIDS dataset in which each order is one participant."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pstop.analyses.power.settings import PowerSettings
from pstop.common.writer import Writer
from pstop.errors import InputError
from pstop.study.metadata import read_json

_NAME = "Trial orders from pstop power"
_TASK = "stopsignal"
_COLUMNS = {
    "onset": "Seconds from the first volume to the go cue",
    "duration": "The length of the trial in seconds",
    "trial_type": "go, or stop where a stop signal is to be given",
}


def require_replaceable(folder: Path) -> None:
    """Only an earlier search may be written over."""
    description = folder / "dataset_description.json"
    if folder.exists() and not (
        description.exists() and read_json(description).get("Name") == _NAME
    ):
        raise InputError(
            f"{folder} exists and is not from an earlier search. Choose another output folder."
        )


def write_orders(folder: Path, schedules: Sequence[pd.DataFrame], settings: PowerSettings) -> None:
    writer = Writer()
    writer.write_json(folder / "dataset_description.json", {"Name": _NAME, "BIDSVersion": "1.10.0"})
    timing = {"TaskName": _TASK, "RepetitionTime": settings.repetition_time}
    writer.write_json(folder / f"task-{_TASK}_bold.json", timing)
    for number, schedule in enumerate(schedules, start=1):
        name = f"sub-order{number:02d}"
        for run, rows in schedule.groupby("run"):
            kinds = np.where(rows["is_stop"], "stop", "go")
            events = rows[["onset"]].assign(duration=settings.trial_duration, trial_type=kinds)
            path = folder / name / "func" / f"{name}_task-{_TASK}_run-{run}_events.tsv"
            writer.write_table(path, events, _COLUMNS)
    # Runs left from a longer search would pass for part of this design.
    earlier = folder.glob(f"sub-order*/func/sub-order*_task-{_TASK}_run-*_events.*")
    for path in set(earlier) - set(writer.written):
        path.unlink()
