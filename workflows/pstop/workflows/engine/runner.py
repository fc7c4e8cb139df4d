"""A local run: the stages that are not done, within the cores and memory that were given."""

import importlib
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from pstop.common.progress import no_progress
from pstop.common.resources import Resources
from pstop.errors import InputError
from pstop.study.records import is_locked, locked
from pstop.study.study import Visit
from pstop.workflows.engine.console import LISTED, bulleted, count, progress_bar, say
from pstop.workflows.engine.failures import Failure, RunFailed
from pstop.workflows.engine.pool import Killed, Pool
from pstop.workflows.engine.stages import PREDICTION, REPORT, TRIALS, Stage
from pstop.workflows.engine.state import StudyState, lock_of, stage_log_of
from pstop.workflows.engine.tasks import StageTask, VisitTask, note_failure

_PROCESS_GB = 0.15  # an interpreter with its libraries
_TRIALS_PER_WORKER = 20  # fewer are done sooner than a further worker can start


def run_stages(
    study_state: StudyState, stages: Sequence[Stage], resources: Resources, work_dir: Path | None
) -> None:
    """Bring the stages up to date. With nothing to do, this starts no process and no Nipype."""
    pending = [stage for stage in stages if not study_state.is_done(stage)]
    if not pending:
        say("Everything is up to date.")
        return
    with closing(Pool()) as pool, _private_folder(work_dir) as folder, ExitStack() as locks:
        # Both processes need nibabel. Then the worker imports its steps while this one does Nipype.
        importlib.import_module("nibabel")
        pool.prepare([stage.step for stage in pending if stage.per_visit] or [pending[0].step])
        from pstop.workflows.engine.graph import run_workflow

        runner = _Runner(study_state, stages, resources, pool, locks)
        run_workflow(stages, [visit.name for visit in study_state.visits], folder, runner.run_stage)
        runner.require_no_failures()


