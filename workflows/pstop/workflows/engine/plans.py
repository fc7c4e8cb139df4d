"""From a command line to the study, and to the stages that its level has to bring up to date."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from pstop.config.load import load_settings
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.study.discovery import find_study
from pstop.study.folders import missing_derivatives, refuse_writing_into_input
from pstop.study.provenance import require_own_folder
from pstop.study.study import Study, Visit
from pstop.workflows.engine.console import bulleted, count, say
from pstop.workflows.engine.draft import draft_folder, group_log
from pstop.workflows.engine.folder import (
    fitted_grids,
    placed,
    refuse_foreign_files,
    refuse_other_study,
)
from pstop.workflows.engine.guards import (
    absent_visits,
    drop_missing,
    refuse_losses,
    refuse_mixed_models,
    refuse_other_analysis,
)
from pstop.workflows.engine.stages import (
    EXCLUSIONS,
    FIT,
    GROUP_STAGES,
    IMAGING_STAGES,
    PREDICTION,
    REPORT,
    STAGES,
    TIMING,
    TRIALS,
    VISIT_STAGES,
    Stage,
    configured,
)
from pstop.workflows.engine.state import StudyState, stage_log_of

_FITTING = ("participant", "all")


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
    bids_filter_file: Path | None = None
    work_dir: Path | None = None
    analysis: str | None = None
    drop_missing: bool = False
    results_dir: Path | None = None  # a Nipype node's folder, in place of the analysis's


@dataclass(frozen=True)
class Plan:
    study_state: StudyState
    stages: tuple[Stage, ...]

    @property
    def is_done(self) -> bool:
        has_draft = REPORT in self.stages and draft_folder(self.study_state.study).exists()
        return not has_draft and all(map(self.study_state.is_done, self.stages))


def plan_level(request: Request) -> Plan:
    """Find the study and choose the stages, refusing what cannot succeed. Writes nothing."""
    study_state = read_study_state(request)
    study = study_state.study
    if request.work_dir:
        _require_outside_input(request.work_dir, study)
    refuse_foreign_files(study)
    if request.level != "participant":
        refuse_other_analysis(
            study if request.level != "behavior" else replace(study, space=None, grid=None)
        )
    if not request.drop_missing:
        refuse_losses(*_at_stake(request, study_state))
    if request.level in _FITTING and not request.drop_missing:
        _require_images(request, study_state)
    plan = _choose_stages(request.level, study_state)
    if REPORT in plan.stages and plan.study_state.study.space:
        refuse_mixed_models(plan.study_state)
    return plan


def drop_requested(request: Request) -> None:
    drop_missing(*_at_stake(request, read_study_state(request)))


def read_study_state(request: Request) -> StudyState:
    """Where the images do not tell the space, as when they are archived, the fits do."""
    settings = load_settings(request.config)
    require_own_folder(request.out_dir)
    grids, fits = fitted_grids(request.out_dir), request.level in _FITTING
    if grids and request.derivatives and not _has_participants(request.derivatives):
        say(f"{request.derivatives} holds no images, so they are taken to be archived.")
        request = replace(request, derivatives=None)
    study, visits = find_requested(request, settings, needs_images=fits, fitted=grids)
    refuse_other_study(study)
    fitted = grids.get(study.task)
    if fitted and study.grid not in fitted and not (fits or request.space or request.atlas):
        chosen = replace(request, space=_choose_fitted(request, fitted))
        study, visits = find_requested(chosen, settings, needs_images=False, fitted=grids)
    study = placed(replace(study, results_dir=results_folder(request)), grids)
    study_state = StudyState(study, visits)
    if not fits and any(study_state.is_archived(v) and study_state.is_outdated(v) for v in visits):
        return StudyState(study, visits, keeps_all=True)
    return study_state


def results_folder(request: Request) -> Path:
    if request.analysis is None:
        return request.results_dir or request.out_dir
    if not re.fullmatch(r"\w[\w.+-]{0,99}", request.analysis):
        raise InputError(
            f"--analysis {request.analysis!r} cannot name a folder. Use letters, digits, - and _."
        )
    return request.results_dir or request.out_dir / "analyses" / request.analysis


def find_requested(
    request: Request,
    settings: Settings,
    *,
    needs_images: bool,
    fitted: dict[str, list[str]] | None = None,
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
        bids_filter_file=request.bids_filter_file,
        needs_images=needs_images,
        fitted=fitted,
    )


def _choose_stages(level: str, study_state: StudyState) -> Plan:
    if level == "participant":
        return Plan(study_state, VISIT_STAGES)
    if level == "all":
        return Plan(study_state, configured(STAGES, study_state.study.settings))
    if level == "behavior":
        stages = tuple(stage for stage in STAGES if not stage.uses_images)
        return Plan(_without_stale_imaging(study_state), stages)
    if level == "group":
        stages = tuple(stage for stage in GROUP_STAGES if stage != PREDICTION)
    else:
        stages = _prediction_stages(study_state)
    _require_participant_outputs(study_state)
    return Plan(study_state, (*(s for s in VISIT_STAGES if not study_state.is_done(s)), *stages))


def _at_stake(
    request: Request, study_state: StudyState
) -> tuple[StudyState, tuple[Stage, ...], list[Visit]]:
    stages = (TRIALS,) if request.level == "behavior" else VISIT_STAGES
    return study_state, stages, absent_visits(study_state, request.participants, request.sessions)


def _has_participants(derivatives: Path) -> bool:
    return any(derivatives.glob("sub-*")) or any(derivatives.glob("fmriprep/sub-*"))


def _require_images(request: Request, study_state: StudyState) -> None:
    """Archived images do for those who have maps, but not for a first fit."""
    study = study_state.study
    logs = (stage_log_of(study, FIT, visit) for visit in study_state.visits)
    if study.derivatives is None and not all(log.exists() for log in logs):
        raise missing_derivatives(study.bids_dir, request.derivatives)


def _choose_fitted(request: Request, fitted: list[str]) -> str:
    """The only space, or the one that this analysis has used."""
    record = group_log(results_folder(request), REPORT).record()
    if record and record["basis"].get("grid") in fitted:
        return str(record["basis"]["grid"])
    if len(fitted) > 1 and request.level not in ("behavior", "export", "status"):
        raise InputError(
            f"{request.out_dir} has maps in several spaces, which cannot be pooled. "
            f"Choose with --space from: {', '.join(fitted)}."
        )
    return fitted[0]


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
        if stage in (EXCLUSIONS, TIMING, PREDICTION, REPORT)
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
