"""Outcome prediction, for a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from nibabel.nifti1 import Nifti1Image
from numpy.typing import NDArray

from pstop.analyses.prediction.maths.analysis import Analysis, Result, Tables
from pstop.analyses.prediction.maths.data import PredictionData
from pstop.analyses.prediction.maths.outcome import code_clinical, note_missing_maps
from pstop.analyses.prediction.outputs import COLUMNS
from pstop.analyses.prediction.settings import PredictSettings
from pstop.analyses.prediction.step import run_procedures
from pstop.common.allocation import available_resources
from pstop.common.progress import no_progress
from pstop.config.load import validated
from pstop.errors import InputError
from pstop.spaces.base import Elements, Source
from pstop.spaces.kinds import space_of


@dataclass(frozen=True)
class PredictionResult(Tables):
    """The tables that the predict level writes, and its images by contrast."""

    case: str
    selection_frequency: dict[str, Nifti1Image]
    z: dict[str, Nifti1Image]
    clusters: dict[str, Nifti1Image]
    notes: tuple[str, ...]
    half_split: "PredictionResult | None" = None


def predict_outcome(
    maps: Mapping[str, Mapping[str, Source]],
    participants: pd.DataFrame,
    *,
    mask: Source,
    outcome: str,
    space: str | None = None,
    n_cpus: int | None = None,
    **options: Any,
) -> PredictionResult:
    """Predict a two-valued column of `participants` by nested cross-validation.

    `maps` is {contrast: {participant_id: image or path}}; a voxel that is NaN or 0 is missing.
    `options` are the keys of [predict]: `categorical` and `model_based` say which contrasts are
    used. Regions get anatomical labels in an MNI `space`, which is otherwise told from the mask.
    """
    settings = validated(PredictSettings, {"outcome": outcome, **options})
    resources = available_resources(n_cpus)
    if absent := [contrast for contrast in settings.contrasts if contrast not in maps]:
        raise InputError(
            f"`maps` has no contrast {absent[0]!r}. Give it as {{contrast: {{participant_id: "
            "image}}, or name the contrasts to use in `categorical` and `model_based`."
        )
    used = {contrast: maps[contrast] for contrast in settings.contrasts}
    clinical = code_clinical(_with_maps(participants, used), settings, "`participants`")
    notes = clinical.notes + note_missing_maps(clinical.ids, used)
    found = space_of(mask, space, "`mask`")
    voxels = Elements(found, found.read_map(mask) > 0)
    if not len(voxels):
        raise InputError("`mask` holds no voxel. Give an image that is above 0 inside the brain.")
    values = _read_maps(used, clinical.ids, voxels)
    covariates = clinical.covariates.to_numpy(float)
    sample = PredictionData(clinical.is_case, covariates, values, voxels)
    analysis = Analysis(sample, clinical, settings, resources, no_progress)
    results = {
        procedure: _with_images(result, analysis, notes)
        for procedure, result in run_procedures(analysis).items()
    }
    return replace(results["nested"], half_split=results.get("half_split"))


def _with_maps(
    participants: pd.DataFrame, maps: Mapping[str, Mapping[str, Source]]
) -> pd.DataFrame:
    """The rows of the people who have maps, indexed by participant."""
    if "participant_id" not in participants:
        raise InputError("`participants` needs a participant_id column.")
    table = participants.set_index("participant_id")
    if table.index.has_duplicates:
        twice = table.index[table.index.duplicated()][0]
        raise InputError(f"`participants` has several rows for {twice}. Keep one per person.")
    people = {person for images in maps.values() for person in images}
    if unlisted := sorted(people.difference(table.index), key=str):
        raise InputError(
            f"`maps` has {unlisted[0]!r}, who has no row in `participants`. Spell the labels alike."
        )
    return table[table.index.isin(people)]


def _read_maps(
    maps: Mapping[str, Mapping[str, Source]], ids: Sequence[str], voxels: Elements
) -> NDArray[np.float32]:
    values = np.full((len(maps), len(ids), len(voxels)), np.nan, np.float32)
    for rows, (contrast, images) in zip(values, maps.items(), strict=True):
        for row, person in zip(rows, ids, strict=True):
            if person in images:
                name = f"The {contrast} map of {person}"
                own = voxels.take(voxels.space.read_map(images[person], name))
                np.copyto(row, own, where=np.isfinite(own) & (own != 0))
    return values


def _with_images(result: Result, analysis: Analysis, notes: tuple[str, ...]) -> PredictionResult:
    voxels = analysis.sample.elements

    def images(rows: NDArray[Any]) -> dict[str, Nifti1Image]:
        return {
            contrast: voxels.space.as_image(voxels.to_map(row))
            for contrast, row in zip(analysis.settings.contrasts, rows, strict=True)
        }

    return PredictionResult(
        case=analysis.clinical.case,
        **{name: getattr(result, name) for name in COLUMNS},
        selection_frequency=images(result.selection_frequency),
        z=images(result.z),
        clusters=images(result.clusters),
        notes=notes + result.notes,
    )
