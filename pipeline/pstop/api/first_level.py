"""First-level maps for one participant, from images and a trial table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.first_level.denoised import as_filtered
from pstop.analyses.first_level.fit import STATS, Maps, load_runs
from pstop.analyses.first_level.maths.courses import COURSE_TIMES, time_courses
from pstop.analyses.first_level.maths.design import Designs, RunFrame, build_designs, trial_duration
from pstop.analyses.first_level.maths.screening import without_trials
from pstop.api.trial_tables import as_numbers, checked_trials
from pstop.common.allocation import available_resources
from pstop.common.display import outline
from pstop.common.vocabulary import STOP_OUTCOMES
from pstop.config.load import Config, as_settings
from pstop.config.settings import Settings
from pstop.errors import InputError, suggest
from pstop.learners.beliefs import add_beliefs, prediction_errors
from pstop.spaces.base import Series, Source
from pstop.spaces.kinds import open_series
from pstop.study.confounds import drift_regressors, read_confounds
from pstop.study.filters import parse_filter

ConfoundSource = pd.DataFrame | str | Path | None


@dataclass(frozen=True)
class FirstLevelResult:
    """One participant's maps. `designs.missing` says why a contrast has none."""

    designs: Designs
    _maps: Maps

    def __repr__(self) -> str:
        parts = {"contrasts": self.contrasts, "missing": self.designs.missing}
        return outline("FirstLevelResult", parts | {"notes": self.designs.notes})

    @property
    def contrasts(self) -> tuple[str, ...]:
        return self._maps.contrasts

    @property
    def mask(self) -> Any:
        return self._maps.space.as_image(self._maps.mask.astype(np.uint8))

    def map(self, contrast: str, stat: str = "effect") -> Any:
        """One map of a contrast.

        Parameters
        ----------
        contrast : str
            One of `contrasts`.
        stat : {"effect", "variance", "z"}
            An effect is a weight of the canonical response, in percent of the voxel's mean or in
            the units of regional series.

        Returns
        -------
        image or Series
            On the grid of the series, or with a value for each region.
        """
        if reason := self.designs.missing.get(contrast):
            raise InputError(f"The contrast {contrast} has no map: {reason}.")
        for word, choices in ((contrast, self.contrasts), (stat, STATS)):
            if word not in choices:
                raise InputError(f"There is no {word!r} map. {suggest(word, choices)}")
        return self._maps.space.as_image(self._maps.map(contrast, stat))

    def time_courses(self, roi: Source) -> pd.DataFrame:
        """The mean response to one isolated trial within a region.

        Parameters
        ----------
        roi : image or path
            Its positive values are the region.

        Returns
        -------
        DataFrame
            Percent signal change for `go`, `stopSuccess`, `stopError` and `stopMinusGo`, by
            seconds since the trial's onset. NaN where there are too few trials.
        """
        maps = self._maps
        inside = (maps.space.read_map(roi, "The ROI") > 0).T[maps.mask.T]
        if not inside.any():
            raise InputError("The ROI lies outside the fit's mask. Give one that overlaps it.")
        courses = time_courses(maps.courses[inside].mean(axis=0, dtype=float))
        return pd.DataFrame(courses, index=pd.Index(COURSE_TIMES, name="time"))


