"""Pictures of the inflated cortex, and of the subcortex as if it were glass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pstop.common.arrays import Flags, Floats
from pstop.spaces.base import Indices
from pstop.spaces.grayordinates.layout import HEMISPHERES, Layout
from pstop.spaces.grayordinates.mesh import Mesh
from pstop.spaces.pictures import MARK, UNCOVERED, Painter, Pixels, View, with_overlay

_CORTEX_PIXELS = 230  # from front to back
_PIXELS_PER_MM = 1.25  # of the subcortex
_MARGIN = 6
_INFLATION_MM = 11  # the SD of the smoothing that opens the sulci
_WALL_GREY = 110


@dataclass(frozen=True, eq=False)
class Scene:
    """One viewpoint. Each entry of `members` shows at the same entry of `cells`."""

    title: str
    background: Pixels
    cells: Indices  # of the flattened picture
    members: Indices
    shows_sides: bool = False

    def sample(self, values: NDArray[Any]) -> Floats:
        """For each pixel, the value of largest size among those that lie in it."""
        own = values[self.members].astype(float)
        order = np.flatnonzero(own)
        order = order[np.argsort(np.abs(own[order]), kind="stable")]
        picture = np.zeros(self.background.shape[:2])
        picture.ravel()[self.cells[order]] = own[order]
        return picture

    def view(self, pixels: Pixels) -> View:
        return View(pixels, self.title, self.shows_sides)


def build_scenes(layout: Layout, meshes: dict[str, Mesh]) -> list[Scene]:
    scenes = []
    for structure, members in layout.cortex:
        side = HEMISPHERES[structure.name]
        by_vertex = np.full(structure.n_mesh_vertices, -1)
        by_vertex[structure.indices] = members
        inflated, depth = _inflate(meshes[side])
        for x in (-1, 1):
            name = "lateral" if (x < 0) == (side == "L") else "medial"
            scenes.append(_cortex_scene(f"{side} {name}", inflated, depth, by_vertex, x))
    if len(layout.voxels[0]):
        scenes.append(_subcortex_scene("From above", layout, (0, 1, 2), 1))
        scenes.append(_subcortex_scene("From the left", layout, (1, 2, 0), -1))
    return scenes


class SurfacePainter(Painter):
    def __init__(self, scenes: list[Scene], positions: Callable[[], Floats], mask: Flags) -> None:
        self._scenes, self._positions, self._mask = scenes, positions, mask

    def map_views(self, z: NDArray[Any], peaks: Floats, limit: float) -> list[View]:
        return [s.view(with_overlay(s.background, s.sample(z), limit)) for s in self._scenes]

    def coverage_views(self, share: NDArray[Any], colours: Callable[[Floats], Any]) -> list[View]:
        views = []
        for scene in self._scenes:
            lacking = scene.sample(2 - share)  # the worst along each line of sight
            pixels, shown = scene.background.copy(), lacking > 0
            pixels[shown] = 0.7 * colours(2 - lacking[shown]) + 0.3 * pixels[shown]
            views.append(scene.view(pixels))
        return views

    def sphere_view(self, center: Floats, n_elements: int) -> View:
        distances = np.linalg.norm(self._positions() - center, axis=1)
        return self.region_view(center, distances <= np.sort(distances)[max(n_elements - 1, 0)])

    def region_view(self, center: Floats, inside: Flags) -> View:
        """From wherever most of it can be seen."""
        scene = max(self._scenes, key=lambda s: len(np.unique(s.members[inside[s.members]])))
        pixels = scene.background.copy()
        pixels[scene.sample(inside) > 0] = MARK
        return View(pixels, scene.title)

    def overview(self, z: NDArray[Any], threshold: float, limit: float) -> View:
        height, pictures = max(len(scene.background) for scene in self._scenes), []
        for scene in self._scenes:
            shown = scene.sample(z * (np.abs(z) >= threshold))
            pixels = with_overlay(scene.background, shown, limit)
            pixels[scene.sample(~self._mask) > 0] = UNCOVERED
            spare = height - len(pixels)
            margins = (spare // 2, spare - spare // 2), (0, 0), (0, 0)
            pictures.append(np.pad(pixels, margins, constant_values=255))
        titles = ", ".join(scene.title.replace("From", "subcortex from") for scene in self._scenes)
        return View(np.hstack(pictures), f"Views: {titles}.")


def _inflate(mesh: Mesh) -> tuple[Mesh, Floats]:
    """The smoothed mesh, and how far each vertex lay outside it, in units of the typical."""
    ends, _ = mesh.edges
    size = len(mesh.points)
    rows, columns = np.vstack([ends, ends[:, ::-1], np.arange(size).repeat(2).reshape(-1, 2)]).T
    mean = csr_array((1 / np.bincount(rows)[rows], (rows, columns)), shape=(size, size))
    step = np.linalg.norm(np.diff(mesh.points[ends], axis=1), axis=2).mean()
    points = mesh.points
    for _ in range(round(2.3 * (_INFLATION_MM / step) ** 2)):
        points = np.asarray(mean @ points)
    inflated = Mesh(points, mesh.triangles)
    heights = np.vecdot(mesh.points - points, _normals(inflated))
    heights -= np.median(heights)
    return inflated, heights / (heights.std() or 1)


def _normals(mesh: Mesh) -> Floats:
    """Unit vectors that point outwards, whichever way the triangles wind."""
    corners, faces = mesh.triangles.ravel(), mesh.triangle_normals.repeat(3, axis=0)
    sums = np.column_stack([np.bincount(corners, axis, len(mesh.points)) for axis in faces.T])
    sums *= np.sign(np.vecdot(sums, mesh.points - mesh.points.mean(axis=0)).sum()) or 1
    return np.asarray(sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12))


def _cortex_scene(title: str, mesh: Mesh, depth: Floats, by_vertex: Indices, x: int) -> Scene:
    """Seen from the left if `x` is -1, and from the right if it is 1."""
    flat = mesh.points[:, 1:] * (x, -1)
    flat = (flat - flat.min(axis=0)) * _CORTEX_PIXELS / np.ptp(flat, axis=0).max() + _MARGIN
    width, height = np.ceil(flat.max(axis=0) + _MARGIN).astype(int)
    cells, corners, shares = _rasterise(flat, x * mesh.points[:, 0], mesh.triangles, width)
    members = by_vertex[corners[np.arange(len(cells)), shares.argmax(axis=1)]]
    grey = np.where(
        members < 0, _WALL_GREY, 195 + 28 * np.tanh(2 * np.vecdot(depth[corners], shares))
    )
    light = 0.55 + 0.45 * np.vecdot(np.abs(_normals(mesh)[:, 0])[corners], shares)
    background = np.full((height, width, 3), 255, np.uint8)
    background.reshape(-1, 3)[cells] = (grey * light)[:, None]
    return Scene(title, background, cells[members >= 0], members[members >= 0])


def _rasterise(
    flat: Floats, nearness: Floats, triangles: NDArray[np.int32], width: int
) -> tuple[Indices, Indices, Floats]:
    """The pixels that are covered, the nearest triangle's corners there, and their weights."""
    low = np.ceil(flat[triangles].min(axis=1)).astype(int)
    spans = np.floor(flat[triangles].max(axis=1)).astype(int) - low + 1
    counts = spans.prod(axis=1)
    owners = np.arange(len(triangles)).repeat(counts)
    steps = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    pixels = low[owners] + np.column_stack(np.divmod(steps, spans[owners, 1]))
    corners = triangles[owners]
    offsets = flat[corners] - pixels[:, None]
    ahead, behind = np.roll(offsets, 1, axis=1), np.roll(offsets, 2, axis=1)
    shares = ahead[..., 0] * behind[..., 1] - ahead[..., 1] * behind[..., 0]
    with np.errstate(invalid="ignore", divide="ignore"):
        shares /= shares.sum(axis=1, keepdims=True)
    inside = np.flatnonzero((shares > -1e-9).all(axis=1) & np.isfinite(shares).all(axis=1))
    inside = inside[
        np.argsort(-np.vecdot(nearness[corners[inside]], shares[inside]), kind="stable")
    ]
    cells, firsts = np.unique(pixels[inside] @ (1, width), return_index=True)
    return cells, corners[inside[firsts]].astype(np.intp), shares[inside[firsts]]


