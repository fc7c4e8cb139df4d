"""The part of the brain that `group.mask` limits a search to."""

from pathlib import Path

import numpy as np

from pstop.analyses.rois.settings import RoiSettings
from pstop.common.arrays import Flags
from pstop.errors import InputError
from pstop.spaces.base import Space


def read_search_mask(space: Space, mask: Path | RoiSettings) -> Flags:
    if isinstance(mask, Path):
        return space.read_mask(mask, "group.mask")
    try:
        regions = space.read_rois({"mask": mask})
    except InputError as error:
        raise InputError(str(error).replace("rois.mask", "group.mask", 1)) from None
    inside = np.zeros(space.shape, bool)
    for region in regions:
        inside.flat[region.members] = True
    return inside
