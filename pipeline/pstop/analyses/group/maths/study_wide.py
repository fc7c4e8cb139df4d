"""One family-wise error rate over several maps and sets of regions that share their draws.

Each draw gets a p-value within each test, and its smallest over the tests is the study's null
(Westfall and Young's minimum p). Tests that are near twins rank the draws alike, and count as
little more than one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.group.maths.arrangements import Arrangements
from pstop.common.arrays import Floats
from pstop.common.pvalues import exceedance

_ROUNDING = 1e-5  # of single precision: a draw that mirrors the data must tie with them


@dataclass(frozen=True)
class Null:
    """One test's largest measure in each of the study's draws, under one scheme."""

    maxima: Floats  # in the test's own arrangements, then in the observed one
    drawn: NDArray[np.intp]  # for each of the study's draws, its place in `maxima`

    @classmethod
    def of(cls, maxima: Floats, observed: float, arrangements: Arrangements) -> Self:
        return cls(np.append(maxima, observed), arrangements.places_of_draws())

    def rarity_of_draws(self) -> Floats:
        n_as_large = np.rint(exceedance(self.maxima, self.maxima) * (len(self.maxima) + 1)) - 1
        return self._rarity(self.maxima, n_as_large / len(self.maxima))[self.drawn]

    def rarity(self, scores: NDArray[Any]) -> Floats:
        return self._rarity(scores * (1 - _ROUNDING), exceedance(scores, self.maxima[:-1]))

    def _rarity(self, scores: NDArray[Any], p: Floats) -> Floats:
        """Rises as p falls. Among equal p, it is higher for a score further out in its own null.

        Without that, no p-value could be below the number of tests over the number of draws.
        """
        middle, high = np.quantile(self.maxima, [0.5, 0.9])
        excess = np.maximum(scores - middle, 0) / (high - middle if high > middle else 1)
        return np.asarray((1 + 0.25 * excess / (1 + excess) / len(self.maxima)) / p)


class StudyNull:
    """From each primary test's nulls: one, or two where it must pass both kinds of draw."""

    def __init__(self, tests: Sequence[Sequence[Null]]) -> None:
        self._rarest = [
            np.sort(np.max([_under(scheme, test).rarity_of_draws() for test in tests], axis=0))
            for scheme in range(max(map(len, tests), default=0))
        ]

    def p_values(self, test: Sequence[Null], scores: NDArray[Any]) -> Floats:
        """For the scores of clusters or regions in one of the tests."""
        p = []
        for scheme, rarest in enumerate(self._rarest):
            rarity = _under(scheme, test).rarity(scores)
            p.append((1 + len(rarest) - np.searchsorted(rarest, rarity)) / (1 + len(rarest)))
        return np.asarray(np.max(p, axis=0))


def _under(scheme: int, test: Sequence[Null]) -> Null:
    return test[min(scheme, len(test) - 1)]
