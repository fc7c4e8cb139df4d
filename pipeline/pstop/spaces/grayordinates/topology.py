"""Which grayordinates touch: vertices along the mesh, and voxels within their structure."""

from collections.abc import Mapping

import numpy as np

from pstop.common.arrays import Flags
from pstop.spaces.base import Indices, Neighbours
from pstop.spaces.grayordinates.layout import HEMISPHERES, Layout, find_keys, voxel_keys
from pstop.spaces.grayordinates.mesh import Mesh
from pstop.spaces.volume.voxels import neighbour_steps

_BLOCKS_PER_HEMISPHERE = 350  # of about 16 by 16 mm
_BLOCK_MM = 16
_PATCH_MM2, _N_PATCHES = np.pi * 6**2, 32


def neighbours(
    layout: Layout, meshes: Mapping[str, Mesh], mask: Flags, connectivity: str
) -> Neighbours:
    """`connectivity` concerns the voxels alone."""
    pairs = [np.empty((0, 2), np.intp)]
    for structure, members in layout.cortex:
        positions = np.full(structure.n_mesh_vertices, -1)
        positions[structure.indices] = members
        ends = positions[meshes[HEMISPHERES[structure.name]].edges[0]]
        pairs += [ends, ends[:, ::-1]]
    if len(members := layout.voxels[0]):
        keys, strides = voxel_keys(layout, 1)
        found = find_keys(keys, keys[:, None] + neighbour_steps(connectivity) @ strides)
        rows, sides = np.nonzero(found >= 0)
        pairs.append(members[np.column_stack([rows, found[rows, sides]])])
    touching = np.vstack(pairs)
    touching = touching[np.append(mask, False)[touching].all(axis=1)]
    own, other = (np.cumsum(mask) - 1)[touching[np.argsort(touching[:, 0], kind="stable")]].T
    slots = np.arange(len(own)) - np.searchsorted(own, own)
    count = np.count_nonzero(mask)
    table = np.full((count, slots.max(initial=-1) + 1), count, np.int32)
    table[own, slots] = other
    return table


def blocks(layout: Layout, meshes: Mapping[str, Mesh]) -> Indices:
    """Labels of compact parcels. They follow the triangles alone, which everyone shares."""
    from scipy.sparse import csr_array  # slow to import
    from scipy.sparse.csgraph import dijkstra

    labels = np.empty(len(layout), np.intp)
    for structure, members in layout.cortex:
        ends, size = meshes[HEMISPHERES[structure.name]].edges[0], structure.n_mesh_vertices
        graph = csr_array((np.ones(len(ends)), tuple(ends.T.astype(np.int32))), shape=(size, size))
        seeds = structure.indices[:: -(-len(members) // _BLOCKS_PER_HEMISPHERE)]
        found = dijkstra(graph, False, seeds, return_predecessors=True, min_only=True)[2]
        labels[members] = np.maximum(found[structure.indices], 0)
    if layout.grid:
        members, indices = layout.voxels
        cubes = (indices * layout.grid.voxel_sizes // _BLOCK_MM).astype(np.intp)
        labels[members] = cubes % 64 @ (1, 64, 64**2)
    return np.asarray(labels * len(layout.structures) + layout.structure_numbers)


def sample_patches(layout: Layout, meshes: Mapping[str, Mesh], mask: Flags) -> Indices:
    """(patches, members): places in the mask of stretches of cortex as large as a 6 mm disc."""
    hemispheres = [(meshes[HEMISPHERES[each.name]], each, own) for each, own in layout.cortex]
    if not hemispheres:
        return np.empty((0, 1), np.intp)
    size = max(1, round(_PATCH_MM2 / hemispheres[0][0].areas.mean()))
    places, patches = np.cumsum(mask) - 1, [np.empty((0, size), np.intp)]
    for mesh, structure, members in hemispheres:
        inside = mask[members]
        if inside.sum() > size:
            points = mesh.points[structure.indices[inside]]
            centres = points[:: -(-len(points) // _N_PATCHES)]
            distances = np.vecdot(points, points) - 2 * centres @ points.T
            patches.append(places[members[inside]][distances.argpartition(size)[:, :size]])
    return np.vstack(patches)
