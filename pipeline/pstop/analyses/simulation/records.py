"""The text files of a simulated study, and what the images need to know of them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.simulation.maths.motion import MOTION_COLUMNS, simulate_motion
from pstop.analyses.simulation.settings import SimulateSettings
from pstop.common.writer import Writer
from pstop.errors import InputError

PREPROCESSED = Path("derivatives", "fmriprep")


@dataclass(frozen=True)
class Scan:
    """One run whose events and confounds are on disk, and whose image is still to come."""

    stem: Path  # from the dataset's root, as in sub-01/func/sub-01_task-stop_run-1
    trials: pd.DataFrame  # onset, outcome, p_stop
    duration: float
    motion: NDArray[np.float64]
    repetition_time: float
    start_time: float


@dataclass(frozen=True)
class Recording:
    """A participant's runs in one session."""

    participant_id: str
    session: str | None
    scans: tuple[Scan, ...]

    @cached_property
    def trials(self) -> pd.DataFrame:
        return pd.concat(scan.trials for scan in self.scans)


@dataclass(frozen=True)
class Records:
    """A whole study, but for its images."""

    participants: pd.DataFrame  # a row for each participant who has recordings
    group_column: str | None
    groups: tuple[str, ...]
    recordings: tuple[Recording, ...]
    credit: dict[str, object]  # what dataset_description.json owes to a real source


def random_stream(seed: int, *names: object) -> np.random.Generator:
    """Numbers that depend on the names alone, and not on who else is simulated or in what order."""
    return np.random.default_rng([seed, *"/".join(map(str, names)).encode()])


def func_folder(participant_id: str, session: str | None) -> Path:
    return Path(participant_id, *([f"ses-{session}"] if session else []), "func")


def events_path(root: Path, stem: Path) -> Path:
    return root / f"{stem}_events.tsv"


def confounds_path(root: Path, stem: Path) -> Path:
    return root / PREPROCESSED / f"{stem}_desc-confounds_timeseries.tsv"


def write_tsv(path: Path, table: pd.DataFrame) -> None:
    """An input table, which unlike an output has no sidecar."""
    Writer().write_text(
        path, table.to_csv(sep="\t", na_rep="n/a", index=False, lineterminator="\n")
    )


def with_column(
    participants: pd.DataFrame, name: str, values: NDArray[Any], key: str
) -> pd.DataFrame:
    """The participants with a simulated column, which the setting `key` names."""
    if name in participants:
        raise InputError(
            f"simulate.{key}: participants.tsv already has a column {name!r}. Choose another name."
        )
    return participants.assign(**{name: values})


def write_motion(
    root: Path, stem: Path, n_volumes: int, settings: SimulateSettings
) -> NDArray[np.float64]:
    """Simulate a run's confounds file, and return its motion parameters."""
    restlessness = random_stream(settings.seed, "restlessness", stem.parts[0]).lognormal(0, 0.3)
    rng = random_stream(settings.seed, "motion", stem.name)
    table = simulate_motion(n_volumes, settings.noise.mean_fd * restlessness, rng)
    write_tsv(confounds_path(root, stem), table)
    return table[list(MOTION_COLUMNS)].to_numpy()
