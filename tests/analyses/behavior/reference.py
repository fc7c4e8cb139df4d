"""Slow, plain versions of the learners, written straight from their definitions."""

import numpy as np


def beta_mixture(is_stop, alpha, prior_mean, prior_scale):
    """P(stop) from one Beta density per possible last change point."""
    a0, b0 = prior_mean * prior_scale, (1 - prior_mean) * prior_scale
    weights, a, b = np.ones(1), np.array([a0]), np.array([b0])
    beliefs = []
    for stop in map(int, is_stop):
        beliefs.append(weights @ (a / (a + b)))
        weights = weights * (a if stop else b) / (a + b)
        weights = np.append(alpha * weights / weights.sum(), 1 - alpha)
        a, b = np.append(a + stop, a0), np.append(b + (1 - stop), b0)
    return np.array(beliefs)
