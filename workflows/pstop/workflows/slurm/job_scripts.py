"""Slurm job scripts, and the time and memory that they ask for."""

import math
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pstop.analyses.first_level.cost import estimate_cost, expected_elements
from pstop.analyses.group.cost import estimate_group_cost
from pstop.config.load import presets
from pstop.config.slurm import SlurmSettings
from pstop.errors import InputError
from pstop.spaces.kinds import open_series, space_of
from pstop.study.study import Study, Visit
from pstop.workflows.engine.plans import Request
from pstop.workflows.engine.state import StudyState

_STARTUP_MINUTES = 10  # imports from a busy file server, and numba's first compilation
_SLOWDOWN = 10  # of a crowded node against an idle one; an unused minute costs nothing
_GROUP_SLOWDOWN = 5  # it has several cores, and long requests wait longer in the queue
_MEMORY_MARGIN = 1.5
_GROUP_MAX_GB = 16.0  # past this, the group level works through the maps in blocks
_PREDICTION_SECONDS_PER_VALUE = 2e-4  # for one participant and voxel


@dataclass(frozen=True)
class JobSize:
    """What one job asks of the scheduler."""

    cpus: int
    mem_gb: float
    minutes: int


def split_into_batches(visits: Sequence[Visit], max_tasks: int) -> list[list[Visit]]:
    """The visits of each array task: one participant's, or several if there are too many."""
    by_person: dict[str, list[Visit]] = {}
    for visit in visits:
        by_person.setdefault(visit.participant_id, []).append(visit)
    batches: list[list[Visit]] = [[] for _ in range(min(len(by_person), max_tasks))]
    for index, own in enumerate(by_person.values()):
        batches[index % len(batches)] += own
    return batches


def participant_job_size(batches: Sequence[Sequence[Visit]], slurm: SlurmSettings) -> JobSize:
    """An array's tasks share one request, so it suits the most demanding."""
    costs = [[estimate_cost(visit) for visit in batch] for batch in batches]
    seconds = max(sum(cost.seconds for cost in batch) for batch in costs)
    mem_gb = max(cost.mem_gb for batch in costs for cost in batch)
    return JobSize(
        slurm.participant_cpus,
        slurm.participant_mem_gb or 0.5 + _MEMORY_MARGIN * mem_gb,
        slurm.participant_minutes or _minutes(seconds),
    )


def group_job_size(study_state: StudyState, levels: Sequence[str]) -> JobSize:
    settings = study_state.study.settings
    n_elements = _n_voxels(study_state)
    cost = estimate_group_cost(study_state.study, study_state.visits, n_elements)
    seconds, values = cost.seconds, len(study_state.visits) * n_elements
    if "predict" in levels:
        rounds = 1 + settings.predict.permutations
        seconds += rounds * values * _PREDICTION_SECONDS_PER_VALUE
    wanted = max(_MEMORY_MARGIN * cost.least_gb, min(_MEMORY_MARGIN * cost.ample_gb, _GROUP_MAX_GB))
    slurm = settings.slurm
    return JobSize(
        slurm.group_cpus,
        slurm.group_mem_gb or 0.5 + wanted,
        slurm.group_minutes or _minutes(seconds, _GROUP_SLOWDOWN),
    )


def array_script(
    request: Request, study: Study, batches: Sequence[Sequence[Visit]], size: JobSize
) -> str:
    slurm = study.settings.slurm
    throttle = f"%{slurm.throttle}" if slurm.throttle else ""
    directives = [f"--array=0-{len(batches) - 1}{throttle}"]
    cases = [
        f"    {index}) labels=({shlex.join(dict.fromkeys(v.participant_id for v in batch))}) ;;"
        for index, batch in enumerate(batches)
    ]
    command = shlex.join([*pstop_command(request, study, "participant"), "--participant-label"])
    body = ['case "$SLURM_ARRAY_TASK_ID" in', *cases, "esac", f'exec {command} "${{labels[@]}}"']
    return _script("participant", size, directives, slurm, body)


def group_script(request: Request, study: Study, levels: Sequence[str], size: JobSize) -> str:
    labels = [f"sub-{label.removeprefix('sub-')}" for label in request.participants]
    chosen = ["--participant-label", *labels] if labels else []
    body = [shlex.join([*pstop_command(request, study, level), *chosen]) for level in levels]
    return _script("group", size, [], study.settings.slurm, body)


def pstop_command(request: Request, study: Study, level: str) -> list[str]:
    """The request as a command that means the same from any folder, less its participants."""
    options = [
        ("task", study.task),
        ("space", request.space),
        ("atlas", request.atlas),
        ("analysis", request.analysis),
        ("derivatives", request.derivatives),
        ("bids-filter-file", request.bids_filter_file),
        ("work-dir", request.work_dir),
        *(("session-label", label) for label in request.sessions),
        *(("config", c if c in presets() else _absolute(c)) for c in request.config),
    ]
    start = [sys.executable, "-m", "pstop.workflows", str(study.bids_dir), str(study.out_dir)]
    flags = ["--drop-missing"] if request.drop_missing else []
    return [*start, level, *flags, *(f"--{name}={value}" for name, value in options if value)]


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def _script(
    name: str, size: JobSize, directives: list[str], slurm: SlurmSettings, body: list[str]
) -> str:
    """No path or name goes into an #SBATCH line, where the shell's quoting does not apply."""
    # sbatch refuses --mem beside --mem-per-cpu or --mem-per-gpu.
    has_own_memory = any(option.startswith("--mem-per-") for option in slurm.options)
    directives = [
        f"--job-name=pstop-{name}",
        "--nodes=1",
        "--ntasks=1",
        f"--cpus-per-task={size.cpus}",
        *([] if has_own_memory else [f"--mem={math.ceil(size.mem_gb * 1e9 / 2**20)}M"]),
        f"--time={size.minutes}",
        *directives,
    ]
    header = [f"#SBATCH {directive}" for directive in directives]
    return "\n".join(["#!/bin/bash", *header, "", *slurm.setup, "set -e", *body, ""])


def _minutes(seconds: float, slowdown: float = _SLOWDOWN) -> int:
    return _STARTUP_MINUTES + math.ceil(slowdown * seconds / 60)


def _n_voxels(study_state: StudyState) -> float:
    """Judged from the first image or saved mask that can be read; without images, none."""
    for visit in study_state.visits if study_state.study.space else ():
        with suppress(InputError):
            return expected_elements(space_of(study_state.study.outputs_of(visit).mask))
        with suppress(InputError):
            return expected_elements(open_series(visit.runs[0].bold).space)
    return 0
