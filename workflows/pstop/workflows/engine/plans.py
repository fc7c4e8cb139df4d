"""From a command line to the study, and to the stages that its level has to bring up to date."""

from dataclasses import dataclass, replace
from pathlib import Path

from pstop.config.load import load_settings
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.study.discovery import find_study
from pstop.study.folders import refuse_writing_into_input
from pstop.study.provenance import require_own_folder
from pstop.study.study import Study, Visit
from pstop.workflows.engine.console import bulleted, count
from pstop.workflows.engine.guards import refuse_irreplaceable, refuse_mixed_models
from pstop.workflows.engine.stages import (
    BEHAVIOR,
    EXCLUSIONS,
    FIT,
    GROUP_MAPS,
    GROUP_STAGES,
    IMAGING_STAGES,
    PREDICTION,
    REPORT,
    ROIS,
    TRIALS,
    VISIT_STAGES,
    Stage,
    configured,
)
from pstop.workflows.engine.state import StudyState, stage_log_of


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    level: str
    bids_dir: Path
    out_dir: Path
    config: tuple[str, ...] = ()
    derivatives: Path | None = None
    participants: tuple[str, ...] = ()
    sessions: tuple[str, ...] = ()
    task: str | None = None
    space: str | None = None
    atlas: str | None = None
    work_dir: Path | None = None


@dataclass(frozen=True)
class Plan:
    study_state: StudyState
    stages: tuple[Stage, ...]


def plan_level(request: Request) -> Plan:
    """Find the study and choose the stages, refusing what cannot succeed. Writes nothing."""
    study_state = read_study_state(request)
    if request.work_dir:
        _require_outside_input(request.work_dir, study_state.study)
    plan = _choose_stages(request.level, study_state)
    refuse_irreplaceable(plan.study_state, plan.stages)
    if REPORT in plan.stages and plan.study_state.study.space:
        refuse_mixed_models(plan.study_state)
    return plan


def _choose_stages(level: str, study_state: StudyState) -> Plan:
    if level == "participant":
        return Plan(study_state, VISIT_STAGES)
    if level == "all":
        return Plan(
            study_state, configured(VISIT_STAGES + GROUP_STAGES, study_state.study.settings)
        )
    if level == "behavior":
        return Plan(_without_stale_imaging(study_state), (TRIALS, EXCLUSIONS, BEHAVIOR, REPORT))
    if level == "group":
        stages: tuple[Stage, ...] = (EXCLUSIONS, BEHAVIOR, GROUP_MAPS, ROIS, REPORT)
    else:
        stages = _prediction_stages(study_state)
    refuse_irreplaceable(study_state, VISIT_STAGES)
    _require_participant_outputs(study_state)
    return Plan(study_state, (*(s for s in VISIT_STAGES if not study_state.is_done(s)), *stages))


def read_study_state(request: Request) -> StudyState:
    """Where the images do not tell the space, as when they are archived, the fits do."""
    settings = load_settings(request.config)
    require_own_folder(request.out_dir)
    if request.level in ("participant", "all"):
        try:
            return StudyState(*find_requested(request, settings, needs_images=True))
        except InputError:
            study_state = StudyState(*_find_fitted(request, settings))
            if not any(map(study_state.is_archived, study_state.visits)):
                raise
            return study_state
    study_state = StudyState(*_find_fitted(request, settings))
    if any(study_state.is_archived(v) and study_state.is_outdated(v) for v in study_state.visits):
        return StudyState(study_state.study, study_state.visits, keeps_all=True)
    return study_state


def _find_fitted(request: Request, settings: Settings) -> tuple[Study, tuple[Visit, ...]]:
    if request.derivatives and any(request.out_dir.glob("sub-*")):
        has_images = any(request.derivatives.glob("sub-*")) or any(
            request.derivatives.glob("*/sub-*")
        )
        request = request if has_images else replace(request, derivatives=None)
    study, visits = find_requested(request, settings, needs_images=False)
    is_chosen = request.space or request.atlas
    space = (study.space if is_chosen else None) or _fitted_space(study, visits) or study.space
    if space != study.space:
        study, visits = find_requested(replace(request, space=space), settings, needs_images=False)
    return replace(study, space=space), visits


def find_requested(
    request: Request, settings: Settings, *, needs_images: bool
) -> tuple[Study, tuple[Visit, ...]]:
    return find_study(
        request.bids_dir,
        request.out_dir,
        settings,
        derivatives=request.derivatives,
        participants=request.participants,
        sessions=request.sessions,
        task=request.task,
        space=request.space,
        atlas=request.atlas,
        needs_images=needs_images,
    )


def _fitted_space(study: Study, visits: tuple[Visit, ...]) -> str | None:
    records = (stage_log_of(study, FIT, visit).record() for visit in visits)
    return next((record["basis"]["space"] for record in records if record), None)


def _require_outside_input(work_dir: Path, study: Study) -> None:
    try:
        refuse_writing_into_input(work_dir, study.bids_dir, study.derivatives)
    except InputError:
        raise InputError(
            f"--work-dir {work_dir} is a file, or lies in the input data. Choose another folder."
        ) from None


def _without_stale_imaging(study_state: StudyState) -> StudyState:
    """Steps ignore imaging results in a study that has no space; the files stay as they are."""
    made = [s for s in IMAGING_STAGES if s.per_visit or stage_log_of(study_state.study, s).exists()]
    if all(map(study_state.is_done, made)):
        return study_state
    return StudyState(replace(study_state.study, space=None), study_state.visits)


def _prediction_stages(study_state: StudyState) -> tuple[Stage, ...]:
    """The report also shows the group level's results, so any that exist are kept up to date."""
    if not study_state.study.settings.predict.outcome:
        raise InputError(
            "There is no outcome to predict. Set predict.outcome to a two-valued column of "
            "participants.tsv, in a file given with --config."
        )
    return tuple(
        stage
        for stage in GROUP_STAGES
        if stage in (EXCLUSIONS, PREDICTION, REPORT)
        or stage_log_of(study_state.study, stage).exists()
    )


def _require_participant_outputs(study_state: StudyState) -> None:
    """Visits with nothing to fit need no participant job: the group level lists them itself."""
    sees_images = any(run.bold for visit in study_state.visits for run in visit.runs)
    blocking = [
        visit
        for visit in study_state.unfinished(FIT)
        if not sees_images or _has_data(study_state, visit)
    ]
    if blocking:
        states = [f"{visit.name}: {study_state.visit_state(visit)}" for visit in blocking]
        raise InputError(
            f"The first level is not up to date for {count(len(blocking), 'participant')} in "
            f"{study_state.study.out_dir}:\n"
            f"{bulleted(states)}\n"
            "Run the participant level with the same --config as this command, or list them "
            "under exclude.participants."
        )


def _has_data(study_state: StudyState, visit: Visit) -> bool:
    stage_log = stage_log_of(study_state.study, FIT, visit)
    had_images = any(
        note and note["basis"]["inputs"] for note in (stage_log.record(), stage_log.attempt())
    )
    return had_images or any(run.bold and run.events for run in visit.runs)
