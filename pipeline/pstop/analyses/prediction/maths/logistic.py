"""Many robust logistic regressions at once (Cantoni and Ronchetti's quasi-likelihood estimator).

With a 0/1 outcome the Pearson residual is either exp(-eta/2) or -exp(eta/2), so the expectations
of Huber's function have two terms, and the estimating equation is a weighted logistic score:

    sum of w (y - p) x = 0,    w = min(c s, p) + min(c s, 1 - p),    s = sqrt(p (1 - p))

An infinite c makes w = 1, which is maximum likelihood.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numba import njit
from numpy.typing import NDArray

from pstop.common.arrays import Floats
from pstop.common.display import describe

HUBER_C = 1.345
CHUNK_VALUES = 200_000  # callers pass about this many values at once, which fit in the CPU's cache
_NO_CLIPPING = 1e100
# The limits and the relative tolerance are those of R's glm and glmrob.
_MAX_START_STEPS = 25
_MAX_ROBUST_STEPS = 50
_TOLERANCE = 1e-4
_MAX_LOG_ODDS_CHANGE = 0.01  # unlike the relative tolerance, this holds in any units
_MIN_PIVOT = 1e-11
_LANES = 16  # people who are all zeros fill up to a multiple, so that no SIMD loop has a slow end

# Reordered sums let the loops over participants use SIMD; NaN keeps its meaning.
_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


class Status(IntEnum):
    """How a fit ended."""

    CONVERGED = 0
    SEPARATED = 1  # the predictors split the outcomes perfectly, so no estimate exists
    NOT_CONVERGED = 2
    SINGULAR = 3  # a predictor is constant, collinear with the others, or not finite


@dataclass(frozen=True)
class LogisticFit:
    """`coef` and `se` are (..., 1 + predictors), intercept first, and NaN unless converged."""

    coef: Floats
    se: Floats
    status: NDArray[np.uint8]

    __repr__ = describe

    @property
    def z(self) -> Floats:
        return self.coef / self.se

    @property
    def converged(self) -> NDArray[np.bool_]:
        return np.asarray(self.status == Status.CONVERGED)


def fit_logistic(
    x: NDArray[np.floating], is_case: NDArray[np.bool_], shared: Floats | None = None
) -> LogisticFit:
    """Regress `is_case` on each matrix in `x` (fits, predictors, participants).

    `shared` (predictors, participants) holds further predictors that are the same in every fit.
    """
    n_fits, n_own, n_people = x.shape
    shared = np.empty((0, n_people)) if shared is None else shared
    n_predictors = n_own + len(shared)
    design = np.zeros((n_fits, n_predictors + 1, _LANES * -(-n_people // _LANES)))
    filled, outcomes = design[..., :n_people], np.zeros(design.shape[2])
    filled[:, 0], filled[:, 1 : 1 + n_own], filled[:, 1 + n_own :] = 1, x, shared
    outcomes[:n_people] = is_case
    coef, se = np.zeros((2, n_fits, n_predictors + 1))
    status = np.empty(n_fits, np.uint8)
    rows = np.empty((4, len(outcomes)))
    squares = np.empty((2, n_predictors + 1, n_predictors + 1))
    vectors = np.empty((2, n_predictors + 1))
    _fit_each(design, outcomes, n_people, coef, se, status, rows, squares, vectors)
    failed = status != Status.CONVERGED
    coef[failed] = se[failed] = np.nan
    return LogisticFit(coef, se, status)


@_kernel
def _fit_each(
    designs: Floats, y: Floats, n_people: int, coef: Floats, se: Floats,
    status: NDArray[np.uint8], rows: Floats, squares: Floats, vectors: Floats,
) -> None:  # fmt: skip
    """`rows`, `squares` and `vectors` are scratch space, so that no fit allocates."""
    for fit in range(len(designs)):
        x, beta = designs[fit], coef[fit]
        for i in range(len(y)):
            rows[0, i] = 0.0
        # The robust equation can have several roots. Like R, start from maximum likelihood.
        steps = _iterate(
            x, y, n_people, _NO_CLIPPING, _MAX_START_STEPS, beta, rows, squares[0], vectors[0]
        )
        if steps <= 0:
            status[fit] = Status.SINGULAR.value if steps == 0 else Status.SEPARATED.value
            continue
        steps = _iterate(
            x, y, n_people, HUBER_C, _MAX_ROBUST_STEPS, beta, rows, squares[0], vectors[0]
        )
        is_done = steps > 0 and _sandwich(x, n_people, rows, squares, vectors, se[fit])
        status[fit] = Status.CONVERGED.value if is_done else Status.NOT_CONVERGED.value


@_kernel
def _iterate(
    x: Floats, y: Floats, n_people: int, c: float, max_steps: int, beta: Floats,
    rows: Floats, information: Floats, step: Floats,
) -> int:  # fmt: skip
    """Fisher scoring, updating `beta` and the log odds in `rows[0]`.

    Returns the number of steps taken, negated if they did not converge.
    """
    eta, weight, residual, change = rows[0], rows[1], rows[2], rows[3]
    for done in range(max_steps):
        for i in range(len(y)):
            p, q, s = _moments(eta[i])
            w = min(c * s, p) + min(c * s, q)
            weight[i] = w * p * q
            residual[i] = w * (y[i] * q - (1.0 - y[i]) * p)
            change[i] = 0.0
        _weighted_gram(x, weight, information)
        if not _cholesky(information):
            return -done
        _project(x, residual, step)
        _solve(information, step)
        size = step_size = squared_change = 0.0
        for j in range(len(beta)):
            move = step[j]
            size += beta[j] * beta[j]
            step_size += move * move
            beta[j] += move
            for i in range(len(y)):
                change[i] += move * x[j, i]
        for i in range(len(y)):
            eta[i] += change[i]
            squared_change += change[i] * change[i]
        is_small = step_size <= _TOLERANCE * _TOLERANCE * max(size, 1e-20)
        if is_small and squared_change < _MAX_LOG_ODDS_CHANGE * _MAX_LOG_ODDS_CHANGE * n_people:
            return done + 1
    return -max_steps


@_kernel
def _sandwich(
    x: Floats, n_people: int, rows: Floats, squares: Floats, vectors: Floats, se: Floats
) -> bool:
    """The roots of the diagonal of M⁻¹ Q M⁻¹, where Q is the second moment of the score."""
    eta, weight, second, first = rows[0], rows[1], rows[2], rows[3]
    information, spread, column, shift = squares[0], squares[1], vectors[0], vectors[1]
    for i in range(len(eta)):
        p, q, s = _moments(eta[i])
        if_case, if_control = min(HUBER_C * s, q), min(HUBER_C * s, p)
        weight[i] = (if_case + if_control) * p * q
        first[i] = p * if_case - q * if_control
        second[i] = p * if_case * if_case + q * if_control * if_control
    _weighted_gram(x, weight, information)
    _weighted_gram(x, second, spread)
    _project(x, first, shift)
    if not _cholesky(information):
        return False
    for term in range(len(se)):
        for j in range(len(se)):
            column[j] = 1.0 if j == term else 0.0
        _solve(information, column)
        total = centre = 0.0
        for j in range(len(se)):
            centre += column[j] * shift[j]
            for k in range(j + 1):
                total += (1.0 if j == k else 2.0) * column[j] * spread[j, k] * column[k]
        se[term] = math.sqrt(total - centre * centre / n_people)
    return True


@_kernel
def _moments(eta: float) -> tuple[float, float, float]:
    """p, 1 - p and the standard deviation, at the given log odds.

    A call to exp would keep the loops from using SIMD. Here exp(eta / 2) is a Padé approximant of
    exp(eta / 128) squared six times, good to 1e-12 wherever p can be told from 0 and 1. A tighter
    limit on eta, such as R's 30, would let diverging fits come to rest against it.
    """
    t = min(max(eta, -300.0), 300.0) * (1 / 128)
    t2 = t * t
    even = 30240.0 + t2 * (3360.0 + t2 * 30.0)
    odd = t * (15120.0 + t2 * (420.0 + t2))
    root_odds = (even + odd) / (even - odd)
    for _ in range(6):
        root_odds *= root_odds
    q = 1.0 / (1.0 + root_odds * root_odds)
    return root_odds * root_odds * q, q, root_odds * q


@_kernel
def _weighted_gram(x: Floats, weight: Floats, out: Floats) -> None:
    """The lower triangle of x diag(weight) xᵀ, in blocks of three by three that share loads."""
    last = len(x) - 1
    for a in range(0, len(x), 3):
        b, c = min(a + 1, last), min(a + 2, last)
        for d in range(0, a + 1, 3):
            e, f = min(d + 1, last), min(d + 2, last)
            ad = ae = af = bd = be = bf = cd = ce = cf = 0.0
            for i in range(len(weight)):
                left = weight[i] * x[a, i]
                ad, ae, af = ad + left * x[d, i], ae + left * x[e, i], af + left * x[f, i]
                left = weight[i] * x[b, i]
                bd, be, bf = bd + left * x[d, i], be + left * x[e, i], bf + left * x[f, i]
                left = weight[i] * x[c, i]
                cd, ce, cf = cd + left * x[d, i], ce + left * x[e, i], cf + left * x[f, i]
            out[a, d], out[a, e], out[a, f] = ad, ae, af
            out[b, d], out[b, e], out[b, f] = bd, be, bf
            out[c, d], out[c, e], out[c, f] = cd, ce, cf


@_kernel
def _project(x: Floats, values: Floats, out: Floats) -> None:
    for j in range(len(x)):
        total = 0.0
        for i in range(len(values)):
            total += x[j, i] * values[i]
        out[j] = total


@_kernel
def _cholesky(matrix: Floats) -> bool:
    """Factor the lower triangle in place, with reciprocals on the diagonal. False if singular."""
    for j in range(len(matrix)):
        pivot = matrix[j, j]
        for k in range(j):
            total = matrix[j, k]
            for m in range(k):
                total -= matrix[j, m] * matrix[k, m]
            matrix[j, k] = total * matrix[k, k]
            pivot -= matrix[j, k] * matrix[j, k]
        if not pivot > _MIN_PIVOT * matrix[j, j]:
            return False
        matrix[j, j] = 1.0 / math.sqrt(pivot)
    return True


@_kernel
def _solve(factor: Floats, vector: Floats) -> None:
    """Solve in place, given the result of `_cholesky`."""
    for j in range(len(vector)):
        total = vector[j]
        for k in range(j):
            total -= factor[j, k] * vector[k]
        vector[j] = total * factor[j, j]
    for j in range(len(vector) - 1, -1, -1):
        total = vector[j]
        for k in range(j + 1, len(vector)):
            total -= factor[k, j] * vector[k]
        vector[j] = total * factor[j, j]
