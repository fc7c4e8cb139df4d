"""The name of every output file."""

from dataclasses import dataclass
from pathlib import Path

from pstop.common.vocabulary import as_label
from pstop.spaces.names import map_extension

FORMAT_VERSION = 2


@dataclass(frozen=True)
class VisitOutputs:
    """The files of one participant in one session."""

    folder: Path
    stem: str
    space: str | None
    qualifier: str  # the space's full name, where the folder held another space first
    pages_folder: Path

    @property
    def fit_stem(self) -> str:
        """The start of the names of a fit's files that are not maps."""
        return f"{self.stem}_space-{self.qualifier}" if self.qualifier else self.stem

    @property
    def map_stem(self) -> str:
        return f"{self.stem}_space-{self.qualifier or self.space}"

    @property
    def trials(self) -> Path:
        return self.folder / f"{self.stem}_trials.tsv"

    @property
    def trials_summary(self) -> Path:
        return self.folder / f"{self.stem}_desc-trials_summary.json"

    @property
    def fit_summary(self) -> Path:
        return self.folder / f"{self.fit_stem}_desc-fit_summary.json"

    @property
    def collinearity(self) -> Path:
        return self.folder / f"{self.fit_stem}_vif.tsv"

    @property
    def motion(self) -> Path:
        return self.folder / f"{self.fit_stem}_desc-motion_timeseries.tsv"

    @property
    def mask(self) -> Path:
        return self.folder / f"{self.map_stem}_mask{map_extension(self.space)}"

    @property
    def courses(self) -> Path:
        return self.folder / f"{self.map_stem}_timecourses.npy"

    @property
    def lags(self) -> Path:
        return self.folder / f"{self.map_stem}_lags.npy"

    @property
    def quality_page(self) -> Path:
        return self.pages_folder / f"{self.stem}_quality.html"

    def design(self, model: str) -> Path:
        return self.folder / f"{self.fit_stem}_desc-{as_label(model)}_design.tsv"

    def statmap(self, contrast: str, stat: str) -> Path:
        entities = f"contrast-{contrast}_stat-{stat}"
        return self.folder / f"{self.map_stem}_{entities}_statmap{map_extension(self.space)}"

    def stack(self, stat: str) -> Path:
        """All contrasts' maps in one file, in the order of the fit summary's `contrasts`."""
        return self.folder / f"{self.map_stem}_stat-{stat}_statmap{map_extension(self.space)}"


@dataclass(frozen=True)
class Outputs:
    """The files of one analysis."""

    root: Path
    task: str
    space: str | None
    participants_root: Path | None = None  # if not `root`
    qualifier: str = ""

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    def visit(self, participant: str, session: str | None) -> VisitOutputs:
        parts = [f"sub-{participant}", *([f"ses-{session}"] if session else [])]
        stem = "_".join([*parts, f"task-{self.task}"])
        folder = (self.participants_root or self.root).joinpath(*parts)
        return VisitOutputs(folder, stem, self.space, self.qualifier, self.root.joinpath(*parts))

    def table(self, name: str) -> Path:
        return self.root / "group" / f"{name}.tsv"

    def summary(self, step: str) -> Path:
        """What a group step did, for the report."""
        return self.root / "group" / f"{step}_summary.json"

    def fitted_settings(self, name: str) -> Path:
        return self.root / "group" / f"{name}.toml"

    def figure(self, name: str, extension: str) -> Path:
        return self.root / "figures" / f"{name}.{extension}"

    def image(self, suffix: str, **entities: str) -> Path:
        """A group image, as in ``image("statmap", contrast="upe", term="mean", stat="z")``."""
        pairs = "".join(f"{key}-{as_label(value)}_" for key, value in entities.items())
        stem = f"task-{self.task}_space-{self.space}_{pairs}{suffix}"
        return self.root / "group" / f"{stem}{map_extension(self.space)}"
