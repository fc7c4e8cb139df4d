"""ARMA(1,1) noise: choosing each voxel's parameters, and whitening with them.

The noise is y[t] = ar * y[t-1] + e[t] + ma * e[t-1], and runs are independent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.first_level.maths.design import RunFrame, with_rows
from pstop.common.arrays import Flags, Floats

N_LAGS = 6
MIN_EFFECTIVE_DF = 4


@dataclass(frozen=True)
class Candidates:
    """Noise models for voxels to choose from. Voxels that choose alike are solved together."""

    ar: Floats
    ma: Floats

    @classmethod
    def single(cls, ar: float = 0, ma: float = 0) -> Self:
        return cls(np.array([ar], float), np.array([ma], float))

    @classmethod
    def grid(cls) -> Self:
        axes = np.meshgrid(np.r_[0:0.95:0.1, 0.95], np.r_[-0.8:0.85:0.1], indexing="ij")
        ar, ma = (axis.ravel().round(2) for axis in axes)
        # ar = -ma is white noise, needed once. Negative correlation is allowed only at lag 1.
        keep = (ar + ma > 0) | ((ar == 0) & (ma >= -0.3))
        return cls(ar[keep], ma[keep])

    @property
    def variance(self) -> Floats:
        """Of the noise, when e has variance 1."""
        return 1 + (self.ar + self.ma) ** 2 / (1 - self.ar**2)

    def autocorrelation(self, n_lags: int) -> Floats:
        """(lags from 0, candidates)."""
        first = self.ar + self.ma / self.variance
        return np.vstack([np.ones_like(first), first * self.ar ** np.arange(n_lags - 1)[:, None]])


class Whitener:
    """Exact whitening of one run by the Kalman filter, which steps over censored volumes."""

    def __init__(self, candidates: Candidates, censored: Flags) -> None:
        ar, drive = candidates.ar, candidates.ar + candidates.ma
        self._ar = ar
        # The variance of the predicted part, before each volume is seen.
        uncertainty = np.empty((len(censored), len(ar)))
        current, decay, inflow = candidates.variance - 1, ar**2, drive**2
        for volume, is_censored in enumerate(censored.tolist()):
            uncertainty[volume] = current
            explained = 0 if is_censored else (ar * current + drive) ** 2 / (current + 1)
            current = decay * current + inflow - explained
        kept = ~censored[:, None]
        self._gains = kept * (ar * uncertainty + drive) / (uncertainty + 1)
        self._scales = kept * np.sqrt(candidates.variance / (uncertainty + 1))

    def whiten(self, series: NDArray[Any], counts: NDArray[np.intp]) -> None:
        """In place, on (volumes, columns) in which `counts` columns follow each candidate in turn.

        The noise keeps its variance, and censored volumes become zero.
        """
        ar = self._ar.astype(series.dtype).repeat(counts)
        gains, scales = self._gains.astype(series.dtype), self._scales.astype(series.dtype)
        prediction = np.zeros_like(ar)
        for row, gain, scale in zip(series, gains, scales, strict=True):
            row -= prediction
            prediction *= ar
            prediction += gain.repeat(counts) * row
            row *= scale.repeat(counts)

    def transposed(self, columns: Floats) -> None:
        """In place, for one candidate: weights on whitened data become weights on the data."""
        ar, later = float(self._ar[0]), np.zeros(columns.shape[1])
        columns *= self._scales
        for row, gain in zip(columns[::-1], self._gains[::-1, 0].tolist(), strict=True):
            row += gain * later
            later *= ar
            later -= row


class NoiseMatcher:
    """Picks the candidate whose residuals would look most like a voxel's.

    Fitting a design removes slow noise, so residuals understate autocorrelation. Each candidate
    is therefore compared through the autocorrelation that it leaves under this very design.
    """

    def __init__(
        self, candidates: Candidates, runs: Sequence[RunFrame], task_basis: Floats
    ) -> None:
        self._rows = [rows for _, rows in with_rows(runs)]
        transfer = _residual_transfer(runs, task_basis)
        products = transfer @ candidates.autocorrelation(transfer.shape[1])
        self._expected = (products[1:] / products[0]).astype(np.float32)

    def choose(self, residuals: NDArray[np.float32]) -> NDArray[np.intp]:
        """A candidate's index for each column of least-squares residuals."""
        products = np.zeros((N_LAGS + 1, residuals.shape[1]), np.float32)
        for rows in self._rows:
            run = residuals[rows]
            for lag in range(min(N_LAGS + 1, len(run))):
                products[lag] += np.einsum("tv,tv->v", run[lag:], run[: len(run) - lag])
        observed = products[1:] / np.maximum(products[0], np.finfo(np.float32).tiny)
        closeness = observed.T @ self._expected
        closeness -= (self._expected**2).sum(axis=0) / 2
        return np.asarray(closeness.argmax(axis=1))


def balancing_weights(
    signal: NDArray[np.float32], runs: Sequence[RunFrame], task_basis: NDArray[np.float32]
) -> Floats:
    """Run weights that equalise the median voxel's noise, from signal without nuisance."""
    lengths = [len(run.censored) for run in runs]
    starts = np.cumsum([0, *lengths[:-1]])
    run_df = [(~run.censored).sum() - run.nuisance_basis.shape[1] for run in runs]
    weights = np.ones(len(runs))
    # A shared fit spreads a noisy run's noise to the others, so the first estimate falls short.
    for _ in range(3):
        by_volume = weights.repeat(lengths)[:, None].astype(np.float32)
        basis, weighted = np.linalg.qr(task_basis * by_volume).Q, signal * by_volume
        energy = np.add.reduceat((weighted - basis @ (basis.T @ weighted)) ** 2, starts)
        df = run_df - np.add.reduceat((basis**2).sum(axis=1), starts)
        if df.min() < 1 or not energy.size or not (typical := np.median(energy, axis=1)).all():
            break
        sds = np.sqrt(typical / df)
        weights *= np.median(sds) / sds
    return weights


