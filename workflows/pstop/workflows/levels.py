"""Running one level of the analysis on this machine."""

import gc
import json
from pathlib import Path

from pstop.config.load import load_settings
from pstop.config.resources import Resources
from pstop.errors import InputError
from pstop.io.outputs import FORMAT_VERSION
from pstop.io.provenance import describe_dataset, write_if_changed
from pstop.io.records import Json
from pstop.io.study import Study, Visit
from pstop.io.writer import encode_json
from pstop.workflows.basis import resolved_settings, results_version
from pstop.workflows.failures import is_out_of_space
from pstop.workflows.plans import Plan, Request, find_requested, plan_level, survey_study
from pstop.workflows.runner import run_stages
from pstop.workflows.stages import FIT, GROUP_STAGES, PREDICTION, REPORT, TRIALS, VISIT_STAGES
from pstop.workflows.state import Survey
from pstop.workflows.status import status_text


def run_level(request: Request, resources: Resources) -> None:
    if request.level == "check":
        check(*find_requested(request, load_settings(request.config), needs_images=False))
    elif request.level == "status":
        print(status_text(survey_study(request)))
    else:
        plan = plan_level(request)
        refuse_early(plan)
        open_output(request.out_dir)
        run_stages(plan.survey, plan.stages, resources, request.work_dir)
        conclude(plan)


def check(study: Study, visits: tuple[Visit, ...], *, quiet: bool = False) -> None:
    """Print what was understood, and raise if anything is wrong."""
    from pstop.steps.check import check_study

    gc.enable()
    result = check_study(study, visits)
    if result.problems or not quiet:
        print(result.text)
    if result.problems:
        raise InputError("The input has problems, which are listed above.")


def refuse_early(plan: Plan) -> None:
    """A mistake in the group's settings should not surface only after hours of fitting."""
    survey = plan.survey
    if FIT in plan.stages and REPORT in plan.stages and not survey.is_done(FIT):
        from pstop.steps.check_group import check_group

        if problems := check_group(survey.study, survey.visits, grids={}).problems:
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
    outputs = plan.survey.study.outputs
    if REPORT not in plan.stages:
        print(f"The participants' results are in {outputs.root}")
        return
    write_if_changed(outputs.root / "provenance.json", encode_json(_provenance(plan.survey)))
    if PREDICTION in plan.stages:
        summary = json.loads(outputs.summary("prediction").read_bytes())
        print(*summary["notes"], *summary["findings"], sep="\n")
    print(f"The report is {outputs.report}")


def _provenance(survey: Survey) -> Json:
    """One account of the whole analysis, joined from the records of the stages behind it."""
    visit_stages = VISIT_STAGES if survey.study.space else (TRIALS,)
    states = [survey.state(stage, visit) for visit in survey.visits for stage in visit_stages]
    states += map(survey.state, GROUP_STAGES)
    records = [state.record for state in states if state.record]
    versions: dict[str, list[str]] = {}
    for name, version in sorted({pair for r in records for pair in r["versions"].items()}):
        versions.setdefault(name, []).append(version)
    settings = resolved_settings(survey.study.settings)
    return {
        "format_version": FORMAT_VERSION,
        "versions": versions,
        "task": survey.study.task,
        "space": survey.study.space,
        "results_versions": {r["stage"]: results_version(r["basis"]) for r in records},
        "seeds": {
            name: table["seed"] for name, table in settings.items() if "seed" in (table or ())
        },
        "settings": settings,
        "inputs": {name: id_ for r in records for name, id_ in r["basis"]["inputs"].items()},
    }
