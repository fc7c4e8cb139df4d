"""Refusals that keep a run from losing or blending results, and the removal of them on request."""

import glob
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pstop.errors import InputError
from pstop.study.records import locked
from pstop.study.study import Study, Visit
from pstop.workflows.engine.archived import input_path, recorded_images
from pstop.workflows.engine.console import bulleted, count, say
from pstop.workflows.engine.draft import group_log
from pstop.workflows.engine.fingerprint import digest, results_version
from pstop.workflows.engine.folder import grid_of, visit_records
from pstop.workflows.engine.stages import FIT, GROUP_STAGES, TRIALS, Stage
from pstop.workflows.engine.state import StudyState, lock_of, stage_log_of

WAYS_OUT = (
    "Undo the change or restore the input (see --derivatives), or list them under "
    "exclude.participants, or add --drop-missing to give up those results."
)


def absent_visits(
    study_state: StudyState, labels: Sequence[str], sessions: Sequence[str]
) -> list[Visit]:
    """Those of the chosen participants who have results, and no longer any input."""
    study, absent = study_state.study, []
    present = {visit.name for visit in study_state.visits}
    labels = [label.removeprefix("sub-") for label in labels]
    sessions = [session.removeprefix("ses-") for session in sessions]
    if labels and not {visit.participant for visit in study_state.visits} < set(labels):
        return []  # so that a job for one participant does not list everyone's folder
    for path in visit_records(study.out_dir, f"*_task-{glob.escape(study.task)}_{TRIALS.name}"):
        person, _, session = path.name.partition("_task-")[0].partition("_ses-")
        visit = Visit(person.removeprefix("sub-"), session or None, ())
        is_chosen = not labels or visit.participant in labels
        is_chosen = is_chosen and (not sessions or session in sessions)
        is_excluded = person in study.settings.exclude.participants
        is_unseen = is_chosen and not is_excluded and visit.name not in present
        if is_unseen and study_state.state(TRIALS, visit).lost:
            absent.append(visit)
    return sorted(absent, key=lambda visit: visit.name)


def refuse_losses(study_state: StudyState, stages: Sequence[Stage], absent: list[Visit]) -> None:
    """Stop before anything is replaced whose input is not there to make it again."""
    lines = [f"{visit.name}: all input is gone" for visit in absent]
    lines += [f"{visit.name}: {why}" for visit, why in _losses(study_state, stages)]
    if lines:
        raise InputError(
            f"The results of {count(len(lines), 'participant')} are not up to date, and some of "
            f"their input is missing:\n{bulleted(lines)}\n{WAYS_OUT}"
        )


def drop_missing(study_state: StudyState, stages: Sequence[Stage], absent: list[Visit]) -> None:
    """Remove what `refuse_losses` protects. Maps of archived images that are current stay."""
    study = study_state.study
    for visit in (*absent, *(visit for visit, _ in _losses(study_state, stages))):
        with locked(lock_of(study, visit)):
            has_images = any(run.bold and run.bold.exists() for run in visit.runs)
            if not has_images and (fit := stage_log_of(study, FIT, visit)).exists():
                fit.retire()
                say(f"Removed the maps of {visit.name}, whose input is gone.")
            if visit in absent:
                for each in study_state.spaces:
                    stage_log_of(each, FIT, visit).retire()
                stage_log_of(study, TRIALS, visit).retire()


def refuse_mixed_models(study_state: StudyState) -> None:
    """A fit that is still to be made counts as today's."""
    by_model = defaultdict(list)
    for visit in study_state.visits:
        fit = study_state.state(FIT, visit)
        if recorded_images(fit.record) or any(run.bold for run in visit.runs):
            by_model[_model(study_state, visit)].append(visit.name)
    if len(by_model) > 1:
        lines = [f"{name}: {_few(names)}" for (name, _), names in by_model.items()]
        raise InputError(
            f"These participants would have maps from different models:\n{bulleted(lines)}\n"
            "Restore any archived images and fit everyone alike, or list one set under "
            "exclude.participants. If all have maps from an earlier model, the `group` level "
            "uses them as they are."
        )


def refuse_other_analysis(study: Study) -> None:
    """The group's tables have the same names for every task and space."""
    for stage in GROUP_STAGES:
        record = group_log(study.outputs.root, stage).record()
        then = record["basis"] if record else {}
        if then.get("space") and "grid" not in then and study.qualifier:
            then["grid"] = then["space"]  # format 1 could hold only the folder's first space
        for key, now in (("task", study.task), ("space", study.space), ("grid", study.grid)):
            if now and then.get(key) not in (None, now):
                raise InputError(
                    f"{study.outputs.root} holds the group results of {then[key]}, and this run "
                    f"is of {now}. Add --analysis NAME to keep both."
                )


def _losses(study_state: StudyState, stages: Sequence[Stage]) -> Iterator[tuple[Visit, str]]:
    uses_fits = FIT in stages
    for visit in study_state.visits:
        trials = study_state.state(TRIALS, visit)
        fit = study_state.state(FIT, visit) if uses_fits else trials
        if trials.is_done and fit.is_done:
            continue
        if lost := trials.lost or fit.lost:
            yield visit, f"{lost} is gone"
        elif _strands_a_fit(study_state, visit, uses_fits):
            yield visit, f"{study_state.visit_state(visit)}, and the images are gone"


def _strands_a_fit(study_state: StudyState, visit: Visit, uses_fits: bool) -> bool:
    study, trials = study_state.study, study_state.state(TRIALS, visit)
    if uses_fits and study_state.is_archived(visit):
        fit = stage_log_of(study, FIT, visit).record() or {}
        return trials.is_done or fit.get("trials_basis") != digest(trials.fingerprint)
    # Today's code can make its own trial table again, but not an earlier version's.
    record = None if trials.is_done else stage_log_of(study, TRIALS, visit).record()
    if record is None or results_version(record["basis"]) == TRIALS.results_version:
        return False
    fits = (stage_log_of(each, FIT, visit).record() for each in study_state.spaces)
    paths = [input_path(study, name) for fit in fits for name in recorded_images(fit)]
    return not all(path and path.exists() for path in paths)


def _model(study_state: StudyState, visit: Visit) -> tuple[str, str]:
    """A name for the visit's model, and all that tells it from others."""
    trials, fit = (study_state.state(stage, visit).record or {} for stage in (TRIALS, FIT))
    grid = grid_of(fit) or study_state.study.grid
    if not study_state.is_outdated(visit):
        return f"this version's model in {grid}", ""
    bases = [(results_version(r["basis"]), r["basis"]["settings"]) for r in (trials, fit)]
    name = f"first-level model {results_version(fit['basis'])} in {grid}, as stored"
    if substitutes := [
        r["basis"]["substitutes"] for r in (trials, fit) if "substitutes" in r["basis"]
    ]:
        recipes = "; ".join(each["recipe"] for each in substitutes)
        name += (
            f", from a lab's own workflow ({recipes})" if recipes else ", from a lab's own files"
        )
    return name, repr(bases)


def _few(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
