"""What the analyses may ask of a kind of data.

A map is an array of `Space.shape`, with a value for each element: a voxel, say, or a region. The
analyses index it by a mask or by flat positions, and never rely on its number of axes.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.rois.settings import RoiSettings
from pstop.common.arrays import Flags, Floats, Singles
from pstop.errors import InputError
from pstop.spaces.intents import Intent
from pstop.spaces.pictures import Painter

Source = Any  # a path, or an object in memory that some kind of space accepts
Map = NDArray[Any]
Indices = NDArray[np.intp]
# Row e lists the neighbours of element e. The number of elements stands for "no neighbour".
Neighbours = NDArray[np.int32]

UNLABELLED = "Unlabelled"
_BLOCK_MM, _MAX_BLOCKS = 16, 1000


@dataclass(frozen=True, eq=False)
class Series:
    """A run's volumes, which are read one at a time. Each is a map."""

    name: str
    space: "Space"
    n_volumes: int
    volumes: Callable[[], Iterator[Map]]
    # From stored values to real ones. It is linear, so it can wait until after the smoothing.
    scaled: Callable[[Map], Map] = np.asarray
    require_whole: Callable[[], None] = lambda: None  # a quick search for truncation
    repetition_time: float | None = None  # in seconds, where the file itself states one
    # Where a file keeps each element's series together, it is read that way: stored values as
    # (elements, volumes) for ascending positions, and as (volumes, elements) for a few volumes.
    read_elements: Callable[[Indices], Map] | None = None
    read_volumes: Callable[[Sequence[int]], Map] | None = None


@runtime_checkable
class RowSmoother(Protocol):
    """A smoother for series that have `read_elements`."""

    def of_rows(self, places: Indices, read: Callable[[Indices], Map]) -> Singles: ...


@dataclass(frozen=True, eq=False)
class Roi:
    """A region of interest. `members` are positions in the flattened map, ascending."""

    name: str
    definition: str
    members: Indices
    center: tuple[float, float, float] | None = None
    is_independent: bool = True


class Space(ABC):
    """The elements on which a study's data lie. `str()` describes them to the user."""

    element: ClassVar[str]  # what one is called
    has_baseline: ClassVar[bool] = True  # without one, effects cannot be percentages
    is_continuous: ClassVar[bool] = True  # elements touch, so there is smoothing and clustering
    needs_mask: ClassVar[bool] = False  # a series also covers what is not brain

    name: str | None  # as in file names, after `space-`

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @classmethod
    def units(cls) -> str:
        return "percent signal change" if cls.has_baseline else "the series' own units"

    # Reading and writing

    @classmethod
    @abstractmethod
    def accepts(cls, source: Source) -> bool:
        """Whether a series or a map is of this kind, judged by its file name or its type."""

    @classmethod
    @abstractmethod
    def open_series(cls, source: Source) -> Series: ...

    @classmethod
    @abstractmethod
    def of_map(cls, source: Source, what: str, name: str | None) -> "Space":
        """The space that a map lies on. `what` names the map in errors."""

    @abstractmethod
    def require_same(self, other: "Space", what: str) -> None:
        """Refuse `what`, which lies on `other`, unless that has the same elements."""

    def adopt(self, series: Series) -> Series:
        """Another run's series, with its elements in the order of this space."""
        self.require_same(series.space, series.name)
        return series

    @abstractmethod
    def read_map(self, source: Source, what: str | None = None) -> Map:
        """The values of a map, which is refused unless it lies on this space."""

    @abstractmethod
    def encode_map(self, values: Map) -> bytes:
        """The content of a map's file. Equal maps give equal bytes."""

    def encode_statistic(self, values: Map, intent: Intent) -> bytes:
        """The same, with what the values are, if the file format has a place for that."""
        return self.encode_map(values)

    @abstractmethod
    def encode_stack(self, names: Sequence[str], maps: Iterable[Map], intent: Intent) -> bytes:
        """The content of one file with several maps."""

    @abstractmethod
    def read_stack(self, path: Path, places: Sequence[int]) -> list[Map]:
        """Some maps of such a file, counted from 0."""

    @abstractmethod
    def as_image(self, values: Map) -> Any:
        """A map as the Python functions return it."""

    def given_mask(self, source: Source | None, what: str) -> Flags:
        """A mask on this space; without one, every element, if they are all brain."""
        if source is None and self.needs_mask:
            raise InputError("Images need a mask. Give one with positive values inside the brain.")
        inside = np.ones(self.shape, bool) if source is None else self.read_map(source, what) > 0
        if not inside.any():
            raise InputError(f"{what} is empty. Give one with positive values inside the brain.")
        return inside

    # Meshes. A space that has none ignores them.

    def with_meshes(self, files: Sequence[str | Path], *, is_standard: bool) -> "Space":
        """With a left and a right surface: a template's in MNI space, or else one person's."""
        return self

    def require_meshes(self) -> None:
        """Refuse meshes that are absent or do not fit."""
        return

    def pooled(self, members: Sequence["Space"]) -> "Space":
        """The space of a group whose members have the same elements, on their average mesh."""
        return self

    def mesh_files(self, mask: Path, *, is_group: bool) -> dict[Path, bytes]:
        """What to write beside a mask, so that `of_map` finds the meshes again."""
        return {}

    # The first level

    def has_signal(self, volume: Map) -> Flags:
        """The elements that were acquired, judged from one volume."""
        return np.asarray(np.isfinite(volume) & (volume != 0))

    @abstractmethod
    def smoother(self, mask: Flags, fwhm: float) -> Callable[[Map], Singles]:
        """From a volume to its smoothed values within the mask, in the order of `mask.T`."""

    def sample_patches(self, mask: Flags) -> Indices:
        """(patches, members): places in a smoother's output of typical small ROIs, if any."""
        return np.empty((0, 1), np.intp)

    def blocks(self, members: Indices) -> Indices:
        """A label for each element that pools it with those nearby, alike for all participants."""
        cubes = np.floor(self.positions(members) / _BLOCK_MM)
        stretches = members // -(-int(np.prod(self.shape)) // _MAX_BLOCKS)
        labels = (cubes % 256) @ [1, 256, 256**2]
        return np.where(np.isnan(labels), -1 - stretches, labels).astype(np.intp)

    # Geometry. Where a mask is given, its elements are numbered as in `values[mask]`.

    @property
    @abstractmethod
    def unit_volume(self) -> float | None:
        """The microlitres that an element of size 1 counts for; None if elements have no size."""

    def sizes(self, mask: Flags) -> Floats:
        """What each element adds to the extent of a cluster, in units of `unit_volume`."""
        return np.ones(np.count_nonzero(mask))

    def geometry_note(self) -> str:
        """For the methods: what a reader cannot assume about clusters and positions."""
        return ""

    def cluster_facts(self, peaks: Indices, volumes: Floats) -> dict[str, Any]:
        """Further columns for a table of clusters, from each one's peak and its microlitres."""
        return {}

    @abstractmethod
    def neighbours(self, mask: Flags, connectivity: str) -> Neighbours: ...

    @abstractmethod
    def positions(self, members: Indices) -> Floats:
        """(members, xyz) in millimetres, for flat positions; NaN where there is none."""

    def centre(self, members: Indices) -> Floats:
        return np.asarray(self.positions(members).mean(axis=0))

    def lattice_spacing(self) -> Floats:
        """The millimetres between elements along each axis, for methods that need a lattice."""
        raise InputError(
            'group.correction = "monte_carlo" simulates noise on a voxel grid, which these data '
            "lack. Choose another correction."
        )

    # Names

    @property
    def label_source(self) -> str | None:
        """The atlas behind `labels`; None where places have no names."""
        return None

    @abstractmethod
    def labels(self, members: Indices, positions: Floats) -> list[str | None]:
        """A name for each place, given as one of its elements and as its position."""

    @abstractmethod
    def default_rois(self) -> list[Roi]: ...

    def paper_rois(self) -> list[Roi]:
        """Spheres at the source papers' peaks, where the space has such places."""
        return self.default_rois()

    @abstractmethod
    def read_rois(self, settings: Mapping[str, RoiSettings]) -> list[Roi]: ...

    @abstractmethod
    def read_mask(self, path: Path, key: str) -> Flags:
        """A mask that the user made, which the setting `key` names."""

    def painter(self, mask: Flags) -> Painter | None:
        """What draws this space's maps; without one, the report ranks the elements by name."""
        return None


