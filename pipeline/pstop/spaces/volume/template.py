"""The MNI anatomy that nilearn bundles, and sampling one grid at the voxels of another."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pstop.spaces.volume.nifti import Grid, read_volume

_TEMPLATE = "nilearn/datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"


@cache
def read_template() -> tuple[NDArray[np.uint8], Grid]:
    """The skull-stripped ICBM 2009a T1 average at 1 mm. Importing nilearn would take seconds."""
    return read_volume(Path(str(distribution("nilearn").locate_file(_TEMPLATE))))


def voxel_positions(grid: Grid) -> NDArray[np.float64]:
    """The centre of every voxel in millimetres, as (x, y, z, 3)."""
    indices = np.moveaxis(np.indices(grid.shape), 0, -1)
    return np.asarray(indices @ grid.affine[:3, :3].T + grid.affine[:3, 3])


def sample_nearest(volume: NDArray[Any], grid: Grid, points: NDArray[np.float64]) -> NDArray[Any]:
    """The value of the voxel at each of (..., 3) points in millimetres; 0 outside the grid."""
    to_voxels = np.linalg.inv(grid.affine)
    indices = np.floor(points @ to_voxels[:3, :3].T + to_voxels[:3, 3] + 0.5).astype(np.intp)
    inside = ((indices >= 0) & (indices < grid.shape)).all(axis=-1)
    values = np.zeros(inside.shape, volume.dtype)
    values[inside] = volume[tuple(indices[inside].T)]
    return values
