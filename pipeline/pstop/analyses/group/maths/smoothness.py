"""Spatial autocorrelation of residuals, and cluster sizes in Gaussian noise that shares it."""

from collections.abc import Iterable
from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from pstop.analyses.group.maths.clusters import Excursions, cluster_sizes
from pstop.analyses.group.settings import Autocorrelation
from pstop.common.arrays import Floats
from pstop.errors import InputError
from pstop.spaces.base import Neighbours

_REACH_MM = 30  # the longest distance that is fitted, and the padding against wrap-around
_FIELDS_PER_BATCH = 16
_DRAWS_PER_BATCH = 128


def gaussian(fwhm: float) -> Autocorrelation:
    """The autocorrelation of white noise smoothed with a Gaussian kernel of this width."""
    return Autocorrelation(a=1, b=fwhm / np.sqrt(4 * np.log(2)), c=1)


def equivalent_fwhm(model: Autocorrelation) -> float:
    """The Gaussian kernel whose noise falls to a correlation of one half at the same distance."""
    distances = np.linspace(0, 200, 20_001)
    half = distances[np.argmin(np.abs(_correlation(distances, model.a, model.b, model.c) - 0.5))]
    return float(np.sqrt(2) * half)


def estimate_autocorrelation(
    residuals: Iterable[NDArray[Any]], mask: NDArray[np.bool_], voxel_sizes: Floats
) -> Autocorrelation:
    """Fit the model to standardised residual maps, which are NaN where a person has no data."""
    from scipy.optimize import least_squares  # slow to import, and seldom needed

    box, distances = _periodic_box(mask, voxel_sizes)

    def power(values: NDArray[Any]) -> Floats:
        volume = np.zeros(box.shape, np.float32)
        volume[box] = values
        return np.asarray(np.abs(fft.rfftn(volume)) ** 2, np.float64)

    spectra: Any = 0
    for row in residuals:
        spectra = spectra + np.stack([power(np.nan_to_num(row)), power(np.isfinite(row))])
    products, pairs = fft.irfftn(spectra, box.shape, axes=(1, 2, 3))
    reach = max(_REACH_MM, voxel_sizes.max())
    is_used = (distances > 0) & (distances <= reach) & (pairs > 0.05 * pairs.max())
    if not is_used.any():
        raise InputError("The mask is too small to estimate smoothness. Set group.smoothness.")
    radii, shell = np.unique(distances[is_used].round(3), return_inverse=True)
    measured = np.bincount(shell, products[is_used]) / np.bincount(shell, pairs[is_used])
    measured /= products.flat[0] / pairs.flat[0]
    # Near neighbours decide cluster sizes, and are far outnumbered by distant ones.
    weights = np.sqrt(np.bincount(shell)) / radii**1.5

    def misfit(terms: Floats) -> Floats:
        return np.asarray(weights * (_correlation(radii, *terms) - measured))

    a, b, c = least_squares(
        misfit,
        [0.5, min(radii[0], 50), min(2 * radii[0], 50)],
        bounds=([0, 0.1, 0.1], [1, 100, 100]),
    ).x
    return Autocorrelation(a=a, b=b, c=c)


def simulate_largest_clusters(
    model: Autocorrelation,
    mask: NDArray[np.bool_],
    voxel_sizes: Floats,
    neighbours: Neighbours,
    *,
    threshold: float,
    draws: int,
    seed: int,
    pool: Executor,
) -> Floats:
    """The largest cluster of |z| > threshold in each of `draws` Gaussian fields."""
    box, distances = _periodic_box(mask, voxel_sizes)
    spectrum = np.maximum(fft.fftn(_correlation(distances, model.a, model.b, model.c)).real, 0)
    amplitudes = np.sqrt(spectrum / spectrum.sum()).astype(np.float32)

    def two_fields(rng: np.random.Generator) -> NDArray[np.float32]:
        noise = rng.standard_normal((*box.shape, 2), np.float32).view(np.complex64)[..., 0]
        field = fft.fftn(noise * amplitudes, overwrite_x=True)[box]
        return np.stack([field.real, field.imag])

    def batch(start: int) -> Floats:
        # Any unit-length mixture of independent fields is such a field too, and costs no FFT.
        rng = np.random.default_rng([seed, start])
        fields = np.concatenate([two_fields(rng) for _ in range(_FIELDS_PER_BATCH // 2)])
        mixtures = rng.standard_normal((_DRAWS_PER_BATCH // 16, 16, len(fields)), np.float32)
        mixtures /= np.linalg.norm(mixtures, axis=2, keepdims=True)
        found = [Excursions.of_maps(part @ fields, threshold) for part in mixtures]
        return np.concatenate([each.largest(cluster_sizes(each, neighbours)) for each in found])

    return np.concatenate(list(pool.map(batch, range(0, draws, _DRAWS_PER_BATCH))))[:draws]


def _correlation(distances: Floats, a: float, b: float, c: float) -> Floats:
    return a * np.exp(-(distances**2) / (2 * b**2)) + (1 - a) * np.exp(-distances / c)


def _periodic_box(mask: NDArray[np.bool_], voxel_sizes: Floats) -> tuple[NDArray[np.bool_], Floats]:
    """The mask in a box with room to spare, and each voxel's distance from the box's origin."""
    indices = np.argwhere(mask)
    indices -= indices.min(axis=0)
    needed = indices.max(axis=0) + 1 + np.ceil(_REACH_MM / voxel_sizes).astype(int)
    box = np.zeros([fft.next_fast_len(int(length), real=True) for length in needed], bool)
    box[tuple(indices.T)] = True
    x, y, z = (fft.fftfreq(n) * n * size for n, size in zip(box.shape, voxel_sizes, strict=True))
    return box, np.sqrt(x[:, None, None] ** 2 + y[:, None] ** 2 + z**2)
