"""BOLD volumes: planted responses, drift and motion artefacts, on smooth ARMA(1,1) noise.

Arrays are indexed by (volume, z, y, x), the order in which NIfTI stores them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pstop.analyses.simulation.maths.motion import MILLIMETRES, framewise_displacement
from pstop.analyses.simulation.settings import NoiseSettings
from pstop.common.arrays import Floats, Singles

_FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
_JERK_MM = 0.9
_CHUNK_VALUES = 2**19


@dataclass(frozen=True)
class Phantom:
    """The box of voxels that holds signal."""

    baseline: Singles  # (z, y, x)
    regions: Singles  # (effects, z, y, x): 1 inside each planted sphere
    voxel_size: float
    # Where the elements form no grid: from white noise, as (fields, elements), to smooth noise.
    smooth: Callable[[Singles], Singles] | None = None


class SmoothNoise:
    """Gaussian fields whose variance is 1 in every voxel, at the edges too."""

    def __init__(self, phantom: Phantom, fwhm: float, rng: np.random.Generator) -> None:
        self._shape = phantom.baseline.shape
        self._rng, self._smooth = rng, phantom.smooth
        sigma = max(fwhm / _FWHM_PER_SIGMA / phantom.voxel_size, 1e-3)
        lengths = () if phantom.smooth else self._shape
        self._kernels = [_gaussian_matrix(length, sigma) for length in lengths]

    def draw(self, count: int) -> Singles:
        """Independent fields, as (count, voxels)."""
        z, y, x = self._shape
        if self._smooth:
            return self._smooth(self._rng.standard_normal((count, z * y * x), np.float32))
        along_z, along_y, along_x = self._kernels
        fields = self._rng.standard_normal((count * z * y, x), np.float32) @ along_x.T
        fields = along_y @ fields.reshape(count * z, y, x)
        return (along_z @ fields.reshape(count, z, y * x)).reshape(count, -1)


def simulate_bold(
    phantom: Phantom,
    responses: Floats,
    motion: Floats,
    noise: NoiseSettings,
    rng: np.random.Generator,
) -> Iterator[Singles]:
    """A run in chunks of volumes.

    `responses` are (slices, volumes, effects), with one slice if all are taken at once, and
    `motion` is (volumes, 6).
    """
    fields = SmoothNoise(phantom, noise.fwhm, rng)
    artefacts = _artefact_courses(motion, noise)
    # With centred courses the baseline is the voxel's mean, which percent signal change refers to.
    artefacts = (artefacts - artefacts.mean(axis=0)).astype(np.float32)
    responses = (responses - responses.mean(axis=1, keepdims=True)).astype(np.float32)
    z, y, x = phantom.baseline.shape
    regions = phantom.regions.reshape(-1, z, y * x).swapaxes(0, 1)
    patterns = fields.draw(artefacts.shape[1])
    size = max(4, _CHUNK_VALUES // phantom.baseline.size)
    chunks = np.split(np.arange(len(motion)), range(size, len(motion), size))
    one_percent = phantom.baseline.ravel() / 100
    for chunk, percent in zip(chunks, _arma(fields, list(map(len, chunks)), noise), strict=True):
        percent += artefacts[chunk] @ patterns
        by_slice = percent.reshape(len(chunk), z, y * x).swapaxes(0, 1)
        by_slice += responses[:, chunk] @ regions
        percent += 100
        percent *= one_percent
        yield percent.reshape(-1, *phantom.baseline.shape)


def _artefact_courses(motion: Floats, noise: NoiseSettings) -> Floats:
    """Linear and quadratic drift, signal that follows head position, and spikes at jerks."""
    time = np.linspace(-1, 1, len(motion))
    displacement = framewise_displacement(motion)
    return np.column_stack(
        [
            noise.drift * time,
            noise.drift * time**2 / 2,
            noise.motion * motion * MILLIMETRES,
            noise.motion * np.where(displacement > _JERK_MM, displacement, 0),
        ]
    )


def _arma(fields: SmoothNoise, sizes: list[int], noise: NoiseSettings) -> Iterator[Singles]:
    """Stationary from the first volume: a value is its innovation plus what the past carries."""
    ar, ma = noise.ar, noise.ma
    carried_variance = (ar + ma) ** 2 / (1 - ar**2)
    innovation_sd = noise.sd / (1 + carried_variance) ** 0.5
    carried = fields.draw(1)[0] * np.float32(innovation_sd * carried_variance**0.5)
    for size in sizes:
        chunk = fields.draw(size)
        chunk *= innovation_sd
        for volume in chunk:
            from_innovation = ma * volume
            volume += carried
            carried = ar * volume + from_innovation
        yield chunk


def _gaussian_matrix(length: int, sigma: float) -> Singles:
    distances = np.subtract.outer(np.arange(length), np.arange(length)) / sigma
    # Tails are cut, since denormal numbers make matrix products slow.
    weights = np.where(np.abs(distances) < 5, np.exp(-(distances**2) / 2), 0)
    return np.asarray(weights / np.linalg.norm(weights, axis=1, keepdims=True), np.float32)
