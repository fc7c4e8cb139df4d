"""The cortex, subcortex and CIFTI files of a simulated study.

The meshes are fsaverage's cortex, cut into as many vertices as fsLR has at 2 mm. They are not
fsLR's own, so atlases for fsLR do not fit them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat
from scipy.spatial import ConvexHull, KDTree

from pstop.analyses.simulation.images import planted_sphere
from pstop.analyses.simulation.maths.bold import Phantom
from pstop.analyses.simulation.records import random_stream
from pstop.analyses.simulation.settings import SimulateSettings
from pstop.common.arrays import Flags, Floats, Singles
from pstop.common.writer import Writer
from pstop.spaces.grayordinates.cifti import encode_series_header
from pstop.spaces.grayordinates.layout import HEMISPHERES, Layout, Structure
from pstop.spaces.grayordinates.mesh import Mesh, encode_meshes
from pstop.spaces.grayordinates.smoothing import Kernel
from pstop.spaces.grayordinates.space import Grayordinates
from pstop.spaces.grayordinates.surfaces import Surfaces
from pstop.spaces.grayordinates.template import read_fsaverage, template_mesh
from pstop.spaces.volume.atlas import region_positions
from pstop.spaces.volume.nifti import Grid
from pstop.spaces.volume.voxels import sample_nearest, to_indices, voxel_positions

_EDGE_MM = 114  # an icosahedron's edge in 57 steps of 2 mm gives fsLR's 32,492 vertices
_CORNER, _EXTENT = (90, -126, -72), np.array([180, 216, 180])  # fMRIPrep's grid of the subcortex
_LOBULES = ("Crus1", "Crus2", "3", "4_5", "6", "7b", "8", "9", "10")
_NUCLEI = {
    "ACCUMBENS": ("N_Acc",),
    "AMYGDALA": ("Amygdala",),
    "CAUDATE": ("Caudate",),
    "CEREBELLUM": tuple(f"Cerebellum_{lobule}" for lobule in _LOBULES),
    "HIPPOCAMPUS": ("Hippocampus",),
    "PALLIDUM": ("Pallidum",),
    "PUTAMEN": ("Putamen",),
    "THALAMUS": ("Thalamus",),
}
_WALL_CENTRE, _WALL_SHARE = (0, -15, 5), 0.086
_POSE_MM, _POSE_RADIANS = 10, 0.08


@dataclass(frozen=True)
class SurfaceHead:
    """What all participants share: the grayordinates, and where the effects lie."""

    space: Grayordinates
    meshes: dict[str, Mesh]
    regions: dict[str, Flags]
    phantom: Phantom

    @property
    def entities(self) -> str:
        return f"space-{self.space.name}_den-{_thousands(len(self.space.layout))}"

    def write_meshes(self, folder: Path, person: str, seed: int) -> None:
        """As in fMRIPrep's output, they lie where the person lay in the scanner."""
        rng = random_stream(seed, "pose", person)
        pose = from_matvec(euler2mat(*rng.normal(0, _POSE_RADIANS, 3)), rng.normal(0, _POSE_MM, 3))
        for side, mesh in self.meshes.items():
            own = replace(mesh, points=apply_affine(pose, mesh.points), is_standard=False)
            density = _thousands(len(mesh.points))
            name = f"{person}_hemi-{side}_space-fsLR_den-{density}_midthickness.surf.gii"
            Writer().write_bytes(folder / person / "anat" / name, encode_meshes({side: own}))

    def write_bold(
        self, path: Path, chunks: Iterable[Singles], n_volumes: int, repetition_time: float
    ) -> None:
        """The format keeps each grayordinate's series together, so a run is held whole."""
        rows, done = np.empty((len(self.space.layout), n_volumes), np.float32), 0
        for chunk in chunks:
            rows[:, done : done + len(chunk)] = chunk.reshape(len(chunk), -1).T
            done += len(chunk)
        with path.open("wb") as file:
            file.write(encode_series_header(self.space.layout, n_volumes, repetition_time))
            file.write(rows.data)


