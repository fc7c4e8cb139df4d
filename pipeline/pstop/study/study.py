"""A study's files, once they have been found."""

from dataclasses import dataclass
from pathlib import Path

from pstop.config.settings import Settings
from pstop.study.outputs import Outputs, VisitOutputs


@dataclass(frozen=True)
class Run:
    """The files of one run; None where a file is absent."""

    label: str  # the trial table's `run`: "1", or "dir-ap" where other entities tell runs apart
    events: Path | None = None
    bold: Path | None = None  # an image, or regional series
    mask: Path | None = None  # of the brain; beside regional series, of the censored volumes
    confounds: Path | None = None
    sidecars: tuple[Path, ...] = ()  # JSON files that apply to the image; later ones win
    raw: Path | None = None  # the image before preprocessing
    meshes: tuple[Path, ...] = ()  # beside a CIFTI series, the left and the right midthickness


@dataclass(frozen=True)
class Visit:
    """One participant's runs of the task in one session: the unit of a first-level fit."""

    participant: str  # without "sub-"
    session: str | None
    runs: tuple[Run, ...]

    @property
    def participant_id(self) -> str:
        return f"sub-{self.participant}"

    @property
    def name(self) -> str:
        return self.participant_id + (f"_ses-{self.session}" if self.session else "")


@dataclass(frozen=True)
class KeptFits:
    """Fits that today's code or defaults would not give, as when their images are archived."""

    results_version: int  # of the fit stage; 1 for those of pstop 0.1.0
    pstop_version: str
    settings: frozenset[str]  # the keys that existed then, as in "first_level.noise"
    has_substitutes: bool = False  # whether a lab's own Nipype nodes prepared some of the input


@dataclass(frozen=True)
class Study:
    """What is the same for every participant."""

    bids_dir: Path
    out_dir: Path
    derivatives: Path | None
    task: str
    space: str | None  # None without images; for regional series it ends in _atlas-NAME
    settings: Settings  # with `kept_fits`, these hold the values that the fits were made with
    kept_fits: KeptFits | None = None
    grid: str | None = None  # the space with its cohort, resolution and atlas: "MNI:res-2"
    qualifier: str = ""  # in the participants' file names, for all but a task's first grid
    results_dir: Path | None = None  # of the group's files, if not `out_dir`

    def has_fits_of(self, results_version: int) -> bool:
        """Whether the stored fits have what this version of the fit stage brought."""
        return self.kept_fits is None or self.kept_fits.results_version >= results_version

    @property
    def outputs(self) -> Outputs:
        return Outputs(
            self.results_dir or self.out_dir, self.task, self.space, self.out_dir, self.qualifier
        )

    def outputs_of(self, visit: Visit) -> VisitOutputs:
        return self.outputs.visit(visit.participant, visit.session)
