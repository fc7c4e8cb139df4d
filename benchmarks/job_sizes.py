"""The estimates behind Slurm's requests, beside measured runs: `python -m benchmarks.job_sizes`."""

import tempfile
from pathlib import Path

from benchmarks import grayordinates, regions
from benchmarks.cohorts import enlarge
from benchmarks.harness import PSTOP, time_command
from pstop.analyses.first_level.cost import estimate_cost, expected_elements
from pstop.analyses.group.cost import estimate_group_cost
from pstop.api import simulate_study
from pstop.config.load import load_settings
from pstop.spaces.kinds import open_series
from pstop.study.discovery import find_study

_DESIGN = '[group]\ncolumn = "group"\ncovariates = ["age"]\nblocks = ""\n'


def compare(name, bids, n_people=None, derivatives=None):
    """One participant's job on one core, then the group's on two, for `n_people` if given."""
    out, config = bids.with_name("out"), bids.with_name("study.toml")
    config.write_text("")
    options = "--config", config, *(("--derivatives", derivatives) if derivatives else ())

    def find():
        return find_study(bids, out, load_settings([config]), derivatives=derivatives)

    def run(level, *further):
        return time_command(PSTOP, bids, out, level, *options, *further, processor=True)

    first = find()[1][0]
    cost = estimate_cost(first)
    measured = run("participant", "--participant-label", first.participant, "--n-cpus", 1)
    _print(f"One participant, {name}", cost.seconds, cost.mem_gb, *measured)
    run("participant", "--n-cpus", 2)
    if n_people:
        enlarge(bids, out, config, n_people)
        config.write_text(_DESIGN)
    study, visits = find()
    n_elements = expected_elements(open_series(visits[0].runs[0].bold).space)
    cost = estimate_group_cost(study, visits, n_elements)
    measured = run("group", "--n-cpus", 2)
    _print(f"The group of {len(visits)}, {name}", cost.seconds, cost.ample_gb, *measured)


def _print(job, seconds, mem_gb, used_seconds, used_mb):
    cells = f"{seconds:.1f} s | {used_seconds:.1f} s | {mem_gb:.2f} GB | {used_mb / 1000:.2f} GB"
    print(f"| {job} | {cells} |", flush=True)


def main():
    print("| Job | Estimated time | Measured | Estimated memory | Measured |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        study = {"participants": 2, "voxel_size": 2, "schedule": {"runs": 1, "trials_per_run": 144}}
        simulate_study(Path(scratch, "volumes/bids"), config={"simulate": study})
        compare("2 mm", Path(scratch, "volumes/bids"), 96)
        bids, derivatives = regions.make_study(Path(scratch, "regions"), 40)
        compare("400 regions", bids, derivatives=derivatives)
        bids = grayordinates.make_study(Path(scratch, "cifti/bids"), participants=2)
        compare("91k grayordinates", bids, 96)


if __name__ == "__main__":
    main()
