"""The statistic against statsmodels, SciPy and R, and the draws against the statistic."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from statsmodels.stats.oneway import anova_oneway

from pstop.analyses.group.maths.arrangements import arrange
from pstop.analyses.group.maths.draws import LabelDraws, SignDraws
from pstop.analyses.group.maths.projection import project
from pstop.analyses.group.maths.screen import Batch
from pstop.analyses.group.maths.statistic import height_of, observe
from pstop.analyses.group.maths.weights import between_variances, precisions
from tests.analyses.group.helpers import design_of, people_table

seeds = st.integers(0, 10**6)


def study(sizes, seed=0, n_voxels=4, missing=0):
    rng = np.random.default_rng(seed)
    people = people_table(sizes, rng)
    values = rng.normal(1, np.repeat(np.arange(len(sizes)) + 1, sizes), (n_voxels, len(people)))
    for row in values[1:]:
        row[rng.choice(len(people), missing, replace=False)] = np.nan
    return people, values


def fit(values, design, name, weights=None):
    return observe(project(values, design, design.term(name), weights))


@given(seeds)
def test_two_groups_give_welchs_t_on_the_people_with_data(seed):
    people, values = study((7, 12), seed, missing=3)
    found = fit(values, design_of(people), "group")
    welch = stats.ttest_ind(
        values[:, :7], values[:, 7:], axis=1, equal_var=False, nan_policy="omit"
    )
    np.testing.assert_allclose(found.statistic, welch.statistic, rtol=1e-9)
    np.testing.assert_allclose(found.df, welch.df, rtol=1e-9)
    np.testing.assert_allclose(found.p(1), welch.pvalue, rtol=1e-9)
    np.testing.assert_allclose(found.height, found.z(1), atol=1e-3)


@given(seeds)
def test_more_groups_give_welchs_anova(seed):
    people, values = study((6, 9, 12, 8), seed, missing=2)
    found = fit(values, design_of(people), "group")
    for voxel, row in enumerate(values):
        known = np.isfinite(row)
        welch = anova_oneway(row[known], people["group"].to_numpy()[known], use_var="unequal")
        assert found.statistic[voxel] == pytest.approx(welch.statistic)
        assert found.p(3)[voxel] == pytest.approx(welch.pvalue)
        assert found.z(3)[voxel] == pytest.approx(stats.norm.isf(welch.pvalue))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", ["mean", "group", "aMinusC", "age", "site"])
def test_one_variance_gives_statsmodels_t_and_f(name, is_weighted):
    people, values = study((8, 10, 12), missing=4)
    weights = np.random.default_rng(1).uniform(0.1, 1, values.shape) if is_weighted else None
    design = design_of(people, ["age", "site"], pools_variances=True)
    found = fit(values, design, name, weights)
    columns = pd.get_dummies(people[["age", "site"]], drop_first=True).astype(float)
    columns = pd.get_dummies(people["group"], dtype=float).join(columns - columns.mean())
    hypothesis = {
        "mean": [[1 / 3] * 3 + [0] * 3], "group": "a = b, a = c", "aMinusC": "a - c",
        "age": "age", "site": "site_y, site_z",
    }[name]  # fmt: skip
    for voxel, row in enumerate(values):
        model = sm.WLS(row, columns, weights[voxel] if is_weighted else 1.0, missing="drop").fit()
        if name in ("group", "site"):
            assert found.statistic[voxel] == pytest.approx(model.f_test(hypothesis).fvalue)
        else:
            test = model.t_test(hypothesis)
            assert found.statistic[voxel] == pytest.approx(test.tvalue.item())
            assert found.effect[voxel] == pytest.approx(test.effect.item())
        assert found.df[voxel] == pytest.approx(model.df_resid)


def test_a_covariate_with_unequal_variances_gives_the_group_sandwich():
    people, values = study((9, 14))
    design = design_of(people, ["age"])
    solver = np.linalg.pinv(design.matrix)
    leftover = np.eye(23) - design.matrix @ solver
    weights, residuals = solver[0] - solver[1], values @ leftover
    variance = sum(
        (weights[rows] ** 2).sum()
        * (residuals[:, rows] ** 2).sum(1)
        / np.diag(leftover)[rows].sum()
        for rows in design.groups
    )
    found = fit(values, design, "group")
    np.testing.assert_allclose(found.statistic, values @ weights / np.sqrt(variance))


def test_the_interaction_f_is_that_of_lme(tmp_path):
    has_nlme = shutil.which("Rscript") and not subprocess.call(["Rscript", "-e", "library(nlme)"])
    if not has_nlme:
        pytest.skip("R with nlme is not installed")
    rng = np.random.default_rng(0)
    for sizes in ((12, 12), (8, 8, 8)):
        people = people_table(sizes, rng)
        go, stop = 2 * rng.normal(size=24) + rng.normal(size=(2, 24))
        stop[: sizes[0]] += 1
        long = pd.concat([people.assign(kind="go", y=go), people.assign(kind="stop", y=stop)])
        long.to_csv(tmp_path / "long.csv")
        script = (
            "m <- nlme::lme(y ~ group * kind, read.csv('long.csv'), ~ 1 | participant_id);"
            "cat(format(anova(m)['group:kind', 'F-value'], digits = 12))"
        )
        expected = float(subprocess.check_output(["Rscript", "-e", script], cwd=tmp_path))
        found = fit((stop - go)[None], design_of(people, pools_variances=True), "group")
        f = found.statistic[0] ** (2 if len(sizes) == 2 else 1)
        assert f == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_units_of_maps_and_covariates_do_not_matter(scale):
    people, values = study((8, 9))
    plain = fit(values, design_of(people, ["age"]), "age")
    rescaled = design_of(people.assign(age=people["age"] * scale + 1e5 * scale), ["age"])
    np.testing.assert_allclose(fit(values * scale, rescaled, "age").statistic, plain.statistic)
    np.testing.assert_allclose(
        fit(values, rescaled, "group").statistic,
        fit(values, design_of(people, ["age"]), "group").statistic,
    )


def test_voxels_that_cannot_be_tested_are_nan():
    people, values = study((6, 20), n_voxels=5)
    values[0], values[1], values[2, :4] = 3.0, np.nan, np.nan
    values[3, people["site"] == "x"] = np.nan
    design = design_of(people, ["site"])
    assert np.isnan(fit(values, design, "group").statistic).tolist() == [1, 1, 1, 0, 0]
    assert np.isnan(fit(values, design, "site").statistic).tolist() == [1, 1, 1, 1, 0]


def test_a_huge_effect_has_a_finite_z():
    people, values = study((400,))
    assert (fit(values + 50, design_of(people), "mean").z(1) > 30).all()
    assert np.isfinite(fit(values + 1e6, design_of(people), "mean").z(1)).all()


@given(
    seed=seeds,
    sizes=st.lists(st.integers(5, 25), min_size=2, max_size=4),
    name=st.sampled_from(["mean", "group", "age", "site"]),
    scheme=st.sampled_from(["signs", "labels"]),
    pools=st.booleans(),
    p=st.sampled_from([0.001, 0.05, 1.0]),
)
def test_a_draw_is_the_statistic_of_the_rearranged_residuals(seed, sizes, name, scheme, pools, p):
    """This also shows that the screen loses no voxel."""
    people, values = study(sizes, seed, n_voxels=300, missing=2 * (scheme == "signs"))
    design = design_of(people, ["age", "site"], pools_variances=pools)
    term = design.term(name)
    voxels = project(values, design, term)
    residuals = np.where(
        np.isfinite(values) & voxels.is_testable[:, None], voxels.residuals, np.nan
    )
    batch = next(arrange(design, term, scheme, 12, seed).batches(12))
    kind = SignDraws if scheme == "signs" else LabelDraws
    hits = kind(voxels, design, p).hits(Batch(batch))
    positions = hits.draws * 300 + hits.voxels
    moved = [residuals * d if scheme == "signs" else residuals[:, np.argsort(d)] for d in batch]
    expected = np.nan_to_num(fit(np.vstack(moved), design, name).height)
    np.testing.assert_allclose(hits.heights, expected[positions], atol=2e-3)
    assert (np.abs(np.delete(expected, positions)) <= height_of(p) + 2e-3).all()


@given(seeds)
def test_between_variances_maximise_the_restricted_likelihood(seed):
    rng = np.random.default_rng(seed)
    design = design_of(people_table((15, 20), rng), ["age"])
    within = rng.uniform(0.2, 2, (1, 35))
    values = rng.normal(size=(1, 35)) * np.sqrt(within + np.repeat([2, 0.3], [15, 20]))

    def deviance(between):
        total = within[0] + np.repeat(between, [15, 20])
        model = sm.WLS(values[0], design.matrix[:, :2], 1 / total).fit()
        return np.log(total).sum() - np.linalg.slogdet(model.normalized_cov_params)[1] + model.ssr

    found = between_variances(values, within, design, design.term("age"))[0]
    best = optimize.minimize(deviance, found + 0.1, bounds=[(0, None)] * 2)
    assert deviance(found) == pytest.approx(best.fun, abs=1e-4)


def test_a_missing_or_zero_variance_gives_no_weight():
    people, values = study((10,), n_voxels=2)
    variances = np.ones_like(values)
    variances[0, :2], variances[1] = (0, np.nan), np.nan
    design = design_of(people)
    weights = precisions(values, variances, design, design.term("mean"))
    assert weights.tolist() == [[0, 0] + [1] * 8, [0] * 10]
    expected = stats.ttest_1samp(values[0, 2:], 0).statistic
    np.testing.assert_allclose(fit(values, design, "mean", weights).statistic, [expected, np.nan])
