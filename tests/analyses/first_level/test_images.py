"""Reading, writing and smoothing images."""

import gzip

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from pstop.errors import InputError
from pstop.spaces.volume.nifti import Grid, encode_image, read_header, read_volume, stream_volumes
from pstop.spaces.volume.smoothing import MaskedSmoother, sample_spheres

AFFINE = np.array([[-2, 0, 0, 40], [0, 3, 0, -50], [0, 0, 2.5, -10], [0, 0, 0, 1]])


@pytest.mark.parametrize("name", ["bold.nii", "bold.nii.gz"])
@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("dtype", ["<f4", "<f8", "<i2", ">i2", "u1"])
def test_volumes_equal_nibabels(tmp_path, name, kind, dtype):
    values = np.random.default_rng(0).normal(900, 50, (4, 5, 6, 3))
    header = kind.header_class(endianness=">" if ">" in dtype else "<")
    image = kind(values, AFFINE, header)
    image.set_data_dtype(dtype)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a note"))
    image.to_filename(tmp_path / name)
    ours = read_header(tmp_path / name)
    volumes = np.stack([ours.scaled(v) for v in stream_volumes(tmp_path / name)], axis=-1)
    np.testing.assert_allclose(volumes, nib.load(tmp_path / name).get_fdata(), rtol=1e-6)
    assert ours.grid.matches(Grid((4, 5, 6), AFFINE))


@pytest.mark.parametrize("dtype", [bool, np.int16, np.int64, np.float32, np.float64])
def test_nibabel_reads_what_is_written(tmp_path, dtype):
    values = (np.arange(120).reshape(4, 5, 6) % 7).astype(dtype)
    (tmp_path / "map.nii.gz").write_bytes(encode_image(values, Grid((4, 5, 6), AFFINE)))
    image = nib.load(tmp_path / "map.nii.gz")
    np.testing.assert_array_equal(image.get_fdata(), values)
    np.testing.assert_allclose(image.affine, AFFINE)


def flip_a_bit(content):
    stored = bytearray(gzip.compress(gzip.decompress(content), compresslevel=0))
    stored[-100] ^= 1
    return bytes(stored)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content[:-4],
        lambda content: gzip.compress(gzip.decompress(content)[:-10]),
        lambda content: b"",
        lambda content: b"version https://example.org/pointer\n",
        lambda content: gzip.compress(b"not an image" * 100),
        flip_a_bit,
    ],
)
def test_a_damaged_image_is_named(tmp_path, damage):
    path = tmp_path / "bold.nii.gz"
    values = np.random.default_rng(0).normal(size=(8, 8, 8, 4))
    path.write_bytes(damage(encode_image(values, Grid((8, 8, 8), AFFINE))))
    with pytest.raises(InputError, match=r"bold\.nii\.gz is truncated.*again"):
        list(stream_volumes(path))


def test_a_link_without_content_points_to_datalad(tmp_path):
    (tmp_path / "bold.nii.gz").symlink_to(tmp_path / "annex")
    with pytest.raises(InputError, match="datalad get"):
        read_header(tmp_path / "bold.nii.gz")


@pytest.mark.parametrize("shape", [(2000, 2000, 2000), (10, 10, 10, 30000)])
def test_huge_dimensions_are_refused_from_the_header(tmp_path, shape):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    (tmp_path / "huge.nii").write_bytes(header.binaryblock)
    with pytest.raises(InputError, match="pstop reads up to"):
        read_volume(tmp_path / "huge.nii")


@given(st.integers(0, 1000), st.sampled_from([0, 2.5, 4, 8]))
def test_smoothing_is_a_weighted_mean_of_the_mask_alone(seed, fwhm):
    rng, sizes = np.random.default_rng(seed), np.array([2, 3, 2.5])
    mask = np.pad(rng.random((18, 35, 21)) < 0.7, [(1, 0), (0, 2), (1, 1)])
    volume = np.where(mask, rng.normal(size=mask.shape), np.nan)

    def blur(values):
        return ndimage.gaussian_filter(values, fwhm / 2.354820 / sizes, mode="constant", truncate=6)

    expected = blur(np.nan_to_num(volume)).T[mask.T] / blur(mask * 1.0).T[mask.T]
    np.testing.assert_allclose(MaskedSmoother(mask, sizes, fwhm)(volume), expected, atol=2e-5)


def test_sampled_spheres_are_spheres_inside_the_mask():
    mask, sizes = np.pad(np.ones((20, 15, 18), bool), 1), np.array([2.0, 3.0, 2.0])
    spheres = np.argwhere(mask.T)[sample_spheres(mask, sizes)] * sizes[::-1]
    radii = np.linalg.norm(spheres - spheres.mean(axis=1, keepdims=True), axis=2).max(axis=1)
    assert len(radii) > 10
    assert radii == pytest.approx(6)
