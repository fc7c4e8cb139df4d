"""pstop.api.group_inference."""

from itertools import combinations, product

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, stats

from pstop.api import group_inference
from pstop.errors import InputError
from tests.analyses.group.helpers import (
    AFFINE,
    as_images,
    ball,
    full_mask,
    people_table,
    smooth_noise,
)

SHAPE = (14, 14, 14)
TARGET = ball(SHAPE, 2.5)


def planted(sizes=(12, 16), effect=2.5, seed=0):
    rng = np.random.default_rng(seed)
    people = people_table(sizes, rng)
    volumes = smooth_noise(rng, len(people), SHAPE)
    volumes[: sizes[0]] += effect * TARGET
    return people, volumes


def run(people, volumes, **options):
    options = {"group": "group", "term": "group", "permutations": 199, "n_cpus": 1} | options
    options.setdefault("mask", full_mask(SHAPE))
    return group_inference(as_images(people, volumes), people, **options)


def values(image):
    return np.asarray(image.dataobj)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"correction": "cluster_mass"},
        {"correction": "tfce"},
        {"correction": "voxel_fwe"},
        {"correction": "fdr"},
        {"correction": "monte_carlo"},
        {"correction": "monte_carlo", "smoothness": 8},
        {"correction": "fixed_volume", "min_cluster_ul": 448},
        {"resampling": "labels", "variances": "equal"},
    ],
    ids=str,
)
def test_every_correction_finds_a_planted_effect(settings):
    result = run(*planted(), covariates=["age"], **settings)
    first = result.clusters.iloc[0]
    assert TARGET[tuple((first[["x", "y", "z"]].to_numpy(float) / 3).astype(int))]
    assert first["sign"] == 1
    assert first["volume_ul"] == 27 * first["n_voxels"]
    assert first["n_voxels"] == (values(result.cluster_numbers) == 1).sum()
    assert (
        values(result.thresholded)[~ndimage.binary_dilation(TARGET, iterations=2)] != 0
    ).sum() < 15
    assert first["p_fdr" if settings.get("correction") == "fdr" else "p_fwe"] <= 0.01
    if settings.get("correction") == "monte_carlo":
        assert first["p_monte_carlo"] <= 0.01
        assert result.summary.smoothness_fwhm == pytest.approx(8, abs=0.6)


def test_a_fixed_volume_keeps_clusters_of_exactly_that_size_with_their_permutation_p():
    data = planted(effect=0)
    result = run(*data, voxel_p=0.05, correction="fixed_volume", min_cluster_ul=1)
    size = result.clusters["volume_ul"].iloc[2]
    kept = run(*data, voxel_p=0.05, correction="fixed_volume", min_cluster_ul=size).clusters
    assert kept["volume_ul"].min() == size
    assert kept["p_fwe"].max() > 0.05


@pytest.mark.parametrize("correction", ["cluster_mass", "tfce"])
def test_cores_memory_and_row_order_change_nothing(correction):
    people, volumes = planted()
    volumes[:3, :5] = np.nan
    options = {"covariates": ["age", "site"], "correction": correction, "permutations": 300}
    first = run(people, volumes, **options)
    second = run(people[::-1], volumes[::-1], n_cpus=2, mem_gb=0.002, **options)
    assert first.null.tolist() == second.null.tolist()
    assert values(first.z).tobytes() == values(second.z).tobytes()
    pd.testing.assert_frame_equal(first.clusters, second.clusters, check_exact=True)
    assert run(people, volumes, seed=1, **options).null.tolist() != first.null.tolist()


@pytest.mark.parametrize("gap", [np.nan, 0, np.inf])
def test_missing_voxels_are_left_out_and_never_count_as_zero(gap):
    people, volumes = planted(effect=0)
    volumes += 10
    volumes[:4, 0], volumes[:8, 1] = gap, gap
    result = run(people, volumes)
    welch = stats.ttest_ind(volumes[4:12, 0], volumes[12:, 0], equal_var=False)
    np.testing.assert_allclose(values(result.statistic)[0], welch.statistic, atol=1e-3)
    assert not values(result.z)[1].any()
    assert result.summary.n_tested_voxels == 13 * 14 * 14
    assert result.clusters.empty


