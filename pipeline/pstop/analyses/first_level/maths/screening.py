"""What a run's own values show: bad volumes, dead voxels, and marks that identify the scan."""

import numpy as np
from numpy.typing import NDArray

from pstop.common.arrays import Flags, Floats, Singles

DEAD_SHARE = 0.2  # of the brain's intensity; iron-rich nuclei far from the coil keep about 0.35
_DIM_SHARE, _DIM_NOISE_RATIO, _DIM_NOISE_PERCENT = 0.5, 8, 5
_BRIGHT_SHARE = 0.25

# A value is off if it passes both limits: robust SDs of its series, and a share of its intensity.
_WIDESPREAD = 3, 0.02
_BRIEF = 8, 0.05
_LASTING = 8, 0.4  # a head that settles in a new place moves edge voxels by less
_WIDESPREAD_SDS_WITHOUT_BASELINE = 5
_LOCAL_SHARE, _LOCAL_COUNT = 0.005, 4  # of the elements; one slice holds 1 to 2% of a brain
_NEIGHBOURS = 3  # volumes on each side, against which a brief change is seen

SIGNATURE_BITS = 256
_N_SETTLING = 4  # the first volumes follow the anatomy, so are alike in all of a person's runs
_N_BUCKETS = 64

_LONGEST_TAIL, _LONGEST_GAP, _RESPONSE_SECONDS = 35.0, 60.0, 10.0


def spread_positions(size: int, count: int) -> NDArray[np.intp]:
    """Up to `count` ascending positions below `size`, in no step that a grid could share."""
    if size <= count:
        return np.arange(size)
    offsets = np.arange(count) ** 2 * (5**0.5 - 1) / 2 % 1
    return np.unique(((np.arange(count) + offsets) * size / count).astype(np.intp))


def brain_intensity(values: NDArray[np.floating]) -> float:
    """The value below which half of all signal lies. Air in the sample hardly moves it."""
    ordered = np.sort(values[values > 0])
    summed = np.cumsum(ordered, dtype=float)
    return float(ordered[np.searchsorted(summed, summed[-1] / 2)]) if len(ordered) else 0.0


def find_spikes(series: Singles, censored: Flags, *, has_baseline: bool) -> Flags:
    """The volumes that are grossly off, among those that are not censored already.

    Parameters
    ----------
    series : (volumes, elements) array
        Unsmoothed values of elements from all over the brain.
    censored : (volumes,) array
    has_baseline : bool
        Whether values are intensities. Without them, only a series' own spread is a yardstick.

    Returns
    -------
    (volumes,) array
    """
    values = np.ascontiguousarray(series[~censored].T)
    level = _row_medians(values)
    intensity = brain_intensity(level) if has_baseline else 0
    if has_baseline:
        is_live = level[:, 0] > DEAD_SHARE * intensity
        values, level = values[is_live], level[is_live]
    distance = np.abs(values - level)
    sd = 1.4826 * _row_medians(distance)
    n_sds = _WIDESPREAD[0] if has_baseline else _WIDESPREAD_SDS_WITHOUT_BASELINE
    widespread = np.maximum(n_sds * sd, _WIDESPREAD[1] * level * has_baseline)
    is_spike = 2 * (distance > widespread).sum(axis=0) > len(values)

    enough = max(_LOCAL_SHARE * len(values), _LOCAL_COUNT)
    brief, lasting = (np.maximum(sds * sd, share * intensity) for sds, share in (_BRIEF, _LASTING))
    for volume in np.flatnonzero((distance > brief).sum(axis=0) >= enough):
        around = _row_medians(values[:, max(volume - _NEIGHBOURS, 0) : volume + _NEIGHBOURS + 1])
        own, away = values[:, [volume]], distance[:, [volume]]
        is_off = (np.minimum(np.abs(own - around), away) > brief) | (away > lasting)
        is_spike[volume] |= is_off.sum() >= enough
    spikes = np.zeros(len(censored), bool)
    spikes[~censored] = is_spike
    return spikes


def _row_medians(values: Singles) -> Singles:
    """As a column. Sorting is vectorised, and several times as fast as `np.median`."""
    return np.sort(values, axis=1)[:, [values.shape[1] // 2]]


def find_dead(relative_intensity: Singles, noise_percent: Singles) -> Flags:
    """Voxels far below the brain's intensity, and dim ones that hold little but noise."""
    limit = max(_DIM_NOISE_RATIO * float(np.median(noise_percent)), _DIM_NOISE_PERCENT)
    is_noise = (relative_intensity < _DIM_SHARE) & (noise_percent > limit)
    return np.asarray((relative_intensity < DEAD_SHARE) | is_noise)


def without_trials(onsets: Floats, times: Floats) -> Flags:
    """The volumes of stretches too long to be a rest, where the events may have been cut short."""
    onsets = np.sort(onsets)
    gaps = np.diff(onsets)
    usual = 4 * float(np.median(gaps)) if len(gaps) else 0
    flags = np.zeros(len(times), bool)
    # Onsets in another unit or on another clock are refused later, with a better message.
    if 2 * ((onsets > times[0] - _RESPONSE_SECONDS) & (onsets < times[-1])).sum() < len(onsets):
        return flags
    if onsets[0] - times[0] > max(_LONGEST_GAP, usual):
        flags |= times < onsets[0]
    for before in np.flatnonzero(gaps > max(_LONGEST_GAP, usual)):
        flags |= (times > onsets[before] + _RESPONSE_SECONDS) & (times < onsets[before + 1])
    if times[-1] - onsets[-1] > max(_LONGEST_TAIL, usual):
        flags |= times > onsets[-1] + _RESPONSE_SECONDS
    return flags


def head_extent(opening: Singles) -> Flags:
    """Which positions of (volumes, positions) lie in the head, whatever a mask says."""
    level = _row_medians(opening.T)[:, 0]
    return np.asarray(level > _BRIGHT_SHARE * brain_intensity(level))


def noise_signature(opening: Singles) -> Flags | None:
    """Bits that follow a scan's noise, and outlast a new scale, offset or number format.

    Parameters
    ----------
    opening : (volumes, positions) array
        A run's first volumes, at positions that are the same for every scan on the grid.

    Returns
    -------
    (256,) array or None
        Unrelated scans share half of them. None where there is too little noise to go by.
    """
    n_buckets = min(_N_BUCKETS, opening.shape[1])
    values = opening[_N_SETTLING:, : opening.shape[1] // n_buckets * n_buckets].astype(float)
    if (len(values) - 1) * n_buckets < SIGNATURE_BITS:
        return None
    sums = values.reshape(len(values), -1, n_buckets).sum(axis=1)
    changes = np.diff(sums, axis=0)
    # A change of the whole brain's signal has the same pattern in everyone: that of the anatomy.
    anatomy = np.linalg.qr(np.column_stack([np.ones(n_buckets), sums.mean(axis=0)])).Q
    if n_buckets == _N_BUCKETS:
        changes -= changes @ anatomy @ anatomy.T
    # Equal weight for each direction keeps a strong response, which people share, from ruling.
    left, sizes, right = np.linalg.svd(changes, full_matrices=False)
    is_real = sizes > 1e-3 * sizes[0]
    if is_real.sum() < 5:
        return None
    whitened = (left[:, is_real] @ right[is_real]).ravel()
    return np.asarray(whitened[np.linspace(0, len(whitened) - 1, SIGNATURE_BITS).astype(int)] > 0)
