"""A participant's quality page. It uses no plotting library, so that a thousand take seconds."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.first_level.report.traces import motion_trace, trial_traces
from pstop.common.results import read_result
from pstop.report.figures import Picture, encode_pixels
from pstop.report.page import render
from pstop.report.slices import Anatomy, Pixels, with_overlay
from pstop.report.sources import SCOPES, ReportData, VisitRecord
from pstop.report.text import contrast_title, number
from pstop.spaces.volume.atlas import is_mni
from pstop.spaces.volume.nifti import Grid, read_volume
from pstop.spaces.volume.template import sample_nearest

_Z_THRESHOLD, _Z_LIMIT = 2.3, 6
_SLICES = 7
_MAX_DESIGN_WIDTH = 2000  # pixels
_UNCOVERED = (204, 121, 167)


@dataclass(frozen=True)
class _Montage:
    """Axial slices side by side, with the voxel of one grid that each pixel falls in."""

    background: Pixels
    voxels: NDArray[np.intp]  # counted from 1 in storage order; 0 beyond the grid
    positions: list[float]

    @classmethod
    def of(cls, anatomy: Anatomy, grid: Grid) -> "_Montage":
        positions = anatomy.axial_positions(_SLICES).tolist()
        points = np.hstack([anatomy.plane(2, z, step=2) for z in positions])
        numbers = np.arange(1, np.prod(grid.shape) + 1).reshape(grid.shape, order="F")
        return cls(anatomy.pixels(points), sample_nearest(numbers, grid, points), positions)

    def sample(self, volume: NDArray[Any]) -> NDArray[Any]:
        return np.where(self.voxels > 0, volume.ravel(order="F")[self.voxels - 1], 0)


class QualityPages:
    """Draws the pages of one study, and keeps what they share."""

    def __init__(self, sample: ReportData, banner: str | None) -> None:
        self._sample, self._banner = sample, banner
        self._montages: dict[str, _Montage] = {}
        self._reasons: dict[str, list[str]] = {}
        for row in sample.exclusions.to_dict("records"):
            scope = [f"{key} {row[key]}" for key in SCOPES if pd.notna(row.get(key))]
            text = ": ".join(filter(None, [", ".join(scope), row["reason"]]))
            self._reasons.setdefault(row["participant_id"], []).append(text[0].upper() + text[1:])

    def render(self, record: VisitRecord) -> str:
        sample, person = self._sample, record.visit.participant_id
        fit, settings = record.fit, sample.study.settings
        has_motion = fit is not None and fit.mean_fd is not None
        report = os.path.relpath(sample.study.outputs.report, record.outputs.folder)
        return render(
            "quality.html",
            name=record.visit.name,
            report=Path(report).as_posix(),
            banner=self._banner,
            facts=self._facts(record),
            reasons=self._reasons.get(person, []),
            notes=record.notes,
            events=record.events,
            trials=trial_traces(read_result(record.outputs.trials)),
            motion=has_motion
            and motion_trace(read_result(record.outputs.motion), settings.confounds.censor_fd),
            runs=fit.runs if fit else (),
            brain=record.has_maps and self._brain(record),
            designs=record.has_maps and _designs(record),
            collinearity=record.has_maps and _collinearity(record.collinearity),
        )

    def _facts(self, record: VisitRecord) -> dict[str, str]:
        sample, person, fit = self._sample, record.visit.participant_id, record.fit
        is_behaving = person in sample.behaving["participant_id"].array
        status = "Behaviour only" if is_behaving else "Excluded"
        facts = {"Status": "Included" if person in sample.included else status}
        if person in sample.groups:
            facts["Group"] = sample.groups[person]
        facts["Trials"] = number(sum(record.events.outcome_counts.values()), 0)
        if fit and fit.mean_fd is not None:
            facts["Mean displacement"] = f"{fit.mean_fd:.2f} mm"
        if (share := record.censored_share) is not None:
            facts["Censored volumes"] = f"{share:.1%}"
        if fit and fit.noise:
            facts["Residual SD"] = f"{fit.noise.sd:.2f}%"
            facts["Voxels"] = number(fit.n_voxels, 0)
        return facts

    def _brain(self, record: VisitRecord) -> dict[str, object]:
        assert record.fit is not None
        mask, grid = read_volume(record.outputs.mask)
        montage = self._montage(mask > 0, grid)
        # The response to go trials is the one that every usable scan should show.
        contrast = record.fit.contrasts[0]
        z = montage.sample(read_volume(record.outputs.statmap(contrast, "z"))[0])
        pixels = with_overlay(montage.background, z * (np.abs(z) >= _Z_THRESHOLD), _Z_LIMIT)
        pixels[(montage.background[..., 0] < 255) & (montage.sample(mask) == 0)] = _UNCOVERED
        return {
            "picture": encode_pixels(pixels),
            "contrast": contrast_title(contrast),
            "threshold": _Z_THRESHOLD,
            "positions": ", ".join(number(z, 0) for z in montage.positions),
        }

    def _montage(self, mask: NDArray[np.bool_], grid: Grid) -> _Montage:
        space = self._sample.study.space
        if not is_mni(space):
            return _Montage.of(Anatomy.of(space, mask, grid), grid)
        if str(grid) not in self._montages:
            self._montages[str(grid)] = _Montage.of(Anatomy.of(space, mask, grid), grid)
        return self._montages[str(grid)]


def task_regressors(record: VisitRecord, model: str) -> pd.DataFrame:
    """A design's task columns; the others are the volume's labels and each run's nuisance."""
    return pd.read_csv(
        record.outputs.design(model),
        sep="\t",
        usecols=lambda name: name not in ("run", "time", "censored") and name[:4] != "run-",
    )


def scaled_columns(design: pd.DataFrame) -> NDArray[np.float64]:
    """Each column from 0 to 1."""
    values = design.to_numpy(float)
    spans = np.ptp(values, axis=0)
    return np.asarray((values - values.min(axis=0)) / np.where(spans > 0, spans, 1))


def _designs(record: VisitRecord) -> list[tuple[str, list[str], Picture]]:
    assert record.fit is not None
    designs = {model: task_regressors(record, model) for model in record.fit.residual_df}
    return [
        (model, list(design.columns), _design_picture(design)) for model, design in designs.items()
    ]


def _design_picture(design: pd.DataFrame) -> Picture:
    step = -(-len(design) // _MAX_DESIGN_WIDTH)
    return encode_pixels((255 * scaled_columns(design)[::step].T).astype(np.uint8))


def _collinearity(table: pd.DataFrame) -> list[tuple[str, ...]]:
    columns = (table[name].tolist() for name in ("contrast", "model", "vif", "residual_df"))
    return [
        (contrast, model.replace("_", " "), number(vif), number(df, 0))
        for contrast, model, vif, df in zip(*columns, strict=True)
    ]
