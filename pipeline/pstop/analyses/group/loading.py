"""Loading a sample's maps within a budget of cores and memory."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.group.maps_store import stored_maps
from pstop.analyses.group.maths.design import GroupDesign, Term
from pstop.analyses.group.maths.sample import Rows, Sample, Workers
from pstop.analyses.group.maths.weights import precisions
from pstop.analyses.group.settings import GroupSettings
from pstop.common.progress import Progress
from pstop.common.resources import Resources

Item = TypeVar("Item")
Result = TypeVar("Result")
Reader = Callable[[str, str], NDArray[np.float32]]  # a person, and "effect" or "variance"

_BASE_BYTES = 450e6  # the interpreter, its libraries, and one term's results
_THREAD_BYTES = 120e6


@dataclass(frozen=True)
class Loader:
    """Gives half the free memory to the maps, which otherwise go to disk, and half to draws."""

    pool: Executor
    resources: Resources
    scratch: Path | None
    progress: Progress

    @property
    def _share(self) -> float:
        free = self.resources.mem_gb * 1e9 - _BASE_BYTES - _THREAD_BYTES * self.resources.n_cpus
        return max(free / 2, 0.02 * self.resources.mem_gb * 1e9)

    def workers(self, description: str) -> Workers:
        return Workers(
            self.pool,
            min(self._share / 2, 2e9),
            lambda done, total: self.progress(description, done, total),
        )

    def each(
        self, description: str, function: Callable[[Item], Result], items: list[Item]
    ) -> Iterator[Result]:
        """Results in order. Unlike `pool.map`, it runs only a little ahead of its consumer."""
        waiting: deque[Future[Result]] = deque()
        ahead = 2 * self.resources.n_cpus
        for index in range(len(items) + ahead):
            if index < len(items):
                waiting.append(self.pool.submit(function, items[index]))
            if index >= ahead:
                yield waiting.popleft().result()
                self.progress(description, index - ahead + 1, len(items))

    @contextmanager
    def sample(
        self, name: str, read: Reader, design: GroupDesign, n_voxels: int, settings: GroupSettings
    ) -> Iterator[Sample]:
        is_weighted = settings.weighting == "precision"
        budget = self._share / (3 if is_weighted else 1)
        with ExitStack() as stack:

            def load(stat: str) -> Rows:
                maps = self.each(f"Reading {name}", lambda p: read(p, stat), list(design.ids))
                shape = len(design.ids), n_voxels
                return stack.enter_context(stored_maps(maps, shape, budget, self.scratch))

            values, weights = load("effect"), None
            if is_weighted:
                weights = _Precisions(values, load("variance"), design, budget)
            yield Sample(design, values, weights, settings.min_coverage)


class _Precisions:
    """Each tile's weights for a term, kept for its next pass while there is room."""

    def __init__(self, values: Rows, variances: Rows, design: GroupDesign, budget: float) -> None:
        self._values, self._variances, self._design = values, variances, design
        self._last_kept = budget / (4 * len(design.ids))
        self._kept: dict[int, tuple[Term, NDArray[np.float32]]] = {}

    def __call__(self, tile: slice, term: Term) -> NDArray[Any]:
        kept = self._kept.get(tile.start)
        if kept and kept[0] is term:
            return kept[1]
        weights = precisions(self._values[tile], self._variances[tile], self._design, term)
        if tile.stop <= self._last_kept:
            self._kept[tile.start] = term, weights
        return weights
