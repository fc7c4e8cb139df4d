"""A participant's quality page. It uses no plotting library, so that a thousand take seconds."""

import os
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.first_level.report.traces import motion_trace, trial_traces
from pstop.common.results import read_result
from pstop.report.figures import Picture, encode_pixels
from pstop.report.groups import group_label
from pstop.report.page import render
from pstop.report.sources import SCOPES, ReportData, VisitRecord
from pstop.report.text import contrast_title, number
from pstop.spaces.base import Space
from pstop.spaces.kinds import space_of
from pstop.spaces.names import GRAYORDINATES, element_of
from pstop.study.statmaps import read_statmaps

_Z_THRESHOLD, _Z_LIMIT = 2.3, 6
_MAX_DESIGN_WIDTH = 2000  # pixels


class QualityPages:
    """Draws the pages of one study, and keeps what they share."""

    def __init__(self, sample: ReportData, banner: str | None) -> None:
        self._sample, self._banner = sample, banner
        self._reasons: dict[str, list[str]] = {}
        for row in sample.exclusions.to_dict("records"):
            scope = [f"{key} {row[key]}" for key in SCOPES if pd.notna(row.get(key))]
            text = ": ".join(filter(None, [", ".join(scope), row["reason"]]))
            self._reasons.setdefault(row["participant_id"], []).append(text[0].upper() + text[1:])

    def render(self, record: VisitRecord) -> str:
        sample, person = self._sample, record.visit.participant_id
        fit, settings = record.fit, sample.study.settings
        has_motion = fit is not None and fit.mean_fd is not None
        report = os.path.relpath(sample.study.outputs.report, record.outputs.quality_page.parent)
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
            facts["Group"] = group_label(sample.groups[person])
        facts["Trials"] = number(sum(record.events.outcome_counts.values()), 0)
        if fit and fit.mean_fd is not None:
            facts["Mean displacement"] = f"{fit.mean_fd:.2f} mm"
        if (share := record.censored_share) is not None:
            facts["Censored volumes"] = f"{share:.1%}"
        if fit and fit.noise:
            facts["Residual SD"] = f"{fit.noise.sd:.2f}%"
        if fit and fit.n_voxels:
            facts[f"{element_of(sample.study.space).capitalize()}s"] = number(fit.n_voxels, 0)
        return facts

    @cached_property
    def _group_space(self) -> Space | None:
        """Everyone is drawn on the group's mesh, since inflating their own would be slow."""
        study = self._sample.study
        mask = study.outputs.image("mask")
        return space_of(mask) if study.space == GRAYORDINATES and mask.exists() else None

    def _brain(self, record: VisitRecord) -> dict[str, object] | None:
        assert record.fit is not None
        space = space_of(record.outputs.mask, self._sample.study.space)
        if self._group_space and str(self._group_space) == str(space):
            space = self._group_space
        painter = space.painter(space.read_map(record.outputs.mask) > 0)
        if painter is None:
            return None
        # The response to go trials is the one that every usable scan should show.
        contrast = record.fit.contrasts[0]
        (z,) = read_statmaps(record.outputs, record.fit, space, [contrast], "z")
        view = painter.overview(z, _Z_THRESHOLD, _Z_LIMIT)
        return {
            "picture": encode_pixels(view.pixels),
            "contrast": contrast_title(contrast),
            "threshold": _Z_THRESHOLD,
            "layout": view.title,
        }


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
