"""One family-wise error over clusters of vertices and of voxels."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pstop import api
from pstop.analyses.simulation.grayordinates import make_hemisphere, make_layout
from pstop.spaces.grayordinates.cifti import encode_maps
from pstop.spaces.grayordinates.mesh import encode_meshes
from pstop.spaces.grayordinates.smoothing import Kernel

N_STUDIES, N_PEOPLE, SIZE = 500, 20, 6


@pytest.mark.slow
def test_null_studies_hold_the_rate_and_share_it_between_cortex_and_subcortex(tmp_path):
    """Noise is three elements wide, as 6 mm is at 2 mm, and people differ in its size."""
    layout, meshes = make_layout(SIZE), {side: make_hemisphere(side, SIZE)[0] for side in "LR"}
    surfaces = [tmp_path / f"{side}.surf.gii" for side in meshes]
    for path, (side, mesh) in zip(surfaces, meshes.items(), strict=True):
        path.write_bytes(encode_meshes({side: mesh}))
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
    assert min(in_cortex.sum(), in_subcortex.sum()) >= 0.1 * errors
