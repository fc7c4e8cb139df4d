"""The covariance of a mixed model's fixed effects, where participants come in blocks."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pstop.common.arrays import Floats

_NEWTON_STEPS = 8


def block_covariance(
    response: Floats,
    design: Floats,
    random: Floats,
    people: NDArray[np.integer],
    blocks: NDArray[np.integer],
    coefficients: Floats,
    variance: float | None,
) -> Floats:
    """A jackknife over blocks, with one Newton step in place of each refit.

    `design` is (trials, columns), and `random` holds the columns of the random effects, scaled so
    that those are standard normal. `people` numbers each trial's participant, and `blocks` each
    participant's block. `variance` is that of the residuals, or None for a logistic model.
    """
    trials, fixed = _members(people), design @ coefficients

    def contributions() -> Iterator[tuple[Floats, Floats]]:
        for members in _members(blocks):
            parts = [
                _contribution(response[rows], design[rows], random[rows], fixed[rows], variance)
                for rows in (trials[person] for person in members)
            ]
            scores, informations = zip(*parts, strict=True)
            yield np.sum(scores, axis=0), np.sum(informations, axis=0)

    # Two passes, since a matrix for each of thousands of blocks would fill the memory.
    total = np.zeros((design.shape[1],) * 2)
    for _, information in contributions():
        total += information
    ridge = 1e-10 * np.diag(np.diag(total))  # for a column that lies wholly in one block
    steps = [np.linalg.solve(total - own + ridge, score) for score, own in contributions()]
    return np.asarray((len(steps) - 1) * np.atleast_2d(np.cov(steps, rowvar=False, bias=True)))


def _members(codes: NDArray[np.integer]) -> list[NDArray[np.intp]]:
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def _contribution(
    response: Floats, design: Floats, random: Floats, fixed: Floats, variance: float | None
) -> tuple[Floats, Floats]:
    """One participant's score and information, with their random effects at the mode."""
    effects = np.zeros(random.shape[1])
    for _ in range(_NEWTON_STEPS if variance is None else 2):
        predicted = fixed + random @ effects
        if variance is None:
            chance = special.expit(predicted)
            residuals, weights = response - chance, chance * (1 - chance)
        else:
            residuals, weights = (
                (response - predicted) / variance,
                np.full(len(fixed), 1 / variance),
            )
        weighted = random.T * weights
        curvature = weighted @ random + np.eye(len(effects))
        step = np.linalg.solve(curvature, random.T @ residuals - effects)
        effects += step if variance else step / max(1, np.abs(step).max())
    overlap = weighted @ design
    information = (design.T * weights) @ design - overlap.T @ np.linalg.solve(curvature, overlap)
    return design.T @ residuals, information
