"""Gaussian smoothing along the cortex, and within each subcortical structure.

The weights are those of Connectome Workbench's `-cifti-smoothing`, except that no path leads
through the medial wall.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import dijkstra

from pstop.common.arrays import Flags, Floats, Singles
from pstop.errors import InputError
from pstop.spaces.base import Indices, Map
from pstop.spaces.grayordinates.layout import HEMISPHERES, Layout, find_keys, voxel_keys
from pstop.spaces.grayordinates.mesh import Mesh

MAX_FWHM = 16  # the weights' number grows with its square; at this width they take 400 MB
_SD_PER_FWHM = 1 / math.sqrt(8 * math.log(2))
_REACH_SD = 3
_PATCH = 256  # vertices whose distances are found at once


@dataclass(frozen=True, eq=False)
class _Part:
    """Some of the outputs, as the product of sparse factors with a map."""

    outputs: Indices  # places among the mask's elements, ascending
    factors: list[csr_array]  # the last one meets the map

    def normalised(self) -> "_Part":
        """With weights that sum to 1, so that edges keep their level."""
        first, *others = self.factors
        totals = _product(self.factors, np.ones(self.factors[-1].shape[1], np.float32))
        first.data /= totals.repeat(np.diff(first.indptr))
        return _Part(self.outputs, [first, *others])


class Kernel:
    """Smooths within a mask: whole maps, or the whole series of some of its grayordinates."""

    def __init__(
        self, layout: Layout, mask: Flags, fwhm: float, meshes: Mapping[str, Mesh]
    ) -> None:
        if fwhm > MAX_FWHM:
            raise InputError(
                f"Grayordinates are smoothed by up to {MAX_FWHM} mm FWHM, and not by {fwhm:g}. "
                "Lower first_level.smoothing_fwhm or, in a simulation, simulate.noise.fwhm."
            )
        self._members = np.flatnonzero(mask)
        sd = fwhm * _SD_PER_FWHM
        parts = _parts(layout, mask, sd, meshes) if fwhm else ()
        self._parts = [part.normalised() for part in parts]

    def __call__(self, volume: Map) -> Singles:
        """From a map, or from (grayordinates, maps), to the values within the mask."""
        values = volume[self._members].astype(np.float32)
        for part in self._parts:
            values[part.outputs] = _product(part.factors, volume.astype(np.float32, copy=False))
        return values

    def gains(self) -> Singles:
        """The SD that white noise of SD 1 has after smoothing."""
        variances = np.ones(len(self._members), np.float32)
        for part in self._parts:
            ones = np.ones(part.factors[-1].shape[1], np.float32)
            variances[part.outputs] = _product([each.power(2) for each in part.factors], ones)
        return np.sqrt(variances)

    def of_rows(self, places: Indices, read: Callable[[Indices], NDArray[Any]]) -> Singles:
        """(places, volumes) for ascending places in the mask. Only the rows needed are `read`."""
        if not self._parts:
            return read(self._members[places]).astype(np.float32, copy=False)
        pieces, order = [], []
        for part in self._parts:
            _, wanted, needed = np.intersect1d(
                places, part.outputs, assume_unique=True, return_indices=True
            )
            if not len(needed):
                continue
            factors = []
            for factor in part.factors:
                needed, narrowed = _without_empty_columns(factor[needed])
                factors.append(narrowed)
            pieces.append(_product(factors, read(needed).astype(np.float32, copy=False)))
            order.append(wanted)
        return pieces[0] if len(pieces) == 1 else np.vstack(pieces)[np.argsort(np.hstack(order))]


def _product(factors: list[csr_array], values: Singles) -> Singles:
    for factor in reversed(factors):
        values = factor @ values
    return values


def _without_empty_columns(matrix: csr_array) -> tuple[Indices, csr_array]:
    is_used = np.zeros(matrix.shape[1], bool)
    is_used[matrix.indices] = True
    used, numbers = np.flatnonzero(is_used), np.cumsum(is_used, dtype=np.int32) - 1
    content = matrix.data, numbers[matrix.indices], matrix.indptr
    return used, csr_array(content, shape=(matrix.shape[0], len(used)))


def _parts(layout: Layout, mask: Flags, sd: float, meshes: Mapping[str, Mesh]) -> Iterator[_Part]:
    places = np.cumsum(mask) - 1
    for structure, members in layout.cortex:
        mesh = meshes[HEMISPHERES[structure.name]]
        # A vertex outside the mask, like one of the wall, gets the position -1.
        positions = np.full(len(mesh.points), -1)
        positions[structure.indices] = np.where(mask[members], members, -1)
        is_cortex = np.zeros(len(mesh.points), bool)
        is_cortex[structure.indices] = True
        if (inside := mask[members]).any():
            weights = _surface_weights(mesh, is_cortex, positions, sd, len(mask))
            yield _Part(places[members[inside]], [weights[structure.indices[inside]]])
    members, _ = layout.voxels
    if mask[members].any():
        yield _Part(places[members[mask[members]]], _voxel_factors(layout, mask, sd))


def _surface_weights(
    mesh: Mesh, is_cortex: Flags, positions: Indices, sd: float, n_positions: int
) -> csr_array:
    """(vertices, positions in a map). Each vertex hands out its area, to others by theirs."""
    graph, reach = _path_lengths(mesh, is_cortex), _REACH_SD * sd
    areas = np.maximum(mesh.areas, 1e-9).astype(np.float32)
    axes = np.ascontiguousarray(mesh.points.T, np.float32)
    patches, blocks = list(_patches(mesh.points, np.flatnonzero(positions >= 0))), []
    for patch in patches:
        is_near = np.ones(len(areas), bool)
        for axis in axes:
            is_near &= (axis >= axis[patch].min() - reach) & (axis <= axis[patch].max() + reach)
        near = np.flatnonzero(is_near).astype(np.int32)
        sources = np.searchsorted(near, patch)
        distances = dijkstra(graph[near][:, near], indices=sources, limit=reach).ravel()
        reached = np.flatnonzero(distances <= reach)
        starts = np.searchsorted(reached, np.arange(len(patch) + 1) * len(near)).astype(np.int32)
        targets = near[reached % len(near)]
        weights = np.exp(distances[reached] ** 2 / (-2 * sd**2), dtype=np.float32) * areas[targets]
        weights *= (areas[patch] / np.add.reduceat(weights, starts[:-1])).repeat(np.diff(starts))
        blocks.append(csr_array((weights, targets, starts), shape=(len(patch), len(areas))))
    gathered = csr_array(vstack(blocks).T)
    columns = positions[np.concatenate(patches)].astype(np.int32)[gathered.indices]
    return csr_array((gathered.data, columns, gathered.indptr), shape=(len(areas), n_positions))


def _patches(points: Floats, vertices: Indices) -> Iterator[Indices]:
    if len(vertices) <= _PATCH:
        yield vertices
        return
    own = points[vertices]
    order = np.argsort(own[:, np.ptp(own, axis=0).argmax()], kind="stable")
    for half in np.array_split(vertices[order], 2):
        yield from _patches(points, half)


def _path_lengths(mesh: Mesh, is_cortex: Flags) -> csr_array:
    """Steps along edges, and straight across each pair of triangles once it is laid flat."""
    ends, facing = mesh.edges
    start, end = mesh.points[ends.T]
    lengths = np.maximum(np.linalg.norm(end - start, axis=1), 1e-9)
    offsets = mesh.points[facing.T] - start
    along = np.vecdot(offsets, (end - start) / lengths[:, None])
    away = np.sqrt(np.maximum(np.vecdot(offsets, offsets) - along**2, 1e-18))
    crossing = along[0] + (along[1] - along[0]) * away[0] / away.sum(axis=0)
    is_path = (crossing > 0) & (crossing < lengths) & (facing[:, 0] != facing[:, 1])
    is_path &= is_cortex[ends].any(axis=1) | ~is_cortex[facing].all(axis=1)
    pairs = np.vstack([ends, facing[is_path]])
    steps = np.concatenate([lengths, np.hypot(along[1] - along[0], away.sum(axis=0))[is_path]])
    pairs, steps = np.vstack([pairs, pairs[:, ::-1]]), np.tile(steps, 2)
    # A path may end in the wall, so that vertices at its rim do not gain weight, but never leaves.
    is_kept = is_cortex[pairs[:, 0]] | ~is_cortex[pairs[:, 1]]
    pairs, steps, size = pairs[is_kept], steps[is_kept], len(is_cortex)
    _, firsts = np.unique(pairs[:, 0] * size + pairs[:, 1], return_index=True)
    sources, targets = pairs[firsts].T.astype(np.int32)
    return csr_array((steps[firsts], (sources, targets)), shape=(size, size))


def _voxel_factors(layout: Layout, mask: Flags, sd: float) -> list[csr_array]:
    """One for each axis, which is far less work than their product."""
    assert layout.grid
    reaches = np.maximum(_REACH_SD * sd // layout.grid.voxel_sizes, 1).astype(int)
    members, _ = layout.voxels
    keys, strides = voxel_keys(layout, int(reaches.max()))
    own, columns = keys[mask[members]], members[mask[members]]
    steps = [np.arange(-reach, reach + 1) for reach in reaches]

    def spread(keys: Indices, axis: int) -> Indices:
        return np.asarray(np.unique(keys[:, None] + steps[axis] * strides[axis]))

    # In between, only the places that a value reaches and that a later axis draws on are kept.
    after_x = spread(own, 0)
    stages = [after_x, np.intersect1d(spread(after_x, 1), spread(own, 2), assume_unique=True), own]
    factors, sources, width = [], own, len(mask)
    for axis, targets in enumerate(stages):
        found = find_keys(sources, targets[:, None] + steps[axis] * strides[axis])
        rows, taps = np.nonzero(found >= 0)
        weights = np.exp((steps[axis] * layout.grid.voxel_sizes[axis] / sd) ** 2 / -2)
        at = rows.astype(np.int32), columns[found[rows, taps]].astype(np.int32)
        factors.append(csr_array((weights[taps].astype("f4"), at), shape=(len(targets), width)))
        sources, columns, width = targets, np.arange(len(targets)), len(targets)
    return factors[::-1]
