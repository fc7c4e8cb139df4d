"""What is done around each group stage, whichever plugin runs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from pstop.common.resources import Resources
from pstop.common.writer import encode_json
from pstop.study.outputs import FORMAT_VERSION
from pstop.study.provenance import write_if_changed
from pstop.study.records import Json, is_locked, locked
from pstop.workflows.engine.console import say
from pstop.workflows.engine.draft import open_draft, publish_draft
from pstop.workflows.engine.failures import RunFailed
from pstop.workflows.engine.fingerprint import resolved_settings, results_version
from pstop.workflows.engine.guards import refuse_mixed_models, refuse_other_analysis
from pstop.workflows.engine.stages import (
    GROUP_STAGES,
    PREDICTION,
    REPORT,
    TRIALS,
    VISIT_STAGES,
    Stage,
)
from pstop.workflows.engine.state import StudyState, lock_of, stage_log_of
from pstop.workflows.engine.tasks import StageTask


@contextmanager
def group_lock(study_state: StudyState) -> Iterator[None]:
    if is_locked(lock := lock_of(study_state.study)):
        say("Another job is working on the group level; this one will wait for it.")
    with locked(lock):
        study_state.forget()
        refuse_other_analysis(study_state.study)
        yield


def require_alike_participants(study_state: StudyState) -> None:
    require_steady_participants(study_state)
    if study_state.study.space:
        refuse_mixed_models(study_state)


def group_task(study_state: StudyState, stage: Stage, resources: Resources) -> StageTask | None:
    """The stage's work, unless it is done. The caller holds the group's lock."""
    study = study_state.study
    if stage == REPORT and study.space and not study_state.state(PREDICTION).is_done:
        _retire_prediction(study_state)
    if study_state.state(stage).is_done:
        return None
    open_draft(study)
    fingerprint = study_state.state(stage).fingerprint
    return StageTask(
        stage, study_state.study_as_fitted(), study_state.visits, resources, fingerprint
    )


def finish_group(study_state: StudyState) -> None:
    """Put the results in place, once the report is made."""
    require_steady_participants(study_state)
    publish_draft(study_state.study, [s for s in GROUP_STAGES if study_state.is_done(s)])
    write_provenance(study_state)


def require_steady_participants(study_state: StudyState) -> None:
    """The group's lock does not keep other jobs from redoing a participant in the meantime."""
    if moved := next(filter(study_state.has_moved, study_state.visits), None):
        open_draft(study_state.study)
        raise RunFailed(
            f"The inputs or results of {moved.name} changed during this run. "
            "Run the same command again once other jobs have ended."
        )


def write_provenance(study_state: StudyState) -> None:
    path = study_state.study.outputs.root / "provenance.json"
    write_if_changed(path, encode_json(_provenance(study_state)))


def _retire_prediction(study_state: StudyState) -> None:
    if stage_log_of(study_state.study, PREDICTION).exists():
        open_draft(study_state.study)
        stage_log_of(study_state.study, PREDICTION).retire()
        study_state.forget()
        say("Removing an earlier prediction, which these settings and results no longer give.")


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
        "qualifier": study_state.study.qualifier,
        "results_versions": {r["stage"]: results_version(r["basis"]) for r in records},
        "seeds": {
            name: table["seed"] for name, table in settings.items() if "seed" in (table or ())
        },
        "settings": settings,
        "inputs": {name: id_ for r in records for name, id_ in r["basis"]["inputs"].items()},
    }
