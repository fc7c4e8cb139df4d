"""Running one level of the analysis on this machine."""

import gc
import importlib
import json
from contextlib import closing, suppress

from pstop.common.resources import Resources
from pstop.config.load import load_settings
from pstop.errors import InputError
from pstop.study.records import is_locked
from pstop.study.study import Study, Visit
from pstop.workflows.engine.console import say
from pstop.workflows.engine.draft import group_log, open_draft
from pstop.workflows.engine.folder import open_output, resume_interrupted
from pstop.workflows.engine.group_level import group_lock, write_provenance
from pstop.workflows.engine.plans import (
    Plan,
    Request,
    drop_requested,
    find_requested,
    plan_level,
    read_study_state,
)
from pstop.workflows.engine.pool import Pool
from pstop.workflows.engine.stages import FIT, PREDICTION, REPORT, ROIS
from pstop.workflows.engine.state import StudyState, lock_of
from pstop.workflows.engine.status import status_text


def run_level(request: Request, resources: Resources) -> None:
    if request.level == "check":
        check(*find_requested(request, load_settings(request.config), needs_images=False))
    elif request.level == "status":
        print(status_text(read_study_state(request), request))
    else:
        resume_interrupted(request.out_dir, request.participants)
        if request.drop_missing:
            drop_requested(request)
        plan = plan_level(request)
        mark_out_of_date(plan)
        refuse_early(plan)
        if open_output(plan.study_state.study, fits=FIT in plan.stages) != plan.study_state.study:
            plan = plan_level(request)
        _run_stages(plan, resources)
        conclude(plan)


def _run_stages(plan: Plan, resources: Resources) -> None:
    """With nothing to do, this starts no process and imports no Nipype."""
    if plan.is_done:
        say("Everything is up to date.")
        return
    study_state = plan.study_state
    pending = [stage for stage in plan.stages if not study_state.is_done(stage)]
    with closing(Pool()) as pool:
        # Both processes need nibabel. Then the worker imports its steps while this one does Nipype.
        importlib.import_module("nibabel")
        pool.prepare([stage.step for stage in [s for s in pending if s.per_visit] or pending[:1]])
        from pstop.workflows.engine.plugin import run_in_pool

        run_in_pool(study_state, plan.stages, resources, pool)


def mark_out_of_date(plan: Plan) -> None:
    """Before any work, since a job that is killed cannot do it afterwards."""
    study = plan.study_state.study
    has_report = group_log(study.outputs.root, REPORT).exists()
    if REPORT in plan.stages and has_report and not plan.is_done and not is_locked(lock_of(study)):
        with group_lock(plan.study_state):
            open_draft(study)


def check(study: Study, visits: tuple[Visit, ...], *, quiet: bool = False) -> None:
    """Print what was understood, and raise if anything is wrong."""
    from pstop.analyses.check.step import check_study

    gc.enable()
    result = check_study(study, visits)
    if result.problems or not quiet:
        print(result.text)
    if result.problems:
        raise InputError("The input has problems, which are listed above.")


def refuse_early(plan: Plan) -> None:
    """A mistake in the group's settings should not surface only after hours of work."""
    study_state, settings = plan.study_state, plan.study_state.study.settings
    problems: list[str] = []
    if FIT in plan.stages and REPORT in plan.stages and not study_state.is_done(FIT):
        from pstop.analyses.check.group import check_group

        problems = check_group(study_state.study, study_state.visits, grids={}).problems
    names_places = bool(settings.rois or settings.group.mask)
    if names_places and ROIS in plan.stages and not study_state.is_done(ROIS):
        problems = problems or _misplaced(study_state)
    if problems:
        raise InputError("\n".join(problems))


def _misplaced(study_state: StudyState) -> list[str]:
    """Judged on the first image, or else saved mask, that can be read."""
    from pstop.analyses.check.group import check_places
    from pstop.analyses.check.visits import Findings
    from pstop.analyses.first_level.run_inputs import open_run
    from pstop.spaces.kinds import space_of

    study, found = study_state.study, Findings()
    for visit in study_state.visits:
        run = next((run for run in visit.runs if run.bold and run.bold.exists()), None)
        with suppress(InputError):
            mask = study.outputs_of(visit).mask
            space = open_run(study, run).space if run else space_of(mask, study.space)
            check_places(study, space, found)
            break
    return found.problems


def conclude(plan: Plan) -> None:
    outputs = plan.study_state.study.outputs
    if REPORT not in plan.stages:
        print(f"The participants' results are in {plan.study_state.study.out_dir}")
        return
    write_provenance(plan.study_state)
    if PREDICTION in plan.stages:
        summary = json.loads(outputs.summary("prediction").read_bytes())
        print(*summary["notes"], *summary["findings"], sep="\n")
    print(f"The report is {outputs.report}")
