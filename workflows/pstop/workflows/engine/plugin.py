"""The command line's Nipype plugin: each node's work goes to the pool, along the graph's edges."""

import time
from collections.abc import Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from typing import Any

from pstop.common.progress import no_progress
from pstop.common.resources import Resources
from pstop.errors import InputError
from pstop.study.records import is_locked
from pstop.study.study import Visit
from pstop.workflows.engine.console import LISTED, bulleted, count, progress_bar, say
from pstop.workflows.engine.failures import Failure, RunFailed
from pstop.workflows.engine.group_level import finish_group, group_lock, require_alike_participants
from pstop.workflows.engine.pool import PROCESS_GB, Killed, Pool, share_out
from pstop.workflows.engine.stages import REPORT, STAGES, TRIALS, Stage
from pstop.workflows.engine.state import State, StudyState, lock_of, stage_log_of
from pstop.workflows.engine.tasks import note_failure
from pstop.workflows.interfaces import GroupStep, VisitStep
from pstop.workflows.pipelines import level_workflow

# isort: split
from nipype import logging  # only now that telemetry is off
from nipype.pipeline.plugins.base import PluginBase

_TRIALS_PER_WORKER = 20  # fewer are done sooner than a further worker can start


def run_in_pool(
    study_state: StudyState, stages: Sequence[Stage], resources: Resources, pool: Pool
) -> None:
    for logger in logging.loggers.values():
        logger.disabled = True
    workflow = level_workflow(stages)
    workflow.base_dir = str(study_state.study.out_dir / "log")  # nothing is written there
    workflow.config["execution"].update(create_report=False, write_provenance=False)
    try:
        workflow.run(PoolPlugin(study_state, stages, resources, pool))
    finally:
        for logger in logging.loggers.values():
            logger.disabled = False


class PoolPlugin(PluginBase):  # type: ignore[misc]
    """Maps a participant's node over the visits that its predecessors finished.

    One node runs at a time, since each spreads itself over the cores. The records take the place
    of Nipype's cache and result files.
    """

    def __init__(
        self, study_state: StudyState, stages: Sequence[Stage], resources: Resources, pool: Pool
    ) -> None:
        super().__init__()
        self._study_state = study_state
        self._stages = stages
        self._resources = resources
        self._pool = pool
        self._failures: dict[str, Failure] = {}
        self._told: set[str] = set()

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        declared = sorted(graph, key=lambda node: STAGES.index(node.interface.stage))
        nodes = TopologicalSorter({node: graph.pred[node] for node in declared}).static_order()
        steps = [(node, node.interface) for node in nodes if node.interface.stage in self._stages]
        failed: dict[Any, set[str]] = {}
        for node, step in steps:
            if isinstance(step, VisitStep):
                before = set().union(*(failed.get(source, ()) for source in graph.pred[node]))
                failed[node] = before | self._run_visits(step, skipped=before)
        self._require_no_failures()
        if group_steps := [step for _, step in steps if isinstance(step, GroupStep)]:
            with group_lock(self._study_state):
                require_alike_participants(self._study_state)
                for step in group_steps:
                    self._run_group(step)
                finish_group(self._study_state)

    def _require_no_failures(self) -> None:
        if not self._failures:
            return
        waits = " The group level waits for them." if REPORT in self._stages else ""
        raise RunFailed(
            f"{count(len(self._failures), 'participant')} failed:\n"
            f"{bulleted(sorted(self._failures))}\n"
            "Fix the cause, or list them under exclude.participants, then run the same command "
            f"again.{waits}",
            bad_input=all(failure.bad_input for failure in self._failures.values()),
        )

    def _run_visits(self, step: VisitStep, skipped: set[str]) -> set[str]:
        """The names of those that fail."""
        stage, study, started = step.stage, self._study_state.study, time.monotonic()
        visits = [v for v in self._study_state.unfinished(stage) if v.name not in skipped]
        if not visits:
            return set()
        self._tell_changes([self._study_state.state(stage, visit) for visit in visits])
        if busy := [v.name for v in visits if is_locked(lock_of(study, v))]:
            say(f"Another job is working on {', '.join(busy)}; this one will wait for it.")
        width, share = self._share(stage, visits)
        tasks = [step.task(study, visit, share) for visit in visits]
        with progress_bar(stage.title) as show:
            outcomes = self._pool.run(tasks, width, show if len(tasks) == 1 else no_progress)
            for done, (index, failure) in enumerate(outcomes, start=1):
                visit = visits[index]
                self._study_state.forget(visit)
                if failure:
                    self._failures[visit.name] = self._announce(failure, stage, visit)
                show("", done, len(tasks))
        failed = {visit.name for visit in visits if visit.name in self._failures}
        made = f"{len(visits) - len(failed)} of {len(visits)}"
        say(f"{stage.title}: {made} made in {_since(started)}.")
        return failed

    def _share(self, stage: Stage, visits: list[Visit]) -> tuple[int, Resources]:
        if stage == TRIALS:
            return share_out(self._resources, len(visits) // _TRIALS_PER_WORKER, PROCESS_GB)
        if len(visits) == 1:  # it gets everything, and the estimate's imports would delay it
            return share_out(self._resources, 1, PROCESS_GB)
        from pstop.analyses.first_level.cost import estimate_cost

        needs = [PROCESS_GB]
        for visit in visits:
            with suppress(InputError):  # its own task reports the broken image
                needs.append(estimate_cost(visit).mem_gb)
        return share_out(self._resources, len(visits), max(needs))

    def _run_group(self, step: GroupStep) -> None:
        stage, started = step.stage, time.monotonic()
        task = step.task(self._study_state, share_out(self._resources, 1, PROCESS_GB)[1])
        if task is None:
            return
        self._tell_changes([self._study_state.state(stage)])
        with progress_bar(stage.title) as show:
            ((_, failure),) = self._pool.run([task], 1, show)
        self._study_state.forget()
        if failure:
            self._announce(failure, stage, None)
            raise RunFailed(f"{stage.title} failed.", bad_input=failure.bad_input)
        say(f"{stage.title}: made in {_since(started)}.")

    def _tell_changes(self, states: list[State]) -> None:
        changes = dict.fromkeys(change for state in states for change in state.changed_settings)
        if untold := [change for change in changes if change not in self._told]:
            say(f"Replacing results that were made with other settings:\n{bulleted(untold)}")
            self._told.update(untold)

    def _announce(self, failure: Failure, stage: Stage, visit: Visit | None) -> Failure:
        if isinstance(failure, Killed):
            failure = note_failure(stage_log_of(self._study_state.study, stage, visit), failure)
        if len(self._failures) < LISTED:
            say(f"{visit.name if visit else stage.title}: {failure.reason}")
            if failure.log and not failure.bad_input:
                say(f"  Details are in {failure.log}")
        elif len(self._failures) == LISTED:
            say("More have failed. The status level gives the reason for each.")
        return failure


def _since(started: float) -> str:
    return f"{time.monotonic() - started:.1f} s"
