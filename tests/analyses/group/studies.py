"""Participant outputs with known values, written without any first-level fit."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pstop.common.results import read_result
from pstop.common.vocabulary import CONTRASTS
from pstop.common.writer import Writer
from pstop.config.settings import Settings
from pstop.spaces.volume.nifti import Grid, encode_image
from pstop.study.job import Job
from pstop.study.study import Study, Visit
from pstop.study.summaries import FitSummary, TrialsSummary

# 12 voxels of 4 mm on a side, with the voxel (6, 6, 6) at the default dorsal ACC.
GRID = Grid((12, 12, 12), np.array([[4, 0, 0, -27], [0, 4, 0, -10], [0, 0, 4, 16], [0, 0, 0, 1.0]]))


@dataclass
class Fitted:
    """An output folder that is filled visit by visit."""

    folder: Path
    space: str | None = "MNI152NLin2009cAsym"
    visits: list = field(default_factory=list)

    def study(self, **tables):
        settings = Settings.model_validate(tables)
        return Study(self.folder / "bids", self.folder / "out", None, "stop", self.space, settings)

    def job(self, **tables):
        return Job(self.study(**tables))

    def list_people(self, table):
        (self.folder / "bids").mkdir(exist_ok=True)
        table.to_csv(self.folder / "bids/participants.tsv", sep="\t", index=False, na_rep="n/a")

    def add(self, person, maps, *, session=None, mask=True, grid=GRID, events=(), fit=()):
        """`maps` goes from contrast to a volume or a number; `events` and `fit` are exclusions."""
        visit, writer = Visit(person.removeprefix("sub-"), session, ()), Writer()
        outputs, mask = self.study().outputs_of(visit), np.broadcast_to(mask, grid.shape)
        trials = TrialsSummary(
            understood={}, outcome_counts={}, median_duration=1, exclusions=events
        )
        fitted = FitSummary(contrasts=tuple(maps), mean_fd=0.1, exclusions=fit)
        writer.write_json(outputs.trials_summary, trials.model_dump(mode="json"))
        writer.write_json(outputs.fit_summary, fitted.model_dump(mode="json"))
        writer.write_bytes(outputs.mask, encode_image(mask, grid))
        for contrast, effect in maps.items():
            assert contrast in CONTRASTS
            for stat, values in (("effect", effect), ("variance", 0.5)):
                image = encode_image(np.float32(values * mask), grid)
                writer.write_bytes(outputs.statmap(contrast, stat), image)
        self.visits.append(visit)

    def table(self, name):
        return read_result(self.study().outputs.table(name))
