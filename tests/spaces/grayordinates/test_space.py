"""Grayordinates: their files, smoothing, neighbours and ROIs, against nibabel and Workbench."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.cifti2 import BrainModelAxis, Cifti2Image, LabelAxis
from nibabel.eulerangles import euler2mat
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from pstop import api
from pstop.analyses.group.maths.clusters import label_clusters
from pstop.errors import InputError
from pstop.spaces.grayordinates.mesh import Mesh, encode_meshes, read_mesh
from pstop.spaces.grayordinates.template import in_standard_space
from pstop.spaces.kinds import open_series, space_of
from tests.spaces.grayordinates.helpers import (
    brain_models,
    folded_sheet,
    needs_workbench,
    saved,
    scalars,
    series,
    space_with,
    workbench,
    write_meshes,
)
from tests.study.helpers import true_trials

N = 24
ROWS, COLUMNS = np.indices((N, N)).reshape(2, -1)
MODELS = brain_models(N)


@pytest.fixture(scope="module")
def meshes(tmp_path_factory):
    return write_meshes(tmp_path_factory.mktemp("meshes"), N)


@pytest.fixture(scope="module")
def space(meshes):
    return space_with(MODELS, meshes)


def smoothed_by_workbench(folder, values, models, meshes, fwhm, mask=None):
    source, target = (
        saved(scalars(values, models), folder / "a.dscalar.nii"),
        folder / "b.dscalar.nii",
    )
    options = ["-fwhm", "-left-surface", meshes[0], "-right-surface", meshes[1]]
    if mask is not None:
        options += ["-cifti-roi", saved(scalars(mask, models), folder / "roi.dscalar.nii")]
    workbench("-cifti-smoothing", source, fwhm, fwhm, "COLUMN", target, *options)
    return nib.load(target).get_fdata()[0]


@needs_workbench
@pytest.mark.parametrize("fwhm", [4, 9])
def test_smoothing_equals_workbenchs(tmp_path, meshes, fwhm):
    models, rng = brain_models(N, wall=COLUMNS < 3), np.random.default_rng(fwhm)
    values, mask = rng.normal(size=len(models)), rng.random(len(models)) > 0.1
    theirs = smoothed_by_workbench(tmp_path, values, models, meshes, fwhm, mask)
    ours = space_with(models, meshes).smoother(mask, fwhm)(values)
    np.testing.assert_allclose(ours, theirs[mask], atol=1e-4)


@needs_workbench
@pytest.mark.ci
def test_smoothing_on_a_real_cortex_differs_from_workbenchs_only_at_the_wall(tmp_path, shared_data):
    meshes = [shared_data / f"surfaces/hemi-{side}_midthickness.surf.gii" for side in "LR"]
    cortex = [np.loadtxt(shared_data / f"surfaces/hemi-{side}_cortex.txt") > 0 for side in "LR"]
    models = BrainModelAxis.from_mask(cortex[0], "cortex_left")
    models += BrainModelAxis.from_mask(cortex[1], "cortex_right")
    values = np.random.default_rng(0).normal(size=len(models))
    theirs = smoothed_by_workbench(tmp_path, values, models, meshes, 4)
    ours = space_with(models, meshes).smoother(np.ones(len(models), bool), 4)(values)
    to_wall = []
    for path, inside in zip(meshes, cortex, strict=True):
        points, triangles = nib.load(path).agg_data()
        ends = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
        graph = coo_array((np.linalg.norm(points[ends[0]] - points[ends[1]], axis=1), ends))
        to_wall.append(
            dijkstra(graph.tocsr(), False, np.flatnonzero(~inside), min_only=True)[inside]
        )
    errors = np.abs(ours - theirs)[np.concatenate(to_wall) > 6] / theirs.std()
    assert np.quantile(errors, 0.99) < 1e-4 and errors.max() < 0.05
    assert np.corrcoef(ours, theirs)[0, 1] > 0.999


def test_smoothing_crosses_no_sulcus_wall_midline_or_border(meshes):
    models = brain_models(N, wall=COLUMNS == 12)
    space, everywhere = space_with(models, meshes), np.ones(len(models), bool)
    smooth, is_left = space.smoother(everywhere, 8), models.name == "CIFTI_STRUCTURE_CORTEX_LEFT"
    row, column = np.divmod(models.vertex, N)
    for source in (is_left & (column < 12), models.name == "CIFTI_STRUCTURE_THALAMUS_LEFT"):
        np.testing.assert_allclose(smooth(source.astype(float)), source, atol=1e-6)
    near, far = is_left & (row == 0), is_left & (row == N - 1)
    gap = space.positions(np.flatnonzero(near)) - space.positions(np.flatnonzero(far))
    assert np.linalg.norm(gap, axis=1).max() < 2.5
    assert not smooth(near.astype(float))[far].any()


@given(st.integers(0, 999), st.sampled_from([0, 3, 7]))
def test_a_series_is_smoothed_by_rows_as_its_volumes_are(space, seed, fwhm):
    rng = np.random.default_rng(seed)
    mask = (rng.random(len(MODELS)) > 0.3) & (np.arange(len(MODELS)) >= rng.integers(1400))
    values = np.where(mask[:, None], rng.normal(size=(len(mask), 2)), np.nan)
    places = np.flatnonzero(rng.random(mask.sum()) < 0.2)
    smooth = space.smoother(mask, fwhm)
    by_rows = smooth.of_rows(places, values.__getitem__)
    np.testing.assert_allclose(by_rows[:, 1], smooth(values[:, 1])[places], atol=1e-6)
    assert np.isfinite(by_rows).all()


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_a_series_is_read_as_nibabel_reads_it(tmp_path, dtype):
    image = series(np.random.default_rng(0).normal(900, 30, (40, len(MODELS))), MODELS)
    image.set_data_dtype(dtype)
    path = saved(image, tmp_path / "a.dtseries.nii")
    own, expected = open_series(path), nib.load(path).get_fdata()
    np.testing.assert_allclose(own.scaled(np.array(list(own.volumes()))), expected, rtol=1e-6)
    members = np.r_[0:5, 7, 9, 400:420, len(MODELS) - 1]
    np.testing.assert_allclose(own.scaled(own.read_elements(members)), expected.T[members], 1e-6)


def test_nibabel_reads_a_map_on_the_same_grayordinates(space):
    values = np.arange(len(MODELS), dtype=np.float32)
    image = Cifti2Image.from_bytes(space.encode_map(values))
    assert image.header.get_axis(1) == MODELS
    assert np.array_equal(image.get_fdata(), [values])


def test_broken_files_are_refused_by_name(tmp_path, space, meshes):
    path = saved(series(np.ones((30, len(MODELS)), "f4"), MODELS), tmp_path / "a.dtseries.nii")
    with pytest.raises(InputError, match="holds 30 maps"):
        space.read_map(path)
    with pytest.raises(InputError, match="The map has other grayordinates"):
        space.read_map(scalars(np.ones(len(MODELS)), MODELS[::-1]), "The map")
    content = path.read_bytes()
    for length in (100, 2000, len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"a\.dtseries\.nii is truncated"):
            open_series(path).require_whole()
    inflated, small = tmp_path / "L.inflated.surf.gii", tmp_path / "small.surf.gii"
    inflated.write_bytes(meshes[0].read_bytes())
    small.write_bytes(encode_meshes({"L": folded_sheet("L", 5)}))
    faults = {meshes[1]: "other hemisphere", inflated: "is inflated", small: "has 25 vertices"}
    for left, message in (faults | {path: "not a GIFTI surface"}).items():
        with pytest.raises(InputError, match=message):
            space.with_meshes([left, meshes[1]], is_standard=True).require_meshes()
    with pytest.raises(InputError, match="TemplateFlow"):
        space_of(scalars(np.ones(len(MODELS)), MODELS)).require_meshes()


@needs_workbench
def test_clusters_and_their_areas_are_workbenchs(tmp_path, space, meshes):
    everywhere = np.ones(len(MODELS), bool)
    z = space.smoother(everywhere, 3)(np.random.default_rng(1).normal(size=len(MODELS)))
    found = tmp_path / "found.dscalar.nii"
    workbench(
        "-cifti-find-clusters", saved(scalars(z, MODELS), tmp_path / "z.dscalar.nii"), 0.2, 20,
        0.2, 50, "COLUMN", found, "-left-surface", meshes[0], "-right-surface", meshes[1],
    )  # fmt: skip
    theirs = nib.load(found).get_fdata()[0]
    ours = label_clusters(np.maximum(z, 0), 0.2, space.neighbours(everywhere, "faces"))
    ours *= np.bincount(ours, space.sizes(everywhere))[ours] > 50  # 20 mm² of cortex is 50 µl
    assert len(set(theirs)) > 10
    assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))


def test_rois_come_from_labels_structures_and_spheres(tmp_path, meshes):
    models = brain_models(N, wall=COLUMNS < 3)
    cortex = MODELS[: 2 * N * N]  # an atlas that covers the wall too, and has no subcortex
    table = {0: ("???", (0, 0, 0, 0)), 4: ("L_V1", (1, 0, 0, 1)), 9: ("R_V1", (0, 1, 0, 1))}
    labels = np.r_[4 * (ROWS < 5), 9 * (ROWS > 20)].astype("f4")[None]
    atlas = Cifti2Image(labels, (LabelAxis(["atlas"], [table]), cortex))
    rois = {
        "hcp": {"atlas": saved(atlas, tmp_path / "a.dlabel.nii")},
        "both": {"atlas": tmp_path / "a.dlabel.nii", "labels": [4, 9]},
        "thalamus": {"region": "thalamus_left"},
        "ball": {"center": [20, 0, 40], "radius": 5},
    }
    values = np.random.default_rng(0).normal(size=len(models))
    found = api.roi_values({"1": scalars(values, models)}, rois, surfaces=meshes)
    left, right = (models.name == f"CIFTI_STRUCTURE_CORTEX_{side}" for side in ("LEFT", "RIGHT"))
    first, last = left & (models.vertex // N < 5), right & (models.vertex // N > 20)
    distances = np.linalg.norm(folded_sheet("R").points[models.vertex] - [20, 0, 40], axis=1)
    expected = {
        "hcp_L_V1": first,
        "hcp_R_V1": last,
        "both": first | last,
        "thalamus": models.name == "CIFTI_STRUCTURE_THALAMUS_LEFT",
        "ball": right & (distances <= 5),
    }
    means = {name: values[inside].mean() for name, inside in expected.items()}
    assert found.set_index("roi")["psc"].to_dict() == pytest.approx(means, abs=1e-6)
    with pytest.raises(InputError, match="THALAMUS_LEFT"):
        api.roi_values(
            {"1": scalars(values, models)}, {"a": {"region": "talamus"}}, surfaces=meshes
        )


def test_a_fit_from_python_equals_that_of_the_smoothed_values_as_a_volume(tmp_path, space, meshes):
    bold = np.random.default_rng(0).normal(1000, 10, (115, len(MODELS))).astype("f4")
    bold[:, :7] = 0
    mask, trials = bold[0] != 0, true_trials()
    path = saved(series(bold, MODELS), tmp_path / "a.dtseries.nii")
    options = {"repetition_time": 2, "duration": 1}
    fit = api.fit_first_level(path, trials, surfaces=meshes, **options)
    smoothed = space.smoother(mask, 4)(bold.T).reshape(17, -1, 1, 115)
    volume = api.fit_first_level(
        nib.Nifti1Image(smoothed, np.eye(4)), trials, **options,
        mask=nib.Nifti1Image(np.ones(smoothed.shape[:3]), np.eye(4)),
        config={"first_level": {"smoothing_fwhm": 0}},
    )  # fmt: skip
    z = fit.map("stopMinusGo", "z").get_fdata()[0]
    np.testing.assert_allclose(
        z[mask], volume.map("stopMinusGo", "z").get_fdata().ravel(), atol=2e-3
    )
    assert not z[~mask].any()
    bold[50, 300] = np.nan
    with pytest.raises(InputError, match="volume 51 has NaN"):
        api.fit_first_level(series(bold, MODELS), trials, surfaces=meshes, **options)


def test_a_group_test_from_python_names_each_clusters_structure(space, meshes):
    rng, is_right = np.random.default_rng(0), MODELS.name == "CIFTI_STRUCTURE_CORTEX_RIGHT"
    patch = is_right & (MODELS.vertex // N < 6)
    effect = 5.0 * patch - 5 * (MODELS.name == "CIFTI_STRUCTURE_THALAMUS_LEFT")
    maps = {f"{i}": scalars(effect + rng.normal(size=len(MODELS)), MODELS) for i in range(12)}
    people = pd.DataFrame({"participant_id": list(maps)})
    clusters = api.group_inference(maps, people, permutations=200, surfaces=meshes).clusters
    assert clusters["structure"].tolist() == ["THALAMUS_LEFT", "CORTEX_RIGHT"]
    area = folded_sheet("R").areas[ROWS < 6].sum()
    assert area == pytest.approx(5.5 * 23 * 1.5**2, rel=0.02)
    np.testing.assert_allclose(clusters["area_mm2"], [np.nan, area], rtol=1e-5)
    np.testing.assert_allclose(clusters["volume_ul"], [6 * 7 * 6 * 8, 2.5 * area], rtol=1e-5)


@pytest.mark.ci
def test_a_real_cortex_in_scanner_coordinates_is_brought_back_to_mni(shared_data):
    true = {s: read_mesh(shared_data / f"surfaces/hemi-{s}_midthickness.surf.gii", s) for s in "LR"}
    pose = nib.affines.from_matvec(0.9 * euler2mat(0.1, -0.1, 0.25), [8, 25, -30])
    own = {s: Mesh(nib.affines.apply_affine(pose, m.points), m.triangles) for s, m in true.items()}
    for side, mesh in in_standard_space(own).items():
        errors = np.linalg.norm(mesh.points - true[side].points, axis=1)
        assert errors.mean() < 2 and errors.max() < 3.5
        assert np.array_equal(mesh.areas, own[side].areas)
