"""Generalised least squares for both GLMs at once, in one pass over the voxels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.first_level.maths.design import Design, RunFrame, with_rows
from pstop.analyses.first_level.maths.estimators import Estimators
from pstop.analyses.first_level.maths.noise import (
    Candidates,
    NoiseMatcher,
    Whitener,
    balancing_weights,
    effective_df,
    residual_df,
    unit_variances,
)
from pstop.analyses.first_level.maths.subspace import Subspace
from pstop.common.arrays import Floats, Singles


@dataclass(frozen=True)
class Estimates:
    """Results with voxels on the last axis. They mean nothing where a voxel is not `valid`."""

    effect: Singles  # (contrasts, voxels), in percent signal change, or the series' own units
    variance: Singles
    z: Singles
    noise: Singles  # (3, voxels): SD in percent, ar, ma
    valid: NDArray[np.bool_]  # varies, and has a mean above its SD in every run
    courses: Singles  # (N_STORED, voxels), for `time_courses`; NaN for a trial type that has none


class Glm:
    """Designs that share their runs, and the weight of each run."""

    def __init__(
        self,
        designs: Sequence[Design],
        noise: Literal["arma", "ols"] = "arma",
        run_weights: Floats | None = None,
    ) -> None:
        self._designs, self._noise, self._runs = designs, noise, designs[0].runs
        self._run_weights = np.ones(len(self._runs)) if run_weights is None else run_weights
        self.contrasts = tuple(name for design in designs for name in design.contrasts)
        # Preparing is most of a small fit's time, and is wasted if the weights will change.
        self._is_balanced = run_weights is not None or len(self._runs) == 1 or noise == "ols"
        self._fitter = self._prepare() if self._is_balanced else None

    def balanced(self, sample: Singles) -> "Glm":
        """The model with each run weighted by its noise level in a sample of voxels.

        Without this a noisy run counts as much as a quiet one, and the variance of a term that
        rests mostly on one run is wrong.
        """
        if self._is_balanced:
            return self
        signal, valid = _percent_change_without_nuisance(sample, self._runs, self._run_weights)
        span = Subspace.of(np.hstack([design.space.basis for design in self._designs])).basis
        weights = balancing_weights(signal[:, valid], self._runs, span.astype(np.float32))
        return Glm(self._designs, self._noise, weights)

    def fit(self, series: Singles) -> Estimates:
        """Fit raw signal, given as (volumes of all runs, voxels)."""
        self._fitter = self._fitter or self._prepare()
        signal, valid = _percent_change_without_nuisance(series, self._runs, self._run_weights)
        return self._fitter.fit(signal, valid)

    def _prepare(self) -> "_Fitter":
        return _Fitter([each.weighted(self._run_weights) for each in self._designs], self._noise)


class _Fitter:
    """Weighted designs, prepared for every candidate noise model."""

    def __init__(self, designs: Sequence[Design], noise: Literal["arma", "ols"]) -> None:
        self._runs = with_rows(designs[0].runs)
        self._candidates = Candidates.grid() if noise == "arma" else Candidates.single()
        guarded, courses = _fixed_weights(designs)
        self._fixed_weights = np.vstack([guarded, courses], dtype=np.float32)
        self._n_guarded = len(guarded)
        # All designs are solved within their joint span, so the data are projected only once.
        # It holds the guarded estimates too, or their own errors would count as noise.
        spans = [*(design.space.basis for design in designs), guarded.T]
        task_basis = Subspace.of(np.hstack(spans)).basis
        self._task_basis = task_basis.astype(np.float32)
        self._matcher = NoiseMatcher(self._candidates, designs[0].runs, task_basis)
        self._whitened = [
            _WhitenedRun(run, task_basis[rows], self._candidates) for run, rows in self._runs
        ]
        gram = np.sum([run.task_gram for run in self._whitened], axis=0)
        self._solvers: list[_Solver | _GuardedSolver] = [
            _Solver(design, task_basis, gram, self._candidates)
            for design in designs
            if design.unguarded
        ]
        solved = [name for design in designs for name in design.unguarded]
        if len(guarded):
            runs = designs[0].runs
            self._solvers.append(_GuardedSolver(guarded, runs, task_basis, gram, self._candidates))
            solved += [name for design in designs for name in design.guarded]
        self._rows = [solved.index(name) for design in designs for name in design.contrasts]
        self._readout = np.concatenate([solver.readout for solver in self._solvers], axis=1)

    def fit(self, signal: Singles, valid: NDArray[np.bool_]) -> Estimates:
        guarded, courses = np.split(self._fixed_weights @ signal, [self._n_guarded])
        residuals = self._task_basis @ (self._task_basis.T @ signal)
        residuals -= signal
        choice = self._matcher.choose(residuals)
        order = np.argsort(choice.astype(np.int16), kind="stable")
        signal = signal.take(order, axis=1, out=residuals, mode="clip")
        counts = np.bincount(choice, minlength=len(self._candidates.ar))
        energy, readout = self._project(signal, counts)

        edges = accumulate((solver.readout.shape[1] for solver in self._solvers), initial=0)
        solved = []
        for solver, (first, last) in zip(self._solvers, pairwise(edges), strict=True):
            effect, fitted = np.split(readout[first:last], [solver.n_effects])
            if isinstance(solver, _GuardedSolver):
                effect = guarded.take(order, axis=1)
            solved.append((effect, *solver.errors.judge(effect, fitted, energy, counts)))
        effect, variance, z, noise_sd = (np.vstack(parts) for parts in zip(*solved, strict=True))
        effect, variance, z = effect[self._rows], variance[self._rows], z[self._rows]
        parameters = np.array([self._candidates.ar, self._candidates.ma], np.float32).repeat(
            counts, axis=1
        )
        restore = np.empty_like(order)
        restore[order] = np.arange(len(order))
        valid &= energy[restore] > 0
        results = (effect, variance, z, np.vstack([noise_sd[0], parameters]))
        effect, variance, z, noise = (part.take(restore, axis=1) * valid for part in results)
        return Estimates(effect, variance, z, noise, valid, courses)

    def _project(self, signal: Singles, counts: NDArray[np.intp]) -> tuple[Singles, Singles]:
        """Whiten voxels, sorted by candidate, and give their energy and the solvers' readout."""
        edges = pairwise(accumulate(counts.tolist(), initial=0))
        groups = [(index, slice(*edge)) for index, edge in enumerate(edges) if counts[index]]
        n_task, n_voxels = self._task_basis.shape[1], signal.shape[1]
        energy, scores = np.zeros(n_voxels, np.float32), np.zeros((n_task, n_voxels), np.float32)
        for (_, rows), run in zip(self._runs, self._whitened, strict=True):
            block = signal[rows]
            run.whitener.whiten(block, counts)
            projected = _multiply_by_group(run.projector, block, groups)
            scores += projected[:n_task]
            energy += _sum_of_squares(block) - _sum_of_squares(projected[n_task:])
        return energy, _multiply_by_group(self._readout, scores, groups)


