"""What the predict level reads: the outcome, the covariates and the maps."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pstop.analyses.prediction.maths.data import PredictionData
from pstop.analyses.prediction.maths.outcome import Clinical, code_clinical
from pstop.common.progress import Progress
from pstop.common.resources import Resources
from pstop.common.threads import worker_threads
from pstop.errors import InputError, suggest
from pstop.spaces.base import Elements
from pstop.study.cohort import Cohort, people_among
from pstop.study.job import Job
from pstop.study.maps import ParticipantMaps
from pstop.study.participants import as_covariate, read_people
from pstop.study.study import Study, Visit


def check_outcome(study: Study, visits: Sequence[Visit]) -> tuple[str, ...]:
    """Refuse, before anything is fitted, what the predict level would refuse; return its notes."""
    _check_contrasts(study)
    predict = study.settings.predict
    listed = read_people(study, (predict.outcome, *predict.covariates))
    people = people_among(study, listed, (v.participant_id for v in visits)).listed
    if "mean_fd" in study.settings.predict.covariates and "mean_fd" not in people:
        return _clinical(study, people, pending=("mean_fd",)).notes
    return _clinical(study, people).notes


def read_clinical(cohort: Cohort) -> Clinical:
    _check_contrasts(cohort.study)
    return _clinical(cohort.study, cohort.listed)


def covered_by_anyone(job: Job, cohort: Cohort, ids: Sequence[str]) -> Elements:
    """Each training fold then makes its own mask."""
    mask = np.zeros(cohort.space.shape, bool)
    with worker_threads(job.resources) as pool:
        for own in pool.map(cohort.read_mask, ids):
            mask |= own
    return Elements(cohort.space, mask)


def read_sample(
    source: ParticipantMaps,
    elements: Elements,
    clinical: Clinical,
    contrasts: Sequence[str],
    resources: Resources,
    progress: Progress,
) -> PredictionData:
    ids = clinical.ids
    _check_memory(len(contrasts) * len(ids) * len(elements), resources.mem_gb)
    maps = np.empty((len(contrasts), len(ids), len(elements)), np.float32)

    def read_person(row: int) -> None:
        maps[:, row] = source.read_person(ids[row], contrasts, elements)

    with worker_threads(resources) as pool:
        for done, _ in enumerate(pool.map(read_person, range(len(ids))), start=1):
            progress("Reading maps for the prediction", done, len(ids))
    return PredictionData(clinical.is_case, clinical.covariates.to_numpy(float), maps, elements)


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
