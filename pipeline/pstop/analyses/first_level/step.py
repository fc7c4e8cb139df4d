"""The participant step: designs, their diagnostics, and first-level maps."""

from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.first_level.fit import STATS, Maps, fit_series
from pstop.analyses.first_level.maths.design import Designs
from pstop.analyses.first_level.maths.leaks import BatteryCheck, check_designs
from pstop.analyses.first_level.run_inputs import FitPlan, ScannedRun, mean_displacement, plan_fit
from pstop.analyses.first_level.stored import encode_courses, encode_leaks
from pstop.common.results import read_result
from pstop.common.threads import worker_threads
from pstop.common.writer import Writer
from pstop.spaces.intents import BY_STAT
from pstop.study.job import Job
from pstop.study.outputs import VisitOutputs
from pstop.study.study import Visit
from pstop.study.summaries import FitSummary, NoiseSummary, TrialsSummary

_VOLUME_COLUMNS = {
    "run": "The run's label",
    "time": "Acquisition time in seconds from the start of the run",
    "censored": "1 where the volume is left out of the fit",
    "framewise_displacement": "Head movement since the previous volume, in mm",
}
_COLLINEARITY_COLUMNS = {
    "contrast": "The contrast",
    "model": "The GLM that it comes from",
    "vif": "Its variance, over what it would be if no design columns were correlated",
    "rank": "Independent columns in the design, nuisance included",
    "n_columns": "All columns in the design",
    "residual_df": "Uncensored volumes minus the rank",
}


def fit_participant(job: Job, visit: Visit) -> None:
    """Fit both GLMs, unless a rule excludes the visit. A summary is written either way."""
    outputs = job.study.outputs_of(visit)
    events = TrialsSummary.read(outputs.trials_summary)
    if any(exclusion.is_total for exclusion in events.exclusions):
        summary = FitSummary(notes=("Not fitted, since the participant is excluded.",))
    else:
        plan = plan_fit(job.study, visit, read_result(outputs.trials), events.median_duration)
        summary = _summarise(plan, _fit_and_write(job, plan, outputs))
    job.writer.write_json(outputs.fit_summary, summary.model_dump(mode="json"))


def _fit_and_write(job: Job, plan: FitPlan, outputs: VisitOutputs) -> Maps | None:
    if scanned := (*plan.runs, *plan.rejected):
        job.writer.write_table(outputs.motion, _motion_table(scanned), _VOLUME_COLUMNS)
    if plan.designs is None:
        return None
    _write_designs(job.writer, plan.designs, outputs)
    if not plan.designs.contrasts:
        return None
    sources = [run.series for run in plan.runs]
    brain = np.ones(sources[0].space.shape, bool, order="F")
    for path in filter(None, (run.mask for run in plan.runs)):
        brain &= sources[0].space.read_map(path) > 0
    settings = job.study.settings.first_level
    maps = fit_series(
        sources, brain, plan.designs, settings, job.resources, outputs.folder, job.progress
    )
    _write_maps(job, maps, outputs)
    return maps


def _write_maps(job: Job, maps: Maps, outputs: VisitOutputs) -> None:
    def write(names: tuple[str, str]) -> None:
        content = maps.space.encode_statistic(maps.map(*names), BY_STAT[names[1]])
        job.writer.write_bytes(outputs.statmap(*names), content)

    with worker_threads(job.resources) as pool:
        list(pool.map(write, product(maps.contrasts, STATS)))
    job.writer.write_bytes(outputs.mask, maps.space.encode_map(maps.mask))
    job.writer.write_bytes(outputs.courses, encode_courses(maps.courses))


def _write_designs(writer: Writer, designs: Designs, outputs: VisitOutputs) -> None:
    for design in designs.models:
        table = design.to_frame()
        meanings = (
            dict.fromkeys(table.columns, "A nuisance regressor of the run that it names")
            | dict.fromkeys(design.regressors, "A task regressor, shared by all runs")
            | _VOLUME_COLUMNS
        )
        writer.write_table(outputs.design(design.name), table, meanings)
    writer.write_table(outputs.collinearity, designs.collinearity(), _COLLINEARITY_COLUMNS)


def _motion_table(runs: tuple[ScannedRun, ...]) -> pd.DataFrame:
    return pd.concat(
        run.frame.volume_table().assign(framewise_displacement=run.confounds.framewise_displacement)
        for run in runs
    )


def _summarise(plan: FitPlan, maps: Maps | None) -> FitSummary:
    models = plan.designs.models if plan.designs else ()
    battery = check_designs(plan.designs) if plan.designs and maps else BatteryCheck({}, {})
    return FitSummary(
        contrasts=maps.contrasts if maps else (),
        runs=tuple(run.summary for run in plan.runs),
        duration=plan.duration,
        residual_df={design.name: design.residual_df for design in models},
        n_voxels=int(maps.mask.sum()) if maps else 0,
        mean_fd=mean_displacement(plan.runs or plan.rejected),
        noise=_typical(maps.noise) if maps and maps.space.has_baseline else None,
        region_noise=_typical(maps.region_noise) if maps else None,
        leaks={name: encode_leaks(values) for name, values in battery.leaks.items()},
        peak_errors={name: round(error, 3) for name, error in battery.peak_errors.items()},
        notes=plan.notes,
        exclusions=plan.exclusions,
    )


def _typical(noise: NDArray[np.float32]) -> NoiseSummary | None:
    sd, ar, ma = noise.astype(float)
    if not len(sd):
        return None
    # Both terms come from one voxel, since their medians need not belong together.
    middle = np.argsort((ar + ma) / (1 - ar), kind="stable")[len(sd) // 2]
    return NoiseSummary(sd=np.median(sd), ar=round(ar[middle], 2), ma=round(ma[middle], 2))
