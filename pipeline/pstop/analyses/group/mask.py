"""The elements that enough participants cover."""

import numpy as np

from pstop.analyses.group.loading import Loader
from pstop.analyses.group.search_mask import read_search_mask
from pstop.common.threads import worker_threads
from pstop.errors import InputError
from pstop.spaces.base import Elements
from pstop.study.cohort import Cohort
from pstop.study.job import Job


def write_group_mask(job: Job, cohort: Cohort) -> Elements:
    """Write the coverage map and the mask, and return its elements."""
    settings, space = job.study.settings.group, cohort.space
    people = list(cohort.members)
    counts = np.zeros(space.shape, np.int32, order="F")
    with worker_threads(job.resources) as pool:
        loader = Loader(pool, job.resources, None, job.progress)
        for covered in loader.each("Reading masks", cohort.read_mask, people):
            counts += covered
    coverage = counts / len(people)
    mask = coverage >= settings.min_coverage - 1e-9
    if settings.mask:
        mask &= read_search_mask(space, settings.mask)
    if not mask.any():
        where = f" inside {settings.mask_name}" if settings.mask else ""
        raise InputError(
            f"No {space.element}{where} has data from {settings.min_coverage:.0%} of the "
            "participants. Check that all are in one space, or lower group.min_coverage."
        )
    job.writer.write_bytes(job.study.outputs.image("coverage"), space.encode_map(coverage))
    job.writer.write_bytes(job.study.outputs.image("mask"), space.encode_map(mask))
    for path, content in space.mesh_files(job.study.outputs.image("mask"), is_group=True).items():
        job.writer.write_bytes(path, content)
    return Elements(space, np.ascontiguousarray(mask))
