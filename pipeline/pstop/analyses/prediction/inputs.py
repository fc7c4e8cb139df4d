"""What the predict level reads: the outcome, the covariates and the maps."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from pstop.analyses.prediction.maths.data import PredictionData
from pstop.analyses.prediction.maths.outcome import Clinical, code_clinical, note_missing_maps
from pstop.common.threads import worker_threads
from pstop.errors import InputError, suggest
from pstop.spaces.base import Elements
from pstop.study.cohort import Cohort
from pstop.study.job import Job
from pstop.study.participants import as_covariate, read_participants
from pstop.study.study import Study, Visit


def check_outcome(study: Study, visits: Sequence[Visit]) -> tuple[str, ...]:
    """Refuse, before anything is fitted, what the predict level would refuse; return its notes."""
    _check_contrasts(study)
    people = _as_listed(study, {visit.participant_id for visit in visits})
    group = study.settings.group
    if group.levels and (column := group.column or "group") in people:
        people = people[people[column].isin(group.levels) | people[column].isna()]
    if "mean_fd" in study.settings.predict.covariates and "mean_fd" not in people:
        return _clinical(study, people, pending=("mean_fd",)).notes
    return _clinical(study, people).notes


def read_clinical(cohort: Cohort) -> Clinical:
    _check_contrasts(cohort.study)
    # The cohort's `group` is a copy of group.column, which would hide a column of that name.
    people = _as_listed(cohort.study, cohort.members)
    if "mean_fd" not in people and "mean_fd" in cohort.participants:
        people = people.merge(cohort.participants[["participant_id", "mean_fd"]])
    return _clinical(cohort.study, people)


def read_sample(
    job: Job, cohort: Cohort, clinical: Clinical
) -> tuple[PredictionData, tuple[str, ...]]:
    """Every voxel that anyone covers: each training fold then makes its own mask."""
    contrasts, ids = job.study.settings.predict.contrasts, clinical.ids
    notes = note_missing_maps(ids, {name: set(cohort.ids_with(name)) for name in contrasts})
    mask = np.zeros(cohort.space.shape, bool)
    with worker_threads(job.resources) as pool:
        for own in pool.map(cohort.read_mask, ids):
            mask |= own
        elements = Elements(cohort.space, mask)
        _check_memory(len(contrasts) * len(ids) * len(elements), job.resources.mem_gb)
        maps = np.empty((len(contrasts), len(ids), len(elements)), np.float32)

        def read_person(row: int) -> None:
            maps[:, row] = cohort.read_person(ids[row], contrasts, elements)

        for done, _ in enumerate(pool.map(read_person, range(len(ids))), start=1):
            job.progress("Reading maps for the prediction", done, len(ids))
    covariates = clinical.covariates.to_numpy(float)
    return PredictionData(clinical.is_case, covariates, maps, elements), notes


def _as_listed(study: Study, ids: Iterable[str]) -> pd.DataFrame:
    """These people's rows of participants.tsv; all missing for someone who has none."""
    people = pd.Series(sorted(ids), dtype="str").to_frame("participant_id")
    return people.merge(read_participants(study.bids_dir), how="left", on="participant_id")


def _clinical(study: Study, people: pd.DataFrame, pending: tuple[str, ...] = ()) -> Clinical:
    """`pending` covariates come from fits that have not run yet."""
    settings = study.settings.predict
    known = tuple(name for name in settings.covariates if name not in pending)
    settings = settings.model_copy(update={"covariates": known})
    named = [name for name in people.columns if name in (settings.outcome, *known)]
    table = people.assign(**{name: as_covariate(people, name) for name in named})
    source = str(study.bids_dir / "participants.tsv")
    return code_clinical(table.set_index("participant_id"), settings, source)


def _check_contrasts(study: Study) -> None:
    settings = study.settings
    for contrast in settings.predict.contrasts:
        if contrast not in settings.contrasts:
            raise InputError(
                f"[predict] names the contrast {contrast!r}, which the first level does not make. "
                + suggest(contrast, settings.contrasts)
            )
    is_collinear = {"pstop", "spe"} <= set(settings.predict.contrasts)
    if is_collinear and settings.first_level.design == "default":
        raise InputError(
            "With trial types in the first-level model, spe is nearly minus pstop, and each would "
            "hide the other. Keep one of them in predict.model_based."
        )


def _check_memory(n_values: int, mem_gb: float) -> None:
    needed = 4 * n_values / 1e9 + 0.4  # single precision, and the interpreter with its libraries
    if needed > mem_gb:
        raise InputError(
            f"The prediction holds all its maps in memory, and needs {needed:.1f} GB where "
            f"{mem_gb:g} GB are allowed. Raise --mem-gb, or use fewer contrasts under [predict]."
        )
