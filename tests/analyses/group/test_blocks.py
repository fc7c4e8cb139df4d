"""Families: the statistic against matrix algebra, its draws, and its error rates."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pstop import api
from pstop.analyses.behavior.maths.mixed_fit import BlockFit, MixedData
from pstop.analyses.group.maths.blocks import score_blocks
from pstop.analyses.group.maths.design import build_design
from pstop.analyses.group.maths.draws import BlockDraws
from pstop.analyses.group.maths.screen import Batch
from pstop.analyses.group.maths.statistic import height_of
from pstop.analyses.prediction.maths import splits
from pstop.errors import InputError
from pstop.study.families import blocks_in
from tests.analyses.group.helpers import as_images, full_mask, people_table, smooth_noise


def families(rng, sizes, levels="ab", within=0.0):
    """`within` is the share of people whose group is drawn apart from their family's."""
    family = np.repeat(np.arange(len(sizes)), sizes)
    people = people_table((len(family),), rng).assign(family_id=family)
    own = rng.choice(list(levels), len(family))
    shared = np.resize(list(levels), len(sizes))[family]
    return people.assign(group=np.where(rng.random(len(family)) < within, own, shared))


def design_for(people, covariates=()):
    levels = sorted(people["group"].unique())
    blocks = people.set_index("participant_id")["family_id"]
    design = build_design(people, levels if len(levels) > 1 else (), covariates, blocks=blocks)
    return design, pd.Index(people["participant_id"]).get_indexer(design.ids)


def test_t_is_that_of_the_sandwich_cr2_with_bell_and_mccaffreys_df():
    rng = np.random.default_rng(0)
    people = families(rng, rng.integers(1, 5, 14))
    people["age"] = people.groupby("family_id")["age"].transform("first")
    design, _ = design_for(people, ["age"])
    y, solver = rng.normal(size=len(people)), np.linalg.pinv(design.matrix)
    leftover, weights = np.eye(len(y)) - design.matrix @ solver, solver[0] - solver[1]
    parts = []
    for block in range(14):
        rows = design.blocks == block
        sizes, axes = np.linalg.eigh(leftover[np.ix_(rows, rows)])
        parts.append(weights[rows] @ (axes / np.sqrt(sizes)) @ axes.T @ leftover[rows])
    parts = np.array(parts)
    found = score_blocks(y[None], design, design.term("group")).observe()
    assert found.effect[0] == pytest.approx(weights @ y)
    assert found.statistic[0] == pytest.approx(weights @ y / np.linalg.norm(parts @ y))
    assert found.df[0] == pytest.approx((parts**2).sum() ** 2 / ((parts @ parts.T) ** 2).sum())


def test_missing_and_weighted_people_give_weighted_least_squares():
    rng = np.random.default_rng(1)
    design, _ = design_for(families(rng, [2, 3] * 10, within=0.5), ["age", "site"])
    values, weights = rng.normal(size=(3, 50)), rng.uniform(0.2, 1, (3, 50))
    values[1, :4] = np.nan
    found = score_blocks(values, design, design.term("group"), weights).observe()
    for row, root, effect in zip(values, np.sqrt(weights), found.effect, strict=True):
        has = np.isfinite(row)
        slopes = np.linalg.lstsq((design.matrix * root[:, None])[has], (row * root)[has])[0]
        assert effect == pytest.approx(slopes[0] - slopes[1])


def test_a_draw_of_equal_families_is_the_t_test_of_their_flipped_means():
    rng = np.random.default_rng(2)
    design, _ = design_for(families(rng, [3] * 12, "a"))
    values, signs = rng.normal(size=(200, 36)), rng.choice(np.float32([-1, 1]), (10, 12))
    hits = BlockDraws(score_blocks(values, design, design.terms[0]), 0.05).hits(Batch(signs))
    test = stats.ttest_1samp(signs[:, None] * values.reshape(200, 12, 3).mean(axis=2), 0, axis=2)
    expected = (np.sign(test.statistic) * stats.norm.isf(test.pvalue / 2)).ravel()
    positions = hits.draws * 200 + hits.voxels
    np.testing.assert_allclose(hits.heights, expected[positions], atol=2e-3)
    assert (np.abs(np.delete(expected, positions)) < height_of(0.05) + 2e-3).all()


def related_noise(rng, people, draw):
    """Relatives share 60% of their variance."""
    family = people["family_id"].to_numpy()
    return np.sqrt(0.6) * draw(family.max() + 1)[family] + np.sqrt(0.4) * draw(len(family))


