"""Looking at a run's values as they stream past, at next to no cost."""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.first_level.maths import screening
from pstop.analyses.first_level.maths.screening import spread_positions
from pstop.common.arrays import Flags, Floats, Singles
from pstop.errors import InputError
from pstop.spaces.base import Map, Series, Space
from pstop.study.summaries import ScanMarks

_N_PROBES = 4096  # elements of the mask, in which spikes are sought
_N_LANDMARKS = 8192  # positions on the whole grid, by which scans are compared
_N_BLOCK_SAMPLES = 16_384
_N_ANCHORS = 5  # volumes from which each element's intensity is taken
_MAX_NEGATIVE = 0.25


@dataclass(frozen=True, eq=False)
class Screen:
    """What one run's values showed."""

    spikes: Flags  # (volumes,)
    intensity: Singles  # of each element in the order of `mask.T`, as a share of the brain's
    marks: ScanMarks
    blocks: Floats  # (volumes, blocks): the summed signal in each of `Sampling.blocks`


class Sampling:
    """The places at which all runs of a fit are watched."""

    def __init__(self, space: Space, mask: Flags) -> None:
        self.elements = np.flatnonzero(mask.T)
        self.probes = self.elements[spread_positions(len(self.elements), _N_PROBES)]
        places = spread_positions(len(self.elements), _N_BLOCK_SAMPLES)
        indices = np.unravel_index(self.elements[places], mask.shape, order="F")
        labels = space.blocks(np.asarray(np.ravel_multi_index(indices, mask.shape)))
        self._by_block = places[np.argsort(labels, kind="stable")]
        self.blocks, self._starts = np.unique(np.sort(labels), return_index=True)

    def row_sums(self, source: Series) -> Floats:
        """The blocks' sums as (volumes, blocks). Blocks are too large for smoothing to matter."""
        from scipy.sparse import csr_array  # slow to import

        assert source.read_elements
        members = self.elements[self._by_block]
        labels = np.searchsorted(self._starts, np.argsort(members), "right") - 1
        ones = csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))
        return np.asarray(ones @ source.scaled(source.read_elements(np.sort(members))), float).T

    def watching_bytes(self, n_runs: int, n_volumes: int) -> int:
        """The memory that the watchers of all runs take."""
        by_volume = 4 * len(self.probes) + 8 * len(self.blocks)
        return n_volumes * by_volume + n_runs * 4 * (_N_ANCHORS + 1) * len(self.elements)

    def block_sums(self, smoothed: Singles) -> Singles:
        return np.add.reduceat(smoothed.take(self._by_block), self._starts)


class Watcher:
    """Keeps samples of one run. Several threads may show it volumes, in any order."""

    def __init__(self, source: Series, sampling: Sampling, censored: Flags) -> None:
        self._source, self._sampling, self._censored = source, sampling, censored
        kept = np.flatnonzero(~censored)
        middles = (np.arange(_N_ANCHORS) + 0.5) * len(kept) / _N_ANCHORS
        self._anchors: dict[int, Map | None] = dict.fromkeys(kept[middles.astype(int)].tolist())
        self._landmarks, n_opening = _opening_of(source)
        self._opening = np.empty((n_opening, len(self._landmarks)), np.float32)
        self._probes = np.empty((source.n_volumes, len(sampling.probes)), np.float32)
        self._blocks = np.empty((source.n_volumes, len(sampling.blocks)))

    def see(self, index: int, stored: Map, smoothed: Singles) -> None:
        flat = stored.ravel(order="F")
        self._probes[index] = flat.take(self._sampling.probes)
        self._blocks[index] = self._sampling.block_sums(smoothed)
        if index < len(self._opening):
            self._opening[index] = flat.take(self._landmarks)
        if index in self._anchors:
            self._anchors[index] = flat.take(self._sampling.elements)

    def see_all(self) -> None:
        """For a run whose file keeps each element's series together."""
        source, sampling = self._source, self._sampling
        assert source.read_elements and source.read_volumes
        self._probes[:] = source.read_elements(sampling.probes).T
        require_finite(source, self._probes)
        self._blocks[:] = sampling.row_sums(source)
        volumes = source.read_volumes([*range(len(self._opening)), *self._anchors])
        self._opening[:] = volumes[: len(self._opening), self._landmarks]
        anchors = volumes[len(self._opening) :, sampling.elements]
        self._anchors = dict(zip(self._anchors, anchors, strict=True))

    def screen(self) -> Screen:
        source, has_baseline = self._source, self._source.space.has_baseline
        probes = source.scaled(self._probes)
        spikes = screening.find_spikes(probes, self._censored, has_baseline=has_baseline)
        intensity: Singles = np.ones(len(self._sampling.elements), np.float32)
        sound = [values for index, values in self._anchors.items() if not spikes[index]]
        if has_baseline and sound:
            level = source.scaled(np.asarray(np.mean(np.array(sound), axis=0, dtype=np.float32)))
            typical = screening.brain_intensity(level[spread_positions(len(level), _N_PROBES)])
            intensity = np.asarray(level / (typical or 1), np.float32)
        return Screen(spikes, intensity, _marks(source, self._opening), self._blocks)


def read_marks(source: Series) -> ScanMarks:
    """The marks that a fit would find, from the run's first volumes alone."""
    landmarks, n_opening = _opening_of(source)
    volumes = islice(source.volumes(), n_opening)
    return _marks(source, np.array([v.ravel(order="F")[landmarks] for v in volumes], np.float32))


def acquired(source: Series, brain: Flags) -> Flags:
    """The brain without what lies outside the field of view. Demeaned images are refused."""
    space, mask = source.space, np.zeros(brain.shape, bool, order="F")
    # The first volume may itself be a bad one.
    for stored in islice(source.volumes(), 3):
        volume = source.scaled(stored)
        mask |= brain & space.has_signal(volume)
        if np.array_equal(mask, brain):
            break
    if not mask.any():
        raise InputError(
            f"{source.name} has no signal inside the brain mask that the runs share. "
            "Check the image and the masks."
        )
    if space.has_baseline and (volume.T[mask.T] < 0).mean() > _MAX_NEGATIVE:
        raise demeaned(source)
    return mask


def require_finite(source: Series, volumes: Singles, first: int = 0) -> None:
    """Of (volumes, elements) inside the mask, from the volume `first` on."""
    if not np.isfinite(volumes).all():
        volume = first + np.isfinite(volumes).all(axis=1).argmin()
        raise InputError(
            f"{source.name}: volume {volume + 1} has NaN or infinite values inside the brain mask. "
            "Preprocess the run again, or list it under exclude.runs."
        )


def demeaned(source: Series) -> InputError:
    return InputError(
        f"{source.name}: most voxels in the mask are constant or have a mean near zero, so they "
        "have no percent signal change. Give images that were not demeaned or standardised, and "
        "their brain mask."
    )


def _opening_of(source: Series) -> tuple[NDArray[np.intp], int]:
    """Landmarks and a number of volumes. Few elements need more volumes, and those are cheap."""
    size = math.prod(source.space.shape)
    return spread_positions(size, _N_LANDMARKS), min(source.n_volumes, 12 if size > 5000 else 64)


def _marks(source: Series, stored: Singles) -> ScanMarks:
    opening = np.nan_to_num(source.scaled(stored), posinf=0, neginf=0)
    extent = screening.head_extent(opening) if source.space.needs_mask else None
    return ScanMarks(
        signature=_as_text(screening.noise_signature(opening)), extent=_as_text(extent)
    )


def _as_text(bits: Flags | None) -> str:
    return "" if bits is None else np.packbits(bits).tobytes().hex()
