"""Group inference on any maps."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.group.design import Designer
from pstop.analyses.group.loading import Loader
from pstop.analyses.group.maths.inference import Search
from pstop.analyses.group.results import TermResult, power_note
from pstop.analyses.group.settings import GroupSettings
from pstop.analyses.group.step import infer_contrast
from pstop.analyses.group.summary import TermSummary
from pstop.api.people import people_of
from pstop.common.allocation import available_resources
from pstop.common.display import describe
from pstop.common.progress import no_progress
from pstop.common.threads import worker_threads
from pstop.config.load import validated
from pstop.errors import InputError
from pstop.spaces.base import Source
from pstop.study.maps import GivenMaps
from pstop.study.people import participant_id


@dataclass(frozen=True)
class GroupResult:
    """One term. Maps are images, or a Series for regions, with 0 where untested and 1 in `p`."""

    z: Any
    statistic: Any  # t or F
    effect: Any  # None for an F test
    p: Any  # corrected
    thresholded: Any
    cluster_numbers: Any
    clusters: pd.DataFrame
    peaks: pd.DataFrame
    null: NDArray[np.float64] | None  # the largest size, mass, TFCE or |z| of each draw
    summary: TermSummary
    terms: tuple[str, ...]  # all that the design offers
    notes: tuple[str, ...]

    __repr__ = describe


def group_inference(
    maps: Mapping[str, Source],
    participants: pd.DataFrame,
    *,
    mask: Source | None = None,
    group: str | None = None,
    covariates: Sequence[str] = (),
    interactions: Sequence[str] = (),
    blocks: str | None = None,
    term: str = "mean",
    voxel_p: float = 0.001,
    fwe: float = 0.05,
    permutations: int = 5000,
    seed: int = 0,
    n_cpus: int | None = None,
    mem_gb: float | None = None,
    variance_maps: Mapping[str, Source] | None = None,
    zero_is_missing: bool = True,
    space: str | None = None,
    surfaces: Sequence[str | Path] | None = None,
    contrast: str = "map",
    **settings: Any,
) -> GroupResult:
    """Test one term: "mean", "group", a pair such as "aMinusB", a covariate or "groupByScore".

    `maps` goes from `participant_id` to an image or, with no need of a `mask`, to a Series of
    regions. NaN marks a missing value, and so does an exact zero unless `zero_is_missing` is
    false. `variance_maps` turns on precision weighting.
    Each column in `interactions` has a slope for each group, and adds two terms: for "score",
    "score" and "groupByScore". `blocks` names a column, such as the family, within which people
    are not independent; "" says that there is none.
    Groups are in the order of `levels`, else of a categorical column's categories, else sorted.
    `settings` are further keys of `[group]`, such as `levels`, `correction` or `variances`.
    Peaks get labels if `space`, or else the mask and the file names, show MNI space.
    CIFTI maps need no `mask`, and `surfaces` names their left and right midthickness in MNI space,
    unless they lie where pstop wrote them.
    """
    keys: dict[str, Any] = {
        "voxel_p": voxel_p,
        "fwe": fwe,
        "permutations": permutations,
        "seed": seed,
    }
    keys |= {"covariates": _names(covariates), "interactions": _names(interactions)}
    keys |= settings | {"column": group or "", "blocks": blocks}
    options = _options(keys, variance_maps)
    given = GivenMaps(
        {contrast: maps},
        {contrast: variance_maps} if variance_maps else None,
        space=space,
        surfaces=surfaces,
        zero_is_missing=zero_is_missing,
        refuses_blank=zero_is_missing,
    )
    design = Designer(people_of(participants, given.ids, options)).design(given.ids)
    tested = design.term("group" if group and term == group else str(term))
    search = Search.of(given.elements(mask), options)
    resources = available_resources(n_cpus, mem_gb)
    with worker_threads(resources) as pool:
        loader = Loader(pool, resources, None, no_progress)
        (found,) = infer_contrast(given, contrast, design, [tested], search, loader)
    listed = set(map(participant_id, participants["participant_id"]))
    return _result(found, sorted(listed.difference(design.ids)))


def _names(names: Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(() if names is None else names)


def _options(keys: dict[str, Any], variance_maps: Mapping[str, Source] | None) -> GroupSettings:
    if unused := {"contrasts", "sessions", "primary", "exploratory"} & set(keys):
        raise InputError(f"group_inference takes one map per person. Remove {min(unused)}.")
    options = validated(
        GroupSettings, {"weighting": "precision" if variance_maps else "none"} | keys
    )
    if options.weighting == "precision" and not variance_maps:
        raise InputError("Precision weighting needs first-level variances. Give variance_maps.")
    if options.levels and not options.column:
        raise InputError("levels needs group, the column of participants that holds them.")
    return options


def _result(found: TermResult, left_out: list[str]) -> GroupResult:
    summary, notes = found.summary(), []
    if left_out:
        notes.append(f"Left out for want of a map, group or covariate: {', '.join(left_out)}.")
    if note := power_note(summary, found.search.settings.fwe):
        warnings.warn(note, stacklevel=3)
        notes.append(note)
    if not found.search.elements.space.label_source:
        notes.append('Peaks have no labels. If the maps are in MNI space, pass space="MNI".')
    images = {name: found.search.elements.space.as_image(v) for name, v in found.maps().items()}
    return GroupResult(
        z=images["z"],
        statistic=images[summary.statistic],
        effect=images.get("effect"),
        p=images["p"],
        thresholded=images["thresholded"],
        cluster_numbers=images["clusters"],
        clusters=found.clusters(),
        peaks=found.peaks.reset_index(drop=True),
        null=found.inference.null,
        summary=summary,
        terms=tuple(term.name for term in found.design.terms),
        notes=tuple(notes),
    )
