"""The design matrices of one participant, with all runs in one fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd

from pstop.analyses.first_level.maths.contrasts import Weights, contrast_weights
from pstop.analyses.first_level.maths.courses import KNOTS
from pstop.analyses.first_level.maths.hrf import SampledResponses, sample_responses, trial_responses
from pstop.analyses.first_level.maths.regressors import TRIAL_TYPES, Regressors, TrialRegressors
from pstop.analyses.first_level.maths.shape_terms import (
    OWN_MODULATOR_SCALE,
    LagSampler,
    Term,
    shape_terms,
)
from pstop.analyses.first_level.maths.subspace import Subspace
from pstop.analyses.first_level.settings import MAX_DURATION, FirstLevelSettings
from pstop.common.arrays import Flags, Floats
from pstop.common.display import describe
from pstop.errors import InputError, suggest

MIN_RESIDUAL_DF = 10
_MAX_SHAPE_INFLATION = 1000
# A response takes about this long to fall from its peak, so earlier trials are barely seen.
_LEAD_SECONDS = 10.0


@dataclass(frozen=True, eq=False)
class Filtering:
    """The way from a run's volumes to the fewer, independent samples that a filter left."""

    volume_times: Floats  # in seconds
    matrix: Floats  # (samples, volumes)
    suspected: Floats | None = None  # the same with a typical filter, where none was recorded


@dataclass(frozen=True, eq=False)
class RunFrame:
    """When a run's volumes were taken, and what is regressed out of them.

    With `filtering`, the rows of the data, and every other field, are its samples. Task columns
    are then built at `volume_times`, and pass through `filtered`.
    """

    label: str
    repetition_time: float
    start_time: float
    confounds: pd.DataFrame  # a row per volume, drift included; the baseline is added here
    censored: Flags
    filtering: Filtering | None = None
    has_baseline: bool = True  # without one, results are in the data's units and not in percent

    @property
    def times(self) -> Floats:
        return self.start_time + self.repetition_time * np.arange(len(self.censored), dtype=float)

    @property
    def volume_times(self) -> Floats:
        return self.filtering.volume_times if self.filtering else self.times

    def filtered(self, columns: Floats) -> Floats:
        """Columns at `volume_times`, after the filter that the data went through."""
        return self.filtering.matrix @ columns if self.filtering else columns

    def without(self, volumes: Flags) -> "RunFrame":
        return replace(self, censored=self.censored | volumes)

    def volume_table(self) -> pd.DataFrame:
        return pd.DataFrame({"run": self.label, "time": self.times, "censored": self.censored * 1})

    @cached_property
    def nuisance_basis(self) -> Floats:
        """Orthonormal columns for the baseline and confounds, zero at censored volumes."""
        kept = ~self.censored
        confounds = self.confounds.to_numpy(dtype=float).reshape(len(kept), -1)
        return Subspace.of(np.column_stack([kept, confounds * kept[:, None]])).basis


