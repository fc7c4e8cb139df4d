"""The peaks of clusters."""

import numpy as np
from numpy.typing import NDArray

from pstop.common.arrays import Floats
from pstop.spaces.base import Elements

MAX_PEAKS = 4
MIN_DISTANCE_MM = 8


def find_peaks(z: Floats, clusters: NDArray[np.int32], elements: Elements) -> list[list[int]]:
    """For each cluster, the voxels of its peak and then of its sub-peaks, highest first.

    A sub-peak is higher than all its neighbours in the cluster, and 8 mm from any higher peak.
    """
    voxels = np.flatnonzero(clusters)
    neighbours = elements.space.neighbours(elements.to_map(clusters > 0), "corners")
    heights, numbers = np.abs(z[voxels]), clusters[voxels]
    is_beaten = (np.append(heights, 0)[neighbours] > heights[:, None]) & (
        np.append(numbers, 0)[neighbours] == numbers[:, None]
    )
    maxima = voxels[~is_beaten.any(axis=1)]
    places = dict(
        zip(maxima.tolist(), elements.space.positions(elements.members[maxima]), strict=True)
    )
    peaks: list[list[int]] = [[] for _ in range(clusters.max())]
    for voxel in maxima[np.argsort(-np.abs(z[maxima]), kind="stable")].tolist():
        kept = peaks[clusters[voxel] - 1]
        distances = (np.linalg.norm(places[other] - places[voxel]) for other in kept)
        if len(kept) < MAX_PEAKS and all(apart >= MIN_DISTANCE_MM for apart in distances):
            kept.append(voxel)
    return peaks
