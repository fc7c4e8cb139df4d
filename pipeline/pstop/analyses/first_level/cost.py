"""The time, memory and disk that a participant's fit needs, judged from image headers."""

import math
from dataclasses import dataclass

from pstop.spaces.base import Space
from pstop.spaces.kinds import open_series
from pstop.study.study import Visit

_BRAIN_SHARE = 0.3  # of the voxels in a template's box; adult masks hold about 0.22
_INTERPRETER_BYTES = 200e6
_BYTES_PER_SECOND = 120e6  # of inflated image, on one unhurried core
_DESIGN_SECONDS = 0.7  # whatever the number of elements
_KERNEL_SECONDS = 1.2e-5  # for each grayordinate, to find its neighbours along the cortex
_KERNEL_BYTES = 1500  # for each grayordinate, whose series is never held whole
_CIFTI_BYTES = 300  # for each grayordinate: every map lists them again, and the meshes are kept
_N_MAPS = 39 + 17  # the time courses take the room of 17 maps


@dataclass(frozen=True)
class Cost:
    """What to expect of one fit. With less memory than this, it works through a file."""

    seconds: float
    mem_gb: float
    disk_gb: float


def estimate_cost(visit: Visit) -> Cost:
    runs = [open_series(run.bold) for run in visit.runs if run.bold]
    n_volumes = sum(series.n_volumes for series in runs)
    box = max((math.prod(series.space.shape) for series in runs), default=0)
    n_voxels = max((expected_elements(series.space) for series in runs), default=0)
    is_cifti = any(series.read_elements for series in runs)
    held = (_KERNEL_BYTES if is_cifti else 4 * n_volumes) * n_voxels
    setting_up = _DESIGN_SECONDS + (_KERNEL_SECONDS * n_voxels if is_cifti else 0)
    return Cost(
        seconds=setting_up + 4 * box * n_volumes / _BYTES_PER_SECOND,
        mem_gb=(held + working_bytes(n_volumes, n_voxels, 1)) / 1e9,
        disk_gb=(4 * _N_MAPS + (_CIFTI_BYTES if is_cifti else 0)) * n_voxels / 1e9,
    )


def expected_elements(space: Space) -> int:
    """About how many elements a brain mask will keep."""
    return round(math.prod(space.shape) * (_BRAIN_SHARE if space.needs_mask else 1))


def chunk_width(n_volumes: int) -> int:
    """Voxels fitted at once. It ignores cores and memory, so that they cannot change a result."""
    return min(8192, max(512, 8_000_000 // max(n_volumes, 1)))


def working_bytes(n_volumes: int, n_voxels: int, n_threads: int) -> float:
    """Memory for all but the time series: maps, whitened designs, and each thread's chunk."""
    chunk = 4 * n_volumes * min(chunk_width(n_volumes), n_voxels)
    volume_buffers = 60 * n_voxels
    shared = 4 * _N_MAPS * n_voxels + 60_000 * n_volumes
    return _INTERPRETER_BYTES + shared + n_threads * (4 * chunk + volume_buffers)
