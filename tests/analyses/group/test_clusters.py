"""Clusters, TFCE, p-values and smoothness against SciPy, statsmodels and known truth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from statsmodels.stats.multitest import multipletests

from pstop.analyses.group.maths import smoothness
from pstop.analyses.group.maths.clusters import (
    Excursions,
    cluster_masses,
    cluster_sizes,
    label_clusters,
    tfce,
)
from pstop.analyses.group.maths.peaks import find_peaks
from pstop.common.pvalues import benjamini_hochberg, critical_size, exceedance, holm
from pstop.spaces.volume.atlas import is_mni, label_coordinates
from pstop.spaces.volume.voxels import grid_neighbours
from tests.analyses.group.helpers import WORKERS, all_voxels, smooth_noise

seeds = st.integers(0, 10**6)
SIZES = np.full(3, 3.0)


def sizes_by_scipy(volume, threshold, connectivity=1):
    structure = ndimage.generate_binary_structure(3, connectivity)
    sizes = np.zeros(volume.shape)
    for sign in (1, -1):
        labels = ndimage.label(sign * volume > threshold, structure)[0]
        sizes += np.bincount(labels.ravel())[labels] * (labels > 0)
    return sizes


@given(seeds, st.sampled_from(list(enumerate(["faces", "edges", "corners"], 1))))
def test_cluster_sizes_match_scipy(seed, touching):
    rng = np.random.default_rng(seed)
    mask = rng.random((7, 6, 5)) < 0.85
    volumes = rng.normal(size=(4, *mask.shape)) * mask
    volumes[2] = 0
    neighbours = grid_neighbours(mask, touching[1])
    found = Excursions.of_maps(volumes[:, mask], 0.7)
    expected = np.array([sizes_by_scipy(volume, 0.7, touching[0])[mask] for volume in volumes])
    sizes = cluster_sizes(found, neighbours)
    assert sizes.tolist() == expected[expected > 0].tolist()
    assert found.largest(sizes).tolist() == expected.max(axis=1).tolist()
    labels = label_clusters(volumes[0][mask], 0.7, neighbours)
    areas, inside = rng.uniform(0.5, 2, len(labels)), labels[labels > 0]
    extents = np.bincount(labels, areas)[inside]
    np.testing.assert_allclose(cluster_sizes(found, neighbours, areas)[: len(inside)], extents)
    masses = np.bincount(labels, areas * np.abs(volumes[0][mask]))[inside]
    found_masses = cluster_masses(found, neighbours, areas)
    np.testing.assert_allclose(found_masses[: len(inside)], masses, rtol=1e-6)


@given(seeds)
def test_tfce_is_the_integral_over_all_heights(seed):
    volume = np.random.default_rng(seed).normal(size=(5, 6, 4)).round(1)  # with ties
    heights = np.unique(np.append(np.abs(volume), 0))
    expected = sum(
        np.sqrt(sizes_by_scipy(volume, low)) * (high**3 - low**3) / 3
        for low, high in zip(heights, heights[1:], strict=False)  # noqa: RUF007
    )
    found = Excursions.of_maps(np.stack([volume.ravel(), -volume.ravel()]), 0)
    scores = tfce(found, grid_neighbours(np.ones(volume.shape, bool)), np.ones(volume.size))
    np.testing.assert_allclose(scores, np.tile(expected[volume != 0], 2), rtol=1e-5)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_adjusted_p_values_match_statsmodels(p):
    found = benjamini_hochberg(np.array([np.nan, *p]))
    np.testing.assert_allclose(found, [np.nan, *multipletests(p, method="fdr_bh")[1]])


def test_holm_matches_statsmodels():
    p = np.random.default_rng(0).random(30).round(2) ** 3
    np.testing.assert_allclose(holm(p), multipletests(p, method="holm")[1])


def test_the_observed_data_count_as_a_draw_and_ties_count_against_them():
    null = np.arange(1.0, 20)
    assert exceedance(np.array([0, 19, 20]), null).tolist() == [1, 0.1, 0.05]
    assert critical_size(null, 0.05) == 20
    assert critical_size(null, 0.01) is None


def test_sub_peaks_are_local_maxima_8_mm_apart():
    z = np.array([4, 6, 4, 5.5, 4, 4, 5, 4, 0, -4, -7])
    clusters = np.array([1] * 8 + [0, 2, 2], np.int32)
    assert find_peaks(z, clusters, all_voxels((11, 1, 1), 2.0)) == [[1, 6], [10]]


def test_labels_are_anatomical_and_only_for_adult_mni_space():
    labels = label_coordinates([[40, -20, 55], [-12, 10, 8], [-36, 18, 2], [0, 0, 300]])
    assert labels == ["Precentral_R", "Caudate_L", "Insula_L", "Unlabelled"]
    spaces = ["MNI152NLin2009cAsym", "MNI152NLin6Asym", "MNIPediatricAsym", "T1w", None]
    assert [is_mni(space) for space in spaces] == [True, True, False, False, False]


@pytest.mark.parametrize("long_tail", [0, 0.4])
def test_estimated_autocorrelation_is_the_true_one(long_tail):
    mask = np.ones((24, 24, 24), bool)
    maps = smooth_noise(np.random.default_rng(0), 30, mask.shape, 8, long_tail)[:, mask]
    maps[:5, :4000] = np.nan
    model = smoothness.estimate_autocorrelation(maps, mask, SIZES)
    r = np.array([3, 6, 9, 15])
    fitted = model.a * np.exp(-(r**2) / (2 * model.b**2)) + (1 - model.a) * np.exp(-r / model.c)
    true = (1 - long_tail) * 4 ** -((r / 8) ** 2) + long_tail * 4 ** -((r / 24) ** 2)
    np.testing.assert_allclose(fitted, true, atol=0.04)
    if not long_tail:
        assert smoothness.equivalent_fwhm(model) == pytest.approx(8, abs=0.2)


def test_simulated_cluster_sizes_match_those_of_smoothed_noise():
    mask = np.ones((14, 14, 14), bool)
    simulated = smoothness.simulate_largest_clusters(
        smoothness.gaussian(8), mask, SIZES, grid_neighbours(mask),
        threshold=2.576, draws=2000, seed=0, pool=WORKERS.pool,
    )  # fmt: skip
    fields = smooth_noise(np.random.default_rng(0), 1000, (20, 20, 20))[:, :14, :14, :14]
    direct = [sizes_by_scipy(field, 2.576).max() for field in fields]
    np.testing.assert_allclose(
        np.quantile(simulated, [0.5, 0.9]), np.quantile(direct, [0.5, 0.9]), rtol=0.12
    )