def _percent_change_without_nuisance(
    series: Singles, runs: Sequence[RunFrame], run_weights: Floats
) -> tuple[Singles, NDArray[np.bool_]]:
    signal = np.empty(series.shape, np.float32)
    valid = np.ones(series.shape[1], bool)
    for (run, rows), weight in zip(with_rows(runs), run_weights.tolist(), strict=True):
        kept = ~run.censored
        # Measuring from one volume keeps float32 precise, and a constant voxel exactly zero.
        reference = series[rows][kept.argmax()]
        block = np.subtract(series[rows], reference, out=signal[rows])
        block[run.censored] = 0
        mean = reference + (kept / kept.sum()).astype(np.float32) @ block
        nuisance = run.nuisance_basis.astype(np.float32)
        block -= nuisance @ (nuisance.T @ block)
        if not run.has_baseline:
            valid &= block.any(axis=0)
            block *= weight
            continue
        # A percentage of a mean near zero is arbitrarily large, and would swamp an ROI.
        valid &= mean > np.sqrt(_sum_of_squares(block) / int(kept.sum()))
        block *= 100 * weight / np.where(valid, mean, np.inf)
    return signal, valid


def contrast_variances(design: Design, ar: float = 0, ma: float = 0) -> dict[str, float]:
    """Each contrast's sampling variance, under ARMA(1,1) noise of variance 1."""
    noise, basis = Candidates.single(ar, ma), design.space.basis
    variances: dict[str, float] = {}
    if design.unguarded:
        runs = [_WhitenedRun(run, basis[rows], noise) for run, rows in with_rows(design.runs)]
        solver = _Solver(design, basis, np.sum([run.task_gram for run in runs], axis=0), noise)
        variances |= zip(design.unguarded, solver.errors.variances[:, 0].tolist(), strict=True)
    if design.guarded:
        guarded = unit_variances(noise, design.runs, Estimators(design).slopes())
        variances |= zip(design.guarded, guarded[:, 0].tolist(), strict=True)
    return {name: variances[name] for name in design.contrasts}


