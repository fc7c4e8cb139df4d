"""The peaks of clusters."""

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.group.maths.clusters import grid_neighbours
from pstop.common.arrays import Floats

MAX_PEAKS = 4
MIN_DISTANCE_MM = 8


def find_peaks(
    z: Floats, clusters: NDArray[np.int32], mask: NDArray[np.bool_], positions: Floats
) -> list[list[int]]:
    """For each cluster, the voxels of its peak and then of its sub-peaks, highest first.

    A sub-peak is higher than its 26 neighbours in the cluster, and 8 mm from any higher peak.
    """
    voxels = np.flatnonzero(clusters)
    inside = np.zeros(mask.shape, bool)
    inside[mask] = clusters > 0
    neighbours = grid_neighbours(inside, "corners")
    heights, numbers = np.abs(z[voxels]), clusters[voxels]
    is_beaten = (np.append(heights, 0)[neighbours] > heights[:, None]) & (
        np.append(numbers, 0)[neighbours] == numbers[:, None]
    )
    maxima = voxels[~is_beaten.any(axis=1)]
    peaks: list[list[int]] = [[] for _ in range(clusters.max())]
    for voxel in maxima[np.argsort(-np.abs(z[maxima]), kind="stable")].tolist():
        kept = peaks[clusters[voxel] - 1]
        distances = np.linalg.norm(positions[kept] - positions[voxel], axis=1)
        if len(kept) < MAX_PEAKS and (distances >= MIN_DISTANCE_MM).all():
            kept.append(voxel)
    return peaks
