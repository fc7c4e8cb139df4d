"""A mixed model whose every term is crossed with every column that describes a participant.

Its design has a column for each pair of the two, 100 or more with 21 sites, and is never formed:
all sums run over a participant's trials first, and over participants after that. The estimates
are REML's for a linear model, and those of Laplace's approximation for a logistic one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from pstop.common.arrays import Floats

_GRADIENT_TOLERANCE = 1e-4  # in standard errors, roughly
_NEARLY_CONVERGED = 0.02  # where rounding stops the search first
_SINGULAR = 1e-3
_NUDGE = 1e-3
_LEAST_INFORMATION = 1e-3  # as a share of what there was at the start
_MAX_MODE_STEPS = 50


@dataclass(frozen=True)
class CrossedDesign:
    """Column `b * len(within) + w` is a participant's value b times a trial's value w."""

    within: Floats  # (columns, trials); the first is the intercept
    between: Floats  # (people, columns); likewise
    people: NDArray[np.intp]  # each trial's participant

    def matrix(self) -> Floats:
        """(trials, columns), for a study that is small enough."""
        products = self.between[self.people].T[:, None] * self.within
        return products.reshape(self.between.shape[1] * len(self.within), len(self.people)).T

    def sums(self, values: Floats) -> Floats:
        """(people, within): each participant's sums of each column times `values`."""
        return np.column_stack([self.by_person(column * values) for column in self.within])

    def squares(self, weights: Floats | float = 1.0) -> Floats:
        """(people, within, within): each participant's weighted products of the columns."""
        result = np.empty((len(self.between), len(self.within), len(self.within)))
        for a, b in combinations_with_replacement(range(len(self.within)), 2):
            products = weights * self.within[a] * self.within[b]
            result[:, a, b] = result[:, b, a] = self.by_person(products)
        return result

    def by_person(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.people, values, len(self.between)), np.float64)

    def predict(self, coefficients: Floats) -> Floats:
        """For each trial, from (people, within)."""
        pairs = zip(self.within, coefficients.T, strict=True)
        return np.asarray(sum(column * own[self.people] for column, own in pairs))

    def total(self, squares: Floats, people: NDArray[np.intp] | slice = slice(None)) -> Floats:
        """Participants' (within, within) matrices, as one over all the design's columns."""
        between, size = self.between[people], self.between.shape[1] * len(self.within)
        spread = between[:, None, :, None] * squares[people][:, :, None, :]
        return np.tensordot(between, spread, (0, 0)).reshape(size, size)


@dataclass(frozen=True)
class CrossedFit:
    """Scores and information are each participant's, with their random effects at the mode."""

    design: CrossedDesign
    coefficients: Floats
    scores: Floats  # (people, within)
    information: Floats  # (people, within, within)
    converged: bool
    singular: bool
    covariance: Callable[[], Floats]  # for independent participants

    def block_covariance(self, blocks: NDArray[np.intp]) -> Floats:
        """A jackknife over blocks of participants, with one Newton step in place of each refit."""
        total = self.design.total(self.information)
        ridge = 1e-10 * np.diag(np.diag(total))  # for a column that lies wholly in one block
        steps = []
        for own in np.split(np.argsort(blocks, kind="stable"), np.cumsum(np.bincount(blocks))[:-1]):
            score = (self.design.between[own].T @ self.scores[own]).ravel()
            others = total + ridge - self.design.total(self.information, own)
            steps.append(np.linalg.solve(others, score))
        return np.asarray((len(steps) - 1) * np.atleast_2d(np.cov(steps, rowvar=False, bias=True)))