def test_all_sign_flips_give_the_exact_null():
    people, volumes = planted((7,))
    result = run(people, volumes, group=None, term="mean", correction="voxel_fwe")
    flat = volumes.reshape(7, -1).astype(float)
    largest = [
        np.abs(stats.ttest_1samp(flat * np.array(signs)[:, None], 0).statistic).max()
        for signs in product([1, -1], repeat=7)
    ]
    assert (result.summary.draws, result.summary.exhaustive) == (128, True)
    assert values(result.p).min() == pytest.approx(np.mean(np.array(largest) >= largest[0]))
    z = stats.norm.isf(stats.t.sf(largest[1:], 6))
    np.testing.assert_allclose(np.sort(result.null), np.sort(z), atol=2e-3)


def test_all_relabellings_give_the_exact_null():
    people, volumes = planted((4, 5), effect=8)
    result = run(people, volumes, correction="voxel_fwe", resampling="labels")
    flat = volumes.reshape(9, -1).astype(float)
    largest = [
        stats.ttest_ind(flat[list(a)], np.delete(flat, a, 0), equal_var=False).pvalue.min()
        for a in combinations(range(9), 4)
    ]
    assert (result.summary.draws, result.summary.resampling) == (126, "labels")
    z = stats.norm.isf(np.array(largest[1:]) / 2)
    np.testing.assert_allclose(np.sort(result.null), np.sort(z), atol=2e-3)


@pytest.mark.parametrize(
    ("sizes", "term", "smallest"), [((3, 3), "group", 0.1), ((5,), "mean", 1 / 16)]
)
def test_a_sample_too_small_for_the_level_says_so(sizes, term, smallest):
    with pytest.warns(UserWarning, match="sample is too small"):
        result = run(*planted(sizes, effect=50), term=term)
    assert values(result.p).min() == pytest.approx(smallest)
    assert result.clusters.empty


@pytest.mark.parametrize(
    ("sizes", "scheme"), [((5, 5), "labels"), ((4, 6), "signs"), ((8, 8), "signs")]
)
def test_labels_are_swapped_only_between_small_equal_groups(sizes, scheme):
    assert run(*planted(sizes)).summary.resampling == scheme


def test_three_groups_have_an_f_test_and_pairs():
    data = planted((10, 10, 10))
    result = run(*data, levels=["c", "a", "b"])
    assert result.terms == ("mean", "group", "cMinusA", "cMinusB", "aMinusB")
    assert (result.summary.statistic, result.effect, len(result.clusters)) == ("F", None, 1)
    assert run(*data, levels=["c", "a", "b"], term="cMinusA").clusters["sign"].tolist() == [-1]


def test_a_covariate_takes_away_the_group_difference_that_it_explains():
    people, volumes = planted((20, 20), effect=0)
    people["age"] += 20 * (people["group"] == "a")
    volumes += 0.2 * people["age"].to_numpy("f4")[:, None, None, None] * TARGET
    assert len(run(people, volumes).clusters) == 1
    assert run(people, volumes, covariates=["age"]).clusters.empty
    slope = run(people, volumes, covariates=["age"], term="age").effect
    assert values(slope)[TARGET].mean() == pytest.approx(0.2, abs=0.03)


def test_precision_weights_discount_noisy_people():
    people, volumes = planted((20,), effect=0)
    sds = np.repeat(np.float32([10, 1]), [4, 16])[:, None, None, None]
    variances = as_images(people, sds**2 * np.ones_like(volumes))
    plain = run(people, volumes * sds, term="mean")
    weighted = run(people, volumes * sds, term="mean", variance_maps=variances)
    assert values(weighted.effect).std() == pytest.approx(1 / 4, rel=0.2)
    assert values(plain.effect).std() > 0.8


