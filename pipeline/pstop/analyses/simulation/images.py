"""The grid, anatomy and image files of a simulated study."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from isal import igzip
from nibabel.nifti1 import Nifti1Header
from numpy.typing import NDArray

from pstop.analyses.simulation.maths.bold import Phantom
from pstop.analyses.simulation.settings import EffectSettings, SimulateSettings
from pstop.common.arrays import Singles
from pstop.errors import InputError
from pstop.spaces.volume.nifti import Grid
from pstop.spaces.volume.space import Volume
from pstop.spaces.volume.template import read_template
from pstop.spaces.volume.voxels import sample_nearest, voxel_positions

SPACE = "MNI152NLin2009cAsym"

# fMRIPrep's 2 mm grid for that space.
_CORNER = (-96.5, -132.5, -78.5)
_EXTENT = np.array([192, 228, 192])
_BACKGROUND = 60
_INT16_SLOPE = 0.125  # holds values up to 4,096, four times the brightest baseline


@dataclass(frozen=True)
class Head:
    """What all participants share: the grid, the brain, and where the effects lie."""

    grid: Grid
    mask: NDArray[np.bool_]
    regions: dict[str, NDArray[np.bool_]]
    box: tuple[slice, ...]  # the phantom's place among the (z, y, x) voxels
    phantom: Phantom

    @property
    def space(self) -> Volume:
        return Volume(self.grid, SPACE)


def build_head(settings: SimulateSettings) -> Head:
    size = settings.voxel_size
    affine = np.diag([size, size, size, 1.0])
    affine[:3, 3] = _CORNER
    x, y, z = (int(length) for length in np.ceil(_EXTENT / size) + 1)
    grid = Grid((x, y, z), affine)
    positions = voxel_positions(grid)
    anatomy = sample_nearest(*read_template(), positions)
    mask = anatomy > 0
    regions = {
        name: planted_sphere(name, effect, positions, mask, size)
        for name, effect in settings.effects.items()
    }
    # Echo-planar contrast is roughly the reverse of the T1 template's.
    baseline = np.where(mask, 1100 - 1.5 * anatomy, _BACKGROUND * settings.background).T
    box = tuple(slice(axis.min(), axis.max() + 1) for axis in np.nonzero(baseline))
    inside = np.array([region.T[box] for region in regions.values()], np.float32)
    phantom = Phantom(np.ascontiguousarray(baseline[box], np.float32), inside, size)
    return Head(grid, mask, regions, box, phantom)


def write_bold(
    path: Path,
    chunks: Iterable[Singles],
    head: Head,
    n_volumes: int,
    repetition_time: float,
    dtype: str,
) -> None:
    """Compress chunks of volumes as they come, so that no run is ever held whole."""
    header = Nifti1Header()
    header.set_data_shape((*head.grid.shape, n_volumes))
    header.set_data_dtype(dtype)
    header.set_qform(head.grid.affine, code="mni")
    header.set_sform(head.grid.affine, code="mni")
    header.set_zooms((*head.grid.voxel_sizes, repetition_time))
    header.set_xyzt_units("mm", "sec")
    header.set_slope_inter(_INT16_SLOPE if dtype == "int16" else 1, 0)
    with igzip.IGzipFile(path, "wb", compresslevel=1, mtime=0) as file:
        header.write_to(file)
        for chunk in chunks:
            volumes = np.zeros((len(chunk), *head.grid.shape[::-1]), dtype)
            volumes[:, *head.box] = _as_int16(chunk) if dtype == "int16" else chunk
            file.write(volumes.data)


def _as_int16(values: Singles) -> Singles:
    values /= _INT16_SLOPE
    return np.rint(values, out=values).clip(-(2**15), 2**15 - 1, out=values)


def planted_sphere(
    name: str,
    effect: EffectSettings,
    positions: NDArray[np.float64],
    mask: NDArray[np.bool_],
    voxel_size: float,
) -> NDArray[np.bool_]:
    """The brain voxels within the radius, or the nearest one where voxels are larger."""
    distances = np.where(mask, np.linalg.norm(positions - effect.center, axis=-1), np.inf)
    if distances.min() > effect.radius + 2 * voxel_size:
        raise InputError(
            f"simulate.effects.{name}.center {effect.center} lies outside the brain. "
            "Give MNI coordinates in millimetres."
        )
    return np.asarray(distances <= max(effect.radius, distances.min()))