@dataclass(frozen=True, eq=False)
class Design:
    """One GLM. Its runs share the task columns, and each has its own nuisance columns."""

    name: str
    runs: tuple[RunFrame, ...]
    regressors: tuple[str, ...]
    task: Floats  # (volumes of all runs, regressors)
    space: Subspace  # of the task columns, once the nuisance columns are projected out
    contrasts: dict[str, Floats]
    slopes: tuple[str, ...]  # the contrasts that weight a modulator
    is_derivative: Flags  # (regressors,)
    terms: tuple[Term, ...]
    shape_columns: Floats  # (volumes of all runs, columns of all terms)
    course_weights: dict[str, Floats]  # by trial type that has enough trials: (KNOTS, regressors)
    settings: FirstLevelSettings

    @property
    def guarded(self) -> tuple[str, ...]:
        """The contrasts that allow for the shape terms."""
        return self.slopes if self.settings.is_guarded else ()

    @property
    def unguarded(self) -> tuple[str, ...]:
        """The contrasts that come from the task columns alone, by generalised least squares."""
        return tuple(name for name in self.contrasts if name not in self.guarded)

    @property
    def response_columns(self) -> Floats:
        """The shape columns of the outcomes' mean responses."""
        widths = [term.shapes.shape[1] for term in self.terms]
        wanted = np.repeat([term.by_type is not None for term in self.terms], widths)
        return self.shape_columns[:, wanted]

    @property
    def n_columns(self) -> int:
        return len(self.regressors) + sum(run.confounds.shape[1] + 1 for run in self.runs)

    @property
    def rank(self) -> int:
        return self.space.rank + sum(run.nuisance_basis.shape[1] for run in self.runs)

    @property
    def residual_df(self) -> int:
        return sum(int((~run.censored).sum()) for run in self.runs) - self.rank

    @property
    def unguarded_on_basis(self) -> Floats:
        """(unguarded, rank of the task columns): weights on the coefficients of `space.basis`."""
        weights = [self.space.on_basis(self.contrasts[name]) for name in self.unguarded]
        return np.reshape(weights, (len(self.unguarded), self.space.rank))

    def weighted(self, run_weights: Floats) -> "Design":
        """The design for data whose runs are multiplied by these weights."""
        weights = run_weights.repeat([len(run.censored) for run in self.runs])[:, None]
        task, shapes = self.task * weights, self.shape_columns * weights
        return replace(self, task=task, space=_task_space(task, self.runs), shape_columns=shapes)

    def space_of(self, columns: Flags) -> Subspace:
        """Like `space`, as if the other task columns were zero."""
        return _task_space(self.task * columns, self.runs)

    def variance_inflation(self) -> dict[str, float]:
        """Each contrast's variance, over what it would be if no columns were correlated."""
        kept = [self.task[rows][~run.censored] for run, rows in with_rows(self.runs)]
        energy = sum(((block - block.mean(axis=0)) ** 2).sum(axis=0) for block in kept)
        inverse_energy = np.divide(1, energy, out=np.zeros(len(self.regressors)), where=energy > 0)
        return {
            name: float((self.space.on_basis(weights) ** 2).sum() / (weights**2 @ inverse_energy))
            for name, weights in self.contrasts.items()
        }

    def to_frame(self) -> pd.DataFrame:
        """A row per volume, with `run`, `time` and `censored`. Nuisance columns name their run."""
        blocks = [
            pd.concat(
                [
                    run.volume_table(),
                    pd.DataFrame(self.task[rows], columns=list(self.regressors)),
                    run.confounds.reset_index(drop=True)
                    .assign(baseline=1.0)
                    .add_prefix(f"run-{run.label}_"),
                ],
                axis=1,
            )
            for run, rows in with_rows(self.runs)
        ]
        return pd.concat(blocks, ignore_index=True).fillna(0.0)


@dataclass(frozen=True)
class Designs:
    """The expectation and prediction-error models, and what they cannot estimate."""

    models: tuple[Design, ...]
    missing: dict[str, str]  # contrast: why it has no map
    notes: tuple[str, ...]
    trials: tuple[pd.DataFrame, ...]  # of each run: those that are modelled

    __repr__ = describe

    @property
    def contrasts(self) -> tuple[str, ...]:
        return tuple(name for model in self.models for name in model.contrasts)

    def collinearity(self) -> pd.DataFrame:
        """Each contrast's variance inflation factor, with the rank of its design."""
        rows = [
            (contrast, model.name, vif, model.rank, model.n_columns, model.residual_df)
            for model in self.models
            for contrast, vif in model.variance_inflation().items()
        ]
        columns = ["contrast", "model", "vif", "rank", "n_columns", "residual_df"]
        return pd.DataFrame(rows, columns=columns)


def trial_duration(settings: FirstLevelSettings, median: float | None) -> float:
    """The modelled duration of every trial: the setting, else the median in the events."""
    if settings.duration is not None:
        return settings.duration
    if median is None or not 0 <= median <= MAX_DURATION:
        found = "no trial duration" if median is None else f"a median duration of {median:g} s"
        raise InputError(
            f"The events give {found}. Set first_level.duration to the length of a trial in "
            f"seconds, from 0 (an impulse) to {MAX_DURATION:g}."
        )
    return median


def with_rows(runs: Sequence[RunFrame]) -> list[tuple[RunFrame, slice]]:
    """Each run, with its rows among the volumes of all runs."""
    edges = accumulate((len(run.censored) for run in runs), initial=0)
    return [(run, slice(*edge)) for run, edge in zip(runs, pairwise(edges), strict=True)]


