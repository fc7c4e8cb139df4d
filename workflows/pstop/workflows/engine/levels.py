"""Running one level of the analysis on this machine."""

import gc
import json
from pathlib import Path

from pstop.common.resources import Resources
from pstop.common.writer import encode_json
from pstop.config.load import load_settings
from pstop.errors import InputError
from pstop.study.outputs import FORMAT_VERSION
from pstop.study.provenance import describe_dataset, write_if_changed
from pstop.study.records import Json
from pstop.study.study import Study, Visit
from pstop.workflows.engine.failures import is_out_of_space
from pstop.workflows.engine.fingerprint import resolved_settings, results_version
from pstop.workflows.engine.plans import Plan, Request, find_requested, plan_level, read_study_state
from pstop.workflows.engine.runner import run_stages
from pstop.workflows.engine.stages import (
    FIT,
    GROUP_STAGES,
    PREDICTION,
    REPORT,
    TRIALS,
    VISIT_STAGES,
)
from pstop.workflows.engine.state import StudyState
from pstop.workflows.engine.status import status_text


def run_level(request: Request, resources: Resources) -> None:
    if request.level == "check":
        check(*find_requested(request, load_settings(request.config), needs_images=False))
    elif request.level == "status":
        print(status_text(read_study_state(request)))
    else:
        plan = plan_level(request)
        refuse_early(plan)
        open_output(request.out_dir)
        run_stages(plan.study_state, plan.stages, resources, request.work_dir)
        conclude(plan)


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
    """A mistake in the group's settings should not surface only after hours of fitting."""
    study_state = plan.study_state
    if FIT in plan.stages and REPORT in plan.stages and not study_state.is_done(FIT):
        from pstop.analyses.check.group import check_group

        if problems := check_group(study_state.study, study_state.visits, grids={}).problems:
            raise InputError("\n".join(problems))


def open_output(out_dir: Path) -> None:
    try:
        describe_dataset(out_dir)
    except OSError as error:
        if is_out_of_space(error):
            raise
        raise InputError(
            f"{out_dir} cannot be written to ({error.strerror}). Choose another output folder."
        ) from None


def conclude(plan: Plan) -> None:
    outputs = plan.study_state.study.outputs
    if REPORT not in plan.stages:
        print(f"The participants' results are in {outputs.root}")
        return
    write_if_changed(outputs.root / "provenance.json", encode_json(_provenance(plan.study_state)))
    if PREDICTION in plan.stages:
        summary = json.loads(outputs.summary("prediction").read_bytes())
        print(*summary["notes"], *summary["findings"], sep="\n")
    print(f"The report is {outputs.report}")


def _provenance(study_state: StudyState) -> Json:
    """One account of the whole analysis, joined from the records of the stages behind it."""
    visit_stages = VISIT_STAGES if study_state.study.space else (TRIALS,)
    states = [
        study_state.state(stage, visit) for visit in study_state.visits for stage in visit_stages
    ]
    states += map(study_state.state, GROUP_STAGES)
    records = [state.record for state in states if state.record]
    versions: dict[str, list[str]] = {}
    for name, version in sorted({pair for r in records for pair in r["versions"].items()}):
        versions.setdefault(name, []).append(version)
    settings = resolved_settings(study_state.study_as_fitted().settings)
    return {
        "format_version": FORMAT_VERSION,
        "versions": versions,
        "task": study_state.study.task,
        "space": study_state.study.space,
        "results_versions": {r["stage"]: results_version(r["basis"]) for r in records},
        "seeds": {
            name: table["seed"] for name, table in settings.items() if "seed" in (table or ())
        },
        "settings": settings,
        "inputs": {name: id_ for r in records for name, id_ in r["basis"]["inputs"].items()},
    }
