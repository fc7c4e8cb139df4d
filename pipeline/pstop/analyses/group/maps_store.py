"""Maps that arrive person by person and are read back voxel by voxel, in bounded memory."""

import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from pstop.common.arrays import Singles

_SLAB_VOXELS = 4096


class SpilledMaps:
    """A file of (voxels, people) blocks, each of as many people as fit in memory.

    It is read and not mapped, since mapped pages would count as the process's memory.
    """

    def __init__(self, file: IO[bytes], n_voxels: int) -> None:
        self._file = file
        self._n_voxels = n_voxels
        self._blocks: list[tuple[int, int]] = []  # offset in bytes, number of people
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._n_voxels

    def append(self, maps: Singles) -> None:
        self._blocks.append((self._file.tell(), len(maps)))
        for start in range(0, self._n_voxels, _SLAB_VOXELS):
            self._file.write(np.ascontiguousarray(maps[:, start : start + _SLAB_VOXELS].T).data)

    def __getitem__(self, voxels: slice) -> Singles:
        parts = []
        for offset, n_people in self._blocks:
            with self._lock:
                self._file.seek(offset + 4 * n_people * voxels.start)
                content = self._file.read(4 * n_people * (voxels.stop - voxels.start))
            parts.append(np.frombuffer(content, np.float32).reshape(-1, n_people))
        return np.hstack(parts)


@contextmanager
def stored_maps(
    maps: Iterable[Singles], shape: tuple[int, int], budget_bytes: float, scratch: Path | None
) -> Iterator[Singles | SpilledMaps]:
    """(people, voxels) as (voxels, people): an array, or a nameless file in `scratch`."""
    n_people, n_voxels = shape
    block = np.empty((int(np.clip(budget_bytes // (4 * n_voxels), 1, n_people)), n_voxels), "f4")
    if len(block) == n_people:
        for person, values in enumerate(maps):
            block[person] = values
        yield block.T
        return
    with tempfile.TemporaryFile(dir=scratch) as file:
        spilled = SpilledMaps(file, n_voxels)
        for person, values in enumerate(maps):
            row = person % len(block)
            block[row] = values
            if row == len(block) - 1 or person == n_people - 1:
                spilled.append(block[: row + 1])
        del block
        yield spilled
