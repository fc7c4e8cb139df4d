"""Connected clusters and threshold-free cluster enhancement, over any neighbour structure."""

from dataclasses import dataclass
from typing import Any, Self

import numba
import numpy as np
from numpy.typing import NDArray

from pstop.common.arrays import Floats
from pstop.spaces.base import Neighbours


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

    >>> line = np.array([[6, 1], [0, 2], [1, 3], [2, 4], [3, 5], [4, 6]], np.int32)
    >>> label_clusters(np.array([4, 5, -4, 0, 4, 4]), 3, line).tolist()
    [1, 1, 2, 0, 3, 3]
    """
    found = Excursions.of_maps(z[None], threshold)
    labels = np.zeros(len(z), np.int32)
    labels[found.voxels] = np.unique(_roots(found, neighbours), return_inverse=True)[1] + 1
    return labels


def cluster_sizes(
    found: Excursions, neighbours: Neighbours, sizes: Floats | None = None
) -> NDArray[Any]:
    """For each entry, the extent of its cluster. Without `sizes`, every element counts as 1."""
    roots = _roots(found, neighbours)
    return np.bincount(roots, None if sizes is None else sizes[found.voxels])[roots]


def cluster_masses(found: Excursions, neighbours: Neighbours, sizes: Floats) -> NDArray[Any]:
    """For each entry, the sum over its cluster of |z| times size."""
    roots = _roots(found, neighbours)
    return np.bincount(roots, np.abs(found.z) * sizes[found.voxels])[roots]


def tfce(found: Excursions, neighbours: Neighbours, sizes: Floats) -> NDArray[Any]:
    """TFCE of each entry: the integral of extent ** 0.5 * height ** 2 from 0 to its |z|.

    Extents change only at the voxels' own heights, so the integral is exact and has no step.
    """
    scores = np.empty(len(found.z), np.float32)
    for start, stop in zip(found.starts[:-1], found.starts[1:], strict=True):
        order = start + _falling(found.z[start:stop])
        z, voxels = found.z.take(order), found.voxels.take(order)
        parents = _grow(Excursions(np.array([0, len(z)]), voxels, z), neighbours)
        scores[order] = _integrate(parents, sizes.take(voxels), z)
    return scores


def _falling(z: NDArray[np.float32]) -> NDArray[np.int64]:
    """The order of falling |z|. Sorting its bits, with each index below them, beats argsort."""
    keys = -np.abs(z).view(np.int32).astype(np.int64) << 32
    keys |= np.arange(len(z))
    keys.sort()
    return keys & 0xFFFFFFFF


def _roots(found: Excursions, neighbours: Neighbours) -> NDArray[np.int32]:
    """For each entry, the last entry of its cluster."""
    return _follow(_grow(found, neighbours))


def _grow(found: Excursions, neighbours: Neighbours) -> NDArray[np.int32]:
    # Fetched inside the loop, these scattered rows would stall it on every cache miss.
    around = neighbours.take(found.voxels, axis=0)
    return _join_entries(found.starts, found.voxels, found.z, around, len(neighbours))


@numba.njit(cache=True, nogil=True)
def _follow(parents: NDArray[np.int32]) -> NDArray[np.int32]:
    for entry in range(len(parents) - 1, -1, -1):
        parents[entry] = parents[parents[entry]]
    return parents


@numba.njit(cache=True, nogil=True)
def _join_entries(
    starts: NDArray[np.int64],
    voxels: NDArray[np.int32],
    z: NDArray[np.float32],
    around: Neighbours,
    n_voxels: int,
) -> NDArray[np.int32]:
    """Add each map's entries in turn, each joining the clusters of its sign that it touches.

    For each entry: the next entry to join its cluster (itself if none does).
    """
    parents = np.empty(len(z), np.int32)
    # Clusters are numbered from 1 across all maps. `placed` holds a voxel's cluster, signed as
    # its z, so that one look-up tells whether it is present in this map with this sign.
    placed = np.empty(n_voxels + 1, np.int32)
    owners = np.empty(len(z) + 1, np.int32)
    newest = np.empty(len(z) + 1, np.int32)
    for voxel in range(len(placed)):
        placed[voxel] = 0
    n_clusters = 0
    for index in range(len(starts) - 1):
        stale = n_clusters
        for entry in range(starts[index], starts[index + 1]):
            voxel, sign, mine = voxels[entry], 2 * (z[entry] > 0) - 1, 0
            for side in range(around.shape[1]):
                other = sign * placed[around[entry, side]]
                mine = other if other > mine else mine
            parents[entry] = entry
            if mine <= stale:
                n_clusters += 1
                mine = owners[n_clusters] = n_clusters
            else:
                mine = _owner(owners, mine)
                parents[newest[mine]] = entry
            for side in range(around.shape[1]):
                other = sign * placed[around[entry, side]]
                touched = _owner(owners, other if other > stale else mine)
                if touched != mine:
                    parents[newest[touched]] = entry
                    older = touched if touched < mine else mine
                    owners[touched] = owners[mine] = older
                    mine = older
            newest[mine], placed[voxel] = entry, sign * mine
    return parents


@numba.njit(cache=True, nogil=True, forceinline=True)
def _owner(owners: NDArray[np.int32], cluster: int) -> int:
    """The cluster that has absorbed this one. Shortens the way there for the next search."""
    owner = owners[cluster]
    while owners[owner] != owner:
        owner = owners[owner]
        owners[cluster] = owner
    return int(owner)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _integrate(
    parents: NDArray[np.int32], extents: Floats, z: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Each entry's own size, in `extents`, first becomes its cluster's just after it joined."""
    for entry in range(len(z)):
        if parents[entry] != entry:
            extents[parents[entry]] += extents[entry]
    scores = np.empty(len(z), np.float64)
    for entry in range(len(z) - 1, -1, -1):
        parent = parents[entry]
        is_last = parent == entry
        top = abs(np.float64(z[entry]))
        bottom = 0.0 if is_last else abs(np.float64(z[parent]))
        slab = np.sqrt(extents[entry]) * (top**3 - bottom**3) / 3
        scores[entry] = slab if is_last else slab + scores[parent]
    return scores
