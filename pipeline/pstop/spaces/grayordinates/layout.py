"""Which vertex or voxel each grayordinate is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from nibabel.affines import apply_affine

from pstop.common.arrays import Floats
from pstop.spaces.base import Indices
from pstop.spaces.grayordinates.mesh import Mesh
from pstop.spaces.volume.nifti import Grid

HEMISPHERES = {"CORTEX_LEFT": "L", "CORTEX_RIGHT": "R"}


@dataclass(frozen=True, eq=False)
class Structure:
    """A hemisphere's cortex, with its vertices, or a subcortical structure, with its voxels."""

    name: str  # CIFTI's, without CIFTI_STRUCTURE_
    indices: Indices  # (vertices,) or (voxels, 3)
    n_mesh_vertices: int = 0  # the medial wall included


@dataclass(frozen=True, eq=False)
class Layout:
    """The structures in the order of a file's values, and the grid of their voxels."""

    structures: tuple[Structure, ...]
    grid: Grid | None

    @cached_property
    def starts(self) -> list[int]:
        return list(accumulate((len(each.indices) for each in self.structures), initial=0))

    def __len__(self) -> int:
        return self.starts[-1]

    def __iter__(self) -> Iterator[tuple[Structure, Indices]]:
        """Each structure, with its positions in a map."""
        for structure, start in zip(self.structures, self.starts, strict=False):
            yield structure, start + np.arange(len(structure.indices))

    @cached_property
    def cortex(self) -> list[tuple[Structure, Indices]]:
        return [pair for pair in self if pair[0].n_mesh_vertices]

    @cached_property
    def structure_numbers(self) -> Indices:
        return np.repeat(np.arange(len(self.structures)), np.diff(self.starts))

    @cached_property
    def voxels(self) -> tuple[Indices, Indices]:
        """The subcortex: its positions in a map, and its indices as (voxels, 3)."""
        parts = [pair for pair in self if not pair[0].n_mesh_vertices]
        return (
            np.concatenate([np.empty(0, np.intp), *(members for _, members in parts)]),
            np.vstack([np.empty((0, 3), np.intp), *(each.indices for each, _ in parts)]),
        )

    def positions(self, meshes: Mapping[str, Mesh]) -> Floats:
        """(grayordinates, 3) in millimetres."""
        positions = np.empty((len(self), 3))
        for structure, members in self.cortex:
            positions[members] = meshes[HEMISPHERES[structure.name]].points[structure.indices]
        if self.grid:
            members, indices = self.voxels
            positions[members] = apply_affine(self.grid.affine, indices)
        return positions

    def matches(self, other: "Layout") -> bool:
        if other is self:
            return True
        is_same_grid = self.grid.matches(other.grid) if self.grid and other.grid else True
        return (
            is_same_grid
            and self.starts == other.starts
            and all(
                (ours.name, ours.n_mesh_vertices) == (theirs.name, theirs.n_mesh_vertices)
                and np.array_equal(ours.indices, theirs.indices)
                for ours, theirs in zip(self.structures, other.structures, strict=True)
            )
        )

    def __str__(self) -> str:
        n_voxels = len(self.voxels[0])
        return (
            f"{len(self):,} grayordinates ({len(self) - n_voxels:,} vertices and "
            f"{n_voxels:,} voxels)"
        )


def voxel_keys(layout: Layout, margin: int) -> tuple[Indices, Indices]:
    """A number for each voxel, and what a step along each axis adds to it.

    No `margin` steps along each axis lead from one structure into another.
    """
    members, indices = layout.voxels
    shape = (len(layout.structures), *(indices.max(axis=0, initial=0) + 2 * margin + 1))
    keys = np.ravel_multi_index((layout.structure_numbers[members], *(indices + margin).T), shape)
    return np.asarray(keys), np.array([shape[2] * shape[3], shape[3], 1])


def find_keys(keys: Indices, wanted: Indices) -> Indices:
    """The place of each wanted key among `keys`, or -1."""
    order = np.argsort(keys)
    found = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
    return np.where(keys[found] == wanted, found, -1)
