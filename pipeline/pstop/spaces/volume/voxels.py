"""Participants' maps as rows of voxels, in the order of `volume[mask]`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.orientations import aff2axcodes
from numpy.typing import NDArray

from pstop.errors import InputError
from pstop.spaces.volume.nifti import Grid, read_volume


@dataclass(frozen=True, eq=False)
class Voxels:
    """The voxels of a mask: takes them out of a volume, and puts them back."""

    mask: NDArray[np.bool_]

    @cached_property
    def _positions(self) -> NDArray[np.intp]:
        return np.asarray(np.ravel_multi_index(np.nonzero(self.mask), self.mask.shape, order="F"))

    def __len__(self) -> int:
        return len(self._positions)

    def take(self, volume: NDArray[Any]) -> NDArray[Any]:
        return volume.ravel(order="F").take(self._positions)

    def volume(self, values: NDArray[Any], outside: float = 0) -> NDArray[Any]:
        flat = np.full(self.mask.size, outside, values.dtype)
        flat[self._positions] = values
        return flat.reshape(self.mask.shape, order="F")


def read_on_grid(path: Path, grid: Grid) -> NDArray[Any]:
    volume, found = read_volume(path)
    check_grid(str(path), found, grid)
    return volume


def common_grid(grids: Mapping[str, Grid]) -> Grid:
    """The grid of some named images. One that differs from most is refused by name."""
    keys = [(*grid.shape, *grid.affine.round(2).ravel().tolist()) for grid in grids.values()]
    common = list(grids.values())[keys.index(Counter(keys).most_common(1)[0][0])]
    for name, grid in grids.items():
        check_grid(name, grid, common)
    return common


def check_grid(name: str, found: Grid, expected: Grid) -> None:
    if not found.matches(expected):
        raise InputError(
            f"{name} is on another voxel grid: {_described(found)}, where the others have "
            f"{_described(expected)}. Resample it to that grid, or leave it out."
        )


def _described(grid: Grid) -> str:
    return f"{grid} towards {''.join(map(str, aff2axcodes(grid.affine)))}"


def to_millimetres(indices: NDArray[Any], grid: Grid) -> NDArray[np.float64]:
    """The positions of voxels given as (voxels, 3)."""
    return np.asarray(indices @ grid.affine[:3, :3].T + grid.affine[:3, 3])


def to_indices(positions: NDArray[Any], grid: Grid) -> NDArray[np.intp]:
    """The nearest voxel to each position, which may lie outside the grid."""
    inverse = np.linalg.inv(grid.affine)
    # Halves always round up: rounding them to even would stripe a resampled mask.
    return np.asarray(np.floor(positions @ inverse[:3, :3].T + inverse[:3, 3] + 0.500001), np.intp)


def is_inside(indices: NDArray[np.intp], grid: Grid) -> NDArray[np.bool_]:
    return np.asarray(((indices >= 0) & (indices < grid.shape)).all(axis=1))
