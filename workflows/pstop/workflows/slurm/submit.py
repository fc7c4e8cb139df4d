"""Submitting a level to Slurm: an array over participants, and a group job that waits for it."""

import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pstop.analyses.group.settings import GroupSettings
from pstop.analyses.prediction.settings import PredictSettings
from pstop.common.writer import Writer
from pstop.config.slurm import SlurmSettings
from pstop.errors import InputError
from pstop.study.study import Study, Visit
from pstop.workflows.engine.console import count, say
from pstop.workflows.engine.failures import RunFailed
from pstop.workflows.engine.fingerprint import digest, resolved_settings
from pstop.workflows.engine.folder import open_output, resume_interrupted
from pstop.workflows.engine.levels import check, conclude, mark_out_of_date, refuse_early
from pstop.workflows.engine.plans import Plan, Request, drop_requested, plan_level
from pstop.workflows.engine.stages import FIT, PREDICTION, REPORT
from pstop.workflows.engine.state import Condition
from pstop.workflows.engine.status import status_text
from pstop.workflows.slurm import scheduler
from pstop.workflows.slurm.job_scripts import (
    JobSize,
    array_script,
    group_job_size,
    group_script,
    participant_job_size,
    pstop_command,
    split_into_batches,
)
from pstop.workflows.slurm.submissions import (
    group_job_name,
    jobs_for,
    new_submission,
    note_jobs,
    submissions_folder,
)


@dataclass(frozen=True)
class Limits:
    """The command line's --n-cpus, for the group job, and --mem-gb, which caps every job."""

    n_cpus: int | None = None
    mem_gb: float | None = None

    def capped(self, size: JobSize) -> JobSize:
        return replace(size, mem_gb=min(size.mem_gb, self.mem_gb or size.mem_gb))


@dataclass(frozen=True)
class _Job:
    name: str
    script: str
    log_pattern: str
    logs: dict[str, str]  # by participant, or under "group"


def submit_level(request: Request, limits: Limits, *, dry_run: bool, wait: bool) -> None:
    if "\\" in str(request.out_dir):
        raise InputError(
            f"Slurm cannot write logs under {request.out_dir}, because of the backslash. Rename it."
        )
    if not dry_run:
        resume_interrupted(request.out_dir, request.participants)
        if request.drop_missing:
            drop_requested(request)
    plan = plan_level(request)
    if plan.is_done:
        say("Everything is up to date.")
        return
    if dry_run:
        _print_jobs(_checked_jobs(request, plan, limits), plan)
        return
    if job_ids := _still_queued(request, plan):
        say(f"Nothing was submitted: this command's jobs are still queued ({', '.join(job_ids)}).")
    else:
        job_ids = _submit(_checked_jobs(request, plan, limits), request, plan)
    if wait:
        _wait(job_ids, request)
    elif scheduler.unfinished(job_ids):
        say("To follow them, run this command with `status` for the level and without --slurm.")


def _still_queued(request: Request, plan: Plan) -> list[str]:
    """Earlier jobs of the same command. Any that could never start make way for new ones."""
    with suppress(InputError):
        return scheduler.unfinished(jobs_for(request.out_dir, _identity(request, plan)))
    return []


def _checked_jobs(request: Request, plan: Plan, limits: Limits) -> list[_Job]:
    study_state, study = plan.study_state, plan.study_state.study
    to_fit = study_state.unfinished(FIT) if request.level in ("participant", "all") else []
    refuse_early(plan)
    jobs = []
    if to_fit:
        check(_without_group_design(study), tuple(to_fit), quiet=True)
        jobs.append(_array_job(request, plan, to_fit, limits))
    if REPORT in plan.stages:
        levels = [request.level]
        if request.level == "all":
            levels = ["group", "predict"] if PREDICTION in plan.stages else ["group"]
        size = limits.capped(group_job_size(study_state, levels))
        script = group_script(
            request, study, levels, replace(size, cpus=limits.n_cpus or size.cpus)
        )
        jobs.append(
            _Job("group", script, "group.log", {group_job_name(request.analysis): "group.log"})
        )
    return jobs


