"""NIfTI images, read one volume at a time and inflated with ISA-L."""

import math
import os
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import Any, cast

import numpy as np
from isal import igzip, isal_zlib
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError
from numpy.typing import NDArray

from pstop.common.files import require_content
from pstop.errors import InputError
from pstop.spaces.intents import NONE, Intent
from pstop.spaces.names import is_cifti

MAX_VOXELS = 100_000_000  # a whole head at 0.5 mm has 69 million
MAX_VOLUMES = 20_000
VOXEL_MM = 0.1, 100

_LONGEST_STEP = 50  # seconds
_MEND_AFFINE = "Restore the original image, or give it an affine in millimetres."
_NARROWER = {"bool": "uint8", "float64": "float32", "int64": "int32"}
_INFLATE_ERROR = cast(type[Exception], isal_zlib.error)  # its stub calls it an instance
_READ_ERRORS = (OSError, EOFError, _INFLATE_ERROR, HeaderDataError, WrapStructError)


@dataclass(frozen=True, eq=False)
class Grid:
    """The voxels of an image, and where they lie in millimetres."""

    shape: tuple[int, int, int]
    affine: NDArray[np.float64]

    @property
    def voxel_sizes(self) -> NDArray[np.float64]:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def voxel_volume(self) -> float:
        """In microlitres, rounded so that eight 2 mm voxels make exactly 64."""
        return round(abs(float(np.linalg.det(self.affine[:3, :3]))), 6)

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=1e-3)

    def __str__(self) -> str:
        sizes = " x ".join(f"{size:.4g}" for size in self.voxel_sizes)
        corner = ", ".join(f"{position:.4g}" for position in self.affine[:3, 3])
        return f"{' x '.join(map(str, self.shape))} voxels of {sizes} mm from ({corner})"


@dataclass(frozen=True)
class Header:
    """What an image's header says. A voxel's value is `stored * slope + intercept`."""

    grid: Grid
    n_volumes: int
    dtype: np.dtype[Any]
    slope: float
    intercept: float
    offset: int
    repetition_time: float | None

    def scaled(self, stored: NDArray[Any]) -> NDArray[Any]:
        is_plain = self.slope == 1 and self.intercept == 0
        return stored if is_plain else stored * self.slope + self.intercept


def read_header(path: Path) -> Header:
    if is_cifti(path):
        raise InputError(
            f"{path} is a CIFTI file, and the data lie on a voxel grid. Give a NIfTI image, or "
            "analyse the CIFTI series with --space fsLR."
        )
    with _opened(path) as file:
        return _parse_header(file, path)


def read_volume(path: Path) -> tuple[NDArray[Any], Grid]:
    """A 3D image's values, indexed by (x, y, z), and its grid."""
    header = read_header(path)
    if header.n_volumes != 1:
        raise InputError(f"{path} has {header.n_volumes} volumes. Give a 3D image.")
    (stored,) = stream_volumes(path)
    return np.array(header.scaled(stored)), header.grid


def stream_volumes(path: Path) -> Generator[NDArray[Any]]:
    """Each volume in turn as stored, unscaled, indexed by (x, y, z) with x varying fastest."""
    with _opened(path) as file:
        header = _parse_header(file, path)
        file.seek(header.offset)
        n_bytes = math.prod(header.grid.shape) * header.dtype.itemsize
        for index in range(header.n_volumes):
            content = file.read(n_bytes)
            if len(content) < n_bytes:
                raise EOFError(f"it ends in volume {index + 1} of {header.n_volumes}")
            yield np.frombuffer(content, header.dtype).reshape(header.grid.shape, order="F")
        file.read(1)  # gzip checks its checksum only at the end


def require_whole(path: Path, header: Header) -> None:
    """Find a truncated image from its size, or from the size that ends a gzip stream."""
    n_values = math.prod(header.grid.shape) * header.n_volumes
    expected = header.offset + n_values * header.dtype.itemsize
    if path.suffix == ".gz":
        with path.open("rb") as file:
            file.seek(-4, os.SEEK_END)
            is_whole = int.from_bytes(file.read(), "little") == expected % 2**32
    else:
        is_whole = path.stat().st_size >= expected
    if not is_whole:
        # A whole file may be several gzip streams, so only reading it can tell.
        deque(stream_volumes(path), maxlen=0)


