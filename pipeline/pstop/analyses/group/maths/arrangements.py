"""The rearrangements of residuals that make up a null distribution."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.group.maths.design import GroupDesign, Term

Scheme = Literal["signs", "labels"]


@dataclass(frozen=True)
class Arrangements:
    """All arrangements but the observed one, or else a random sample of them.

    An arrangement is a row of signs, or a row that gives each person a row of the design.
    """

    scheme: Scheme
    n_people: int
    count: int
    seed: int
    listed: NDArray[Any] | None  # None where they are drawn at random
    n_mirrors: int = 0  # listed ones that are bound to tie with the observed one

    @property
    def smallest_p(self) -> float:
        return (1 + self.n_mirrors) / (1 + self.count)

    def batches(self, size: int) -> Iterator[NDArray[Any]]:
        """The same sequence of arrangements, whatever the size."""
        rng = np.random.default_rng(self.seed)
        for start in range(0, self.count, size):
            if self.listed is not None:
                yield self.listed[start : start + size]
                continue
            uniform = rng.random((min(size, self.count - start), self.n_people))
            yield _signs(uniform < 0.5) if self.scheme == "signs" else np.argsort(uniform, axis=1)


def arrange(design: GroupDesign, term: Term, scheme: Scheme, draws: int, seed: int) -> Arrangements:
    n_people = len(design.ids)
    total = 2**n_people if scheme == "signs" else count_labellings(design.matrix)
    if total > draws:
        return Arrangements(scheme, n_people, draws, seed, None)
    if scheme == "signs":
        flips = (np.arange(1, total)[:, None] >> np.arange(n_people)) & 1
        return Arrangements(scheme, n_people, total - 1, seed, _signs(flips > 0), n_mirrors=1)
    orders = _other_labellings(design.matrix)
    return Arrangements(scheme, n_people, total - 1, seed, orders, _mirrors(design, term, orders))


def count_labellings(matrix: NDArray[np.float64]) -> int:
    """The number of distinct ways to hand the design's rows to the people."""
    counts = np.unique(matrix, axis=0, return_counts=True)[1]
    return math.factorial(len(matrix)) // math.prod(map(math.factorial, counts.tolist()))


def _signs(is_flipped: NDArray[np.bool_]) -> NDArray[np.float32]:
    return np.where(is_flipped, np.float32(-1), np.float32(1))


def _other_labellings(matrix: NDArray[np.float64]) -> NDArray[np.intp]:
    kinds = np.unique(matrix, axis=0, return_inverse=True)[1].ravel()
    orders = np.full((1, len(matrix)), -1)
    for kind in range(kinds.max() + 1):
        rows = np.flatnonzero(kinds == kind)
        free = np.nonzero(orders < 0)[1].reshape(len(orders), -1)
        choices = np.array(list(combinations(range(free.shape[1]), len(rows))))
        orders = np.repeat(orders, len(choices), axis=0)
        np.put_along_axis(orders, free[:, choices].reshape(len(orders), -1), rows, axis=1)
    return np.asarray(orders[(kinds[orders] != kinds).any(axis=1)])


def _mirrors(design: GroupDesign, term: Term, orders: NDArray[np.intp]) -> int:
    """How many orders give the observed test again, as swapping two equal groups does."""
    basis = np.linalg.qr(design.columns_for(term).T)[0]
    is_same = np.ones(len(orders), bool)
    for part in (basis, basis[:, -term.rank :]):
        is_same &= ((part.T @ part[orders]) ** 2).sum(axis=(1, 2)) > part.shape[1] - 1e-9
    return int(is_same.sum())