def _without_group_design(study: Study) -> Study:
    """The participants who are left to fit need not support it by themselves."""
    blank = {"group": GroupSettings(column=""), "predict": PredictSettings()}
    return replace(study, settings=study.settings.model_copy(update=blank))


def _array_job(request: Request, plan: Plan, visits: list[Visit], limits: Limits) -> _Job:
    study = plan.study_state.study
    slurm = study.settings.slurm
    batches = split_into_batches(
        visits, min(slurm.max_tasks or len(visits), scheduler.max_array_tasks())
    )
    script = array_script(
        request, study, batches, limits.capped(participant_job_size(batches, slurm))
    )
    logs = {v.participant_id: f"participant-{n}.log" for n, own in enumerate(batches) for v in own}
    return _Job("participant", script, "participant-%a.log", logs)


def _sbatch(job: _Job, folder: Path, slurm: SlurmSettings, after: list[str]) -> list[str]:
    # Slurm expands % in a log's path, even in the part that comes from the job's folder.
    options = [f"--chdir={folder}", f"--output={str(folder).replace('%', '%%')}/{job.log_pattern}"]
    options += [f"--partition={slurm.partition}"] if slurm.partition else []
    options += [f"--account={slurm.account}"] if slurm.account else []
    options += slurm.options
    options += scheduler.dependency_on(after[-1]) if after else []
    return ["sbatch", "--parsable", *options, str(folder / f"{job.name}.sh")]


def _print_jobs(jobs: list[_Job], plan: Plan) -> None:
    study = plan.study_state.study
    folder = submissions_folder(study.out_dir) / "NUMBER"
    for index, job in enumerate(jobs):
        command = _sbatch(job, folder, study.settings.slurm, ["ARRAY_ID"] if index else [])
        print(f"$ {shlex.join(command)}\n{job.script}")


def _submit(jobs: list[_Job], request: Request, plan: Plan) -> list[str]:
    """Either all of the jobs are queued, or none."""
    open_output(plan.study_state.study, fits=FIT in plan.stages)
    mark_out_of_date(plan)
    folder = new_submission(request.out_dir)
    job_ids: list[str] = []
    try:
        for job in jobs:
            Writer().write_text(folder / f"{job.name}.sh", job.script)
            command = _sbatch(job, folder, plan.study_state.study.settings.slurm, job_ids)
            job_ids.append(scheduler.submit(command))
        logs = {who: log for job in jobs for who, log in job.logs.items()}
        note_jobs(folder, _identity(request, plan), job_ids, logs)
    except BaseException:
        if job_ids:
            scheduler.cancel(job_ids)
        raise
    for job, job_id in zip(jobs, job_ids, strict=True):
        whom = "the group" if job.name == "group" else count(len(job.logs), "participant")
        print(f"Submitted job {job_id.replace(';', ' on ')} for {whom}.")
    print(f"Scripts and logs are in {folder}", flush=True)
    return job_ids


def _identity(request: Request, plan: Plan) -> str:
    study = plan.study_state.study
    command = pstop_command(request, study, request.level)
    return digest([command, request.participants, resolved_settings(study.settings)])


def _wait(job_ids: list[str], request: Request) -> None:
    """The files, and not Slurm's account of the jobs, say how they went."""
    try:
        scheduler.wait_for(job_ids)
    except KeyboardInterrupt:
        commands = "; ".join(map(shlex.join, scheduler.cancel_commands(job_ids)))
        raise RunFailed(f"Stopped waiting. The jobs go on; {commands} ends them.") from None
    plan = plan_level(request)
    study_state = plan.study_state
    if plan.is_done:
        conclude(plan)
        return
    print(status_text(study_state, request))
    states = [study_state.visit_state(visit) for visit in study_state.visits]
    states += [study_state.state(stage) for stage in plan.stages if not stage.per_visit]
    failed = [state for state in states if state.condition is Condition.FAILED]
    raise RunFailed(
        "The jobs left work undone. Fix what is listed above, then run the same command again."
        + ("" if failed else " A job with no log was cancelled, or could not reach OUT_DIR."),
        bad_input=bool(failed) and all(state.bad_input for state in failed),
    )
