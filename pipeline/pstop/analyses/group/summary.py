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
    kind: Literal["mean", "group", "pair", "covariate", "interaction"] | None = None
    is_primary: bool = False
    n_blocks: int | None = None  # None where people are independent
    skew: float = 0.0  # of the estimate, where p-values and z allow for it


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
    primary: tuple[tuple[str, str], ...] = ()  # the contrast and term of each that was tested
    primary_is_default: bool = True
    search_mask: str | None = None  # with one, the search was not of the whole brain
    interactions: tuple[str, ...] = ()
    blocks: str | None = None
    n_blocks: int | None = None