def unit_variances(candidates: Candidates, runs: Sequence[RunFrame], estimators: Floats) -> Floats:
    """(estimators, candidates): the variance of weighted sums of volumes, for noise of SD 1."""
    size = max(len(run.censored) for run in runs)
    power = sum(np.abs(np.fft.rfft(estimators[:, r], 2 * size)) ** 2 for _, r in with_rows(runs))
    lagged_products = np.fft.irfft(power, 2 * size)[:, :size]
    lagged_products[:, 1:] *= 2
    return np.asarray(lagged_products @ candidates.autocorrelation(size))


def effective_df(
    candidates: Candidates, runs: Sequence[RunFrame], task_basis: Floats, estimators: Floats
) -> Floats:
    """(contrasts, candidates): Satterthwaite's df for a variance that rests on estimated noise.

    A contrast's variance is the noise spectrum, averaged over the frequencies that the contrast
    uses. Whittle's information, from the frequencies that the design leaves in the residuals,
    says how well that average is known. The residual df alone gives about 6% false positives.
    """
    most = residual_df(runs, task_basis)
    if len(candidates.ar) == 1:
        return np.full((len(estimators), 1), float(most))
    size = max(len(run.censored) for run in runs)
    used, left = np.zeros((size, len(estimators))), np.zeros(size)
    for run, rows in with_rows(runs):
        fitted = np.hstack([task_basis[rows], run.nuisance_basis])
        used += np.abs(np.fft.fft(estimators.T[rows], size, axis=0)) ** 2
        left += (~run.censored).sum() - (np.abs(np.fft.fft(fitted, size, axis=0)) ** 2).sum(axis=1)

    ar, ma = candidates.ar[:, None], candidates.ma[:, None]
    cosine = np.cos(2 * np.pi * np.arange(size) / size)
    ar_part, ma_part = 1 - 2 * ar * cosine + ar**2, 1 + 2 * ma * cosine + ma**2
    # The log spectrum's slopes in its level, ar and ma: (candidates, 3, frequencies).
    slopes = np.stack([np.ones_like(ar_part), (cosine - ar) / ar_part, (cosine + ma) / ma_part], 1)
    shares = (ma_part / ar_part)[:, :, None] * used
    gradient = slopes @ (shares / shares.sum(axis=1, keepdims=True))
    covariance = np.linalg.pinv((slopes * left / size) @ slopes.mT, rtol=1e-10, hermitian=True)
    df = 1 / np.einsum("gic,gij,gjc->cg", gradient, covariance, gradient)
    return np.asarray(np.clip(df, MIN_EFFECTIVE_DF, most))


def residual_df(runs: Sequence[RunFrame], task_basis: Floats) -> int:
    free = sum(int((~run.censored).sum()) - run.nuisance_basis.shape[1] for run in runs)
    return max(1, free - int(task_basis.shape[1]))


def _residual_transfer(runs: Sequence[RunFrame], task_basis: Floats) -> Floats:
    """(residual lags, noise lags): how much each noise autocovariance adds to each lagged product.

    With residual maker R = K - QQ' (K keeps uncensored volumes) and the symmetric lag matrix S,
    the expected product is trace(RSR Cov), so the weights are the sums of the diagonals of RSR.
    Only blocks within a run matter, and their diagonal sums are cross-correlations of columns.
    """
    longest = max(len(run.censored) for run in runs)
    transfer = np.zeros((N_LAGS + 1, longest))
    for lag in range(N_LAGS + 1):
        task_gram = sum(task_basis[r].T @ _lagged(task_basis[r], lag) for _, r in with_rows(runs))
        for run, rows in with_rows(runs):
            kept = (~run.censored[:, None]).astype(float)
            basis = np.hstack([task_basis[rows], run.nuisance_basis])
            shifted = _lagged(basis, lag) * kept
            gram = basis.T @ shifted
            gram[: task_basis.shape[1], : task_basis.shape[1]] = task_gram
            transfer[lag, : len(kept)] += _diagonal_sums(basis, basis @ gram - 2 * shifted)
            if lag < longest:
                transfer[lag, lag] += (kept * _lagged(kept, lag)).sum()
    return transfer


def _lagged(columns: Floats, lag: int) -> Floats:
    """The mean of the columns shifted forwards and shifted backwards."""
    padded = np.zeros((len(columns) + 2 * lag, columns.shape[1]))
    padded[lag : lag + len(columns)] = columns
    return (padded[: len(columns)] + padded[2 * lag :]) / 2


def _diagonal_sums(left: Floats, right: Floats) -> Floats:
    """The entries of `left @ right.T`, summed by their distance from the main diagonal."""
    size = 2 * len(left)
    spectrum = np.fft.rfft(left, size, axis=0) * np.fft.rfft(right, size, axis=0).conj()
    sums = 2 * np.fft.irfft(spectrum.real.sum(axis=1), size)[: len(left)]
    sums[0] /= 2
    return sums
