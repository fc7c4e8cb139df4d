"""Spatial averages that use only the voxels inside a mask."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BLOCK = 16  # positions smoothed by one product, which then skips most of the kernel's zeros
_SD_PER_FWHM = 1 / math.sqrt(8 * math.log(2))


class MaskedSmoother:
    """Turns a volume into its smoothed in-mask values, in `mask.T`'s order (as NIfTI stores them).

    Each value is a weighted mean of in-mask voxels alone, so edges keep their level. The kernel
    is applied by matrix products along each axis, which is several times as fast as a filter.
    """

    def __init__(self, mask: NDArray[np.bool_], voxel_sizes: Iterable[float], fwhm: float) -> None:
        self._box = tuple(slice(axis.min(), axis.max() + 1) for axis in np.nonzero(mask.T))
        self._inside = np.ascontiguousarray(mask.T[self._box])
        self._voxels = np.flatnonzero(self._inside)
        self._kernels = [
            _blocks(_kernel(length, fwhm * _SD_PER_FWHM / size))
            for length, size in zip(self._inside.shape, [*voxel_sizes][::-1], strict=True)
            if fwhm > 0
        ]
        self._normaliser = 1 / self._blur(self._inside.astype(np.float32))

    def __call__(self, volume: NDArray[Any]) -> NDArray[np.float32]:
        box = np.zeros(self._inside.shape, np.float32)
        np.copyto(box, volume.T[self._box], where=self._inside)
        values = self._blur(box)
        values *= self._normaliser
        return values

    def _blur(self, box: NDArray[np.float32]) -> NDArray[np.float32]:
        if self._kernels:
            along_z, along_y, along_x = self._kernels
            spare = np.empty_like(box)
            planes, spare_planes = box.reshape(len(box), -1), spare.reshape(len(box), -1)
            lines, spare_lines = box.reshape(-1, box.shape[2]), spare.reshape(-1, box.shape[2])
            for to, reach, weights in along_z:
                np.matmul(weights, planes[reach], out=spare_planes[to])
            for to, reach, weights in along_y:
                np.matmul(weights, spare[:, reach], out=box[:, to])
            for to, reach, weights in along_x:
                np.matmul(lines[:, reach], weights.T, out=spare_lines[:, to])
            box = spare
        return box.take(self._voxels, mode="clip")


def sample_spheres(
    mask: NDArray[np.bool_], voxel_sizes: NDArray[np.float64], radius: float = 6, limit: int = 64
) -> NDArray[np.intp]:
    """(spheres, voxels): places in a smoother's output of spheres spread through the mask."""
    reach = (radius // voxel_sizes[::-1]).astype(int)
    offsets = np.argwhere(np.ones(2 * reach + 1)) - reach
    offsets = offsets[np.linalg.norm(offsets * voxel_sizes[::-1], axis=1) <= radius]
    padded = np.pad(mask.T, [(steps, steps) for steps in reach])
    inside = np.flatnonzero(padded)
    centres = inside[:: max(1, len(inside) // (2 * limit))]
    members = centres[:, None] + offsets @ np.cumprod([1, *padded.shape[:0:-1]])[::-1]
    whole = members[padded.ravel()[members].all(axis=1)]
    return np.asarray(np.searchsorted(inside, whole[:: 1 + len(whole) // limit]))


def _blocks(kernel: NDArray[np.float32]) -> list[tuple[slice, slice, NDArray[np.float32]]]:
    """A banded matrix in blocks: their rows, the columns that those reach, and the weights."""
    blocks = []
    for first in range(0, len(kernel), _BLOCK):
        rows = slice(first, first + _BLOCK)
        used = np.flatnonzero(kernel[rows].any(axis=0))
        columns = slice(used[0], used[-1] + 1)
        blocks.append((rows, columns, np.asfortranarray(kernel[rows, columns])))
    return blocks


def _kernel(length: int, sd: float) -> NDArray[np.float32]:
    distance = np.abs(np.subtract.outer(np.arange(length), np.arange(length))) / sd
    return np.where(distance <= 5, np.exp(-(distance**2) / 2), 0).astype(np.float32)
