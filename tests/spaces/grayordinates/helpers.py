"""Small CIFTI files that nibabel writes, so that pstop's reader meets another's writer."""

import shutil
import subprocess

import nibabel as nib
import numpy as np
import pytest
from nibabel.cifti2 import BrainModelAxis, Cifti2Image, ScalarAxis, SeriesAxis

from pstop.spaces.grayordinates.mesh import Mesh, encode_meshes
from pstop.spaces.kinds import space_of

needs_workbench = pytest.mark.skipif(not shutil.which("wb_command"), reason="no Workbench")
AFFINE = nib.affines.from_matvec(np.diag([-2.0, 2, 2]), [14, -20, -60])


def workbench(*arguments):
    done = subprocess.run(["wb_command", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0 and "WARNING" not in done.stderr, done.stderr
    return done.stdout


def folded_sheet(side, n=24, jitter=0.3):
    """n by n vertices, 1.5 mm apart, folded so that the first and last rows lie 2 mm apart."""
    rows, columns = np.indices((n, n)).reshape(2, -1).astype(float)
    along, across = 1.5 * (rows - (n - 1) / 2), 1.5 * columns
    noise = np.random.default_rng(ord(side)).uniform(-jitter, jitter, (2, n * n))
    x = (3 + across + noise[0]) * (-1 if side == "L" else 1)
    points = np.column_stack([x, np.clip(along, -1, 1), 30 + np.abs(along) + noise[1]])
    corner = (np.arange(n - 1)[:, None] * n + np.arange(n - 1)).ravel()
    triangles = np.vstack([corner[:, None] + offsets for offsets in ([0, 1, n], [1, n + 1, n])])
    return Mesh(points, triangles.astype(np.int32))


def write_meshes(folder, n=24, **options):
    paths = [folder / f"{side}.surf.gii" for side in "LR"]
    for side, path in zip("LR", paths, strict=True):
        path.write_bytes(encode_meshes({side: folded_sheet(side, n, **options)}))
    return paths


def brain_models(n=24, wall=None, box=(6, 7, 6)):
    """Two sheets, less the vertices of `wall`, and two boxes of voxels that touch."""
    cortex = np.ones(n * n, bool) if wall is None else ~wall
    left, right = np.zeros((2, 2 * box[0] + 2, box[1] + 2, box[2] + 2), bool)
    right[1 : box[0] + 1, 1:-1, 1:-1] = left[box[0] + 1 : -1, 1:-1, 1:-1] = True
    return (
        BrainModelAxis.from_mask(cortex, "cortex_left")
        + BrainModelAxis.from_mask(cortex, "cortex_right")
        + BrainModelAxis.from_mask(left, "thalamus_left", AFFINE)
        + BrainModelAxis.from_mask(right, "thalamus_right", AFFINE)
    )


def scalars(values, models):
    values = np.atleast_2d(values).astype(np.float32)
    image = Cifti2Image(values, (ScalarAxis([f"m{i}" for i in range(len(values))]), models))
    image.nifti_header.set_intent("ConnDenseScalar")
    return image


def series(values, models, step=2):
    image = Cifti2Image(values, (SeriesAxis(0, step, len(values)), models))
    image.nifti_header.set_intent("ConnDenseSeries")
    return image


def saved(image, path):
    image.to_filename(path)
    return path


def space_with(models, meshes):
    return space_of(scalars(np.zeros(len(models)), models)).with_meshes(meshes, is_standard=True)
