"""Where the voxels of a grid lie, and which of them touch."""

from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import ArrayLike, NDArray

from pstop.common.arrays import Flags, Floats
from pstop.spaces.base import Indices, Neighbours
from pstop.spaces.volume.nifti import Grid

_MAX_AXES = {"faces": 1, "edges": 2, "corners": 3}


def voxel_positions(grid: Grid) -> Floats:
    """The centre of every voxel in millimetres, as (x, y, z, 3)."""
    return np.asarray(apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1)))


def to_indices(positions: ArrayLike, grid: Grid) -> Indices:
    """The nearest voxel to each of (..., 3) positions, which may lie outside the grid."""
    # Halves always round up: rounding them to even would stripe a picture.
    indices = apply_affine(np.linalg.inv(grid.affine), positions)
    return np.asarray(np.floor(indices + 0.500001), np.intp)


def is_inside(indices: Indices, grid: Grid) -> Flags:
    return np.asarray(((indices >= 0) & (indices < grid.shape)).all(axis=-1))


def sample_nearest(volume: NDArray[Any], grid: Grid, points: Floats) -> NDArray[Any]:
    """The value of the voxel at each of (..., 3) points in millimetres; 0 outside the grid."""
    indices = to_indices(points, grid)
    inside = is_inside(indices, grid)
    values = np.zeros(inside.shape, volume.dtype)
    values[inside] = volume[tuple(indices[inside].T)]
    return values


def neighbour_steps(connectivity: str) -> Indices:
    """(neighbours, 3): from a voxel to each that touches it."""
    steps = np.indices((3, 3, 3)).reshape(3, -1).T - 1
    n_axes = np.abs(steps).sum(axis=1)
    return np.asarray(steps[(n_axes > 0) & (n_axes <= _MAX_AXES[connectivity])])


def grid_neighbours(mask: Flags, connectivity: str = "faces") -> Neighbours:
    """The neighbours of a mask's voxels, which are numbered as in `volume[mask]`."""
    n_voxels = int(mask.sum())
    padded = np.pad(np.ascontiguousarray(mask), 1)
    positions = np.flatnonzero(padded)
    numbers = np.full(padded.size, n_voxels, np.int32)
    numbers[positions] = np.arange(n_voxels)
    _, rows, columns = padded.shape
    offsets = neighbour_steps(connectivity) @ [rows * columns, columns, 1]
    return np.stack([numbers[positions + offset] for offset in offsets], axis=1)
