"""The volume space, against nilearn and nibabel."""

import nibabel as nib
import numpy as np
import pytest

from pstop import api
from pstop.spaces.volume.nifti import Grid
from pstop.spaces.volume.space import Volume
from pstop.spaces.volume.template import read_template
from pstop.spaces.volume.voxels import sample_nearest, voxel_positions


@pytest.mark.parametrize("size", [1.5, 2, 3])
def test_a_mask_on_another_grid_is_read_at_the_voxels_that_pictures_show(tmp_path, size):
    """Every other centre lies on a border between two of the mask's voxels."""
    values = (np.random.default_rng(0).random((6, 7, 8)) < 0.5).astype(np.uint8)
    source = Grid(values.shape, np.diag([-2 * size, 2 * size, 2 * size, 1]))
    nib.save(nib.Nifti1Image(values, source.affine), tmp_path / "mask.nii")
    affine = np.diag([size, size, size, 1.0])
    affine[:3, 3] = np.array([-13, -2, -2]) * size
    grid = Grid((17, 18, 19), affine)
    found = Volume(grid).read_mask(tmp_path / "mask.nii", "mask")
    assert found.sum() == 8 * values.sum()
    assert (found == sample_nearest(values, source, voxel_positions(grid))).all()


def test_the_template_is_the_one_that_nilearn_offers():
    from nilearn.datasets import load_mni152_template

    (values, grid), public = read_template(), load_mni152_template(resolution=1)
    assert np.array_equal(grid.affine, public.affine)
    assert np.abs(values[::3] / np.float32(values.max()) - public.dataobj[::3]).max() < 1e-6


def test_roi_values_are_means_over_the_voxels_that_a_person_has():
    volumes = np.random.default_rng(0).normal(size=(2, 5, 5, 5))
    volumes[1, 2, 2, 1] = np.nan
    maps = {
        n: nib.Nifti1Image(v, np.diag([2, 2, 2, 1])) for n, v in zip((1, 2), volumes, strict=True)
    }
    table = api.roi_values(maps, {"ball": {"center": [4, 4, 4], "radius": 2}})
    inside = np.linalg.norm(np.indices((5, 5, 5)) - 2, axis=0) <= 1
    assert table["participant_id"].tolist() == [1, 2]
    np.testing.assert_allclose(table["psc"], np.nanmean(volumes[:, inside], axis=1), atol=1e-6)
    np.testing.assert_allclose(table["coverage"], [1, 6 / 7])
