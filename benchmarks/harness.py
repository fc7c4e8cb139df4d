"""Timing helpers. Each benchmark module has `run(scratch)`, which yields `Measurement`s."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

PSTOP = Path(sys.executable).with_name("pstop")

# A child inherits its parent's peak memory, so the command starts from a small interpreter.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Measurement:
    """One row of the results: pstop's time and, where one was run, a peer's for the same job."""

    job: str
    seconds: float
    peak_mb: float | None = None
    peer: str | None = None
    peer_seconds: float | None = None
    note: str = ""


def time_command(*command, cwd=None):
    """The wall time in seconds of a whole process, and its largest process's memory in MB."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURE, *map(str, command)],
        capture_output=True, text=True, cwd=cwd, check=False,
    )  # fmt: skip
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-3000:]}")
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def time_call(function, repeats=3):
    """The shortest of several calls, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)
