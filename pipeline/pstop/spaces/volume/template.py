"""The MNI anatomy that nilearn bundles."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pstop.common.arrays import Floats
from pstop.spaces.volume.nifti import Grid, read_volume
from pstop.spaces.volume.voxels import sample_nearest

_TEMPLATE = "nilearn/datasets/data/mni_icbm152_{}_tal_nlin_sym_09a_converted.nii.gz"


def read_template() -> tuple[NDArray[np.uint8], Grid]:
    """The skull-stripped ICBM 2009a T1 average at 1 mm. Importing nilearn would take seconds."""
    return _read("t1")


def grey_matter_at(points: Floats) -> Floats:
    """The template's probability of grey matter at each of (points, 3) in millimetres."""
    return np.asarray(sample_nearest(*_read("gm"), points) / 255)


@cache
def _read(kind: str) -> tuple[NDArray[np.uint8], Grid]:
    return read_volume(Path(str(distribution("nilearn").locate_file(_TEMPLATE.format(kind)))))
