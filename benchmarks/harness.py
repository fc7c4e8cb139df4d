"""Timing helpers. An area's `run(scratch)` yields the `Measurement`s of its table."""

import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

PSTOP = Path(sys.executable).with_name("pstop")
IS_TINY = False
_PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
_HEADINGS = ("Job", "Time", "Memory", "Peer", "Times as fast", "Note")

# A child inherits its parent's peak memory, so the command starts from a small interpreter.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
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


def sized(usual, tiny):
    """The second value is for `--tiny`, which only checks that the code runs."""
    return tiny if IS_TINY else usual


def time_command(*command, cwd=None, processor=False):
    """A command's wall or processor time in seconds, and its largest process's memory in MB."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURE, *map(str, command)],
        capture_output=True, text=True, cwd=cwd, check=False,
    )  # fmt: skip
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-3000:]}")
    wall, used, peak = map(float, done.stdout.split())
    seconds = used if processor else wall
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def best_afresh(out_dir, *command):
    """The quickest of three runs, each into an empty folder."""
    runs = []
    for _ in range(sized(3, 1)):
        shutil.rmtree(out_dir, ignore_errors=True)
        runs.append(time_command(*command))
    return min(runs)


def stage_times(out_dir, seconds):
    """How a group level that has just ended spent its seconds, from the times of its records."""
    records = [path for path in (out_dir / "log").glob("*.json") if not path.name.startswith(".")]
    ends = sorted((path.stat().st_mtime, path.stem.rpartition("_")[2]) for path in records)
    starts = [time.time() - seconds, *(end for end, _ in ends)]
    spans = zip(starts, ends, strict=False)
    return ", ".join(f"{name} {end - start:.0f} s" for start, (end, name) in spans)


def time_call(function, repeats=3):
    """The shortest of several calls, in seconds."""
    times = []
    for _ in range(sized(repeats, 1)):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def write_table(name, results):
    """Replace the table that follows `<!-- name -->` in the page."""
    before, mark, after = _PAGE.read_text().partition(f"<!-- {name} -->\n")
    if not mark:
        raise LookupError(f"{_PAGE} has no place for the table {name}")
    rest = re.sub(r"\A\n(\|.*\n)+", "", after)
    _PAGE.write_text(f"{before}{mark}\n{as_table(results)}\n{rest}")


def as_table(results):
    lines = [f"| {' | '.join(_HEADINGS)} |", f"{'|---' * len(_HEADINGS)}|"]
    return "\n".join([*lines, *map(as_row, results)])


def as_row(result):
    peer = f"{result.peer}: {_as_time(result.peer_seconds)}" if result.peer_seconds else ""
    ratio = (result.peer_seconds or 0) / result.seconds
    cells = (
        result.job,
        _as_time(result.seconds),
        f"{result.peak_mb:,.0f} MB" if result.peak_mb else "",
        peer,
        f"{ratio:,.{0 if ratio >= 20 else 1}f}" if ratio else "",
        result.note,
    )
    return f"| {' | '.join(cells)} |"


def _as_time(seconds):
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"
