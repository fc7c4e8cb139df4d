"""A hemisphere's cortex as a mesh of triangles, and its GIFTI files."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from xml.parsers.expat import ExpatError

import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.gifti.gifti import GiftiCoordSystem, GiftiDataArray, GiftiImage, GiftiMetaData
from numpy.typing import NDArray

from pstop.common.arrays import Floats
from pstop.common.files import require_content
from pstop.errors import InputError
from pstop.spaces.base import Indices

_MNI, _UNKNOWN = 4, 0  # NIfTI's codes for a coordinate system
_SIDES = {"L": "CortexLeft", "R": "CortexRight"}
_NOT_ANATOMICAL = ("inflated", "sphere", "spherical", "flat")
_READ_ERRORS = (OSError, EOFError, ValueError, ExpatError, ImageFileError, zlib.error)


@dataclass(frozen=True, eq=False)
class Mesh:
    """Vertices in millimetres, as (vertices, 3), and the (triangles, 3) between them."""

    points: Floats
    triangles: NDArray[np.int32]
    is_standard: bool = False  # in MNI coordinates, and not in those of one person's scan
    mean_areas: Floats | None = None  # of an average's members, whose folds it smooths away

    @cached_property
    def areas(self) -> Floats:
        """Each vertex's share of the surface in mm²: a third of each of its triangles."""
        if self.mean_areas is not None:
            return self.mean_areas
        thirds = np.linalg.norm(self.triangle_normals, axis=1).repeat(3) / 6
        return np.asarray(np.bincount(self.triangles.ravel(), thirds, len(self.points)), float)

    @property
    def triangle_normals(self) -> Floats:
        """Each is as long as twice its triangle's area."""
        first, second, third = self.points[self.triangles.T]
        return np.asarray(np.cross(second - first, third - first))

    @cached_property
    def edges(self) -> tuple[Indices, Indices]:
        """Each edge's ends, and the vertices that face it (twice the same at a border).

        Both are (edges, 2).
        """
        corners = self.triangles.astype(np.intp)
        ahead, behind = (np.roll(corners, shift, axis=1).ravel() for shift in (1, 2))
        keys = np.minimum(ahead, behind) * len(self.points) + np.maximum(ahead, behind)
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        lasts = np.append(firsts[1:], len(keys)) - 1
        ends = np.column_stack(np.divmod(keys[order[firsts]], len(self.points)))
        return ends, corners.ravel()[order[np.column_stack([firsts, lasts])]]


def mean_mesh(meshes: Sequence[Mesh]) -> Mesh:
    return replace(
        meshes[0],
        points=np.mean([mesh.points for mesh in meshes], axis=0),
        is_standard=all(mesh.is_standard for mesh in meshes),
        mean_areas=np.mean([mesh.areas for mesh in meshes], axis=0),
    )


def read_mesh(path: Path, side: str, n_vertices: int | None = None) -> Mesh:
    """The mesh of the hemisphere "L" or "R". One that cannot be its midthickness is refused."""
    require_content(path)
    try:
        image = GiftiImage.from_filename(path)
        pairs = zip(*map(image.get_arrays_from_intent, ("pointset", "triangle")), strict=True)
        points, triangles = max(pairs, key=lambda pair: _SIDES[side] in pair[0].meta.values())
        is_whole = triangles.data.min() >= 0 and triangles.data.max() < len(points.data)
        if not (is_whole and np.isfinite(points.data).all()):
            raise ValueError("some of its vertices are missing")
    except _READ_ERRORS as error:
        raise InputError(
            f"{path} is truncated or is not a GIFTI surface ({error}). Give a .surf.gii file."
        ) from None
    if n_vertices not in (None, len(points.data)):
        raise InputError(
            f"{path} has {len(points.data):,} vertices, and the data lie on a mesh of "
            f"{n_vertices:,}. Give the midthickness surface at the data's density."
        )
    stated = points.meta.get("AnatomicalStructurePrimary")
    other = "R" if side == "L" else "L"
    if stated == _SIDES[other] or any(
        f"{mark}{other}{end}" in path.name for mark, end in (("hemi-", "_"), (".", "."))
    ):
        raise InputError(f"{path} is of the other hemisphere. Give the left surface first.")
    words = f"{path.name} {points.meta.get('GeometricType')}".lower().replace("_", " ")
    if kinds := set(words.replace(".", " ").split()).intersection(_NOT_ANATOMICAL):
        raise InputError(
            f"{path} is {min(kinds)}, so its distances are not the cortex's. Give the "
            "midthickness surface."
        )
    is_standard = points.coordsys.dataspace == _MNI
    return Mesh(points.data.astype(float), triangles.data.astype(np.int32), is_standard)


def encode_meshes(meshes: Mapping[str, Mesh]) -> bytes:
    """The content of a GIFTI file. With one hemisphere, viewers open it as a `.surf.gii`."""
    arrays = [array for side, mesh in meshes.items() for array in _as_arrays(mesh, side)]
    return bytes(GiftiImage(darrays=arrays).to_xml())


def _as_arrays(mesh: Mesh, side: str) -> list[GiftiDataArray]:
    code = _MNI if mesh.is_standard else _UNKNOWN
    meta = GiftiMetaData(
        AnatomicalStructurePrimary=_SIDES[side],
        AnatomicalStructureSecondary="MidThickness",
        GeometricType="Anatomical",
    )
    points, system = mesh.points.astype(np.float32), GiftiCoordSystem(code, code, np.eye(4))
    return [
        # Coordinates hardly shrink, so they are not worth the time to compress.
        GiftiDataArray(points, "pointset", encoding="B64BIN", coordsys=system, meta=meta),
        GiftiDataArray(mesh.triangles, "triangle", encoding="B64BIN"),
    ]
