"""The cores and memory that this process has been given, which may be less than the host has."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pstop.common.resources import Resources
from pstop.errors import InputError

_SCHEDULER_CPUS = (
    "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS", "NCPUS", "PBS_NUM_PPN",
    "LSB_DJOB_NUMPROC",
)  # fmt: skip
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_MEBIBYTE = 2**20


def available_resources(n_cpus: int | None = None, mem_gb: float | None = None) -> Resources:
    """What the user asked for, or else the smallest limit that applies."""
    if n_cpus is not None and n_cpus < 1:
        raise InputError(f"n_cpus is {n_cpus}. Give 1 or more, or None for all that are allocated.")
    if mem_gb is not None and not mem_gb > 0:
        raise InputError(f"mem_gb is {mem_gb}. Give more than 0, or None for what is allocated.")
    return Resources(n_cpus or min(_cpu_limits()), mem_gb or min(_memory_limits()) / 1e9)


def _cpu_limits() -> Iterator[int]:
    yield len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    yield from filter(None, map(_number_in, _SCHEDULER_CPUS))
    for folder in _cgroup_folders("cpu"):
        words = _words(folder / "cpu.max") or (
            _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        )
        if words and words[0].isdigit():
            yield math.ceil(int(words[0]) / int(words[1]))


def _memory_limits() -> Iterator[float]:
    import psutil

    yield psutil.virtual_memory().available
    if per_node := _number_in("SLURM_MEM_PER_NODE"):
        yield per_node * _MEBIBYTE
    elif per_cpu := _number_in("SLURM_MEM_PER_CPU"):
        yield per_cpu * _MEBIBYTE * (_number_in("SLURM_CPUS_ON_NODE") or 1)
    for folder in _cgroup_folders("memory"):
        words = _words(folder / "memory.max") + _words(folder / "memory.limit_in_bytes")
        yield from (int(word) for word in words if word.isdigit())


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's control group and those above it, in the layouts of versions 2 and 1."""
    for line in _words(_MEMBERSHIP):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / part for part in (group, *group.parents))


def _words(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text().split()
    return []


def _number_in(variable: str) -> int | None:
    value = os.environ.get(variable, "")
    return int(value) if value.isdigit() else None
