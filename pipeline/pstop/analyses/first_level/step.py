"""The participant step: designs, their diagnostics, and first-level maps."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.first_level.fit import STATS, Maps, load_runs
from pstop.analyses.first_level.maths.design import Designs
from pstop.analyses.first_level.maths.leaks import BatteryCheck, check_designs
from pstop.analyses.first_level.run_inputs import (
    FitPlan,
    ScannedRun,
    mean_displacement,
    plan_fit,
    revise_plan,
)
from pstop.analyses.first_level.stored import encode_courses, encode_lags, encode_leaks
from pstop.common.results import read_result
from pstop.common.threads import worker_threads
from pstop.spaces.intents import BY_STAT
from pstop.study.job import Job
from pstop.study.outputs import VisitOutputs
from pstop.study.study import Visit
from pstop.study.summaries import Exclusion, FitSummary, NoiseSummary, TrialsSummary

TableWriter = Callable[[Path, pd.DataFrame, Mapping[str, str]], None]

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
        plan, maps = _fit_and_write(job, plan, outputs)
        is_compact = job.study.settings.first_level.compact
        _write_tables(partial(job.writer.write_table, describe=not is_compact), plan, outputs)
        summary = _summarise(plan, maps).model_copy(update={"is_compact": is_compact})
    job.writer.write_json(outputs.fit_summary, summary.model_dump(mode="json"))


def _fit_and_write(job: Job, plan: FitPlan, outputs: VisitOutputs) -> tuple[FitPlan, Maps | None]:
    """The plan as the data left it. If they rule out a run, the others are read again."""
    if not (plan.designs and plan.designs.contrasts):
        return plan, None
    sources = [run.series for run in plan.runs]
    brain = np.ones(sources[0].space.shape, bool, order="F")
    for path in filter(None, (run.mask for run in plan.runs)):
        brain &= sources[0].space.read_map(path) > 0
    settings, maps = job.study.settings.first_level, None
    with load_runs(
        sources, brain, plan.designs, settings, job.resources, outputs.folder, job.progress
    ) as loaded:
        plan = revise_plan(job.study, plan, loaded.screens)
        if len(plan.runs) == len(sources) and plan.designs and plan.designs.contrasts:
            maps = loaded.fit(plan.designs)
            signals = [screen.blocks for screen in loaded.screens]
            job.writer.write_bytes(outputs.lags, encode_lags(plan.designs, loaded.blocks, signals))
    del loaded  # and the series with it
    if maps is None:
        return _fit_and_write(job, plan, outputs)
    _write_maps(job, maps, outputs)
    return plan, maps


def _write_tables(write: TableWriter, plan: FitPlan, outputs: VisitOutputs) -> None:
    if scanned := (*plan.runs, *plan.rejected):
        write(outputs.motion, _motion_table(scanned), _VOLUME_COLUMNS)
    if plan.designs:
        _write_designs(write, plan.designs, outputs)


def _write_maps(job: Job, maps: Maps, outputs: VisitOutputs) -> None:
    def write(names: tuple[str, str]) -> None:
        content = maps.space.encode_statistic(maps.map(*names), BY_STAT[names[1]])
        job.writer.write_bytes(outputs.statmap(*names), content)

    def write_stack(stat: str) -> None:
        stack = (maps.map(contrast, stat) for contrast in maps.contrasts)
        content = maps.space.encode_stack(maps.contrasts, stack, BY_STAT[stat])
        job.writer.write_bytes(outputs.stack(stat), content)

    with worker_threads(job.resources) as pool:
        if job.study.settings.first_level.compact:
            list(pool.map(write_stack, STATS))
        else:
            list(pool.map(write, product(maps.contrasts, STATS)))
    for path, content in maps.space.mesh_files(outputs.mask, is_group=False).items():
        job.writer.write_bytes(path, content)
    job.writer.write_bytes(outputs.mask, maps.space.encode_map(maps.mask))
    job.writer.write_bytes(outputs.courses, encode_courses(maps.courses))


def _write_designs(write: TableWriter, designs: Designs, outputs: VisitOutputs) -> None:
    for design in designs.models:
        table = design.to_frame()
        meanings = (
            dict.fromkeys(table.columns, "A nuisance regressor of the run that it names")
            | dict.fromkeys(design.regressors, "A task regressor, shared by all runs")
            | _VOLUME_COLUMNS
        )
        write(outputs.design(design.name), table, meanings)
    write(outputs.collinearity, designs.collinearity(), _COLLINEARITY_COLUMNS)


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
        exclusions=(*plan.exclusions, *(_dead_voxels(plan, maps) if maps else ())),
    )


def _dead_voxels(plan: FitPlan, maps: Maps) -> Iterator[Exclusion]:
    for run, count in zip(plan.runs, maps.n_dead, strict=True):
        if count:
            reason = (
                f"signal dropout: {count:,} voxel(s) of the mask are far below the brain's "
                "intensity, and count as missing"
            )
            yield Exclusion(run=run.frame.label, part="voxels", reason=reason, fault="dropout")


def _typical(noise: NDArray[np.float32]) -> NoiseSummary | None:
    sd, ar, ma = noise.astype(float)
    if not len(sd):
        return None
    # Both terms come from one voxel, since their medians need not belong together.
    middle = np.argsort((ar + ma) / (1 - ar), kind="stable")[len(sd) // 2]
    return NoiseSummary(sd=np.median(sd), ar=round(ar[middle], 2), ma=round(ma[middle], 2))