def fit_crossed(
    design: CrossedDesign, response: Floats, slopes: Sequence[int], *, is_binary: bool
) -> CrossedFit:
    """The intercept, and the columns of `within` among `slopes`, vary between participants."""
    effects = _RandomEffects(design, slopes)
    model = (_Logistic if is_binary else _Linear)(design, response, effects)
    best, converged = _minimise(model.loss, model.start)
    model.loss(best)
    converged = converged and model.is_determined()
    singular = effects.is_singular(best[: len(effects.start)])
    coefficients, scores, information = model.state
    return CrossedFit(
        design,
        coefficients,
        scores,
        information,
        converged,
        singular,
        partial(model.covariance, best),
    )


class _RandomEffects:
    """Their covariance is root @ root.T; the search moves the root's lower triangle."""

    def __init__(self, design: CrossedDesign, slopes: Sequence[int]) -> None:
        varying = np.array([0, *slopes])
        rows, self._columns = np.tril_indices(len(varying))
        self._rows, self._shape = varying[rows], (len(design.within), len(varying))
        # A step of one is then about a standard error, whatever the units and the sample.
        self._root_n = np.sqrt(len(design.between))
        self._units = 1 / (self._root_n * np.sqrt((design.within**2).mean(axis=1))[self._rows])
        self._is_diagonal = rows == self._columns
        self.start = 0.5 * self._root_n * self._is_diagonal

    def root(self, values: Floats) -> Floats:
        root = np.zeros(self._shape)
        root[self._rows, self._columns] = values * self._units
        return root

    def gradient(self, by_root: Floats) -> Floats:
        return np.asarray(by_root[self._rows, self._columns] * self._units)

    def is_singular(self, values: Floats) -> bool:
        return bool(np.abs(values[self._is_diagonal]).min() < _SINGULAR * self._root_n)


def _absorb(squares: Floats, root: Floats) -> tuple[Floats, float]:
    """Each participant's covariance of standardised effects, and what they add to the loss."""
    curvature = np.eye(root.shape[1]) + root.T @ squares @ root
    return np.asarray(np.linalg.inv(curvature)), float(np.linalg.slogdet(curvature)[1].sum() / 2)


class _Linear:
    """The restricted likelihood, with the coefficients and the residual variance profiled out."""

    def __init__(self, design: CrossedDesign, response: Floats, effects: _RandomEffects) -> None:
        self._design, self._effects, self.start = design, effects, effects.start
        self._mean = response.mean()  # taken out, so that sums of squares keep their digits
        centred = response - self._mean
        self._squares, self._sums = design.squares(), design.sums(centred)
        self._response_squares = centred @ centred
        self._df = len(response) - design.between.shape[1] * len(design.within)

    def loss(self, values: Floats) -> tuple[float, Floats]:
        design, root, squares = self._design, self._effects.root(values), self._squares
        inverse, penalty = _absorb(squares, root)
        spread = root @ inverse @ root.T
        taken = _times(spread, self._sums)
        information = squares - squares @ spread @ squares
        sums = self._sums - _times(squares, taken)
        total, target = design.total(information), (design.between.T @ sums).ravel()
        covariance = np.linalg.inv(total)
        coefficients = covariance @ target
        left = self._response_squares - (self._sums * taken).sum() - target @ coefficients
        variance = max(left, 1e-12 * self._response_squares) / self._df
        n_between, n_within = design.between.shape[1], len(design.within)
        scores = sums - _times(information, design.between @ coefficients.reshape(n_between, -1))
        halfway = design.between @ covariance.reshape(n_between, -1)
        own = np.einsum(
            "pabc,pb->pac", halfway.reshape(-1, n_within, n_between, n_within), design.between
        )
        slope = (information - information @ own @ information).sum(axis=0)
        slope -= scores.T @ scores / variance
        coefficients[0] += self._mean
        self.state = coefficients, scores / variance, information / variance
        loss = penalty + (np.linalg.slogdet(total)[1] + self._df * np.log(variance)) / 2
        return loss, self._effects.gradient(slope @ root)

    def is_determined(self) -> bool:
        return True

    def covariance(self, _best: Floats) -> Floats:
        return np.asarray(np.linalg.inv(self._design.total(self.state[2])))


