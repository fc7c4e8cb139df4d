"""Regions of interest as sets of grayordinates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from pstop.analyses.rois.settings import RoiSettings
from pstop.common.arrays import Flags, Floats
from pstop.common.tables import fold
from pstop.errors import InputError
from pstop.spaces.base import Roi, members_by_label
from pstop.spaces.grayordinates.cifti import open_cifti
from pstop.spaces.grayordinates.layout import Layout
from pstop.spaces.names import is_cifti
from pstop.spaces.volume.nifti import Grid
from pstop.spaces.volume.rois import binary_mask, checked_labels
from pstop.spaces.volume.space import Volume
from pstop.spaces.volume.voxels import sample_nearest

Positions = Callable[[], Floats]  # of every grayordinate; they need the meshes

# What is defined in the volume is drawn on the grid of fMRIPrep's subcortex, and read from there.
MNI = Volume(Grid((91, 109, 91), from_matvec(np.diag([-2.0, 2, 2]), [90, -126, -72])), "MNI")


def read_regions(
    settings: Mapping[str, RoiSettings], layout: Layout, positions: Positions
) -> list[Roi]:
    regions = []
    for name, roi in settings.items():
        own = _read_entry(name, roi, layout, positions)
        if not any(len(region.members) for region in own):
            raise InputError(
                f"rois.{name}, {own[0].definition}, holds none of the maps' {layout}. Check that "
                "it reaches the grey matter, in MNI space."
            )
        regions += own
    return regions


def from_volume(regions: Sequence[Roi], positions: Floats) -> list[Roi]:
    """The grayordinates that lie in each region's voxels of `MNI`."""
    numbers = np.arange(1, np.prod(MNI.shape) + 1).reshape(MNI.shape)
    voxels = sample_nearest(numbers, MNI.grid, positions) - 1
    return [replace(roi, members=np.flatnonzero(np.isin(voxels, roi.members))) for roi in regions]


def read_mask(path: Path, key: str, layout: Layout, positions: Positions) -> Flags:
    if is_cifti(path):
        return binary_mask(_read_onto(path, layout)[0], path, key, None)
    return sample_nearest(MNI.read_mask(path, key), MNI.grid, positions())


def _read_entry(name: str, roi: RoiSettings, layout: Layout, positions: Positions) -> list[Roi]:
    if roi.center:
        is_near = np.linalg.norm(positions() - roi.center, axis=1) <= roi.radius + 1e-6
        return [Roi(name, roi.description, np.flatnonzero(is_near), roi.center)]
    if roi.atlas and is_cifti(roi.atlas):
        return _parcels(name, roi.atlas, roi.labels, layout)
    if roi.mask and is_cifti(roi.mask):
        values, _ = _read_onto(roi.mask, layout)
        inside = binary_mask(values, roi.mask, f"rois.{name}", roi.threshold)
        return [Roi(name, f"the mask {roi.mask.name}", np.flatnonzero(inside))]
    structures = {fold(each.name): (each.name, members) for each, members in layout}
    wanted = [fold(each).removeprefix("ciftistructure") for each in roi.region or ()]
    if wanted and set(wanted) <= structures.keys():
        names, members = zip(*(structures[each] for each in wanted), strict=True)
        return [Roi(name, f"CIFTI's {' and '.join(names)}", np.unique(np.concatenate(members)))]
    try:
        regions = MNI.read_rois({name: roi})
    except InputError as error:
        if not wanted:
            raise
        known = ", ".join(structure for structure, _ in structures.values())
        raise InputError(f"{error} Or give only structures of the maps: {known}.") from None
    return from_volume(regions, positions())


def _parcels(name: str, path: Path, labels: tuple[int, ...] | None, layout: Layout) -> list[Roi]:
    """The listed labels as one region, or else one region for each, under the file's names."""
    values, names = _read_onto(path, layout)
    checked_labels(name, path, values, labels)
    numbers = np.rint(values).astype(int)
    if labels:
        definition = f"labels {', '.join(map(str, labels))} of {path.name}"
        return [Roi(name, definition, np.flatnonzero(np.isin(numbers, labels)))]
    members = members_by_label(numbers)
    titles = [names.get(label, "").strip() for label in members]
    if not all(titles) or len(set(titles)) < len(titles):
        titles = list(map(str, members))
    return [
        Roi(f"{name}_{title}", f"label {label} of {path.name}", own)
        for title, (label, own) in zip(titles, members.items(), strict=True)
    ] or [Roi(name, f"the atlas {path.name}", np.empty(0, np.intp))]


def _read_onto(path: Path, layout: Layout) -> tuple[Floats, dict[int, str]]:
    """A file's values at each grayordinate, and the names of its labels.

    It may lack structures, include the medial wall, or have another voxel grid.
    """
    file = open_cifti(path)
    if file.n_columns != 1:
        raise InputError(
            f"{path} holds {file.n_columns} maps. Pick one with `wb_command -cifti-merge`."
        )
    whole = np.nan_to_num(file.scaled(file.read_columns([0])[0]))
    values = np.zeros(len(layout))
    theirs = {structure.name: (structure, members) for structure, members in file.layout.cortex}
    for structure, members in layout.cortex:
        if structure.name not in theirs:
            continue
        other, places = theirs[structure.name]
        if other.n_mesh_vertices != structure.n_mesh_vertices:
            raise InputError(
                f"{path} lies on a mesh of {other.n_mesh_vertices:,} vertices, and the maps on one "
                f"of {structure.n_mesh_vertices:,}. Resample it with `wb_command -cifti-resample`."
            )
        by_vertex = np.zeros(other.n_mesh_vertices)
        by_vertex[other.indices] = whole[places]
        values[members] = by_vertex[structure.indices]
    if layout.grid and file.layout.grid:
        (places, indices), (members, own) = file.layout.voxels, layout.voxels
        volume = np.zeros(file.layout.grid.shape)
        volume[tuple(indices.T)] = whole[places]
        points = apply_affine(layout.grid.affine, own)
        values[members] = sample_nearest(volume, file.layout.grid, points)
    return values, file.label_names