def share_out(resources: Resources, n_tasks: int, task_gb: float) -> tuple[int, Resources]:
    """How many tasks can run at once, and what each of them may use."""
    spare_gb = max(resources.mem_gb - _PROCESS_GB, resources.mem_gb / 2)
    width = max(1, min(resources.n_cpus, n_tasks, int(spare_gb / task_gb)))
    return width, Resources(resources.n_cpus // width, spare_gb / width)


class _Runner:
    def __init__(
        self,
        study_state: StudyState,
        stages: Sequence[Stage],
        resources: Resources,
        pool: Pool,
        locks: ExitStack,
    ) -> None:
        self._study_state = study_state
        self._stages = {stage.name: stage for stage in stages}
        self._resources = resources
        self._pool = pool
        self._locks = locks
        self._holds_group_lock = False
        self._failures: dict[str, Failure] = {}

    def run_stage(self, name: str, visits: list[str]) -> list[str]:
        stage = self._stages[name]
        if stage.per_visit:
            wanted = set(visits)
            self._run_visits(
                stage, [v for v in self._study_state.unfinished(stage) if v.name in wanted]
            )
        else:
            self.require_no_failures()
            self._run_group(stage)
        return [visit for visit in visits if visit not in self._failures]

    def require_no_failures(self) -> None:
        if not self._failures:
            return
        waits = " The group level waits for them." if REPORT.name in self._stages else ""
        raise RunFailed(
            f"{count(len(self._failures), 'participant')} failed:\n"
            f"{bulleted(sorted(self._failures))}\n"
            "Fix the cause, or list them under exclude.participants, then run the same command "
            f"again.{waits}",
            bad_input=all(failure.bad_input for failure in self._failures.values()),
        )

    def _run_visits(self, stage: Stage, visits: list[Visit]) -> None:
        if not visits:
            return
        study, started = self._study_state.study, time.monotonic()
        if busy := [v.name for v in visits if is_locked(lock_of(study, v))]:
            say(f"Another job is working on {', '.join(busy)}; this one will wait for it.")
        width, share = self._share(stage, visits)
        tasks = [VisitTask(stage, study, visit, share) for visit in visits]
        with progress_bar(stage.title) as show:
            outcomes = self._pool.run(tasks, width, show if len(tasks) == 1 else no_progress)
            for done, (index, failure) in enumerate(outcomes, start=1):
                visit = visits[index]
                self._study_state.forget(visit)
                if failure:
                    self._failures[visit.name] = self._announce(failure, stage, visit)
                show("", done, len(tasks))
        finished = sum(visit.name not in self._failures for visit in visits)
        say(f"{stage.title}: {finished} of {len(visits)} made in {_since(started)}.")

    def _share(self, stage: Stage, visits: list[Visit]) -> tuple[int, Resources]:
        if stage == TRIALS:
            return share_out(self._resources, len(visits) // _TRIALS_PER_WORKER, _PROCESS_GB)
        from pstop.analyses.first_level.cost import estimate_cost

        needs = [_PROCESS_GB]
        for visit in visits:
            with suppress(InputError):  # its own task reports the broken image
                needs.append(estimate_cost(visit).mem_gb)
        return share_out(self._resources, len(visits), max(needs))

    def _run_group(self, stage: Stage) -> None:
        study_state, study = self._study_state, self._study_state.study
        self._take_group_lock()
        if stage == REPORT and study.space and not study_state.state(PREDICTION).is_done:
            _retire_prediction(study_state)
        if study_state.state(stage).is_done:
            return
        # From here on, an existing report would disagree with the tables beside it.
        stage_log_of(study, REPORT).retire()
        started = time.monotonic()
        _, share = share_out(self._resources, 1, _PROCESS_GB)
        fingerprint = study_state.state(stage).fingerprint
        task = StageTask(
            stage, study_state.study_as_fitted(), study_state.visits, share, fingerprint
        )
        with progress_bar(stage.title) as show:
            ((_, failure),) = self._pool.run([task], 1, show)
        study_state.forget()
        if failure:
            self._announce(failure, stage, None)
            raise RunFailed(f"{stage.title} failed.", bad_input=failure.bad_input)
        if stage == REPORT:
            self._require_steady_participants()
        say(f"{stage.title}: made in {_since(started)}.")

    def _take_group_lock(self) -> None:
        if not self._holds_group_lock:
            if is_locked(lock := lock_of(self._study_state.study)):
                say("Another job is working on the group level; this one will wait for it.")
            self._locks.enter_context(locked(lock))
            self._holds_group_lock = True
            self._study_state.forget()
            self._require_steady_participants()

    def _require_steady_participants(self) -> None:
        """The group lock does not keep other jobs from redoing a participant in the meantime."""
        if moved := next(filter(self._study_state.has_moved, self._study_state.visits), None):
            stage_log_of(self._study_state.study, REPORT).retire()
            raise RunFailed(
                f"The inputs or results of {moved.name} changed during this run. "
                "Run the same command again once other jobs have ended."
            )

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


def _retire_prediction(study_state: StudyState) -> None:
    stage_log = stage_log_of(study_state.study, PREDICTION)
    if stage_log.exists():
        stage_log.retire()
        study_state.forget()
        say("Removed an earlier prediction, which these settings and results no longer give.")


@contextmanager
def _private_folder(work_dir: Path | None) -> Iterator[Path]:
    """A folder for this run alone, since Nipype has no lock on a work folder."""
    if work_dir is None:
        with tempfile.TemporaryDirectory(prefix="pstop-") as folder:
            yield Path(folder)
        return
    try:
        work_dir.mkdir(parents=True, exist_ok=True)
        folder = tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=work_dir)
    except OSError as error:
        raise InputError(
            f"{work_dir} cannot be the work folder ({error.strerror}). Choose another --work-dir."
        ) from None
    yield Path(folder)


def _since(started: float) -> str:
    return f"{time.monotonic() - started:.1f} s"
