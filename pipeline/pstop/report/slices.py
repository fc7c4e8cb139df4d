"""Slices through the brain as arrays of pixels, with the participant's left on the left."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from pstop.common.arrays import Floats
from pstop.spaces.volume.atlas import is_mni
from pstop.spaces.volume.nifti import Grid
from pstop.spaces.volume.template import read_template, sample_nearest

Pixels = NDArray[np.uint8]

# Blues against reds and yellows, brighter with size, which the common colour blindnesses keep.
_ANCHORS = (
    (90, 255, 255),
    (30, 150, 255),
    (25, 45, 170),
    (165, 15, 20),
    (255, 110, 0),
    (255, 240, 0),
)
COLOURS: Pixels = np.column_stack(
    [
        np.interp(np.linspace(-1, 1, 256), (-1, -0.55, -1e-3, 1e-3, 0.55, 1), channel)
        for channel in zip(*_ANCHORS, strict=True)
    ]
).astype(np.uint8)

_MNI_BOUNDS = ((-78, -112, -76), (78, 78, 88))
_MARGIN = 6
_BRIGHTNESS = 0.85  # keeps white matter darker than the brightest colours


@dataclass(frozen=True, eq=False)
class Anatomy:
    """What maps are drawn on, and the box in millimetres that pictures show."""

    volume: Pixels
    grid: Grid
    bounds: Floats  # (low and high, xyz)

    @classmethod
    def of(cls, space: str | None, mask: NDArray[np.bool_], grid: Grid) -> "Anatomy":
        """The MNI template where it fits; in other spaces, the mask's silhouette."""
        if is_mni(space):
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
        return np.repeat(np.where(grey > 0, _BRIGHTNESS * grey, 255)[..., None], 3, axis=-1).astype(
            np.uint8
        )


def with_overlay(background: Pixels, z: NDArray[Any], limit: float) -> Pixels:
    """Colour the pixels where `z` is not zero, on a scale from minus to plus `limit`."""
    pixels, shown = background.copy(), z != 0
    places = (np.clip(z[shown] / limit, -1, 1) + 1) / 2 * (len(COLOURS) - 1)
    pixels[shown] = COLOURS[np.rint(places).astype(int)]
    return pixels