def _subcortex_scene(title: str, layout: Layout, axes: tuple[int, ...], sign: int) -> Scene:
    """`axes` run across, up and towards the eye; `sign` turns the first and the last."""
    assert layout.grid
    members, indices = layout.voxels
    points = apply_affine(layout.grid.affine, indices)[:, list(axes)] * (sign, -1, sign)
    side = int(np.ceil(layout.grid.voxel_sizes.max() * _PIXELS_PER_MM))
    corners = np.rint((points - points.min(axis=0))[:, :2] * _PIXELS_PER_MM).astype(int) + _MARGIN
    width, height = corners.max(axis=0) + side + _MARGIN
    order = np.argsort(points[:, 2], kind="stable")
    square = np.indices((side, side)).reshape(2, -1).T @ (1, width)
    cells = np.add.outer(corners[order] @ (1, width), square).ravel()
    shown = members[order].repeat(len(square))
    front = np.full(height * width, -1)
    front[cells] = layout.structure_numbers[shown]
    front = front.reshape(height, width)
    is_rim = (front != np.roll(front, 1, axis=0)) | (front != np.roll(front, 1, axis=1))
    grey = np.select([is_rim, front >= 0], [130, 205], 255).astype(np.uint8)
    return Scene(title, grey[..., None].repeat(3, axis=2), cells, shown, shows_sides=axes[0] == 0)
