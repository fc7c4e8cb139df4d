"""What longer and more variable waits between trials would do for a planned design."""

import numpy as np
import pandas as pd

from pstop.analyses.power.maths.efficiency import scan_precision
from pstop.analyses.power.scans import planned_scan
from pstop.analyses.power.settings import MAX_VOLUMES
from pstop.analyses.simulation.maths.schedule import trial_schedule
from pstop.config.settings import Settings

_ADDED_SECONDS = (0, 1, 2)
_CONTRASTS = ["stopMinusGo", "pstop", "upe"]
_PARTICIPANTS = 8  # few suffice, since every row has the same orders and responses


def compare_jitter(settings: Settings) -> pd.DataFrame:
    """A row for the design's `jitter` and for more: its `minutes`, and contrasts' efficiencies."""
    rows = []
    for added in _ADDED_SECONDS:
        power = settings.power.model_copy(update={"jitter": settings.power.jitter + added})
        if power.runs * power.n_volumes > MAX_VOLUMES:
            break
        sample = []
        for person in range(min(_PARTICIPANTS, power.participants)):
            schedule = trial_schedule(power, rng=np.random.default_rng([power.seed, 2, person]))
            rng = np.random.default_rng([power.seed, 3, person])
            scan = planned_scan(schedule, settings.model_copy(update={"power": power}), rng)
            sample.append(
                scan_precision(scan, settings.first_level, power.noise_ar, power.noise_ma)
            )
        variances = pd.DataFrame([each.variances for each in sample]).filter(_CONTRASTS).mean()
        design = {"jitter": power.jitter, "minutes": sample[0].size.minutes}
        rows.append(design | (1 / variances).to_dict())
    return pd.DataFrame(rows).dropna(axis=1)
