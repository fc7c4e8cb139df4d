"""The status view."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pstop.workflows.engine.console import count
from pstop.workflows.engine.draft import draft_folder, group_log
from pstop.workflows.engine.guards import absent_visits
from pstop.workflows.engine.plans import Request
from pstop.workflows.engine.stages import GROUP_STAGES, IMAGING_STAGES, REPORT, configured
from pstop.workflows.engine.state import Condition, State, StudyState
from pstop.workflows.slurm.submissions import group_job_name, job_logs


def status_text(study_state: StudyState, request: Request) -> str:
    """A line for each visit and each group stage, then the totals."""
    study = study_state.study
    absent = absent_visits(study_state, request.participants, request.sessions)
    states = {visit: study_state.visit_state(visit) for visit in (*study_state.visits, *absent)}
    logs = job_logs(study.out_dir)
    rows = [(visit.name, state, logs.get(visit.participant_id)) for visit, state in states.items()]
    rows += [
        (
            f"group {stage.name}",
            study_state.state(stage),
            logs.get(group_job_name(request.analysis)),
        )
        for stage in configured(GROUP_STAGES, study.settings)
        if study.space or stage not in IMAGING_STAGES
    ]
    width = max(len(name) for name, _, _ in rows)
    lines = []
    for name, state, job_log in rows:
        lines.append(f"{name:<{width}}  {state.condition:<7}  {state.reason}".rstrip())
        if not state.is_done:
            lines += [f"{'':<{width}}  log: {log}" for log in (state.log, job_log) if log]
    return "\n".join([*lines, *_notes(study_state), "", _totals(list(states.values()))])


def _notes(study_state: StudyState) -> Iterator[str]:
    study = study_state.study
    if draft_folder(study).exists():
        yield f"\nThe results in {study.outputs.root} are out of date: a later run is unfinished."
    if n_archived := sum(map(study_state.is_archived, study_state.visits)):
        yield f"\nThe images of {count(n_archived, 'participant')} are archived."
    if len(study_state.spaces) > 1:
        grids = ", ".join(str(each.grid) for each in study_state.spaces)
        yield f"\nSpaces (choose with --space): {grids}"
    if folders := sorted(log.parent for log in study.out_dir.glob("analyses/*/log")):
        yield "\nAnalyses (choose with --analysis, and give that analysis's --config):"
        yield from (f"  {folder.name}: {_analysis_state(folder)}" for folder in folders)


def _analysis_state(folder: Path) -> str:
    record = group_log(folder, REPORT).record()
    if record is None:
        return "not finished"
    basis = record["basis"]
    made = f"task {basis['task']} in {basis['grid'] or 'no space'}, made {record['finished']}"
    return made + ("; a later run has not finished" if (folder / "log" / "draft").exists() else "")


def _totals(states: list[State]) -> str:
    tally = Counter(state.condition for state in states)
    parts = ", ".join(
        f"{tally[condition]} {condition}" for condition in Condition if tally[condition]
    )
    return f"{count(len(states), 'participant')}: {parts}."
