"""Planted responses: their sizes, their shapes, and the true value of each contrast."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from pstop.analyses.simulation.settings import EffectSettings
from pstop.brains.shapes import Shape, log_normals
from pstop.brains.signals import brain_signal
from pstop.common.arrays import Floats

_TYPES = ("go", "stop_success", "stop_error")
_RESPONDS_AS = {"go_error": "go", "go_other": "go", "stop_other": "stop_success"}


@dataclass(frozen=True)
class PlantedResponse:
    """One region of one participant: a level and a P(stop) slope for each trial type."""

    levels: dict[str, float]
    slopes: dict[str, float]
    mean_p_stop: float  # where the levels apply
    latency: float
    brain: str | Shape

    @classmethod
    def of(
        cls, effect: EffectSettings, gain: float, trials: pd.DataFrame, brain: str | Shape
    ) -> "PlantedResponse":
        # SPE falls with P(stop) on every trial. UPE rises with it on go trials, and falls on stops.
        common = effect.p_stop - effect.spe
        slopes = (
            common + effect.upe,
            common - effect.upe,
            common - effect.upe - effect.stop_error_upe,
        )
        p_stop = trials["p_stop"].to_numpy()[np.isin(trials["outcome"].to_numpy(object), _TYPES)]
        return cls(
            {kind: gain * getattr(effect, kind) for kind in _TYPES},
            {kind: gain * slope for kind, slope in zip(_TYPES, slopes, strict=True)},
            float(p_stop.mean()) if p_stop.size else 0.0,
            effect.latency,
            brain,
        )

    def time_course(self, trials: pd.DataFrame, duration: float, times: Floats) -> Floats:
        """Percent signal change at `times`. Other outcomes have no slope; omissions no level."""
        kinds = trials["outcome"].tolist()
        levels = np.array([self.levels.get(_RESPONDS_AS.get(kind, kind), 0.0) for kind in kinds])
        slopes = np.array([self.slopes.get(kind, 0.0) for kind in kinds])
        peaks = levels + slopes * (trials["p_stop"].to_numpy() - self.mean_p_stop)
        return brain_signal(self.brain, trials, peaks, duration, times - self.latency)

    def contrasts(self, trials: pd.DataFrame) -> dict[str, float]:
        """The true value of each first-level contrast."""
        go, success, error = (self.levels[kind] for kind in _TYPES)
        go_slope, success_slope, error_slope = (self.slopes[kind] for kind in _TYPES)
        stop_slope = success_slope + _error_share(trials) * (error_slope - success_slope)
        return {
            "go": go,
            "stopSuccess": success,
            "stopError": error,
            "stopMinusGo": (success + error) / 2 - go,
            "errorMinusSuccess": error - success,
            "goPstop": go_slope,
            "stopSuccessPstop": success_slope,
            "stopErrorPstop": error_slope,
            "pstop": go_slope / 2 + (success_slope + error_slope) / 4,
            "pstopStopMinusGo": (success_slope + error_slope) / 2 - go_slope,
            "pstopErrorMinusSuccess": error_slope - success_slope,
            "spe": -(go_slope + stop_slope) / 2,
            "upe": (go_slope - stop_slope) / 2,
        }


def varied_shape(region: np.random.Generator, person: np.random.Generator) -> Shape:
    """A response that is typical of a region, give or take a person's own differences."""
    # The peak in seconds, the wait from there to the trough, and the undershoot's depth.
    typical = region.uniform([4, 6, 0.05], [5.5, 12, 0.3])
    peak, wait, depth = typical + np.array([0.5, 1, 0.05]) * person.normal(size=3).clip(-2, 2)
    return partial(log_normals, peak=peak, trough=peak + wait, undershoot=max(depth, 0))


def _error_share(trials: pd.DataFrame) -> float:
    outcomes = trials["outcome"].to_numpy(object)
    errors, successes = ((outcomes == kind).sum() for kind in ("stop_error", "stop_success"))
    return float(errors / max(1, errors + successes))
