"""Candidate regions: clusters of voxels that predict the outcome in the training participants."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from pstop.analyses.group.maths.clusters import label_clusters
from pstop.analyses.prediction.maths.data import PredictionData, Rows, standardise
from pstop.analyses.prediction.maths.logistic import CHUNK_VALUES, Status, fit_logistic
from pstop.analyses.prediction.settings import PredictSettings

MIN_COVERAGE = 0.9
NOT_COVERED = len(Status)  # a voxel's status, beside those of a fit


@dataclass(frozen=True)
class Region:
    """A cluster in the z map of one contrast."""

    contrast: int  # its position in `PredictionData.maps`
    sign: int
    voxels: NDArray[np.intp]


@dataclass(frozen=True)
class Search:
    """A whole-brain search."""

    z: NDArray[np.float32]  # (contrasts, voxels); 0 where there is no converged fit
    status: NDArray[np.uint8]  # (voxels,)
    regions: tuple[Region, ...]
    adjusted_for: tuple[int, ...]  # the covariates in each voxel's model


def search_brain(
    sample: PredictionData, train: Rows, settings: PredictSettings, n_cpus: int
) -> Search:
    """Fit every voxel and find clusters. Nothing is read outside the `train` rows."""
    is_case = sample.is_case[train]
    covariates = standardise(sample.covariates[train], slice(None)).T
    usable = _usable_covariates(covariates, is_case)
    z, status = _fit_voxels(sample.maps, train, covariates[usable], is_case, n_cpus)
    regions = [
        region
        for contrast, z_map in enumerate(z)
        for region in _clusters(contrast, z_map, sample, settings)
    ]
    return Search(z, status, tuple(regions), tuple(usable))


def region_means(
    sample: PredictionData, regions: tuple[Region, ...], train: Rows
) -> NDArray[np.float64]:
    """(participants, regions). A voxel that someone lacks takes its mean in the `train` rows."""
    means = np.empty((len(sample.is_case), len(regions)))
    for column, region in enumerate(regions):
        values = sample.maps[region.contrast][:, region.voxels]
        filled = np.where(np.isnan(values), np.nanmean(values[train], axis=0), values)
        means[:, column] = filled.mean(axis=1, dtype=np.float64)
    return means


def _clusters(
    contrast: int, z: NDArray[np.float32], sample: PredictionData, settings: PredictSettings
) -> list[Region]:
    """The clusters that are large enough, or have no volume to judge by; largest first."""
    labels = label_clusters(z, -float(ndtri(settings.voxel_p / 2)), sample.neighbours)
    inside = np.flatnonzero(labels)
    by_label = inside[np.argsort(labels[inside], kind="stable")]
    clusters = np.split(by_label, np.flatnonzero(np.diff(labels[by_label])) + 1)
    return [
        Region(contrast, int(np.sign(z[voxels[0]])), voxels)
        for voxels in sorted(clusters, key=len, reverse=True)
        if len(voxels) and not sample.volume(voxels) < settings.min_cluster_ul
    ]


def _usable_covariates(covariates: NDArray[np.float64], is_case: NDArray[np.bool_]) -> list[int]:
    """A rare level that only controls have, say, would make the fit fail in every voxel."""
    usable: list[int] = []
    for index in range(len(covariates)):
        if fit_logistic(covariates[None, [*usable, index]], is_case).converged[0]:
            usable.append(index)
    return usable


def _fit_voxels(
    maps: NDArray[np.float32],
    train: Rows,
    covariates: NDArray[np.float64],
    is_case: NDArray[np.bool_],
    n_cpus: int,
) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    n_contrasts, _, n_voxels = maps.shape
    z = np.zeros((n_contrasts, n_voxels), np.float32)
    status = np.full(n_voxels, NOT_COVERED, np.uint8)
    n_with_map = [sum(not np.isnan(rows[person]).all() for person in train) for rows in maps]
    max_missing = len(train) - MIN_COVERAGE * np.array(n_with_map)[:, None]
    size = max(CHUNK_VALUES // (n_contrasts * len(train)), 1)

    def fit_chunk(start: int) -> None:
        values = maps[:, train, start : start + size]
        (covered,) = (np.isnan(values).sum(axis=1) <= max_missing).all(axis=0).nonzero()
        own = standardise(values.take(covered, axis=2), slice(None)).transpose(2, 0, 1)
        fit = fit_logistic(own, is_case, covariates)
        z[:, start + covered] = np.nan_to_num(fit.z[:, 1 : 1 + n_contrasts]).T
        status[start + covered] = fit.status

    with ThreadPoolExecutor(n_cpus) as pool:
        list(pool.map(fit_chunk, range(0, n_voxels, size)))
    return z, status
