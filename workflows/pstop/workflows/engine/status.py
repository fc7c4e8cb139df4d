"""The status view."""

from collections import Counter

from pstop.workflows.engine.console import count
from pstop.workflows.engine.stages import GROUP_STAGES, IMAGING_STAGES, configured
from pstop.workflows.engine.state import Condition, State, StudyState
from pstop.workflows.slurm.submissions import job_logs


def status_text(study_state: StudyState) -> str:
    """A line for each visit and each group stage, then the totals."""
    study = study_state.study
    states = {visit: study_state.visit_state(visit) for visit in study_state.visits}
    logs = job_logs(study.out_dir)
    rows = [(visit.name, state, logs.get(visit.participant_id)) for visit, state in states.items()]
    rows += [
        (f"group {stage.name}", study_state.state(stage), logs.get("group"))
        for stage in configured(GROUP_STAGES, study.settings)
        if study.space or stage not in IMAGING_STAGES
    ]
    width = max(len(name) for name, _, _ in rows)
    lines = []
    for name, state, job_log in rows:
        lines.append(f"{name:<{width}}  {state.condition:<7}  {state.reason}".rstrip())
        if not state.is_done:
            lines += [f"{'':<{width}}  log: {log}" for log in (state.log, job_log) if log]
    return "\n".join([*lines, "", _totals(list(states.values()))])


def _totals(states: list[State]) -> str:
    tally = Counter(state.condition for state in states)
    parts = ", ".join(
        f"{tally[condition]} {condition}" for condition in Condition if tally[condition]
    )
    return f"{count(len(states), 'participant')}: {parts}."
