"""One family-wise error over clusters of vertices and of voxels."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pstop import api
from pstop.analyses.group.maths.clusters import Excursions, cluster_sizes
from pstop.analyses.simulation.grayordinates import make_hemisphere, make_layout
from pstop.spaces.grayordinates.cifti import encode_maps
from pstop.spaces.grayordinates.mesh import encode_meshes
from pstop.spaces.grayordinates.smoothing import Kernel
from pstop.spaces.kinds import space_of

N_STUDIES, N_PEOPLE, SIZE = 500, 20, 6


def write_surfaces(folder, meshes):
    for side, mesh in meshes.items():
        (folder / f"{side}.surf.gii").write_bytes(encode_meshes({side: mesh}))
    return [folder / f"{side}.surf.gii" for side in meshes]


@pytest.mark.slow
def test_null_studies_hold_the_rate(tmp_path):
    """The noise is heavy-tailed, and people differ in its size."""
    layout, meshes = make_layout(SIZE), {side: make_hemisphere(side, SIZE)[0] for side in "LR"}
    surfaces = write_surfaces(tmp_path, meshes)
    kernel = Kernel(layout, np.ones(len(layout), bool), 16, meshes)
    maps = {f"{i:02}": tmp_path / f"{i}.dscalar.nii" for i in range(N_PEOPLE)}
    people, rng = pd.DataFrame({"participant_id": list(maps)}), np.random.default_rng(0)
    in_cortex, in_subcortex = np.zeros((2, N_STUDIES), bool)
    for study in range(N_STUDIES):
        noise = kernel(rng.standard_t(5, (len(layout), N_PEOPLE))) * rng.lognormal(0, 0.3, N_PEOPLE)
        for path, values in zip(maps.values(), noise.T, strict=True):
            path.write_bytes(encode_maps(layout, values[None], ["noise"]))
        found = api.group_inference(
            maps, people, surfaces=surfaces, permutations=199, seed=study, n_cpus=1
        ).clusters
        is_surface = found["area_mm2"].notna()
        in_cortex[study], in_subcortex[study] = is_surface.any(), (~is_surface).any()
    errors = int((in_cortex | in_subcortex).sum())
    print(f"{layout}: {errors} errors, {in_cortex.sum()} cortical, {in_subcortex.sum()} below")
    low, high = stats.binom.interval(0.99, N_STUDIES, 0.05)
    assert low <= errors <= high


@pytest.mark.slow
@pytest.mark.parametrize("fwhm", [4, 6])
def test_null_clusters_of_cortex_and_subcortex_are_within_a_factor_of_two(tmp_path, fwhm):
    """At the real 2 mm: on a coarser mesh a voxel outweighs a vertex, whose depth stays put."""
    layout, meshes = make_layout(2), {side: make_hemisphere(side, 2)[0] for side in "LR"}
    path = tmp_path / "ones.dscalar.nii"
    path.write_bytes(encode_maps(layout, np.ones((1, len(layout))), ["ones"]))
    space = space_of(path).with_meshes(write_surfaces(tmp_path, meshes), is_standard=True)
    mask = np.ones(len(layout), bool)
    kernel = space.smoother(mask, fwhm)
    white = np.random.default_rng(0).standard_normal((len(layout), 400), np.float32)
    found = Excursions.of_maps(kernel(white).T / kernel.gains(), stats.norm.isf(0.0005))
    sizes = cluster_sizes(found, space.neighbours(mask, "faces"), space.sizes(mask))
    is_voxel = np.isin(found.voxels, layout.voxels[0])
    cortex, below = (
        np.quantile(found.largest(sizes * part), 0.95) for part in (~is_voxel, is_voxel)
    )
    print(f"FWHM {fwhm}: {cortex:.0f} µl on the cortex, {below:.0f} µl below")
    assert 0.5 < cortex / below < 2
