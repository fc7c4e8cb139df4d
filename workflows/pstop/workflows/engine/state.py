"""How far each stage has come, judged from the files on disk."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from pstop.study.records import Json, StageLog, is_locked
from pstop.study.study import KeptFits, Study, Visit
from pstop.workflows.engine.archived import (
    as_made,
    input_path,
    lacks_images,
    recorded_images,
    with_stored_values,
)
from pstop.workflows.engine.draft import group_log, working_folder
from pstop.workflows.engine.fingerprint import (
    changed_settings,
    difference,
    digest,
    input_identities,
    outputs_digest,
    results_version,
    shared_fingerprint,
)
from pstop.workflows.engine.folder import fitted_grids, placed
from pstop.workflows.engine.stages import FIT, IMAGING_STAGES, STAGES, TRIALS, VISIT_STAGES, Stage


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
    lost: str | None = None  # an input of the last results that is gone
    changed_settings: tuple[str, ...] = ()  # since the last results

    @property
    def is_done(self) -> bool:
        return self.condition is Condition.DONE

    @property
    def is_outdated(self) -> bool:
        """Whether it is done, but by another version, other defaults or a lab's own nodes."""
        if not self.record:
            return False
        then, now = self.record["basis"], self.fingerprint
        is_older = results_version(then) != results_version(now)
        return is_older or "substitutes" in then or bool(changed_settings(then, now))

    def __str__(self) -> str:
        return f"{self.condition} ({self.reason})" if self.reason else self.condition


def stage_log_of(study: Study, stage: Stage, visit: Visit | None = None) -> StageLog:
    if visit is None:
        return group_log(working_folder(study), stage)
    outputs = study.outputs_of(visit)
    stem = outputs.fit_stem if stage.uses_images else outputs.stem
    return StageLog(study.out_dir, outputs.folder / "log", f"{stem}_{stage.name}")


def lock_of(study: Study, visit: Visit | None = None) -> Path:
    """One lock covers all stages of a visit, and another all those of the group."""
    return (study.outputs_of(visit).folder if visit else study.outputs.root) / "log" / ".lock"


class StudyState:
    """The states of a study's stages. Each is read once, until it is forgotten."""

    def __init__(self, study: Study, visits: tuple[Visit, ...], *, keeps_all: bool = False) -> None:
        """With `keeps_all`, fits whose images are at hand are also judged as they were made."""
        self.study = study
        self.visits = visits
        self._keeps_all = keeps_all
        self._as_fitted: Study | None = None
        self._shared: dict[str, Json] = {}
        self._states: dict[tuple[str, str | None], State] = {}

    @cached_property
    def spaces(self) -> list[Study]:
        """The study in each space that the folder holds."""
        grids = fitted_grids(self.study.out_dir)
        own = grids.get(self.study.task, [])
        return [placed(replace(self.study, grid=grid), grids) for grid in own] or [self.study]

    def state(self, stage: Stage, visit: Visit | None = None) -> State:
        key = (stage.name, visit.name if visit else None)
        if key not in self._states:
            self._states[key] = self._read_state(stage, visit)
        return self._states[key]

    def forget(self, visit: Visit | None = None) -> None:
        """Read the visit's states again when next asked, and the group's, which rest on them."""
        self._as_fitted = None if visit else self._as_fitted
        for stage in STAGES:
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

    def is_archived(self, visit: Visit) -> bool:
        """Whether the visit has a fit that cannot be made again."""
        if not lacks_images(visit):
            return False
        return bool(recorded_images(stage_log_of(self.study, FIT, visit).record()))

    def is_outdated(self, visit: Visit) -> bool:
        """Whether the visit's results stand, although a fresh run would make them otherwise."""
        states = [self.state(stage, visit) for stage in VISIT_STAGES]
        return all(state.is_done for state in states) and any(s.is_outdated for s in states)

    def study_as_fitted(self) -> Study:
        """The study that the group steps see, with the settings that its fits were made with."""
        self._as_fitted = self._as_fitted or self._read_study_as_fitted()
        return self._as_fitted

    def _read_study_as_fitted(self) -> Study:
        visit = next(filter(self.is_outdated, self.visits), None) if self.study.space else None
        if visit is None:
            return self.study
        trials, fit = (self.state(stage, visit).record or {} for stage in (TRIALS, FIT))
        stored = trials["basis"]["settings"] | fit["basis"]["settings"]
        kept = KeptFits(
            results_version(fit["basis"]),
            fit["versions"]["pstop"],
            frozenset(stored),
            any("substitutes" in record["basis"] for record in (trials, fit)),
        )
        settings = with_stored_values(self.study.settings, stored)
        return replace(self.study, settings=settings, kept_fits=kept)

    def has_moved(self, visit: Visit) -> bool:
        """Whether the visit is not done, or another job has touched its files since it was read."""
        for stage in VISIT_STAGES if self.study.space else (TRIALS,):
            stage_log = stage_log_of(self.study, stage, visit)
            record = None if stage_log.is_open else stage_log.record()
            if record is None or outputs_digest(record) != self.state(stage, visit).results:
                return True
        return False

    def _shared_fingerprint(self, stage: Stage) -> Json:
        if not stage.per_visit:
            return shared_fingerprint(self.study_as_fitted(), stage)
        if stage.name not in self._shared:
            self._shared[stage.name] = shared_fingerprint(self.study, stage)
        return self._shared[stage.name]

    def _read_state(self, stage: Stage, visit: Visit | None) -> State:
        stage_log = stage_log_of(self.study, stage, visit)
        record = stage_log.record()
        fingerprint = self._shared_fingerprint(stage) | {
            "inputs": input_identities(self.study, stage, visit),
            "runs": [run.label for run in visit.runs] if visit and stage == TRIALS else None,
            "visits": None if visit else [each.name for each in self.visits],
            "upstream": {
                earlier.name: self._results_digest(earlier, visit)
                for earlier in stage.after
                if self.study.space or earlier not in IMAGING_STAGES
            },
        }
        reason = lost = None
        changes: tuple[str, ...] = ()
        if record:
            expected = fingerprint
            if visit and (self._keeps_all or self.is_archived(visit)):
                expected = as_made(self.study, visit, record, fingerprint)
            reason = difference(record["basis"], expected)
            if not (reason := reason or stage_log.damage(record)):
                results = outputs_digest(record)
                del record["outputs"]
                return State(Condition.DONE, fingerprint, record, results)
            lost = self._lost(record["basis"], expected) if visit else None
            changes = changed_settings(record["basis"], expected)
        if attempt := stage_log.attempt():
            state = self._attempted(stage_log, attempt, fingerprint, visit)
        else:
            condition = Condition.STALE if record else Condition.MISSING
            state = State(condition, fingerprint, reason=reason or "")
        return replace(state, lost=lost, changed_settings=changes)

    def _lost(self, then: Json, now: Json) -> str | None:
        """A file that is still there, and no longer used, is not lost."""
        unused = (name for name in then["inputs"] if name not in now["inputs"])
        paths = ((name, input_path(self.study, name)) for name in unused if ":" in name)
        return next((name for name, path in paths if not (path and path.exists())), None)

    def _attempted(
        self, stage_log: StageLog, attempt: Json, fingerprint: Json, visit: Visit | None
    ) -> State:
        if "error" not in attempt and is_locked(lock_of(self.study, visit)):
            return State(Condition.RUNNING, fingerprint)
        if change := difference(attempt["basis"], fingerprint):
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
