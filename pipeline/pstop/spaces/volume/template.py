"""The MNI anatomy that nilearn bundles."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pstop.spaces.volume.nifti import Grid, read_volume

_TEMPLATE = "nilearn/datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"


@cache
def read_template() -> tuple[NDArray[np.uint8], Grid]:
    """The skull-stripped ICBM 2009a T1 average at 1 mm. Importing nilearn would take seconds."""
    return read_volume(Path(str(distribution("nilearn").locate_file(_TEMPLATE))))
