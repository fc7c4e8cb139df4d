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
    """Test one term on any maps, with a correction for the search.

    Parameters
    ----------
    maps : dict
        ``{participant_id: map}``. A map is a 3D or CIFTI image, a Series with a value for each
        region, or the path of either. NaN marks a missing value.
    participants : DataFrame
        A row for each `participant_id`, with the columns named below.
    mask : 3D image or path
        The voxels to search. CIFTI and regional maps need none.
    group : str, optional
        The column of groups. They are in the order of `levels`, else of a categorical's
        categories, else sorted. A difference is the first minus the second.
    covariates : sequence of str
        Columns with one slope for all groups.
    interactions : sequence of str
        Columns with a slope for each group. "score" adds the terms "score" and "groupByScore".
    blocks : str, optional
        A column, such as the family, within which participants are not independent.
        "" says that there is none.
    term : str
        "mean", "group", a pair such as "aMinusB", a covariate, or an interaction.
    voxel_p : float
        The two-sided p that forms clusters.
    fwe : float
        The corrected level.
    permutations, seed : int
        The number of draws, and their seed.
    n_cpus : int, optional
        Cores to use. By default, all that are allocated.
    mem_gb : float, optional
        Memory to use, in GB. Maps that do not fit go to a file in `TMPDIR`.
    variance_maps : dict, optional
        First-level variances, keyed like `maps`. They turn on precision weighting.
    zero_is_missing : bool
        Whether an exact zero, like NaN, marks a value that a participant lacks.
    space : str, optional
        "MNI" gives anatomical labels. By default they need a standard MNI grid or file name.
    surfaces : two paths, optional
        For CIFTI maps that pstop did not write, the left and right midthickness in MNI space.
    contrast : str
        The maps' name in tables and messages.
    **settings
        Further keys of `[group]`, such as `levels`, `correction` or `variances`.

    Returns
    -------
    GroupResult
        The maps `effect` (in the units of `maps`), `statistic`, `z`, `p` (corrected),
        `thresholded` and `cluster_numbers`; the frames `clusters` and `peaks`, in mm and µl;
        `null`, with each draw's maximum; and `summary`, `terms` and `notes`.

    Examples
    --------
    >>> import nibabel as nib
    >>> from pstop import api
    >>> people = pd.DataFrame({"participant_id": range(24), "diagnosis": ["a", "b"] * 12})
    >>> volumes = np.random.default_rng(0).normal(size=(24, 12, 12, 12))
    >>> volumes[::2, 4:8, 4:8, 4:8] += 4
    >>> maps = {n: nib.Nifti1Image(volume, np.eye(4)) for n, volume in enumerate(volumes)}
    >>> mask = nib.Nifti1Image(np.ones((12, 12, 12)), np.eye(4))
    >>> result = api.group_inference(maps, people, mask=mask, group="diagnosis", term="group")
    >>> result.clusters["n_voxels"].tolist()
    [64]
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