class _Logistic:
    """Laplace's approximation, over the random effects' root and then the coefficients."""

    def __init__(self, design: CrossedDesign, response: Floats, effects: _RandomEffects) -> None:
        self._design, self._response, self._effects = design, response, effects
        root = effects.root(effects.start)
        self._modes = np.zeros((len(design.between), root.shape[1]))
        self._sizes = np.sqrt((design.within**2).mean(axis=1))
        squares = design.squares(response.var())
        information = squares - squares @ root @ _absorb(squares, root)[0] @ root.T @ squares
        # The coefficients also move in steps of a standard error.
        self._steps = np.linalg.inv(np.linalg.cholesky(design.total(information))).T
        self.start = np.concatenate([effects.start, np.zeros(len(self._steps))])

    def loss(self, values: Floats) -> tuple[float, Floats]:
        design, n_own = self._design, len(self._effects.start)
        root, coefficients = self._effects.root(values[:n_own]), self._steps @ values[n_own:]
        fixed = design.between @ coefficients.reshape(design.between.shape[1], -1)
        for _ in range(_MAX_MODE_STEPS):
            log_odds = design.predict(fixed + self._modes @ root.T)
            chance = special.expit(log_odds)
            weights = chance * (1 - chance)
            squares, scores = design.squares(weights), design.sums(self._response - chance)
            inverse, penalty = _absorb(squares, root)
            step = _times(inverse, scores @ root - self._modes)
            if np.abs(step).max() < 1e-8:
                break
            change = np.abs(step @ root.T) @ self._sizes  # of the log odds; large steps overshoot
            self._modes = self._modes + step / np.maximum(change, 1)[:, None]
        spread = root @ inverse @ root.T
        self.state = coefficients, scores, squares - squares @ spread @ squares
        loss = np.logaddexp(0, log_odds).sum() - self._response @ log_odds
        loss += penalty + (self._modes**2).sum() / 2
        # The penalty depends on the weights, both directly and through the modes.
        leverages = sum(
            column * design.predict(spread[:, row]) for row, column in enumerate(design.within)
        )
        pull = design.sums(weights * (chance - 0.5) * leverages)
        shift = _times(inverse, pull @ root)
        whole = scores + pull - _times(squares, shift @ root.T)
        by_root = whole.T @ self._modes + scores.T @ shift - (squares @ root @ inverse).sum(axis=0)
        by_steps = self._steps.T @ (design.between.T @ whole).ravel()
        return float(loss), -np.concatenate([self._effects.gradient(by_root), by_steps])

    def is_determined(self) -> bool:
        """Where outcomes can be predicted perfectly, the estimates grow without end."""
        information = self._steps.T @ self._design.total(self.state[2]) @ self._steps
        return bool(np.linalg.eigvalsh(information)[0] > _LEAST_INFORMATION)

    def covariance(self, best: Floats) -> Floats:
        """From the whole curvature, as lme4's is; the information alone gives too small a one."""
        centre, n_own = self.loss(best)[1], len(self._effects.start)
        slopes = [self.loss(best + _NUDGE * axis)[1] - centre for axis in np.eye(len(best))]
        curvature = (np.array(slopes) + np.transpose(slopes)) / (2 * _NUDGE)
        inverse = np.linalg.pinv(curvature, rtol=1e-6, hermitian=True)[n_own:, n_own:]
        return np.asarray(self._steps @ inverse @ self._steps.T)


def _minimise(loss: Callable[[Floats], tuple[float, Floats]], start: Floats) -> tuple[Floats, bool]:
    options: Any = {"gtol": _GRADIENT_TOLERANCE, "ftol": 1e-14, "maxcor": 30, "maxfun": 400}
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return found.x, bool(np.abs(found.jac).max() < _NEARLY_CONVERGED)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("pab,pb->pa", matrices, vectors))
