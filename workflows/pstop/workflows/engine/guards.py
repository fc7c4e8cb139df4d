"""Refusals that keep a run from losing or blending results. None of them writes anything."""

from collections import defaultdict
from collections.abc import Sequence

from pstop.errors import InputError
from pstop.study.study import Visit
from pstop.workflows.engine.archived import recorded_images
from pstop.workflows.engine.console import bulleted, count
from pstop.workflows.engine.fingerprint import results_version
from pstop.workflows.engine.stages import FIT, TRIALS, Stage
from pstop.workflows.engine.state import StudyState, stage_log_of


def refuse_irreplaceable(study_state: StudyState, stages: Sequence[Stage]) -> None:
    """Stop before anything is replaced that a fit without images rests on."""
    stuck = [
        f"{visit.name}: {study_state.visit_state(visit)}"
        for visit in study_state.visits
        if study_state.is_archived(visit) and _would_be_lost(study_state, visit, stages)
    ]
    if stuck:
        raise InputError(
            f"The maps of {count(len(stuck), 'participant')} are out of date, and cannot be made "
            f"again because the images are gone:\n{bulleted(stuck)}\n"
            "Undo the change, or restore the images (see --derivatives), or list them under "
            "exclude.participants, or choose another output folder."
        )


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
            "Restore the archived images, so that everyone is fitted again, or list one set under "
            "exclude.participants. If all have maps from the earlier model, the `group` level "
            "uses them as they are."
        )


def _would_be_lost(study_state: StudyState, visit: Visit, stages: Sequence[Stage]) -> bool:
    if FIT in stages:
        return not study_state.state(FIT, visit).is_done
    if study_state.state(TRIALS, visit).is_done:
        return False
    # Today's code can make its own trial table again, but not an earlier version's.
    record = stage_log_of(study_state.study, TRIALS, visit).record()
    return record is not None and results_version(record["basis"]) != TRIALS.results_version


def _model(study_state: StudyState, visit: Visit) -> tuple[str, str]:
    """A name for the visit's model, and all that tells it from others."""
    if not study_state.is_outdated(visit):
        return "this version's model", ""
    trials, fit = (study_state.state(stage, visit).record or {} for stage in (TRIALS, FIT))
    bases = [(results_version(r["basis"]), r["basis"]["settings"]) for r in (trials, fit)]
    return f"first-level model {results_version(fit['basis'])}, as stored", repr(bases)


def _few(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
