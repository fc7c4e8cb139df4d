"""The space of dense CIFTI files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from nibabel.cifti2.cifti2 import Cifti2Image

from pstop.analyses.rois.settings import RoiSettings
from pstop.common.arrays import Flags, Floats
from pstop.errors import InputError
from pstop.spaces.base import Indices, Map, Neighbours, Roi, Series, Source, Space
from pstop.spaces.grayordinates import cifti, rois, topology
from pstop.spaces.grayordinates.layout import HEMISPHERES, Layout
from pstop.spaces.grayordinates.mesh import encode_meshes
from pstop.spaces.grayordinates.surfaces import MAX_AVERAGED, Surfaces, mesh_path
from pstop.spaces.intents import Intent
from pstop.spaces.names import GRAYORDINATES, is_cifti
from pstop.spaces.pictures import Painter
from pstop.spaces.volume.atlas import label_coordinates

if TYPE_CHECKING:
    from pstop.spaces.grayordinates.smoothing import Kernel
    from pstop.spaces.grayordinates.views import Scene

THICKNESS_MM = 2.5  # of the cortex: it turns a vertex's area into a volume of grey matter
_VOLUMES_AT_ONCE = 16
_OFF_MIDLINE_MM = 3


@dataclass(frozen=True, eq=False)
class Grayordinates(Space):
    """Vertices of the two hemispheres and voxels of the subcortex. Sizes are in microlitres."""

    element = "grayordinate"

    layout: Layout
    surfaces: Surfaces
    name: str | None = GRAYORDINATES

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.layout),)

    def __str__(self) -> str:
        return str(self.layout)

    @classmethod
    def accepts(cls, source: Source) -> bool:
        if isinstance(source, str | Path):
            return is_cifti(source)
        return isinstance(source, Cifti2Image)

    @classmethod
    def open_series(cls, source: Source) -> Series:
        if not isinstance(source, str | Path):
            what = source.get_filename() or "The BOLD image"
            layout, data = cifti.layout_of_image(source, what), np.asanyarray(source.dataobj)
            return Series(
                what,
                cls(layout, Surfaces(layout)),
                len(data),
                lambda: iter(data),
                read_elements=lambda members: data.T[members],
                read_volumes=lambda volumes: data[list(volumes)],
            )
        file = cifti.open_cifti(Path(source))
        if file.step is None:
            raise InputError(f"{source} holds maps, and no series. Give a .dtseries.nii file.")
        return Series(
            str(source),
            cls(file.layout, Surfaces(file.layout)),
            file.n_columns,
            partial(_volumes, file),
            file.scaled,
            file.require_whole,
            file.repetition_time,
            read_elements=file.read_rows,
            read_volumes=file.read_columns,
        )

    @classmethod
    def of_map(cls, source: Source, what: str, name: str | None) -> "Grayordinates":
        if isinstance(source, str | Path):
            layout, path = cifti.open_cifti(Path(source)).layout, source
        else:
            layout, path = cifti.layout_of_image(source, what), source.get_filename()
        return cls(layout, Surfaces.beside(layout, Path(path)) if path else Surfaces(layout))

    def with_meshes(self, files: Sequence[str | Path], *, is_standard: bool) -> "Grayordinates":
        if isinstance(files, str) or len(files) != 2:
            raise InputError("Give two surfaces: the left hemisphere's, then the right one's.")
        pair = tuple(map(Path, files))
        # One participant's mesh may be named for everyone, and is still in that person's place.
        is_standard &= not pair[0].name.startswith("sub-")
        return replace(self, surfaces=Surfaces(self.layout, (pair,), is_standard))

    def require_meshes(self) -> None:
        _ = self.surfaces.meshes

    def pooled(self, members: Sequence[Space]) -> "Grayordinates":
        own = [each.surfaces for each in members if isinstance(each, Grayordinates)]
        return replace(self, surfaces=Surfaces.pooled(own))

    def mesh_files(self, mask: Path, *, is_group: bool) -> dict[Path, bytes]:
        """A participant has one file for both hemispheres, to spare a cluster's quota."""
        if not is_group:
            return {mesh_path(mask): encode_meshes(self.surfaces.meshes)}
        meshes = self.surfaces.standard.items()
        return {mesh_path(mask, side): encode_meshes({side: mesh}) for side, mesh in meshes}

    def require_same(self, other: Space, what: str) -> None:
        if not (isinstance(other, Grayordinates) and other.layout.matches(self.layout)):
            raise InputError(
                f"{what} has other grayordinates, or another order of them: {other}, where the "
                f"others have {self}. Resample it with `wb_command -cifti-resample`, or drop it."
            )

    def read_map(self, source: Source, what: str | None = None) -> Map:
        what = what or str(source)
        if not self.accepts(source):
            raise InputError(f"{what} is not a dense CIFTI map, as the others are. Give one.")
        if isinstance(source, str | Path):
            file = self._open(Path(source), what)
            count, values = file.n_columns, file.scaled(file.read_columns([0])[0])
        else:
            self.require_same(self.of_map(source, what, None), what)
            count, values = source.shape[0], np.asarray(source.dataobj[0])
        if count != 1:
            raise InputError(f"{what} holds {count} maps. Give a file or an image with one.")
        return values

    def read_stack(self, path: Path, places: Sequence[int]) -> list[Map]:
        file = self._open(path, str(path))
        return list(file.scaled(file.read_columns(places)))

    def encode_map(self, values: Map) -> bytes:
        return cifti.encode_maps(self.layout, values[None], ["map"])

    def encode_statistic(self, values: Map, intent: Intent) -> bytes:
        return cifti.encode_maps(self.layout, values[None], [intent.name or intent.code])

    def encode_stack(self, names: Sequence[str], maps: Iterable[Map], intent: Intent) -> bytes:
        return cifti.encode_maps(self.layout, np.array(list(maps)), names)

    def as_image(self, values: Map) -> Any:
        return Cifti2Image.from_bytes(self.encode_map(values))

    def smoother(self, mask: Flags, fwhm: float) -> "Kernel":
        from pstop.spaces.grayordinates.smoothing import Kernel  # slow to import

        return Kernel(self.layout, mask, fwhm, self.surfaces.meshes)

    def sample_patches(self, mask: Flags) -> Indices:
        return topology.sample_patches(self.layout, self.surfaces.meshes, mask)

    def blocks(self, members: Indices) -> Indices:
        return self._blocks[members]

    @property
    def unit_volume(self) -> float:
        return 1.0

    def sizes(self, mask: Flags) -> Floats:
        voxel = self.layout.grid.voxel_volume if self.layout.grid else np.nan
        return np.asarray(np.where(np.isnan(self._areas), voxel, THICKNESS_MM * self._areas)[mask])

    def geometry_note(self) -> str:
        note = (
            "Clusters followed the mesh's edges on the cortex, and the voxel grid within each "
            "subcortical structure. One null distribution served both, with a vertex counting as "
            f"its area times a thickness of {THICKNESS_MM:g} mm."
        )
        if all(mesh.is_standard for mesh in self.surfaces.meshes.values()):
            return note
        return (
            f"{note} Areas were the mean of up to {MAX_AVERAGED} participants' midthickness "
            "surfaces, and positions those of their mean after an affine fit to fsaverage."
        )

    def cluster_facts(self, peaks: Indices, volumes: Floats) -> dict[str, Any]:
        names = [self.layout.structures[each].name for each in self.layout.structure_numbers[peaks]]
        areas = np.where(np.isnan(self._areas[peaks]), np.nan, volumes / THICKNESS_MM)
        return {"structure": names, "area_mm2": areas}

    def neighbours(self, mask: Flags, connectivity: str) -> Neighbours:
        return topology.neighbours(self.layout, self.surfaces.meshes, mask, connectivity)

    def positions(self, members: Indices) -> Floats:
        return self._positions[members]

    @property
    def label_source(self) -> str:
        return "AAL3"

    def labels(self, members: Indices, positions: Floats) -> list[str | None]:
        """A place on the medial cortex is looked up on its own side of the midline."""
        moved = np.array(positions, float).reshape(-1, 3)
        for structure, own in self.layout.cortex:
            sign, rows = -1 if HEMISPHERES[structure.name] == "L" else 1, np.isin(members, own)
            moved[rows, 0] = sign * np.maximum(sign * moved[rows, 0], _OFF_MIDLINE_MM)
        return list(label_coordinates(moved))

    def default_rois(self) -> list[Roi]:
        return rois.from_volume(rois.MNI.default_rois(), self._positions)

    def paper_rois(self) -> list[Roi]:
        return rois.from_volume(rois.MNI.paper_rois(), self._positions)

    def read_rois(self, settings: Mapping[str, RoiSettings]) -> list[Roi]:
        return rois.read_regions(settings, self.layout, lambda: self._positions)

    def read_mask(self, path: Path, key: str) -> Flags:
        return rois.read_mask(path, key, self.layout, lambda: self._positions)

    def painter(self, mask: Flags) -> Painter:
        from pstop.spaces.grayordinates.views import SurfacePainter

        return SurfacePainter(self._scenes, lambda: self._positions, mask)

    def _open(self, path: Path, what: str) -> cifti.CiftiFile:
        file = cifti.open_cifti(path)
        self.require_same(replace(self, layout=file.layout), what)
        return file

    @cached_property
    def _areas(self) -> Floats:
        areas = np.full(len(self.layout), np.nan)
        for structure, members in self.layout.cortex:
            mesh = self.surfaces.meshes[HEMISPHERES[structure.name]]
            areas[members] = mesh.areas[structure.indices]
        return areas

    @cached_property
    def _positions(self) -> Floats:
        return self.layout.positions(self.surfaces.standard)

    @cached_property
    def _blocks(self) -> Indices:
        return topology.blocks(self.layout, self.surfaces.meshes)

    @cached_property
    def _scenes(self) -> "list[Scene]":
        from pstop.spaces.grayordinates.views import build_scenes

        return build_scenes(self.layout, self.surfaces.meshes)


def _volumes(file: cifti.CiftiFile) -> Iterator[Map]:
    for first in range(0, file.n_columns, _VOLUMES_AT_ONCE):
        yield from file.read_columns(range(first, min(first + _VOLUMES_AT_ONCE, file.n_columns)))
