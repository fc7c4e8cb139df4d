"""Simulating a study, from the command line and from Python."""

from benchmarks.harness import PSTOP, Measurement, time_call, time_command
from pstop.api.simulation import simulate_study
from pstop.config.settings import Settings

FULL_SIZE = """
[simulate]
participants = 2
voxel_size = 2
volumes = 184
dtype = "float32"
background = true
schedule = { runs = 1, trials_per_run = 230 }
"""


def run(scratch):
    yield Measurement(
        "pstop simulate: 24 participants, six runs, 4 mm",
        *time_command(PSTOP, "simulate", scratch / "default"),
    )
    settings = scratch / "full.toml"
    settings.write_text(FULL_SIZE)
    yield Measurement(
        "pstop simulate: 2 participants, 97x115x97x184 float32",
        *time_command(PSTOP, "simulate", scratch / "full", "--config", settings),
    )
    small = Settings.model_validate({"simulate": {"participants": 8, "voxel_size": 12}})
    folders = (scratch / f"small{number}" for number in range(3))
    yield Measurement(
        "simulate_study: 8 participants, six runs, 12 mm",
        time_call(lambda: simulate_study(next(folders), small)),
    )
