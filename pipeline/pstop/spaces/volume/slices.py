"""Slices through the brain as arrays of pixels, with the participant's left on the left."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from isal import isal_zlib
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from pstop.common.arrays import Flags, Floats
from pstop.spaces.pictures import MARK, UNCOVERED, Painter, Pixels, View, with_overlay
from pstop.spaces.volume.glass import glass_views
from pstop.spaces.volume.nifti import Grid
from pstop.spaces.volume.template import read_template
from pstop.spaces.volume.voxels import sample_nearest

Cut = tuple[int, float]  # the axis that is held, and where in millimetres

_MNI_BOUNDS = ((-78, -112, -76), (78, 78, 88))
_MARGIN = 6
_BRIGHTNESS = 0.85  # keeps white matter darker than the brightest colours
_AXIAL_CUTS = 4
_LEAST_GAP = 6  # mm between axial cuts
_OVERVIEW_SLICES = 7
_GREY_STEP = 4  # 64 greys look the same as 256, and take far less room


@dataclass(frozen=True, eq=False)
class Anatomy:
    """What maps are drawn on, and the box in millimetres that pictures show."""

    volume: Pixels
    grid: Grid
    bounds: Floats  # (low and high, xyz)

    @classmethod
    def of(cls, is_mni: bool, mask: Flags, grid: Grid) -> "Anatomy":
        """The MNI template where it fits; in other spaces, the mask's silhouette."""
        if is_mni:
            return cls(*read_template(), np.array(_MNI_BOUNDS, float))
        inside = apply_affine(grid.affine, np.argwhere(mask))
        margin = _MARGIN + grid.voxel_sizes.max()
        bounds = np.array([inside.min(axis=0) - margin, inside.max(axis=0) + margin]).round()
        return cls(np.where(mask, 170, 0).astype(np.uint8), grid, bounds)

    def plane(self, axis: int, position: float, step: float = 1) -> Floats:
        """The centres of a slice's pixels in millimetres, as (rows, columns, 3)."""
        across, up = (other for other in range(3) if other != axis)
        low, high = self.bounds
        rows = np.arange(high[up] - step / 2, low[up], -step)
        columns = np.arange(low[across] + step / 2, high[across], step)
        points = np.full((len(rows), len(columns), 3), float(position))
        points[..., up], points[..., across] = rows[:, None], columns
        return points

    def axial_positions(self, count: int) -> Floats:
        low, high = self.bounds[:, 2]
        return np.asarray((low + (high - low) * np.linspace(0.27, 0.85, count)).round())

    def pixels(self, points: Floats) -> Pixels:
        """Grey on white, as (rows, columns, RGB)."""
        grey = sample_nearest(self.volume, self.grid, points)
        shade = np.where(grey > 0, _BRIGHTNESS * grey, 255)
        return np.repeat(shade[..., None], 3, axis=-1).astype(np.uint8)


@dataclass(frozen=True)
class _Montage:
    """Axial slices side by side, with the voxel of one grid that each pixel falls in."""

    background: Pixels
    voxels: NDArray[np.intp]  # counted from 1 in storage order; 0 beyond the grid
    positions: list[float]

    @classmethod
    def of(cls, anatomy: Anatomy, grid: Grid) -> "_Montage":
        positions = anatomy.axial_positions(_OVERVIEW_SLICES).tolist()
        points = np.hstack([anatomy.plane(2, z, step=2) for z in positions])
        numbers = np.arange(1, np.prod(grid.shape) + 1).reshape(grid.shape, order="F")
        return cls(anatomy.pixels(points), sample_nearest(numbers, grid, points), positions)

    def sample(self, volume: NDArray[Any]) -> NDArray[Any]:
        return np.where(self.voxels > 0, volume.ravel(order="F")[self.voxels - 1], 0)


_MNI_MONTAGES: dict[tuple[object, ...], _Montage] = {}  # everyone on one grid shares one


