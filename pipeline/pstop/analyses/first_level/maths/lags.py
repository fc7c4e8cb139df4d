"""How well stop minus go fits a run when all its onsets are moved."""

import numpy as np
import pandas as pd

from pstop.analyses.first_level.maths.design import RunFrame
from pstop.analyses.first_level.maths.estimators import reference_noise, whitened
from pstop.analyses.first_level.maths.hrf import trial_responses
from pstop.analyses.first_level.maths.noise import Whitener
from pstop.analyses.first_level.maths.subspace import Subspace
from pstop.common.arrays import Floats
from pstop.common.vocabulary import STOP_OUTCOMES

OFFSETS = np.arange(-30.0, 31)  # seconds added to every onset; part of the stored format
_ANY_SHAPE = -4, -2, 0, 2, 4, 7, 10  # offsets whose responses add up to any human one
_STEP = 0.1
_ACTIVITY_SECONDS = 0.5  # the same for all, so that no stated duration moves the peak


def lag_scores(series: Floats, trials: pd.DataFrame, run: RunFrame) -> Floats:
    """The scores at each of `OFFSETS`: about z values, where effects are small.

    Parameters
    ----------
    series : (volumes, blocks) array
        In any units.
    trials : DataFrame
        The run's `onset` and `outcome`.

    Returns
    -------
    (2, offsets, blocks) array
        Those of stop minus go, and those of all trials alike. Zero where the run cannot tell.
    """
    onsets = trials["onset"].to_numpy(float)
    is_stop = np.isin(trials["outcome"].to_numpy(object), STOP_OUTCOMES)
    moved = [run.filtered(_moved(each, run.volume_times)) for each in (onsets[is_stop], onsets)]
    columns = np.hstack([*moved, series - series[(~run.censored).argmax()]])
    columns[run.censored] = 0
    columns = whitened(columns, run, Whitener(reference_noise(run, "arma"), run.censored))
    # People often share a schedule. The response to all trials, at the stated onsets, would then
    # leak alike into everyone's stop regressor at some other offset.
    stated = Subspace.of(columns[:, len(OFFSETS) + np.flatnonzero(np.isin(OFFSETS, _ANY_SHAPE))])
    before = np.linalg.norm(columns, axis=0)
    edges = [len(OFFSETS), 2 * len(OFFSETS)]
    _, everything, signal = np.split(_unit(columns, before), edges, axis=1)
    alike = everything.T @ signal
    columns -= stated.basis @ (stated.basis.T @ columns)
    _, everything, signal = np.split(_unit(columns, before), edges, axis=1)
    stop = columns[:, : edges[0]]
    stop = _unit(stop - everything * (stop * everything).sum(axis=0), before[: edges[0]])
    df = (~run.censored).sum() - run.nuisance_basis.shape[1] - stated.rank
    return np.asarray(np.sqrt(max(df, 0)) * np.stack([stop.T @ signal, alike]))


def _moved(onsets: Floats, times: Floats) -> Floats:
    """(times, OFFSETS): the summed responses to trials at the moved onsets."""
    lags, shapes = trial_responses(_ACTIVITY_SECONDS)
    response = np.interp(np.arange(0, lags[-1], _STEP), lags, shapes["canonical"])
    grid = np.arange(times[0] - OFFSETS[-1] - lags[-1], times[-1] - OFFSETS[0] + 1, _STEP)
    counts, _ = np.histogram(onsets, np.append(grid, grid[-1] + _STEP) - _STEP / 2)
    summed = np.convolve(counts, response)[: len(grid)]
    return np.asarray(np.interp(times[:, None] - OFFSETS, grid, summed))


def _unit(columns: Floats, scales: Floats) -> Floats:
    """Columns of length 1, or zero where next to nothing of their `scales` is left."""
    lengths = np.linalg.norm(columns, axis=0)
    return np.asarray(columns / np.where(lengths > 1e-6 * scales, lengths, np.inf))
