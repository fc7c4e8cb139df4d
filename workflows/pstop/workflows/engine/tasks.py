"""The work that a worker process does: one stage, with its journal and its record."""

import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from pstop.common.progress import Progress
from pstop.common.resources import Resources
from pstop.errors import InputError
from pstop.study.job import Job
from pstop.study.outputs import FORMAT_VERSION
from pstop.study.provenance import loaded_versions
from pstop.study.records import Json, StageLog, locked
from pstop.study.study import Study, Visit
from pstop.workflows.engine.draft import working_folder
from pstop.workflows.engine.failures import Failure, explain
from pstop.workflows.engine.fingerprint import digest, input_identities, settings_at_default
from pstop.workflows.engine.folder import dataset_marks
from pstop.workflows.engine.guards import WAYS_OUT
from pstop.workflows.engine.imports import load
from pstop.workflows.engine.stages import FIT, TRIALS, Stage
from pstop.workflows.engine.state import StudyState, lock_of, stage_log_of
from pstop.workflows.engine.threads import limit_threads


@dataclass(frozen=True)
class VisitTask:
    stage: Stage
    study: Study
    visit: Visit
    given: Visit  # the same, but for any files that a lab's own nodes have replaced
    resources: Resources
    recipe: str = ""  # what tells those nodes from others

    def __call__(self, progress: Progress) -> Failure | None:
        """Look again once the lock is held: another job may have done or undone some of this."""
        try:
            with locked(lock_of(self.study, self.visit)):
                return self._catch_up(progress)
        except OSError as error:
            return Failure(explain(error))

    def _catch_up(self, progress: Progress) -> Failure | None:
        for stage in (*self.stage.after, self.stage):
            study_state = StudyState(self.study, (self.visit,))
            state = study_state.state(stage, self.visit)
            given = self.given if stage == self.stage else self.visit
            substitutes = self._substitutes(given)
            stored = state.record["basis"].get("substitutes", {}) if state.record else None
            if state.is_done and (stage != self.stage or stored == substitutes):
                continue
            if stage == FIT and study_state.is_archived(self.visit):
                if state.is_done:
                    continue
                reason = f"The maps are {state}, and the images are gone. {WAYS_OUT}"
                return Failure(reason, bad_input=True)
            basis = state.fingerprint | ({"substitutes": substitutes} if substitutes else {})
            notes = {
                "dataset": dataset_marks(self.study),
                "trials_basis": digest(study_state.state(TRIALS, self.visit).fingerprint),
            }
            task = StageTask(stage, self.study, given, self.resources, basis, notes)
            if failure := task(progress):
                return failure
        return None

    def _substitutes(self, given: Visit) -> dict[str, str]:
        if given == self.visit:
            return {}
        own, used = (input_identities(self.study, self.stage, v) for v in (self.visit, given))
        replaced = dict(sorted(used.items() - own.items()))
        return replaced | {"recipe": self.recipe} if replaced else {}


@dataclass(frozen=True)
class StageTask:
    """A stage that is known to be needed, under a lock that the caller holds."""

    stage: Stage
    study: Study
    subject: Visit | tuple[Visit, ...]
    resources: Resources
    fingerprint: Json
    notes: Json = field(default_factory=dict)  # for the record

    def __call__(self, progress: Progress) -> Failure | None:
        visit = self.subject if isinstance(self.subject, Visit) else None
        stage_log = stage_log_of(self.study, self.stage, visit)
        try:
            stage_log.note_attempt({"basis": self.fingerprint})
            self._run(stage_log, progress)
        except Exception as error:
            failure = Failure(explain(error), isinstance(error, InputError))
            return note_failure(stage_log, failure, traceback.format_exc())
        return None

    def _run(self, stage_log: StageLog, progress: Progress) -> None:
        step, study = load(self.stage.step), self.study
        # A fit runs threads of its own, and BLAS threads would only spin beside them.
        limit_threads(1 if self.stage.per_visit else self.resources.n_cpus)
        if not self.stage.per_visit:
            study = replace(study, results_dir=working_folder(study))
        record = self.notes | {
            "format_version": FORMAT_VERSION,
            "stage": self.stage.name,
            "basis": self.fingerprint,
            "defaults": settings_at_default(self.fingerprint["settings"]),
        }
        started = time.monotonic()
        with stage_log.writing(record) as writer:
            step(Job(study, self.resources, writer, progress), self.subject)
            record |= {
                "versions": loaded_versions(),
                "finished": datetime.now(UTC).isoformat(timespec="seconds"),
                "seconds": round(time.monotonic() - started, 3),
            }


def note_failure(stage_log: StageLog, failure: Failure, details: str = "") -> Failure:
    """Keep the reason for the status view. On a full disk there may be no room for it."""
    with suppress(OSError):
        if attempt := stage_log.attempt():
            stage_log.note_attempt(
                attempt | {"error": failure.reason, "bad_input": failure.bad_input}
            )
        stage_log.log_file.write_text(f"{failure.reason}\n\n{details}", "utf-8", "backslashreplace")
        return Failure(failure.reason, failure.bad_input, stage_log.log_file)
    return failure
