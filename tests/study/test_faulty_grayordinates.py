"""The checks of the data, on CIFTI series."""

import nibabel as nib
import numpy as np

from pstop.analyses.check.step import check_study
from pstop.study.verdicts import read_verdicts
from tests.analyses.simulation.helpers import tiny_study
from tests.study.spoilers import edit_json, files, fitted, open_study


def test_faults_in_cifti_series_are_found(tmp_path):
    schedule = {"runs": 1, "trials_per_run": 64}
    bids = tiny_study(
        tmp_path / "bids", space="fsLR", participants=4, groups=[], voxel_size=16, schedule=schedule
    )
    paths = files(bids, "dtseries.nii", "*")
    images = [nib.load(path, mmap=False) for path in paths]
    spiky, faded, _, original = (image.get_fdata(dtype=np.float32) for image in images)
    spiky[20] *= 3
    faded[:, :30] *= 0.01
    for path, image, values in zip(paths, images, (spiky, faded, 2 * original), strict=False):
        nib.Cifti2Image(values, image.header, image.nifti_header, dtype="f4").to_filename(path)
    job, visits = fitted(bids)
    verdicts = read_verdicts(job.study, visits, imaging=True).values()
    faults = [{each.fault for each in own.exclusions if each.fault} for own in verdicts]
    assert faults == [{"spikes"}, {"dropout"}, {"copy"}, {"copy"}]
    edit_json(files(bids, "bold.json")[0], RepetitionTime=3)
    (problem,) = check_study(*open_study(bids, ["01"])).problems
    assert "RepetitionTime of 3 s" in problem
