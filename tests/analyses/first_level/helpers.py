"""Trials, signal and noise that are built without pstop's design code."""

import numpy as np
import pandas as pd
from scipy import signal, stats

from pstop.analyses.first_level.maths.design import RunFrame, build_designs
from pstop.analyses.first_level.maths.glm import Glm
from pstop.analyses.first_level.settings import FirstLevelSettings
from pstop.learners.beliefs import add_beliefs
from pstop.learners.settings import LearnerSettings

STOPS = ["stop_success", "stop_error"]
TWO_DERIVATIVES = {"hrf_basis": ("time", "dispersion")}


def make_trials(rng, n_runs=1, n_trials=110, gap=2.0, jitter=1.0):
    runs = []
    for run in range(n_runs):
        is_stop = rng.permutation(np.arange(n_trials) < n_trials / 4)
        stop = rng.choice(STOPS, n_trials)
        go = np.where(rng.random(n_trials) < 0.03, "go_error", "go")
        columns = {
            "run": str(run + 1),
            "onset": 4 + np.cumsum(gap + rng.exponential(jitter, n_trials)),
            "outcome": np.where(is_stop, stop, go),
            "response_time": np.where(is_stop, np.nan, rng.uniform(0.3, 0.7, n_trials)),
            "stop_signal_delay": np.where(is_stop, rng.uniform(0.1, 0.4, n_trials), np.nan),
        }
        runs.append(pd.DataFrame(columns))
    return add_beliefs(pd.concat(runs, ignore_index=True), LearnerSettings())


def make_runs(rng, lengths, tr=2.0, start=0.0, censor=0.0, motion=None):
    runs = []
    for index, n in enumerate(lengths):
        moves = np.cumsum(rng.normal(size=(n, 6)), axis=0) if motion is None else motion[index]
        orders = np.arange(1, int(2 * n * tr / 128) + 1)
        cosines = np.cos(np.pi * np.outer(np.arange(n) + 0.5, orders) / n)
        columns = np.c_[moves, np.diff(moves, axis=0, prepend=moves[:1]), cosines]
        confounds = pd.DataFrame(columns).add_prefix("nuisance")
        runs.append(RunFrame(str(index + 1), tr, start, confounds, rng.random(n) < censor))
    return runs


def response(trials, heights, runs, duration=1.3, delay=0.0, peak=6, undershoot=1 / 6):
    """Percent signal change at every volume, from the closed form of a sustained double gamma."""

    def shape(t):
        def gamma(k):
            if duration == 0:
                return stats.gamma.pdf(t, k)
            return stats.gamma.cdf(t, k) - stats.gamma.cdf(t - duration, k)

        return gamma(peak) - undershoot * gamma(16)

    top = shape(np.arange(0, 32, 0.01)).max()
    parts = []
    for run in runs:
        rows = (trials["run"] == run.label).to_numpy()
        times = run.start_time + run.repetition_time * np.arange(len(run.censored))
        lags = times[:, None] - trials["onset"].to_numpy()[rows] - delay
        parts.append(shape(lags) @ np.asarray(heights, float)[rows] / top)
    return np.concatenate(parts)


def as_bold(percent, runs, rng):
    """Raw signal with its own level in each run, whose mean is that level."""
    blocks = np.split(np.atleast_2d(percent.T).T, np.cumsum([len(r.censored) for r in runs])[:-1])
    raw = [rng.uniform(500, 2000) * (1 + (block - block.mean(axis=0)) / 100) for block in blocks]
    return np.vstack(raw).astype(np.float32)


def make_noise(rng, kind, runs, n_voxels):
    def ar(*terms):
        parts = [rng.normal(size=(len(run.censored) + 100, n_voxels)) for run in runs]
        noise = np.vstack([signal.lfilter([1], [1, *-np.array(terms)], p, 0)[100:] for p in parts])
        return noise / noise.std()

    return {
        "white": lambda: ar(0),
        "ar1": lambda: ar(0.5),
        "ar1 and white": lambda: ar(0.85) + ar(0),
        "two time scales": lambda: 0.6 * ar(0.95) + ar(0.5) + 0.6 * ar(0),
    }[kind]()


def designs_for(trials, runs, duration=1.3, **settings):
    return build_designs(trials, runs, FirstLevelSettings(**settings), duration)


def fit(trials, runs, series, duration=1.3, stat="effect", **settings):
    designs = designs_for(trials, runs, duration, **settings)
    glm = Glm(designs.models, settings.get("noise", "arma")).balanced(series)
    return dict(zip(glm.contrasts, getattr(glm.fit(series), stat), strict=True))
