"""The data of one prediction analysis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pstop.spaces.base import Elements, Neighbours

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class PredictionData:
    """Outcomes, covariates and maps, as they were measured. NaN marks what a person lacks."""

    is_case: NDArray[np.bool_]  # (participants,)
    covariates: NDArray[np.float64]  # (participants, covariates)
    maps: NDArray[np.float32]  # (contrasts, participants, elements)
    elements: Elements
    blocks: Rows | None = None  # each participant's, where they are not independent

    @cached_property
    def neighbours(self) -> Neighbours:
        return self.elements.neighbours()

    def blocks_of(self, rows: Rows) -> Rows | None:
        """The blocks of some participants, numbered afresh from 0."""
        return None if self.blocks is None else np.unique(self.blocks[rows], return_inverse=True)[1]

    def volume(self, columns: Rows) -> float:
        """Of some elements, in microlitres; NaN where they have no size."""
        unit = self.elements.space.unit_volume or np.nan
        return float(self.elements.sizes[columns].sum()) * unit


def standardise(values: NDArray[np.floating], train: Rows | slice) -> NDArray[np.float64]:
    """Z-scores of (..., participants, variables) by the mean and SD of the `train` rows alone.

    A missing value becomes 0, the training mean. So does a variable that is constant in training.

    >>> standardise(np.array([[1.0], [2.0], [3.0], [np.nan], [9.0]]), slice(4)).ravel()
    array([-1.,  0.,  1.,  0.,  7.])
    """
    is_missing = ~np.isfinite(values)
    scores = values.astype(np.float64)
    scores[is_missing] = 0
    counts = np.maximum((~is_missing[..., train, :]).sum(axis=-2, keepdims=True), 1)
    mean = scores[..., train, :].sum(axis=-2, keepdims=True) / counts
    scores -= mean
    scores[is_missing] = 0
    seen = scores[..., train, :]
    squares = np.einsum("...ij,...ij->...j", seen, seen)[..., None, :]
    sd = np.sqrt(squares / np.maximum(counts - 1, 1))
    scores *= np.divide(1, sd, out=np.zeros_like(sd), where=sd > 1e-12 * np.abs(mean))
    return scores
