"""From BOLD series to contrast maps, in one streamed read of each series."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import accumulate, count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.first_level.cost import chunk_width, working_bytes
from pstop.analyses.first_level.element_series import SmoothedOnDemand
from pstop.analyses.first_level.maths.courses import N_STORED
from pstop.analyses.first_level.maths.design import Designs
from pstop.analyses.first_level.maths.glm import Glm
from pstop.analyses.first_level.maths.screening import find_dead
from pstop.analyses.first_level.screen import (
    Sampling,
    Screen,
    Watcher,
    acquired,
    demeaned,
    require_finite,
)
from pstop.analyses.first_level.series_store import SeriesStore, SmoothedSeries, open_store
from pstop.analyses.first_level.settings import FirstLevelSettings
from pstop.common.arrays import Flags
from pstop.common.progress import Progress, no_progress
from pstop.common.resources import Resources
from pstop.common.threads import worker_threads
from pstop.spaces.base import Indices, RowSmoother, Series, Space

Extractor = Callable[[NDArray[Any]], NDArray[np.float32]]
STATS = ("effect", "variance", "z")


@dataclass(frozen=True)
class Maps:
    """A participant's results, held as in-mask values until a map is asked for."""

    space: Space
    mask: Flags
    contrasts: tuple[str, ...]
    noise: NDArray[np.float32]  # (3, voxels of the mask): SD in percent, ar, ma
    region_noise: NDArray[np.float32]  # the same for the mean signal of some 6 mm spheres
    courses: NDArray[np.floating]  # (voxels in the order of `mask.T`, N_STORED)
    n_dead: tuple[int, ...]  # for each run, the voxels that left the mask for lack of signal
    _voxels: NDArray[np.intp]
    _values: NDArray[np.float32]  # (stats, contrasts, voxels)

    def map(self, contrast: str, stat: str) -> NDArray[np.float32]:
        flat = np.zeros(self.mask.size, np.float32)
        flat[self._voxels] = self._values[STATS.index(stat), self.contrasts.index(contrast)]
        return flat.reshape(self.space.shape, order="F")


@dataclass(frozen=True)
class LoadedRuns:
    """Runs that have been read, smoothed and screened, and wait for their final designs."""

    screens: tuple[Screen, ...]
    blocks: Indices  # the labels of the screens' blocks
    _first: Series
    _mask: Flags
    _series: SmoothedSeries
    _shape: tuple[int, int]
    _prepared: tuple[Designs, Future[Glm]]
    _pool: ThreadPoolExecutor
    _progress: Progress

    def fit(self, designs: Designs) -> Maps:
        """The designs may censor more volumes than those that the runs were read with."""
        space, mask = self._first.space, self._mask.copy(order="F")
        voxels = np.flatnonzero(mask.T)
        planned, prepared = self._prepared
        noise_model = designs.models[0].settings.noise
        glm = prepared.result() if designs is planned else Glm(designs.models, noise_model)
        glm = glm.balanced(_sample(self._series, len(voxels)))
        # Half precision is ample for percentages, but other units may lie outside its range.
        dtype = np.float16 if space.has_baseline else np.float32
        courses = np.empty((self._shape[1], N_STORED), dtype)
        values, noise, valid = _fit_chunks(
            glm, self._series, self._shape, courses, self._pool, self._progress
        )
        noise, region_noise = np.split(noise, [len(voxels)], axis=1)
        valid, valid_regions = np.split(valid, [len(voxels)])
        if valid.mean() < 0.5:
            raise demeaned(self._first)
        dead = [find_dead(screen.intensity, noise[0]) for screen in self.screens]
        valid &= ~np.logical_or.reduce(dead)
        courses, values = courses[: len(voxels)], values[..., : len(voxels)]
        if not valid.all():
            mask[np.unravel_index(voxels[~valid], mask.shape, order="F")] = False
            courses, values[..., ~valid] = courses[valid], 0
        noises = noise[:, valid], region_noise[:, valid_regions]
        n_dead = tuple(int(flags.sum()) for flags in dead)
        return Maps(space, mask, designs.contrasts, *noises, courses, n_dead, voxels, values)