def build_surface_head(settings: SimulateSettings, layout: Layout | None = None) -> SurfaceHead:
    size = settings.voxel_size
    layout = layout or make_layout(size)
    meshes = {side: make_hemisphere(side, size)[0] for side in "LR"}
    everywhere = np.ones(len(layout), bool)
    positions = layout.positions(meshes)
    regions = {
        name: planted_sphere(name, effect, positions, everywhere, size)
        for name, effect in settings.effects.items()
    }
    kernel = Kernel(layout, everywhere, settings.noise.fwhm, meshes)
    gains = kernel.gains()

    def smooth(white: Singles) -> Singles:
        return np.ascontiguousarray(kernel(np.ascontiguousarray(white.T)).T) / gains

    baseline = np.where(positions[:, 2] > 0, 1000, 900).astype(np.float32).reshape(1, 1, -1)
    inside = np.array(list(regions.values()), np.float32).reshape(-1, *baseline.shape)
    space = Grayordinates(layout, Surfaces(layout))
    return SurfaceHead(space, meshes, regions, Phantom(baseline, inside, size, smooth))


def make_layout(size: float) -> Layout:
    structures = []
    for name, side in HEMISPHERES.items():
        mesh, is_cortex = make_hemisphere(side, size)
        structures.append(Structure(name, np.flatnonzero(is_cortex), len(mesh.points)))
    x, y, z = (int(length) for length in _EXTENT // size + 1)
    grid = Grid((x, y, z), from_matvec(np.diag([-size, size, size]), _CORNER))
    fine = Grid((181, 217, 181), from_matvec(np.diag([-1.0, 1, 1]), _CORNER))
    names, labels = [], np.zeros(fine.shape, np.uint8)
    for (nucleus, parts), side in product(_NUCLEI.items(), ("LEFT", "RIGHT")):
        names.append(f"{nucleus}_{side}")
        points = region_positions([f"{part}_{side[0]}" for part in parts], nucleus)
        labels[tuple(to_indices(points, fine).T)] = len(names)
    coarse = sample_nearest(labels, fine, voxel_positions(grid))
    for number, name in enumerate(names, start=1):
        if len(voxels := np.argwhere(number == coarse.T)[:, ::-1]):
            structures.append(Structure(name, voxels))
    return Layout(tuple(structures), grid)


@cache
def make_hemisphere(side: str, size: float) -> tuple[Mesh, Flags]:
    """The mesh, and which of its vertices lie outside the medial wall."""
    sphere, template = read_fsaverage("sphere", side)[0] / 100, template_mesh(side)
    directions = _geodesic_sphere(sphere[:12].astype(float), round(_EDGE_MM / size))
    triangles = ConvexHull(directions).simplices.astype(np.int32)
    is_inward = np.linalg.det(directions[triangles]) < 0
    triangles[is_inward] = triangles[is_inward, ::-1]
    corners = template.triangles[
        KDTree(sphere[template.triangles].mean(axis=1)).query(directions)[1]
    ]
    shares = np.linalg.solve(sphere[corners].swapaxes(1, 2), directions[..., None])
    shares /= shares.sum(axis=1, keepdims=True)
    points = (template.points[corners] * shares).sum(axis=1)
    thickness = np.vecdot(read_fsaverage("thick", side)[corners], shares[..., 0])
    # The wall has no thickness. The distance keeps thin cortex elsewhere from joining it.
    score = thickness + np.linalg.norm(points - _WALL_CENTRE, axis=1) / 20
    is_cortex = score > np.quantile(score, _WALL_SHARE)
    return Mesh(points, triangles, is_standard=True), is_cortex


def _geodesic_sphere(icosahedron: Floats, steps: int) -> Floats:
    """10 * steps² + 2 unit vectors, face by face and row by row, as fsLR numbers them."""
    grid = [(i, j, steps - i - j) for i in range(steps + 1) for j in range(steps + 1 - i)]
    faces = np.sort(ConvexHull(icosahedron).simplices)
    weights = np.vstack([grid @ np.eye(12, dtype=int)[face] for face in faces])
    firsts = np.sort(np.unique(weights, axis=0, return_index=True)[1])
    points = weights[firsts] @ icosahedron
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))


def _thousands(count: int) -> str:
    return f"{max(1, count // 1000)}k"
