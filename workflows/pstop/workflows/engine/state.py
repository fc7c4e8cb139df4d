"""How far each stage has come, judged from the files on disk."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from pstop.study.records import Json, StageLog, is_locked
from pstop.study.study import Study, Visit
from pstop.workflows.engine.fingerprint import (
    difference,
    digest,
    input_identities,
    outputs_digest,
    shared_fingerprint,
)
from pstop.workflows.engine.stages import FIT, IMAGING_STAGES, REPORT, TRIALS, VISIT_STAGES, Stage


class Condition(StrEnum):
    DONE = "done"
    RUNNING = "running"
    STALE = "stale"
    FAILED = "failed"
    MISSING = "missing"


@dataclass(frozen=True)
class State:
    """One stage, for one visit or for the group."""

    condition: Condition
    fingerprint: Json  # what a run would start from now
    record: Json | None = None  # if it is done; without the list of files, which is long
    results: str | None = None  # if it is done, a digest of its files
    reason: str = ""
    log: Path | None = None
    bad_input: bool = False

    @property
    def is_done(self) -> bool:
        return self.condition is Condition.DONE

    def __str__(self) -> str:
        return f"{self.condition} ({self.reason})" if self.reason else self.condition


def stage_log_of(study: Study, stage: Stage, visit: Visit | None = None) -> StageLog:
    if visit is None:
        return StageLog(study.out_dir, study.out_dir / "log", stage.name)
    outputs = study.outputs_of(visit)
    return StageLog(study.out_dir, outputs.folder / "log", f"{outputs.stem}_{stage.name}")


def lock_of(study: Study, visit: Visit | None = None) -> Path:
    """One lock covers all stages of a visit, and another all those of the group."""
    return stage_log_of(study, FIT, visit).folder / ".lock"


class StudyState:
    """The states of a study's stages. Each is read once, until it is forgotten."""

    def __init__(
        self, study: Study, visits: tuple[Visit, ...], *, images_may_be_gone: bool = False
    ) -> None:
        self.study = study
        self.visits = visits
        self._images_may_be_gone = images_may_be_gone
        self._shared: dict[str, Json] = {}
        self._states: dict[tuple[str, str | None], State] = {}

    def state(self, stage: Stage, visit: Visit | None = None) -> State:
        key = (stage.name, visit.name if visit else None)
        if key not in self._states:
            self._states[key] = self._read_state(stage, visit)
        return self._states[key]

    def forget(self, visit: Visit | None = None) -> None:
        """Read the visit's states again when next asked, and the group's, which rest on them."""
        for stage in REPORT, *REPORT.after:
            self._states.pop((stage.name, None), None)
            self._states.pop((stage.name, visit.name if visit else None), None)

    def unfinished(self, stage: Stage) -> list[Visit]:
        return [visit for visit in self.visits if not self.state(stage, visit).is_done]

    def is_done(self, stage: Stage) -> bool:
        return not self.unfinished(stage) if stage.per_visit else self.state(stage).is_done

    def visit_state(self, visit: Visit) -> State:
        """The state of the visit's first stage that is not done, or else of its last."""
        trials = self.state(TRIALS, visit)
        return self.state(FIT, visit) if trials.is_done and self.study.space else trials

    def has_moved(self, visit: Visit) -> bool:
        """Whether the visit is not done, or another job has touched its files since it was read."""
        for stage in VISIT_STAGES if self.study.space else (TRIALS,):
            stage_log = stage_log_of(self.study, stage, visit)
            record = None if stage_log.is_open else stage_log.record()
            if record is None or outputs_digest(record) != self.state(stage, visit).results:
                return True
        return False

    def _shared_fingerprint(self, stage: Stage) -> Json:
        if stage.name not in self._shared:
            self._shared[stage.name] = shared_fingerprint(self.study, stage)
        return self._shared[stage.name]

    def _read_state(self, stage: Stage, visit: Visit | None) -> State:
        stage_log = stage_log_of(self.study, stage, visit)
        record = stage_log.record()
        fingerprint = self._shared_fingerprint(stage) | {
            "inputs": input_identities(self.study, stage, visit),
            "upstream": {
                earlier.name: self._results_digest(earlier, visit)
                for earlier in stage.after
                if self.study.space or earlier not in IMAGING_STAGES
            },
        }
        reason = None
        if record:
            lenient = self._images_may_be_gone and stage.per_visit
            reason = difference(record["basis"], fingerprint, images_may_be_gone=lenient)
            if not (reason := reason or stage_log.damage(record)):
                results = outputs_digest(record)
                del record["outputs"]
                return State(Condition.DONE, fingerprint, record, results)
        if attempt := stage_log.attempt():
            return self._attempted(stage_log, attempt, fingerprint, visit)
        return State(
            Condition.STALE if record else Condition.MISSING, fingerprint, reason=reason or ""
        )

    def _attempted(
        self, stage_log: StageLog, attempt: Json, fingerprint: Json, visit: Visit | None
    ) -> State:
        if "error" not in attempt and is_locked(lock_of(self.study, visit)):
            return State(Condition.RUNNING, fingerprint)
        change = difference(
            attempt["basis"], fingerprint, images_may_be_gone=self._images_may_be_gone
        )
        if change:
            return State(Condition.STALE, fingerprint, reason=f"it failed, and since then {change}")
        return State(
            Condition.FAILED,
            fingerprint,
            reason=attempt.get("error", "it was interrupted or killed before it finished"),
            log=stage_log.log_file if stage_log.log_file.exists() else None,
            bad_input=attempt.get("bad_input", False),
        )

    def _results_digest(self, stage: Stage, visit: Visit | None) -> str | None:
        """What a later stage would read of this one; None unless it is done."""
        if stage.per_visit and visit is None:
            return digest([(each.name, self._results_digest(stage, each)) for each in self.visits])
        return self.state(stage, visit).results