@dataclass(frozen=True, eq=False)
class Elements:
    """The elements of a mask, in the order of `values[mask]`: the columns of an analysis."""

    space: Space
    mask: Flags

    @cached_property
    def members(self) -> Indices:
        """Their positions in the flattened map."""
        return np.flatnonzero(self.mask)

    @cached_property
    def sizes(self) -> Floats:
        return self.space.sizes(self.mask)

    @cached_property
    def _stored_at(self) -> Indices:
        # Files hold the first axis fastest, and keeping to that saves a copy of each map.
        return np.asarray(np.ravel_multi_index(np.nonzero(self.mask), self.mask.shape, order="F"))

    def __len__(self) -> int:
        return len(self._stored_at)

    def take(self, values: Map) -> NDArray[Any]:
        return values.ravel(order="F").take(self._stored_at)

    def to_map(self, values: NDArray[Any], outside: float = 0) -> Map:
        flat = np.full(self.mask.size, outside, values.dtype)
        flat[self._stored_at] = values
        return flat.reshape(self.mask.shape, order="F")

    def neighbours(self, connectivity: str = "faces") -> Neighbours:
        return self.space.neighbours(self.mask, connectivity)


def usual_space(spaces: Mapping[str, Space]) -> Space:
    """The space that most of some named things lie on."""
    descriptions = [str(space) for space in spaces.values()]
    return list(spaces.values())[descriptions.index(Counter(descriptions).most_common(1)[0][0])]


def common_space(spaces: Mapping[str, Space]) -> Space:
    """The space of some named maps. One that differs from most is refused by name."""
    usual = usual_space(spaces)
    for what, space in spaces.items():
        usual.require_same(space, what)
    return usual.pooled(list(spaces.values()))


def members_by_label(labels: Map) -> dict[int, Indices]:
    """The flat positions of each label but 0."""
    flat = labels.ravel()
    members = np.flatnonzero(flat)
    members = members[np.argsort(flat[members], kind="stable")]
    found, starts = np.unique(flat[members], return_index=True)
    return dict(zip(found.astype(int).tolist(), np.split(members, starts[1:]), strict=False))
