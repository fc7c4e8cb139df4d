"""From a series or a map to its space. A new kind of data is one more entry in `KINDS`."""

from pstop.errors import InputError
from pstop.spaces.base import Series, Source, Space
from pstop.spaces.grayordinates.space import Grayordinates
from pstop.spaces.regions.space import Regions
from pstop.spaces.volume.space import Volume

# The first that accepts a source reads it.
KINDS: tuple[type[Space], ...] = (Regions, Grayordinates, Volume)


def kind_of(source: Source, what: str = "The data") -> type[Space]:
    for kind in KINDS:
        if kind.accepts(source):
            return kind
    raise InputError(
        f"{what} is not a 3D image or a table of regions. Give a nibabel image, a pandas "
        "object or a path."
    )


def open_series(source: Source) -> Series:
    if not any(kind.accepts(source) for kind in KINDS):
        raise InputError(
            "Give each run's BOLD series as a 4D nibabel image, a data frame with a column for "
            "each region, or a path."
        )
    return kind_of(source).open_series(source)


def space_of(source: Source, name: str | None = None, what: str | None = None) -> Space:
    """The space of a map. Without its `name`, that is told from the map where it can be."""
    what = what or str(source)
    return kind_of(source, what).of_map(source, what, name)
