"""How precisely a design measures each contrast, by the first level's own GLMs."""

from dataclasses import dataclass

import pandas as pd

from pstop.analyses.first_level.maths.design import RunFrame, build_designs
from pstop.analyses.first_level.maths.glm import contrast_variances
from pstop.analyses.first_level.settings import FirstLevelSettings
from pstop.common.vocabulary import STOP_OUTCOMES


@dataclass(frozen=True)
class Scan:
    """One participant, up to but without the images."""

    trials: pd.DataFrame  # with beliefs
    runs: tuple[RunFrame, ...]
    duration: float  # of a trial


@dataclass(frozen=True)
class ScanSize:
    runs: int
    trials: int
    stop_trials: int
    repetition_time: float
    minutes: float


@dataclass(frozen=True)
class Precision:
    """Each contrast's variance under noise of variance 1, or why it has none."""

    variances: dict[str, float]
    missing: dict[str, str]
    size: ScanSize


def scan_precision(scan: Scan, settings: FirstLevelSettings, ar: float, ma: float) -> Precision:
    """Under ARMA(1,1) noise that the fit whitens."""
    designs = build_designs(scan.trials, scan.runs, settings, scan.duration)
    variances: dict[str, float] = {}
    for design in designs.models:
        if design.contrasts:
            variances |= contrast_variances(design, ar, ma)
    return Precision(variances, designs.missing, _size(scan))


def _size(scan: Scan) -> ScanSize:
    outcomes = scan.trials["outcome"].tolist()
    return ScanSize(
        len(scan.runs),
        len(outcomes),
        sum(map(outcomes.count, STOP_OUTCOMES)),
        scan.runs[0].repetition_time,
        sum(len(run.censored) * run.repetition_time for run in scan.runs) / 60,
    )
