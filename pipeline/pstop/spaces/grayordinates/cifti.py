"""Dense CIFTI-2 files.

nibabel takes a tenth of a second to parse or write the list of grayordinates, which every map of
a study repeats. Here each distinct list is parsed once.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from io import BufferedReader
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError
from numpy.typing import NDArray

from pstop.common.files import require_content
from pstop.errors import InputError
from pstop.spaces.base import Indices
from pstop.spaces.grayordinates.layout import HEMISPHERES, Layout, Structure
from pstop.spaces.volume.nifti import MAX_VOLUMES, Grid

MAX_GRAYORDINATES = 1_000_000  # the 164k meshes with 1.6 mm voxels have under 400,000
_PREFIX = "CIFTI_STRUCTURE_"
_CIFTI_EXTENSION = 32
_DENSE_SERIES, _DENSE_SCALARS = 3002, 3006
_BLOCK_BYTES = 2**21  # read at once; a larger block would leave the processor's cache
_MAX_GAP = 32  # rows that cost less to read than to skip
_READ_ERRORS = (
    OSError, EOFError, ValueError, KeyError, ElementTree.ParseError, HeaderDataError,
    WrapStructError,
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class CiftiFile:
    """A dense file. It holds a row for each grayordinate, with a column for each volume or map."""

    path: Path
    layout: Layout
    n_columns: int
    step: float | None  # of a series, in seconds; None for maps
    label_names: dict[int, str]
    dtype: np.dtype[Any]
    slope: float
    intercept: float
    offset: int

    @property
    def repetition_time(self) -> float | None:
        """Programs that do not know it write a step of 1."""
        return self.step if self.step and self.step != 1 else None

    def scaled(self, stored: NDArray[Any]) -> NDArray[Any]:
        is_plain = self.slope == 1 and self.intercept == 0
        return stored if is_plain else stored * self.slope + self.intercept

    def read_rows(self, members: Indices) -> NDArray[Any]:
        """(members, columns) as stored, for ascending positions."""
        rows = np.empty((len(members), self.n_columns), self.dtype)
        breaks = np.flatnonzero(np.diff(members) > _MAX_GAP) + 1
        with _opened(self.path) as file:
            for first, last in zip([0, *breaks], [*breaks, len(members)], strict=True):
                start, stop = members[first], members[last - 1] + 1
                if stop - start == last - first:
                    self._read_into(file, rows[first:last], start)
                    continue
                for low in range(start, stop, self._block_rows):
                    block = np.empty_like(
                        rows, shape=(min(self._block_rows, stop - low), len(rows.T))
                    )
                    self._read_into(file, block, low)
                    part = slice(*np.searchsorted(members, [low, low + len(block)]))
                    rows[part] = block[members[part] - low]
        return rows

    def read_columns(self, columns: Sequence[int]) -> NDArray[Any]:
        """(columns, grayordinates) as stored. However few they are, it reads the whole file."""
        values = np.empty((len(columns), len(self.layout)), self.dtype)
        buffer = np.empty((min(self._block_rows, len(self.layout)), self.n_columns), self.dtype)
        with _opened(self.path) as file:
            for start in range(0, len(self.layout), len(buffer)):
                block = buffer[: len(self.layout) - start]
                self._read_into(file, block, start)
                values[:, start : start + len(block)] = block.T[list(columns)]
        return values

    def require_whole(self) -> None:
        with _opened(self.path) as file:
            self._read_into(file, np.empty(self.n_columns, self.dtype), len(self.layout) - 1)

    @property
    def _block_rows(self) -> int:
        return max(1, _BLOCK_BYTES // (self.n_columns * self.dtype.itemsize))

    def _read_into(self, file: BufferedReader, target: NDArray[Any], first_row: int) -> None:
        file.seek(self.offset + int(first_row) * self.n_columns * self.dtype.itemsize)
        if file.readinto(target.view(np.uint8).data) < target.nbytes:
            raise EOFError("it ends before its last grayordinate")


def open_cifti(path: Path) -> CiftiFile:
    with _opened(path) as file:
        block = file.read(Nifti2Header.sizeof_hdr)
        if not Nifti2Header.may_contain_header(block):
            raise HeaderDataError("it has no NIfTI-2 header")
        header = Nifti2Header(block)
        shape = header.get_data_shape()
        if (
            len(shape) != 6
            or math.prod(shape[:4]) != 1
            or header.get_data_dtype().kind not in "iuf"
        ):
            raise HeaderDataError(f"its dimensions are {shape}")
        if not (0 < shape[4] <= MAX_VOLUMES and 0 < shape[5] <= MAX_GRAYORDINATES):
            raise InputError(
                f"{path} has {shape[4]:,} volumes of {shape[5]:,} grayordinates; pstop reads up "
                f"to {MAX_VOLUMES:,} of {MAX_GRAYORDINATES:,}. Check its header, or resample it."
            )
        layout, step, label_names = _parse(_read_xml(file, header))
        if len(layout) != shape[5]:
            raise ValueError(f"it lists {len(layout)} grayordinates, and holds {shape[5]}")
    slope, intercept = header.get_slope_inter()
    storage = header.get_data_dtype(), slope or 1.0, intercept or 0.0, header.get_data_offset()
    return CiftiFile(path, layout, shape[4], step, label_names, *storage)


def layout_of_image(image: Any, what: str) -> Layout:
    """Of a nibabel image in memory."""
    try:
        models = image.header.matrix.get_index_map(1)
        structures = [
            _structure(
                model.brain_structure,
                np.array(list(model.vertex_indices or model.voxel_indices_ijk), np.intp),
                model.surface_number_of_vertices if model.vertex_indices else 0,
            )
            for model in sorted(models.brain_models, key=lambda model: model.index_offset)
        ]
        if not (volume := models.volume):
            return _checked(structures, None)
        transform = volume.transformation_matrix_voxel_indices_ijk_to_xyz
        grid = _grid(volume.volume_dimensions, transform.matrix, transform.meter_exponent)
        return _checked(structures, grid)
    except ValueError as error:
        raise InputError(f"{what} is not a dense CIFTI image ({error}). Give one.") from None


def encode_maps(layout: Layout, maps: NDArray[Any], names: Sequence[str]) -> bytes:
    """The content of a `.dscalar.nii` file with (maps, grayordinates)."""
    named = "".join(f"<NamedMap><MapName>{escape(name)}</MapName></NamedMap>" for name in names)
    axis = f'IndicesMapToDataType="CIFTI_INDEX_TYPE_SCALARS">{named}'
    start = _encode_header(layout, len(maps), axis, _DENSE_SCALARS)
    return b"".join([start, np.ascontiguousarray(maps.T, np.float32).data])


def encode_series_header(layout: Layout, n_volumes: int, repetition_time: float) -> bytes:
    """What comes before (grayordinates, volumes) in single precision, in a `.dtseries.nii` file."""
    axis = (
        f'IndicesMapToDataType="CIFTI_INDEX_TYPE_SERIES" NumberOfSeriesPoints="{n_volumes}" '
        f'SeriesExponent="0" SeriesStart="0" SeriesStep="{repetition_time}" SeriesUnit="SECOND">'
    )
    return _encode_header(layout, n_volumes, axis, _DENSE_SERIES)


@contextmanager
def _opened(path: Path) -> Iterator[BufferedReader]:
    require_content(path)
    try:
        with path.open("rb") as file:
            yield file
    except InputError:
        raise
    except _READ_ERRORS as error:
        raise InputError(
            f"{path} is truncated or is not a dense CIFTI-2 file ({error}). "
            "Copy, download or make it again."
        ) from None


def _read_xml(file: BufferedReader, header: Nifti2Header) -> bytes:
    file.seek(header.single_vox_offset)
    while file.tell() < header.get_data_offset():
        size, code = np.frombuffer(file.read(8), f"{header.endianness}i4").tolist()
        content = file.read(max(size - 8, 0))
        if code == _CIFTI_EXTENSION:
            return content.rstrip(b"\0")
    raise ValueError("it lists no grayordinates")


@lru_cache(maxsize=8)
def _parse(xml: bytes) -> tuple[Layout, float | None, dict[int, str]]:
    maps = ElementTree.fromstring(xml).iter("MatrixIndicesMap")
    axes = {each.attrib["AppliesToMatrixDimension"]: each for each in maps}
    if "0" not in axes or "1" not in axes:
        raise ValueError("it is neither a series nor a set of maps")
    names = {int(each.attrib["Key"]): each.text or "" for each in axes["0"].iter("Label")}
    step = None
    if stated := axes["0"].get("SeriesStep"):
        step = float(stated) * 10.0 ** int(axes["0"].get("SeriesExponent", "0"))
    return _parse_layout(ElementTree.tostring(axes["1"])), step, names


@lru_cache(maxsize=4)
def _parse_layout(xml: bytes) -> Layout:
    axis = ElementTree.fromstring(xml)
    structures = []
    for model in sorted(axis.iter("BrainModel"), key=lambda each: int(each.attrib["IndexOffset"])):
        vertices = model.findtext("VertexIndices")
        indices = np.array((vertices or model.findtext("VoxelIndicesIJK", "")).split(), np.intp)
        n_mesh_vertices = int(model.attrib["SurfaceNumberOfVertices"]) if vertices else 0
        structures.append(_structure(model.attrib["BrainStructure"], indices, n_mesh_vertices))
    volume = axis.find("Volume")
    if volume is None or not len(volume):
        return _checked(structures, None)
    shape = map(int, volume.attrib["VolumeDimensions"].split(","))
    matrix = np.array((volume[0].text or "").split(), float)
    return _checked(structures, _grid(shape, matrix, int(volume[0].attrib["MeterExponent"])))


def _structure(name: str, indices: Indices, n_mesh_vertices: int) -> Structure:
    name = name.removeprefix(_PREFIX)
    if not n_mesh_vertices:
        return Structure(name, indices.reshape(-1, 3))
    if name not in HEMISPHERES:
        raise ValueError(f"{name} is a surface, and only the cortex may be one")
    if not 0 <= indices.min() <= indices.max() < n_mesh_vertices:
        raise ValueError(f"{name} lists a vertex that its mesh lacks")
    return Structure(name, indices, n_mesh_vertices)


def _grid(shape: Any, matrix: Any, meter_exponent: int) -> Grid:
    x, y, z = shape
    affine = np.array(matrix, float).reshape(4, 4)
    affine[:3] *= 10.0 ** (meter_exponent + 3)
    return Grid((x, y, z), affine)


def _checked(structures: list[Structure], grid: Grid | None) -> Layout:
    layout = Layout(tuple(structures), grid)
    if not len(layout):
        raise ValueError("it lists no grayordinates")
    _, voxels = layout.voxels
    if len(voxels) and not (grid and ((voxels >= 0) & (voxels < grid.shape)).all()):
        raise ValueError("it lists a voxel outside its grid")
    return layout


def _encode_header(layout: Layout, n_columns: int, axis: str, intent: int) -> bytes:
    xml = (
        '<?xml version="1.0" encoding="UTF-8"?>\n<CIFTI Version="2"><Matrix>'
        f'<MatrixIndicesMap AppliesToMatrixDimension="0" {axis}</MatrixIndicesMap>'
        f"{_layout_xml(layout)}</Matrix></CIFTI>"
    ).encode()
    xml += b"\0" * (-(len(xml) + 8) % 16)
    header = Nifti2Header()
    header.set_data_shape((1, 1, 1, 1, n_columns, len(layout)))
    header.set_data_dtype(np.float32)
    header["intent_code"] = intent
    header["intent_name"] = "ConnDenseSeries" if intent == _DENSE_SERIES else "ConnDenseScalar"
    header.set_data_offset(header.single_vox_offset + 8 + len(xml))
    extension = np.array([len(xml) + 8, _CIFTI_EXTENSION], np.int32)
    return b"".join([header.binaryblock, b"\1\0\0\0", extension.tobytes(), xml])


@lru_cache(maxsize=4)
def _layout_xml(layout: Layout) -> str:
    parts = []
    if grid := layout.grid:
        tag = "TransformationMatrixVoxelIndicesIJKtoXYZ"
        parts.append(
            f'<Volume VolumeDimensions="{",".join(map(str, grid.shape))}">'
            f'<{tag} MeterExponent="-3">{_numbers(grid.affine)}</{tag}></Volume>'
        )
    for structure, members in layout:
        kind, tag = 'ModelType="CIFTI_MODEL_TYPE_VOXELS"', "VoxelIndicesIJK"
        if structure.n_mesh_vertices:
            size = structure.n_mesh_vertices
            kind = f'ModelType="CIFTI_MODEL_TYPE_SURFACE" SurfaceNumberOfVertices="{size}"'
            tag = "VertexIndices"
        parts.append(
            f'<BrainModel IndexOffset="{members[0]}" IndexCount="{len(members)}" '
            f'BrainStructure="{_PREFIX}{escape(structure.name)}" {kind}>'
            f"<{tag}>{_numbers(structure.indices)}</{tag}></BrainModel>"
        )
    return (
        '<MatrixIndicesMap AppliesToMatrixDimension="1" '
        f'IndicesMapToDataType="CIFTI_INDEX_TYPE_BRAIN_MODELS">{"".join(parts)}</MatrixIndicesMap>'
    )


def _numbers(values: NDArray[Any]) -> str:
    """A row on each line, as nibabel requires."""
    rows = np.atleast_2d(values)
    line = " ".join(["{}"] * rows.shape[1])
    return "\n".join([line] * len(rows)).format(*rows.ravel().tolist())
