"""Slurm's own commands. None of this needs accounting, which many clusters lack."""

import re
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

from pstop.errors import InputError
from pstop.workflows.engine.failures import RunFailed

_DEFAULT_MAX_ARRAY_SIZE = 1001
_LONGEST_PAUSE = 30.0  # seconds between looks at the queue
_MAX_SILENCES = 10
# By default Slurm accepts a job that is past a limit, and leaves it pending for one of these.
# PartitionNodeLimit is not among them, since it also means that nodes are drained.
_NEVER_STARTS = re.compile(r"Partition(Config|TimeLimit)|(QOS|Assoc)Max\w+Per(Job|Node)|QOSMin")


def max_array_tasks() -> int:
    """The cluster's limit, or Slurm's default where it cannot be asked, as in a dry run."""
    with suppress(InputError, RunFailed):
        config = _call(["scontrol", "show", "config"])
        limits = re.findall(r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", config)
        return max(1, min(map(int, limits), default=_DEFAULT_MAX_ARRAY_SIZE))
    return _DEFAULT_MAX_ARRAY_SIZE


def submit(command: Sequence[str]) -> str:
    """Run an `sbatch --parsable` command, and return `ID`, or `ID;CLUSTER` on another cluster."""
    try:
        return _call(command).split()[-1]
    except RunFailed as error:
        raise InputError(
            f"{error}\nCheck the [slurm] settings; --dry-run shows what was asked for."
        ) from None


def cancel(job_ids: Sequence[str]) -> None:
    for command in cancel_commands(job_ids):
        _call(command)


def dependency_on(job_id: str) -> list[str]:
    ((options, (number,)),) = _by_cluster([job_id])
    # Without the second option, a failed participant would leave this job pending for ever.
    return [f"--dependency=afterok:{number}", "--kill-on-invalid-dep=yes", *options]


def unfinished(job_ids: Sequence[str]) -> list[str]:
    """Those of the jobs that wait or run. If one can never start, all are cancelled."""
    blocks: dict[str, list[str | None]] = {}
    for options, numbers in _by_cluster(job_ids):
        # squeue refuses an id that it has forgotten, so it is asked for every job.
        queue = _call(["squeue", *options, "--me", "--all", "--noheader", "--format=%F %r|%P"])
        for line in queue.splitlines():
            number, _, state = line.strip().partition(" ")
            if number in numbers:
                blocks.setdefault(numbers[number], []).append(_lasting_block(state))
    for job, reasons in blocks.items():
        if all(reasons):  # a task that runs shows that the others can
            cancel(list(blocks))
            raise InputError(
                f"Job {job} asks for more than the cluster allows ({reasons[0]}) and would wait "
                "for ever, so this command's jobs were cancelled. Change the partition, minutes, "
                "cpus or mem_gb under [slurm]; --dry-run shows what is asked for."
            )
    return [job for job in job_ids if job in blocks]


def wait_for(job_ids: Sequence[str]) -> None:
    """Outlasts a controller that is too busy to answer for a few minutes."""
    pause, silences = 0.5, 0
    while job_ids:
        time.sleep(pause)
        pause = min(1.2 * pause, _LONGEST_PAUSE)
        try:
            job_ids, silences = unfinished(job_ids), 0
        except RunFailed:
            silences += 1
            if silences == _MAX_SILENCES:
                raise


def _lasting_block(state: str) -> str | None:
    """With several partitions, the reason is that of one, and another may take the job."""
    reason, _, partitions = state.partition("|")
    return reason if _NEVER_STARTS.match(reason) and "," not in partitions else None


def _by_cluster(job_ids: Sequence[str]) -> list[tuple[list[str], dict[str, str]]]:
    """The options that reach each cluster, and its jobs' ids by their numbers."""
    clusters: dict[str, dict[str, str]] = {}
    for job_id in job_ids:
        number, _, cluster = job_id.partition(";")
        clusters.setdefault(cluster, {})[number] = job_id
    return [([f"--clusters={name}"] if name else [], jobs) for name, jobs in clusters.items()]


def cancel_commands(job_ids: Sequence[str]) -> list[list[str]]:
    return [["scancel", *options, *numbers] for options, numbers in _by_cluster(job_ids)]


def _call(command: Sequence[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise InputError(
            f"--slurm needs {command[0]}, which is not on the PATH. Run this on a login node, "
            "or add --dry-run to see the scripts."
        ) from None
    if done.returncode:
        raise RunFailed(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