def test_labels_need_evidence_of_mni_space(tmp_path):
    people, volumes = planted()
    assert run(people, volumes).clusters["label"].isna().all()
    assert run(people, volumes, space="MNI").clusters["label"].notna().all()
    for space, is_labelled in (("MNI152NLin6Asym", True), ("T1w", False)):
        paths = {p: tmp_path / f"{p}_space-{space}_map.nii.gz" for p in people["participant_id"]}
        for person, image in as_images(people, volumes).items():
            image.to_filename(paths[person])
        result = group_inference(
            paths, people, mask=full_mask(SHAPE), group="group", term="group", permutations=99
        )
        assert result.clusters["label"].notna().tolist() == [is_labelled]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda p: p.assign(months=12 * p.age), {"covariates": ["age", "months"]},
         "rank-deficient: age and months"),
        (lambda p: p.assign(site=p.group), {"covariates": ["site"]}, "deficient: group and site"),
        (lambda p: p.assign(age=30), {"covariates": ["age"]}, "'age' is the same for everyone"),
        (lambda p: p.assign(group=["c", *p.group[1:]]), {}, "'c' has only one participant"),
        (lambda p: p.assign(group=["A", *p.group[1:]]), {}, "both 'A' and 'a'"),
        (lambda p: p.replace("a", "patient"), {"levels": ["pateint", "b"]}, "mean 'patient'"),
        (lambda p: p, {"covariates": ["agee"]}, "Did you mean 'age'"),
        (lambda p: p, {"term": "grup"}, "Did you mean 'group'"),
        (lambda p: p, {"voxel_p": 3.0}, "voxel_p"),
        (lambda p: p, {"corection": "tfce"}, "correction"),
        (lambda p: p, {"mask": full_mask((9, 9, 9))}, "The mask is on another voxel grid"),
    ],
)  # fmt: skip
def test_bad_designs_and_settings_name_their_cause(change, options, message):
    people, volumes = planted()
    with pytest.raises(InputError, match=message):
        run(change(people), volumes, **options)


def test_a_map_on_another_grid_is_named_even_if_it_is_the_first():
    people, volumes = planted()
    maps = as_images(people, volumes)
    maps["sub-0000"] = nib.Nifti1Image(volumes[0], AFFINE @ np.diag([-1, 1, 1, 1]))
    with pytest.raises(InputError, match="sub-0000 is on another voxel grid"):
        group_inference(maps, people, mask=full_mask(SHAPE))


def test_people_without_a_value_are_left_out_and_named():
    people, volumes = planted()
    people = people.assign(group=[np.nan] + [1] * 11 + [2] * 16)
    people.loc[27, "age"] = np.nan
    result = run(people, volumes, covariates=["age"], levels=[2, 1])
    assert result.summary.group_sizes == {"2": 15, "1": 11}
    assert "sub-0000, sub-0027" in result.notes[0]


def test_a_categorical_column_gives_the_order_of_groups():
    people, volumes = planted()
    people["group"] = pd.Categorical(people["group"], ["unused", "b", "a"])
    result = run(people.set_index("participant_id", drop=False), volumes)
    assert result.summary.description == "b minus a"
    assert result.clusters["sign"].tolist() == [-1]


@pytest.mark.parametrize("categorical", [[], ["site"]])
def test_a_covariate_of_n_a_is_missing_and_no_category(categorical):
    people, volumes = planted()
    people.loc[[0, 1], "site"] = "n/a"
    result = run(people, volumes, covariates=["site"], categorical=categorical)
    assert result.summary.n == len(people) - 2


def test_a_blank_map_is_named_and_not_counted():
    people, volumes = planted()
    volumes[2] = 0
    with pytest.raises(InputError, match="sub-0002 is blank"):
        run(people, volumes)


def test_participants_must_be_a_frame():
    with pytest.raises(InputError, match="as a data frame"):
        group_inference({}, "participants.tsv", mask=full_mask(SHAPE))
