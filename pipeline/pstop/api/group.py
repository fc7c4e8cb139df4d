"""Group inference on any maps."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from nibabel.nifti1 import Nifti1Image
from numpy.typing import NDArray

from pstop.analyses.group.design import design_table
from pstop.analyses.group.loading import Loader
from pstop.analyses.group.maths.design import GroupDesign, build_design
from pstop.analyses.group.maths.inference import Search, infer
from pstop.analyses.group.results import TermResult, power_note
from pstop.analyses.group.settings import GroupSettings
from pstop.analyses.group.summary import TermSummary
from pstop.common.allocation import available_resources
from pstop.common.progress import no_progress
from pstop.common.threads import worker_threads
from pstop.config.load import validated
from pstop.errors import InputError, suggest
from pstop.spaces.base import Elements, Source, common_space
from pstop.spaces.kinds import space_of
from pstop.study.levels import ordered_levels


@dataclass(frozen=True)
class GroupResult:
    """One term. Voxels that were not tested hold 0, and 1 in `p`."""

    z: Nifti1Image
    statistic: Nifti1Image  # t or F
    effect: Nifti1Image | None  # None for an F test
    p: Nifti1Image  # corrected
    thresholded: Nifti1Image
    cluster_numbers: Nifti1Image
    clusters: pd.DataFrame
    peaks: pd.DataFrame
    null: NDArray[np.float64] | None  # the largest size, mass, TFCE or |z| of each draw
    summary: TermSummary
    terms: tuple[str, ...]  # all that the design offers
    notes: tuple[str, ...]


def group_inference(
    maps: Mapping[str, Source],
    participants: pd.DataFrame,
    *,
    mask: Source,
    group: str | None = None,
    covariates: Sequence[str] = (),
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
    contrast: str = "map",
    **settings: Any,
) -> GroupResult:
    """Test one term: "mean", "group", a pair such as "aMinusB", or a covariate.

    `maps` goes from `participant_id` to an image. NaN marks a missing voxel, and so does an exact
    zero unless `zero_is_missing` is false. `variance_maps` turns on precision weighting.
    Groups are in the order of `levels`, else of a categorical column's categories, else sorted.
    `settings` are further keys of `[group]`, such as `levels`, `correction` or `variances`.
    Peaks get labels if `space`, or else the mask and the file names, show MNI space.
    """
    keys = {"voxel_p": voxel_p, "fwe": fwe, "permutations": permutations, "seed": seed}
    names = (
        [covariates]
        if isinstance(covariates, str)
        else list(() if covariates is None else covariates)
    )
    options = _options(keys | settings | {"column": group, "covariates": names}, variance_maps)
    images = {"effect": _by_id(maps), "variance": _by_id(variance_maps or {})}
    design, notes = _design(participants, images["effect"], options)
    tested = design.term("group" if group and term == group else str(term))
    voxels = _search_space(images, design.ids, mask, bool(variance_maps), space)

    def read(person: str, stat: str) -> NDArray[np.float32]:
        volume = voxels.space.read_map(images[stat][person])
        values = voxels.take(volume).astype(np.float32)
        # Lacking all of a small mask is ordinary missing data; a blank image is a failed fit.
        if zero_is_missing and not (np.abs(values) > 0).any() and not (np.abs(volume) > 0).any():
            raise InputError(f"The {stat} map of sub-{person} is blank. Replace or remove it.")
        return np.where(values == 0, np.float32("nan"), values) if zero_is_missing else values

    search = Search(voxels, options)
    resources = available_resources(n_cpus, mem_gb)
    with worker_threads(resources) as pool:
        loader = Loader(pool, resources, None, no_progress)
        with loader.sample(contrast, read, design, len(voxels), options) as sample:
            found = infer(sample, tested, search, loader.workers(term))
    return _result(TermResult(contrast, design, found, search), notes)


def _options(keys: dict[str, Any], variance_maps: Mapping[str, Source] | None) -> GroupSettings:
    if unused := {"contrasts", "sessions"} & set(keys):
        raise InputError(f"group_inference takes one map per person. Remove {min(unused)}.")
    options = validated(
        GroupSettings, {"weighting": "precision" if variance_maps else "none"} | keys
    )
    if options.weighting == "precision" and not variance_maps:
        raise InputError("Precision weighting needs first-level variances. Give variance_maps.")
    if options.levels and not options.column:
        raise InputError("levels needs group, the column of participants that holds them.")
    return options


def _id(label: object) -> str:
    return str(label).removeprefix("sub-")


def _by_id(maps: Mapping[str, Source]) -> dict[str, Source]:
    if not isinstance(maps, Mapping):
        raise InputError("Give the maps as a dict from participant_id to an image or a path.")
    by_id = {_id(label): image for label, image in maps.items()}
    if len(by_id) < len(maps):
        raise InputError("Two maps are for the same participant. Give one map per person.")
    return by_id


def _design(
    participants: pd.DataFrame, maps: Mapping[str, Source], options: GroupSettings
) -> tuple[GroupDesign, list[str]]:
    if not isinstance(participants, pd.DataFrame):
        raise InputError("Give participants as a data frame with a participant_id column.")
    column, participants = options.column, participants.reset_index(drop=True)
    for name in ("participant_id", *([column] if column else []), *options.covariates):
        if name not in participants:
            choices = map(str, participants.columns)
            raise InputError(f"participants has no column {name!r}. {suggest(name, choices)}")
    ids = participants["participant_id"].map(_id)
    if ids.duplicated().any():
        twice = ids[ids.duplicated()].iloc[0]
        raise InputError(f"participants has two rows for {twice}. Keep one row per person.")
    if unlisted := sorted(set(maps) - set(ids)):
        raise InputError(
            f"participants has no row for the map of {unlisted[0]}. Add it, or remove the map."
        )
    people = participants.assign(participant_id=ids)[ids.isin(list(maps))]
    levels: tuple[str, ...] = ()
    if column:
        groups = _as_text(people[column])
        levels = ordered_levels(groups, options.levels or _declared_levels(people[column]))
        people = people.assign(group=groups)[groups.isin(levels)]
    texts = [name for name in options.covariates if not pd.api.types.is_numeric_dtype(people[name])]
    people = people.assign(**{name: _as_text(people[name]) for name in texts})
    table = design_table(people, options.covariates, options.categorical)
    design = build_design(
        table,
        levels if len(levels) > 1 else (),
        options.covariates,
        pools_variances=options.variances == "equal",
    )
    left_out = ", ".join(sorted(set(ids) - set(design.ids)))
    notes = [f"Left out for want of a map, group or covariate: {left_out}."] if left_out else []
    return design, notes


def _as_text(column: pd.Series) -> pd.Series:
    text = column.convert_dtypes().astype("str").str.strip()
    return text.mask(text.isin(["", "n/a"]))


def _declared_levels(column: pd.Series) -> list[str] | None:
    """A categorical column's own order, which decides the sign of a difference."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return None
    return list(_as_text(column.sort_values()).dropna().unique())


def _search_space(
    images: dict[str, dict[str, Source]],
    ids: Sequence[str],
    mask: Source,
    is_weighted: bool,
    space: str | None,
) -> Elements:
    grids = {}
    for stat in ("effect", "variance")[: 1 + is_weighted]:
        for person in ids:
            name = f"The {stat} map of sub-{person}"
            grids[name] = space_of(images[stat].get(person), space, name)
    found = common_space(grids)
    voxels = Elements(found, found.read_map(mask, "The mask") > 0)
    if not len(voxels):
        raise InputError("The mask is empty. Give one with positive values inside the brain.")
    return voxels


def _result(found: TermResult, notes: list[str]) -> GroupResult:
    summary = found.summary()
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