def fit_first_level(
    bold: Source | Sequence[Source],
    trials: pd.DataFrame,
    *,
    mask: Source | None = None,
    repetition_time: float,
    start_time: float = 0,
    duration: float | None = None,
    confounds: ConfoundSource | Sequence[ConfoundSource] = None,
    software_filters: Mapping[str, Any] | None = None,
    surfaces: Sequence[str | Path] | None = None,
    config: Config = (),
    n_cpus: int | None = None,
) -> FirstLevelResult:
    """Fit both GLMs to one participant's runs.

    Spikes, dead voxels and long stretches without trials are left out, as on the command line.
    Rules that exclude a whole run are left to the caller.

    Parameters
    ----------
    bold : image, DataFrame or path, or a list of these
        Each run's 4D image, CIFTI series, or frame of shape (volumes, regions), in the order of
        ``trials["run"]``.
    trials : DataFrame
        A row for each trial, with `outcome` and `onset`, in seconds from the start of its run.
        A `p_stop` column is used as it is, unless `config` has `[learner]` keys.
    mask : 3D image or path
        The brain. CIFTI and regional series need none.
    repetition_time : float
        In seconds.
    start_time : float
        The time of the first volume, in seconds. Without slice-timing correction, give half
        the repetition time.
    duration : float, optional
        Of every trial, in seconds. By default, the median of the column `duration`.
    confounds : path or DataFrame, or a list of these, optional
        For each run, fMRIPrep's file, or a frame of shape (volumes, regressors). Drift is added.
    software_filters : dict, optional
        `SoftwareFilters` from the sidecar of filtered regional series.
    surfaces : two paths, optional
        The left and right midthickness, which CIFTI series need.
    config : str, Path, dict or sequence
        Presets and TOML files, as for ``--config``, or a dict of settings tables.
    n_cpus : int, optional
        Cores to use. By default, all that are allocated.

    Returns
    -------
    FirstLevelResult
        ``map(contrast, stat)`` gives an image, or for regions a Series, and ``time_courses(roi)``
        the responses over time. It also has `contrasts`, `mask` and `designs`.

    Examples
    --------
    >>> import nibabel as nib
    >>> from pstop import api
    >>> schedule = api.trial_schedule(runs=1, trials_per_run=200)
    >>> trials = schedule.join(api.simulate_participant(schedule["is_stop"]))
    >>> noise = np.random.default_rng(0).normal(1000, 8, (6, 6, 6, 170))
    >>> bold, mask = (nib.Nifti1Image(x, np.eye(4)) for x in (noise, np.ones((6, 6, 6))))
    >>> fit = api.fit_first_level(bold, trials, mask=mask, repetition_time=2, duration=1.3)
    >>> fit.map("upe", "z").shape
    (6, 6, 6)
    """
    settings = as_settings(config)
    sources = [open_series(image) for image in (bold if isinstance(bold, list | tuple) else [bold])]
    if surfaces := surfaces or settings.first_level.surfaces:
        on_meshes = sources[0].space.with_meshes(surfaces, is_standard=False)
        sources[0] = replace(sources[0], space=on_meshes)
    sources = [sources[0].space.adopt(source) for source in sources]
    if confounds is None or isinstance(confounds, pd.DataFrame | str | Path):
        confounds = [confounds] * (len(sources) if confounds is None else 1)
    trials = _complete(trials, settings)
    labels = trials["run"].unique()
    if not len(sources) == len(labels) == len(confounds) or not repetition_time > 0:
        raise InputError(
            f"Got {len(sources)} images, {len(confounds)} confound tables, {len(labels)} runs of "
            f"trials and a repetition_time of {repetition_time}. Give an image and a table for "
            "each run, and a positive time."
        )
    filter_ = None
    if software_filters:
        filter_ = parse_filter(dict(software_filters), repetition_time, "software_filters")
    runs = []
    for index, (label, table) in enumerate(zip(labels, confounds, strict=True)):
        nuisance = _nuisance(table, sources[index], repetition_time, settings)
        frame = RunFrame(label, repetition_time, start_time, *nuisance)
        onsets = trials["onset"][trials["run"] == label].to_numpy(float)
        frame = frame.without(without_trials(onsets, frame.times))
        sources[index], frame = as_filtered(sources[index], frame, filter_)
        runs.append(frame)
    if duration is None and "duration" in trials:
        duration = float(np.nanmedian(as_numbers(trials["duration"], "duration")))
    seconds = trial_duration(settings.first_level, duration)
    designs = _designs(trials, runs, settings, seconds)
    resources = available_resources(n_cpus)
    brain = sources[0].space.given_mask(mask, f"The mask of {sources[0].name}")
    with load_runs(sources, brain, designs, settings.first_level, resources) as loaded:
        spikes = [screen.spikes for screen in loaded.screens]
        if settings.confounds.censor_spikes and any(each.any() for each in spikes):
            runs = [run.without(each) for run, each in zip(runs, spikes, strict=True)]
            designs = _designs(trials, runs, settings, seconds)
        return FirstLevelResult(designs, loaded.fit(designs))


def _designs(
    trials: pd.DataFrame, runs: list[RunFrame], settings: Settings, duration: float
) -> Designs:
    designs = build_designs(trials, runs, settings.first_level, duration)
    if not designs.contrasts:
        raise InputError(f"No contrast can be estimated: {next(iter(designs.missing.values()))}.")
    return designs


def _complete(trials: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    trials = checked_trials(trials)
    if "onset" not in trials:
        raise InputError("trials needs an `onset` column, in seconds from the start of each run.")
    trials = trials.assign(run=trials["run"].astype(str) if "run" in trials else "1")
    for column in trials.columns.intersection(["participant_id", "session"]):
        if trials[column].nunique() > 1:
            raise InputError(f"trials has several values of {column}. Fit one at a time.")
    if "p_stop" not in trials or settings.learner.model_fields_set:
        return add_beliefs(trials, settings.learner)
    p_stop = as_numbers(trials["p_stop"], "p_stop")
    if not ((p_stop >= 0) & (p_stop <= 1)).all():
        raise InputError("p_stop must lie between 0 and 1 on every trial. Mend or drop the column.")
    is_stop = trials["outcome"].isin(STOP_OUTCOMES).to_numpy()
    return trials.assign(**prediction_errors(is_stop, p_stop))


def _nuisance(
    table: ConfoundSource, source: Series, repetition_time: float, settings: Settings
) -> tuple[pd.DataFrame, NDArray[np.bool_]]:
    n_volumes = source.n_volumes
    if isinstance(table, str | Path):
        read = read_confounds(
            Path(table), settings.confounds, n_volumes=n_volumes, repetition_time=repetition_time
        )
        return read.regressors, read.censored
    table = pd.DataFrame(index=range(n_volumes)) if table is None else table
    n_complete = np.isfinite(as_numbers(table, "confounds")).all(axis=1).sum()
    if not n_volumes == len(table) == n_complete:
        raise InputError(
            f"{source.name} has {n_volumes} volumes, and its confounds have {n_complete} "
            "complete rows. Give one row without NaN for each volume, or fMRIPrep's file itself."
        )
    drift = drift_regressors(settings.confounds, n_volumes, repetition_time)
    return table.assign(**drift), np.zeros(n_volumes, bool)