def build_designs(
    trials: pd.DataFrame, runs: Sequence[RunFrame], settings: FirstLevelSettings, duration: float
) -> Designs:
    """Both GLMs, from a trial table with beliefs. Trials of other runs are ignored."""
    per_run, notes = zip(*(_scanned_trials(trials, run) for run in runs), strict=True)
    responses = [
        sample_responses(
            rows["onset"].to_numpy(float), run.volume_times, duration, settings.derivatives
        )
        for run, rows in zip(runs, per_run, strict=True)
    ]
    scanned = pd.concat(per_run)
    builder = TrialRegressors(scanned, settings)
    regressors = {
        "expectation": builder.expectation(),
        "prediction_error": builder.prediction_error(),
    }
    wanted = _contrasts_by_model(contrast_weights(settings), regressors)
    terms = tuple(shape_terms(scanned, settings.modulators))
    shape_columns = _sum_terms(terms, runs, per_run)
    models, missing = [], {}
    for name, columns in regressors.items():
        present = {key: column for key, column in columns.items() if column.heights.any()}
        task = _convolve(runs, present, responses)
        design = Design(
            name,
            tuple(runs),
            tuple(present),
            task,
            _task_space(task, runs),
            contrasts={},
            slopes=(),
            is_derivative=np.array([each.basis != "canonical" for each in present.values()], bool),
            terms=terms,
            shape_columns=shape_columns,
            course_weights=_course_weights(present, duration, settings),
            settings=settings,
        )
        contrasts = {}
        for contrast, weights in wanted[name].items():
            if reason := _why_not_estimable(design, columns, weights, settings.min_trials):
                missing[contrast] = reason
            else:
                contrasts[contrast] = _as_vector(design.regressors, columns, weights)
        slopes = tuple(each for each in contrasts if _is_slope(columns, wanted[name][each]))
        models.append(replace(design, contrasts=contrasts, slopes=slopes))
    return Designs(tuple(models), missing, (*filter(None, notes), *builder.notes), per_run)


def _scanned_trials(trials: pd.DataFrame, run: RunFrame) -> tuple[pd.DataFrame, str | None]:
    own = np.flatnonzero(trials["run"].to_numpy(object) == run.label)
    onsets, (start, end) = trials["onset"].to_numpy(float)[own], run.volume_times[[0, -1]]
    scanned = (onsets >= start - _LEAD_SECONDS) & (onsets < end)
    outside = f"{(~scanned).sum()} of {len(own)} trials lie outside the scan"
    if 2 * scanned.sum() < len(own):
        raise InputError(
            f"In run {run.label}, {outside}: onsets run from {onsets.min():g} to "
            f"{onsets.max():g} s, and the last volume is at {end:g} s. Check that the events "
            "belong to this image, that RepetitionTime is right, and that onsets are in seconds "
            "(events.onset sets their unit)."
        )
    note = None if scanned.all() else f"Run {run.label}: {outside} and are dropped."
    return trials.take(own[scanned]), note


def _contrasts_by_model(
    contrasts: dict[str, Weights], models: dict[str, Regressors]
) -> dict[str, dict[str, Weights]]:
    assigned: dict[str, dict[str, Weights]] = {name: {} for name in models}
    known = [regressor for columns in models.values() for regressor in columns]
    for contrast, weights in contrasts.items():
        key = f"first_level.contrasts.{contrast}"
        if unknown := [regressor for regressor in weights if regressor not in known]:
            raise InputError(f"{key}: no regressor is {unknown[0]!r}. {suggest(unknown[0], known)}")
        home = next(
            (name for name, columns in models.items() if set(weights) <= set(columns)), None
        )
        if home is None or not weights:
            raise InputError(
                f"{key}: give non-zero weights to regressors of one model. The P(stop) slopes "
                "are in the expectation model, spe and upe in the prediction-error model."
            )
        assigned[home][contrast] = weights
    return assigned


def _convolve(
    runs: Sequence[RunFrame], present: Regressors, responses: list[SampledResponses]
) -> Floats:
    trial_edges = accumulate((len(sampled.volumes) for sampled in responses), initial=0)
    blocks = []
    for run, sampled, (first, last) in zip(runs, responses, pairwise(trial_edges), strict=True):
        block = np.zeros((sampled.n_volumes, len(present)))
        for index, column in enumerate(present.values()):
            block[:, index] = sampled.regressor(column.heights[first:last], column.basis)
        blocks.append(run.filtered(block))
    return np.vstack(blocks)


