"""The battery of brains that learn nothing, on the papers' design and on real events."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from pstop.analyses.first_level.maths.design import build_designs
from pstop.analyses.first_level.maths.estimators import Estimators
from pstop.analyses.first_level.maths.glm import contrast_variances
from pstop.analyses.first_level.settings import FirstLevelSettings
from pstop.analyses.power.scans import find_events, planned_scan, recorded_scans
from pstop.analyses.simulation.maths.schedule import trial_schedule
from pstop.brains.signals import ACTIVITY, BRAINS, battery_signal, brain_signal
from pstop.config.settings import Settings

NOISE_SD, AR, MA = 0.3, 0.6, -0.3
SLICE_TIMES = (-1, 0, 1)  # seconds from the modelled time
CASES = pd.MultiIndex.from_product([BRAINS, SLICE_TIMES], names=["brain", "slice"])
OWN_MODULATORS = {"expected_ssd": "expectedSsd", "previous_stop": "previousStop"}


def papers_scans(count):
    settings, rng = Settings(), np.random.default_rng(13)
    schedules = [trial_schedule(settings.power, rng=rng) for _ in range(count)]
    return [planned_scan(schedule, settings, rng) for schedule in schedules]


def real_scans(folder, count, out_dir):
    """Real events, with real confounds where there are any, of people with both stop outcomes."""
    settings, rng = Settings(power={"participants": 1000}), np.random.default_rng(13)
    visits = find_events(folder, settings, "stopsignal", out_dir)
    settings = Settings(power={"participants": len(visits)})
    scans = (scan for _, scan in recorded_scans(visits, settings, rng))
    stops = ["stop_success", "stop_error"]
    usable = (s for s in scans if min((s.trials.outcome == kind).sum() for kind in stops) >= 5)
    return list(islice(usable, count))


def over_runs(scan, signal):
    """`signal(trials, times)` for each run and slice time, as (slice times, volumes)."""
    blocks = []
    for run in scan.runs:
        times = np.add.outer(SLICE_TIMES, run.times)
        own = scan.trials[scan.trials.run == run.label]
        blocks.append(signal(own, times.ravel()).reshape(times.shape))
    return np.hstack(blocks)


def battery_signals(scan):
    """(CASES, volumes)."""
    return np.vstack([over_runs(scan, lambda *a, b=b: battery_signal(b, *a)) for b in BRAINS])


def learning_signal(scan, column, brain="spm"):
    """A voxel like the battery's, with a slope of 1 on `column`, at the modelled time."""

    def signal(trials, times):
        peaks = np.where(trials.outcome.str.startswith("stop"), 0.8, 0.3) + trials[column]
        return brain_signal(brain, trials, peaks.to_numpy(), ACTIVITY, times)

    return over_runs(scan, signal)[SLICE_TIMES.index(0)]


def designs_of(scan, **settings):
    stop = scan.trials.outcome.str.startswith("stop").astype(float)
    trials = scan.trials.assign(previous_stop=stop.groupby(scan.trials.run).shift(fill_value=0))
    return build_designs(trials, scan.runs, FirstLevelSettings(**settings), scan.duration)


def weights_and_errors(scan, **settings):
    """Each slope's weights on the volumes, and each contrast's standard error."""
    weights, variances = {}, {}
    for design in designs_of(scan, **settings).models:
        weights |= zip(design.slopes, Estimators(design).slopes(), strict=True)
        variances |= contrast_variances(design, AR, MA)
    for column, name in OWN_MODULATORS.items():
        design = designs_of(scan, modulators=(column,), **settings).models[0]
        if name in design.contrasts:
            weights[name] = Estimators(design).slopes()[design.slopes.index(name)]
            variances[name] = contrast_variances(design, AR, MA)[name]
    return pd.DataFrame(weights), NOISE_SD * pd.Series(variances) ** 0.5


@dataclass
class Outcome:
    bias: pd.DataFrame  # CASES by slopes: the mean over participants
    error: pd.Series  # one participant's standard error: the median
    recovered: pd.Series  # of true slopes of 1


def run_battery(scans, *models):
    """An outcome for each dictionary of settings. Estimates are linear, so need no noise."""
    signals = [battery_signals(scan) for scan in scans]
    columns = {"pstop": "p_stop", "spe": "spe", "upe": "upe", "expectedSsd": "expected_ssd"}
    learners = [{k: learning_signal(scan, c) for k, c in columns.items()} for scan in scans]
    outcomes = []
    for settings in models:
        weights, errors = zip(*(weights_and_errors(s, **settings) for s in scans), strict=True)
        each = pd.concat(y @ w for y, w in zip(signals, weights, strict=True))
        bias = each.groupby(level=0).mean()
        recovered = pd.DataFrame(
            {name: y @ w[name] for name, y in truth.items()}
            for truth, w in zip(learners, weights, strict=True)
        )
        outcomes.append(
            Outcome(bias.set_axis(CASES), pd.DataFrame(errors).median(), recovered.mean())
        )
    return outcomes
