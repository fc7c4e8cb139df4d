"""Regions of interest as sets of voxels on the maps' grid."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nibabel.nifti1 import Nifti1Image
from numpy.typing import NDArray

from pstop.analyses.rois.settings import RoiSettings
from pstop.errors import InputError
from pstop.spaces.base import Roi, members_by_label
from pstop.spaces.volume.nifti import Grid, read_volume
from pstop.spaces.volume.voxels import is_inside, to_indices

MAX_REGIONS = 2000

# MNI centres: the first from Ide et al. 2013, the next four from Harlé et al. 2015, the rest from
# Harlé et al. 2016. Those papers' Talairach coordinates went through Lancaster's icbm2tal.
_DEFAULT_CENTRES = {
    "dacc": (-3, 14, 40),
    "thalamus": (3, -10, -1),
    "anterior_insula": (31, 17, -17),
    "medial_pfc": (21, 42, 17),
    "caudate": (2, 9, -4),
    "posterior_caudate": (-15, -12, 26),
    "orbitofrontal": (-40, 50, -20),
    "dorsal_thalamus": (13, -16, 18),
    "inferior_parietal": (59, -49, 45),
}


def default_regions(grid: Grid) -> list[Roi]:
    """Spheres for MNI space. One that lies off the grid has no voxels."""
    return [_sphere(name, RoiSettings(center=at), grid) for name, at in _DEFAULT_CENTRES.items()]


def read_regions(settings: Mapping[str, RoiSettings], grid: Grid) -> list[Roi]:
    regions = []
    for name, roi in settings.items():
        if roi.atlas:
            regions += _atlas_regions(name, roi.atlas, roi.labels, grid)
        elif roi.mask:
            inside = read_mask_image(roi.mask, grid, f"rois.{name}", roi.threshold)
            regions.append(Roi(name, f"the mask {roi.mask.name}", np.flatnonzero(inside)))
        else:
            regions.append(_sphere(name, roi, grid))
    for region in regions:
        if not len(region.members):
            raise InputError(
                f"rois.{region.name}, {region.definition}, holds no voxel of the maps ({grid}). "
                "Check that it is in the same space, and in millimetres."
            )
    return regions


def read_mask_image(
    path: Path, grid: Grid, key: str, threshold: float | None = None
) -> NDArray[np.bool_]:
    """A mask on any grid of the same space, at the centres of the voxels of `grid`."""
    values = _resampled(*read_volume(path), grid)
    is_graded = (values != np.rint(values)).any() and len(np.unique(values)) > 2
    if threshold is None and is_graded:
        raise InputError(
            f"{key}: {path} holds graded values, so where the region ends is unclear. "
            "Make it binary or, for an ROI, set its threshold."
        )
    return np.asarray(values > (threshold or 0))


def _sphere(name: str, roi: RoiSettings, grid: Grid) -> Roi:
    assert roi.center
    reach = np.ceil(roi.radius / grid.voxel_sizes).astype(int) + 1
    nearest = to_indices(np.clip(roi.center, -1e6, 1e6), grid)
    box = np.indices(2 * reach + 1).reshape(3, -1).T - reach + nearest
    distances = np.linalg.norm(apply_affine(grid.affine, box) - roi.center, axis=1)
    is_kept = (distances <= roi.radius + 1e-6) | (box == nearest).all(axis=1)
    voxels = np.ravel_multi_index(tuple(box[is_kept & is_inside(box, grid)].T), grid.shape)
    place = ", ".join(f"{position:g}" for position in roi.center)
    definition = f"a sphere of radius {roi.radius:g} mm at ({place})"
    return Roi(name, definition, np.asarray(voxels), roi.center)


def _atlas_regions(name: str, path: Path, labels: tuple[int, ...] | None, grid: Grid) -> list[Roi]:
    """The listed labels as one region, or else one region for each label."""
    volume, source = read_volume(path)
    present = np.unique(np.nan_to_num(volume))
    if np.abs(present - np.rint(present)).max() > 0.01 or len(present) > MAX_REGIONS + 1:
        raise InputError(
            f"rois.{name}: {path} is not an atlas of up to {MAX_REGIONS} whole-number labels. "
            "For a probability map, use mask and threshold."
        )
    values = np.rint(_resampled(volume, source, grid)).astype(int).ravel()
    if labels:
        if absent := sorted(set(labels) - set(np.rint(present).tolist())):
            raise InputError(f"rois.{name}: {path} has no label {absent[0]}. Correct labels.")
        definition = f"labels {', '.join(map(str, labels))} of {path.name}"
        return [Roi(name, definition, np.flatnonzero(np.isin(values, labels)))]
    return [
        Roi(f"{name}_{label}", f"label {label} of {path.name}", voxels)
        for label, voxels in members_by_label(values).items()
    ] or [Roi(name, f"the atlas {path.name}", np.empty(0, np.intp))]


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
