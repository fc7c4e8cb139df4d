"""Trial orders and onsets."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.simulation.settings import ScheduleSettings


def trial_schedule(
    settings: ScheduleSettings | None = None, *, rng: np.random.Generator
) -> pd.DataFrame:
    """A random order with the same number of stop trials in each run: `run onset is_stop`."""
    settings = settings or ScheduleSettings()
    shape = (settings.runs, settings.trials_per_run)
    stops_first = np.arange(settings.trials_per_run) < settings.stops_per_run
    is_stop = rng.permuted(np.broadcast_to(stops_first, shape), axis=1)
    return as_schedule(is_stop, random_waits(settings, rng), settings)


def random_waits(settings: ScheduleSettings, rng: np.random.Generator) -> NDArray[np.float64]:
    """(runs, trials) of exponential waits, scaled so that their mean in each run is `jitter`."""
    waits = rng.exponential(size=(settings.runs, settings.trials_per_run))
    scaled: NDArray[np.float64] = settings.jitter * waits / waits.mean(axis=1, keepdims=True)
    return scaled


def trial_onsets(waits: NDArray[np.float64], settings: ScheduleSettings) -> NDArray[np.float64]:
    """Seconds from the start of the run, to the millisecond, along the last axis."""
    spans = settings.trial_duration + settings.gap + waits
    return np.round(settings.lead_in + np.cumsum(spans, axis=-1) - spans, 3)


def as_schedule(
    is_stop: NDArray[np.bool_], waits: NDArray[np.float64], settings: ScheduleSettings
) -> pd.DataFrame:
    """The schedule of (runs, trials) arrays; `waits` is the time added after each trial's gap."""
    labels = np.arange(1, len(is_stop) + 1).astype(str)
    return pd.DataFrame(
        {
            "run": np.repeat(labels, settings.trials_per_run),
            "onset": trial_onsets(waits, settings).ravel(),
            "is_stop": is_stop.ravel(),
        }
    )