@pytest.mark.parametrize("within", [0, 0.5, 1])
@pytest.mark.parametrize(("levels", "term"), [("ab", "mean"), ("ab", "group"), ("abc", "group")])
def test_regions_hold_their_level(levels, term, within):
    rng = np.random.default_rng(3)
    people = families(rng, rng.integers(1, 5, 45), levels, within)
    design, order = design_for(people, ["age", "site"])
    values = related_noise(rng, people, lambda n: rng.normal(size=(n, 4000)))[order].T
    p = score_blocks(values, design, design.term(term)).observe().p(design.term(term).rank)
    assert 0.03 < (p < 0.05).mean() < 0.065


def test_the_api_asks_about_families_and_then_respects_them():
    rng = np.random.default_rng(4)
    people = families(rng, [2, 3] * 12)
    maps = as_images(people, related_noise(rng, people, lambda n: smooth_noise(rng, n, (8, 8, 8))))
    options = {"mask": full_mask((8, 8, 8)), "group": "group", "term": "group", "permutations": 19}
    with pytest.raises(InputError, match='blocks = "family_id"'):
        api.group_inference(maps, people, **options)
    blocked = api.group_inference(maps, people, blocks="family_id", **options)
    ignored = api.group_inference(maps, people, blocks="", **options)
    assert (blocked.summary.n_blocks, ignored.summary.n_blocks) == (24, None)
    assert blocked.z.get_fdata().std() < 0.8 * ignored.z.get_fdata().std()


def test_only_an_identifier_with_many_small_blocks_is_taken_for_a_family():
    pairs = np.arange(40) // 2
    harmless = {"family_history": pairs, "family_id": np.arange(40), "family": pairs % 3}
    assert blocks_in(pd.DataFrame(harmless), None) is None
    for name in ("rel_family_id", "FamilyID", "Family ID"):
        with pytest.raises(InputError, match="looks like a family identifier"):
            blocks_in(pd.DataFrame({name: pairs}), None)
    written = pd.DataFrame({"kin": ["F1", "f1", "2", "2.0", None, None]})
    assert pd.factorize(blocks_in(written, "kin"))[0].tolist() == [0, 0, 1, 1, 2, 3]


def test_21_sites_can_be_groups_or_a_covariate():
    rng = np.random.default_rng(5)
    people = families(rng, [1, 2, 3] * 140)
    people["site"] = (people["family_id"] % 21).map("s{}".format)
    people["y"] = rng.normal(size=len(people)) + people["family_id"] % 21 / 10
    by_site = api.compare_groups(people, ["y"], group="site", blocks="family_id").tests
    assert (by_site["df_between"][0], len(by_site)) == (20, 211)
    assert by_site["p"][0] < 0.01
    options = {"group": "group", "covariates": ["site"], "blocks": "family_id"}
    adjusted = api.compare_groups(people, ["y"], **options).tests
    assert adjusted["test"].item() == "Cluster-robust t"
    assert 200 < adjusted["df"].item() < 420


def test_a_mixed_models_error_is_that_of_the_families_mean_slopes():
    pytest.importorskip("glmm")
    rng, x = np.random.default_rng(6), np.linspace(-1, 1, 20)
    effects = np.repeat(rng.normal(size=(15, 2)), 2, axis=0) + 0.3 * rng.normal(size=(30, 2))
    y = 0.1 * (effects[:, :1] + effects[:, 1:] * x + rng.normal(size=(30, 20)))
    design = np.column_stack([np.ones(600), np.tile(x, 30)])
    people = pd.Categorical(np.repeat(np.arange(30), 20))
    data = MixedData(y.ravel(), design, people, is_binary=False, blocks=np.arange(30) // 2)
    expected = stats.ttest_1samp((y @ x / (x @ x)).reshape(15, 2).mean(axis=1), 0)
    found = BlockFit(data, [1]).estimate(np.array([0.0, 1.0]))
    assert (found["statistic"], found["p"]) == pytest.approx(tuple(expected), rel=1e-4)


def test_prediction_keeps_families_whole():
    rng = np.random.default_rng(7)
    blocks = rng.permutation(np.repeat(np.arange(30), rng.integers(1, 4, 30)))
    is_case = (blocks % 2).astype(bool)
    folds = list(splits.folds(is_case, blocks, 5, 2, 0))
    for train, test in [*folds, splits.halves(is_case, blocks, 0)]:
        assert not set(blocks[train]) & set(blocks[test])
        assert 0 < is_case[test].mean() < 1
    assert set(folds[0][1]) != set(folds[5][1])
    order = splits.shuffled(np.arange(len(blocks)), blocks, rng)
    assert (is_case[order] != is_case).any()
    assert (pd.Series(blocks[order]).groupby(blocks).nunique() == 1).all()
