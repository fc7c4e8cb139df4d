"""What is handed to Slurm, with small programs in place of its commands."""

import json
import os
import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pstop.analyses.first_level.cost import Cost
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.study.study import Study, Visit
from pstop.workflows.cli.arguments import parse
from pstop.workflows.engine.plans import Request
from pstop.workflows.slurm import scheduler
from pstop.workflows.slurm.job_scripts import (
    JobSize,
    array_script,
    group_script,
    split_into_batches,
)
from tests.workflows.helpers import only, run, settings_file

AWKWARD = st.text(" '\"$`\\;*#%(){}!-\né1", min_size=1, max_size=8)


@pytest.fixture
def sbatch_calls(tmp_path, monkeypatch):
    """The calls to sbatch and scancel. A file called `refuse` makes sbatch reject group jobs."""
    folder = tmp_path / "bin"
    folder.mkdir()
    note = 'cd "$(dirname "$0")"; echo "${0##*/} $*" >>calls'
    scripts = {
        "sbatch": f'{note}; [[ -e refuse && $* = *group.sh ]] && exit 1; echo "$(wc -l <calls);x"',
        "scancel": note,
        "squeue": '[[ $* != *--clusters=x* ]] || cat "$(dirname "$0")/queue"',
        "scontrol": "echo 'MaxArraySize            = 2'",
    }
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/bash\n{script}\n")
        (folder / name).chmod(0o755)
    for name in ("queue", "calls"):
        (folder / name).touch()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return lambda: (folder / "calls").read_text().splitlines()


def arguments_in(script, folder):
    """What the script's pstop command receives when bash runs it."""
    echo = folder / "echo"
    echo.write_text("#!/bin/bash\nprintf '%s\\0' \"${@:3}\"\n")
    echo.chmod(0o755)
    command = ["bash", "-c", script.replace(sys.executable, str(echo))]
    output = subprocess.check_output(command, env={"SLURM_ARRAY_TASK_ID": "0"}, cwd=folder)
    return parse(output.decode().split("\0")[:-1])


@given(path=AWKWARD, label=AWKWARD, word=AWKWARD.map("-{}x".format))
def test_paths_and_labels_stay_text(tmp_path_factory, path, label, word):
    folder = tmp_path_factory.getbasetemp()
    bids, out, config = (Path("/", name, path) for name in ("in", "out", "config"))
    request = Request("all", bids, out, (str(config),), participants=(label,), sessions=(word,))
    study, size = Study(bids, out, None, word, None, Settings()), JobSize(1, 1, 1)
    for script in (
        array_script(request, study, [[Visit(label, None, ())]], size),
        group_script(request, study, ["group"], size),
    ):
        given = arguments_in(script, folder)
        assert (given.bids_dir, given.out_dir, given.config) == (bids, out, [str(config)])
        assert given.participant_label == [f"sub-{label}"]
        assert (given.task, given.session_label) == (word, [word])


@given(st.integers(1, 3000), st.integers(1, 1001))
def test_every_participant_is_dealt_once_with_all_sessions(n_people, limit):
    visits = [Visit(str(n), session, ()) for n in range(n_people) for session in "ab"]
    batches = split_into_batches(visits, limit)
    people = [{visit.participant for visit in batch} for batch in batches]
    assert len(batches) == min(n_people, limit)
    assert sum(map(len, batches)) == len(visits)
    assert sum(map(len, people)) == len(set().union(*people)) == n_people
    assert max(map(len, people)) - min(map(len, people)) <= 1


def test_a_dry_run_prints_both_jobs_and_touches_nothing(bids, tmp_path, sbatch_calls, capfd):
    slurm = 'partition = "long"\naccount = "my lab"\nthrottle = 7\noptions = ["--qos=low"]'
    config = settings_file(tmp_path, f'[slurm]\n{slurm}\nsetup = ["umask 002"]')
    assert run(bids, tmp_path / "out", "all", "--slurm", "--dry-run", "--config", config) == 0
    text = capfd.readouterr().out
    assert text.count("--partition=long '--account=my lab' --qos=low") == 2
    assert text.count("\numask 002\n") == 2
    assert "#SBATCH --array=0-1%7" in text
    assert "--dependency=afterok:ARRAY_ID --kill-on-invalid-dep=yes" in text
    assert not sbatch_calls()
    assert not (tmp_path / "out").exists()


