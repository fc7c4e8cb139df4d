"""Outcome prediction, for a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.group.settings import GroupSettings
from pstop.analyses.prediction.maths.analysis import Result, Tables
from pstop.analyses.prediction.maths.outcome import code_clinical
from pstop.analyses.prediction.outputs import COLUMNS
from pstop.analyses.prediction.settings import PredictSettings
from pstop.analyses.prediction.step import predict
from pstop.api.people import people_of
from pstop.common.allocation import available_resources
from pstop.common.display import describe
from pstop.common.progress import no_progress
from pstop.config.load import validated
from pstop.errors import InputError
from pstop.spaces.base import Source
from pstop.study.families import blocks_of
from pstop.study.maps import GivenMaps
from pstop.study.people import participant_id


@dataclass(frozen=True)
class PredictionResult(Tables):
    """The tables that the predict level writes, and its images by contrast."""

    case: str
    selection_frequency: dict[str, Any]
    z: dict[str, Any]
    clusters: dict[str, Any]
    notes: tuple[str, ...]
    half_split: "PredictionResult | None" = None

    __repr__ = describe


def predict_outcome(
    maps: Mapping[str, Mapping[str, Source]],
    participants: pd.DataFrame,
    *,
    mask: Source | None = None,
    outcome: str,
    blocks: str | None = None,
    space: str | None = None,
    surfaces: Sequence[str | Path] | None = None,
    n_cpus: int | None = None,
    **options: Any,
) -> PredictionResult:
    """Predict a two-valued outcome from maps, by nested cross-validation.

    Parameters
    ----------
    maps : dict
        ``{contrast: {participant_id: map}}``. A map is a 3D or CIFTI image, a Series with a value
        for each region, or the path of either. NaN and 0 mark missing values.
    participants : DataFrame
        A row for each `participant_id`, with the outcome and any covariates.
    mask : 3D image or path
        The voxels to search. CIFTI and regional maps need none.
    outcome : str
        The column to predict.
    blocks : str, optional
        A column, such as the family, whose people stay in one fold.
    space : str, optional
        "MNI" gives anatomical labels. By default they need a standard MNI grid or file name.
    surfaces : two paths, optional
        For CIFTI maps that pstop did not write, the left and right midthickness in MNI space.
    n_cpus : int, optional
        Cores to use. By default, all that are allocated.
    **options
        Keys of `[predict]`. `categorical` and `model_based` say which contrasts are used.

    Returns
    -------
    PredictionResult
        The frames `performance`, `comparisons`, `participants`, `importance`, `rois` and
        `roi_values`; the maps `selection_frequency`, `z` and `clusters`, by contrast; and `notes`.
        With ``half_split=True``, `half_split` has the same fields.
    """
    settings = validated(PredictSettings, {"outcome": outcome, **options})
    resources = available_resources(n_cpus)
    if absent := [contrast for contrast in settings.contrasts if contrast not in maps]:
        raise InputError(
            f"`maps` has no contrast {absent[0]!r}. Give it as {{contrast: {{participant_id: "
            "image}}, or name the contrasts to use in `categorical` and `model_based`."
        )
    given = GivenMaps(
        {contrast: maps[contrast] for contrast in settings.contrasts},
        space=space,
        surfaces=surfaces,
    )
    people = people_of(participants, given.ids, GroupSettings(column="", blocks=blocks))
    clinical = code_clinical(people.listed.set_index("participant_id"), settings, "`participants`")
    elements = given.elements(mask)
    found, notes = predict(
        given, elements, clinical, settings, resources, no_progress, blocks_of(people)
    )
    spelling = {participant_id(label): label for label in participants["participant_id"]}

    def images(rows: NDArray[Any]) -> dict[str, Any]:
        whole = (given.space.as_image(elements.to_map(row)) for row in rows)
        return dict(zip(settings.contrasts, whole, strict=True))

    def returned(result: Result) -> PredictionResult:
        for table in (result.participants, result.roi_values):
            table["participant_id"] = table["participant_id"].map(spelling)
        return PredictionResult(
            case=clinical.case,
            **{name: getattr(result, name) for name in COLUMNS},
            selection_frequency=images(result.selection_frequency),
            z=images(result.z),
            clusters=images(result.clusters),
            notes=notes + result.notes,
        )

    half_split = returned(found["half_split"]) if "half_split" in found else None
    return replace(returned(found["nested"]), half_split=half_split)
