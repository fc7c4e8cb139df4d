"""Regions of interest as sets of voxels on the maps' grid."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nibabel.nifti1 import Nifti1Image
from numpy.typing import NDArray

from pstop.analyses.rois.settings import MAX_ROIS, RoiSettings
from pstop.common.arrays import Floats
from pstop.errors import InputError
from pstop.spaces.base import Indices, Roi, members_by_label
from pstop.spaces.volume.atlas import region_positions
from pstop.spaces.volume.nifti import Grid, read_volume
from pstop.spaces.volume.voxels import is_inside, sample_nearest, to_indices


def read_regions(settings: Mapping[str, RoiSettings], grid: Grid, *, is_mni: bool) -> list[Roi]:
    """A region that holds no voxel is refused, unless it is one label among many of an atlas."""
    regions = []
    for name, roi in settings.items():
        own = _read_entry(name, roi, grid, is_mni=is_mni)
        if not any(len(region.members) for region in own):
            raise InputError(
                f"rois.{name}, {own[0].definition}, holds no voxel of the maps ({grid}). "
                "Check that it is in the same space, and in millimetres."
            )
        regions += own
    return regions


def _read_entry(name: str, roi: RoiSettings, grid: Grid, *, is_mni: bool) -> list[Roi]:
    if roi.atlas:
        return _atlas_regions(name, roi.atlas, roi.labels, grid)
    if roi.mask:
        inside = read_mask_image(roi.mask, grid, f"rois.{name}", roi.threshold)
        return [Roi(name, f"the mask {roi.mask.name}", np.flatnonzero(inside))]
    if not roi.region:
        return [sphere(name, roi, grid)]
    if not is_mni:
        raise InputError(
            f"rois.{name} names a region of the AAL3 atlas, which fits adult MNI spaces only. "
            "Give a mask or an atlas in the maps' own space instead."
        )
    voxels = anatomical_voxels(region_positions(roi.region, f"rois.{name}"), grid)
    return [Roi(name, roi.description, voxels)]


def anatomical_voxels(points: Floats, grid: Grid) -> Indices:
    """The voxels whose centres lie in a region, which is given as its (points, 3) whole mm.

    A region so small that it holds no centre gets the voxel that holds most of it.
    """
    indices = to_indices(points, grid)
    indices = indices[is_inside(indices, grid)]
    touched, counts = np.unique(
        np.ravel_multi_index(tuple(indices.T), grid.shape), return_counts=True
    )
    if not len(touched):
        return touched
    low, high = points.min(axis=0), points.max(axis=0)
    box = Grid(tuple((high - low + 1).astype(int).tolist()), from_matvec(np.eye(3), low))
    region = np.zeros(box.shape, bool)
    region[tuple(to_indices(points, box).T)] = True
    first = np.maximum(indices.min(axis=0) - 1, 0)
    near = (
        np.indices(np.minimum(indices.max(axis=0) + 2, grid.shape) - first).reshape(3, -1).T + first
    )
    inside = near[sample_nearest(region, box, apply_affine(grid.affine, near))]
    if not len(inside):
        return np.asarray(touched[[counts.argmax()]])
    return np.asarray(np.ravel_multi_index(tuple(inside.T), grid.shape))


def read_mask_image(
    path: Path, grid: Grid, key: str, threshold: float | None = None
) -> NDArray[np.bool_]:
    """A mask on any grid of the same space, at the centres of the voxels of `grid`."""
    return binary_mask(_resampled(*read_volume(path), grid), path, key, threshold)


def binary_mask(values: Floats, path: Path, key: str, threshold: float | None) -> NDArray[np.bool_]:
    is_graded = (values != np.rint(values)).any() and len(np.unique(values)) > 2
    if threshold is None and is_graded:
        raise InputError(
            f"{key}: {path} holds graded values, so where the region ends is unclear. "
            "Make it binary or, for an ROI, set its threshold."
        )
    return np.asarray(values > (threshold or 0))


def sphere(name: str, roi: RoiSettings, grid: Grid) -> Roi:
    assert roi.center
    reach = np.ceil(roi.radius / grid.voxel_sizes).astype(int) + 1
    nearest = to_indices(np.clip(roi.center, -1e6, 1e6), grid)
    box = np.indices(2 * reach + 1).reshape(3, -1).T - reach + nearest
    distances = np.linalg.norm(apply_affine(grid.affine, box) - roi.center, axis=1)
    is_kept = (distances <= roi.radius + 1e-6) | (box == nearest).all(axis=1)
    voxels = np.ravel_multi_index(tuple(box[is_kept & is_inside(box, grid)].T), grid.shape)
    return Roi(name, roi.description, np.asarray(voxels), roi.center)


def _atlas_regions(name: str, path: Path, labels: tuple[int, ...] | None, grid: Grid) -> list[Roi]:
    """The listed labels as one region, or else one region for each label."""
    volume, source = read_volume(path)
    present = checked_labels(name, path, volume, labels)
    values = np.rint(_resampled(volume, source, grid)).astype(int).ravel()
    if labels:
        definition = f"labels {', '.join(map(str, labels))} of {path.name}"
        return [Roi(name, definition, np.flatnonzero(np.isin(values, labels)))]
    # A label that the maps' grid misses stays, so that the report can name it.
    members, nothing = members_by_label(values), np.empty(0, np.intp)
    return [
        Roi(f"{name}_{label}", f"label {label} of {path.name}", members.get(label, nothing))
        for label in present
    ] or [Roi(name, f"the atlas {path.name}", nothing)]


def checked_labels(
    name: str, path: Path, volume: NDArray[Any], wanted: tuple[int, ...] | None
) -> list[int]:
    """An atlas's labels but 0. They must be whole numbers, and include those `wanted`."""
    present = np.unique(np.nan_to_num(volume))
    if np.abs(present - np.rint(present)).max() > 0.01 or len(present) > MAX_ROIS + 1:
        raise InputError(
            f"rois.{name}: {path} is not an atlas of up to {MAX_ROIS} whole-number labels. "
            "For a probability map, use mask and threshold."
        )
    labels = set(np.rint(present).astype(int).tolist())
    if absent := sorted(set(wanted or ()) - labels):
        raise InputError(f"rois.{name}: {path} has no label {absent[0]}. Correct labels.")
    return sorted(labels - {0})


def _resampled(volume: NDArray[Any], source: Grid, grid: Grid) -> NDArray[np.float64]:
    values = np.asarray(np.nan_to_num(volume), float)
    if source.matches(grid):
        return values
    from nilearn.image import resample_img  # slow to import

    # The border keeps the outer halves of edge voxels, and the nudge rounds every tie the same
    # way, without which a mask would come out in stripes.
    affine = source.affine @ from_matvec(np.eye(3), np.full(3, -1.000001))
    image = Nifti1Image(np.pad(values, 1), affine)
    return np.asarray(resample_img(image, grid.affine, grid.shape, "nearest").dataobj)