def _fixed_weights(designs: Sequence[Design]) -> tuple[Floats, Floats]:
    """The estimators of the guarded contrasts, and of the first design's time courses."""
    first = Estimators(designs[0])
    guarded = [np.zeros((0, len(designs[0].task)))]
    for design in designs:
        if design.guarded:
            guarded.append((first if design is designs[0] else Estimators(design)).slopes())
    return np.vstack(guarded), first.courses()


def t_to_z(t: Singles, df: Singles) -> Singles:
    """The z with the same tail probability, by Hill's (1970) expansion."""
    a = df - 0.5
    b = 48 * a**2
    y = a * np.log1p(t * t / df)
    correction = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + b)
    return np.asarray(np.copysign(((correction + y + 3) / b + 1) * np.sqrt(y), t))


class _WhitenedRun:
    """One run's columns under every candidate; arrays have candidates on the first axis."""

    def __init__(self, run: RunFrame, task_basis: Floats, candidates: Candidates) -> None:
        self.whitener = Whitener(candidates, run.censored)
        columns = np.hstack([task_basis, run.nuisance_basis])
        n_candidates, (n_volumes, n_columns) = len(candidates.ar), columns.shape
        tiled = np.tile(columns, n_candidates)
        self.whitener.whiten(tiled, np.full(n_candidates, n_columns))
        whitened = tiled.reshape(n_volumes, n_candidates, n_columns).transpose(1, 2, 0)
        task, nuisance = np.split(np.ascontiguousarray(whitened), [task_basis.shape[1]], axis=1)
        nuisance = _inverse_root(nuisance @ nuisance.mT) @ nuisance
        task = task - (task @ nuisance.mT) @ nuisance
        self.task_gram = task @ task.mT
        self.projector = np.concatenate([task, nuisance], axis=1, dtype=np.float32)


class _Solver:
    """One design's results, from scores on a task basis that contains it."""

    def __init__(
        self, design: Design, task_basis: Floats, gram: Floats, candidates: Candidates
    ) -> None:
        own = design.space.basis.T @ task_basis
        root = _inverse_root(own @ gram @ own.T)
        contrasts = design.unguarded_on_basis @ root.mT
        orthonormal = root @ own
        self.readout = np.concatenate([contrasts @ orthonormal, orthonormal], 1, dtype=np.float32)
        self.n_effects = len(design.unguarded)
        basis = design.space.basis
        self.errors = _Errors(
            (contrasts**2).sum(axis=2).T,
            residual_df(design.runs, basis),
            effective_df(candidates, design.runs, basis, design.unguarded_on_basis @ basis.T),
        )


class _GuardedSolver:
    """The errors of estimates with fixed weights, from the residuals of the whole task basis."""

    n_effects = 0  # of the readout, which holds only what was fitted

    def __init__(
        self,
        estimators: Floats,
        runs: Sequence[RunFrame],
        task_basis: Floats,
        gram: Floats,
        candidates: Candidates,
    ) -> None:
        self.readout = _inverse_root(gram).astype(np.float32)
        self.errors = _Errors(
            unit_variances(candidates, runs, estimators),
            residual_df(runs, task_basis),
            effective_df(candidates, runs, task_basis, estimators),
        )


@dataclass(frozen=True)
class _Errors:
    variances: Floats  # (contrasts, candidates), for noise of variance 1
    residual_df: int
    effective_df: Floats  # (contrasts, candidates)

    def judge(
        self, effect: Singles, fitted: Singles, energy: Singles, counts: NDArray[np.intp]
    ) -> tuple[Singles, Singles, Singles]:
        """The effects' variances, their z values, and the noise SD."""
        # The floor is float32's resolution; it matters only for data without noise.
        unexplained = np.maximum(energy - _sum_of_squares(fitted), 1e-7 * energy + 1e-20)
        noise_variance = unexplained / self.residual_df
        variance = self.variances.astype(np.float32).repeat(counts, axis=1) * noise_variance
        df = self.effective_df.astype(np.float32).repeat(counts, axis=1)
        return variance, t_to_z(effect / np.sqrt(variance), df), np.sqrt(noise_variance)


def _multiply_by_group(
    matrices: Singles, columns: Singles, groups: list[tuple[int, slice]]
) -> Singles:
    product = np.empty((matrices.shape[1], columns.shape[1]), np.float32)
    for index, members in groups:
        np.matmul(matrices[index], columns[:, members], out=product[:, members])
    return product


def _inverse_root(gram: Floats) -> Floats:
    return np.asarray(np.linalg.inv(np.linalg.cholesky(gram)), float)


def _sum_of_squares(columns: Singles) -> Singles:
    return np.asarray(np.einsum("tv,tv->v", columns, columns))