class SlicePainter(Painter):
    def __init__(self, grid: Grid, mask: Flags, is_mni: bool) -> None:
        self._grid, self._mask, self._is_mni = grid, mask, is_mni
        self._anatomy = Anatomy.of(is_mni, mask, grid)
        self.has_glass = is_mni

    def map_views(self, z: NDArray[Any], peaks: Floats, limit: float) -> list[View]:
        """Two cuts through the first peak, then axial ones through the largest clusters."""
        heights = _axial_heights(peaks[:, 2], apply_affine(self._grid.affine, np.argwhere(z))[:, 2])
        cuts = [(0, peaks[0, 0]), (1, peaks[0, 1]), *((2, height) for height in heights)]

        def paint(pixels: Pixels, points: Floats) -> Pixels:
            return with_overlay(pixels, sample_nearest(z, self._grid, points), limit)

        return self._views(cuts, paint)

    def coverage_views(self, share: NDArray[Any], colours: Callable[[Floats], Any]) -> list[View]:
        def paint(pixels: Pixels, points: Floats) -> Pixels:
            values = sample_nearest(share, self._grid, points).astype(float)
            brain = (values > 0) | (pixels[..., 0] < 255)
            pixels[brain] = 0.7 * colours(values[brain]) + 0.3 * pixels[brain]
            return pixels

        middle = self._anatomy.bounds.mean(axis=0)
        axial = ((2, at) for at in self._anatomy.axial_positions(5))
        return self._views([(0, middle[0] + 4), *axial], paint)

    def sphere_view(self, center: Floats, n_elements: int) -> View:
        radius = (n_elements * self._grid.voxel_volume * 3 / (4 * np.pi)) ** (1 / 3)

        def paint(pixels: Pixels, points: Floats) -> Pixels:
            pixels[np.abs(np.linalg.norm(points - center, axis=-1) - radius - 1) < 1.3] = MARK
            return pixels

        return self._views([(2, center[2])], paint)[0]

    def region_view(self, center: Floats, inside: Flags) -> View:
        def paint(pixels: Pixels, points: Floats) -> Pixels:
            pixels[sample_nearest(inside, self._grid, points)] = MARK
            return pixels

        return self._views([(2, center[2])], paint)[0]

    def overview(self, z: NDArray[Any], threshold: float, limit: float) -> View:
        montage = self._montage()
        shown = montage.sample(z)
        pixels = with_overlay(montage.background, shown * (np.abs(shown) >= threshold), limit)
        pixels[(montage.background[..., 0] < 255) & (montage.sample(self._mask) == 0)] = UNCOVERED
        heights = ", ".join(map(_millimetres, montage.positions))
        return View(pixels, f"Slices at z = {heights} mm; left is on the left.")

    def glass_views(self, z: NDArray[Any], limit: float) -> list[View]:
        return glass_views(z, self._grid, limit)

    def viewer_frame(self) -> dict[str, Any]:
        anatomy = self._anatomy
        head = _box(anatomy.volume > 0)
        return {
            "grid": _geometry(self._grid, self._brain_box),
            "anatomy": {
                "values": _pack(anatomy.volume[head] // _GREY_STEP * _GREY_STEP),
                "grid": _geometry(anatomy.grid, head),
            },
            "bounds": anatomy.bounds.tolist(),
        }

    def viewer_values(self, values: NDArray[Any]) -> str:
        return _pack(values[self._brain_box])

    @cached_property
    def _brain_box(self) -> tuple[slice, ...]:
        return _box(self._mask)

    def _montage(self) -> _Montage:
        if not self._is_mni:
            return _Montage.of(self._anatomy, self._grid)
        key = self._grid.shape, self._grid.affine.tobytes()
        if key not in _MNI_MONTAGES:
            _MNI_MONTAGES[key] = _Montage.of(self._anatomy, self._grid)
        return _MNI_MONTAGES[key]

    def _views(self, cuts: list[Cut], paint: Callable[[Pixels, Floats], Pixels]) -> list[View]:
        """The last cut is axial, and shows the sides."""
        views = []
        for number, (axis, at) in enumerate(cuts, start=1):
            points = self._anatomy.plane(axis, at)
            pixels = paint(self._anatomy.pixels(points), points)
            views.append(View(pixels, f"{'xyz'[axis]} = {_millimetres(at)}", number == len(cuts)))
        return views


def _axial_heights(of_peaks: Floats, of_voxels: Floats) -> list[float]:
    """Through the peaks first, and then wherever most voxels survive."""
    heights, counts = np.unique(of_voxels.round(1), return_counts=True)
    chosen: list[float] = []
    for height in (*of_peaks, *heights[np.argsort(-counts)]):
        if len(chosen) < _AXIAL_CUTS and all(abs(height - at) >= _LEAST_GAP for at in chosen):
            chosen.append(height)
    return sorted(chosen)


def _millimetres(value: float) -> str:
    return f"{round(value, 1):zg}".replace("-", "\N{MINUS SIGN}")


def _box(mask: Flags) -> tuple[slice, ...]:
    spans = (np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
    return tuple(slice(int(span[0]), int(span[-1]) + 1) for span in spans)


def _geometry(grid: Grid, box: tuple[slice, ...]) -> dict[str, Any]:
    to_voxels = np.linalg.inv(grid.affine)[:3]
    to_voxels[:, 3] -= [side.start for side in box]
    return {"shape": [side.stop - side.start for side in box], "toVoxels": to_voxels.tolist()}


def _pack(values: NDArray[Any]) -> str:
    return base64.b64encode(isal_zlib.compress(values.tobytes(order="C"), 2)).decode()
