"""The space that a design spans, so that redundant columns do no harm."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pstop.common.arrays import Floats

_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Subspace:
    """An orthonormal basis of some columns, and the way back to their coefficients."""

    basis: Floats  # (volumes, rank)
    _singular_values: Floats
    _directions: Floats  # (rank, columns)
    _scales: Floats

    @classmethod
    def of(cls, columns: Floats, scales: Floats | None = None) -> Self:
        """A direction counts if it is not tiny beside `scales`, by default the columns' lengths."""
        lengths = np.linalg.norm(columns, axis=0) if scales is None else scales
        lengths = np.where(lengths > 0, lengths, 1)
        basis, singular_values, directions = np.linalg.svd(columns / lengths, full_matrices=False)
        rank = int((singular_values > _TOLERANCE).sum())
        return cls(basis[:, :rank], singular_values[:rank], directions[:rank], lengths)

    @property
    def rank(self) -> int:
        return int(self.basis.shape[1])

    def can_estimate(self, weights: Floats) -> bool:
        scaled = weights / self._scales
        unexplained = scaled - self._directions.T @ (self._directions @ scaled)
        return bool(np.linalg.norm(unexplained) <= 1e-5 * np.linalg.norm(scaled))

    def on_basis(self, weights: Floats) -> Floats:
        """The same contrast, as weights on the coefficients of `basis`."""
        return self._directions @ (weights / self._scales) / self._singular_values
