"""A design with its maps, worked through in tiles of voxels and batches of draws.

Tiles and batches have sizes that follow from the data alone. Cores and memory decide only how
many are in hand at once, so they cannot change a result, even by rounding.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Protocol

import numba
import numpy as np
from numpy.typing import NDArray

from pstop.analyses.group.maths.arrangements import Arrangements
from pstop.analyses.group.maths.blocks import BlockScores, score_blocks
from pstop.analyses.group.maths.clusters import Excursions
from pstop.analyses.group.maths.design import GroupDesign, Term
from pstop.analyses.group.maths.draws import BlockDraws, Hits, LabelDraws, SignDraws
from pstop.analyses.group.maths.projection import Projection, project
from pstop.analyses.group.maths.screen import STRIP, Batch
from pstop.analyses.group.maths.skew import N_PROBES, minds_skew, pooled_skew
from pstop.analyses.group.maths.statistic import Observed, observe
from pstop.common.arrays import Floats, Singles

_TILE_COORDINATES = 8192  # voxels times coordinates
_TILE_VALUES = 400_000  # larger arrays would leave the cache
_BATCH_DRAWS = 512
_BATCH_HITS = 1_000_000
_BYTES_PER_HIT = 9


class Rows(Protocol):
    """A (voxels, people) array, in memory or not, that can be sliced by voxel."""

    def __len__(self) -> int: ...

    def __getitem__(self, voxels: slice, /) -> NDArray[Any]: ...


@dataclass(frozen=True)
class Workers:
    """Threads, the memory that draws may fill, and whom to tell how many draws are done."""

    pool: Executor
    spare_bytes: float = 5e8
    progress: Callable[[int, int], None] = lambda _done, _total: None


@dataclass(frozen=True)
class Sample:
    """Values are NaN where a person has no data; people are in the order of `design.ids`."""

    design: GroupDesign
    values: Rows
    precisions: Callable[[slice, Term], NDArray[Any]] | None = None
    min_coverage: float = 0.0
    # Draws leave each tile's observed statistic here, so that the maps are gone through once.
    _observed: dict[tuple[Term, int], Observed] = field(default_factory=dict, init=False)

    def project(self, tile: slice, term: Term) -> Projection:
        weights = self._weights(tile, term)
        return project(self.values[tile], self.design, term, weights, self.min_coverage)

    def score_blocks(self, tile: slice, term: Term) -> BlockScores:
        weights = self._weights(tile, term)
        return score_blocks(self.values[tile], self.design, term, weights, self.min_coverage)

    def _prepare(self, tile: slice, term: Term) -> Projection | BlockScores:
        return (self.project if self.design.blocks is None else self.score_blocks)(tile, term)

    def _weights(self, tile: slice, term: Term) -> NDArray[Any] | None:
        return None if self.precisions is None else self.precisions(tile, term)

    def tiles(self, term: Term) -> list[slice]:
        if self.design.blocks is None:
            return voxel_tiles(len(self.values), self.design)
        n_sums = max(term.rank, 2)
        return _tiles(len(self.values), n_sums, term.rank * len(self.design.ids))

    def observe(self, term: Term, workers: Workers) -> Observed:
        def observe_tile(tile: slice) -> Observed:
            kept = self._observed.pop((term, tile.start), None)
            return kept or _observe(self._prepare(tile, term))

        found = Observed.join(list(workers.pool.map(observe_tile, self.tiles(term))))
        tested = np.flatnonzero(np.isfinite(found.statistic))
        if minds_skew(self.design, term) and len(tested):
            return found.allowing_for(self._skew(term, tested[:: -(-len(tested) // N_PROBES)]))
        return found

    def _skew(self, term: Term, probes: NDArray[np.intp]) -> float:
        values = np.vstack([self.values[voxel : voxel + 1] for voxel in probes.tolist()])
        if self.precisions is None:
            return pooled_skew(values, self.design, term)
        weights = [
            self.precisions(tile, term)[inside - tile.start]
            for tile in self.tiles(term)
            if len(inside := probes[(probes >= tile.start) & (probes < tile.stop)])
        ]
        return pooled_skew(values, self.design, term, np.vstack(weights))

    def null_maxima(
        self,
        term: Term,
        arrangements: Arrangements,
        p: float,
        measure: Callable[[Excursions], NDArray[Any]],
        workers: Workers,
    ) -> Floats:
        """For each arrangement, the largest `measure` among the voxels with a p below `p`."""
        tiles = self.tiles(term)
        maxima: list[Floats] = []

        def largest(batch: Batch, hits: tuple[Hits, ...]) -> Floats:
            found = _gather(hits, tiles, len(batch))
            return found.largest(measure(found))

        for batches in self._rounds(arrangements, p, len(tiles), workers.spare_bytes):
            done, size = sum(map(len, maxima)), sum(map(len, batches))
            by_tile = []
            for hits in self._draw(term, arrangements, p, batches, workers.pool):
                by_tile.append(hits)
                workers.progress(done + size * (len(by_tile) - 1) // len(tiles), arrangements.count)
            maxima += workers.pool.map(largest, batches, zip(*by_tile, strict=True))
        workers.progress(arrangements.count, arrangements.count)
        return np.concatenate(maxima)

    def _draw(
        self,
        term: Term,
        arrangements: Arrangements,
        p: float,
        batches: list[Batch],
        pool: Executor,
    ) -> Iterator[list[Hits]]:
        def draw_tile(tile: slice) -> list[Hits]:
            voxels = self._prepare(tile, term)
            if (term, tile.start) not in self._observed:
                self._observed[term, tile.start] = _observe(voxels)
            kind = SignDraws if arrangements.scheme == "signs" else LabelDraws
            draws = (
                kind(voxels, self.design, p)
                if isinstance(voxels, Projection)
                else BlockDraws(voxels, p)
            )
            return [draws.hits(batch) for batch in batches]

        return pool.map(draw_tile, self.tiles(term))

    def _rounds(
        self, arrangements: Arrangements, p: float, n_tiles: int, spare_bytes: float
    ) -> Iterator[list[Batch]]:
        """As many batches at a time as leave their hits within the memory."""
        n_hits = p * len(self.values)
        size = int(np.clip(_BATCH_HITS // max(n_hits, 1), 16, _BATCH_DRAWS))
        per_draw = _BYTES_PER_HIT * n_hits + 8 * len(arrangements.columns) + 500 * n_tiles / size
        batches = map(Batch, arrangements.batches(size))
        while chosen := list(islice(batches, max(1, int(spare_bytes / (size * per_draw))))):
            yield chosen


def _observe(voxels: Projection | BlockScores) -> Observed:
    return observe(voxels) if isinstance(voxels, Projection) else voxels.observe()


def voxel_tiles(n_voxels: int, design: GroupDesign) -> list[slice]:
    n_coordinates = sum(len(span) for span in design.spans)
    return _tiles(n_voxels, n_coordinates, sum(span.size for span in design.spans))


def _tiles(n_voxels: int, n_coordinates: int, n_values: int) -> list[slice]:
    """For so many coordinates in each draw, and values to hold, at each voxel."""
    most = min(_TILE_COORDINATES // n_coordinates, _TILE_VALUES // n_values)
    size = STRIP * max(1, most // STRIP)
    return [slice(start, min(start + size, n_voxels)) for start in range(0, n_voxels, size)]


def _gather(hits: tuple[Hits, ...], tiles: list[slice], n_draws: int) -> Excursions:
    """Reorder one batch from tile by tile to draw by draw."""
    draws = np.concatenate([part.draws for part in hits])
    firsts = np.array([tile.start for tile in tiles], np.int32)
    voxels = firsts.repeat([len(part.draws) for part in hits])
    voxels += np.concatenate([part.voxels for part in hits])
    heights = np.concatenate([part.heights for part in hits])
    found = Excursions(
        np.zeros(n_draws + 2, np.int64), np.empty_like(voxels), np.empty_like(heights)
    )
    _deal(draws, voxels, heights, found.starts, found.voxels, found.z)
    return replace(found, starts=found.starts[:-1])


@numba.njit(cache=True, nogil=True)
def _deal(
    draws: NDArray[np.uint16], voxels: NDArray[np.int32], heights: Singles,
    starts: NDArray[np.int64], dealt_voxels: NDArray[np.int32], dealt_heights: Singles,
) -> None:  # fmt: skip
    """A counting sort by draw, which leaves in `starts` where each draw begins."""
    for draw in draws:
        starts[draw + 2] += 1
    for draw in range(2, len(starts)):
        starts[draw] += starts[draw - 1]
    for hit, draw in enumerate(draws):
        place = starts[draw + 1]
        dealt_voxels[place], dealt_heights[place] = voxels[hit], heights[hit]
        starts[draw + 1] = place + 1
