"""The rearrangements of residuals that make up a null distribution."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.group.maths.design import GroupDesign, Term

Scheme = Literal["signs", "labels"]


@dataclass(frozen=True)
class Arrangements:
    """All arrangements but the observed one, or else a random sample of them.

    An arrangement is a row of signs, one for each person or block, or a row that gives each person
    a row of the design. Random ones are cut from draws for the whole study, so that a person is
    treated alike in every test, whoever else is in it.
    """

    scheme: Scheme
    columns: NDArray[np.intp]  # this test's people or blocks, among the study's
    n_columns: int
    n_draws: int
    seed: int
    listed: NDArray[Any] | None = None  # None where they are drawn at random
    n_mirrors: int = 0  # listed ones that are bound to tie with the observed one

    @property
    def count(self) -> int:
        return self.n_draws if self.listed is None else len(self.listed)

    @property
    def smallest_p(self) -> float:
        return (1 + self.n_mirrors) / (1 + self.count)

    def batches(self, size: int) -> Iterator[NDArray[Any]]:
        """The same sequence of arrangements, whatever the size."""
        if self.listed is not None:
            yield from (self.listed[start : start + size] for start in range(0, self.count, size))
            return
        for uniform in self._uniforms(size):
            is_signs = self.scheme == "signs"
            yield _signs(uniform < 0.5) if is_signs else uniform.argsort(axis=1).argsort(axis=1)

    def places_of_draws(self) -> NDArray[np.intp]:
        """The arrangement that each of the study's draws amounts to; -1 for the observed one."""
        if self.listed is None:
            return np.arange(self.n_draws)
        if self.scheme == "labels":
            return self._generator().integers(-1, self.count, self.n_draws)
        bits = 1 << np.arange(len(self.columns))
        numbers = np.concatenate([(uniform < 0.5) @ bits for uniform in self._uniforms(256)])
        return np.asarray(numbers - 1)

    def _uniforms(self, size: int) -> Iterator[NDArray[np.float64]]:
        rng = self._generator()
        for start in range(0, self.n_draws, size):
            shape = min(size, self.n_draws - start), self.n_columns
            yield rng.random(shape).take(self.columns, axis=1)

    def _generator(self) -> np.random.Generator:
        """Labels that followed the signs would make two unrelated tests look like twins."""
        return np.random.default_rng(self.seed if self.scheme == "signs" else [self.seed, 1])


def arrange(design: GroupDesign, term: Term, scheme: Scheme, draws: int, seed: int) -> Arrangements:
    roster, n_units = design.roster or design.units, len(design.units)
    columns = pd.Index(roster).get_indexer(pd.Index(design.units))
    random = Arrangements(scheme, columns, len(roster), draws, seed)
    total = 2**n_units if scheme == "signs" else count_labellings(design.matrix)
    if total > draws:
        return random
    if scheme == "signs":
        flips = (np.arange(1, total)[:, None] >> np.arange(n_units)) & 1
        return replace(random, listed=_signs(flips > 0), n_mirrors=1)
    orders = _other_labellings(design.matrix)
    return replace(random, listed=orders, n_mirrors=_mirrors(design, term, orders))


def count_labellings(matrix: NDArray[np.float64]) -> int:
    """The number of distinct ways to hand the design's rows to the people."""
    counts = np.unique(matrix, axis=0, return_counts=True)[1]
    return math.factorial(len(matrix)) // math.prod(map(math.factorial, counts.tolist()))


def _signs(is_flipped: NDArray[np.bool_]) -> NDArray[np.float32]:
    return 1 - 2 * is_flipped.astype(np.float32)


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