def encode_image(
    array: NDArray[Any], grid: Grid, xform: str = "aligned", intent: Intent = NONE
) -> bytes:
    """The content of a `.nii.gz` file. Equal arrays give equal bytes."""
    stored = _NARROWER.get(array.dtype.name, array.dtype.name)
    header = Nifti1Header()
    header.set_data_shape(array.shape)
    header.set_data_dtype(stored)
    header.set_qform(grid.affine, code=xform)
    header.set_sform(grid.affine, code=xform)
    header.set_intent(intent.code, intent.parameters, intent.name)
    header.set_xyzt_units("mm", "sec")
    start = BytesIO()
    header.write_to(start)
    voxels = np.ascontiguousarray(array.T, stored)
    gzip = isal_zlib.compressobj(level=1, wbits=31)
    return b"".join([gzip.compress(start.getvalue()), gzip.compress(voxels.data), gzip.flush()])


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    require_content(path)
    try:
        with igzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield cast(BufferedIOBase, file)
    except _READ_ERRORS as error:
        raise InputError(
            f"{path} is truncated or is not a readable NIfTI image ({error}). "
            "Copy, download or make it again."
        ) from None


def _parse_header(file: BufferedIOBase, path: Path) -> Header:
    block = file.read(Nifti1Header.sizeof_hdr)
    if Nifti1Header.may_contain_header(block):
        header = Nifti1Header(block)
    else:
        block += file.read(Nifti2Header.sizeof_hdr - len(block))
        if not Nifti2Header.may_contain_header(block):
            raise HeaderDataError("it has no NIfTI header")
        header = Nifti2Header(block)
    shape = header.get_data_shape()
    x, y, z = (*shape, 1, 1)[:3]
    n_volumes = math.prod(shape[3:])
    if min(shape) < 1 or x * y * z > MAX_VOXELS or n_volumes > MAX_VOLUMES:
        raise InputError(
            f"{path} has the dimensions {shape}; pstop reads up to {MAX_VOXELS:,} voxels and "
            f"{MAX_VOLUMES:,} volumes. Check its header, or resample it."
        )
    if header.get_data_dtype().kind not in "iuf":
        raise InputError(f"{path} does not hold real numbers. Give a magnitude image.")
    grid = Grid((x, y, z), _affine(header, path))
    require_placed(grid, header, str(path))
    slope, intercept = header.get_slope_inter()
    offset = max(header.get_data_offset(), header.single_vox_offset)
    dtype, step = header.get_data_dtype(), _repetition_time(header)
    return Header(grid, n_volumes, dtype, slope or 1.0, intercept or 0.0, offset, step)


def _affine(header: Nifti1Header, path: Path) -> NDArray[np.float64]:
    try:
        return np.asarray(header.get_best_affine())
    except ValueError as error:
        raise InputError(f"{path} has an impossible qform ({error}). {_MEND_AFFINE}") from None


def _repetition_time(header: Nifti1Header) -> float | None:
    """Programs that drop it leave 0 or 1, and many give milliseconds whatever unit they state."""
    step = float(header["pixdim"][4])
    if not 0 < step < math.inf or step == 1:
        return None
    while step > _LONGEST_STEP:
        step /= 1000
    return step


def require_placed(grid: Grid, header: object, what: str) -> None:
    """Refuse an image whose header does not put its voxels in a plausible place."""
    if isinstance(header, Nifti1Header) and not (header["sform_code"] or header["qform_code"]):
        raise InputError(
            f"{what} states no position: its sform and qform codes are both 0, so even left and "
            f"right are unknown. {_MEND_AFFINE}"
        )
    is_finite = np.isfinite(grid.affine).all()
    if not is_finite or abs(np.linalg.det(grid.affine[:3, :3])) <= 1e-3 * grid.voxel_sizes.prod():
        raise InputError(
            f"{what} has a singular affine, so its voxels have no place. {_MEND_AFFINE}"
        )
    smallest, largest = VOXEL_MM
    if grid.voxel_sizes.min() < 0.999 * smallest or grid.voxel_sizes.max() > largest:
        raise InputError(
            f"{what} has {grid}; pstop takes voxel sizes from {smallest:g} to {largest:g} mm. "
            f"Its affine may be in metres or another unit. {_MEND_AFFINE}"
        )
