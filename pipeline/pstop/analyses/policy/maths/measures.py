"""What an experimenter would measure in simulated participants who share one policy."""

from dataclasses import dataclass

import numpy as np

from pstop.analyses.policy.maths.policy import Policy
from pstop.analyses.policy.maths.race import race
from pstop.analyses.policy.maths.trials import Responses
from pstop.analyses.policy.settings import PolicySettings
from pstop.common.arrays import Flags, Floats

_MAX_DELAYS = 25


@dataclass(frozen=True)
class Behavior:
    """One condition. Participants are on the last axis of `measures` and `inhibition`."""

    measures: dict[str, Floats]
    inhibition: Floats  # (delays, participants): the rate of stop errors
    go_times: Floats  # (participants, trials)
    stop_latencies: Floats  # (participants, trials): from the signal at `ssd` to the Stop action


def inhibition_delays(settings: PolicySettings) -> Floats:
    """Evenly spaced signal steps before the deadline."""
    spacing = -(-settings.deadline // _MAX_DELAYS)
    return np.arange(1, settings.deadline, spacing, dtype=float)


def run_trials(
    policy: Policy, ssd: float, shape: tuple[int, int], rng: np.random.Generator
) -> Responses:
    """Responses as (participants, trials); go trials if `ssd` is NaN."""
    done = policy.respond(np.full(shape[0] * shape[1], ssd, dtype=float), rng)
    return Responses(
        done.response_time.reshape(shape),
        done.correct.reshape(shape),
        done.stop_time.reshape(shape),
    )


def measure_behavior(
    policy: Policy, settings: PolicySettings, rng: np.random.Generator
) -> Behavior:
    full, point = ((settings.participants, n) for n in (settings.trials, settings.curve_trials))
    go, stop = run_trials(policy, np.nan, full, rng), run_trials(policy, settings.ssd, full, rng)
    delays = inhibition_delays(settings)
    inhibition = np.array(
        [_response_rate(run_trials(policy, ssd, point, rng).response_time) for ssd in delays]
    )
    # A Stop chosen before the signal is no reaction to it.
    latencies = np.where(stop.stop_time >= settings.ssd, stop.stop_time - settings.ssd, np.nan)
    measures = {
        "go_rt": mean_where(go.response_time),
        "go_error_rate": _response_rate(go.response_time) - go.correct.mean(axis=1),
        "omission_rate": 1 - _response_rate(go.response_time),
        "stop_error_rate": _response_rate(stop.response_time),
        "mean_stop_error_rate": inhibition.mean(axis=0),
        "stop_error_rt": mean_where(stop.response_time),
        "ssrt": estimate_ssrt(go.response_time, delays, inhibition),
    }
    if policy.problem.attention_cost is not None:
        measures["stop_latency"] = mean_where(latencies)
    return Behavior(measures, inhibition, go.response_time, latencies)


def race_ssrt(go_times: Floats, delays: Floats, stop_latency: float) -> Floats:
    """The SSRT estimated from a race between these go times and a stop process of fixed length."""
    # Spreading each step's responses over that step lets the latency be a fraction of one.
    spread = go_times + np.linspace(-0.5, 0.5, go_times.shape[1])
    inhibition = [_response_rate(race(spread, delay + stop_latency)) for delay in delays]
    return estimate_ssrt(go_times, delays, np.array(inhibition))


def estimate_ssrt(go_times: Floats, delays: Floats, inhibition: Floats) -> Floats:
    """Each participant's median go RT, minus the delay at which half of the stops fail."""
    medians = [_median_step(times[~np.isnan(times)]) for times in go_times]
    return np.asarray(
        np.array(medians) - np.array([_halfway(delays, rates) for rates in inhibition.T])
    )


def mean_where(values: Floats, chosen: Flags | None = None) -> Floats:
    """Along the last axis, over the chosen values or else those present; NaN if there are none."""
    chosen = ~np.isnan(values) if chosen is None else chosen
    counts = chosen.sum(axis=-1)
    mean: Floats = np.where(chosen, values, 0).sum(axis=-1) / np.where(counts, counts, np.nan)
    return mean


def _response_rate(response_times: Floats) -> Floats:
    rate: Floats = 1 - np.isnan(response_times).mean(axis=-1)
    return rate


def _median_step(steps: Floats) -> float:
    """Interpolated within a step, so that it does not jump by whole steps."""
    if not len(steps):
        return np.nan
    done = np.cumsum(np.bincount(steps.astype(int))) / len(steps)
    return _halfway(np.arange(len(done), dtype=float) + 0.5, done)


def _halfway(times: Floats, rates: Floats) -> float:
    """Where a rising curve first passes one half; NaN if it starts above it or stays below."""
    above = int(np.argmax(rates >= 0.5))
    pair = slice(above - 1, above + 1)
    return float(np.interp(0.5, rates[pair], times[pair])) if above else np.nan
