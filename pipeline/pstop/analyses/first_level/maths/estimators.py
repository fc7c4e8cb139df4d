"""Estimates that allow for the shape terms, as one set of weights on the volumes for all voxels.

They solve Henderson's mixed-model equations under a reference noise. Being linear, they commute
with averaging over an ROI, and what any brain leaks into them is known exactly.
"""

import math
from collections.abc import Iterable

import numpy as np

from pstop.analyses.first_level.maths.courses import KNOTS
from pstop.analyses.first_level.maths.design import Design, RunFrame, with_rows
from pstop.analyses.first_level.maths.noise import Candidates, Whitener
from pstop.analyses.first_level.maths.regressors import TRIAL_TYPES
from pstop.analyses.first_level.maths.shape_terms import LAGS, OWN_MODULATOR_SCALE, Term
from pstop.common.arrays import Floats

# Noise that is typical of fMRI: this share decays with this time constant, and the rest is white.
_SLOW_SHARE, _SLOW_SECONDS = 0.56, 3.9
_COURSE_SCALE = 2  # on the prior SDs; without jitter, less would flatten a fast go response


class Estimators:
    """The weights of one design. Each row, times a voxel's series, is an estimate."""

    def __init__(self, design: Design) -> None:
        self._design = design
        # The shape terms hold the derivatives already, and at less cost than free columns.
        self._fixed = ~design.is_derivative | (not design.settings.is_guarded)
        for name in design.slopes:
            self._fixed |= design.contrasts[name] != 0
        self._space = design.space_of(self._fixed)
        columns = np.hstack([self._space.basis, design.shape_columns])
        self._whiteners = [
            (Whitener(reference_noise(run, design.settings.noise), run.censored), rows)
            for run, rows in with_rows(design.runs)
        ]
        for run, (whitener, rows) in zip(design.runs, self._whiteners, strict=True):
            columns[rows] = whitened(columns[rows], run, whitener)
        self._columns = columns
        self._gram = columns.T @ columns

    def slopes(self) -> Floats:
        """(`design.slopes`, volumes). Only a guarded design's slopes allow for the shape terms."""
        design = self._design
        rows_by_prior: dict[tuple[float, ...], list[int]] = {}
        wanted = np.zeros((len(design.slopes), len(self._gram)))
        for row, name in enumerate(design.slopes):
            weights = design.contrasts[name]
            wanted[row, : self._space.rank] = self._space.on_basis(weights)
            asked = {design.regressors[index] for index in np.flatnonzero(weights)}
            rows_by_prior.setdefault(self._prior_scales(asked), []).append(row)
        estimators = np.zeros((len(wanted), len(self._columns)))
        for scales, rows in rows_by_prior.items():
            estimators[rows] = self._solve(wanted[rows], scales)
        return estimators

    def _prior_scales(self, asked: set[str]) -> tuple[float, ...]:
        """For each term, a factor on its prior SD; 0 leaves it out."""
        settings, terms = self._design.settings, self._design.terms
        if not settings.is_guarded:
            return (0,) * len(terms)
        scale = OWN_MODULATOR_SCALE if asked & set(settings.modulators) else 1
        return tuple(0 if term.rival_of & asked else scale for term in terms)

    def courses(self) -> Floats:
        """(N_STORED, volumes): each trial type's response at `KNOTS`, or NaN if it has none."""
        design, blocks = self._design, []
        for place, kind in enumerate(TRIAL_TYPES):
            weights = design.course_weights.get(kind, np.zeros((len(KNOTS), 1))) * self._fixed
            fixed = [self._space.on_basis(row) for row in weights]
            random = [_height_at_knots(term, place) for term in design.terms]
            blocks.append(np.hstack([fixed, *random]))
        scales = [_COURSE_SCALE if term.by_type else 0 for term in design.terms]
        estimators = self._solve(np.vstack(blocks), scales)
        lacking = [kind not in design.course_weights for kind in TRIAL_TYPES]
        estimators[np.repeat(lacking, len(KNOTS))] = np.nan
        return estimators

    def _solve(self, wanted: Floats, prior_scales: Iterable[float]) -> Floats:
        widths = [self._space.rank, *(term.shapes.shape[1] for term in self._design.terms)]
        scales = np.repeat([np.inf, *prior_scales], widths)
        used = scales > 0
        equations = self._gram[np.ix_(used, used)] + np.diag(scales[used] ** -2)
        solution = np.linalg.solve(equations, wanted[:, used].T)
        estimators = self._columns[:, used] @ solution
        for whitener, rows in self._whiteners:
            whitener.transposed(estimators[rows])
        return np.asarray(estimators.T)


def whitened(columns: Floats, run: RunFrame, whitener: Whitener) -> Floats:
    """One run's columns after whitening by one noise model, without its nuisance regressors."""
    block = np.hstack([columns, run.nuisance_basis])
    whitener.whiten(block, np.array([block.shape[1]]))
    own, nuisance = np.split(block, [columns.shape[1]], axis=1)
    nuisance = np.linalg.qr(nuisance).Q
    return np.asarray(own - nuisance @ (nuisance.T @ own))


def _height_at_knots(term: Term, place: int) -> Floats:
    height = term.by_type[place] if term.by_type else 0
    return height * term.shapes[np.searchsorted(LAGS, KNOTS)]


def reference_noise(run: RunFrame, noise: str) -> Candidates:
    """At a TR of 2 s this is ARMA(0.6, -0.3). Other noise costs precision, and adds no bias."""
    if noise == "ols":
        return Candidates.single()
    ar = math.exp(-run.repetition_time / _SLOW_SECONDS)
    white = 1 - _SLOW_SHARE
    correlation = -white * ar / (_SLOW_SHARE * (1 - ar**2) + white * (1 + ar**2))
    return Candidates.single(ar, 2 * correlation / (1 + math.sqrt(1 - 4 * correlation**2)))
