from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from pstop.analyses.prediction.maths import validation
from pstop.analyses.prediction.maths.logistic import Status
from pstop.analyses.prediction.maths.regions import NOT_COVERED, search_brain
from pstop.analyses.prediction.maths.scores import score
from pstop.analyses.prediction.maths.training import Split, train_model
from pstop.analyses.prediction.settings import PredictSettings
from tests.analyses.prediction.helpers import QUICK, planted_spheres, simulate_sample

SETTINGS = PredictSettings(**QUICK)
EVERYONE = np.arange(88)
SPE = SETTINGS.contrasts.index("spe")


@pytest.fixture(scope="module")
def planted():
    return simulate_sample(0, d=2)


@hypothesis_settings(max_examples=5)
@given(st.integers(0, 10_000))
def test_nothing_of_a_held_out_participant_reaches_the_model(planted, seed):
    rng = np.random.default_rng(seed)
    train, test = np.split(rng.permutation(88), [70])
    maps, covariates = planted.maps.copy(), planted.covariates.copy()
    maps[rng.random(maps.shape) < 0.03] = covariates[::9] = np.nan
    maps[0, test[0]] = np.nan
    before = replace(planted, maps=maps.copy(), covariates=covariates.copy())
    others, is_case = test[1:], planted.is_case.copy()
    maps[:, others] = rng.normal(50, 100, maps[:, others].shape)
    maps[:, others[:12], ::2] = covariates[others[:5]] = np.nan
    covariates[others] *= 1e9
    is_case[test] = ~is_case[test]
    after = replace(planted, maps=maps, covariates=covariates, is_case=is_case)
    first, second = (
        train_model(sample, Split(train, train, test), SETTINGS, n_trees=30, seed=0, n_cpus=1)
        for sample in (before, after)
    )
    assert first.search.regions and np.array_equal(first.search.z, second.search.z)
    for name, selection in first.selections.items():
        assert np.array_equal(selection.importance, second.selections[name].importance)
        assert selection.forest.new[0] == second.selections[name].forest.new[0]


def test_a_planted_difference_is_found_where_it_is(planted):
    result = validation.cross_validate(planted, SETTINGS)
    scores = {name: score(each) for name, each in result.predictions.items()}
    assert scores["model_based"]["auc_low"] > 0.5
    assert scores["model_based"]["auc"] > scores["categorical"]["auc"] + 0.2
    inside = planted_spheres(planted.elements.mask.shape)[0][planted.elements.mask]
    assert result.selection_frequency[SPE, inside].mean() > 0.7
    assert result.selection_frequency[:, ~inside].mean() < 0.02


def test_folds_are_stratified_and_differ_between_repeats(planted):
    settings = PredictSettings(fold_trees=20, min_cluster_ul=1e6)
    predictions = validation.cross_validate(planted, settings).predictions["all"]
    for is_case, _ in predictions.by_fold():
        assert is_case.sum() in (7, 8) and (~is_case).sum() == 10
    assert len(np.unique(predictions.fold, axis=0)) == 3


@pytest.mark.parametrize(("n_cases", "n_controls"), [(38, 50), (44, 44), (51, 12)])
def test_no_cluster_is_exactly_chance(n_cases, n_controls):
    sample = simulate_sample(0, shape=(5, 5, 5), n_cases=n_cases, n_controls=n_controls)
    settings = PredictSettings(min_cluster_ul=1e6, **QUICK)
    row = score(validation.cross_validate(sample, settings).predictions["model_based"])
    assert row["auc"] == 0.5
    assert row["accuracy"] == pytest.approx(max(n_cases, n_controls) / (n_cases + n_controls))
    assert row["sensitivity"] + row["specificity"] == 1


def test_separated_and_uncovered_voxels_join_no_cluster(planted):
    inside = np.flatnonzero(planted_spheres(planted.elements.mask.shape)[0][planted.elements.mask])
    maps = planted.maps.copy()
    maps[SPE][:, inside[:5]] -= 100 * planted.is_case[:, None]
    maps[:, :9, inside[5]] = maps[:, :8, inside[16]] = np.nan
    search = search_brain(replace(planted, maps=maps), EVERYONE, SETTINGS, 1)
    assert list(search.status[inside[:6]]) == [Status.SEPARATED] * 5 + [NOT_COVERED]
    clustered = np.concatenate([region.voxels for region in search.regions])
    assert inside[16] in clustered and not np.isin(inside[:6], clustered).any()


def test_a_cluster_of_exactly_the_least_volume_survives(planted):
    sizes = [len(r.voxels) for r in search_brain(planted, EVERYONE, SETTINGS, 1).regions]
    for extra, expected in ((0, 1), (1, 0)):
        settings = PredictSettings(min_cluster_ul=64 * max(sizes) + extra)
        assert len(search_brain(planted, EVERYONE, settings, 1).regions) == expected


def test_a_covariate_that_separates_does_not_spoil_every_voxel(planted):
    rare = np.isin(EVERYONE, np.flatnonzero(planted.is_case)[:2])
    use = planted.covariates[:, 0]
    sample = replace(planted, covariates=np.c_[rare, use, 2 * use])
    search = search_brain(sample, EVERYONE, SETTINGS, 1)
    assert search.adjusted_for == (1,) and search.regions


def test_the_half_split_is_stratified_and_its_cluster_has_a_permutation_p():
    planted = simulate_sample(0, d=2, n_covariates=1)
    settings = PredictSettings(cluster_permutations=19, **QUICK)
    result, model = validation.split_in_half(planted, settings)
    assert sorted([*model.split.search, *result.scored]) == list(EVERYONE)
    assert (len(result.scored), planted.is_case[result.scored].sum()) == (44, 19)
    assert result.predictions["model_based"].auc > 0.7
    assert validation.cluster_p_values(planted, model, settings).min() == 1 / 20


def test_results_do_not_depend_on_the_number_of_cores():
    sample = simulate_sample(1, shape=(14, 14, 14), d=2)
    one, two = (validation.cross_validate(sample, SETTINGS, n_cpus) for n_cpus in (1, 2))
    assert np.array_equal(one.predictions["all"].probability, two.predictions["all"].probability)


@pytest.mark.slow
def test_shuffled_outcomes_are_at_chance_in_any_number_of_processes():
    sample = simulate_sample(0, shape=(7, 7, 7), d=2)
    settings = PredictSettings(permutations=12, **QUICK)
    one, two = (validation.permuted_aucs(sample, settings, count) for count in (1, 2))
    assert np.array_equal(one["all"], two["all"]) and len(set(one["all"])) > 6
    assert one["all"].mean() == pytest.approx(0.5, abs=0.06)
    assert validation.permutation_p(0.5, np.full(9, 0.5)) == 1
