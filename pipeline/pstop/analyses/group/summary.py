"""What the group step tells the report."""

from typing import Literal

from pstop.analyses.group.settings import Correction
from pstop.study.summaries import Summary


class TermSummary(Summary):
    """One term of one contrast."""

    contrast: str
    term: str
    label: str  # the term in file names
    description: str  # what a positive value means
    statistic: Literal["t", "F"]
    n: int
    group_sizes: dict[str, int]
    residual_df: int
    n_tested_voxels: int
    resampling: Literal["signs", "labels", "both"] | None
    draws: int  # the observed arrangement counts only where all of them are used
    exhaustive: bool
    smallest_p: float | None
    critical_ul: float | None  # the smallest cluster that survives
    smoothness_fwhm: float | None
    autocorrelation: dict[str, float] | None
    n_clusters: int


class GroupSummary(Summary):
    """The voxelwise tests."""

    correction: Correction
    voxel_p: float
    fwe: float
    min_cluster_ul: float | None
    connectivity: str
    variances: str
    weighting: str
    min_coverage: float
    n_voxels: int
    voxel_volume_ul: float | None
    group_column: str | None
    levels: tuple[str, ...]
    covariates: tuple[str, ...]
    sessions: str | tuple[str, str] | None
    seed: int
    atlas: str | None
    tests: tuple[TermSummary, ...]
    notes: tuple[str, ...]
    methods: str
    references: tuple[str, ...]
