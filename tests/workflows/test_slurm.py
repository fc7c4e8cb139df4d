"""The whole analysis on a real Slurm. `.ci/slurm` starts one."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.analyses.simulation.helpers import tiny_study
from tests.workflows.helpers import (
    GROUP,
    differences,
    only,
    records,
    results,
    run_apart,
    settings_file,
    wait_until,
)

pytestmark = pytest.mark.slurm


def queue():
    return subprocess.check_output(["squeue", "--noheader"], text=True)


@pytest.fixture(autouse=True)
def _test_cluster():
    """Never submit to a real cluster that happens to be within reach."""
    path = os.environ.get("SLURM_CONF", os.devnull)
    if "ClusterName=pstop\n" not in Path(path).read_text():
        pytest.skip("SLURM_CONF does not name a cluster started by .ci/slurm")


def test_a_broken_participant_is_resubmitted_and_results_equal_a_local_run(tmp_path):
    folder = tmp_path / 'it\'s "$HOME" `id` 100%j'
    bids, out, local = tiny_study(folder / "my bids"), folder / "my out", folder / "local"
    options = ["all", "--config", settings_file(folder, "group.permutations = 200")]
    image = only(bids, "sub-03*_bold.nii.gz")
    content = image.read_bytes()
    # Damage in the middle passes the check, which reads only headers.
    middle = len(content) // 2
    image.write_bytes(content[:middle] + bytes(1000) + content[middle + 1000 :])

    first = run_apart(bids, out, *options, "--slurm", "--wait")
    assert first.returncode == 2, first.stderr
    assert "8 participants: 7 done, 1 failed." in first.stdout
    assert "--array=0-4\n" in only(out, "participant.sh").read_text()
    assert str(image) in only(out, "participant-2.log").read_text()
    assert str(only(out, "participant-2.log")) in first.stdout
    assert not queue()
    before = records(out)
    assert not GROUP & before.keys()

    image.write_bytes(content)
    second = run_apart(bids, out, *options, "--slurm", "--wait")
    assert second.returncode == 0, second.stdout + second.stderr
    assert "for 1 participant." in second.stdout
    assert differences(records(out), before) == sorted({"sub-03 fit"} | GROUP)
    assert not queue()

    assert run_apart(bids, local, *options).returncode == 0
    assert not differences(results(out), results(local))
    assert "up to date" in run_apart(bids, out, *options, "--slurm").stderr


@pytest.mark.parametrize(
    ("setting", "message"),
    [("group_mem_gb = 999", "sbatch failed"), ("participant_cpus = 999", "PartitionConfig")],
)
def test_a_job_that_cannot_run_leaves_nothing_queued(tmp_path, setting, message):
    bids = tiny_study(tmp_path / "bids")
    config = settings_file(tmp_path, f"slurm.{setting}")
    done = run_apart(bids, tmp_path / "out", "all", "--slurm", "--wait", "--config", config)
    assert done.returncode == 2
    assert message in done.stderr
    wait_until(lambda: not queue())
