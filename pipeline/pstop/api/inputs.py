"""Reading and checking a dataset, as the command line does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pstop.analyses.check.step import CheckResult, check_study
from pstop.analyses.trials.step import prepare_trials
from pstop.config.load import Config, as_settings, load_settings, validated
from pstop.errors import InputError
from pstop.events.reader import Reader, as_frame, study_reader
from pstop.events.settings import EventsSettings
from pstop.study import confounds, participants
from pstop.study.discovery import find_study
from pstop.study.settings import ConfoundSettings
from pstop.study.study import Study, Visit

__all__ = [
    "check_dataset", "load_settings", "read_confounds", "read_events", "read_participants",
    "read_trials",
]  # fmt: skip

PathLike = str | Path


def read_events(path: PathLike, **mapping: Any) -> pd.DataFrame:
    """Read the trials of one events file.

    Parameters
    ----------
    path : str or Path
        The file. It is judged alone; `read_trials` lets the whole study settle what is unclear.
    **mapping
        The keys of `[events]`.

    Returns
    -------
    DataFrame, one row per trial
        `onset`, `outcome`, `response_time`, `stop_signal_delay` and, if the file has it,
        `duration`, with all times in seconds. `attrs["understood"]` and `attrs["notes"]` say
        how the file was read, and `attrs["mapping"]` holds the keywords that read it so.
    """
    read = Reader([Path(path)], validated(EventsSettings, mapping)).read(Path(path))
    trials = as_frame({"1": read}).drop(columns="run")
    if not np.isnan(read.durations).all():
        trials["duration"] = read.durations
    used = read.mapping.stated()
    trials.attrs = {"understood": read.understood, "notes": read.notes, "mapping": used}
    return trials


def read_confounds(
    path: PathLike, *, repetition_time: float, **strategy: Any
) -> confounds.Confounds:
    """Read one run's confounds, and find the volumes to censor.

    Parameters
    ----------
    path : str or Path
        fMRIPrep's confounds file.
    repetition_time : float
        In seconds.
    **strategy
        Keys of `[confounds]`.

    Returns
    -------
    Confounds
        `regressors`, a frame of shape (volumes, regressors) with drift included; and for each
        volume, `censored` and `framewise_displacement` in mm.
    """
    if not 0 < repetition_time <= 30:
        raise InputError(f"repetition_time is {repetition_time!r}. Give it in seconds.")
    settings = validated(ConfoundSettings, strategy)
    return confounds.confounds_of(
        confounds.read_columns(Path(path), settings), settings, repetition_time
    )


def read_participants(bids_dir: PathLike, *, covariates: Sequence[str] = ()) -> pd.DataFrame:
    """Read participants.tsv.

    Parameters
    ----------
    bids_dir : str or Path
        The raw BIDS dataset.
    covariates : sequence of str
        Columns to check, and to give as floats if they hold numbers.

    Returns
    -------
    DataFrame
        A row for each participant. The other columns are text.
    """
    if not Path(bids_dir).is_dir():
        raise InputError(f"{bids_dir} is not a folder. Give the dataset's top folder.")
    table = participants.read_participants(Path(bids_dir))
    table = participants.spelt_as(table, _many(covariates))
    return table.assign(
        **{name: participants.as_covariate(table, name) for name in _many(covariates)}
    )


def read_trials(
    bids_dir: PathLike,
    *,
    config: Config = (),
    task: str | None = None,
    participants: Sequence[str] = (),
    sessions: Sequence[str] = (),
) -> pd.DataFrame:
    """Read every trial of a dataset, with the learner's beliefs.

    Parameters
    ----------
    bids_dir : str or Path
        The raw BIDS dataset.
    config : str, Path, dict or sequence
        Presets and TOML files, as for ``--config``, or a dict of settings tables.
    task : str, optional
        The task's label, where there are several.
    participants, sessions : sequence of str
        Only these labels; all by default.

    Returns
    -------
    DataFrame
        A row for each trial: `participant_id`, any `session`, and the trial table's columns, with
        times in seconds. Performance excludes nobody; ``attrs["excluded"]`` says whom it would.
    """
    study, visits = _find(bids_dir, config, participants, sessions, task=task)
    if not visits:
        raise InputError("Every chosen participant is under exclude.participants.")
    reader = study_reader(study)
    prepared = [prepare_trials(visit, study.settings, reader) for visit in visits]
    trials = pd.concat([table for table, _ in prepared], ignore_index=True)
    labels = pd.DataFrame(
        [(visit.participant_id, visit.session) for visit in visits],
        columns=["participant_id", "session"],
        dtype="str",
    ).dropna(axis=1, how="all")
    labels = labels.loc[labels.index.repeat([len(table) for table, _ in prepared])]
    trials = pd.concat([labels.reset_index(drop=True), trials], axis=1)
    trials.attrs["excluded"] = {
        visit.name: "; ".join(reasons)
        for visit, (_, summary) in zip(visits, prepared, strict=True)
        if (reasons := [each.reason for each in summary.exclusions if each.is_total])
    }
    return trials


def check_dataset(
    bids_dir: PathLike,
    *,
    config: Config = (),
    task: str | None = None,
    participants: Sequence[str] = (),
    sessions: Sequence[str] = (),
    space: str | None = None,
    atlas: str | None = None,
    derivatives: PathLike | None = None,
) -> CheckResult:
    """Find a dataset's problems as the `check` level does. Nothing is written.

    Parameters
    ----------
    bids_dir : str or Path
        The raw BIDS dataset.
    config : str, Path, dict or sequence
        Presets and TOML files, as for ``--config``, or a dict of settings tables.
    task : str, optional
        The task's label, where there are several.
    participants, sessions : sequence of str
        Only these labels; all by default.
    space, atlas : str, optional
        The images' space, or the atlas of regional series, where there are several.
    derivatives : str or Path, optional
        The folder of preprocessed series, if pstop does not find it in `bids_dir`.

    Returns
    -------
    CheckResult
        `text`, which the command prints, and a message for each of its `problems`.
    """
    options = {"task": task, "space": space, "atlas": atlas, "derivatives": derivatives}
    return check_study(*_find(bids_dir, config, participants, sessions, **options))


def _many(values: Sequence[str]) -> Sequence[str]:
    return [values] if isinstance(values, str) else [str(value) for value in values]


def _find(
    bids_dir: PathLike,
    config: Config,
    participants: Sequence[str],
    sessions: Sequence[str],
    **options: Any,
) -> tuple[Study, tuple[Visit, ...]]:
    unused_out_dir = Path(bids_dir) / "derivatives" / "pstop"
    return find_study(
        Path(bids_dir), unused_out_dir, as_settings(config), participants=_many(participants),
        sessions=_many(sessions), needs_images=False, **options,
    )  # fmt: skip
