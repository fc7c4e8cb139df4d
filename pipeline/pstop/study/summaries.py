"""What the participant steps tell the group steps and the report, stored as JSON."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

Fault = Literal["spikes", "no trials", "dropout", "overlap", "copy"]


class Summary(BaseModel):
    """A record that is written with `writer.write_json(path, summary.model_dump(mode="json"))`."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())


class Exclusion(Summary):
    """Data left out of one visit: all of it, unless a run or a contrast is named."""

    reason: str
    run: str | None = None
    contrast: str | None = None
    part: Literal["volumes", "voxels"] | None = None  # only some of these, and not the whole run
    fault: Fault | None = None  # what the data showed to be wrong with the files

    @property
    def is_total(self) -> bool:
        return self.run is None and self.contrast is None


class TrialsSummary(Summary):
    """How a visit's events were read."""

    understood: dict[str, list[str]]  # for each run, a sentence per column and label
    outcome_counts: dict[str, int]
    median_duration: float | None  # seconds; None where the files give no trial duration
    paradigm: str = "stop-signal"  # or "go/no-go"
    n_fast_responses: int | None = None  # under events.min_response_time, or else 0.1 s
    digests: dict[str, str] = {}  # of each run's response times, to find copies between visits
    notes: tuple[str, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()


class ScanMarks(Summary):
    """Bits, in hexadecimal, by which scans are compared. Each is empty where it does not apply."""

    signature: str = ""  # follows the scan's noise
    extent: str = ""  # which of some positions on the grid lie in the head


class RunSummary(Summary):
    """One fitted run."""

    run: str
    repetition_time: float
    start_time: float
    n_volumes: int
    n_censored: int
    mean_fd: float | None
    confounds: tuple[str, ...]
    n_spikes: int = 0  # among the censored volumes: those that the data showed to be off
    n_without_trials: int = 0  # and those of a long stretch without trials
    marks: ScanMarks | None = None  # None in fits by pstop 0.1.0


class NoiseSummary(Summary):
    """Typical noise: its SD in percent of the mean, and its ARMA(1,1) terms."""

    sd: float
    ar: float
    ma: float


class FitSummary(Summary):
    """A visit's first-level fit. With no contrasts there are no maps and no mask."""

    contrasts: tuple[str, ...] = ()
    is_compact: bool = False  # the maps lie in one file for each statistic, in this order
    runs: tuple[RunSummary, ...] = ()
    duration: float | None = None
    residual_df: dict[str, int] = {}
    n_voxels: int = 0
    mean_fd: float | None = None
    noise: NoiseSummary | None = None
    region_noise: NoiseSummary | None = None  # of the mean signal in 6 mm spheres
    # By slope, what each brain of the battery leaves in it. As text, the many numbers stay small.
    leaks: dict[str, str] = {}
    peak_errors: dict[str, float] = {}  # by time course: the battery's worst, as a share
    notes: tuple[str, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()
