"""The fit that never forms its design, against glmm's fit of that design."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from pstop.analyses.behavior.maths.crossed_model import CrossedDesign, fit_crossed

glmm = pytest.importorskip("glmm")


@pytest.mark.filterwarnings("ignore:Caution")
@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize(
    ("slopes", "sds"), [([], [0.7, 0, 0]), ([2], [0.7, 0, 5]), ([1, 2], [1, 6, 0])]
)
@pytest.mark.parametrize("seed", range(2))
def test_estimates_and_errors_are_those_of_glmm(seed, slopes, sds, is_binary):
    rng = np.random.default_rng(seed)
    people = rng.permutation(np.repeat(np.arange(120), rng.integers(1, 70, 120)))
    within = np.vstack([np.ones(len(people)), rng.normal(0, 0.1, (2, len(people)))])
    design = CrossedDesign(within, np.c_[np.ones(120), rng.normal(size=120)], people)
    mean = design.predict(rng.normal(size=(120, 3)) * sds + [0.3, 4, 1])
    chance, noise = special.expit(mean), rng.normal(size=len(mean))
    response = (rng.random(len(mean)) < chance).astype(float) if is_binary else mean + noise

    table = {f"x{place}": column for place, column in enumerate(design.matrix().T)}
    varying = " + ".join(["1", *(f"x{place}" for place in slopes)])
    expected = glmm.fit(
        table | {"y": response, "id": pd.Categorical(people)},
        f"y ~ 1 + x1 + x2 + x3 + x4 + x5 + ({varying} | id)",
        "binomial" if is_binary else "gaussian",
    )
    found = fit_crossed(design, response, slopes, is_binary=is_binary)
    assert found.converged
    assert found.singular == expected.singular
    np.testing.assert_allclose((found.coefficients - expected.beta) / expected.se, 0, atol=2e-3)
    np.testing.assert_allclose(np.sqrt(np.diag(found.covariance())), expected.se, rtol=5e-3)


@pytest.mark.parametrize("slopes", [[], [1]])
@pytest.mark.parametrize("cause", ["delay", "site"])
def test_outcomes_that_are_predicted_perfectly_have_no_estimate(cause, slopes):
    rng, people = np.random.default_rng(0), np.arange(30).repeat(20)
    within = np.vstack([np.ones(600), rng.choice([-0.2, -0.1, 0.1, 0.2], 600)])
    design = CrossedDesign(within, np.c_[np.ones(30), np.arange(30) < 4], people)
    errors = within[1] > 0 if cause == "delay" else (people < 4) | (rng.random(600) < 0.5)
    assert not fit_crossed(design, errors.astype(float), slopes, is_binary=True).converged
