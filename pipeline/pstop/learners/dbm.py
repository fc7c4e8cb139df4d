"""The Dynamic Belief Model, for many sequences at once.

The belief is a mixture with one Beta density for each possible last change point: that is,
the prior times a polynomial in the stop rate. Gauss's rule for the prior integrates such
products exactly, up to a degree of twice its nodes. So the mixture, which grows with every
trial, is carried as a fixed number of weights, and time is linear in the trials.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pstop.common.arrays import Flags, Floats

_FEWEST_NODES = 16
# The error in P(stop) is below the square of the belief's highest polynomial coefficient.
_LARGEST_TAIL = 1e-5
_SEQUENCES_IN_CACHE = 1024


class _Rule(NamedTuple):
    rates: Floats
    weights: Floats
    highest_polynomial: Floats  # the last of the prior's orthonormal polynomials, at each rate


def dbm_belief(is_stop: Flags, alpha: float, prior_mean: float, prior_scale: float) -> Floats:
    """P(stop) before each trial. Both arrays are (sequences, trials).

    >>> dbm_belief(np.array([[False, False, True]]), 0.8, 0.25, 10).round(8)
    array([[0.25      , 0.23181818, 0.21962525]])
    """
    n_trials = is_stop.shape[1]
    if alpha == 1:  # the rate is never redrawn, so the mixture is a single Beta density
        earlier_stops: Floats = np.cumsum(is_stop, axis=1, dtype=np.float64) - is_stop
        return (prior_mean * prior_scale + earlier_stops) / (prior_scale + np.arange(n_trials))
    p_stop = np.empty(is_stop.shape)
    n_nodes = _FEWEST_NODES
    for start in range(0, len(is_stop), _SEQUENCES_IN_CACHE):
        rows = slice(start, start + _SEQUENCES_IN_CACHE)
        while True:
            rule = _gauss_rule(n_nodes, prior_mean, prior_scale)
            p_stop[rows], tail = _filter(is_stop[rows], alpha, rule)
            if tail < _LARGEST_TAIL or 2 * n_nodes > n_trials:
                break
            n_nodes += n_nodes // 2
    return p_stop


def _filter(is_stop: Flags, alpha: float, rule: _Rule) -> tuple[Floats, float]:
    """P(stop), and the largest coefficient that the highest polynomial had in any belief."""
    n_sequences, n_trials = is_stop.shape
    # With a 1 on go trials and a 0 on stop trials, go - r is a rate's likelihood, up to its sign.
    go = np.ascontiguousarray(~is_stop.T, dtype=np.float64)
    rates = rule.rates[:, None]
    belief = np.repeat(rule.weights[:, None], n_sequences, axis=1)
    redrawn = (1 - alpha) * belief
    probes = np.stack([rule.rates, rule.highest_polynomial])
    ones, likelihood = np.ones(len(rates)), np.empty_like(belief)
    readings = np.empty((n_trials, len(probes), n_sequences))
    for trial, reading in zip(go, readings, strict=True):
        np.dot(probes, belief, out=reading)
        belief *= np.subtract(trial, rates, out=likelihood)
        belief *= alpha / ones.dot(belief)  # normalising also undoes the sign
        belief += redrawn
    return readings[:, 0].T, float(np.abs(readings[:, 1]).max(initial=0))


@lru_cache(maxsize=256)
def _gauss_rule(n_nodes: int, mean: float, scale: float) -> _Rule:
    """Gauss-Jacobi nodes and weights. SciPy's import slowly, and overflow on sharp priors."""
    centres, couplings = _recurrence(n_nodes, mean * scale, (1 - mean) * scale)
    rates = np.linalg.eigvalsh(np.diag(centres) + np.diag(couplings[1:], -1)).astype(np.float64)
    # The polynomials' values are kept at unit length, so the tiniest weights stay accurate.
    first, previous, last = np.ones(n_nodes), np.zeros(n_nodes), np.ones(n_nodes)
    for k in range(n_nodes - 1):
        following = ((rates - centres[k]) * last - couplings[k] * previous) / couplings[k + 1]
        length = np.hypot(1, following)
        first, previous, last = first / length, last / length, following / length
    first = np.maximum(first, 1e-150)
    return _Rule(rates, first**2 / (first @ first), last / first)


def _recurrence(n: int, a: float, b: float) -> tuple[Floats, Floats]:
    """The three-term recurrence of the polynomials that are orthonormal under Beta(a, b)."""
    k = np.arange(1.0, n)
    odd = np.append(
        a / (a + b), (k + a) * (k + a + b - 1) / ((2 * k + a + b) * (2 * k + a + b - 1))
    )
    even = np.append(0, k * (k - 1 + b) / ((2 * k - 1 + a + b) * (2 * k - 2 + a + b)))
    return odd + even, np.sqrt(np.append(0, odd[:-1] * even[1:]))
