"""Where one visit's exported files go."""

from dataclasses import dataclass
from pathlib import Path

from pstop.study.study import Run, Visit

_RUN_ENTITIES = ("acq-", "ce-", "rec-", "dir-", "run-")


@dataclass(frozen=True)
class ExportNames:
    root: Path
    visit: Visit
    task: str

    @property
    def stem(self) -> str:
        return f"{self.visit.name}_task-{self.task}"

    def folder(self, package: str) -> Path:
        return self.root.joinpath(package, *self.visit.name.split("_"))

    def run_stem(self, label: str) -> str:
        """The start of the name of the run's own image."""
        (run,) = (run for run in self.visit.runs if run.label == label)
        return "_".join([self.stem, *_run_entities(run)])


def _run_entities(run: Run) -> list[str]:
    # The events come last, since several runs can inherit one file.
    path = run.raw or run.bold or run.confounds or run.events
    parts = path.name.split("_") if path else []
    return [part for part in parts if part.startswith(_RUN_ENTITIES)]
