"""Pictures of maps as arrays of pixels, which the report lays out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pstop.common.arrays import Flags, Floats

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
MARK = (0, 158, 115)  # of an ROI; not the colour of either of two groups
UNCOVERED = (204, 121, 167)


@dataclass(frozen=True, eq=False)
class Stroke:
    """Cubic Bézier curves, as (curves, 4, column and row), that one pen draws over a view."""

    curves: Floats
    colour: str
    width: float


@dataclass(frozen=True, eq=False)
class View:
    """One picture of the brain, as (rows, columns, RGB) on white."""

    pixels: Pixels
    title: str
    shows_sides: bool = False  # it gets the letters L and R
    outline: tuple[Stroke, ...] = ()


class Painter(ABC):
    """Draws the maps of one space and mask. Positions are xyz in millimetres."""

    has_glass = False  # whether the space has the outlines that `glass_views` needs

    @abstractmethod
    def map_views(self, z: NDArray[Any], peaks: Floats, limit: float) -> list[View]:
        """A thresholded map, whose largest clusters peak at (clusters, 3)."""

    @abstractmethod
    def coverage_views(self, share: NDArray[Any], colours: Callable[[Floats], Any]) -> list[View]:
        """Values from 0 to 1, which `colours` turns into rows of RGB."""

    @abstractmethod
    def sphere_view(self, center: Floats, n_elements: int) -> View: ...

    @abstractmethod
    def region_view(self, center: Floats, inside: Flags) -> View: ...

    @abstractmethod
    def overview(self, z: NDArray[Any], threshold: float, limit: float) -> View:
        """One participant's map, and the brain outside their mask. It has to be quick."""

    def glass_views(self, z: NDArray[Any], limit: float) -> list[View]:
        """A thresholded map, seen through the brain."""
        raise NotImplementedError

    def viewer_frame(self) -> dict[str, Any] | None:
        """The anatomy and geometry for the page's viewer; None if it cannot show this space."""
        return None

    def viewer_values(self, values: NDArray[Any]) -> str:
        raise NotImplementedError


def with_overlay(background: Pixels, z: NDArray[Any], limit: float) -> Pixels:
    """Colour the pixels where `z` is not zero, on a scale from minus to plus `limit`."""
    pixels, shown = background.copy(), z != 0
    places = (np.clip(z[shown] / limit, -1, 1) + 1) / 2 * (len(COLOURS) - 1)
    pixels[shown] = COLOURS[np.rint(places).astype(int)]
    return pixels
