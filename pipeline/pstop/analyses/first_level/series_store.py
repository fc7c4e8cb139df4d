"""Where in-mask time series wait between reading and fitting."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class SmoothedSeries(Protocol):
    """A (volumes, voxels) array that is read by ranges of voxels."""

    def __getitem__(self, index: tuple[slice, slice], /) -> NDArray[np.float32]: ...


class SeriesStore(SmoothedSeries, Protocol):
    """One that is written by volume."""

    def __setitem__(self, volume: int, values: NDArray[np.float32], /) -> None: ...


@contextmanager
def open_store(
    shape: tuple[int, int], max_bytes: float, scratch: Path | None
) -> Iterator[SeriesStore]:
    """An array if it fits in `max_bytes`, else a nameless file that no kill can leave behind."""
    if 4 * shape[0] * shape[1] <= max_bytes:
        yield np.empty(shape, np.float32)
        return
    if scratch:
        scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=scratch) as file:
        yield _SeriesOnDisk(file.fileno(), shape)


class _SeriesOnDisk:
    """Uses plain reads and writes, since a memory map would count against a job's memory."""

    def __init__(self, descriptor: int, shape: tuple[int, int]) -> None:
        self._descriptor = descriptor
        self._n_volumes, self._n_voxels = shape

    def __setitem__(self, volume: int, values: NDArray[np.float32], /) -> None:
        content, position = values.astype(np.float32).tobytes(), 4 * volume * self._n_voxels
        while content:  # a disk that is filling up takes part of a write before it refuses
            written = os.pwrite(self._descriptor, content, position)
            content, position = content[written:], position + written

    def __getitem__(self, index: tuple[slice, slice], /) -> NDArray[np.float32]:
        volumes, voxels = range(self._n_volumes)[index[0]], range(self._n_voxels)[index[1]]
        block = np.empty((len(volumes), len(voxels)), np.float32)
        for row, volume in zip(block, volumes, strict=True):
            os.preadv(self._descriptor, [row.data], 4 * (volume * self._n_voxels + voxels.start))
        return block
