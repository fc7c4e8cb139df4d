"""The demo, the report, `check`, and what the command line and its records add to an analysis."""

import shutil
import sys
from pathlib import Path

from benchmarks.behavior import UCLA
from benchmarks.harness import PSTOP, Measurement, sized, time_command
from pstop.analyses.simulation.step import simulate_study
from pstop.common.resources import Resources
from pstop.config.settings import Settings
from tests.report.helpers import multiply_participants

SMALL = {"voxel_size": 16, "schedule": {"runs": 1, "trials_per_run": 96}}
ONE_RUN = {"volumes": 184, "schedule": {"runs": 1, "trials_per_run": 224}}

_REBUILD = """
import sys
from pathlib import Path
from tests.report.helpers import rebuild_report
rebuild_report(*map(Path, sys.argv[1:]))
"""
# The same two steps with no Nipype, worker, lock, journal or record, and as lean a start and exit.
BARE_STEPS = """
import gc, os, sys
gc.disable()
os.environ["OPENBLAS_NUM_THREADS"] = "1"
from pathlib import Path
from pstop.config.load import load_settings
from pstop.common.resources import Resources
from pstop.study.discovery import find_study
from pstop.analyses.first_level.step import fit_participant
from pstop.study.job import Job
from pstop.analyses.trials.step import write_trials
study, (visit,) = find_study(Path(sys.argv[1]), Path(sys.argv[2]), load_settings())
job = Job(study, Resources(2, 4))
write_trials(job, visit)
fit_participant(job, visit)
gc.freeze()
"""


def run(scratch):
    yield Measurement("`pstop --help`", min(time_command(PSTOP, "--help")[0] for _ in range(5)))
    demos = [time_command(PSTOP, "demo", scratch / f"demo{n}") for n in range(sized(2, 1))]
    yield Measurement("`pstop demo`", *demos[-1], note="once its kernels are compiled")
    yield from _reports(scratch, sized(4, 16))
    if UCLA.is_dir():
        job = "`check`: the events of ds000030, 266 people"
        yield Measurement(job, *time_command(PSTOP, UCLA, scratch / "checked", "check"))
    yield from _many_participants(scratch, sized(100, 6))


def run_large(scratch):
    yield _overhead(scratch)
    yield _two_cores(scratch)
    yield from _reports(scratch, 2, also=1000)
    hundred, *_ = _many_participants(scratch, 100)
    thousand, *others = _many_participants(scratch, 1000)
    note = f"{thousand.seconds / hundred.seconds:.1f} times 100 participants"
    yield Measurement(thousand.job, thousand.seconds, thousand.peak_mb, note=note)
    yield from others


def _study(bids, **simulate):
    shutil.rmtree(bids, ignore_errors=True)
    simulate_study(bids, Settings.model_validate({"simulate": simulate}), Resources(2))
    return bids


def _from_scratch(out, *command):
    shutil.rmtree(out, ignore_errors=True)
    return time_command(*command)


def _reports(scratch, voxel_size, also=None):
    study = {"participants": 16, "voxel_size": voxel_size, "repetition_time": 3}
    bids = _study(scratch / "reported", **study, schedule=SMALL["schedule"])
    out, config = scratch / "report", scratch / "report.toml"
    config.write_text("group.permutations = 200")
    time_command(PSTOP, bids, out, "all", "--config", config)
    yield _time_report(bids, out, f"16 people at {voxel_size} mm")
    if also:
        multiply_participants(bids, out, also)
        yield _time_report(bids, out, f"{also:,} people (16 repeated) at {voxel_size} mm")


def _time_report(bids, out, size):
    command = (sys.executable, "-c", _REBUILD, bids, out)
    return Measurement(
        f"The report: {size}", *time_command(*command, cwd=Path(__file__).parents[1])
    )


def _overhead(scratch):
    image = {"voxel_size": 2, "dtype": "float32", "background": True}
    bids, out = _study(scratch / "one", participants=1, **image, **ONE_RUN), scratch / "out"
    whole, bare = [], []
    for _ in range(5):
        whole.append(_from_scratch(out, PSTOP, bids, out, "participant", "--n-cpus", 2))
        bare.append(_from_scratch(out, sys.executable, "-c", BARE_STEPS, bids, out))
    shutil.rmtree(bids)
    (seconds, peak_mb), (bare_seconds, _) = min(whole), min(bare)
    note = f"the steps alone take {bare_seconds:.2f} s: overhead {1 - bare_seconds / seconds:.1%}"
    return Measurement("participant level, one at 2 mm", seconds, peak_mb, note=note)


def _two_cores(scratch):
    bids, out = _study(scratch / "many", participants=96, voxel_size=4, **ONE_RUN), scratch / "out"
    runs = [_from_scratch(out, PSTOP, bids, out, "participant", "--n-cpus", n) for n in (1, 2) * 3]
    (one, _), (two, peak_mb) = min(runs[::2]), min(runs[1::2])
    shutil.rmtree(bids)
    note = f"{one / two:.2f} times as fast as one core"
    return Measurement("participant level, 96 at 4 mm, 2 cores", two, peak_mb, note=note)


def _many_participants(scratch, number):
    bids, out = _study(scratch / "small", participants=number, **SMALL), scratch / "out"
    command = (PSTOP, bids, out)
    first_level = _from_scratch(out, *command, "participant", "--n-cpus", 2)
    yield Measurement(f"`participant`: {number:,} people at 16 mm", *first_level)
    time_command(*command, "all", "--n-cpus", 2)
    yield Measurement(
        f"`all` with nothing to do: {number:,} people", *time_command(*command, "all")
    )
    yield Measurement(f"`status`: {number:,} people", *time_command(*command, "status"))
