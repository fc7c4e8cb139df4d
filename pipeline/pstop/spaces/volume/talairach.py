"""Talairach coordinates, for comparison with older papers."""

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import ArrayLike

from pstop.common.arrays import Floats

LANCASTER_2007 = (
    "Lancaster JL, Tordesillas-Gutiérrez D, Martinez M, Salinas F, Evans A, Zilles K, "
    "Mazziotta JC, Fox PT (2007). Bias between MNI and Talairach coordinates analyzed using the "
    "ICBM-152 brain template. Human Brain Mapping 28:1194-1205."
)
# Their pooled icbm2tal transform, for images that neither SPM nor FSL normalised.
_FROM_MNI = np.array(
    [
        [0.9357, 0.0029, -0.0072, -1.0423],
        [-0.0065, 0.9396, -0.0726, -1.3940],
        [0.0103, 0.0752, 0.8967, 3.6475],
        [0, 0, 0, 1],
    ]
)


def to_talairach(xyz: ArrayLike) -> Floats:
    """(..., 3) MNI millimetres as Talairach millimetres."""
    return np.asarray(apply_affine(_FROM_MNI, xyz))