def _sum_terms(
    terms: Sequence[Term], runs: Sequence[RunFrame], trials: Sequence[pd.DataFrame]
) -> Floats:
    blocks = []
    edges = pairwise(accumulate(map(len, trials), initial=0))
    for run, rows, (first, last) in zip(runs, trials, edges, strict=True):
        sampler = LagSampler(rows["onset"].to_numpy(float), run.volume_times)
        columns = [np.zeros((len(run.volume_times), 0))]
        for term in terms:
            lasting = None if term.lasting is None else term.lasting[first:last]
            columns.append(sampler.summed(term.heights[first:last], term.shapes, lasting))
        blocks.append(run.filtered(np.hstack(columns)))
    return np.vstack(blocks)


def _course_weights(
    present: Regressors, duration: float, settings: FirstLevelSettings
) -> dict[str, Floats]:
    lags, shapes = trial_responses(duration, settings.derivatives)
    kinds = [kind for kind in TRIAL_TYPES if kind in present]
    weights = {
        kind: np.zeros((len(KNOTS), len(present)))
        for kind in kinds
        if present[kind].n_trials >= settings.min_trials
    }
    for name, column in present.items():
        if column.outcome in weights:
            heights = np.interp(KNOTS, lags, shapes[column.basis])
            vector = _as_vector(tuple(present), present, {name: 1})
            weights[column.outcome] += np.outer(heights, vector)
    return weights


def _task_space(task: Floats, runs: Sequence[RunFrame]) -> Subspace:
    return Subspace.of(_without_nuisance(task, runs), np.linalg.norm(task, axis=0))


def _without_nuisance(task: Floats, runs: Sequence[RunFrame]) -> Floats:
    adjusted = task.copy()
    for run, rows in with_rows(runs):
        adjusted[rows][run.censored] = 0
        adjusted[rows] -= run.nuisance_basis @ (run.nuisance_basis.T @ task[rows])
    return adjusted


def _as_vector(present: tuple[str, ...], columns: Regressors, weights: Weights) -> Floats:
    vector = np.zeros(len(present))
    for name, weight in weights.items():
        parts = {name: columns[name].unit} | columns[name].adding
        vector += [weight * parts.get(regressor, 0) for regressor in present]
    return vector


def _is_slope(columns: Regressors, weights: Weights) -> bool:
    return any(columns[name].outcome is None for name in weights)


def _why_not_estimable(
    design: Design, columns: Regressors, weights: Weights, min_trials: int
) -> str | None:
    scarcest = min((columns[name] for name in weights), key=lambda column: column.n_trials)
    if scarcest.n_trials < min_trials:
        return f"{scarcest.n_trials} {scarcest.trials_of} trials; {min_trials} are needed"
    # A guarded slope's noise is judged without the directions of both models and of all slopes.
    needed = MIN_RESIDUAL_DF * (
        2 if design.settings.is_guarded and _is_slope(columns, weights) else 1
    )
    if design.residual_df < needed:
        return f"the design leaves {design.residual_df} degrees of freedom; {needed} are needed"
    if constant := [name for name in weights if name not in design.regressors]:
        return f"{constant[0]} does not vary"
    if not design.space.can_estimate(_as_vector(design.regressors, columns, weights)):
        return "its regressors are collinear with others in the design"
    own = [name for name in weights if name in design.settings.modulators]
    if design.settings.is_guarded and any(_mimics_a_shape(design, name) for name in own):
        return "at this pace of trials, it cannot be told from a response of another shape"
    return None


def _mimics_a_shape(design: Design, modulator: str) -> bool:
    """Whether the terms of the mean responses leave next to nothing of a modulator's column."""
    shapes = _without_nuisance(OWN_MODULATOR_SCALE * design.response_columns, design.runs)
    column = _without_nuisance(design.task, design.runs)[:, design.regressors.index(modulator)]
    scores = shapes.T @ column
    explained = scores @ np.linalg.solve(shapes.T @ shapes + np.eye(len(scores)), scores)
    return bool(column @ column > _MAX_SHAPE_INFLATION * (column @ column - explained))
