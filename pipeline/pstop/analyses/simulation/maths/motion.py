"""Head motion, with the columns that fMRIPrep gives it."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MOTION_COLUMNS = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
# A radian moves the cortex, about 50 mm from the centre, by 50 mm.
MILLIMETRES = np.array([1, 1, 1, 50, 50, 50])

_JERK_RATE = 0.01
_JERK_SIZE = 10


def simulate_motion(n_volumes: int, mean_fd: float, rng: np.random.Generator) -> pd.DataFrame:
    """Slow wandering, tremor and rare jerks; `mean_fd` is the expected displacement in mm."""
    jerks = np.where(rng.random((n_volumes, 1)) < _JERK_RATE, _JERK_SIZE, 1)
    wander = np.cumsum(rng.normal(size=(n_volumes, 6)) * jerks, axis=0)
    tremor = rng.normal(scale=np.sqrt(0.5), size=(n_volumes, 6))
    # The mean absolute step of one parameter, on ordinary volumes and on jerks.
    step = np.sqrt(2 / np.pi) * ((1 - _JERK_RATE) * np.sqrt(2) + _JERK_RATE * _JERK_SIZE)
    position = ((wander + tremor) * mean_fd / (6 * step) / MILLIMETRES).round(6)
    motion = pd.DataFrame(position, columns=list(MOTION_COLUMNS))
    table = motion.join(motion.diff().add_suffix("_derivative1"))
    return table.assign(framewise_displacement=framewise_displacement(position)).round(6)


def framewise_displacement(motion: NDArray[np.float64]) -> NDArray[np.float64]:
    """In mm, from (volumes, 6) parameters; NaN for the first volume."""
    return np.asarray(np.abs(np.diff(motion, axis=0, prepend=np.nan)) @ MILLIMETRES)
