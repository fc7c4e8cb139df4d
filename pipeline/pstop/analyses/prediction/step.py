"""The predict level."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from pstop.analyses.prediction.inputs import covered_by_anyone, read_clinical, read_sample
from pstop.analyses.prediction.maths.analysis import Analysis, Result
from pstop.analyses.prediction.maths.data import PredictionData
from pstop.analyses.prediction.maths.outcome import Clinical, note_missing_maps
from pstop.analyses.prediction.maths.splits import fewest_blocks
from pstop.analyses.prediction.outputs import (
    COLUMNS,
    PredictionSummary,
    Procedure,
    prediction_table,
)
from pstop.analyses.prediction.report.text import state_findings
from pstop.analyses.prediction.settings import PredictSettings
from pstop.common.progress import Progress
from pstop.common.resources import Resources
from pstop.errors import InputError
from pstop.spaces.base import Elements
from pstop.spaces.intents import LABELS, NONE, Z
from pstop.study.cohort import load_cohort
from pstop.study.families import blocks_of
from pstop.study.job import Job
from pstop.study.maps import ParticipantMaps
from pstop.study.study import Visit

_PERCENT = "percent signal change"


def predict_outcome(job: Job, visits: Sequence[Visit]) -> None:
    settings = job.study.settings.predict
    columns = (settings.outcome, *settings.covariates)
    cohort = load_cohort(job.study, visits, imaging=True, columns=columns)
    clinical = read_clinical(cohort)
    elements = covered_by_anyone(job, cohort, clinical.ids)
    results, notes = predict(
        cohort, elements, clinical, settings, job.resources, job.progress, blocks_of(cohort)
    )
    for procedure, result in results.items():
        _write_tables(job, procedure, result, cohort.space.units())
        _write_maps(job, procedure, result, elements)
    performance = results["nested"].performance
    summary = PredictionSummary(
        settings=settings,
        case=clinical.case,
        control=clinical.control,
        findings=state_findings(performance, str(settings.outcome), clinical.case),
        notes=sum((result.notes for result in results.values()), notes),
    )
    job.writer.write_json(job.study.outputs.summary("prediction"), summary.model_dump(mode="json"))


def predict(
    maps: ParticipantMaps,
    elements: Elements,
    clinical: Clinical,
    settings: PredictSettings,
    resources: Resources,
    progress: Progress,
    blocks: pd.Series | None = None,
) -> tuple[dict[Procedure, Result], tuple[str, ...]]:
    """The nested estimate and, if the settings ask for it, the half split; and who lacks what."""
    having = {contrast: set(maps.ids_with(contrast)) for contrast in settings.contrasts}
    notes = clinical.notes + note_missing_maps(clinical.ids, having)
    sample = read_sample(maps, elements, clinical, settings.contrasts, resources, progress)
    if blocks is not None:
        sample = replace(sample, blocks=pd.factorize(blocks.loc[list(clinical.ids)])[0])
        notes += _check_blocks(sample, settings)
    analysis = Analysis(sample, clinical, settings, resources, progress)
    results: dict[Procedure, Result] = {"nested": analysis.nested()}
    if settings.half_split:
        results["half_split"] = analysis.half_split()
    return results, notes


def _check_blocks(sample: PredictionData, settings: PredictSettings) -> tuple[str, ...]:
    if (fewest := fewest_blocks(sample.is_case, sample.blocks)) < settings.folds:
        raise InputError(
            f"One outcome occurs in only {fewest} blocks, too few for {settings.folds} folds. "
            "Lower predict.folds, or check group.blocks."
        )
    return (
        "Each block, such as a family, stayed whole in every fold, shuffle and resample, and the "
        "scores' intervals allow for likeness within blocks.",
    )


def _write_tables(job: Job, procedure: Procedure, result: Result, units: str) -> None:
    for name, columns in COLUMNS.items():
        path = prediction_table(job.study.outputs, procedure, name)
        meanings = {key: text.replace(_PERCENT, units) for key, text in columns.items()}
        job.writer.write_table(path, getattr(result, name), meanings)


def _write_maps(job: Job, procedure: Procedure, result: Result, elements: Elements) -> None:
    name, desc = job.study.outputs.image, "prediction" if procedure == "nested" else procedure
    images = {name("dseg", desc=f"{desc}_status"): (result.status + 1, LABELS)}
    for index, contrast in enumerate(job.study.settings.predict.contrasts):
        which = {"contrast": contrast, "desc": desc}
        images[name("statmap", **which, stat="z")] = result.z[index], Z
        images[name("statmap", **which, stat="frequency")] = result.selection_frequency[index], NONE
        images[name("dseg", **which)] = result.clusters[index], LABELS
    for path, (values, intent) in images.items():
        job.writer.write_bytes(
            path, elements.space.encode_statistic(elements.to_map(values), intent)
        )