def test_requests_grow_with_the_image_header(bids, tmp_path, sbatch_calls, capfd, monkeypatch):
    def asked():
        assert run(bids, tmp_path / "out", "participant", "--slurm", "--dry-run") == 0
        text = capfd.readouterr().out
        return [int(re.search(rf"--{name}=(\d+)", text)[1]) for name in ("mem", "time")]

    small = asked()
    monkeypatch.setattr(
        "pstop.workflows.slurm.job_scripts.estimate_cost", lambda _: Cost(600, 6, 0)
    )
    mebibytes, minutes = asked()
    assert small < [1500, 15]
    assert mebibytes > 6000
    assert minutes > 2 * 10  # two participants share a task


def test_only_unfinished_work_is_submitted_and_only_once(bids, finished, tmp_path, sbatch_calls):
    assert run(bids, finished, "all", "--slurm") == 0
    assert not sbatch_calls()
    only(finished, "sub-02*_mask.nii.gz").unlink()
    assert run(bids, finished, "all", "--slurm") == 0
    assert re.findall(r"sub-\d+", only(finished, "participant.sh").read_text()) == ["sub-02"]
    assert "--dependency=afterok:1 " in sbatch_calls()[1]
    assert json.loads(only(finished, "jobs.json").read_text())["jobs"] == ["1;x", "2;x"]
    (tmp_path / "bin" / "queue").write_text("2 Priority\n")
    assert run(bids, finished, "all", "--slurm") == 0
    assert len(sbatch_calls()) == 2
    (tmp_path / "bin" / "queue").write_text("2 PartitionTimeLimit\n")
    assert run(bids, finished, "all", "--slurm") == 0
    assert [call.split()[0] for call in sbatch_calls()[2:]] == ["scancel", "sbatch", "sbatch"]


@pytest.mark.parametrize(
    ("queue", "is_cancelled"),
    [
        ("1 PartitionTimeLimit|short", True),
        ("1 QOSMaxMemoryPerNode|short", True),
        ("1 PartitionTimeLimit|short,long", False),
        ("1 PartitionTimeLimit|short\n1 None|long", False),
        ("1 PartitionNodeLimit|short", False),
        ("1 QOSMaxJobsPerUserLimit|short", False),
    ],
)
def test_only_a_block_that_cannot_lift_cancels(tmp_path, sbatch_calls, queue, is_cancelled):
    (tmp_path / "bin" / "queue").write_text(f"CLUSTER: x\n{queue}\n2 Dependency|short\n")
    with pytest.raises(InputError) if is_cancelled else nullcontext():
        assert scheduler.unfinished(["1;x", "2;x", "3;x"]) == ["1;x", "2;x"]
    assert sbatch_calls() == (["scancel --clusters=x 1 2"] if is_cancelled else [])


def test_the_users_memory_option_wins(bids, tmp_path, sbatch_calls, capfd):
    config = settings_file(tmp_path, 'slurm.options = ["--mem-per-cpu=2G"]')
    assert run(bids, tmp_path / "out", "all", "--slurm", "--dry-run", "--config", config) == 0
    assert re.findall(r"--mem\S*", capfd.readouterr().out) == ["--mem-per-cpu=2G"] * 2


def test_bad_input_submits_nothing(bids, tmp_path, sbatch_calls):
    only(bids, "sub-02*_timeseries.tsv").unlink()
    assert run(bids, tmp_path / "out", "all", "--slurm") == 2
    assert not sbatch_calls()


def test_a_rejected_group_job_cancels_the_array(bids, tmp_path, sbatch_calls):
    (tmp_path / "bin" / "refuse").touch()
    assert run(bids, tmp_path / "out", "all", "--slurm") == 2
    assert sbatch_calls()[-1] == "scancel --clusters=x 1"


def test_jobs_that_vanish_are_a_failure(bids, tmp_path, sbatch_calls, capfd):
    assert run(bids, tmp_path / "out", "all", "--slurm", "--wait") == 1
    assert "3 participants: 3 missing." in capfd.readouterr().out
