"""The voxels that enough participants cover."""

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.group.loading import Loader
from pstop.common.threads import worker_threads
from pstop.errors import InputError
from pstop.spaces.volume.nifti import encode_image
from pstop.spaces.volume.rois import read_mask_image
from pstop.study.cohort import Cohort
from pstop.study.job import Job


def write_group_mask(job: Job, cohort: Cohort) -> NDArray[np.bool_]:
    """Write the coverage map and the mask, and return the mask."""
    settings, grid = job.study.settings.group, cohort.grid
    people = list(cohort.members)
    counts = np.zeros(grid.shape, np.int32, order="F")
    with worker_threads(job.resources) as pool:
        loader = Loader(pool, job.resources, None, job.progress)
        for covered in loader.each("Reading masks", cohort.read_mask, people):
            counts += covered
    coverage = counts / len(people)
    mask = coverage >= settings.min_coverage - 1e-9
    if settings.mask:
        mask &= read_mask_image(settings.mask, grid, "group.mask")
    if not mask.any():
        where = f" inside {settings.mask}" if settings.mask else ""
        raise InputError(
            f"No voxel{where} has data from {settings.min_coverage:.0%} of the participants. "
            "Check that all are in one space, or lower group.min_coverage."
        )
    job.writer.write_bytes(job.study.outputs.image("coverage"), encode_image(coverage, grid))
    job.writer.write_bytes(job.study.outputs.image("mask"), encode_image(mask, grid))
    return np.ascontiguousarray(mask)
