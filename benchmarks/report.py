"""The report with its figure files and quality pages, and the whole demo."""

import sys
from pathlib import Path

from benchmarks.harness import PSTOP, Measurement, time_command
from tests.analyses.simulation.helpers import tiny_study
from tests.report.helpers import analyse, multiply_participants

_REBUILD = """
import sys
from pathlib import Path
from tests.report.helpers import rebuild_report
rebuild_report(*map(Path, sys.argv[1:]))
"""


def run(scratch):
    demo = time_command(PSTOP, "demo", scratch / "demo")
    yield Measurement("pstop demo", *demo)
    yield from _reports(scratch, voxel_size=4)


def run_large(scratch):
    yield from _reports(scratch, voxel_size=2)


def _reports(scratch, voxel_size):
    study = {"participants": 16, "voxel_size": voxel_size, "repetition_time": 3}
    bids_dir = tiny_study(scratch / f"bids{voxel_size}", **study)
    out_dir = analyse(bids_dir, scratch / f"out{voxel_size}", settings="group.permutations = 200")
    yield _time_report(bids_dir, out_dir, f"16 participants, {voxel_size} mm")
    multiply_participants(bids_dir, out_dir, 1000)
    yield _time_report(bids_dir, out_dir, f"1,000 participants (16 repeated), {voxel_size} mm")


def _time_report(bids_dir, out_dir, size):
    command = (sys.executable, "-c", _REBUILD, bids_dir, out_dir)
    measured = time_command(*command, cwd=Path(__file__).parents[1])
    megabytes = (out_dir / "report.html").stat().st_size / 1e6
    return Measurement(f"Report: {size}", *measured, note=f"report.html is {megabytes:.1f} MB")
