"""Trial orders and onsets."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.config.planning import ScheduleSettings


def trial_schedule(
    settings: ScheduleSettings | None = None, *, rng: np.random.Generator
) -> pd.DataFrame:
    """A random order with the same number of stop trials in each run: `run onset is_stop`."""
    settings = settings or ScheduleSettings()
    shape = (settings.runs, settings.trials_per_run)
    stops_first = np.arange(settings.trials_per_run) < settings.stops_per_run
    is_stop = rng.permuted(np.broadcast_to(stops_first, shape), axis=1)
    waits = rng.exponential(size=shape)
    return as_schedule(is_stop, settings.jitter * waits / waits.mean(1, keepdims=True), settings)


def as_schedule(
    is_stop: NDArray[np.bool_], waits: NDArray[np.float64], settings: ScheduleSettings
) -> pd.DataFrame:
    """The schedule of (runs, trials) arrays; `waits` is the time added after each trial's gap."""
    spans = settings.trial_duration + settings.gap + waits
    onsets = settings.lead_in + np.cumsum(spans, axis=1) - spans
    labels = np.arange(1, settings.runs + 1).astype(str)
    return pd.DataFrame(
        {
            "run": np.repeat(labels, settings.trials_per_run),
            "onset": onsets.ravel().round(3),
            "is_stop": is_stop.ravel(),
        }
    )
