"""Which regions a study measures."""

from collections import Counter
from collections.abc import Mapping, Sequence

from pstop.analyses.rois.settings import MAX_ROIS, RoiSettings
from pstop.errors import InputError
from pstop.spaces.base import Roi, Space


def choose_rois(
    space: Space, settings: Mapping[str, RoiSettings] | None, defaults: str = "anatomy"
) -> list[Roi]:
    """The user's ROIs, or else those that `group.default_rois` names."""
    if settings is None:
        return space.paper_rois() if defaults == "spheres" else space.default_rois()
    _require_few(len(settings))
    regions = space.read_rois(settings)
    if settings:
        _require_few(len(regions))
    require_distinct(regions)
    return regions


def require_distinct(regions: Sequence[Roi]) -> None:
    counts = Counter(region.name for region in regions)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"Two ROIs are called {repeated[0]!r}. Rename one under [rois].")


def _require_few(count: int) -> None:
    if count > MAX_ROIS:
        raise InputError(
            f"[rois] makes {count:,} ROIs, and pstop tests up to {MAX_ROIS:,}. Use a coarser "
            "atlas, or pick some of its labels."
        )
