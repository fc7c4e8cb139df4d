"""Keeping within the cores and memory that a run was given."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from pstop.common import allocation
from pstop.common.allocation import available_resources
from pstop.common.resources import Resources
from pstop.errors import InputError
from pstop.workflows.engine.pool import share_out
from pstop.workflows.engine.stages import FIT
from tests.workflows.helpers import noted, replace_step, run


@pytest.fixture
def big_host(monkeypatch, tmp_path):
    """64 cores, no scheduler, and control groups in `tmp_path`."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(allocation, "_CGROUPS", tmp_path)
    monkeypatch.setattr(allocation, "_MEMBERSHIP", tmp_path / "membership")
    for name in list(os.environ):
        if name.startswith("SLURM_") or name in allocation._SCHEDULER_CPUS:
            monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("variables", "n_cpus", "mebibytes"),
    [
        (
            {"SLURM_CPUS_PER_TASK": "2", "SLURM_CPUS_ON_NODE": "4", "SLURM_MEM_PER_NODE": "100"},
            2,
            100,
        ),
        ({"SLURM_CPUS_ON_NODE": "3", "SLURM_MEM_PER_CPU": "50"}, 3, 150),
        ({"NSLOTS": "5", "SLURM_MEM_PER_NODE": "100"}, 5, 100),
    ],
)
def test_the_default_is_the_schedulers_allocation(big_host, variables, n_cpus, mebibytes):
    os.environ.update(variables)
    assert available_resources() == Resources(n_cpus, mebibytes * 2**20 / 1e9)
    assert available_resources(7, 0.5) == Resources(7, 0.5)


@pytest.mark.parametrize(
    "files",
    [
        {
            "membership": "0::/job/step\n",
            "job/cpu.max": "300000 100000",
            "job/memory.max": "100000000",
            "job/step/cpu.max": "max 100000",
            "job/step/memory.max": "max",
        },
        {
            "membership": "4:memory:/job\n3:cpu,cpuacct:/job\n",
            "cpu,cpuacct/cpu.cfs_quota_us": "-1",
            "cpu,cpuacct/job/cpu.cfs_quota_us": "300000",
            "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            "memory/job/memory.limit_in_bytes": "100000000",
        },
    ],
)
def test_the_default_is_the_containers_limit(big_host, tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert available_resources() == Resources(3, 0.1)


@pytest.mark.parametrize("asked", [{"n_cpus": 0}, {"n_cpus": -1}, {"mem_gb": float("nan")}])
def test_nonsense_is_refused(asked):
    with pytest.raises(InputError, match="Give"):
        available_resources(**asked)


@given(st.integers(1, 256), st.floats(0.2, 2000), st.integers(0, 5000), st.floats(0.1, 50))
def test_tasks_together_never_get_more_than_the_run_has(n_cpus, mem_gb, n_tasks, task_gb):
    width, share = share_out(Resources(n_cpus, mem_gb), n_tasks, task_gb)
    assert 1 <= width <= width * share.n_cpus <= n_cpus
    assert width * share.mem_gb <= mem_gb
    assert width == 1 or share.mem_gb >= task_gb * (1 - 1e-9)


@pytest.mark.parametrize(
    ("options", "n_workers", "n_threads"),
    [
        (["--n-cpus", "2", "--mem-gb", "8"], 2, 1),
        (["--n_cpus", "2", "--mem-gb", "8", "--participant_label", "sub-01"], 1, 2),
        (["--n-cpus", "2", "--mem-gb", "0.4"], 1, 2),
    ],
)
def test_fits_share_the_cores_blas_included(
    bids, tmp_path, monkeypatch, options, n_workers, n_threads
):
    def fit(job, visit):
        threads = [job.resources.n_cpus, *(pool["num_threads"] for pool in threadpool_info())]
        job.writer.write_json(job.study.out_dir / f"{visit.name}.seen", [os.getpid(), threads])

    replace_step(monkeypatch, FIT, fit)
    assert run(bids, tmp_path / "out", "all", *options) == 0
    seen = [json.loads(path.read_text()) for path in (tmp_path / "out").glob("*.seen")]
    assert len({pid for pid, _ in seen}) == n_workers
    assert {threads[0] for _, threads in seen} == {n_threads}
    assert {count for _, threads in seen for count in threads[1:]} == {1}
    assert noted(tmp_path / "out", "maps")["n_cpus"] == 2