@contextmanager
def load_runs(
    sources: Sequence[Series],
    brain: Flags,
    designs: Designs,
    settings: FirstLevelSettings,
    resources: Resources,
    scratch: Path | None = None,
    progress: Progress = no_progress,
) -> Iterator[LoadedRuns]:
    """Read and smooth the runs, which share a space and are in the order of the designs' runs."""
    space, mask = sources[0].space, brain
    for source in sources:
        mask = acquired(source, mask)
    spheres, sampling = space.sample_patches(mask), Sampling(space, mask)

    def extract(volume: NDArray[Any]) -> NDArray[np.float32]:
        # Sphere means are fitted as further voxels: power analysis needs the noise of a region.
        smoothed = smoother(volume)
        return np.concatenate([smoothed, smoothed[spheres].mean(axis=1)])

    *first_rows, n_volumes = accumulate((source.n_volumes for source in sources), initial=0)
    readers = [
        _RunReader(source, first_row, Watcher(source, sampling, run.censored))
        for source, first_row, run in zip(sources, first_rows, designs.models[0].runs, strict=True)
    ]
    shape = (n_volumes, len(sampling.elements) + len(spheres))
    spare_bytes = resources.mem_gb * 1e9 - working_bytes(*shape, resources.n_cpus)
    spare_bytes -= sampling.watching_bytes(len(sources), n_volumes)
    series: SmoothedSeries
    with ExitStack() as stores, worker_threads(resources) as pool:
        prepared = designs, pool.submit(Glm, designs.models, settings.noise)
        # The screening of whole rows goes on while the smoother's weights are found.
        watching = [
            pool.submit(each.watcher.see_all) for each in readers if sources[0].read_elements
        ]
        smoother = space.smoother(mask, settings.smoothing_fwhm)
        if isinstance(smoother, RowSmoother):
            series = SmoothedOnDemand(sources, smoother, len(sampling.elements), spheres)
            for task in watching:
                task.result()
        else:
            series, done = stores.enter_context(open_store(shape, spare_bytes, scratch)), count(1)
            _read_series(
                readers * resources.n_cpus, extract, series, pool,
                lambda: progress("Reading", next(done), n_volumes),
            )  # fmt: skip
        screens = tuple(reader.watcher.screen() for reader in readers)
        readers.clear()  # and their samples
        yield LoadedRuns(
            screens, sampling.blocks, sources[0], mask, series, shape, prepared, pool, progress
        )


class _RunReader:
    """Several threads may drain one run: while one inflates a volume, the others smooth."""

    def __init__(self, source: Series, first_row: int, watcher: Watcher) -> None:
        self.watcher = watcher
        self._source = source
        self._first_row = first_row
        self._volumes: Iterator[tuple[int, NDArray[Any]]] = enumerate(source.volumes())
        self._lock = threading.Lock()

    def drain(self, extract: Extractor, series: SeriesStore, tick: Callable[[], None]) -> None:
        while numbered := self._next():
            index, volume = numbered
            with np.errstate(invalid="ignore", over="ignore"):
                values = self._source.scaled(extract(volume))
            require_finite(self._source, values[None], index)
            series[self._first_row + index] = values
            self.watcher.see(index, volume, values)
            tick()

    def close(self) -> None:
        with self._lock:
            self._volumes = iter(())

    def _next(self) -> tuple[int, NDArray[Any]] | None:
        with self._lock:
            return next(self._volumes, None)


def _read_series(
    readers: Sequence[_RunReader],
    extract: Extractor,
    series: SeriesStore,
    pool: ThreadPoolExecutor,
    tick: Callable[[], None],
) -> None:
    """Each run gets a thread first. Where it is listed again, a free thread helps with it."""

    def drain(reader: _RunReader) -> None:
        with closing(reader):
            reader.drain(extract, series, tick)

    try:
        list(pool.map(drain, readers))
    finally:
        for reader in readers:
            reader.close()


def _sample(series: SmoothedSeries, n_voxels: int) -> NDArray[np.float32]:
    """Up to 2,048 voxels, in stretches from all over the mask."""
    starts = range(0, n_voxels, max(128, -(-n_voxels // 16)))
    return np.hstack([series[:, start : min(start + 128, n_voxels)] for start in starts])


def _fit_chunks(
    glm: Glm,
    series: SmoothedSeries,
    shape: tuple[int, int],
    courses: NDArray[np.floating],
    pool: ThreadPoolExecutor,
    progress: Progress,
) -> tuple[NDArray[np.float32], NDArray[np.float32], Flags]:
    """The stats of the contrasts, the noise, and which voxels are valid. Fills `courses` too."""
    n_volumes, n_voxels = shape
    values = np.empty((len(STATS), len(glm.contrasts), n_voxels), np.float32)
    noise, valid = np.empty((3, n_voxels), np.float32), np.empty(n_voxels, bool)
    width = chunk_width(n_volumes)
    chunks = [slice(first, first + width) for first in range(0, n_voxels, width)]

    def fit(chunk: slice) -> None:
        estimates = glm.fit(series[:, chunk])
        for stat, target in zip(STATS, values, strict=True):
            target[:, chunk] = getattr(estimates, stat)
        noise[:, chunk], valid[chunk] = estimates.noise, estimates.valid
        courses[chunk] = estimates.courses.T

    for done, _ in enumerate(pool.map(fit, chunks), start=1):
        progress("Fitting", done, len(chunks))
    return values, noise, valid
