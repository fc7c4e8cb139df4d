"""Runs whose files keep each element's series together. They are smoothed as they are fitted."""

from collections.abc import Sequence

import numpy as np

from pstop.analyses.first_level.screen import require_finite
from pstop.common.arrays import Singles
from pstop.spaces.base import Indices, RowSmoother, Series

_TILE = 256  # elements that are transposed at once, so that they stay in the processor's cache


class SmoothedOnDemand:
    """(volumes, elements of the mask and then patches). No run is ever held whole."""

    def __init__(
        self, sources: Sequence[Series], smoother: RowSmoother, n_elements: int, patches: Indices
    ) -> None:
        self._sources, self._smoother = sources, smoother
        self._n_elements, self._patches = n_elements, patches

    def __getitem__(self, index: tuple[slice, slice], /) -> Singles:
        columns = np.arange(self._n_elements + len(self._patches))[index[1]]
        own = columns[columns < self._n_elements]
        block = self._smoothed(own)
        if len(own) < len(columns):
            patches = self._patches[columns[len(own) :] - self._n_elements]
            members, places = np.unique(patches, return_inverse=True)
            block = np.hstack([block, self._smoothed(members)[:, places].mean(axis=2)])
        return block[index[0]]

    def _smoothed(self, places: Indices) -> Singles:
        block = np.empty((sum(each.n_volumes for each in self._sources), len(places)), np.float32)
        first = 0
        for source in self._sources if len(places) else ():
            assert source.read_elements
            with np.errstate(invalid="ignore", over="ignore"):
                rows = source.scaled(self._smoother.of_rows(places, source.read_elements))
            require_finite(source, rows.T)
            for start in range(0, len(places), _TILE):
                tile = slice(start, start + _TILE)
                block[first : first + source.n_volumes, tile] = rows[tile].T
            first += source.n_volumes
        return block
