"""Connected clusters and threshold-free cluster enhancement, over any neighbour structure."""

from dataclasses import dataclass
from typing import Any, Self

import numba
import numpy as np
from numpy.typing import NDArray

# Row v lists the neighbours of voxel v. The number of voxels stands for "no neighbour".
Neighbours = NDArray[np.int32]

_MAX_AXES = {"faces": 1, "edges": 2, "corners": 3}


def grid_neighbours(mask: NDArray[np.bool_], connectivity: str = "faces") -> Neighbours:
    """The neighbours of a mask's voxels, which are numbered as in `volume[mask]`."""
    n_voxels = int(mask.sum())
    padded = np.pad(np.ascontiguousarray(mask), 1)
    positions = np.flatnonzero(padded)
    numbers = np.full(padded.size, n_voxels, np.int32)
    numbers[positions] = np.arange(n_voxels)
    steps = np.indices((3, 3, 3)).reshape(3, -1).T - 1
    n_axes = np.abs(steps).sum(axis=1)
    steps = steps[(n_axes > 0) & (n_axes <= _MAX_AXES[connectivity])]
    _, rows, columns = padded.shape
    offsets = steps @ [rows * columns, columns, 1]
    return np.stack([numbers[positions + offset] for offset in offsets], axis=1)


@dataclass(frozen=True)
class Excursions:
    """The voxels beyond a threshold in several maps: map m has entries starts[m]:starts[m + 1]."""

    starts: NDArray[np.int64]
    voxels: NDArray[np.int32]
    z: NDArray[np.float32]

    @classmethod
    def of_maps(cls, maps: NDArray[Any], threshold: float) -> Self:
        """From (maps, voxels). NaN is never beyond the threshold."""
        rows, voxels = np.divmod(np.flatnonzero(np.abs(maps) > threshold), maps.shape[1])
        starts = np.searchsorted(rows, np.arange(len(maps) + 1))
        return cls(starts, voxels.astype(np.int32), maps[rows, voxels].astype(np.float32))

    def largest(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Each map's largest value, given one per entry; 0 for a map with no entries."""
        maxima = np.zeros(len(self.starts) - 1)
        is_filled = np.diff(self.starts) > 0
        maxima[is_filled] = np.maximum.reduceat(values, self.starts[:-1][is_filled])
        return maxima


def label_clusters(z: NDArray[Any], threshold: float, neighbours: Neighbours) -> NDArray[np.int32]:
    """Number the clusters of |z| > threshold from 1, with opposite signs apart; 0 elsewhere.

    >>> line = grid_neighbours(np.ones((6, 1, 1), bool))
    >>> label_clusters(np.array([4, 5, -4, 0, 4, 4]), 3, line).tolist()
    [1, 1, 2, 0, 3, 3]
    """
    found = Excursions.of_maps(z[None], threshold)
    labels = np.zeros(len(z), np.int32)
    labels[found.voxels] = np.unique(_roots(found, neighbours), return_inverse=True)[1] + 1
    return labels


def cluster_sizes(found: Excursions, neighbours: Neighbours) -> NDArray[Any]:
    """For each entry, the number of voxels in its cluster."""
    roots = _roots(found, neighbours)
    return np.bincount(roots)[roots]


def cluster_masses(found: Excursions, neighbours: Neighbours) -> NDArray[Any]:
    """For each entry, the sum of |z| over its cluster."""
    roots = _roots(found, neighbours)
    return np.bincount(roots, np.abs(found.z))[roots]


def enhance(found: Excursions, neighbours: Neighbours) -> NDArray[Any]:
    """TFCE of each entry: the integral of extent ** 0.5 * height ** 2 from 0 to its |z|.

    Extents change only at the voxels' own heights, so the integral is exact and has no step.
    """
    scores = np.empty(len(found.z), np.float32)
    for start, stop in zip(found.starts[:-1], found.starts[1:], strict=True):
        order = start + np.argsort(-np.abs(found.z[start:stop]))
        z = found.z[order]
        parents, sizes, _ = _grow(np.array([0, len(z)]), found.voxels[order], z, neighbours)
        scores[order] = _integrate(parents, sizes, z)
    return scores


def _roots(found: Excursions, neighbours: Neighbours) -> NDArray[np.int32]:
    return _grow(found.starts, found.voxels, found.z, neighbours)[2]


@numba.njit(cache=True, nogil=True)
def _grow(
    starts: NDArray[np.int64],
    voxels: NDArray[np.int32],
    z: NDArray[np.float32],
    neighbours: Neighbours,
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int32]]:
    """Add each map's entries in turn, each joining the clusters of its sign that it touches.

    For each entry: the next entry to join its cluster (itself if none does), the cluster's size
    just after it joined, and the last entry of its finished cluster.
    """
    parents = np.empty(len(z), np.int32)
    sizes = np.empty(len(z), np.int32)
    roots = np.empty(len(z), np.int32)
    # Entry number + 1 at each voxel, signed as z: one look-up tells presence, map and sign.
    placed = np.empty(len(neighbours) + 1, np.int32)
    for voxel in range(len(placed)):
        placed[voxel] = 0
    for index in range(len(starts) - 1):
        first = starts[index]
        for entry in range(first, starts[index + 1]):
            voxel, sign, size = voxels[entry], 1 if z[entry] > 0 else -1, 1
            parents[entry] = roots[entry] = entry
            for side in range(neighbours.shape[1]):
                other = sign * placed[neighbours[voxel, side]] - 1
                if other < first:
                    continue
                while roots[other] != other:
                    above = roots[other]
                    roots[other] = entry
                    other = above
                if other != entry:
                    parents[other] = roots[other] = entry
                    size += sizes[other]
            sizes[entry] = size
            placed[voxel] = sign * (entry + 1)
    for entry in range(len(z) - 1, -1, -1):
        roots[entry] = roots[parents[entry]]
    return parents, sizes, roots


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _integrate(
    parents: NDArray[np.int32], sizes: NDArray[np.int32], z: NDArray[np.float32]
) -> NDArray[np.float64]:
    scores = np.empty(len(z), np.float64)
    for entry in range(len(z) - 1, -1, -1):
        parent = parents[entry]
        is_last = parent == entry
        top = abs(np.float64(z[entry]))
        bottom = 0.0 if is_last else abs(np.float64(z[parent]))
        slab = np.sqrt(np.float64(sizes[entry])) * (top**3 - bottom**3) / 3
        scores[entry] = slab if is_last else slab + scores[parent]
    return scores
