"""What the ROI step tells the report."""

from pstop.study.summaries import Summary


class RoiInfo(Summary):
    """One region of interest."""

    name: str
    definition: str
    n_voxels: int
    independent: bool  # false for a cluster found in the same data
    center: tuple[float, float, float] | None  # a sphere's centre, or a cluster's peak


class RoiSummary(Summary):
    """The regions that were measured."""

    rois: tuple[RoiInfo, ...]
    notes: tuple[str, ...]
    methods: str
    references: tuple[str, ...]
    # The time courses that the design cannot identify, and why.
    unidentified: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)
