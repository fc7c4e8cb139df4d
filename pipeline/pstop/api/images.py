"""3D images as the Python functions take them: nibabel objects or paths."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage
from numpy.typing import NDArray

from pstop.errors import InputError
from pstop.spaces.volume.nifti import Grid, read_header, read_volume
from pstop.spaces.volume.voxels import to_millimetres

Image = SpatialImage | str | Path

_MNI_CENTRE = (0, -18)  # x and y at the middle of the usual MNI grids


def grid_of(image: Image | None, name: str) -> Grid:
    if isinstance(image, str | Path):
        return read_header(Path(image)).grid
    if not isinstance(image, SpatialImage) or image.shape[3:] not in ((), (1,)) or image.ndim < 3:
        raise InputError(f"{name} is not a 3D image. Give a nibabel image or a path.")
    if image.affine is None:
        raise InputError(f"{name} has no affine. Give it one, as in Nifti1Image(values, affine).")
    x, y, z = image.shape[:3]
    return Grid((x, y, z), np.asarray(image.affine))


def values_of(image: Image) -> NDArray[Any]:
    if isinstance(image, str | Path):
        return read_volume(Path(image))[0]
    return np.asanyarray(image.dataobj).reshape(image.shape[:3])


def space_of(image: Image, grid: Grid) -> str | None:
    """The space in the file's name, else "MNI" for a standard MNI grid, else None."""
    path = image if isinstance(image, str | Path) else image.get_filename() or ""
    if named := re.search(r"(?:^|_)space-([A-Za-z0-9]+)", Path(path).name):
        return named[1]
    centre = to_millimetres((np.array(grid.shape) - 1) / 2, grid)
    return "MNI" if np.allclose(centre[:2], _MNI_CENTRE, atol=2.5) else None
