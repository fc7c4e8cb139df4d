"""Wald's F for families, in regions and behaviour."""

import numpy as np
import pytest
import statsmodels.api as sm

from pstop.analyses.group.maths.estimates import estimate_term
from tests.analyses.group.test_blocks import design_for, families, related_noise

SITES = "abcdefghijklmnopqrstu"


def test_families_of_one_give_hotellings_test_on_the_hc2_covariance():
    rng = np.random.default_rng(0)
    design, _ = design_for(families(rng, [1] * 36, "abc"), ["age"])
    values, term = rng.normal(size=(2, 36)), design.term("group")
    values[1, :3] = np.nan
    found = estimate_term(values, design, term)
    for row, f, df in zip(values, found["statistic"], found["df"], strict=True):
        fit = sm.OLS(row, design.matrix, missing="drop").fit(cov_type="HC2")
        chi2 = fit.wald_test(term.weights, scalar=True).statistic
        assert f == pytest.approx(chi2 * df / (df + 1) / 2)


@pytest.mark.parametrize(("n_groups", "n_families"), [(3, 18), (21, 126)])
def test_it_holds_its_level(n_groups, n_families):
    rng = np.random.default_rng(1)
    people = families(rng, rng.integers(1, 5, n_families), SITES[:n_groups])
    design, order = design_for(people)
    values = related_noise(rng, people, lambda n: rng.normal(size=(n, 1500)))[order].T
    assert 0.033 < (estimate_term(values, design, design.term("group"))["p"] < 0.05).mean() < 0.067


def test_one_site_of_21_that_differs_is_found():
    rng = np.random.default_rng(2)
    people = families(rng, [1, 2, 3] * 140, rng.permutation(list(SITES * 20)))
    design, order = design_for(people)
    values = related_noise(rng, people, lambda n: rng.normal(size=(n, 10)))[order].T
    values[:, design.groups[0]] += 2
    assert np.median(estimate_term(values, design, design.term("group"))["p"]) < 1e-5
