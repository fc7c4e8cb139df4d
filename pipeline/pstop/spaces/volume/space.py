"""The space of NIfTI images."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from nibabel.nifti1 import Nifti1Image
from nibabel.orientations import aff2axcodes
from nibabel.spatialimages import SpatialImage

from pstop.analyses.rois.settings import RoiSettings
from pstop.common.arrays import Flags, Floats, Singles
from pstop.errors import InputError
from pstop.spaces.base import Indices, Map, Neighbours, Roi, Series, Source, Space
from pstop.spaces.intents import Intent
from pstop.spaces.pictures import Painter
from pstop.spaces.volume import nifti, rois
from pstop.spaces.volume.atlas import is_mni, label_coordinates
from pstop.spaces.volume.default_rois import anatomical_regions, paper_spheres
from pstop.spaces.volume.nifti import Grid
from pstop.spaces.volume.slices import SlicePainter
from pstop.spaces.volume.smoothing import MaskedSmoother, sample_spheres
from pstop.spaces.volume.voxels import grid_neighbours

_MNI_CENTRE = (0, -18)  # x and y at the middle of the usual MNI grids


@dataclass(frozen=True, eq=False)
class Volume(Space):
    """The voxels of one grid."""

    element = "voxel"
    needs_mask = True

    grid: Grid
    name: str | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape

    def __str__(self) -> str:
        return f"{self.grid} towards {''.join(map(str, aff2axcodes(self.grid.affine)))}"

    @classmethod
    def accepts(cls, source: Source) -> bool:
        return isinstance(source, str | Path | SpatialImage)

    @classmethod
    def open_series(cls, source: Source) -> Series:
        if isinstance(source, str | Path):
            path = Path(source)
            header = nifti.read_header(path)
            return Series(
                str(path),
                cls(header.grid, _guessed_name(path, header.grid)),
                header.n_volumes,
                lambda: nifti.stream_volumes(path),
                header.scaled,
                lambda: nifti.require_whole(path, header),
                header.repetition_time,
            )
        if source.ndim != 4:
            raise InputError("Give each run's BOLD series as a 4D nibabel image, or its path.")
        data = np.asanyarray(source.dataobj)
        what = source.get_filename() or "The BOLD image"
        grid = _grid_in_memory(source, what)
        return Series(
            what,
            cls(grid, _guessed_name(source, grid)),
            data.shape[3],
            lambda: (data[..., index] for index in range(data.shape[3])),
        )

    @classmethod
    def of_map(cls, source: Source, what: str, name: str | None) -> "Volume":
        grid = _grid_of(source, what)
        return cls(grid, name or _guessed_name(source, grid))

    def require_same(self, other: Space, what: str) -> None:
        if not (isinstance(other, Volume) and other.grid.matches(self.grid)):
            raise InputError(
                f"{what} is on another voxel grid: {other}, where the others have {self}. "
                "Resample it to that grid, or leave it out."
            )

    def read_map(self, source: Source, what: str | None = None) -> Map:
        what = what or str(source)
        if isinstance(source, str | Path):
            values, grid = nifti.read_volume(Path(source))
        else:
            grid = _grid_of(source, what)
            values = np.asanyarray(source.dataobj).reshape(grid.shape)
        self.require_same(Volume(grid), what)
        return values

    def encode_map(self, values: Map) -> bytes:
        return nifti.encode_image(values, self.grid, self._xform)

    def encode_statistic(self, values: Map, intent: Intent) -> bytes:
        return nifti.encode_image(values, self.grid, self._xform, intent)

    def encode_stack(self, names: Sequence[str], maps: Iterable[Map], intent: Intent) -> bytes:
        stack = np.array([values.T for values in maps]).T
        return nifti.encode_image(stack, self.grid, self._xform, intent)

    def read_stack(self, path: Path, places: Sequence[int]) -> list[Map]:
        self.require_same(Volume(nifti.read_header(path).grid), str(path))
        volumes = enumerate(islice(nifti.stream_volumes(path), max(places) + 1))
        found = {place: values for place, values in volumes if place in places}
        return [found[place] for place in places]

    def as_image(self, values: Map) -> Nifti1Image:
        image = Nifti1Image(values, self.grid.affine)
        image.set_sform(self.grid.affine, self._xform)
        return image

    @property
    def _xform(self) -> str:
        """FSLeyes and AFNI show a map on a template only if its header names that space."""
        if is_mni(self.name):
            return "mni"
        return "talairach" if self.name == "Talairach" else "aligned"

    def smoother(self, mask: Flags, fwhm: float) -> Callable[[Map], Singles]:
        return MaskedSmoother(mask, self.grid.voxel_sizes, fwhm)

    def sample_patches(self, mask: Flags) -> Indices:
        return sample_spheres(mask, self.grid.voxel_sizes)

    @property
    def unit_volume(self) -> float:
        return self.grid.voxel_volume

    def neighbours(self, mask: Flags, connectivity: str) -> Neighbours:
        return grid_neighbours(mask, connectivity)

    def positions(self, members: Indices) -> Floats:
        return np.asarray(apply_affine(self.grid.affine, self._indices(members)))

    def centre(self, members: Indices) -> Floats:
        return np.asarray(apply_affine(self.grid.affine, self._indices(members).mean(axis=0)))

    def lattice_spacing(self) -> Floats:
        return self.grid.voxel_sizes

    @property
    def label_source(self) -> str | None:
        return "AAL3" if is_mni(self.name) else None

    def labels(self, members: Indices, positions: Floats) -> list[str | None]:
        return list(label_coordinates(positions)) if is_mni(self.name) else [None] * len(members)

    def default_rois(self) -> list[Roi]:
        return anatomical_regions(self.grid) if is_mni(self.name) else []

    def paper_rois(self) -> list[Roi]:
        return paper_spheres(self.grid) if is_mni(self.name) else []

    def read_rois(self, settings: Mapping[str, RoiSettings]) -> list[Roi]:
        return rois.read_regions(settings, self.grid, is_mni=is_mni(self.name))

    def read_mask(self, path: Path, key: str) -> Flags:
        return rois.read_mask_image(path, self.grid, key)

    def painter(self, mask: Flags) -> Painter:
        return SlicePainter(self.grid, mask, is_mni(self.name))

    def _indices(self, members: Indices) -> Indices:
        return np.column_stack(np.unravel_index(members, self.shape))


def _grid_of(image: Source, what: str) -> Grid:
    if isinstance(image, str | Path):
        return nifti.read_header(Path(image)).grid
    if not isinstance(image, SpatialImage) or image.shape[3:] not in ((), (1,)) or image.ndim < 3:
        raise InputError(f"{what} is not a 3D image. Give a nibabel image or a path.")
    return _grid_in_memory(image, what)


def _grid_in_memory(image: Source, what: str) -> Grid:
    if image.affine is None:
        raise InputError(f"{what} has no affine. Give it one, as in Nifti1Image(values, affine).")
    x, y, z = image.shape[:3]
    grid = Grid((x, y, z), np.asarray(image.affine))
    nifti.require_placed(grid, image.header if image.get_filename() else None, what)
    return grid


def _guessed_name(image: Source, grid: Grid) -> str | None:
    """The space in the file's name, else "MNI" for a standard MNI grid, else None."""
    path = image if isinstance(image, str | Path) else image.get_filename() or ""
    if named := re.search(r"(?:^|_)space-([A-Za-z0-9]+)", Path(path).name):
        return named[1]
    centre = apply_affine(grid.affine, (np.array(grid.shape) - 1) / 2)
    return "MNI" if np.allclose(centre[:2], _MNI_CENTRE, atol=2.5) else None
